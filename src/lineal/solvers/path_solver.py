"""Solve one fit specification at a sequence of alphas, with warm starts."""

from dataclasses import replace

from lineal._utils.types import Floats
from lineal.losses import Loss
from lineal.objective import Problem
from lineal.objective.duality_gap import compute_ridge_gap
from lineal.objective.reparameterization import Reparameterization, project_to_row_space
from lineal.solvers.dispatch import solve_convex_problem, solve_smooth
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.gradient_params import GD
from lineal.solvers.outer.auxiliary_parameters import refine_auxiliary_parameter
from lineal.solvers.outer.best_subset import solve_best_subset
from lineal.solvers.outer.reweighting import solve_reweighted_l1
from lineal.solvers.proximal.gradient_descent import solve_gradient_descent
from lineal.solvers.result import SolverResult, Status, make_warm_start
from lineal.solvers.selection import select_row_space_method


class PathSolver:
    """The entry point to the solvers. Each fit starts from the nearest earlier one.

    `many_alphas` announces several fits, which justifies a more expensive setup. A wide problem is
    solved in the span of its rows; `basis` then holds that reparameterization.
    """

    def __init__(self, spec: FitSpec, is_penalized: bool = True, many_alphas: bool = False) -> None:
        self.spec, self.problem = spec, spec.problem
        self.basis: Reparameterization | None = None
        if method := select_row_space_method(spec, is_penalized, many_alphas):
            problem, penalty = spec.problem, spec.problem.penalty
            if not is_penalized:  # this ridge defines the minimum-norm solution
                ridge = penalty.min_norm_weights**2
                problem = problem.with_penalty(replace(penalty.scale_by(0), ridge=ridge))
            self.basis = project_to_row_space(problem, method == "svd")
            self.problem = self.basis.problem
        self.solved_problem = self.problem  # the convex problem that the last result solves
        self._results: dict[float, SolverResult] = {}  # by alpha, or by k for a subset search

    def set_warm_start(self, alpha: float, coef: Floats) -> None:
        """Start the fit at `alpha` from `coef`, which is on the original scale."""
        if self.basis is None:
            theta = self.problem.penalty.clip(self.problem.design.to_theta(coef))
            self._store_result(alpha, make_warm_start(theta))

    def find_nearest_result(self, key: float) -> SolverResult | None:
        distance = {other: abs(other - key) / (other + key + 1e-300) for other in self._results}
        return self._results[min(distance, key=distance.__getitem__)] if distance else None

    def solve(self, alpha: float, k: int | None = None) -> SolverResult:
        """Return the fit at `alpha`. `k` overrides the penalty's subset size."""
        spec = self.spec
        if (subset_size := spec.penalty.subset_size) is not None:
            k = int(subset_size if k is None else k)
            problem, start = _scale_penalty(self.problem, alpha), self.find_nearest_result(k)
            self.solved_problem, result = solve_best_subset(spec, problem, k, start)
            return self._store_result(k, result)
        result = self.solve_convex(alpha)
        if spec.penalty.is_concave and alpha > 0:
            self.solved_problem, result = solve_reweighted_l1(spec, self.solved_problem, result)
        if self.basis is None:
            return result
        self.solved_problem = _scale_penalty(spec.problem, alpha)
        result = result.with_theta(self.basis.restore_theta(result.theta))
        if alpha > 0 and result.status is Status.CONVERGED and spec.problem.loss.is_smooth:
            return self._refine_in_original_basis(result)
        return result

    def solve_with_auxiliary_parameter(self, alpha: float, k: int | None = None) -> SolverResult:
        """Like `solve`, and estimate the loss's auxiliary parameter. `spec` gets the final loss."""

        def refit(loss: Loss) -> tuple[Problem, SolverResult]:
            self.spec = replace(self.spec, problem=self.spec.problem.copy_with(loss=loss))
            self.problem = self.problem.copy_with(loss=loss) if self.basis else self.spec.problem
            self._results = {key: replace(fit, iterate=None) for key, fit in self._results.items()}
            return self.spec.problem, self.solve(alpha, k)

        return refine_auxiliary_parameter(self.spec, self.solve(alpha, k), refit)

    def solve_convex(self, alpha: float, solver: str | None = None) -> SolverResult:
        """Return the fit at `alpha` without any outer loop, in the coordinates of `problem`."""
        spec = self.spec
        self.solved_problem = problem = _scale_penalty(self.problem, alpha)
        if isinstance(spec.solver, GD):
            return solve_gradient_descent(spec, problem, spec.solver)
        start = self.find_nearest_result(alpha)
        result = solve_convex_problem(problem, start, spec.stopping, solver or spec.solver)
        return self._store_result(alpha, result)

    def _refine_in_original_basis(self, result: SolverResult) -> SolverResult:
        """Continue by Newton-CG if the kernel matrix's squared condition number cost accuracy."""
        problem, stopping = self.solved_problem, self.spec.stopping
        iterate = problem.evaluate(result.theta)
        gap = compute_ridge_gap(problem, iterate, problem.compute_smooth_gradient(iterate))
        discrepancy = abs(problem.compute_objective(iterate) - result.objective)
        if min(gap, discrepancy) > stopping.compute_gap_tolerance(problem, result.objective):
            start = make_warm_start(result.theta, iterate)
            return solve_smooth(problem, start, stopping, "newton_cg").prepend_history(result)
        return result

    def _store_result(self, key: float, result: SolverResult) -> SolverResult:
        if self._results:  # to bound memory, only the latest result keeps its per-row arrays
            last_key = next(reversed(self._results))
            self._results[last_key] = replace(self._results[last_key], iterate=None, dual=None)
        self._results.pop(key, None)
        self._results[key] = result
        return result


def _scale_penalty(problem: Problem, alpha: float) -> Problem:
    return problem.with_penalty(problem.penalty.scale_by(alpha))
