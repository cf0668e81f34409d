"""Rows between the header and the data: units, survey questions, or a second row of names."""

import re
from collections.abc import Sequence

from lineal.io.cell_kinds import (
    YEAR_PATTERN,
    Row,
    classify_cells,
    find_typed_columns,
    is_missing,
    is_plain_number,
    is_units,
)


def is_caption(
    row: Row, names: Row, below: Sequence[Row], body: Sequence[Row], distance: int
) -> bool:
    """Return True if `row`, `distance` rows under the header `names`, describes the rows `below`.

    A data row with an invalid or a rare value must not qualify: it would be dropped.
    """
    if not "".join(row).strip("-=:+ "):  # a ruled line
        return len(row) > 1 or len(row[0]) > 2
    width = len(body[0])
    if len(row) > width or is_plain_number(row[0]):
        return False
    is_short, row = len(row) < width, [*row, *[""] * (width - len(row))]
    filled = [j for j, cell in enumerate(row) if not is_missing(cell)]
    levels = [{other[j] for other in below} - {""} for j in range(width)]
    is_key_blank = not row[0] and bool(below[0][0])
    # Under a name that spans several columns, each column has a name of its own.
    spanned = {k for j in filled if 0 < j < len(names) and not names[j] for k in (j - 1, j)}
    if is_key_blank and spanned and all(re.fullmatch(YEAR_PATTERN, row[j]) for j in filled):
        return set(filled) == spanned and not any(row[j] in levels[j] for j in filled)
    # A column of a multiple-choice question has only its own name, or is blank.
    if not filled or any(row[j] in levels[j] != {row[j]} for j in filled[:1] if j not in spanned):
        return False
    numbers = [j for j in filled if is_plain_number(row[j])]
    if distance <= 2 and any(is_plain_number(cell) for j in numbers for cell in levels[j]):
        return False
    typed, kinds = find_typed_columns(body), classify_cells([row])[0]
    if len(typed) == width and not re.search(r"^$|\d", row[0]):  # a property of each series
        has_values = any(map(is_plain_number, row))
        if distance > 2 or (distance > 1 and not has_values):
            return True
    labels = [j for j in filled if j not in typed and j not in spanned]
    recurring = [j for j in labels if row[j] in levels[j]]
    has_known_label = any(not is_key_blank or len(levels[j]) > 1 for j in recurring)
    if has_known_label or any(kinds[j] for j in typed):
        return False
    units = [row[j] for j in filled if j in typed]
    if any(row[j] == other[j] for j in filled if j in typed for other in body):
        return False
    if is_short:
        return len(units) > 1
    categorical = [j for j in labels if 2 * len(levels[j]) < len(below) and j not in recurring]
    is_identifier = len(levels[0]) == len(below) > 2 and not re.search(r"\d[.,]\d", below[0][0])
    if is_key_blank and (spanned or (is_identifier and categorical)):
        return True
    questions = [j for j in labels if len(row[j]) > max(map(len, levels[j]), default=0)]
    has_phrases = len(filled) == width and sum(" " in cell for cell in row) > max(1, width // 2)
    has_evidence = bool(units) or (not typed and len(categorical) == width)
    if has_phrases and has_evidence and questions == labels:
        return True
    if units and len(filled) == width and is_units([below[0][j] for j in typed]):
        return True  # a row of codes or units follows
    # A name followed by the same word, such as "absent", in each numeric column is a data row.
    return len(set(units)) > 1 or is_units(units) or len(units) == len(filled) < width


def join_group_names(names: list[str], captions: Row) -> list[str]:
    """Prefix the captions under a name that spans several columns with that name."""
    joined, start = list(names), 0
    for j, caption in enumerate(captions[: len(names)]):
        if names[j]:
            start = j
        elif j and caption:
            joined[j] = f"{names[start]}: {caption}".removeprefix(": ")
            if names[start] and captions[start]:
                joined[start] = f"{names[start]}: {captions[start]}"
    return joined
