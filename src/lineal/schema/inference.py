"""Type inference: whether a column holds numbers, dates, categories, text or identifiers.

`infer_string_type` decides for strings, and `infer_stored_type` for every other dtype. File
reading and the encoder both use these two, on a whole column or on the profile of its partitions.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.exceptions import InputError, format_parameter
from lineal.schema.categories import as_labels, is_true_or_false
from lineal.schema.cells import ParseContext, StringColumn, is_parsed
from lineal.schema.dates import parse_numeric_dates
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.missing import NUMERIC_MISSING_TOKENS
from lineal.schema.numbers import parse_clock_times
from lineal.schema.parse_format import ParseFormat, parse_dates, parse_numbers
from lineal.schema.profile import ColumnProfile, DistinctSketch, is_all_digits

# Scripts written without spaces give one token per character.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+"
# The same in the syntax of `re`, whose \w lacks combining marks, for counting a sample's words.
_HAN = "\u3040-\u30ff\u3400-\u9fff"
_PYTHON_WORD = re.compile(rf"[{_HAN}]|(?:(?![{_HAN}])[\w\u0300-\u036f\u0900-\u0eff])+")
_MULTIWORD = re.compile(r"\S\s+\S|[\u3400-\u9fff]")
# Letters before a cell's first digit that a number or a date may have.
_VALUE_PREFIX = re.compile(
    r"(?i)\W*(?:[a-z]{0,2}[^\w\s.#/:-]|usd|eur|gbp|chf|jpy|cad|aud|inr|sek|nok|dkk|pln|rs|kr|zł|kč|q"
    r"|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\D*)?\W*\d"
)
_DATE_CELL = r"[0-9][-/., 年년]|[-/ ][0-9]{2}|[0-9]([A-Za-z]{3}|[TtQq])[0-9]|^[Qq][0-9]{5}"
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha|dt|dob)(?![a-z]))|[a-z]Date")
_QUANTITY_NAME = re.compile(r"\w (to|by|per|at|on|in|of|since|until|from|before|after) \w")
_POSTAL_NAME = re.compile(
    r"(.* )?(zip|zip ?code|zip ?5|postal|post(al)? ?code|pin ?code|plz|postleitzahl|code postal)"
)
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|(row|record|serial|s|sl|sr|case|customer|account|order|invoice"
    r"|patient|user|member|passenger|employee|ticket|policy) ?(id|no|nr|num|number)"
)
_INDEX_NAME = re.compile(r"|idx|unnamed( \d+)?|row|row ?names?|index level \d+")
_AMBIGUOUS_INDEX_NAME = re.compile(r"index|rows|no|nr|obs")  # a measurement may have these names
_MAX_TIME_SLOTS = 24  # recurring times of day that are levels of a category
# A column of more than twice this many rows is first tested for words on a sample of this size,
# which avoids grouping all of its cells. No benchmark sets it.
_WORD_TEST_ROWS = 2_000
_MAX_REMARKS = 5  # distinct non-numbers, such as "refused" or "<5", in a column of numbers


class InferredType(NamedTuple):
    kind: (
        str  # number, boolean, date, category, text, identifier, empty, string (undecided) or other
    )
    reason: str = ""
    warning: str = ""  # for the user, if the choice is uncertain


_EMPTY = InferredType("empty", "no values")
_LABEL_REASONS = {"text": "several words a cell", "identifier": "different in nearly every row"}


def infer_stored_type(name: str, profile: ColumnProfile) -> InferredType:
    """Infer the type from the dtypes. The kind "string" is left to `infer_string_type`."""
    if not profile.non_null_count:
        return _EMPTY
    kinds = set(map(_get_dtype_kind, profile.dtypes))
    if kinds == {"string", "category"}:
        return InferredType("category")
    if len(kinds) > 1:
        dtypes = " in some partitions and ".join(map(str, profile.dtypes))
        raise InputError(f"Column {name!r} holds {dtypes} in others. Give it one type.")
    if kinds == {"number"} and _is_postal_name(name):
        if (
            profile.distinct
            and profile.is_all_digits
            and max(map(len, profile.distinct.values)) > 2
        ):
            return InferredType("category", "postal codes")
    elif all(dtype.is_integer() for dtype in profile.dtypes) and _is_row_identifier(name, profile):
        return InferredType("identifier", "named as one, and different in every row")
    return InferredType(kinds.pop())


def infer_series_type(series: pl.Series) -> InferredType:
    """Apply `infer_stored_type` to a column in memory."""
    profile = ColumnProfile.from_series(series, count_distinct=_is_code_candidate(series))
    return infer_stored_type(series.name, profile)


def _get_dtype_kind(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration, pl.Time):
        return "number"
    if dtype.is_temporal():
        return "date"
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    if dtype == pl.String:
        return "string"
    return "text" if dtype == pl.List(pl.String) else "other"


def infer_string_type(column: StringColumn) -> InferredType:
    """Infer the type of a column of strings in memory."""
    is_typed = column.context.is_typed
    if is_typed and is_all_digits(column.cells):
        inferred = InferredType("category")  # digits that are stored as strings are codes
    elif not is_typed and column.plain_numbers is not None:
        inferred = InferredType("number")
    else:
        inferred = infer_cell_type(column)
    if inferred.kind != "category":
        return inferred
    distinct = column.labels.drop_nulls().unique()
    if distinct.is_empty():
        return _EMPTY
    if len(distinct) < 100 and is_true_or_false(distinct.to_list()):
        return InferredType("boolean", "true or false")
    kind = infer_label_kind(column.labels, len(distinct))
    reason = _LABEL_REASONS.get(kind, "stored as text" if is_typed else inferred.reason)
    return InferredType(kind, reason, inferred.warning)


def infer_sketch_type(
    name: str, profile: ColumnProfile, sketch: DistinctSketch
) -> tuple[InferredType, ParseFormat | None]:
    """Infer the type and the format of a frame's strings from their `sketch`."""
    sample, rows = sketch.sample(name)
    if len(sketch.values) < 100 and is_true_or_false(sketch.values.tolist()):
        return InferredType("number"), ParseFormat("number", magnitudes=(1.0, 1.0, 1.0))
    inferred = InferredType("category")
    if not profile.is_all_digits and _may_hold_values(sketch):
        context = ParseContext(is_typed=True, is_frame=True, get_table_row=rows.item)
        inferred = infer_cell_type(column := StringColumn(sample, context))
        if inferred.kind != "category":
            return inferred, (parse_numbers if inferred.kind == "number" else parse_dates)(column)[
                1
            ]
    return InferredType(infer_label_kind(sample, sketch.count, profile.non_null_count)), None


