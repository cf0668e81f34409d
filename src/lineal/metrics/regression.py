"""Regression metrics. Several targets give an array, with one value per target."""

from functools import partial

import numpy as np

from lineal._utils.types import Array, Floats
from lineal._utils.validation import as_real, as_weights, check_finite
from lineal.exceptions import InputError, ParameterError, RowError
from lineal.metrics import averages
from lineal.metrics.averages import MetricValue
from lineal.metrics.inputs import Values, Weights, to_partitions
from lineal.partitions import Dataset, Partitions


def as_targets(y_true: object, y_pred: object) -> tuple[Floats, Floats]:
    """Convert both to floats of one shape. A single column becomes a vector."""
    pair = as_real(y_true, "y_true"), as_real(y_pred, "y_pred")
    y, predicted = (a[:, 0] if a.ndim == 2 and a.shape[1] == 1 else a for a in pair)
    if y.shape != predicted.shape or y.ndim not in (1, 2) or not y.size:
        raise InputError(
            f"y_true has shape {pair[0].shape} and y_pred has shape {pair[1].shape}. "
            "Give one prediction for each true value, and at least one row."
        )
    return y.astype(np.float64, copy=False), predicted.astype(np.float64, copy=False)


def compute_absolute_error(y: Floats, y_pred: Floats) -> Floats:
    error = y - y_pred
    return np.abs(error, out=error)


def compute_pinball_loss(y: Floats, y_pred: Floats, quantile: float) -> Floats:
    error = y - y_pred
    return np.maximum(quantile * error, (quantile - 1) * error)


def compute_unit_deviance(y: Floats, y_pred: Floats, power: float) -> Array:
    """Return the Tweedie deviance of each row."""
    if power == 0:
        return np.square(y - y_pred)
    ratio = y / y_pred
    if power == 1:
        return np.asarray(2 * (y * np.log(ratio + (y == 0)) - y + y_pred))
    if power == 2:
        return np.asarray(2 * (ratio - np.log(ratio) - 1))
    a, b = 1 - power, 2 - power
    return np.asarray(2 * (y**b / (a * b) - y_pred**b * (ratio / a - 1 / b)))


def check_deviance_domain(values: Floats, name: str, power: float, allow_zero: bool) -> None:
    if (minimum := values.min()) < 0 or (minimum == 0 and not allow_zero):
        row = int(np.unravel_index(values.argmin(), values.shape)[0])
        raise RowError(
            f"The deviance of power {power:g} needs {name} {'>=' if allow_zero else '>'} 0, but "
            f"row {row} (counting from 0) has {minimum:g}. Correct that row, or use mse.",
            row,
        )


def _prepare_rows(
    y_true: Values, y_pred: Values, sample_weight: Weights, power: float = 0
) -> Partitions[Dataset]:
    def validate_partition(dataset: Dataset) -> Dataset:
        y, predicted = as_targets(dataset.y, dataset.X)
        if power:
            check_deviance_domain(y, "y_true", power, allow_zero=power < 2)
            check_deviance_domain(predicted, "y_pred", power, allow_zero=False)
        return Dataset(predicted, y, dataset.sample_weight)

    return to_partitions(y_true, y_pred, sample_weight).map(validate_partition)


def _check_finite_rows(dataset: Dataset) -> None:
    """Locate a NaN or infinity. To save two scans, it is called only once a sum is not finite."""
    check_finite(dataset.y, "y_true")
    check_finite(dataset.X, "y_pred")


_average_error = partial(averages.average_over_rows, if_not_finite=_check_finite_rows)


def mse(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> MetricValue:
    """Compute the mean squared error.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.mse([1, 2], [1, 4])
    2.0
    """
    return _average_error(np.subtract, _prepare_rows(y_true, y_pred, sample_weight), squared=True)


def rmse(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> MetricValue:
    """Compute the root mean squared error.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.rmse([1, 2], [4, 5])
    3.0
    """
    return mse(y_true, y_pred, sample_weight=sample_weight) ** 0.5


def mae(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> MetricValue:
    """Compute the mean absolute error.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.mae([1, 2], [1, 4], sample_weight=[3, 1])
    0.5
    """
    return _average_error(compute_absolute_error, _prepare_rows(y_true, y_pred, sample_weight))


def _compute_block_moments(dataset: Dataset) -> list[Array]:
    """Return each block's weight, mean of y, and sums of squares about that mean and about X."""
    moments = []
    with np.errstate(all="ignore"):
        for weight, y, y_pred in averages.iter_row_blocks(dataset):
            total, total_weight = averages.sum_rows(y, weight)
            mean = total / (total_weight or 1)
            squares = (averages.sum_rows(y - x, weight, squared=True)[0] for x in (mean, y_pred))
            moments.append((total_weight, mean, *squares))
    columns = list(map(np.array, zip(*moments, strict=True)))
    if not np.isfinite(columns[-1]).all():
        _check_finite_rows(dataset)
    return columns


def _find_extremes(dataset: Dataset) -> Array:
    weight = as_weights(dataset.sample_weight, len(dataset.y))
    y = dataset.y if weight is None else dataset.y[weight > 0]
    return np.array([y.min(axis=0), y.max(axis=0)])


def r2(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> MetricValue:
    """Compute R², the fraction of the target's variance that the predictions explain.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target. NaN, with a warning, if `y_true` is constant.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.r2([1, 2, 3], [1, 2, 4]), 3)
    0.5
    """
    rows = _prepare_rows(y_true, y_pred, sample_weight)
    moments = zip(*rows.collect(_compute_block_moments), strict=True)
    weights, means, within, errors = map(np.concatenate, moments)
    weights, total_weight = weights / weights.sum(), weights.sum()
    error, mean = errors.sum(axis=0) / total_weight, weights @ means
    variance = within.sum(axis=0) / total_weight + weights @ np.square(means - mean)
    if np.any(variance**0.5 <= 1e-10 * np.abs(mean)):  # it may be only the mean's rounding error
        variance = variance * (np.ptp(np.concatenate(rows.collect(_find_extremes)), axis=0) > 0)
    unexplained = averages.divide_or_warn(error, variance, "R² is undefined: y_true is constant")
    return averages.unwrap_scalar(1 - unexplained)


def pinball(
    y_true: Values, y_pred: Values, quantile: float = 0.5, *, sample_weight: Weights = None
) -> MetricValue:
    """Compute the mean pinball loss of predicted quantiles.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    quantile : float, default=0.5
        The predicted quantile, from 0 to 1.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.pinball([1, 2], [1, 4], quantile=0.75)
    0.25
    """
    if not 0 <= quantile <= 1:
        raise ParameterError(f"quantile is {quantile}, outside [0, 1].", "quantile", quantile)
    rows = _prepare_rows(y_true, y_pred, sample_weight)
    return _average_error(partial(compute_pinball_loss, quantile=quantile), rows)


def deviance(
    y_true: Values, y_pred: Values, power: float = 1, *, sample_weight: Weights = None
) -> MetricValue:
    """Compute the mean Tweedie deviance.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_targets)
        True values.
    y_pred : array-like of the same shape
        Predicted values.
    power : float, default=1
        0 for squared error, or at least 1: 1 is the Poisson and 2 the gamma deviance.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array has one value per target.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.deviance([0, 2], [1, 2])
    1.0
    """
    if not (power == 0 or 1 <= power < np.inf):
        raise ParameterError(f"power must be 0 or at least 1, but is {power}.", "power", power)
    rows = _prepare_rows(y_true, y_pred, sample_weight, power)
    return _average_error(partial(compute_unit_deviance, power=power), rows)
