"""Progress reports from long tasks, sent to a callback that decides how to show them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressCallback = Callable[[str, int, int | None], None]
COMPILING_TASK = "Compiling kernels for this machine; later runs reuse them"

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def report_progress(task: str, done: int = 0, total: int | None = None) -> None:
    """Report that `done` of `total` steps of `task` are finished; None is an unknown total."""
    if (callback := _callback.get()) is not None:
        callback(task, done, total)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Send this thread's reports to `callback` inside the block."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
