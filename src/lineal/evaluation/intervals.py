"""95% confidence intervals for metrics that are measured on a sample of rows.

Every estimate carries its influence function: how much each sampling unit, a row or a group of
rows, moves it. Weights, groups and paired differences all follow from that. An influence is made of
sums over the unit's rows, so partitioned data adds them up by random bucket, each a unit.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from lineal._utils.types import Array, Floats, Indices
from lineal.evaluation.predictions import BUCKET_COUNT, Predictions
from lineal.metrics.inputs import make_partition_rng
from lineal.partitions import Dataset, InMemory, Partitions

Z_95 = 1.959963984540054
RESAMPLE_COUNT = 2000
# With more units than this, the bootstrap resamples this many random sums of them, so that its cost
# does not grow with the rows. The binary report of benchmarks/metrics.py exercises it.
MAX_BOOTSTRAP_UNITS = 400

RowFunction = Callable[[Predictions], Array]  # a value per row; it may run in another process


class Interval(NamedTuple):
    """A point estimate and its 95% confidence interval, which is NaN if there is none."""

    value: float
    lower: float = np.nan
    upper: float = np.nan


@dataclass(frozen=True)
class Estimate:
    interval: Interval
    influence: Floats | None = None  # None if there is no interval
    effective_size: float = 0  # the effective number of independent units
    resolution: float = 0  # for a proportion: how far one row moves it
    denominators: Floats | None = None  # for a bootstrapped ratio: each unit's fraction of it
    max_difference: float = 1  # for a metric that is not bootstrapped: the width of its range

    @property
    def value(self) -> float:
        return self.interval.value

    def transform(self, interval: Iterable[float], derivative: float) -> "Estimate":
        """Apply a monotone function, given its values on the interval and its derivative."""
        value, *bounds = map(float, interval)
        interval = Interval(value, *(bounds if derivative >= 0 else bounds[::-1]))
        influence = None if self.influence is None else self.influence * derivative
        resolution = self.resolution * abs(derivative)
        return replace(self, interval=interval, influence=influence, resolution=resolution)


UNDEFINED = Estimate(Interval(np.nan))


def compute_wilson_interval(proportion: float, n_rows: float) -> Interval:
    shrinkage = Z_95**2 / n_rows
    center = (proportion + shrinkage / 2) / (1 + shrinkage)
    radius = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4) / (1 + shrinkage)
    lower, upper = np.clip([center - radius, center + radius], [0, proportion], [proportion, 1])
    return Interval(proportion, 0.0 if proportion == 0 else float(lower), float(upper))


def _compute_t_quantile(size: float) -> float:
    return float(stdtrit(max(size - 1, 1), 0.975))


def compute_bessel_factor(size: float) -> float:
    """Return Bessel's correction for a standard deviation of `size` units."""
    return float(np.sqrt(size / max(size - 1, 0.5)))


@lru_cache(maxsize=1)
def _draw_resample_counts(n_units: int) -> Floats:
    """Return how often each bootstrap resample (a row) draws each unit (a column)."""
    draws = np.random.default_rng(1).integers(n_units, size=(RESAMPLE_COUNT, n_units))
    draws += n_units * np.arange(RESAMPLE_COUNT)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(-1, n_units).astype(np.float64)


class _WeightedRows(NamedTuple):
    predictions: Predictions
    weight: Floats  # at most 1
    unit_indices: Indices | None  # None if each row is a unit

    @classmethod
    def from_predictions(cls, p: Predictions, max_weight: float) -> "_WeightedRows":
        weight = np.ones(len(p.y)) if p.weight is None else p.weight / max_weight
        if p.buckets is None and p.groups is not None:
            return cls(p, weight, np.unique(p.groups, return_inverse=True)[1])
        return cls(p, weight, p.buckets)

    def apply_weights(self, function: RowFunction | None) -> Array:
        return self.weight if function is None else self.weight * function(self.predictions)

    def sum_by_unit(self, function: RowFunction | None) -> Array:
        with np.errstate(all="ignore"):
            values = self.apply_weights(function)
        size = 0 if self.predictions.buckets is None else BUCKET_COUNT
        return values if self.unit_indices is None else np.bincount(self.unit_indices, values, size)


def _summarize_partition(p: Predictions) -> tuple[int, float, float, bool]:
    weight = np.ones(1) if p.weight is None else p.weight
    return len(p.y), weight.min(), weight.max(), p.groups is not None


