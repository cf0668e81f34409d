"""A metric's arguments as partitions, so that each metric is written once.

In each `Dataset`, X is the model's output and y is `y_true`. Data in memory is one partition.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from lineal._utils.labels import as_label_vector, factorize
from lineal._utils.types import ArrayLike, TableLike
from lineal._utils.validation import check_row_order
from lineal.exceptions import InputError
from lineal.metrics.labels import check_same_length, merge_classes
from lineal.partitions import Dataset, InMemory, Partitions, as_partitions, is_dask
from lineal.partitions.base import PartitionT, ResultT, add_nested, label_row_errors

# Internal callers pass None as `y_true`, and partitions in place of the model's output.
Values = ArrayLike | Partitions[Dataset] | None
Weights = ArrayLike | None


class NonEmptyPartitions(Partitions[PartitionT]):
    """Partitions in which None stands for an empty one. Functions are not called on those."""

    def __init__(self, partitions: Partitions[PartitionT | None]) -> None:
        self._partitions = partitions

    def map_with_index(
        self, function: Callable[[PartitionT, int], ResultT]
    ) -> "NonEmptyPartitions[ResultT]":
        def apply_function(partition: PartitionT | None, index: int) -> ResultT | None:
            with label_row_errors(index):
                return None if partition is None else function(partition, index)

        return NonEmptyPartitions(self._partitions.map_with_index(apply_function))

    def select(self, mask: list[bool]) -> "NonEmptyPartitions[PartitionT]":
        return NonEmptyPartitions(self._partitions.select(mask))

    def persist(self) -> "NonEmptyPartitions[PartitionT]":
        return NonEmptyPartitions(self._partitions.persist())

    def reduce(
        self,
        function: Callable[[PartitionT], ResultT],
        merge: Callable[[ResultT, ResultT], ResultT] = add_nested,
    ) -> ResultT:
        mapped = self.map_with_index(lambda partition, _: function(partition))
        results: list[ResultT] = mapped._partitions.reduce(
            lambda value: [] if value is None else [value],
            lambda first, second: [reduce(merge, first + second)] if first or second else [],
        )
        if not results:
            raise InputError("There is no row of positive weight to evaluate. Give at least one.")
        return results[0]


def make_partition_rng(purpose: str, index: int) -> np.random.Generator:
    """Return a repeatable generator. A plain seed could be the one that generated the data."""
    return np.random.default_rng([*purpose.encode(), index])


def is_partitioned(values: object) -> bool:
    return isinstance(values, Partitions) or is_dask(values)


def has_rows(dataset: Dataset) -> bool:
    weight = dataset.sample_weight
    return bool(len(dataset.y) and (weight is None or np.any(weight)))


def to_partitions(y_true: Values, output: Values, sample_weight: Weights) -> Partitions[Dataset]:
    """Combine the three arguments. If `output` is partitions already, they hold all three."""
    if isinstance(output, Partitions):
        return output
    if is_dask(output):
        partitions = as_partitions(_as_2d(output), y_true, sample_weight)
    elif is_dask(y_true):
        swapped = as_partitions(_as_2d(y_true), output, sample_weight)
        partitions = swapped.map(lambda dataset: dataset._replace(X=dataset.y, y=dataset.X))
    else:
        check_row_order(y_true=y_true, y_pred=output, sample_weight=sample_weight)
        return InMemory(Dataset(output, y_true, sample_weight))
    return NonEmptyPartitions(partitions.map(lambda rows: rows if has_rows(rows) else None))


def _as_2d(collection: TableLike) -> TableLike:
    """Convert a Dask series or vector to a single column."""
    if hasattr(collection, "to_frame"):
        return collection.to_frame()
    return collection if collection.ndim > 1 else collection[:, None]  # type: ignore[union-attr, index]


def as_labeled_partitions(y_true: Values, output: Values, weight: Weights) -> Partitions[Dataset]:
    """As `to_partitions`, but each partition has every class, if only in a row of weight 0."""
    partitions = to_partitions(y_true, output, weight)
    if isinstance(partitions, InMemory):
        return partitions
    partitions = partitions.persist()
    classes = partitions.reduce(
        lambda dataset: factorize(dataset.y, "y_true")[0],
        lambda first, second: merge_classes(first, second, ("One partition of y_true", "another")),
    )

    def pad_classes(dataset: Dataset) -> Dataset:
        y, X = as_label_vector(dataset.y, "y_true"), np.asarray(dataset.X)
        check_same_length(y, X, "the model's output")
        weight = np.ones(len(y)) * (1 if dataset.sample_weight is None else dataset.sample_weight)
        zeros = np.zeros(len(classes), np.intp)
        return Dataset(np.concatenate([X, X[zeros]]), np.append(y, classes), np.r_[weight, zeros])

    return partitions.map(pad_classes)
