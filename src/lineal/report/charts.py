"""The plots that suit a task, and the data behind the threshold slider."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lineal import plots
from lineal._utils.formatting import quote_label
from lineal.evaluation.assessment import Assessment
from lineal.evaluation.diagnostics import get_calibration_data
from lineal.evaluation.effects import Effect
from lineal.evaluation.intervals import EvaluationSet
from lineal.evaluation.metric_estimates import count_classes, get_positive_scores
from lineal.metrics.binning import bin_scores
from lineal.metrics.ranking import sort_by_class
from lineal.partitions import Dataset, InMemory
from lineal.plots.classification import Scores
from lineal.plots.model import draw_effects
from lineal.plots.segments import draw_actual_expected, draw_gains
from lineal.plots.term_effects import draw_term
from lineal.report.document import Chart
from lineal.report.segment_tables import describe_mean

if TYPE_CHECKING:
    from lineal.effects.records import ModelEffects

MAX_TARGETS = 6  # that get charts
MAX_TERM_CHARTS = 6
_SHORT_CHART_HEIGHT = 2.9  # inches


def build_charts(assessment: Assessment, threshold: float | None, prefix: str) -> Iterator[Chart]:
    rows, p = assessment.rows, assessment.rows.preview
    if not p.is_classification:
        note = f" This shows {len(p.y):,} random rows." if len(p.y) < rows.n_rows else ""
        draw = partial(plots.predicted, p.y, p.y_pred, sample_weight=p.weight)
        yield Chart(f"{prefix}Predicted vs actual. A perfect model is on the line.{note}", draw)
        draw = partial(plots.residuals, p.y, p.y_pred)
        yield Chart(f"{prefix}Residuals. They should show no pattern.{note}", draw)
        return
    if _has_curves(rows):
        yield from _build_curve_charts(scores := _bin_positive_scores(rows))
        draw = partial(plots.threshold, None, scores, chosen=threshold)
        yield Chart("Precision and recall at each threshold.", draw)
    else:
        actual, predicted = assessment.confusion_matrix.nonzero()
        draw = partial(plots.confusion, p.classes[actual], p.classes[predicted], p.classes)
        weight = assessment.confusion_matrix[actual, predicted]
        yield Chart("Confusion matrix.", partial(draw, sample_weight=weight))
    if p.has_probabilities:
        event, data = get_calibration_data(rows)
        caption = f"Calibration for {event}. Calibrated probabilities are on the diagonal."
        yield Chart(caption, partial(plots.calibration, None, data))


def build_comparison_charts(models: dict[str, Assessment], prefix: str) -> Iterator[Chart]:
    # Models without probabilities come last, so that each has one color in every chart.
    names = sorted(models, key=lambda name: not models[name].rows.preview.has_probabilities)
    if sets := {name: models[name].rows for name in names if _has_curves(models[name].rows)}:
        yield from _build_curve_charts({name: _bin_positive_scores(sets[name]) for name in sets})
        names = [name for name in sets if sets[name].preview.has_probabilities]
        if data := {name: get_positive_scores(sets[name]) for name in names}:
            yield Chart("Calibration.", partial(plots.calibration, None, data))
    else:
        for name, assessment in list(models.items())[:4]:
            chart = next(build_charts(assessment, None, ""))
            yield chart._replace(caption=f"{prefix}{quote_label(name)}. {chart.caption}")


def build_effect_charts(effects: "ModelEffects | list[Effect]") -> list[Chart]:
    """Return a chart for each main term or, for a model without terms, one of its coefficients."""
    if isinstance(effects, list):
        height = 0.9 + 0.22 * len(effects)
        return [Chart("The largest coefficients.", partial(draw_effects, effects), height=height)]
    terms = [term for term in effects.terms[:MAX_TERM_CHARTS] if term.effect.any()]
    return [Chart("", partial(draw_term, effects, t), height=_SHORT_CHART_HEIGHT) for t in terms]


def describe_effect_charts(effects: "ModelEffects") -> list[str]:
    terms = effects.terms[:MAX_TERM_CHARTS]
    notes = ["Effects are relative to the average training row, or to a level of no effect."]
    if any(term.kind != "pair" and term.axes[0].sample is not None for term in terms):
        notes.append("Gray shows where the training rows lie.")
    if any(np.isfinite(term.half_width).any() for term in terms):
        notes.append("Bands and whiskers are 95% intervals.")
    return [*notes, *effects.notes]


def build_segment_charts(assessment: Assessment) -> Iterator[Chart]:
    """Chart the gains, and actual against expected values by decile and by column."""
    deciles, height = assessment.deciles, _SHORT_CHART_HEIGHT
    draw = partial(draw_actual_expected, ylabel=describe_mean(assessment.rows.preview))
    draw = partial(draw, as_percent=assessment.rows.preview.is_classification)
    if (curve := assessment.gains_curve) is not None and np.isfinite(deciles[0].gain):
        fractions = np.linspace(0, 1, 201)
        unit = "exposure" if assessment.rows.preview.has_exposure else "rows"
        draw_curve = partial(draw_gains, fractions, curve.compute_gains(fractions), unit)
        yield Chart("Gains. Further above the diagonal is better.", draw_curve, height=height)
    labels = [str(decile.decile) for decile in deciles]
    draw_deciles = partial(draw, "Decile of the score (1 is the highest)", labels, deciles)
    yield Chart("By decile. The two series should agree.", draw_deciles, height=height)
    for name, segments in assessment.by_column.items():
        labels = [segment.label for segment in segments]
        yield Chart("", partial(draw, name, labels, segments), height=height)


def _has_curves(rows: EvaluationSet) -> bool:
    """Return True for a binary task with scores, and with rows of both classes."""
    is_scored_binary = rows.preview.scores is not None and rows.preview.positive_index is not None
    return is_scored_binary and bool(count_classes(rows)[0].all())


def _bin_positive_scores(rows: EvaluationSet) -> InMemory[Dataset]:
    return InMemory(bin_scores(get_positive_scores(rows)))


def _build_curve_charts(scores: Scores) -> Iterator[Chart]:
    yield Chart("ROC curve. Up and to the left is better.", partial(plots.roc, None, scores), "roc")
    caption = "Precision-recall curve. Up and to the right is better."
    yield Chart(caption, partial(plots.precision_recall, None, scores), "pr")


def compute_slider_data(rows: EvaluationSet, threshold: float | None) -> dict[str, object] | None:
    """Return exact counts at evenly spaced thresholds, and at each class's quantiles."""
    p = rows.preview
    if not _has_curves(rows) or p.positive_index is None or threshold is None:
        return None
    score, is_positive, weight, *_ = _bin_positive_scores(rows).partition
    by_class = sort_by_class(is_positive, score, weight)
    low, high = (0, 1) if p.has_probabilities else (score.min() - 0.01, score.max() + 0.01)
    candidates = [np.linspace(low, high, 101)]
    candidates += [s.scores[np.linspace(0, len(s.scores) - 1, 100).astype(int)] for s in by_class]
    # The counts are for the rounded thresholds, so what the page shows can be typed back in.
    thresholds = np.unique([*(float(f"{t:.4g}") for t in np.concatenate(candidates)), threshold])
    cutoffs = np.r_[-np.inf, thresholds]
    partitions = get_positive_scores(rows).map(lambda d: sort_by_class(d.y, d.X, d.sample_weight))
    tp, fp = partitions.reduce(lambda classes: [s.sum_weight_at_or_above(cutoffs) for s in classes])
    return {
        "thresholds": thresholds.tolist(),
        "true_positives": tp[1:].tolist(),
        "false_positives": fp[1:].tolist(),
        "positives": tp[0],
        "negatives": fp[0],
        "initial_index": int(thresholds.searchsorted(threshold)),
        "labels": [str(p.positive_label), str(p.get_label(1 - p.positive_index))],
        "scale": "probability" if p.has_probabilities else "score",
    }
