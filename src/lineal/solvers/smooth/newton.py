"""Newton's method with exact Hessians."""

import numpy as np

from lineal.objective import Iterate, Problem
from lineal.objective.duality_gap import compute_ridge_gap
from lineal.objective.factorizations import MIN_RCOND, Cholesky
from lineal.solvers.line_search import search_step_length
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result


class IllConditionedError(Exception):
    """The columns are too nearly collinear for a Cholesky factorization. `dispatch` handles it."""


def solve_newton(
    problem: Problem, iterate: Iterate, stopping: StoppingCriteria, check_conditioning: bool = False
) -> SolverResult:
    """Minimize mean loss + ridge. `check_conditioning` may raise IllConditionedError at the start.

    Requires a smooth loss and a Hessian that fits in memory. Stops when the duality gap reaches the
    target, or when the Newton decrement does and its step changed no row's Hessian much. One
    outlying row can supply nearly all of the Hessian and so make the decrement small far from the
    optimum; each step then divides that row's Hessian by e.
    """
    history, gap = [problem.compute_objective(iterate)], np.inf
    gradient, is_precise = problem.compute_smooth_gradient(iterate), stopping.to_machine_precision
    for iteration in range(stopping.get_max_iter(200)):
        factor = Cholesky(problem.regularize_hessian(problem.compute_hessian(iterate)))
        if check_conditioning and iteration == 0 and factor.rcond < MIN_RCOND:
            raise IllConditionedError
        step = -factor.solve(gradient)
        decrement = -float(np.vdot(gradient, step))
        if not (accepted := search_step_length(problem, iterate, iterate.theta + step, -decrement)):
            gap = min(decrement, compute_ridge_gap(problem, iterate, gradient))
            break
        previous, iterate, gradient = iterate, accepted, problem.compute_smooth_gradient(accepted)
        history.append(problem.compute_objective(iterate))
        next_decrement = float(np.vdot(gradient, factor.solve(gradient)))
        target_gap = stopping.compute_target_gap(problem, history[-1])
        is_far = is_precise and decrement > 1e6 * target_gap
        duality_gap = np.inf if is_far else compute_ridge_gap(problem, iterate, gradient)
        gap = max(next_decrement, min(decrement, duality_gap))
        if decrement <= target_gap and problem.is_hessian_retained(previous, iterate):
            gap = min(gap, 4 * next_decrement)
            break
        is_certified = duality_gap <= target_gap and not is_precise
        is_stagnant = gap <= target_gap and len(history) > 50 and history[-1] >= history[-8]
        if is_certified or is_stagnant or decrement <= 1e-6 * problem.rounding_error:
            break
    return make_result("newton", problem, stopping, iterate, gap, history)
