"""The report on one model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lineal._utils.formatting import (
    format_count,
    format_estimate,
    format_interval,
    format_number,
    quote_label,
)
from lineal.evaluation.adapters import Predictor, get_record
from lineal.evaluation.assessment import Assessment, MetricEstimate
from lineal.evaluation.diagnostics import run_diagnostics
from lineal.evaluation.effects import Effect, find_largest_effects, find_positive_output
from lineal.evaluation.intervals import EvaluationSet, Interval
from lineal.evaluation.metric_estimates import METRICS, count_classes
from lineal.exceptions import InputError
from lineal.model import Model
from lineal.report import segment_tables
from lineal.report.document import Chart, Document, Table
from lineal.report.verdict import describe_method, summarize_model

if TYPE_CHECKING:
    import polars as pl

    from lineal.effects.records import ModelEffects

MAX_TERMS = 20
MAX_TABLE_CLASSES = 30  # `to_dict` has them all
_SIGNIFICANCE_LABELS = {"within noise": "not significant", "undefined": ""}


@dataclass(frozen=True, repr=False, eq=False)
class Report(Document):
    """The evaluation of one model, as `lineal.evaluate` and `lineal.report.held_out` return it.

    Print it, show it in a notebook, or use `to_dict`, `to_html` or `save`.

    Attributes
    ----------
    title, verdict : str
        The heading, and the result in plain words.
    findings : list of str
        The `alarms`, then diagnostics such as outliers, bias and poor calibration.
    figures : dict
        The metrics by name. Each has `model`, `rival` (the baseline) and `difference`, and each of
        those has `value`, `lower` and `upper`.
    term_effects : polars.DataFrame or None
        The effects of a lineal model's most important terms.
    effects : list
        The model's largest coefficients.
    threshold : float or None
        The decision threshold of a binary classifier.
    model : estimator or None
        The fitted model that the effects and `threshold` describe.
    how : str
        The validation scheme, in words. It is empty for `lineal.evaluate`.
    alarms : sequence of str
        Warnings of target leakage, duplicate or training rows, and folds that failed.
    notes : sequence of str
        Other remarks, from `with_model`.
    assessments : list
        One item per target, each with its own `figures`, and with actual against expected values
        in `deciles` and `by_column`.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> X, y = X[:, :2], X @ [2, 1, 0.5]
    >>> model = lineal.LinearRegressor(alpha=0).fit(X[:100], y[:100])
    >>> report = lineal.evaluate(model, X[100:], y[100:])
    >>> list(report.figures)
    ['rmse', 'mae', 'r2']
    >>> rmse = report.figures["rmse"]
    >>> rmse.model.upper < rmse.rival.lower
    True
    >>> report.effects[0].name
    'x0'
    """

    assessments: list[Assessment]
    model: Predictor | None = None
    how: str = ""
    alarms: Sequence[str] = ()
    notes: Sequence[str] = ()

    def with_model(self, model: Predictor, notes: Iterable[str] = ()) -> "Report":
        """Return a copy with the same metrics, and this model's effects and threshold.

        Parameters
        ----------
        model : estimator
            A fitted model, usually the cross-validated estimator after a fit on all rows.
        notes : iterable of str, default=()
            Sentences to append to `notes`.

        Returns
        -------
        Report
            The copy.
        """
        return replace(self, model=model, notes=[*self.notes, *notes])

    @property
    def figures(self) -> dict[str, MetricEstimate]:
        """Each metric by name, paired with the baseline's. Several targets raise ValueError."""
        if len(self.assessments) > 1:
            raise InputError("There are several targets. Use report.assessments[i].figures.")
        return self.assessments[0].figures

    @property
    def title(self) -> str:
        """The heading of the page."""
        names = [quote_label(n) for a in self.assessments if (n := a.rows.preview.target_name)]
        return f"How well the model predicts {', '.join(names) or 'its target'}"

    @property
    def verdict(self) -> str:
        """The result in plain words."""
        return " ".join(prefix + summarize_model(a) for prefix, a in self._targets)

    @cached_property
    def findings(self) -> list[str]:
        """The `alarms`, then the diagnostics."""
        texts = (prefix + text for prefix, a in self._targets for text in run_diagnostics(a.rows))
        return [*self.alarms, *texts]

    @cached_property
    def effects(self) -> list[Effect]:
        """The model's 20 largest coefficients, by standardized magnitude where that is known.

        Each has `name`, `output` (the class or target, if there are several), `coefficient`, the
        `lower` and `upper` bounds of its interval, and the standardized coefficient, `effect`.
        For two classes, a positive one favors the report's positive class.
        """
        return find_largest_effects(self.model, positive=self._positive_label)

    @property
    def term_effects(self) -> "pl.DataFrame | None":
        """`compute_term_effects` for the 20 most important terms, toward the positive class."""
        return self._model_effects.to_frame() if self._model_effects else None

    @cached_property
    def _model_effects(self) -> "ModelEffects | None":
        record = getattr(self.model, "model_", None)
        if not isinstance(record, Model) or record.training_info is None or not record.coef.size:
            return None
        from lineal.effects.compute import compute_model_effects  # imports Polars

        positive = find_positive_output(self.model, self._positive_label)
        return compute_model_effects(record, max_terms=MAX_TERMS, positive=positive)

    @property
    def _positive_label(self) -> object:
        return self.assessments[0].rows.preview.positive_label

    @property
    def threshold(self) -> float | None:
        """The score of the positive class from which a binary classifier predicts it."""
        if self.how and (record := get_record(self.model)) and record.threshold is not None:
            return float(record.threshold)  # each fold chose its own, but this one is deployed
        return self.assessments[0].rows.preview.threshold

    @property
    def _targets(self) -> list[tuple[str, Assessment]]:
        return [(format_target_prefix(a, len(self.assessments)), a) for a in self.assessments]

    def _describe_method(self) -> list[str]:
        sentences = describe_method(self.assessments[0].rows, self.how)
        if self.threshold not in (None, 0, 0.5):
            sentences.append(f"The threshold is {self.threshold:.4g}.")
        return [*sentences, *self.notes]

    def _build_tables(self) -> Iterator[Table]:
        for prefix, assessment in self._targets:
            rows = [format_metric_row(m, m.model, m.rival) for m in assessment.figures.values()]
            notes = [metric.info.meaning for metric in assessment.figures.values()]
            header = ["", "model", "baseline", "vs baseline"]
            yield Table(f"{prefix}Metrics", header, rows, notes=notes)
            if assessment.rows.preview.is_classification:
                yield _build_class_table(assessment)

    def _build_decile_tables(self) -> Iterator[Table]:
        for prefix, assessment in self._targets:
            if "gini" in assessment.figures:
                yield segment_tables.build_decile_table(assessment, prefix)

    def _build_effects_table(self, max_rows: int) -> Table | None:
        if (effects := self._model_effects) is None:
            return self._build_coefficient_table(max_rows)
        from lineal.effects.text import describe_scale, tabulate_terms

        header, *rows = tabulate_terms(replace(effects, terms=effects.terms[:max_rows]))
        caption = [
            describe_scale(effects),
            "Importance is a term's standard deviation in the score.",
        ]
        if len(rows) < effects.term_count:
            caption.append(f"These are the first {len(rows)} of {effects.term_count:,} terms.")
        return Table("What drives the prediction", header, rows, " ".join(caption))

    def _build_coefficient_table(self, max_rows: int) -> Table | None:
        if not (effects := self.effects[:max_rows]):
            return None
        columns = {"": [e.name for e in effects]}
        caption = "Coefficients are in each column's own units."
        if effects[0].output:
            columns["for"] = [str(e.output) for e in effects]
        if any(np.isfinite(e.effect) for e in effects):
            columns["standardized"] = [format_number(e.effect) for e in effects]
            caption = "A standardized coefficient is the change in score per standard deviation."
        columns["coefficient"] = [format_number(e.coefficient) for e in effects]
        if any(np.isfinite(e.lower) for e in effects):
            intervals = (Interval(e.coefficient, e.lower, e.upper) for e in effects)
            columns["95% interval"] = [format_interval(interval) for interval in intervals]
        if self._positive_label is not None:
            caption += f" A positive one favors {quote_label(self._positive_label)}."
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return Table("Largest coefficients", list(columns), rows, caption)

    def _build_charts(self) -> Iterator[Chart]:
        from lineal.report.charts import MAX_TARGETS, build_charts  # imports Matplotlib

        for prefix, assessment in self._targets[:MAX_TARGETS]:
            yield from build_charts(assessment, self.threshold, prefix)

    def _build_page_extras(self) -> dict[str, object]:
        from lineal.report import charts

        effects, targets = self._model_effects, self._targets[: charts.MAX_TARGETS]
        return {
            "slider": charts.compute_slider_data(self.assessments[0].rows, self.threshold),
            "effect_charts": charts.build_effect_charts(effects or self.effects),
            "effect_notes": charts.describe_effect_charts(effects) if effects else [],
            "segments": [
                {
                    "deciles": segment_tables.build_decile_table(assessment, prefix),
                    "charts": list(charts.build_segment_charts(assessment)),
                    "columns": list(segment_tables.build_column_tables(assessment)),
                }
                for prefix, assessment in targets
                if assessment.deciles
            ],
        }

    def _collect_results(self) -> dict[str, object]:
        first = self.assessments[0]
        targets = [
            {
                "target": a.rows.preview.target_name,
                "metrics": serialize_metrics(a),
                "deciles": a.deciles,
                "by_column": a.by_column,
            }
            for a in self.assessments
        ]
        results = {**serialize_task(first.rows), "held_out": self.how or None}
        results |= targets[0] if len(targets) == 1 else {"targets": targets}
        if first.rows.preview.is_classification:
            results |= {"threshold": self.threshold, "confusion_matrix": first.confusion_matrix}
            results["per_class"] = first.per_class
        results["term_effects"] = [] if (frame := self.term_effects) is None else frame.to_dicts()
        return {**results, "effects": self.effects, "notes": list(self.notes)}


