"""Format detection, from a file's content and not from its extension."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from lineal.exceptions import InputError
from lineal.io.decoding import GZIP_MAGIC, as_utf8, decompress_gzip
from lineal.io.errors import describe_corruption
from lineal.io.formats import arff, csv, fixed_width, json, libsvm, parquet, readstat
from lineal.io.raw_table import RawTable, ReadRequest

_EXCEL_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED_FORMATS = {
    rb"BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|7z\xbc\xaf|Rar!\x1a": "an archive other than gzip. Unpack it",
    rb"(?i)(\xef\xbb\xbf)?\s*<(html|!doctype|table|\?xml)": "HTML or XML. Save it as .xlsx or CSV",
    rb"%PDF-|ARROW1\0|SQLite format|\x93NUMPY": "another format. Save it as CSV",
}


def read_file(path: str, request: ReadRequest) -> RawTable:
    """Parse a whole file of any supported format. The path "-" is standard input."""
    if (data := request.pipe_contents.get(path)) is None:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if path == "-" or not Path(path).is_file():
            request.pipe_contents[path] = data
    if data.startswith(GZIP_MAGIC):
        data = decompress_gzip(data)
    if data.startswith(_EXCEL_MAGIC):
        from lineal.io.formats.excel import read_workbook

        return read_workbook(data, request)
    if reader_name := readstat.find_reader_name(data):
        return readstat.read_dataset(data, reader_name, request)
    for pattern, description in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, data):
            raise InputError(f"It is {description}.")
    try:
        if parquet.is_parquet(data):
            return RawTable(pl.read_parquet(data), is_typed=True)
        data, notes = as_utf8(data, request)
        raw = json.read_json(data) if json.is_json(data) else None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(describe_corruption(error)) from None
    raw = raw or _read_text(data, request)
    return replace(raw, notes=notes + raw.notes)


def _read_text(data: bytes, request: ReadRequest) -> RawTable:
    options = request.options
    if arff.is_arff(data):
        return arff.read_arff(data)
    if options.separator is None and libsvm.is_libsvm(data):
        return libsvm.read_libsvm(data)
    if options.separator in (None, " ") and (tab_separated := fixed_width.convert_to_tsv(data)):
        data, request = tab_separated, replace(request, options=replace(options, separator="\t"))
    return csv.read_rows(data, csv.detect_dialect(data, request), request)
