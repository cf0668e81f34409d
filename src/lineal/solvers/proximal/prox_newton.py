"""Proximal Newton on a working set, for a smooth loss with any convex penalty."""

import numpy as np

from lineal._utils.types import Floats, Indices, Mask
from lineal.objective import Iterate, PenaltyArrays, Problem
from lineal.objective.duality_gap import compute_linear_gap
from lineal.solvers.line_search import search_step_length
from lineal.solvers.proximal.coordinate_descent import Coordinates, gather_coordinates
from lineal.solvers.proximal.quadratic_model import QuadraticModel, build_quadratic_model
from lineal.solvers.proximal.subproblem import Subproblem
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

_MIN_KKT_RATIO = 0.8  # of a candidate for the working set; above 1, a coefficient leaves 0
_TRUST_RADIUS = 1.5  # in units of the linear predictor
# Screening and a working set save work in each iteration, but cost copies and more iterations.
# [benchmarks/solvers.py: lasso, l1_logistic; benchmarks/everyday.py: small lasso]
_SCREENING_MIN_COLUMNS = 2000
_SKIP_WORKING_SET_MAX_PARAMETERS = 64
# A larger group's Hessian block is not formed: memory against power iterations. [no workload]
_DENSE_GROUP_MAX_SIZE = 300


def solve_prox_newton(
    problem: Problem, iterate: Iterate, stopping: StoppingCriteria
) -> SolverResult:
    """Minimize mean loss + penalty by proximal Newton steps.

    Requires a smooth loss. Every iteration checks the KKT conditions of all features. Stops when
    the gap that they bound reaches the target, or after six iterations without progress.
    """
    design, loss, null_hessian = problem.design, problem.loss, problem.null_model.mean_hessian
    history, best_gap, n_iter_no_change = [problem.compute_objective(iterate)], np.inf, 0
    column_scale, all_columns = np.ones(iterate.theta.shape), np.arange(design.n_columns)
    while True:
        objective, active, screened = history[-1], _screen_columns(problem, iterate), problem
        if not isinstance(active, slice):
            screened = problem.with_penalty(problem.penalty.take_columns(active))
        penalty, theta = screened.penalty, iterate.theta[:, active]
        gradient, intercept_gradient = iterate.gradient[:, active], iterate.gradient[:, 0]
        violation = penalty.compute_kkt_violation(theta, gradient)
        mean_hessian = iterate.hessian_sum.sum() / design.weight_sum / problem.n_outputs
        scale = column_scale[:, active]
        gap = compute_linear_gap(screened, theta, violation, objective, mean_hessian, scale)
        target_gap = stopping.compute_target_gap(problem, objective)
        n_iter_no_change += 1
        if gap < 0.9 * best_gap or (len(history) > 1 and history[-2] - objective > target_gap):
            best_gap, n_iter_no_change = min(best_gap, gap), 0
        if gap <= target_gap or len(history) > stopping.get_max_iter(500) or n_iter_no_change > 5:
            break

        mask, is_complete = _select_working_set(penalty, theta, gradient, design.scale[active] > 0)
        outputs, indices, coords = gather_coordinates(penalty, mask)
        columns, start, target = all_columns[active][indices], theta[outputs, indices], theta.copy()
        model = build_quadratic_model(problem, iterate, outputs, columns)
        # An outlier sets its column's scale. Once it is fitted, the other rows need longer steps.
        variance = model.diagonal / max(mean_hessian, 1e-300)
        has_shrunk = (variance > 1e-30) & (variance < 1e-4) & loss.has_vanishing_curvature
        variance = np.where(has_shrunk, variance, 1.0)
        column_scale[outputs, columns] = np.sqrt(variance)
        if columns.size:
            max_violation = np.abs(violation).max()
            error = max_violation / (np.sqrt(null_hessian * objective) + 1e-300)
            # The Hessian of a loss such as Huber's may be 0. This damping vanishes with the error.
            damping = 0.0 if loss.is_quadratic else null_hessian * min(1.0, error) * 1e-3 * variance
            metric = _compute_metric(model, coords.group_indptr, 1e-14 * null_hessian * variance)
            coords = coords._replace(metric=metric + damping, damping=coords.damping + damping)
            can_overshoot = penalty.groups is None and not loss.link_function.is_identity
            if can_overshoot and model.rare_magnitudes is not None:
                coords = _clip_to_trust_region(coords, start, model.rare_magnitudes)
            forcing = min(0.1, error) if is_complete else 0.1
            if loss.is_quadratic and is_complete:  # the model is exact, unless it lacks columns
                is_far = gap > 0.3 * objective and len(columns) < theta.size - len(theta)
                forcing = 0.01 if is_far else model.precision
            reduced = gradient[outputs, indices] - model.intercept_coupling @ intercept_gradient
            tol = max_violation * max(forcing, 0.2 * target_gap / gap)
            target[outputs, indices] = Subproblem(model, coords, reduced, start).solve(tol)
        is_flat = model.intercept_inverse.diagonal() == 0  # such an intercept must still move
        inverse = model.intercept_inverse + np.diag(is_flat / null_hessian)
        target[:, 0] -= (target[outputs, indices] - start) @ model.intercept_coupling
        target[:, 0] -= inverse @ intercept_gradient

        slope = np.vdot(gradient, target - theta) + penalty.evaluate(target)
        slope -= penalty.evaluate(theta)
        full_target = np.zeros(iterate.theta.shape)
        full_target[:, active] = target
        accepted = search_step_length(problem, iterate, full_target, min(float(slope), 0.0))
        if accepted is None:
            break
        iterate = accepted
        history.append(problem.compute_objective(iterate))
    return make_result("prox_newton", problem, stopping, iterate, gap, history)


