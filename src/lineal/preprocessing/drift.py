"""Detect out-of-distribution rows, and columns in other units than in training."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lineal._utils.types import Floats
from lineal.preprocessing.column_encoders import (
    MISSING,
    SECONDS_PER_YEAR,
    UNSEEN,
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
)
from lineal.preprocessing.unit_mismatch import ScaleError
from lineal.schema.categories import as_labels
from lineal.schema.fork_guard import check_polars_threads

# A column whose sample of this many rows looks typical skips the full scale check, which sorts.
# No benchmark sets it.
_SCREENING_ROWS = 1_000
_MIN_FACTOR = 8  # between the medians of a batch and of training; growth explains a smaller one


def flag_rows(encoders: Sequence[ColumnEncoder], columns: Sequence[pl.Series]) -> pl.Series:
    """Return a description of what is out of distribution in each row, or null."""
    check_polars_threads("Flagging rows")
    flags = []
    for encoder, series in zip(encoders, columns, strict=True):
        if isinstance(encoder, CategoryEncoder):
            codes = encoder.get_codes(series)
            is_outlier, is_missing, problem = codes == UNSEEN, codes == MISSING, "unseen category"
        elif isinstance(encoder, NumberEncoder | DateEncoder):
            values, width = encoder.parse(series), encoder.high - encoder.low
            if isinstance(encoder, DateEncoder):
                below = above = max(width, SECONDS_PER_YEAR)
            else:
                below, above = width / 2, max(width, 1.0) if encoder.is_time_like else width / 2
            is_outlier = (values < encoder.low - below) | (values > encoder.high + above)
            is_missing, problem = np.isnan(values), "far outside the training range"
        else:
            continue
        if is_outlier.any():
            rows = np.flatnonzero(is_outlier)
            cells = (
                pl.Series(values[rows])
                if isinstance(encoder, NumberEncoder)
                else series.gather(rows)
            )
            texts = f"{encoder.name}: {problem} (" + as_labels(cells).str.head(60) + ")"
            flags.append(pl.DataFrame({"row": rows, "text": texts}))
        if not encoder.has_missing and is_missing.any():
            text = f"{encoder.name}: missing, which it never was in training"
            flags.append(pl.DataFrame({"row": np.flatnonzero(is_missing), "text": text}))
    result = pl.Series("flags", dtype=pl.String).clear(len(columns[0]))
    if not flags:
        return result
    by_row = pl.concat(flags).group_by("row").agg(pl.col("text").str.join("; ")).sort("row")
    return result.scatter(by_row["row"], by_row["text"])


def check_scale(encoders: Sequence[ColumnEncoder], columns: Sequence[pl.Series]) -> None:
    """Raise ScaleError for a column in other units. One row is no evidence of that.

    No subset of the training rows fails, so the check also applies to one partition at a time.
    """
    messages, row_count = [], len(columns[0]) if columns else 0
    if row_count < 2:
        return
    # Multiples of the golden ratio are evenly spaced, and follow no period that the rows may have.
    sample_rows = (np.arange(_SCREENING_ROWS) * 0.6180339887 % 1 * row_count).astype(np.intp)
    for encoder, series in zip(encoders, columns, strict=True):
        if not isinstance(encoder, NumberEncoder) or not (median := encoder.magnitudes[2]):
            continue
        if series.dtype.is_float() or series.dtype.is_integer():
            sample = series if row_count <= _SCREENING_ROWS else series.gather(sample_rows)
            if _is_typical(encoder, sample.to_numpy()):
                continue
        magnitudes = np.abs(encoder.parse(series))
        magnitudes = magnitudes[magnitudes > 0]
        magnitudes.sort()
        if len(magnitudes) > 1 and _is_rescaled(encoder, magnitudes):
            messages.append(
                f"Column {encoder.name!r} is on another scale than in training: its values are "
                f"typically {magnitudes[len(magnitudes) // 2]:.4g}, and were {median:.4g}."
            )
    if len(messages) > 3:
        messages[3:] = [f"So are {len(messages) - 3} more."]
    if messages:
        raise ScaleError(" ".join([*messages, "Convert to the units used in training."]))


def _is_typical(encoder: NumberEncoder, values: Floats) -> bool:
    """Return True if most nonzero magnitudes are in a range that `_is_rescaled` always accepts."""
    median = encoder.magnitudes[2]
    magnitudes, maximum = np.abs(values, dtype=float), max(abs(encoder.low), abs(encoder.high))
    is_in_range = (magnitudes >= median / _MIN_FACTOR) & (
        magnitudes <= min(maximum, _MIN_FACTOR * median)
    )
    return bool(3 * np.count_nonzero(is_in_range) > 2 * np.count_nonzero(magnitudes > 0))


def _is_rescaled(encoder: NumberEncoder, magnitudes: Floats) -> bool:
    """Return True if the sorted nonzero `magnitudes` cannot come from the training distribution.

    The further the median has moved, the fewer values must be outside the training range: a heavy
    tail hides most of a factor of 1,000 inside it.
    """
    minimum, _, median = encoder.magnitudes
    maximum = max(abs(encoder.low), abs(encoder.high))
    tail, center = len(magnitudes) // 10, (len(magnitudes) - 1) // 2
    low, mid, high = magnitudes[tail], magnitudes[center], magnitudes[-1 - tail]
    is_varied = np.count_nonzero(np.diff(magnitudes)) >= 4
    if mid > _MIN_FACTOR * median:
        if encoder.is_time_like and mid <= min(20 * maximum, 100 * median):
            return False
        is_shifted = is_varied and mid > 30 * median and low > 2 * maximum
        is_in_tail = mid > 200 * median and low > 5 * median and magnitudes[-1] > 2 * maximum
        return bool(low > _MIN_FACTOR * maximum or is_shifted or is_in_tail)
    was_integral = encoder.quantiles and not (np.r_[minimum, encoder.quantiles] % 1).any()
    is_outside = magnitudes[0] < minimum or (was_integral and (magnitudes % 1 > 0).mean() > 0.5)
    is_shifted = is_varied and mid < min(median / 30, minimum / 2)
    is_in_tail = mid < median / 200 and high < median / 10 and is_outside
    return bool(high < min(minimum / 4, median / 50) or is_shifted or is_in_tail)
