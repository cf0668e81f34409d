"""The sample of a table from which its column types are inferred."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from lineal.io.raw_table import RawTable
from lineal.partitions import InMemory, Partitions
from lineal.schema.cells import ParseContext, RowDescriber, StringColumn
from lineal.schema.inference import infer_cell_type
from lineal.schema.options import ReadOptions
from lineal.schema.profile import TableProfile, check_same_columns

_NOT_INTEGER = r"[.,][0-9]*[1-9]|[0-9][eE]|[0-9]{19}|%"
_MAX_NOTES = 20
# One such cell can decide between numbers and codes, so it must be in the sample.
_DECISIVE_CELLS = ("^0[0-9]+$", "^[0-9]$")


@dataclass(frozen=True)
class TableSample:
    """For each column, values that have the inferred type of the whole column."""

    partitions: Partitions[RawTable]
    table: RawTable  # for its notes and passthrough columns; it has no rows if they are sampled
    context: ParseContext
    columns: dict[str, tuple[pl.Series, RowDescriber]]
    # The rest is empty for a table in memory, which is its own sample.
    dtypes: dict[str, tuple[pl.DataType, ...]] = field(default_factory=dict)  # of the partitions
    fractional_columns: set[str] = field(default_factory=set)  # may have nonintegers
    mixed_columns: list[str] = field(default_factory=list)  # must be read again, as strings


@dataclass(frozen=True)
class _Summary:
    """Statistics of bounded size. Those of consecutive partitions are merged with `+`."""

    profile: TableProfile
    table: RawTable  # the first partition, without rows
    first_values: dict[str, pl.Series]  # of the columns that are not strings
    fractional_columns: set[str]
    decisive_cells: dict[tuple[str, str], tuple[str, int]]  # by (column, pattern): (cell, row)
    has_many_files: bool = False

    @classmethod
    def from_partition(cls, raw: RawTable) -> _Summary:
        profile = TableProfile.from_frame(raw.frame, lambda series: series.dtype == pl.String)
        nonempty = [series for series in raw.frame if profile.columns[series.name].non_null_count]
        return cls(
            profile,
            replace(raw, frame=pl.DataFrame(), passthrough=raw.passthrough.clear()),
            {s.name: s.drop_nulls().head(100) for s in nonempty if s.dtype != pl.String},
            {s.name for s in nonempty if not raw.is_typed and _is_fractional(s)},
            {
                (series.name, pattern): (series[row], row)
                for series in nonempty
                if series.dtype == pl.String and series.head(100).str.contains("^[0-9]+$").any()
                for pattern in _DECISIVE_CELLS
                for row in series.str.contains(pattern).arg_true().head(1)
            },
        )

    def __add__(self, later: _Summary) -> _Summary:
        first, second = self.table, later.table
        check_same_columns(self.profile.columns, later.profile.columns, f"The file {second.path}")
        notes = list(dict.fromkeys(first.notes + second.notes))[:_MAX_NOTES]
        passthrough = pl.concat([first.passthrough, second.passthrough], how="vertical_relaxed")
        row_count = first.row_count + second.row_count
        later_cells = {
            k: (x, row + first.row_count) for k, (x, row) in later.decisive_cells.items()
        }
        table = replace(first, notes=notes, passthrough=passthrough, row_count=row_count)
        return _Summary(
            self.profile + later.profile,
            replace(table, is_typed=first.is_typed and second.is_typed),
            later.first_values | self.first_values,
            self.fractional_columns | later.fractional_columns,
            later_cells | self.decisive_cells,
            self.has_many_files or later.has_many_files or first.path != second.path,
        )


def _is_fractional(series: pl.Series) -> bool:
    if series.dtype == pl.String:
        return bool(series.str.contains(_NOT_INTEGER).any())
    return series.dtype.is_float() and not ((series % 1 == 0) & (series.abs() < 2**53)).all()


def sample_table(partitions: Partitions[RawTable], options: ReadOptions) -> TableSample:
    """Sample each column in one pass. The sample of a table in memory is the whole table."""
    if isinstance(partitions, InMemory):
        raw = partitions.partition
        columns = {series.name: (series, raw.describe_row) for series in raw.frame}
        return TableSample(partitions, raw, raw.make_context(options), columns)

    summary = partitions.reduce(_Summary.from_partition)
    profiles, row_offsets = summary.profile.columns, summary.profile.row_offsets
    has_many_files, context = summary.has_many_files, summary.table.make_context(options)

    def describe_row(row: int) -> str:
        index = bisect_right(row_offsets, row) - 1
        partition = partitions.select([i == index for i in range(len(row_offsets) - 1)])
        location, path = partition.reduce(
            lambda raw: (raw.describe_row(row - row_offsets[index]), raw.path)
        )
        return f"{location} of {path}" if has_many_files else location

    def sample_column(name: str) -> tuple[pl.Series, RowDescriber]:
        values = summary.first_values.get(name)
        if (sketch := profiles[name].distinct) is not None:
            strings, rows = sketch.sample(name)
            for pattern in _DECISIVE_CELLS:
                entry = summary.decisive_cells.get((name, pattern))
                if entry and entry[0] not in strings:
                    strings, rows = strings.append(pl.Series([entry[0]])), np.append(rows, entry[1])
            if values is None or len(StringColumn(strings, context).distinct):
                return strings, lambda index: describe_row(int(rows[index]))
        values = pl.Series(name, [None], pl.String) if values is None else values
        return values, lambda _: "an early row"

    columns = {name: sample_column(name) for name in profiles}
    dtypes = {name: profile.dtypes for name, profile in profiles.items()}
    mixed = [n for n in columns if len(dtypes[n]) > 1 and _has_labels(columns[n][0], context)]
    if any(pl.Float64 in dtypes[name] for name in summary.fractional_columns):
        context.decimal_separators.add(".")
    return TableSample(
        partitions, summary.table, context, columns, dtypes, summary.fractional_columns, mixed
    )


def _has_labels(sample: pl.Series, context: ParseContext) -> bool:
    """Return True if `sample` has strings that are not missing values or plain numbers."""
    if sample.dtype != pl.String or (column := StringColumn(sample, context)).distinct.is_empty():
        return False
    numbers = column.distinct["cell"].cast(pl.Float64, strict=False)
    return context.is_typed or numbers.has_nulls() or infer_cell_type(column).kind != "number"