class EvaluationSet:
    """One target's predictions for rows of positive weight, and estimators over those rows.

    Where a method takes a `RowFunction` or None, None stands for 1 in every row.
    """

    def __init__(self, partitions: Partitions[Predictions]) -> None:
        self.partitions, self.is_in_memory = partitions, isinstance(partitions, InMemory)
        sizes, lows, highs, grouped = zip(*partitions.collect(_summarize_partition), strict=True)
        self.n_rows, self.is_grouped, max_weight = sum(sizes), any(grouped), max(highs)
        self._is_iid = not self.is_grouped and min(lows) == max_weight
        self._rows = partitions.map(lambda p: _WeightedRows.from_predictions(p, max_weight))
        weights = self._rows.reduce(lambda rows: rows.sum_by_unit(None))
        self._nonempty_units = slice(None) if self.is_in_memory else weights > 0
        self._unit_weights = weights[self._nonempty_units]
        self.n_units = len(self._unit_weights)  # for partitioned data, a lower bound
        self.effective_size = self._compute_kish_sizes(None, self._unit_weights)[0]

    def map_predictions(self, function: Callable[[Predictions], Predictions]) -> "EvaluationSet":
        """Return the same rows and weights with other predictions."""
        other = copy(self)
        other.partitions, other.preview = self.partitions.map(function), function(self.preview)
        other._rows = self._rows.map(lambda r: r._replace(predictions=function(r.predictions)))
        return other

    @cached_property
    def preview(self) -> Predictions:
        """All rows if they are in memory, else random ones: for plots, and for shared fields."""
        if self.is_in_memory:
            return self.partitions.reduce(lambda p: p)
        n_rows = self.n_rows

        def draw_rows(p: Predictions, index: int) -> Predictions:
            size = 100 if len(p.classes) > 2 else 20_000  # many classes need only shared fields
            return p.take_rows(make_partition_rng("shown", index).random(len(p.y)) < size / n_rows)

        drawn = self.partitions.map_with_index(draw_rows)
        return Predictions.concatenate(drawn.collect(lambda p: p))

    def to_metric_input(self, y: RowFunction, score: RowFunction) -> Partitions[Dataset]:
        """Return weighted rows, which `lineal.metrics` takes as its second argument."""
        return self.partitions.map(lambda p: Dataset(score(p), y(p), p.weight))

    def find_range(self, function: RowFunction) -> tuple[float, float]:
        def find_bounds(p: Predictions) -> tuple[float, float]:
            with np.errstate(all="ignore"):
                return float(np.min(values := function(p))), float(np.max(values))

        lows, highs = zip(*self.partitions.collect(find_bounds), strict=True)
        return min(lows), max(highs)

    def sum_by_unit(self, *functions: RowFunction | None) -> list[Floats]:
        """Return each unit's weighted sum, for each function."""
        sums = self._rows.reduce(lambda rows: [rows.sum_by_unit(f) for f in functions])
        return [values[self._nonempty_units] for values in sums]

    def sum_by_bin(
        self, get_bin: RowFunction, n_bins: int, function: RowFunction | None = None
    ) -> Array:
        """Return the weighted sum in each bin, on the scale of `sum_by_unit`."""
        return self._rows.reduce(
            lambda r: np.bincount(get_bin(r.predictions), r.apply_weights(function), n_bins)
        )

    def compute_mean(self, function: RowFunction) -> float:
        return float(self.sum_by_unit(function)[0].sum() / self._unit_weights.sum())

    def compute_effective_size(self, subset: RowFunction) -> float:
        """Return the effective number of independent units among the rows in `subset`."""
        return self._compute_kish_sizes(subset, self.sum_by_unit(subset)[0])[0]

    def _compute_kish_sizes(self, subset: RowFunction | None, sums: Floats) -> tuple[float, float]:
        """Return Kish's effective number of units and of rows, given the units' weight `sums`."""
        total = sum_of_squares = sums.sum()
        if not self._is_iid:
            sum_of_squares = self._rows.reduce(lambda r: r.apply_weights(subset) @ r.weight)
        n_rows = float(total**2 / sum_of_squares)
        return float(total**2 / (sums @ sums)) if self.is_grouped else n_rows, n_rows

    def estimate_proportion(
        self, event: RowFunction, subset: RowFunction | None = None
    ) -> Estimate:
        """Use Wilson's interval, for as many independent rows as give the observed variance."""
        joint_event = event if subset is None else lambda p: event(p) * subset(p)
        events, weights = self.sum_by_unit(joint_event, subset)
        if not (total := weights.sum()):
            return UNDEFINED
        value = min(1.0, float(events.sum() / total))
        influence = (events - value * weights) / total
        size, max_rows = self._compute_kish_sizes(subset, weights)
        n_rows = size
        if not self._is_iid and 0 < value < 1 and size > 1.5:
            std_error = float(np.linalg.norm(influence)) * compute_bessel_factor(size)
            variance = (std_error * _compute_t_quantile(size) / Z_95) ** 2
            n_rows = min(max_rows, value * (1 - value) / max(variance, 1e-300))
        return Estimate(compute_wilson_interval(value, n_rows), influence, size, 1 / n_rows)

    def estimate_mean(self, function: RowFunction, minimum: float = 0.0) -> Estimate:
        """Estimate the mean of a function whose values are at least `minimum`."""
        return self.estimate_ratio(function, None, minimum, self.find_range(function)[1])

    def estimate_ratio(
        self, numerator: RowFunction, denominator: RowFunction | None, low: float, high: float
    ) -> Estimate:
        """Estimate the ratio of two weighted sums, which is known to lie from `low` to `high`."""
        numerators, denominators = self.sum_by_unit(numerator, denominator)
        total = denominators.sum()
        if not np.isfinite(value := float(numerators.sum() / total)) or self.n_units < 2:
            return Estimate(Interval(value))
        influence, denominators = (numerators - value * denominators) / total, denominators / total
        bounds = value + self._bootstrap(influence, denominators)
        interval = Interval(value, *bounds.clip(min(low, value), max(high, value)).tolist())
        return Estimate(interval, influence, self.effective_size, denominators=denominators)

    def _bootstrap(self, influence: Floats, denominators: Floats) -> Floats:
        """Return the studentized bootstrap interval of a ratio, relative to its value."""
        if not (scale := np.abs(influence).max()):
            return np.zeros(2)
        buckets = self._bootstrap_buckets
        u, d = np.bincount(buckets, influence / scale), np.bincount(buckets, denominators)
        # einsum, since the product is too small to be worth waking BLAS's threads for.
        moments = [u, d, u * u, u * d, d * d]
        shift, total, uu, ud, dd = np.einsum("kj,ij->ki", moments, _draw_resample_counts(len(u)))
        error = shift / np.maximum(total, 1e-100)
        variance = np.maximum(uu - 2 * error * ud + error**2 * dd, 1e-24)
        low, high = np.quantile(shift / np.sqrt(variance), [0.025, 0.975])
        # A sample that lacks the rare large values also hides its skew, so neither side may be
        # shorter than that of a normal interval.
        quantiles = np.array([-max(high, Z_95), max(-low, Z_95)])
        return np.asarray(quantiles * scale * np.linalg.norm(influence / scale))

    @cached_property
    def _bootstrap_buckets(self) -> Indices:
        """Each unit's random bucket. Sums over buckets are independent, as the units are."""
        return np.random.default_rng(0).permutation(self.n_units) % MAX_BOOTSTRAP_UNITS

    def estimate_difference(self, a: Estimate, b: Estimate) -> Interval:
        """Estimate a - b, paired on the same rows."""
        value = a.value - b.value
        if a.influence is None or b.influence is None:
            return Interval(value)
        influence = a.influence - b.influence
        if a.denominators is not None:
            return Interval(value, *(value + self._bootstrap(influence, a.denominators)).tolist())
        # A pseudo-count of disagreement each way keeps a few real ones from looking significant.
        std_error = float(np.sqrt(influence @ influence + a.resolution**2 + b.resolution**2))
        radius = _compute_t_quantile(min(a.effective_size, b.effective_size)) * std_error
        limit = float(a.max_difference)
        return Interval(value, max(value - radius, -limit), min(value + radius, limit))


