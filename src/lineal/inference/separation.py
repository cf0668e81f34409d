"""Whether the likelihood has a maximum and, if it has none, which features separate the rows."""

import time
from contextlib import suppress
from functools import partial

import numpy as np

from lineal._utils.types import Floats, Indices, Mask
from lineal.inference.cut_points import stack_binary_problems
from lineal.inference.recession_cone import (
    RecessionCone,
    SeparationCheckInconclusive,
    compute_margins,
)
from lineal.objective import Iterate, PenaltyArrays, Problem
from lineal.objective.factorizations import Cholesky
from lineal.objective.objective import MAX_HESSIAN_PARAMETERS
from lineal.objective.reparameterization import whiten_features

_DECISION_TIMEOUT = 30.0  # seconds for finding a separating direction
_MINIMIZATION_TIMEOUT = 5.0  # seconds for removing the features that it does not need
# With more features than _MAX_DIRECT_FEATURES, a small linear program on the likeliest few runs
# first. Whitening makes a dense copy, so it needs a design that is small or dense already.
# No benchmark is recorded as the source of these sizes.
_MAX_DIRECT_FEATURES, _N_LIKELIEST_FEATURES = 100, 30
_MAX_WHITENED_ENTRIES = 1e7


def find_unconstrained_coefficients(problem: Problem) -> Mask | None:
    """Return a mask, shaped like theta, of the coefficients that no penalty or bound keeps finite.

    Return None if separation cannot occur.
    """
    if not problem.loss.can_separate:
        return None
    penalty, design = problem.penalty, problem.design
    is_free = (penalty.ridge == 0) & (penalty.lasso == 0) & (design.scale > 0)
    is_free &= np.isinf(penalty.lower) | np.isinf(penalty.upper)
    shape = problem.n_outputs, design.n_columns
    return np.broadcast_to(is_free, shape) if is_free[..., 1:].any() else None


def find_separating_features(
    problem: Problem, iterate: Iterate, minimal: bool = True
) -> Indices | None:
    """Return features whose coefficients can diverge, or None if a minimizer exists.

    `iterate` is the solution for one target or a classifier. With `minimal`, no feature can be left
    out, unless the search for such a set times out. Raises SeparationCheckInconclusive.
    """
    is_free = find_unconstrained_coefficients(problem)
    is_cumulative = is_free is not None and problem.loss.link_function.is_cumulative
    if is_cumulative and (stacked := stack_binary_problems(problem)):
        start = stacked.evaluate(stacked.null_model.theta)
        found = find_separating_features(stacked, start, minimal)
        return None if found is None else found[found < problem.design.n_columns - 1]
    if is_free is not None and problem.is_partitioned:
        return _search_candidate_directions(problem, iterate, is_free)
    if is_free is None or _certify_minimum(problem, iterate, np.asarray(is_free.any(axis=0))):
        return None
    theta = np.nan_to_num(iterate.theta, posinf=0.0, neginf=0.0)
    cone = RecessionCone(problem, is_free, theta)
    features = np.flatnonzero(is_free[:, 1:].any(axis=0)) + 1
    magnitudes = np.abs(theta).max(axis=0)[features]
    features = features[np.lexsort([-magnitudes, ~cone.is_one_sided[features]])]
    if not cone.is_strictly_separating(theta):
        deadline, likeliest = time.monotonic() + _DECISION_TIMEOUT, features[:_N_LIKELIEST_FEATURES]
        if len(features) > _MAX_DIRECT_FEATURES and cone.can_separate_with(likeliest, deadline):
            features = likeliest
        elif not cone.can_separate_with(features, deadline):
            return None
    return (_minimize_features(cone, features) if minimal else features) - 1


def _search_candidate_directions(
    problem: Problem, iterate: Iterate, is_free: Mask
) -> Indices | None:
    """Without the rows in memory for a linear program, try the directions that the fit suggests."""
    if problem.n_parameters > MAX_HESSIAN_PARAMETERS:
        raise SeparationCheckInconclusive
    hessian = problem.regularize_hessian(problem.compute_hessian(iterate))
    hessian += np.diag(1e100 * ~is_free.ravel())
    step = -Cholesky(hessian).solve(iterate.gradient * is_free) * is_free
    if _is_short_step(problem, step):
        return None
    for direction in (iterate.theta * is_free, step, step * (abs(step) > 1e-3 * abs(step).max())):

        def compute_extremes(partition: Problem, direction: Floats = direction) -> Floats:
            margins = compute_margins(partition, partition.design.multiply(direction))
            return np.array([-margins.min(), margins.max()])

        extremes = problem.sum_over_partitions(compute_extremes, lambda a, b: np.maximum(a, b))
        max_violation, max_margin = extremes
        if max_violation < 1e-6 * max_margin:
            magnitudes = np.abs(direction[:, 1:]).max(axis=0)
            return np.flatnonzero(magnitudes > 1e-3 * magnitudes.max())
    raise SeparationCheckInconclusive


