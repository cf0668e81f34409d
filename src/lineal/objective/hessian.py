"""Dense Hessians over theta flattened, which has one block of columns per output."""

import numpy as np
from numpy.typing import DTypeLike

from lineal._utils.types import Floats, Indices
from lineal.matrix import Design


def assemble_block_diagonal_hessian(
    design: Design, sample_hessians: Floats, rows: Indices | None, dtype: DTypeLike
) -> Floats:
    """Return the summed Hessian of `rows`, for outputs that are independent."""
    k, p = sample_hessians.shape[1], design.n_columns
    if k == 1:
        return design.compute_gram(np.sqrt(sample_hessians), rows, dtype)
    blocks = np.zeros((k, p, k, p))
    for output, h in enumerate(sample_hessians.T):
        blocks[output, :, output] = design.compute_gram(np.sqrt(h)[:, None], rows, dtype)
    return blocks.reshape(k * p, k * p)


def assemble_multinomial_hessian(
    design: Design, sample_hessians: Floats, rows: Indices | None, dtype: DTypeLike
) -> Floats:
    """Return the summed Hessian of `rows`, each of which has diag(h) - h h' / sum(h)."""
    k, p = sample_hessians.shape[1], design.n_columns
    sqrt_row_sums = np.sqrt(sample_hessians.sum(axis=1, keepdims=True) + 1e-300)
    blocks = -design.compute_gram(sample_hessians / sqrt_row_sums, rows, dtype).reshape(k, p, k, p)
    diagonal = np.arange(k)
    blocks[diagonal, :, diagonal] = 0.0  # p (1 - p) stays accurate as a sum over the other classes
    blocks[diagonal, :, diagonal] = -blocks.sum(axis=2)
    return blocks.reshape(k * p, k * p)


def regularize_hessian(hessian: Floats, diagonal: Floats, is_multinomial: bool) -> Floats:
    """Return a copy with `diagonal` added to each output's block, and no multinomial null space."""
    p = len(diagonal)
    k = len(hessian) // p
    result = hessian.copy()
    if is_multinomial:  # adding one vector to every class changes no probability
        columns, mean_diagonal = np.arange(p), hessian.diagonal().reshape(k, p).mean(axis=0)
        result.reshape(k, p, k, p)[:, columns, :, columns] += mean_diagonal[:, None, None] / k
    result.flat[:: k * p + 1] += np.tile(diagonal, k)
    return result