def estimate_on_logit_scale(value: float, influence: Floats, size: float) -> Estimate:
    """Use a t interval on the logit scale, for a metric from 0 to 1 and `size` effective units."""
    if size < 1.5 or not 1e-12 < value < 1 - 1e-12:  # the rows give no estimate of the variance
        interval = compute_wilson_interval(min(max(value, 0), 1), size)
        return Estimate(interval, influence, size, resolution=1 / size)
    radius = _compute_t_quantile(size) * np.linalg.norm(influence) / (value * (1 - value))
    lower, upper = expit(logit(value) + np.array([-radius, radius])).tolist()
    return Estimate(Interval(value, min(lower, value), max(upper, value)), influence, size)


def average_estimates(estimates: Iterable[Estimate]) -> Estimate:
    """Return the macro average of those that are defined, for a metric from 0 to 1."""
    influence, defined = np.zeros(1), []
    for estimate in estimates:
        if estimate.influence is not None:
            influence = influence + estimate.influence
            defined.append([*estimate.interval, estimate.effective_size, estimate.resolution])
    if not (count := len(defined)):
        return UNDEFINED
    values, lowers, uppers, sizes, resolutions = np.array(defined).T
    # The separate intervals account for small counts, and the influence for the covariances.
    value, joint = float(values.mean()), Z_95 * np.linalg.norm(influence)
    below, above = (max(joint, np.linalg.norm(end - values)) / count for end in (lowers, uppers))
    interval = Interval(value, max(0.0, float(value - below)), min(1.0, float(value + above)))
    size, resolution = count**2 / np.sum(1 / sizes), np.hypot.reduce(resolutions) / count
    return Estimate(interval, influence / count, size, resolution)
