"""Convert the columns of a file to their trained, requested or inferred types."""

import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError, RowError, format_parameter
from lineal.schema.categories import MIN_LEVEL_ROWS, as_labels, find_aliases, format_alias_note
from lineal.schema.cells import AmbiguousFormatError, ParseContext, RowDescriber, StringColumn
from lineal.schema.dates import parse_numeric_dates
from lineal.schema.inference import infer_series_type, infer_string_type, is_numeric_date
from lineal.schema.missing import find_missing_labels, mask_missing_values
from lineal.schema.numbers import CLOCK_UNIT
from lineal.schema.parse_format import ParseFormat, parse_dates, parse_numbers

_DATE_ORDER_NAMES = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}


@dataclass(frozen=True)
class ColumnInfo:
    """How one column of a file was parsed.

    Attributes
    ----------
    name : str
        The column's name.
    kind : str
        Its type: number, category, date, text, identifier, empty, other or unreadable.
    why : str
        The reason for that type.
    missing : int
        The number of missing values.
    """

    name: str
    kind: str
    why: str
    missing: int


class ParsedColumn(NamedTuple):
    series: pl.Series
    kind: str
    reason: str
    warning: str = ""  # that the inferred type is uncertain
    alias_note: str = ""  # which aliases were merged
    parse_format: ParseFormat | None = None  # of strings that are not plain numbers

    @property
    def info(self) -> ColumnInfo:
        return ColumnInfo(self.series.name, self.kind, self.reason, self.series.null_count())

    @property
    def notes(self) -> list[str]:
        return [note for note in (self.warning, self.alias_note) if note]


def parse_columns(
    columns: Sequence[tuple[pl.Series, RowDescriber]],
    context: ParseContext,
    *,
    kinds: Mapping[str, str],
    trained: Mapping[str, ParseFormat],
    strict_names: Container[str],
) -> list[ParsedColumn]:
    """Parse every column. An invalid one is "unreadable", or an error if in `strict_names`.

    Ambiguous columns wait for a second pass, when the others have shown the locale conventions.
    """
    parsed: dict[str, ParsedColumn] = {}
    for is_final_pass in (False, True):
        for series, describe_row in columns:
            if (name := series.name) in parsed:
                continue
            if series.dtype.is_float() and not context.is_typed:
                context.decimal_separators.add(".")
            located = replace(context, describe_row=describe_row, is_final_pass=is_final_pass)
            try:
                parsed[name] = parse_column(series, located, kinds.get(name), trained.get(name))
            except InputError as error:
                if isinstance(error, AmbiguousFormatError) and not is_final_pass:
                    continue
                if name in strict_names:
                    raise
                parsed[name] = ParsedColumn(series, "unreadable", str(error))
    return [parsed[series.name] for series, _ in columns]


def parse_column(
    series: pl.Series,
    context: ParseContext,
    kind: str | None = None,
    trained: ParseFormat | None = None,
) -> ParsedColumn:
    """Parse the column as in training, or else as `kind`, or else as its inferred type."""
    if series.dtype == pl.String and series.estimated_size() > limits.MAX_CELL_LENGTH:
        max_length = cast(int, series.str.len_chars().max() or 0)
        subject = f"characters in a cell of column {series.name!r}"
        limits.check_limit(limits.MAX_CELL_LENGTH, max_length, subject, "Shorten it.")
    if series.dtype.is_numeric():
        series = mask_missing_values(series, context.options.missing)
    if trained is not None:
        parsed = ParsedColumn(_parse_as(series, trained, context), trained.kind, "as in training")
    elif kind is not None:
        parsed = _parse_as_requested(series, kind, context)
    elif series.dtype == pl.String:
        parsed = _parse_strings(StringColumn(series, context))
    else:
        reason = f"stored as {series.dtype}" if context.is_typed else "numbers"
        parsed = _classify_values(series, context, reason)
    if parsed.series.dtype.is_float() and (is_infinite := parsed.series.is_infinite()).any():
        row = is_infinite.arg_true()[0]
        location = f"In column {series.name!r}, {context.describe_row(row)}"
        hint = f"Correct it, or treat it as missing with {format_parameter('missing', 'inf')}."
        raise RowError(f"{location}: the number is infinite. {hint}", row)
    return parsed


def _parse_as(series: pl.Series, expected: ParseFormat, context: ParseContext) -> pl.Series:
    """Parse in the format of training."""
    if expected.kind == "date" and not series.dtype.is_temporal():
        return _drop_midnight_times(expected.parse(as_labels(series), context))
    if series.dtype != pl.String:
        return series
    if expected.kind == "number":
        return mask_missing_values(expected.parse(series, context), context.options.missing)
    return StringColumn(series, context).labels


