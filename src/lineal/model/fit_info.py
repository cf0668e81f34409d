"""Typed records of what a fit found. Predictions do not depend on them.

Each field is annotated with its key in the model file, so renaming a field does not change the
format. The file has the keys in the order of the fields, and omits optional fields that are None.
"""

from dataclasses import dataclass
from typing import Annotated

from lineal._utils.types import Floats, JsonValue


@dataclass(frozen=True, eq=False)
class ConvergenceInfo:
    """The solver's result, from which `convergence_` is built."""

    solver: Annotated[str, "solver"]
    status: Annotated[str, "status"]
    relative_gap: Annotated[float, "relative_gap"]  # an upper bound on (F - F*) / F
    n_passes: Annotated[float, "n_passes"]  # over X, including tuning
    objective_history: Annotated[list[float], "objective_history"]
    validation_history: Annotated[list[float], "validation_history"]  # empty without early stopping


@dataclass(frozen=True, eq=False)
class TrainingInfo:
    """Resolved hyperparameters and summaries of the training data: the file's `training`.

    `alphas`, `standardized` and `losses` have one item per target, or one for a classifier.
    """

    alphas: Annotated[list[float], "alpha"]
    subset_size: Annotated[int | None, "subset_size"]  # of the L0 penalty
    standardized: Annotated[list[bool], "standardized"]
    tuning_method: Annotated[str | None, "tuning_method"]
    losses: Annotated[list[JsonValue], "loss"]  # {"name": ..., "settings": ...} or "custom"
    n_rows: Annotated[int, "n_rows"]
    baseline: Annotated[Floats, "baseline"]  # class proportions, or each target's best constant
    feature_means: Annotated[Floats, "feature_means"]
    feature_stds: Annotated[Floats, "feature_stds"]
    convergence: Annotated[ConvergenceInfo, "convergence"]
    weight_sum: Annotated[float | None, "weight_sum"] = None  # stored by partial_fit only
    # (outputs, features): the posterior standard deviation of each coefficient, for expand="auto".
    feature_std_errors: Annotated[Floats | None, "feature_std_errors"] = None
    # The sorted first-output scores, without offset, of up to 256 training rows.
    score_sample: Annotated[Floats | None, "score_sample"] = None

    @property
    def loss_name(self) -> str:
        loss = self.losses[0]
        return str(loss.get("name") if isinstance(loss, dict) else loss)


@dataclass(frozen=True, eq=False)
class LikelihoodProfile:
    """One term's profile of Firth's penalized likelihood, as the knots of a cubic spline."""

    signed_roots: Annotated[Floats, "signed_roots"]  # signed root deviances, in increasing order
    values: Annotated[Floats, "values"]  # of the term
    derivatives: Annotated[Floats, "derivatives"]  # d value / d signed root
    statistic: Annotated[float, "statistic"]  # the signed root deviance at the value 0


@dataclass(frozen=True, eq=False)
class LikelihoodStatistics:
    """The statistics of one target, or of all classes of a classifier.

    Terms are the intercept, then the features. `inference.covariance` explains the coordinates.
    """

    mean_loss: Annotated[float, "mean_loss"]
    mean_squared_pearson: Annotated[float, "mean_squared_pearson"]
    mean_saturated: Annotated[float, "mean_saturated"]  # the saturated model's log-likelihood
    null_loss: Annotated[float, "null_loss"]
    inverse_factor: Annotated[Floats, "inverse_factor"]  # (outputs, terms, rank)
    aliased_terms: Annotated[list[int], "aliased_terms"]
    null_space: Annotated[
        Floats, "null_space"
    ]  # each row is a direction that changes no prediction
    vif: Annotated[Floats, "vif"]
    meats: Annotated[dict[str, Floats], "meats"]  # (rank, rank) for each sandwich estimator
    unit_leverage_rows: Annotated[Floats, "unit_leverage_rows"]  # whitened and normalized
    # Firth's method only. An item is None where profiling failed; a large fit has no items.
    profiles: Annotated[list[LikelihoodProfile | None] | None, "profiles"] = None
    # A custom loss only: the mean log-likelihood for "relative" weights and for "counts".
    log_likelihoods: Annotated[dict[str, float] | None, "log_likelihoods"] = None
    # True if there is no intercept but the features span a constant, which `null_loss` then fits.
    spans_constant: Annotated[bool | None, "spans_constant"] = None
    # (cut points, rank): as `inverse_factor`, for each cut point's distance from the first.
    cut_point_factor: Annotated[Floats | None, "cut_point_factor"] = None

    @property
    def rank(self) -> int:
        return int(self.inverse_factor.shape[-1])


