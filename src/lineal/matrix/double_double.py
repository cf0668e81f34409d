"""The least-squares gradient in double-double arithmetic, for iterative refinement."""

import numpy as np

from lineal._numba.intrinsics import multiply_add
from lineal._numba.jit import compile_exact_kernel
from lineal._utils.parallel import parallel_for
from lineal._utils.types import Floats
from lineal.matrix.design import Design
from lineal.matrix.storage import CACHE_BLOCK_ENTRIES, as_read_only


@compile_exact_kernel
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """Return high + low + a * b, with the rounding errors of the product and the sum in low."""
    product = a * b
    total = high + product
    rounded = total - high
    sum_error = (high - (total - rounded)) + (product - rounded)
    return total, low + sum_error + multiply_add(a, b, -product)


@compile_exact_kernel
def _accumulate(
    X: Floats, y: Floats, weight: Floats, coef: Floats, high: Floats, low: Floats
) -> float:
    squares = 0.0
    for i in range(len(X)):
        r, r_low = _add_product(coef[0], 0.0, y[i], -1.0)
        for j in range(X.shape[1]):
            r, r_low = _add_product(r, r_low, X[i, j], coef[j + 1])
        r, r_low = _add_product(r, 0.0, r_low, 1.0)
        squares += weight[i] * r * r
        r, r_low = _add_product(0.0, r_low * weight[i], r, weight[i])
        high[0], low[0] = _add_product(high[0], low[0] + r_low, r, 1.0)
        for j in range(X.shape[1]):
            x = X[i, j]
            high[j + 1], low[j + 1] = _add_product(high[j + 1], low[j + 1] + x * r_low, x, r)
    return squares


@compile_exact_kernel
def _sum_terms(terms: Floats, shift: Floats, out: Floats) -> None:
    for j in range(len(out)):
        high = low = 0.0
        for i in range(len(terms)):
            high, low = _add_product(high, low, terms[i, j], 1.0)
            if j > 0:
                high, low = _add_product(high, low, terms[i, 0], -shift[j - 1])
        out[j] = high + low


def sum_exact_residuals(design: Design, y: Floats, coef: Floats) -> tuple[float, Floats]:
    """Return half the mean squared residual, and the terms for `combine_exact_gradient`.

    `coef` is one target's intercept and coefficients, in the original units.
    """
    weight, size = design.row_weights, max(1, CACHE_BLOCK_ENTRIES // design.n_columns)

    def sum_chunk(start: int, stop: int) -> tuple[float, Floats]:
        squares, sums = 0.0, np.zeros((2, design.n_columns))
        for low in range(start, stop, size):
            rows = slice(low, min(low + size, stop))
            block = as_read_only(design.storage.read_original_rows(rows))
            squares += _accumulate(block, y[rows].copy(), weight[rows].copy(), coef, *sums)
        return squares, sums

    squares, sums = zip(
        *parallel_for(sum_chunk, design.n_rows, 10 * design.n_rows * design.n_columns), strict=True
    )
    return sum(squares) / (2 * design.weight_sum), np.vstack(sums)


def combine_exact_gradient(design: Design, sums: Floats) -> Floats:
    """Sum the terms of all partitions to the gradient in the design's coordinates."""
    gradient = np.empty(design.n_columns)
    _sum_terms(sums, design.shift, gradient)
    return gradient * design.scale / design.weight_sum
