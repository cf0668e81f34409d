"""The LIBSVM (SVMlight) text format.

A file is parsed into two columns: the label, and each row's list of (index, value) entries. That
frame can be filtered and concatenated like any other, and then converted to columns or to CSR.
"""

import io
import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal._utils.types import Indices, Matrix
from lineal.exceptions import InputError
from lineal.io.header import HEAD_ROWS
from lineal.io.raw_table import RawTable

ENTRIES_COLUMN = "LIBSVM entries"
_LABEL_COLUMN, _ZERO_INDEX_COLUMN = "0", "index 0"
_LINE = re.compile(rb"[-+]?[\d.][-+\d.,eE]*(?:\s+qid:\d+)?((?:\s+\d+:[-+\d.eE]+)*)")
# Up to this width or this many cells per entry, dense columns cost little, and have names.
_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO = 200, 3


def is_libsvm(data: bytes) -> bool:
    """Return True if the first line and most others are a label and index:value entries."""
    lines = (line.partition(b"#")[0].strip() for line in io.BytesIO(data[:1_000_000]))
    matches = [_LINE.fullmatch(line) for line in islice(filter(None, lines), HEAD_ROWS)]
    rows = [match[1].split() for match in matches if match]
    if not any(rows) or not matches[0] or 2 * len(rows) < len(matches):
        return False
    # Clock times and durations have the same syntax, but not the indices 1, 2, ... of a full row.
    is_time = all(re.fullmatch(rb"\d+:[0-5]\d(\.\d+)?", cell) for row in rows for cell in row)
    first_indices = {row[0].partition(b":")[0] for row in rows if row}
    has_equal_lengths = len({len(row) for row in rows if row}) == 1
    return not (is_time and has_equal_lengths) or first_indices in ({b"0"}, {b"1"})


def read_libsvm(data: bytes) -> RawTable:
    text = pl.Series("cell", data.splitlines()).cast(pl.String).str.replace(r"#.*", "")
    rows = text.str.extract_all(r"\S+").to_frame().with_row_index("line", 1)
    rows = rows.filter(pl.col("cell").list.len() > 0)
    labels, line_numbers = rows["cell"].list.first(), rows["line"]
    for row in labels.str.contains("[,:]").arg_true().head(1):
        message = f"On line {line_numbers[row]}, {labels[row][:60]!r} is not one LIBSVM label."
        raise InputError(f"{message} Start each line with exactly one.")
    has_qid = rows["cell"].list.get(1, null_on_oob=True).str.starts_with("qid:").fill_null(False)
    cell_lists = rows.select(pl.col("cell").list.slice(pl.lit(has_qid).cast(pl.Int64) + 1))["cell"]
    counts = cell_lists.list.len()
    cells = cell_lists.filter(counts > 0).explode()
    cell_lines = np.repeat(line_numbers.to_numpy(), counts.to_numpy())
    index, value = cells.str.splitn(":", 2).struct.unnest()
    index, value = index.cast(pl.UInt32, strict=False), value.cast(pl.Float64, strict=False)
    is_invalid = index.is_null() | ~value.is_finite().fill_null(False)
    keys = pl.Series(cell_lines.astype(np.int64) * 2**32) + index
    if not (keys.diff() > 0).all():
        is_invalid |= ~keys.is_first_distinct()
    for j in is_invalid.arg_true().head(1):
        raise InputError(
            f"On line {cell_lines[j]}, {cells[j][:60]!r} is not LIBSVM's index:value, with a "
            "distinct index and a finite value. Correct it."
        )
    entries = pl.DataFrame({"line": cell_lines, "index": index, "value": value})
    lists = entries.group_by("line").agg(pl.struct("index", "value").alias(ENTRIES_COLUMN))
    frame = rows.select("line", labels.alias(_LABEL_COLUMN))
    frame = frame.join(lists, on="line", how="left", maintain_order="left").drop("line")
    notes = [f"LIBSVM format: the label is column {_LABEL_COLUMN!r}."]
    notes += ["Skipped the query IDs (qid)."] if has_qid.any() else []
    return RawTable(frame, lambda row: f"line {line_numbers[row]}", notes, decimal_separator=".")


def has_entries(frame: pl.DataFrame) -> bool:
    return ENTRIES_COLUMN in frame.columns


def _get_coordinates(frame: pl.DataFrame) -> tuple[Indices, Indices, pl.Series]:
    """Return the row, the index and the value of each entry."""
    lists = frame[ENTRIES_COLUMN]
    index, value = lists.drop_nulls().explode().drop_nulls().struct.unnest()
    rows = np.repeat(np.arange(len(lists)), lists.list.len().fill_null(0).to_numpy())
    return rows, index.to_numpy().astype(np.intp), value


def is_wide(frame: pl.DataFrame) -> bool:
    """Return True if dense columns would be many, and mostly zero."""
    indices = _get_coordinates(frame)[1]
    width = int(indices.max(initial=0))
    is_sparse = width * frame.height > _MAX_DENSE_RATIO * len(indices)
    return width >= limits.MAX_COLUMNS or (width > _MAX_DENSE_WIDTH and is_sparse)


def to_csr(frame: pl.DataFrame, width: int | None = None) -> Matrix:
    """Return the entries with index j in column j. Those beyond a given `width` are dropped."""
    from scipy.sparse import csr_array

    rows, indices, values = _get_coordinates(frame)
    if width is None:
        width = int(indices.max(initial=0)) + 1
        limits.check_limit(limits.MAX_FEATURES, width - 1, "features", "Renumber the indices.")
    mask = indices < width
    coordinates = rows[mask].astype(np.int32), indices[mask].astype(np.int32)
    return csr_array((values.to_numpy()[mask], coordinates), shape=(frame.height, width))


def to_dense_frame(frame: pl.DataFrame, expected_columns: Sequence[str]) -> pl.DataFrame:
    """Replace the entries with a column for each index, which is its name."""
    rows, indices, values = _get_coordinates(frame)
    expected_indices = [int(name) for name in expected_columns if name.isdecimal()]
    width = max([int(indices.max(initial=0)), *expected_indices]) + 1
    if expected_indices and width > limits.MAX_COLUMNS:  # a model ignores the others
        width = max(expected_indices) + 1
    hint = "`lineal fit`, `lineal predict` and lineal.workflows read it as a sparse matrix."
    limits.check_limit(limits.MAX_COLUMNS, width, "columns", hint)
    limits.check_limit(limits.MAX_DENSE_CELLS, width * frame.height, "cells", hint)
    features, mask = np.zeros((width, frame.height)), indices < width
    features[indices[mask], rows[mask]] = values.to_numpy()[mask]
    first_index = 0 if 0 in indices or _ZERO_INDEX_COLUMN in expected_columns else 1
    columns = {str(j) if j else _ZERO_INDEX_COLUMN: features[j] for j in range(first_index, width)}
    return frame.drop(ENTRIES_COLUMN).hstack(pl.DataFrame(columns))
