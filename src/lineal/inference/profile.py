"""Profiles of Firth's penalized likelihood, from which intervals at any level are interpolated.

A profile is stored as a term's value against the signed root deviance at that value. The penalized
likelihood need not be concave, so only the range on which that root increases is stored.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from lineal._utils.types import Floats, SparseMatrix
from lineal.model.fit_info import LikelihoodProfile
from lineal.objective import Problem
from lineal.solvers.firth import FirthIterate, FirthObjective

_EXACT_ROOTS = ndtri([0.95, 0.975, 0.995])  # the usual endpoints are solved for, not interpolated
_MAX_ROOT_STEP, _MAX_ROOT = 0.7, 3.3
# Above this estimate of the operations, a fit gets Wald intervals, which are less accurate but cost
# nothing. No benchmark is recorded as its source.
_MAX_PROFILE_COST = 1e8


class _ProfilePoint(NamedTuple):
    """The best fit with one term fixed at some value."""

    iterate: FirthIterate
    root: float  # the square root of its deviance from the optimum
    derivative: float  # d value / d root


def compute_profiles(
    problem: Problem, theta: Floats, weight_sum: float, coef_map: SparseMatrix | None = None
) -> list[LikelihoodProfile | None]:
    """Return a profile for each term, or None where it failed. A large fit gets an empty list.

    With `coef_map`, the terms are its product with the intercept and coefficients.
    """
    design = problem.design
    cost = (design.n_rows + 1000) * design.n_columns * (design.n_columns**2 + 300)
    if cost > _MAX_PROFILE_COST or not design.scale.any():
        return []
    objective = FirthObjective(problem, weight_sum)
    optimum = objective.evaluate(objective.whiten(theta))
    terms = design.to_coefficients(objective.basis.T.copy()).T
    terms = terms if coef_map is None else coef_map @ terms
    with np.errstate(all="ignore"):
        return [_Profiler(objective, optimum, t).run() if t.any() else None for t in terms]


@dataclass(frozen=True)
class _Profiler:
    objective: FirthObjective
    optimum: FirthIterate
    term: Floats  # the term's value is term @ coef

    def run(self) -> LikelihoodProfile | None:
        below = _Profiler(self.objective, self.optimum, -self.term).find_upper_knots()
        above = self.find_upper_knots()
        if not (below and above):
            return None
        try:
            at_zero = self.solve_at(self.optimum, 0.0)
        except ArithmeticError:
            return None
        root_at_zero = min(at_zero.root, self.solve_from_larger(at_zero.iterate, 0.0).root)
        statistic = float(np.copysign(root_at_zero, self.term @ self.optimum.coef))
        roots, values, derivatives = np.vstack([np.array(below[::-1]) * [-1, -1, 1], above]).T
        secant = np.diff(values) / np.diff(roots)
        # Larger derivatives would make the interpolating cubic nonmonotonic.
        limit = 3 * np.minimum(np.r_[secant, np.inf], np.r_[np.inf, secant])
        return LikelihoodProfile(roots, values, np.minimum(derivatives, limit), statistic)

    def compute_direction(self, iterate: FirthIterate) -> Floats:
        """Return the direction that changes the term at the least cost in likelihood."""
        return iterate.inverse_cholesky_factor @ (self.term @ iterate.inverse_cholesky_factor)

    def solve_at(self, iterate: FirthIterate, value: float) -> _ProfilePoint:
        """Find the best fit near `iterate` with the term at `value`, or raise ArithmeticError."""
        objective, term = self.objective, self.term
        for _ in range(40):
            direction = self.compute_direction(iterate)
            step = direction * (value - term @ iterate.coef) / (term @ direction)
            fraction = min(1.0, 5 / (float(np.linalg.norm(step)) + 1e-300))
            iterate = objective.evaluate(iterate.coef + fraction * step)
            if not np.isfinite(iterate.value):
                break
            tolerance = 1e-10 if fraction == 1 else 0.1
            iterate, decrement, _ = objective.minimize(iterate, tolerance, 100, term)
            if fraction == 1 and decrement < 1e-8:
                root = np.sqrt(2 * max(iterate.value - self.optimum.value, 0.0))
                direction = self.compute_direction(iterate)
                derivative = root * (term @ direction) / (iterate.gradient @ direction)
                return _ProfilePoint(iterate, float(root), float(derivative))
        raise ArithmeticError

    def solve_from_larger(self, iterate: FirthIterate, value: float) -> _ProfilePoint:
        """Solve again from larger coefficients: near separation, a second maximum may lie there."""
        candidates = [_ProfilePoint(iterate, np.inf, np.inf)]
        for scale in (2.0, 4.0):
            if not self.objective.evaluate(scale * iterate.coef).value < iterate.value + 10:
                break
            for direction in (self.term, self.compute_direction(self.optimum)):
                correction = direction * (1 - scale) * value / (self.term @ direction)
                start = self.objective.evaluate(scale * iterate.coef + correction)
                with suppress(ArithmeticError):
                    if np.isfinite(start.value):
                        candidates.append(self.solve_at(start, value))
        return min(candidates, key=lambda candidate: candidate.root)

    def find_upper_knots(self) -> list[tuple[float, float, float]]:
        """Return (root, value, derivative) above the estimate, by bracketed Newton steps."""
        iterate, estimate = self.optimum, float(self.term @ self.optimum.coef)
        std_err = float(np.linalg.norm(self.term @ iterate.inverse_cholesky_factor))
        root, value, derivative = 0.0, estimate, std_err
        low, high, targets = estimate, np.inf, [*_EXACT_ROOTS, np.inf]
        visited: list[tuple[float, float, float]] = []
        with suppress(ArithmeticError):
            for _ in range(100):
                root_step = min(_MAX_ROOT_STEP, targets[0] - root)
                step = root_step * derivative if derivative > 0 else np.inf
                value += min(step, max(std_err, value - estimate))
                if not low < value < high:
                    value = (low + high) / 2
                iterate, root, derivative = self.solve_at(iterate, value)
                low, high = (value, high) if root < targets[0] else (low, value)
                is_at_target = abs(root - targets[0]) < 1e-7 or high - low < 1e-7 * std_err
                other = self.solve_from_larger(iterate, value) if is_at_target else None
                if other is not None and other.root < root - 1e-5:
                    (iterate, root, derivative), low, high = other, value, np.inf
                    visited = [k for k in visited if k[0] < root or k[0] in _EXACT_ROOTS]
                elif is_at_target:
                    visited.append((targets.pop(0), value, derivative))
                    low, high = value, np.inf
                elif np.abs(root - _EXACT_ROOTS).min() > 0.05:
                    visited.append((root, value, derivative))
                if len(targets) == 1 and root > _MAX_ROOT:
                    break
        knots: list[tuple[float, float, float]] = []
        for root, value, derivative in sorted(visited, key=lambda knot: knot[1]):
            if root > (knots[-1][0] if knots else 0.0) + 0.02:
                knots.append((root, value, derivative if derivative > 0 else np.inf))
        return knots
