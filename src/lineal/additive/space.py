"""The candidates for curves and pairs on a sample of rows, and their score tests."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lineal._utils.types import Array, Floats, Indices, Mask
from lineal.additive import screening
from lineal.additive.axes import Axis, CategoricalAxis, NumericAxis
from lineal.additive.screening import FINE_PAIR_CELLS, PAIR_CELLS, Residuals, ScoreTests
from lineal.preprocessing.terms import Linear, OneHot, Term
from lineal.preprocessing.variables import ParsedRows

_FINE_GRID_MIN_ROWS = 5 * FINE_PAIR_CELLS**2
_MAX_FINE_PAIRS = 100


@dataclass(eq=False)
class SearchSpace:
    """The plain `terms` on a sample of `rows`, and what may be added. Indices are into `terms`."""

    terms: Sequence[Term]
    rows: ParsedRows
    weight: Floats
    groups: Indices | None
    signs: Mapping[str, float] = field(default_factory=dict)  # of the monotone columns
    is_formula: bool = False  # whether the plain terms stay as given, and curves are requested
    unpenalized: Container[Term] = ()
    max_pairs: float = np.inf
    ridge: float | None = None  # a fixed alpha for the plain terms
    text_ridge: float | None = None
    _cells: dict[tuple[int, int], Array] = field(default_factory=dict)

    @cached_property
    def axes(self) -> dict[int, Axis]:
        """The variable of each term that has one, unless it is constant in these rows."""
        axes: dict[int, Axis] = {}
        for index, term in enumerate(self.terms):
            if isinstance(term, Linear):
                axes[index] = NumericAxis(term, term.variable.evaluate(self.rows), self.weight)
            elif isinstance(term, OneHot):
                axes[index] = CategoricalAxis(term, term.variable.evaluate(self.rows), self.weight)
        return {index: axis for index, axis in axes.items() if axis.n_distinct > 1}

    def get_sign(self, term: Term) -> float:
        names = (term.name,) if self.is_formula else term.columns
        return max((self.signs.get(name, 0.0) for name in names), key=abs)

    @cached_property
    def _pair_indices(self) -> Indices:
        return np.array([i for i in self.axes if not self.get_sign(self.terms[i])], np.intp)

    @property
    def n_possible_pairs(self) -> int:
        return len(self._pair_indices) * (len(self._pair_indices) - 1) // 2

    @property
    def n_curve_cells(self) -> int:
        return int(np.clip(np.sqrt(len(self.weight)), 8, 64))

    def stack_cells(self, indices: Sequence[int], side: int) -> Array:
        """Return the rows' cells for each of these variables, on a grid of that `side`."""
        for index in indices:
            if (index, side) not in self._cells:
                self._cells[index, side] = self.axes[index].compute_cells(side)
        return np.array([self._cells[index, side] for index in indices])

    def compute_design_effects(self, residuals: Residuals) -> Floats:
        """Return how much the groups inflate the variance of each term's estimate."""
        effects = np.ones(len(self.terms))
        for index in self.axes if self.groups is not None else ():
            [cells] = self.stack_cells([index], PAIR_CELLS)
            scores = residuals.values * (cells - cells.mean())
            clustered = sum(np.square(np.bincount(self.groups, row)).sum() for row in scores)  # type: ignore[arg-type]
            effects[index] = max(1.0, clustered / (np.square(scores).sum() + 1e-300))
        return effects

    def screen_curves(
        self, residuals: Residuals, design_effects: Floats, excluded: Container[int] = ()
    ) -> tuple[list[int], ScoreTests]:
        """Return the numeric variables that can curve, and their tests."""
        axes = {
            index: axis
            for index, axis in self.axes.items()
            if isinstance(axis, NumericAxis) and axis.n_distinct > 2 and index not in excluded
        }
        if not (indices := list(axes)):
            return [], ScoreTests(np.empty(0))
        cells = self.stack_cells(indices, self.n_curve_cells)
        values = np.array([(axis.values - axis.values.mean()) / axis.std for axis in axes.values()])
        return indices, screening.screen_curves(values, cells, residuals, design_effects[indices])

    def screen_pairs(
        self, residuals: Residuals, design_effects: Floats, importances: Floats
    ) -> tuple[list[tuple[int, int]], ScoreTests, Mask]:
        """Return the candidate pairs, their tests, and whether each needs the fine grid."""
        indices = self._pair_indices
        if len(indices) < 2 or not self.max_pairs:
            return [], ScoreTests(np.empty(0)), np.empty(0, bool)
        cells = self.stack_cells(indices.tolist(), PAIR_CELLS)
        pairs = screening.list_candidate_pairs(cells, importances[indices], residuals)
        effects = design_effects[indices[pairs]].min(axis=1)
        z = screening.screen_pairs(cells, PAIR_CELLS, pairs, residuals, effects).z
        counts = np.array([self.axes[index].n_distinct for index in indices])[pairs]
        detailed, is_fine = np.flatnonzero(counts.max(axis=1) > PAIR_CELLS), np.zeros(len(z), bool)
        if len(self.weight) >= _FINE_GRID_MIN_ROWS and detailed.size:
            best = detailed[np.argsort(-z[detailed])[:_MAX_FINE_PAIRS]]
            cells = self.stack_cells(indices.tolist(), FINE_PAIR_CELLS)
            fine = screening.screen_pairs(
                cells, FINE_PAIR_CELLS, pairs[best], residuals, effects[best]
            )
            is_fine[best], z[best] = fine.z > z[best] + 1, np.maximum(z[best], fine.z)
        return list(map(tuple, indices[pairs].tolist())), ScoreTests(z), is_fine
