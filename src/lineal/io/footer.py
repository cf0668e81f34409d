"""Removal of what is not data: blank columns, footnotes and total rows."""

import re
from itertools import takewhile

import numpy as np
import polars as pl

from lineal._utils.types import Mask
from lineal.exceptions import InMemoryRequiredError, format_parameter
from lineal.io.cell_kinds import classify_cells, is_missing, is_plain_number
from lineal.io.raw_table import RawTable
from lineal.schema.numbers import parse_number_candidates

_TOTAL_LABEL = r"(?i)^\s*((\S.* |sub-?)?totals?|totale|totaal|sum|summe|gesamt):?\s*$"
_FOOTNOTE = re.compile(
    r"(?i)[*†]+ ?\w|©|[_=]{3,}$|-{5,}$|(data )?(sources?|notes?|quelle|fuente|fonte) ?:"
    r"|\D+:$|(foot ?)?notes$|[(\[]?\d\d?([)\]] ?\D|\.? [^\W\d]{3})"
)
FOOTNOTE_LABEL = "Notes:"  # marks a row that a parser knows to start a footer
MAX_FOOTER_ROWS = 100
_MAX_INSPECTED_COLUMNS = 50


def trim_table(raw: RawTable, known_blank: list[str] | None = None, is_last: bool = True) -> None:
    """Remove what is not data from a whole file, or from one of its partitions, in place.

    For a partition, pass the columns that are blank in the file's first rows as `known_blank`. It
    cannot verify a total row, so it raises `InMemoryRequiredError` at a likely one.
    """
    if not all(_is_blank(raw.frame[name]) for name in known_blank or ()):
        raise InMemoryRequiredError(
            f"A column of {raw.path} has no name, and is empty in the first rows. Name it."
        )
    raw.frame = raw.frame.drop(
        find_blank_columns(raw.frame) if known_blank is None else known_blank
    )
    if raw.is_typed or raw.frame.width < 2 or raw.frame.height < 2:
        return
    if is_last:
        _skip_rows(raw, find_footnote_rows(raw.frame), "footnotes")
    total_rows, option = _find_total_rows(raw.frame), format_parameter("skip_footer")
    if known_blank is None:
        _skip_rows(raw, total_rows, "totals")
        label = str(raw.frame[-1, 0])
        if re.match(_TOTAL_LABEL, label) and (raw.frame[:, 0] == label).sum() == 1:
            raw.notes.append(f"The last row, {label!r}, is read as data. See the {option} option.")
    elif total_rows or (is_last and _has_likely_grand_total(raw.frame)):
        location = raw.describe_row(min(total_rows, default=raw.frame.height - 1))
        raise InMemoryRequiredError(
            f"There seem to be totals on {location} of {raw.path}, which cannot be verified in a "
            f"streamed file. Remove such rows, or use the {option} option."
        )


def _skip_rows(raw: RawTable, rows: list[int], description: str) -> None:
    if rows:
        describe_row, remaining = raw.describe_row, np.delete(np.arange(raw.frame.height), rows)
        others = f" and in {len(rows) - 1:,} more row(s)" if len(rows) > 1 else ""
        raw.notes.append(f"Skipped the {description} on {describe_row(rows[0])}{others}.")
        raw.frame = raw.frame[remaining]
        raw.describe_row = lambda row: describe_row(int(remaining[row]))


def find_blank_columns(frame: pl.DataFrame) -> list[str]:
    """Return the columns that have neither a name nor a value."""
    unnamed = [name for name in frame.columns if name.startswith("Unnamed: ")]
    if frame.width > 1 and frame.columns[-1] == str(frame.width - 1):
        unnamed.append(frame.columns[-1])
    return [name for name in unnamed if _is_blank(frame[name])]


