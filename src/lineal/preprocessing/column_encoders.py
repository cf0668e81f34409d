"""The fitted encoders of single columns: one frozen record per column type."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from lineal._utils.types import Array, Floats
from lineal.exceptions import InputError, RowError, warn_data
from lineal.preprocessing.serialization import is_distinct
from lineal.preprocessing.tfidf import TextEncoder
from lineal.schema.categories import (
    as_labels,
    factorize,
    get_label_key,
    normalize_label,
    parse_boolean,
)
from lineal.schema.cells import ParseContext, StringColumn, describe_frame_row
from lineal.schema.dates import DATE_ORDERS, FIRST_TWO_DIGIT_YEAR
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.missing import MISSING_TOKENS
from lineal.schema.parse_format import ParseFormat, parse_numbers
from lineal.schema.time_zones import convert_time_zone, is_time_zone

SECONDS_PER_YEAR = 365.25 * 86_400
NO_FEATURE, UNSEEN, MISSING = -1, -2, -3  # the codes of rows that set no one-hot column
CALENDAR_FIELDS = {"month": range(1, 13), "weekday": range(1, 8), "hour": range(24)}
MISSING_CALENDAR_VALUE = 24
# Up to this many rows, one lookup per row beats the fixed cost of factorizing. It serves the
# scoring of single rows; no benchmark sets it.
_MAX_ROW_LOOKUPS = 200
_CLOCK_LABEL = re.compile(r"0?(\d\d?:\d\d)(?::00)?")  # 08:30:00 is 8:30
_UNKNOWN_NUMBER_FORMAT = ParseFormat("number")


@dataclass(frozen=True)
class NumberEncoder:
    """Parses a column of numbers, and describes its values in training."""

    KIND: ClassVar[str] = "number"
    name: Annotated[str, "name"]
    fill_value: Annotated[float, "fill_value"]
    has_missing: Annotated[bool, "has_missing"]
    low: Annotated[float, "low"]  # the range in training
    high: Annotated[float, "high"]
    # The minimum, 5th percentile and median of the nonzero absolute values.
    magnitudes: Annotated[tuple[float, float, float], "magnitudes"]
    # A time or a counter, which outgrows its range.
    is_time_like: Annotated[bool, "is_time_like"] = False
    # The format of the strings in training, as in ParseFormat.
    decimal_separator: Annotated[str, "decimal_separator"] = ""
    unit: Annotated[str | None, "unit"] = None
    quantiles: Annotated[tuple[float, ...], "quantiles"] = ()  # at 0, 1/32, ..., 1, if known

    @cached_property
    def parse_format(self) -> ParseFormat:
        magnitudes = self.magnitudes[0], self.magnitudes[2], max(abs(self.low), abs(self.high))
        return ParseFormat("number", self.decimal_separator, unit=self.unit, magnitudes=magnitudes)

    def with_format(self, parse_format: ParseFormat) -> "NumberEncoder":
        separator, unit = parse_format.decimal_separator, parse_format.unit
        return replace(self, decimal_separator=separator, unit=unit)

    def is_valid(self) -> bool:
        is_known_separator = self.decimal_separator in ("", ".", ",")
        is_ordered = self.low <= self.high and _is_sorted(self.quantiles)
        return is_known_separator and is_ordered and min(self.magnitudes) >= 0

    def parse(self, series: pl.Series) -> Floats:
        return as_floats(series, self.parse_format)


@dataclass(frozen=True)
class CategoryEncoder:
    """Maps the labels of a category to codes. An unseen level counts as infrequent, if any is.

    The infrequent levels are not stored, since they may be personal data.
    """

    KIND: ClassVar[str] = "category"
    parse_format: ClassVar[ParseFormat] = ParseFormat("category")
    name: Annotated[str, "name"]
    levels: Annotated[tuple[str, ...], "levels"]
    has_infrequent: Annotated[bool, "has_infrequent"] = False
    has_missing: Annotated[bool, "has_missing"] = False
    reference: Annotated[str | None, "reference"] = None
    aliases: Annotated[tuple[tuple[str, str], ...], "aliases"] = ()  # (alias, level)
    # Levels that a label in another letter case does not match, since an infrequent level would.
    exact_levels: Annotated[tuple[str, ...], "exact_levels"] = ()

    def is_valid(self) -> bool:
        levels = [*self.levels, *{self.reference} - {None}]
        aliases, targets = [alias for alias, _ in self.aliases], {x for _, x in self.aliases}
        return is_distinct(levels + aliases) and targets <= set(levels)

    @cached_property
    def label_codes(self) -> dict[str, int]:
        """The one-hot column of each stored label; NO_FEATURE for the reference."""
        codes = {level: code for code, level in enumerate(self.levels)}
        if self.reference is not None:
            codes[self.reference] = NO_FEATURE
        return codes | {alias: codes[level] for alias, level in self.aliases}

    @cached_property
    def _fuzzy_codes(self) -> dict[str, int]:
        codes: dict[str, int] = {}
        for label, code in self.label_codes.items():
            key = _get_fuzzy_key(label)
            codes[key] = code if codes.get(key, code) == code else UNSEEN
        return codes | dict.fromkeys(map(_get_fuzzy_key, self.exact_levels), UNSEEN)

    @cached_property
    def _boolean_codes(self) -> dict[float | None, int]:
        """The codes of 1 and 0, if every level is a spelling of one of them."""
        codes = {parse_boolean(label): code for label, code in self.label_codes.items()}
        is_boolean = codes.keys() == {0, 1} and len(set(self.label_codes.values())) == 2
        return codes if is_boolean else {}

    def _get_code(self, label: str | None) -> int:
        if label is None:
            return MISSING
        if label in self.label_codes or (label := normalize_label(label)) in self.label_codes:
            return self.label_codes[label]
        if label.lower() in MISSING_TOKENS:
            return MISSING
        default = self._boolean_codes.get(parse_boolean(label), UNSEEN)
        return self._fuzzy_codes.get(_get_fuzzy_key(label), default)

    def get_codes(self, series: pl.Series) -> Array:
        """Return each row's one-hot column, or NO_FEATURE, UNSEEN or MISSING."""
        if len(series) <= _MAX_ROW_LOOKUPS and not series.dtype.is_float():
            return np.array([self._get_code(x) for x in as_labels(series).to_list()], np.int32)
        labels, indices = factorize(series)
        known = self.label_codes
        codes = [known[x] if x in known else self._get_code(x) for x in labels]
        return np.array(codes, np.int32).take(indices)


