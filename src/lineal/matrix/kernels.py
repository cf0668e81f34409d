"""The kernels of a fused pass over X, with inner loops for each storage format.

A dense X has `shift` subtracted entry by entry, so that a column such as a timestamp loses no
precision. Sparse storage is already shifted where that matters.

Throughout, w is the coefficients, z = X w the scores of a block, r its residuals, and g = X' r.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from lineal._numba.intrinsics import call, get_pointer, prefetch
from lineal._numba.jit import compile_inline, compile_kernel, dispatch_by_type
from lineal._numba.simd import WIDTH, broadcast, load, store, sum_lanes
from lineal._numba.sparse_ops import gather_dot, scatter_add
from lineal._utils.types import Array, Floats
from lineal.matrix import slot_kernels

# What `run_pass` does between X w and X' r.
MULTIPLY, MULTIPLY_TRANSPOSED, EVALUATE_LOSS, DIAGONAL_HESSIAN, MULTINOMIAL_HESSIAN = range(5)
_ONES = np.ones(4)


class RowMajor(NamedTuple):
    array: Array  # each of whose rows is contiguous


class ColumnMajor(NamedTuple):
    array: Array  # each of whose columns is contiguous


class CSR(NamedTuple):
    data: Array
    indices: Array  # unsigned, which skips Numba's check for negative ones
    indptr: Array


class CSC(NamedTuple):
    data: Array
    indices: Array
    indptr: Array


@compile_inline
def _get_row(X: Any, i: int) -> Any:
    return get_pointer(X.array, i * X.array.strides[0])


@compile_inline
def _get_column(X: Any, j: int, start: int) -> Any:
    return get_pointer(X.array, j * X.array.strides[1] + start * X.array.itemsize)


@compile_inline
def _get_pointers(X: Any) -> tuple[Any, Any, Any]:
    return get_pointer(X.data, 0), get_pointer(X.indices, 0), get_pointer(X.indptr, 0)


@compile_inline
def _search_sorted(ordered: Any, low: Any, high: Any, value: int) -> Any:
    if low == high or ordered[low] >= value:
        return low
    if ordered[high - 1] < value:
        return high
    while low < high:
        midpoint = (low + high) >> 1
        low, high = (midpoint + 1, high) if ordered[midpoint] < value else (low, midpoint)
    return low


def multiply_block(X: Any, shift: Floats, start: int, w: Floats, z: Floats, buffer: Floats) -> None:
    """Set z = X[start : start + len(z)] w. A 1-D `w` gives one score per row."""


def accumulate_gradient(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    """Add X[start : start + len(r)]' r to g."""


