"""Score tests of a fit's residuals for curvature in a column, and for interaction in a pair.

Residuals are summed in a grid of cells. A cell's variance is the larger of its sum of squared
residuals and what the model expects, so that neither one outlier nor a few rows can select a term.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lineal._numba.jit import compile_kernel
from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats, Indices
from lineal.objective import Iterate, Problem

PAIR_CELLS, FINE_PAIR_CELLS = 8, 31  # a side. The fine grid finds effects such as month × day
# Each candidate gets about this many independent tests, for which its p-value is corrected.
_TESTS_PER_CANDIDATE = 3
# A class that is all but certain has almost no variance, and is far from normally distributed.
_MIN_CLASS_CELL_VARIANCE = 0.05
_TABLES_PER_BATCH = 256
# These bound the cost of screening a wide table: see the columns line of benchmarks/additive.py.
_ANCHOR_COLUMNS = 16
_MAX_PRODUCT_CELLS = 4_000_000


@dataclass(frozen=True)
class Residuals:
    """Minus the weighted gradients, and the weighted Hessians, with a row for each output."""

    values: Floats
    hessians: Floats
    dispersion: Floats
    is_discrete: bool

    @staticmethod
    def from_iterate(
        problem: Problem, iterate: Iterate, df: float, min_dispersion: Floats | float = 1e-300
    ) -> Residuals:
        """Weights are scaled to a mean of 1. The fit has `df` degrees of freedom per output."""
        n_rows, weight_scale = (
            problem.design.n_rows,
            problem.design.n_rows / problem.design.weight_sum,
        )
        weight = problem.design.row_weights * weight_scale
        values = -problem.loss.gradient(problem.y, problem.predict_raw(iterate.theta)).T * weight
        hessians = problem.compute_sample_hessian_diagonals(iterate).T * weight_scale
        # The dispersion is the variance of the score over the information: 1 without weights.
        if is_discrete := problem.loss.link_function.gives_probabilities:
            dispersion = np.full(len(values), hessians.sum(axis=0) @ weight / hessians.sum())
        else:
            dispersion = np.square(values).sum(axis=1) / hessians.sum(axis=1)
            dispersion /= max(1 - df / n_rows, 0.1)
        values, hessians = np.ascontiguousarray(values), np.ascontiguousarray(hessians)
        return Residuals(values, hessians, dispersion.clip(min_dispersion), is_discrete)


class ScoreTests(NamedTuple):
    """One entry per candidate."""

    z: Floats  # the largest of its tests, as a standard normal deviate

    @property
    def p_values(self) -> Floats:
        return np.asarray(_TESTS_PER_CANDIDATE * special.ndtr(-self.z))


def select_discoveries(p_values: Floats, false_discovery_rate: float, n_tests: int) -> Indices:
    """Apply Benjamini and Hochberg's rule to the best of `n_tests`. Return indices, best first."""
    order = np.argsort(p_values, kind="stable")
    limits = false_discovery_rate * np.arange(1, len(order) + 1) / max(n_tests, 1)
    return order[: np.flatnonzero(p_values[order] <= limits).max(initial=-1) + 1]


@compile_kernel
def _sum_cells(
    cells: Array, pairs: Indices, side: int, residuals: Floats, hessians: Floats, out: Floats
) -> None:
    for index in range(len(pairs)):
        first, second, table = cells[pairs[index, 0]], cells[pairs[index, 1]], out[index]
        for row in range(len(residuals)):
            cell = np.uint32(first[row] * side + second[row])
            table[cell, 0] += residuals[row]
            table[cell, 1] += residuals[row] * residuals[row]
            table[cell, 2] += hessians[row]


def _make_cosines(n_cells: int, frequencies: list[int]) -> Floats:
    return np.cos(np.pi * np.outer(frequencies, np.arange(n_cells) + 0.5) / n_cells)


def _test_contrasts(
    tables: Floats, contrasts: Floats, n_fitted: int, sizes: list[int], residuals: Residuals, k: int
) -> Floats:
    """Return (tests, 2, tables): chi-squared, and its degrees of freedom.

    The first `n_fitted` contrasts are in the model already. The tests are of the next `sizes` of
    them, and last of all cells.
    """
    sums, squares, hessians = np.moveaxis(tables, -1, 0)
    is_filled = hessians > 0
    variances = np.maximum(squares, hessians * residuals.dispersion[k]) + 1e-300
    variances += _MIN_CLASS_CELL_VARIANCE * residuals.is_discrete * is_filled
    total = variances.sum(axis=1, keepdims=True)
    covariance = (contrasts * variances[:, None]) @ np.swapaxes(contrasts, -1, -2) / total[:, None]
    cholesky = np.linalg.cholesky(covariance + 1e-7 * np.eye(covariance.shape[1]))
    chi2 = np.linalg.solve(cholesky, contrasts @ (sums / np.sqrt(total))[..., None])[..., 0] ** 2
    is_estimable = np.diagonal(cholesky, axis1=1, axis2=2) > 1e-2
    blocks = [slice(n_fitted, n_fitted + size) for size in sizes]
    tests = [(chi2[:, block].sum(axis=1), is_estimable[:, block].sum(axis=1)) for block in blocks]
    n_cells = np.maximum(is_filled.sum(axis=1), 1)
    df = (n_cells - is_estimable[:, :n_fitted].sum(axis=1)) * (squares / variances).sum(axis=1)
    all_cells = (sums**2 / variances).sum(axis=1) - chi2[:, :n_fitted].sum(axis=1)
    return np.array([*tests, (all_cells, df / n_cells)])


