"""Validation loss as a function of alpha, by leave-one-out cross-validation without refitting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineal._utils.parallel import parallel_for, run_interruptibly
from lineal._utils.types import Floats, Matrix
from lineal.model_selection.cross_validation import LossEstimate
from lineal.objective import Problem
from lineal.objective.factorizations import Cholesky, SchurComplement, find_diagonal_block
from lineal.solvers.path_solver import PathSolver
from lineal.solvers.smooth.subsampling import subsample_by_gradient

# Leverages are computed on a sample: the minimum number of rows, and the multiply-adds up to which
# it is larger. More rows give a less noisy alpha. Exact leverages are computed once, approximate
# ones for each alpha. benchmarks/everyday.py: tuned ridge, logistic and softmax on 100,000 rows.
EXACT_SAMPLE_BUDGET = (5000, 2e8)
APPROXIMATE_SAMPLE_BUDGET = (1500, 2e7)
# A Schur complement at each alpha against one eigendecomposition of all columns.
# benchmarks/real_tables.py: flights.
SCHUR_MIN_COLUMNS = 500
SCHUR_MIN_BLOCK_FRACTION = 0.5


def _sample_rows(problem: Problem) -> Problem:
    """Return the rows that estimate validation loss minus training loss: all, if affordable."""
    size = problem.n_parameters if problem.is_multinomial else problem.design.n_columns
    min_rows, work = EXACT_SAMPLE_BUDGET if problem.loss.is_quadratic else APPROXIMATE_SAMPLE_BUDGET
    affordable_rows = work / (size * (size + 200 * problem.n_outputs))
    return subsample_by_gradient(problem, max(min_rows, 4 * size, affordable_rows))


class _SampleWeights(NamedTuple):
    """Weights of sampled rows, as fractions of the weight sum of all rows."""

    original: Floats
    expanded: Floats  # divided by the inclusion probability

    @staticmethod
    def from_partition(partition: Problem, weight_sum: float) -> _SampleWeights:
        expanded = partition.design.row_weights / weight_sum
        probability = partition.metadata.inclusion_probability
        return _SampleWeights(expanded if probability is None else expanded * probability, expanded)

    def limit_outliers(self, limit: Floats, loss: Floats) -> Floats:
        """Count the part of each loss above `limit` at the original weight, not the expanded."""
        unsampled_fraction = 1 - self.original / (self.expanded + 1e-300)
        excess = unsampled_fraction[:, None] * (loss - limit).clip(0)
        return np.where(np.isfinite(loss), loss - excess, loss)

    def sum_losses(self, train_loss: Floats, loo_loss: Floats) -> Floats:
        """Return the mean training loss, its mean increase, and three moments for the variance."""
        squares = self.expanded * self.original
        with np.errstate(all="ignore"):
            means = self.expanded @ train_loss, self.expanded @ (loo_loss - train_loss)
            moments = squares @ (0 * train_loss + 1), squares @ loo_loss, squares @ loo_loss**2
        return np.array([*means, *moments])


def _make_estimates(train_loss: Floats, sums: Floats) -> list[LossEstimate]:
    """Combine each output's training loss on all rows with `sum_losses` of the sample."""
    estimates = []
    for loss, (_, increase, *moments) in zip(train_loss.tolist(), sums.T.tolist(), strict=True):
        mean = loss + increase if math.isfinite(loss + increase) else math.inf
        variance = moments[2] - mean * (2 * moments[1] - mean * moments[0])
        std_err = math.sqrt(variance) if 0 < variance < math.inf else 0.0
        estimates.append(LossEstimate(mean, std_err))
    return estimates


class _RidgeFit(NamedTuple):
    """The fit at one alpha, as a step from the null model."""

    loss_decrease: Floats  # of each output, on all rows
    # From the result of `prepare_rows` to each row's x' H⁻¹ x, and the decrease in its scores.
    evaluate_rows: Callable[[Matrix, Matrix], tuple[Floats, Floats]]


