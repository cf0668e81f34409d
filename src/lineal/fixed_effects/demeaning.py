"""Weighted least squares on the indicators of several categories.

The effect with the most levels is eliminated exactly, by subtracting its level means. The others
solve the Schur complement of the normal equations by conjugate gradients, which need about the
square root of the number of iterations of alternating projections.
"""

from collections.abc import Sequence

import numpy as np

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats
from lineal.exceptions import ConvergenceError
from lineal.fixed_effects import kernels

RTOL = 1e-11  # of the level means that remain, relative to the column
_REFINEMENT_RATIO = 1e-6  # a column whose sum of squares shrinks by more is demeaned again
_MIN_ITERATION_LIMIT = 10_000
_TYPICAL_PASS_COUNT = 30


class Levels:
    """Each row's level in each effect, as an index into a vector of the values of all levels.

    `slices` locates each effect in that vector. The largest is last there, and first in `codes`.
    """

    def __init__(self, codes: Sequence[Array], level_counts: Sequence[int]) -> None:
        self.codes = np.empty((len(codes), len(codes[0])), np.uint32)
        self.slices = [slice(0)] * len(codes)
        self.count = self.other_count = 0  # the second leaves out the largest effect
        for out, effect in zip(self.codes[::-1], np.argsort(level_counts), strict=True):
            np.add(codes[effect], self.count, out=out, dtype=np.intp, casting="unsafe")
            self.other_count, self.count = self.count, self.count + level_counts[effect]
            self.slices[effect] = slice(self.other_count, self.count)

    def expand(self, level_values: Floats) -> Floats:
        """Return the sum of the values of each row's levels."""
        values = np.zeros(self.codes.shape[1])
        kernels.add_level_values(values, self.codes, level_values)
        return values


class Demeaner:
    """Projects columns off the indicators of `levels`, under positive row weights."""

    def __init__(self, levels: Levels, weight: Floats) -> None:
        self._first, self._others, self._weight = levels.codes[0], levels.codes[1:], weight
        sums = np.empty(levels.count)
        kernels.sum_by_level(np.ones(len(weight)), levels.codes, weight, sums)
        self._other_count = levels.other_count
        self._weight_sum = sums.sum() / len(levels.codes)
        self._inverse_sums = np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)

    def demean(self, columns: Floats, rtol: float = RTOL) -> Floats:
        """Replace each row of `columns` by its residuals, and return its level values."""
        level_values = np.zeros((len(columns), len(self._inverse_sums)))

        def demean_range(start: int, stop: int) -> None:
            for index in range(start, stop):
                column, values = columns[index], level_values[index]
                if self._demean_column(column, values, rtol) < _REFINEMENT_RATIO:
                    self._demean_column(column, values, rtol)

        parallel_for(demean_range, len(columns), columns.size * _TYPICAL_PASS_COUNT)
        return level_values

    def _demean_column(self, column: Floats, level_values: Floats, rtol: float) -> float:
        """Add to `level_values`. Return the fraction of the sum of squares that iterations left."""
        means = np.empty_like(level_values)
        initial_norm = self._subtract_first(column, means)
        level_values += means
        if not (len(self._others) and initial_norm):
            return 1.0
        # Subtracting the means again removes their rounding error, which is outside the range of
        # the singular system, so that the iterations would diverge on it.
        if np.abs(means).max() ** 2 * self._weight_sum * _REFINEMENT_RATIO > initial_norm:
            self._subtract_first(column, means)
            level_values += means
        solution = self._solve_others(column, rtol**2 * initial_norm)
        kernels.add_level_values(column, self._others, -solution)
        final_norm = self._subtract_first(column, means)
        level_values += means
        level_values[: self._other_count] += solution
        return final_norm / initial_norm

    def _subtract_first(self, values: Floats, means: Floats) -> float:
        weight, inverse_sums = self._weight, self._inverse_sums
        return kernels.subtract_level_means(values, self._first, weight, inverse_sums, means)

    def _solve_others(self, column: Floats, tolerance: float) -> Floats:
        solution, residual, product = np.zeros((3, self._other_count))
        preconditioner = self._inverse_sums[: self._other_count]
        kernels.sum_by_level(column, self._others, self._weight, residual)
        direction = residual * preconditioner
        error = _dot(residual, direction)
        later = self._others[1:] if len(self._others) > 1 else None
        iteration_limit = max(_MIN_ITERATION_LIMIT, 2 * int(np.count_nonzero(residual)))
        for _ in range(iteration_limit):
            if not error > tolerance:
                return np.asarray(solution)
            step = error / kernels.multiply_schur_complement(
                direction,
                self._first,
                self._others[0],
                later,
                self._weight,
                self._inverse_sums,
                product,
            )
            solution += step * direction
            residual -= step * product
            preconditioned = residual * preconditioner
            error, previous_error = _dot(residual, preconditioned), error
            direction = preconditioned + error / previous_error * direction
        raise ConvergenceError(
            f"The absorbed effects did not converge in {iteration_limit:,} iterations, because few "
            "rows connect their levels. Absorb fewer effects, or merge levels."
        )


def _dot(left: Floats, right: Floats) -> float:
    """Avoids BLAS, whose threads would compete with those of the columns."""
    return float(np.einsum("i,i", left, right))
