"""Regression losses. Those with the log link are half the unit deviance, so their minimum is 0."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats
from lineal._utils.validation import check_number
from lineal.exceptions import ParameterError
from lineal.losses.base import Loss, RowStatistics, TargetDomain
from lineal.losses.formula import (
    CompiledLoss,
    Constants,
    MoreauEnvelope,
    Operand,
    PiecewiseLinearLoss,
    ValueGradientHessian,
    exp,
    log,
    where,
)

# 1.345 standard deviations is 95% efficient for normal errors, whose median magnitude is 0.674.
_DELTA_PER_MEDIAN_RESIDUAL = 1.345 / 0.6744897501960817


@dataclass(frozen=True)
class Squared(CompiledLoss):
    """The squared error, (y - z)² / 2, for regression or classification.

    Examples
    --------
    >>> from lineal.losses import Squared
    >>> Squared().value([1, 5], [2, 2])
    array([0.5, 4.5])
    """

    name = "squared"
    default_metric = "rmse"
    max_curvature = 1.0
    is_quadratic = True
    is_translation_invariant = True
    is_likelihood = True
    has_canonical_link = True
    has_log_likelihood = True
    estimates_dispersion = True
    variance_power = 0

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        return 0.5 * (z - y) * (z - y), z - y, 1.0

    def compute_mean_log_likelihood(
        self, mean_loss: float, mean_saturated: float, dispersion: float, mean_log_weight: float
    ) -> float:
        return float(-0.5 * (np.log(4 * np.pi * mean_loss) + 1 - mean_log_weight))


@dataclass(frozen=True)
class Huber(CompiledLoss):
    """The Huber loss, for regression or classification: squared near y, and linear beyond.

    Parameters
    ----------
    delta : float or None, default=None
        The residual at which the loss becomes linear. None is 1.345 robust standard deviations
        of the fit's own residuals, which ``loss_.delta`` then holds; for a classifier it is 1.

    Examples
    --------
    >>> from lineal.losses import Huber
    >>> Huber(delta=1).value([1, 5], [2, 2])
    array([0.5, 2.5])
    """

    delta: float | None = None
    name = "huber"
    default_metric = "mae"
    max_curvature = 1.0
    intercept_quantile = 0.5
    is_translation_invariant = True
    auxiliary_parameter = "delta"
    envelope_width = 1.0
    compute_pointwise = staticmethod(MoreauEnvelope.compute_pointwise)

    def __post_init__(self) -> None:
        if self.delta is not None:
            check_number("Huber's delta", self.delta, "a positive number, or None", lambda x: x > 0)

    @property
    def constants(self) -> Constants:
        if self.delta is None:
            message = "This Huber loss has delta=None. Pass a delta, or use a fitted model's loss_."
            raise ParameterError(message, "delta")
        return -self.delta, self.delta, 0.0, 1.0

    def get_dual_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        low, high, *_ = self.constants
        return np.full_like(y, low), np.full_like(y, high)

    def with_class_count(self, n_classes: int) -> Loss:
        # Most labels can be fitted exactly, so their residuals have no scale to estimate.
        return self.with_auxiliary_value(1.0) if self.delta is None else self

    def estimate_typical_curvature(self, mean_loss: float, mean_curvature: float) -> float:
        # Few rows may lie within delta of the intercept, so mean_curvature can be far too small.
        return min(1.0, self.constants[1] ** 2 / (4 * mean_loss)) if mean_loss else mean_curvature

    def estimate_auxiliary_value(self, rows: RowStatistics) -> float:
        return _DELTA_PER_MEDIAN_RESIDUAL * rows.compute_median(_compute_absolute_residuals)

    def estimate_initial_auxiliary_value(self, rows: RowStatistics) -> float:
        return (
            self.estimate_auxiliary_value(rows)
            or rows.compute_median(_compute_absolute_residuals, skip_zeros=True)
            or 1.0
        )


def _compute_absolute_residuals(y: Floats, score: Floats) -> Floats:
    return np.abs(y - score)


@dataclass(frozen=True)
class Absolute(PiecewiseLinearLoss):
    """The absolute error, |y - z|, for regression or classification. It fits the median.

    Examples
    --------
    >>> from lineal.losses import Absolute
    >>> Absolute().value([1, 5], [2, 2])
    array([1., 3.])
    """

    name = "absolute"
    default_metric = "mae"
    baseline_quantile = 0.5
    is_translation_invariant = True
    constants = (-1.0, 1.0, 0.0)


@dataclass(frozen=True)
class Quantile(PiecewiseLinearLoss):
    """The pinball loss, for quantile regression.

    Parameters
    ----------
    quantile : float, default=0.5
        The quantile to fit, strictly between 0 and 1. A residual above the fit is multiplied by
        `quantile`, and one below it by 1 - `quantile`.

    Examples
    --------
    >>> from lineal.losses import Quantile
    >>> Quantile(0.75).value([1, 3], [2, 2])
    array([0.25, 0.75])
    """

    quantile: float = 0.5
    name = "quantile"
    tasks = ("regression",)
    default_metric = "pinball"
    is_translation_invariant = True

    def __post_init__(self) -> None:
        check_number("The quantile", self.quantile, "between 0 and 1", lambda x: 0 < x < 1)

    @property
    def baseline_quantile(self) -> float:
        return self.quantile

    @property
    def constants(self) -> Constants:
        return self.quantile - 1, self.quantile, 0.0


class _PowerVarianceLoss(CompiledLoss):
    """A likelihood with mean exp(z), whose variance is the mean to the `variance_power`."""

    link = "log"
    is_likelihood = True

    @property
    def target_domain(self) -> TargetDomain:
        return "nonnegative"

    @property
    @abstractmethod
    def variance_power(self) -> float: ...

    def compute_fisher_information(self, y: Floats, score: Floats) -> Floats:
        return np.exp((2 - self.variance_power) * score)

    def compute_squared_pearson_residuals(
        self, y: Floats, score: Floats, gradient: Floats | None = None
    ) -> Floats:
        gradient = self.gradient(y, score) if gradient is None else gradient
        residuals = gradient * np.exp((self.variance_power / 2 - 1) * score)
        return np.where(gradient == 0, 0.0, residuals) ** 2


@dataclass(frozen=True)
class Poisson(_PowerVarianceLoss):
    """Half the Poisson deviance, for regression on counts or rates. The mean is exp(z).

    Examples
    --------
    >>> from lineal.losses import Poisson
    >>> Poisson().value([0, 1], [0, 0])
    array([1., 0.])
    """

    name = "poisson"
    has_canonical_link = True
    variance_power = 1

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        mean = exp(z)
        return mean - y - y * (z - log(where(y > 0, y, 1.0))), mean - y, mean

    def compute_saturated_log_likelihood(self, y: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        return np.asarray(xlogy(y, y) - y - gammaln(y + 1))


@dataclass(frozen=True)
class Gamma(_PowerVarianceLoss):
    """Half the gamma deviance, for regression on positive amounts. The mean is exp(z).

    The standard deviation of y is proportional to its mean.

    Examples
    --------
    >>> from lineal.losses import Gamma
    >>> Gamma().value([1, 2], [0, 0]).round(3)
    array([0.   , 0.307])
    """

    name = "gamma"
    target_domain = "positive"
    has_log_likelihood = True
    estimates_dispersion = True
    variance_power = 2

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        log_ratio = log(y) - z
        ratio = exp(log_ratio)
        return ratio - 1 - log_ratio, 1 - ratio, ratio

    def compute_saturated_log_likelihood(self, y: Floats) -> Floats:
        """Return the term that does not depend on the dispersion."""
        return -np.log(y)

    def compute_mean_log_likelihood(
        self, mean_loss: float, mean_saturated: float, dispersion: float, mean_log_weight: float
    ) -> float:
        from scipy.special import gammaln

        shape = 1 / np.float64(dispersion)
        return float(shape * (np.log(shape) - mean_loss - 1) - gammaln(shape) + mean_saturated)


@dataclass(frozen=True)
class Tweedie(_PowerVarianceLoss):
    """Half the Tweedie deviance, for regression on amounts with exact zeros. The mean is exp(z).

    Parameters
    ----------
    power : float, default=1.5
        The variance is proportional to the mean to this power. It lies strictly between 1
        (`Poisson`) and 2 (`Gamma`); outside that range the loss is not convex in z.

    Examples
    --------
    >>> from lineal.losses import Tweedie
    >>> Tweedie(power=1.5).value([0, 1], [0, 0])
    array([2., 0.])
    """

    power: float = 1.5
    name = "tweedie"
    estimates_dispersion = True

    def __post_init__(self) -> None:
        expected = "between 1 and 2 (the limits are the 'poisson' and 'gamma' losses)"
        check_number("Tweedie's power", self.power, expected, lambda x: 1 < x < 2)

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        a, b = 2 - constants[0], constants[0] - 1
        growth, decay = exp(a * z), y * exp(-b * z)
        saturated = where(y > 0, exp(a * log(where(y > 0, y, 1.0))), 0.0)  # both terms at z = log y
        value = (growth - saturated) / a + (decay - saturated) / b
        return value, growth - decay, a * growth + b * decay

    @property
    def constants(self) -> Constants:
        return (self.power,)

    @property
    def variance_power(self) -> float:
        return self.power
