"""Sums over rows with pseudorandom multipliers, by which two fits can compare their data."""

import numpy as np

from lineal._utils.hashing import hash_to_uniform
from lineal._utils.types import Floats
from lineal.model.fit_info import Checksums
from lineal.objective import Problem

_CHUNK_ROWS = 8192  # few enough to stay in cache


def make_multipliers(first_row: int, row_count: int) -> Floats:
    multipliers = np.empty(row_count)
    for start in range(0, row_count, _CHUNK_ROWS):
        rows = np.arange(start, min(start + _CHUNK_ROWS, row_count), dtype=np.uint64)
        multipliers[start : start + _CHUNK_ROWS] = hash_to_uniform(rows + np.uint64(first_row))
    return multipliers


def sum_checksums(partition: Problem, target_shift: float) -> Floats:
    """Return these rows' part of the checksums: of the target, weights, offset and each feature."""
    design, metadata, offset = partition.design, partition.metadata, partition.offset
    y = partition.y[:, 0] if metadata.class_indices is None else metadata.class_indices
    multipliers, weight = make_multipliers(metadata.first_row, len(y)), metadata.sample_weight
    total = multipliers.sum()
    sums = [
        multipliers @ y + total * target_shift,
        total if weight is None else multipliers @ weight,
        0.0 if offset is None else multipliers @ offset[:, 0],
    ]
    multipliers -= 0.5  # so that a feature's mean, and its rounding error, nearly cancel
    scaled = design.multiply_transposed(multipliers[:, None])[0, 1:]
    features = scaled / np.where(design.scale[1:] > 0, design.scale[1:], 1.0)
    return np.append(np.array(sums), features + design.shift * multipliers.sum())


def make_checksums(sums: Floats, has_features: bool = True) -> Checksums:
    target, weights, offset = sums[:3].tolist()
    return Checksums(target, weights, offset, sums[3:] if has_features else None)
