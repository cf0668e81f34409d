"""Delimited text: CSV and its variants, and columns that whitespace separates."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby, islice, takewhile
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError, format_parameter
from lineal.io.cell_kinds import classify_cells, is_plain_number
from lineal.io.footer import FOOTNOTE_LABEL, MAX_FOOTER_ROWS, find_footnote_rows
from lineal.io.header import HEAD_ROWS, find_header
from lineal.io.raw_table import RawTable, ReadRequest
from lineal.schema.frames import match_columns

SEPARATORS = ",;\t|"
# Larger text is first tried with Polars' parser, which is faster per row than Python's but has a
# fixed cost. benchmarks/command.py reads files below this size, and benchmarks/pipeline.py above.
POLARS_MIN_BYTES = 500_000
_SCAN_BYTES = 1 << 17  # scanned at a time, so that the temporary arrays stay in cache
_BATCH_CELLS = 500_000  # Python strings that are held at a time
_PLAIN_NUMBER = r"^-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)$"
_MAYBE_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"

NumberedRows = Iterator[tuple[int, list[str]]]


class Dialect(NamedTuple):
    """How to parse a file, as detected from its first rows."""

    separator: str  # a space for any whitespace, and NUL for a single column
    skip_lines: int  # lines above the first data row; -1 if there is no data row
    names: list[str]
    notes: list[str]


def detect_dialect(data: bytes, request: ReadRequest) -> Dialect:
    skip, separator = request.options.skip_rows or 0, request.options.separator
    if declaration := re.match(rb'"?sep=([,;\t|])"?[,;]*[\r\n]', data):
        skip, separator = max(skip, 1), separator or declaration[1].decode()
    comment_count = _count_comment_lines(data, skip) if request.options.skip_rows is None else 0
    skip += comment_count
    separator = separator or _detect_separator(list(islice(_iter_lines(data, skip), HEAD_ROWS)))
    head = list(islice(_iter_rows(data, separator, skip), HEAD_ROWS))
    header = find_header([row for _, row in head], request)
    if comment_count:
        header.notes.insert(0, f"Skipped {comment_count} line(s) of comments above the table.")
    skip = head[header.first_data_row][0] - 1 if header.first_data_row < len(head) else -1
    return Dialect(separator, skip, header.names, header.notes)


def _count_comment_lines(data: bytes, skip: int) -> int:
    """Count the lines of a long block of comments but its last, which may be the header."""
    lines = _iter_lines(data, skip)
    count = sum(1 for _ in takewhile(re.compile(r'"?[#%](?:[\s#%]|$)|\s*$').match, lines))
    return count - 1 if count > HEAD_ROWS // 10 and next(lines, "") else 0


def read_rows(
    data: bytes, dialect: Dialect, request: ReadRequest, line_offset: int = 0, is_last: bool = True
) -> RawTable:
    """Parse UTF-8 text: a whole file, or a range of one that starts after `line_offset` lines.

    Every row is either returned, or noted as skipped, or an error that names its line.
    """
    separator, skip = dialect.separator, 0 if line_offset else dialect.skip_lines
    skip_footer = request.options.skip_footer if is_last else 0
    result, notes = None, list(dialect.notes)
    if len(data) > POLARS_MIN_BYTES and separator in SEPARATORS and skip >= 0 and not skip_footer:
        result = _parse_with_polars(data, dialect._replace(skip_lines=skip), request, line_offset)
    rows = _iter_rows(data, separator, skip, line_offset) if skip >= 0 else iter(())
    frame, line_numbers = result or _parse_with_python(rows, dialect, notes, skip_footer, is_last)
    return RawTable(frame, lambda row: f"line {line_numbers[row]}", notes, separator)


def _iter_lines(data: bytes, skip: int) -> Iterator[str]:
    return islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), skip, None)


def _detect_separator(lines: list[str]) -> str:
    sample = "".join(line[:20_000].rstrip("\n") + "\n" for line in lines)
    unquoted = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*(?:"|$)', "x", sample)
    rows = [row for row in unquoted.split("\n") if row.strip()]
    try:
        separator = _select_separator(rows, lines)
    except InputError:
        if (block := _find_table_block(rows, "\0")) is None:
            raise
        return block
    return _find_table_block(rows, separator) or separator


def _find_table_block(rows: list[str], selected: str) -> str | None:
    """Return the separator of a table among so much prose that the prose decided `selected`.

    A table is a run of equally wide rows, with a header or several numbers in each row.
    """

    def find_longest_run(separator: str) -> list[str]:
        runs: list[list[str]] = [[]]
        delimiter = None if separator == " " else separator
        for width, group in groupby(rows, lambda row: len(row.split(delimiter))):
            run = list(group)
            first, *last = (
                {j for j, cell in enumerate(row.split(delimiter)[:50]) if is_plain_number(cell)}
                for row in [run[0], *run[-3:]]
            )
            count = len(set.intersection(*last))
            if width > 1 and count > (2 if first else int(separator == " ")):
                runs.append(run)
        return max(runs, key=len)

    min_length = max(3, 2 * len(find_longest_run(selected)))
    if min_length >= len(rows):
        return None
    runs = {separator: find_longest_run(separator) for separator in SEPARATORS + " "}
    best = max(runs, key=lambda separator: len(runs[separator]))
    is_split_already = all(selected in row for row in runs[best])
    return best if len(runs[best]) > min_length and not is_split_already else None


def _has_mixed_whitespace(rows: list[str]) -> bool:
    """Return True if spaces and tabs both separate `rows`, which have equally many words."""
    first, *others = (row.count("\t") for row in rows)
    if len(set(others)) > 1 or (others and first != others[0] and not 0 < first == others[0] - 1):
        return True
    return any(re.search(r"\d\.? {2,}-?[\d.]|\.\d+ -?\d+\.\d", row) for row in rows)


def _select_separator(rows: list[str], lines: list[str]) -> str:
    """Choose from `rows`, which are the nonblank `lines` without their quoted text."""
    candidates = [s for s in SEPARATORS if 2 * sum(s in row for row in rows) >= max(len(rows), 1)]
    counts = [len(row.split()) for row in rows]
    is_aligned = bool(counts) and counts[-1] > 1 and counts.count(counts[-1]) > 0.9 * len(counts)
    if len(counts) > 2 and set(counts[1:]) == {counts[0] + 1}:  # row names, as R writes them
        is_aligned = is_aligned or counts[0] > 1 or lines[0].startswith('"')
    is_one_name = is_aligned and counts[0] == 1 and not lines[0].startswith('"')
    if is_one_name and not candidates and all(classify_cells([rows[-3:]])[0]):
        return "\0"  # one column of values such as 7 kg or 2024-03-25 10:30
    if candidates == ["\t"] and is_aligned:
        aligned_rows = [row for row in rows if len(row.split()) == counts[-1]]
        is_table = counts[0] == counts[-1] or "\t" not in rows[0]
        return " " if is_table and _has_mixed_whitespace(aligned_rows) else "\t"
    if candidates == [","] and not re.search(r"\D,|,\D", "\n".join(rows)):
        # Commas that occur only between digits may be decimal separators.
        if is_aligned and ("," not in rows[0] or re.search(r",\d+ +-?\d+,", rows[0])):
            return " "
        if "," not in rows[0] and all(re.fullmatch(r"-?\d+(,\d+)?\s*", row) for row in rows[1:]):
            return "\0"
    if len(candidates) > 1:
        from clevercsv import Detector

        body = "".join(lines[len(lines) // 2 :][:30] if len(lines) > 20 else lines)
        dialect = Detector().detect((lines[0] + body)[:60_000], delimiters=candidates)
        if dialect is None or dialect.delimiter not in candidates:
            option = format_parameter("separator")
            raise InputError(f"Its separator may be any of {candidates}. Set the {option} option.")
        return str(dialect.delimiter)
    return candidates[0] if candidates else " " if is_aligned else "\0"


def _iter_rows(data: bytes, separator: str, skip: int, line_offset: int = 0) -> NumberedRows:
    """Yield each row after `skip` lines, with the number of the line that it starts on."""
    lines = _iter_lines(data, skip)
    if separator == " ":
        lines = (line.replace("\t", " ").replace('\\"', '""').strip() for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
    row_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line
        row_lines.append("")  # reached within a row only if a quote is still open

    reader = csv.reader(record_lines(), delimiter=separator, skipinitialspace=True)
    line_number = line_offset + skip + 1
    try:
        for row in reader:
            if len(row_lines) > 1:  # a stray quote must not consume the rows after it
                list(csv.reader(row_lines, reader.dialect, strict=True))
            yield line_number, row
            line_number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise InputError(
            f"A cell on line {line_number} opens a quote that does not close, or is longer than "
            f"the limit of {limits.MAX_CELL_LENGTH:,} characters ({error}). Correct that line."
        ) from None


def _parse_with_python(
    rows: NumberedRows, dialect: Dialect, notes: list[str], skip_footer: int, is_last: bool
) -> tuple[pl.DataFrame, list[int]]:
    """Return the cells as strings, and each row's line number. Appends to `notes`."""
    names = dialect.names
    min_width = width = len(names)
    ragged: tuple[int, InputError] | None = None  # the first such row: an error, or in a footer
    while min_width > 1 and names[min_width - 1] == f"Unnamed: {min_width - 1}":
        min_width -= 1
    # In a file of one column, a blank line is a missing value.
    rows = (entry for entry in rows if width == 1 or any(map(str.strip, entry[1])))
    if skip_footer:
        rows = iter(list(rows)[:-skip_footer])
        notes.append(f"Skipped the last {skip_footer} row(s).")
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    line_numbers: list[int] = []
    while batch := list(islice(rows, _BATCH_CELLS // width)):
        cells = []
        for line_number, row in batch:
            if len(row) != width:
                if width > 1 and row[0].startswith(("#", "```")):
                    notes.append(f"Skipped the comment on line {line_number}.")
                    continue
                if 0 < len(row) < min_width or any(map(str.strip, row[width:])):
                    options = map(format_parameter, ["separator", "skip_rows", "skip_footer"])
                    error = InputError(
                        f"Line {line_number} has {len(row)} cell(s), but the table has {width} "
                        "columns. Correct that line (quote a cell that contains the separator), "
                        f"or see the options {', '.join(options)}."
                    )
                    ragged = ragged or (len(line_numbers), error)
                    number_count = sum(is_plain_number(cell.strip()) for cell in row)
                    is_early = not is_last or len(line_numbers) - ragged[0] > MAX_FOOTER_ROWS
                    if is_early or width == 1 or 2 * number_count > len(row):
                        raise ragged[1]
                    row = [" ".join(row)] if dialect.separator == " " else row
                    is_after_blank = line_number > max(line_numbers[-1:], default=line_number) + 1
                    is_sentence = len(row) == 1 and re.search(r"\w [^\W\d]{2}", row[0])
                    row = [FOOTNOTE_LABEL] if is_after_blank and is_sentence else row[:1]
                row = (row + [""] * width)[:width]
            cells.append(row)
            line_numbers.append(line_number)
        if cells:
            columns = dict(zip(names, zip(*cells, strict=True), strict=True))
            frames.append(pl.DataFrame(columns, schema=frames[0].schema))
    frame = pl.concat(frames)
    if ragged and ragged[0] not in find_footnote_rows(frame):
        raise ragged[1]
    if width == 1:  # trailing blank lines are not rows
        is_filled = (frame[:, 0].str.strip_chars() != "").to_numpy()
        frame = frame.head(len(np.trim_zeros(is_filled, "b")))
    return frame, line_numbers


def _parse_with_polars(
    data: bytes, dialect: Dialect, request: ReadRequest, line_offset: int
) -> tuple[pl.DataFrame, pl.Series] | None:
    """Return the cells and line numbers, or None if `_parse_with_python` might disagree."""
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        return None
    separator, skip, names = dialect.separator, dialect.skip_lines, dialect.names
    read_csv = partial(pl.read_csv, data, has_header=False, separator=separator, skip_lines=skip)

    def try_parse(dtypes: Mapping[str, pl.DataType], n_rows: int | None) -> pl.DataFrame | None:
        try:
            return read_csv(schema={n: dtypes.get(n, pl.String()) for n in names}, n_rows=n_rows)
        except pl.exceptions.PolarsError:
            return None

    if (sample := try_parse({}, 2_000)) is None:
        return None
    strings = match_columns([*request.string_columns, *request.options.kinds], names).values()
    dtypes = {} if request.options.missing else _infer_numeric_dtypes(sample.drop(set(strings)))
    data_start = sum(map(len, islice(io.BytesIO(data), skip)))
    separator_count, has_leading_zero = _scan_cells(data, data_start, separator)
    # Polars parses 02134 as 2134, so integers are then left for type inference to parse.
    if has_leading_zero:
        dtypes = {name: dtype for name, dtype in dtypes.items() if dtype != pl.Int64}
    frame = try_parse(dtypes, None)
    if frame is None and (not dtypes or (frame := try_parse({}, None)) is None):
        return None
    # Polars pads short rows silently, so every separator in the file must be accounted for.
    line_counts = pl.repeat(1, frame.height, dtype=pl.Int64, eager=True)
    for column in frame.select(pl.selectors.string()) if b'"' in data else ():
        quoted_counts = column.str.count_matches(separator, literal=True)
        separator_count -= int(quoted_counts.sum())
        if column.str.contains(r'^\s+"').any():
            return None
        if (is_multiline := column.str.contains("\n", literal=True)).any():
            if (quoted_counts.filter(is_multiline) >= len(names) - 1).all():
                return None  # a stray quote may have consumed whole rows
            line_counts += column.str.count_matches("\n", literal=True).fill_null(0).cast(pl.Int32)
    is_blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
    row_counts = (frame.height, frame.height - is_blank.sum())
    if separator_count not in [(len(names) - 1) * row_count for row_count in row_counts]:
        return None
    line_numbers = line_counts.cum_sum() - line_counts + line_offset + skip + 1
    if is_blank.any():
        return frame.filter(~is_blank), line_numbers.filter(~is_blank)
    return frame, line_numbers


def _scan_cells(data: bytes, start: int, separator: str) -> tuple[int, bool]:
    """Count the separators after `start`, and find whether any cell is digits after a zero."""
    content, separator_count = np.frombuffer(data, np.uint8), 0
    pattern = re.compile(rb'0\d+(?![^%s"\r\n])' % re.escape(separator.encode()))
    has_leading_zero = pattern.match(data, start) is not None
    for offset in range(start, len(data), _SCAN_BYTES):
        chunk = content[offset : offset + _SCAN_BYTES + 3]
        is_boundary = chunk == ord(separator)
        separator_count += int(np.count_nonzero(is_boundary[:_SCAN_BYTES]))
        if has_leading_zero:
            continue
        is_boundary |= chunk <= ord('"')  # also a line break or a space
        is_digit = chunk - ord("0") < 10
        is_match = is_boundary[:-2] & (chunk[1:-1] == ord("0")) & is_digit[2:]
        if is_match.any():
            is_match[:-1] &= is_digit[3:] | is_boundary[3:]  # not 01/02/2024 or 08:15
            starts = (np.flatnonzero(is_match) + offset + 1).tolist()
            has_leading_zero = any(pattern.match(data, index) for index in starts)
    return separator_count, has_leading_zero


def _infer_numeric_dtypes(sample: pl.DataFrame) -> dict[str, pl.DataType]:
    """Return the dtype of each column that has only unambiguous numbers."""
    if not sample.width:
        return {}
    cells = pl.all()
    is_plain = sample.select(cells.str.contains(_PLAIN_NUMBER).all() & cells.is_not_null().any())
    ambiguous_counts = sample.select(cells.str.contains(_MAYBE_THOUSANDS).sum()).row(0)
    float_counts = sample.select(cells.str.contains("[.eE]").sum()).row(0)
    return {
        name: pl.Float64() if float_counts[j] else pl.Int64()
        for j, (name, is_numeric) in enumerate(is_plain.row(0, named=True).items())
        if is_numeric and (not ambiguous_counts[j] or ambiguous_counts[j] < float_counts[j])
    }
