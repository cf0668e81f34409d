"""Estimate the cut points of a cumulative link together with the coefficients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lineal.losses import Loss
from lineal.objective import Problem
from lineal.objective.cut_points import (
    get_cut_points,
    replace_cut_points,
    sum_cut_point_derivatives,
)
from lineal.solvers.result import SolverResult, Status, StoppingCriteria

_MAX_ITER = 100  # about 10 suffice, unless the classes are separated
_MAX_BACKTRACKS = 8


def initialize_cut_points(problem: Problem) -> Problem:
    """Return `problem` with the cut points that are optimal without features or an offset."""
    logits = problem.compute_cumulative_logits()
    return replace_cut_points(problem, logits - logits[0])


def refine_cut_points(
    problem: Problem,
    result: SolverResult,
    stopping: StoppingCriteria,
    refit: Callable[[Loss], tuple[Problem, SolverResult]],
) -> SolverResult:
    """Minimize the profile objective, the minimum over theta, in the cut points by BFGS.

    Requires `result` to solve `problem`. By the envelope theorem, the profile's gradient is that
    of the loss, whatever the penalty. Stops when the decrement is far below the target gap, or
    below the error of the fit itself.
    """
    sums = sum_cut_point_derivatives(problem, result.theta)
    gradient, mixed = sums.gradient, sums.intercept_hessian
    inverse = np.linalg.pinv(
        sums.hessian - np.outer(mixed, mixed) / (sums.score_curvature + 1e-300)
    )
    target_gap = 1e-3 * stopping.compute_target_gap(problem, result.objective)
    for _ in range(_MAX_ITER):
        cut_points, step = get_cut_points(problem), np.append(0.0, -inverse @ gradient)
        if (decrement := -float(gradient @ step[1:])) <= max(target_gap, min(result.gap, 1e-6)):
            return result
        # No class may lose more than 90% of its width, so the cut points stay in order.
        step /= max(1.0, float(np.max(-np.diff(step) / np.diff(cut_points))) / 0.9)
        max_objective = result.objective + result.gap + problem.rounding_error * 1e3
        for _ in range(_MAX_BACKTRACKS):
            problem, result = refit(replace_cut_points(problem, cut_points + step).loss)
            if result.objective <= max_objective:
                break
            step /= 4
        previous, gradient = gradient, sum_cut_point_derivatives(problem, result.theta).gradient
        s, y = get_cut_points(problem)[1:] - cut_points[1:], gradient - previous
        if (sy := float(s @ y)) > 0:
            projection = np.eye(len(s)) - np.outer(s, y) / sy
            inverse = projection @ inverse @ projection.T + np.outer(s, s) / sy
    if decrement <= stopping.compute_gap_tolerance(problem, result.objective):
        return result
    return replace(result, status=Status.STALLED, gap=result.gap + decrement)
