"""The base class of losses, and the properties that a loss declares to the other packages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import ClassVar, Literal, Protocol

import numpy as np

from lineal._utils.types import Array, Floats, Indices
from lineal.exceptions import ParameterError, RowError, format_parameter
from lineal.links import Link, LinkName, get_link

Task = Literal["regression", "classification"]
TargetDomain = Literal["real", "nonnegative", "positive", "proportion"]
MetricName = Literal["rmse", "mae", "pinball", "deviance"]
RowFunction = Callable[[Floats, Floats], Floats]  # of y and the score

_FORMULA_METHODS = ("value", "gradient", "curvature", "compute_pointwise")
# These describe the target and the parameters, so they hold when a subclass changes the formula.
# So do the members for the auxiliary parameter.
_FORMULA_INDEPENDENT: tuple[str, ...]
_FORMULA_INDEPENDENT = ("link", "tasks", "target_domain", "check", "constants", "with_class_count")
_FORMULA_INDEPENDENT += ("link_function", "with_category_order", "rank_classes")


class RowStatistics(Protocol):
    """Weighted statistics over the training rows at the current fit, in any partitioning."""

    def compute_mean(self, function: RowFunction) -> float: ...

    def compute_median(self, function: RowFunction, skip_zeros: bool = False) -> float: ...


class Loss(ABC):
    """Base class of losses. Subclass it to fit a smooth, convex loss of your own.

    Implement `value`, `gradient` and `curvature`. They work element by element on arrays, and a
    classifier passes y as -1 or +1. The minimum of `value` should be 0, since `tol` is relative.
    All attributes below have defaults; set one in the class body to declare it.

    A subclass that overrides the formula of another loss keeps that loss's link, tasks, target
    domain and parameters. Every other attribute returns to its default unless it is set again.

    Attributes
    ----------
    name : str, default="custom"
        The name in messages.
    link : {"identity", "log", "logit", "probit", "proportion_logit"}, default="identity"
        Turns a score into a prediction. "proportion_logit" is the logit for a regressor.
    tasks : tuple of {"regression", "classification"}
        By default both for identity, classification for logit and probit, and else regression.
    target_domain : {"real", "nonnegative", "positive", "proportion"}
        The y that `check` accepts. By default "nonnegative" for a likelihood with the log link,
        and otherwise "real".
    is_likelihood : bool, default=False
        Whether `value` is half the unit deviance: the negative log-likelihood, minus its minimum
        over the score. A likelihood gets standard errors, the separation check and a deviance.
    estimates_dispersion : bool, default=False
        Whether the variance has a scale to estimate, as for the gamma distribution.
    weights_are_trials : bool, default=False
        Whether a row's weight is the number of trials that its y is the mean of.
    has_log_likelihood : bool
        Whether the summary reports the log-likelihood, AIC and BIC. With a fixed dispersion it
        does for classes, and for a loss that defines `compute_saturated_log_likelihood`.
    has_canonical_link : bool, default=False
        Whether `curvature` equals the Fisher information, which saves a pass over X.
    variance_power : float or None, default=None
        For a Tweedie family, the power of the mean that the variance is proportional to.
    can_separate : bool
        Whether the minimum can lie at infinity. By default true for a likelihood of classes, and
        for one with the log link whose y may be 0.
    max_certifying_step : float, default=0.1
        A Newton step that changes no score by more proves that there is no separation. It is
        below the step on separated data, which is small if the tails are lighter than exp(-z).
    default_metric : {"rmse", "mae", "pinball", "deviance"}
        The primary metric of a regression report. By default "deviance" for a likelihood.
    baseline_quantile : float or None, default=None
        The quantile of y that the baseline predicts. None is the mean.
    intercept_quantile : float or None, default=None
        The quantile of y at which solvers start the intercept. None is the mean.
    is_translation_invariant : bool, default=False
        Whether the loss depends only on y - score, so that a large y may be shifted.
    max_curvature : float or None, default=None
        An upper bound on `curvature`, which sets the step of gradient descent.
    has_vanishing_curvature : bool
        Whether a well-fitted row has almost no curvature. By default true unless the link is
        the identity.
    auxiliary_parameter : str or None, default=None
        The name of a positive attribute that, when None, is estimated together with the
        coefficients by `estimate_auxiliary_value`.
    is_smooth, is_quadratic, is_multinomial : bool
        Whether the gradient is continuous, whether the loss is (y - score)² / 2, and whether it
        couples the scores of all classes. They select the solver.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> class Exponential(lineal.losses.Loss):
    ...     link, is_likelihood, target_domain = "log", True, "positive"
    ...     def value(self, y, score):
    ...         return y * np.exp(-score) - 1 + score - np.log(y)
    ...     def gradient(self, y, score):
    ...         return 1 - y * np.exp(-score)
    ...     def curvature(self, y, score):
    ...         return y * np.exp(-score)
    >>> model = lineal.LinearRegressor(Exponential(), alpha=0)
    >>> model.fit([[0], [0], [1], [1]], [1, 3, 4, 8]).predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    name: ClassVar[str] = "custom"
    link: ClassVar[LinkName] = "identity"
    is_smooth: ClassVar[bool] = True
    is_quadratic: ClassVar[bool] = False
    is_translation_invariant: ClassVar[bool] = False
    is_compiled: ClassVar[bool] = False  # whether losses.compile has a kernel for it
    max_curvature: ClassVar[float | None] = None
    is_likelihood: ClassVar[bool] = False
    has_canonical_link: ClassVar[bool] = False
    estimates_dispersion: ClassVar[bool] = False
    weights_are_trials: ClassVar[bool] = False
    max_certifying_step: ClassVar[float] = 0.1
    supports_firth: ClassVar[bool] = False
    auxiliary_parameter: ClassVar[str | None] = None
    unfittable_reason: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        """Reset the declarations that `cls` inherits from a formula that it overrides."""
        super().__init_subclass__()
        n_overriding = _count_overriding_classes(cls)
        if not n_overriding:
            return
        redeclared = {name for base in cls.__mro__[:n_overriding] for name in vars(base)}
        for name in vars(Loss).keys() - redeclared - {*_FORMULA_METHODS, *_FORMULA_INDEPENDENT}:
            if not name.startswith("_") and "auxiliary" not in name:
                setattr(cls, name, vars(Loss)[name])

    @abstractmethod
    def value(self, y: Floats, score: Floats) -> Floats:
        """Return the loss of each row.

        Parameters
        ----------
        y, score : ndarray
            The targets and the scores, of the same shape.

        Returns
        -------
        ndarray
            Of the shape of `score`.
        """

    @abstractmethod
    def gradient(self, y: Floats, score: Floats) -> Floats:
        """Return the first derivative of each row's loss with respect to its score.

        Parameters
        ----------
        y, score : ndarray
            The targets and the scores, of the same shape.

        Returns
        -------
        ndarray
            Of the shape of `score`.
        """

    @abstractmethod
    def curvature(self, y: Floats, score: Floats) -> Floats:
        """Return the second derivative of each row's loss with respect to its score.

        Parameters
        ----------
        y, score : ndarray
            The targets and the scores, of the same shape.

        Returns
        -------
        ndarray
            Of the shape of `score`.
        """

    # The target and the prediction.

    @property
    def link_function(self) -> Link:
        return get_link(self.link)

    @property
    def is_multinomial(self) -> bool:
        return self.link_function.is_multinomial

    @property
    def tasks(self) -> tuple[Task, ...]:
        if self.link_function.is_identity:
            return ("regression", "classification")
        return ("classification",) if self.link_function.gives_probabilities else ("regression",)

    @property
    def target_domain(self) -> TargetDomain:
        is_rate_model = self.is_likelihood and self.link_function.is_multiplicative
        return "nonnegative" if is_rate_model else "real"

    @property
    def default_metric(self) -> MetricName:
        return "deviance" if self.is_likelihood else "rmse"

    @property
    def baseline_quantile(self) -> float | None:
        return None

    def check(self, y: Floats) -> None:
        """Raise ValueError for a target that the loss is not defined on.

        Parameters
        ----------
        y : ndarray of shape (n_rows, n_outputs)
            The targets.

        Raises
        ------
        ValueError
            By default, for the first row outside `target_domain`.
        """
        if self.target_domain == "real":
            return
        if self.target_domain == "proportion" and (is_invalid := (y < 0) | (y > 1)).any():
            index = np.unravel_index(is_invalid.argmax(), y.shape)
            raise RowError(
                f"The {self.name} loss needs y from 0 to 1, but y[{index[0]}] is {y[index]:g}. "
                "Divide the successes by the trials, and give the trials as "
                f"{format_parameter('sample_weight')}.",
                int(index[0]),
            )
        excludes_zero = self.target_domain == "positive"
        if (is_invalid := y <= 0 if excludes_zero else y < 0).any():
            index = np.unravel_index(is_invalid.argmax(), y.shape)
            alternative = format_parameter("loss", "tweedie" if y[index] == 0 else "squared")
            raise RowError(
                f"The {self.name} loss needs y {'>' if excludes_zero else '>='} 0, but "
                f"y[{index[0]}] is {y[index]:g}. Correct the row, or use {alternative}.",
                int(index[0]),
            )

    def with_class_count(self, n_classes: int) -> Loss:
        """Return the loss that a classifier of `n_classes` classes minimizes."""
        if n_classes > 2 and self.link_function.is_binary:
            raise ParameterError(
                f"The {self.name} loss has link={self.link!r}, which models two classes, but y has "
                f"{n_classes}. Use {format_parameter('loss', 'logistic')}, or fit each class "
                "against the rest.",
                "loss",
                self,
            )
        return self

    def with_category_order(self, levels: Sequence[Hashable] | None) -> Loss:
        """Return the loss for a y whose categorical type has these `levels`, if it has any."""
        return self

    def rank_classes(self, classes: Array) -> Indices | None:
        """Return the rank of each of the sorted `classes`, or None if they have no order."""
        return None

    # Optimization.

    @property
    def constants(self) -> tuple[float, ...]:
        """At most four numbers, which a compiled formula receives."""
        return ()

    @property
    def intercept_quantile(self) -> float | None:
        return None

    @property
    def has_vanishing_curvature(self) -> bool:
        return not self.link_function.is_identity

    @property
    def envelope_width(self) -> float:
        """The width of a piecewise linear loss's Moreau envelope, if this is one, or else 0."""
        return 0.0

    def get_dual_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        """Return lower and upper bounds on each row's negative subgradient."""
        return np.full(y.shape, -np.inf), np.full(y.shape, np.inf)

    def estimate_typical_curvature(self, mean_loss: float, mean_curvature: float) -> float:
        """Return the curvature that scales step sizes, from the means at the intercept-only fit."""
        return mean_curvature

    # The likelihood. These apply only if `is_likelihood`.

    @property
    def variance_power(self) -> float | None:
        return None

    @property
    def can_separate(self) -> bool:
        has_boundary = not self.link_function.is_identity and self.target_domain != "positive"
        return self.is_likelihood and has_boundary

    @property
    def has_log_likelihood(self) -> bool:
        method = type(self).compute_saturated_log_likelihood
        is_declared = method is not Loss.compute_saturated_log_likelihood
        is_normalized = is_declared or self.link_function.gives_probabilities
        return self.is_likelihood and is_normalized and not self.estimates_dispersion

    def get_separation_signs(self, y: Floats) -> Floats:
        """Return the direction in which each score can diverge as its loss falls: ±1, or 0."""
        if self.target_domain == "proportion":
            return np.asarray(1.0 * (y == 1) - (y == 0))
        return y if self.link_function.is_binary else np.where(y > 0, 0.0, -1.0)

    def compute_variance(self, mean: Floats) -> Floats | None:
        """Return the variance of y at `mean` for a dispersion of 1, or None if not declared.

        Parameters
        ----------
        mean : ndarray
            The predicted means, or probabilities.

        Returns
        -------
        ndarray or None
            With None, standard errors use the observed information, `curvature`.
        """
        return None if self.variance_power is None else mean**self.variance_power

    def compute_fisher_information(self, y: Floats, score: Floats) -> Floats:
        """Return each row's expected curvature; without a variance function, the observed one."""
        link = self.link_function
        variance = None if self.has_canonical_link else self.compute_variance(link.inverse(score))
        if variance is None:
            return np.broadcast_to(self.curvature(y, score), score.shape)
        return link.compute_inverse_derivative(score) ** 2 / np.maximum(variance, 1e-300)

    def compute_squared_pearson_residuals(
        self, y: Floats, score: Floats, gradient: Floats | None = None
    ) -> Floats:
        """Return (y - mean)² / variance for each row. `gradient` saves computing it again."""
        gradient = self.gradient(y, score) if gradient is None else gradient
        return gradient**2 / np.maximum(self.compute_fisher_information(y, score), 1e-300)

    def compute_deviance(self, y: Floats, prediction: Floats) -> Floats:
        """Return the unit deviance of each row at the predicted mean."""
        with np.errstate(all="ignore"):  # a prediction on the boundary has an infinite score
            deviance = 2 * self.value(y, self.link_function.link(prediction))
        return np.where(np.isnan(deviance), np.where(y == prediction, 0.0, np.inf), deviance)

    def compute_saturated_log_likelihood(self, y: Floats) -> Floats:
        """Return the log-likelihood of each row at the score that fits it best.

        Parameters
        ----------
        y : ndarray of shape (n_rows, n_outputs)
            The targets.

        Returns
        -------
        ndarray
            Of the shape of `y`. The log-likelihood of a row is this minus `value`.
        """
        return np.zeros(y.shape)

    def compute_saturated_trials_log_likelihood(self, y: Floats, trials: Floats) -> Floats:
        """Return `compute_saturated_log_likelihood` per trial, if `weights_are_trials`."""
        return self.compute_saturated_log_likelihood(y)

    def compute_mean_log_likelihood(
        self, mean_loss: float, mean_saturated: float, dispersion: float, mean_log_weight: float
    ) -> float:
        """Return the log-likelihood per row, from weighted means over the rows."""
        return mean_saturated - mean_loss

    # The auxiliary parameter.

    @property
    def needs_auxiliary_estimate(self) -> bool:
        name = self.auxiliary_parameter
        return name is not None and getattr(self, name) is None

    @property
    def auxiliary_value(self) -> float:
        return float(getattr(self, str(self.auxiliary_parameter)))

    def with_auxiliary_value(self, value: float) -> Loss:
        """Return a copy whose auxiliary parameter is `value`."""
        loss = copy(self)
        object.__setattr__(loss, str(self.auxiliary_parameter), value)  # it may be frozen
        return loss

    def estimate_auxiliary_value(self, rows: RowStatistics) -> float:
        """Return the value that suits the current fit. The solver refits to a fixed point."""
        return self.auxiliary_value

    def estimate_initial_auxiliary_value(self, rows: RowStatistics) -> float:
        """Return a positive starting value, from the intercept-only fit."""
        return self.estimate_auxiliary_value(rows) or 1.0


def _count_overriding_classes(cls: type) -> int:
    """Return the length of the MRO up to the first class that overrides a formula, or 0."""
    counts = []
    for name in _FORMULA_METHODS:
        definitions = [
            count
            for count, base in enumerate(cls.__mro__, start=1)
            if name in vars(base) and not getattr(vars(base)[name], "__isabstractmethod__", False)
        ]
        counts += definitions[:-1]
    return min(counts, default=0)
