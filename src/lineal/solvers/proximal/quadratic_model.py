"""The loss's quadratic model on a working set, with the intercepts eliminated."""

from dataclasses import dataclass

import numpy as np
from numba import uintp
from scipy import sparse

from lineal._numba.jit import compile_kernel
from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats, Indices, SparseMatrix
from lineal.exceptions import InMemoryRequiredError, format_parameter
from lineal.matrix import Design
from lineal.objective import Iterate, Problem
from lineal.objective.objective import MAX_HESSIAN_PARAMETERS
from lineal.solvers.proximal import coordinate_descent as kernels
from lineal.solvers.proximal.coordinate_descent import DenseFactor, Gram, Hessian, SparseFactor
from lineal.solvers.selection import select_quadratic_model

_FLOAT32_RANGE = 1e24  # a loss or Hessian that differs from 1 by a larger factor needs float64
# The largest dense block that a Newton step extracts from a factored Hessian: cubic time and square
# memory against more epochs. [benchmarks/solvers.py: l1_logistic:weak, l1_logistic_path]
_MAX_BLOCK_SIZE = 3000


@dataclass(frozen=True)
class QuadraticModel:
    hessian: Hessian
    diagonal: Floats
    intercept_coupling: Floats  # (coordinates, outputs): a step moves intercepts by -step @ this
    intercept_inverse: Floats  # the inverse of the intercepts' block of the Hessian
    zero_state: Array  # the state for a step of 0
    rare_magnitudes: Floats | None = None  # a rare column's typical entry; 0 for other columns

    @property
    def precision(self) -> float:
        """The factor by which one step can reliably reduce a KKT violation."""
        return 1e-12 if isinstance(self.hessian, Gram) else 2e-5

    def compute_state(self, step: Floats) -> Array:
        state = self.zero_state.copy()
        kernels.add_steps(self.hessian, step, state)
        return state

    def multiply_hessian(self, state: Array) -> Floats:
        """Return H step, given the step's `state`."""
        product = np.empty(len(self.diagonal))
        kernels.multiply_rows(self.hessian, state, product)
        return product

    def compute_quadratic_form(self, step: Floats, state: Array) -> float:
        """Return step' H step."""
        if isinstance(self.hessian, Gram):
            return float(step @ state)
        if isinstance(self.hessian, DenseFactor):
            return float(state @ state)
        weights = self.hessian.weights
        rows, means = state[: len(weights)], state[len(weights) :]
        return float(rows @ (rows * weights) - means @ means)

    def compute_block(self, coordinates: Indices) -> Floats:
        """Return the Hessian's dense block for `coordinates`."""
        if isinstance(self.hessian, Gram):
            return self.hessian.matrix[coordinates[:, None], coordinates]
        if isinstance(self.hessian, DenseFactor):
            factor = self.hessian.factor[coordinates].astype(np.float64)
            return factor @ factor.T
        data, weighted_data, indices, indptr, weights, mean = self.hessian
        indices, shape = indices.view(f"i{indices.itemsize}"), (len(mean), len(weights))
        A, B = (
            sparse.csr_array((entries, indices, indptr), shape)[coordinates].astype(np.float64)
            for entries in (data, weighted_data)
        )
        return np.asarray((A @ B.T).toarray() - mean[coordinates] @ mean[coordinates].T)

    def estimate_block_cost(self, size: int) -> float:
        """Return the cost, in epochs, of forming and factoring a block of `size` coordinates."""
        if isinstance(self.hessian, Gram):
            return size**2 / (20 * len(self.diagonal))
        if size > _MAX_BLOCK_SIZE:
            return np.inf
        if isinstance(self.hessian, DenseFactor):
            return size / 8 + size**2 / (10 * len(self.zero_state))
        return 10 + size / 5 + size**3 / (300 * len(self.hessian.data) + 1)


def build_quadratic_model(
    problem: Problem, iterate: Iterate, outputs: Indices, columns: Indices
) -> QuadraticModel:
    """Return the model over the coefficients theta[outputs, columns]."""
    design, n_outputs, null = problem.design, problem.n_outputs, problem.null_model
    distinct, positions = np.unique(np.append(0, columns), return_inverse=True)
    method = select_quadratic_model(problem, n_outputs * len(distinct))
    if method == "covariance":
        block = design.covariance[distinct[:, None], distinct]
        block = block if n_outputs == 1 else np.kron(np.eye(n_outputs), block)
        return build_model_from_hessian(block, n_outputs, outputs, positions[1:])
    if problem.is_partitioned and n_outputs * len(distinct) > MAX_HESSIAN_PARAMETERS:
        raise InMemoryRequiredError(
            f"The working set has more than {MAX_HESSIAN_PARAMETERS:,} coefficients, too many for "
            f"this penalty on partitioned data. Use {format_parameter('penalty', 'l2')}, or a "
            f"larger {format_parameter('alpha')}."
        )
    if method == "hessian_block":
        block = problem.compute_hessian_block(iterate, distinct)
        return build_model_from_hessian(block, n_outputs, outputs, positions[1:])
    if method == "full_hessian":
        hessian = problem.compute_hessian(iterate)
        return build_model_from_hessian(hessian, n_outputs, outputs, columns)
    hessians = iterate.sample_hessians / design.weight_sum
    in_range = all(1 / _FLOAT32_RANGE < x < _FLOAT32_RANGE for x in (null.loss, null.mean_hessian))
    if n_outputs > 1 or not in_range:
        return _build_stacked_model(problem, hessians, outputs, columns)
    if design.is_sparse:
        return _build_sparse_model(design, hessians[:, 0], columns)
    inverse = _compute_inverse_factor(hessians.sum(keepdims=True) * design.scale[0]) ** 2
    factor, mean = design.copy_centered_columns(columns, hessians[:, 0], float(inverse[0, 0]))
    diagonal = np.vecdot(factor, factor).astype(np.float64)
    state = np.zeros(design.n_rows, np.float32)
    return QuadraticModel(DenseFactor(factor), diagonal, mean[:, None], inverse, state)


