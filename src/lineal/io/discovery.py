"""The files that a path refers to, and the size of their table."""

import glob
import gzip
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from lineal._utils.types import FilePath
from lineal.exceptions import ReadError, format_names
from lineal.io.decoding import open_decompressed, read_head
from lineal.io.errors import wrap_read_errors
from lineal.io.formats import parquet
from lineal.io.formats.csv import SEPARATORS

# A larger table is streamed: slower, but a fit in memory would take over 1 GB.
# benchmarks/streaming.py measures the streamed fit, and benchmarks/pipeline.py the one in memory.
STREAMING_MIN_BYTES = 130_000_000
_PEAK_MEMORY_RATIO = 12  # the worst-case memory of a fit, per byte of the table
_TABLE_SUFFIXES = (
    r"(?i)|\.(csv|tsv|tab|psv|txt|data?|prn|fwf|parquet|parq|pq|json|jsonl|ndjson|xls[xmb]?|ods"
    r"|dta|z?sav|sas7bdat|xpt|arff|(lib)?svm|svmlight|gz)"
)
_NOT_TABLE_NAMES = r"(?i)[._]|~\$|(readme|licen[cs]e)(\.|$)"
_MARKER_NAMES = r"_SUCCESS|_(common_)?metadata|\..*\.crc|\.DS_Store"  # never worth a note
_MAX_NAMED_FILES = 50
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_files(path: FilePath) -> list[str]:
    """List a file or, sorted by name, the tables under a directory or that match a glob pattern."""
    return find_files(path)[0]


def find_files(path: FilePath) -> tuple[list[str], list[str]]:
    """Return the result of `list_files`, and a note that names the skipped files, if any."""
    name = os.path.expanduser(path)
    if is_directory := os.path.isdir(name):
        pattern = os.path.join(glob.escape(name), "**")
        matches = glob.glob(pattern, recursive=True, include_hidden=True)
        reason = "The directory contains no table in a supported format."
    elif os.path.exists(name) or not any(wildcard in name for wildcard in "*?["):
        return [name], []
    else:
        matches, reason = glob.glob(name, recursive=True), "No file matches that pattern."
    files, skipped = [], []
    for file in sorted(filter(os.path.isfile, matches)):
        if os.path.getsize(file) and (not is_directory or _is_table_file(file, name)):
            files.append(file)
        elif not re.fullmatch(_MARKER_NAMES, os.path.basename(file)):
            skipped.append(os.path.relpath(file, name) if is_directory else file)
    note = (
        f"Skipped {len(skipped):,} file(s) of {name} as empty, hidden or not named as a table: "
        f"{format_names(skipped, _MAX_NAMED_FILES)}."
    )
    notes = [note] if skipped else []
    if not files:
        raise ReadError(" ".join([f"Cannot read {name}. {reason}", *notes]))
    return files, notes


def _is_table_file(file: str, directory: str) -> bool:
    path = Path(file)
    if any(re.match(_NOT_TABLE_NAMES, part) for part in path.relative_to(directory).parts):
        return False
    if path.suffix.lower() == ".json":  # one indented object is a saved model, or metadata
        return not re.match(rb"\s*\{[ \t]*[\r\n]", read_head(file))
    return re.fullmatch(_TABLE_SUFFIXES, path.suffix) is not None


def add_hive_columns(frame: pl.DataFrame, file: str, root: str) -> pl.DataFrame:
    """Add a column for each directory such as `year=2024` in `file` that is not in `root`."""
    root_parts = Path(root).parts
    directories = [part.partition("=") for part in Path(file).parts[:-1] if part not in root_parts]
    return frame.with_columns(
        pl.repeat(
            None if value == _HIVE_NULL else unquote(value), len(frame), dtype=pl.String
        ).alias(name)
        for name, equals_sign, value in directories
        if equals_sign and name not in frame.columns
    )


def should_stream(files: Sequence[str]) -> bool:
    return _is_larger_than(files, STREAMING_MIN_BYTES)


def can_fit_in_memory(files: Sequence[str]) -> bool:
    """Return True if a fit takes at most half of the machine's or the container's memory."""
    memory_limits = [0]
    with suppress(AttributeError, ValueError):
        memory_limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for cgroup_file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory_limits.append(int(Path("/sys/fs/cgroup", cgroup_file).read_text()))
    return not _is_larger_than(files, min(memory_limits) / _PEAK_MEMORY_RATIO / 2)


def _is_larger_than(files: Sequence[str], max_bytes: float) -> bool:
    remaining_bytes = max_bytes
    for path in filter(os.path.isfile, files):
        with wrap_read_errors(path):
            if parquet.is_parquet(read_head(path)):
                row_count, row_bytes = parquet.estimate_size(path)
                remaining_bytes -= row_count * row_bytes
            else:
                remaining_bytes -= _estimate_text_size(path, remaining_bytes)
        if remaining_bytes < 0:
            return True
    return False


def _estimate_text_size(path: str, max_bytes: float) -> float:
    """Return the decompressed size, at 5 bytes a cell or more. Stop counting past `max_bytes`."""
    with open_decompressed(path) as file:
        head = file.read(1 << 18)
        # Seeking in gzip decompresses up to that offset, or to the end.
        is_gzip = isinstance(file, gzip.GzipFile)
        size = file.seek(int(max_bytes) + 1) if is_gzip else file.seek(0, os.SEEK_END)
    cell_count = max(map(head.count, SEPARATORS.encode())) + head.count(b"\n")
    return size * max(1.0, 5 * cell_count / max(1, len(head)))
