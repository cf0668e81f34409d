"""Limit BLAS to one thread while any fit runs, and restore its limit after the last one."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

Limits = list[tuple[LibController, int]]


class _SharedLimit:
    """The limit of the libraries that have one thread count for the whole process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: list[int] = []  # the thread of each open block
        self.original_limits: Limits = []

    def acquire(self) -> None:
        with self.lock:
            self.holders.append(threading.get_ident())
            self.original_limits += _apply_limit(_find_libraries(is_thread_local=False))

    def release(self) -> None:
        with self.lock:
            self.holders.remove(threading.get_ident())
            self._restore_if_unused()

    def reset_after_fork(self) -> None:
        self.lock = threading.Lock()
        self.holders = [holder for holder in self.holders if holder == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if not self.holders:
            _restore_limits(self.original_limits)
            self.original_limits = []


_shared_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.reset_after_fork)


@cache
def _find_libraries(is_thread_local: bool) -> list[LibController]:
    """Return the loaded BLAS libraries whose limit is, or is not, local to the calling thread."""
    return [
        library
        for library in _load_controller().lib_controllers
        if is_thread_local
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


@cache
def _load_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    return ThreadpoolController().select(user_api="blas")


def _set_thread_count(library: LibController, thread_count: int) -> None:
    # threadpoolctl ignores every thread but the one that last set OpenBLAS's limit, until that one
    # gives up control. Overlapping fits start and end in different threads.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread()


def _apply_limit(libraries: list[LibController]) -> Limits:
    """Limit `libraries` to one thread, and return the limits that this replaced."""
    limits = [(x, count) for x in libraries if (count := x.get_num_threads() or 1) > 1]
    for library, _ in limits:
        _set_thread_count(library, 1)
    return limits


def _restore_limits(limits: Limits) -> None:
    for library, thread_count in reversed(limits):
        if library.get_num_threads() == 1:  # otherwise the caller has since set another limit
            _set_thread_count(library, thread_count)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread inside the block. Worker threads call `inherit_blas_limit`."""
    local_limits = _apply_limit(_find_libraries(is_thread_local=True))
    _shared_limit.acquire()
    try:
        yield
    finally:
        _shared_limit.release()
        _restore_limits(local_limits)


def inherit_blas_limit() -> None:
    """Apply the limit of the running fits, if any, to a thread that lineal owns."""
    if _shared_limit.holders:
        _apply_limit(_find_libraries(is_thread_local=True))
