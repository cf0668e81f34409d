"""Results in plain words, for a reader who is not a statistician."""

from collections.abc import Iterator

import numpy as np

from lineal._utils.formatting import (
    format_estimate,
    format_number,
    format_percent,
    format_plural,
    join_with_and,
    quote_label,
)
from lineal.evaluation.actual_expected import get_actual, get_expected
from lineal.evaluation.assessment import Assessment, MetricEstimate
from lineal.evaluation.comparison import ModelComparison, ModelPair
from lineal.evaluation.gains import TOP_FRACTION, GainsCurve
from lineal.evaluation.intervals import EvaluationSet, RowFunction
from lineal.evaluation.metric_estimates import count_classes, match_class
from lineal.evaluation.predictions import Predictions
from lineal.evaluation.splits import is_grouped_by_copies

_MAX_RARE_PROPORTION = 0.2  # of a class, below which accuracy says little
_MIN_RARE_ROWS = 10  # fewer cannot show that a ranking beats chance
_MIN_ZERO_PROPORTION = 0.1  # of a target that is never negative, from which R² says little
_COMPARATIVES = {
    "better": "better than",
    "worse": "worse than",
    "within noise": "no better than",
    "undefined": "not shown to be better than",
}


def describe_method(rows: EvaluationSet, validation_scheme: str = "") -> list[str]:
    """Return sentences on the evaluated rows, the intervals and the baseline."""
    p = rows.preview
    size = format_plural(rows.n_rows, "row" if p.weight is None else "weighted row")
    if rows.is_grouped and is_grouped_by_copies(validation_scheme):
        size += f" ({rows.n_units:,} without copies)"
    elif rows.is_grouped:
        units = "group or period" if rows.n_units == 1 else "groups or periods"
        size += f" in {'' if rows.is_in_memory else 'at least '}{rows.n_units:,} {units}"
    sentences = [f"Evaluated on {size}.", validation_scheme]
    if p.positive_index is not None:
        sentences.append(f"The positive class is {quote_label(p.positive_label)}.")
    source = "the training rows" if p.is_baseline_from_training else "these same rows"
    sentences.append(f"Brackets hold 95% confidence intervals. The baseline is fitted on {source}.")
    return list(filter(None, sentences))


def summarize_model(assessment: Assessment) -> str:
    if not assessment.rows.preview.is_classification:
        return " ".join(_describe_regressor(assessment))
    if (rare_class := _find_rare_class(assessment)) is not None:
        return " ".join(_describe_rare_class(assessment, rare_class))
    return " ".join(_describe_classifier(assessment))


def _find_rare_class(assessment: Assessment) -> int | None:
    """Return the index of the rare one of two classes, if the model ranks the rows."""
    if "gini" not in assessment.figures:
        return None
    weights = assessment.confusion_matrix.sum(axis=1)
    k = int(weights.argmin())
    is_rare = weights[k] < _MAX_RARE_PROPORTION * weights.sum()
    return k if is_rare and count_classes(assessment.rows)[0, k] >= _MIN_RARE_ROWS else None


def _is_count(assessment: Assessment) -> bool:
    """Return True for counts, and for amounts that are often 0, such as claims."""
    rows, metric = assessment.rows, assessment.rows.preview.primary_metric
    if "gini" not in assessment.figures or not metric.estimates_mean:
        return False
    return 1 <= metric.power < 2 or rows.compute_mean(lambda p: p.y == 0) >= _MIN_ZERO_PROPORTION


def _describe_baseline(p: Predictions) -> str:
    if p.offset is not None:
        return "predicting from the offset alone"
    if p.is_classification:
        codes = p.baseline.argmax(axis=1)
        value = "the most frequent class" if np.ptp(codes) else quote_label(p.get_label(codes[0]))
    elif np.ptp(p.baseline):  # each fold has its own constant
        value = f"about {format_number(p.baseline.mean(), 3)}"
    else:
        value = format_number(p.baseline[0])
    return f"always predicting {value}"


