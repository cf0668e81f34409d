"""Class and group labels as integer codes."""

import sys
from typing import Any

import numpy as np

from lineal._utils.types import Array, Indices
from lineal._utils.validation import check_finite
from lineal.exceptions import InputError, RowError, format_names

_MAX_LOOKUP_RANGE = 1024  # of integer labels that are counted, not sorted, however few they are


def as_label_array(labels: object) -> Array:
    """Convert to an array. A Polars string column makes one string per label, not one per row."""
    polars = sys.modules.get("polars")
    if not (polars and isinstance(labels, polars.Series) and labels.dtype == polars.String):
        return np.asarray(labels)
    if len(labels) < 10_000 or labels.has_nulls():
        return np.asarray(labels)
    distinct = labels.unique()
    codes = labels.cast(polars.Enum(distinct)).to_physical()
    return np.asarray(np.asarray(distinct).take(codes.to_numpy()))


def get_category_order(labels: Any) -> list[Any] | None:
    """Return the levels of a pandas categorical, a Polars Enum or an Arrow dictionary."""
    if getattr(getattr(labels, "type", None), "ordered", False):
        labels = labels.combine_chunks() if hasattr(labels, "chunks") else labels
        return list(labels.dictionary.to_pylist())
    dtype = getattr(labels, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):  # Polars' Categorical has no order
        return None
    levels = labels.dtype.categories
    return None if levels is None else list(levels.to_list())


def as_label_vector(values: object, name: str) -> Array:
    """Return one label per row."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.")
    labels = as_label_array(values)
    if labels.dtype.kind == "U" and isinstance(values, list | tuple):
        labels = np.asarray(values, dtype=object)  # NumPy would turn a NaN among words into "nan"
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not len(labels):
        raise InputError(f"{name} has shape {labels.shape}. Give one label for each of its rows.")
    return labels


def split_group_columns(groups: Any) -> tuple[Any, Any]:
    """Return the column of `groups` that defines folds, and its second column or None."""
    if isinstance(groups, list | tuple) and groups and isinstance(groups[0], list | tuple):
        groups = np.array(groups, dtype=object)
    shape: tuple[int, ...] = getattr(groups, "shape", ())
    if len(shape) != 2:
        return groups, None
    if shape[1] not in (1, 2):
        raise InputError(
            f"groups has shape {shape}. Give a row for each row of X, with one column, or two for "
            "two-way clusters."
        )
    table = getattr(groups, "iloc", groups)  # a frame's columns keep their own types
    is_arrow = hasattr(groups, "column_names")
    first, *others = (table[j] if is_arrow else table[:, j] for j in range(shape[1]))
    return first, others[0] if others else None


def factorize(values: object, name: str) -> tuple[Array, Indices]:
    """Return the sorted distinct labels, and each row's index among them."""
    labels = as_label_vector(values, name)
    if labels.dtype.kind == "O":
        return _factorize_objects(labels, name)
    if labels.dtype.kind in "fmM":
        check_finite(labels, name)
    if (counted := _factorize_by_counting(labels)) is not None:
        return counted
    # Classes are few, so a sample finds nearly all of them without sorting every row.
    classes = np.unique(labels[:: len(labels) // 1000 + 1])
    codes = np.searchsorted(classes, labels)
    if (is_unseen := classes.take(codes, mode="clip") != labels).any():
        if np.count_nonzero(is_unseen) > len(labels) // 4:  # they are groups, and not few
            return np.unique(labels, return_inverse=True)
        classes = np.union1d(classes, labels[is_unseen])
        codes = np.searchsorted(classes, labels)
    return classes, codes


def find_distinct(values: Array) -> tuple[Array, Indices]:
    """Return `np.unique` with its inverse, which may be `values` itself."""
    return _factorize_by_counting(values) or np.unique(values, return_inverse=True)


def _factorize_by_counting(labels: Array) -> tuple[Array, Indices] | None:
    """Return None unless the labels are integers in a range that is short for their number."""
    if labels.dtype.kind not in "biuf" or not len(labels):
        return None
    low, high = float(labels.min()), float(labels.max())
    if not (high - low < max(_MAX_LOOKUP_RANGE, 2 * len(labels)) and abs(high) < 2**31):
        return None
    integers = labels.astype(np.intp, copy=False)
    if labels.dtype.kind == "f" and not np.array_equal(integers, labels):
        return None
    codes = integers - int(low) if low else integers
    present = np.bincount(codes) > 0 if high - low > 1 else np.ones(int(high - low) + 1)
    classes = (np.flatnonzero(present) + int(low)).astype(labels.dtype)
    return classes, codes if present.all() else (present.cumsum() - 1)[codes]


def _factorize_objects(array: Array, name: str) -> tuple[Array, Indices]:
    labels = array.tolist()
    distinct = set(labels)
    for label in distinct:
        if label is None or str(label == label) != "True":  # pandas' NA has no truth value
            row = next(index for index, other in enumerate(labels) if other is label)
            message = f"{name} is missing at row {row} (counting from 0). Correct or drop that row."
            raise RowError(message, row)
    try:
        code_of = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError:
        raise InputError(
            f"Unknown label type: {name} mixes types of label, such as "
            f"{format_names(sorted(distinct, key=str))}. Make them all text or all numbers."
        ) from None
    codes = np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
    return np.array(list(code_of)), codes
