"""lineal fit"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from lineal._utils.formatting import format_plural
from lineal.cli import fit_options, options, terminal
from lineal.exceptions import format_names

if TYPE_CHECKING:
    from lineal.workflows import FitResult


def run_fit(
    data: options.Data,
    /,
    *,
    target: list[str] | None = None,
    out: Path | None = None,
    report: options.ReportPath = None,
    task: Literal["regression", "classification"] | None = None,
    drop: list[str] | None = None,
    test: str | None = None,
    run: options.RunOptions = options.DEFAULT_RUN,
    roles: options.RoleOptions = options.DEFAULT_ROLES,
    time: Annotated[str | None, Parameter(group="Columns with a role")] = None,
    model: fit_options.ModelOptions = fit_options.DEFAULT_MODEL,
    classes: fit_options.ClassOptions = fit_options.DEFAULT_CLASSES,
    reading: options.ReadingOptions = options.DEFAULT_READING,
) -> None:
    """Tune a model, evaluate it on rows kept out of tuning and fitting, then refit it on all rows.

    Parameters
    ----------
    target
        The column to predict. Repeat for multi-output regression. Omit it if --formula has a left
        side.
    out
        Save the model here, as JSON.
    task
        By default classification for strings, two distinct values, or up to 20 distinct integers.
        Counts with --offset are fitted by Poisson regression.
    drop
        A column to exclude. Repeat for more.
    test
        Evaluate on this file's rows, which the model is never fitted on.
    time
        Orders the rows, so that later ones are predicted from earlier ones.
    """
    from lineal.workflows import fit_table

    params = vars(roles) | model.to_params() | classes.to_params()
    params |= {"task": task, "drop": drop or (), "test": test, "time": time}
    with terminal.show_progress(), options.prepare_workflow(run, reading) as shared:
        result = fit_table(data, target or (), out=out, report=report, **params, **shared)
        output = result.to_dict() if run.json else _format_result(result)
    if out is not None:
        terminal.print_message(f"Saved the model to {out}.")
    terminal.print_report(output, report)


def _describe_learned_terms(result: "FitResult") -> str:
    """Say what ``--expand auto`` selected. The other expansions select nothing."""
    from lineal.estimators.params import find_loss
    from lineal.preprocessing.terms import Interaction, LinearSpline

    model = result.estimator.model_
    terms = model.encoder.terms if model.encoder else ()
    curves, pairs = (
        sum(isinstance(x, kind) for x in terms) for kind in (LinearSpline, Interaction)
    )
    text = f"{format_plural(curves, 'curve')} and {format_plural(pairs, 'pair')}"
    if (
        (loss := find_loss(result.estimator.loss))
        and model.link != loss.link
        and model.classes is None
    ):
        return f"{text}, with a {model.link} link (Poisson quasi-likelihood): effects multiply"
    return text if curves or pairs else ""


def _format_result(result: "FitResult") -> str:
    import numpy as np

    estimator, model = result.estimator, result.estimator.model_
    alphas, pos_label = np.atleast_1d(estimator.alpha_), getattr(estimator, "pos_label", None)
    penalty = f"{estimator.penalty} penalty, alpha {', '.join(f'{alpha:.3g}' for alpha in alphas)}"
    rows = format_plural(result.row_count, "row")
    columns = format_plural(len(result.columns), "column")
    lines = {
        "Task": f"{result.task} of {format_names(model.roles['target'])} ({result.task_reason})",
        "Positive": "" if pos_label is None else format_names([pos_label]),
        "Data": f"{rows}; {columns} as {format_plural(model.coef.shape[1], 'feature')}",
        "Formula": estimator.formula or "",
        "Model": f"{estimator.loss} loss, {penalty if alphas.any() else 'no penalty'}"
        + (" (tuned)" if result.is_tuned else ""),
        "Terms": _describe_learned_terms(result) if estimator.expand is not None else "",
        "Solver": f"{estimator.convergence_.solver}, {estimator.convergence_.status}",
    }
    summary = "\n".join(f"{name:9}{text}" for name, text in lines.items() if text)
    notes = [note for note in result.report.notes if note not in terminal.printed_notes]
    report = replace(result.report, notes=notes)
    # The report begins with one paragraph per data warning, and those stay at the top.
    *data_warnings, body = str(report).split("\n\n", len(report.alarms))
    return "\n\n".join([*data_warnings, summary, body])
