"""Conversion of each partition to the column types that were inferred from a sample."""

from dataclasses import dataclass, replace

import polars as pl

from lineal.io.sampling import TableSample
from lineal.schema.categories import as_labels
from lineal.schema.cells import ParseContext
from lineal.schema.column_parser import as_times, parse_column
from lineal.schema.inference import infer_parse_format
from lineal.schema.parse_format import ParseFormat

_VALIDATE_ONLY = ParseFormat("category")  # `parse_column` checks such cells, but keeps their type


@dataclass(frozen=True)
class ColumnConverter:
    """The conversion that is applied to one column in every partition."""

    dtype: pl.DataType
    parse_format: ParseFormat | None  # for the partitions in which the column has strings
    kind: str | None  # passed to `parse_column`

    def convert(self, series: pl.Series, context: ParseContext) -> pl.Series:
        if series.null_count() == len(series):
            return pl.Series(series.name, dtype=self.dtype).clear(len(series))
        if self.parse_format and series.dtype == pl.String:
            parsed = self.parse_format.parse(series, context)
            if self.dtype == pl.Int64:  # a float is not exact above 2**53
                exact = series.cast(pl.Int64, strict=False)
                parsed = exact.fill_null(parsed.cast(pl.Int64, strict=False))
            series = as_times(parsed) if self.dtype == pl.Time else parsed
        elif self.dtype == pl.String:
            series = as_labels(series)
        trained = None if self.kind else _VALIDATE_ONLY
        series = parse_column(series, context, self.kind, trained).series
        return (series.fill_nan(None) if series.dtype.is_float() else series).cast(self.dtype)


def make_converter(
    sample: TableSample, parsed: pl.Series, kind: str | None, trained: ParseFormat | None
) -> ColumnConverter:
    """Widen the dtype of `parsed`, a column of `sample`, so that it holds every partition."""
    name, dtype, is_typed = parsed.name, parsed.dtype, sample.context.is_typed
    stored_dtypes, kind = sample.dtypes[name], None if trained else kind
    if dtype in (pl.Date, pl.Datetime) and not all(each.is_temporal() for each in stored_dtypes):
        dtype, kind = pl.Datetime("us", getattr(dtype, "time_zone", None)), "date"
    elif dtype.is_numeric() and (pl.String in stored_dtypes or not is_typed):
        is_integer = dtype.is_integer() and name not in sample.fractional_columns and not is_typed
        dtype = pl.Int64() if is_integer else pl.Float64()
    elif len(stored_dtypes) > 1 and not kind:
        empty_frames = [pl.DataFrame(schema={name: each}) for each in stored_dtypes]
        dtype = pl.concat(empty_frames, how="vertical_relaxed").dtypes[0]
    if pl.String not in stored_dtypes or not (dtype.is_numeric() or dtype.is_temporal()):
        return ColumnConverter(dtype, None, kind)
    values, describe_row = sample.columns[name]
    context = replace(sample.context, describe_row=describe_row)
    parsed_kind = "number" if dtype.is_numeric() or dtype == pl.Time else "date"
    return ColumnConverter(dtype, infer_parse_format(values, parsed_kind, context, trained), kind)
