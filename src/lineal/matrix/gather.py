"""Kernels that copy selected rows or columns of X into the layouts that BLAS and solvers need."""

import numpy as np
from numba import uintp

from lineal._numba.intrinsics import get_pointer, prefetch
from lineal._numba.jit import compile_kernel
from lineal._numba.simd import WIDTH, broadcast, load, store
from lineal._utils.types import Array, Floats, Indices


@compile_kernel
def copy_dense_rows(
    X: Array, shift: Floats, scale: Floats, rows: Indices, sqrt_weight: Floats, out: Array
) -> None:
    """Set out[i, k] = sqrt_weight[i, k] * scale * (1, X[rows[i]] - shift)."""
    is_column_major = X.shape[1] > 1 and X.strides[1] != X.itemsize
    for k in range(sqrt_weight.shape[1] if is_column_major else 0):
        for low in range(0, len(rows), 64):
            for j in range(len(shift)):
                upcoming = get_pointer(X, (j + 4) * X.strides[1])
                for i in range(low, min(low + 64, len(rows))):
                    prefetch(upcoming, rows[i])
                    out[i, k, j + 1] = (X[rows[i], j] - shift[j]) * scale[j + 1] * sqrt_weight[i, k]
    d, shifts, factor = len(shift), get_pointer(shift, 0), get_pointer(scale, 8)
    for i in range(len(rows)):
        row = get_pointer(X, rows[i] * X.strides[0])
        upcoming_row = get_pointer(X, rows[min(i + 4, len(rows) - 1)] * X.strides[0])
        for k in range(sqrt_weight.shape[1]):
            out[i, k, 0], r = sqrt_weight[i, k] * scale[0], broadcast(sqrt_weight[i, k])
            target = get_pointer(out, i * out.strides[0] + k * out.strides[1] + out.itemsize)
            for j in range(0, 0 if is_column_major else d, WIDTH):
                prefetch(upcoming_row, j)
                x = load(row, j, d - j) - load(shifts, j, d - j)
                store(target, j, d - j, x * load(factor, j, d - j) * r)


@compile_kernel
def copy_dense_columns(
    X: Array, shift: Floats, scale: Floats, columns: Indices, h: Floats, out: Array, mean: Floats
) -> None:
    """Write each column times √h as a row of out, after subtracting its mean weighted by h.

    On entry `mean` holds 1 / sum(h), or 0 to leave the columns uncentered.
    """
    sqrt_weight, column = np.sqrt(h), np.empty(len(h))
    for pos in range(len(columns)):
        j, total = columns[pos], 0.0
        source = X.T[j]
        for i in range(len(h)):
            column[i] = (source[i] - shift[j]) * scale[j]
            total += column[i] * h[i]
        mean[pos] *= total
        center, target = mean[pos], out[pos]
        for i in range(len(h)):
            target[i] = (column[i] - center) * sqrt_weight[i]


@compile_kernel
def copy_sparse_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    columns: Indices,
    scale: Floats,
    positions: Indices,
    new_indptr: Indices,
    new_data: Floats,
    new_indices: Array,
) -> None:
    """For each i in `positions`, copy CSC column columns[i] times scale[i] to new column i."""
    for i in positions:
        source, target, factor = uintp(indptr[columns[i]]), uintp(new_indptr[i]), scale[i]
        for pos in range(uintp(new_indptr[i + 1] - new_indptr[i])):
            new_data[target + pos] = data[source + pos] * factor
            new_indices[target + pos] = indices[source + pos]


@compile_kernel
def accumulate_sparse_gram(
    data: Array,
    indices: Array,
    indptr: Array,
    scale: Floats,
    rows: Indices,
    sqrt_weight: Floats,
    out: Floats,
) -> None:
    """Add the upper triangle of B'B to out, where B is what `copy_dense_rows` would write."""
    p = len(scale)
    index, value = np.empty(len(out), np.uintp), np.empty(len(out))
    for i in range(len(rows)):
        count = 0
        for k in range(sqrt_weight.shape[1]):
            index[count], value[count] = k * p, sqrt_weight[i, k] * scale[0]
            count += 1
            for pos in range(uintp(indptr[rows[i]]), uintp(indptr[rows[i] + 1])):
                j = np.int64(indices[pos]) + 1
                index[count], value[count] = k * p + j, sqrt_weight[i, k] * scale[j] * data[pos]
                count += 1
        for a in range(count):
            target, x = out[index[a]], value[a]
            for b in range(uintp(a), uintp(count)):
                target[index[b]] += x * value[b]
