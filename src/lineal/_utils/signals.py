"""Run cleanup code when the process is terminated."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATION_SIGNALS = [x for x in signal.Signals if x.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise SystemExit in the block, so that `finally` clauses run.

    A signal that the program handles or ignores, as under nohup, is left as it is.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    replaced = [
        x for x in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(x) is signal.SIG_DFL
    ]
    status = None

    def raise_exit(signal_number: int, _: object) -> None:
        nonlocal status
        status = 128 + signal_number
        raise SystemExit(status)

    for signal_number in replaced:
        signal.signal(signal_number, raise_exit)
    try:
        yield
    finally:
        for signal_number in replaced:
            signal.signal(signal_number, signal.SIG_DFL)
        if status is not None:  # a library may have caught the exception, or converted it
            raise SystemExit(status)
