"""Atomic output."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lineal._utils.signals import exit_on_termination
from lineal._utils.types import FilePath
from lineal.exceptions import InputError

_DESCRIPTOR_PATTERN = r"/(?:dev|proc/(\d+)(?:/task/\d+)?)/fd/(\d+)"
_MAX_SYMLINK_DEPTH = 40


def find_descriptor(path: Path) -> int | Path | None:
    """Return the file descriptor that `path` names, as /dev/stdout does, or None.

    A descriptor of another process is returned as its path.
    """
    for _ in range(_MAX_SYMLINK_DEPTH):
        path = Path(os.path.realpath(path.parent), path.name)
        if match := re.fullmatch(_DESCRIPTOR_PATTERN, str(path)):
            return int(match[2]) if match[1] in (None, str(os.getpid())) else path
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has ended without error.

    If `path` names an open file descriptor, the content is written to that descriptor instead.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory. Give a file name.")
    descriptor = find_descriptor(path)
    is_special = path.exists() and not path.is_file() and not path.is_socket()
    if is_special:  # a device or a pipe cannot be replaced
        yield path
        return
    writer = _replace_file(path) if descriptor is None else _copy_to_descriptor(descriptor)
    with exit_on_termination(), writer as temporary:
        yield temporary


@contextmanager
def _copy_to_descriptor(descriptor: int | Path) -> Iterator[Path]:
    """Write at the descriptor's position. Opening its path again would truncate the file."""
    with tempfile.TemporaryDirectory(prefix="lineal-") as directory:
        yield (temporary := Path(directory, "output"))
        sys.stdout.flush()
        is_own = isinstance(descriptor, int)
        with (
            temporary.open("rb") as source,
            open(descriptor, "wb" if is_own else "ab", closefd=not is_own) as destination,
        ):
            shutil.copyfileobj(source, destination)


@contextmanager
def _replace_file(path: Path) -> Iterator[Path]:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    temporary = target.with_name(f".{target.stem[:100]}.{os.urandom(4).hex()}{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as stream:
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
