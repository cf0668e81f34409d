"""Metrics of predicted class labels."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from lineal._utils.labels import factorize
from lineal._utils.types import Array, Floats, Indices
from lineal._utils.validation import as_weights
from lineal.exceptions import ParameterError, format_names, make_unknown_option_error
from lineal.metrics.averages import ClassAverage, MetricValue, average_over_classes, divide_or_warn
from lineal.metrics.inputs import Values, Weights, as_labeled_partitions
from lineal.metrics.labels import Labels, encode_label_pairs, find_positive_index
from lineal.partitions import Dataset, InMemory

Average = Literal["binary", "micro"] | ClassAverage
_AVERAGES = ("binary", "macro", "micro", "weighted", None)


class _ClassCounts(NamedTuple):
    """For each class, the weight of its rows, of the rows predicted as it, and of both."""

    classes: Array
    support: Floats
    predicted: Floats
    tp: Floats


def _encode_rows(
    y_true: Values, y_pred: Values, weight: Weights, labels: Labels = None
) -> tuple[Array, Indices, Indices, Floats | None]:
    """Return the classes, and each row's true class index, predicted class index and weight.

    Partitioned data is first reduced to one row per cell of the confusion matrix.
    """

    def count_cells(rows: Dataset) -> dict[tuple[object, object], float]:
        classes, true, predicted, weight = _encode_rows(rows.y, rows.X, rows.sample_weight, labels)
        cells, codes = factorize(true * len(classes) + predicted, "y_true")
        pairs = zip(*(classes[c].tolist() for c in np.divmod(cells, len(classes))), strict=True)
        return dict(zip(pairs, np.bincount(codes, weight).tolist(), strict=True))

    partitions = as_labeled_partitions(y_true, y_pred, weight)
    if isinstance(partitions, InMemory):
        y_pred, y_true, weight, *_ = partitions.partition
    else:
        cell_weights = partitions.reduce(count_cells)
        (y_true, y_pred), weight = zip(*cell_weights, strict=True), list(cell_weights.values())
    classes, true, predicted = encode_label_pairs(y_true, y_pred, labels)
    return classes, true, predicted, as_weights(weight, len(true))


def _count_classes(y_true: Values, y_pred: Values, weight: Weights, labels: Labels) -> _ClassCounts:
    classes, true, predicted, weight = _encode_rows(y_true, y_pred, weight, labels)
    k = len(classes)
    if k == 2 and weight is None:
        n_true, n_pred, n_both = map(np.count_nonzero, (true, predicted, true & predicted))
        n = len(true)
        counts = [n - n_true, n_true], [n - n_pred, n_pred], [n - n_true - n_pred + n_both, n_both]
        return _ClassCounts(classes, *np.array(counts, float))
    fn, tp = np.bincount(2 * true + (true == predicted), weight, 2 * k).reshape(k, 2).T * 1.0
    return _ClassCounts(classes, fn + tp, np.bincount(predicted, weight, k).astype(float), tp)


def confusion_matrix(
    y_true: Values, y_pred: Values, labels: Labels = None, *, sample_weight: Weights = None
) -> Array:
    """Count the rows of each pair of true and predicted class.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Rows are true classes and columns are predicted classes. Integers without `sample_weight`.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1]).tolist()
    [[1, 1], [0, 2]]
    """
    classes, true, predicted, weight = _encode_rows(y_true, y_pred, sample_weight, labels)
    k = len(classes)
    matrix = np.bincount(true * k + predicted, weight, k * k).reshape(k, k)
    return matrix.astype(np.intp) if sample_weight is None else matrix


def accuracy(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> float:
    """Compute the fraction of rows that are predicted correctly.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.accuracy([0, 0, 1, 1], [0, 1, 1, 1])
    0.75
    """
    _, true, predicted, weight = _encode_rows(y_true, y_pred, sample_weight)
    return float(np.average(true == predicted, weights=weight))


def error_rate(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> float:
    """Compute the fraction of rows that are misclassified.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.error_rate([0, 0, 1, 1], [0, 1, 1, 1])
    0.25
    """
    _, true, predicted, weight = _encode_rows(y_true, y_pred, sample_weight)
    return float(np.average(true != predicted, weights=weight))


def balanced_accuracy(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> float:
    """Compute the mean recall of the classes that occur in `y_true`.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.balanced_accuracy([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    _, support, _, tp = _count_classes(y_true, y_pred, sample_weight, None)
    return float(np.mean(tp[support > 0] / support[support > 0]))


def mcc(y_true: Values, y_pred: Values, *, sample_weight: Weights = None) -> float:
    """Compute the Matthews correlation coefficient of the true and predicted classes.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float
        From -1 to 1. NaN, with a warning, if either argument holds only one class.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.mcc([0, 0, 1, 1], [0, 1, 1, 1]), 3)
    0.577
    """
    _, true, predicted, tp = _count_classes(y_true, y_pred, sample_weight, None)
    correct, true, predicted = tp.sum() / true.sum(), true / true.sum(), predicted / predicted.sum()
    std_product = np.sqrt((true @ (1 - true)) * (predicted @ (1 - predicted)))
    message = "MCC is undefined: y_true or y_pred holds only one class"
    return float(divide_or_warn(correct - true @ predicted, std_product, message))


def _average_fraction(
    get_fraction: Callable[[_ClassCounts], tuple[Floats, Floats]],
    message: str,
    counts: _ClassCounts,
    pos_label: object,
    average: Average,
) -> MetricValue:
    """Average a per-class fraction. `message` has a placeholder for the undefined classes."""
    if average not in _AVERAGES:
        raise make_unknown_option_error("average", average, _AVERAGES)
    if average == "binary":
        index = find_positive_index(counts.classes, pos_label)
        padded = _ClassCounts(counts.classes, *(np.append(count, 0) for count in counts[1:]))
        numerator, denominator = (values[index] for values in get_fraction(padded))
        return float(divide_or_warn(numerator, denominator, message.format("the positive class")))
    if pos_label is not None:
        message = f"pos_label has no meaning with average={average!r}. Drop one of them."
        raise ParameterError(message, "pos_label", pos_label)
    numerator, denominator = get_fraction(counts)
    if average == "micro":
        message = message.format("another class")
        return float(divide_or_warn(numerator.sum(), denominator.sum(), message))
    included = counts.support > 0 if average == "weighted" else np.full(len(numerator), True)
    message = message.format(format_names(counts.classes[included & (denominator == 0)]))
    values = divide_or_warn(numerator[included], denominator[included], message)
    return average_over_classes(values, counts.support[included], average)


def precision(
    y_true: Values,
    y_pred: Values,
    pos_label: object = None,
    *,
    average: Average = "binary",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the fraction of predicted positives that are positive.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"binary", "macro", "micro", "weighted"} or None, default="binary"
        "binary" evaluates `pos_label` against the rest, and None evaluates each class. "macro" is
        the mean over classes, "weighted" weights that mean by support, and "micro" pools the counts
        of all classes.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.precision([0, 0, 1, 1], [1, 1, 1, 1])
    0.5
    """
    counts = _count_classes(y_true, y_pred, sample_weight, labels)
    message = "Precision is undefined: no row is predicted as {}"
    return _average_fraction(lambda c: (c.tp, c.predicted), message, counts, pos_label, average)


def recall(
    y_true: Values,
    y_pred: Values,
    pos_label: object = None,
    *,
    average: Average = "binary",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the fraction of positive rows that are predicted positive (sensitivity).

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"binary", "macro", "micro", "weighted"} or None, default="binary"
        "binary" evaluates `pos_label` against the rest, and None evaluates each class. "macro" is
        the mean over classes, "weighted" weights that mean by support, and "micro" pools the counts
        of all classes.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.recall(["ill", "ill", "well"], ["ill", "well", "well"], "ill")
    0.5
    """
    counts = _count_classes(y_true, y_pred, sample_weight, labels)
    message = "Recall is undefined: no row is of {}"
    return _average_fraction(lambda c: (c.tp, c.support), message, counts, pos_label, average)


def specificity(
    y_true: Values,
    y_pred: Values,
    pos_label: object = None,
    *,
    average: Average = "binary",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the fraction of negative rows that are predicted negative.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"binary", "macro", "micro", "weighted"} or None, default="binary"
        "binary" evaluates `pos_label` against the rest, and None evaluates each class. "macro" is
        the mean over classes, "weighted" weights that mean by support, and "micro" pools the counts
        of all classes.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.specificity([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    def get_fraction(c: _ClassCounts) -> tuple[Floats, Floats]:
        negatives = c.support.sum() - c.support
        return np.clip(negatives - (c.predicted - c.tp), 0, negatives), negatives

    counts = _count_classes(y_true, y_pred, sample_weight, labels)
    message = "Specificity is undefined: every row is of {}"
    return _average_fraction(get_fraction, message, counts, pos_label, average)


def fbeta(
    y_true: Values,
    y_pred: Values,
    beta: float,
    pos_label: object = None,
    *,
    average: Average = "binary",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the F-beta score, a weighted harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    beta : float
        Recall counts `beta` times as much as precision.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"binary", "macro", "micro", "weighted"} or None, default="binary"
        "binary" evaluates `pos_label` against the rest, and None evaluates each class. "macro" is
        the mean over classes, "weighted" weights that mean by support, and "micro" pools the counts
        of all classes.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.fbeta([0, 0, 1, 1], [0, 1, 1, 1], beta=2), 3)
    0.909
    """
    if not 0 <= beta < np.inf:
        raise ParameterError(f"beta must be finite and at least 0, but is {beta}.", "beta", beta)

    def get_fraction(c: _ClassCounts) -> tuple[Floats, Floats]:
        return (1 + beta**2) * c.tp, beta**2 * c.support + c.predicted

    counts = _count_classes(y_true, y_pred, sample_weight, labels)
    message = "The F-score is undefined: no row is of {}, or predicted as it"
    return _average_fraction(get_fraction, message, counts, pos_label, average)


def f1(
    y_true: Values,
    y_pred: Values,
    pos_label: object = None,
    *,
    average: Average = "binary",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the F1 score, the harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    y_pred : array-like of shape (n_rows,)
        Predicted class labels.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"binary", "macro", "micro", "weighted"} or None, default="binary"
        "binary" evaluates `pos_label` against the rest, and None evaluates each class. "macro" is
        the mean over classes, "weighted" weights that mean by support, and "micro" pools the counts
        of all classes.
    labels : array-like, optional
        Every class, in the order of the result. By default, the sorted classes that occur.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.f1([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    return fbeta(
        y_true, y_pred, 1, pos_label, average=average, labels=labels, sample_weight=sample_weight
    )