@dataclass(frozen=True)
class DateEncoder:
    """Parses a column of dates, and describes its values in training.

    `months` (1 to 12), `weekdays` (Monday is 1) and `hours` get one-hot columns by default.
    """

    KIND: ClassVar[str] = "date"
    name: Annotated[str, "name"]
    origin: Annotated[float, "origin"]  # seconds since 1970 in UTC, as are `low` and `high`
    has_missing: Annotated[bool, "has_missing"]
    low: Annotated[float, "low"]
    high: Annotated[float, "high"]
    months: Annotated[tuple[int, ...], "months"] = ()
    weekdays: Annotated[tuple[int, ...], "weekdays"] = ()
    hours: Annotated[tuple[int, ...], "hours"] = ()
    # Of day, month and year, if the column held strings.
    date_order: Annotated[str, "date_order"] = ""
    # Of the calendar fields: "" if training was naive, and None if it converted every zone to UTC.
    time_zone: Annotated[str | None, "time_zone"] = None
    first_year: Annotated[int, "first_year"] = FIRST_TWO_DIGIT_YEAR  # that two digits denote
    quantiles: Annotated[tuple[float, ...], "quantiles"] = ()  # at 0, 1/32, ..., 1, if known

    @property
    def parse_format(self) -> ParseFormat:
        return ParseFormat(
            "date", date_order=self.date_order, time_zone=self.time_zone, first_year=self.first_year
        )

    def with_format(self, parse_format: ParseFormat) -> "DateEncoder":
        return replace(self, date_order=parse_format.date_order)

    @property
    def calendar_levels(self) -> dict[str, tuple[int, ...]]:
        return {"month": self.months, "weekday": self.weekdays, "hour": self.hours}

    def is_valid(self) -> bool:
        is_ordered = self.low <= self.high and _is_sorted(self.quantiles)
        is_known_zone = not self.time_zone or is_time_zone(self.time_zone)
        is_known_format = self.date_order in ("", *DATE_ORDERS) and 0 < self.first_year < 9_900
        return (
            is_ordered
            and is_known_zone
            and is_known_format
            and all(
                is_distinct(levels) and set(levels).issubset(CALENDAR_FIELDS[field])
                for field, levels in self.calendar_levels.items()
            )
        )

    def parse_datetimes(self, series: pl.Series) -> pl.Series:
        if self.time_zone == "" and (zone := getattr(series.dtype, "time_zone", None)):
            warn_data(
                f"Column {self.name!r} has the time zone {zone}, but had none in training. Its "
                "local times are used."
            )
        return as_datetimes(series, self.parse_format)

    def parse(self, series: pl.Series) -> Floats:
        return as_seconds(self.parse_datetimes(series))


