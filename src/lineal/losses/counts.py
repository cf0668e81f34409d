"""Regression losses for successes in a number of trials, and for overdispersed counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lineal._utils.types import Floats
from lineal._utils.validation import check_number
from lineal.exceptions import ParameterError
from lineal.losses.base import RowStatistics
from lineal.losses.formula import (
    CompiledLoss,
    Constants,
    Operand,
    ValueGradientHessian,
    exp,
    log,
    log1p,
    where,
)

# Without overdispersion the likelihood rises with theta forever. Theta stops at this multiple of
# the mean count, or of 1, where the variance is Poisson's to five digits.
_MAX_THETA_PER_MEAN = 1e5
_LOG_THETA_INCREMENT = 1e-3  # of the first secant, which is cheaper than the trigamma function
_MAX_LOG_THETA_STEP, _MAX_THETA_STEPS = 2.0, 50


@dataclass(frozen=True)
class Binomial(CompiledLoss):
    """Half the binomial deviance, for regression on proportions. The mean is 1 / (1 + exp(-z)).

    y is the fraction of a row's trials that succeeded, and `sample_weight` counts the trials.

    Examples
    --------
    >>> from lineal.losses import Binomial
    >>> Binomial().value([0.5, 1], [0, 0]).round(3) + 0
    array([0.   , 0.693])
    """

    name = "binomial"
    link = "proportion_logit"
    target_domain = "proportion"
    max_curvature = 0.25
    is_likelihood = True
    has_canonical_link = True
    weights_are_trials = True

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        odds = exp(-abs(z))  # at most 1, so nothing overflows and the tails stay accurate
        p_max, y_min = 1 / (1 + odds), where(z > 0, 1 - y, y)
        entropy = -y * log(where(y > 0, y, 1.0)) - (1 - y) * log1p(where(y < 1, -y, 0.0))
        gradient = where(z > 0, y_min - odds * p_max, odds * p_max - y_min)
        return log1p(odds) + y_min * abs(z) - entropy, gradient, odds * p_max * p_max

    def compute_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def compute_fisher_information(self, y: Floats, score: Floats) -> Floats:
        odds = np.exp(-np.abs(score))
        return np.asarray(odds / np.square(1 + odds))

    def compute_saturated_log_likelihood(self, y: Floats) -> Floats:
        return self.compute_saturated_trials_log_likelihood(y, np.ones(1))

    def compute_saturated_trials_log_likelihood(self, y: Floats, trials: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        successes = (trials * y).round(9)  # restores integers
        total, success_term, failure_term = (
            _map_counts(lambda count: gammaln(count + 1) - xlogy(count, count), counts)
            for counts in (trials, successes, np.maximum(trials - successes, 0))
        )
        return np.asarray((total - success_term - failure_term) / trials)


@dataclass(frozen=True)
class NegativeBinomial(CompiledLoss):
    """Half the negative binomial deviance, for overdispersed counts. The mean is exp(z).

    Parameters
    ----------
    theta : float or None, default=None
        The variance is mean + mean² / theta. None estimates it by maximum likelihood, together
        with the coefficients; ``loss_.theta`` then holds it.

    Examples
    --------
    >>> from lineal.losses import NegativeBinomial
    >>> NegativeBinomial(theta=1).value([0, 1], [0, 0]).round(3)
    array([0.693, 0.   ])
    """

    theta: float | None = None
    name = "negative_binomial"
    link = "log"
    is_likelihood = True
    auxiliary_parameter = "theta"

    def __post_init__(self) -> None:
        if self.theta is not None:
            check_number("theta", self.theta, "a positive number, or None", lambda x: x > 0)

    @property
    def constants(self) -> Constants:
        if self.theta is None:
            message = "This loss has theta=None. Pass a theta, or use a fitted model's loss_."
            raise ParameterError(message, "theta")
        return (float(self.theta),)

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        theta, mean = constants[0], exp(z)
        shrinkage, is_low = theta / (mean + theta), mean < y
        # log((mean + theta) / (y + theta)), by a log1p whose argument is never negative
        log_ratio = log1p(abs(mean - y) / (where(is_low, mean, y) + theta))
        value = (y + theta) * where(is_low, -log_ratio, log_ratio)
        value = value + y * (log(where(y > 0, y, 1.0)) - z)
        return value, shrinkage * (mean - y), shrinkage * mean * (y + theta) / (mean + theta)

    def compute_variance(self, mean: Floats) -> Floats:
        return mean + mean * mean / self.constants[0]

    def compute_saturated_log_likelihood(self, y: Floats) -> Floats:
        from scipy.special import betaln, xlogy

        theta = self.constants[0]

        def compute(y: Floats) -> Floats:
            log_choices = -betaln(theta, y + 1) - np.log(y + theta)
            return np.asarray(log_choices + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))

        return _map_counts(compute, y)

    def estimate_auxiliary_value(self, rows: RowStatistics) -> float:
        """Maximize the likelihood in log theta by the secant method, until its steps are short."""
        theta, step = self.constants[0], _LOG_THETA_INCREMENT
        slope = rows.compute_mean(partial(_compute_log_theta_slope, theta * np.exp(-step)))
        for _ in range(_MAX_THETA_STEPS):
            previous, slope = slope, rows.compute_mean(partial(_compute_log_theta_slope, theta))
            curvature = (previous - slope) / step
            step = slope / max(curvature, abs(slope) / _MAX_LOG_THETA_STEP, 1e-300)
            theta *= float(np.exp(step))
            if theta > _MAX_THETA_PER_MEAN / 10:
                max_theta = _MAX_THETA_PER_MEAN * max(1.0, rows.compute_mean(lambda y, _: y))
                if theta >= max_theta or (step > 0 and theta > max_theta / 10):
                    return max_theta
            if abs(step) < 0.01:
                break
        return theta

    def estimate_initial_auxiliary_value(self, rows: RowStatistics) -> float:
        return 1.0


def _compute_log_theta_slope(theta: float, y: Floats, score: Floats) -> Floats:
    """Return the derivative of each row's log-likelihood in log theta."""
    from scipy.special import digamma

    mean = np.exp(score)
    digammas = _map_counts(lambda y: digamma(y + theta) - digamma(theta), y)
    return np.asarray(theta * (digammas - np.log1p(mean / theta) + (mean - y) / (mean + theta)))


def _map_counts(function: Callable[[Floats], Floats], y: Floats) -> Floats:
    """Apply a slow `function`, once for each value if y holds small integers."""
    if y.size and (largest := y.max()) < y.size and np.array_equal(counts := y.astype(np.intp), y):
        return function(np.arange(largest + 1)).take(counts)
    return function(y)
