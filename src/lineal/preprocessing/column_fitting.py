"""Fit each column's encoder from that column's own statistics: one fitter per column type."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from lineal._utils.types import Floats
from lineal.exceptions import InputError, format_parameter
from lineal.preprocessing import accumulators
from lineal.preprocessing.accumulators import FrequentItems, NumericSummary, RowRange, count_labels
from lineal.preprocessing.column_encoders import (
    SECONDS_PER_YEAR,
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
    as_datetimes,
    as_floats,
    as_seconds,
    find_exact_levels,
)
from lineal.preprocessing.tfidf import count_documents, fit_tfidf
from lineal.schema.categories import MIN_LEVEL_ROWS, find_aliases, format_alias_note
from lineal.schema.dates import get_first_year
from lineal.schema.inference import infer_sketch_type, infer_stored_type, split_name_words
from lineal.schema.missing import find_missing_labels
from lineal.schema.numbers import CLOCK_UNIT
from lineal.schema.parse_format import ParseFormat
from lineal.schema.profile import ColumnProfile

MAX_LEVELS, MAX_TERMS = 20_000, 100_000
MAX_LEVELS_UNPENALIZED, MAX_TERMS_UNPENALIZED = 10_000, 1_000  # their Gram matrix is dense
_MAX_UNPOOLED_LEVELS = 30  # with more, a penalized fit pools the levels that have under 3 rows
_MAX_SINGLE_ROW_LEVELS = 4  # with more, it pools those: the column may hold names
_PERSONAL_LABEL = re.compile(r"\S@\S|(\d[-. ()]*){7}")  # an e-mail address or a long number
_CAPACITY_FACTOR = 10  # levels or terms counted for each one that can be kept
_TIME_NAME = re.compile(
    r"\b(t|ts|time|timestamp|epoch|date|year|yr|quarter|month|week|day|period|step|counter|seq"
    r"|sequence|cumulative)\b"
)
Statistics = TypeVar("Statistics")


@dataclass
class FitContext:
    """What the fitters of one table share."""

    row_count: int
    weight_sum: float
    drop_reference: bool  # the fit is unpenalized, so the features must have full rank
    is_unpenalized: bool  # every level must have its own coefficient
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ColumnFitter(ABC, Generic[Statistics]):
    name: str
    parse_format: ParseFormat

    @abstractmethod
    def accumulate(self, series: pl.Series, rows: RowRange) -> Statistics:
        """Return the statistics of one partition, which `add_nested` merges."""

    @abstractmethod
    def build_encoder(self, statistics: Statistics, context: FitContext) -> ColumnEncoder | str:
        """Return the column's encoder, or the reason to drop the column."""

    def plan_recount(self, statistics: Statistics) -> "ColumnFitter[Statistics] | None":
        """Return the fitter for a second pass, if `statistics` are approximate."""
        return None

    def _note_imputation(self, summary: NumericSummary, context: FitContext) -> None:
        if context.is_unpenalized and (count := context.row_count - summary.count):
            context.notes.append(
                f"Column {self.name!r}: {count:,} missing value(s) are imputed with the mean and "
                "get an indicator. Drop those rows for a complete-case analysis."
            )


AnyFitter = ColumnFitter[Any]
_NumberStatistics = tuple[NumericSummary | None, accumulators.MagnitudeSummary]
_DateStatistics = tuple[NumericSummary | None, accumulators.CalendarSummary]


