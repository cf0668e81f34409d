"""What a format's parser receives and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from lineal.schema.cells import ParseContext, RowDescriber
from lineal.schema.options import ReadOptions


@dataclass(frozen=True)
class ReadRequest:
    """The user's options, and what the caller knows about the columns."""

    options: ReadOptions
    expected_columns: Sequence[str] = ()  # those that a model requires
    string_columns: Sequence[str] = ()  # those that must not be parsed as numbers
    default_encoding: str | None = None  # of text that is not UTF-8 or UTF-16; that of training
    pipe_contents: dict[str, bytes] = field(default_factory=dict)  # a pipe is readable only once


@dataclass
class RawTable:
    """The cells of a table or of one partition, before type inference."""

    frame: pl.DataFrame
    describe_row: RowDescriber = lambda row: f"row {row + 1}"  # its location, for a message
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    decimal_separator: str = ""  # if the format implies one
    is_typed: bool = False  # the format has types, so a string of digits is meant as a string
    # The reader sets the rest.
    path: str = ""
    row_count: int = 0  # also counted if every column is ignored
    passthrough: pl.DataFrame = field(default_factory=pl.DataFrame)  # the columns in `keep`

    def make_context(self, options: ReadOptions) -> ParseContext:
        context = ParseContext(options, self.describe_row, self.separator, is_typed=self.is_typed)
        context.decimal_separators.update(self.decimal_separator)
        return context
