"""Run the kernels of a pass over X on the thread pool."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Floats
from lineal._utils.validation import check_finite
from lineal.matrix import kernels, slot_kernels
from lineal.matrix.slots import allocate_chunk, iter_chunks
from lineal.matrix.storage import BlockStorage, DenseStorage, SparseStorage, Storage, as_read_only

ResultT = TypeVar("ResultT")

LOOP_OVERHEAD_ENTRIES = 20  # the fixed cost of a row or column, for dividing work among threads
# Each chunk allocates a gradient, so only a tall X gets more chunks than threads.
_FINE_CHUNKS_MIN_ROWS_PER_COLUMN = 100
_MOMENT_CHUNK_ROWS = 2_048
_EMPTY = as_read_only(np.empty(0))

# A compiled loss's address, y, weights, offsets and constants. An empty array means none.
LossData = tuple[int, Floats, Floats, Floats, Floats]
NO_LOSS = (0, as_read_only(np.empty((0, 1))), _EMPTY, _EMPTY, _EMPTY)


def as_kernel_vector(values: Floats | None) -> Floats:
    return _EMPTY if values is None else as_read_only(np.ascontiguousarray(values).reshape(-1))


def run_pass(
    X: Storage, mode: int, coef: Floats, row_data: Floats, loss: LossData
) -> tuple[float, Floats]:
    """Run `kernels.run_pass` on all rows. Return the summed loss, and X' r in `coef`'s shape."""
    n_rows, n_features = X.shape
    k = len(coef)
    w = coef[0, 1:] if k == 1 else np.ascontiguousarray(coef[:, 1:].T)
    intercept, rows = coef[:, 0].copy(), row_data.reshape(-1)
    view, block_rows = X.get_kernel_view(k), X.get_block_rows(k)
    score_shape = w.shape[1:]
    if k > 1 and isinstance(X, BlockStorage):
        w = np.hstack([w, np.zeros((n_features, slot_kernels.pad_width(k) - k))])
    is_csc = isinstance(view, kernels.CSC)
    residuals = np.empty((n_rows if is_csc else 0, 1))  # CSC forms X' r afterwards, by column
    gradient_shape = w[:0].shape if is_csc or mode == kernels.MULTIPLY else w.shape

    def run_chunk(start: int, stop: int) -> tuple[float, Floats, Floats]:
        size = max(1, min(block_rows, stop - start))
        z, g, sums = np.empty((size, *score_shape)), np.zeros(gradient_shape), np.zeros(k)
        buffer: object = residuals
        if isinstance(view, slot_kernels.Slots):
            buffer = allocate_chunk(view, size)
        elif k > 1 and not X.is_sparse:
            buffer = np.empty((size, n_features))
        workspace = z, buffer, buffer is not residuals
        value = kernels.run_pass(
            view, X.shift, start, stop, mode, w, intercept, rows, loss, *workspace, g, sums
        )
        return value, g, sums

    is_tall = n_rows > _FINE_CHUNKS_MIN_ROWS_PER_COLUMN * (n_features + 1)
    work = X.entries * k + LOOP_OVERHEAD_ENTRIES * n_rows
    chunks = parallel_for(run_chunk, n_rows, work, fine=is_tall and not X.is_sparse)
    value, gradient = 0.0, np.zeros(coef.shape)
    if mode == kernels.MULTIPLY:
        return value, gradient
    if isinstance(view, kernels.CSC):
        multiply = partial(kernels.multiply_csc_transposed, view, residuals, gradient[0, 1:])
        _run_on_columns(multiply, view)
    for chunk_value, g, sums in chunks:
        value += chunk_value
        gradient[:, 0] += sums
        gradient[:, 1 : 1 + len(g)] += g.T if k == 1 else g.T[:k]
    return value, gradient


def sum_column_moments(X: Storage, weight: Floats | None) -> Floats:
    """Return the weighted sums of each shifted column and of its square, as two rows."""
    with np.errstate(all="ignore"):
        if isinstance(X, BlockStorage):
            sums = _sum_block_moments(X, weight)
        else:
            sums = _sum_matrix_moments(X, weight)
    if not np.isfinite(sums).all():  # a scan of X is paid for only when something is wrong
        check_finite(X.X.tocsr() if isinstance(X, BlockStorage) else X.X, "X")
    return sums


def _sum_block_moments(X: BlockStorage, weight: Floats | None) -> Floats:
    weights = as_kernel_vector(np.ones(X.shape[0]) if weight is None else weight)
    slots = X.layout.slots

    def sum_chunk(start: int, stop: int) -> Floats:
        out = np.zeros((X.shape[1], 2))
        for rows, chunk in iter_chunks(slots, X.shift, start, stop, _MOMENT_CHUNK_ROWS):
            slot_kernels.accumulate_moments(slots, chunk, weights[rows], out)
        return out

    first, *others = parallel_for(sum_chunk, X.shape[0], X.entries)
    return sum(others, first).T.copy()


def _sum_matrix_moments(X: DenseStorage | SparseStorage, weight: Floats | None) -> Floats:
    view, weights = X.get_kernel_view(1), as_kernel_vector(weight)

    def sum_chunk(start: int, stop: int) -> Floats:
        out = np.zeros((2, X.shape[1]))
        kernels.sum_moments(view, X.shift, start, stop, weights, out)
        return out

    if isinstance(view, kernels.CSC):
        first, *others = _run_on_columns(sum_chunk, view)
    else:
        first, *others = parallel_for(sum_chunk, X.shape[0], X.entries, fine=not X.is_sparse)
    return sum(others, first)


def _run_on_columns(task: Callable[[int, int], ResultT], X: kernels.CSC) -> list[ResultT]:
    """Run `task` in parallel on ranges of columns that take about the same time."""
    n_columns = len(X.indptr) - 1

    def count_work_before(column: int) -> int:
        return int(X.indptr[column]) + LOOP_OVERHEAD_ENTRIES * column

    find_column = partial(bisect_left, range(n_columns), key=count_work_before)
    work = count_work_before(n_columns)
    return parallel_for(lambda start, stop: task(find_column(start), find_column(stop)), work, work)
