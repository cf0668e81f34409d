"""Gains: how much of the target lies in the rows that a model ranks highest.

The gains (Lorenz) curve plots the fraction of the target's total against the fraction of the
exposure, for rows by descending score. Tied rows count in proportion, so their order has no effect.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.evaluation import intervals
from lineal.evaluation.intervals import UNDEFINED, Estimate, EvaluationSet, RowFunction
from lineal.evaluation.predictions import Predictions
from lineal.metrics import binning

TOP_FRACTION = 0.1


class ScoreBins(NamedTuple):
    """Rows on a grid of `size` ascending scores."""

    get_bin: RowFunction  # twice the row's grid index, plus 1 if the row is positive
    size: int

    @classmethod
    def from_scores(
        cls, rows: EvaluationSet, score: RowFunction | None, is_positive: RowFunction
    ) -> "ScoreBins":
        """With no `score`, all rows are tied."""
        if score is None:
            return cls(lambda p: is_positive(p).astype(np.intp), 1)
        grid = binning.build_score_grid(rows.to_metric_input(is_positive, score))

        def get_bin(p: Predictions) -> Array:
            return binning.compute_bin_indices(grid, score(p), is_positive(p))

        if not rows.is_in_memory:
            return cls(get_bin, len(grid))
        bins = get_bin(rows.preview)
        return cls(lambda _: bins, len(grid))


def get_exposure(p: Predictions) -> Floats:
    """Return exp(offset) under a log link, and otherwise 1 for each row."""
    return np.exp(p.offset) if p.has_exposure and p.offset is not None else np.ones(len(p.y))


def compute_rate(p: Predictions, values: Array) -> Array:
    """Return `values` per unit of exposure, rounded so that the division does not break ties."""
    return (values / get_exposure(p)).astype(np.float32) if p.has_exposure else values


def has_nonnegative_target(rows: EvaluationSet) -> bool:
    """Return True for a numeric target that is never negative and not always 0."""
    if rows.preview.is_classification:
        return False
    low, high = rows.find_range(lambda p: p.y)
    return low >= 0 and high > low


class GainsCurve:
    """The cumulative sums of each row's `amount` and exposure, by descending score."""

    def __init__(self, rows: EvaluationSet, bins: ScoreBins, amount: RowFunction) -> None:
        self.rows, self.bins, self.amount = rows, bins, amount
        self.amounts, self.exposures = self._sum_by_score(amount), self._sum_by_score(get_exposure)
        self._fractions = np.r_[0, self.exposures.cumsum()] / self.exposures.sum()

    @classmethod
    def for_class(cls, rows: EvaluationSet, k: int) -> "GainsCurve":
        def is_positive(p: Predictions) -> Array:
            return np.asarray(p.y == k)

        bins = ScoreBins.from_scores(rows, lambda p: np.asarray(p.scores)[:, k], is_positive)
        return cls(rows, bins, is_positive)

    @classmethod
    def for_regression(cls, rows: EvaluationSet, prediction: RowFunction | None) -> "GainsCurve":
        score = None if prediction is None else lambda p: compute_rate(p, prediction(p))
        return cls(rows, ScoreBins.from_scores(rows, score, lambda p: p.y > 0), lambda p: p.y)

    def _sum_by_score(self, function: RowFunction | None) -> Floats:
        sums = self.rows.sum_by_bin(self.bins.get_bin, 2 * self.bins.size, function)
        return np.asarray(sums[-2::-2] + sums[::-2])

    def accumulate(self, fractions: Floats, function: RowFunction | None) -> Floats:
        """Return the weighted sum of `function` over each top fraction of the exposure."""
        sums = self._sum_by_score(function)
        return np.interp(fractions, self._fractions, np.r_[0, sums.cumsum()])

    def compute_gains(self, fractions: Floats) -> Floats:
        cumulative = np.r_[0, self.amounts.cumsum()]
        return np.asarray(np.interp(fractions, self._fractions, cumulative) / cumulative[-1])

    def _sum_influence(self, per_amount: Floats, per_exposure: Floats) -> Floats:
        """Sum by unit each row's amount and exposure, times the factors of its score."""
        get_bin, amount, last = self.bins.get_bin, self.amount, self.bins.size - 1

        def compute_influence(p: Predictions) -> Array:
            index = last - get_bin(p) // 2
            return np.asarray(amount(p) * per_amount[index] + get_exposure(p) * per_exposure[index])

        return self.rows.sum_by_unit(compute_influence)[0]

    def _compute_effective_size(self) -> float:
        amount = self.amount
        return self.rows.compute_effective_size(lambda p: amount(p) > 0)

    def estimate_top_gain(self) -> Estimate:
        """Estimate the fraction of the total that is in the top TOP_FRACTION of the exposure."""
        if not (total := self.amounts.sum()):
            return UNDEFINED
        below, value, above = self.compute_gains(TOP_FRACTION * np.array([0.5, 1, 1.5]))
        widths = np.maximum(np.diff(self._fractions), 1e-300)
        is_top = np.clip((TOP_FRACTION - self._fractions[:-1]) / widths, 0, 1)
        # A row in the top displaces others at the cutoff, where the curve has this slope.
        slope = (above - below) / TOP_FRACTION
        influence = self._sum_influence(
            (is_top - value) / total, slope * (TOP_FRACTION - is_top) / self.exposures.sum()
        )
        size = self._compute_effective_size()
        estimate = intervals.estimate_on_logit_scale(float(value), influence, size)
        return replace(estimate, resolution=1 / size)

    def _compute_concordance(self) -> tuple[float, Floats]:
        """Sum amount[i] * exposure[j] * sign(score[i] - score[j]), and differentiate it by unit."""
        exposure_lead, amount_lead = (
            sums.sum() - 2 * sums.cumsum() + sums for sums in (self.exposures, self.amounts)
        )
        return float(self.amounts @ exposure_lead), self._sum_influence(exposure_lead, -amount_lead)

    def estimate_gini(self) -> Estimate:
        """Estimate the area between the curve and the diagonal, over that of a perfect ranking."""
        value, influence = self._compute_concordance()
        if self.bins.size > 1:
            perfect = GainsCurve.for_regression(self.rows, self.amount)
            if perfect.bins.size == 1:
                return UNDEFINED
            maximum, maximum_influence = perfect._compute_concordance()
            value /= maximum
            influence = (influence - value * maximum_influence) / maximum
        size = self._compute_effective_size()
        return convert_to_gini(
            intervals.estimate_on_logit_scale((1 + value) / 2, influence / 2, size)
        )


def convert_to_gini(auc: Estimate) -> Estimate:
    return replace(auc.transform((2 * value - 1 for value in auc.interval), 2), max_difference=2)
