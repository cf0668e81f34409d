"""Encode the target column: its missing values, its aliases, and the task that it implies."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError, make_unknown_option_error
from lineal.partitions import Partitions
from lineal.preprocessing.accumulators import count_values
from lineal.preprocessing.column_encoders import as_floats
from lineal.schema.categories import as_labels, find_aliases, format_alias_note
from lineal.schema.missing import find_missing_labels

MAX_INTEGER_CLASSES = 20
_MAX_COUNTED = 10_000  # distinct values


@dataclass(frozen=True)
class TargetEncoder:
    """The conversion of the target, which applies to any batch of rows."""

    task: Literal["regression", "classification"]
    task_reason: str
    notes: list[str]
    dtype: pl.DataType
    replacements: dict[str, str | None] = field(default_factory=dict)

    def transform(self, series: pl.Series) -> pl.Series:
        """Return the target, with null where it is missing."""
        series = _normalize_dtype(series, self.task)
        return (series.replace(self.replacements) if self.replacements else series).cast(self.dtype)


@dataclass(frozen=True)
class _TargetSummary:
    counts: pl.DataFrame  # as from `count_values`, truncated after _MAX_COUNTED + 1 rows
    row_count: int
    null_count: int
    is_integral: bool
    is_string: bool  # as stored; the labels of any other dtype have no aliases

    @classmethod
    def from_series(cls, stored: pl.Series, task: str | None) -> _TargetSummary:
        series = _normalize_dtype(stored, task)
        is_integral = series.dtype.is_numeric() and bool((series % 1 == 0).all())
        counts = count_values(series.head(2 * _MAX_COUNTED), None)
        if len(counts) <= _MAX_COUNTED:
            counts = count_values(series, None)
        counts = counts.head(_MAX_COUNTED + 1)
        return cls(counts, len(series), series.null_count(), is_integral, stored.dtype == pl.String)

    def __add__(self, later: _TargetSummary) -> _TargetSummary:
        counts = (
            pl.concat([self.counts, later.counts]).group_by("term").sum().head(_MAX_COUNTED + 1)
        )
        rows, nulls = self.row_count + later.row_count, self.null_count + later.null_count
        is_integral = self.is_integral and later.is_integral
        return _TargetSummary(counts, rows, nulls, is_integral, self.is_string)


def _normalize_dtype(series: pl.Series, task: str | None) -> pl.Series:
    """Convert to numbers, booleans or strings."""
    if (dtype := series.dtype) in (pl.Date, pl.Datetime):
        hint = "Predict a number, such as days elapsed."
        raise InputError(f"The target {series.name!r} holds dates. {hint}")
    is_numeric = dtype.is_numeric() or dtype in (pl.Duration, pl.Time)
    if task == "regression" or (is_numeric and not dtype.is_integer()):
        return pl.Series(series.name, as_floats(series), nan_to_null=True)
    return series if is_numeric or dtype == pl.Boolean else as_labels(series)


def fit_target_encoder(
    partitions: Partitions[pl.Series], name: str, task: str | None = None
) -> TargetEncoder:
    """Fit on partitions of one dtype. Strings, two values, or up to 20 integers are classes."""
    if task not in (None, "regression", "classification"):
        raise make_unknown_option_error("task", task, ["regression", "classification"])
    summary = partitions.reduce(lambda series: _TargetSummary.from_series(series, task))
    dtype, counts, notes = summary.counts.dtypes[0], dict(summary.counts.iter_rows()), []
    is_truncated, missing_count = len(counts) > _MAX_COUNTED, summary.null_count
    replacements: dict[str, str | None] = {}
    if dtype == pl.String:
        replacements |= dict.fromkeys(find_missing_labels(counts))
        missing_count += int(sum(map(counts.pop, replacements)))
        if summary.is_string and (aliases := find_aliases(counts)):
            counts = {label: count for label, count in counts.items() if label not in aliases}
            replacements |= aliases
            notes.append(format_alias_note(name, aliases, counts))
    if not counts:
        raise InputError(f"The target {name!r} is empty in every row.")
    if missing_count:
        rows = f"{missing_count:,} of {summary.row_count:,} rows"
        notes.append(f"{rows} have no {name!r}, and are left out.")
    count_text = f"over {_MAX_COUNTED:,}" if is_truncated else f"{len(counts):,}"
    if task is not None:
        is_classification, reason = task == "classification", "as asked"
    elif not dtype.is_numeric() or len(counts) == 2:
        is_classification = True
        reason = f"it has {count_text} {'values' if dtype.is_numeric() else 'labels'}"
    else:
        is_classification = summary.is_integral and len(counts) <= MAX_INTEGER_CLASSES
        reason = f"it has {count_text} distinct {'integers' if summary.is_integral else 'numbers'}"
    if not is_classification:
        return TargetEncoder("regression", reason, notes, pl.Float64())
    if len(counts) > limits.MAX_CLASSES:
        raise InputError(
            f"Too many classes in {name!r}: {count_text}, and the limit is {limits.MAX_CLASSES:,}. "
            "A regression target must be all numbers, and class labels must recur."
        )
    if summary.is_integral and dtype.is_float() and max(map(abs, counts)) < 2**53:
        dtype = pl.Int64()
    return TargetEncoder("classification", reason, notes, dtype, replacements)
