"""Type aliases. SciPy ships no types, so its sparse matrices are the one untyped alias."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike as ArrayLike
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
FilePath = str | os.PathLike[str]
JsonValue: TypeAlias = (
    bool | int | float | str | Sequence["JsonValue"] | Mapping[str, "JsonValue"] | None
)


class Frame(Protocol):
    """A pandas, Polars, Arrow or Dask table."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


SparseMatrix: TypeAlias = Any  # a SciPy sparse array or matrix
Matrix: TypeAlias = Array | SparseMatrix
TableLike: TypeAlias = ArrayLike | Frame | SparseMatrix  # what users may pass as X
