"""Input and output paths, which are checked before any long computation."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lineal._utils.atomic_write import find_descriptor
from lineal._utils.types import FilePath
from lineal.exceptions import InputError
from lineal.io.discovery import list_files
from lineal.io.examples import resolve_example_path


def resolve_path(path: FilePath) -> str:
    """Expand `~` and the name of a bundled table."""
    return os.path.expanduser(resolve_example_path(path))


def is_pipe(path: str) -> bool:
    """Return True if `path` can be read only once."""
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[object]) -> None:
    """Raise InputError unless each output is writable, distinct and not one of the input paths."""
    input_stats = []
    for path in (path for path in inputs if isinstance(path, str | os.PathLike)):
        with suppress(OSError):  # reading the file reports the error
            files = [sys.stdin.fileno()] if path == "-" else list_files(resolve_path(path))
            input_stats += [os.stat(file) for file in files]
    real_paths: set[str] = set()
    for path in map(Path, filter(None, outputs)):
        if path.exists() and not (path.is_file() or path.is_dir()):
            continue  # a device or a pipe has no content to lose
        real_path = os.path.realpath(path)
        directory = os.path.dirname(real_path)
        if path.is_dir():
            reason = "it is a directory. Give a file name"
        elif path.exists() and any(os.path.samestat(path.stat(), stat) for stat in input_stats):
            reason = "it is an input. Choose another name"
        elif path.exists() and find_descriptor(path) is not None:
            continue  # it is already open, and is appended to
        elif real_path in real_paths:
            reason = "two outputs have that name. Choose another for one"
        elif not os.path.isdir(directory):
            reason = f"the directory {path.parent} does not exist. Create it first"
        elif not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            reason = "permission is denied. Choose another path"
        else:
            real_paths.add(real_path)
            continue
        raise InputError(f"Cannot write {path}: {reason}.")
