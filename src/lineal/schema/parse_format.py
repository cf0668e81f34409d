"""Parse a column of strings as numbers or dates.

Training infers the one format that fits all cells. Scoring applies that format, so that the value
of a cell does not depend on the other cells of its batch.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np
import polars as pl

from lineal.exceptions import format_parameter
from lineal.schema.categories import BOOLEAN_WORDS
from lineal.schema.cells import AmbiguousFormatError, ParseContext, StringColumn
from lineal.schema.dates import (
    DATE_ORDERS,
    FIRST_TWO_DIGIT_YEAR,
    get_first_year,
    parse_date_candidates,
    parse_numeric_dates,
)
from lineal.schema.numbers import CLOCK_UNIT, parse_clock_times
from lineal.schema.time_zones import convert_time_zone, infer_time_zone, parse_utc_offsets

_Candidates = dict[str, pl.Series]  # the distinct cells, by decimal separator or by date order
_NUMBER_WORDS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "-inf": -float("inf")}
_STRAY_UNIT = "has a unit that the other cells lack. Use one unit."
_MAX_CENTURY_GAP = 20  # years between two-digit years that continue across the window's ends


@dataclass(frozen=True)
class ParseFormat:
    """The format of a whole column, as found from a sample or in training."""

    kind: str  # number, date, category or text
    decimal_separator: str = ""  # "" if unknown, as is `date_order`
    date_order: str = ""
    unit: str | None = None  # "" if the cells have none, and None if unknown
    # The minimum, median and maximum of the nonzero absolute values. Only training sets them.
    magnitudes: tuple[float, float, float] | None = None
    time_zone: str | None = None  # as in `convert_time_zone`
    first_year: int = FIRST_TWO_DIGIT_YEAR
    aliases: tuple[tuple[str, str], ...] = ()  # (alias, level), of a category

    def parse(self, series: pl.Series, context: ParseContext) -> pl.Series:
        """Parse any batch of numbers or dates. A cell in another format is an error."""
        column = StringColumn(series, context)
        if self.kind == "date":
            return _apply_date_format(column, self)
        is_point = self.decimal_separator == "." and context.options.decimal != ","
        if is_point and context.separator != ";" and not context.options.missing:
            plain = series.cast(pl.Float64, strict=False)
            if plain.null_count() == series.null_count():
                return plain
        return _apply_number_format(column, self)


def parse_numbers(column: StringColumn) -> tuple[pl.Series, ParseFormat]:
    """Return the column as floats, and the format that is inferred from all of its cells."""
    candidates, units = _get_number_candidates(column, _NUMBER_WORDS)
    candidates = _select_best_formats(candidates)
    separator = next(iter(candidates))
    if len(candidates) == 1:
        column.context.decimal_separators.add(separator)
    elif (index := _find_ambiguous_cell(candidates)) is not None:
        separator = _resolve_decimal_separator(column, candidates, index)
    else:
        separator = ""
    numbers = candidates[separator or "."]
    _check_all_parsed(column, numbers, "a number")
    parse_format = ParseFormat("number", separator, unit=_get_common_unit(column, units, numbers))
    return column.broadcast_to_rows(numbers), parse_format


def _get_number_candidates(
    column: StringColumn, words: dict[str, float]
) -> tuple[_Candidates, pl.Series]:
    """Return the distinct cells' values by decimal separator, and their units."""
    cells = column.distinct["cell"].str.strip_chars().str.to_lowercase().str.strip_prefix("+")
    cells = cells.replace({"infinity": "inf", "-infinity": "-inf"})
    values = cells.replace_strict(words, default=None, return_dtype=pl.Float64)
    units = column.number_candidates["unit"]
    if cells.str.contains(":", literal=True).any():
        seconds = parse_clock_times(cells)
        values, units = values.fill_null(seconds), units.set(seconds.is_not_null(), CLOCK_UNIT)
    return {key: column.number_candidates[key].fill_null(values) for key in ".,"}, units


