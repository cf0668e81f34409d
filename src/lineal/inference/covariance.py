"""The covariance of the estimates, from the `FitStatistics` that a fit stored.

A fit stores a factor W whose product W W' inverts its mean Fisher information, for shifted
features, and the meat M of each sandwich estimator in the coordinates that W whitens. A covariance
is W M W'. It is never formed, since that would square the condition number.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import special

from lineal._utils.types import Floats, Mask
from lineal._utils.validation import check_number
from lineal.exceptions import InputError, format_parameter, make_unknown_option_error
from lineal.losses import Loss
from lineal.losses.registry import LOSSES
from lineal.model.fit_info import CustomLikelihood, FitStatistics, LikelihoodStatistics

CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "kernel"]
WeightType = Literal["counts"]
# A sandwich variance below this fraction of the typical one is rounding error. The HC meats come
# from a Gram matrix, whose error grows with its condition number; the cluster meat does not.
_CLUSTER_RTOL, _HC_RTOL = 1e-13, 1e-11


def check_options(cov: str | None, weights: str | None, level: float) -> None:
    check_number("level", level, "between 0 and 1, such as 0.95", lambda x: 0 < x < 1)
    if cov is not None and cov not in get_args(CovType):
        raise make_unknown_option_error("cov", cov, get_args(CovType))
    if weights is not None and not (isinstance(weights, str) and weights == "counts"):
        raise make_unknown_option_error("weights", weights, get_args(WeightType))


def get_likelihood(statistics: FitStatistics) -> Loss | CustomLikelihood:
    """Return the built-in loss, or the stored properties of a custom one."""
    if statistics.custom_likelihood is not None:
        return statistics.custom_likelihood
    if statistics.loss_name not in LOSSES:
        raise InputError(f"Unknown loss {statistics.loss_name!r} in this model. Upgrade lineal.")
    return LOSSES[statistics.loss_name]()


def estimate_dispersion(mean_squared_pearson: float, n_samples: float, rank: int) -> float:
    return mean_squared_pearson * n_samples / (n_samples - rank) if n_samples != rank else np.nan


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of one target's terms or, for softmax, of each class's against the first."""

    statistics: FitStatistics
    fit: LikelihoodStatistics  # one of `statistics.likelihoods`
    cov_type: str
    meat: Floats | float  # a float stands for that multiple of the identity
    uses_counts: bool  # whether the weights are frequency weights
    dispersion: float
    df: float  # of the t distribution; infinite for the normal
    score_resolution: float = 0.0  # the rounding error of a row's linear predictor, if known

    @property
    def is_exact_fit(self) -> bool:
        """Whether the dispersion is estimated from residuals that are only rounding error."""
        if not get_likelihood(self.statistics).estimates_dispersion:
            return False
        return self.dispersion <= self.score_resolution**2

    @cached_property
    def _residual_meat(self) -> Floats:
        """A meat that is singular where `meat` is. HC2 and HC3 add corrections in float32."""
        return self.fit.meats["HC0" if self.cov_type.startswith("HC") else self.cov_type]

    @cached_property
    def _min_variance(self) -> float:
        """The rounding error of `_residual_meat` along a whitened unit vector."""
        classical = self.dispersion / self.statistics.n_rows
        typical = max(classical, float(self._residual_meat.diagonal().max()))
        rtol = _CLUSTER_RTOL if self.cov_type == "cluster" else _HC_RTOL
        return max(rtol * typical, self.score_resolution**2)

    def is_rounding_error(self, whitened: Floats) -> Mask:
        """Return whether the residuals cancel in each combination's sandwich variance."""
        if isinstance(self.meat, float):
            return np.zeros(whitened.shape[:-1], bool)
        variance = (whitened @ self._residual_meat * whitened).sum(axis=-1)
        return np.asarray(variance < self._min_variance * np.square(whitened).sum(axis=-1))

    def depends_on_single_row(self, whitened: Floats) -> Mask:
        """Return whether each combination's sandwich variance needs a row of leverage 1."""
        if isinstance(self.meat, float) or not self.fit.unit_leverage_rows.size:
            return np.zeros(whitened.shape[:-1], bool)
        overlap = np.square(whitened @ self.fit.unit_leverage_rows.T).sum(axis=-1)
        return np.asarray(overlap > 1e-6 * np.square(whitened).sum(axis=-1))

    @property
    def intercept_row(self) -> Floats:
        """The shifted design row whose linear predictor is the intercept."""
        return np.append(1.0, -self.statistics.feature_shift)

    @property
    def whitened_terms(self) -> Floats:
        """The intercept and each coefficient, as combinations of the whitened coordinates."""
        factor = self.fit.inverse_factor
        return np.concatenate([(self.intercept_row @ factor)[:, None], factor[:, 1:]], axis=1)

    @property
    def whitened_cut_points(self) -> Floats:
        """The cut points of a cumulative link, which absorb the intercept, in those coordinates."""
        assert self.fit.cut_point_factor is not None
        return np.asarray(self.fit.cut_point_factor - self.whitened_terms[0, 0])

    def compute_variance(self, whitened: Floats) -> Floats:
        """Return each combination's variance; NaN where a sandwich has no residual for it."""
        if isinstance(self.meat, float):
            return np.asarray(self.meat * np.square(whitened).sum(axis=-1))
        variance = np.maximum((whitened @ self.meat * whitened).sum(axis=-1), 0.0)
        variance[self.is_rounding_error(whitened) | self.depends_on_single_row(whitened)] = np.nan
        return np.asarray(variance)

    def is_estimable(self, shifted_rows: Floats) -> Mask:
        """Return whether each row's linear predictor is the same for all optimal coefficients."""
        null_space = self.fit.null_space.reshape(-1, len(self.statistics.feature_shift) + 1).T
        tolerance = 1e-7 * (1 + np.abs(shifted_rows) @ np.abs(null_space))
        return np.asarray((np.abs(shifted_rows @ null_space) <= tolerance).all(axis=-1))

    def compute_critical_value(self, level: float) -> float:
        tail = (1 - level) / 2
        return -float(special.ndtri(tail) if self.df == np.inf else special.stdtrit(self.df, tail))

    def compute_p_value(self, statistic: Floats) -> Floats:
        lower = -np.abs(statistic)
        tail = special.ndtr(lower) if self.df == np.inf else special.stdtr(self.df, lower)
        return np.asarray(2 * tail)

    def run_wald_test(self, whitened: Floats, estimate: Floats) -> tuple[float, float]:
        """Return F, or chi-squared, and its p-value for all these combinations being 0.

        Both are NaN if the covariance of the combinations is singular, to rounding error.
        """
        df = len(estimate)
        basis, triangle = np.linalg.qr(whitened.T)
        if self.is_exact_fit or not (
            isinstance(self.meat, float)
            or np.linalg.eigvalsh(basis.T @ self._residual_meat @ basis)[0] > self._min_variance
        ):
            return np.nan, np.nan
        variances, axes = np.linalg.eigh(np.dot(basis.T, self.meat) @ basis)
        wald = float(np.sum((np.linalg.solve(triangle.T, estimate) @ axes) ** 2 / variances))
        if self.df == np.inf:
            return wald, float(special.chdtrc(df, wald))
        return wald / df, float(special.fdtrc(df, self.df, wald / df))


