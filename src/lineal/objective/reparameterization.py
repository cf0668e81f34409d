"""Changes of basis that keep a ridge problem's solution, and make it easier to find."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack, solve_triangular

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Floats, Matrix, SparseMatrix
from lineal._utils.validation import is_sparse
from lineal.matrix.design import MULTIPLY_ADDS_PER_ENTRY
from lineal.matrix.standardization import EPS
from lineal.objective.factorizations import RankRevealingQR, compute_thin_svd
from lineal.objective.objective import Problem
from lineal.objective.penalty_arrays import PenaltyArrays

LinearMap = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Reparameterization:
    problem: Problem
    restore_theta: LinearMap  # from this problem's theta to the original's


def whiten_features(problem: Problem) -> Reparameterization:
    """Replace columns that are nearly or exactly dependent by orthogonal features."""
    ridge, norm_weights = problem.penalty.ridge, problem.penalty.min_norm_weights
    factor = RankRevealingQR(problem.design, ridge / problem.null_model.mean_hessian, norm_weights)
    eigenvalues, rotation = eigh(factor.whitening.T @ (ridge[:, None] * factor.whitening))
    basis = factor.whitening @ rotation
    whitened = problem.project_features(basis) if basis.size else problem.drop_all_features()
    return _make_reparameterization(whitened, np.maximum(eigenvalues, 0.0), lambda w: w @ basis.T)


def project_to_row_space(problem: Problem, exact: bool) -> Reparameterization:
    """Restrict a problem with more columns than rows to the span of the rows, where the optimum is.

    The penalty is taken at alpha = 1, and the result holds for any multiple of it. `exact` uses an
    SVD in place of the kernel matrix, which is faster but squares the condition number.
    """
    design, ridge = problem.design, problem.penalty.ridge
    penalized = np.flatnonzero(ridge > 0)
    unpenalized = np.flatnonzero((ridge[1:] == 0) & (design.scale[1:] > 0)) + 1
    scale = 1 / np.sqrt(ridge[penalized])
    A = design.storage.copy_scaled_columns(penalized - 1, design.scale[penalized] * scale)
    mean = design.mean[penalized] * scale * design.scale[0]
    features, to_primal = (_factor_by_svd if exact else _factor_by_kernel)(A, mean)
    rank = features.shape[1]

    def to_theta(coef: Floats) -> Floats:
        theta, primal = np.zeros((len(coef), design.n_columns)), to_primal(coef[:, :rank])
        theta[:, penalized] = primal * scale
        theta[:, unpenalized] = coef[:, rank:]
        theta[:, 0] = -primal @ mean
        return theta

    if unpenalized.size:
        columns = design.storage.copy_scaled_columns(unpenalized - 1, design.scale[unpenalized])
        features = np.hstack([features, _densify(columns)])
    has_ridge = (np.arange(features.shape[1]) < rank).astype(float)
    projected = problem.with_features(features) if features.size else problem.drop_all_features()
    return _make_reparameterization(projected, has_ridge, to_theta)


def _factor_by_svd(A: Matrix, mean: Floats) -> tuple[Floats, LinearMap]:
    """Return features that span A - mean, and the map from their coefficients to those of A."""
    left, singular, right = compute_thin_svd(_densify(A) - mean)
    rank = np.count_nonzero(singular > 8 * EPS * np.sqrt(A.shape[0]) * singular[:1])
    return left[:, :rank] * singular[:rank], lambda coef: coef @ right[:rank]


def _factor_by_kernel(A: Matrix, mean: Floats) -> tuple[Floats, LinearMap]:
    """Do the same as `_factor_by_svd`, by a pivoted Cholesky factorization of the kernel matrix."""

    def compute_chunk(start: int, stop: int) -> Floats:
        block = A[:, start:stop]
        return _densify(block @ block.T)

    work = A.size * A.shape[0] / MULTIPLY_ADDS_PER_ENTRY
    first, *others = parallel_for(compute_chunk, A.shape[1], work)
    row_shift = A @ mean
    kernel = sum(others, first) - row_shift - row_shift[:, None] + mean @ mean
    factor, order, rank, _ = lapack.dpstrf(kernel.T, lower=True)
    factor, order = np.tril(factor[:, :rank]), order - 1

    def to_primal(coef: Floats) -> Floats:
        dual = np.zeros((len(coef), A.shape[0]))
        dual[:, order[:rank]] = solve_triangular(factor[:rank], coef.T, "T", lower=True).T
        return np.asarray(dual @ A - dual.sum(axis=1, keepdims=True) * mean)

    return factor[np.argsort(order)], to_primal


def _make_reparameterization(
    problem: Problem, ridge: Floats, to_theta: LinearMap
) -> Reparameterization:
    """`problem` has the new features, and `to_theta` maps their coefficients to the old theta."""
    design, n_features = problem.design, len(ridge)
    column_ridge = np.append(0.0, ridge if n_features else 0.0) * design.scale**2

    def restore_theta(theta: Floats) -> Floats:
        coef = design.to_coefficients(theta)
        restored = to_theta(coef[:, 1 : n_features + 1])
        restored[:, 0] += coef[:, 0]
        return restored

    penalized = problem.with_penalty(PenaltyArrays.from_ridge(column_ridge))
    return Reparameterization(penalized, restore_theta)


def _densify(A: SparseMatrix) -> Floats:
    return np.asarray(A.toarray() if is_sparse(A) else A)
