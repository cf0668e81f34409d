"""SQL that parses a cell of any type as `predict` does, or gives NULL.

The databases share no type test, date function or regular expression, so a cell is parsed from its
text. `define` names a subexpression as a column of its own.
"""

import math
import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lineal.export.expression import Imputed
from lineal.export.spellings import get_unseen_code, map_spellings
from lineal.export.sql_syntax import as_double, make_case, make_if, make_in, quote_name, to_literal
from lineal.preprocessing.column_encoders import CategoryEncoder, DateEncoder, NumberEncoder
from lineal.schema.categories import BOOLEAN_WORDS
from lineal.schema.missing import NUMERIC_MISSING_TOKENS, parse_missing_numbers
from lineal.schema.numbers import CLOCK_UNIT

Define = Callable[[str], str]
_DIGITS = string.digits
_WHITESPACE = " \t\n\r\xa0"


class Timestamp(NamedTuple):
    local_seconds: str  # since 1970, as written
    utc_offset: str  # in seconds; NULL if none is written
    is_missing: str  # 1 or 0


def get_cell(name: str) -> str:
    # SQLite reads a bare quoted name that matches no column as a string.
    return f"t.{quote_name(name)}"


def _read_text(name: str) -> str:
    return f"trim(CAST({get_cell(name)} AS TEXT))"


def _is_missing(text: str, missing_tokens: Sequence[str]) -> str:
    """Test a cell of a numeric or date column, in which dashes or dots are missing values too."""
    tests = [
        f"COALESCE(ltrim({text}, '-–—*._'), '') = ''",
        make_in(f"lower({text})", sorted(NUMERIC_MISSING_TOKENS - {""})),
    ]
    if missing_tokens:
        tests.append(make_in(text, missing_tokens))
    if codes := [x for x in parse_missing_numbers(missing_tokens) if math.isfinite(x)]:
        tests.append(make_if(_is_number(text), make_in(as_double(text), codes)))
    return " OR ".join(tests)


def _is_number(text: str) -> str:
    """SQLite would cast '1,200' to 1 and '10-20' to 10."""
    rest = f"upper({text}) || ';'"
    for old, new in (("E-", "e"), ("E+", "e"), ("E", "e"), ("..", "?"), ("ee", "?"), ("e;", "?")):
        rest = f"replace({rest}, '{old}', '{new}')"
    for characters in ("+-", _DIGITS, ".", _DIGITS, "e", _DIGITS):
        rest = f"ltrim({rest}, '{characters}')"
    has_digit = f"substr(ltrim({text}, '+-.'), 1, 1) NOT IN ('', 'e', 'E')"
    return f"{rest} = ';' AND {has_digit} AND substr({text}, 2, 1) NOT IN ('+', '-')"


def _is_stored_as_text(cell: str) -> str:
    """SQLite sorts numbers before all text. The others give a literal the type of the column."""
    literal = f"CAST(COALESCE(NULLIF({cell}, {cell}), '00') AS TEXT)"
    return f"{literal} = '00' AND COALESCE({cell}, {cell}) > ' 0'"


def parse_raw(name: str) -> str:
    return make_if(_is_number(_read_text(name)), as_double(get_cell(name)))


def parse_number(column: NumberEncoder, missing_tokens: Sequence[str]) -> Imputed:
    text, cell = _read_text(column.name), get_cell(column.name)
    is_missing = _is_missing(text, missing_tokens)
    cases = [(is_missing, to_literal(column.fill_value))]
    # PostgreSQL casts no boolean or time to a float, and SQLite prints only 15 digits of a float.
    if column.unit == CLOCK_UNIT:
        cases.append((_is_clock_time(text), _parse_clock_time(text)))
        cell = text
    elif {column.low, column.high, column.magnitudes[0]} <= {0, 1}:
        for value in (0, 1):
            words = [word for word in BOOLEAN_WORDS if BOOLEAN_WORDS[word] == value]
            cases.append((make_in(f"lower({text})", words), str(value)))
        cell = text
    elif column.decimal_separator == ",":
        with_point = f"replace({text}, ',', '.')"
        number = make_if(
            f"{text} NOT LIKE '%.%' AND {_is_number(with_point)}", as_double(with_point)
        )
        cases.append((_is_stored_as_text(cell), number))
    cases.append((_is_number(text), as_double(cell)))
    return Imputed(make_case("", cases), as_double(make_if(is_missing, 1, 0)))


