"""Detect a forked child in which Polars would deadlock.

A fork copies Polars' thread pool without its threads, so every expression then waits forever.
Constructors, casts, `gather`, `hash` and conversions to NumPy do not use the pool: numbers and
categories are encoded with those alone, and everything else calls `check_polars_threads` first.
"""

import os
import sys
import threading
from functools import cache

from lineal.exceptions import LinealError

_PROBE_TIMEOUT = 1.0  # seconds; the probe takes a millisecond if the pool has threads
_IMPORT_PID = os.getpid()


class ForkError(LinealError, RuntimeError):
    """The operation needs Polars' thread pool, which this forked process lacks."""


def check_polars_threads(subject: str) -> None:
    """Raise ForkError if a Polars expression would deadlock. `subject` names the operation."""
    multiprocessing = sys.modules.get("multiprocessing")
    process_type = type(multiprocessing.current_process()).__name__ if multiprocessing else ""
    if os.getpid() == _IMPORT_PID and process_type not in ("ForkProcess", "Process"):
        return
    if _run_probe(os.getpid()).is_alive():
        raise ForkError(
            f"{subject} needs Polars' threads, which a forked process lacks once its parent has "
            "used Polars. Start the process with multiprocessing.get_context('spawn'), or pass a "
            "pandas frame whose columns have numeric and categorical dtypes."
        )


@cache
def _run_probe(pid: int) -> threading.Thread:
    """Evaluate an expression on a thread, once for each process ID."""
    import polars as pl

    probe = threading.Thread(target=lambda: pl.Series(["b", "a"]).str.reverse().sort(), daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT)
    return probe
