"""Weka's ARFF format."""

import re

import polars as pl

from lineal._utils import limits
from lineal.exceptions import InputError
from lineal.io.raw_table import RawTable

# The parser has no date type, and truncates a fraction in an integer attribute.
_ATTRIBUTE = r"""(?im)^\s*(@attribute)\s+('[^'\n]*'|"[^"\n]*"|[^\s{]+)\s*(.*)"""
_TYPE_ALIASES = {"date": "string", "integer": "numeric", "real": "numeric"}


def is_arff(data: bytes) -> bool:
    return re.match(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", data) is not None


def read_arff(data: bytes) -> RawTable:
    """Parse dense or sparse rows. A nominal attribute is categorical, even if it has digits."""
    from sklearn.externals import _arff  # unlike SciPy's, it reads strings and sparse rows

    def normalize_attribute(match: re.Match[str]) -> str:
        type_name = re.split(r"\W", match[3].lower())[0]
        indent = match.string[match.start() : match.start(1)].strip(" \t")
        return f"{indent}{match[1]} {match[2]} {_TYPE_ALIASES.get(type_name, match[3])}"

    text = re.sub(_ATTRIBUTE, normalize_attribute, re.sub(r"\r\n?", "\n", data.decode()))
    text = re.sub(r"(?im)^[ \t]*@relation\s.*", "@relation table", text, count=1)
    cell_count = len(re.findall(_ATTRIBUTE, text)) * text.count("\n{")
    limits.check_limit(limits.MAX_SPARSE_CELLS, cell_count, "cells", "Save it as LIBSVM.")
    try:
        content = _arff.loads(text)
    except _arff.ArffException as error:
        raise InputError(
            f"It is not valid ARFF ({type(error).__name__}, line {error.line})."
        ) from None
    columns = []
    for j, (name, declared_type) in enumerate(content["attributes"]):
        dtype = pl.Float64 if declared_type == "NUMERIC" else pl.String
        series = pl.Series(name, [row[j] for row in content["data"]], dtype)
        columns.append(series.cast(pl.Categorical) if isinstance(declared_type, list) else series)
    return RawTable(pl.DataFrame(columns), lambda row: f"data row {row + 1}", is_typed=True)
