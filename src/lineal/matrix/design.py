"""The matrix that solvers see: an intercept column, then X's columns, shifted and scaled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.linalg import qr

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats, Indices, Matrix, SparseMatrix
from lineal.exceptions import InMemoryRequiredError
from lineal.matrix import gather, kernels, passes
from lineal.matrix.gram import compute_rows_gram
from lineal.matrix.standardization import choose_sparse_shift, compute_mean_and_std, compute_scale
from lineal.matrix.storage import (
    DenseStorage,
    MatrixInfo,
    Storage,
    as_read_only,
    iter_row_blocks,
    make_storage,
    make_zero_column,
)
from lineal.preprocessing.blocks import BlockMatrix

# A pass is bound by memory, and a Gram matrix by arithmetic. These exchange rates decide between
# solvers that form a Hessian and those that do not; benchmarks/kernels.py measures both speeds.
MULTIPLY_ADDS_PER_ENTRY = 30.0
_SPARSE_ENTRY_COST_FACTOR = 3
IN_MEMORY_REQUIRED_MESSAGE = (
    "This fit needs all rows at once, so it cannot run on partitioned data. "
    "Fit a sample in memory, or use a smooth loss with an L2, L1 or elastic-net penalty."
)


@dataclass
class ReadCounter:
    """The number of entries of X read so far."""

    entries: float = 0.0


@dataclass(eq=False)
class Design:
    """Column 0 is the intercept's, and column j is (X[:, j - 1] - shift[j - 1]) * scale[j].

    X is not copied. A scale of 0 disables a column: the intercept if there is none, and a constant
    column if there is one. The coefficients `theta` of these columns have a row per output.

    Sizes, coordinates, `covariance`, `compute_r_factor` and `drop_all_features` hold for any data.
    All else goes through `storage`, which raises InMemoryRequiredError for partitioned rows.
    """

    source: MatrixInfo
    weight: Floats | None  # of the rows in `storage`; None if they are equal
    scale: Floats  # (n_columns,), giving each column a standard deviation of about 1
    mean: Floats  # (n_columns,), of the design's columns
    std: Floats  # (n_columns - 1,), of X's columns in the original units
    read_counter: ReadCounter = field(default_factory=ReadCounter)
    global_weight_sum: float | None = None  # over all partitions, so that their means add up
    cached_covariance: Floats | None = field(default=None, init=False)
    _cached_columns: tuple[Indices, SparseMatrix] | None = field(default=None, init=False)

    @staticmethod
    def from_matrix(
        X: Matrix | BlockMatrix,
        weight: Floats | None = None,
        intercept: bool = True,
        read_counter: ReadCounter | None = None,
    ) -> Design:
        storage = unshifted = make_storage(X, weight, is_whole=True)
        mean, std = compute_mean_and_std(storage, weight)
        if storage.stores_shifted and (shift := choose_sparse_shift(mean, std)).any():
            storage = storage.with_shift(shift)
            mean, std = compute_mean_and_std(storage, weight)
        if not intercept:
            mean = mean + storage.shift
            storage = unshifted if storage.stores_shifted else storage.with_shift(0 * mean)
        scale, mean = compute_scale(mean, std, intercept)
        design = Design(storage, weight, scale, mean, std, read_counter or ReadCounter())
        design.record_pass()
        return design

    # Sizes and coordinates.

    @property
    def n_rows(self) -> int:
        return int(self.source.shape[0])

    @property
    def n_columns(self) -> int:
        return len(self.scale)

    @property
    def n_entries(self) -> int:
        return self.source.entries

    @property
    def is_sparse(self) -> bool:
        return self.source.is_sparse

    @property
    def shift(self) -> Floats:
        return self.source.shift

    @property
    def has_intercept(self) -> bool:
        return bool(self.scale[0])

    @property
    def feature_means(self) -> Floats:
        """The means of X's columns, in the original units."""
        return self.shift + self.mean[1:] / np.where(self.scale > 0, self.scale, 1.0)[1:]

    @cached_property
    def weight_sum(self) -> float:
        local_sum = self.n_rows if self.weight is None else self.weight.sum()
        return self.global_weight_sum or float(local_sum)

    @cached_property
    def column_density(self) -> Floats:
        """The approximate fraction of each of X's columns that is nonzero."""
        return self.source.estimate_density()

    @property
    def pass_cost(self) -> float:
        """The work of one fused pass, in multiply-adds of a matrix product."""
        factor = _SPARSE_ENTRY_COST_FACTOR if self.is_sparse else 1
        return MULTIPLY_ADDS_PER_ENTRY * self.n_entries * factor

    def estimate_gram_cost(self, n_outputs: int = 1) -> float:
        """Return the work of forming and factoring a Hessian, in the unit of `pass_cost`."""
        forming_cost = self.n_rows * self.source.gram_cost_per_row * n_outputs**2
        return forming_cost + (self.n_columns * n_outputs) ** 3

    def record_pass(self, n_rows: int | None = None) -> None:
        """Count one read of `n_rows` rows, by default all of them."""
        entries = self.n_entries
        self.read_counter.entries += entries if n_rows is None else entries * n_rows / self.n_rows

    def to_coefficients(self, theta: Floats) -> Floats:
        """Return the intercept and coefficients in the original units."""
        coef = theta * self.scale
        coef[:, 0] -= coef[:, 1:] @ self.shift
        return coef

    def to_theta(self, coef: Floats) -> Floats:
        theta = coef / np.where(self.scale > 0, self.scale, np.inf)
        theta[:, 0] += coef[:, 1:] @ self.shift
        return theta

    # Sums over the rows, which `PartitionedDesign` also provides.

    @property
    def covariance(self) -> Floats:
        """The weighted mean of x x' over the design's rows x."""
        if self.cached_covariance is None:
            self.cached_covariance = self._compute_covariance()
        return self.cached_covariance

    def _compute_covariance(self) -> Floats:
        return self.compute_gram(np.sqrt(self.row_weights)[:, None]) / self.weight_sum

    def compute_r_factor(self) -> Floats:
        """Return the R of a QR factorization, for which R'R is the covariance."""
        return self.compute_augmented_r_factor(None)

    # Derived designs.

    @property
    def storage(self) -> Storage:
        if not isinstance(self.source, Storage):
            raise InMemoryRequiredError(IN_MEMORY_REQUIRED_MESSAGE)
        return self.source

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.storage.shape[0]) if self.weight is None else self.weight

    def reweight(self, weight: Floats) -> Design:
        """Return the same rows with new weights, which may be 0, and standardize them again."""
        self.record_pass()
        mean, std = compute_mean_and_std(self.storage, weight)
        scale, mean = compute_scale(mean, std, self.has_intercept)
        return Design(self.storage, weight, scale, mean, std, self.read_counter)

    def standardize_with(self, mean: Floats, std: Floats) -> Design:
        """Return the same rows, standardized by a given `mean` and `std` in the original units."""
        scale, mean = compute_scale(mean - self.shift, std, self.has_intercept)
        return Design(self.storage, self.weight, scale, mean, std, self.read_counter)

    def drop_all_features(self) -> Design:
        """Return these rows with only the intercept, and one disabled column."""
        return self.make_intercept_design(self.storage.shape[0], self.weight)

    def make_intercept_design(self, n_rows: int, weight: Floats | None) -> Design:
        """Return a design like that of `drop_all_features`, on any number of rows."""
        storage, scale, std = make_zero_column(n_rows), np.array([self.scale[0], 0.0]), np.zeros(1)
        return Design(storage, weight, scale, scale, std, ReadCounter(), self.global_weight_sum)

    def take_rows(self, rows: Indices, weight: Floats | None) -> Design:
        """Return a copy of `rows` with the given weights, in this design's coordinates."""
        return replace(self, source=self.storage.take_rows(rows), weight=weight)

    def take_columns(self, columns: Indices) -> Design:
        """Return a copy of `columns`, of which the first must be 0."""
        features = columns[1:] - 1
        source, std = self.storage.take_columns(features), self.std[features]
        scale, mean = self.scale[columns], self.mean[columns]
        return replace(self, source=source, scale=scale, mean=mean, std=std)

    # Products.

    def _run_pass(
        self, mode: int, theta: Floats, row_data: Floats, loss: passes.LossData = passes.NO_LOSS
    ) -> tuple[float, Floats]:
        self.record_pass()
        with np.errstate(all="ignore"):  # a long step can overflow, which the line search detects
            value, gradient = passes.run_pass(
                self.storage, mode, theta * self.scale, row_data, loss
            )
            gradient *= self.scale
        return value, gradient

    def multiply(self, theta: Floats) -> Floats:
        """Return the scores, of shape (n_rows, n_outputs)."""
        out = np.empty((self.storage.shape[0], len(theta)))
        self._run_pass(kernels.MULTIPLY, theta, out)
        return out

    def multiply_transposed(self, residuals: Floats) -> Floats:
        """Return the transpose times (n_rows, n_outputs) `residuals`, unweighted, like theta."""
        theta = np.zeros((residuals.shape[1], self.n_columns))
        residuals = np.require(residuals, float, ["C", "W"])
        return self._run_pass(kernels.MULTIPLY_TRANSPOSED, theta, residuals)[1]

    def evaluate_loss(
        self, theta: Floats, address: int, constants: Floats, y: Floats, offset: Floats | None
    ) -> tuple[float, Floats, Floats]:
        """Return a compiled loss's weighted sum, its gradient, and weighted per-sample Hessians."""
        hessians = np.empty((self.n_rows, len(theta)))
        weight, offset = passes.as_kernel_vector(self.weight), passes.as_kernel_vector(offset)
        loss = address, as_read_only(y), weight, offset, as_read_only(constants)
        value, gradient = self._run_pass(kernels.EVALUATE_LOSS, theta, hessians, loss)
        return value, gradient, hessians

    def multiply_hessian(self, theta: Floats, h: Floats, is_multinomial: bool = False) -> Floats:
        """Return X' H X theta. A row's H is diag(h), minus h h' / sum(h) if `is_multinomial`."""
        mode = kernels.MULTINOMIAL_HESSIAN if is_multinomial else kernels.DIAGONAL_HESSIAN
        return self._run_pass(mode, theta, h)[1]

    def compute_moments(self, weight: Floats | None) -> Floats:
        """Return the weighted sums of each column and of its square, as two rows."""
        self.record_pass()
        out = np.empty((2, self.n_columns))
        out[:, 0] = self.n_rows if weight is None else weight.sum()
        out[:, 1:] = passes.sum_column_moments(self.storage, weight)
        out *= self.scale
        out[1] *= self.scale
        return out

    def compute_gram(
        self, sqrt_weight: Floats, rows: Indices | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Return B'B, where row i of B is kron(sqrt_weight[i], design row rows[i])."""
        X, indices = self.storage, np.arange(self.n_rows) if rows is None else rows
        self.record_pass(len(indices))

        def compute_chunk(start: int, stop: int) -> Floats:
            chunk = slice(start, stop)
            return compute_rows_gram(X, indices[chunk], self.scale, sqrt_weight[chunk], dtype)

        cost = len(indices) * X.gram_cost_per_row * sqrt_weight.shape[1] ** 2
        work = cost / MULTIPLY_ADDS_PER_ENTRY + len(indices) * passes.LOOP_OVERHEAD_ENTRIES
        first, *others = parallel_for(compute_chunk, len(indices), work)
        return sum(others, first)

    def compute_augmented_r_factor(self, extra_columns: Floats | None) -> Floats:
        """Return `compute_r_factor` of the design with `extra_columns` appended."""
        sqrt_weight = np.sqrt(self.row_weights / self.weight_sum)

        def iter_weighted_blocks(start: int, stop: int) -> Iterator[Floats]:
            for block in self.iter_blocks(np.arange(start, stop), sqrt_weight[start:stop]):
                rows = slice(start, start + len(block))
                start = rows.stop
                if extra_columns is not None:
                    block = np.hstack([block, extra_columns[rows] * sqrt_weight[rows, None]])
                yield block

        def factor_chunk(start: int, stop: int) -> Floats:
            return factor_stacked_blocks(iter_weighted_blocks(start, stop))

        work = self.n_rows * self.n_columns**2 / MULTIPLY_ADDS_PER_ENTRY
        return factor_stacked_blocks(parallel_for(factor_chunk, self.n_rows, work))

    # Copies of rows and columns.

    @property
    def sampling_block_rows(self) -> int:
        """How many adjacent rows a sample should take together, as they share cache lines."""
        return 16 if isinstance(self.storage.get_kernel_view(1), kernels.ColumnMajor) else 1

    def iter_blocks(self, rows: Indices, sqrt_weight: Floats | None = None) -> Iterator[Array]:
        """Yield `rows`, each times its `sqrt_weight`, as dense blocks that share one buffer."""
        sqrt_weight = np.ones(len(rows)) if sqrt_weight is None else sqrt_weight
        self.record_pass(len(rows))
        return iter_row_blocks(self.storage, rows, self.scale, sqrt_weight[:, None], np.float64)

    def copy_rows(self, rows: Indices, dense: bool = False) -> SparseMatrix:
        """Return a copy of `rows`: a CSR matrix if X is sparse and not `dense`, else an array."""
        if dense or not self.is_sparse:
            return np.vstack([block.copy() for block in self.iter_blocks(rows)])
        self.record_pass(len(rows))
        features = self.storage.take_rows(rows).as_csr()
        out = sparse.hstack([np.ones((len(rows), 1)), features], format="csr")
        out.data = out.data * self.scale[out.indices]
        return sparse.csr_array(out)

    def get_sparse_columns(self, columns: Indices) -> SparseMatrix:
        """Return `columns` as a CSC matrix. The last result is cached, so do not modify it."""
        cached = self._cached_columns
        if cached is None or not np.array_equal(cached[0], columns):
            copied = self.storage.copy_scaled_columns(columns - 1, self.scale[columns])
            cached = self._cached_columns = columns, sparse.csc_array(copied)
        return cached[1]

    def copy_centered_columns(
        self, columns: Indices, h: Floats, inverse_h_sum: float
    ) -> tuple[Array, Floats]:
        """Return dense `columns` as float32 rows, centered under h and times √h, and the means."""
        out = np.empty((len(columns), self.n_rows), np.float32)
        mean = np.full(len(columns), inverse_h_sum)
        assert isinstance(self.storage, DenseStorage)
        X, scale, features, h = self.storage.X, self.scale[1:], columns - 1, h.copy()

        def copy_chunk(start: int, stop: int) -> None:
            at = slice(start, stop)
            gather.copy_dense_columns(X, self.shift, scale, features[at], h, out[at], mean[at])

        parallel_for(copy_chunk, len(columns), out.size)
        return out, mean


def factor_stacked_blocks(blocks: Iterable[Floats]) -> Floats:
    """Return the R of the QR factorization of `blocks` stacked vertically."""
    R = None
    for block in blocks:
        rows = block if R is None else np.vstack([R, block])
        R = qr(rows, mode="r", check_finite=False)[0][: rows.shape[1]]
    return np.asarray(R)
