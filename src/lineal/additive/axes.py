"""The knots, levels and priors of the terms that one variable can have."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.additive import priors
from lineal.additive.priors import TAIL_FRACTION, Kernels, Prior
from lineal.preprocessing.terms import Linear, LinearSpline, OneHot, Term

# A line continues for this fraction of the training range beyond each end of it, and is then flat.
_EXTRAPOLATION_MARGIN, _MAX_SKEW = 0.5, 10.0
_MIN_SPIKE_FRACTION = 0.05  # of the rows, for a value to get an effect of its own
_PAIR_TAIL_FRACTION = 0.005


def clip_line(term: Linear, max_skew: float = _MAX_SKEW) -> Linear:
    """Bound a line. New rows go further on a skewed column's long side, and so does its margin."""
    low, high = term.variable.training_range
    quantiles = term.variable.quantiles or (low, high)
    median = float(np.median(quantiles))
    skew = (high - median) / (median - low) if low < median < high else 1.0
    margin = _EXTRAPOLATION_MARGIN * (high - low)
    below, above = (margin * min(max(ratio, 1.0), max_skew) for ratio in (1 / skew, skew))
    return replace(term, lower=low - below, upper=high + above)


@dataclass(eq=False)
class NumericAxis:
    """A numeric variable's `values` in the rows that terms are selected on."""

    term: Linear
    values: Floats
    weight: Floats

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.values)

    @cached_property
    def _distinct(self) -> Floats:
        return np.compress(np.append(True, np.diff(self._sorted) > 0), self._sorted)

    @property
    def n_distinct(self) -> int:
        return len(self._distinct)

    @cached_property
    def std(self) -> float:
        mean = np.average(self.values, weights=self.weight)
        return float(np.sqrt(np.average(np.square(self.values - mean), weights=self.weight)))

    def compute_cells(self, side: int) -> Array:
        """Bin the rows by rank into up to `side` cells, which are spread over range(side)."""
        edges = self._distinct
        if len(edges) > side:
            edges = np.unique(_take_quantiles(self._sorted, np.arange(1, side) / side))
            spare = side - 1 - len(edges)  # where one value holds many of the quantiles
            levels = np.arange(1, spare + 1) / (spare + 1)
            edges = np.union1d(edges, _take_quantiles(self._distinct, levels))
        cells = edges.searchsorted(self.values)
        return np.asarray(cells * (side - 1) // max(cells.max(), 1), np.uint8)

    def _choose_knots(self, n_knots: int) -> Floats:
        """Put two thirds at quantiles of the rows, and the rest among the distinct values."""
        by_row = _take_quantiles(self._sorted, np.linspace(0, 1, max(3, 2 * n_knots // 3)))
        ranks = self._distinct.searchsorted(np.unique(by_row))
        while len(ranks) < min(n_knots, self.n_distinct):  # halve the interval with most values
            widest = int(np.diff(ranks).argmax())
            ranks = np.insert(ranks, widest + 1, (ranks[widest] + ranks[widest + 1]) // 2)
        return self._distinct[ranks]

    def _count_rows(self, knots: Floats) -> tuple[Floats, Floats]:
        """Return the fractions of the rows that are below each knot, and equal to it."""
        below, through = (self._sorted.searchsorted(knots, side) for side in ("left", "right"))
        return below / len(self.values), (through - below) / len(self.values)

    def _get_positions(self, knots: Floats) -> Floats:
        """Place knots on [0, 1], halfway between their ranks among the rows and among knots."""
        below, equal = self._count_rows(knots)
        return (np.linspace(0, 1, len(knots)) + below + equal / 2) / 2

    def _compute_row_fractions(self, knots: Floats) -> Floats:
        positions = np.interp(self.values, knots, np.arange(len(knots)))
        lower = positions.astype(np.intp)
        upper_weight, size = (positions - lower) * self.weight, len(knots) + 1
        sums = np.bincount(lower, self.weight - upper_weight, size)
        return np.asarray(sums + np.bincount(lower + 1, upper_weight, size))[:-1]

    def build_curve(
        self, n_knots: int, max_distinct: int, sign: float = 0, is_smooth: bool = False
    ) -> tuple[Term, Prior]:
        """Return a curve. With a `sign`, it is monotone in that direction."""
        knots = spikes = distinct = self._distinct
        if len(distinct) > max(n_knots, max_distinct):
            min_fraction = max(_MIN_SPIKE_FRACTION, 5 / len(self.values))
            indices = np.flatnonzero(self._count_rows(distinct)[1] > min_fraction)
            spikes = distinct[indices]
            around = distinct.take(np.r_[indices - 1, indices, indices + 1], mode="clip")
            tails = _take_quantiles(self._sorted, np.array([TAIL_FRACTION, 1 - TAIL_FRACTION]))
            knots = np.unique(np.r_[self._choose_knots(n_knots), around, tails])
        positions, line = self._get_positions(knots), clip_line(self.term, max_skew=1)
        assert line.lower is not None and line.upper is not None
        knots, positions = np.r_[line.lower, knots, line.upper], np.pad(positions, 1, "edge")
        term = LinearSpline(self.term.variable, tuple(knots.tolist()))
        fractions = self._compute_row_fractions(knots)
        if sign:
            return term, priors.build_monotone_prior(knots, positions, fractions, sign)
        if is_smooth:
            return term, Prior.from_kernels(priors.build_spline_kernels(knots, fractions))
        kernels = priors.build_curve_kernels(knots, positions, np.isin(knots, spikes), fractions)
        return term, Prior.from_kernels(kernels)

    def build_pair_factor(self, n_knots: int, max_distinct: int) -> tuple[Term, Kernels]:
        """Return one side of a pair, which is flat beyond the tails of the variable."""
        knots, is_discrete = self._distinct, self.n_distinct <= max(n_knots, max_distinct)
        if not is_discrete:
            levels = np.array([_PAIR_TAIL_FRACTION, 1 - _PAIR_TAIL_FRACTION])
            knots = self._choose_knots(n_knots)
            clipped = np.unique(knots.clip(*_take_quantiles(self._sorted, levels)))
            knots = clipped if len(clipped) > 1 else knots
        positions, fractions = self._get_positions(knots), self._compute_row_fractions(knots)
        is_spike = np.full(len(knots), is_discrete)
        kernels = priors.build_curve_kernels(knots, positions, is_spike, fractions)
        return LinearSpline(self.term.variable, tuple(knots.tolist())), kernels


@dataclass(eq=False)
class CategoricalAxis:
    """A categorical variable's `codes` in the rows that terms are selected on."""

    term: OneHot
    codes: Array
    weight: Floats

    @cached_property
    def level_weights(self) -> Floats:
        is_known = self.codes >= 0
        size = len(self.term.variable.labels)
        return np.bincount(self.codes[is_known], self.weight[is_known], size).astype(float)

    @cached_property
    def _by_frequency(self) -> Array:
        return np.argsort(-self.level_weights, kind="stable")

    @property
    def n_distinct(self) -> int:
        return int(np.count_nonzero(self.level_weights))

    def compute_cells(self, side: int) -> Array:
        """Give each frequent level a cell, and all others the last one."""
        cells = np.full(len(self.level_weights) + 1, side - 1, np.uint8)
        frequent = self._by_frequency[:side]
        cells[frequent] = np.arange(len(frequent)) * (side - 1) // max(len(frequent) - 1, 1)
        return cells[np.maximum(self.codes, -1)]

    def build_pair_factor(self, n_knots: int, max_distinct: int) -> tuple[Term, Kernels]:
        """Return one side of a pair, on the most frequent levels."""
        levels = np.sort(self._by_frequency[: min(self.n_distinct, max(n_knots, max_distinct))])
        kernels = priors.build_level_kernels(self.level_weights[levels])
        return OneHot(self.term.variable, tuple(levels.tolist())), kernels


Axis = NumericAxis | CategoricalAxis


def _take_quantiles(sorted_values: Floats, levels: Floats) -> Floats:
    return sorted_values[np.rint(levels * (len(sorted_values) - 1)).astype(np.intp)]
