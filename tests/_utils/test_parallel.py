"""Thread counts, the BLAS limit, and cancellation."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lineal._utils import blas_threads, parallel
from lineal._utils.parallel import (
    count_threads,
    limit_threads,
    map_columns,
    parallel_for,
    parallel_map,
)

requires_two_threads = pytest.mark.skipif(count_threads(1e9) < 2, reason="needs two cores")


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_overlapping_blocks_in_other_threads_limit_and_restore_blas():
    first, second = limit_threads(), limit_threads()
    with (
        threadpool_limits(2, user_api="blas"),
        ThreadPoolExecutor(1) as first_thread,
        ThreadPoolExecutor(1) as second_thread,
    ):
        first_thread.submit(first.__enter__).result()
        second_thread.submit(second.__enter__).result()
        first_thread.submit(first.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {1}
        second_thread.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {2}
    assert get_blas_thread_counts() == {1}  # the caller's own block could restore its limit


@requires_two_threads
def test_thread_local_blas_is_limited_in_worker_threads(monkeypatch):
    state, barrier = threading.local(), threading.Barrier(2)
    library = SimpleNamespace(
        get_num_threads=lambda: getattr(state, "count", 8),
        set_num_threads=lambda count: setattr(state, "count", count),
    )
    monkeypatch.setattr(
        blas_threads, "_find_libraries", lambda is_thread_local: [library] * is_thread_local
    )

    def get_thread_count(start, stop):
        barrier.wait(30)
        return library.get_num_threads()

    with limit_threads(2):
        assert parallel_for(get_thread_count, 2, 1e9) == [1, 1]
    assert library.get_num_threads() == 8


@pytest.mark.parametrize(
    ("variable", "n_jobs", "expected"),
    [
        ("", None, 8),
        ("3", None, 3),
        ("2,4", None, 2),
        ("64", None, 8),
        ("0", None, 8),
        ("many", None, 8),
        ("1", 4, 4),
        ("1", -2, 7),
    ],
)
def test_thread_count_follows_n_jobs_then_environment(monkeypatch, variable, n_jobs, expected):
    monkeypatch.setattr(parallel, "_count_cpus", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    with limit_threads(n_jobs):
        assert count_threads(1e9) == expected


def test_map_columns_obeys_the_thread_limit():
    with limit_threads(1):
        threads = map_columns(lambda _: threading.get_ident(), range(8), 10**6)
    assert set(threads) == {threading.get_ident()}


def test_map_columns_raises_the_error_of_the_first_invalid_column():
    def reject_column(index):
        time.sleep(0.05 * (index == 0))
        raise ValueError(f"column {index}")

    with pytest.raises(ValueError, match="column 0"):
        map_columns(reject_column, range(4), 10**6)


@requires_two_threads
def test_failure_cancels_concurrent_fits():
    started, finished = threading.Event(), threading.Event()

    def run_job(should_fail):
        if should_fail:
            started.wait(30)
            raise ValueError("the cause")
        try:
            started.set()
            while True:
                parallel_for(range, 1, 1)
        finally:
            finished.set()

    with pytest.raises(ValueError, match="the cause"):
        parallel_map(run_job, [False, True], 1e9)
    assert finished.wait(30)
