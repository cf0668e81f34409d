"""Labeled rows as partitions, and a subsample of them that fits in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal._utils.hashing import hash_groups, hash_integers
from lineal._utils.types import ArrayLike, Indices, TableLike
from lineal._utils.validation import check_row_order
from lineal.exceptions import InputError, InputTypeError
from lineal.formula import Formula
from lineal.metrics.inputs import is_partitioned
from lineal.partitions import Dataset, InMemory, Partitions, as_partitions
from lineal.schema.frames import collect_if_lazy, is_frame, take_rows, to_polars

# The size of a subsample of partitioned data. A larger one finds more duplicate rows, and takes
# more memory on the client. No benchmark exercises these.
SUBSAMPLE_CELLS = 2_000_000
SUBSAMPLE_MIN_ROWS, SUBSAMPLE_MAX_ROWS = 2_000, 50_000


def as_labeled_data(
    X: TableLike,
    y: TableLike = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    formulas: Sequence[Formula] = (),
) -> Partitions[Dataset]:
    """Return the arguments as partitions. If `X` is partitions already, it holds all of them.

    The left sides of `formulas` give y. They must agree with each other, and with any `y`.
    """
    if y is None and not (formulas or isinstance(X, Partitions)):
        raise InputTypeError("y is None. Give the true value of each row.")
    dataset = Dataset(collect_if_lazy(X), y, sample_weight, offset, groups)
    check_row_order(**dataset._asdict())
    data = as_partitions(*dataset) if is_partitioned(X) else InMemory(dataset)
    for formula in formulas:
        from lineal.formula.target import bind_targets  # imports Polars

        data = bind_targets(formula, data, is_partitioned(X))
    return data


def take_dataset_rows(dataset: Dataset, rows: Indices) -> Dataset:
    return Dataset(*(v if v is None or np.isscalar(v) else take_rows(v, rows) for v in dataset))


class Subsample(NamedTuple):
    """All the rows of data in memory, or random rows whatever the boundaries of partitions.

    From partitions it has only y, X if that is a frame, and the hashes of the groups.
    """

    dataset: Dataset
    row_indices: Indices
    partition_starts: Indices  # and the end of the last partition

    @property
    def is_complete(self) -> bool:
        return bool(len(self.row_indices) == self.partition_starts[-1])


def draw_subsample(data: Partitions[Dataset]) -> Subsample:
    if isinstance(data, InMemory):
        n_rows = len(data.partition.y)
        return Subsample(data.partition, np.arange(n_rows), np.array([0, n_rows]))
    sizes, widths = zip(*data.collect(lambda d: (len(d.y), d.X.shape[1])), strict=True)
    starts = np.cumsum([0, *sizes])
    size = np.clip(SUBSAMPLE_CELLS // max(*widths, 1), SUBSAMPLE_MIN_ROWS, SUBSAMPLE_MAX_ROWS)
    fraction = size / max(starts[-1], 1)

    def draw_rows(partition: Dataset, index: int) -> list[tuple[object, ...]]:
        rows = starts[index] + np.arange(len(partition.y))
        # The complement makes the draw independent of the holdout split, which hashes `rows`.
        is_drawn = hash_integers(~rows) < fraction * 2.0**64
        if partition.sample_weight is not None:
            is_drawn &= np.asarray(partition.sample_weight) != 0
        if not is_drawn.any():
            return []
        X, y, *_, groups = take_dataset_rows(partition, np.flatnonzero(is_drawn))
        keys = None if groups is None else hash_groups(groups)
        return [(to_polars(X) if is_frame(X) else None, np.asarray(y), keys, rows[is_drawn])]

    if not (drawn := data.map_with_index(draw_rows).reduce(list, lambda a, b: a + b)):
        raise InputError("There is no row of positive weight. Give at least one.")
    frames, *columns = zip(*drawn, strict=True)
    y, keys, rows = (None if column[0] is None else np.concatenate(column) for column in columns)
    X = None
    if frames[0] is not None:
        import polars as pl

        X = pl.concat(frames, how="vertical_relaxed")
    return Subsample(Dataset(X, y, groups=keys), np.asarray(rows), starts)
