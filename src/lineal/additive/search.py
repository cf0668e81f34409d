"""Forward selection of curves and pairs: screen the residuals, add terms, refit, and prune."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lineal._utils.progress import report_progress
from lineal._utils.types import Floats
from lineal.additive import priors
from lineal.additive.axes import CategoricalAxis, NumericAxis, clip_line
from lineal.additive.priors import Prior
from lineal.additive.screening import FINE_PAIR_CELLS, PAIR_CELLS, select_discoveries
from lineal.additive.smoother import PenalizedTerm, Smoother
from lineal.additive.space import SearchSpace
from lineal.matrix import Design
from lineal.objective import Problem
from lineal.preprocessing.blocks import BlockMatrix
from lineal.preprocessing.terms import Interaction, Linear, LinearSpline, OneHot, Term, Text

# A round adds terms only if some test passes the first of these false discovery rates. It then
# adds all that pass a loose one, since a useless term is shrunk, or pruned.
ENTRY_RATE, _LOOSE_RATE, _DENSE_CURVE_RATE = 0.05, 0.3, 0.7
_MIN_LOG_BAYES_FACTOR = 2.0  # for a pair to stay
# Where this fraction of the candidates is significant, the rest are presumed to be real, but weak.
_DENSE_FRACTION = 0.25
_CURVE_ROUNDS, _PAIR_ROUNDS, _REQUESTED_ROUNDS, _UPDATES_PER_ROUND = 2, 3, 4, 3
_PRUNING_PASSES, _MAX_CORRELATION, _MAX_CORRELATION_ROWS = 3, 0.5, 5000
_MAX_USES_PER_ROUND = 3  # of two variables, whose further pairs may only echo those
_FINE_Z, _DOUBLE_KNOTS_Z = 8, 15  # from which a pair gets every value, or twice the knots
# The coefficients of all curves, and of all pairs, for one output. A step costs their cube for
# each output: see the times of benchmarks/additive.py.
_COEFFICIENT_BUDGET = 2000
_MAX_DENSE_LEVELS = 300  # a larger category is a wide term


class TermSearch:
    """The state of a search under one loss. `mains` has an entry for each plain term."""

    def __init__(self, space: SearchSpace, template: Problem) -> None:
        self.space, self.smoother = space, Smoother(template)
        self.n_rows, n_outputs = self.smoother.n_rows, template.n_outputs
        self.budget = _COEFFICIENT_BUDGET / np.cbrt(n_outputs)
        self.curved: set[int] = set()
        self.pairs: dict[tuple[int, int], PenalizedTerm] = {}
        widths = sorted(term.width for term in space.terms if isinstance(term, OneHot))
        fitting = np.array(widths)[np.cumsum(widths) <= self.budget / 2]
        self._max_levels = min(_MAX_DENSE_LEVELS, fitting.max(initial=1))
        self.mains = [self._build_plain_term(index) for index in range(len(space.terms))]
        self._refit(1)
        self._design_effects = space.compute_design_effects(self.smoother.residuals)
        for term, effect in zip(self.mains, self._design_effects, strict=True):
            term.prior.design_effect = effect
        self.smoother.refit(1)

    @property
    def is_plain(self) -> bool:
        return not (self.curved or self.pairs)

    @property
    def has_many_curves(self) -> bool:
        n_lines = sum(isinstance(axis, NumericAxis) for axis in self.space.axes.values())
        return len(self.curved) >= max(1, _DENSE_FRACTION * n_lines)

    def _penalize(self, term: Term, prior: Prior, variance: Floats) -> PenalizedTerm:
        prior.set_total_variance(variance)
        coef = np.zeros((self.smoother.n_outputs, term.width))
        return PenalizedTerm(term, prior, term.encode(self.space.rows), coef)

    def _build_plain_term(self, index: int) -> PenalizedTerm:
        term, axis, ridge = self.space.terms[index], self.space.axes.get(index), self.space.ridge
        ridge = 0.0 if term in self.space.unpenalized else ridge
        if isinstance(term, Linear):
            low, high = term.variable.training_range
            std = axis.std if isinstance(axis, NumericAxis) else high - low
            is_free = std and (axis or not self.space.get_sign(term))  # else no order can be fitted
            kernel = np.full((1, 1), std**-2 if is_free else 0.0)
            prior = Prior.from_kernels({"line": kernel}, ridge)
            term = term if self.space.is_formula else clip_line(term)
        elif isinstance(term, Text):
            prior = Prior(term.width, ("text",), None, self.space.text_ridge)
        elif term.width > (self._max_levels if isinstance(term, OneHot) else _MAX_DENSE_LEVELS):
            prior = Prior(term.width, ("level",), None, ridge)
        elif not isinstance(term, OneHot):  # a formula's product, power or spline
            stds = Design.from_matrix(BlockMatrix([term.encode(self.space.rows)])).std
            variances = np.divide(1, stds**2, np.zeros(term.width), where=stds > 0)
            prior = Prior.from_kernels({"line": np.diag(variances)}, ridge)
        elif isinstance(axis, CategoricalAxis) and ridge is None and term.width > 1:
            fractions = axis.level_weights[list(term.levels)]
            prior = Prior.from_kernels(priors.build_level_kernels(fractions + 1e-9))
        else:
            prior = Prior.from_kernels({"level": np.eye(term.width)}, ridge)
        return self._penalize(term, prior, self.smoother.null_variance / len(self.space.terms) / 3)

    def _refit(self, n_updates: int) -> None:
        self.smoother.set_terms([*self.mains, *self.pairs.values()])
        self.smoother.refit(n_updates)

    # Curves.

    def _select_curves(self, is_nonlinear: bool, is_dense: bool = False) -> list[int]:
        residuals = self.smoother.residuals
        indices, tests = self.space.screen_curves(residuals, self._design_effects, self.curved)
        n_significant = len(select_discoveries(tests.p_values, ENTRY_RATE, len(indices)))
        if not (is_nonlinear or n_significant):
            return []
        n_curves, n_candidates = n_significant + len(self.curved), len(indices) + len(self.curved)
        is_dense = is_dense or n_curves >= max(3, _DENSE_FRACTION * n_candidates)
        rate = _DENSE_CURVE_RATE if is_dense else _LOOSE_RATE if n_significant else ENTRY_RATE
        # A needless curve costs more where grouping leaves few independent rows to shrink it by.
        p_values = tests.p_values * self._design_effects[indices].clip(1, rate / ENTRY_RATE)
        return [indices[j] for j in select_discoveries(p_values, rate, len(indices))]

    def _add_curves(self, indices: Sequence[int]) -> None:
        is_requested = self.space.is_formula
        n_knots = int(np.clip(self.n_rows ** (0.6 if is_requested else 0.4), 16, 64))
        for index in indices:
            axis, line = self.space.axes[index], self.mains[index]
            assert isinstance(axis, NumericAxis)
            sign, width = (
                self.space.get_sign(axis.term),
                sum(self.mains[j].term.width for j in self.curved),
            )
            if not (sign or is_requested) and width > self.budget:
                continue
            max_distinct = min(self.n_rows / 100, 150, self.budget / len(indices))
            n_knots = min(n_knots, max(8, int(self.budget / len(indices))))
            term, prior = axis.build_curve(n_knots, int(max_distinct), sign, is_requested)
            prior.design_effect = self._design_effects[index]
            smallest = 10 * len(prior.components) * self.smoother.noise_variance / self.n_rows
            curve = self._penalize(term, prior, np.maximum(line.prior.variances[:, 0], smallest))
            assert isinstance(term, LinearSpline)
            curve.coef, curve.df = line.coef * np.array(term.knots), line.df
            self.mains[index] = curve
            self.curved.add(index)

    def search_curves(self, is_dense: bool = False) -> None:
        """Turn lines into curves. `is_dense` says that many are known to be needed."""
        report_progress("Selecting curves")
        axes = self.space.axes
        monotone = [
            i for i, x in axes.items() if isinstance(x, NumericAxis) and self.space.get_sign(x.term)
        ]
        is_nonlinear = is_dense
        for _ in range(_CURVE_ROUNDS):
            count, selected = len(self.curved), self._select_curves(is_nonlinear, is_dense)
            self._add_curves(
                [i for i in dict.fromkeys(monotone + selected) if i not in self.curved]
            )
            if len(self.curved) == count:
                return
            is_nonlinear = is_nonlinear or bool(selected)
            self._refit(_UPDATES_PER_ROUND)

    def fit_requested(self, curves: Sequence[int], pairs: Sequence[tuple[int, int]]) -> None:
        """Add these terms without a test, and iterate their variances to convergence."""
        self._add_curves(curves)
        for pair in pairs:
            self.pairs[pair] = self._build_pair(pair, self._n_pair_knots, is_fine=False)
        for _ in range(_REQUESTED_ROUNDS):
            self._refit(_UPDATES_PER_ROUND)

    # Pairs.

    @property
    def _n_pair_knots(self) -> int:
        return int(np.clip(np.cbrt(self.n_rows), 5, 12))

    def _build_pair(self, pair: tuple[int, int], n_knots: int, is_fine: bool) -> PenalizedTerm:
        max_distinct = (
            min(FINE_PAIR_CELLS, int(np.sqrt(self.budget / 2))) if is_fine else PAIR_CELLS
        )
        sides = [self.space.axes[index].build_pair_factor(n_knots, max_distinct) for index in pair]
        factors, kernels = zip(*sides, strict=True)
        prior = Prior.from_kernels(priors.build_pair_kernels(*kernels))
        prior.design_effect = self._design_effects[list(pair)].min()
        variance = 30 * self.smoother.noise_variance / self.n_rows
        return self._penalize(Interaction(factors), prior, variance)

    def _count_pair_coefficients(self) -> int:
        return sum(pair.term.width for pair in self.pairs.values())

    def search_pairs(self) -> None:
        n_significant, tried = 0, set[tuple[int, int]]()
        budget = min(self.budget, 1.5 * self.n_rows)
        n_knots = self._n_pair_knots
        for round_index in range(_PAIR_ROUNDS):
            report_progress("Selecting pairs", round_index, _PAIR_ROUNDS)
            importances = np.array([term.prior.variances.sum() for term in self.mains])
            pairs, tests, is_fine = self.space.screen_pairs(
                self.smoother.residuals, self._design_effects, importances
            )
            significant = select_discoveries(
                tests.p_values, ENTRY_RATE, self.space.n_possible_pairs
            )
            n_significant += sum(pairs[j] not in tried for j in significant)
            is_dense = n_significant >= max(4, _DENSE_FRACTION * self.space.n_possible_pairs)
            if not (significant.size or is_dense):
                return
            used, uses = self._count_pair_coefficients(), Counter[int]()
            limit = used + (budget - used) / (_PAIR_ROUNDS - round_index)
            rate = np.inf if is_dense else _LOOSE_RATE
            for j in select_discoveries(tests.p_values, rate, self.space.n_possible_pairs):
                if (
                    self._count_pair_coefficients() >= limit
                    or len(self.pairs) >= self.space.max_pairs
                ):
                    break
                is_echo = not is_dense and sum(uses[i] for i in pairs[j]) >= _MAX_USES_PER_ROUND
                if pairs[j] not in tried and not is_echo:
                    factor = 2 if tests.z[j] > _DOUBLE_KNOTS_Z and uses.total() < 6 else 1
                    is_detailed = bool(is_fine[j] or tests.z[j] > _FINE_Z)
                    self.pairs[pairs[j]] = self._build_pair(pairs[j], factor * n_knots, is_detailed)
                    tried.add(pairs[j])
                    uses.update(pairs[j])
            if not uses:
                return
            if round_index:
                self._add_curves(self._select_curves(is_nonlinear=True))
            self._refit(_UPDATES_PER_ROUND - 1)
            self._prune_pairs(0.0 if is_dense else _MIN_LOG_BAYES_FACTOR)

    def _prune_pairs(self, min_log_bayes_factor: float) -> None:
        """Drop the pairs that the others make needless.

        Correlated pairs each look needless beside the other, so a pass drops only one of them.
        """
        rows = np.arange(0, self.n_rows, 1 + self.n_rows // _MAX_CORRELATION_ROWS)
        for _ in range(_PRUNING_PASSES):
            evidence = {k: self.smoother.compute_log_bayes_factor(x) for k, x in self.pairs.items()}
            weak = [key for key in evidence if evidence[key] < min_log_bayes_factor]
            dropped: list[Floats] = []
            for key in sorted(weak, key=evidence.__getitem__):
                pair = self.pairs[key]
                effect = (BlockMatrix([pair.block]).take_rows(rows) @ pair.coef.T).ravel()
                effect /= np.linalg.norm(effect) + 1e-300
                if all(abs(effect @ other) < _MAX_CORRELATION for other in dropped):
                    dropped.append(effect)
                    del self.pairs[key]
            if weak:
                self._refit(1)
            if len(dropped) == len(weak):
                return