def _screen_columns(problem: Problem, iterate: Iterate) -> Indices | slice:
    """Return all columns except those at zero that satisfy the KKT conditions with a margin."""
    penalty = problem.penalty
    if problem.design.n_columns < _SCREENING_MIN_COLUMNS or penalty.groups is not None:
        return slice(None)
    is_active = (iterate.theta != 0) | (np.abs(iterate.gradient) >= _MIN_KKT_RATIO * penalty.lasso)
    return np.flatnonzero(is_active.any(axis=0))


def _select_working_set(
    penalty: PenaltyArrays, theta: Floats, gradient: Floats, is_nonconstant: Mask
) -> tuple[Mask, bool]:
    """Return the support plus the groups closest to entering it, which at most double it.

    Also returns whether that includes every group that violates the KKT conditions.
    """
    if theta.size <= _SKIP_WORKING_SET_MAX_PARAMETERS:
        return is_nonconstant & (np.arange(theta.shape[1]) > 0) & np.ones(theta.shape, bool), True
    in_support = (penalty.compute_group_norms(theta) > 0) | (penalty.lasso == 0)
    ratios = np.where(in_support, np.inf, penalty.compute_kkt_ratios(theta, gradient))
    ratios *= np.where(is_nonconstant, 1.0, -1.0)
    ratios[:, 0] = 0.0
    candidates, cutoff = ratios[ratios > _MIN_KKT_RATIO], _MIN_KKT_RATIO
    max_size = max(2 * int(np.count_nonzero(candidates == np.inf)), 300)
    if len(candidates) > max_size:
        cutoff = float(np.partition(candidates, -max_size)[-max_size])
    return ratios >= cutoff, cutoff <= 1


def _clip_to_trust_region(coords: Coordinates, start: Floats, magnitudes: Floats) -> Coordinates:
    """Bound each rare column's step, so that its rows stay where the quadratic model is valid.

    A column whose rows have Hessians near 0 would overshoot, and so shorten every column's step.
    A coefficient may always double or vanish, so a large change takes few iterations.
    """
    radius = np.where(magnitudes > 1e-9, _TRUST_RADIUS / np.maximum(magnitudes, 1e-9), np.inf)
    radius = np.maximum(radius, np.abs(start))
    lower = np.maximum(coords.lower, start - radius)
    return coords._replace(lower=lower, upper=np.minimum(coords.upper, start + radius))


def _compute_metric(model: QuadraticModel, group_indptr: Indices, floor: Floats) -> Floats:
    """Return a diagonal that majorizes each group's block of the Hessian."""
    metric = np.maximum(model.diagonal, floor)
    for group in np.flatnonzero(np.diff(group_indptr) > 1):
        members = np.arange(group_indptr[group], group_indptr[group + 1])
        scale = np.sqrt(metric[members])
        if len(members) <= _DENSE_GROUP_MAX_SIZE:
            largest = np.linalg.eigvalsh(model.compute_block(members) / scale / scale[:, None])[-1]
        else:
            largest = 1.1 * _estimate_max_eigenvalue(model, members, scale)
        metric[members] *= max(largest, 1.0)
    return metric


def _estimate_max_eigenvalue(model: QuadraticModel, members: Indices, scale: Floats) -> float:
    """Run power iterations on a block. Descent converges with any estimate above half the truth."""
    step, norm = np.zeros(len(model.diagonal)), 1.0
    vector = np.random.default_rng(0).standard_normal(len(members))
    for _ in range(15):
        step[members] = vector / scale
        vector = model.multiply_hessian(model.compute_state(step))[members] / scale
        norm = float(np.linalg.norm(vector))
        vector /= norm or 1.0
    return norm
