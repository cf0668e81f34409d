"""Results on standard output; notes, errors and progress on standard error."""

import io
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lineal._utils import progress
from lineal._utils.formatting import escape_control_characters
from lineal.exceptions import DataWarning

if TYPE_CHECKING:
    from rich.progress import Progress

printed_notes: set[str] = set()


def escape_lines(text: str) -> str:
    """Escape control characters other than line feeds."""
    if text.replace("\n", "").isprintable():  # nearly always true, and faster on a large CSV
        return text
    return "\n".join(map(escape_control_characters, text.split("\n")))


def print_output(result: object) -> None:
    print(escape_lines(str(result)))


def print_json(result: object) -> None:
    """Print strict JSON, with null for NaN and infinity."""
    from lineal._utils.json import to_strict_json

    print(json.dumps(to_strict_json(result), indent=2))


def print_message(text: str) -> None:
    print(escape_lines(text), file=sys.stderr)


def print_note(text: str) -> None:
    """Print a note, unless this command already has: it may come as a warning too."""
    if text not in printed_notes:
        printed_notes.add(text)
        print_message(f"Note: {text}")


def print_report(output: object, html_path: Path | None) -> None:
    """Print a report that is text or a dict for JSON, and say where its HTML was written."""
    if html_path is not None:
        print_message(f"Wrote the report to {html_path}.")
    (print_output if isinstance(output, str) else print_json)(output)


@contextmanager
def configure_output() -> Iterator[None]:
    """Print each distinct warning once, as a note, and make every character encodable."""
    printed_notes.clear()
    has_convergence_note = False

    def show_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
        nonlocal has_convergence_note
        # Each fold would repeat a failure to converge, with different numbers.
        is_convergence_note = category.__name__ == "ConvergenceWarning"
        if not (is_convergence_note and has_convergence_note):
            print_note(str(message))
        has_convergence_note |= is_convergence_note

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Piped or redirected output is data, and must not depend on the locale.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        warnings.simplefilter("always", DataWarning)
        yield


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a transient progress bar during the block, if standard error is a terminal."""
    bar: Progress | None = None
    has_reported_compiling = False

    def update_progress(task: str, done: int, total: int | None) -> None:
        nonlocal bar, has_reported_compiling
        if task == progress.COMPILING_TASK:
            if not has_reported_compiling:
                print_message(f"{task}.")
            has_reported_compiling = True
        elif sys.stderr.isatty():
            bar = bar or stack.enter_context(_make_progress_bar())
            if bar.tasks and (bar.tasks[0].description, bar.tasks[0].total) != (task, total):
                bar.remove_task(bar.task_ids[0])
            if not bar.tasks:
                bar.add_task(escape_lines(task), total=total)
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack, progress.use_progress_callback(update_progress):
        yield


def _make_progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, markup=False, emoji=False)
    return Progress(*columns, console=console, transient=True, redirect_stdout=False)
