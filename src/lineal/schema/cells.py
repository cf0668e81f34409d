"""A column of strings reduced to its distinct cells, and the context in which it is parsed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from lineal.exceptions import RowError
from lineal.schema.dates import get_first_year, parse_date_candidates
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.missing import NUMERIC_MISSING_TOKENS
from lineal.schema.numbers import parse_number_candidates, parse_plain_numbers
from lineal.schema.options import ReadOptions

RowDescriber = Callable[[int], str]  # from a row index to its location, such as "line 7"


def describe_frame_row(row: int) -> str:
    return f"row {row} (counting from 0)"


@dataclass
class ParseContext:
    """What is known beyond one column: the options, and the locale conventions of the table."""

    options: ReadOptions = field(default_factory=ReadOptions)
    describe_row: RowDescriber = describe_frame_row
    separator: str | None = None  # between the cells of a delimited file
    decimal_separators: set[str] = field(default_factory=set)  # of the unambiguous columns
    date_orders: set[str] = field(default_factory=set)  # likewise
    is_final_pass: bool = True  # False while other columns may still add to those two sets
    is_typed: bool = False  # the source has its own types, so its strings are deliberate
    is_frame: bool = False  # the source is a frame, to which no read option applies
    get_table_row: Callable[[int], int] = int  # from an index in a sample or partition


class AmbiguousFormatError(RowError):
    """A column parses in two formats, and nothing seen so far selects one."""


class StringColumn:
    """One column of strings. Each distinct cell is parsed once."""

    def __init__(self, cells: pl.Series, context: ParseContext) -> None:
        check_polars_threads(f"Parsing the strings of column {cells.name!r}")
        self.cells, self.context = cells, context

    @cached_property
    def distinct(self) -> pl.DataFrame:
        """Each non-missing "cell" and its count, "len", in order of appearance."""
        counts = self.cells.to_frame("cell").group_by("cell", maintain_order=True).len()
        cell = pl.col("cell").str.strip_chars()
        is_token = cell.str.to_lowercase().is_in(list(NUMERIC_MISSING_TOKENS))
        is_missing = is_token | cell.str.contains(r"^[-–—*._]+$")
        return counts.filter(~is_missing & ~cell.is_in(list(self.context.options.missing)))

    @cached_property
    def labels(self) -> pl.Series:
        """Every cell, stripped, with null for an empty cell or a declared missing token."""
        labels = self.cells.str.strip_chars()
        is_missing = labels.is_in(["", *self.context.options.missing])
        return labels.set(is_missing.fill_null(False), None) if is_missing.any() else labels

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        return parse_plain_numbers(self.cells)

    @cached_property
    def number_candidates(self) -> pl.DataFrame:
        return parse_number_candidates(self.distinct["cell"])

    @cached_property
    def date_candidates(self) -> pl.DataFrame:
        return parse_date_candidates(self.distinct["cell"], get_first_year(self.cells.name))

    @cached_property
    def unit_indices(self) -> pl.Series:
        """For each unit, the index of the first distinct cell that has it."""
        units = self.number_candidates["unit"]
        return (units.is_first_distinct() & units.is_not_null()).arg_true()

    def compute_match_fraction(self, pattern: str) -> float:
        """Return the fraction of the non-missing rows that match `pattern`."""
        counts = self.distinct["len"].to_numpy()
        is_match = self.distinct["cell"].str.contains(pattern).to_numpy()
        return float(counts[is_match].sum() / counts.sum())

    def broadcast_to_rows(self, values: pl.Series) -> pl.Series:
        """Expand one value per distinct cell to one per row."""
        if values.is_empty():
            return pl.Series(self.cells.name, dtype=values.dtype).clear(len(self.cells))
        cells = self.distinct["cell"]
        return self.cells.replace_strict(cells, values, default=None, return_dtype=values.dtype)

    def make_error(self, index: int, problem: str, error: type[RowError] = RowError) -> RowError:
        """Return an error that quotes and locates the distinct cell at `index`."""
        cell = self.distinct["cell"][index]
        row = self.context.get_table_row((self.cells == cell).arg_true()[0])
        location = f"In column {self.cells.name!r}, {self.context.describe_row(row)}"
        return error(f"{location}: {cell[:60]!r} {problem}", row)


def is_parsed(candidates: pl.DataFrame) -> pl.Series:
    """Return True for each cell that parses in at least one candidate format."""
    return candidates.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
