"""One thread pool for every kernel, with BLAS limited to one thread during a fit."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import TypeVar

from lineal._utils.blas_threads import inherit_blas_limit, limit_blas_threads
from lineal._utils.types import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sizes in matrix entries. The ridge and logistic workloads of benchmarks/solvers.py exercise them.
_MIN_WORK_PER_THREAD = 150_000  # less does not repay waking a thread
_MIN_WORK_PER_CHUNK = 2_000_000
_MIN_INTERRUPTIBLE_SIZE = 1_000_000
_MIN_PARALLEL_ROWS = 50_000  # of a column that gets its own thread
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_errors: ContextVar[Sequence[BaseException]] = ContextVar("errors", default=())


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_count_cpus(), thread_name_prefix="lineal")


if hasattr(os, "register_at_fork"):  # a forked child has none of the pool's threads
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


@cache
def _count_cpus() -> int:
    """Return the number of CPUs that the affinity mask and a container's quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


def _get_thread_limit() -> int:
    """Return the limit of the enclosing `limit_threads`, or else the default."""
    if (limit := _threads.get()) is not None:
        return limit
    # joblib and Dask set this variable in their worker processes. It lists a count for each level.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(requested) if requested.isdecimal() else 0, _count_cpus()) or _count_cpus()


def _submit_task(task: Callable[[], None]) -> Future[None]:
    def run() -> None:
        inherit_blas_limit()
        task()

    return _get_pool().submit(run)


@contextmanager
def limit_threads(n_jobs: int | None = None) -> Iterator[None]:
    """Work on `n_jobs` threads: -1 is every CPU, as in joblib, and None obeys OMP_NUM_THREADS."""
    if n_jobs is None:
        count = _get_thread_limit()
    else:
        count = min(n_jobs, _count_cpus()) if n_jobs > 0 else _count_cpus() + 1 + n_jobs
    token = _threads.set(max(1, count))
    try:
        with limit_blas_threads():
            yield
    finally:
        _threads.reset(token)


def parallel_for(
    task: Callable[[int, int], Result], n: int, work: float, fine: bool = False
) -> list[Result]:
    """Run `task(start, stop)` on equal chunks of range(n). Results come in order of start.

    With `fine` there are more chunks than threads, so that a delayed thread takes fewer.
    """
    if _errors.get():
        raise CancelledError
    threads = max(1, min(count_threads(work), n))
    if threads == 1:
        return [task(0, n)]
    count = min(
        n, threads * (int(min(max(work // (threads * _MIN_WORK_PER_CHUNK), 1), 8)) if fine else 1)
    )
    results: dict[int, Result] = {}
    pending = iter(range(count))

    def run() -> None:
        for index in pending:
            results[index] = task(n * index // count, n * (index + 1) // count)

    futures = [_submit_task(run) for _ in range(1, threads)]
    run()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(count)]


def count_threads(work: float) -> int:
    useful_count = int(work // _MIN_WORK_PER_THREAD)
    return min(_get_thread_limit(), useful_count) if useful_count > 1 else 1


def parallel_map(job: Callable[[Item], Result], items: Sequence[Item], work: float) -> list[Result]:
    """Run fits concurrently, dividing the threads among them. `work` is that of one pass.

    If one fails or is interrupted, the others stop at their next pass.
    """
    count = min(count_threads(work), len(items))
    if count <= 1:
        return [job(item) for item in items]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    pending, threads_per_job = iter(range(len(items))), _get_thread_limit() // count

    def run() -> None:
        _threads.set(threads_per_job)
        _errors.set(errors)
        try:
            for index in pending:
                results[index] = job(items[index])
        except BaseException as error:
            errors.append(error)

    futures = [_submit_task(partial(copy_context().run, run)) for _ in range(1, count)]
    try:
        copy_context().run(run)
        for future in futures:
            if not errors and not future.cancel():
                future.result()
    except KeyboardInterrupt as error:
        errors.append(error)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def run_interruptibly(function: Callable[[Array], Result], matrix: Array) -> Result:
    """Factor a large matrix on another thread, so that Ctrl-C need not wait for LAPACK."""
    if matrix.size < _MIN_INTERRUPTIBLE_SIZE:
        return function(matrix)
    future: Future[Result] = Future()

    def run() -> None:
        try:
            inherit_blas_limit()
            future.set_result(function(matrix))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()


def map_columns(
    function: Callable[[Item], Result], columns: Iterable[Item], n_rows: int
) -> list[Result]:
    """Process long columns in parallel: NumPy and Polars release the GIL."""
    if n_rows < _MIN_PARALLEL_ROWS:
        return [function(column) for column in columns]

    def process_column(column: Item) -> Future[Result]:
        outcome: Future[Result] = Future()
        try:
            outcome.set_result(function(column))
        except Exception as error:  # deferred, so that the first invalid column is the one reported
            outcome.set_exception(error)
        return outcome

    items = list(columns)
    outcomes = parallel_map(process_column, items, len(items) * _MIN_WORK_PER_THREAD)
    return [outcome.result() for outcome in outcomes]
