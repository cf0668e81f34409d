"""Preconditioned L-BFGS."""

from collections import deque

import numpy as np

from lineal._utils.types import Floats
from lineal.objective import Iterate, Problem
from lineal.objective.duality_gap import compute_ridge_gap
from lineal.solvers.line_search import search_step_length
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result
from lineal.solvers.smooth.preconditioners import Preconditioner


def solve_lbfgs(
    problem: Problem,
    iterate: Iterate,
    stopping: StoppingCriteria,
    preconditioner: Preconditioner,
    max_iter: int,
) -> SolverResult:
    """Minimize mean loss + ridge. Gradients are exact, so a poor preconditioner costs only time.

    Requires a smooth loss. Stops when the duality gap or the preconditioner's bound on the gap
    reaches the target, or after `max_iter` iterations.
    """
    # As in the literature, s is a step and y the change in the gradient. Entries are (s, y, s · y).
    memory: deque[tuple[Floats, Floats, float]] = deque(maxlen=20)
    history = [problem.compute_objective(iterate)]
    gradient = problem.compute_smooth_gradient(iterate)
    scale, gap, previous_decrement = 1.0, np.inf, 0.0
    while True:
        target_gap = stopping.compute_target_gap(problem, history[-1])
        decrement = float(np.vdot(gradient, preconditioner.solve(gradient)))
        if decrement <= 10 * target_gap or len(history) > max_iter:
            gap = compute_ridge_gap(problem, iterate, gradient)
            if decrement <= 0.25 * previous_decrement:  # slow progress discredits the bound
                gap = min(gap, preconditioner.compute_gap_factor(iterate) * decrement)
        if gap <= target_gap or len(history) > min(max_iter, stopping.get_max_iter(max_iter)):
            break
        step, weights = -gradient, []
        for s, y, sy in reversed(memory):
            weights.append(np.vdot(s, step) / sy)
            step -= weights[-1] * y
        step = scale * preconditioner.solve(step)
        for (s, y, sy), weight in zip(memory, reversed(weights), strict=True):
            step += (weight - np.vdot(y, step) / sy) * s
        slope = float(np.vdot(gradient, step))
        if not (accepted := search_step_length(problem, iterate, iterate.theta + step, slope)):
            break
        new_gradient = problem.compute_smooth_gradient(accepted)
        s, y = accepted.theta - iterate.theta, new_gradient - gradient
        if (sy := float(np.vdot(s, y))) > 0:
            memory.append((s, y, sy))
            if preconditioner.needs_rescaling:
                scale = sy / float(np.vdot(y, preconditioner.solve(y)))
        iterate, gradient, previous_decrement = accepted, new_gradient, decrement
        history.append(problem.compute_objective(iterate))
    return make_result("lbfgs", problem, stopping, iterate, gap, history)
