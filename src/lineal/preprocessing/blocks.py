"""A feature matrix as a list of column blocks, each in its own compact form.

Every block but a sparse one has a fixed number of slots: (column index, value) pairs that hold a
row's nonzeros. `expand_slots` defines them, and each operation is written once on slots.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lineal._utils.types import Array, Floats, SparseMatrix

_CHUNK_ROWS = 8_192  # expanded at once, so that the slots of a block stay in cache
_MAX_ACCUMULATE_ROWS = 64  # up to here one `accumulate` is faster than a loop over the slots


class OneHotBlock(NamedTuple):
    """`width` one-hot columns. Row i sets column `codes[i]`, or none if that is negative."""

    codes: Array
    width: int


class HatBlock(NamedTuple):
    """A linear spline: `1 - fractions[i]` in column `indices[i]`, `fractions[i]` in the next.

    Requires 0 <= indices <= width - 2.
    """

    indices: Array
    fractions: Floats
    width: int


class ProductBlock(NamedTuple):
    """The row-wise Kronecker product: column `i * right width + j` is `left[i] * right[j]`."""

    left: "SlotBlock"
    right: "SlotBlock"

    @property
    def width(self) -> int:
        return get_width(self.left) * get_width(self.right)


if TYPE_CHECKING:
    SlotBlock: TypeAlias = Floats | OneHotBlock | HatBlock | ProductBlock  # arrays: (n,) or (n, k)
    Block: TypeAlias = SlotBlock | SparseMatrix  # CSR
else:
    SlotBlock = Block = Floats | OneHotBlock | HatBlock | ProductBlock

_SLOT_BLOCK_TYPES = (np.ndarray, OneHotBlock, HatBlock, ProductBlock)
_HAT_OFFSETS = np.arange(2)[:, None]


def is_sparse_block(block: Block) -> bool:
    return not isinstance(block, _SLOT_BLOCK_TYPES)


def get_width(block: Block) -> int:
    if isinstance(block, (OneHotBlock, HatBlock, ProductBlock)):
        return block.width
    return 1 if block.ndim == 1 else int(block.shape[1])


def is_dense_block(block: Block) -> bool:
    """Return True for an array or a product of arrays."""
    if isinstance(block, ProductBlock):
        return is_dense_block(block.left) and is_dense_block(block.right)
    return isinstance(block, np.ndarray)


def count_slots(block: SlotBlock) -> int:
    if isinstance(block, ProductBlock):
        return count_slots(block.left) * count_slots(block.right)
    if isinstance(block, OneHotBlock):
        return min(block.width, 1)
    return 2 if isinstance(block, HatBlock) else get_width(block)


def get_row_count(block: Block) -> int:
    return get_row_count(block[0]) if isinstance(block, tuple) else int(block.shape[0])


def expand_slots(block: SlotBlock, rows: slice = slice(None)) -> tuple[Array, Floats]:
    """Return column indices and values, both broadcastable to (slot count, row count).

    A row's indices increase from slot to slot. An empty slot has a valid index and the value 0.
    """
    if isinstance(block, OneHotBlock):
        codes = block.codes[None, rows][: block.width]
        return np.maximum(codes, 0, dtype=np.intp), (codes >= 0).astype(np.float64)
    if isinstance(block, HatBlock):
        fractions = block.fractions[rows]
        return block.indices[rows] + _HAT_OFFSETS, np.array([1.0 - fractions, fractions])
    if isinstance(block, ProductBlock):
        left_indices, left_values = expand_slots(block.left, rows)
        right_indices, right_values = expand_slots(block.right, rows)
        indices = left_indices[:, None] * get_width(block.right) + right_indices
        values = left_values[:, None] * right_values
        slot_count = len(left_values) * len(right_values)
        return (
            indices.reshape(slot_count, indices.shape[2]),
            values.reshape(slot_count, values.shape[2]),
        )
    values = block[None, rows] if block.ndim == 1 else block[rows].T
    return np.arange(len(values))[:, None], values


def _take_rows(block: Block, rows: Array | slice, taken: dict[int, Any]) -> Any:
    """Return `rows` of `block`. `taken` holds the results for the arrays seen so far, by id."""
    if isinstance(block, ProductBlock):
        return ProductBlock(*(_take_rows(factor, rows, taken) for factor in block))
    if isinstance(block, HatBlock):
        indices = _take_rows(block.indices, rows, taken)
        return HatBlock(indices, _take_rows(block.fractions, rows, taken), block.width)
    if isinstance(block, OneHotBlock):
        return OneHotBlock(_take_rows(block.codes, rows, taken), block.width)
    if id(block) not in taken:
        taken[id(block)] = block[rows]
    return taken[id(block)]


class BlockMatrix:
    """Blocks stacked horizontally. They are shared, not copied.

    `row_count` is required only if there is no block. `starts` holds the first column of each
    block, followed by the column count.
    """

    ndim = 2
    dtype = np.dtype(np.float64)

    def __init__(self, blocks: Iterable[Block], row_count: int | None = None) -> None:
        self.blocks = list(blocks)
        self.starts = list(accumulate(map(get_width, self.blocks), initial=0))
        if row_count is None:
            row_count = get_row_count(self.blocks[0])
        self.shape = (row_count, self.starts[-1])

    def take_rows(self, rows: Array | slice) -> "BlockMatrix":
        """Return the rows at a slice, indices or a mask. Shared arrays stay shared."""
        taken: dict[int, Any] = {}
        row_count = len(np.empty((self.shape[0], 0))[rows])
        return BlockMatrix((_take_rows(block, rows, taken) for block in self.blocks), row_count)

    __getitem__ = take_rows

    def count_nonzero(self) -> Floats:
        """Return the number of nonzeros in each column."""
        counts = np.zeros(self.shape[1])
        for block, start, stop in self._iter_blocks():
            if is_sparse_block(block):
                counts[start:stop] = block.count_nonzero(axis=0)
            elif isinstance(block, np.ndarray):
                counts[start:stop] = np.count_nonzero(block, axis=0)
            else:
                indices, values = np.broadcast_arrays(*expand_slots(block))
                counts[start:stop] = np.bincount(indices[values != 0], minlength=stop - start)
        return counts

    def toarray(self, order: Literal["C", "F"] = "C") -> Floats:
        out = np.zeros(self.shape, order=order)
        for rows in self._iter_chunks():
            chunk = out[rows]
            row_indices = np.arange(len(chunk))
            for block, start, stop in self._iter_blocks():
                if is_sparse_block(block):
                    chunk[:, start:stop] = block[rows].toarray()
                elif isinstance(block, np.ndarray):
                    chunk[:, start:stop] = block[rows].reshape(len(chunk), stop - start)
                else:
                    indices, values = expand_slots(block, rows)
                    chunk[:, start:stop][row_indices, indices] = values
        return out

    def tocsr(self) -> SparseMatrix:
        """Return a CSR array with sorted indices. Slots of value 0 are not stored."""
        from scipy.sparse import csr_array, hstack

        if not self.shape[0] or not self.shape[1]:
            return csr_array(self.shape)
        for index, block in enumerate(self.blocks):
            if is_sparse_block(block):
                left = BlockMatrix(self.blocks[:index], self.shape[0]).tocsr()
                right = BlockMatrix(self.blocks[index + 1 :], self.shape[0]).tocsr()
                return csr_array(hstack([left, block, right], format="csr"))
        ends = list(accumulate(map(count_slots, self.blocks), initial=0))
        data = np.empty((self.shape[0], ends[-1]))
        columns = np.empty(data.shape, np.int32 if data.size < 2**31 else np.int64)
        for rows in self._iter_chunks():
            for index, (block, start, _) in enumerate(self._iter_blocks()):
                indices, values = expand_slots(block, rows)
                slots = slice(ends[index], ends[index + 1])
                data.T[slots, rows], columns.T[slots, rows] = values, indices + start
        indptr = np.arange(0, data.size + 1, ends[-1], dtype=columns.dtype)
        matrix = csr_array((data.reshape(-1), columns.reshape(-1), indptr), shape=self.shape)
        matrix.eliminate_zeros()
        return matrix

    def __matmul__(self, coef: Floats) -> Floats:
        """Return the product with `coef`, of shape (p,) or (p, output count).

        Each row's terms are added in a fixed order, without BLAS, so that its result does not
        depend on the other rows.
        """
        out = np.zeros((self.shape[0], *coef.shape[1:]))
        for rows in self._iter_chunks():
            total, terms = out[rows], self._iter_terms(coef, rows)
            if len(total) <= _MAX_ACCUMULATE_ROWS:
                total[:] = np.add.accumulate(np.concatenate([total[None], *terms]))[-1]
            else:
                for block_terms in terms:
                    for term in block_terms:
                        total += term
        return out

    def _iter_terms(self, coef: Floats, rows: slice) -> Iterator[Floats]:
        """Yield each block's value * coefficient terms, of shape (slots, rows[, outputs])."""
        for block, start, stop in self._iter_blocks():
            if is_sparse_block(block):
                chunk = block if self.shape[0] <= _CHUNK_ROWS else block[rows]
                yield (chunk @ coef[start:stop])[None]
            else:
                indices, values = expand_slots(block, rows)
                weights = coef[start:stop].take(indices, axis=0)
                yield weights * (values if coef.ndim == 1 else values[..., None])

    def _iter_blocks(self) -> Iterator[tuple[Any, int, int]]:
        """Yield each block and its column range. No type check can narrow SciPy's untyped array."""
        return zip(self.blocks, self.starts, self.starts[1:], strict=False)

    def _iter_chunks(self) -> Iterator[slice]:
        return (slice(row, row + _CHUNK_ROWS) for row in range(0, self.shape[0], _CHUNK_ROWS))
