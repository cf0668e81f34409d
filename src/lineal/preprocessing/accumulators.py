"""Mergeable statistics from which encoders are fitted.

The statistics of consecutive row ranges add up to those of all rows, for any partitioning.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lineal._utils.types import Array, Floats, Indices, Mask
from lineal.preprocessing.column_encoders import CALENDAR_FIELDS, as_seconds, get_calendar_field
from lineal.schema.categories import factorize
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.time_zones import convert_time_zone

SECONDS_PER_DAY = 86_400
MIN_HOURLY_TIMESTAMPS = 49  # distinct ones that a column needs for hour features


def get_sample_size(column_count: int) -> int:
    """Return how many values to sample of each column."""
    return min(10_000, max(500, 2_000_000 // column_count))


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows of a table."""

    start: int
    row_count: int
    weights: Floats | None  # frequency weights
    sample_size: int

    @cached_property
    def _sample_keys(self) -> Floats:
        """A uniform random number per row, determined by its index in the whole table."""
        rows = pl.Series(np.arange(self.start, self.start + self.row_count, dtype=np.int64))
        return np.asarray(rows.hash().to_numpy() * 2.0**-64)

    @cached_property
    def _candidate_rows(self) -> Indices:
        """The rows with the smallest keys, which fill the sample of most columns."""
        return np.flatnonzero(self._sample_keys < (1.5 * self.sample_size + 100) / self.row_count)

    def draw_sample(self, values: Array, is_eligible: Mask) -> BottomKSample:
        rows = self._candidate_rows[is_eligible[self._candidate_rows]]
        if len(rows) < self.sample_size:
            max_key = (2 * self.sample_size + 100) / (np.count_nonzero(is_eligible) or 1)
            rows = np.flatnonzero(is_eligible & (self._sample_keys < max_key))
        return BottomKSample(values[rows], self._sample_keys[rows], self.sample_size).truncate()


@dataclass(frozen=True)
class BottomKSample:
    """A uniform sample: the values, or rows of values, with the `size` smallest random keys."""

    values: Array
    keys: Floats
    size: int

    def truncate(self) -> BottomKSample:
        if len(self.keys) <= self.size:
            return self
        indices = self.keys.argpartition(self.size)[: self.size]
        return BottomKSample(self.values[indices], self.keys[indices], self.size)

    def __add__(self, later: BottomKSample) -> BottomKSample:
        values = np.concatenate([self.values, later.values])
        return BottomKSample(values, np.concatenate([self.keys, later.keys]), self.size).truncate()


