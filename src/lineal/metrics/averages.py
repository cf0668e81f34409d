"""Weighted means over rows and over classes, and the handling of 0/0."""

import warnings
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from lineal._utils.types import Array, Floats
from lineal._utils.validation import as_weights
from lineal.exceptions import UndefinedMetricWarning
from lineal.partitions import Dataset, Partitions

# Values per block. Larger blocks have less call overhead, but their temporaries leave the cache.
# The regression metrics in benchmarks/metrics.py exercise it.
BLOCK_SIZE = 1 << 15

MetricValue = float | Floats  # an array has one value per target or class
ClassAverage = Literal["macro", "weighted"] | None


def iter_row_blocks(dataset: Dataset) -> Iterator[tuple[Floats | None, Array, Array]]:
    """Yield the validated weights, y and X of consecutive blocks of rows."""
    y, X = dataset.y, dataset.X
    weight = as_weights(dataset.sample_weight, len(y))
    step = max(1, BLOCK_SIZE // max(y[0].size, X[0].size))
    for start in range(0, len(y), step):
        rows = slice(start, start + step)
        yield None if weight is None else weight[rows], y[rows], X[rows]


def sum_rows(values: Array, weight: Floats | None, squared: bool = False) -> tuple[Floats, float]:
    """Return the weighted sum of the rows or their squares, and the total weight. 0 × inf is 0."""
    if weight is None:
        total = np.einsum("i...,i...->...", values, values) if squared else values.sum(axis=0)
        return total, len(values)
    values = np.square(values, out=values) if squared else values
    if np.isnan(total := np.einsum("i,i...", weight, values)).any():
        total = weight[weight > 0] @ values[weight > 0]
    return total, weight.sum()


def average_over_rows(
    pointwise: Callable[[Array, Array], Array],
    partitions: Partitions[Dataset],
    squared: bool = False,
    if_not_finite: Callable[[Dataset], None] | None = None,
) -> MetricValue:
    """Return the weighted mean of `pointwise(y, X)`, or of its square."""

    def sum_partition(dataset: Dataset) -> list[Floats]:
        with np.errstate(all="ignore"):
            sums = [sum_rows(pointwise(y, X), w, squared) for w, y, X in iter_row_blocks(dataset)]
        total, total_weight = (np.sum(column, axis=0) for column in zip(*sums, strict=True))
        if if_not_finite and not np.isfinite(total).all():
            if_not_finite(dataset)
        return [total, total_weight]

    total, total_weight = partitions.reduce(sum_partition)
    return unwrap_scalar(total / total_weight)


def divide_or_warn(numerator: MetricValue, denominator: MetricValue, message: str) -> Floats:
    """Divide. Where the denominator is 0, give NaN and warn with `message`."""
    is_zero = np.asarray(denominator) == 0
    if is_zero.any():
        warnings.warn(f"{message}. It is reported as NaN.", UndefinedMetricWarning, stacklevel=3)
    return numerator / np.where(is_zero, np.nan, denominator)


def unwrap_scalar(value: Floats) -> MetricValue:
    return float(value) if np.ndim(value) == 0 else value


def average_over_classes(values: Floats, support: Floats, average: ClassAverage) -> MetricValue:
    """Return one value per class, or their unweighted ("macro") or support-weighted mean."""
    if average == "weighted":
        return float(np.average(values[support > 0], weights=support[support > 0]))
    return values if average is None else float(values.mean())
