"""Bounds on the distance from the optimal objective that need only the gradient."""

import numpy as np

from lineal._utils.types import Floats
from lineal.matrix.standardization import EPS
from lineal.objective.iterate import Iterate
from lineal.objective.objective import Problem


def compute_ridge_gap(problem: Problem, iterate: Iterate, gradient: Floats) -> float:
    """Return the duality gap of a smooth problem, or infinity unless every feature has a ridge."""
    design, ridge = problem.design, problem.penalty.ridge
    ridge = np.where(design.scale > 0, ridge, np.inf)[1:]
    if not ridge.all():
        return np.inf
    centered = gradient[:, 1:] - gradient[:, :1] * design.mean[1:]
    gap = 0.5 * np.vdot(centered, centered / ridge)
    if design.has_intercept:  # it has no ridge, so use its own Hessian with a safety factor
        intercept_hessian = iterate.hessian_sum / design.weight_sum
        gap += 10 * np.sum(gradient[:, 0] ** 2 / np.maximum(intercept_hessian, 1e-300))
    return float(gap)


def compute_linear_gap(
    problem: Problem,
    theta: Floats,
    violation: Floats,
    objective: float,
    mean_hessian: float = 0.0,
    column_scale: Floats | float = 1.0,
) -> float:
    """Bound violation · (theta - optimum), which by convexity bounds the gap.

    A loss is never negative, so the optimum's penalty is at most the objective: that bounds the
    coefficients with a lasso term. The others are assumed to lie within the step that would double
    the objective, and within ten times the norm of theta. `column_scale` is each column's
    magnitude among the rows with a nonzero Hessian.
    """
    penalty, null_model = problem.penalty, problem.null_model
    mean_hessian = max(mean_hessian, null_model.mean_hessian)
    radius = np.sqrt(max(objective, 0.0) / mean_hessian)
    theta_norm = np.abs(theta * column_scale).sum()
    null_gradient = np.sqrt(null_model.loss * null_model.mean_hessian)
    noise = 32 * EPS * (null_gradient + mean_hessian * theta_norm)
    excess = np.maximum(np.abs(violation) - noise * column_scale, 0.0)
    has_lasso, has_ridge = penalty.lasso > 0, penalty.ridge > 0
    unpenalized = excess * ~(has_lasso | has_ridge)
    penalized = excess - unpenalized
    with np.errstate(over="ignore"):  # without a ridge this bound is meant to be huge
        by_ridge = 0.5 * penalized**2 / np.where(has_ridge, penalty.ridge, 1e-200)
        all_by_ridge = by_ridge.sum()
    kkt_ratios = penalty.compute_group_norms(penalized / np.where(has_lasso, penalty.lasso, np.inf))
    by_lasso = kkt_ratios.max() * objective
    by_lasso += np.vdot(penalized, np.abs(theta)) + np.where(has_lasso, 0.0, by_ridge).sum()
    by_distance = (penalized / column_scale).sum() * 10 * (radius + theta_norm)
    unpenalized_bound = (unpenalized / column_scale).sum() * radius
    return float(min(all_by_ridge, by_lasso, by_distance) + unpenalized_bound)
