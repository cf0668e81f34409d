"""Least squares and ridge regression in closed form, with iterative refinement."""

from dataclasses import replace

import numpy as np

from lineal.objective import Problem
from lineal.objective.factorizations import MIN_RCOND, Cholesky, RankRevealingQR
from lineal.objective.objective import EPS
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

# Double-double residuals give the exact solution for the stored numbers, at the cost of slow
# passes. They are used for small unpenalized problems, and where float64 loses too many digits.
# [benchmarks/everyday.py: small ols; benchmarks/inference.py: the NIST problems]
_DOUBLE_DOUBLE_MAX_ENTRIES = 500_000
_DOUBLE_DOUBLE_MAX_RCOND = 1e-7


def solve_least_squares(
    problem: Problem, stopping: StoppingCriteria, use_qr: bool = False
) -> SolverResult:
    """Minimize squared loss + ridge for all outputs with one Cholesky or QR factorization.

    Requires a Hessian that fits in memory; QR is also used if that is ill-conditioned. Stops after
    one refinement step or, where accuracy needs more, once the Newton decrement stops falling.
    """
    design, penalty, theta = problem.design, problem.penalty, problem.null_model.theta
    factor: Cholesky | RankRevealingQR
    rcond = 0.0
    if problem.is_partitioned:
        problem.evaluate(theta)  # the same pass computes the covariance
    if not use_qr:
        factor = Cholesky(problem.regularize_hessian(design.covariance))
        rcond = factor.rcond
    if rcond < MIN_RCOND:
        factor = RankRevealingQR(design, penalty.ridge, penalty.min_norm_weights)
    n_entries = design.n_rows * problem.n_parameters
    is_small_ols = n_entries <= _DOUBLE_DOUBLE_MAX_ENTRIES and not penalty.has_ridge
    use_double_double = refines_fully = is_small_ols or rcond < _DOUBLE_DOUBLE_MAX_RCOND
    if problem.is_partitioned and not is_small_ols:  # passes are slow; after QR a step needs none
        use_double_double, refines_fully = False, rcond < MIN_RCOND
    coef, history, gap = design.to_coefficients(theta), [], np.inf
    for iteration in range(12):
        if use_double_double:
            iterate = problem.evaluate_double_double(coef)
        else:
            iterate = problem.evaluate(theta)
        history.append(problem.compute_objective(iterate))
        gradient = problem.compute_smooth_gradient(iterate)
        step = -factor.solve(gradient)
        previous_gap, gap = gap, -float(np.vdot(gradient, step))
        theta, coef = iterate.theta + step, coef + design.to_coefficients(step)
        if iteration and (not refines_fully or (iteration > 1 and gap >= 0.01 * previous_gap)):
            break
    name = "cholesky" if rcond >= MIN_RCOND else "qr"
    # Rounding the coefficients to float64 leaves a gap that no solver can close.
    gap -= (2 * EPS * np.abs(coef / np.where(design.scale > 0, design.scale, 1.0)).sum()) ** 2
    result = make_result(name, problem, stopping, iterate, max(gap, 0.0), history)
    return replace(result, theta=theta, coef=coef if use_double_double else None, iterate=None)
