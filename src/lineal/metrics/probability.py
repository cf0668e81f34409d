"""Metrics of predicted probabilities, and of scores for every class."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats, Indices
from lineal._utils.validation import check_number
from lineal.exceptions import InputError, RowError
from lineal.metrics.averages import average_over_rows
from lineal.metrics.binning import bin_scores
from lineal.metrics.inputs import Values, Weights, as_labeled_partitions
from lineal.metrics.labels import (
    Labels,
    encode_labels_and_scores,
    has_implicit_pos_label,
    to_one_vs_rest,
)
from lineal.metrics.ranking import as_binary_partitions
from lineal.partitions import Dataset, Partitions


class Calibration(NamedTuple):
    """For each nonempty bin: the mean probability, the fraction of positives, and the weight."""

    predicted: Floats
    observed: Floats
    weight: Floats


def _as_probabilities(proba: Array) -> Floats:
    if proba.min() < 0 or proba.max() > 1:
        index = tuple(np.argwhere((proba < 0) | (proba > 1))[0])
        message = f"proba is {proba[index]:g} at row {index[0]} (counting from 0), outside [0, 1]."
        raise RowError(f"{message} Pass probabilities, not scores.", index[0])
    proba = proba.astype(np.float64, copy=False)
    if proba.ndim == 2:
        sums = proba @ np.ones(proba.shape[1])
        # The tolerance admits probabilities that were saved with a few decimals.
        if sums.min() < 0.98 or sums.max() > 1.02:
            row = int(np.abs(sums - 1).argmax())
            message = f"Row {row} of proba (counting from 0) sums to {sums[row]:g}, not 1."
            raise RowError(f"{message} Give the probability of every class.", row)
    return proba


def select_true_class(codes: Indices, scores: Array) -> Array:
    return scores[np.arange(len(codes)), codes]


def compute_pointwise_log_loss(y: Array, proba: Floats) -> Array:
    """Return each row's negative log-likelihood. y is boolean for 1-D `proba`, else an index."""
    likelihood = select_true_class(y, proba) if proba.ndim == 2 else np.abs(~y - proba)
    return np.asarray(-np.log(likelihood))


def compute_pointwise_brier(y: Array, proba: Floats) -> Array:
    """Return each row's Brier score, halved for two columns so that it equals the 1-D score."""
    if proba.ndim == 1:
        return np.asarray(np.square(y - proba))
    error = proba.copy()
    error[np.arange(len(y)), y] -= 1
    return np.asarray(np.einsum("ij,ij->i", error, error) / (2 if proba.shape[1] == 2 else 1))


def compute_pointwise_top_k(codes: Indices, scores: Array, k: int) -> Array:
    """Return the probability that each row's class is in the top k, with ties broken at random."""
    true, ones = select_true_class(codes, scores)[:, None], np.ones(scores.shape[1])
    return np.asarray(np.clip((k - (scores > true) @ ones) / ((scores == true) @ ones), 0, 1))


def _encode_probabilities(
    partitions: Partitions[Dataset], labels: Labels, pos_label: object
) -> Partitions[Dataset]:
    def encode_partition(dataset: Dataset) -> Dataset:
        classes, codes, proba = encode_labels_and_scores(dataset.y, dataset.X, "proba", labels)
        y: Array = codes
        if proba.ndim == 1:
            is_pair = labels is not None and len(classes) == 2
            use_second = is_pair and pos_label is None and not has_implicit_pos_label(classes)
            y, proba = to_one_vs_rest(classes, y, proba, classes[1] if use_second else pos_label)
        return Dataset(_as_probabilities(proba), y, dataset.sample_weight)

    return partitions.map(encode_partition)


def log_loss(
    y_true: Values,
    proba: Values,
    labels: Labels = None,
    *,
    pos_label: object = None,
    sample_weight: Weights = None,
) -> float:
    """Compute the mean negative log-likelihood (cross-entropy).

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    proba : array-like of shape (n_rows,) or (n_rows, n_classes)
        The probability of the positive class, or of each class.
    labels : array-like, optional
        The class of each column. By default, the sorted classes of `y_true`.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        Infinite if a true class has probability 0: nothing is clipped.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.log_loss([0, 1], [0.1, 0.8]), 3)
    0.164
    """
    rows = as_labeled_partitions(y_true, proba, sample_weight)
    rows = _encode_probabilities(rows, labels, pos_label)
    return float(average_over_rows(compute_pointwise_log_loss, rows))


def brier(
    y_true: Values,
    proba: Values,
    labels: Labels = None,
    *,
    pos_label: object = None,
    sample_weight: Weights = None,
) -> float:
    """Compute the Brier score, the mean squared error of the probabilities.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    proba : array-like of shape (n_rows,) or (n_rows, n_classes)
        The probability of the positive class, or of each class.
    labels : array-like, optional
        The class of each column. By default, the sorted classes of `y_true`.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From 0 to 1 for two classes, and from 0 to 2 for more.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.brier([0, 1], [0.1, 0.8]), 3)
    0.025
    """
    rows = as_labeled_partitions(y_true, proba, sample_weight)
    rows = _encode_probabilities(rows, labels, pos_label)
    return float(average_over_rows(compute_pointwise_brier, rows))


