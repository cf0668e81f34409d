"""Best subset selection by forward steps, hard thresholding and swaps."""

from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats, Indices, Mask
from lineal.objective import Problem
from lineal.objective.factorizations import Cholesky
from lineal.solvers.dispatch import solve_convex_problem
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.result import SolverResult


class _SupportModel:
    """A quadratic model at a fit on `support`, which predicts the gain from changing columns."""

    def __init__(self, problem: Problem, support: Indices, result: SolverResult) -> None:
        design, ridge = problem.design, problem.penalty.ridge
        self.support, self.theta = support, result.theta
        null_hessian = problem.null_model.mean_hessian
        if result.dual is None:
            iterate = problem.evaluate(self.theta)
            gradient = iterate.gradient
            hessians = problem.compute_sample_hessian_diagonals(iterate).mean(axis=1)
        else:
            gradient = problem.compute_subgradient(result.dual)
            hessians = null_hessian * design.row_weights
        hessians = (hessians + 1e-9 * null_hessian * design.row_weights) / design.weight_sum
        self.gradient = problem.penalty.compute_kkt_violation(self.theta, gradient)
        directions = np.zeros((len(support), design.n_columns))
        directions[np.arange(len(support)), support] = 1.0
        cross = design.multiply_hessian(directions, np.repeat(hessians[:, None], len(support), 1))
        damping = (ridge + (design.scale == 0) + 1e-12 * hessians.sum())[support]
        inverse = Cholesky(cross[:, support] + np.diag(damping)).solve(np.eye(len(support)))
        self.coupling, self.inverse_diagonal = inverse @ cross, inverse.diagonal()[:, None]
        self.diagonal = design.compute_moments(hessians)[1] + ridge + 1e-300
        schur_diagonal = self.diagonal - np.einsum("ij,ij->j", cross, self.coupling)
        self.schur_diagonal = np.maximum(schur_diagonal, 1e-10 * self.diagonal)

    def predict_addition_gains(self) -> Floats:
        return np.asarray((self.gradient**2).sum(axis=0) / (2 * self.schur_diagonal))

    def predict_swap_gains(self) -> Floats:
        """Entry (i, j) is the gain from replacing the support's column i by column j."""
        theta, inverse = self.theta[:, self.support, None], self.inverse_diagonal
        squares = np.zeros(self.coupling.shape)
        for gradient, coef in zip(self.gradient, theta, strict=True):
            squares += (gradient - self.coupling * coef / inverse) ** 2
        hessian = self.schur_diagonal + self.coupling**2 / inverse
        return np.asarray((squares / hessian - (theta**2).sum(axis=0) / inverse) / 2)

    def compute_thresholding_scores(self) -> Floats:
        """Return each column's contribution after a gradient step."""
        theta = self.theta - self.gradient / self.diagonal
        return np.asarray((theta**2).sum(axis=0) * self.diagonal)


def _find_largest(values: Floats, mask: Mask, count: int) -> Indices:
    candidates = np.flatnonzero(mask)
    return candidates[np.argsort(-values.ravel()[candidates], kind="stable")[:count]]


def solve_best_subset(
    spec: FitSpec, problem: Problem, k: int, start: SolverResult | None
) -> tuple[Problem, SolverResult]:
    """Minimize mean loss + ridge over at most `k` penalized features; the others are always in.

    Requires rows in memory. Stops at a local optimum, where no proposed swap lowers the objective.
    Also returns `problem` with a ridge added on the unselected features.
    """
    design, penalty, n_columns = problem.design, problem.penalty, problem.design.n_columns
    is_penalized = np.append(False, spec.penalty_spec.weights > 0)
    is_candidate = is_penalized & (design.scale > 0)
    forced = np.append(0, np.flatnonzero(~is_penalized & (design.scale > 0)))
    k = min(k, int(is_candidate.sum()))

    def fit_subset(selected: Indices) -> tuple[Indices, SolverResult]:
        support = np.unique(np.append(forced, selected))
        if len(support) > 1:
            subproblem = problem.take_columns(support)
        else:
            no_penalty = penalty.take_columns(np.zeros(2, np.intp))
            subproblem = problem.copy_with(design=design.drop_all_features(), penalty=no_penalty)
        result = solve_convex_problem(subproblem, None, spec.stopping, str(spec.solver))
        theta = np.zeros((problem.n_outputs, n_columns))
        theta[:, support] = result.theta[:, : len(support)]
        return support, result.with_theta(theta)

    norms = np.zeros(n_columns) if start is None else (start.theta**2).sum(axis=0)
    support, best = fit_subset(_find_largest(norms, is_candidate & (norms > 0), k))
    history = [best.objective]
    while k > 0:
        in_support = np.isin(np.arange(n_columns), support)
        selected, is_unselected = support[is_candidate[support]], is_candidate & ~in_support
        if not is_unselected.any():
            break
        model = _SupportModel(problem, support, best)
        if len(selected) < k:
            count = min(k - len(selected), 1 + len(selected) // 10)
            added = _find_largest(model.predict_addition_gains(), is_unselected, count)
            support, best = fit_subset(np.append(selected, added))
        else:
            trials = [_find_largest(model.compute_thresholding_scores(), is_candidate, k)]
            n_swaps = 1 if problem.loss.is_quadratic and not penalty.has_bounds else 6
            can_swap = is_candidate[support, None] & is_unselected
            for swap in _find_largest(model.predict_swap_gains(), can_swap, n_swaps):
                removed, added = divmod(swap, n_columns)
                trials.append(np.append(selected[selected != support[removed]], added))
            threshold = history[-1] * (1 - 1e-9) - problem.rounding_error
            fits = (fit_subset(trial) for trial in trials if set(trial) != set(selected))
            if not (better := next((fit for fit in fits if fit[1].objective < threshold), None)):
                break
            support, best = better
        history.append(best.objective)
    ridge = penalty.ridge + (is_penalized & ~best.theta.any(axis=0))
    result = replace(best, history=history, solver=f"subset search, {best.solver}")
    return problem.with_penalty(replace(penalty, ridge=ridge)), result
