"""Parse formatted dates and times."""

import re
from datetime import date

import polars as pl

from lineal.schema.patterns import extract_groups

DATE_ORDERS = ("ymd", "dmy", "mdy")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_CELL = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?<separator>[-/. ] ?)"
    rf"(?:(?<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., ] ?)?(?<c>[0-9]{{1,4}})"
    r"(?:(?:[t:]|,? | at )(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r" ?(?<meridiem>[ap]m)? ?(?:z|utc|[a-z]{2,3}t)?"
    r"(?:[-+][0-9]{2}:?(?:[0-9]{2})?)?)?$"
)
_REWRITES = {
    r"\s{2,}": " ",
    rf"^([0-9]{{1,2}})({_MONTH})([0-9]{{4}}|[0-9]{{2}})\b": "$1-$2-$3",  # SAS and Stata
    r"^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})": "$1-$2-$3 $4:$5:$6",
    r"^([0-9]{4})[年년] ?([0-9]+)[月월] ?([0-9]+)[日일]": "$1-$2-$3",
    r"^[a-z]{3} ([a-z]{3} [0-9]+) ([0-9]+:.+) ([0-9]{4})$": "$1 $3 $2",  # C and Java
    r"^([a-z]{3})-([0-9]{2})$": "1-$1-$2",  # a spreadsheet's month, Jan-24
    r"^q([1-4])[-/ ]?([0-9]{4})$": "${2}q$1",
    **{rf"^([0-9]{{4}})[-/ ]?q{q + 1}$": f"$1-{3 * q + 1}-1" for q in range(4)},
}
FIRST_TWO_DIGIT_YEAR = 1940  # 40 is 1940, and 39 is 2039
_BIRTH_NAME = re.compile(r"(?i)birth|geburt|naissance|nacimiento|(?<![a-z])(dob|born)(?![a-z])")


def get_first_year(name: str) -> int:
    """Return the earliest year that two digits denote in the column `name`. Births are past."""
    return date.today().year - 99 if _BIRTH_NAME.search(name) else FIRST_TWO_DIGIT_YEAR


def parse_numeric_dates(numbers: pl.Series) -> pl.Series:
    """Return the datetimes of numbers such as 20240325, or of a spreadsheet's serial dates."""
    code = pl.first().cast(pl.Float64, strict=False)
    millis = pl.when(code.is_between(1e4, 8e4)).then((code - 25_569) * 86_400e3)  # from 1970
    digits = pl.when(code.is_between(19e6, 21e6) & (code % 1 == 0)).then(code).cast(pl.Int64)
    datetimes = pl.coalesce(
        digits.cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False),
        (millis.round().cast(pl.Int64) * 1000).cast(pl.Datetime("us")),
    )
    return numbers.to_frame().select(datetimes.alias(numbers.name)).to_series()


def parse_date_candidates(cells: pl.Series, first_year: int = FIRST_TWO_DIGIT_YEAR) -> pl.DataFrame:
    """Return each cell's datetime in each of `DATE_ORDERS`, or null where it does not parse.

    The time is local: a UTC offset is ignored. Two-digit years start at `first_year`.
    """
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    groups = extract_groups(text, _CELL, _REWRITES)
    a, b, c, separator = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("separator")
    a_is_name, b_is_name = a.str.contains("^[a-z]"), b.str.contains("^[a-z]")
    is_year_first, is_dotted = a.str.contains("^[0-9]{4}$"), separator.str.starts_with(".")
    # 1.2.10 is a version, and 10 11 12 is three numbers.
    is_short_year = (c.str.len_bytes() == 2) & (
        separator.is_in(["/", "-"]) | a_is_name | b_is_name | (is_dotted & (b.str.len_bytes() == 2))
    )
    is_year_last = ((c.str.len_bytes() == 4) | is_short_year) & ~is_year_first

    clock = pl.col("hour", "minute", "second")
    groups = groups.with_columns(clock.str.replace(",", ".").cast(pl.Float64).fill_null(0))
    hour, meridiem = pl.col("hour"), pl.col("meridiem")
    base_hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12)
    hour = pl.when(hour < 24).then(base_hour + 12 * meridiem.eq_missing("pm"))
    micros = (((hour * 60 + pl.col("minute")) * 60 + pl.col("second")) * 1e6).round()

    def build_datetime(is_valid: pl.Expr, year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        year = year.cast(pl.Int32, strict=False)
        year = pl.when(year < 100).then(first_year + (year - first_year) % 100).otherwise(year)
        month = month.str.head(3).replace({m.lower(): str(i + 1) for i, m in enumerate(MONTHS)})
        iso = pl.when(is_valid).then(pl.concat_str(year, month, day, separator="-"))
        return iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False) + pl.col("time")

    first = pl.lit("1")
    has_no_day = b.is_null() & (a_is_name | separator.is_in(["/", "-"]))
    is_short_iso = is_short_year & (a.str.len_bytes() == 2) & (separator == "-") & ~b_is_name
    ymd = pl.coalesce(
        build_datetime(is_year_first & (c.str.len_bytes() <= 2), a, b, c),
        build_datetime(has_no_day & is_year_first & (c.str.len_bytes() == 2), a, c, first),
        build_datetime(has_no_day & (c.str.len_bytes() == 4), c, a, first),
        build_datetime(is_short_iso, a, b, c),
    )
    dmy = build_datetime(is_year_last, c, b, a)
    mdy = build_datetime(is_year_last & ~b_is_name & (a_is_name | ~is_dotted), c, a, b)
    groups = groups.with_columns(time=micros.cast(pl.Int64).cast(pl.Duration("us")))
    return groups.lazy().select(ymd=ymd, dmy=dmy, mdy=mdy).collect()
