"""Store in an encoder how its training file was spelled, which the parsed frame no longer shows."""

from collections.abc import Mapping
from dataclasses import replace

from lineal.preprocessing.column_encoders import (
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
)
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.serialization import dump_value
from lineal.schema.frames import match_columns
from lineal.schema.parse_format import ParseFormat


def store_file_formats(encoder: Encoder, formats: Mapping[str, ParseFormat]) -> Encoder:
    """Return `encoder` with `formats`, by column name, as the formats that scoring applies."""
    keys = match_columns((column.name for column in encoder.columns), list(formats))
    columns = tuple(
        _store_format(column, formats[keys[column.name]]) if column.name in keys else column
        for column in encoder.columns
    )
    if columns == encoder.columns:
        return encoder
    # Loading the record links every term to its new column.
    return Encoder.from_dict(encoder.to_dict() | {"columns": dump_value(columns)})


def _store_format(column: ColumnEncoder, parse_format: ParseFormat) -> ColumnEncoder:
    if parse_format.kind != column.KIND:
        return column
    if isinstance(column, NumberEncoder | DateEncoder):
        return column.with_format(parse_format)
    if isinstance(column, CategoryEncoder):
        labels, levels = column.label_codes, {*column.levels, column.reference}
        added = [
            (x, level) for x, level in parse_format.aliases if level in levels and x not in labels
        ]
        return replace(column, aliases=tuple(sorted([*column.aliases, *added])))
    return column
