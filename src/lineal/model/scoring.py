"""The arithmetic and the checks behind `Model.scores`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lineal._utils.types import Floats, Matrix, TableLike
from lineal._utils.validation import as_real, as_vector, check_finite, is_sparse
from lineal.exceptions import InputError, RowError, format_names, warn_data
from lineal.preprocessing.blocks import BlockMatrix, OneHotBlock

_BLOCK_ENTRIES = 1 << 16  # converted to float64 at a time: few enough to stay in cache
_N_SPARSE_BLOCKS = 16  # few, since slicing a sparse matrix has a high fixed cost


def multiply_by_coef(X: Matrix | BlockMatrix, coef: Floats) -> Floats:
    """Return X @ coef.T in float64, without a float64 copy of all of X."""
    if isinstance(X, BlockMatrix):
        return X @ coef.T
    if not isinstance(X, np.ndarray) and X.format not in ("csr", "csc"):
        X = X.tocsr()
    if X.dtype == np.float64 or X.size <= _BLOCK_ENTRIES:
        return np.asarray(X @ coef.T, dtype=np.float64)
    weights = np.ascontiguousarray(coef.T)
    product = np.zeros((X.shape[0], len(coef)))
    n_blocks = X.size // _BLOCK_ENTRIES if isinstance(X, np.ndarray) else _N_SPARSE_BLOCKS
    if not isinstance(X, np.ndarray) and X.format == "csc":
        step = max(1, X.shape[1] // n_blocks)
        for start in range(0, X.shape[1], step):
            product += X[:, start : start + step] @ weights[start : start + step]
    else:
        step = max(1, X.shape[0] // n_blocks)
        for start in range(0, X.shape[0], step):
            product[start : start + step] = X[start : start + step].astype(np.float64) @ weights
    return product


def warn_of_unseen_levels(features: BlockMatrix, absorbed_names: list[str]) -> None:
    """Report the rows that have no level in one of the last blocks, those of absorbed effects."""
    blocks = zip(absorbed_names, features.blocks[-len(absorbed_names) :], strict=True)
    unseen = {name: x.codes < 0 for name, x in blocks if isinstance(x, OneHotBlock)}
    if names := [name for name, is_unseen in unseen.items() if is_unseen.any()]:
        count = np.count_nonzero(np.any(list(unseen.values()), axis=0))
        warn_data(
            f"{count:,} row(s) have a level of {format_names(names)} that was not in training, so "
            "its absorbed effect is unknown. They are scored with the mean effect."
        )


def convert_records(X: TableLike) -> TableLike:
    """Convert a dict, or a list of dicts, to a frame. Anything else is returned as it is."""
    is_list = isinstance(X, list) and bool(X) and all(isinstance(row, Mapping) for row in X)
    if not (is_list or isinstance(X, Mapping)) or is_sparse(X):  # a DOK matrix is a dict
        return X
    import polars as pl

    records: Any = X
    if is_list:
        names = dict.fromkeys(name for row in records for name in row)
        records = {name: [row.get(name) for row in records] for name in names}
    elif not any(np.ndim(value) for value in records.values()):
        records = {name: [value] for name, value in records.items()}
    try:
        return pl.DataFrame({str(name): values for name, values in records.items()}, strict=False)
    except (pl.exceptions.PolarsError, TypeError) as error:
        message = f"X is not a table ({error}). Give each column one value for each row."
        raise InputError(message) from None


def as_offset(offset: object, shape: tuple[int, ...]) -> Floats:
    """Return an offset for all rows, each row, or each row and output, to add to `shape`."""
    values = as_real(offset, "offset")
    if values.ndim == 0:
        values = np.full(shape[0], values)
    if values.shape != shape:
        return as_vector(values, "offset", shape[0])[:, None]
    check_finite(values, "offset")
    return values.astype(np.float64, copy=False)


def check_overflow(values: Floats, name: str) -> None:
    is_finite = np.isfinite(values)
    if not is_finite.all():
        row = int(is_finite.all(axis=1).argmin())
        raise RowError(
            f"The {name} of row {row} (counting from 0) is too large for a float. Check that row's "
            "values and their units.",
            row,
        )
