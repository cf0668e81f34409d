"""Column profiles in bounded memory, with enough detail for type inference.

The profiles of consecutive partitions merge into the profile of all rows, for any partitioning.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import polars as pl

from lineal._utils.parallel import map_columns
from lineal._utils.types import Array, Indices
from lineal.exceptions import InputError, format_names
from lineal.schema.fork_guard import check_polars_threads

MAX_DISTINCT_VALUES = 10_000  # stored per column
_SAMPLE_ROWS = 20_000
_MAX_VALUE_LENGTH = 500  # characters stored per value
_DIGITS = re.compile("[0-9]+")


@dataclass(frozen=True)
class DistinctSketch:
    """A k-minimum-values sketch: the values with the smallest hashes, with their exact counts."""

    hashes: Array  # sorted
    counts: Indices
    rows: Indices  # the first with each value
    values: Array  # Python strings

    @classmethod
    def from_series(cls, series: pl.Series) -> DistinctSketch:
        hashes, rows = series.hash().to_numpy(), np.arange(len(series))
        if series.has_nulls():
            rows = np.flatnonzero(series.is_not_null().to_numpy())
            hashes = hashes[rows]
        ordered = np.sort(hashes)
        starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])
        starts = starts[: MAX_DISTINCT_VALUES + 1]
        distinct = ordered[starts[:-1]]
        # Most columns show all of their values in their first rows.
        first_rows = np.full(len(distinct), len(series))
        for part in (slice(_SAMPLE_ROWS), slice(_SAMPLE_ROWS, None)):
            if first_rows.max() == len(series):
                is_kept = hashes[part] <= distinct[-1]
                indices = distinct.searchsorted(hashes[part][is_kept])
                np.minimum.at(first_rows, indices, rows[part][is_kept])
        values = series.gather(first_rows).cast(pl.String).to_list()
        values = [value[:_MAX_VALUE_LENGTH] for value in values]
        return cls(distinct, np.diff(starts), first_rows, np.array(values, object))

    def merge(self, later: DistinctSketch) -> DistinctSketch:
        hashes, first, inverse = np.unique(
            np.r_[self.hashes, later.hashes], return_index=True, return_inverse=True
        )
        counts = np.bincount(inverse, np.r_[self.counts, later.counts]).astype(np.intp)
        rows, values = np.r_[self.rows, later.rows], np.r_[self.values, later.values]
        arrays = hashes, counts, rows[first], values[first]
        return DistinctSketch(*(array[:MAX_DISTINCT_VALUES] for array in arrays))

    @property
    def count(self) -> int:
        """The number of distinct values: exact below `MAX_DISTINCT_VALUES`, else to about 1%."""
        if len(self.hashes) < MAX_DISTINCT_VALUES:
            return len(self.hashes)
        return round((MAX_DISTINCT_VALUES - 1) * 2.0**64 / float(self.hashes[-1]))

    def sample(self, name: str) -> tuple[pl.Series, Indices]:
        """Return a short column with similar frequencies, and a table row for each of its cells."""
        order = self.rows.argsort()
        counts = self.counts[order]
        scaled = np.ceil(counts * min(1.0, _SAMPLE_ROWS / max(1, counts.sum()))).astype(int)
        indices = np.repeat(order, np.maximum(scaled, counts.clip(max=3)))
        return pl.Series(name, self.values.tolist(), pl.String).gather(indices), self.rows[indices]


@dataclass(frozen=True)
class ColumnProfile:
    """The profile of one column. Partitions in which it is empty do not affect its type."""

    dtypes: tuple[pl.DataType, ...] = ()
    non_null_count: int = 0
    distinct: DistinctSketch | None = None
    is_all_digits: bool = True  # every string consists of digits; so does every counted number

    @classmethod
    def from_series(cls, series: pl.Series, count_distinct: bool) -> ColumnProfile:
        dtype, non_null_count = series.dtype, series.count()
        if not non_null_count or (series.dtype.is_float() and _is_all_nan(series)):
            return cls()
        if count_distinct and series.dtype.is_float():
            series = _narrow_to_integers(series)
        distinct = DistinctSketch.from_series(series) if count_distinct else None
        has_only_digits = distinct is None or all(map(_DIGITS.fullmatch, distinct.values))
        if has_only_digits and distinct and len(distinct.values) == MAX_DISTINCT_VALUES:
            has_only_digits = series.dtype != pl.String or is_all_digits(series)
        return cls((dtype,), non_null_count, distinct, has_only_digits)

    def merge(self, later: ColumnProfile, row_offset: int) -> ColumnProfile:
        distinct = self.distinct
        if later.distinct:
            shifted = replace(later.distinct, rows=later.distinct.rows + row_offset)
            distinct = distinct.merge(shifted) if distinct else shifted
        dtypes = (*self.dtypes, *(dtype for dtype in later.dtypes if dtype not in self.dtypes))
        count = self.non_null_count + later.non_null_count
        return ColumnProfile(dtypes, count, distinct, self.is_all_digits and later.is_all_digits)


def _is_all_nan(series: pl.Series) -> bool:
    return (series[0] is None or math.isnan(series[0])) and bool(np.isnan(series.to_numpy()).all())


def _narrow_to_integers(floats: pl.Series) -> pl.Series:
    """Return integers if every value is one: a missing value makes pandas' integers floats."""
    values = floats.to_numpy()
    return (
        floats
        if (np.abs(np.modf(values)[0]) > 0).any() or np.nanmax(np.abs(values)) > 2**53
        else floats.cast(pl.Int64, strict=False)
    )


def is_all_digits(cells: pl.Series) -> bool:
    check_polars_threads(f"Parsing the strings of column {cells.name!r}")
    return all(subset.str.contains("^[0-9]+$").all() for subset in (cells.head(100), cells))


@dataclass(frozen=True)
class TableProfile:
    row_counts: list[int]  # of each partition
    columns: dict[str, ColumnProfile]

    @classmethod
    def from_frame(
        cls, frame: pl.DataFrame, is_counted: Callable[[pl.Series], bool]
    ) -> TableProfile:
        """Profile `frame`. `is_counted` selects the columns whose distinct values are counted."""
        profiles = map_columns(
            lambda x: ColumnProfile.from_series(x, is_counted(x)), frame, len(frame)
        )
        return cls([frame.height], dict(zip(frame.columns, profiles, strict=True)))

    def __add__(self, later: TableProfile) -> TableProfile:
        offset, empty = sum(self.row_counts), ColumnProfile()
        if offset and any(later.row_counts):
            check_same_columns(self.columns, later.columns, f"The partition after row {offset:,}")
        columns = {
            name: self.columns.get(name, empty).merge(later.columns.get(name, empty), offset)
            for name in (self.columns if offset else later.columns)
        }
        return TableProfile(self.row_counts + later.row_counts, columns)

    @property
    def row_offsets(self) -> list[int]:
        """The first row of each partition, followed by the total row count."""
        return list(accumulate(self.row_counts, initial=0))


def check_same_columns(expected: Iterable[str], actual: Iterable[str], subject: str) -> None:
    if mismatched := sorted(set(expected).symmetric_difference(actual)):
        raise InputError(
            f"{subject} differs from the earlier ones in having or lacking "
            f"{format_names(mismatched)}. Give them all the same columns."
        )
