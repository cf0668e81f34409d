"""Weighted quantiles, and a mergeable sketch for partitioned values."""

import numpy as np

from lineal._utils.types import Floats

WeightedValues = tuple[Floats, Floats | None]
# Trades the size of a message for accuracy: a quantile's rank is off by a few in this many.
_SKETCH_SIZE = 20_000


def compute_weighted_quantile(values: Floats, weight: Floats | None, level: float) -> float:
    """Return the quantile; the midpoint of two values if `level` falls exactly between them."""
    if weight is None:
        return float(np.quantile(values, level, method="averaged_inverted_cdf"))
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    ranks = np.searchsorted(cumulative, level * cumulative[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[np.minimum(ranks, len(order) - 1)]].mean())


def compress_to_sketch(*samples: WeightedValues) -> WeightedValues:
    """Return at most `_SKETCH_SIZE` values with nearly the quantiles of all `samples` together."""
    values = np.concatenate([values for values, _ in samples])
    weight = np.concatenate([np.ones(len(x)) if w is None else w for x, w in samples])
    if len(values) <= _SKETCH_SIZE:
        return values, weight
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    levels = (np.arange(_SKETCH_SIZE) + 0.5) * cumulative[-1] / _SKETCH_SIZE
    indices = order[np.searchsorted(cumulative, levels)]
    return values[indices], np.full(_SKETCH_SIZE, cumulative[-1] / _SKETCH_SIZE)
