"""Warnings that every validation metric may be optimistic: target leakage and duplicate rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lineal._utils.hashing import Keys, hash_groups, hash_integers
from lineal._utils.types import Array
from lineal._utils.validation import is_sparse
from lineal.formula import parse_formula
from lineal.model_selection.copies import N_COLUMN_BLOCKS, combine_keys, find_copies
from lineal.partitions import Dataset
from lineal.schema.frames import is_frame, to_polars

if TYPE_CHECKING:
    import polars as pl


def detect_leakage(dataset: Dataset, formula: str | None = None) -> list[str]:
    if not is_frame(dataset.X):
        return []
    from lineal.evaluation.leakage import leaks  # imports Polars

    if formula is None:
        return leaks(dataset.X, dataset.y)
    from lineal.formula.encoding import FormulaPlan
    from lineal.formula.target import list_columns

    plan = FormulaPlan(parse_formula(formula), list_columns(dataset.X))
    return leaks(plan.select_columns(dataset.X), dataset.y) if plan.factors else []


def compute_row_keys(dataset: Dataset) -> Keys:
    """Return the keys of `find_copies` for rows as they were given. Identifiers are ignored."""
    X = dataset.X
    if is_frame(X):
        from lineal.evaluation.leakage import is_identifier  # imports Polars

        frame = to_polars(X)
        columns = [column for column in frame if not is_identifier(column)] or frame.get_columns()
        hashes = [_hash_column(column) for column in columns]
    elif is_sparse(X):
        X = X.tocsr()
        entries = hash_integers(_hash_values(X.data) ^ hash_integers(X.indices))
        sums = np.append(np.uint64(0), np.cumsum(entries * (X.data != 0)))
        hashes = [np.diff(sums[X.indptr])]
    else:
        array = np.asarray(X, object if isinstance(X, list) else None)
        hashes = [_hash_values(values) for values in array.reshape(len(array), -1).T]
    blocks = np.array_split(np.array(hashes), min(N_COLUMN_BLOCKS, len(hashes)))
    y = np.asarray(dataset.y)
    blocks.append(np.array([_hash_values(values) for values in y.reshape(len(y), -1).T]))
    return np.array([combine_keys(block) for block in blocks])


def _hash_column(column: pl.Series) -> Keys:
    from lineal.schema.categories import as_labels

    if column.dtype.is_numeric():  # an integer equals the same number as a float
        return _hash_values(column.cast(float).to_numpy())
    return np.asarray(as_labels(column).hash().to_numpy())


def _hash_values(values: Array) -> Keys:
    if values.dtype.kind in "biuf":
        return (values.astype(np.float64) + 0.0).view(np.uint64)
    return hash_groups(values if values.dtype.kind == "U" else list(map(str, values.tolist())))


def count_copies(train: Dataset, test: Dataset) -> int:
    """Count the rows of the frame `test` that are copies of rows of the frame `train`."""
    if not (is_frame(train.X) and is_frame(test.X)):
        return 0
    first, second = to_polars(train.X), to_polars(test.X)
    if not (names := [name for name in first.columns if name in second.columns]):
        return 0
    train_keys = compute_row_keys(train._replace(X=first[names]))
    test_keys = compute_row_keys(test._replace(X=second[names]))
    if len(train_keys) != len(test_keys):
        return 0
    originals, n_train = find_copies(np.hstack([train_keys, test_keys])), train_keys.shape[1]
    return 0 if originals is None else int(np.count_nonzero(originals[n_train:] < n_train))


def describe_duplicates(copy_count: int, n_rows: int, is_complete: bool) -> list[str]:
    """Return the warning, if any, for `copy_count` copies among `n_rows` validation rows."""
    if not copy_count:
        return []
    return [
        f"{'' if is_complete else 'In a sample of the data, '}{copy_count:,} of the "
        f"{n_rows:,} held-out rows also occur among the training rows. If they are duplicates, "
        "the metrics are optimistic: remove them, or give them one group."
    ]
