"""Conversion of the errors that reading can raise into a `ReadError` that names the file."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from lineal._utils.types import FilePath
from lineal.exceptions import InMemoryRequiredError, MissingDependencyError, ReadError


def describe_corruption(error: BaseException) -> str:
    reason = str(error).partition("\n")[0][:200]
    return f"It is corrupt or truncated ({reason}). Export it again."


@contextmanager
def wrap_read_errors(path: FilePath) -> Iterator[None]:
    """Raise the block's errors as a `ReadError` that names `path`. The innermost block wins."""
    name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    try:
        yield
    except (ReadError, InMemoryRequiredError, MissingDependencyError):
        raise
    except ValueError as error:
        raise ReadError(f"Cannot read {name}. {error}") from error
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ReadError(f"Cannot read {name}. {describe_corruption(error)}") from error
