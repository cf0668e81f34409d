"""Parse formatted numbers: 1,234.5 and 1.234,5, $12, $3M, 40%, (3), 7 kg."""

import polars as pl

from lineal.schema.patterns import extract_groups

_MONEY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|Rs\.?|kr\.?|zł|Kč)"
_UNIT = r"%|°[CF]?|[kmμ]?g|[kcm]m|m[23l]?|lbs?|kWh?|mph| [\p{L}°][\p{L}/23.]{0,11}"
_DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?"
_CELL = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<currency>{_MONEY})? ?(?<inner>[-(])?(?<digits>{_DIGITS})"
    rf"(?<minus>-)?(?: ?(?<unit>{_MONEY}|{_UNIT}))?(?<close>\))?$"
)
_CLOCK = (
    r"(?i)^(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?:(?<meridiem>[ap])\.?m\.?)?$"
)
CLOCK_UNIT = "hh:mm"  # of a time of day, whose value is in seconds
_SUFFIX_EXPONENTS = {"[kK]": 3, "[mM]{1,2}": 6, "[bB]n?": 9}
_REWRITES = {
    r"([0-9])[.,]-+($| )": "$1$2",  # 12,- is an integer amount, not a negative one
    rf"^({_MONEY}) *-$|^- *({_MONEY})$": "${1}0$2",  # zero in accounting format
    rf"^([-(]?{_MONEY}) {{2,}}": "$1",
    **{rf"^(-?{_MONEY} ?[0-9.,]+) ?{x}$": f"${{1}}e{n}" for x, n in _SUFFIX_EXPONENTS.items()},
}


def parse_number_candidates(cells: pl.Series) -> pl.DataFrame:
    """Return each cell's value with a decimal point ("."), with a comma (","), and its "unit".

    A value is null where the cell does not parse with that decimal separator.
    """
    text = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    groups = extract_groups(text.str.strip_chars(), _CELL, _REWRITES)
    has_bracket = pl.col("open").is_not_null() | pl.col("inner").eq_missing("(")
    minus = pl.any_horizontal(pl.col("sign", "inner", "minus").eq_missing("-"))
    is_balanced = has_bracket == pl.col("close").is_not_null()
    sign = pl.when(is_balanced).then(1 - 2.0 * (has_bracket | minus))

    def parse_value(decimal: str, thousands: str) -> pl.Expr:
        grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+"
        lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
        pattern = rf"^(?:{grouped}{lakhs}|[0-9]*)(?:[{decimal}][0-9]*)?(?:[eE].*)?$"
        digits = pl.col("digits")
        plain = digits.str.replace_many([thousands, "'", " ", decimal], ["", "", "", "."])
        number = pl.when(digits.str.contains(pattern)).then(plain.cast(pl.Float64, strict=False))
        return (number * sign).alias(decimal)

    unit = pl.coalesce("unit", "currency").str.strip_chars()
    singular = unit.str.replace(r"^(\p{L}{2,})s$", "$1")  # 1 year, 2 years
    return groups.select(parse_value(".", ","), parse_value(",", "."), singular.alias("unit"))


def parse_clock_times(cells: pl.Series) -> pl.Series:
    """Return the seconds since midnight of cells such as 14:05 and 2:05 pm, or null."""
    groups = cells.str.strip_chars().str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second = (pl.col(x).cast(pl.Float64) for x in ("hour", "minute", "second"))
    is_pm = pl.col("meridiem").str.to_lowercase() == "p"
    hour = pl.coalesce(hour % 12 + 12 * is_pm, hour)
    return groups.select(hour * 3600 + minute * 60 + second.fill_null(0)).to_series()


def parse_plain_numbers(cells: pl.Series) -> pl.Series | None:
    """Return the column as numbers if a cast parses all of it unambiguously: the fast path."""
    if cells.head(20).cast(pl.Float64, strict=False).null_count() == min(20, len(cells)):
        return None
    numbers = cells.cast(pl.Int64, strict=False)
    if numbers.null_count() > cells.null_count():
        numbers = cells.cast(pl.Float64, strict=False)
    if not cells.filter(numbers.is_null()).is_in(["", "NA", "?", "N/A", "null", "NULL"]).all():
        return None
    if cells.str.contains(r"^(?:0[0-9]+|[0-9]{19,})$").any():
        return None
    if numbers.dtype.is_integer():
        return numbers
    dotted = cells.filter(cells.str.contains(".", literal=True))
    may_be_thousands = dotted.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    return None if len(dotted) and may_be_thousands.all() else numbers
