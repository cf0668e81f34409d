"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from bisect import bisect_left
from functools import cache

import fastexcel
import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError, format_names, format_parameter, make_unknown_option_error
from lineal.io.header import HEAD_ROWS, find_header
from lineal.io.raw_table import RawTable, ReadRequest
from lineal.schema.frames import match_columns

_OPEN_ERRORS = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_NEW_ERROR = rb"v>#(?!DIV/0|NAME\?|NULL!|NUM!|REF!|VALUE!)(?:[A-Z_]+[!?]|GETTING_DATA)<"

_MergedRange = tuple[range, range]  # row numbers, and positions among the loaded columns


def read_workbook(data: bytes, request: ReadRequest) -> RawTable:
    """Parse one sheet of an .xlsx or .xls file, with every cell as a string."""
    options = request.options
    try:
        may_have_merged_cells = True
        if data.startswith(b"PK"):
            _check_size(data)
            data = _replace_new_errors(data)
            may_have_merged_cells = bool(_find_members(data, rb"mergeCells"))
        workbook = fastexcel.read_excel(data)
        sheet, notes = _select_sheet(workbook, options.sheet)
        frame = _read_cells(workbook, sheet).slice(options.skip_rows or 0)
        merged_ranges = _read_merged_ranges(data, sheet) if may_have_merged_cells else []
    except _OPEN_ERRORS as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"It is not a workbook that can be opened ({reason}). If it is an archive, unpack it; "
            "if it has a password, remove that."
        ) from None
    numbered = frame.with_row_index("row", 1 + (options.skip_rows or 0))
    is_filled = pl.exclude("row").str.strip_chars().ne("").fill_null(False)
    numbered = numbered.filter(pl.any_horizontal(is_filled)) if frame.width else numbered
    frame = numbered.select(column.name for column in numbered[:, 1:] if column.count())
    header = find_header(frame.head(HEAD_ROWS).fill_null("").rows(), request, is_ragged=False)
    data_rows = slice(header.first_data_row, max(0, frame.height - options.skip_footer))
    frame, rows, notes = frame[data_rows], numbered["row"][data_rows], notes + header.notes
    frame = _fill_merged_cells(frame, rows.to_list(), merged_ranges)
    frame.columns = header.names
    return RawTable(frame, lambda row: f"row {rows[row]}", notes, decimal_separator=".")


def _find_members(data: bytes, regex: bytes) -> list[str]:
    """Return the names of the archive's worksheets whose XML matches `regex`."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if re.search(r"sheets/.*\.xml$", name)]
        return [name for name in names if re.search(regex, archive.read(name))]


def _replace_new_errors(data: bytes) -> bytes:
    """Replace errors such as #SPILL!, at which the parser rejects the whole sheet, with #N/A."""
    if not (names := _find_members(data, _NEW_ERROR)):
        return data
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            xml = source.read(name)
            target.writestr(name, re.sub(_NEW_ERROR, b"v>#N/A<", xml) if name in names else xml)
    return output.getvalue()


def _read_merged_ranges(data: bytes, name: str) -> list[_MergedRange]:
    import python_calamine

    try:
        workbook = python_calamine.load_workbook(io.BytesIO(data))
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        ranges = sheet.merged_cell_ranges
    except python_calamine.MergedCellsNotSupported:
        return []
    except python_calamine.CalamineError as error:
        raise RuntimeError(error) from None
    offset = sheet.start[1] if sheet.start else 0
    return [
        (range(top + 1, bottom + 2), range(left - offset, right - offset + 1))
        for (top, left), (bottom, right) in ranges
    ]


def _fill_merged_cells(
    frame: pl.DataFrame, row_numbers: list[int], ranges: list[_MergedRange]
) -> pl.DataFrame:
    """Copy the value of each merged range in the data rows to its other cells."""
    positions, columns = list(map(int, frame.columns)), {}
    for rows, merged_positions in ranges:
        start, stop = bisect_left(row_numbers, rows.start), bisect_left(row_numbers, rows.stop)
        left, right = (
            bisect_left(positions, j) for j in (merged_positions[0], merged_positions.stop)
        )
        if start == stop or left == right:
            continue
        # A range that starts in the first column is a footnote or a total's label, if it is wide.
        for name in frame.columns[left : right if left else 1]:
            if name not in columns:
                columns[name] = frame[name].to_list()
            columns[name][start:stop] = [columns[frame.columns[left]][start]] * (stop - start)
    return frame.with_columns(pl.Series(name, cells, pl.String) for name, cells in columns.items())