def _summarize_tests(by_output: Floats, design_effects: Floats) -> ScoreTests:
    """Combine outputs, and convert chi-squared to z by Wilson and Hilferty's approximation."""
    chi2, df = np.moveaxis(by_output, 2, 0)
    chi2 = chi2.clip(0) / design_effects
    chi2, df = chi2.sum(axis=0), np.maximum(df.sum(axis=0), 1)
    z = (np.cbrt(chi2 / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df))
    return ScoreTests(z.max(axis=0))


def screen_curves(
    values: Floats, cells: Array, residuals: Residuals, design_effects: Floats
) -> ScoreTests:
    """Test each row of standardized `values`, binned as `cells`, against a straight line."""
    n_cells, by_output = int(cells.max()) + 1, []
    cosines = np.vstack([np.ones(n_cells), _make_cosines(n_cells, [2, 3, 1, 4, 5])])
    for k, (residual, h) in enumerate(zip(residuals.values, residuals.hessians, strict=True)):
        sums = np.array(
            [
                [np.bincount(codes, x, n_cells) for x in (residual, residual**2, h, h * column)]
                for codes, column in zip(cells, values, strict=True)
            ]
        )
        line = sums[:, 3] / (sums[:, 2] + 1e-300)
        contrasts = np.insert(np.tile(cosines, (len(line), 1, 1)), 1, line, axis=1)
        tables = np.moveaxis(sums[:, :3], 1, -1)
        by_output.append(_test_contrasts(tables, contrasts, 2, [1, 5], residuals, k))
    return _summarize_tests(np.array(by_output), design_effects)


def screen_pairs(
    cells: Array, side: int, pairs: Indices, residuals: Residuals, design_effects: Floats
) -> ScoreTests:
    """Test each of `pairs` of rows of `cells`, on a grid of that `side`, against additivity."""
    identity, cosines = np.eye(side), _make_cosines(side, [1, 2, 3])
    products = [np.kron(cosines[i], cosines[j]) for i, j in sorted(np.ndindex(3, 3), key=max)]
    contrasts = np.vstack([identity.repeat(side, axis=1), np.tile(identity, side), products])

    def screen_batch(batch: Indices) -> Floats:
        by_output = []
        for k, (residual, h) in enumerate(zip(residuals.values, residuals.hessians, strict=True)):
            tables = np.zeros((len(batch), side**2, 3))
            _sum_cells(cells, batch, side, residual, h, tables)
            by_output.append(_test_contrasts(tables, contrasts, 2 * side, [1, 4, 9], residuals, k))
        return np.array(by_output)

    def screen_chunk(start: int, stop: int) -> Floats:
        batches = np.array_split(pairs[start:stop], -((start - stop) // _TABLES_PER_BATCH))
        return np.concatenate([screen_batch(batch) for batch in batches], axis=-1)

    chunks = parallel_for(screen_chunk, len(pairs), len(pairs) * residuals.values.size)
    return _summarize_tests(np.concatenate(chunks, axis=-1), design_effects)


def list_candidate_pairs(cells: Array, importances: Floats, residuals: Residuals) -> Indices:
    """Return the pairs to test, in a number that grows linearly with that of the columns.

    They are all pairs with an important column, and those whose product is most correlated with
    the residuals, which finds an interaction that has no main effect.
    """
    n_columns, n_rows = cells.shape
    pairs = np.column_stack(np.triu_indices(n_columns, 1))
    if n_columns <= 2 * _ANCHOR_COLUMNS:
        return pairs
    is_anchor = importances >= np.sort(importances)[-_ANCHOR_COLUMNS]
    is_anchor &= is_anchor.cumsum() <= _ANCHOR_COLUMNS
    rows = slice(None, None, 1 + n_columns * n_rows // _MAX_PRODUCT_CELLS)
    ranks = cells[:, rows].astype(np.float32)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= ranks.std(axis=1, keepdims=True) + 1e-6
    scaled = (residuals.values[:, rows] / np.sqrt(residuals.dispersion)[:, None]).astype(np.float32)
    products = np.sum([np.square((ranks * row) @ ranks.T) for row in scaled], axis=0)
    is_candidate = is_anchor[pairs].any(axis=1)
    is_candidate[np.argpartition(products[*pairs.T], -n_columns)[-n_columns:]] = True
    return np.asarray(pairs[is_candidate])
