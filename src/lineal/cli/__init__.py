"""The `lineal` command: argument parsing and printing. `lineal.workflows` does the work.

A command's module imports its libraries inside the command, so that `--help` loads none of them.
"""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import lineal
from lineal._utils.signals import exit_on_termination
from lineal.cli import terminal
from lineal.cli.formatter import format_flag
from lineal.exceptions import LinealError, use_parameter_formatter

_COMMANDS = {
    "fit": "Fit and tune a model, and evaluate it on held-out rows.",
    "predict": "Score the rows of a table.",
    "show": "Print a model's coefficients.",
    "inspect": "Print how each column of a table is read.",
    "evaluate": "Evaluate a model on labeled rows.",
    "compare": "Compare several models on the same labeled rows.",
    "export": "Write a model as ONNX or SQL.",
}


def _build_app() -> App:
    app = App(
        name="lineal",
        help="Linear regression and classification.\n\n"
        "Try: lineal fit example:penguins --target species",
        version=lineal.__version__,
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=(), json_dict=False, json_list=False),
    )
    for index, (name, summary) in enumerate(_COMMANDS.items()):
        module = "evaluate" if name == "compare" else name
        app.command(f"lineal.cli.{module}:run_{name}", name=name, help=summary, sort_key=index)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Imports create many objects and no garbage, so collecting them, also at exit, is wasted.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        with (
            exit_on_termination(),
            terminal.configure_output(),
            use_parameter_formatter(format_flag),
        ):
            app = _build_app()
            app(arguments, print_error=False, exit_on_error=False, result_action="return_value")
        sys.stdout.flush()
    except CycloptsError as error:
        terminal.print_message(f"Error: {error} See --help.")
        return 2
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except SystemExit as error:
        if isinstance(error.__context__, BrokenPipeError):  # Rich handled it, during --help
            return 141
        raise
    except BaseException as error:  # a panic in Polars is not an Exception
        if "--debug" in arguments:
            terminal.print_message(traceback.format_exc().rstrip())
        message, status = _describe_failure(error)
        terminal.print_message(message)
        return status
    return 0


def _describe_failure(error: BaseException) -> tuple[str, int]:
    """Return the message and the exit status."""
    if isinstance(error, KeyboardInterrupt):
        return "Stopped.", 130
    if isinstance(error, MemoryError):
        return "Error: Out of memory. Use fewer rows, or exclude columns with --drop.", 1
    if isinstance(error, OSError) and error.strerror:
        return f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror}.", 1
    if isinstance(error, LinealError | OSError):
        return f"Error: {error}", 1
    hint = "This is a bug in lineal. Run the command with --debug, and report the traceback."
    return f"Internal error: {type(error).__name__}: {error}\n{hint}", 70  # EX_SOFTWARE
