"""Stata, SPSS and SAS files, through pyreadstat."""

import io
import re
from collections.abc import Mapping

import polars as pl

from lineal.exceptions import InputError, MissingDependencyError, format_names, format_parameter
from lineal.io.errors import describe_corruption
from lineal.io.raw_table import RawTable, ReadRequest
from lineal.schema.categories import as_labels
from lineal.schema.frames import match_columns
from lineal.schema.missing import mask_missing_values

_MAGIC_BY_READER = {
    "read_dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    "read_sav": rb"\$FL[23]",
    "read_sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "read_xport": rb"HEADER RECORD\*{7}LIB",
}


def find_reader_name(head: bytes) -> str | None:
    """Return the name of pyreadstat's function for a file that starts with `head`, if any."""
    return next((name for name, magic in _MAGIC_BY_READER.items() if re.match(magic, head)), None)


def read_dataset(data: bytes, reader_name: str, request: ReadRequest) -> RawTable:
    """Parse the file. Every missing value that it declares, such as .a or -99, becomes null."""
    try:
        import pyreadstat
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            "Reading a Stata, SPSS or SAS file needs pyreadstat. In a clone: "
            "pip install '.[readstat]'"
        ) from error
    read = getattr(pyreadstat, reader_name)
    try:
        frame, metadata = read(
            io.BytesIO(data), encoding=request.options.encoding, output_format="polars"
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(describe_corruption(error)) from None
    kinds = request.options.kinds
    numeric = [name for name in request.expected_columns if name not in request.string_columns]
    numeric += [name for name, kind in kinds.items() if kind == "number"]
    categorical = [*request.string_columns, *(n for n in kinds if kinds[n] == "category")]
    numeric, categorical = (
        list(match_columns(names, frame.columns).values()) for names in (numeric, categorical)
    )
    notes = []
    for name, labels in metadata.variable_value_labels.items():
        if name in numeric:
            continue
        codes = mask_missing_values(frame[name], request.options.missing)
        values = codes.drop_nulls().unique().sort()
        used_labels = [labels[value] for value in values if value in labels]
        if len(used_labels) == len(values) or name in categorical or codes.dtype == pl.String:
            frame = frame.with_columns(_apply_labels(codes, values, labels))
        elif used_labels:
            notes.append(
                f"Column {name!r} is read as numbers, since only some of its values have labels: "
                f"{format_names(f'{x:g} = {labels[x]}' for x in values if x in labels)}. See the "
                f"options {format_parameter('missing')} and {format_parameter('kinds')}."
            )
    return RawTable(frame, notes=notes, is_typed=True)


def _apply_labels(codes: pl.Series, values: pl.Series, labels: Mapping[object, str]) -> pl.Series:
    """Return an Enum in the order of the sorted distinct `values`. One with no label is its own."""
    levels = [labels.get(x) or text for x, text in zip(values, as_labels(values), strict=True)]
    if not levels:
        return codes
    return codes.replace_strict(values, levels, return_dtype=pl.Enum(list(dict.fromkeys(levels))))