@dataclass(frozen=True)
class CustomLikelihood:
    """The declared properties that a summary needs of a user's loss, whose class is not saved."""

    estimates_dispersion: Annotated[bool, "estimates_dispersion"]
    is_quadratic: Annotated[bool, "is_quadratic"]


@dataclass(frozen=True)
class AbsorbedEffect:
    name: Annotated[str, "name"]
    level_count: Annotated[int, "level_count"]  # in the rows that were not dropped
    is_nested: Annotated[bool, "is_nested"]  # whether each level lies within one cluster
    checksum: Annotated[float | None, "checksum"] = None  # of the codes, as in `Checksums`


@dataclass(frozen=True)
class AbsorbedStatistics:
    """The absorbed effects of a fit, whose other statistics are those of demeaned regressors."""

    effects: Annotated[list[AbsorbedEffect], "effects"]
    singleton_count: Annotated[int, "singleton_count"]  # of dropped rows
    separated_count: Annotated[int, "separated_count"]
    # Least squares only: the mean loss of the effects without the regressors.
    within_null_loss: Annotated[float | None, "within_null_loss"] = None


@dataclass(frozen=True, eq=False)
class Checksums:
    """Sums over the training rows with pseudorandom multipliers. See `inference.checksums`."""

    target: Annotated[float, "target"]
    weights: Annotated[float, "weights"]
    offset: Annotated[float, "offset"]
    features: Annotated[Floats | None, "features"] = None  # None if the fit transformed them


@dataclass(frozen=True, eq=False)
class FitStatistics:
    """What standard errors are computed from, without the rows: the file's `statistics`."""

    loss_name: Annotated[str, "loss_name"]
    variance_power: Annotated[float, "variance_power"]
    firth: Annotated[bool, "firth"]
    has_intercept: Annotated[bool, "has_intercept"]
    n_rows: Annotated[int, "n_rows"]
    weight_sum: Annotated[float, "weight_sum"]
    has_unequal_weights: Annotated[bool, "has_unequal_weights"]
    has_class_weights: Annotated[bool, "has_class_weights"]
    mean_log_weight: Annotated[float, "mean_log_weight"]  # of the weights, scaled to a mean of 1
    n_groups: Annotated[int, "n_groups"]
    feature_shift: Annotated[Floats, "feature_shift"]
    likelihoods: Annotated[list[LikelihoodStatistics], "likelihoods"]
    custom_likelihood: Annotated[CustomLikelihood | None, "custom_likelihood"] = None
    # True if the weights count trials. The statistics are then per row, with all of its trials.
    weights_are_trials: Annotated[bool | None, "weights_are_trials"] = None
    # True if a parameter of the loss, such as theta, was estimated and is not part of the rank.
    estimates_auxiliary: Annotated[bool | None, "estimates_auxiliary"] = None
    # Two-way clusters only: the groups in each dimension. `n_groups` is the smaller count.
    group_counts: Annotated[list[int] | None, "group_counts"] = None
    quantile: Annotated[float | None, "quantile"] = None  # of quantile regression
    lags: Annotated[int | None, "lags"] = None  # of the "HAC" meat, which a fit does not store
    checksums: Annotated[Checksums | None, "checksums"] = None
    absorbed: Annotated[AbsorbedStatistics | None, "absorbed"] = None

    def count_absorbed_parameters(self, is_clustered: bool = False) -> int:
        """Count as fixest does: each effect's levels but one, unless it is nested in clusters."""
        effects = self.absorbed.effects if self.absorbed else []
        return sum(x.level_count - 1 for x in effects if not (is_clustered and x.is_nested))

    def count_samples(self, uses_counts: bool) -> float:
        """Return the sample size: the sum of frequency weights, or else the number of rows."""
        return float(self.weight_sum if uses_counts else self.n_rows)


@dataclass(frozen=True)
class NoStatistics:
    """The file's `statistics` for a fit without standard errors. See `inference.availability`."""

    reason: Annotated[str, "reason"]
