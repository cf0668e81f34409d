"""Intervals for rows' predictions, and each training row's influence on the fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from lineal._utils.types import ArrayLike, Floats, Matrix, TableLike
from lineal._utils.validation import as_real, as_weights, check_finite
from lineal.exceptions import InputError, format_names, format_parameter, make_unknown_option_error
from lineal.inference.availability import explain_missing_statistics
from lineal.inference.covariance import Covariance, build_covariances, check_options, get_likelihood
from lineal.losses import Loss
from lineal.model import Model
from lineal.model.fit_info import FitStatistics
from lineal.partitions import Dataset

IntervalKind = Literal["prediction", "confidence"]
_BLOCK_ENTRIES = 1 << 17  # of the features, made dense at a time


class Influence(NamedTuple):
    """Each training row's leverage and Cook's distance."""

    leverage: Floats
    cooks_distance: Floats


def compute_intervals(
    model: Model,
    X: TableLike,
    kind: str = "prediction",
    level: float = 0.95,
    offset: ArrayLike | None = None,
    *,
    cov: str | None = None,
    weights: str | None = None,
) -> tuple[Floats, Floats]:
    """Return the lower and upper bounds for a new y ("prediction") or its mean ("confidence").

    A binary classifier's confidence interval is for the probability of `classes[1]`.
    """
    check_options(cov, weights, level)
    if kind not in get_args(IntervalKind):
        raise make_unknown_option_error("kind of interval", kind, get_args(IntervalKind))
    features = model.features(X)
    scores = model.compute_scores(features, model.add_formula_offset(X, offset))
    statistics = _get_statistics(model, "intervals")
    covariances = build_covariances(statistics, cov, weights)
    if kind == "prediction" and not get_likelihood(statistics).is_quadratic:
        raise InputError(
            "Prediction intervals need the squared loss. Ask for a 'confidence' interval, "
            "which is for the mean or the probability."
        )
    with np.errstate(all="ignore"):
        variance = _compute_score_variances(features, covariances)
        if kind == "prediction":
            variance += [covariance.dispersion for covariance in covariances]
        critical_values = [covariance.compute_critical_value(level) for covariance in covariances]
        half_width = np.sqrt(variance) * critical_values
        lower = model.link_function.inverse(scores - half_width)
        upper = model.link_function.inverse(scores + half_width)
    return _reshape_like_y(model, lower), _reshape_like_y(model, upper)


class ScoredRows(NamedTuple):
    """Training rows, with the model's scores. `target` and `scores` have a column per output."""

    statistics: FitStatistics
    loss: Loss
    features: Matrix
    target: Floats
    scores: Floats
    weight: Floats | None

    @property
    def weight_fractions(self) -> Floats | float:
        if self.weight is None:
            return 1 / self.statistics.n_rows
        return self.weight[:, None] / self.statistics.weight_sum


def score_training_rows(
    model: Model, loss: Loss | None, data: Dataset, result_name: str
) -> ScoredRows:
    """Validate and score rows that are given as they were to `fit`, to compute `result_name`.

    `loss` is the fitted loss, or None for a custom one after loading.
    """
    if data.y is None:
        raise InputError("The model has no formula with a left side. Pass y as well as X.")
    features = model.features(data.X)
    scores = model.compute_scores(features, model.add_formula_offset(data.X, data.offset))
    weight, target = as_weights(data.sample_weight, len(scores)), _encode_target(model, data.y)
    if target.size != scores.size or len(target) != len(scores):
        raise InputError(f"y has shape {target.shape}, but the model's scores have {scores.shape}.")
    statistics = _get_statistics(model, result_name)
    if statistics.quantile is not None:
        raise InputError(f"Quantile regression has no {result_name}. Use a likelihood as the loss.")
    if statistics.has_class_weights:
        raise InputError(
            f"A fit with {format_parameter('class_weight')} has no {result_name}. "
            f"Use {format_parameter('sample_weight')}."
        )
    if weight is None and statistics.has_unequal_weights:
        name = format_parameter("sample_weight")
        raise InputError(f"The model was fitted with {name}. Pass the same weights.")
    if loss is None:
        raise InputError(
            f"Computing the {result_name} needs the custom loss, which a model file does not "
            "store. Call set_params(loss=...) with it first."
        )
    return ScoredRows(statistics, loss, features, target.reshape(scores.shape), scores, weight)


