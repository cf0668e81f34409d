"""Diagnostics: problems that the metrics alone would not reveal."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from lineal import metrics
from lineal._utils.formatting import format_number, format_percent, format_plural, quote_label
from lineal._utils.types import Array
from lineal.evaluation import metric_estimates
from lineal.evaluation.intervals import EvaluationSet, RowFunction
from lineal.evaluation.metric_estimates import compute_log_loss, compute_squared_error, is_correct
from lineal.evaluation.predictions import Predictions
from lineal.exceptions import format_names, format_parameter
from lineal.partitions import Dataset, Partitions

MIN_ROWS = 20  # with fewer, an estimate is imprecise and a pattern is not worth reporting


def run_diagnostics(rows: EvaluationSet) -> Iterator[str]:
    """Yield a message for each problem."""
    yield from (_check_classifier if rows.preview.is_classification else _check_regressor)(rows)
    if rows.effective_size < MIN_ROWS:
        unit = "group" if rows.is_grouped else "row"
        yield (
            f"The effective sample size is {rows.effective_size:.0f}, counted in {unit}s, so even "
            f"the intervals are rough. Evaluate on more {unit}s."
        )


def _check_outlier(rows: EvaluationSet, compute_loss: RowFunction, name: str) -> Iterator[str]:
    def find_worst_row(p: Predictions) -> tuple[float, float, Predictions]:
        with np.errstate(all="ignore"):
            losses = compute_loss(p) * (1 if p.weight is None else p.weight)
        return losses.max(), losses.sum(), p.take_rows(np.array([losses.argmax()]))

    results = rows.partitions.collect(find_worst_row)
    max_loss, _, row = max(results, key=lambda result: result[0])
    total = sum(subtotal for _, subtotal, _ in results)
    if rows.n_rows >= MIN_ROWS and np.inf > max_loss > total / 2 and not is_correct(row)[0]:
        actual, predicted = (
            quote_label(row.get_label(value)) if row.is_classification else format_number(value)
            for value in (row.y[0], row.y_pred[0])
        )
        yield (
            f"One row accounts for {format_percent(max_loss / total)} of the {name}: row "
            f"{row.row_indices[0]} (counting from 0) is {actual}, and was predicted as "
            f"{predicted}. Check its values."
        )


def _check_prediction_range(rows: EvaluationSet) -> Iterator[str]:
    """Report predictions beyond a natural bound of the target: 0, 1 or 100."""
    low, high = rows.find_range(lambda p: p.y)
    if rows.n_rows < MIN_ROWS or low == high:
        return
    tolerance = 1e-9 * (high - low)

    def describe_excess(bound: float, sign: int, adjective: str) -> str:
        count = rows.partitions.reduce(lambda p: np.sum(sign * (p.y_pred - bound) > tolerance))
        if not count:
            return ""
        extreme = rows.find_range(lambda p: p.y_pred)[sign > 0]
        return (
            f"The target is never {adjective}, but the prediction is {adjective} for "
            f"{format_plural(int(count), 'row')} ({format_percent(count / rows.n_rows)}), and "
            f"reaches {format_number(extreme)}."
        )

    is_proportion = low >= 0 and (0.5 < high <= 1 or high == 100)
    if low >= 0 and (message := describe_excess(0, -1, "negative")):
        loss = format_parameter("loss", "gamma" if low > 0 else "poisson")
        yield f"{message} With {loss}, every prediction is positive."
    if high <= 0 and (message := describe_excess(0, 1, "positive")):
        yield f"{message} Negate the target, and use {format_parameter('loss', 'poisson')}."
    if is_proportion and (message := describe_excess(np.ceil(high), 1, f"above {np.ceil(high):g}")):
        yield f"{message} If it is a proportion, clip the predictions."


def _check_regressor(rows: EvaluationSet) -> Iterator[str]:
    preview, rmse = rows.preview, rows.compute_mean(compute_squared_error) ** 0.5
    if rmse <= 1e-6 * preview.y.std() or not rmse:
        yield "The predictions are almost exact. Check that no column is derived from the target."
        return
    yield from _check_prediction_range(rows)
    if (metric := preview.primary_metric).name == "deviance":
        yield from _check_outlier(
            rows, lambda p: metric.compute_deviance(p.y, p.y_pred), "deviance"
        )
    yield from _check_outlier(rows, compute_squared_error, "squared error")
    if not metric.estimates_mean:
        return
    bias = rows.estimate_mean(lambda p: p.y - p.y_pred, -np.inf).interval
    if bias.lower * bias.upper > 0 and abs(bias.value) > rmse / 5:
        yield (
            f"The predictions are too {'low' if bias.value > 0 else 'high'} by "
            f"{format_number(abs(bias.value))} on average. These rows may differ from the training "
            "rows."
        )
    mean, std = preview.y_pred.mean(), preview.y_pred.std()
    if rows.n_rows < MIN_ROWS or not std > 1e-9 * rmse:
        return
    skewness = np.mean(((preview.y_pred - mean) / std) ** 3)

    def compute_quadratic(p: Predictions) -> Array:
        z = (p.y_pred - mean) / std
        return np.asarray(z**2 - 1 - z * skewness)  # z², orthogonalized against 1 and z

    if (scale := compute_quadratic(preview).std() * rmse) < 1e-6 * rmse:
        return
    correlation = rows.estimate_mean(
        lambda p: compute_quadratic(p) * (p.y - p.y_pred - bias.value) / scale, -np.inf
    ).interval
    if correlation.lower * correlation.upper > 0 and abs(correlation.value) > 0.25:
        yield (
            "The residuals curve with the prediction, so a linear fit misses some of the pattern. "
            f"Try {format_parameter('expand', 'auto')}, or the logarithm of the target."
        )


def _check_classifier(rows: EvaluationSet) -> Iterator[str]:
    preview = rows.preview
    if preview.unseen_classes:
        yield (
            f"The training rows lacked {format_names(preview.unseen_classes)}, so those rows could "
            "not be predicted correctly. Check the spelling, or train on rows of every class."
        )
    counts, predicted_counts = metric_estimates.count_classes(rows)
    if names := format_names(preview.classes[(counts > 0) & (predicted_counts == 0)]):
        yield f"The model never predicts {names} on these rows."
    if names := format_names(preview.classes[counts == 0]):
        yield f"No row is of class {names}, so its recall is unknown."
    if names := format_names(preview.classes[(counts > 0) & (counts < MIN_ROWS)]):
        yield f"Fewer than {MIN_ROWS} rows are of class {names}, so its metrics are imprecise."
    if rows.n_rows >= max(5 * MIN_ROWS, counts.max() + 1) and rows.find_range(is_correct)[0]:
        yield "Every row is predicted correctly. Check the columns for target leakage."
    if preview.scores is None or not preview.has_probabilities:
        return
    count, first = rows.partitions.reduce(_count_infinite, lambda a, b: (a[0] + b[0], a[1] or b[1]))
    if count:
        yield (
            f"Log loss is infinite: the true class had probability 0 in row {first[0]} "
            f"(counting from 0){f' and {count - 1:,} more' if count > 1 else ''}."
        )
    yield from _check_outlier(rows, compute_log_loss, "log loss")
    yield from _check_calibration(rows)


def _count_infinite(p: Predictions) -> tuple[int, list[int]]:
    """Count the rows whose log loss is infinite, and return the first one's index in a list."""
    with np.errstate(divide="ignore"):
        indices = p.row_indices[np.isinf(compute_log_loss(p))]
    return len(indices), indices[:1].tolist()