def _may_hold_values(sketch: DistinctSketch) -> bool:
    """Return False if too few cells start like a number or a date for the parsers to matter."""
    is_value = np.array([_VALUE_PREFIX.match(cell) is not None for cell in sketch.values])
    is_label = np.array(
        [x.strip(" -–—*._").lower() not in NUMERIC_MISSING_TOKENS for x in sketch.values]
    )
    return bool(
        is_value.sum() > 20 or sketch.counts[is_value].sum() > 0.3 * sketch.counts[is_label].sum()
    )


def infer_cell_type(column: StringColumn) -> InferredType:
    """Infer whether the cells parse as numbers or dates. If neither, the kind is "category"."""
    if len(column.cells) > 2 * _WORD_TEST_ROWS:
        present = column.cells.drop_nulls()
        step = len(present) // _WORD_TEST_ROWS + 1
        sample = StringColumn(present.gather_every(step), column.context)
        if sample.distinct.height and _is_words(sample):
            return InferredType("category", "words")
    cells = column.distinct["cell"].str.strip_chars()
    if cells.is_empty() or _is_words(column):
        return InferredType("category", "words")
    if column.compute_match_fraction(r"^\s*[0-9]+\s*$") >= 0.9:
        lengths = cells.str.len_bytes()
        if cells.str.contains("^0[0-9]+$").any() and not (lengths == 1).any():
            return InferredType("category", "codes with leading zeros")
        if (lengths > 19).all():
            return InferredType("category", "codes too long to be numbers")
    is_number = is_parsed(column.number_candidates.drop("unit"))
    max_units = 3 if len(cells) > 20 else 1
    if len(column.unit_indices) <= max_units and _is_mostly_parsed(column, is_number):
        return InferredType("number")
    if column.compute_match_fraction(":") > 0.3:
        is_time_slot = len(cells) <= min(_MAX_TIME_SLOTS, column.cells.count() / 2)
        if not is_time_slot and _is_mostly_parsed(column, parse_clock_times(cells).is_not_null()):
            return InferredType("number")
    if column.compute_match_fraction(_DATE_CELL) > 0.3:
        is_date = is_parsed(column.date_candidates) | parse_numeric_dates(cells).is_not_null()
        if _is_mostly_parsed(column, is_date):
            return InferredType("date")
    warning = ""
    if 2 * is_number.sum() > len(cells) > 12 and not is_number.all():
        problem = (
            f"and {(~is_number).sum() - 1:,} other value(s) are not numbers, so the column is read "
            "as categorical. If it is numeric, correct them or declare them missing values with "
            f"the option {format_parameter('missing')}."
        )
        warning = str(column.make_error((~is_number).arg_true()[0], problem))
    return InferredType("category", "not all numbers or dates", warning)


def _is_words(column: StringColumn) -> bool:
    """Return True if few rows have digits, unless many distinct numbers mix with a few words."""
    has_digit = column.distinct["cell"].str.contains(r"\d")
    has_only_remarks = has_digit.sum() > 20 and (~has_digit).sum() <= _MAX_REMARKS
    return column.compute_match_fraction(r"\d") < 0.3 and not has_only_remarks


