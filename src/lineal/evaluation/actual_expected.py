"""Actual against expected values of the target, by decile of the score and by column."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineal._utils.formatting import format_values
from lineal._utils.types import Array, Floats
from lineal.evaluation.gains import GainsCurve, get_exposure, has_nonnegative_target
from lineal.evaluation.intervals import EvaluationSet, RowFunction
from lineal.evaluation.predictions import Predictions

if TYPE_CHECKING:
    import polars as pl

DECILE_EDGES = np.linspace(0, 1, 11)
MAX_COLUMNS = 4
_MAX_RANGES, _MAX_LEVELS = 6, 8  # the segments of one column


class Segment(NamedTuple):
    """The means in some of the rows, per unit of exposure. The fields are keys of the JSON."""

    label: str
    share: float  # of the weight, or of the exposure
    actual: float
    expected: float  # NaN for a classifier without probabilities
    ratio: float  # actual / expected; NaN if the target can be negative


class Decile(NamedTuple):
    """A tenth of the rows. The fields are keys of the JSON."""

    decile: int  # 1 has the highest scores
    actual: float
    expected: float
    ratio: float
    lift: float  # `actual` over the mean of all rows; NaN if the target can be negative
    gain: float  # the fraction of the target's total in this decile and those above it


def get_actual(p: Predictions) -> Array:
    return np.asarray(p.y == p.positive_index) if p.is_classification else p.y


def get_expected(p: Predictions) -> Array:
    if not p.is_classification:
        return p.y_pred
    if p.scores is None or not p.has_probabilities:
        return np.full(len(p.y), np.nan)
    return p.scores[:, p.positive_index]


def build_gains_curve(rows: EvaluationSet) -> GainsCurve | None:
    """Return None unless the rows are ranked by one score."""
    p = rows.preview
    if not p.is_classification:
        return GainsCurve.for_regression(rows, lambda p: p.y_pred)
    if p.scores is None or p.positive_index is None:
        return None
    return GainsCurve.for_class(rows, p.positive_index)


def _has_ratios(rows: EvaluationSet) -> bool:
    return rows.preview.is_classification or has_nonnegative_target(rows)


def _compute_ratios(rows: EvaluationSet, actual: Floats, expected: Floats) -> Floats:
    return actual / np.where((expected > 0) & _has_ratios(rows), expected, np.nan)


def compute_deciles(curve: GainsCurve) -> list[Decile]:
    actual, expected, exposure = (
        np.diff(curve.accumulate(DECILE_EDGES, function))
        for function in (get_actual, get_expected, get_exposure)
    )
    total = actual.sum() if _has_ratios(curve.rows) and actual.any() else np.nan
    ratios, gains = _compute_ratios(curve.rows, actual, expected), actual.cumsum() / total
    lifts = actual / total / np.diff(DECILE_EDGES)
    table = np.column_stack([actual / exposure, expected / exposure, ratios, lifts, gains])
    return [Decile(number, *values) for number, values in enumerate(table.tolist(), 1)]


def compute_column_segments(rows: EvaluationSet) -> dict[str, list[Segment]]:
    """Return the segments of the columns that matter most to the model."""
    p = rows.preview
    if p.columns is None or (p.is_classification and p.positive_index is None):
        return {}
    weight = np.ones(len(p.y)) if p.weight is None else p.weight
    return {
        series.name: _summarize_segments(rows, *_plan_segments(series, weight * get_exposure(p)))
        for series in p.columns.get_columns()[:MAX_COLUMNS]
    }


def _summarize_segments(
    rows: EvaluationSet, labels: list[str], get_segment: RowFunction
) -> list[Segment]:
    actual, expected, exposure = (
        rows.sum_by_bin(get_segment, len(labels), function)
        for function in (get_actual, get_expected, get_exposure)
    )
    ratios, divisor = _compute_ratios(rows, actual, expected), np.where(exposure, exposure, 1)
    table = np.c_[exposure / exposure.sum(), actual / divisor, expected / divisor, ratios].tolist()
    return [Segment(label, *row) for label, row in zip(labels, table, strict=True) if row[0]]


def _label_ranges(upper_labels: list[str], integer_edges: Floats | None) -> list[str]:
    """Label the ranges that end at these edges, and include them."""
    if len(upper_labels) == 1:
        return ["(all)"]
    lower_labels = upper_labels[:-2]
    if integer_edges is not None:
        lower_labels = format_values((integer_edges[:-2] + 1).tolist())
    pairs = zip(lower_labels, upper_labels[1:-1], strict=True)
    inner = (low if low == high else f"{low} to {high}" for low, high in pairs)
    return [f"≤ {upper_labels[0]}", *inner, f"> {upper_labels[-2]}"]


def _plan_segments(series: pl.Series, weight: Floats) -> tuple[list[str], RowFunction]:
    """Return the segments' labels, and each row's segment. The last one is for missing values."""
    import polars as pl

    name, is_known = series.name, series.is_not_null().to_numpy()
    if series.dtype == pl.String:
        totals = pl.DataFrame({"level": series, "weight": weight}).drop_nulls().group_by("level")
        frequent = totals.sum().sort(-pl.col("weight"), "level").head(_MAX_LEVELS)["level"]
        labels = [*frequent, "(other)"]
        code = pl.col("value").cast(pl.Enum(frequent), strict=False).to_physical()
        code = code.fill_null(len(frequent))
    else:
        values = series.to_physical().to_numpy()[is_known]
        edges = distinct = np.unique(values)
        if is_continuous := len(distinct) > _MAX_LEVELS:
            levels = np.linspace(0, 1, _MAX_RANGES + 1)[1:]
            edges = np.quantile(values, levels, weights=weight[is_known], method="inverted_cdf")
            edges = np.unique(edges)
        labels = format_values(pl.Series(edges).cast(series.dtype).to_list()) or [""]
        if is_continuous:
            is_integer = series.dtype.is_float() and np.all(distinct % 1 == 0)
            labels = _label_ranges(labels, edges if is_integer else None)
        code = pl.lit(pl.Series(edges[:-1])).search_sorted(pl.col("value").to_physical(), "left")
    segment = pl.when(pl.col("value").is_null()).then(len(labels)).otherwise(code)

    def get_segment(p: Predictions) -> Array:
        assert p.columns is not None
        return (
            p.columns[name].to_frame("value").select(segment.cast(pl.Int32)).to_series().to_numpy()
        )

    return [*labels, "(missing)"], get_segment