def build_covariances(
    statistics: FitStatistics, cov: str | None, weights: str | None
) -> list[Covariance]:
    """Return a covariance for each of `statistics.likelihoods`."""
    likelihood, uses_counts = get_likelihood(statistics), weights == "counts" or statistics.firth
    uses_counts = uses_counts and not statistics.weights_are_trials
    n_samples = statistics.count_samples(uses_counts)
    cov_type = cov or _select_cov_type(statistics, uses_counts)
    if cov_type == "classical" and statistics.has_class_weights:
        hint = format_parameter("cov", "HC1")
        raise InputError(f"Class weights make the classical covariance invalid. Use {hint}.")
    if statistics.quantile is not None and (uses_counts or cov_type not in ("kernel", "cluster")):
        raise InputError(
            "Quantile regression has only the kernel and cluster covariances, with relative "
            f"weights. Omit {format_parameter('cov')} and {format_parameter('weights')}."
        )
    if cov_type == "HAC" and uses_counts:
        hint = format_parameter("weights", "counts")
        raise InputError(f"The HAC covariance needs one row for each time. Omit {hint}.")
    covariances = []
    for fit in statistics.likelihoods:
        rank, dispersion = fit.rank + statistics.count_absorbed_parameters(), 1.0
        if n_samples <= rank and statistics.weights_are_trials:
            if cov_type != "classical":
                hint = format_parameter("cov", "classical")
                raise InputError(f"The model has a coefficient for each row. Use {hint}.")
        elif n_samples <= rank and not statistics.firth:
            raise InputError(
                f"The weights add up to {n_samples:g}, too few rows for {rank} coefficients. "
                f"Omit {format_parameter('weights', 'counts')}."
            )
        if likelihood.estimates_dispersion:
            dispersion = estimate_dispersion(fit.mean_squared_pearson, n_samples, rank)
        df = n_samples - rank if likelihood.is_quadratic or statistics.quantile else np.inf
        meat: Floats | float = float(dispersion / n_samples)
        if statistics.absorbed and not likelihood.estimates_dispersion:  # fixest's correction
            meat = meat * ((n_samples - 1) / (n_samples - rank))
        if cov_type != "classical":
            meat = _get_meat(statistics, fit, cov_type, uses_counts)
        if cov_type == "HC1":
            meat = meat * (n_samples / (n_samples - rank))
        if cov_type == "cluster":
            df = statistics.n_groups - 1.0
            rank = fit.rank + statistics.count_absorbed_parameters(is_clustered=True)
            meat = meat * ((df + 1) / df * (n_samples - 1) / (n_samples - rank))
            df = np.inf if statistics.absorbed and not likelihood.estimates_dispersion else df
        covariances.append(Covariance(statistics, fit, cov_type, meat, uses_counts, dispersion, df))
    return covariances