def _is_mostly_parsed(column: StringColumn, is_valid: pl.Series) -> bool:
    """Return True if the invalid cells are typos among values, and not levels such as "3+"."""
    counts = column.distinct["len"]
    valid, invalid = counts.filter(is_valid), counts.filter(~is_valid)
    if invalid.is_empty() or (invalid.sum() == 1 and valid.sum() >= 3):
        return True
    if len(valid) <= 12 and invalid.sum() > 2 * len(invalid):
        return False
    return invalid.sum() * 9 <= valid.sum() or (len(valid) > 20 and len(invalid) <= _MAX_REMARKS)


def infer_label_kind(labels: pl.Series, distinct_count: int, row_count: int = 0) -> str:
    """Return "category", "text" or "identifier". `labels` may be a sample of `row_count` rows."""
    name, row_count = split_name_words(labels.name), row_count or labels.count()
    is_unique = distinct_count >= 0.9 * row_count
    if distinct_count >= row_count >= 3 and _IDENTIFIER_NAME.fullmatch(name):
        return "identifier"
    if distinct_count < 10 and not (is_unique and row_count > 1):
        return "category"
    present = np.flatnonzero(labels.is_not_null().to_numpy())
    cells = as_labels(labels.gather(present[:: len(present) // 1000 + 1])).to_list()
    sample = [cell[:500].lower() for cell in cells]
    is_varied = distinct_count > 0.5 * row_count or distinct_count > 1000
    if 2 * sum(_MULTIWORD.search(cell) is not None for cell in sample) > len(sample):
        tokens = _PYTHON_WORD.findall(" ".join(sample))
        mean_length = len(tokens) / len(sample)
        if mean_length >= 6 and (is_varied or distinct_count > 50):
            return "text"
        is_name = is_unique and re.search(r"\b(name|title|address)\b", name)
        if is_varied and not is_name and (mean_length >= 4 or len(set(tokens)) < len(tokens) / 4):
            return "text"
    return "identifier" if is_unique and row_count >= 20 else "category"


def tokenize(series: pl.Series) -> pl.Series:
    """Return each cell as a list of lowercase words."""
    check_polars_threads(f"Reading column {series.name!r} as text")
    return as_labels(series).str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)


def split_name_words(name: str) -> str:
    """Return a column name as lowercase words: PassengerId and passenger_id are "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_identifier_candidate(series: pl.Series) -> bool:
    """Return True for integers that are named like an identifier or a row number."""
    name = split_name_words(series.name) if series.dtype.is_integer() else "other"
    return any(x.fullmatch(name) for x in (_IDENTIFIER_NAME, _INDEX_NAME, _AMBIGUOUS_INDEX_NAME))


def _is_postal_name(name: str) -> bool:
    words = split_name_words(name)
    return bool(_POSTAL_NAME.fullmatch(words)) and not _QUANTITY_NAME.search(words)


def _is_code_candidate(series: pl.Series) -> bool:
    is_number = series.dtype.is_integer() or series.dtype.is_float()
    return is_identifier_candidate(series) or (is_number and _is_postal_name(series.name))


def needs_distinct_values(series: pl.Series) -> bool:
    """Return True if inferring the column's type takes a profile with its distinct values."""
    return series.dtype == pl.String or _is_code_candidate(series)


def is_integer_identifier(series: pl.Series) -> bool:
    """Return True if both the name and the values say that the integers only number the rows."""
    return is_identifier_candidate(series) and infer_series_type(series).kind == "identifier"


def _is_row_identifier(name: str, profile: ColumnProfile) -> bool:
    distinct, row_count = profile.distinct, profile.non_null_count
    if distinct is None or row_count < 3 or distinct.count < 0.95 * row_count:
        return False
    words = split_name_words(name)
    values = distinct.values[distinct.rows.argsort()].astype(float)
    if _AMBIGUOUS_INDEX_NAME.fullmatch(words) and (np.diff(values) < 0).any():
        return bool(np.ptp(values) < 1.5 * row_count)
    return bool(np.ptp(values) < 10 * row_count or _IDENTIFIER_NAME.fullmatch(words))


def is_numeric_date(series: pl.Series) -> bool:
    """Return True if the name says that these numbers are dates, and every one is a valid date.

    An amount can pass for a serial date, so a name such as spend_to_date admits only 20240325.
    """
    if not series.dtype.is_numeric() or not _DATE_NAME.search(series.name):
        return False
    words = split_name_words(series.name)
    is_quantity = words == "dt" or (_QUANTITY_NAME.search(words) and not words.startswith("date"))
    if is_quantity and (series < 1e6).any():
        return False
    return parse_numeric_dates(series).null_count() == series.null_count()


def infer_parse_format(
    sample: pl.Series, kind: str, context: ParseContext, trained: ParseFormat | None = None
) -> ParseFormat:
    """Return the format of a sample of numbers or dates, which is `trained` if there is one."""
    column = StringColumn(as_labels(sample), context)
    if trained is None:
        return (parse_numbers if kind == "number" else parse_dates)(column)[1]
    if kind == "date" and trained.date_order not in ("dmy", "mdy") and column.distinct.height:
        return replace(trained, date_order=parse_dates(column)[1].date_order)
    return trained
