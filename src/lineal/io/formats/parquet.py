"""Parquet files that are read a range of rows at a time."""

import os

import polars as pl

from lineal.io.raw_table import RawTable

# The bytes of a file that are memory-mapped at a time: peak memory against the number of scans.
# `benchmarks/streaming.py --row-group` exercises it.
_MAX_MAPPED_BYTES = 200_000_000
_METADATA_ENTRY_BYTES = 300  # approximate; the footer has an entry for each row group and column


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\0" in head[:1000]


def read_rows(path: str, start: int, row_count: int) -> RawTable:
    """Read a range of rows. Polars maps a whole row group, so a large one is read by columns."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    width = scan.collect_schema().len()
    with open(path, "rb") as file:
        file_size = file.seek(-8, os.SEEK_END)
        footer_size = int.from_bytes(file.read(4), "little")
    group_count = max(1, footer_size // (_METADATA_ENTRY_BYTES * width))
    step = max(1, width * _MAX_MAPPED_BYTES * group_count // file_size)
    frames = [
        scan.select(pl.nth(range(j, min(j + step, width)))).slice(start, row_count).collect()
        for j in range(0, width, step)
    ]
    frame = pl.DataFrame([series for frame in frames for series in frame])
    return RawTable(frame, lambda row: f"row {start + row + 1}", is_typed=True)


def estimate_size(path: str) -> tuple[int, float]:
    """Return the number of rows, and the bytes that a row takes in memory."""
    row_count: int = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    sample = pl.concat(read_rows(path, start, 300).frame for start in {0, row_count // 2})
    return row_count, max(sample.estimated_size() / max(1, sample.height), 8.0 * sample.width)
