"""A model's metrics, paired with those of the baseline or of another model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lineal import metrics
from lineal._utils.types import Array
from lineal.evaluation import actual_expected, metric_estimates
from lineal.evaluation.actual_expected import Decile, Segment
from lineal.evaluation.gains import GainsCurve
from lineal.evaluation.intervals import EvaluationSet, Interval
from lineal.evaluation.metric_estimates import METRICS, Estimates, MetricInfo, estimate_metrics

Significance = Literal["better", "worse", "within noise", "undefined"]  # also values in JSON


@dataclass(frozen=True)
class MetricEstimate:
    """One metric of a model and of a reference, on the same rows.

    Attributes
    ----------
    name : str
        The metric's key, such as ``"rmse"``.
    model, rival, difference : Interval
        The model's value, the reference's (in a `Report`, the baseline's), and the first minus the
        second. Each has `value`, and the `lower` and `upper` bounds of a 95% confidence interval.
    """

    name: str
    model: Interval
    rival: Interval
    difference: Interval

    @property
    def info(self) -> MetricInfo:
        return METRICS[self.name]

    @property
    def standing(self) -> Significance:
        """The result of the paired test. ``"within noise"`` means not significant."""
        value, lower, upper = self.difference
        if np.isnan(lower):
            return "undefined"
        is_rounding_error = abs(value) <= 1e-12 * max(abs(self.model.value), abs(self.rival.value))
        if is_rounding_error or lower <= 0 <= upper:
            return "within noise"
        return "better" if value * self.info.sign > 0 else "worse"


def compare_estimates(rows: EvaluationSet, a: Estimates, b: Estimates) -> dict[str, MetricEstimate]:
    """Pair the metrics that both `a` and the reference `b` have."""
    differences = {name: rows.estimate_difference(a[name], b[name]) for name in a if name in b}
    return {k: MetricEstimate(k, a[k].interval, b[k].interval, d) for k, d in differences.items()}


@dataclass(frozen=True)
class Assessment:
    """One target's metrics (`figures`), each paired with the baseline's."""

    rows: EvaluationSet
    figures: dict[str, MetricEstimate]

    @classmethod
    def from_rows(cls, rows: EvaluationSet, estimates: Estimates | None = None) -> "Assessment":
        """Pass the model's `estimates` if they have been computed already."""
        model = estimates or estimate_metrics(rows)
        return cls(rows, compare_estimates(rows, model, estimate_metrics(rows, for_baseline=True)))

    @cached_property
    def confusion_matrix(self) -> Array:
        labels = range(len(self.rows.preview.classes))
        return self.rows.partitions.reduce(
            lambda p: metrics.confusion_matrix(p.y, p.y_pred, labels, sample_weight=p.weight)
        )

    @cached_property
    def gains_curve(self) -> GainsCurve | None:
        return actual_expected.build_gains_curve(self.rows)

    @cached_property
    def deciles(self) -> list[Decile]:
        """Actual against expected values by decile of the score; empty for many classes."""
        return actual_expected.compute_deciles(self.gains_curve) if self.gains_curve else []

    @cached_property
    def by_column(self) -> dict[str, list[Segment]]:
        """Actual against expected values by each of a lineal model's main columns."""
        return actual_expected.compute_column_segments(self.rows)

    @cached_property
    def per_class(self) -> list[dict[str, Interval]]:
        classes = range(len(self.rows.preview.classes))
        by_class = (metric_estimates.estimate_class_metrics(self.rows, k) for k in classes)
        return [{name: e.interval for name, e in estimates.items()} for estimates in by_class]

    @cached_property
    def majority_comparison(self) -> tuple[int, MetricEstimate]:
        """The majority class of these rows, and the accuracy against always predicting it."""
        majority = int(self.confusion_matrix.sum(axis=1).argmax())
        events = metric_estimates.is_correct, metric_estimates.match_class(majority)
        model, reference = ({"accuracy": self.rows.estimate_proportion(e)} for e in events)
        return majority, compare_estimates(self.rows, model, reference)["accuracy"]
