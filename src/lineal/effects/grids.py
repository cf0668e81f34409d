"""The points of a variable at which its effect is evaluated, and the share of rows at each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.effects.records import EPOCH_YEAR, MISSING_LABEL, Axis
from lineal.model.fit_info import TrainingInfo
from lineal.preprocessing.column_encoders import SECONDS_PER_YEAR
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.terms import Linear, LinearSpline, OneHot, Term
from lineal.preprocessing.variables import (
    CalendarField,
    CategoricalVariable,
    CategoryVariable,
    DateTrend,
    IsMissing,
    NumberVariable,
    NumericVariable,
    Variable,
)

_CURVE_POINTS, _PAIR_POINTS = 41, 13
_MAX_INTEGER_POINTS = 32
_SAMPLES_PER_QUANTILE, _EXACT_SAMPLE_SIZE = 16, 2_000


@dataclass(frozen=True, eq=False)
class Grid:
    axis: Axis
    inputs: dict[Variable, Array]  # each variable's value or code at each point
    weight: Floats  # the share of the training rows at each point, or a guess at it
    has_shares: bool = True  # False if `weight` is a guess
    reference: int | None = None  # the point whose effect is 0


def is_two_valued(mean: float, variance: float, low: float, high: float) -> bool:
    """Only a variable that is always `low` or `high` attains this bound on its variance."""
    return bool(low < high and np.isclose(variance, (mean - low) * (high - mean), 1e-6, 0))


def _interpolate_quantiles(quantiles: Floats) -> Floats:
    """Return a sample with these evenly spaced quantiles, whose tails thin out."""
    steps = (np.arange(_SAMPLES_PER_QUANTILE) + 0.5) / _SAMPLES_PER_QUANTILE
    fractions = np.tile(steps, (len(quantiles) - 1, 1))
    low, high = quantiles[[0, -1]]
    if is_integer := np.all(quantiles % 1 == 0):  # spread each tie over the reals that round to it
        first, stop = (quantiles.searchsorted(quantiles, side) for side in ("left", "right"))
        quantiles = quantiles + (np.arange(len(quantiles)) - first + 0.5) / (stop - first) - 0.5
    widths = np.diff(quantiles)

    def compute_tail(outer_width: float, inner_width: float) -> Floats:
        """Start at the density of the next interval, and fall off as a power."""
        slope = min(1, inner_width / outer_width) if inner_width and outer_width else 0.2
        return np.asarray(slope * steps / (1 - (1 - slope) * steps))

    fractions[0] = 1 - compute_tail(*widths[:2])[::-1]
    fractions[-1] = compute_tail(*widths[:-3:-1])
    sample = (quantiles[:-1, None] + widths[:, None] * fractions).ravel()
    return np.asarray(sample.round().clip(low, high) if is_integer else sample)


def _bin_linearly(sample: Floats, values: Floats) -> Floats:
    """Return the share of `sample` at each value; one between two is divided between them."""
    positions = np.interp(sample, values, np.arange(len(values)))
    lower, size = positions.astype(np.intp), len(values) + 1
    counts = np.bincount(lower, 1 - positions + lower, size)
    return np.asarray(counts + np.bincount(lower + 1, positions - lower, size))[:-1] / len(sample)


@dataclass(frozen=True, eq=False)
class GridBuilder:
    """Builds grids from the statistics that a model stores for its features."""

    encoder: Encoder
    info: TrainingInfo

    @cached_property
    def _main_terms(self) -> dict[Variable, tuple[Term, slice]]:
        pairs = zip(self.encoder.terms, self.encoder.term_slices, strict=True)
        kinds = Linear | LinearSpline | OneHot
        return {term.variable: (term, part) for term, part in pairs if isinstance(term, kinds)}

    def get_factor_mean(self, factor: Linear | OneHot) -> float:
        """Return the training mean of a number, or of one level's indicator."""
        if isinstance(factor, OneHot):
            return float(self._get_level_shares(factor.variable)[factor.levels[0]])
        return float(self.info.feature_means[self._main_terms[factor.variable][1]][0])

    def _get_level_shares(self, variable: CategoricalVariable) -> Floats:
        """Return each level's share of the rows; NaN for one without a feature."""
        shares = np.full(len(variable.labels), np.nan)
        term, features = self._main_terms.get(variable, (None, slice(0)))
        if isinstance(term, OneHot):
            shares[list(term.levels)] = self.info.feature_means[features].clip(0, 1)
        return shares

    def _get_missing_share(self, variable: Variable) -> float:
        if not isinstance(variable, NumberVariable | DateTrend | CalendarField):
            return 0.0
        return float(np.nan_to_num(self._get_level_shares(IsMissing(variable.column))[1]))

    def build_levels(self, variable: CategoricalVariable, factor: Term | None = None) -> Grid:
        """Return the levels of a pair's one-hot `factor`, or else all that training had."""
        shares, labels = self._get_level_shares(variable), list(variable.labels)
        codes, omitted = np.flatnonzero(~np.isnan(shares)), np.flatnonzero(np.isnan(shares))
        remainder, reference = 1 - np.nansum(shares) - self._get_missing_share(variable), None
        if len(omitted) and remainder > 1e-9:
            # Several levels without a feature are the reference and those that training lacked.
            shares[omitted[0]], codes = remainder, np.union1d(codes, omitted[:1])
            reference = int(codes.searchsorted(omitted[0]))
            if len(omitted) > 1:
                labels[omitted[0]] = "(other)"
        if isinstance(factor, OneHot):
            codes, reference = np.array(factor.levels), None
        levels = tuple(labels[code] for code in codes)
        if len(levels) == 2 and (reference is None or len(labels) == 2):
            # "no" sorts before "yes", as does "false" before "true".
            reference = min((0, 1), key=lambda i: (levels[i][:1] == "(", levels[i].casefold()))
        is_ordered = True
        if isinstance(
            variable, CategoryVariable
        ):  # levels are sorted unless their type has an order
            is_ordered = list(variable.column.levels) != sorted(variable.column.levels)
        has_shares = not np.isnan(shares[codes]).all()  # a formula may omit the main effect
        weight = np.nan_to_num(shares[codes], nan=0.0 if has_shares else 1 / len(codes))
        axis = Axis(variable.name, np.empty(0), levels, is_ordered=is_ordered)
        return Grid(axis, {variable: codes}, weight, has_shares, reference)

    def build_values(self, variable: NumericVariable, factor: Term | None, is_pair: bool) -> Grid:
        """Return the knots of a linear spline `factor`, or else points over the training range."""
        (low, high), quantiles = variable.training_range, np.array(variable.quantiles)
        sample = _interpolate_quantiles(quantiles) if len(quantiles) > 2 else None
        term, features = self._main_terms.get(variable, (None, slice(0)))
        means, stds = self.info.feature_means[features], self.info.feature_stds[features]
        missing_share, has_shares = self._get_missing_share(variable), True
        if isinstance(factor, LinearSpline):
            values = np.array(factor.knots)
            weight = np.full(len(values), 1 / len(values))
            if factor is term:
                imputed = _bin_linearly(np.array([_get_fill_value(variable)]), values)
                weight = np.maximum(means - missing_share * imputed, 0) / (1 - missing_share)
            is_inside = (values >= low) & (values <= high)
            values, weight = (x[is_inside | is_pair] for x in (values, weight))
            if factor is term and np.all(np.diff(values) == 1):  # a knot for every value
                sample = values.repeat(np.ceil(_EXACT_SAMPLE_SIZE * weight).astype(np.intp))
        elif isinstance(term, Linear) and is_two_valued(
            means[0], stds[0] ** 2 / (1 - missing_share), low, high
        ):
            values, sample = np.array([low, high]), None
            weight = np.array([high - means[0], means[0] - low]) / (high - low)
        else:
            count = _PAIR_POINTS if is_pair else _CURVE_POINTS
            values = _choose_values(low, high, sample, count)
            if has_shares := sample is not None:
                weight = _bin_linearly(np.asarray(sample), values)
            elif term is None:
                weight = np.full(len(values), 1 / len(values))
            else:
                weight = np.exp(-0.5 * np.minimum(((values - means[0]) / (stds[0] or 1)) ** 2, 50))
                weight /= weight.sum()
        axis = Axis(variable.name, values, is_ordered=True, sample=sample)
        if isinstance(variable, DateTrend):
            origin = EPOCH_YEAR + variable.column.origin / SECONDS_PER_YEAR
            sample = None if sample is None else sample + origin
            axis = Axis(variable.column.name, values + origin, (), True, True, sample)
        grid = Grid(axis, {variable: values}, weight, has_shares, 0 if len(values) == 2 else None)
        return grid if is_pair else self._append_missing(grid, variable)

    def _append_missing(self, grid: Grid, variable: NumericVariable) -> Grid:
        if not isinstance(variable, NumberVariable | DateTrend):
            return grid
        if (indicator := IsMissing(variable.column)) not in self._main_terms:
            return grid
        values, share = grid.inputs[variable], self._get_missing_share(variable)
        inputs: dict[Variable, Array] = {
            variable: np.append(values, _get_fill_value(variable)),
            indicator: np.append(np.zeros(len(values), np.int32), np.int32(1)),
        }
        axis = replace(grid.axis, levels=(MISSING_LABEL,))
        return replace(
            grid, axis=axis, inputs=inputs, weight=np.r_[grid.weight * (1 - share), share]
        )


def _get_fill_value(variable: NumericVariable) -> float:
    return variable.column.fill_value if isinstance(variable, NumberVariable) else 0.0


def _choose_values(low: float, high: float, sample: Floats | None, count: int) -> Floats:
    """Return evenly spaced values, and some of `sample` where it is denser than those."""
    values = np.linspace(low, high, count)
    if sample is None:
        return np.unique(values)
    is_integer = np.all(sample % 1 == 0) and low % 1 == high % 1 == 0
    if is_integer and high - low < _MAX_INTEGER_POINTS:
        return np.arange(low, high + 1)
    candidates = sample[np.linspace(1, len(sample) - 2, count).astype(np.intp)]
    is_dense = np.gradient(candidates) < (high - low) / count / 2
    is_dense[[0, -1]] = is_dense[[1, -2]]
    values = np.append(values, candidates[is_dense])
    return np.unique(values.round() if is_integer else values)
