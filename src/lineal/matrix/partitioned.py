"""A design whose rows are partitioned. Each partition is a `Design` in the same coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats, Indices
from lineal.matrix.design import Design, ReadCounter, factor_stacked_blocks
from lineal.matrix.passes import sum_column_moments
from lineal.matrix.standardization import choose_sparse_shift, compute_scale, convert_moments
from lineal.matrix.storage import Storage, make_zero_column
from lineal.partitions import Partitions, label_row_errors


class RowMetadata(NamedTuple):
    """What tuning and inference need to know of each row. The objective uses none of it."""

    sample_weight: Floats | None = None  # as passed: without class weights, and not rescaled
    groups: Array | None = None
    class_indices: Indices | None = None
    inclusion_probability: Floats | None = None  # for the rows of a subsample
    first_row: int = 0  # the index of the first row among those of all partitions
    second_groups: Array | None = None  # hashed; the second dimension of two-way clusters


class EncodedPartition(NamedTuple):
    """Some rows of X, and the data that belongs to them."""

    storage: Storage
    weight: Floats | None
    y: Floats
    offset: Floats | None
    metadata: RowMetadata
    partition_index: int = 0  # among the user's partitions, for error messages


@dataclass
class ColumnStats:
    """The `MatrixInfo` of one or more partitions, with sums over their rows."""

    shape: tuple[int, ...]
    entries: int
    is_sparse: bool
    stores_shifted: bool
    gram_cost: float
    nonzero_counts: Floats
    weight_sum: float
    shift_weight: float  # the weight sum of the partition that `shift` is from
    shift: Floats
    sums: Floats  # weighted, of x - shift and of its square

    @staticmethod
    def from_partition(partition: EncodedPartition) -> ColumnStats:
        X, (n_rows, _, weight_sum) = partition.storage, _measure_partition(partition)
        with label_row_errors(partition.partition_index):
            sums = sum_column_moments(X, partition.weight)
        cost, counts = n_rows * X.gram_cost_per_row, n_rows * X.estimate_density(500_000)
        info = X.shape, X.entries, X.is_sparse, X.stores_shifted
        return ColumnStats(*info, cost, counts, weight_sum, weight_sum, X.shift, sums)

    def __add__(self, other: ColumnStats) -> ColumnStats:
        """Merge about the shift of the heavier partition."""
        base, moved = (self, other) if self.shift_weight >= other.shift_weight else (other, self)
        step = moved.shift - base.shift
        first = moved.sums[0] + moved.weight_sum * step
        return replace(
            base,
            shape=(self.shape[0] + other.shape[0], self.shape[1]),
            entries=self.entries + other.entries,
            gram_cost=self.gram_cost + other.gram_cost,
            nonzero_counts=self.nonzero_counts + other.nonzero_counts,
            weight_sum=self.weight_sum + other.weight_sum,
            sums=base.sums + np.array([first, moved.sums[1] + step * (moved.sums[0] + first)]),
        )

    @property
    def gram_cost_per_row(self) -> float:
        return self.gram_cost / self.shape[0]

    def estimate_density(self) -> Floats:
        return self.nonzero_counts / self.shape[0]

    def compute_mean_and_std(self) -> tuple[Floats, Floats]:
        return convert_moments(self.sums / self.weight_sum, self.shift)


EncodedPartitions = Partitions[EncodedPartition]


@dataclass(eq=False, kw_only=True)
class PartitionedDesign(Design):
    """A design that has no `storage`, and computes its sums by a pass over `partitions`."""

    source: ColumnStats = field(kw_only=False)
    partitions: EncodedPartitions
    # The R factor of the design with the targets appended, once it has been computed.
    augmented_r_factor: Floats | None = field(default=None, init=False)

    @staticmethod
    def from_partitions(
        partitions: EncodedPartitions, intercept: bool, read_counter: ReadCounter | None = None
    ) -> PartitionedDesign:
        """Compute the column statistics in one pass, and give all partitions the same shift."""
        stats = partitions.reduce(ColumnStats.from_partition)
        mean, std = stats.compute_mean_and_std()
        if not intercept:
            stats, mean = replace(stats, shift=0 * mean), mean + stats.shift
        elif stats.stores_shifted and (shift := choose_sparse_shift(mean, std)).any():
            partitions = _shift_partitions(partitions, shift).persist()
            stats = partitions.reduce(ColumnStats.from_partition)
            mean, std = stats.compute_mean_and_std()
        if not stats.stores_shifted:
            partitions = _shift_partitions(partitions, stats.shift)
        scale, mean = compute_scale(mean, std, intercept)
        read_counter = read_counter or ReadCounter()
        read_counter.entries += stats.entries
        return PartitionedDesign(
            stats, None, scale, mean, std, read_counter, stats.weight_sum, partitions=partitions
        )

    def restandardize(self, partitions: EncodedPartitions) -> PartitionedDesign:
        """Return the design of `partitions`, which hold the same rows with other weights."""
        self.record_pass()
        stats = partitions.reduce(ColumnStats.from_partition)
        mean, std = stats.compute_mean_and_std()
        scale, mean = compute_scale(mean, std, self.has_intercept)
        return PartitionedDesign(
            stats,
            None,
            scale,
            mean,
            std,
            self.read_counter,
            stats.weight_sum,
            partitions=partitions,
        )

    def with_partitions(self, partitions: EncodedPartitions) -> PartitionedDesign:
        """Return a design of other rows or weights, in this design's coordinates."""
        n_rows, entries, weight_sum = partitions.reduce(_measure_partition)
        shape, cost = (n_rows, self.n_columns - 1), n_rows * self.source.gram_cost_per_row
        stats = replace(self.source, shape=shape, entries=entries, gram_cost=cost)
        return replace(self, source=stats, global_weight_sum=weight_sum, partitions=partitions)

    def drop_all_features(self) -> PartitionedDesign:
        n, weight_sum, zero = self.n_rows, self.weight_sum, np.zeros(1)
        info = (n, 1), n, False, False
        stats = ColumnStats(*info, n, zero, weight_sum, 0.0, zero, np.zeros((2, 1)))
        scale = np.array([self.scale[0], 0.0])
        partitions = self.partitions.map(
            lambda rows: rows._replace(storage=make_zero_column(len(rows.y)))
        )
        return PartitionedDesign(
            stats, None, scale, scale, zero, ReadCounter(), weight_sum, partitions=partitions
        )

    def make_partition_builder(self) -> Callable[[EncodedPartition], Design]:
        """Return a function from a partition to its design, which is small to send to a worker."""
        scale, mean, std, weight_sum = self.scale, self.mean, self.std, self.weight_sum
        return lambda partition: Design(
            partition.storage, partition.weight, scale, mean, std, ReadCounter(), weight_sum
        )

    def _compute_covariance(self) -> Floats:
        self.record_pass()
        build_design = self.make_partition_builder()
        return self.partitions.reduce(lambda partition: build_design(partition).covariance)

    def compute_r_factor(self) -> Floats:
        if self.augmented_r_factor is None:
            self.record_pass()
            build_design = self.make_partition_builder()

            def factor_partition(partition: EncodedPartition) -> Floats:
                y = partition.y if partition.offset is None else partition.y - partition.offset
                return build_design(partition).compute_augmented_r_factor(y)

            self.augmented_r_factor = self.partitions.reduce(
                factor_partition, lambda first, second: factor_stacked_blocks([first, second])
            )
        return self.augmented_r_factor[: self.n_columns, : self.n_columns]


def _measure_partition(partition: EncodedPartition) -> tuple[int, int, float]:
    """Return the number of rows, the number of entries and the weight sum."""
    X, weight = partition.storage, partition.weight
    return X.shape[0], X.entries, float(X.shape[0] if weight is None else weight.sum())


def _shift_partitions(partitions: EncodedPartitions, shift: Floats) -> EncodedPartitions:
    return partitions.map(lambda rows: rows._replace(storage=rows.storage.with_shift(shift)))