def _describe_metric(metric: MetricEstimate, baseline: str) -> str:
    title, sign, _, as_percent = metric.info
    is_ahead = metric.standing == "within noise" and metric.difference.value * sign > 0
    caveat = ": its lead could be due to chance" if is_ahead else ""
    format_value = format_percent if as_percent else format_number
    reference = f"against {format_value(metric.rival.value)}"
    evidence = f"{format_estimate(metric.model, as_percent)}, {reference}"
    # The test is paired, so the model's own interval can seem to say otherwise.
    is_inside = metric.model.lower < metric.rival.value < metric.model.upper
    if metric.standing != "undefined" and is_inside != (metric.standing == "within noise"):
        difference = format_estimate(metric.difference, as_percent)
        evidence = f"{format_value(metric.model.value)}, {reference}: a difference of {difference}"
    claim = f"The model is {_COMPARATIVES[metric.standing]} {baseline}{caveat}."
    return f"{claim} Its {title} is {evidence}."


def _describe_regressor(assessment: Assessment) -> Iterator[str]:
    """Claim skill only if the primary metric shows it: outliers can make others disagree."""
    rows, figures = assessment.rows, assessment.figures
    p, metric = rows.preview, rows.preview.primary_metric
    primary, r2 = figures[metric.name], figures["r2"].model.value
    yield _describe_metric(primary, _describe_baseline(p))
    if metric.name == "pinball":
        coverage = format_percent(rows.compute_mean(lambda p: p.y <= p.y_pred))
        expected = format_percent(metric.quantile)
        yield f"It aims to be above {expected} of values, and is above {coverage}."
    elif primary.standing != "better":
        yield from _describe_concentrated_error(rows)
    elif _is_count(assessment):
        if figures["gini"].standing == "better":
            scope = "exposure, by predicted rate," if p.has_exposure else "predictions"
            gain = _describe_gain(figures["top_decile_gain"].model.value, "the total")
            yield f"The top 10% of {scope} holds {gain}"
            yield f"The Gini index is {format_estimate(figures['gini'].model)}."
    elif metric.name != "rmse" or p.offset is not None:  # R² would measure something else
        reduction = format_percent(1 - primary.model.value / primary.rival.value)
        yield f"It removes {reduction} of the baseline's error."
    elif r2 > 0:
        yield f"It explains {format_percent(r2)} of the variance."
    elif r2 <= 0:  # not NaN
        yield "That is because the mean of these rows differs from that of the training rows."
    if _is_count(assessment):
        yield from _describe_total(rows, get_actual, get_expected, "total")


def _describe_concentrated_error(rows: EvaluationSet) -> Iterator[str]:
    """Explain a poor primary metric for a model that is much closer than the baseline as a rule."""
    closer = rows.estimate_proportion(lambda p: abs(p.y - p.y_pred) < abs(p.y - p.baseline))
    if closer.interval.lower > 0.7 and rows.compute_mean(lambda p: p.y == 0) < _MIN_ZERO_PROPORTION:
        yield (
            f"Large errors in some rows decide this: in {format_percent(closer.value)} of the rows "
            "it is closer than the baseline. Look for extreme values."
        )


def _describe_gain(gain: float, total: str) -> str:
    return f"{format_percent(gain)} of {total}, a lift of {gain / TOP_FRACTION:.1f}."


def _describe_total(
    rows: EvaluationSet, actual: RowFunction, expected: RowFunction, subject: str
) -> Iterator[str]:
    if (expected_mean := rows.compute_mean(expected)) > 0:  # not NaN
        ratio = rows.compute_mean(actual) / expected_mean
        yield f"The ratio of the actual to the expected {subject} is {ratio:.2f}."


def _describe_rare_class(assessment: Assessment, k: int) -> Iterator[str]:
    """Describe the ranking, since always predicting the common class has a high accuracy."""
    rows, p, gini = assessment.rows, assessment.rows.preview, assessment.figures["gini"]
    label, matrix = quote_label(p.get_label(k)), assessment.confusion_matrix
    constant = f"always predicting {quote_label(p.get_label(1 - k))}"
    if gini.standing != "better":
        yield _describe_metric(gini, constant if p.offset is None else _describe_baseline(p))
    else:
        baseline = "chance" if p.offset is None else "the offset alone"
        yield _describe_metric(gini, f"{baseline} at picking out the {label} rows")
        gain = GainsCurve.for_class(rows, k).compute_gains(np.array([TOP_FRACTION]))[0]
        end = "top" if k == p.positive_index else "bottom"
        yield f"The {end} 10% of scores holds {_describe_gain(gain, f'the {label} rows')}"
        if found := matrix[k, k]:
            yield f"At its threshold it finds {format_percent(found / matrix[k].sum())} of them,"
            yield f"and {format_percent(found / matrix[:, k].sum())} of those it selects are right."
        else:
            yield "Its threshold selects none: choose one by what each kind of mistake costs."
    if p.has_probabilities:
        subject = f"number of {label} rows"
        yield from _describe_total(
            rows, match_class(k), lambda p: np.asarray(p.scores)[:, k], subject
        )
    accuracy = format_percent(matrix[1 - k].sum() / matrix.sum())
    yield f"Accuracy says little here: {constant} is right for {accuracy} of the rows."


