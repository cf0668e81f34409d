"""Frames of any library: conversion to Polars, row selection, and matching of column names.

Importing this module does not import Polars.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lineal._utils.types import Array, ArrayLike, TableLike
from lineal._utils.validation import is_sparse
from lineal.exceptions import InputError, InputTypeError, format_names, make_unknown_option_error
from lineal.schema.fork_guard import check_polars_threads

if TYPE_CHECKING:
    import polars as pl

_PandasSeries: TypeAlias = Any  # pandas is optional, and ships no types
_ArrowArray: TypeAlias = Any  # likewise
_FRAME_CLASSES = {
    "polars": ("DataFrame", "LazyFrame"),
    "pandas": ("DataFrame",),
    "pyarrow": ("Table", "RecordBatch"),
}


def _get_frame_library(X: object) -> str | None:
    for library, class_names in _FRAME_CLASSES.items():
        module = sys.modules.get(library)
        if module and isinstance(X, tuple(getattr(module, name) for name in class_names)):
            return library
    return None


def is_frame(X: object) -> bool:
    return _get_frame_library(X) is not None


def collect_if_lazy(X: TableLike) -> TableLike:
    return to_polars(X) if type(X).__name__ == "LazyFrame" and is_frame(X) else X


def to_polars(X: TableLike) -> pl.DataFrame:
    """Convert a pandas, Polars or Arrow table to a Polars frame, with strings as column names."""
    import polars as pl

    library = _get_frame_library(X)
    if library is None:
        raise InputTypeError(f"Expected a pandas, Polars or Arrow table, not {type(X).__name__}.")
    table: Any = X  # of an optional library
    if library == "polars":
        if isinstance(table, pl.DataFrame):
            return table
        check_polars_threads("Collecting a lazy frame")
        return pl.DataFrame(table.collect())
    names = list(map(str, table.columns if library == "pandas" else table.column_names))
    if len(set(names)) < len(names):
        duplicates = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"More than one column is named {format_names(duplicates)}. Rename them.")
    if library == "pyarrow":
        check_polars_threads("Converting an Arrow table")
        return pl.DataFrame([_from_arrow(*pair) for pair in zip(names, table.columns, strict=True)])
    return pl.DataFrame(
        [convert_pandas_column(str(name), column) for name, column in table.items()]
    )


def _from_arrow(name: str, column: _ArrowArray) -> pl.Series:
    import polars as pl

    if getattr(column.type, "extension_name", "").startswith("pandas."):
        return convert_pandas_column(name, column.to_pandas())
    if re.fullmatch(r"[-+]\d\d:(?!00)\d\d", getattr(column.type, "tz", None) or ""):
        return pl.Series(name, column.cast("string"))  # Polars rejects such an offset as a zone
    if not hasattr(column.type, "index_type"):
        return pl.Series(name, column)
    if hasattr(column, "chunks"):
        column = column.unify_dictionaries().combine_chunks()
    codes = column.indices.cast("int64").fill_null(-1).to_numpy()
    return _make_categorical(pl.Series(name, column.dictionary), codes, column.type.ordered)


def _make_categorical(levels: pl.Series, codes: Array, is_ordered: bool) -> pl.Series:
    """Return an Enum if `is_ordered`, or else a Categorical. The code -1 is a missing value."""
    import polars as pl

    labels = levels.cast(pl.String).to_list()
    if levels.dtype.is_float():
        labels = [label and label.removesuffix(".0") for label in labels]
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    dtype = pl.Enum(distinct) if is_ordered else pl.Categorical()
    if codes.min(initial=0) < 0:
        labels, codes = [None, *labels], codes.astype(np.int64) + 1
    return pl.Series(levels.name, labels, pl.String).cast(dtype).gather(codes.astype(np.uint32))


def convert_pandas_column(name: str, column: _PandasSeries) -> pl.Series:
    import polars as pl

    dtype_name = str(column.dtype) if column.dtype.kind == "O" else ""
    if dtype_name == "category":  # stays categorical, even if the levels are numbers
        values = column.array
        levels = values.categories
        if levels.dtype.kind in "biuf":
            labels = pl.Series(name, levels.to_numpy())
        else:
            labels = pl.Series(name, list(map(str, levels.tolist())), pl.String)
        return _make_categorical(labels, values.codes, values.ordered)
    if dtype_name.startswith("dictionary<"):
        return _from_arrow(name, column.array.__arrow_array__())
    if dtype_name.startswith("period["):
        return convert_pandas_column(name, column.dt.start_time)
    if dtype_name.startswith("interval["):  # bins, in the order of their bounds
        return convert_pandas_column(name, column.astype("category").cat.as_ordered())
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {name!r} must hold real numbers.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    if dtype_name == "object" and (decimals := _convert_decimals(column)) is not None:
        return pl.Series(name, decimals)
    import narwhals as nw

    try:
        series: pl.Series = nw.from_native(column, series_only=True).to_polars().alias(name)
    except (ImportError, TypeError, ValueError, OverflowError, pl.exceptions.ComputeError):
        # Mixed objects, no PyArrow, or a fixed UTC offset such as +05:30, which Polars rejects.
        cells = column.astype(object).where(column.notna(), None).tolist()
        if not all(cell is None or isinstance(cell, int | float) for cell in cells):
            cells = [None if cell is None else str(cell) for cell in cells]
        series = pl.Series(name, cells, strict=False)
    return series


def _convert_decimals(column: _PandasSeries) -> Array | None:
    """Return Decimal objects as floats, since Arrow infers another precision for each batch."""
    if sys.modules["pandas"].api.types.infer_dtype(column) != "decimal":
        return None
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def take_rows(X: TableLike, rows: ArrayLike | slice) -> TableLike:
    """Select `rows` (indices, a mask or a slice) of a frame, array, sparse matrix or list."""
    table: Any = to_polars(X) if is_frame(X) and not hasattr(X, "iloc") else X
    if not isinstance(rows, slice):
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if is_frame(table):
        check_polars_threads("Selecting rows of a Polars frame")
    if is_sparse(table):
        return table.tocsr()[rows]
    if hasattr(table, "shape") or isinstance(rows, slice):
        return table[rows]
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    return np.asarray(table)[rows]


def get_column_key(name: object) -> str:
    """Return a column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def match_columns(requested: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each requested name to the one column that matches it, exactly or by its key."""
    requested, present = list(requested), set(names)
    matches = {name: name for name in requested if name in present}
    if len(matches) < len(requested):
        unmatched: dict[str, list[str]] = {}
        for name in present.difference(matches):
            unmatched.setdefault(get_column_key(name), []).append(name)
        for name in requested:
            if name not in matches and len(unmatched.get(get_column_key(name), ())) == 1:
                matches[name] = unmatched.pop(get_column_key(name))[0]
    return matches


def find_column(name: object, names: Iterable[str]) -> str:
    """Return the column that matches `name`, ignoring letter case and spaces, or raise."""
    names = list(names)
    if matches := match_columns([str(name)], names):
        return matches[str(name)]
    raise make_unknown_option_error("column name", name, names)


def require_columns(required: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Like `match_columns`, but a name without a match is an error."""
    matches = match_columns(required, names)
    if absent := [name for name in required if name not in matches]:
        matched = set(matches.values())
        others = [name for name in names if name not in matched]
        hint = f"Add or rename: its other columns are {format_names(others)}."
        raise InputError(
            f"The model needs {'columns' if absent[1:] else 'the column'} {format_names(absent)}, "
            f"which the table lacks. {hint if others else 'Add that.'}"
        )
    return matches
