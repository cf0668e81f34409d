"""Partitions on Dask, which schedules the tasks and recomputes the results of a lost worker."""

from __future__ import annotations

import functools
import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from lineal._utils.types import Array
from lineal.exceptions import InputError, get_parameter_formatter, use_parameter_formatter
from lineal.partitions.base import Dataset, Merge, Partitions, PartitionT, ResultT, add_nested
from lineal.partitions.local import LocalPartitions
from lineal.partitions.spill import SpillFile

# Dask is optional and mostly untyped.
Collection: TypeAlias = Any  # a Dask array, frame or series
Delayed: TypeAlias = Any
Step = Callable[[Any, int], object]

# Without workers, a Dask array up to this size is persisted in memory, and a larger one in a spill
# file: speed against peak memory. No benchmark set it; benchmarks/cluster.py has workers.
_MAX_IN_MEMORY_BYTES = 1 << 29
# Results that one task merges: fewer tasks against the results that one worker must receive.
# Every fit in benchmarks/cluster.py exercises it.
_MERGE_FAN_IN = 16
_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "shuffle-barrier", "hashjoinp2p")


def is_dask(values: object) -> bool:
    return hasattr(values, "__dask_graph__") and hasattr(values, "to_delayed")


def _has_workers() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")


def _make_task(function: Callable[..., object], name: str) -> Callable[..., Delayed]:
    """Return a delayed `function` whose messages spell parameters as this process now does."""
    import dask

    task = dask.delayed(functools.partial(_run_task, get_parameter_formatter(), function), name)
    # The scheduler keeps its estimates of duration by the prefix of a task's key.
    return lambda *args, key=None: task(*args, dask_key_name=key or f"{name}-{uuid.uuid4().hex}")


def _run_task(formatter: Callable[..., str], function: Callable[..., object], *args: Any) -> object:
    with use_parameter_formatter(formatter):
        return function(*args)


def _apply_steps(steps: tuple[Step, ...] | bytes, partition: object, index: int) -> object:
    for step in pickle.loads(steps) if isinstance(steps, bytes) else steps:
        partition = step(partition, index)
    return partition


@dataclass(frozen=True, eq=False)
class DaskPartitions(Partitions[PartitionT]):
    """Delayed or plain values, and the mapped functions, which one task applies to each."""

    _inputs: list[Delayed]
    _fits_in_memory: bool = False
    _steps: tuple[Step, ...] = ()

    is_remote = True

    def map_with_index(
        self, function: Callable[[PartitionT, int], ResultT]
    ) -> DaskPartitions[ResultT]:
        return DaskPartitions(self._inputs, self._fits_in_memory, (*self._steps, function))

    def select(self, mask: list[bool]) -> DaskPartitions[PartitionT]:
        inputs = self._build_tasks() if self._steps else self._inputs
        return DaskPartitions(list(compress(inputs, mask)), self._fits_in_memory)

    def _build_tasks(self, function: Callable[[PartitionT], object] | None = None) -> list[Delayed]:
        """Return a task for each partition that applies the steps, and then `function`."""
        import cloudpickle

        steps = (*self._steps, lambda value, _: function(value)) if function else self._steps
        # Dask would pickle the steps again for each task, which takes longer.
        payload = cloudpickle.dumps(steps) if _has_workers() else steps
        task = _make_task(functools.partial(_apply_steps, payload), "lineal")
        name = f"lineal-{uuid.uuid4().hex}"
        return [task(value, index, key=(name, index)) for index, value in enumerate(self._inputs)]

    def persist(self) -> Partitions[PartitionT]:
        import dask

        if self._fits_in_memory or _has_workers():
            return DaskPartitions(list(dask.persist(*self._build_tasks())), self._fits_in_memory)
        spill_file = SpillFile[PartitionT]()  # Dask would store all partitions in this process
        entries = dask.compute(*self._build_tasks(spill_file.write), scheduler="threads")
        return LocalPartitions(lambda: map(spill_file.read, entries))

    def reduce(
        self, function: Callable[[PartitionT], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        tasks = self._build_tasks(function)
        merge_task = _make_task(lambda *results: functools.reduce(merge, results), "merge")
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGE_FAN_IN)
            tasks = [merge_task(*tasks[start : start + _MERGE_FAN_IN]) for start in starts]
        result: ResultT = tasks[0].compute()
        return result


def as_partitions(
    X: Collection,
    y: object = None,
    sample_weight: object = None,
    offset: object = None,
    groups: object = None,
) -> Partitions[Dataset]:
    """Partition the other arguments like the Dask array or frame `X`. Partitions pass through."""
    if isinstance(X, Partitions):
        return X
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns, but has {X.ndim} dimensions.")
    arguments = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    _check_shared_shuffles(X, arguments)
    blocks = _get_row_blocks(X)
    aligned = [_align_blocks(X, name, values, len(blocks)) for name, values in arguments.items()]
    task = _make_task(_make_dataset, "dataset")
    fits_in_memory = hasattr(X, "chunks") and X.nbytes <= _MAX_IN_MEMORY_BYTES
    return DaskPartitions(list(map(task, blocks, *aligned)), fits_in_memory)


def map_row_blocks(
    function: Callable[[Any, Any], object], template: Array, X: Collection, offset: object
) -> Collection:
    """Return `function(X, offset)` by partition, as a Dask array with rows like `template`'s."""
    import dask.array

    blocks, empty = _get_row_blocks(X), template[:0]
    row_counts = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(blocks)
    task = _make_task(lambda X, offset: function(X, offset) if X.shape[0] else empty, "map-rows")
    results = map(task, blocks, _align_blocks(X, "offset", offset, len(blocks)))
    shapes = [(row_count, *template.shape[1:]) for row_count in row_counts]
    to_array = functools.partial(dask.array.from_delayed, meta=empty)
    return dask.array.concatenate(list(map(to_array, results, shapes)))


def _check_shared_shuffles(X: Collection, arguments: dict[str, object]) -> None:
    """Reject arrays that each run their own copy of a shuffle, whose row order is arbitrary."""

    def find_shuffles(values: Collection) -> set[str]:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__()}
        return {name for name in names if name.startswith(_UNORDERED_TASKS)}

    others = {name: values for name, values in arguments.items() if is_dask(values)}
    if not any(hasattr(values, "chunks") for values in (X, *others.values())):
        return  # frames are not optimized yet, so they share their shuffles
    shuffles = find_shuffles(X) if others else set()
    for name, values in others.items():
        if find_shuffles(values) != shuffles:
            raise InputError(
                f"X and {name} each repeat a join or shuffle, so their rows come in different "
                "orders. Pass the Dask frame and series themselves, or call persist() on the "
                "joined frame before to_dask_array()."
            )


