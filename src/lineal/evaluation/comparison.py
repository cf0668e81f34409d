"""Several models on the same rows."""

from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from lineal import metrics
from lineal._utils.labels import factorize
from lineal._utils.types import Array
from lineal.evaluation.adapters import Predictor, uses_offset
from lineal.evaluation.assessment import Assessment, MetricEstimate, compare_estimates
from lineal.evaluation.intervals import EvaluationSet
from lineal.evaluation.metric_estimates import METRICS, estimate_metrics, get_positive_scores
from lineal.evaluation.predict import predict_targets, use_rmse
from lineal.exceptions import InputError, format_names
from lineal.metrics.binning import GRID_SAMPLE_SIZE
from lineal.partitions import Dataset, Partitions

Dominance = Literal["first", "second", "neither", "equal"]


class ModelPair(NamedTuple):
    first: str
    second: str
    figures: dict[str, MetricEstimate]  # the first model's, with the second as the reference
    dominance: Dominance | None  # whose ROC curve is nowhere below the other's


class ModelComparison(NamedTuple):
    """One target. The models are ordered by the primary metric, best first."""

    primary_metric: str
    models: dict[str, Assessment]
    pairs: list[ModelPair]

    @property
    def best(self) -> Assessment:
        return next(iter(self.models.values()))


def compare_models(
    models: dict[str, Predictor], data: Partitions[Dataset], pos_label: object
) -> list[ModelComparison]:
    """Return a comparison for each target."""
    classifiers = [name for name, model in models.items() if hasattr(model, "classes_")]
    if 0 < len(classifiers) < len(models):
        raise InputError(
            f"Only {format_names(classifiers)} of these models predicts classes. "
            "Compare fitted models of one kind."
        )
    any_uses_offset = any(map(uses_offset, models.values()))

    def predict(model: Predictor, label: object, classes: Array | None) -> list[EvaluationSet]:
        drops_offset = any_uses_offset and not uses_offset(model)
        inputs = data.map(lambda d: d._replace(offset=None)) if drops_offset else data
        targets = predict_targets(model, inputs, pos_label=label, extra_classes=classes)
        return [EvaluationSet(target) for target in targets]

    results = {name: predict(model, pos_label, None) for name, model in models.items()}
    if classifiers:  # they must agree on the classes, and on which is positive
        previews = {name: rows.preview for name, (rows,) in results.items()}
        first = previews[classifiers[0]]
        labels = [label for p in previews.values() for label in p.classes.tolist()]
        if len(classes := factorize(labels, "classes_")[0]) == 2:
            pos_label = first.positive_label
        for name, p in previews.items():
            if len(p.classes) < len(classes) or p.positive_index != first.positive_index:
                results[name] = predict(models[name], pos_label, classes)
    by_target = zip(*results.values(), strict=True)
    return [_compare_on_target(dict(zip(results, sets, strict=True))) for sets in by_target]


def _compare_on_target(sets: dict[str, EvaluationSet]) -> ModelComparison:
    if len({rows.preview.primary_metric for rows in sets.values()}) > 1:
        sets = {name: EvaluationSet(use_rmse(rows.partitions)) for name, rows in sets.items()}
    estimates = {name: estimate_metrics(rows) for name, rows in sets.items()}
    preview = next(iter(sets.values())).preview
    metric = "accuracy" if preview.is_classification else preview.primary_metric.name
    has_auc = all("roc_auc" in e and np.isfinite(e["roc_auc"].value) for e in estimates.values())
    if has_auc and preview.positive_index is not None:
        metric = "roc_auc"
    order = sorted(sets, key=lambda name: -METRICS[metric].sign * estimates[name][metric].value)
    pairs = []
    for a, b in combinations(order, 2):
        dominance = _find_roc_dominance(sets[a], sets[b]) if metric == "roc_auc" else None
        figures = compare_estimates(sets[a], estimates[a], estimates[b])
        pairs.append(ModelPair(a, b, figures, dominance))
    models = {name: Assessment.from_rows(sets[name], estimates[name]) for name in order}
    return ModelComparison(metric, models, pairs)


def _find_roc_dominance(first: EvaluationSet, second: EvaluationSet) -> Dominance:
    """Return which ROC curve is nowhere below the other, on these rows."""
    a, b = (metrics.roc_curve(None, get_positive_scores(rows)) for rows in (first, second))
    # Along the diagonal a ROC curve is a function, even where it rises vertically.
    x_a, x_b = a.fpr + a.tpr, b.fpr + b.tpr
    differences = np.r_[a.tpr - np.interp(x_a, x_b, b.tpr), np.interp(x_b, x_a, a.tpr) - b.tpr]
    # Binned scores give only an approximate curve.
    tolerance = 1e-10 if first.is_in_memory or first.n_rows <= GRID_SAMPLE_SIZE else 1e-4
    is_above, is_below = differences.max() > tolerance, differences.min() < -tolerance
    if is_above == is_below:
        return "neither" if is_above else "equal"
    return "first" if is_above else "second"
