"""The stopping criteria that every solver takes, and the record that every solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from lineal._utils.types import Floats
from lineal.objective import Iterate, Problem


class Status(StrEnum):
    CONVERGED = "converged"
    MAX_ITER = "max_iter"  # the user's limit; reaching a solver's default limit is STALLED
    STALLED = "stalled"
    DIVERGED = "diverged"
    EARLY_STOPPED = "early_stopped"


@dataclass(frozen=True)
class StoppingCriteria:
    """`tol` bounds (F - F*) / F. With `to_machine_precision`, solvers continue past it."""

    tol: float = 1e-6
    max_iter: int | None = None
    to_machine_precision: bool = False
    # Hessian-free solvers may also stop at this fraction of the ridge term. Its square root bounds
    # the relative error of the coefficients, in the penalty's norm.
    ridge_tol: float = 0.0

    def relax_by_ridge(self, iterate: Iterate, objective: float) -> StoppingCriteria:
        """Return criteria whose `tol` includes what `ridge_tol` allows at `iterate`."""
        tol = self.ridge_tol * (objective - iterate.loss) / (objective + 1e-300)
        return replace(self, tol=tol) if tol > self.tol else self

    def get_max_iter(self, default: int) -> int:
        return self.max_iter or default

    def compute_gap_tolerance(self, problem: Problem, objective: float) -> float:
        """Return the largest gap that counts as converged."""
        return self.tol * objective + problem.rounding_error

    def compute_target_gap(self, problem: Problem, objective: float) -> float:
        """Return the gap at which a solver stops iterating."""
        tol = min(self.tol, 1e-13) if self.to_machine_precision else self.tol
        return tol * objective + problem.rounding_error


@dataclass(frozen=True)
class SolverResult:
    theta: Floats  # (n_outputs, n_columns), on the standardized design
    solver: str
    status: Status
    gap: float  # an upper bound on F - F*
    history: list[float]  # the objective at the start and after each iteration
    iterate: Iterate | None = None  # the loss evaluated at theta, which saves a warm start a pass
    dual: Floats | None = None  # each row's dual variable, for a nonsmooth loss
    coef: Floats | None = None  # on the original scale, where that is more accurate than theta
    validation_losses: list[float] = field(default_factory=list)

    @property
    def objective(self) -> float:
        return self.history[-1]

    @property
    def n_iter(self) -> int:
        return max(1, len(self.history) - 1)

    def prepend_history(self, earlier: SolverResult) -> SolverResult:
        """Include the iterations of the `earlier` fit that this one continued."""
        return replace(self, history=earlier.history[:-1] + self.history)

    def with_theta(self, theta: Floats) -> SolverResult:
        """Return the result in other coordinates, without the fields that depend on them."""
        return replace(self, theta=theta, iterate=None, coef=None)

    def take_output(self, output: int) -> SolverResult:
        dual = None if self.dual is None else self.dual[:, [output]]
        return replace(self.with_theta(self.theta[[output]]), dual=dual)


def make_result(
    solver: str,
    problem: Problem,
    stopping: StoppingCriteria,
    iterate: Iterate,
    gap: float,
    history: list[float],
) -> SolverResult:
    """Return the result of a solver that stopped at `iterate`. Only `gap` decides convergence."""
    status = Status.STALLED
    if gap <= stopping.compute_gap_tolerance(problem, history[-1]):
        status = Status.CONVERGED
    elif stopping.max_iter is not None and len(history) > stopping.max_iter:
        status = Status.MAX_ITER
    return SolverResult(iterate.theta, solver, status, gap, history, iterate)


def make_warm_start(theta: Floats, iterate: Iterate | None = None) -> SolverResult:
    """Wrap coefficients that no solver produced, for use as a solver's `start`."""
    return SolverResult(theta, "", Status.STALLED, np.inf, [], iterate)


def stack_results(results: list[SolverResult]) -> SolverResult:
    """Combine the fits of separate outputs. The status is that of the first unconverged one."""
    if len(results) == 1:
        return results[0]
    worst = max(results, key=lambda result: result.status is not Status.CONVERGED)
    iterations = range(max(len(result.history) for result in results))
    history = [sum(r.history[min(i, len(r.history) - 1)] for r in results) for i in iterations]
    duals = [result.dual for result in results if result.dual is not None]
    stacked = worst.with_theta(np.vstack([result.theta for result in results]))
    gap = sum(result.gap for result in results)
    return replace(stacked, gap=gap, history=history, dual=np.hstack(duals) if duals else None)
