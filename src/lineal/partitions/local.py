"""Partitions that this process iterates over one at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count

from lineal.partitions.base import Merge, Partitions, PartitionT, ResultT, add_nested
from lineal.partitions.spill import SpillFile


class LocalPartitions(Partitions[PartitionT]):
    """Lazy partitions. Each call of `start_pass` returns a new iterable over at least one."""

    def __init__(self, start_pass: Callable[[], Iterable[PartitionT]]) -> None:
        self._start_pass = start_pass

    def __iter__(self) -> Iterator[PartitionT]:
        return iter(self._start_pass())

    def map_with_index(
        self, function: Callable[[PartitionT, int], ResultT]
    ) -> LocalPartitions[ResultT]:
        return LocalPartitions(lambda: map(function, self, count()))

    def select(self, mask: list[bool]) -> LocalPartitions[PartitionT]:
        return LocalPartitions(lambda: compress(self, mask))

    def persist(self) -> LocalPartitions[PartitionT]:
        spill_file = SpillFile[PartitionT]()
        entries = list(map(spill_file.write, self))
        return LocalPartitions(lambda: map(spill_file.read, entries))

    def reduce(
        self, function: Callable[[PartitionT], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        return functools.reduce(merge, map(function, self))
