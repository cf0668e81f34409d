"""Mehrotra's predictor-corrector method, for a piecewise linear loss with ridge, L1 and bounds.

An L1 term is one more piecewise linear row, on a single coefficient. So is a bound, as an exact
penalty. Each row's dual variable is lower + u * width, with u in (0, 1) and v = 1 - u. The slack
variables `above` and `below` are the positive and negative parts of its residual. For a Moreau
envelope such as the Huber loss, they split what exceeds the envelope's width times the dual.
"""

from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats
from lineal.objective import Problem
from lineal.objective.duality_gap import compute_linear_gap
from lineal.objective.factorizations import MIN_RCOND, Cholesky
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result
from lineal.solvers.smooth.newton import IllConditionedError


class _ConstraintMatrix:
    """The data's rows, then the penalty's, each with a target and an interval for its dual."""

    def __init__(self, problem: Problem) -> None:
        design, penalty, y = problem.design, problem.penalty, problem.y[:, 0]
        self.design, self.n_rows = design, design.n_rows
        lasso, weight = penalty.lasso.ravel(), design.row_weights / design.weight_sum
        l1 = np.flatnonzero(lasso)
        lower, upper = (np.flatnonzero(np.isfinite(b)) for b in (penalty.lower, penalty.upper))
        min_magnitude = np.abs(penalty.clip(np.zeros(design.n_columns)))
        min_dual, max_dual = problem.loss.get_dual_bounds(y)
        self.envelope_width = problem.loss.envelope_width
        self.dual_scale = float(max_dual.max()) if self.envelope_width else 1.0
        max_gradient = self.dual_scale * (1 + np.abs(design.mean))
        slope = 10 * (max_gradient + lasso + penalty.ridge * min_magnitude)  # of a bound
        self.columns = np.concatenate([l1, lower, upper])
        target = problem.y_minus_offset[:, 0]
        self.y = np.r_[target, np.zeros(len(l1)), penalty.lower[lower], penalty.upper[upper]]
        self.lower = np.r_[weight * min_dual, -lasso[l1], np.zeros(len(lower)), -slope[upper]]
        loss_width = weight * (max_dual - min_dual)
        self.width = np.r_[loss_width, 2 * lasso[l1], slope[lower], slope[upper]]
        # The residual that the envelope's parabola absorbs is shift_at_lower + u * shift_slope.
        self.shift_at_lower, self.shift_slope = np.zeros((2, len(self.y)))
        self.shift_at_lower[: self.n_rows] = self.envelope_width * min_dual
        self.shift_slope[: self.n_rows] = self.envelope_width * (max_dual - min_dual)

    def compute_shift(self, u: Floats) -> Floats | float:
        return self.shift_at_lower + u * self.shift_slope if self.envelope_width else 0.0

    def multiply(self, theta: Floats) -> Floats:
        return np.append(self.design.multiply(theta[None]), theta[self.columns])

    def _sum_penalty_rows(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.columns, values[self.n_rows :], self.design.n_columns))

    def multiply_transposed(self, values: Floats) -> Floats:
        product: Floats = self.design.multiply_transposed(values[: self.n_rows, None])[0]
        return product + self._sum_penalty_rows(values)

    def compute_gram(self, weights: Floats) -> Floats:
        gram = self.design.compute_gram(np.sqrt(weights[: self.n_rows, None]))
        return gram + np.diag(self._sum_penalty_rows(weights))


def _compute_max_step(*pairs: tuple[Floats, Floats]) -> float:
    """Return the largest step length, up to 1, that keeps every (value, change) positive."""
    return 1 / max(1.0, *(-float((change / value).min()) for value, change in pairs))


