"""Each metric of a report, estimated from one set of predictions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.evaluation import intervals
from lineal.evaluation.gains import GainsCurve, ScoreBins, convert_to_gini, has_nonnegative_target
from lineal.evaluation.intervals import UNDEFINED, Estimate, EvaluationSet, RowFunction
from lineal.evaluation.predictions import Predictions
from lineal.metrics import probability
from lineal.metrics.regression import compute_absolute_error, compute_pinball_loss
from lineal.partitions import Dataset, Partitions

TOP_K = 3
Estimates = dict[str, Estimate]


class MetricInfo(NamedTuple):
    title: str
    sign: int  # 1 if higher is better, -1 if lower is
    meaning: str
    as_percent: bool = False


METRICS = {
    "rmse": MetricInfo("RMSE", -1, "The typical error; large errors count extra."),
    "mae": MetricInfo("MAE", -1, "The average size of an error."),
    "r2": MetricInfo("R²", 1, "The fraction of the variance explained; 1 is perfect."),
    "deviance": MetricInfo(
        "deviance", -1, "The error as the model's loss measures it; 0 is perfect."
    ),
    "pinball": MetricInfo("pinball loss", -1, "The error of a predicted quantile; 0 is perfect."),
    "accuracy": MetricInfo("accuracy", 1, "How many rows are predicted correctly.", True),
    "balanced_accuracy": MetricInfo(
        "balanced accuracy", 1, "Accuracy if all classes were equally common.", True
    ),
    "top_3_accuracy": MetricInfo(
        "top-3 accuracy", 1, "How often the true class is among the top three.", True
    ),
    "precision": MetricInfo("precision", 1, "How many positive predictions are right.", True),
    "recall": MetricInfo("recall", 1, "How many positive rows are found.", True),
    "specificity": MetricInfo("specificity", 1, "How many negative rows are recognized.", True),
    "f1": MetricInfo("F1", 1, "Precision and recall in one number; 1 is perfect."),
    "macro_f1": MetricInfo("macro F1", 1, "Precision and recall, averaged over the classes."),
    "roc_auc": MetricInfo("AUC", 1, "How often a row of a class outscores another; 0.5 is chance."),
    "gini": MetricInfo("Gini index", 1, "How well rows are ranked; 0 is chance, 1 is perfect."),
    "top_decile_gain": MetricInfo(
        "top-decile gain", 1, "How much of the target is in the top 10% of scores.", True
    ),
    "average_precision": MetricInfo("average precision", 1, "Precision, averaged over thresholds."),
    "log_loss": MetricInfo("log loss", -1, "The error of the probabilities; 0 is perfect."),
    "brier": MetricInfo("Brier score", -1, "The squared error of the probabilities."),
}


def estimate_metrics(rows: EvaluationSet, for_baseline: bool = False) -> Estimates:
    """Estimate the metrics that suit the task, for the model or for the baseline."""
    rows = rows.map_predictions(_use_baseline) if for_baseline else rows
    with np.errstate(divide="ignore", over="ignore"):
        # Constants that differ from fold to fold are no ranking, and neither is the exposure.
        p = rows.preview
        is_ranking = not for_baseline or (p.offset is not None and not p.has_exposure)
        if not p.is_classification:
            return dict(_estimate_regression_metrics(rows, is_ranking))
        return dict(_estimate_classification_metrics(rows, is_ranking))


def _use_baseline(p: Predictions) -> Predictions:
    if not p.is_classification:
        return replace(p, y_pred=p.baseline)
    distinct = p.baseline if p.baseline.strides[0] else p.baseline[:1]  # often one row, broadcast
    return replace(p, y_pred=np.broadcast_to(distinct.argmax(axis=1), len(p.y)), scores=p.baseline)


def _estimate_regression_metrics(
    rows: EvaluationSet, is_ranking: bool
) -> Iterator[tuple[str, Estimate]]:
    metric, estimate_mean = rows.preview.primary_metric, rows.estimate_mean
    if metric.name == "pinball":
        quantile = metric.quantile
        yield "pinball", estimate_mean(lambda p: compute_pinball_loss(p.y, p.y_pred, quantile))
    if metric.name == "deviance":
        yield "deviance", estimate_mean(lambda p: metric.compute_deviance(p.y, p.y_pred))
    mse = estimate_mean(compute_squared_error)
    yield "rmse", mse.transform(np.sqrt(mse.interval), 0.5 / mse.value**0.5 if mse.value else 0)
    yield "mae", estimate_mean(lambda p: compute_absolute_error(p.y, p.y_pred))
    yield "r2", _estimate_r2(rows) if np.ptp(rows.find_range(lambda p: p.y)) else UNDEFINED
    if has_nonnegative_target(rows):
        curve = GainsCurve.for_regression(rows, (lambda p: p.y_pred) if is_ranking else None)
        yield "gini", curve.estimate_gini()
        yield "top_decile_gain", curve.estimate_top_gain()


def compute_squared_error(p: Predictions) -> Array:
    return np.asarray(np.square(p.y - p.y_pred))


def _estimate_r2(rows: EvaluationSet) -> Estimate:
    mean = rows.compute_mean(lambda p: p.y)
    ratio = rows.estimate_ratio(compute_squared_error, lambda p: np.square(p.y - mean), 0, np.inf)
    return ratio.transform(1 - np.array(ratio.interval), -1)


def is_correct(p: Predictions) -> Array:
    return np.asarray(p.y == p.y_pred)


def match_class(k: int) -> RowFunction:
    return lambda p: p.y == k


def estimate_class_metrics(rows: EvaluationSet, k: int) -> Estimates:
    """Estimate the precision, recall and F1 of class `k`."""
    return {
        "precision": rows.estimate_proportion(is_correct, lambda p: p.y_pred == k),
        "recall": rows.estimate_proportion(is_correct, match_class(k)),
        "f1": _estimate_f1(rows, k),
    }


def _estimate_f1(rows: EvaluationSet, k: int) -> Estimate:
    """F1 is 2J / (1 + J), and the Jaccard index J = TP / (TP + FP + FN) is a proportion."""
    index = rows.estimate_proportion(is_correct, lambda p: (p.y == k) | (p.y_pred == k))
    return index.transform((2 * j / (1 + j) for j in index.interval), 2 / (1 + index.value) ** 2)


def _estimate_classification_metrics(
    rows: EvaluationSet, is_ranking: bool
) -> Iterator[tuple[str, Estimate]]:
    classes, positive = range(len(rows.preview.classes)), rows.preview.positive_index
    yield "accuracy", rows.estimate_proportion(is_correct)
    recalls = (rows.estimate_proportion(is_correct, match_class(k)) for k in classes)
    yield "balanced_accuracy", intervals.average_estimates(recalls)
    if positive is None:
        # Only the classes that occur in y, so that every model averages over the same ones.
        present = np.flatnonzero(count_classes(rows)[0]).tolist()
        yield "macro_f1", intervals.average_estimates(_estimate_f1(rows, k) for k in present)
    else:
        yield from estimate_class_metrics(rows, positive).items()
        yield "specificity", rows.estimate_proportion(is_correct, match_class(1 - positive))
    if rows.preview.scores is None:
        return
    if positive is None:
        if len(classes) >= 2 * TOP_K:
            is_in_top_k = _bind_scores(probability.compute_pointwise_top_k, TOP_K)
            yield "top_3_accuracy", rows.estimate_proportion(is_in_top_k)
        aucs = (Ranking(rows, k, is_ranking).estimate_auc() for k in classes)
        yield "roc_auc", intervals.average_estimates(aucs)
    else:
        ranking = Ranking(rows, positive, is_ranking)
        yield "roc_auc", (auc := ranking.estimate_auc())
        yield "gini", convert_to_gini(auc)
        curve = GainsCurve(rows, ranking.bins, match_class(positive))
        yield "top_decile_gain", curve.estimate_top_gain()
        yield "average_precision", ranking.estimate_average_precision()
    if rows.preview.has_probabilities:
        yield "log_loss", rows.estimate_mean(compute_log_loss)
        yield "brier", rows.estimate_mean(_bind_scores(probability.compute_pointwise_brier))


def _bind_scores(function: Callable[..., Array], *args: int) -> RowFunction:
    return lambda p: function(p.y, p.scores, *args)


compute_log_loss = _bind_scores(probability.compute_pointwise_log_loss)


def count_classes(rows: EvaluationSet) -> Array:
    """Count the rows of each class: in y (first row) and in the predictions (second row)."""
    return rows.partitions.reduce(
        lambda p: np.array([np.bincount(v, minlength=len(p.classes)) for v in (p.y, p.y_pred)])
    )


def get_positive_scores(rows: EvaluationSet) -> Partitions[Dataset]:
    """Return whether each row is of the positive class, and its score for that class."""
    return rows.to_metric_input(
        lambda p: p.y == p.positive_index, lambda p: np.asarray(p.scores)[:, p.positive_index]
    )


class Ranking:
    """AUC and average precision of class `k`, with the influence of every unit on them."""

    def __init__(self, rows: EvaluationSet, k: int, is_ranking: bool = True) -> None:
        score = _bind_scores(lambda y, scores: scores[:, k]) if is_ranking else None
        self.rows, self.k = rows, k
        self.bins = ScoreBins.from_scores(rows, score, match_class(k))
        weights = rows.sum_by_bin(self.bins.get_bin, 2 * self.bins.size)
        self.negatives, self.positives = weights.reshape(-1, 2).T  # by ascending score

    def _sum_influence(self, if_positive: Floats, if_negative: Floats) -> Floats:
        by_bin, get_bin = np.column_stack([if_negative, if_positive]).ravel(), self.bins.get_bin
        return self.rows.sum_by_unit(lambda p: by_bin[get_bin(p)])[0]

    def estimate_auc(self) -> Estimate:
        """With independent rows of equal weight, the variance is exactly DeLong's."""
        n_positive, n_negative, k = self.positives.sum(), self.negatives.sum(), self.k
        if not (n_positive and n_negative):
            return UNDEFINED
        negatives_below = (self.negatives.cumsum() - self.negatives / 2) / n_negative
        positives_above = 1 - (self.positives.cumsum() - self.positives / 2) / n_positive
        value = float(self.positives @ negatives_below / n_positive)
        positive_size = self.rows.compute_effective_size(match_class(k))
        negative_size = self.rows.compute_effective_size(lambda p: p.y != k)
        influence = self._sum_influence(
            (negatives_below - value) / n_positive * intervals.compute_bessel_factor(positive_size),
            (positives_above - value) / n_negative * intervals.compute_bessel_factor(negative_size),
        )
        return intervals.estimate_on_logit_scale(
            value, influence, min(positive_size, negative_size)
        )

    def estimate_average_precision(self) -> Estimate:
        if not (n_positive := self.positives.sum()):
            return UNDEFINED
        tp, fp = (weights[::-1].cumsum()[::-1] for weights in (self.positives, self.negatives))
        predicted_positive = np.maximum(tp + fp, 1e-300)  # the top bin of a grid has no row
        precision = tp / predicted_positive
        value = float(self.positives @ precision / n_positive)
        # A row also changes the precision at every positive row that scores no higher.
        leverage = self.positives / predicted_positive
        if_positive = precision - value + (leverage * (1 - precision)).cumsum()
        influence = self._sum_influence(if_positive, -(leverage * precision).cumsum())
        size = self.rows.compute_effective_size(match_class(self.k))
        scale = intervals.compute_bessel_factor(size) / n_positive
        return intervals.estimate_on_logit_scale(value, influence * scale, size)
