"""The report on several models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lineal._utils.formatting import format_estimate, quote_label
from lineal.evaluation.comparison import ModelComparison, ModelPair
from lineal.evaluation.diagnostics import run_diagnostics
from lineal.evaluation.metric_estimates import METRICS
from lineal.report import single
from lineal.report.document import Chart, Document, Table
from lineal.report.verdict import describe_dominance, describe_method, summarize_comparison


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Document):
    """Several models evaluated on the same rows, as `lineal.compare` returns them.

    Print it, show it in a notebook, or use `to_dict`, `to_html` or `save`.

    Attributes
    ----------
    title, verdict : str
        The heading, and in plain words how the best model compares with the others.
    findings : list of str
        The `alarms`, then diagnostics such as outliers, bias and poor calibration.
    alarms : sequence of str
        Warnings that a model is evaluated on its own training rows.
    comparisons : list
        One item per target, with each model's metrics and the pairs of models.

    Examples
    --------
    >>> import numpy as np
    >>> import lineal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> X, y = X[:, :2], X @ [2, 1, 0.5]
    >>> models = [lineal.LinearRegressor(alpha=a).fit(X[:100], y[:100]) for a in (5, 0)]
    >>> comparison = lineal.compare(models, X[100:], y[100:])
    >>> comparison.title
    '2 models on the same rows'
    >>> list(comparison.to_dict()["models"])  # best first
    ['LinearRegressor 2', 'LinearRegressor 1']
    """

    comparisons: list[ModelComparison]
    alarms: Sequence[str] = ()

    @property
    def title(self) -> str:
        """The heading of the page."""
        return f"{len(self.comparisons[0].models)} models on the same rows"

    @property
    def verdict(self) -> str:
        """In plain words, how the best model compares with the others."""
        return " ".join(prefix + summarize_comparison(c) for prefix, c in self._targets)

    @cached_property
    def findings(self) -> list[str]:
        """The `alarms`, then the diagnostics. One that is not about every model names its model."""
        findings = list(self.alarms)
        for prefix, comparison in self._targets:
            by_model = {name: [*run_diagnostics(a.rows)] for name, a in comparison.models.items()}
            for name, texts in by_model.items():
                for text in texts:
                    is_shared = all(text in others for others in by_model.values())
                    findings.append(prefix + (text if is_shared else f"'{name}': {text}"))
        if len(self.comparisons[0].models) > 2:
            findings.append("Intervals are not adjusted for multiple comparisons.")
        return list(dict.fromkeys(findings))

    @property
    def _targets(self) -> list[tuple[str, ModelComparison]]:
        n_targets = len(self.comparisons)
        return [(single.format_target_prefix(c.best, n_targets), c) for c in self.comparisons]

    def _describe_method(self) -> list[str]:
        return [*describe_method(self.comparisons[0].best.rows), "Differences are paired by row."]

    def _build_tables(self) -> Iterator[Table]:
        for prefix, comparison in self._targets:
            by_model, rows, notes = [a.figures for a in comparison.models.values()], [], []
            for name in dict.fromkeys(name for figures in by_model for name in figures):
                title, _, meaning, as_percent = METRICS[name]
                intervals = [f[name].model if name in f else None for f in by_model]
                intervals.append(next(f[name].rival for f in by_model if name in f))
                cells = [format_estimate(i, as_percent) if i else "" for i in intervals]
                rows.append([title, *cells])
                notes.append(meaning)
            yield Table(f"{prefix}Metrics", ["", *comparison.models, "baseline"], rows, notes=notes)
            # The other pairs, whose number grows quadratically, are in `to_dict`.
            for pair in comparison.pairs[: max(3, len(by_model) - 1)]:
                title = f"{prefix}{quote_label(pair.first)} minus {quote_label(pair.second)}"
                rows = [single.format_metric_row(m, m.difference) for m in pair.figures.values()]
                header = ["", "difference", f"{pair.first} vs {pair.second}"]
                yield Table(title, header, rows, describe_dominance(pair))

    def _build_charts(self) -> Iterator[Chart]:
        from lineal.report.charts import MAX_TARGETS, build_comparison_charts  # imports Matplotlib

        for prefix, comparison in self._targets[:MAX_TARGETS]:
            yield from build_comparison_charts(comparison.models, prefix)

    def _collect_results(self) -> dict[str, object]:
        targets: list[dict[str, object]] = [
            {
                "target": c.best.rows.preview.target_name,
                "ranked_by": c.primary_metric,
                "models": {name: single.serialize_metrics(a) for name, a in c.models.items()},
                "pairs": [_serialize_pair(pair) for pair in c.pairs],
            }
            for c in self.comparisons
        ]
        task = single.serialize_task(self.comparisons[0].best.rows)
        return task | (targets[0] if len(targets) == 1 else {"targets": targets})


def _serialize_pair(pair: ModelPair) -> dict[str, object]:
    differences = {
        name: {**m.difference._asdict(), "standing": m.standing} for name, m in pair.figures.items()
    }
    names = {"first": pair.first, "second": pair.second}
    return {**names, "differences": differences, "roc_dominance": pair.dominance}