def _is_blank(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return bool((column.str.strip_chars() == "").all())
    return column.null_count() == len(column)


def _to_string_rows(frame: pl.DataFrame) -> list[list[str]]:
    rows = frame[:, :_MAX_INSPECTED_COLUMNS].cast(pl.String).fill_null("").rows()
    return [[cell.strip() for cell in row] for row in rows]


def find_footnote_rows(frame: pl.DataFrame) -> list[int]:
    """Return the last rows, from a source, footnote or sentence on, if none of them is data."""
    rows, start = _to_string_rows(frame.tail(MAX_FOOTER_ROWS + 20)), frame.height
    count = sum(1 for _ in takewhile(_is_note, reversed(rows[1:])))
    body = [row for row in rows[: len(rows) - count] if any(row[1:])][-20:]
    if not count or not body:
        return []
    kinds = classify_cells(body)
    has_values = all(any(row) for row in kinds)
    has_value_key = all(row[0] for row in kinds)
    value_columns = {j for row in kinds for j, kind in enumerate(row) if kind and j}
    max_words = max(len(row[0].split()) for row in body)
    has_marked_keys = any(_FOOTNOTE.match(row[0]) for row in body)
    for distance, (first, *others) in enumerate(reversed(rows[-count:]), 1):
        is_marked = first.endswith(":") or (bool(_FOOTNOTE.match(first)) and not has_marked_keys)
        if any(others):
            is_first = is_marked and has_values
            is_text_row = not has_values and (frame.width < 3 or any(others[1:]))
            if is_text_row or any(classify_cells([[others[j - 1] for j in value_columns]])[0]):
                break
        else:
            word_count = len(first.split()) if first[:1].isalpha() else 0
            is_long = frame.width > 2 and word_count > 2 * max_words + 1
            is_words = has_value_key and word_count > 1 and not is_missing(first)
            is_first = is_marked or is_long or (is_words and not classify_cells([[first]])[0][0])
        if is_first:
            start = frame.height - distance
    return list(range(start, frame.height))


def _is_note(row: list[str]) -> bool:
    """Return True for one cell, or for text after a label such as "Source:" or a reference mark."""
    if not any(row[1:]):
        return True
    if _FOOTNOTE.match(row[0]):
        return 2 * sum(map(is_plain_number, row)) < len(row)
    return len(row[0]) <= 3 and not any(row[2:]) and not is_plain_number(row[1])


def _match_total_labels(frame: pl.DataFrame) -> list[pl.Series]:
    """Return, for each leading string column, the mask of cells such as "Total"."""
    return [s.str.contains(_TOTAL_LABEL) for s in frame[:, :3] if s.dtype == pl.String]


def _find_total_rows(frame: pl.DataFrame) -> list[int]:
    """Return the rows that are sums of others, and are labeled as totals or last and unlabeled."""
    is_candidate = np.zeros(frame.height, bool)
    for is_labeled in _match_total_labels(frame):
        is_candidate |= is_labeled.fill_null(False).to_numpy()
    last_row = _to_string_rows(frame.tail(1))[0]
    is_unlabeled = not (is_candidate[-1] or last_row[0] or any(c[:1].isalpha() for c in last_row))
    is_candidate[-1] |= is_unlabeled
    rows = np.flatnonzero(is_candidate)
    if not 0 < 2 * len(rows) < frame.height:
        return []
    sum_counts, number_counts = np.zeros((2, len(rows)), int)
    for column in frame[:, :_MAX_INSPECTED_COLUMNS]:
        cells = column.gather(rows).cast(pl.String)
        if (is_number := cells.str.contains(r"^\W*\w{0,3}\W*\d").fill_null(False)).any():
            is_text = column.dtype == pl.String
            parses = parse_number_candidates(column)[:, :2] if is_text else [column]
            number_counts += is_number.to_numpy()
            sum_counts += np.any([_is_sum(numbers, is_candidate) for numbers in parses], axis=0)
    min_counts = np.maximum(1 + (is_unlabeled & (rows == frame.height - 1)), number_counts // 3)
    is_total = sum_counts >= min_counts
    # Among many rows with such a label, a few will equal a sum by coincidence.
    return list(rows[is_total].tolist()) if 2 * is_total.sum() >= len(rows) else []


def _is_sum(numbers: pl.Series, is_candidate: Mask) -> Mask:
    """Return whether each candidate is the sum of the rows since the previous one, or of all."""
    values = numbers.cast(pl.Float64).fill_nan(None).fill_null(0).to_numpy()
    stated, data = values[is_candidate], np.where(is_candidate, 0, values)
    with np.errstate(all="ignore"):
        sums = [data.sum(), np.diff(data.cumsum()[is_candidate], prepend=0)]
        is_close = [abs(total / stated - 1) < 1e-3 for total in sums]
    return np.asarray(np.any(is_close, axis=0) & (np.count_nonzero(data) > 1))


def _has_likely_grand_total(frame: pl.DataFrame) -> bool:
    """Return True if only the last row has a total's label, or it has none and exceeds the rest."""
    if any(is_labeled[-1] and is_labeled.sum() == 1 for is_labeled in _match_total_labels(frame)):
        return True
    if frame[-1, 0] not in (None, "") or frame.height < 20:
        return False
    values = pl.all().cast(pl.Float64, strict=False)
    last, others = values.last().abs(), values.head(frame.height - 1)
    exceeds_others = (last > others.sum().abs()) & (last > others.abs().max())
    return sum(map(bool, frame.select(exceeds_others).row(0))) > 1
