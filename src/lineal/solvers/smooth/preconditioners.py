"""Approximations of the Hessian that are cheap to invert."""

from typing import Protocol

import numpy as np
from scipy.linalg import eigh

from lineal._utils.types import Floats
from lineal.objective import Iterate, Problem
from lineal.objective.factorizations import MIN_RCOND, Cholesky
from lineal.objective.objective import is_hessian_retained
from lineal.solvers.smooth.newton import IllConditionedError
from lineal.solvers.smooth.subsampling import draw_rows


class Preconditioner(Protocol):
    needs_rescaling: bool  # whether L-BFGS should estimate its overall scale from the steps

    def solve(self, rhs: Floats) -> Floats:
        """Multiply `rhs` by the approximation's inverse."""

    def compute_gap_factor(self, iterate: Iterate) -> float:
        """Return c such that the gap is at most c times the decrement; infinity if unknown."""


class DiagonalHessian:
    """The Hessian's diagonal, after centering each column with the rows' Hessians as weights."""

    needs_rescaling = True

    def __init__(self, problem: Problem, iterate: Iterate) -> None:
        def compute_moments(partition: Problem, iterate: Iterate) -> list[Floats]:
            hessians = partition.compute_sample_hessian_diagonals(iterate)
            return [partition.design.compute_moments(column) for column in hessians.T]

        design, moments = problem.design, problem.sum_over_partitions_at(iterate, compute_moments)
        first, second = np.stack(moments, axis=1) / design.weight_sum
        self._mean = first / np.maximum(first[:, :1], 1e-300) * design.scale[0]
        self._mean[:, 0] = 0.0
        diagonal = np.maximum(second - first * self._mean, 1e-12 * second) + problem.penalty.ridge
        floor = 1e-14 * problem.null_model.mean_hessian
        self._inverse = (design.scale > 0) / np.maximum(diagonal, floor)
        self._is_multinomial = problem.is_multinomial

    def solve(self, rhs: Floats) -> Floats:
        solution: Floats = (rhs - self._mean * rhs[:, :1]) * self._inverse
        solution[:, 0] -= np.vecdot(self._mean, solution)
        return solution - solution.mean(axis=0) if self._is_multinomial else solution

    def compute_gap_factor(self, iterate: Iterate) -> float:
        return 1e8  # the assumed limit on the preconditioned Hessian's condition number


class SampledHessian:
    """The Hessian of about `size` rows, drawn in proportion to their own Hessians.

    Without their sampling weights, these rows' Hessian is below that of all rows. So the decrement
    times the largest sampling weight cannot underestimate the true decrement.
    """

    needs_rescaling = False

    def __init__(self, problem: Problem, iterate: Iterate, size: float) -> None:
        diagonals = problem.compute_sample_hessian_diagonals(iterate)
        importance = diagonals[:, 0] if problem.n_outputs == 1 else diagonals.sum(axis=1)
        rows, probability = draw_rows(importance, size, problem.design.sampling_block_rows)
        self._rows, self._hessians = rows, iterate.sample_hessians[rows]
        self._max_weight = float(1 / probability.min(initial=1))
        for dtype, min_rcond in ((np.float32, 1e-5), (np.float64, MIN_RCOND)):
            hessian = problem.assemble_hessian(self._hessians / probability[:, None], rows, dtype)
            factor = Cholesky(problem.regularize_hessian(hessian))
            if factor.rcond > min_rcond:
                self._factor = factor
                return
        raise IllConditionedError

    def solve(self, rhs: Floats) -> Floats:
        return self._factor.solve(rhs)

    def compute_gap_factor(self, iterate: Iterate) -> float:
        initial, current = self._hessians, iterate.sample_hessians[self._rows]
        if self._max_weight > 1:  # a subsample is used only where no row dominates a column
            is_valid = np.maximum(initial - 2 * current, 0.0).sum() <= 0.01 * initial.sum()
            return self._max_weight if is_valid else np.inf
        return self._max_weight if is_hessian_retained(initial, current) else np.inf


class KroneckerHessian:
    """The softmax Hessian as the Kronecker product of a class and a column covariance matrix."""

    needs_rescaling = True

    def __init__(self, problem: Problem, iterate: Iterate, size: float) -> None:
        design, importance = problem.design, problem.compute_sample_hessian_diagonals(iterate)
        rows, probability = draw_rows(importance.sum(axis=1), size)
        hessians = iterate.sample_hessians[rows]
        row_sums = hessians.sum(axis=1)
        cross = (hessians / (row_sums * probability)[:, None]).T @ hessians / design.weight_sum
        np.fill_diagonal(cross, 0.0)
        classes = np.diag(cross.sum(axis=1)) - cross
        classes += np.trace(classes) / problem.n_outputs**2
        traces = np.maximum(row_sums - (hessians * hessians).sum(axis=1) / row_sums, 0.0)
        weights = traces / probability + 1e-300
        gram = design.compute_gram(np.sqrt(weights / weights.sum())[:, None], rows, np.float32)
        gram.flat[:: design.n_columns + 1] += 1e-5 * gram.diagonal() + 1 / len(rows) ** 1.5
        class_values, self._class_vectors = eigh(classes)
        largest = class_values[-1]
        ridge = np.diag(problem.penalty.ridge / largest)
        ridge_fraction, self._column_vectors = eigh(ridge, gram + ridge)
        class_values = np.maximum(class_values, 1e-12 * largest)
        loss_values = np.outer(class_values, np.maximum(1 - ridge_fraction, 0.0))
        self._eigenvalues = loss_values + largest * ridge_fraction

    def solve(self, rhs: Floats) -> Floats:
        rotated = self._class_vectors.T @ rhs @ self._column_vectors / self._eigenvalues
        return np.asarray(self._class_vectors @ rotated @ self._column_vectors.T)

    def compute_gap_factor(self, iterate: Iterate) -> float:
        return np.inf
