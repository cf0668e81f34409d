"""The drivers of L-BFGS: a warm start from a subsample, and restarts with a new preconditioner."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from lineal.objective import Iterate, Problem
from lineal.solvers.result import SolverResult, Status, StoppingCriteria
from lineal.solvers.selection import KRONECKER_MIN_COST, select_preconditioner
from lineal.solvers.smooth.lbfgs import solve_lbfgs
from lineal.solvers.smooth.newton import IllConditionedError, solve_newton
from lineal.solvers.smooth.preconditioners import (
    DiagonalHessian,
    KroneckerHessian,
    Preconditioner,
    SampledHessian,
)
from lineal.solvers.smooth.subsampling import subsample_by_class, subsample_by_gradient


def fit_subsample(problem: Problem) -> tuple[Iterate, bool]:
    """Return the optimum of about 1/16 of the rows, and whether they are representative."""
    null, n_parameters = problem.null_model, problem.n_parameters
    size = min(max(problem.design.n_rows / 16, 20 * n_parameters), 1000 * n_parameters)
    if problem.is_partitioned:
        sample, is_representative = subsample_by_gradient(problem, size), False
    else:
        sample, is_representative = subsample_by_class(problem, size)
    # This ridge matches the sampling error, and keeps the fit of a separable sample finite.
    n_rows = sample.design.n_rows
    ridge = null.mean_hessian / n_rows * (np.arange(problem.design.n_columns) > 0)
    sample = sample.with_penalty(replace(sample.penalty, ridge=sample.penalty.ridge + ridge))
    iterate = sample.evaluate(null.theta)
    if problem.is_partitioned:
        stopping = StoppingCriteria(30 * n_parameters / n_rows, max_iter=20)
        iterate = solve_newton(sample, iterate, stopping).iterate or iterate
    elif problem.is_multinomial and sample.hessian_cost_in_passes > KRONECKER_MIN_COST:
        kronecker = KroneckerHessian(sample, iterate, np.inf)
        iterate = solve_lbfgs(sample, iterate, StoppingCriteria(), kronecker, 12).iterate or iterate
    else:
        stopping = StoppingCriteria(0.1 * n_parameters / n_rows)
        with suppress(IllConditionedError):
            for max_iter in (3, 4, 8):
                hessian = SampledHessian(sample, iterate, np.inf)
                result = solve_lbfgs(sample, iterate, stopping, hessian, max_iter)
                iterate = result.iterate or iterate
                if result.status is Status.CONVERGED:
                    break
    iterate = problem.evaluate(iterate.theta)
    if problem.compute_objective(iterate) < null.loss * 1.01:
        return iterate, is_representative
    return problem.evaluate(null.theta), False


def solve_quasi_newton(
    problem: Problem, iterate: Iterate, stopping: StoppingCriteria, can_subsample: bool
) -> SolverResult:
    """Minimize mean loss + ridge by up to four runs of L-BFGS, each with a new preconditioner.

    Requires a smooth loss and rows in memory, and stops as `solve_lbfgs` does. With
    `can_subsample`, the first Hessian comes from a subsample. May raise IllConditionedError.
    """
    design, cost, result = problem.design, problem.hessian_cost_in_passes, None
    method = select_preconditioner(problem)
    preconditioner: Preconditioner
    for _ in range(4):
        if method == "kronecker":
            size = max(design.n_rows / 8, 30 * design.n_columns)
            preconditioner = KroneckerHessian(problem, iterate, size)
            max_iter = int(min(cost, 30 if result is None else 400)) + 10
        elif method == "sampled":
            size = max(design.n_rows / 6, 40 * problem.n_parameters) if can_subsample else np.inf
            preconditioner, max_iter = SampledHessian(problem, iterate, size), 6 + int(cost)
        else:
            preconditioner, max_iter = DiagonalHessian(problem, iterate), 500
        latest = solve_lbfgs(problem, iterate, stopping, preconditioner, max_iter)
        result = latest if result is None else latest.prepend_history(result)
        iterate, can_subsample = latest.iterate or iterate, False
        if result.status is not Status.STALLED:
            break
    assert result is not None
    return result