@dataclass(frozen=True)
class NumericSummary:
    """A summary of the values that are not NaN."""

    count: int
    weight_sum: float
    mean: float
    low: float
    high: float
    is_sorted: bool
    sample: BottomKSample

    @classmethod
    def from_values(cls, values: Floats, rows: RowRange) -> NumericSummary | None:
        weights, sample = rows.weights, rows.draw_sample(values, ~np.isnan(values))
        if np.isnan(low := float(values.min(initial=np.inf))):
            is_present = ~np.isnan(values)
            values, weights = values[is_present], None if weights is None else weights[is_present]
            low = float(values.min(initial=np.inf))
        if not len(values):
            return None
        high = float(values.max())
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.clip(np.nan_to_num(np.average(values, weights=weights)), low, high)
        is_sorted = bool(values[0] == low and (values[1:] >= values[:-1]).all())
        weight_sum = float(len(values) if weights is None else weights.sum())
        return cls(len(values), weight_sum, float(mean), low, high, is_sorted, sample)

    def compute_quantiles(self) -> tuple[float, ...]:
        """Return the sample's quantiles at 0, 1/32, ..., 1, with the exact range at the ends."""
        ordered = np.sort(self.sample.values)
        inner = ordered[(np.arange(1, 32) * len(ordered) - 1) // 32]
        return (self.low, *inner.tolist(), self.high)

    def __add__(self, later: NumericSummary) -> NumericSummary:
        total = self.weight_sum + later.weight_sum
        mean = self.mean * (self.weight_sum / total) + later.mean * (later.weight_sum / total)
        low, high = min(self.low, later.low), max(self.high, later.high)
        mean = min(max(mean, low), high)
        is_sorted = self.is_sorted and later.is_sorted and self.high <= later.low
        count, sample = self.count + later.count, self.sample + later.sample
        return NumericSummary(count, total, mean, low, high, is_sorted, sample)


@dataclass(frozen=True)
class MagnitudeSummary:
    """A summary of the nonzero absolute values."""

    minimum: float
    sample: BottomKSample

    @classmethod
    def from_values(cls, values: Floats, rows: RowRange) -> MagnitudeSummary:
        magnitudes = np.abs(values)
        is_nonzero = magnitudes > 0
        nonzero = magnitudes if is_nonzero.all() else np.where(is_nonzero, magnitudes, np.inf)
        return cls(float(nonzero.min()), rows.draw_sample(magnitudes, is_nonzero))

    def __add__(self, later: MagnitudeSummary) -> MagnitudeSummary:
        return MagnitudeSummary(min(self.minimum, later.minimum), self.sample + later.sample)


@dataclass(frozen=True)
class CalendarSummary:
    """The distribution of datetimes over the calendar."""

    timestamps: (
        Floats  # sorted local seconds: the first few distinct, and each day's first and last
    )
    counts: Floats  # for each of CALENDAR_FIELDS, the weighted row count of each value

    @classmethod
    def from_datetimes(cls, datetimes: pl.Series, rows: RowRange) -> CalendarSummary:
        fields = (get_calendar_field(datetimes, field) for field in CALENDAR_FIELDS)
        counts = [np.bincount(values, rows.weights, 24)[:24] for values in fields]  # 24 is missing
        return cls(
            _prune_timestamps(as_seconds(convert_time_zone(datetimes.drop_nulls(), ""))),
            np.array(counts, float),
        )

    def __add__(self, later: CalendarSummary) -> CalendarSummary:
        timestamps = _prune_timestamps(np.r_[self.timestamps, later.timestamps])
        return CalendarSummary(timestamps, self.counts + later.counts)


def _prune_timestamps(seconds: Floats) -> Floats:
    seconds = np.sort(seconds)
    seconds = seconds[np.diff(seconds, prepend=-np.inf) > 0]
    is_boundary = np.diff(np.floor(seconds / SECONDS_PER_DAY), prepend=-np.inf, append=np.inf) > 0
    is_boundary[:MIN_HOURLY_TIMESTAMPS] = True
    return np.asarray(seconds[is_boundary[:-1] | is_boundary[1:]])


@dataclass(frozen=True)
class FrequentItems:
    """A Misra-Gries summary of labels or terms: merging drops the rarest beyond `capacity`.

    A count is too low by at most `max_error`, so every more frequent item is still listed.
    """

    table: pl.DataFrame  # as from `count_values`
    capacity: int
    has_nulls: bool
    max_error: float = 0.0

    def __add__(self, later: FrequentItems) -> FrequentItems:
        check_polars_threads("Merging the levels of partitions")
        table = pl.concat([self.table, later.table]).group_by("term").sum()
        cutoff, rank = 0.0, -self.capacity - 1
        if len(table) > self.capacity:
            cutoff = float(np.partition(table["count"].to_numpy(), rank)[rank])
            table = table.with_columns(pl.col("count") - cutoff).filter(pl.col("count") > 0)
        max_error = self.max_error + later.max_error + cutoff
        return FrequentItems(table, self.capacity, self.has_nulls or later.has_nulls, max_error)


def count_labels(series: pl.Series, weights: Floats | None) -> tuple[pl.DataFrame, bool]:
    """Return `count_values` of the labels, without Polars' threads, and whether any is null."""
    labels, indices = factorize(series)
    counts = np.bincount(indices, weights, len(labels)).astype(float)
    is_null = np.array([label is None for label in labels])
    used = np.flatnonzero((counts > 0) & ~is_null)
    terms = pl.Series("term", labels, pl.String).gather(used)
    return pl.DataFrame([terms, pl.Series("count", counts[used])]), bool(counts[is_null].any())


def count_values(values: pl.Series, weights: Floats | None) -> pl.DataFrame:
    """Return each distinct non-null value, as "term", and its weighted count, as "count"."""
    frame = values.to_frame("term")
    if weights is None:
        return frame.group_by("term").agg(count=pl.len().cast(pl.Float64)).drop_nulls()
    return frame.with_columns(count=weights).group_by("term").sum().drop_nulls()