def _apply_number_format(column: StringColumn, expected: ParseFormat) -> pl.Series:
    minimum, median, maximum = expected.magnitudes or (0.0, 0.0, 0.0)
    is_boolean = expected.magnitudes is not None and maximum <= 1
    words = _NUMBER_WORDS | BOOLEAN_WORDS if is_boolean else _NUMBER_WORDS
    candidates, units = _get_number_candidates(column, words)
    numbers = _apply_decimal_separator(column, candidates, expected)
    if expected.unit is None:
        _get_common_unit(column, units, numbers)
    elif len(indices := (units != expected.unit).arg_true()):
        problem = f"is in another unit than {expected.unit!r}. Use one unit."
        raise column.make_error(indices[0], problem if expected.unit else _STRAY_UNIT)
    elif expected.unit == "%":
        _check_percent_signs(column, units, numbers, median)
    if expected.unit is None and maximum and (is_percent := units.eq_missing("%")).any():
        fractions = numbers / 100  # a spreadsheet stores 12% as 0.12
        fits, fraction_fits = (_is_in_range(x, minimum, maximum) for x in (numbers, fractions))
        is_fraction = (fraction_fits & ~fits) | ((fraction_fits == fits) & (median < 1))
        numbers = fractions.zip_with(is_percent & is_fraction, numbers)
    return column.broadcast_to_rows(numbers)


def _apply_decimal_separator(
    column: StringColumn, candidates: _Candidates, expected: ParseFormat
) -> pl.Series:
    """Return each distinct cell's value, decided by that cell, the file's dialect and training."""
    context, separator = column.context, expected.decimal_separator
    point, comma = candidates["."], candidates[","]
    dialect = {",": ".", ";": ","}.get(context.separator or "", "")
    # A file that is scored may have been saved in another locale, as its delimiter shows.
    is_other_locale = expected.magnitudes is not None and dialect not in ("", separator)
    if separator and not is_other_locale:
        separator = context.options.decimal or separator
        numbers = candidates[separator]
        if context.options.decimal or expected.magnitudes is None:
            numbers = numbers.fill_null(candidates[expected.decimal_separator])
        _check_all_parsed(column, numbers, f"a number with the decimal separator {separator!r}")
        return numbers
    numbers = point.fill_null(comma)
    _check_all_parsed(column, numbers, "a number")
    is_ambiguous = (point != comma).fill_null(False)
    if context.options.decimal or not is_ambiguous.any():
        return candidates[context.options.decimal or "."].fill_null(numbers)
    minimum, _, maximum = expected.magnitudes or (0.0, 0.0, 0.0)
    point_fits, comma_fits = (_is_in_range(x, minimum, maximum) for x in (point, comma))
    is_literal = column.distinct["cell"].str.contains("[.$£]")  # 1.234 or $1,234
    if context.separator != ";" and not context.is_frame and separator != ",":
        point_fits, comma_fits = point_fits | is_literal, comma_fits & ~is_literal
    is_undecided = is_ambiguous & (point_fits == comma_fits)
    default = separator or dialect
    has_default = (is_literal | bool(default)) & (not candidates[default or "."].has_nulls())
    if len(indices := (is_undecided & ~has_default).arg_true()):
        raise _make_separator_error(column, candidates, indices[0])
    is_comma = is_ambiguous & ((is_undecided & (default == ",")) | (comma_fits & ~point_fits))
    return comma.zip_with(is_comma, numbers)


def _is_in_range(values: pl.Series, minimum: float, maximum: float) -> pl.Series:
    """Return True for each value whose magnitude is within a factor of 10 of the training range."""
    return values.abs().is_between(minimum / 10, maximum * 10).fill_null(False)


def _resolve_decimal_separator(column: StringColumn, candidates: _Candidates, index: int) -> str:
    """Choose the separator when the distinct cell at `index`, such as 1.234, parses both ways."""
    context, cell = column.context, column.distinct["cell"][index]
    if context.options.decimal:
        return context.options.decimal
    is_comma_file, is_dollar_or_pound = context.separator == ",", "$" in cell or "£" in cell
    separators = context.decimal_separators
    suggests_point = context.separator != ";" and (is_comma_file or "." in cell)
    if not separators and (is_dollar_or_pound or suggests_point):
        separators = {"."}
    # A comma-separated file may mix decimal commas with a program's decimal points.
    is_contradicted = is_comma_file and separators == {","} and "," not in cell
    if separators == {"."} and not is_dollar_or_pound:
        # A writer of the decimal 1.200 writes 980.000, not 980; and money has two decimals.
        is_padded = column.compute_match_fraction(r"[0-9]\.[0-9]{2}0\b") > 0
        is_mixed = is_padded and column.compute_match_fraction(r"^\D*[0-9]{2,3}\D*$") > 0
        is_euro = "€" in cell and "." in cell and not context.decimal_separators
        is_contradicted = is_mixed or is_euro
    if context.is_final_pass and len(separators) == 1 and not is_contradicted:
        return next(iter(separators))
    raise _make_separator_error(column, candidates, index)


