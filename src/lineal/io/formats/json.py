"""JSON Lines, and JSON arrays of objects."""

import io
import json
import re

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError
from lineal.io.raw_table import RawTable

_MAX_DEPTH = 64
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_NONFINITE = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}


def is_json(data: bytes) -> bool:
    """Return True for JSON records. Records below a comment or a code fence are an error."""
    if re.match(rb'(?:```|#|//)[^\n]*\n\s*\{\s*"', data):
        raise InputError("Line 1 is not JSON, but the lines below it are. Remove that line.")
    return re.match(rb'\s*(\[\s*)?\{\s*"', data) is not None


def read_json(data: bytes) -> RawTable:
    """Parse the records. Nested objects become columns such as `a.b`."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    is_array = bool(re.match(rb"\s*\[", data))
    _check_size(data, is_array)
    if b"NaN" in data or b"Infinity" in data:  # not JSON, but Python writes them
        data = re.sub(_STRING + b"|NaN|-?Infinity", lambda m: _NONFINITE.get(m[0], m[0]), data)
    parse = pl.read_json if is_array else pl.read_ndjson
    try:
        frame = parse(io.BytesIO(data), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        _check_syntax([data] if is_array else data.split(b"\n"))
        raise
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return RawTable(frame, lambda row: f"record {row + 1}", is_typed=True)


def _check_size(data: bytes, is_array: bool) -> None:
    brackets = re.sub(rb'(?:%s|[^\[\]{}"]++)++' % _STRING, b"", data)
    depth = np.where(np.isin(np.frombuffer(brackets, np.uint8), list(b"[{")), 1, -1).cumsum()
    limits.check_limit(_MAX_DEPTH, depth.max(), "levels of nesting", "Flatten it.")
    # Keys that are data, such as IDs, make a column each. The start of the file shows that.
    strings = set(re.findall(_STRING + rb"\s*:?", data[:3_000_000]))
    key_count = sum(string.endswith(b":") for string in strings)
    cell_count = key_count * int(np.count_nonzero(depth == is_array))
    hint = "Give every record the same keys."
    limits.check_limit(limits.MAX_COLUMNS, key_count, "columns", hint)
    limits.check_limit(max(limits.MAX_SPARSE_CELLS, 10 * len(data)), cell_count, "cells", hint)


def _check_syntax(documents: list[bytes]) -> None:
    """Raise an error that names the first invalid line, which Polars' errors do not."""
    for line_offset, document in enumerate(documents):
        try:
            json.loads(document if document.strip() else "{}")
        except json.JSONDecodeError as error:
            line = line_offset + error.lineno
            raise InputError(f"Line {line} is not JSON ({error.msg}). Correct it.") from None
