"""lineal evaluate, and lineal compare"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lineal import workflows
from lineal.cli import options, terminal


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    target: list[str] | None = None
    "The column of true values, if not named as in training."
    report: options.ReportPath = None
    pos_label: options.Label = None
    "The positive class, if not the model's own."


DEFAULT_EVALUATION = EvaluationOptions()


def run_evaluate(
    model: options.ModelPath,
    data: options.Data,
    /,
    *,
    evaluation: EvaluationOptions = DEFAULT_EVALUATION,
    run: options.RunOptions = options.DEFAULT_RUN,
    roles: options.RoleOptions = options.DEFAULT_ROLES,
    reading: options.ReadingOptions = options.DEFAULT_READING,
) -> None:
    """Evaluate a model on labeled rows that it was not fitted on."""
    with terminal.show_progress(), options.prepare_workflow(run, reading) as shared:
        result = workflows.evaluate_table(model, data, **vars(evaluation), **vars(roles), **shared)
        output = result.report.to_dict() if run.json else str(result.report)
    terminal.print_report(output, evaluation.report)


def run_compare(
    *models: Annotated[Path, Parameter(help="Two or more saved models of the same target.")],
    data: options.Data,
    evaluation: EvaluationOptions = DEFAULT_EVALUATION,
    run: options.RunOptions = options.DEFAULT_RUN,
    roles: options.RoleOptions = options.DEFAULT_ROLES,
    reading: options.ReadingOptions = options.DEFAULT_READING,
) -> None:
    """Compare models on the same labeled rows."""
    with terminal.show_progress(), options.prepare_workflow(run, reading) as shared:
        result = workflows.compare_table(models, data, **vars(evaluation), **vars(roles), **shared)
        output = result.comparison.to_dict() if run.json else str(result.comparison)
    terminal.print_report(output, evaluation.report)
