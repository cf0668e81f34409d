"""Factorizations of a Hessian: Cholesky, and QR with an SVD for an ill-conditioned one."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, lstsq, qr, solve_triangular

from lineal._utils.parallel import run_interruptibly
from lineal._utils.types import Floats, Indices
from lineal.matrix import Design
from lineal.matrix.standardization import EPS

MIN_RCOND = 1e-11  # the smallest reciprocal condition number at which Cholesky is trusted


def compute_thin_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    return run_interruptibly(lambda A: np.linalg.svd(A, full_matrices=False), matrix)


class Cholesky:
    """The factor of a matrix scaled to a unit diagonal, damped if it is not positive definite."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        self.scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, max(diagonal.max(), 1.0) * 1e-8))
        scaled = matrix * self.scale * self.scale[:, None]
        self.damping = 0.0
        self.factor, info = lapack.dpotrf(scaled.T, lower=True)
        while info and self.damping < 1e3:
            self.damping = max(100 * self.damping, 1e-14 * len(matrix))
            self.factor, info = lapack.dpotrf(scaled + self.damping * np.eye(len(matrix)), True)

    @cached_property
    def rcond(self) -> float:
        """An estimate of the smallest eigenvalue of the scaled matrix."""
        return 0.0 if self.damping else float(lapack.dpocon(self.factor, 1.0, "L")[0])

    def solve(self, rhs: Floats) -> Floats:
        """Solve for one vector of any shape, or for each row of a stack of vectors."""
        stack = rhs.reshape(-1, len(self.scale)) * self.scale
        solved: Floats = lapack.dpotrs(self.factor, stack.T, lower=True)[0].T * self.scale
        return solved.reshape(rhs.shape)

    def compute_inverse_factor(self) -> Floats:
        """Return W such that W W' is the inverse."""
        factor: Floats = lapack.dtrtri(self.factor, lower=True)[0].T * self.scale[:, None]
        return factor


def find_diagonal_block(matrix: Floats) -> slice:
    """Return the longest range of indices on which a symmetric `matrix` is diagonal."""
    is_nonzero = np.tril(matrix != 0, -1)[:, ::-1]
    after_last = np.where(is_nonzero.any(axis=1), len(matrix) - is_nonzero.argmax(axis=1), 0)
    starts = np.maximum.accumulate(after_last)  # of the longest range that ends at each index
    last = int(np.argmax(np.arange(len(matrix)) - starts))
    return slice(int(starts[last]), last + 1)


class SchurComplement:
    """Inverts a matrix plus any diagonal, by eliminating a `block` on which it is diagonal."""

    def __init__(self, matrix: Floats, block: slice) -> None:
        self._block, self._others = block, np.delete(np.arange(len(matrix)), block)
        self._diagonal, self._cross = matrix.diagonal()[block], matrix[block][:, self._others]
        self._corner = matrix[np.ix_(self._others, self._others)]

    def compute_inverse(self, diagonal: Floats) -> tuple[Floats, Floats]:
        """Return d and W such that diag(d) + W W' is the inverse after adding `diagonal`."""
        inverse_diagonal = np.zeros(len(diagonal))
        inverse_diagonal[self._block] = 1 / (self._diagonal + diagonal[self._block])
        eliminated = self._cross * inverse_diagonal[self._block, None]
        complement = self._corner - self._cross.T @ eliminated + np.diag(diagonal[self._others])
        root = Cholesky(complement).compute_inverse_factor()
        factor = np.empty((len(diagonal), len(root)))
        factor[self._others], factor[self._block] = root, -eliminated @ root
        return inverse_diagonal, factor


class RankRevealingQR:
    """The design's covariance plus a ridge, factored from QR so that conditioning is not squared.

    A combination of columns counts as zero when it is no larger than the rounding error of X,
    in any units. `solve` then returns the solution that minimizes ‖min_norm_weights θ‖.
    """

    def __init__(self, design: Design, ridge: Floats, min_norm_weights: Floats) -> None:
        R = design.compute_r_factor()
        varying = np.flatnonzero(design.scale[1:]) + 1
        centered = R[int(design.has_intercept) :, varying]
        mean = design.mean[varying] + design.shift[varying - 1] * design.scale[varying]
        null_space = _find_null_space(centered, np.hypot(1.0, mean))
        dropped = _find_pivot_rows(null_space) if null_space.size else np.arange(0)
        retained = np.delete(np.arange(len(varying)), dropped)
        basis = np.eye(len(varying))[:, retained]
        if null_space.size and retained.size:
            weights = min_norm_weights[varying, None]
            weighted = weights * null_space
            length = np.linalg.norm(weighted, axis=0)
            basis -= (null_space / length) @ lstsq(weighted / length, weights * basis)[0]
        stack = np.vstack([centered[:, retained], np.sqrt(ridge[varying, None]) * basis])
        # The design times this matrix has centered, uncorrelated columns.
        self.whitening = np.zeros((design.n_columns, len(retained)))
        if retained.size:
            triangle = qr(stack, mode="r")[0][: len(retained)]
            self.whitening[varying] = solve_triangular(triangle, basis.T, trans="T").T
        self.whitening[0] = -design.scale[0] * (design.mean @ self.whitening)
        self._intercept = design.scale[0]
        self.aliased_columns: Indices = varying[null_space.any(axis=1)]  # linearly dependent

    def solve(self, rhs: Floats) -> Floats:
        solved = rhs @ self.whitening @ self.whitening.T
        solved[..., 0] += self._intercept * rhs[..., 0]
        return solved

    def compute_inverse_factor(self) -> Floats:
        """Return W such that W W' is the inverse, or a generalized inverse."""
        first = np.eye(len(self.whitening), int(self._intercept))
        return np.hstack([first, self.whitening])


def _find_pivot_rows(basis: Floats) -> Indices:
    return np.asarray(qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]])


def _find_null_space(centered: Floats, magnitude: Floats) -> Floats:
    if not centered.size:
        return np.eye(len(magnitude))
    _, singular, vectors = run_interruptibly(np.linalg.svd, centered / magnitude)
    rank = np.count_nonzero(singular > 32 * EPS * np.sqrt(len(magnitude)))
    null_space: Floats = vectors[rank:].T / magnitude[:, None]
    if null_space.size:  # in echelon form, each vector is one dependency plus rounding error
        pivots = null_space[_find_pivot_rows(null_space)]
        null_space = np.asarray(np.linalg.solve(pivots.T, null_space.T).T)
        null_space[np.abs(null_space) < 1e-11] = 0.0
    return null_space
