"""Firth's logistic regression: the likelihood times Jeffreys' prior, whose maximum is finite."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Floats
from lineal.exceptions import InputError, format_parameter
from lineal.objective import Problem
from lineal.objective.factorizations import RankRevealingQR
from lineal.solvers.dispatch import solve_smooth
from lineal.solvers.result import SolverResult, Status, StoppingCriteria

MAX_FEATURES = 2000
# Up to this size the whitened design is cached: memory against a matrix product in each pass.
# No benchmark exercises it.
_CACHE_MAX_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class FirthIterate:
    coef: Floats  # of the whitened columns
    value: float
    gradient: Floats
    inverse_cholesky_factor: Floats  # R, where R R' is the inverse of the Fisher information


class FirthObjective:
    """The summed loss minus half the log-determinant of the information, on whitened columns.

    The row weights are rescaled to add up to `weight_sum`, the effective number of rows.
    """

    def __init__(self, problem: Problem, weight_sum: float) -> None:
        self.design = design = problem.design
        qr = RankRevealingQR(design, np.zeros(design.n_columns), problem.penalty.min_norm_weights)
        self.basis = qr.compute_inverse_factor()
        self.weight, self.y = design.row_weights * (weight_sum / design.weight_sum), problem.y[:, 0]
        self.offset = np.zeros(design.n_rows) if problem.offset is None else problem.offset[:, 0]
        self.cached_rows = None
        if design.n_rows * design.n_columns <= _CACHE_MAX_ENTRIES:
            self.cached_rows = design.copy_rows(np.arange(design.n_rows), dense=True) @ self.basis

    def whiten(self, theta: Floats) -> Floats:
        """Return the coefficients of the whitened columns that give the same predictions."""
        design = self.design
        moments = design.multiply_transposed(design.multiply(theta) * design.row_weights[:, None])
        return np.asarray(moments[0] @ self.basis / design.weight_sum)

    def _iter_blocks(self, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
        if self.cached_rows is not None:
            yield slice(start, stop), self.cached_rows[start:stop]
            return
        for block in self.design.iter_blocks(np.arange(start, stop)):
            yield slice(start, start + len(block)), block @ self.basis
            start += len(block)

    def evaluate(self, coef: Floats) -> FirthIterate:
        """Evaluate at `coef`. The value is infinite if the information is singular there."""
        n_rows, work = self.design.n_rows, self.design.n_rows * self.basis.size / 10
        margin, hessians, weight = np.empty(n_rows), np.empty(n_rows), self.weight

        def sum_information(start: int, stop: int) -> Floats:
            total = np.zeros((len(coef), len(coef)))
            for rows, block in self._iter_blocks(start, stop):
                margin[rows] = self.y[rows] * (block @ coef + self.offset[rows])
                hessians[rows] = weight[rows] * expit(margin[rows]) * expit(-margin[rows])
                scaled = block * np.sqrt(hessians[rows, None])
                total += scaled.T @ scaled
            return total

        first, *others = parallel_for(sum_information, n_rows, work)
        factor, is_singular = lapack.dpotrf(sum(others, first), lower=True)
        if is_singular:
            return FirthIterate(coef, np.inf, coef, factor)
        inverse_factor = lapack.dtrtri(factor, lower=True)[0].T

        def sum_gradient(start: int, stop: int) -> Floats:
            total = np.zeros(len(coef))
            for rows, block in self._iter_blocks(start, stop):
                whitened, error = block @ inverse_factor, expit(-margin[rows])
                leverage = hessians[rows] * np.einsum("ij,ij->i", whitened, whitened)
                total -= self.y[rows] * (weight[rows] * error + leverage * (error - 0.5)) @ block
            return total

        value = weight @ np.logaddexp(0.0, -margin) - np.log(factor.diagonal()).sum()
        first, *others = parallel_for(sum_gradient, n_rows, work)
        return FirthIterate(coef, float(value), sum(others, first), inverse_factor)

    def minimize(
        self, iterate: FirthIterate, tol: float, max_iter: int, constraint: Floats | None = None
    ) -> tuple[FirthIterate, float, list[float]]:
        """Run BFGS from the inverse information until the decrement is at most `tol`.

        `constraint` · coef stays fixed. Returns the last iterate, its decrement and the history.
        """
        history, inverse = [iterate.value], None
        while True:
            gradient, factor = iterate.gradient, iterate.inverse_cholesky_factor
            covariance = factor @ factor.T
            if constraint is not None:
                direction = covariance @ constraint
                covariance -= np.outer(direction, direction) / (constraint @ direction)
            inverse = covariance if inverse is None else inverse
            decrement = float(gradient @ covariance @ gradient)
            if decrement <= tol or len(history) > max_iter:
                return iterate, decrement, history
            step = -inverse @ gradient
            step /= max(1.0, float(np.linalg.norm(step)) / 3)  # the RMS change in log odds is <= 3
            noise = 1e-13 * (1 + abs(iterate.value))
            for _ in range(40):
                trial = self.evaluate(iterate.coef + step)
                if trial.value <= iterate.value + 1e-4 * (gradient @ step) + noise:
                    break
                step /= 2
            else:
                return iterate, decrement, history
            change = trial.gradient - gradient
            if (curvature := change @ step) > 0 and decrement < 1:
                product = inverse @ change
                update = np.outer(step, (1 + change @ product / curvature) / 2 * step - product)
                update /= curvature
                inverse = inverse + update + update.T
            else:
                inverse = None
            iterate = trial
            history.append(iterate.value)


def solve_firth(problem: Problem, weight_sum: float, stopping: StoppingCriteria) -> SolverResult:
    """Minimize `FirthObjective` by BFGS.

    Requires the binary logistic loss, no penalty, rows in memory and at most `MAX_FEATURES`
    features. Stops when the decrement reaches rounding error; `tol` decides only the status.
    """
    design = problem.design
    if design.n_columns > MAX_FEATURES + 1:
        raise InputError(
            f"{format_parameter('firth', True)} takes at most {MAX_FEATURES} features, but there "
            f"are {design.n_columns - 1}. Omit it, and use {format_parameter('alpha', 'auto')}."
        )
    if not design.scale.any():
        return solve_smooth(problem, None, stopping)
    objective, theta, tol = FirthObjective(problem, weight_sum), problem.null_model.theta, 1e-20
    if objective.cached_rows is None:  # with many rows, a weak ridge gives a close warm start
        penalty = replace(problem.penalty, ridge=(np.arange(design.n_columns) > 0) / weight_sum)
        theta = solve_smooth(problem.with_penalty(penalty), None, StoppingCriteria()).theta
        tol = 1e-14
    start = objective.evaluate(objective.whiten(theta))
    if not np.isfinite(start.value):
        raise InputError("The offset or weights leave some features with no information to fit.")
    tol, max_iter = max(tol, 1e-27 * weight_sum), stopping.get_max_iter(300)
    optimum, decrement, values = objective.minimize(start, tol, max_iter)
    theta, status = (objective.basis @ optimum.coef)[None], Status.CONVERGED
    iterate, rounding_error = problem.evaluate(theta), weight_sum * problem.rounding_error
    if decrement > stopping.tol * min(1.0, weight_sum * iterate.loss) + rounding_error:
        status = Status.MAX_ITER if stopping.max_iter else Status.STALLED
    # The prior's constant is arbitrary: this one makes the last value the mean loss.
    history = [iterate.loss + (value - optimum.value) / weight_sum for value in values]
    return SolverResult(theta, "firth", status, max(decrement, 0.0) / weight_sum, history, iterate)
