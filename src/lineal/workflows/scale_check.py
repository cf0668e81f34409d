"""The check for a unit mismatch, over a whole table: one partition may be unrepresentative."""

import numpy as np
import polars as pl

from lineal.exceptions import format_parameter
from lineal.partitions import Partitions
from lineal.preprocessing import drift
from lineal.preprocessing.accumulators import MagnitudeSummary, RowRange, get_sample_size
from lineal.preprocessing.column_encoders import NumberEncoder
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.unit_mismatch import ScaleError
from lineal.workflows.labeled_table import scan_partitions
from lineal.workflows.source import TableSource


def check_table_scale(
    source: TableSource, encoder: Encoder | None, X: Partitions[pl.DataFrame], force: bool
) -> None:
    """Raise ScaleError, or with `force` add a note, if a column's sample is on another scale."""
    numeric = [c for c in encoder.columns if isinstance(c, NumberEncoder)] if encoder else []
    if encoder is None or not numeric:
        return
    starts, sample_size = scan_partitions(X)[1], get_sample_size(len(numeric))

    def summarize_columns(frame: pl.DataFrame, index: int) -> list[MagnitudeSummary] | None:
        if not frame.height:
            return None
        rows = RowRange(starts[index], frame.height, None, sample_size)
        pairs = zip(encoder.columns, encoder.select_columns(frame), strict=True)
        parsed = (
            column.parse(series) for column, series in pairs if isinstance(column, NumberEncoder)
        )
        return [MagnitudeSummary.from_values(values, rows) for values in parsed]

    summaries = X.map_with_index(summarize_columns).reduce(lambda partition: partition) or []
    samples = [summary.sample.values for summary in summaries]
    length = max(map(len, samples))
    try:
        drift.check_scale(numeric, [pl.Series(np.pad(x, (0, length - len(x)))) for x in samples])
    except ScaleError as error:
        if not force:
            message = f"{error} Or continue with {format_parameter('force', True)}."
            raise ScaleError(message) from None
        source.add_notes(str(error))