def top_k_accuracy(
    y_true: Values, scores: Values, k: int, labels: Labels = None, *, sample_weight: Weights = None
) -> float:
    """Compute the fraction of rows whose true class is among the `k` highest scores.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    scores : array-like of shape (n_rows, n_classes)
        The score or probability of each class.
    k : int
        The number of highest scores that count as correct.
    labels : array-like, optional
        The class of each column. By default, the sorted classes of `y_true`.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From 0 to 1. A tie earns its expected credit under random tie-breaking.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.top_k_accuracy([0, 1, 2], [[3, 2, 1]] * 3, k=2) == 2 / 3
    True
    """
    check_number("k", k, "an integer of at least 1", lambda value: value >= 1, integer=True)

    def encode_partition(dataset: Dataset) -> Dataset:
        _, codes, matrix = encode_labels_and_scores(dataset.y, dataset.X, "scores", labels)
        if matrix.ndim == 1:
            raise InputError("scores has one value per row. Give a column for each class.")
        return Dataset(matrix, codes, dataset.sample_weight)

    rows = as_labeled_partitions(y_true, scores, sample_weight).map(encode_partition)
    return float(average_over_rows(partial(compute_pointwise_top_k, k=k), rows))


def calibration_curve(
    y_true: Values,
    proba: Values,
    pos_label: object = None,
    *,
    bins: int = 10,
    sample_weight: Weights = None,
) -> Calibration:
    """Compute the fraction of positive rows in quantile bins of predicted probability.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    proba : array-like of shape (n_rows,) or (n_rows, n_classes)
        The probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    bins : int, default=10
        The number of bins, which hold about equally many rows. Tied rows share a bin.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    Calibration
        The named tuple ``(predicted, observed, weight)``: each nonempty bin's mean probability,
        fraction of positives and total weight.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.calibration_curve([0, 1, 1, 1], [0.2, 0.4, 0.6, 0.8], bins=2).observed.tolist()
    [0.5, 1.0]
    """
    check_number("bins", bins, "an integer of at least 1", lambda value: value >= 1, integer=True)
    rows = as_binary_partitions(y_true, proba, "proba", pos_label, sample_weight)
    rows = rows.map(_drop_zero_weights).persist()
    values, _, counts, *_ = bin_scores(rows.map(lambda dataset: Dataset(dataset.X, dataset.y)))
    n_rows = len(values) if counts is None else int(counts.sum())
    ranks = (n_rows - 1) * np.arange(1, min(bins, n_rows) + 1) // min(bins, n_rows)
    indices = ranks if counts is None else counts.cumsum().searchsorted(ranks, "right")
    upper_edges = np.sort(values)[indices]

    def sum_bins(dataset: Dataset) -> Array:
        proba, y, weight, *_ = dataset
        # Tied rows share a bin, so that the order of the rows cannot matter.
        codes = upper_edges[:-1].searchsorted(proba)
        terms = (None, proba, y) if weight is None else (weight, weight * proba, weight * y)
        return np.array([np.bincount(codes, term, len(upper_edges)) for term in terms], np.float64)

    sums = rows.reduce(sum_bins)
    weight, predicted, observed = sums[:, sums[0] > 0]
    return Calibration(predicted / weight, observed / weight, weight)


def _drop_zero_weights(dataset: Dataset) -> Dataset:
    """Validate the probabilities, and drop the rows of weight 0."""
    proba, y, weight = _as_probabilities(dataset.X), dataset.y, dataset.sample_weight
    if weight is None or weight.all():
        return Dataset(proba, y, weight)
    return Dataset(proba[weight > 0], y[weight > 0], weight[weight > 0])


def calibration_error(
    y_true: Values,
    proba: Values,
    pos_label: object = None,
    *,
    bins: int = 10,
    sample_weight: Weights = None,
) -> float:
    """Compute the expected calibration error over the bins of `calibration_curve`.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    proba : array-like of shape (n_rows,) or (n_rows, n_classes)
        The probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    bins : int, default=10
        The number of bins, which hold about equally many rows. Tied rows share a bin.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        The weighted mean absolute difference between the predicted and observed fractions.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.calibration_error([0, 1, 1, 1], [0.2, 0.4, 0.6, 0.8], bins=2), 3)
    0.25
    """
    curve = calibration_curve(y_true, proba, pos_label, bins=bins, sample_weight=sample_weight)
    return float(np.average(np.abs(curve.predicted - curve.observed), weights=curve.weight))