def build_model_from_hessian(
    hessian: Floats, n_outputs: int, outputs: Indices, columns: Indices
) -> QuadraticModel:
    """Return the model from a dense Hessian in which each output's column 0 is its intercept."""
    n_columns = len(hessian) // n_outputs
    indices, intercepts = outputs * n_columns + columns, np.arange(n_outputs) * n_columns
    factor = _compute_inverse_factor(hessian[intercepts[:, None], intercepts])
    mean = hessian[indices[:, None], intercepts] @ factor
    block = hessian[indices[:, None], indices] - mean @ mean.T
    diagonal, state = block.diagonal().copy(), np.zeros(len(indices))
    return QuadraticModel(Gram(block), diagonal, mean @ factor.T, factor @ factor.T, state)


def _compute_inverse_factor(block: Floats) -> Floats:
    """Return W such that W W' is the pseudo-inverse. The softmax intercepts' block is singular."""
    if len(block) == 1:
        return block**-0.5 if block[0, 0] > 0 else np.zeros((1, 1))
    values, vectors = np.linalg.eigh(block)
    return np.asarray(vectors / np.sqrt(np.where(values > 1e-13 * values[-1], values, np.inf)))


def _get_index_arrays(A: SparseMatrix) -> tuple[Array, Indices]:
    """Return `indices` as unsigned, which spares Numba the check for negatives, and `indptr`."""
    return A.indices.view(f"u{A.indices.itemsize}"), A.indptr.astype(np.intp)


def _build_sparse_model(design: Design, hessians: Floats, columns: Indices) -> QuadraticModel:
    """Epochs are memory-bound, so store each entry once: times its row's √hessian, in float32."""
    A, scales = design.get_sparse_columns(columns), np.sqrt(hessians)
    indices, indptr = _get_index_arrays(A)
    data, sums = np.empty(A.nnz, np.float32), np.empty((len(columns), 3))

    def scale_chunk(start: int, stop: int) -> None:
        first, last = np.searchsorted(indptr[:-1], [start, stop + (stop >= A.nnz)])
        _scale_entries(A.data, indices, indptr[first : last + 1], scales, data, sums[first:last])

    parallel_for(scale_chunk, max(A.nnz, 1), A.nnz)
    factor = _compute_inverse_factor(design.scale[0] * hessians.sum()[None, None])
    mean, is_rare = sums[:, :1] * factor, np.diff(indptr) <= min(design.n_rows / 10, 1000)
    hessian = SparseFactor(data, data, indices, indptr, np.ones(design.n_rows), mean)
    diagonal, state = sums[:, 1] - mean[:, 0] ** 2, np.zeros(design.n_rows + 1)
    magnitudes = is_rare * sums[:, 1] / (sums[:, 2] + 1e-300)
    return QuadraticModel(hessian, diagonal, mean * factor, factor**2, state, magnitudes)


def _build_stacked_model(
    problem: Problem, hessians: Floats, outputs: Indices, columns: Indices
) -> QuadraticModel:
    """Stack a copy of the rows for each output, and one of negative weight for softmax's -p p'."""
    design, (n_rows, n_outputs), weights = problem.design, hessians.shape, hessians.T.ravel()
    ones = sparse.csc_array(np.full((n_rows, n_outputs), design.scale[0]))
    X = sparse.hstack([ones, design.get_sparse_columns(columns)], format="csc")
    entry_outputs = np.repeat(np.append(np.arange(n_outputs), outputs), np.diff(X.indptr))
    shape = n_outputs * n_rows, X.shape[1]
    blocks = [sparse.csc_array((X.data, X.indices + entry_outputs * n_rows, X.indptr), shape)]
    if problem.is_multinomial:
        data = X.data * hessians[X.indices, entry_outputs]
        blocks.append(sparse.csc_array((data, X.indices, X.indptr), X.shape))
        weights = np.append(weights, -1 / np.maximum(hessians.sum(axis=1), 1e-150))
    X = sparse.vstack(blocks, format="csc")
    ones, A = X[:, :n_outputs], X[:, n_outputs:]
    weighted_ones = ones.multiply(weights[:, None])
    factor = _compute_inverse_factor((ones.T @ weighted_ones).toarray())
    mean = (A.T @ weighted_ones).toarray() @ factor
    indices, indptr = _get_index_arrays(A)
    hessian = SparseFactor(A.data, A.data * weights[A.indices], indices, indptr, weights, mean)
    diagonal = A.power(2).T @ weights - (mean**2).sum(axis=1)
    state = np.zeros(len(weights) + n_outputs)
    return QuadraticModel(hessian, diagonal, mean @ factor.T, factor @ factor.T, state)


@compile_kernel
def _scale_entries(
    data: Floats, indices: Array, indptr: Indices, sqrt_hessians: Floats, out: Array, sums: Floats
) -> None:
    """Set `out` to x √h, and `sums` to each column's Σ x h, Σ x² h and Σ |x| h after rounding."""
    for j in range(len(indptr) - 1):
        total = squared_total = absolute_total = 0.0
        for entry in range(uintp(indptr[j]), uintp(indptr[j + 1])):
            factor = sqrt_hessians[indices[entry]]
            out[entry] = np.float32(data[entry] * factor)
            value = np.float64(out[entry])
            total += value * factor
            squared_total += value * value
            absolute_total += abs(value) * factor
        sums[j, 0], sums[j, 1], sums[j, 2] = total, squared_total, absolute_total
