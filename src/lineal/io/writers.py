"""Frames as CSV, JSON, Parquet or Excel. A user's text never becomes a spreadsheet formula."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from lineal._utils.atomic_write import write_atomically
from lineal._utils.formatting import format_plural
from lineal._utils.limits import check_limit
from lineal.exceptions import InputError, InputTypeError, make_unknown_option_error
from lineal.partitions import LocalPartitions

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl")
_FORMULA_PATTERN = r"^(?:\s*[-=+@][\s\S]|[\t\r])"
_SIGNED_NUMBER_PATTERN = r"^\s*[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?\s*$"
_EXCEL_MAX_ROWS, _EXCEL_MAX_COLUMNS, _EXCEL_MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767

Frames = Iterable[pl.DataFrame]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in ("", *_SUFFIXES):
        raise make_unknown_option_error("output format", path.suffix, _SUFFIXES)


def write_frames(frames: Frames, path: Path, on_note: Callable[[str], None]) -> None:
    """Write `frames` atomically as one table, in the format that the suffix names."""
    suffix = path.suffix.lower()
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        if suffix == ".parquet":
            _write_parquet(iter(frames), stream, path)
        elif suffix == ".xlsx":
            stream.write(_build_workbook(frames))
        elif suffix == ".jsonl":
            for frame in frames:
                frame.write_ndjson(stream)
        else:
            separator = "\t" if suffix == ".tsv" else ","
            for index, frame in enumerate(escape_formulas(frames, on_note)):
                frame.write_csv(stream, separator=separator, include_header=index == 0)


def _write_parquet(frames: Iterator[pl.DataFrame], stream: BinaryIO, path: Path) -> None:
    """Spill the frames first: Ctrl-C and errors do not propagate from Polars' reader threads."""
    first = next(frames)
    if (second := next(frames, None)) is None:
        table = first.lazy()
    else:
        spilled = LocalPartitions(lambda: chain([first, second], frames)).persist()
        table = register_io_source(lambda *_: iter(spilled), schema=first.schema)
    try:
        table.sink_parquet(stream)
    except pl.exceptions.ComputeError as error:  # how this writer reports a full disk
        raise OSError(f"Cannot write {path}: {error}") from None


def _as_cells(series: pl.Series) -> pl.Series:
    """Convert to numbers, booleans or strings."""
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        raise InputTypeError(f"Column {series.name!r} holds {series.dtype}. Write it to .parquet.")
    is_number = series.dtype.is_numeric() or series.dtype == pl.Boolean
    return series if is_number else series.cast(pl.String)


def escape_formulas(frames: Frames, on_note: Callable[[str], None]) -> Iterator[pl.DataFrame]:
    """Put an apostrophe before each cell and column name that a spreadsheet would evaluate."""
    escaped_count = 0

    def escape(cells: pl.Series) -> pl.Series:
        nonlocal escaped_count
        if cells.dtype != pl.String or not (mask := cells.str.contains(_FORMULA_PATTERN)).any():
            return cells
        mask = (mask & ~cells.str.contains(_SIGNED_NUMBER_PATTERN)).fill_null(False)
        escaped_count += int(mask.sum())
        return ("'" + cells).zip_with(mask, cells)

    names = None
    for frame in frames:
        names = escape(pl.Series(frame.columns)) if names is None else names
        columns = zip(frame, names, strict=True)
        yield pl.DataFrame([escape(_as_cells(series)).alias(name) for series, name in columns])
    if escaped_count:
        on_note(
            f"put an apostrophe before {format_plural(escaped_count, 'cell')} that a spreadsheet "
            "would run as a formula. Parquet, Excel and JSON output keep text as it is."
        )


def _build_workbook(frames: Frames) -> bytes:
    from xlsxwriter import Workbook

    hint = "Write .csv or .parquet instead."
    table = pl.DataFrame()
    for frame in frames:
        table = table.vstack(frame) if table.width else frame
        check_limit(_EXCEL_MAX_ROWS, table.height, "rows for Excel", hint)
    check_limit(_EXCEL_MAX_COLUMNS, table.width, "columns for Excel", hint)
    columns = [_as_cells(series) for series in table]
    for j, series in enumerate(columns):
        if series.dtype.is_float():
            columns[j] = series.fill_nan(None)
        elif series.dtype.is_numeric() and (series.cast(pl.Float64).abs() >= 1e15).any():
            columns[j] = series.cast(pl.String)  # Excel keeps 15 digits, and an ID needs them all
        elif series.dtype == pl.String and (series.str.len_chars() > _EXCEL_MAX_CELL_LENGTH).any():
            raise InputError(f"Column {series.name!r} has a cell too long for Excel. {hint}")
    content = BytesIO()
    with Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet("scored")
        sheet.freeze_panes(1, 0)
        for j, series in enumerate(columns):
            sheet.write_string(0, j, series.name)
            sheet.set_column(j, j, min(40, max(12, len(series.name) + 2)))
            write_cell = sheet.write_string if series.dtype == pl.String else sheet.write
            for row, cell in enumerate(series.to_list(), 1):
                if cell is not None:
                    write_cell(row, j, cell)
    return content.getvalue()
