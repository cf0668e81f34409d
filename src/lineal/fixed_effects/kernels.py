"""Passes over the rows for `demeaning`. They do not check bounds."""

import numpy as np

from lineal._numba.jit import compile_kernel
from lineal._utils.types import Array, Floats


@compile_kernel
def subtract_level_means(
    values: Floats, codes: Array, weight: Floats, inverse_weight_sums: Floats, means: Floats
) -> float:
    """Write each level's mean to `means`, subtract it, and return the weighted sum of squares."""
    means[:] = 0.0
    for row in range(len(values)):
        means[codes[row]] += weight[row] * values[row]
    for level in range(len(means)):
        means[level] *= inverse_weight_sums[level]
    squared_norm = 0.0
    for row in range(len(values)):
        values[row] -= means[codes[row]]
        squared_norm += weight[row] * values[row] ** 2
    return squared_norm


@compile_kernel
def add_level_values(values: Floats, codes: Array, level_values: Floats) -> None:
    """Add the value of each row's level in each effect. `codes` has a row for each effect."""
    for effect in range(len(codes)):
        for row in range(len(values)):
            values[row] += level_values[codes[effect, row]]


@compile_kernel
def sum_by_level(values: Floats, codes: Array, weight: Floats, sums: Floats) -> None:
    """Write the weighted sum of `values` in each level of each effect to `sums`."""
    sums[:] = 0.0
    for effect in range(len(codes)):
        for row in range(len(values)):
            sums[codes[effect, row]] += weight[row] * values[row]


@compile_kernel
def multiply_schur_complement(
    level_values: Floats,
    first: Array,
    second: Array,
    later: Array | None,
    weight: Floats,
    inverse_weight_sums: Floats,
    out: Floats,
) -> float:
    """Expand the values of the effects after the first to rows, subtract the first's level means,
    and sum by level into `out`. Return the weighted sum of squares.

    `later` has the codes of any effects after the second. None compiles their loops away.
    """
    means = np.zeros_like(inverse_weight_sums)
    for row in range(len(weight)):
        value = level_values[second[row]]
        if later is not None:
            for effect in range(len(later)):
                value += level_values[later[effect, row]]
        means[first[row]] += weight[row] * value
    for level in range(len(means)):
        means[level] *= inverse_weight_sums[level]
    out[:] = squared_norm = 0.0
    for row in range(len(weight)):
        value = level_values[second[row]] - means[first[row]]
        if later is not None:
            for effect in range(len(later)):
                value += level_values[later[effect, row]]
        squared_norm += weight[row] * value**2
        out[second[row]] += weight[row] * value
        if later is not None:
            for effect in range(len(later)):
                out[later[effect, row]] += weight[row] * value
    return squared_norm