ColumnEncoder = NumberEncoder | CategoryEncoder | DateEncoder | TextEncoder


def _is_sorted(values: tuple[float, ...]) -> bool:
    return list(values) == sorted(values)


def find_exact_levels(stored: Iterable[str], infrequent: Iterable[str]) -> tuple[str, ...]:
    """Return the `stored` labels that an `infrequent` one would otherwise be read as."""
    keys = set(map(_get_fuzzy_key, infrequent))
    return tuple(label for label in stored if _get_fuzzy_key(label) in keys) if keys else ()


def _get_fuzzy_key(label: str) -> str:
    """Return a key that 007 shares with 7, as a spreadsheet saves it, and 7.0, as pandas does."""
    digits = (key := get_label_key(label)).removesuffix(".0")
    if clock := _CLOCK_LABEL.fullmatch(key):
        return clock[1]
    return digits.lstrip("0") or "0" if digits.isdecimal() else key


def as_floats(
    series: pl.Series, parse_format: ParseFormat = _UNKNOWN_NUMBER_FORMAT, start: int = 0
) -> Floats:
    """Convert to floats, with NaN if missing. Durations and times become seconds.

    `start` is the index of the first row in the whole table, for error messages.
    """
    if (dtype := series.dtype) != pl.Float64:
        if dtype in (pl.Duration, pl.Time):
            series = series.cast(pl.Duration("us")).to_physical() / 1e6
        elif dtype.is_temporal():
            raise InputError(f"Column {series.name!r} holds dates, but held numbers in training.")
        elif dtype == pl.Decimal:  # a direct cast is not correctly rounded
            series = series.cast(pl.String)
        elif not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            series = _parse_strings(series, parse_format, start)
        series = series.cast(pl.Float64)
    values: Floats = series.to_numpy()
    if (is_infinite := np.isinf(values)).any():
        row = start + int(is_infinite.argmax())
        message = f"Column {series.name!r} contains infinity at {describe_frame_row(row)}."
        raise RowError(f"{message} Correct it, or leave the cell empty.", row)
    return values


def as_datetimes(series: pl.Series, parse_format: ParseFormat, start: int = 0) -> pl.Series:
    """Convert to datetimes in microseconds, in the time zone of `parse_format`."""
    check_polars_threads(f"Encoding the dates of column {series.name!r}")
    if series.dtype not in (pl.Date, pl.Datetime):
        return _parse_strings(series, parse_format, start).cast(
            pl.Datetime("us", parse_format.time_zone or None)
        )
    return convert_time_zone(series, parse_format.time_zone)


def _parse_strings(series: pl.Series, parse_format: ParseFormat, start: int) -> pl.Series:
    context = ParseContext(is_frame=True, get_table_row=lambda index: start + index)
    if parse_format is _UNKNOWN_NUMBER_FORMAT:
        return parse_numbers(StringColumn(as_labels(series), context))[0]
    return parse_format.parse(as_labels(series), context)


def as_seconds(datetimes: pl.Series) -> Floats:
    return np.asarray(datetimes.to_physical().to_numpy() / 1e6)


def get_calendar_field(datetimes: pl.Series, field: str) -> Array:
    """Return each row's month, weekday or hour, or MISSING_CALENDAR_VALUE."""
    accessor = datetimes.dt
    get_values = {"month": accessor.month, "weekday": accessor.weekday, "hour": accessor.hour}
    return np.asarray(get_values[field]().fill_null(MISSING_CALENDAR_VALUE).to_numpy())
