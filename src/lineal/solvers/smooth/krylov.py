"""Matrix-free least squares by conjugate gradients or LSMR."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, lsmr

from lineal._utils.types import Floats
from lineal.objective import Problem
from lineal.objective.duality_gap import compute_ridge_gap
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

_MAX_CONDITION_NUMBER = 1e14  # assumed of the normal equations, where no ridge bounds it


def solve_krylov(problem: Problem, stopping: StoppingCriteria, method: str) -> SolverResult:
    """Minimize squared loss + ridge. Iterates stay in the row space, so the norm is minimal.

    Requires one output and rows in memory. Stops when the duality gap or the gradient norm is
    within `tol`, or after three rounds of iterative refinement.
    """
    design, penalty = problem.design, problem.penalty
    n_rows, n_columns = design.n_rows, design.n_columns
    sqrt_weight = np.sqrt(design.row_weights / design.weight_sum)
    norms = np.sqrt(1 + penalty.ridge) if penalty.has_ridge else penalty.min_norm_weights
    scale = np.append(0.0, ((design.scale > 0) / np.where(norms > 0, norms, 1.0))[1:])
    scale /= max(scale.max(), 1e-300)
    scale[0], sqrt_ridge = design.scale[0], np.sqrt(penalty.ridge)
    mean = np.append(0.0, design.mean[1:]) * design.scale[0]

    def to_theta(x: Floats) -> Floats:
        theta: Floats = x.ravel() * scale
        theta[0] -= theta @ mean
        return theta[None]

    def multiply(x: Floats) -> Floats:
        theta = to_theta(x)
        return np.append(sqrt_weight * design.multiply(theta)[:, 0], sqrt_ridge * theta[0])

    def multiply_transposed(vector: Floats) -> Floats:
        data_rows, ridge_rows = vector.ravel()[:n_rows], vector.ravel()[n_rows:]
        product = design.multiply_transposed((sqrt_weight * data_rows)[:, None])[0]
        return np.asarray((product - product[0] * mean + sqrt_ridge * ridge_rows) * scale)

    A = LinearOperator((n_rows + n_columns, n_columns), multiply, multiply_transposed, dtype=float)
    iterate = problem.evaluate(problem.null_model.theta)
    max_iter = stopping.get_max_iter(min(20 * min(n_rows, n_columns) + 20, 20_000))
    tol = 1e-14 if stopping.to_machine_precision else 0.01 * stopping.tol
    history, gap = [problem.compute_objective(iterate)], np.inf
    for _ in range(1 if stopping.max_iter else 4):
        theta = iterate.theta
        residual = (problem.y - problem.predict_raw(theta))[:, 0]
        rhs = np.append(sqrt_weight * residual, -sqrt_ridge * theta[0])
        if method == "lsmr":
            x = lsmr(A, rhs, atol=tol, btol=tol, conlim=1e14, maxiter=max_iter)[0]
        else:
            x = cg(A.T @ A, multiply_transposed(rhs), rtol=max(tol, 1e-13), maxiter=max_iter)[0]
        iterate = problem.evaluate(theta + to_theta(x))
        history.append(problem.compute_objective(iterate))
        gradient = problem.compute_smooth_gradient(iterate)
        gradient_bound = _MAX_CONDITION_NUMBER * float(np.vdot(gradient, gradient))
        gap = min(history[-1], compute_ridge_gap(problem, iterate, gradient), gradient_bound)
        if gap <= stopping.compute_gap_tolerance(problem, history[-1]):
            break
    # The history counts rounds, and one round uses up the user's max_iter.
    in_rounds = StoppingCriteria(stopping.tol, 1 if stopping.max_iter else None)
    return make_result(method, problem, in_rounds, iterate, gap, history)
