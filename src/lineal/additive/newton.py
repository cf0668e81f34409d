"""The posterior mode at given variances, by Newton steps in the whitened coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, optimize

from lineal._utils.types import Floats, Mask
from lineal.additive.posterior import Posterior, find_dense_columns, make_slices
from lineal.additive.priors import Prior
from lineal.objective import Iterate, PenaltyArrays, Problem

_CG_TOLERANCE = 0.03  # relative, in the norm of the preconditioner's inverse square root
# Rows below this fraction of the mean Hessian are left out of a Gram matrix. That matrix only
# preconditions, so the mode is the same; on a nearly separable table most rows are below it.
_MIN_RELATIVE_HESSIAN = 1e-4


def remove_scaling(problem: Problem) -> Problem:
    """Return the problem without a penalty, and with columns that are shifted but not scaled."""
    design = problem.design
    scale = np.ones(design.n_columns)
    design = replace(design, scale=scale, mean=np.append(1.0, design.feature_means - design.shift))
    return problem.copy_with(design=design, penalty=PenaltyArrays.from_ridge(0 * scale))


def compute_grams(
    problem: Problem, priors: Sequence[Prior], iterate: Iterate
) -> list[tuple[Floats, Floats]]:
    """Return each output's Gram matrix on the dense columns, and its diagonal on all columns."""
    columns, has_wide = find_dense_columns(priors), any(p.kernels is None for p in priors)
    n_distinct = 1 if problem.loss.is_quadratic else problem.n_outputs
    weight_scale = problem.design.n_rows / problem.design.weight_sum

    def sum_rows(partition: Problem, local: Iterate) -> list[tuple[Floats, Floats]]:
        design, grams = partition.design, []
        dense = design.take_columns(columns) if has_wide else design
        for h in partition.compute_sample_hessian_diagonals(local).T[:n_distinct] * weight_scale:
            rows = np.flatnonzero(h >= _MIN_RELATIVE_HESSIAN * h.mean())
            gram = dense.compute_gram(np.sqrt(h[rows])[:, None], rows)
            grams.append((gram, design.compute_moments(h)[1] if has_wide else gram.diagonal()))
        return grams

    return problem.sum_over_partitions_at(iterate, sum_rows) * (problem.n_outputs // n_distinct)


@dataclass(frozen=True)
class Mode:
    """A minimizer of n_rows * mean loss + ‖u‖² / 2, and the Newton estimate of its gap."""

    iterate: Iterate
    u: list[Floats]  # for each output
    gap: float
    history: list[float]  # of the objective


class WhitenedProblem:
    """The objective as a function of all outputs' u, concatenated."""

    def __init__(
        self, problem: Problem, posteriors: Sequence[Posterior], max_cg: int = 200
    ) -> None:
        self.problem, self.posteriors, self.max_cg = problem, posteriors, max_cg
        self.slices = make_slices([posterior.whitening.size for posterior in posteriors])
        self.is_nonnegative = np.concatenate([p.whitening.is_nonnegative for p in posteriors])
        self.origin, self.n_rows = problem.null_model.theta, problem.design.n_rows

    def _multiply_factor(self, u: Floats) -> Floats:
        pairs = zip(self.posteriors, self.slices, strict=True)
        return np.array(
            [posterior.whitening.multiply_factor(u[block]) for posterior, block in pairs]
        )

    def _whiten_gradient(self, gradient: Floats) -> Floats:
        pairs = zip(self.posteriors, gradient * self.n_rows, strict=True)
        return np.concatenate([p.whitening.multiply_transposed_factor(row) for p, row in pairs])

    def _solve(self, gradient: Floats) -> Floats:
        pairs = zip(self.posteriors, self.slices, strict=True)
        return self._center(np.concatenate([p.solve(gradient[block]) for p, block in pairs]))

    def _center(self, u: Floats) -> Floats:
        """Remove what a softmax's classes share, which changes only the penalty."""
        if not self.problem.is_multinomial:
            return u
        by_class = u.reshape(len(self.posteriors), -1)
        return np.ravel(by_class - by_class.mean(axis=0))

    def _multiply_hessian(self, iterate: Iterate, direction: Floats) -> Floats:
        product = self.problem.multiply_hessian(iterate, self._multiply_factor(direction))
        return self._whiten_gradient(product) + direction

    def _clip(self, u: Floats) -> Floats:
        return np.where(self.is_nonnegative, u.clip(0), u)

    def _evaluate(self, u: Floats) -> tuple[Iterate, float]:
        iterate = self.problem.evaluate(self.origin + self._multiply_factor(u))
        return iterate, self.n_rows * iterate.loss + float(u @ u) / 2

    def find_mode(self, start: Floats, tol: float, min_gap: float, max_iter: int) -> Mode:
        """Minimize from near theta = `start`, until the gap is below tol * objective + min_gap."""
        pairs = zip(self.posteriors, start - self.origin, strict=True)
        u = self._clip(self._center(np.concatenate([p.project(row) for p, row in pairs])))
        iterate, objective = self._evaluate(u)
        if not objective <= self.n_rows * self.problem.null_model.loss:
            iterate, objective = self._evaluate(u := 0 * u)
        history, gap = [objective], np.inf
        for _ in range(max_iter):
            descent = -self._whiten_gradient(iterate.gradient) - u
            step = self._compute_step(iterate, u, descent)
            slope = float(descent @ step)
            gap = max(slope, 0.0)
            for length in 0.5 ** np.arange(30 if gap > tol * objective + min_gap else 1):
                trial, trial_objective = self._evaluate(moved := self._clip(u + length * step))
                if trial_objective <= objective - 1e-4 * length * slope:
                    u, iterate, objective = moved, trial, trial_objective
                    history.append(objective)
                    break
            else:
                break
            if gap <= tol * objective + min_gap:
                break
        return Mode(iterate, [u[block] for block in self.slices], gap, history)

    def _compute_step(self, iterate: Iterate, u: Floats, descent: Floats) -> Floats:
        multiply = partial(self._multiply_hessian, iterate)
        if not self.is_nonnegative.any():
            return _solve_by_cg(multiply, self._solve, descent, self.max_cg)
        # The preconditioner's quadratic model, minimized within the bounds, picks the active set.
        bounded = np.flatnonzero(self.is_nonnegative)
        inverse = np.array([self._solve(1.0 * (np.arange(len(u)) == j)) for j in bounded])
        free_step = self._solve(descent)
        scale = inverse[:, bounded].diagonal() ** -0.5
        root = linalg.cholesky(
            inverse[:, bounded] * scale * scale[:, None] + 1e-12 * np.eye(len(scale))
        )
        target = linalg.solve_triangular(root, -(u + free_step)[bounded] * scale, trans="T")
        multipliers = optimize.nnls(root, target, maxiter=100 * len(bounded))[0] * scale
        step = self._clip(u + free_step + multipliers @ inverse) - u
        active, inverse = bounded[multipliers > 0], inverse[multipliers > 0]
        coupling = np.linalg.solve(inverse[:, active], inverse)
        is_free: Mask = ~np.isin(np.arange(len(u)), active)

        def precondition(residual: Floats) -> Floats:
            solution = self._solve(residual)
            return np.asarray((solution - solution[active] @ coupling) * is_free)

        # CG corrects that step for the exact Hessian, as far as the other bounds allow.
        residual = (descent - multiply(step)) * is_free
        correction = _solve_by_cg(
            lambda x: multiply(x) * is_free, precondition, residual, self.max_cg
        )
        corrected = self._clip(u + step + correction) - u
        return max(step, corrected, key=lambda x: _estimate_decrease(x, descent, multiply))


def _estimate_decrease(
    step: Floats, descent: Floats, multiply: Callable[[Floats], Floats]
) -> float:
    """Return the decrease of the quadratic model at the best length up to 1 along `step`."""
    slope, curvature = float(descent @ step), float(step @ multiply(step))
    length = min(1.0, max(slope, 0.0) / curvature) if curvature > 0 else 0.0
    return length * slope - length**2 * curvature / 2


def _solve_by_cg(
    multiply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    target: Floats,
    max_iter: int,
) -> Floats:
    """Solve by preconditioned conjugate gradients, to a tolerance in the preconditioner's norm."""
    solution, residual = np.zeros(len(target)), target
    direction = precondition(residual)
    norm = initial_norm = float(residual @ direction)
    for _ in range(max_iter):
        if not norm > _CG_TOLERANCE**2 * initial_norm:
            break
        product = multiply(direction)
        length = norm / float(direction @ product)
        solution, residual = solution + length * direction, residual - length * product
        preconditioned = precondition(residual)
        previous_norm, norm = norm, float(residual @ preconditioned)
        direction = preconditioned + norm / previous_norm * direction
    return solution
