"""Truncated Newton: conjugate gradients on Hessian-vector products."""

import numpy as np

from lineal._utils.types import Floats
from lineal.objective import Iterate, Problem
from lineal.objective.duality_gap import compute_ridge_gap
from lineal.solvers.line_search import search_step_length
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result
from lineal.solvers.smooth.preconditioners import DiagonalHessian


def solve_newton_cg(
    problem: Problem, iterate: Iterate, stopping: StoppingCriteria, budget: float = np.inf
) -> SolverResult:
    """Minimize mean loss + ridge without forming a Hessian.

    Requires a smooth loss. Stops when the duality gap or the preconditioner's bound on the gap
    reaches the target, or after about `budget` Hessian-vector products.
    """
    history, initial_decrement = [problem.compute_objective(iterate)], 0.0
    while True:
        gradient = problem.compute_smooth_gradient(iterate)
        relaxed = stopping.relax_by_ridge(iterate, history[-1])
        target_gap = relaxed.compute_target_gap(problem, history[-1])
        if (gap := compute_ridge_gap(problem, iterate, gradient)) <= target_gap:
            break
        diagonal = DiagonalHessian(problem, iterate)
        decrement = float(np.vdot(gradient, diagonal.solve(gradient)))
        initial_decrement = initial_decrement or decrement
        gap = min(gap, diagonal.compute_gap_factor(iterate) * decrement)
        if gap <= target_gap or len(history) > stopping.get_max_iter(200) or budget <= 0:
            break
        # The forcing term tightens as the quadratic model improves, but not past what tol needs.
        forcing = 0.2 * target_gap / gap
        if not problem.loss.is_quadratic:
            progress = (decrement / max(initial_decrement, history[-1])) ** 0.5
            forcing = max(min(0.1, progress), forcing)
        max_iter = max(int(min(budget, 2000, 10 * problem.n_parameters)), 1)
        step, n_iter = _solve_by_cg(problem, iterate, diagonal, forcing * decrement, max_iter)
        budget -= n_iter
        slope = float(np.vdot(gradient, step))
        if not (accepted := search_step_length(problem, iterate, iterate.theta + step, slope)):
            break
        iterate = accepted
        history.append(problem.compute_objective(iterate))
    return make_result("newton_cg", problem, relaxed, iterate, gap, history)


def _solve_by_cg(
    problem: Problem, iterate: Iterate, diagonal: DiagonalHessian, tol: float, max_iter: int
) -> tuple[Floats, int]:
    """Return the Newton step by preconditioned conjugate gradients, and their iteration count."""
    residual = -problem.compute_smooth_gradient(iterate)
    step, direction = np.zeros_like(residual), diagonal.solve(residual)
    squared_norm, n_iter = np.vdot(residual, direction), 0
    while squared_norm > tol and n_iter < max_iter:
        product = problem.multiply_hessian(iterate, direction)
        n_iter += 1
        if not (curvature := np.vdot(direction, product)) > 1e-14 * squared_norm:
            return (step if step.any() else direction), n_iter
        step += squared_norm / curvature * direction
        residual -= squared_norm / curvature * product
        preconditioned = diagonal.solve(residual)
        previous, squared_norm = squared_norm, np.vdot(residual, preconditioned)
        direction *= squared_norm / previous
        direction += preconditioned
    return step, n_iter
