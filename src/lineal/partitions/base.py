"""The map-reduce interface to partitioned data, and its one-partition case."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from lineal.exceptions import RowError

PartitionT = TypeVar("PartitionT")
ResultT = TypeVar("ResultT")
Merge = Callable[[ResultT, ResultT], ResultT]


class Dataset(NamedTuple):
    """The row-aligned arguments of `fit`. Their types change as they are validated and encoded."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None


def add_nested(first: Any, second: Any) -> Any:
    """Add numbers or arrays, or tuples, lists or dicts of them. None is the identity element."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: add_nested(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, tuple | list):
        return [add_nested(a, b) for a, b in zip(first, second, strict=True)]
    return first + second


class Partitions(ABC, Generic[PartitionT]):
    """A nonempty sequence of partitions. A function passed to it may run in another process."""

    is_remote = False  # whether results are sent over a network

    @abstractmethod
    def map_with_index(self, function: Callable[[PartitionT, int], ResultT]) -> Partitions[ResultT]:
        """Apply `function(partition, index)`. The result may be lazy: recomputed on each pass."""

    def map(self, function: Callable[[PartitionT], ResultT]) -> Partitions[ResultT]:
        """Apply `function(partition)`, as lazily as `map_with_index`."""
        return self.map_with_index(lambda partition, _: function(partition))

    @abstractmethod
    def select(self, mask: list[bool]) -> Partitions[PartitionT]:
        """Return the partitions whose entry in `mask` is true. There must be at least one."""

    @abstractmethod
    def persist(self) -> Partitions[PartitionT]:
        """Compute the partitions once, and store them in a spill file or in the workers' memory."""

    @abstractmethod
    def reduce(
        self, function: Callable[[PartitionT], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        """Apply `function` in one pass, and merge its results in order. `merge` is associative."""

    def collect(self, function: Callable[[PartitionT], ResultT]) -> list[ResultT]:
        """Apply `function` in one pass, and list its results."""
        return self.reduce(lambda partition: [function(partition)], lambda a, b: a + b)


class InMemory(Partitions[PartitionT]):
    """Data in memory: a single partition, to which functions are applied eagerly."""

    def __init__(self, partition: PartitionT) -> None:
        self.partition = partition

    def map_with_index(self, function: Callable[[PartitionT, int], ResultT]) -> Partitions[ResultT]:
        return InMemory(function(self.partition, 0))

    def select(self, mask: list[bool]) -> Partitions[PartitionT]:
        return self

    def persist(self) -> Partitions[PartitionT]:
        return self

    def reduce(
        self, function: Callable[[PartitionT], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        return function(self.partition)


@contextmanager
def label_row_errors(partition_index: int) -> Iterator[None]:
    """Set the `partition` of a `RowError` from the block, since its `row` is relative to that."""
    try:
        yield
    except RowError as error:
        if error.partition is None:
            error.partition = partition_index
        raise
