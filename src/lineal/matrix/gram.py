"""The weighted Gram matrix of some rows, on one thread."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import DTypeLike

from lineal._utils.types import Floats, Indices
from lineal.matrix import gather, slot_kernels
from lineal.matrix.slots import iter_chunks
from lineal.matrix.storage import BlockStorage, Storage, get_compressed_arrays, iter_row_blocks

# A chunk should stay in cache, yet repay loading the histograms, which grow with the column count.
_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS, _CHUNK_ROWS_PER_COLUMN = 2_048, 16_384, 5
_COPY_ROWS = 32_768  # of a subset, which is copied so that the kernels read adjacent rows


def compute_rows_gram(
    X: Storage, rows: Indices, scale: Floats, sqrt_weight: Floats, dtype: DTypeLike
) -> Floats:
    """Return B'B on one thread, where B stacks the blocks of `iter_row_blocks`."""
    if isinstance(X, BlockStorage):
        return _compute_block_gram(X, rows, scale, sqrt_weight)
    gram = np.zeros((sqrt_weight.shape[1] * len(scale),) * 2)
    if X.gram_cost_per_row < X.shape[1] ** 2:
        arrays = get_compressed_arrays(X.as_csr())
        gather.accumulate_sparse_gram(*arrays, scale, rows, sqrt_weight, gram)
        return gram + np.triu(gram, 1).T
    for block in iter_row_blocks(X, rows, scale, sqrt_weight, dtype):
        gram += block.T @ block
    return gram


def _compute_block_gram(
    X: BlockStorage, rows: Indices, scale: Floats, sqrt_weight: Floats
) -> Floats:
    k, p = sqrt_weight.shape[1], len(scale)
    if k == 1:
        return _compute_weighted_gram(X, rows, scale, sqrt_weight[:, 0] ** 2)
    gram = np.empty((k, p, k, p))
    for a, b in combinations_with_replacement(range(k), 2):
        weight = sqrt_weight[:, a] * sqrt_weight[:, b]
        gram[a, :, b] = gram[b, :, a] = _compute_weighted_gram(X, rows, scale, weight)
    return gram.reshape(k * p, k * p)


def _compute_weighted_gram(X: BlockStorage, rows: Indices, scale: Floats, weight: Floats) -> Floats:
    """Return A' diag(weight) A for the design's `rows` A. The weights may be negative."""
    p, dense_columns = len(scale), np.flatnonzero(np.append(True, X.is_numeric))
    width = len(dense_columns)
    padded_width = slot_kernels.pad_width(width)
    half, dense_gram = np.zeros((p, p)), np.zeros((width, width))
    cross = np.zeros((p - 1, padded_width))
    size = min(max(_MIN_CHUNK_ROWS, _CHUNK_ROWS_PER_COLUMN * p), _MAX_CHUNK_ROWS)
    buffer = np.zeros((min(len(rows), size), padded_width))
    for first in range(0, len(rows), _COPY_ROWS):
        subset = rows[first : first + _COPY_ROWS]
        is_range = (np.diff(subset) == 1).all()
        source, start = (X, int(subset[0])) if is_range else (X.take_rows(subset), 0)
        slots, stop = source.layout.slots, start + len(subset)
        coded = slots._replace(terms=slots.terms[: len(slots.terms) - width + 1])
        for at, chunk in iter_chunks(slots, X.shift, start, stop, size):
            chunk_weight = weight[first + at.start - start : first + at.stop - start]
            weighted = buffer[: len(chunk_weight)]
            numbers = chunk.values[coded.terms[-1, 2] :, : len(weighted)]
            weighted[:, 0], weighted[:, 1:width] = chunk_weight, (numbers * chunk_weight).T
            dense_gram[0, 0] += chunk_weight.sum()
            dense_gram[1:] += numbers @ weighted[:, :width]
            slot_kernels.scatter_matrix(coded, chunk, weighted, cross)
            slot_kernels.accumulate_histograms(coded, chunk, chunk_weight, half)
    dense_gram[0, 1:] = dense_gram[1:, 0]
    half[dense_columns, 1:] = cross.T[:width]
    half[dense_columns[:, None], dense_columns] = dense_gram / 2
    slot_kernels.symmetrize(half, scale)
    return half
