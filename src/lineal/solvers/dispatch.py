"""Run the solver that `selection` chooses for a convex problem, and its fallback if it stalls."""

from dataclasses import replace

import numpy as np

from lineal.objective import Iterate, Problem
from lineal.objective.reparameterization import whiten_features
from lineal.solvers import selection
from lineal.solvers.nonsmooth.augmented_lagrangian import solve_augmented_lagrangian
from lineal.solvers.nonsmooth.dual_coordinate_descent import solve_dual_coordinate_descent
from lineal.solvers.nonsmooth.interior_point import solve_interior_point
from lineal.solvers.proximal.prox_newton import solve_prox_newton
from lineal.solvers.result import SolverResult, Status, StoppingCriteria, stack_results
from lineal.solvers.smooth.dual_ascent import solve_dual_ascent
from lineal.solvers.smooth.least_squares import solve_least_squares
from lineal.solvers.smooth.newton import IllConditionedError, solve_newton
from lineal.solvers.smooth.newton_cg import solve_newton_cg
from lineal.solvers.smooth.quasi_newton import fit_subsample, solve_quasi_newton


def solve_convex_problem(
    problem: Problem, start: SolverResult | None, stopping: StoppingCriteria, requested: str
) -> SolverResult:
    """Minimize any convex problem from `start`, with the solver named `requested` or "auto"."""
    if selection.should_fall_back_to_interior_point(problem, stopping, requested):
        return _solve_envelope(problem, start, stopping)
    if not selection.should_solve_outputs_separately(problem, requested):
        solve = solve_smooth if problem.loss.is_smooth else _solve_nonsmooth
        return solve(problem, start, stopping, requested)
    results = []
    for output in range(problem.n_outputs):
        subproblem, substart = problem.take_outputs([output]), start and start.take_output(output)
        results.append(solve_convex_problem(subproblem, substart, stopping, requested))
    return stack_results(results)


def solve_smooth(
    problem: Problem,
    start: SolverResult | None,
    stopping: StoppingCriteria,
    requested: str = "auto",
) -> SolverResult:
    """Minimize a smooth loss plus any convex penalty."""
    solver = selection.select_smooth_solver(problem, stopping, requested)
    if solver in ("cg", "lsmr"):
        from lineal.solvers.smooth.krylov import solve_krylov  # scipy.sparse.linalg loads slowly

        return solve_krylov(problem, stopping, solver)
    if selection.should_try_dual_ascent(problem, stopping, requested):
        return _solve_by_dual_ascent(problem, start, stopping)
    iterate = None if start is None else start.iterate or problem.evaluate(start.theta)
    if solver == "prox_newton":
        iterate = iterate or problem.evaluate(problem.penalty.clip(problem.null_model.theta))
        if start is None:
            iterate = _follow_penalty_path(problem, iterate, stopping)
        return solve_prox_newton(problem, iterate, stopping)
    if solver in ("qr", "svd"):
        return solve_least_squares(problem, stopping, use_qr=True)
    initial, is_representative = iterate, False
    if iterate is None and selection.should_start_from_subsample(problem, solver, requested):
        initial, is_representative = fit_subsample(problem)
    if solver in ("cholesky", "newton"):
        return _solve_by_factorization(problem, initial, stopping)

    initial = initial or problem.evaluate(problem.null_model.theta)
    if solver == "newton_cg":
        budget = selection.compute_newton_cg_budget(problem, requested)
        result = solve_newton_cg(problem, initial, stopping, budget)
    elif solver == "lbfgs":
        try:
            result = solve_quasi_newton(problem, initial, stopping, is_representative)
        except IllConditionedError:
            return _solve_by_factorization(problem, iterate, stopping)
    else:
        raise NotImplementedError(f"solve_smooth has no branch for the solver {solver!r}.")
    can_factorize = problem.hessian_cost_in_passes < np.inf
    needs_refinement = solver == "lbfgs" and stopping.to_machine_precision and can_factorize
    if result.status is not Status.STALLED and not needs_refinement:
        return result
    assert result.iterate is not None
    solve = _solve_by_factorization if can_factorize else solve_newton_cg
    return solve(problem, result.iterate, stopping).prepend_history(result)


