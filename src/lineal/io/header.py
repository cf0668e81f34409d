"""Header detection: where the table starts among a file's first rows, and its column names.

Every format uses one rule. The body, the later half of those rows, shows what a data row looks
like: its width, and which columns hold numbers or dates. Above the first such row, the header is
the first row that spans the table in the last block of rows that do. What precedes it is a
preamble, and what follows it are captions, such as units or the text of survey questions.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from lineal._utils import limits
from lineal.exceptions import InputError, format_parameter
from lineal.io.captions import is_caption, join_group_names
from lineal.io.cell_kinds import (
    YEAR_PATTERN,
    Row,
    classify_cells,
    find_typed_columns,
    is_missing,
    is_plain_number,
    is_units,
)
from lineal.io.raw_table import ReadRequest
from lineal.schema.categories import get_label_key
from lineal.schema.frames import match_columns

HEAD_ROWS = 100  # the rows that header detection reads, after any comments
_MAX_CAPTION_ROWS = 12
_YEAR_STEPS = (-10, -5, -1, 1, 5, 10)  # between the years that name exactly two columns


class HeaderInfo(NamedTuple):
    first_data_row: int
    names: list[str]
    notes: list[str]


def find_header(rows: Sequence[Row], request: ReadRequest, is_ragged: bool = True) -> HeaderInfo:
    """Find the header, if any, below titles and blank rows. Unless `is_ragged`, rows are padded."""
    rows = [[cell.strip() for cell in row] for row in rows]
    nonblank = [i for i, row in enumerate(rows) if any(row)]
    if not nonblank:
        raise InputError("It is empty.")
    body = _select_body([rows[i] for i in nonblank])
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    hint = f"Check the {format_parameter('separator')} option."
    limits.check_limit(limits.MAX_COLUMNS, width, "columns", hint)
    start, notes = nonblank[0], list[str]()
    is_start_given = request.options.skip_rows is not None
    if is_ragged:
        _name_index_column(rows, nonblank[:2] if is_start_given else nonblank, body, notes)
    if not is_start_given:
        start = _skip_preamble(rows, nonblank, body, request.expected_columns)
    later_indices = [i for i in nonblank if i > start]
    later_rows = [rows[i] for i in later_indices]
    has_header = request.options.header
    if has_header is None:
        has_header = bool(_count_matches(rows[start], request.expected_columns))
        has_header = has_header or _is_header(rows[start], later_rows)
    if titles := [_preview(rows[i]) for i in nonblank if i < start]:
        notes.append(f"Skipped {len(titles)} row(s) above the table, from {titles[0]!r}.")
    if not has_header:
        option = format_parameter("header")
        notes.append(f"No header: columns are named by position, from 0. See the {option} option.")
        return HeaderInfo(start, [str(j) for j in range(max(width, len(rows[start])))], notes)
    names, first_data_row = list(rows[start]), start + 1
    for count, i in enumerate(later_indices[:_MAX_CAPTION_ROWS] if width > 1 else (), 1):
        below = [row for row in later_rows[count:] if len(row) == width]
        if not below or not is_caption(rows[i], names, below, body, count):
            break
        notes.append(f"Skipped the units or captions below the header: {_preview(rows[i])!r}.")
        names, first_data_row = join_group_names(names, rows[i]), i + 1
    return HeaderInfo(first_data_row, _deduplicate_names(names, notes), notes)


def _preview(row: Row) -> str:
    return " ".join(filter(None, row))[:60]


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


def _count_matches(row: Row, expected_columns: Sequence[str]) -> int:
    return len(match_columns([name for name in expected_columns if not is_plain_number(name)], row))


def _select_body(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the later half of the rows, not counting a long preamble or footer of prose."""
    numeric = [row for row in rows if _count_filled(row) > 1 and any(map(is_plain_number, row))]
    if len(numeric) > 2:
        width = Counter(map(len, numeric)).most_common(1)[0][0]
        indices = [i for i, row in enumerate(rows) if len(row) == width and row in numeric]
        if 2 * len(indices) > indices[-1] - indices[0] and len(indices) > 2:
            others = [*rows[: indices[0]], *rows[indices[-1] + 1 :]]
            if sum(_count_filled(row) >= max(width, 3) for row in others) <= len(indices):
                rows = rows[indices[0] : indices[-1] + 1]
    return rows[len(rows) // 2 :]


def _name_index_column(
    rows: list[list[str]], nonblank: list[int], body: Sequence[Row], notes: list[str]
) -> None:
    """Add an empty name to a header that lacks one for its row names, as R's does.

    Modifies `rows`, and appends to `notes`.
    """
    width = len(body[0])
    for i, following in pairwise(nonblank):
        if len(rows[i]) == width - 1 and len(rows[following]) == width:
            later_rows = [row for row in rows[following:] if len(row) == width]
            labels = [row[0] for row in later_rows]
            numbers = [str(number) for number in range(len(labels) + 1)]
            is_index = len(labels) > 1 and labels in (numbers[:-1], numbers[1:])
            if width > 2 and len(set(labels)) == len(labels) > 1 and not is_index:
                name_kinds, first_kinds = classify_cells([rows[i], later_rows[0]])
                is_data = any(first_kinds[1:]) or _has_repeats(later_rows)
                is_label = not first_kinds[0] or labels[0].isdecimal()
                is_index = is_data and is_label and not any(name_kinds)
            is_comment = rows[i][0].startswith("#") or rows[i][0].endswith(":")
            if is_index and not is_comment and any(row[-1] for row in later_rows):
                rows[i].insert(0, "")
                notes.append("The header lacks one name, so the first column is read as row names.")
                return


def _has_repeats(rows: Sequence[Row]) -> bool:
    """Return True if the first row shares a cell with another, as a header does not."""
    return any(cell and cell == row[j] for row in rows[1:] for j, cell in enumerate(rows[0]))


def _skip_preamble(
    rows: Sequence[Row], nonblank: list[int], body: Sequence[Row], expected_columns: Sequence[str]
) -> int:
    """Return the index of the header, or of the first data row if there is none."""
    width = len(body[0])
    start = _find_table_start(rows, nonblank, body, width)
    indices = [i for i in nonblank if i >= start]
    if width == 1 or len(indices) < 3 or sum(map(is_plain_number, rows[indices[1]])) > width // 2:
        return start  # the common case: data follows at once
    columns = {j for row in body for j, cell in enumerate(row) if cell}
    if not (typed := find_typed_columns(body)):
        return start

    def is_above_data(i: int) -> bool:
        row = rows[i]
        if len(row) != width or row[0].endswith(":"):
            return True
        cells = [row[j] for j in typed if not is_missing(row[j])]
        if len(typed) > 1 and sum(map(is_plain_number, cells)) > 1:
            return False
        return not cells or not all(classify_cells([cells])[0])

    above = list(takewhile(is_above_data, indices[1:]))
    headers = [
        i for i in above if len(rows[i]) == width and _is_full_header(rows[i], columns, body)
    ]
    headers = [i for i in headers if not any(is_missing(rows[i][j]) for j in typed if j)]
    match_counts = {i: _count_matches(rows[i], expected_columns) for i in [start, *headers]}
    if any(match_counts.values()):
        return max(match_counts, key=match_counts.__getitem__)
    is_double_spaced = nonblank[-1] - nonblank[-2] > 1
    for i in reversed(headers):
        previous = rows[nonblank[nonblank.index(i) - 1] if is_double_spaced else i - 1]
        is_block_start = _count_filled(previous) <= 1 or previous[0].endswith(":")
        # Units have no name for the first column, and must not replace the names above them.
        if is_block_start and not is_missing(rows[i][min(columns)]) and not is_units(rows[i]):
            return i
    return start


def _find_table_start(
    rows: Sequence[Row], nonblank: list[int], body: Sequence[Row], width: int
) -> int:
    """Return the index of the table's first row. The rows above it are narrower, and not data."""
    columns = {j for row in body for j, cell in enumerate(row) if cell}
    for i, following in pairwise(nonblank):
        row, filled = rows[i], [cell for cell in rows[i] if cell]
        is_narrow = len(filled) < len(columns)
        if len(row) != width:
            is_comment = row[0].startswith("#") or row[0].endswith(":")
            is_short = len(filled) <= 2 or 2 * len(filled) <= len(columns)
            is_title = is_comment or (is_narrow and is_short)
            if not is_title and len(rows[following]) != len(row):
                candidates = [rows[k] for k in nonblank if k >= following]
                first = next((other for other in candidates if len(other) == width), [])
                is_title = _is_full_header(first, columns, body) and not is_units(first)
        elif not is_narrow or is_plain_number(filled[0]):
            is_title = False
        elif len(filled) > 1:  # possibly the names of groups of columns
            candidates = [rows[k] for k in nonblank if k >= following][:12]
            # If it names the first column and they do not, it is the upper row of the header.
            candidates = [other for other in candidates if other[0] or not row[0]]
            has_distinct_names = len(set(filled)) == len(filled) >= len(set(rows[following]))
            if has_distinct_names and _is_full_header(row, columns, body):
                candidates = []  # it lacks only the first name, and the next row repeats a cell
            is_title = any(_is_full_header(other, columns, body) for other in candidates)
        else:  # possibly a title that is padded with empty cells
            is_title = bool(row[min(columns)]) or _is_full_header(rows[following], columns, body)
            is_title = is_title and not any(row[0] and row[0] == other[0] for other in body)
        if not is_title:
            return i
    return nonblank[0] if len(nonblank) > 2 or len(rows[nonblank[0]]) >= width else nonblank[-1]


def _is_full_header(row: Row, columns: set[int], body: Sequence[Row]) -> bool:
    """Return True if `row` has a word for each of `columns` but the first, and `body` a value."""
    filled = {j for j, cell in enumerate(row) if cell}
    if not columns - {0} <= filled:
        return False
    if any(classify_cells([row])[0]) and not _has_year_names(row, body):
        return False
    return any(classify_cells(body[-1:])[0])


def _has_year_names(row: Row, rows: Sequence[Row]) -> bool:
    """Return True if the numbers in `row` are evenly spaced years, unlike those of later `rows`."""
    numbers = {j: cell for j, cell in enumerate(row) if is_plain_number(cell)}
    if len(numbers) < 2 or not all(re.fullmatch(YEAR_PATTERN, cell) for cell in numbers.values()):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(numbers.values())}
    later = [other[j] for other in rows[-5:] for j in numbers if j < len(other)]
    if len(numbers) == 2 and (
        steps.isdisjoint(_YEAR_STEPS) or any(re.fullmatch(YEAR_PATTERN, x) for x in later)
    ):
        return False  # any two numbers are evenly spaced, so they need more evidence
    return (
        len(steps) == 1
        and steps != {0}
        and not all(re.fullmatch(YEAR_PATTERN + "|", x) for x in later)
    )


