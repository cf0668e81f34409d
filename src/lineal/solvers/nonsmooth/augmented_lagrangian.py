"""The augmented Lagrangian method (method of multipliers) for a piecewise linear loss."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats
from lineal.losses.formula import MoreauEnvelope
from lineal.objective import Iterate, Problem
from lineal.objective.duality_gap import compute_linear_gap
from lineal.solvers.result import (
    SolverResult,
    Status,
    StoppingCriteria,
    make_result,
    make_warm_start,
)


def compute_nonsmooth_gap(problem: Problem, theta: Floats, dual: Floats) -> tuple[Iterate, float]:
    """Return the iterate at `theta` and its duality gap with the feasible variables `dual`."""
    design, iterate = problem.design, problem.evaluate(theta)
    gradient, y = problem.compute_subgradient(dual), problem.y_minus_offset
    bound = np.sum(design.row_weights @ (dual * y)) / design.weight_sum + np.vdot(gradient, theta)
    violation = problem.penalty.compute_kkt_violation(theta, gradient)
    kkt_gap = compute_linear_gap(problem, theta, violation, problem.compute_objective(iterate))
    return iterate, max(float(iterate.loss - bound), 0.0) + kkt_gap


def solve_augmented_lagrangian(
    problem: Problem,
    start: SolverResult | None,
    stopping: StoppingCriteria,
    solve_smooth: Callable[[Problem, SolverResult, StoppingCriteria], SolverResult],
) -> SolverResult:
    """Minimize a piecewise linear loss + any convex penalty by a sequence of smooth fits.

    Each fits the loss's Moreau envelope, shifted by the dual variables, so the solution is exact at
    a positive envelope width. Requires rows in memory. Stops when the duality gap is within `tol`.
    """
    theta = problem.penalty.clip(problem.null_model.theta if start is None else start.theta)
    dual = np.zeros(problem.y.shape) if start is None or start.dual is None else start.dual
    width = initial_width = 0.25 / problem.null_model.mean_hessian
    history = [problem.compute_objective(problem.evaluate(theta))]
    best, gap = None, history[0]
    for _ in range(stopping.get_max_iter(100)):
        offset = (0.0 if problem.offset is None else problem.offset) - width * dual
        smoothed = problem.with_surrogate_loss(MoreauEnvelope(problem.loss, width), offset)
        tol = 1e-2 * gap / max(history[-1], 1e-300)
        # The outer gap is first order in the intercept's error, and the smooth gap second order.
        inner_stopping = StoppingCriteria(max(tol**2 if problem.penalty.is_smooth else tol, 1e-15))
        theta = solve_smooth(smoothed, make_warm_start(theta), inner_stopping).theta
        dual = -smoothed.loss.gradient(problem.y, smoothed.predict_raw(theta))
        previous_gap = gap
        iterate, gap = compute_nonsmooth_gap(problem, theta, dual)
        history.append(problem.compute_objective(iterate))
        if best is None or gap < best.gap:
            best = make_result("multipliers", problem, stopping, iterate, gap, history[:])
            best = replace(best, dual=dual)
        should_refine = stopping.to_machine_precision and gap <= 0.5 * previous_gap
        if best.status is Status.CONVERGED and not should_refine:
            break
        if gap <= stopping.compute_target_gap(problem, history[-1]):
            break
        if gap > 0.1 * previous_gap:
            width = max(width / 3, 1e-7 * initial_width)
    assert best is not None
    return best
