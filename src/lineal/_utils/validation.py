"""Checks that convert users' arguments to numbers and arrays."""

import math
import sys
from collections.abc import Callable
from itertools import combinations
from numbers import Integral, Real

import numpy as np

from lineal._utils.types import Array, Floats, Matrix, TableLike
from lineal.exceptions import (
    InputError,
    InputTypeError,
    ParameterError,
    RowError,
    format_parameter,
)


def check_number(
    name: str,
    value: object,
    expected: str,
    is_valid: Callable[[float], bool],
    integer: bool = False,
) -> float:
    """Return the parameter `name` if it is a finite number that passes `is_valid`, else raise."""
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if is_number and math.isfinite(number := float(value)) and is_valid(number):  # type: ignore[arg-type]
        return number
    subject = format_parameter(name) if name.isidentifier() else name
    message = f"{subject} must be {expected}, but is {value!r}."
    raise ParameterError(message, name, value) if is_number else InputTypeError(message)


def is_sparse(X: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def as_real(values: object, name: str) -> Array:
    """Return an array of a real dtype, copied only if it must be converted."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.")
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        hint = "Pass them as a column of a frame" if name == "X" else "Convert them to numbers"
        raise InputTypeError(f"{name} holds dates or durations. {hint}.")
    try:
        return array.astype(np.float64)
    except ValueError as error:
        hint = "Pass a frame to use categories or text." if name == "X" else "Correct that value."
        raise InputError(f"{name} must hold numbers ({error}). {hint}") from None


def as_matrix(X: TableLike) -> Matrix:
    """Return X as a two-dimensional real array or SciPy sparse matrix. Values are not scanned."""
    matrix: Matrix = X if is_sparse(X) else as_real(X, "X")
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    if matrix.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but has shape {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if matrix.shape[1] == 0:
        raise InputError(
            f"X has no columns: 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is "
            "required."
        )
    return matrix


def check_finite(values: Matrix, name: str) -> None:
    """Raise RowError for the first NaN or infinity."""
    entries = values.tocoo() if is_sparse(values) else None  # type: ignore[union-attr]
    data = values if entries is None else entries.data
    if (is_finite := np.isfinite(data)).all():
        return
    first = int(is_finite.argmin())
    if entries is None:
        row, *column = np.unravel_index(first, is_finite.shape)
    else:
        row, column = entries.row[first], [entries.col[first]]
    location = f"row {row}" + (f", column {column[0]}" if column else "")
    hint = ", or pass a frame, whose missing values are imputed" if name == "X" else ""
    raise RowError(
        f"{name} contains {'NaN' if np.isnan(data.flat[first]) else 'infinity'} at {location} "
        f"(counting from 0). Correct or drop that row{hint}.",
        int(row),
    )


def check_row_order(**arguments: object) -> None:
    """Reject pandas arguments whose indexes hold the same labels in different orders.

    Either the labels or the positions could be the user's intent, since sorting one argument and
    resetting the index of one give the same state.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    types = pandas.Series, pandas.DataFrame
    indexes = [(name, x.index) for name, x in arguments.items() if isinstance(x, types)]
    for (first_name, first), (name, index) in combinations(indexes, 2):
        if len(index) != len(first) or index.equals(first) or not index[:1].isin(first).all():
            continue
        if index.isin(first).all() and first.isin(index).all():
            raise InputError(
                f"The index of {name} has the labels of the index of {first_name}, in another "
                f"order. Rows are matched by position. To match them by label, pass "
                f"{name}.loc[{first_name}.index]; to keep the positions, {name}.to_numpy()."
            )


def as_vector(values: object, name: str, n_rows: int) -> Floats:
    """Return one finite number per row."""
    vector = as_real(values, name).astype(np.float64, copy=False)
    if vector.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {vector.shape}, but there are {n_rows} rows. Give one value per row."
        )
    check_finite(vector, name)
    return vector


def as_weights(sample_weight: object, n_rows: int) -> Floats | None:
    """Return row weights that are finite, not negative and not all zero. None stays None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = as_real(sample_weight, "sample_weight").astype(np.float64, copy=False)
    # One scan accepts valid weights: as integers, negative floats and NaNs lie above infinity.
    if weight.shape == (n_rows,) and 0 < weight.view(np.uint64).max(initial=0) < 0x7FF << 52:
        return weight
    weight, name = as_vector(weight, "sample_weight", n_rows), format_parameter("sample_weight")
    if n_rows and weight.min() < 0:
        row = int(weight.argmin())
        raise RowError(
            f"{name}[{row}] is {weight[row]:g}, but a weight cannot be negative. "
            "Use 0 to leave a row out.",
            row,
        )
    if not weight.any():
        raise InputError(f"Every {name} is zero. Give at least one row a positive weight.")
    return weight
