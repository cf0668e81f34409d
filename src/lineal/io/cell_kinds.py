"""Whether cells are values or words, which is all that header and footer detection need."""

import re
from collections.abc import Sequence

import polars as pl

from lineal.schema.cells import is_parsed
from lineal.schema.dates import parse_date_candidates
from lineal.schema.missing import NUMERIC_MISSING_TOKENS
from lineal.schema.numbers import parse_number_candidates

YEAR_PATTERN = r"(19|20)\d\d"

Row = Sequence[str]


def is_plain_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+", cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in NUMERIC_MISSING_TOKENS or not cell.strip("-*._")


def is_units(cells: Row) -> bool:
    """Return True if a cell, such as (kg) or $000s, starts like a unit and is not a value."""
    cells = [cell for cell in cells if cell.startswith(tuple("([{$€£%"))]
    return not all(classify_cells([cells])[0])


def classify_cells(rows: Sequence[Row]) -> list[list[str]]:
    """Return "number", "date" or "" for each cell."""
    cells = [cell for row in rows for cell in row]
    kinds = dict.fromkeys(filter(is_plain_number, cells), "number")
    kinds |= {cell: "date" for cell in cells if re.fullmatch(r"\d{4}-\d\d-\d\d", cell)}
    # A cell such as x1 is a name, but USD12 may be an amount.
    candidates = [
        cell
        for cell in {cell for cell in cells if re.search(r"\d", cell) and cell not in kinds}
        if not re.fullmatch(r"[A-Za-z_]+\d+", cell) or (len(cell) > 3 and cell[:3].isupper())
    ]
    if candidates:
        series = pl.Series(candidates)
        kinds |= dict.fromkeys(series.filter(is_parsed(parse_date_candidates(series))), "date")
        is_number = is_parsed(parse_number_candidates(series)[:, :2])
        kinds |= dict.fromkeys(series.filter(is_number), "number")
    return [[kinds.get(cell, "") for cell in row] for row in rows]


def find_typed_columns(body: Sequence[Row]) -> list[int]:
    """Return the columns in which most values are numbers or dates."""
    rows = body[-20:]
    kinds = classify_cells(rows)
    return [
        j
        for j in range(len(rows[0]))
        if 2 * sum(bool(row[j]) for row in kinds) > sum(not is_missing(row[j]) for row in rows)
    ]