def compute_influence(model: Model, rows: ScoredRows) -> Influence:
    leverage, residuals = compute_standardized_residuals(rows)
    ranks = [fit.rank for fit in rows.statistics.likelihoods]
    with np.errstate(all="ignore"):
        distance = residuals**2 * leverage / (1 - leverage) / ranks
    return Influence(_reshape_like_y(model, leverage), _reshape_like_y(model, distance))


def compute_standardized_residuals(
    rows: ScoredRows, uses_deviance: bool = False
) -> tuple[Floats, Floats]:
    """Return each row's leverage, and its Pearson or deviance residual as in R's `rstandard`."""
    loss, target, scores, fraction = rows.loss, rows.target, rows.scores, rows.weight_fractions
    covariances = build_covariances(rows.statistics, "classical", None)
    with np.errstate(all="ignore"):
        information = loss.compute_fisher_information(target, scores)
        unscaled = [replace(covariance, meat=1.0) for covariance in covariances]
        variance = _compute_score_variances(rows.features, unscaled)
        leverage = np.where(fraction > 0, fraction * information * variance, 0.0)
        if uses_deviance:
            squares = np.maximum(2 * loss.value(target, scores), 0.0)
        else:
            squares = loss.compute_squared_pearson_residuals(target, scores)
        squares = fraction * squares / (1 - leverage) / [x.meat for x in covariances]
        residuals = np.copysign(np.sqrt(squares), -loss.gradient(target, scores))
    residuals[leverage > 1 - 1e-10] = np.nan  # without that row there is no fit to compare with
    return leverage, residuals


def _get_statistics(model: Model, result_name: str) -> FitStatistics:
    if not isinstance(model.inference_info, FitStatistics):
        raise InputError(f"This model has no {result_name}. {explain_missing_statistics(model)}")
    if model.inference_info.absorbed:
        raise InputError(
            f"A model with absorbed effects has no {result_name}, since their covariance is not "
            "computed. Move each column after '|' into the formula as C(column)."
        )
    if model.link_function.is_multinomial:
        raise InputError(f"A softmax model has no {result_name}. Fit one class against the rest.")
    if model.link_function.is_cumulative:
        raise InputError(f"An ordinal model has no {result_name}. Fit one class against the rest.")
    return model.inference_info


def iter_shifted_blocks(
    features: Matrix, statistics: FitStatistics
) -> Iterator[tuple[slice, Floats]]:
    """Yield blocks of rows in the coordinates of `inverse_factor`: 1, then the shifted features."""
    features = features if isinstance(features, np.ndarray) else features.tocsr()
    block_size = max(256, _BLOCK_ENTRIES // (features.shape[1] + 1))
    for start in range(0, features.shape[0], block_size):
        rows = slice(start, start + block_size)
        block = features[rows] if isinstance(features, np.ndarray) else features[rows].toarray()
        shifted = np.ones((block.shape[0], block.shape[1] + 1))
        shifted[:, 1:] = block - statistics.feature_shift
        yield rows, shifted


def _compute_score_variances(features: Matrix, covariances: list[Covariance]) -> Floats:
    """Return the variance of each row's scores; infinite where they are not estimable."""
    variances = np.empty((features.shape[0], len(covariances)))
    for rows, shifted in iter_shifted_blocks(features, covariances[0].statistics):
        for k, covariance in enumerate(covariances):
            variance = covariance.compute_variance(shifted @ covariance.fit.inverse_factor[0])
            variances[rows, k] = np.where(covariance.is_estimable(shifted), variance, np.inf)
    return variances


def _reshape_like_y(model: Model, values: Floats) -> Floats:
    return values[:, 0] if model.flat or model.classes is not None else values


def _encode_target(model: Model, y: ArrayLike) -> Floats:
    """Return y as a loss takes it: numbers, or -1 and +1 for two classes."""
    if model.classes is None:
        values = np.atleast_1d(as_real(y, "y")).astype(np.float64, copy=False)
        check_finite(values, "y")
        return values
    labels = np.atleast_1d(np.asarray(y))
    if (unknown := labels[~np.isin(labels, model.classes)]).size:
        raise InputError(f"y holds {format_names(unknown[:1])}, which is not a fitted class.")
    return np.where(labels == model.classes[1], 1.0, -1.0)