def get_calibration_data(rows: EvaluationSet) -> tuple[str, Partitions[Dataset]]:
    """Return an event's name, and its outcomes and probabilities: the positive or the top class."""
    if rows.preview.positive_index is not None:
        return quote_label(rows.preview.positive_label), metric_estimates.get_positive_scores(rows)
    return "the most probable class", rows.to_metric_input(
        lambda p: np.argmax(np.asarray(p.scores), axis=1) == p.y,
        lambda p: np.max(np.asarray(p.scores), axis=1),
    )


def _check_calibration(rows: EvaluationSet) -> Iterator[str]:
    event, data = get_calibration_data(rows)
    predicted, observed, weight = metrics.calibration_curve(None, data)
    fraction = weight / weight.sum()
    bin_sizes, errors = fraction * rows.effective_size, np.abs(predicted - observed)
    # The added 1 keeps a single error in a near-certain bin from being significant.
    chi_squared = (bin_sizes * errors) ** 2 / (bin_sizes * predicted * (1 - predicted) + 1)
    rate = fraction @ observed
    minority_rate = 1 if rows.preview.positive_index is None else min(rate, 1 - rate)
    is_large = fraction @ errors > min(0.04, minority_rate / 3)  # a rare class needs small errors
    if is_large and chdtrc(len(errors), chi_squared.sum()) < 0.005:
        worst = chi_squared.argmax()
        yield (
            f"The probabilities are poorly calibrated: where the model gives {event} "
            f"{format_percent(predicted[worst])}, the observed frequency is "
            f"{format_percent(observed[worst])}. Use them only to rank rows."
        )
