"""Sources of partitions: files, and the ranges of them that any process can read separately."""

import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from lineal._utils import limits
from lineal.io.decoding import as_utf8, check_gzip_ratio, open_decompressed, read_head
from lineal.io.discovery import add_hive_columns
from lineal.io.errors import wrap_read_errors
from lineal.io.footer import find_blank_columns, trim_table
from lineal.io.formats import arff, csv, libsvm, parquet, readstat
from lineal.io.formats.detect import read_file
from lineal.io.raw_table import RawTable, ReadRequest
from lineal.schema.profile import check_same_columns

# The size of a streamed partition: peak memory against the fixed cost of each partition.
# benchmarks/streaming.py measures both, on CSV and Parquet.
PARTITION_BYTES = 16_000_000
_HEAD_BYTES = 4_000_000  # the dialect and header of a streamed file are detected from these
_JSON_OR_XML = rb'(?i)(\xef\xbb\xbf)?((```|#|//).*\n)?\s*((\[\s*)?\{\s*"|<(html|!doc|table|\?xml))'


class FileRange(NamedTuple):
    """One partition of a file, in bytes of decompressed text or in rows of Parquet."""

    start: int = 0
    size: int = 0
    line_offset: int = 0  # the number of lines before `start`
    is_last: bool = True


@dataclass(frozen=True)
class Source:
    """A file of any format, as one partition. Subclasses read a file in several."""

    path: str
    root: str  # the absolute path, directory or pattern that the user gave

    def read(self, ranges: Iterable[FileRange], request: ReadRequest) -> Iterator[RawTable]:
        """Yield one table for each of `ranges`."""
        with wrap_read_errors(self.path):
            for raw in self._parse(ranges, request):
                raw.frame = add_hive_columns(raw.frame, self.path, self.root)
                raw.path = self.path
                yield raw

    def describe_row(self, file_range: FileRange, request: ReadRequest, row: int) -> str:
        """Return the location of a row. Only a message needs it, so the range is parsed again."""
        (raw,) = self.read([file_range], request)
        return raw.describe_row(row)

    def _parse(self, ranges: Iterable[FileRange], request: ReadRequest) -> Iterator[RawTable]:
        raw = read_file(self.path, request)
        if not libsvm.has_entries(raw.frame):
            trim_table(raw)
        yield raw


Split = tuple[Source, list[FileRange]]


def read_files(files: list[str], root: str, request: ReadRequest) -> RawTable:
    """Read whole files, and concatenate them into one partition."""
    tables = [raw for file in files for raw in Source(file, root).read([], request)]
    if len(tables) == 1:
        return tables[0]
    for raw in tables:
        check_same_columns(tables[0].frame.columns, raw.frame.columns, f"The file {raw.path}")
    nonempty = [series for raw in tables for series in raw.frame if series.count()]
    string_names = {series.name for series in nonempty if series.dtype == pl.String}
    other_names = {series.name for series in nonempty if series.dtype != pl.String}
    if mixed_names := (string_names & other_names).difference(request.string_columns):
        string_columns = [*request.string_columns, *mixed_names]
        return read_files(files, root, replace(request, string_columns=string_columns))
    # A column that is empty in one file must not turn the numbers of the others into strings.
    typed_names = other_names - string_names
    frames = [
        raw.frame.with_columns(
            pl.lit(None).alias(s.name) for s in raw.frame if s.name in typed_names and not s.count()
        )
        for raw in tables
    ]
    row_offsets = list(accumulate((raw.frame.height for raw in tables), initial=0))

    def describe_row(row: int) -> str:
        index = bisect_right(row_offsets, row) - 1
        return f"{tables[index].describe_row(row - row_offsets[index])} of {files[index]}"

    notes = list(dict.fromkeys(note for raw in tables for note in raw.notes))
    # Files may differ in their Enum levels, or store a column as categorical and as strings.
    dtypes = {(series.name, series.dtype) for series in nonempty}
    differing = [name for name, count in Counter(name for name, _ in dtypes).items() if count > 1]
    categorical = pl.selectors.by_dtype(pl.Categorical) | pl.selectors.enum()
    categorical &= pl.selectors.by_name(differing)
    frames = [frame.with_columns(categorical.cast(pl.String)) for frame in frames]
    return replace(
        tables[0],
        frame=pl.concat(frames, how="diagonal_relaxed"),
        describe_row=describe_row,
        notes=notes,
        is_typed=all(raw.is_typed for raw in tables),
    )


class ParquetSource(Source):
    def _parse(self, ranges: Iterable[FileRange], request: ReadRequest) -> Iterator[RawTable]:
        return (parquet.read_rows(self.path, rows.start, rows.size) for rows in ranges)