def _check_size(data: bytes) -> None:
    """Limit each sheet's extent: it is loaded densely, so one distant cell costs a full sheet."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        hint = "Save the table as CSV or Parquet."
        limits.check_limit(limits.MAX_WORKBOOK_BYTES, size, "bytes once decompressed", hint)
        max_cells = min(limits.MAX_DENSE_CELLS // 5, max(limits.MAX_SPARSE_CELLS, size))
        for member in archive.infolist():
            if member.header_offset < 0:
                raise zipfile.BadZipFile("bytes are missing")
            columns = _find_references(archive, member, rb"([A-Z]{2,7})\d+")
            width = max([26, *map(_parse_column_letters, columns)])
            min_digits = len(str(max_cells // width))
            rows = _find_references(archive, member, rb"[A-Z]+(\d{%d,12})" % min_digits)
            height = max(map(int, rows), default=0)
            if width == 26 and width * height > max_cells:
                columns = _find_references(archive, member, rb"([A-Z])\d+")
                width = max(map(_parse_column_letters, columns))
            hint = "Delete stray cells far from the table."
            limits.check_limit(max_cells, width * height, "cells in a sheet", hint)
            limits.check_limit(limits.MAX_COLUMNS, width, "columns", hint)


def _find_references(archive: zipfile.ZipFile, member: zipfile.ZipInfo, regex: bytes) -> set[bytes]:
    """Return the group of `regex` in the reference (such as B12) of each cell that has a value."""
    pattern, matches, overlap = re.compile(rb"""r=["']%s["'][^>/]{0,200}>""" % regex), set(), b""
    with archive.open(member) as xml:
        while chunk := xml.read(1 << 22):
            matches.update(pattern.findall(overlap + chunk))
            overlap = chunk[-250:]
    return matches


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * int(26**i) for i, letter in enumerate(reversed(letters)))


def _select_sheet(
    workbook: fastexcel.ExcelReader, sheet: str | int | None
) -> tuple[str, list[str]]:
    """Return the name of the requested sheet, or else of the first large one, and any notes."""
    names = workbook.sheet_names
    if sheet is not None:
        for name in match_columns([str(sheet)], names).values():
            return name, []
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            return names[int(sheet) - 1], []
        raise make_unknown_option_error("sheet", sheet, names)
    if len(names) == 1:
        return names[0], []
    sizes, visible_sizes = {}, {}
    for name in names:
        loaded = workbook.load_sheet(name, header_row=None, dtypes="string")
        sizes[name] = loaded.total_height * loaded.width
        visible_sizes[name] = sizes[name] if loaded.visible == "visible" else 0
    # A cover sheet or a page of notes is small compared with the data.
    selected = next(n for n in names if 10 * visible_sizes[n] >= max(visible_sizes.values()))
    others = [name for name, size in sizes.items() if size and name != selected]
    option = format_parameter("sheet")
    skipped = format_names(others, len(others))
    note = f"Read sheet {selected!r}, not {skipped}. See the {option} option."
    return selected, [note] if others else []


def _read_cells(workbook: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Return every cell as a string. Numbers are formatted here, because fastexcel rounds them."""

    @cache
    def load_as(dtype: fastexcel.DType) -> pl.DataFrame:
        return workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    columns = []
    for j, (strings, numbers) in enumerate(zip(load_as("string"), load_as("float"), strict=True)):
        if not strings.count():
            continue
        is_rounded = (strings.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        cells = numbers.cast(pl.String).zip_with(is_rounded, strings)
        if strings.str.contains(r"^[^0-9A-Za-z]*[0-9.]+,[0-9]{1,2}[^0-9A-Za-z]*$").any():
            # Beside text such as 2,5 the point of a stored 1.234 would be a thousands separator.
            is_stored_number = load_as("boolean")[:, j].is_not_null()
            cells = cells.str.replace(".", ",", literal=True).zip_with(is_stored_number, cells)
        columns.append(cells.alias(str(j)))
    return pl.DataFrame(columns)