def _solve_by_dual_ascent(
    problem: Problem, start: SolverResult | None, stopping: StoppingCriteria
) -> SolverResult:
    """If dual ascent stalls, continue by Newton-CG from its result or `start`, the better one."""
    result = solve_dual_ascent(problem, stopping)
    if result.status is Status.CONVERGED:
        return result
    initial = problem.evaluate(problem.null_model.theta if start is None else start.theta)
    if result.iterate is not None and result.objective < problem.compute_objective(initial):
        initial = result.iterate
    return solve_newton_cg(problem, initial, stopping)


def _follow_penalty_path(problem: Problem, iterate: Iterate, stopping: StoppingCriteria) -> Iterate:
    """Return a start for a weak L1 penalty on wide data, from loose fits at stronger ones.

    From zero, more columns than rows enter the support, where the Hessian is singular.
    """
    for factor in selection.list_continuation_factors(problem, iterate, stopping):
        stronger = problem.with_penalty(problem.penalty.scale_by(factor))
        result = solve_prox_newton(stronger, iterate, StoppingCriteria(1e-2, max_iter=10))
        iterate = result.iterate or iterate
    return iterate


def _solve_by_factorization(
    problem: Problem, iterate: Iterate | None, stopping: StoppingCriteria
) -> SolverResult:
    """Solve in closed form or by Newton's method, on whitened features if ill-conditioned."""
    if problem.loss.is_quadratic:
        return solve_least_squares(problem, stopping)
    try:
        iterate = iterate or problem.evaluate(problem.null_model.theta)
        check_conditioning = not problem.use_quadratic_approximation
        return solve_newton(problem, iterate, stopping, check_conditioning)
    except IllConditionedError:
        basis = whiten_features(problem)
        iterate = basis.problem.evaluate(basis.problem.null_model.theta)
        result = solve_newton(basis.problem, iterate, stopping)
        return result.with_theta(basis.restore_theta(result.theta))


def _solve_by_interior_point(problem: Problem, stopping: StoppingCriteria) -> SolverResult:
    try:
        return solve_interior_point(problem, stopping, problem.penalty.is_smooth)
    except IllConditionedError:
        basis = whiten_features(problem)
        result = solve_interior_point(basis.problem, stopping)
        return result.with_theta(basis.restore_theta(result.theta))


def _solve_envelope(
    problem: Problem, start: SolverResult | None, stopping: StoppingCriteria
) -> SolverResult:
    """Minimize the Huber loss, whose Hessian is singular if few residuals are within delta."""
    if selection.should_start_with_interior_point(problem):
        start = replace(_solve_by_interior_point(problem, stopping), dual=None)
        return start if start.status is Status.CONVERGED else solve_smooth(problem, start, stopping)
    is_newton = selection.select_smooth_solver(problem, stopping, "auto").endswith("newton")
    max_iter = selection.ENVELOPE_NEWTON_MAX_ITER if is_newton else None
    result = solve_smooth(problem, start, replace(stopping, max_iter=max_iter))
    if result.status is not Status.CONVERGED:
        result = replace(_solve_by_interior_point(problem, stopping), dual=None)
    if result.status is not Status.CONVERGED:
        result = solve_smooth(problem, result, stopping).prepend_history(result)
    return result


def _solve_nonsmooth(
    problem: Problem, start: SolverResult | None, stopping: StoppingCriteria, requested: str
) -> SolverResult:
    """Minimize a piecewise linear loss plus any convex penalty."""
    for solver in selection.select_nonsmooth_solvers(problem, stopping, requested):
        if solver == "dual_descent":
            result = start = solve_dual_coordinate_descent(problem, start, stopping)
        elif solver == "interior_point":
            result = _solve_by_interior_point(problem, stopping)
            start = result if np.isfinite(result.gap) else None
        else:
            break
        if result.status is not Status.STALLED:
            return result
    return solve_augmented_lagrangian(problem, start, stopping, solve_smooth)