@np.errstate(all="ignore")  # on separable rows the loss reaches exactly 0
def solve_interior_point(
    problem: Problem, stopping: StoppingCriteria, check_conditioning: bool = False
) -> SolverResult:
    """Minimize a piecewise linear loss, or its Moreau envelope, + penalty.

    Requires one output, no groups, and rows and a Hessian in memory. Stops when the duality gap is
    a hundredth of the target, or has not improved in four iterations. `check_conditioning` is as in
    `solve_newton`.
    """
    A, ridge, null = _ConstraintMatrix(problem), problem.penalty.ridge, problem.null_model
    theta, width_sum = null.theta[0].copy(), A.width.sum()
    scale = 0.25 * A.dual_scale / null.mean_hessian
    u = np.clip(-A.lower / np.maximum(A.width, 1e-300), 0.1, 0.9)
    v, residual = 1 - u, A.y - A.multiply(theta)
    above, below = np.maximum(residual, 0) + scale, np.maximum(-residual, 0) + scale
    unweighted = np.flatnonzero(A.width == 0)  # a fold's validation rows must not shorten steps
    history, best, n_iter_no_change, max_iter = [null.loss], None, 0, stopping.get_max_iter(200)
    dual, excess = A.lower + u * A.width, residual - A.compute_shift(u)
    for iteration in range(max_iter):
        barrier_hessian = above / v + below / u + A.shift_slope
        weights = A.width / barrier_hessian
        gram = A.compute_gram(weights)
        factor = Cholesky(problem.regularize_hessian(gram))
        if check_conditioning and iteration == 0 and factor.rcond < MIN_RCOND:
            raise IllConditionedError
        mu = A.width @ (above * v + below * u) / (2 * width_sum)
        target_above = target_below = 0.0  # of the complementarity products above * v, below * u
        for is_corrector in (False, True):
            rhs = excess - target_above / v + target_below / u
            d_theta = factor.solve(A.multiply_transposed(dual + weights * rhs) - ridge * theta)
            d_prediction = A.multiply(d_theta)
            du = (rhs - d_prediction) / barrier_hessian
            d_above = (target_above + above * du) / v - above
            d_below = (target_below - below * du) / u - below
            du[unweighted] = d_above[unweighted] = d_below[unweighted] = 0.0
            dual_step = _compute_max_step((u, du), (v, -du))
            primal_step = _compute_max_step((above, d_above), (below, d_below))
            if problem.penalty.has_ridge or A.envelope_width:
                dual_step = primal_step = min(dual_step, primal_step)
            if not is_corrector:
                products = (above + primal_step * d_above) * (v - dual_step * du)
                products += (below + primal_step * d_below) * (u + dual_step * du)
                centering = mu * (A.width @ products / (2 * width_sum * mu)) ** 3
                target_above, target_below = centering + d_above * du, centering - d_below * du
        dual_step, primal_step = 0.9995 * dual_step, 0.9995 * primal_step
        theta, residual = theta + primal_step * d_theta, residual - primal_step * d_prediction
        above, below = above + primal_step * d_above, below + primal_step * d_below
        u, v = u + dual_step * du, v - dual_step * du

        dual, shift = A.lower + u * A.width, A.compute_shift(u)
        excess = residual - shift
        lagrangian = dual @ (excess + shift / 2) + ridge @ theta**2 / 2
        objective = lagrangian + A.width @ np.where(excess > 0, v * excess, -u * excess)
        history.append(float(objective))
        is_far = objective - lagrangian > 100 * stopping.compute_gap_tolerance(problem, objective)
        if is_far and len(history) <= max_iter:
            continue
        # A penalty row whose dual is inside its interval has a residual of exactly 0.
        snapped, is_active = theta.copy(), ((above + below) < scale * np.minimum(u, v))[A.n_rows :]
        snapped[A.columns[is_active]] = A.y[A.n_rows :][is_active]
        iterate = problem.evaluate(problem.penalty.clip(snapped[None]))
        history[-1] = problem.compute_objective(iterate)
        violation = (ridge * theta - A.multiply_transposed(dual))[None]
        variance = gram.diagonal() / weights[: A.n_rows].sum()  # small if an outlier set the scale
        column_scale = np.sqrt(np.where((variance > 1e-30) & (variance < 1e-8), variance, 1.0))
        kkt_gap = compute_linear_gap(problem, theta[None], violation, objective, 0, column_scale)
        gap, n_iter_no_change = history[-1] - lagrangian + kkt_gap, n_iter_no_change + 1
        if best is None or gap < best.gap:
            gap = max(gap, 0.0)
            best = make_result("interior_point", problem, stopping, iterate, gap, history[:])
            weight = np.maximum(A.design.row_weights / A.design.weight_sum, 1e-300)
            best, n_iter_no_change = replace(best, dual=(dual[: A.n_rows] / weight)[:, None]), 0
        target_gap = 1e-2 * stopping.compute_target_gap(problem, objective) + problem.rounding_error
        if gap <= target_gap or n_iter_no_change > 3 or mu < 1e-20 * scale:
            break
    if best is None:
        iterate = problem.evaluate(problem.penalty.clip(np.nan_to_num(theta[None])))
        return make_result("interior_point", problem, stopping, iterate, np.inf, history)
    return best