def format_target_prefix(assessment: Assessment, n_targets: int) -> str:
    return f"For {quote_label(assessment.rows.preview.target_name)}: " if n_targets > 1 else ""


def format_metric_row(metric: MetricEstimate, *intervals: Interval) -> list[str]:
    """Return the metric's title, the intervals and the result of its paired test."""
    cells = [format_estimate(interval, metric.info.as_percent) for interval in intervals]
    return [metric.info.title, *cells, _SIGNIFICANCE_LABELS.get(metric.standing, metric.standing)]


def serialize_task(rows: EvaluationSet) -> dict[str, object]:
    if not rows.preview.is_classification:
        return {"task": "regression", "rows": rows.n_rows}
    classes, positive = rows.preview.classes, rows.preview.positive_label
    return {"task": "classification", "rows": rows.n_rows, "classes": classes, "positive": positive}


def serialize_metrics(assessment: Assessment) -> dict[str, object]:
    return {
        name: m.model._asdict()
        | {"trivial": m.rival, "difference": m.difference, "standing": m.standing}
        for name, m in assessment.figures.items()
    }


def _build_class_table(assessment: Assessment) -> Table:
    """Return the confusion matrix for two classes, and metrics by class for more."""
    labels = [str(label) for label in assessment.rows.preview.classes.tolist()]
    if (positive := assessment.rows.preview.positive_index) is not None:
        order, matrix = [positive, 1 - positive], assessment.confusion_matrix
        rows = [[f"actual {labels[k]}", *map(format_count, matrix[k, order])] for k in order]
        return Table("Confusion matrix", ["", *(f"predicted {labels[k]}" for k in order)], rows)
    counts, rows, caption = count_classes(assessment.rows)[0], [], ""
    for k in np.sort(np.argsort(-counts, kind="stable")[:MAX_TABLE_CLASSES]):
        intervals = assessment.per_class[k].items()
        cells = [format_estimate(value, METRICS[name].as_percent) for name, value in intervals]
        rows.append([labels[k], f"{counts[k]:,}", *cells])
    if len(rows) < len(labels):
        caption = f"The {len(rows)} most frequent of {len(labels)} classes."
    return Table("By class", ["", "rows", "precision", "recall", "F1"], rows, caption)