@dataclass(frozen=True)
class CsvSource(Source):
    dialect: csv.Dialect
    blank_columns: list[str]

    def _parse(self, ranges: Iterable[FileRange], request: ReadRequest) -> Iterator[RawTable]:
        with open_decompressed(self.path) as file:
            for start, size, line_offset, is_last in ranges:
                file.seek(start)
                data, notes = as_utf8(file.read(size), request)
                raw = csv.read_rows(data, self.dialect, request, line_offset, is_last)
                raw.path, raw.notes = self.path, notes + raw.notes
                is_whole_file = start == 0 and is_last
                trim_table(raw, None if is_whole_file else self.blank_columns, is_last)
                yield raw


def split_file(path: str, root: str, request: ReadRequest) -> Split:
    """Split a Parquet or large delimited file into ranges. Any other file is one partition."""
    with wrap_read_errors(path):
        if parquet.is_parquet(read_head(path)):
            row_count, row_bytes = parquet.estimate_size(path)
            step = max(1, int(PARTITION_BYTES / row_bytes))
            ranges = [FileRange(start, step) for start in range(0, max(row_count, 1), step)]
            return ParquetSource(path, root), ranges
        with open_decompressed(path) as file:
            head = file.read(max(PARTITION_BYTES, _HEAD_BYTES) + 1)
        is_small = len(head) <= PARTITION_BYTES
        has_footer = len(head) <= _HEAD_BYTES
        head = head[: head.rfind(b"\n", 0, _HEAD_BYTES) + 1]
        is_binary = b"\0" in head[:1000] or readstat.find_reader_name(head)
        if is_small or not head or is_binary or re.match(_JSON_OR_XML, head):
            return Source(path, root), [FileRange()]
        head = as_utf8(head, request)[0]
        if arff.is_arff(head) or libsvm.is_libsvm(head):
            return Source(path, root), [FileRange()]
        dialect = csv.detect_dialect(head, request)
        is_delimited = dialect.separator in (request.options.separator or csv.SEPARATORS)
        if not is_delimited or len(dialect.names) < 2:
            return Source(path, root), [FileRange()]
        head = head[: _find_row_boundary(head, dialect.separator, _find_data_start(head, dialect))]
        blank = find_blank_columns(csv.read_rows(head, dialect, request, is_last=has_footer).frame)
        return CsvSource(path, root, dialect, blank), list(_iter_ranges(path, dialect))


def is_libsvm_file(path: str) -> bool:
    with open_decompressed(path) as file:
        return libsvm.is_libsvm(file.read(_HEAD_BYTES))


def _find_data_start(head: bytes, dialect: csv.Dialect) -> int:
    return sum(map(len, head.splitlines(keepends=True)[: dialect.skip_lines]))


def _iter_ranges(path: str, dialect: csv.Dialect) -> Iterator[FileRange]:
    """Yield ranges of complete rows. The last is never short, so it contains any whole footer."""
    file_size = os.path.getsize(path)
    with open_decompressed(path) as file:
        data_start = _find_data_start(file.read(_HEAD_BYTES), dialect)
        file.seek(0)
        start, line_offset, data = 0, 0, file.read(data_start + PARTITION_BYTES)
        while len(next_data := file.read(PARTITION_BYTES)) == PARTITION_BYTES:
            first_row = 0 if start else data_start
            end = _find_row_boundary(data, dialect.separator, first_row)
            if end == first_row:  # no complete row; parsing will report an unclosed quote
                end = len(data) if len(data) > 8 * limits.MAX_CELL_LENGTH else 0
            if end:
                yield FileRange(start, end, line_offset, is_last=False)
            line_offset += data.count(b"\n", 0, end)
            start, data = start + end, data[end:] + next_data
            check_gzip_ratio(file_size, start)
    yield FileRange(start, len(data) + len(next_data), line_offset)


def _find_row_boundary(data: bytes, separator: str, start: int) -> int:
    """Return where the last complete row ends. Only a quote at a cell's start opens a string."""
    if b'"' not in data:
        return max(start, data.rfind(b"\n") + 1)
    sep = re.escape(separator.encode())
    cell = rb'(?>[^"\n]*%s|)(?: *+"[^"]*+(?:""[^"]*+)*+"|(?! *"))[^%s\n]*+' % (sep, sep)
    rows = re.compile(rb'(?:[^"\n]*+\n|%s(?:%s%s)*+\n)*+' % (cell, sep, cell))
    return match.end() if (match := rows.match(data, start)) else start