class _EigenbasisRidge:
    """Fits every alpha in one basis that diagonalizes both the Hessian and the ridge."""

    def __init__(self, problem: Problem, gradient: Floats) -> None:
        design, ridge = problem.design, problem.penalty.ridge
        base_alpha = 1e-3 / np.exp(np.log(ridge[ridge > 0]).mean()) if ridge.any() else 1.0
        base_problem = problem.with_penalty(problem.penalty.scale_by(base_alpha))
        root = Cholesky(base_problem.regularize_hessian(design.covariance)).compute_inverse_factor()
        eigenvalues, rotation = run_interruptibly(np.linalg.eigh, root.T @ (ridge[:, None] * root))
        basis, self._ridge_diagonal = root @ rotation, np.maximum(eigenvalues, 0.0)
        self._hessian_diagonal = np.maximum(1 - base_alpha * self._ridge_diagonal, 0.0)
        self._gradient = gradient @ basis
        self.prepare_rows: Callable[[Matrix], Matrix] = lambda X: np.asarray(X @ basis)

    def fit(self, alpha: float) -> _RidgeFit:
        inverse = 1 / (self._hessian_diagonal + alpha * self._ridge_diagonal + 1e-300)
        step = self._gradient * inverse
        decrease = (step * (self._gradient - step * self._hessian_diagonal / 2)).sum(axis=1)
        return _RidgeFit(decrease, lambda X, squares: (squares @ inverse, X @ step.T))


class _SchurRidge:
    """Fits each alpha after eliminating the indicators of one category, which do not overlap."""

    def __init__(self, solver: PathSolver, gradient: Floats, block: slice) -> None:
        self._solver, self._gradient = solver, gradient
        self._complement = SchurComplement(solver.problem.design.covariance, block)
        self.prepare_rows: Callable[[Matrix], Matrix] = lambda X: X

    def fit(self, alpha: float) -> _RidgeFit:
        problem, gradient = self._solver.problem, self._gradient
        design, ridge = problem.design, alpha * problem.penalty.ridge
        diagonal, factor = self._complement.compute_inverse(ridge + (design.scale == 0))
        step = gradient * diagonal + gradient @ factor @ factor.T
        self._solver.set_warm_start(alpha, design.to_coefficients(problem.null_model.theta - step))

        def evaluate_rows(X: Matrix, squares: Matrix) -> tuple[Floats, Floats]:
            projected = X @ factor
            return squares @ diagonal + np.vecdot(projected, projected), X @ step.T

        return _RidgeFit((step * (gradient + ridge * step)).sum(axis=1) / 2, evaluate_rows)


def _factor_ridge(solver: PathSolver) -> _EigenbasisRidge | _SchurRidge:
    problem, design = solver.problem, solver.problem.design
    gradient = problem.evaluate(problem.null_model.theta).gradient
    if design.is_sparse and design.n_columns >= SCHUR_MIN_COLUMNS:
        block = find_diagonal_block(design.covariance)
        if block.stop - block.start >= SCHUR_MIN_BLOCK_FRACTION * design.n_columns:
            return _SchurRidge(solver, gradient, block)
    return _EigenbasisRidge(problem, gradient)


class RidgeLeaveOneOut:
    """Exact for every output and alpha, from one covariance matrix."""

    def __init__(self, solver: PathSolver) -> None:
        problem, self._ridge = solver.problem, _factor_ridge(solver)
        weight_sum, null_theta = problem.design.weight_sum, problem.null_model.theta
        prepare_rows = self._ridge.prepare_rows

        def compute_residuals(partition: Problem) -> Floats:
            y, offset = partition.y, partition.offset
            return null_theta[:, 0] - (y if offset is None else y - offset)

        def copy_rows(partition: Problem) -> tuple[_SampleWeights, Matrix, Matrix, Floats]:
            weights = _SampleWeights.from_partition(partition, weight_sum)
            X = prepare_rows(partition.design.copy_rows(np.arange(partition.design.n_rows)))
            return weights, X, X * X, compute_residuals(partition)

        sample = _sample_rows(problem)
        self._rows, self._null_loss = sample.partitions.map(copy_rows).persist(), None
        if sample is not problem:
            sum_of_squares = problem.sum_over_partitions(
                lambda partition: partition.design.row_weights @ compute_residuals(partition) ** 2
            )
            self._null_loss = sum_of_squares / (2 * weight_sum)
        self._estimates_by_alpha: dict[float, list[LossEstimate]] = {}

    def estimate_loss(self, output: int, alpha: float) -> LossEstimate:
        if alpha not in self._estimates_by_alpha:
            self._estimates_by_alpha[alpha] = self._estimate_all_outputs(alpha)
        return self._estimates_by_alpha[alpha][output]

    def _estimate_all_outputs(self, alpha: float) -> list[LossEstimate]:
        decrease, evaluate_rows = self._ridge.fit(alpha)

        def sum_losses(rows: tuple[_SampleWeights, Matrix, Matrix, Floats]) -> Floats:
            weights, X, squares, residuals = rows
            leverages, score_decrease = evaluate_rows(X, squares)
            complement = 1 - weights.original * leverages
            loss = (residuals - score_decrease) ** 2 / 2
            loo_loss = loss / np.where(complement > 1e-9, complement, np.nan)[:, None] ** 2
            return weights.sum_losses(loss, loo_loss)

        sums = self._rows.reduce(sum_losses)
        if self._null_loss is None:
            return _make_estimates(sums[0], sums)
        return _make_estimates(np.maximum(self._null_loss - decrease, 0.0), sums)