def _select_cov_type(statistics: FitStatistics, uses_counts: bool) -> CovType:
    """Return "classical", unless the fit's groups or weights make it invalid."""
    if statistics.n_groups:
        return "cluster"
    if statistics.weights_are_trials:
        return "classical"
    if statistics.quantile is not None:
        return "kernel"
    has_relative_weights = statistics.has_unequal_weights and not uses_counts
    needs_sandwich = has_relative_weights and not get_likelihood(statistics).estimates_dispersion
    return "HC1" if statistics.has_class_weights or needs_sandwich else "classical"


def _get_meat(
    statistics: FitStatistics, fit: LikelihoodStatistics, cov_type: str, uses_counts: bool
) -> Floats:
    key = "HC0" if cov_type == "HC1" else cov_type
    repeats_rows = statistics.has_unequal_weights or statistics.weight_sum != statistics.n_rows
    if uses_counts and repeats_rows and cov_type != "cluster":
        key += " counts"
    if key in fit.meats:
        return fit.meats[key]
    if statistics.firth:
        reason = "Firth's method has only the classical one"
    elif cov_type == "cluster":
        reason = f"it needs groups. Fit with {format_parameter('groups')}"
    elif cov_type == "HAC":
        reason = "it needs the training rows. In Python, call summary(cov='HAC', data=...)"
    elif cov_type == "kernel":
        reason = f"it is for quantile regression. Omit {format_parameter('cov')}"
    elif statistics.absorbed and cov_type in ("HC2", "HC3"):
        hint = format_parameter("cov", "HC1")
        reason = f"it needs leverages, which absorbed effects do not give. Use {hint}"
    elif "HC0" not in fit.meats:
        hint = format_parameter("cov", "classical")
        reason = f"the fit has too many coefficients to store it. Use fewer, or {hint}"
    elif "HC2" not in fit.meats and cov_type in ("HC2", "HC3"):
        reason = (
            f"it is not defined for {statistics.loss_name}. Use {format_parameter('cov', 'HC1')}"
        )
    else:
        reason = f"the weights are not integers. Omit {format_parameter('weights', 'counts')}"
    raise InputError(f"This model has no {cov_type} covariance: {reason}.")
