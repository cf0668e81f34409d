"""Estimate a loss's auxiliary parameter, such as Huber's delta, together with the coefficients."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from lineal.losses import Loss
from lineal.objective import Problem
from lineal.objective.fitted_rows import FittedRows
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.outer.cut_points import initialize_cut_points, refine_cut_points
from lineal.solvers.result import SolverResult

# With more rows, the refits for nine digits take noticeable time. No benchmark exercises this.
_PRECISE_MAX_ROWS = 20_000
_LIKELIHOOD_TOL = 5e-5  # for more rows, since standard errors depend on the parameter
_SECANT_STEPS = 6  # enough for a smooth estimate; later steps are safeguarded
_MAX_STEP = 20.0  # in the logarithm


def _estimate_initial_value(problem: Problem) -> float:
    """Estimate the parameter from an intercept-only fit, whatever its current value."""
    problem = problem.copy_with(loss=problem.loss.with_auxiliary_value(1.0))
    intercept, null = problem.fit_intercept_only()[:, None], problem.drop_all_features()
    null = null.copy_with(design=replace(null.design, scale=np.array([1.0, 0.0])))
    theta = np.hstack([intercept, np.zeros_like(intercept)])
    return problem.loss.estimate_initial_auxiliary_value(FittedRows(null, theta))


def initialize_auxiliary_parameter(spec: FitSpec) -> FitSpec:
    """Return `spec` with a starting value for its loss's auxiliary parameter."""
    if spec.problem.loss.link_function.is_cumulative:
        return replace(spec, problem=initialize_cut_points(spec.problem))
    loss = spec.problem.loss.with_auxiliary_value(_estimate_initial_value(spec.problem))
    return replace(spec, problem=spec.problem.copy_with(loss=loss))


def refine_auxiliary_parameter(
    spec: FitSpec, result: SolverResult, refit: Callable[[Loss], tuple[Problem, SolverResult]]
) -> SolverResult:
    """Refit from `result` until the parameter equals the loss's estimate of it from the fit.

    Requires a positive starting value. Takes secant steps on its logarithm, and stops when that
    changes by at most a tolerance of 1e-9 to 2e-3. Steps grow until the root is bracketed, and
    bisection then ensures termination: where the optimum is not unique, the estimate can jump.
    """
    if spec.problem.loss.link_function.is_cumulative:
        return refine_cut_points(spec.problem, result, spec.stopping, refit)
    problem, value, previous = spec.problem, spec.problem.loss.auxiliary_value, None
    min_value = 1e-6 * _estimate_initial_value(problem)
    is_small = problem.design.n_rows <= _PRECISE_MAX_ROWS
    tol = 1e-9 if spec.stopping.to_machine_precision and is_small else 2e-3
    if problem.loss.is_likelihood and spec.stopping.to_machine_precision:
        tol = 1e-7 if is_small else _LIKELIHOOD_TOL
    lower, upper = -np.inf, np.inf  # of the root's logarithm
    for iteration in count():
        estimate = problem.loss.estimate_auxiliary_value(FittedRows(problem, result.theta))
        log_value, error = np.log(value), np.log(max(estimate, min_value) / value)
        lower, upper = (log_value, upper) if error > 0 else (lower, log_value)
        if not (abs(error) > tol and upper - lower > tol):
            break
        slope = -1.0 if previous is None else (error - previous[1]) / (log_value - previous[0])
        max_slope = -0.3 / 2 ** max(iteration - _SECANT_STEPS, 0)
        step = float(np.clip(-error / np.clip(slope, -2, max_slope), -_MAX_STEP, _MAX_STEP))
        is_slow = iteration > _SECANT_STEPS and iteration % 2 and np.isfinite(upper - lower)
        if is_slow or not lower < log_value + step < upper:
            step = (lower + upper) / 2 - log_value
        value = max(value * float(np.exp(step)), min_value)
        previous = log_value, error
        problem, result = refit(problem.loss.with_auxiliary_value(value))
    return result
