"""A multilabel target: one independent binary classifier for each column of y."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator

from lineal._utils.types import Array, ArrayLike, SparseMatrix, TableLike
from lineal._utils.validation import as_real, check_row_order, is_sparse
from lineal.exceptions import (
    InMemoryRequiredError,
    InputError,
    LinealError,
    RowError,
    deduplicate_data_warnings,
    format_names,
)
from lineal.model.model import Roles
from lineal.partitions import Dataset, Partitions, is_dask

EstimatorT = TypeVar("EstimatorT", bound=BaseEstimator)


class MultilabelError(InputError, AttributeError):
    """The operation needs a single model. As an AttributeError, it makes `hasattr` False."""

    @classmethod
    def for_operation(cls, operation: str) -> MultilabelError:
        return cls(
            f"{operation} needs a single model, but a multilabel classifier has one for each "
            "label. Use model.estimators_[j], the binary classifier of column j of y."
        )


def is_multilabel(y: object) -> bool:
    """Return True if `y` has two or more columns."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if isinstance(y, list | tuple) and y:
        shape = (len(y), *np.shape(y[0]))
    return len(shape) == 2 and shape[1] > 1


def as_indicator_matrix(y: object) -> Array:
    """Return `y` as a dense matrix of 0 and 1, in its own numeric or boolean type."""
    hint = "Give one class per row as a 1d array, or use scikit-learn's MultiLabelBinarizer."
    try:
        matrix = np.asarray(cast(SparseMatrix, y).toarray() if is_sparse(y) else y)
    except ValueError:
        raise InputError(f"The rows of y differ in length. {hint}") from None
    if matrix.ndim != 2:
        raise InputError(f"y has shape {matrix.shape}, but must have a column for each label.")
    if matrix.dtype.kind == "O":  # np.isin raises for pandas' NA
        is_indicator = np.vectorize(_is_indicator, [bool])(matrix)
    else:
        is_indicator = np.isin(matrix, (0, 1))
    if not is_indicator.all():
        row, column = np.argwhere(~is_indicator)[0]
        raise RowError(
            f"y has shape {matrix.shape}, so it is a multilabel target and must hold 0 and 1, but "
            f"y[{row}, {column}] is {format_names([matrix[row, column]])}. {hint}",
            row,
        )
    return matrix if matrix.dtype.kind in "biuf" else matrix.astype(np.int64)


def _is_indicator(value: object) -> bool:
    return isinstance(value, Real | np.bool_) and value in (0, 1)


def fit_labels(estimator: EstimatorT, data: Dataset) -> list[EstimatorT]:
    """Return a copy of `estimator` fitted to each column of `data.y`."""
    if isinstance(data.X, Partitions) or is_dask(data.X) or is_dask(data.y):
        raise InMemoryRequiredError(
            "A multilabel target needs X and y in memory. Compute them, or fit one classifier to "
            "each column of y."
        )
    check_row_order(**data._asdict())
    y, params = as_indicator_matrix(data.y), estimator.get_params(deep=False)
    names = getattr(data.y, "column_names", getattr(data.y, "columns", None))
    if isinstance(cv := params["cv"], Iterator):  # every label reads the folds
        params["cv"] = list(cv)
    estimators = []
    with deduplicate_data_warnings():
        for index, offset in enumerate(_split_offset(data.offset, y.shape[1])):
            binary = type(estimator)(**params)
            try:
                binary.fit(
                    data.X, y[:, index], data.sample_weight, groups=data.groups, offset=offset
                )
            except LinealError as error:
                label = index if names is None else format_names([names[index]])
                error.args = (f"For column {label} of y: {error.args[0]}",)
                raise
            if names is not None:
                binary.model_.roles = Roles(target=[str(names[index])])
            estimators.append(binary)
    return estimators


def score_labels(
    scorers: Sequence[Callable[[TableLike, ArrayLike | None], Array]],
    X: TableLike,
    offset: ArrayLike | None,
) -> Array:
    """Return a column for each label: the result of its scorer, or that result's last column."""
    check_row_order(X=X, offset=offset)
    pairs = zip(scorers, _split_offset(offset, len(scorers)), strict=True)
    with deduplicate_data_warnings():
        results = [scorer(X, label_offset) for scorer, label_offset in pairs]
    return np.stack([result if result.ndim == 1 else result[:, -1] for result in results], axis=1)


def _split_offset(offset: ArrayLike | None, label_count: int) -> list[ArrayLike | None]:
    if not is_multilabel(offset):
        return [offset] * label_count
    matrix = as_real(offset, "offset")
    if matrix.shape[1] != label_count:
        raise InputError(
            f"offset has {matrix.shape[1]} columns, but there are {label_count} labels. Give one "
            "column, or one for each label."
        )
    return list(matrix.T)
