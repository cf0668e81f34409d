"""Describe blocks to the kernels, without copying their values."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.matrix.slot_kernels import Chunk, Slots, expand_chunk
from lineal.preprocessing.blocks import (
    HatBlock,
    OneHotBlock,
    ProductBlock,
    SlotBlock,
    expand_slots,
    get_width,
    is_dense_block,
)

_CHUNK_PADDING = 8  # rows of a buffer that are a power of two apart would share cache sets


class _Factor(NamedTuple):
    codes: Array | None
    values: Floats | None
    stride: int  # columns per unit of `codes`
    width: int

    @property
    def is_hat(self) -> bool:
        return self.codes is not None and self.values is not None


class SlotLayout:
    """The `Slots` of blocks that begin at the columns `starts`, and the arrays they point to."""

    def __init__(self, blocks: Iterable[SlotBlock], starts: Iterable[int]) -> None:
        self._arrays: list[Array] = []
        terms: list[tuple[int, int, int, int]] = []
        factors: list[tuple[int, int, int, int]] = []
        offsets: list[int] = []
        listed = [
            (start + offset, sorted(term_factors, key=lambda factor: factor.is_hat))
            for block, start in zip(blocks, starts, strict=True)
            for offset, term_factors in _list_terms(block, 1)
        ]
        # A histogram is vectorized over the earlier of its terms, so those with most slots lead.
        # Numbers come last, in column order.
        listed.sort(key=lambda term: _get_sort_key(term[1]))
        for column, term_factors in listed:
            span = 1 + sum(factor.stride * (factor.width - 1) for factor in term_factors)
            terms.append((column, len(factors), len(offsets), span))
            term_offsets = [0]
            for factor in term_factors:
                codes, values, stride, _ = factor
                item_size = 0 if codes is None else codes.itemsize
                factors.append(
                    (
                        self._get_stable_address(codes),
                        item_size,
                        stride,
                        self._get_stable_address(values),
                    )
                )
                if factor.is_hat:
                    term_offsets += [previous + stride for previous in term_offsets]
            offsets += term_offsets
        terms.append((0, len(factors), len(offsets), 0))
        tables = np.array(terms), np.array(factors, np.intp).reshape(-1, 4)
        self.slots = Slots(*tables, np.array(offsets, np.intp))

    def _get_stable_address(self, array: Array | None) -> int:
        """Return the address of a contiguous `array`, which stays valid as long as this layout."""
        if array is None:
            return 0
        self._arrays.append(np.ascontiguousarray(array))
        return self._arrays[-1].ctypes.data


def _get_sort_key(factors: list[_Factor]) -> tuple[int, bool]:
    hat_count = sum(factor.is_hat for factor in factors)
    return -hat_count, all(factor.codes is None for factor in factors)


def _list_terms(block: SlotBlock, stride: int) -> list[tuple[int, list[_Factor]]]:
    """Return the first column and factors of each term. An array has a term for each column."""
    if isinstance(block, OneHotBlock):
        return [(0, [_Factor(block.codes, None, stride, block.width)])]
    if isinstance(block, HatBlock):
        return [(0, [_Factor(block.indices, block.fractions, stride, block.width)])]
    if isinstance(block, ProductBlock):
        left = _list_terms(block.left, stride * get_width(block.right))
        right = _list_terms(block.right, stride)
        return [(i + j, first + second) for i, first in left for j, second in right]
    columns = [block] if block.ndim == 1 else block.T
    return [(j * stride, [_Factor(None, column, 0, 1)]) for j, column in enumerate(columns)]


def compact_blocks(blocks: Iterable[SlotBlock]) -> list[SlotBlock]:
    """Return the blocks with int16 or int32 codes, and each numeric column as a contiguous array.

    Shared arrays stay shared. The kernels do not check bounds, so the codes are checked here.
    """
    converted: dict[tuple[int, int, int], Array] = {}

    def convert_codes(codes: Array, low: int, high: int) -> Array:
        if (key := (id(codes), low, high)) not in converted:
            smallest, largest = codes.min(initial=0), codes.max(initial=0)
            if largest > high or smallest < low == 0:
                raise ValueError(f"Codes span {smallest} to {largest}, not {low} to {high}.")
            clipped = np.maximum(codes, low) if smallest < low else codes
            converted[key] = np.ascontiguousarray(clipped, np.int16 if high < 2**15 else np.int32)
        return converted[key]

    def convert(block: SlotBlock) -> SlotBlock:
        if isinstance(block, OneHotBlock):
            return OneHotBlock(convert_codes(block.codes, -1, block.width - 1), block.width)
        if isinstance(block, HatBlock):
            indices = convert_codes(block.indices, 0, block.width - 2)
            return HatBlock(indices, np.asarray(block.fractions, np.float64), block.width)
        if isinstance(block, ProductBlock):
            return ProductBlock(convert(block.left), convert(block.right))
        return np.asarray(block, np.float64)

    compacted: list[SlotBlock] = []
    for block in filter(get_width, blocks):
        if is_dense_block(block):
            compacted.extend(np.ascontiguousarray(expand_slots(block)[1], np.float64))
        else:
            compacted.append(convert(block))
    return compacted


def allocate_chunk(slots: Slots, row_count: int) -> Chunk:
    capacity = row_count + _CHUNK_PADDING
    bases = np.empty((len(slots.terms) - 1, capacity), np.uint32)
    return Chunk(bases, np.empty((len(slots.offsets), capacity)))


def iter_chunks(
    slots: Slots, shift: Floats, start: int, stop: int, size: int
) -> Iterator[tuple[slice, Chunk]]:
    """Yield ranges of at most `size` rows, and their slots in one shared buffer."""
    chunk = allocate_chunk(slots, min(size, stop - start))
    for low in range(start, stop, size):
        high = min(low + size, stop)
        expand_chunk(slots, shift, low, high - low, chunk)
        yield slice(low, high), chunk