class NumberFitter(ColumnFitter[_NumberStatistics]):
    def accumulate(self, series: pl.Series, rows: RowRange) -> _NumberStatistics:
        values = as_floats(series, self.parse_format, rows.start)
        summary = NumericSummary.from_values(values, rows)
        return summary, accumulators.MagnitudeSummary.from_values(values, rows)

    def build_encoder(
        self, statistics: _NumberStatistics, context: FitContext
    ) -> NumberEncoder | str:
        summary, magnitudes = statistics
        if summary is None:
            return "it is empty"
        low, high, sample = summary.low, summary.high, np.sort(magnitudes.sample.values)
        size, quantiles = len(sample), (0.0, 0.0, 0.0)
        if size:
            quantiles = magnitudes.minimum, float(sample[size // 20]), float(sample[size // 2])
        is_dense = low % 1 == 0 and high - low < 4 * summary.count and size > 5
        is_counter = is_dense and bool(np.diff(sample).all() and (sample % 1 == 0).all())
        has_time_name = _TIME_NAME.search(split_name_words(self.name)) is not None
        is_time = has_time_name or is_counter or (low < high and summary.is_sorted)
        has_missing = summary.count < context.row_count
        self._note_imputation(summary, context)
        encoder = NumberEncoder(
            self.name,
            summary.mean,
            has_missing,
            low,
            high,
            quantiles,
            is_time,
            quantiles=summary.compute_quantiles(),
        )
        return encoder.with_format(self.parse_format)


class _DateFitter(ColumnFitter[_DateStatistics]):
    def accumulate(self, series: pl.Series, rows: RowRange) -> _DateStatistics:
        datetimes = as_datetimes(series, self.parse_format, rows.start)
        summary = NumericSummary.from_values(as_seconds(datetimes), rows)
        return summary, accumulators.CalendarSummary.from_datetimes(datetimes, rows)

    def build_encoder(self, statistics: _DateStatistics, context: FitContext) -> DateEncoder | str:
        summary, calendar = statistics
        if summary is None:
            return "it is empty"
        low, high, timestamps = summary.low, summary.high, calendar.timestamps
        days = np.unique(timestamps // accumulators.SECONDS_PER_DAY)
        span_days = (high - low) / accumulators.SECONDS_PER_DAY

        def select_levels(counts: Floats, is_covered: object) -> tuple[int, ...]:
            levels = np.flatnonzero(counts).tolist()
            if not is_covered or len(levels) < 2:
                return ()
            return tuple(x for x in levels if not (context.drop_reference and x == counts.argmax()))

        # A calendar field is encoded once the data cover its cycle, and sample it finely.
        by_month, by_weekday, by_hour = calendar.counts.round(6)
        months = select_levels(by_month, span_days >= 360 and len(days) > 13)
        weekdays = select_levels(by_weekday, len(days) >= 28 and np.median(np.diff(days)) < 14)
        is_hourly = len(timestamps) >= max(accumulators.MIN_HOURLY_TIMESTAMPS, len(days) + 1)
        hours = select_levels(by_hour, span_days >= 2 and is_hourly)
        has_missing = summary.count < context.row_count
        self._note_imputation(summary, context)
        return DateEncoder(
            self.name,
            summary.mean,
            has_missing,
            low,
            high,
            months,
            weekdays,
            hours,
            self.parse_format.date_order,
            self.parse_format.time_zone,
            _select_first_year(self.name, low, high),
            summary.compute_quantiles(),
        )


def _select_first_year(name: str, low: float, high: float) -> int:
    """Return the start of a window of two-digit years that holds the range of training."""
    first, last = (1970 + math.floor(seconds / SECONDS_PER_YEAR) for seconds in (low, high))
    default = get_first_year(name)
    if (default <= first and last < default + 100) or last - first >= 100:
        return default
    return min(max((first + last) // 2 - 49, 1), 9_899)


@dataclass(frozen=True)
class _CountingFitter(ColumnFitter[FrequentItems]):
    candidates: pl.Series | None = None  # the levels or terms to count, if not all

    def _summarize(self, counts: pl.DataFrame, max_items: int, has_nulls: bool) -> FrequentItems:
        if self.candidates is not None:
            counts = counts.filter(pl.col("term").is_in(self.candidates.implode()))
        return FrequentItems(counts, _CAPACITY_FACTOR * max_items, has_nulls)

    def plan_recount(self, statistics: FrequentItems) -> ColumnFitter[FrequentItems] | None:
        return replace(self, candidates=statistics.table["term"]) if statistics.max_error else None


class _TextFitter(_CountingFitter):
    def accumulate(self, series: pl.Series, rows: RowRange) -> FrequentItems:
        return self._summarize(count_documents(series, rows.weights), MAX_TERMS, has_nulls=False)

    def build_encoder(self, statistics: FrequentItems, context: FitContext) -> ColumnEncoder | str:
        max_terms = MAX_TERMS
        if context.is_unpenalized:
            max_terms = min(MAX_TERMS_UNPENALIZED, context.row_count // 10)
            note = f"Column {self.name!r} is read as text, with at most {max_terms:,} of its words."
            context.notes.append(
                f"{note} Give it a categorical type to fit a level for each value."
            )
        encoder = fit_tfidf(self.name, statistics.table, context.weight_sum, max_terms)
        return encoder if encoder.terms else "no word in it recurs"


@dataclass(frozen=True)
class CategoryFitter(_CountingFitter):
    is_declared: bool = False  # the dtype is categorical, so each label is taken literally
    level_order: tuple[str, ...] = ()  # of an ordered dtype

    def accumulate(self, series: pl.Series, rows: RowRange) -> FrequentItems:
        counts, has_nulls = count_labels(series, rows.weights)
        return self._summarize(counts, MAX_LEVELS, has_nulls)

    def build_encoder(
        self, statistics: FrequentItems, context: FitContext
    ) -> CategoryEncoder | str:
        name, table = self.name, statistics.table
        rounded = table["count"].to_numpy().round(6).tolist()
        counts = dict(sorted(zip(table["term"].to_list(), rounded, strict=True), key=itemgetter(0)))
        missing_labels = [] if self.is_declared else find_missing_labels(counts)
        has_missing = bool(statistics.has_nulls + sum(map(counts.pop, missing_labels)))
        if not counts:
            return "it is empty" if len(table) else "no level recurs"
        aliases = {} if self.is_declared else find_aliases(counts)
        for alias, level in aliases.items():
            counts[level] += counts.pop(alias)
        frequent = self._select_levels(counts, context.is_unpenalized)
        if not frequent:
            return "no level recurs"
        kept = set(frequent)
        if aliases:
            context.notes.append(format_alias_note(name, aliases, kept))
        if pooled_count := len(counts) - len(kept):
            subject = f"{pooled_count:,} rare levels are" if pooled_count > 1 else "1 rare level is"
            context.notes.append(f"Column {name!r}: {subject} pooled as one.")
        alias_pairs = tuple(sorted(pair for pair in aliases.items() if pair[1] in kept))
        levels = [level for level in self.level_order if level in kept] or [
            level for level in counts if level in kept
        ]
        exact_levels = find_exact_levels(levels, counts.keys() - kept)
        reference = None
        if context.drop_reference:
            reference = (levels if self.level_order else frequent)[0]
            levels.remove(reference)
        return CategoryEncoder(
            name, tuple(levels), pooled_count > 0, has_missing, reference, alias_pairs, exact_levels
        )

    def _select_levels(self, counts: dict[str, float], is_unpenalized: bool) -> list[str]:
        """Return the levels that get their own coefficient, the most frequent first."""
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        if is_unpenalized:
            if len(ranked) > MAX_LEVELS_UNPENALIZED:
                raise InputError(
                    f"Column {self.name!r} has {len(ranked):,} levels, but "
                    f"{format_parameter('alpha', 0)} fits at most {MAX_LEVELS_UNPENALIZED:,}. "
                    "Use a penalty, group the levels, or drop the column."
                )
            return ranked
        min_count = 0
        if len(ranked) > _MAX_UNPOOLED_LEVELS:
            min_count = MIN_LEVEL_ROWS
        elif sum(count < 2 for count in counts.values()) > _MAX_SINGLE_ROW_LEVELS:
            min_count = 2
        return [
            level
            for level in ranked[:MAX_LEVELS]
            if counts[level] >= MIN_LEVEL_ROWS
            or (counts[level] >= min_count and not _PERSONAL_LABEL.search(level))
        ]


def select_fitter(name: str, profile: ColumnProfile) -> AnyFitter | str:
    """Return the fitter for the column's inferred type, or the reason to drop the column."""
    kind, parse_format = infer_stored_type(name, profile).kind, None
    is_declared = kind != "string"
    if not is_declared and profile.distinct:
        inferred, parse_format = infer_sketch_type(name, profile, profile.distinct)
        kind = inferred.kind
    if kind == "empty":
        return "it is empty"
    if kind == "identifier":
        detail = " or a row number" if is_declared else ", different in nearly every row"
        return f"it is an identifier{detail}"
    dtype = profile.dtypes[0]
    if kind == "number":
        unit = CLOCK_UNIT if dtype == pl.Time else None
        return NumberFitter(name, parse_format or ParseFormat(kind, unit=unit))
    if kind == "date":
        time_zone = getattr(dtype, "time_zone", None) or ""
        return _DateFitter(name, parse_format or ParseFormat(kind, time_zone=time_zone))
    if kind == "text":
        return _TextFitter(name, ParseFormat(kind))
    is_one_dtype = len(profile.dtypes) == 1
    level_order = (
        tuple(dtype.categories.to_list()) if isinstance(dtype, pl.Enum) and is_one_dtype else ()
    )
    return CategoryFitter(name, ParseFormat("category"), None, is_declared, level_order)