def _parse_as_requested(series: pl.Series, kind: str, context: ParseContext) -> ParsedColumn:
    """Parse to a dtype from which the encoder infers `kind` again."""
    parse_format = None
    if kind == "number":
        if series.dtype == pl.String:
            series, parse_format = _parse_number_strings(StringColumn(series, context))
        series = series.cast(pl.Float64)
    elif kind == "date":
        if not series.dtype.is_temporal():
            series, parse_format = parse_dates(StringColumn(as_labels(series), context))
            series = _drop_midnight_times(series)
    elif kind == "text" or series.dtype != pl.Enum:
        labels = StringColumn(as_labels(series), context).labels
        series = labels.str.split(" ") if kind == "text" else labels.cast(pl.Categorical)
    return ParsedColumn(series, kind, "as asked", parse_format=parse_format)


def _parse_strings(column: StringColumn) -> ParsedColumn:
    kind, reason, warning = infer_string_type(column)
    if kind == "boolean":  # stays as it is spelled, since a target's labels are printed
        return _merge_levels(column.labels, "", "")._replace(kind="number", reason=reason)
    if kind == "number":
        values, parse_format = _parse_number_strings(column)
        reason = "numbers"
        if parse_format and parse_format.unit == CLOCK_UNIT:
            values, reason = as_times(values), "times of day"
        elif parse_format:
            reason += ", decimal comma" if parse_format.decimal_separator == "," else ""
            reason += f", in {parse_format.unit}" if parse_format.unit else ""
    elif kind == "date":
        values, parse_format = parse_dates(column)
        values = _drop_midnight_times(values)
        reason = f"dates, {_DATE_ORDER_NAMES[parse_format.date_order]}"
        reason += f", in {parse_format.time_zone}" if parse_format.time_zone else ""
    elif kind == "category":
        return _merge_levels(column.labels, reason, warning)
    else:
        return ParsedColumn(column.labels, kind, reason, warning)
    has_unit = bool(parse_format and parse_format.unit)
    return _classify_values(values, column.context, reason, has_unit)._replace(
        parse_format=parse_format
    )


def as_times(seconds: pl.Series) -> pl.Series:
    """Convert seconds since midnight to times of day."""
    return (seconds * 1e9).round().cast(pl.Int64).cast(pl.Time)


def _classify_values(
    series: pl.Series, context: ParseContext, reason: str, has_unit: bool = False
) -> ParsedColumn:
    """Infer the type of values that are not strings, and narrow their dtype."""
    if series.dtype.is_float():
        series = series.fill_nan(None) if series.is_nan().any() else series
        if not context.is_typed and _is_integral(series):
            series = series.cast(pl.Int64)
    inferred = infer_series_type(series)
    if inferred.kind == "number" and not has_unit and is_numeric_date(series):
        dates = _drop_midnight_times(parse_numeric_dates(series))
        return ParsedColumn(dates, "date", "dates, written as numbers")
    return ParsedColumn(series, inferred.kind, inferred.reason or reason)


def _parse_number_strings(column: StringColumn) -> tuple[pl.Series, ParseFormat | None]:
    """Return the numbers, and their format unless they are plain."""
    missing_tokens = column.context.options.missing
    plain = None if missing_tokens else column.plain_numbers
    if plain is None:
        numbers, parse_format = parse_numbers(column)
        return mask_missing_values(numbers, missing_tokens), parse_format
    if plain.dtype.is_float() and not _is_integral(plain):
        column.context.decimal_separators.add(".")
    return plain, None


def _merge_levels(labels: pl.Series, reason: str, warning: str) -> ParsedColumn:
    """Replace each missing token with null, and each alias with its level."""
    counts: dict[str, float] = dict(labels.drop_nulls().alias("label").value_counts().iter_rows())
    replacements: dict[str, str | None] = dict.fromkeys(find_missing_labels(counts))
    counts = {label: count for label, count in counts.items() if label not in replacements}
    aliases = find_aliases(counts)
    for label in counts:
        if (level := unicodedata.normalize("NFC", aliases.get(label, label))) != label:
            replacements[label] = level
    labels = labels.replace(replacements) if replacements else labels
    reason += f"; {len(counts) - len(aliases):,} levels"
    frequent = {label for label, count in counts.items() if count >= MIN_LEVEL_ROWS}
    alias_note = format_alias_note(labels.name, aliases, frequent) if aliases else ""
    parse_format = ParseFormat(
        "category", aliases=tuple((x, y) for x, y in replacements.items() if y)
    )
    return ParsedColumn(labels, "category", reason, warning, alias_note, parse_format)


def _drop_midnight_times(datetimes: pl.Series) -> pl.Series:
    if getattr(datetimes.dtype, "time_zone", None):
        return datetimes
    return datetimes.dt.date() if (datetimes.dt.truncate("1d") == datetimes).all() else datetimes


def _is_integral(numbers: pl.Series) -> bool:
    """Return True if every float is an exact integer. Testing the head first rejects cheaply."""
    return all(((x.floor() == x) & (x.abs() < 2**53)).all() for x in (numbers.head(50), numbers))
