"""Backtracking line search with quadratic interpolation."""

import numpy as np

from lineal._utils.types import Floats
from lineal.objective import Iterate, Problem


def search_step_length(
    problem: Problem, iterate: Iterate, target: Floats, slope: float
) -> Iterate | None:
    """Return an iterate on the way to `target` that satisfies the Armijo condition, or None.

    `slope` is the change in the objective that a first-order model predicts for the full step.
    """
    objective = problem.compute_objective(iterate)
    # A decrease below the summation error cannot be measured, so such a step is accepted.
    noise = problem.rounding_error + (1e-9 * objective if -slope < 1e-9 * objective else 0.0)
    length, theta = 1.0, target
    for _ in range(50):
        trial = problem.evaluate(theta)
        change = problem.compute_objective(trial) - objective
        if change <= 1e-4 * length * slope + noise and np.isfinite(trial.gradient).all():
            return trial
        factor = -0.5 * length * slope / (change - length * slope) if np.isfinite(change) else 0.0
        length *= min(max(factor, 0.1), 0.5)
        theta = iterate.theta + length * (target - iterate.theta)
    return None
