"""Newey and West's covariance, for rows that are correlated with their neighbors in time."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import InputError, ParameterError, format_parameter
from lineal.inference.diagnostics import ScoredRows, iter_shifted_blocks
from lineal.model import Model

# Of the summed gradient, in standard errors. It is 0 at the optimum, and about 1 on other rows.
_MAX_GRADIENT_NORM = 1e-2


def add_newey_west_meat(model: Model, rows: ScoredRows, lags: int | None) -> Model:
    """Return a copy of `model` that has the "HAC" covariance of its training `rows`, in order."""
    statistics, row_count = rows.statistics, len(rows.scores)
    if lags is None:
        lags = min(int(4 * (row_count / 100) ** (2 / 9)), row_count - 1)  # Newey and West (1994)
    if isinstance(lags, bool) or not isinstance(lags, Integral) or not 0 <= lags < row_count:
        message = f"lags must be an integer from 0 to {row_count - 1}, but is {lags!r}."
        raise ParameterError(message, "lags", lags)
    if statistics.firth:
        raise InputError("This model has no HAC covariance: Firth's method has only the classical.")
    gradients = rows.loss.gradient(rows.target, rows.scores) * rows.weight_fractions
    used_count = row_count if rows.weight is None else np.count_nonzero(rows.weight)
    likelihoods = []
    for k, fit in enumerate(statistics.likelihoods):
        whitened = np.empty((row_count, fit.rank))
        for block, shifted in iter_shifted_blocks(rows.features, statistics):
            whitened[block] = shifted @ fit.inverse_factor[0] * gradients[block, [k]]
        limit = _MAX_GRADIENT_NORM * np.linalg.norm(whitened)
        is_optimal = np.linalg.norm(whitened.sum(axis=0)) <= limit
        is_exact_fit = fit.mean_loss <= 1e-24 * fit.null_loss
        if used_count != statistics.n_rows or not (is_optimal or is_exact_fit):
            raise InputError(
                f"data is not the {statistics.n_rows:,} rows that the model was fitted on. Pass "
                f"those, with any {format_parameter('sample_weight')} and offset."
            )
        meats = fit.meats | {"HAC": _sum_autocovariances(whitened, int(lags))}
        likelihoods.append(replace(fit, meats=meats))
    return replace(model, inference_info=replace(statistics, likelihoods=likelihoods, lags=lags))


def _sum_autocovariances(gradients: Floats, lags: int) -> Floats:
    """Apply Bartlett's weights, which are the overlaps of windows of `lags` + 1 rows."""
    sums = np.pad(gradients, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    windows = sums[lags + 1 :] - sums[: -lags - 1]
    return np.asarray(windows.T @ windows / (lags + 1))
