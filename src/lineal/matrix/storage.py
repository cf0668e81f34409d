"""X as it is stored, with a shift per column so that a large mean costs no precision."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats, Indices, Mask, Matrix, SparseMatrix
from lineal._utils.validation import is_sparse
from lineal.matrix import gather
from lineal.matrix.kernels import CSC, CSR, ColumnMajor, RowMajor
from lineal.matrix.slot_kernels import Slots
from lineal.matrix.slots import SlotLayout, compact_blocks
from lineal.preprocessing.blocks import (
    BlockMatrix,
    OneHotBlock,
    count_slots,
    is_dense_block,
    is_sparse_block,
)

# Up to this size X is copied to row-major float64, which costs less than compiling the kernels for
# another layout or dtype. benchmarks/solvers.py is above it with the fortran and float32 variants.
COPY_MAX_ENTRIES = 1_000_000
CACHE_BLOCK_ENTRIES = 65_536  # float64 entries that stay in one core's cache
# One product of a sparse Gram matrix costs this many dense multiply-adds; the cheaper form is used.
_SPARSE_GRAM_COST_FACTOR = 40
_HISTOGRAM_COST_FACTOR = 15  # the same for blocks
# Blocks with at most this many columns, or columns per slot, are faster as one array.
_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO = 32, 3
_SHIFT_SAMPLE_ROWS = 15


class MatrixInfo(Protocol):
    """What is known of X without access to its rows."""

    shape: tuple[int, ...]
    entries: int  # stored values, plus one per row if X is sparse
    is_sparse: bool
    stores_shifted: bool  # whether `shift` is applied to the stored values, not as they are read
    shift: Floats

    @property
    def gram_cost_per_row(self) -> float:
        """In multiply-adds of a matrix product."""

    def estimate_density(self) -> Floats:
        """Return the fraction of each column that is nonzero."""


class DenseStorage:
    """An array that is contiguous along one axis. Kernels subtract `shift` as they read it."""

    is_sparse = stores_shifted = False

    def __init__(self, X: Array, shift: Floats) -> None:
        self.X, self.shift = as_read_only(X), shift
        self.shape, self.entries = X.shape, X.size

    @property
    def gram_cost_per_row(self) -> float:
        return float(self.shape[1] ** 2)

    def get_kernel_view(self, n_outputs: int) -> RowMajor | ColumnMajor:
        return RowMajor(self.X) if _is_row_major(self.X) else ColumnMajor(self.X)

    def get_block_rows(self, n_outputs: int) -> int:
        """Return how many rows a pass processes while they are in cache."""
        n_features = max(1, self.shape[1])
        if n_outputs > 1:
            return min(max(CACHE_BLOCK_ENTRIES // 2 // n_features, 64), 256)
        if not _is_row_major(self.X):
            return max(512, CACHE_BLOCK_ENTRIES // n_features)
        return 4 * min(max(512 // n_features, 2), 64)

    def take_rows(self, rows: Indices) -> DenseStorage:
        out = np.empty((len(rows), self.shape[1]), self.X.dtype)

        def copy_chunk(start: int, stop: int) -> None:
            if self.X.flags.c_contiguous:
                self.X.take(rows[start:stop], axis=0, out=out[start:stop], mode="clip")
            else:
                out[start:stop] = self.X[rows[start:stop]]

        parallel_for(copy_chunk, len(rows), out.size)
        return DenseStorage(out, self.shift)

    def take_columns(self, columns: Indices) -> DenseStorage:
        return DenseStorage(_as_kernel_array(self.X[:, columns]), self.shift[columns])

    def read_original_rows(self, rows: slice) -> Floats:
        return np.ascontiguousarray(self.X[rows], np.float64)

    def with_shift(self, shift: Floats) -> DenseStorage:
        return DenseStorage(self.X, shift)

    def estimate_density(self, max_entries: int = 4_000_000) -> Floats:
        return np.asarray((self.X[:: 1 + self.entries // max_entries] != 0).mean(axis=0))

    def load_rows(self, rows: Indices, scale: Floats, sqrt_weight: Floats, out: Array) -> None:
        gather.copy_dense_rows(self.X, self.shift, scale, rows, sqrt_weight, out)

    def copy_scaled_columns(self, columns: Indices, scale: Floats) -> Matrix:
        """Return a copy of these columns, shifted and multiplied by `scale`."""
        return (self.X[:, columns] - self.shift[columns]) * scale

    def as_csr(self) -> SparseMatrix:
        return sparse.csr_array(self.X - self.shift)


class SparseStorage:
    """A CSR or CSC matrix that is already shifted. The other format is built on demand."""

    is_sparse = stores_shifted = True

    def __init__(self, X: SparseMatrix, shift: Floats, unshifted: SparseMatrix = None) -> None:
        self.X, self.shift = X, shift
        self.unshifted = X if unshifted is None else unshifted
        self.shape, self.entries = X.shape, X.nnz + X.shape[0]

    @cached_property
    def _csr(self) -> SparseMatrix:
        return self.X.tocsr()

    @cached_property
    def _csc(self) -> SparseMatrix:
        return self.X.tocsc()

    @property
    def gram_cost_per_row(self) -> float:
        sparse_cost = _SPARSE_GRAM_COST_FACTOR * (self.entries / self.shape[0]) ** 2
        return float(min(self.shape[1] ** 2, sparse_cost))

    def get_kernel_view(self, n_outputs: int) -> CSR | CSC:
        if self.X.format == "csc" and n_outputs == 1:
            return CSC(*get_compressed_arrays(self.X))
        return CSR(*get_compressed_arrays(self._csr))

    def get_block_rows(self, n_outputs: int) -> int:
        return int(self.shape[0]) if self.X.format == "csc" and n_outputs == 1 else 128

    def take_rows(self, rows: Indices) -> SparseStorage:
        unshifted = None if self.unshifted is self.X else self.unshifted[rows]
        return SparseStorage(self._csr[rows], self.shift, unshifted)

    def take_columns(self, columns: Indices) -> SparseStorage:
        unshifted = None if self.unshifted is self.X else self.unshifted[:, columns]
        return SparseStorage(self._csc[:, columns], self.shift[columns], unshifted)

    def read_original_rows(self, rows: slice) -> Floats:
        source = self._csr if self.unshifted is self.X else self.unshifted
        return np.ascontiguousarray(source[rows].toarray(), np.float64)

    def with_shift(self, shift: Floats) -> SparseStorage:
        """Subtract `shift`. That fills a column, so it suits only nearly full ones."""
        shifted = self.X - _repeat_row(shift, self.X)
        return SparseStorage(_as_canonical(shifted), shift, self._csr)

    def estimate_density(self, max_entries: int = 4_000_000) -> Floats:
        sample = self.unshifted
        if sample.format == "csr" and self.entries > 2 * max_entries:
            sample = sample[:: self.entries // max_entries]
        return np.asarray(sample.count_nonzero(axis=0) / sample.shape[0])

    def load_rows(self, rows: Indices, scale: Floats, sqrt_weight: Floats, out: Array) -> None:
        block = self._csr[rows].toarray().astype(np.float64, copy=False)
        dense = DenseStorage(block, np.zeros(self.shape[1]))
        dense.load_rows(np.arange(len(rows)), scale, sqrt_weight, out)

    def copy_scaled_columns(self, columns: Indices, scale: Floats) -> Matrix:
        X = self._csc
        indptr = np.append(0, np.cumsum(X.indptr[columns + 1] - X.indptr[columns]))
        data, indices = np.empty(indptr[-1]), np.empty(indptr[-1], X.indices.dtype)
        source = get_compressed_arrays(X)

        def copy_chunk(start: int, stop: int) -> None:
            positions = np.arange(*np.searchsorted(indptr[:-1], [start, stop]))
            gather.copy_sparse_columns(*source, columns, scale, positions, indptr, data, indices)

        parallel_for(copy_chunk, len(data), len(data))
        shape = X.shape[0], len(columns)
        return sparse.csc_array((data, indices, indptr.astype(indices.dtype)), shape)

    def as_csr(self) -> SparseMatrix:
        return self._csr


class BlockStorage:
    """The result of `compact_blocks`. Kernels subtract `shift`, which only numeric columns have.

    Access by column goes through a cached sparse copy.
    """

    is_sparse, stores_shifted = True, False

    def __init__(self, X: BlockMatrix, shift: Floats) -> None:
        self.X, self.shift = X, shift
        self.shape: tuple[int, ...] = X.shape
        self.slot_count = sum(map(count_slots, X.blocks))
        self.entries = (self.slot_count + 1) * X.shape[0]

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out the caches: `layout` holds addresses, which are valid only for these arrays."""
        return BlockStorage, (self.X, self.shift)

    @cached_property
    def layout(self) -> SlotLayout:
        return SlotLayout(self.X.blocks, self.X.starts[:-1])

    @cached_property
    def is_numeric(self) -> Mask:
        is_dense = np.array([is_dense_block(block) for block in self.X.blocks], bool)
        return is_dense.repeat(np.diff(self.X.starts))

    @cached_property
    def _sparse(self) -> SparseStorage:
        pairs = zip(self.X.blocks, self.shift[self.X.starts[:-1]], strict=True)
        shifted = (block - shift if shift else block for block, shift in pairs)
        return SparseStorage(BlockMatrix(shifted, self.shape[0]).tocsr(), self.shift)

    @property
    def gram_cost_per_row(self) -> float:
        number_count = int(self.is_numeric.sum())
        coded_count = self.slot_count - number_count
        return float(number_count**2 + _HISTOGRAM_COST_FACTOR * coded_count * self.slot_count)

    def get_kernel_view(self, n_outputs: int) -> Slots:
        return self.layout.slots

    def get_block_rows(self, n_outputs: int) -> int:
        return 256

    def take_rows(self, rows: Indices) -> BlockStorage:
        return BlockStorage(self.X[rows], self.shift)

    def take_columns(self, columns: Indices) -> BlockStorage | SparseStorage:
        """Return blocks, unless `columns` are out of order or split a hat or a product."""
        is_taken, shift = np.zeros(self.shape[1], bool), self.shift[columns]
        is_taken[columns] = True
        blocks = []
        for block, mask in zip(self.X.blocks, np.split(is_taken, self.X.starts[1:]), strict=False):
            if mask.all():
                blocks.append(block)
            elif isinstance(block, OneHotBlock) and mask.any():
                new_codes = np.append(np.where(mask, mask.cumsum() - 1, -1), -1)
                codes = new_codes.astype(block.codes.dtype).take(block.codes)
                blocks.append(OneHotBlock(codes, int(mask.sum())))
        taken = BlockMatrix(blocks, self.shape[0])
        if taken.shape[1] == len(columns) and (np.diff(columns) > 0).all():
            return BlockStorage(taken, shift)
        shifted = self._sparse.take_columns(columns).X
        return SparseStorage(shifted, shift, shifted + _repeat_row(shift, shifted))

    def read_original_rows(self, rows: slice) -> Floats:
        return self.X[rows].toarray()

    def with_shift(self, shift: Floats) -> BlockStorage:
        return BlockStorage(self.X, shift)

    def estimate_density(self, max_entries: int = 4_000_000) -> Floats:
        sample = self.X[:: 1 + self.entries // (2 * max_entries)]
        return sample.count_nonzero() / sample.shape[0]

    def load_rows(self, rows: Indices, scale: Floats, sqrt_weight: Floats, out: Array) -> None:
        dense = DenseStorage(self.X[rows].toarray(), self.shift)
        dense.load_rows(np.arange(len(rows)), scale, sqrt_weight, out)

    def copy_scaled_columns(self, columns: Indices, scale: Floats) -> Matrix:
        return self._sparse.copy_scaled_columns(columns, scale)

    def as_csr(self) -> SparseMatrix:
        return self._sparse.X


Storage = DenseStorage | SparseStorage | BlockStorage


def make_storage(X: Matrix | BlockMatrix, weight: Floats | None, is_whole: bool = False) -> Storage:
    """Wrap X. Unless it `is_whole`, it is a partition, and gets the same storage as the others."""
    if isinstance(X, BlockMatrix):
        X = _convert_to_fastest_format(X, is_whole)
    if isinstance(X, BlockMatrix):
        shift = _compute_median(X[_sample_rows(X.shape[0], weight)].toarray())
        storage = BlockStorage(X, shift)
        return storage.with_shift(np.where(storage.is_numeric, shift, 0.0))
    if is_sparse(X):
        csx = sparse.csc_array(X) if getattr(X, "format", "") == "csc" else sparse.csr_array(X)
        if csx.dtype != np.float64 and (csx.dtype != np.float32 or csx.nnz <= COPY_MAX_ENTRIES):
            csx = csx.astype(np.float64)
        return SparseStorage(_as_canonical(csx), np.zeros(X.shape[1]))
    X = _as_kernel_array(X)
    return DenseStorage(X, _compute_median(X[_sample_rows(len(X), weight)]))


def _convert_to_fastest_format(X: BlockMatrix, is_whole: bool) -> Matrix | BlockMatrix:
    if any(map(is_sparse_block, X.blocks)):
        return X.tocsr()
    (n_rows, width), slot_count = X.shape, sum(map(count_slots, X.blocks))
    if len(X.blocks) == 1 and isinstance(X.blocks[0], np.ndarray):
        return X.blocks[0].reshape(X.shape)
    if width <= max(_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO * slot_count):
        return X.toarray("F" if n_rows * width > COPY_MAX_ENTRIES else "C")
    is_plain = all(isinstance(block, (np.ndarray, OneHotBlock)) for block in X.blocks)
    if is_whole and is_plain and n_rows * slot_count <= COPY_MAX_ENTRIES:
        return X.tocsr()  # its kernels compile faster, and cost less per call
    return BlockMatrix(compact_blocks(X.blocks))


def _sample_rows(n_rows: int, weight: Floats | None) -> Indices:
    """Return a few rows, whose median is a typical value of each column and so a good shift."""
    levels = (np.arange(_SHIFT_SAMPLE_ROWS) + 0.5) / _SHIFT_SAMPLE_ROWS
    if weight is None:
        return (levels * n_rows).astype(np.intp)
    return np.asarray(np.searchsorted(np.cumsum(weight), levels * weight.sum()))


def _compute_median(sample: Array) -> Floats:
    return np.array(np.sort(sample, axis=0)[len(sample) // 2], np.float64)


def make_zero_column(n_rows: int) -> DenseStorage:
    """Return the storage of a design without features, since the kernels need one column."""
    return DenseStorage(np.zeros((n_rows, 1)), np.zeros(1))


def iter_row_blocks(
    X: Storage, rows: Indices, scale: Floats, sqrt_weight: Floats, dtype: DTypeLike
) -> Iterator[Array]:
    """Yield what `gather.copy_dense_rows` writes for `rows`, in blocks that share one buffer."""
    width = sqrt_weight.shape[1] * len(scale)
    cached_rows = CACHE_BLOCK_ENTRIES / width
    size = max(1, min(len(rows), max(int(2 * cached_rows), min(1024, int(64 * cached_rows)), 16)))
    buffer = np.empty((size, sqrt_weight.shape[1], len(scale)), dtype)
    for start in range(0, len(rows), size):
        block_rows = rows[start : start + size]
        X.load_rows(block_rows, scale, sqrt_weight[start : start + size], buffer)
        yield buffer[: len(block_rows)].reshape(len(block_rows), width)


def as_read_only(array: Array) -> Array:
    """Return a read-only view, so that writable and read-only input share one compiled kernel."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def get_compressed_arrays(X: SparseMatrix) -> tuple[Array, Array, Array]:
    """Return the data, indices and indptr of a CSR or CSC matrix, as the kernels take them."""
    data = as_read_only(np.ascontiguousarray(X.data))
    return data, _as_unsigned(X.indices), _as_unsigned(X.indptr)


def _repeat_row(row: Floats, like: SparseMatrix) -> SparseMatrix:
    ones = sparse.csr_array(np.ones((like.shape[0], 1)))
    return (ones @ sparse.csr_array(row[None])).asformat(like.format)


def _as_unsigned(indices: Array) -> Array:
    return as_read_only(np.ascontiguousarray(indices).view(f"u{indices.itemsize}"))


def _is_row_major(X: Array) -> bool:
    return X.shape[1] == 1 or X.strides[1] == X.itemsize


def _as_kernel_array(X: Array) -> Array:
    if X.size <= COPY_MAX_ENTRIES:
        return np.ascontiguousarray(X, np.float64)
    if not (_is_row_major(X) or X.strides[0] == X.itemsize):
        X = np.ascontiguousarray(X)
    if X.dtype == bool:
        return X.view(np.uint8)
    if X.dtype.isnative and X.dtype.char not in "eg":  # Numba has no float16 or long double
        return X
    return X.astype(np.float32 if X.dtype.char == "e" else np.float64)


def _as_canonical(X: SparseMatrix) -> SparseMatrix:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
