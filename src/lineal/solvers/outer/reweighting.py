"""Local linear approximation of a concave penalty, such as MCP (Zou and Li, 2008)."""

from dataclasses import replace

import numpy as np

from lineal.objective import Problem
from lineal.solvers.dispatch import solve_convex_problem
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.result import SolverResult, Status


def solve_reweighted_l1(
    spec: FitSpec, lasso: Problem, result: SolverResult
) -> tuple[Problem, SolverResult]:
    """Find a stationary point of mean loss + a concave penalty by a sequence of weighted lassos.

    Requires `spec.penalty.linearize`, and starts from the `result` of `lasso`. Stops when no L1
    weight changes by more than `tol`, relatively. Also returns the last weighted lasso.
    """
    stopping, initial_weights = spec.stopping, lasso.penalty.lasso
    penalty_scale = spec.penalty_spec.compute_penalty_scale(lasso.design)
    tol = 1e-9 if stopping.to_machine_precision else stopping.tol
    problem, history = lasso, []
    for _ in range(1000):
        weights, value = spec.penalty.linearize(abs(result.theta), initial_weights, penalty_scale)
        history.append(float(result.objective - problem.penalty.evaluate(result.theta) + value))
        change = np.abs(weights - problem.penalty.lasso)
        change /= np.where(initial_weights > 0, initial_weights, 1.0)
        if change.max() <= tol or result.status is not Status.CONVERGED:
            return problem, replace(result, history=history)
        problem = lasso.with_penalty(replace(lasso.penalty, lasso=weights))
        result = solve_convex_problem(problem, result, stopping, str(spec.solver))
    return problem, replace(result, history=history, status=Status.STALLED)