def _get_row_blocks(values: Collection) -> list[Delayed]:
    if hasattr(values, "chunks") and values.ndim == 2:
        values = values.rechunk({1: -1})
    # Optimizing each collection separately would make X and y each read their shared source, and
    # each run their shared shuffle or join, whose row order differs from run to run.
    blocks = values.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if hasattr(values, "chunks") else blocks)


def _has_known_chunks(values: Collection) -> bool:
    return hasattr(values, "chunks") and not np.isnan(values.shape[0])


def _align_blocks(X: Collection, name: str, values: Collection, block_count: int) -> list[Delayed]:
    """Split `values`, the argument called `name`, at the same rows as `X`."""
    import dask.array

    if values is None or np.isscalar(values):
        return [values] * block_count
    are_known = _has_known_chunks(X) and _has_known_chunks(values)
    if is_dask(values) and not are_known and len(blocks := _get_row_blocks(values)) == block_count:
        return blocks
    if _has_known_chunks(X):
        row_counts = X.chunks[0]
    else:
        row_counts = tuple(DaskPartitions(_get_row_blocks(X)).collect(len))
    if not is_dask(values):
        values = dask.array.from_array(np.asarray(values), chunks=-1, name=False)
    elif not _has_known_chunks(values):
        values = _compute_chunk_sizes(values)
    if len(values) != sum(row_counts):
        raise InputError(
            f"X has {sum(row_counts)} rows, but {name} has {len(values)}. Give one value per row."
        )
    return _get_row_blocks(values.rechunk({0: row_counts}))


def _compute_chunk_sizes(values: Collection) -> Collection:
    """Return an array with known chunks. Dask's conversion would optimize `values` separately."""
    import dask.array

    blocks = _get_row_blocks(values)
    arrays, shapes = map(dask.delayed(np.asarray), blocks), DaskPartitions(blocks).collect(np.shape)
    to_array = functools.partial(dask.array.from_delayed, dtype=object)  # blocks keep their dtype
    return dask.array.concatenate(list(map(to_array, arrays, shapes)))


def _make_dataset(X: Collection, *arguments: Collection) -> Dataset:
    for name, values in zip(Dataset._fields[1:], arguments, strict=True):
        if np.ndim(values) and len(values) != X.shape[0]:
            raise InputError(
                f"A partition of X has {X.shape[0]} rows, but that of {name} has {len(values)}. "
                "Partition both at the same rows."
            )
    return Dataset(X, *arguments)
