"""The linear program for a direction along which some rows' losses fall and none rises."""

import time

import numpy as np
from scipy import sparse

from lineal._utils.types import Floats, Indices, Mask
from lineal.objective import Problem

_ZERO_MARGIN = 1e-9  # a margin this small, relative to the norm of its row, counts as 0
_POSITIVE_MARGIN = 1e-6  # a direction needs a margin this large to count as separating


class SeparationCheckInconclusive(Exception):
    """The linear program is too large, or too ill-conditioned, to solve."""


class RecessionCone:
    """The directions along which no row's loss rises: those that make no margin negative.

    A softmax row has a margin against each class. Another row has one if its score can diverge,
    and two of opposite sign if it cannot. The linear program has only the margins that were found
    to be active, so it stays small however many rows there are.
    """

    def __init__(self, problem: Problem, is_free: Mask, theta: Floats) -> None:
        self.problem, self.is_free, design = problem, is_free, problem.design
        n_rows, n_columns = design.n_rows, design.n_columns
        # Median nonzero entries set the scales, so one outlier cannot make other margins look zero.
        n_sampled = min(n_rows, 1000, max(20, 4_000_000 // n_columns))
        sampled_rows = np.linspace(0, n_rows - 1, n_sampled).astype(np.intp)
        sample = np.abs(design.copy_rows(sampled_rows, dense=True))
        median_index = n_sampled - 1 - np.count_nonzero(sample, axis=0) // 2
        median = np.sort(sample, axis=0)[median_index, np.arange(n_columns)]
        self.column_scale = is_free.any(axis=0) / np.where(median > 0, median, 1.0)
        all_rows, step = np.arange(n_rows), max(1, 2 * n_rows * 65_536 // design.n_entries)
        self.row_norms, column_norms = np.empty((n_rows, 1)), np.zeros(n_columns)
        for rows in np.split(all_rows, all_rows[step::step]):
            entries = abs(design.copy_rows(rows))
            norms = entries @ self.column_scale
            self.row_norms[rows, 0] = np.where(norms > 0, norms, 1.0)
            column_norms += 1 / self.row_norms[rows, 0] @ entries * self.column_scale
        margins = self._compute_scaled_margins(theta)
        self.margins_per_row = margins.shape[1]
        signs = (self._get_signs(all_rows, np.full(n_rows, k)) for k in range(margins.shape[1]))
        # The linear program maximizes the sum of all margins, which has this gradient.
        self.gradient = design.multiply_transposed(sum(signs) / self.row_norms) * self.column_scale
        # It attains a bound where a column changes all margins one way, as a rare word does.
        bounds = np.multiply.outer([1, max(1, len(theta) - 1)], column_norms)[:, None]
        slack = np.abs(np.abs(self.gradient) - bounds)
        self.is_one_sided = (slack < _ZERO_MARGIN * column_norms).any(axis=(0, 1))
        smallest = np.argsort(np.abs(margins) + 1e300 * (margins == 0), axis=None)[:200]
        evenly_spaced = np.linspace(0, margins.size - 1, 200).astype(np.intp)
        self.active: Indices = np.union1d(smallest, evenly_spaced)

    def _get_signs(self, rows: Indices, margin_indices: Indices) -> Floats:
        """Return the coefficient of each output's score in each of these margins."""
        if not self.problem.is_multinomial:
            return _compute_margin_signs(self.problem)[rows, margin_indices, None]
        y, classes = self.problem.y[rows], np.arange(self.problem.n_outputs)
        return np.asarray(1.0 * (y == classes) - (margin_indices[:, None] == classes))

    def _compute_scaled_margins(self, direction: Floats) -> Floats:
        score_change = self.problem.design.multiply(direction) / self.row_norms
        return compute_margins(self.problem, score_change)

    def _get_bounds(self, limit: float) -> tuple[Floats, Floats]:
        """Return bounds on a direction: a coefficient cannot diverge toward a finite bound."""
        lower, upper = self.problem.penalty.lower, self.problem.penalty.upper
        return np.where(np.isinf(lower), -limit, 0.0), np.where(np.isinf(upper), limit, 0.0)

    def is_strictly_separating(self, theta: Floats) -> bool:
        """Return whether the fit itself is a direction in which every margin is positive."""
        direction = (theta * self.is_free).clip(*self._get_bounds(np.inf))
        norm = np.abs(direction / np.where(self.column_scale > 0, self.column_scale, 1.0)).max()
        n_positive = np.count_nonzero(self._compute_scaled_margins(direction) > _ZERO_MARGIN * norm)
        n_required = self.margins_per_row  # but a softmax row's margin against its own class is 0
        n_required -= self.problem.is_multinomial
        return bool(n_positive == self.problem.design.n_rows * n_required)

    def can_separate_with(self, features: Indices, deadline: float) -> bool:
        """Return whether a separating direction uses only these columns and the intercept."""
        from scipy.optimize import linprog

        columns = np.append(0, features).astype(np.intp)
        scale, direction = self.column_scale[columns], np.zeros(self.gradient.shape)
        limits = [(bound * self.is_free)[:, columns].ravel() for bound in self._get_bounds(1.0)]
        cost, bounds = -self.gradient[:, columns].ravel(), np.column_stack(limits)
        options = {"primal_feasibility_tolerance": 1e-10, "presolve": False}
        while (time_left := deadline - time.monotonic()) > 0:
            options["time_limit"] = time_left
            rows, margin_indices = np.divmod(self.active, self.margins_per_row)
            X = sparse.csr_array(self.problem.design.copy_rows(rows)[:, columns] * scale)
            signs = self._get_signs(rows, margin_indices) / self.row_norms[rows]
            A = sparse.hstack([X * sign[:, None] for sign in signs.T])
            solution = linprog(cost, -A, np.zeros(len(rows)), bounds=bounds, options=options)
            if not solution.success:
                break
            if not solution.x.any():
                return False
            direction[:, columns] = solution.x.reshape(len(direction), -1) * scale
            margins = self._compute_scaled_margins(direction).ravel()
            negative = np.flatnonzero(margins < -_ZERO_MARGIN)
            violated = np.setdiff1d(negative, self.active, assume_unique=True)
            if not violated.size:
                return bool(margins.max() > max(_POSITIVE_MARGIN, -1e4 * margins.min()))
            n_added = min(len(violated), 100 + 2 * len(cost))
            worst = violated[np.argpartition(margins[violated], n_added - 1)[:n_added]]
            self.active = np.union1d(self.active, worst)
        raise SeparationCheckInconclusive


def compute_margins(problem: Problem, score_change: Floats) -> Floats:
    """Return each row's margins. Its loss eventually rises along the change if any is negative."""
    if problem.is_multinomial:
        return np.take_along_axis(score_change, problem.y.astype(np.intp), axis=1) - score_change
    return _compute_margin_signs(problem) * score_change


def _compute_margin_signs(problem: Problem) -> Floats:
    """Return one column if every row's score can diverge, and else two."""
    signs = problem.loss.get_separation_signs(problem.y)
    return signs if signs.all() else np.hstack([np.where(signs == 0, -1.0, signs), signs == 0])