def _make_separator_error(column: StringColumn, candidates: _Candidates, index: int) -> Exception:
    hint = f"Pass {format_parameter('decimal', '.')} or {format_parameter('decimal', ',')}."
    if column.context.is_frame:
        hint = "Convert the column to numbers first."
    problem = f"may be {candidates['.'][index]:g} or {candidates[','][index]:g}. {hint}"
    return column.make_error(index, problem, AmbiguousFormatError)


def _get_common_unit(column: StringColumn, units: pl.Series, numbers: pl.Series) -> str:
    """Return the column's unit, or "" if it has none. Inconsistent units are an error."""
    indices = (units.is_first_distinct() & units.is_not_null()).arg_true()
    if indices.is_empty():
        return ""
    unit: str = units[indices[0]]
    if len(indices) > 1:
        raise column.make_error(indices[1], f"is in another unit than {unit!r}. Use one unit.")
    if unit == "%":
        _check_percent_signs(column, units, numbers)
    elif (units.is_null() & (numbers != 0)).sum() * 2 > len(units):
        raise column.make_error(indices[0], _STRAY_UNIT)
    return unit


def _check_percent_signs(
    column: StringColumn, units: pl.Series, numbers: pl.Series, trained_median: float = 0.0
) -> None:
    """Reject 0.15 among cells such as 12%: it may be 15%, as a spreadsheet stores it."""
    has_no_unit = units.is_null()
    median = trained_median or _compute_median_magnitude(numbers.filter(~has_no_unit))
    plain = numbers.filter(has_no_unit)
    if _compute_ratio(plain * 100, median) < _compute_ratio(plain, median):
        index = (has_no_unit & (numbers != 0)).arg_true()[0]
        problem = f"may be {numbers[index] * 100:g}%, as other cells have a percent sign."
        raise column.make_error(index, f"{problem} Write them all in one format.")


def _compute_median_magnitude(values: pl.Series) -> float:
    """Return the median nonzero absolute value, or 0 if there is none."""
    return cast(float, values.filter(values != 0).abs().median() or 0.0)


def _compute_ratio(values: pl.Series, reference: float) -> float:
    """Return the factor between the median magnitude and `reference`; infinity if either is 0."""
    median = _compute_median_magnitude(values) if reference else 0.0
    return max(median / reference, reference / median) if median else float("inf")


def parse_dates(column: StringColumn) -> tuple[pl.Series, ParseFormat]:
    """Return the column as datetimes, and the format that is inferred from all of its cells."""
    cells, first_year = column.distinct["cell"], get_first_year(column.cells.name)
    candidates = _select_best_formats(_get_date_candidates(cells, column.date_candidates))
    order = _infer_date_order(column, candidates)
    local, zones = candidates[order], parse_utc_offsets(cells)
    _check_all_parsed(column, local, "a date")
    if first_year == FIRST_TWO_DIGIT_YEAR:
        _check_century(column, local.dt.year())
    is_unknown = zones["name"].is_not_null() & zones["offset"].is_null()
    if is_unknown.any() and zones.drop_nulls("name").n_unique() > 1:
        problem = "has an unknown time zone. Write its UTC offset, such as +02:00."
        raise column.make_error(is_unknown.arg_true()[0], problem)
    zone = infer_time_zone(local, zones)
    datetimes = column.broadcast_to_rows(_apply_utc_offsets(local, zones, zone))
    return datetimes, ParseFormat("date", date_order=order, time_zone=zone, first_year=first_year)


def _apply_date_format(column: StringColumn, expected: ParseFormat) -> pl.Series:
    context, cells = column.context, column.distinct["cell"]
    candidates = _get_date_candidates(cells, parse_date_candidates(cells, expected.first_year))
    order = context.options.date_order or expected.date_order
    is_settled = order in ("dmy", "mdy")
    local = candidates[order] if order else candidates["ymd"].clear(len(cells))
    if local.has_nulls():
        # A cell that names its month has one reading, whatever the order of training.
        is_open = local.is_null() & (cells.str.contains(r"^[^:]*\p{L}{3}") | (not is_settled))
        others = {key: dates.set(~is_open, None) for key, dates in candidates.items()}
        if (index := _find_ambiguous_cell(others)) is not None:
            if context.is_frame or is_settled:
                raise _make_date_order_error(column, others, index)
            # Training saw no order of day and month, so the file's own is the only evidence.
            best = _select_best_formats(candidates)
            local = local.fill_null(best[_infer_date_order(column, best)])
        else:
            local = pl.select(pl.coalesce(local, *others.values())).to_series()
    _check_all_parsed(column, local, f"a date in the order {order}" if is_settled else "a date")
    datetimes = _apply_utc_offsets(local, parse_utc_offsets(cells), expected.time_zone)
    return column.broadcast_to_rows(datetimes)