def parse_category(column: CategoryEncoder, missing_tokens: Sequence[str], define: Define) -> str:
    """Match the cell's folded text, after the spellings for which that would be wrong."""
    spellings, unseen = map_spellings(column, missing_tokens), get_unseen_code(column)
    codes = {label: code for label, code in spellings.items() if label == label.strip(_WHITESPACE)}
    padded_cases = [
        (to_literal(label), code)
        for label, code in spellings.items()
        if codes.setdefault(label.strip(_WHITESPACE), code) != code
    ]
    # A key stands for the cells that are not known labels, so a variant's code takes precedence.
    known = {*column.label_codes, *missing_tokens}
    labels = sorted(codes, key=lambda label: (label not in known, codes[label] == unseen))
    # Databases lowercase non-ASCII letters in different ways.
    folded = {_fold_label(label): codes[label] for label in labels if label.isascii()}
    exact_cases = [
        (to_literal(label), code)
        for label, code in codes.items()
        if not label.isascii() or folded[_fold_label(label)] != code
    ]
    cases = [(to_literal(key), code) for key, code in sorted(folded.items()) if code != unseen]
    cell = f"CAST({get_cell(column.name)} AS TEXT)"
    text = define(f"COALESCE(trim({cell}, '{_WHITESPACE}'), '')")
    key = define(_fold_text(define(f"replace(lower({text}), '  ', ' ')")))
    code = make_case(text, exact_cases, make_case(key, cases, unseen))
    return define(make_case(define(cell), padded_cases, code))


def _fold_label(label: str) -> str:
    """Return the key that the query computes for an ASCII label."""
    key = label.lower().replace("  ", " ")
    if match := re.fullmatch(r"0*([0-9]+)(\.0)?|(?s:(.*[a-z])\.)", key):
        return match[1] or match[3]
    return key


def _fold_text(text: str) -> str:
    """Drop an integer's leading zeros and ".0", or the period after a word."""
    is_integer = f"ltrim({text}, '{_DIGITS}') IN ('', '.0') AND {text} NOT IN ('', '.0')"
    digits = f"COALESCE(NULLIF(replace(ltrim({text}, '0'), '.0', ''), ''), '0')"
    ending = f"ltrim(substr({text}, length({text}) - 1), '{string.ascii_lowercase}')"
    has_period = f"{ending} = '.' AND {text} <> '.'"
    return make_case("", [(is_integer, digits), (has_period, f"rtrim({text}, '.')")], text)


def parse_date(column: DateEncoder, missing_tokens: Sequence[str], define: Define) -> Timestamp:
    """All three databases print a timestamp as 2024-01-31 09:30:00, and any zone as an offset."""
    cell = define(_read_text(column.name))
    text = define(f"lower({cell})")
    zone = define(f"ltrim(substr({text}, 11), ' t:.{_DIGITS}')")
    clock = define(f"rtrim(substr(substr({text}, 1, length({text}) - length({zone})), 12))")
    offset = define(f"replace({zone}, ':', '')")
    has_offset = f"length({offset}) IN (3, 5, 7) AND ltrim({offset}, '+-{_DIGITS}') = ''"
    is_parsable = define(
        f"{text} LIKE '____-__-__%' AND ltrim(substr({text}, 1, 10), '-{_DIGITS}') = '' "
        f"AND ({clock} = '' OR {_is_clock_time(clock)}) "
        f"AND ({zone} IN ('', 'z', 'utc') OR {has_offset})"
    )
    year, month, day = (
        define(make_if(is_parsable, _parse_digits(text, start, length)))
        for start, length in ((1, 4), (6, 2), (9, 2))
    )

    def count_days(months: str) -> str:
        """Count to the start of a month, from March of year 0 so that leap days come last."""
        y = define(f"floor(({months}) / 12)")
        leap_days = f"floor({y} / 4) - floor({y} / 100) + floor({y} / 400)"
        return define(f"365 * {y} + {leap_days} + floor((153 * ({months} - 12 * {y}) + 2) / 5)")

    start, stop = (count_days(f"12 * {year} + {month} - {shift}") for shift in (3, 2))
    is_valid = f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {stop} - {start}"
    time_of_day = make_if(f"{clock} = ''", 0, _parse_clock_time(clock))
    seconds = make_if(is_valid, f"({start} + {day} - 719469) * 86400 + {time_of_day}")
    fields = (f"{_parse_digits(offset, 2 + 2 * i, 2)} * {60 ** (2 - i)}" for i in range(3))
    signed = make_if(f"{zone} LIKE '-%'", -1, 1) + f" * ({' + '.join(fields)})"
    utc_offset = make_case("", [(has_offset, signed), (f"{zone} <> ''", 0)])
    is_missing = as_double(make_if(_is_missing(cell, missing_tokens), 1, 0))
    return Timestamp(define(seconds), define(utc_offset), define(is_missing))


def _parse_digits(text: str, start: int, length: int) -> str:
    return as_double(f"'0' || substr({text}, {start}, {length})")


def _is_clock_time(text: str) -> str:
    has_shape = " OR ".join(
        f"{text} LIKE '{x}'" for x in ("_:__", "__:__", "__:__:__", "__:__:__.%")
    )
    return f"({has_shape}) AND ltrim({text}, ':.{_DIGITS}') = ''"


def _parse_clock_time(text: str) -> str:
    """Return the seconds since midnight, or NULL if a field is out of range."""
    padded = make_if(f"{text} LIKE '_:%'", f"'0' || {text}", text)
    hour, minute, second = (_parse_digits(padded, *span) for span in ((1, 2), (4, 2), (7, 12)))
    is_valid = f"{hour} < 24 AND {minute} < 60 AND {second} < 60"
    return make_if(is_valid, f"{hour} * 3600 + {minute} * 60 + {second}")