def _multiply_rows(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    d, last, shifts, coef = len(w), len(z) - 1, get_pointer(shift, 0), get_pointer(w, 0)
    for i in range(0, len(z), 4):  # the last row is repeated to fill the final group of four
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = _get_row(X, start + i), _get_row(X, start + j)
        c, e = _get_row(X, start + k), _get_row(X, start + m)
        za = zb = zc = ze = broadcast(0.0)
        upcoming = _get_row(X, start + len(z) + i)
        for col in range(0, d, WIDTH):
            for line in range(4):
                prefetch(upcoming, 4 * col + line * WIDTH)
            p, wj = load(shifts, col, d - col), load(coef, col, d - col)
            za = za + (load(a, col, d - col) - p) * wj
            zb = zb + (load(b, col, d - col) - p) * wj
            zc = zc + (load(c, col, d - col) - p) * wj
            ze = ze + (load(e, col, d - col) - p) * wj
        z[i], z[j], z[k], z[m] = sum_lanes(za), sum_lanes(zb), sum_lanes(zc), sum_lanes(ze)


@compile_inline
def _get_four_rows(X: Any, start: int, i: int, count: int, r: Any) -> tuple[Any, Any, Any]:
    """Return four rows, their `r` (0 past the end), and a pointer into the next block."""
    j, k, m = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
    a, b = _get_row(X, start + i), _get_row(X, start + j)
    c, e = _get_row(X, start + k), _get_row(X, start + m)
    ra, rb = broadcast(r[i]), broadcast(r[j] * (j > i))
    rc, re = broadcast(r[k] * (k > j)), broadcast(r[m] * (m > k))
    return (a, b, c, e), (ra, rb, rc, re), _get_row(X, start + count + i)


def _accumulate_rows(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    d, shifts, out, residuals = len(g), get_pointer(shift, 0), get_pointer(g, 0), get_pointer(r, 0)
    for i in range(0, len(r), 4):
        (a, b, c, e), (ra, rb, rc, re), upcoming = _get_four_rows(X, start, i, len(r), residuals)
        for col in range(0, d, WIDTH):
            for line in range(4):  # memory is idle here, so fetch the next block
                prefetch(upcoming, 4 * col + line * WIDTH)
            p = load(shifts, col, d - col)
            first = (load(a, col, d - col) - p) * ra + (load(b, col, d - col) - p) * rb
            second = (load(c, col, d - col) - p) * rc + (load(e, col, d - col) - p) * re
            store(out, col, d - col, load(out, col, d - col) + (first + second))


def _multiply_columns(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    z[:] = 0.0
    m, out = len(z), get_pointer(z, 0)
    for j in range(len(w)):
        if w[j] != 0:
            column, upcoming = _get_column(X, j, start), _get_column(X, j + 1, start)
            p, wj = broadcast(shift[j]), broadcast(w[j])
            for i in range(0, m, WIDTH):
                prefetch(upcoming if j + 1 < len(w) and w[j + 1] != 0 else column, i)
                store(out, i, m - i, load(out, i, m - i) + (load(column, i, m - i) - p) * wj)


def _accumulate_columns(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    m, residuals = len(r), get_pointer(r, 0)
    for j in range(0, len(g), 2):
        k = min(j + 1, len(g) - 1)
        a, b = _get_column(X, j, start), _get_column(X, k, start)
        c, e = _get_column(X, j + 2, start), _get_column(X, j + 3, start)
        pa, pb, ga, gb = broadcast(shift[j]), broadcast(shift[k]), broadcast(0.0), broadcast(0.0)
        for i in range(0, m, WIDTH):
            prefetch(c, i)
            prefetch(e, i)
            ri = load(residuals, i, m - i)
            ga, gb = ga + (load(a, i, m - i) - pa) * ri, gb + (load(b, i, m - i) - pb) * ri
        g[j], g[k] = g[j] + sum_lanes(ga), g[k] + sum_lanes(gb)


def _multiply_csr(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    (data, indices, indptr), coef = _get_pointers(X), get_pointer(w, 0)
    for i in range(len(z)):
        low, high = np.int64(indptr[start + i]), np.int64(indptr[start + i + 1])
        z[i] = gather_dot(data, indices, low, high, coef)


def _accumulate_csr(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    (data, indices, indptr), out = _get_pointers(X), get_pointer(g, 0)
    for i in range(len(r)):
        if r[i] != 0:
            low, high = np.int64(indptr[start + i]), np.int64(indptr[start + i + 1])
            scatter_add(data, indices, low, high, r[i], out)


def _multiply_csc(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    z[:] = 0.0
    (data, indices, indptr), out = _get_pointers(X), get_pointer(z, -8 * start)
    for j in range(len(w)):
        if w[j] != 0:
            high = np.int64(indptr[j + 1])
            low = _search_sorted(indices, np.int64(indptr[j]), high, start)
            high = _search_sorted(indices, low, high, start + len(z))
            scatter_add(data, indices, low, high, w[j], out)


def _store_residuals(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    """Only store r: `multiply_csc_transposed` then splits the work by column, with no search."""
    for i in range(len(r)):
        buffer[start + i, 0] = r[i]


@compile_kernel
def multiply_csc_transposed(X: CSC, r: Floats, g: Floats, start: int, stop: int) -> None:
    """Set g[start:stop] = X[:, start:stop]' r."""
    data, indices, indptr = _get_pointers(X)
    for j in range(start, stop):
        low, high = np.int64(indptr[j]), np.int64(indptr[j + 1])
        g[j] = gather_dot(data, indices, low, high, get_pointer(r, 0))


def _multiply_rows_2d(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    d, shifts = len(w), get_pointer(shift, 0)
    for i in range(len(z)):
        row, out = _get_row(X, start + i), get_pointer(buffer, 8 * d * i)
        for col in range(0, d, WIDTH):
            prefetch(row, col + 512)
            store(out, col, d - col, load(row, col, d - col) - load(shifts, col, d - col))
    np.dot(buffer[: len(z)], w, z)


def _multiply_columns_2d(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    for j in range(len(w)):
        column = _get_column(X, j, start)
        for i in range(len(z)):
            buffer[i, j] = column[i] - shift[j]
    np.dot(buffer[: len(z)], w, z)


def _accumulate_dense_2d(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    """Requires the shifted block that `multiply_block` left in `buffer`."""
    product = np.dot(buffer[: len(r)].T, r).reshape(-1)
    flat = g.reshape(-1)
    for j in range(len(flat)):
        flat[j] += product[j]


def _multiply_csr_2d(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    (data, indices, indptr), k, coef = _get_pointers(X), w.shape[1], get_pointer(w, 0)
    for i in range(len(z)):
        for c in range(0, k, WIDTH):
            score = broadcast(0.0)
            for nz in range(uintp(indptr[start + i]), uintp(indptr[start + i + 1])):
                j = np.int64(indices[nz]) * k + c
                score = score + broadcast(data[nz]) * load(coef, j, k - c)
            store(get_pointer(z, 0), i * k + c, k - c, score)


def _accumulate_csr_2d(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    (data, indices, indptr), k, out = _get_pointers(X), g.shape[1], get_pointer(g, 0)
    for i in range(len(r)):
        for c in range(0, k, WIDTH):
            ri = load(get_pointer(r, 0), i * k + c, k - c)
            for nz in range(uintp(indptr[start + i]), uintp(indptr[start + i + 1])):
                j = np.int64(indices[nz]) * k + c
                store(out, j, k - c, load(out, j, k - c) + broadcast(data[nz]) * ri)


def _multiply_slots(X: Any, shift: Any, start: int, w: Any, z: Any, buffer: Any) -> None:
    slot_kernels.expand_chunk(X, shift, start, len(z), buffer)
    if w.ndim == 1:  # Numba compiles only the branch that applies
        slot_kernels.gather_vector(X, buffer, w, z)
    else:
        slot_kernels.gather_matrix(X, buffer, w, z)


def _accumulate_slots(X: Any, shift: Any, start: int, r: Any, g: Any, buffer: Any) -> None:
    """Requires the chunk that `multiply_block` left in `buffer`."""
    if g.ndim == 1:
        slot_kernels.scatter_vector(X, buffer, r, g)
    else:
        slot_kernels.scatter_matrix(X, buffer, r, g)


_LOOPS: dict[tuple[type, int], tuple[Any, Any]] = {
    (RowMajor, 1): (_multiply_rows, _accumulate_rows),
    (ColumnMajor, 1): (_multiply_columns, _accumulate_columns),
    (CSR, 1): (_multiply_csr, _accumulate_csr),
    (CSC, 1): (_multiply_csc, _store_residuals),
    (RowMajor, 2): (_multiply_rows_2d, _accumulate_dense_2d),
    (ColumnMajor, 2): (_multiply_columns_2d, _accumulate_dense_2d),
    (CSR, 2): (_multiply_csr_2d, _accumulate_csr_2d),
    (slot_kernels.Slots, 1): (_multiply_slots, _accumulate_slots),
    (slot_kernels.Slots, 2): (_multiply_slots, _accumulate_slots),
}
dispatch_by_type(multiply_block)(
    lambda X, shift, start, w, z, buffer: _LOOPS[X.instance_class, w.ndim][0]
)
dispatch_by_type(accumulate_gradient)(
    lambda X, shift, start, r, g, buffer: _LOOPS[X.instance_class, g.ndim][1]
)


@compile_kernel
def run_pass(
    X: Any,
    shift: Floats,
    start: int,
    stop: int,
    mode: int,
    w: Floats,
    intercept: Floats,
    rows: Floats,
    loss: tuple[int, Floats, Floats, Floats, Floats],
    block: Floats,
    buffer: Any,
    fills_buffer: bool,
    g: Floats,
    sums: Floats,
) -> float:
    """Score a block of rows, map the scores, and add X' of the result while it is in cache.

    `rows` is a flattened (n_rows, n_outputs) array. MULTIPLY writes scores to it, EVALUATE_LOSS
    writes per-sample Hessians, and the other modes read it. `sums` accumulates the column sums of
    the mapped scores. `fills_buffer` says that `accumulate_gradient` reads what `multiply_block`
    leaves in `buffer`. Returns the summed loss.
    """
    address, y, weight, offset, constants = loss
    k, value = len(intercept), 0.0
    values = np.empty(block.size)
    for low in range(start, stop, len(block)):
        m = min(len(block), stop - low)
        z, row_data = block.reshape(-1)[: m * k], rows[low * k : (low + m) * k]
        if mode != MULTIPLY_TRANSPOSED or fills_buffer:
            multiply_block(X, shift, low, w, block[:m], buffer)
        for c in range(k):
            for i in range(m):
                z[i * k + c] += intercept[c]
        if mode == MULTIPLY:
            for i in range(m * k):
                row_data[i] = z[i]
            continue
        if mode == EVALUATE_LOSS:
            values[:] = 1.0
            if len(weight):
                for c in range(k):
                    for i in range(m):
                        values[i * k + c] = weight[low + i]
            if len(offset):
                for i in range(m * k):
                    z[i] += offset[low * k + i]
            y_pointer = y[low:].ctypes.data
            pointers = z.ctypes.data, y_pointer, values.ctypes.data, row_data.ctypes.data
            call(address, (m, k, *pointers, constants.ctypes.data))
            block_sum = 0.0
            for i in range(m * k):
                block_sum += values[i]
            value += block_sum
        elif mode == MULTINOMIAL_HESSIAN:
            for i in range(m):
                hessian_sum, mean = 1e-300, 0.0
                for c in range(k):
                    hessian_sum += row_data[i * k + c]
                    mean += row_data[i * k + c] * z[i * k + c]
                for c in range(k):
                    z[i * k + c] = row_data[i * k + c] * (z[i * k + c] - mean / hessian_sum)
        else:
            for i in range(m * k):
                z[i] = row_data[i] if mode == MULTIPLY_TRANSPOSED else z[i] * row_data[i]
        for c in range(k):
            block_sum = 0.0
            for i in range(m):
                block_sum += z[i * k + c]
            sums[c] += block_sum
        accumulate_gradient(X, shift, low, block[:m], g, buffer)
    return value


def _sum_moments(X: Any, shift: Floats, start: int, stop: int, weight: Floats, out: Floats) -> None:
    """Add the weighted sums of x - shift and of its square to the two rows of out."""


def _sum_rows(X: Any, shift: Any, start: int, stop: int, weight: Any, out: Any) -> None:
    d, shifts = len(shift), get_pointer(shift, 0)
    first, second = get_pointer(out, 0), get_pointer(out, 8 * d)
    for i in range(start, stop, 4):
        weights = get_pointer(weight, 8 * i) if len(weight) else get_pointer(_ONES, 0)
        (a, b, c, e), (wa, wb, wc, we), _ = _get_four_rows(X, i, 0, min(4, stop - i), weights)
        for col in range(0, d, WIDTH):
            for line in range(4):
                prefetch(e, 1024 + 4 * col + line * WIDTH)
            p = load(shifts, col, d - col)
            xa, xb = load(a, col, d - col) - p, load(b, col, d - col) - p
            xc, xe = load(c, col, d - col) - p, load(e, col, d - col) - p
            ya, yb, yc, ye = xa * wa, xb * wb, xc * wc, xe * we
            store(first, col, d - col, load(first, col, d - col) + ((ya + yb) + (yc + ye)))
            squares = (ya * xa + yb * xb) + (yc * xc + ye * xe)
            store(second, col, d - col, load(second, col, d - col) + squares)


def _sum_columns(X: Any, shift: Any, start: int, stop: int, weight: Any, out: Any) -> None:
    weights = get_pointer(weight, 8 * start)
    for j in range(len(shift)):
        column, first, second = _get_column(X, j, start), 0.0, 0.0
        for i in range(stop - start):
            x, w = column[i] - shift[j], weights[i] if len(weight) else 1.0
            first += w * x
            second += w * x * x
        out[0, j], out[1, j] = first, second


def _sum_csr(X: Any, shift: Any, start: int, stop: int, weight: Any, out: Any) -> None:
    (data, indices, indptr), sums = _get_pointers(X), np.zeros((len(shift), 2))
    for i in range(start, stop):
        w = weight[i] if len(weight) else 1.0
        for nz in range(np.int64(indptr[i]), np.int64(indptr[i + 1])):
            prefetch(data, nz + 256)
            x, j = np.float64(data[nz]), indices[nz]
            sums[j, 0] += w * x
            sums[j, 1] += w * x * x
    for j in range(len(shift)):
        out[0, j], out[1, j] = sums[j, 0], sums[j, 1]


def _sum_csc(X: Any, shift: Any, start: int, stop: int, weight: Any, out: Any) -> None:
    """Here `start` and `stop` are column indices."""
    data, indices, indptr = _get_pointers(X)
    for j in range(start, stop):
        first = second = 0.0
        for nz in range(uintp(indptr[j]), uintp(indptr[j + 1])):
            x, w = data[nz], weight[indices[nz]] if len(weight) else 1.0
            first += w * x
            second += w * x * x
        out[0, j], out[1, j] = first, second


_MOMENT_LOOPS = {RowMajor: _sum_rows, ColumnMajor: _sum_columns, CSR: _sum_csr, CSC: _sum_csc}
dispatch_by_type(_sum_moments)(
    lambda X, shift, start, stop, weight, out: _MOMENT_LOOPS[X.instance_class]
)


@compile_kernel
def sum_moments(X: Any, shift: Floats, start: int, stop: int, weight: Floats, out: Floats) -> None:
    _sum_moments(X, shift, start, stop, weight, out)