def _apply_utc_offsets(local: pl.Series, zones: pl.DataFrame, time_zone: str | None) -> pl.Series:
    """Convert to `time_zone`, as `convert_time_zone` converts datetimes."""
    if time_zone == "":
        return local
    offsets = zones["offset"]
    if time_zone is None:
        offsets = offsets.set(zones["name"].is_not_null(), None)
    instants = convert_time_zone((local - offsets).dt.replace_time_zone("UTC"), time_zone)
    return instants.fill_null(convert_time_zone(local, time_zone))


def _get_date_candidates(cells: pl.Series, parsed: pl.DataFrame) -> _Candidates:
    """Complete each order with the cells that are the same in all: 2024-03-25, and numbers."""
    is_short_iso = cells.str.contains(r"^\s*\d\d-\d\d?-\d\d\b")
    common = parsed["ymd"].set(is_short_iso, None)
    if common.has_nulls():
        numbers = cells.str.strip_chars().str.replace(",", ".", literal=True)
        common = common.fill_null(parse_numeric_dates(numbers))
    return {order: parsed[order].fill_null(common) for order in DATE_ORDERS}


def _infer_date_order(column: StringColumn, candidates: _Candidates) -> str:
    """Choose among the best orders by the option, or else by the table's other columns."""
    context, order = column.context, next(iter(candidates))
    if len(candidates) == 1 and column.distinct["cell"].str.contains(r"^\s*\d+/\d+/").any():
        context.date_orders.add(order)
    if (index := _find_ambiguous_cell(candidates)) is None:
        return order
    table_orders = context.date_orders if len(context.date_orders) == 1 else ()
    for preferred in (context.options.date_order, *table_orders):
        if preferred in candidates:
            return preferred
    raise _make_date_order_error(column, candidates, index)


def _make_date_order_error(column: StringColumn, candidates: _Candidates, index: int) -> Exception:
    values = {order: x[index] for order, x in candidates.items() if x[index] is not None}
    dates = sorted({f"{value:%d %B %Y}" for value in values.values()})
    hint = f"Pass {' or '.join(format_parameter('date_order', order) for order in values)}."
    if column.context.is_frame:
        hint = "Convert the column to dates first."
    return column.make_error(index, f"may be {' or '.join(dates)}. {hint}", AmbiguousFormatError)


def _check_century(column: StringColumn, years: pl.Series) -> None:
    """Reject two-digit years that continue across the ends of the 100-year window."""
    is_short = ~column.distinct["cell"].str.contains(r"(^|[^.,0-9])[0-9]{4}|[.][0-9]{4}($| )")
    short_years = np.unique(years.filter(is_short).to_numpy())
    if len(short_years) < 2:
        return
    outer_gap = 100 - np.ptp(short_years)
    if outer_gap < 10 or outer_gap <= min(_MAX_CENTURY_GAP, np.diff(short_years).max()):
        problem = "may be in either century. Write the years with four digits."
        raise column.make_error((is_short & (years == short_years[-1])).arg_true()[0], problem)


def _select_best_formats(candidates: _Candidates) -> _Candidates:
    """Keep the formats that parse the most cells."""
    min_failures = min(values.null_count() for values in candidates.values())
    return {key: x for key, x in candidates.items() if x.null_count() == min_failures}


def _find_ambiguous_cell(candidates: _Candidates) -> int | None:
    """Return the index of a distinct cell on which two formats disagree."""
    for first, second in combinations(candidates.values(), 2):
        if len(indices := (first != second).arg_true()):
            return int(indices[0])
    return None


def _check_all_parsed(column: StringColumn, values: pl.Series, expected: str) -> None:
    if not values.has_nulls():
        return
    count = column.distinct["len"].filter(values.is_null()).sum()
    suffix = f" ({count:,} such cells)" if count > 1 else ""
    hint = (
        f"Correct it, declare it a missing value with the option {format_parameter('missing')}, "
        f"or set the column's type with the option {format_parameter('kinds')}."
    )
    if column.context.is_frame:
        hint = "Correct it, or replace it with None to make it a missing value."
    problem = f"is not {expected} like the rest{suffix}. {hint}"
    raise column.make_error(values.is_null().arg_true()[0], problem)