def _is_header(first: Row, rows: Sequence[Row]) -> bool:
    """Return True if `first` differs from the later `rows` as names differ from values."""
    rows = [row for row in rows if len(row) == len(first)]
    if _has_year_names(first, rows):
        return True
    first_kinds, *row_kinds = classify_cells([first, *rows[:20]])
    if not rows:
        return not any(first_kinds)
    # The numeric and date columns, by what the first row has in them.
    word_columns: list[int] = []
    number_columns: list[int] = []
    # The other columns: those where the first cell recurs, and those where only others do.
    recurring_count = unique_count = 0
    for j, cell in enumerate(first):
        if is_missing(cell):
            continue
        kinds = [row_kinds[i][j] for i, row in enumerate(rows[:20]) if not is_missing(row[j])]
        if 2 * kinds.count("") < len(kinds):
            is_period = first_kinds[j] == "date" and "date" not in kinds  # Jan-24 above amounts
            (number_columns if first_kinds[j] and not is_period else word_columns).append(j)
        elif get_label_key(cell) in (labels := [get_label_key(row[j]) for row in rows]):
            recurring_count += 1
        elif 2 * len(set(labels)) < len(labels):
            unique_count += 1
    if not number_columns:
        return bool(word_columns) or recurring_count <= unique_count
    # Consecutive integers can be names: pandas' 0, 1, 2, or years.
    numbers = [first[j] for j in number_columns]
    run = [int(cell) for cell in numbers if cell.isdecimal() and len(cell) < 9]
    if len(run) == len(numbers) > 1 and run == list(range(run[0], run[0] + len(run))):
        recurs = recurring_count or any(numbers == [row[j] for j in number_columns] for row in rows)
        are_integers = all(row[j].isdecimal() for row in rows for j in number_columns)
        if word_columns or (not recurs and (len(run) > 3 or not are_integers)):
            return True
    if len(word_columns) >= len(number_columns) or not word_columns:
        return bool(word_columns)
    raise InputError(
        f"The first row has both words, such as {first[word_columns[0]][:60]!r}, and numbers, such "
        f"as {numbers[0]!r}, above numeric columns. Specify whether it is a header with the "
        f"{format_parameter('header')} option, or skip lines above the table with "
        f"{format_parameter('skip_rows')}."
    )


def _deduplicate_names(names: list[str], notes: list[str]) -> list[str]:
    """Name the unnamed columns and number the duplicates, as pandas does. Appends to `notes`."""
    names = [re.sub(r"\s*[\r\n]+\s*", " ", n) or f"Unnamed: {j}" for j, n in enumerate(names)]
    original_names, counts = set(names), Counter[str]()
    for j, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while (renamed := f"{name}.{counts[name] - 1}") in original_names:
                counts[name] += 1
            names[j] = renamed
            notes.append(f"More than one column is named {name!r}: a later one is now {renamed!r}.")
    return names
