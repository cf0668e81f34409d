"""Checks for target leakage and duplicate rows, which make validation metrics optimistic."""

import numpy as np
import polars as pl

from lineal._utils.types import Array, ArrayLike, Floats, Frame
from lineal.preprocessing.column_encoders import as_floats
from lineal.schema.categories import factorize
from lineal.schema.frames import to_polars
from lineal.schema.inference import infer_label_kind, is_integer_identifier

# More rows would find leakage into rarer classes, but each column is sorted. No benchmark
# exercises it.
_MAX_SAMPLE_ROWS = 20_000
_MAX_UNEXPLAINED_VARIANCE = 0.002  # as a fraction of the target's, for a column that leaks it


def leaks(X: Frame, y: ArrayLike) -> list[str]:
    """Detect target leakage: columns that, alone, predict the target almost exactly.

    Parameters
    ----------
    X : DataFrame
        A pandas, Polars or Arrow table of features. Above 20,000 rows, a sample is checked.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target.

    Returns
    -------
    list of str
        A message for each such column. The list is empty for fewer than 20 rows.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> from lineal.tables import leaks
    >>> price, area = np.random.default_rng(0).random((2, 100))
    >>> (message,) = leaks(pl.DataFrame({"area": area, "tax": 0.2 * price}), price)
    >>> message.split(":")[0]
    "Column 'tax' suggests target leakage"
    """
    frame, y = to_polars(X), np.asarray(y)
    if len(y) < 20 or y.ndim > 2:
        return []
    if y.ndim == 2:
        return list(dict.fromkeys(message for column in y.T for message in leaks(frame, column)))
    if len(y) > _MAX_SAMPLE_ROWS:
        rows = np.random.default_rng(0).choice(len(y), _MAX_SAMPLE_ROWS, replace=False)
        frame, y = frame[rows], y[rows]
    distinct, codes = np.unique(y, return_inverse=True)
    if len(distinct) < 2:
        return []
    is_continuous = y.dtype.kind in "iuf" and len(distinct) > 20
    target = y.astype(float) if is_continuous else codes
    return [
        f"Column {column.name!r} suggests target leakage: alone, it predicts the target almost "
        "exactly. Drop it, unless it is known before the target is."
        for column in frame
        if _is_leaking(column, target, is_continuous, frame.width)
    ]


def _is_leaking(column: pl.Series, y: Array, is_continuous: bool, n_columns: int) -> bool:
    if column.dtype.is_nested() or column.dtype.is_temporal() or is_integer_identifier(column):
        return False
    if not column.dtype.is_numeric():
        return _is_constant_in_groups(factorize(column)[1], y, is_continuous)
    is_missing = np.isnan(x := as_floats(column))
    if 2 * is_missing.sum() <= len(x):
        x, y_present = x[~is_missing], y[~is_missing]
        if _is_monotone(x, y_present) if is_continuous else _is_separating(x, y_present, n_columns):
            return True
    if is_continuous or not is_missing.any():
        return False
    return _is_constant_in_groups(is_missing.astype(int), y)


def _is_monotone(x: Floats, y: Floats) -> bool:
    """Return True if y is a monotone function of x, or almost a linear one."""
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    steps = np.diff(y[np.argsort(x)])
    is_monotone = len(np.unique(x)) > 20 and ((steps >= 0).all() or (steps <= 0).all())
    with np.errstate(all="ignore"):
        return bool(is_monotone or 1 - np.corrcoef(x, y)[0, 1] ** 2 < _MAX_UNEXPLAINED_VARIANCE)


def _is_separating(x: Floats, class_codes: Array, n_columns: int) -> bool:
    """Return True if thresholds on x separate the classes, beyond chance among `n_columns`."""
    distinct, ranks = np.unique(x, return_inverse=True)
    if len(distinct) <= 50 and _is_constant_in_groups(ranks, class_codes):
        return True
    counts = np.bincount(class_codes)
    minority_count = len(x) - counts.max()
    if len(distinct) < 2 or minority_count < 5 + np.log10(n_columns):
        return False
    # Ties are broken at random, so that a nearly constant column cannot pass.
    ordered = class_codes[np.lexsort((np.random.default_rng(0).random(len(x)), ranks))]
    change_count = np.count_nonzero(np.diff(ordered))
    return bool(change_count <= np.count_nonzero(counts) - 1 + 0.01 * minority_count)


def _is_constant_in_groups(groups: Array, y: Array, is_continuous: bool = False) -> bool:
    """Return True if y is almost constant within each group. Groups of one row are ignored."""
    has_peers = np.bincount(groups)[groups] > 1
    if 2 * has_peers.sum() < (n_rows := len(y)):
        return False
    groups, y = np.unique(groups[has_peers], return_inverse=True)[1], y[has_peers]
    sizes = np.bincount(groups)
    if len(y) < 3 * len(sizes):
        return False
    if is_continuous:
        means = np.bincount(groups, y) / sizes
        return bool(np.var(y - means[groups]) < _MAX_UNEXPLAINED_VARIANCE * np.var(y))
    pairs, counts = np.unique(groups.astype(np.int64) * n_rows + y, return_counts=True)
    majority_counts = np.zeros(len(sizes), int)
    np.maximum.at(majority_counts, pairs // n_rows, counts)
    minority_count = len(y) - np.bincount(y).max()
    return bool(minority_count >= 5 and len(y) - majority_counts.sum() <= 0.01 * minority_count)


def repeated_rows(train: Frame, test: Frame) -> int:
    """Count the rows of `test` that also occur in `train`.

    Parameters
    ----------
    train, test : DataFrame
        pandas, Polars or Arrow tables. Only the columns that both have are compared, and
        identifier columns are ignored.

    Returns
    -------
    int
        The number of duplicate rows in `test`.

    Examples
    --------
    >>> import polars as pl
    >>> from lineal.tables import repeated_rows
    >>> repeated_rows(pl.DataFrame({"x": [0.5, 1.5]}), pl.DataFrame({"x": [1.5, 2.5]}))
    1
    """
    first, second = to_polars(train), to_polars(test)
    if not (names := [c.name for c in first if c.name in second and not is_identifier(c)]):
        return 0
    # Among a million rows, two different ones share a 64-bit hash once in ten million tables.
    first = first[names].cast({pl.selectors.categorical(): pl.String})
    test_hashes = second[names].cast(first.schema, strict=False).hash_rows()
    return int(test_hashes.is_in(first.hash_rows().implode()).sum())


def is_identifier(column: pl.Series) -> bool:
    if column.dtype != pl.String or column.null_count() == len(column):
        return is_integer_identifier(column)
    return infer_label_kind(column, column.drop_nulls().n_unique()) == "identifier"
