"""Kernels on numeric, one-hot, hat and product blocks, a chunk of rows at a time.

`expand_chunk` is the only one that knows the kinds of block. It gives each term a base column for
each row, and each of the term's slots a value: slot s of row i holds values[s, i] in column
bases[term, i] + offsets[s]. The tables that describe the terms are data, so one compiled
specialization serves every list of blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.core import cgutils

from lineal._numba.intrinsics import get_pointer, intrinsic
from lineal._numba.jit import compile_inline, compile_kernel
from lineal._numba.simd import WIDTH, broadcast, load, store
from lineal._utils.types import Array, Floats, Indices

_GROUP_SIZE = 4  # slots processed together: those of a product of two hats
_MAX_CELLS_PER_ROW = 2  # of a histogram that is worth clearing and copying for one chunk
_TILE_SIZE = 32  # of a transposition, so that both tiles stay in the first-level cache


class Slots(NamedTuple):
    """A term is a product of factors, each a number, a one-hot code or a hat."""

    terms: Indices  # first column, factor and slot, and column span; a last row ends the ranges
    # Address of the codes, their item size, their column stride, and address of the values. A
    # number has no codes and a one-hot factor no values: their address is 0.
    factors: Indices
    offsets: Indices  # of each slot's column from its term's base


class Chunk(NamedTuple):
    """The buffers that `expand_chunk` fills."""

    bases: Array  # uint32, (term count, row capacity)
    values: Floats  # (slot count, row capacity)


def pad_width(width: int) -> int:
    """Round up to whole vectors, which are faster to store than masked ones."""
    return width + -width % WIDTH


@intrinsic
def _as_pointer(typing: Any, address: Any, dtype: Any) -> Any:
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), emit


@intrinsic
def _load_element(typing: Any, array: Any, index: Any) -> Any:
    """Return array[index] as a tuple: one number, or a row of _GROUP_SIZE numbers."""
    element = types.UniTuple(types.float64, 1 if array.ndim == 1 else _GROUP_SIZE)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        elements = builder.bitcast(data, context.get_value_type(element).as_pointer())
        return builder.load(builder.gep(elements, [args[1]]))

    return element(array, types.int64), emit


@intrinsic
def _add_scaled(typing: Any, array: Any, index: Any, factor: Any, element: Any) -> Any:
    """Add factor * element to the `index`-th run of len(element) numbers in `array`."""
    vector_type = ir.VectorType(ir.DoubleType(), element.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, vector_type.as_pointer()), [args[1]])
        factors = values = vector_type(None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[3])):
            values = builder.insert_element(values, value, cgutils.int32_t(lane))
            factors = builder.insert_element(factors, args[2], cgutils.int32_t(lane))
        product = builder.fmul(factors, values, flags=("contract",))
        total = builder.fadd(builder.load(address, align=8), product, flags=("contract",))
        builder.store(total, address, align=8)

    return types.void(array, types.int64, types.float64, element), emit


@compile_inline
def _get_row(array: Any, row: int) -> Any:
    return get_pointer(array, row * array.strides[0])


@compile_inline
def _apply_codes(codes: Any, stride: int, m: int, base: Any, mask: Any, is_one_hot: bool) -> None:
    for i in range(m):
        base[i] += max(codes[i], 0) * stride
    for i in range(m if is_one_hot else 0):
        mask[i] = mask[i] if codes[i] >= 0 else 0.0


@compile_kernel
def expand_chunk(X: Slots, shift: Floats, start: int, m: int, chunk: Chunk) -> None:
    """Write the slots of `m` rows from `start`.

    Each term must list its hats last, and only a term of one column may have a `shift`.
    """
    for term in range(len(X.terms) - 1):
        column, first_slot, slot_count = X.terms[term, 0], X.terms[term, 2], 1
        base, first = _get_row(chunk.bases, term), _get_row(chunk.values, first_slot)
        for i in range(m):
            base[i], first[i] = column, 1.0
        for factor in range(X.terms[term, 1], X.terms[term + 1, 1]):
            codes, item_size = X.factors[factor, 0], X.factors[factor, 1]
            stride, address = X.factors[factor, 2], X.factors[factor, 3]
            values = _as_pointer(address + 8 * start, np.float64)
            if not codes:
                for i in range(m):
                    first[i] *= values[i]
                continue
            codes += item_size * start
            if item_size == 2:
                _apply_codes(_as_pointer(codes, np.int16), stride, m, base, first, address == 0)
            else:
                _apply_codes(_as_pointer(codes, np.int32), stride, m, base, first, address == 0)
            if address:
                for slot in range(first_slot, first_slot + slot_count):
                    low = _get_row(chunk.values, slot)
                    high = _get_row(chunk.values, slot + slot_count)
                    for i in range(m):
                        low[i], high[i] = low[i] * (1.0 - values[i]), low[i] * values[i]
                slot_count *= 2
        column_shift = shift[column]
        for i in range(m if column_shift else 0):
            first[i] -= column_shift


@compile_inline
def _get_group(X: Any, chunk: Any, slot: int, stop: int) -> tuple[Any, Any]:
    """Return the values and offsets of _GROUP_SIZE slots. Those past `stop` repeat the last."""
    a, b, c, d = slot, min(slot + 1, stop - 1), min(slot + 2, stop - 1), min(slot + 3, stop - 1)
    values, offsets = chunk.values, X.offsets
    rows = _get_row(values, a), _get_row(values, b), _get_row(values, c), _get_row(values, d)
    return rows, (offsets[a], offsets[b], offsets[c], offsets[d])


@compile_kernel
def gather_vector(X: Slots, chunk: Chunk, w: Floats, z: Floats) -> None:
    """Set z = chunk w."""
    coef, out = get_pointer(w, 0), get_pointer(z, 0)
    for i in range(len(z)):
        out[i] = 0.0
    for term in range(len(X.terms) - 1):
        base, stop = _get_row(chunk.bases, term), X.terms[term + 1, 2]
        if X.terms[term, 3] == 1:
            values, weight = _get_row(chunk.values, stop - 1), coef[X.terms[term, 0]]
            for i in range(len(z)):
                out[i] += values[i] * weight
            continue
        for slot in range(X.terms[term, 2], stop, _GROUP_SIZE):
            (a, b, c, d), (ja, jb, jc, jd) = _get_group(X, chunk, slot, stop)
            for i in range(len(z)):
                j = base[i]
                score = a[i] * coef[j + ja]
                if stop - slot > 1:
                    score += b[i] * coef[j + jb]
                    if stop - slot > 2:
                        score += c[i] * coef[j + jc] + d[i] * coef[j + jd]
                out[i] += score


@compile_kernel
def _scatter_term(
    X: Slots, chunk: Chunk, term: int, indices: Array, r: Floats, out: Floats, start: int | np.int64
) -> None:
    """For each slot of `term`, add r[i] * value to out[start + indices[i] + the slot's offset].

    If `r` has two dimensions, each of its rows and each element of `out` is _GROUP_SIZE numbers.
    """
    index, stop = get_pointer(indices, 0), X.terms[term + 1, 2]
    for slot in range(X.terms[term, 2], stop, _GROUP_SIZE):
        (a, b, c, d), (ja, jb, jc, jd) = _get_group(X, chunk, slot, stop)
        for i in range(len(r)):
            j, weight = start + index[i], _load_element(r, i)
            _add_scaled(out, j + ja, a[i], weight)
            if stop - slot > 1:
                _add_scaled(out, j + jb, b[i], weight)
                if stop - slot > 2:
                    _add_scaled(out, j + jc, c[i], weight)
                    _add_scaled(out, j + jd, d[i], weight)


@compile_kernel
def scatter_vector(X: Slots, chunk: Chunk, r: Floats, g: Floats) -> None:
    """Add chunk' r to g."""
    for term in range(len(X.terms) - 1):
        if X.terms[term, 3] > 1:
            _scatter_term(X, chunk, term, chunk.bases[term], r, g, np.int64(0))
        else:  # repeated additions to one address would wait for each other
            values, total = _get_row(chunk.values, X.terms[term, 2]), 0.0
            for i in range(len(r)):
                total += values[i] * r[i]
            g[X.terms[term, 0]] += total


@compile_kernel
def gather_matrix(X: Slots, chunk: Chunk, w: Floats, z: Floats) -> None:
    """Set z = chunk w, with a column for each output. `w` has the width of `pad_width`."""
    k, out = z.shape[1], get_pointer(z, 0)
    for i in range(len(z)):
        for c in range(0, k, WIDTH):
            score = broadcast(0.0)
            for term in range(len(X.terms) - 1):
                base = chunk.bases[term, uintp(i)]
                for slot in range(uintp(X.terms[term, 2]), uintp(X.terms[term + 1, 2])):
                    coef = load(_get_row(w, base + X.offsets[slot]), c, WIDTH)
                    score = score + broadcast(chunk.values[slot, uintp(i)]) * coef
            store(out, i * k + c, k - c, score)


@compile_kernel
def scatter_matrix(X: Slots, chunk: Chunk, r: Floats, g: Floats) -> None:
    """Add chunk' r to g, with a column for each output. `g` has the width of `pad_width`."""
    k = r.shape[1]
    for term in range(len(X.terms) - 1):
        base = _get_row(chunk.bases, term)
        for slot in range(X.terms[term, 2], X.terms[term + 1, 2]):
            values, offset = _get_row(chunk.values, slot), X.offsets[slot]
            for c in range(0, k, WIDTH):
                for i in range(len(r)):
                    out = _get_row(g, base[i] + offset)
                    product = broadcast(values[i]) * load(_get_row(r, i), c, k - c)
                    store(out, c, WIDTH, load(out, c, WIDTH) + product)


@compile_kernel
def accumulate_moments(X: Slots, chunk: Chunk, weight: Floats, out: Floats) -> None:
    """Add the weighted sums of each column and of its square to the two columns of `out`."""
    for term in range(len(X.terms) - 1):
        base = _get_row(chunk.bases, term)
        for slot in range(X.terms[term, 2], X.terms[term + 1, 2]):
            values, offset = _get_row(chunk.values, slot), X.offsets[slot]
            for i in range(len(weight)):
                _add_scaled(out, base[i] + offset, weight[i] * values[i], (1.0, values[i]))


@compile_kernel
def accumulate_histograms(X: Slots, chunk: Chunk, weight: Floats, out: Floats) -> None:
    """Add H to out[1:, 1:], where H + H' is the chunk's weighted Gram matrix.

    Each pair of terms is a two-way histogram, which stays in cache while the chunk is added to it.
    Where the rows repay it, the histogram is a separate table whose cells hold a group of the left
    term's slots, so that one vector instruction updates them all.
    """
    m, size, flat = len(weight), len(out), out.reshape(-1)
    cells, weighted = np.empty(m, np.uint32), np.empty((_GROUP_SIZE, m))
    groups, table = np.zeros((m, _GROUP_SIZE)), np.zeros(_GROUP_SIZE * _MAX_CELLS_PER_ROW * m)
    for left in range(len(X.terms) - 1):
        rows, top, stop = _get_row(chunk.bases, left), X.terms[left, 0], X.terms[left + 1, 2]
        height = X.terms[left, 3] - X.offsets[stop - 1]
        for slot in range(X.terms[left, 2], stop, _GROUP_SIZE):
            count = min(stop - slot, _GROUP_SIZE)
            for right in range(left, len(X.terms) - 1):
                if right <= left + 1:  # a term with itself is in both H and H'
                    for lane in range(count):
                        values = _get_row(chunk.values, slot + lane)
                        for i in range(m):
                            value = weight[i] * values[i] * (0.5 if left == right else 1.0)
                            weighted[lane, i] = groups[i, lane] = value
                columns = _get_row(chunk.bases, right)
                first, width = X.terms[right, 0], X.terms[right, 3]
                uses_table = count > 1 and height * width <= _MAX_CELLS_PER_ROW * m
                stride = width if uses_table else size
                for i in range(m):
                    cells[i] = rows[i] * stride + columns[i]
                if uses_table:
                    _scatter_term(X, chunk, right, cells, groups, table, -top * width - first)
                for lane in range(count):
                    origin = (X.offsets[slot + lane] + 1) * size + 1
                    if not uses_table:
                        _scatter_term(X, chunk, right, cells, weighted[lane], flat, origin)
                    for row in range(height if uses_table else 0):
                        target = get_pointer(flat, 8 * (origin + (top + row) * size + first))
                        source = get_pointer(table, 8 * (_GROUP_SIZE * row * width + lane))
                        for column in range(width):
                            target[column] += source[_GROUP_SIZE * column]
                for i in range(_GROUP_SIZE * height * width if uses_table else 0):
                    table[i] = 0.0


@compile_kernel
def symmetrize(half: Floats, scale: Floats) -> None:
    """Replace `half` by half + half', with its rows and columns multiplied by `scale`."""
    size = len(scale)
    for top in range(0, size, _TILE_SIZE):
        for left in range(top, size, _TILE_SIZE):
            for i in range(top, min(top + _TILE_SIZE, size)):
                for j in range(max(left, i), min(left + _TILE_SIZE, size)):
                    half[i, j] = half[j, i] = (half[i, j] + half[j, i]) * scale[i] * scale[j]