class ApproximateLeaveOneOut:
    """Takes one Newton step from the full fit toward the fit without each row."""

    def __init__(self, solver: PathSolver) -> None:
        self._solver, self._sample = solver, _sample_rows(solver.problem)

    def estimate_loss(self, alpha: float) -> LossEstimate:
        result = self._solver.solve_convex(alpha, "newton")
        problem = self._solver.solved_problem
        iterate = result.iterate or problem.evaluate(result.theta)
        theta, hessian_theta = iterate.theta, iterate.hessian_theta
        weight_sum, max_increase = problem.design.weight_sum, 10 * problem.null_model.loss
        hessian = problem.regularize_hessian(problem.compute_hessian(iterate))
        inverse_hessian = Cholesky(hessian).solve(np.eye(problem.n_parameters))

        def sum_losses(partition: Problem) -> Floats:
            weights = _SampleWeights.from_partition(partition, weight_sum)
            loss, y, raw = partition.loss, partition.y, partition.predict_raw(theta)
            with np.errstate(all="ignore"):
                hessian_raw = raw if hessian_theta is None else partition.predict_raw(hessian_theta)
                step = _compute_newton_steps(
                    weights.original[:, None] * loss.curvature(y, hessian_raw),
                    _compute_leverages(partition, inverse_hessian),
                    weights.original[:, None] * loss.gradient(y, raw),
                )
                train_loss, loo_loss = loss.value(y, raw), loss.value(y, raw + step)
                loo_loss = weights.limit_outliers(train_loss + max_increase, loo_loss)
                return weights.sum_losses(train_loss, loo_loss)

        sums = self._sample.sum_over_partitions(sum_losses)
        return _make_estimates(np.array([iterate.loss]), sums)[0]


def _compute_leverages(problem: Problem, inverse_hessian: Floats) -> Floats:
    """Return x' H⁻¹ x for each row x, as a k by k matrix for k outputs."""
    design, k, p = problem.design, problem.n_outputs, problem.design.n_columns
    inverse = inverse_hessian.reshape(k, p, k, p).transpose(1, 0, 2, 3).reshape(p, -1)
    leverages, block_rows = np.empty((design.n_rows, k, k)), max(16, 200_000 // (k * k * p))

    def fill_chunk(start: int, stop: int) -> None:
        for first in range(start, stop, block_rows):
            rows = np.arange(first, min(first + block_rows, stop))
            X = design.copy_rows(rows, dense=True)
            products = (X @ inverse).reshape(len(X), k * k, p) @ X[:, :, None]
            leverages[rows] = products.reshape(-1, k, k)

    parallel_for(fill_chunk, design.n_rows, design.n_rows * (k * p) ** 2 / 10)
    return leverages


def _compute_newton_steps(hessians: Floats, leverages: Floats, gradients: Floats) -> Floats:
    """Return the change in each row's raw prediction when that row is left out."""
    if hessians.shape[1] == 1:
        return leverages[:, 0] * gradients / np.maximum(1 - leverages[:, 0] * hessians, 1e-12)
    probabilities = hessians / (hessians.sum(axis=1, keepdims=True) + 1e-300)
    coupling = (leverages @ hessians[:, :, None]) * probabilities[:, None, :]
    hat_blocks = leverages * hessians[:, None, :] - coupling
    system = (1 + 1e-12) * np.eye(hessians.shape[1]) - hat_blocks
    return np.linalg.solve(system, leverages @ gradients[:, :, None])[:, :, 0]