def _certify_minimum(problem: Problem, iterate: Iterate, is_free: Mask) -> bool:
    """Return whether a Newton step on the free columns proves that a minimizer exists.

    After the step, the rows' linearized residuals sum to a gradient of 0. If no score changes much,
    no residual changes sign, and then no direction can lower every row's loss.
    """
    design = problem.design
    if is_free.sum() >= design.n_rows:
        return False
    is_all_free = (is_free == (design.scale > 0)).all()
    if is_all_free and (is_short := _check_newton_step(problem, iterate)) is not None:
        return is_short
    subproblem = problem.with_offset(problem.predict_raw(iterate.theta))
    if not is_all_free:
        subproblem = subproblem.take_columns(np.union1d(0, np.flatnonzero(is_free)))
    is_short = _check_newton_step(subproblem)
    n_entries = design.n_rows * subproblem.design.n_columns
    if is_short is None and n_entries <= max(_MAX_WHITENED_ENTRIES, design.n_entries * 2):
        is_short = _check_newton_step(whiten_features(_remove_penalty(subproblem)).problem)
    return bool(is_short)


def _remove_penalty(problem: Problem) -> Problem:
    return problem.with_penalty(PenaltyArrays.from_ridge(np.zeros(problem.design.n_columns)))


def _check_newton_step(problem: Problem, iterate: Iterate | None = None) -> bool | None:
    """Return whether the unpenalized Newton step from `iterate`, or else from 0, is short.

    Return None if some direction has so little curvature that rounding could hide the step.
    """
    problem = _remove_penalty(problem)
    iterate = iterate or problem.evaluate(np.zeros((problem.n_outputs, problem.design.n_columns)))
    if problem.n_parameters > MAX_HESSIAN_PARAMETERS:
        return _check_newton_cg_step(problem, iterate)
    hessian = problem.regularize_hessian(problem.compute_hessian(iterate))
    diagonal = hessian.diagonal()[np.tile(problem.design.scale > 0, problem.n_outputs)]
    if not (np.isfinite(hessian).all() and diagonal.min() > 1e-100):
        return False
    cholesky = Cholesky(hessian)
    if cholesky.rcond * diagonal.min() < 1e-9 * diagonal.max():
        return None
    return _is_short_step(problem, cholesky.solve(iterate.gradient))


def _check_newton_cg_step(problem: Problem, iterate: Iterate) -> bool:
    """Solve by conjugate gradients, to a residual far below any one row's part of the gradient."""
    from scipy.sparse.linalg import LinearOperator, cg

    def multiply_hessian(direction: Floats) -> Floats:
        return problem.multiply_hessian(iterate, direction.reshape(iterate.theta.shape)).ravel()

    tolerance = 0.01 * iterate.sample_hessians.min() / problem.design.weight_sum
    if not tolerance > 1e-18:
        return False
    hessian = LinearOperator((problem.n_parameters,) * 2, multiply_hessian, dtype=float)
    step, status = cg(hessian, iterate.gradient.ravel(), rtol=0, atol=tolerance, maxiter=500)
    return status == 0 and _is_short_step(problem, step.reshape(iterate.theta.shape))


def _is_short_step(problem: Problem, step: Floats) -> bool:
    change = problem.sum_over_partitions(lambda rows: np.abs(rows.design.multiply(step)).max(), max)
    return bool(change < problem.loss.max_certifying_step)


def _minimize_features(cone: RecessionCone, features: Indices) -> Indices:
    """Take a short prefix of `features` that separates, then drop each one that is not needed."""
    deadline = time.monotonic() + _MINIMIZATION_TIMEOUT
    can_separate = partial(cone.can_separate_with, deadline=deadline)
    with suppress(SeparationCheckInconclusive):
        lengths = 2 ** np.arange((len(features) - 1).bit_length())
        features = next((features[:n] for n in lengths if can_separate(features[:n])), features)
        for feature in features[::-1]:
            if len(features) > 1 and can_separate(others := features[features != feature]):
                features = others
    return features