def _describe_classifier(assessment: Assessment) -> Iterator[str]:
    p, figures = assessment.rows.preview, assessment.figures
    accuracy, baseline = figures["accuracy"], _describe_baseline(p)
    # After rebalancing, the training proportions are far from these rows': use the harder baseline.
    majority, against_majority = assessment.majority_comparison
    if accuracy.standing == "better" and against_majority.standing != "better":
        accuracy = against_majority
        baseline = f"always predicting {quote_label(p.get_label(majority))}"
    # A custom threshold trades accuracy away on purpose, so balanced accuracy decides then.
    is_trade_off = p.threshold not in (None, 0, 0.5) and accuracy.standing != "better"
    if is_trade_off := is_trade_off and figures["balanced_accuracy"].standing == "better":
        yield _describe_metric(figures["balanced_accuracy"], _describe_baseline(p))
        actual, reference = map(format_percent, (accuracy.model.value, accuracy.rival.value))
        yield f"At its threshold, plain accuracy is {actual}, against {reference} for {baseline}."
    else:
        yield _describe_metric(accuracy, baseline)
    if p.positive_index is not None:
        label, recall = quote_label(p.positive_label), figures["recall"].model.value
        if recall > 0:
            yield f"It finds {format_percent(recall)} of the {label} rows, and"
            precision = format_percent(figures["precision"].model.value)
            yield f"{precision} of its {label} predictions are right."
        elif recall == 0:  # not NaN
            yield f"It finds none of the {label} rows."
    if not is_trade_off and accuracy.standing != "better" and (auc := figures.get("roc_auc")):
        baseline, value = "chance" if p.offset is None else "the offset", format_estimate(auc.model)
        if auc.standing == "better":
            yield f"Its scores do rank the rows better than {baseline}: AUC is {value}."
            if p.positive_index is not None:
                yield "Choose its threshold by what each kind of mistake costs, not by accuracy."
        elif auc.standing != "undefined":
            yield f"Its scores rank the rows {_COMPARATIVES[auc.standing]} {baseline}."


def summarize_comparison(comparison: ModelComparison) -> str:
    best, metric = next(iter(comparison.models)), comparison.primary_metric
    pairs = [pair for pair in comparison.pairs if pair.first == best]
    sentences = [text for pair in pairs for text in _describe_pair(pair, pair.figures[metric])]
    if comparison.best.figures[metric].standing != "better":
        sentences.append(f"Not even {quote_label(best)} is shown to beat the baseline on it.")
    return " ".join(sentences)


def _describe_pair(pair: ModelPair, primary: MetricEstimate) -> Iterator[str]:
    first, second, title = quote_label(pair.first), quote_label(pair.second), primary.info.title
    difference = format_estimate(primary.difference, primary.info.as_percent)
    if primary.standing == "better":
        yield f"{first} is better than {second} on {title}. The difference is {difference}."
    else:
        yield f"{first} and {second} cannot be told apart on {title}."
        yield f"The difference of {difference} could be due to chance."
    for name, result in ((first, "better"), (second, "worse")):
        titles = [m.info.title for m in pair.figures.values() if m.standing == result]
        if titles and result != primary.standing:
            yield f"But {name} is better on {join_with_and(titles)}."
    if pair.dominance:
        yield describe_dominance(pair)


def describe_dominance(pair: ModelPair) -> str:
    if pair.dominance in ("first", "second"):
        name = quote_label(pair.first if pair.dominance == "first" else pair.second)
        return f"On these rows the ROC curve of {name} dominates: it is nowhere lower."
    if pair.dominance == "equal":
        return "Their ROC curves are the same."
    return "Their ROC curves cross, so neither dominates." if pair.dominance else ""
