"""Ranking metrics. Tied scores are one threshold.

Each class is sorted separately, because sorting values is several times faster than `argsort`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats, Indices, Mask
from lineal._utils.validation import as_weights
from lineal.exceptions import make_unknown_option_error
from lineal.metrics.averages import ClassAverage, MetricValue, average_over_classes, divide_or_warn
from lineal.metrics.binning import bin_scores
from lineal.metrics.inputs import Values, Weights, as_labeled_partitions
from lineal.metrics.labels import Labels, encode_labels_and_scores, to_one_vs_rest
from lineal.partitions import Dataset, Partitions

# roc_auc and average_precision in benchmarks/metrics.py exercise both thresholds.
_PARALLEL_SORT_MIN_ROWS = 1 << 20  # sorting the two classes at once repays starting a thread
_MERGE_MAX_RATIO = 8  # values per key up to which one merge beats a binary search for each key


class RocCurve(NamedTuple):
    """The points from (0, 0), at a threshold of infinity, to (1, 1)."""

    fpr: Floats
    tpr: Floats
    thresholds: Array


class PrCurve(NamedTuple):
    """One point per distinct score, in descending order of score."""

    precision: Floats
    recall: Floats
    thresholds: Array


class SortedScores:
    """The ascending scores of one class, with their cumulative weights."""

    def __init__(self, score: Array, is_member: Mask, weight: Floats | None) -> None:
        self._tail = None
        if weight is None:
            self.scores = score.compress(is_member)
            self.scores.sort()
        else:
            self.scores, weight = _sort_with_weights(score, weight, is_member & (weight > 0))
            self._tail = np.zeros(len(weight) + 1)
            weight[::-1].cumsum(out=self._tail[-2::-1])
        self.total_weight = float(self.get_tail_weight(np.zeros(1, np.intp))[0])

    def get_tail_weight(self, start: Indices) -> Floats:
        """Return the weight of the sorted rows from each index in `start` to the end."""
        weight = float(len(self.scores)) - start if self._tail is None else self._tail[start]
        return np.asarray(weight, np.float64)

    def sum_weight_at_or_above(self, thresholds: Array) -> Floats:
        """Return the weight at or above each of the ascending `thresholds`."""
        return self.get_tail_weight(_search_sorted(self.scores, thresholds))

    def find_distinct_scores(self) -> tuple[Array, Floats, Floats]:
        """Return the distinct scores, the weight at or above each, and the weight at each."""
        first = _mark_run_starts(self.scores)
        tail = self.get_tail_weight(np.flatnonzero(np.append(first, True)))
        return self.scores if first.all() else self.scores[first], tail[:-1], tail[:-1] - tail[1:]


def _sort_with_weights(score: Array, weight: Floats, is_member: Mask) -> tuple[Array, Floats]:
    """Return the members' sorted scores, and their weights.

    Row indices replace the scores' lowest bits, so that a fast value sort yields the permutation.
    A stable sort then corrects the order of scores that differ only in those bits.
    """
    rows, mask = np.flatnonzero(is_member), (1 << len(score).bit_length()) - 1
    keys = score.take(rows).astype(np.float64, copy=False).view(np.int64)
    keys &= ~mask
    keys |= rows
    keys.view(np.float64).sort()
    keys &= mask
    score, weight = score.take(keys), weight.take(keys)
    if (score[1:] >= score[:-1]).all():
        return score, weight
    order = score.argsort(kind="stable")
    return score.take(order), weight.take(order)


def _mark_run_starts(ordered: Array) -> Mask:
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first


def _search_sorted(ordered: Array, keys: Array) -> Indices:
    """Count the values of `ordered` that are below each of the ascending `keys`."""
    if len(keys) < len(ordered) // _MERGE_MAX_RATIO:
        return ordered.searchsorted(keys)
    # A stable sort of two sorted runs is one merge.
    indices = np.flatnonzero(np.concatenate([keys, ordered]).argsort(kind="stable") < len(keys))
    indices -= np.arange(len(keys))
    return indices


def sort_by_class(
    is_positive: Mask, score: Array, weight: Floats | None
) -> tuple[SortedScores, SortedScores]:
    """Return the sorted scores of the positive rows, and of the negative rows."""
    if len(score) < _PARALLEL_SORT_MIN_ROWS:
        return SortedScores(score, is_positive, weight), SortedScores(score, ~is_positive, weight)
    with ThreadPoolExecutor(1) as pool:  # NumPy releases the GIL to sort and gather
        positives = pool.submit(SortedScores, score, is_positive, weight)
        negatives = SortedScores(score, ~is_positive, weight)
    return positives.result(), negatives


def count_tp_fp(y: Mask, score: Array, weight: Floats | None) -> tuple[Array, Floats, Floats]:
    """Return the distinct scores, descending, and the true and false positives at each."""
    positives, negatives = sort_by_class(y, score, weight)
    both = np.concatenate([positives.scores, negatives.scores])
    order = both.argsort(kind="stable")
    both, is_positive = both.take(order), order < len(positives.scores)
    starts = np.flatnonzero(_mark_run_starts(both))[::-1]
    below = (is_positive.cumsum() - is_positive)[starts]
    return both[starts], positives.get_tail_weight(below), negatives.get_tail_weight(starts - below)


def _compute_auc(positives: SortedScores, negatives: SortedScores) -> float:
    concordant = 0.0
    if positives.total_weight and negatives.total_weight:
        scores, _, weight = positives.find_distinct_scores()
        start = _search_sorted(negatives.scores, scores)
        not_below = negatives.get_tail_weight(start)
        tied = np.flatnonzero(negatives.scores.take(start, mode="clip") == scores)
        end = negatives.scores.searchsorted(scores[tied], "right")
        not_below[tied] = (not_below[tied] + negatives.get_tail_weight(end)) / 2
        concordant = float(weight @ (negatives.total_weight - not_below))
    pairs = positives.total_weight * negatives.total_weight
    return float(divide_or_warn(concordant, pairs, "AUC is undefined without both classes"))


def _compute_average_precision(positives: SortedScores, negatives: SortedScores) -> float:
    scores, tp, weight = positives.find_distinct_scores()
    area = float(weight @ (tp / (tp + negatives.sum_weight_at_or_above(scores))))
    message = "Average precision is undefined without a positive row"
    return float(divide_or_warn(area, positives.total_weight, message))


def _average_area(
    compute_area: Callable[[SortedScores, SortedScores], float],
    partitions: Partitions[Dataset],
    pos_label: object,
    average: ClassAverage,
    labels: Labels,
) -> MetricValue:
    """Return the area for the positive class, or the average of the one-vs-rest areas."""
    if average not in ("macro", "weighted", None):
        raise make_unknown_option_error("average", average, ["macro", "weighted", None])

    def split_by_class(dataset: Dataset) -> list[Dataset]:
        classes, codes, score = encode_labels_and_scores(dataset.y, dataset.X, "score", labels)
        weight = as_weights(dataset.sample_weight, len(codes))
        if score.ndim == 1 or len(classes) == 2 or pos_label is not None:
            is_positive, score = to_one_vs_rest(classes, codes, score, pos_label)
            return [Dataset(score, is_positive, weight)]
        return [Dataset(score[:, k], codes == k, weight) for k in range(len(classes))]

    by_class, areas, support = partitions.map(split_by_class).persist(), [], []
    for k in range(by_class.reduce(len, max)):
        score, is_positive, weight, *_ = bin_scores(by_class.map(itemgetter(k)))
        positives, negatives = sort_by_class(is_positive, np.ascontiguousarray(score), weight)
        areas.append(compute_area(positives, negatives))
        support.append(positives.total_weight)
    if len(areas) == 1:
        return areas[0]
    return average_over_classes(np.array(areas), np.array(support), average)


def roc_auc(
    y_true: Values,
    score: Values,
    pos_label: object = None,
    *,
    average: ClassAverage = "macro",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the area under the ROC curve.

    It is the probability that a positive row outscores a negative one, with a tie counting half.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    score : array-like of shape (n_rows,) or (n_rows, n_classes)
        The score or probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"macro", "weighted"} or None, default="macro"
        For three or more classes and no `pos_label`: the mean of the one-vs-rest values, their mean
        weighted by support, or all of them.
    labels : array-like, optional
        The class of each column. By default, the sorted classes of `y_true`.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    rows = as_labeled_partitions(y_true, score, sample_weight)
    return _average_area(_compute_auc, rows, pos_label, average, labels)


def average_precision(
    y_true: Values,
    score: Values,
    pos_label: object = None,
    *,
    average: ClassAverage = "macro",
    labels: Labels = None,
    sample_weight: Weights = None,
) -> MetricValue:
    """Compute the mean, over positive rows, of the precision at that row's score.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    score : array-like of shape (n_rows,) or (n_rows, n_classes)
        The score or probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    average : {"macro", "weighted"} or None, default="macro"
        For three or more classes and no `pos_label`: the mean of the one-vs-rest values, their mean
        weighted by support, or all of them.
    labels : array-like, optional
        The class of each column. By default, the sorted classes of `y_true`.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    float or ndarray
        An array, with one value per class, for ``average=None``. 0/0 is NaN, with a warning.

    Examples
    --------
    >>> from lineal import metrics
    >>> round(metrics.average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    rows = as_labeled_partitions(y_true, score, sample_weight)
    return _average_area(_compute_average_precision, rows, pos_label, average, labels)


def as_binary_partitions(
    y_true: Values, score: Values, name: str, pos_label: object, weight: Weights
) -> Partitions[Dataset]:
    """Return partitions in which X is the positive class's score and y marks the positive rows."""

    def encode_partition(dataset: Dataset) -> Dataset:
        classes, codes, score = encode_labels_and_scores(dataset.y, dataset.X, name, None)
        is_positive, score = to_one_vs_rest(classes, codes, score, pos_label)
        return Dataset(score, is_positive, as_weights(dataset.sample_weight, len(score)))

    return as_labeled_partitions(y_true, score, weight).map(encode_partition)


def roc_curve(
    y_true: Values, score: Values, pos_label: object = None, *, sample_weight: Weights = None
) -> RocCurve:
    """Compute the false and true positive rates of ``score >= threshold`` at each threshold.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    score : array-like of shape (n_rows,) or (n_rows, n_classes)
        The score or probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    RocCurve
        The named tuple ``(fpr, tpr, thresholds)``, from a threshold of infinity down.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    rows = bin_scores(as_binary_partitions(y_true, score, "score", pos_label, sample_weight))
    thresholds, tp, fp = count_tp_fp(rows.y, rows.X, rows.sample_weight)
    fpr = divide_or_warn(np.r_[0, fp], fp[-1], "The ROC curve is undefined without a negative row")
    tpr = divide_or_warn(np.r_[0, tp], tp[-1], "The ROC curve is undefined without a positive row")
    return RocCurve(fpr, tpr, np.r_[np.inf, thresholds])


def pr_curve(
    y_true: Values, score: Values, pos_label: object = None, *, sample_weight: Weights = None
) -> PrCurve:
    """Compute the precision and recall of ``score >= threshold`` at each threshold.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True class labels.
    score : array-like of shape (n_rows,) or (n_rows, n_classes)
        The score or probability of the positive class, or of each class.
    pos_label : label, optional
        The positive class. It defaults to 1 if the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Nonnegative sample weights.

    Returns
    -------
    PrCurve
        The named tuple ``(precision, recall, thresholds)``, of equal lengths, from the highest
        score down.

    Examples
    --------
    >>> from lineal import metrics
    >>> metrics.pr_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).recall.tolist()
    [0.5, 0.5, 1.0, 1.0]
    """
    rows = bin_scores(as_binary_partitions(y_true, score, "score", pos_label, sample_weight))
    thresholds, tp, fp = count_tp_fp(rows.y, rows.X, rows.sample_weight)
    recall = divide_or_warn(tp, tp[-1], "Recall is undefined without a positive row")
    return PrCurve(tp / (tp + fp), recall, thresholds)
