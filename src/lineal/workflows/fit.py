"""Tune, evaluate and fit a model on a table."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

import polars as pl
from sklearn.base import clone

from lineal._utils.json import to_strict_json
from lineal._utils.progress import report_progress
from lineal._utils.types import FilePath, JsonValue
from lineal.estimators import LinearClassifier, LinearRegressor
from lineal.estimators.params import find_loss
from lineal.estimators.registry import parse_object
from lineal.evaluation.cross_validate import TrainingRows, fit_clone
from lineal.evaluation.predictions import infer_positive_index
from lineal.exceptions import (
    DataWarning,
    InMemoryRequiredError,
    InputError,
    format_names,
    format_parameter,
)
from lineal.formula import Formula, parse_formula
from lineal.io.formats import libsvm
from lineal.losses.base import Loss
from lineal.losses.registry import LOSSES
from lineal.model.model import Roles
from lineal.model_selection import Auto
from lineal.partitions import Dataset, Partitions
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.file_formats import store_file_formats
from lineal.preprocessing.unit_mismatch import any_scale
from lineal.report import Report, held_out
from lineal.schema.categories import as_labels
from lineal.schema.frames import match_columns
from lineal.schema.options import ReadOptions
from lineal.workflows.counts import interpret_offset, select_offset_role
from lineal.workflows.formulas import add_offset, select_targets, select_used_columns
from lineal.workflows.labeled_table import (
    LabeledTable,
    Task,
    assign_group_roles,
    find_class,
    read_test_table,
    split_roles,
)
from lineal.workflows.paths import check_outputs
from lineal.workflows.scale_check import check_table_scale
from lineal.workflows.source import Data, NoteCallback, TableSource, as_names, run_workflow

if TYPE_CHECKING:
    from distributed import Client

Estimator = LinearClassifier | LinearRegressor
_CLASSIFIER_PARAMS = ("pos_label", "class_weight", "firth", "threshold")


_MIN_SUGGESTED_REDUCTION = 0.03  # of the loss; the estimate is not more precise than that


@dataclass(frozen=True)
class FitResult:
    """The result of `fit_table`.

    Attributes
    ----------
    estimator : LinearClassifier or LinearRegressor
        Fitted on all rows. It records the roles of the columns and the missing-value markers.
    report : Report
        The metrics on rows that were not used for encoding, tuning or fitting.
    task : {"regression", "classification"}
        The task that was given or inferred.
    task_reason : str
        Why that task was chosen.
    row_count : int
        The number of rows that have a target.
    notes : list of str
        What was skipped, merged, dropped or assumed, in reading and in encoding.

    Examples
    --------
    >>> from lineal.workflows import fit_table
    >>> fit_table("example:concrete", "compressive_strength", alpha=1).row_count
    1030
    """

    estimator: Estimator
    report: Report
    task: Task
    task_reason: str
    row_count: int
    notes: list[str]

    @property
    def is_tuned(self) -> bool:
        """Whether `alpha` was chosen by cross-validation."""
        is_firth = getattr(self.estimator, "firth", False)
        return isinstance(self.estimator.alpha, str | Auto) and not is_firth

    @property
    def columns(self) -> list[str]:
        """The input columns that the model uses."""
        model = self.estimator.model_
        return model.encoder.required_columns if model.encoder else list(model.feature_names)

    def to_dict(self) -> dict[str, JsonValue]:
        """Return what ``lineal fit --json`` prints: the report's keys, and ``"fit"``."""
        estimator, convergence = self.estimator, self.estimator.convergence_
        fit = {
            "task": self.task,
            "why": self.task_reason,
            "roles": estimator.model_.roles,
            "rows": self.row_count,
            "columns": self.columns,
            "features": estimator.model_.coef.shape[1],
            "loss": str(estimator.loss),
            "penalty": str(estimator.penalty),
            "alpha": estimator.alpha_,
            "tuned": self.is_tuned,
            "positive": getattr(estimator, "pos_label", None),
            "solver": convergence.solver,
            "status": convergence.status,
            "gap": convergence.gap,
            "passes": convergence.passes,
        }
        return {**self.report.to_dict(), "fit": to_strict_json(fit)}


def fit_table(
    data: Data,
    target: str | Sequence[str] = (),
    *,
    out: FilePath | None = None,
    report: FilePath | None = None,
    task: Task | None = None,
    drop: str | Sequence[str] = (),
    test: Data | None = None,
    weight: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    group: str | Sequence[str] | None = None,
    time: str | None = None,
    force: bool = False,
    options: ReadOptions | None = None,
    client: "Client | None" = None,
    on_note: NoteCallback | None = None,
    **params: object,
) -> FitResult:
    """Tune a model, evaluate it on held-out rows, and fit it on all rows, as ``lineal fit`` does.

    Parameters
    ----------
    data : path or frame
        A file, a directory, a glob pattern, a bundled table such as ``"example:penguins"``, or a
        pandas, Polars or Arrow table. Large files are streamed.
    target : str or sequence of str, optional
        The column to predict, or several for multi-output regression. Rows that lack it are
        dropped, with a note. Omit it if `formula` has a left side.
    out : path, optional
        Save the model here, as JSON.
    report : path, optional
        Write the report here, as HTML.
    task : {"regression", "classification"}, optional
        By default, classification if the target holds strings, two distinct values or at most 20
        distinct integers, unless `loss` is for regression only. Counts with an `offset` are
        fitted by Poisson regression.
    drop : str or sequence of str, default=()
        Columns to exclude from the features.
    test : path or frame, optional
        Evaluate on these rows in place of cross-validation. They are never used for fitting.
    weight : str, optional
        The column of sample weights.
    offset : str, optional
        The column that is added to the linear predictor.
    exposure : str, optional
        A positive column, such as years at risk, whose logarithm is the offset. It implies
        ``loss="poisson"``, unless another loss with the log link is given.
    group : str or list of str, optional
        Rows that share a value in this column stay in the same fold and cluster. A second column
        gives two-way clusters.
    time : str, optional
        Tuning and evaluation predict later rows from earlier ones, in the order of this column.
        It stays a feature unless it is in `drop`.
    force : bool, default=False
        Continue, with a note, if a column of `test` is on another scale than in `data`.
    options : ReadOptions, optional
        How to read the tables. The model stores its `missing` markers.
    client : distributed.Client, optional
        Work on this Dask cluster. Keep it open while the report is in use.
    on_note : callable, optional
        Called with each note about reading, as soon as it is known. Each is also a `DataWarning`.
    **params : dict
        Parameters of `LinearClassifier` or `LinearRegressor`, such as `loss` and `formula`. Of two
        classes, `pos_label` defaults to yes, true or 1, or else the minority class.

    Returns
    -------
    FitResult
        The fitted estimator, its report and the notes.

    Raises
    ------
    ValueError
        If the data or a parameter is invalid, or if an output path is also an input.

    Examples
    --------
    >>> from lineal.workflows import fit_table
    >>> result = fit_table("example:concrete", "compressive_strength", drop="age", alpha=1)
    >>> result.task, len(result.columns)
    ('regression', 7)
    """
    check_outputs([out, report], [data, test])
    formula = None if params.get("formula") is None else parse_formula(params["formula"])
    targets, drop = select_targets(formula, as_names(target)), as_names(drop)
    roles = {"weight": weight, **assign_group_roles(group), "time": time}
    if exposure is not None and params.get("loss") is None:
        params["loss"] = "poisson"
    loss = find_loss(params.get("loss"))
    roles |= select_offset_role(offset, exposure, [loss.link_function] if loss else [])
    columns = {role: name for role, name in roles.items() if name is not None}
    group_name = columns.get("group")
    if not targets:
        raise InputError(
            f"{format_parameter('target')} is empty. Name the column to predict, or give "
            f"{format_parameter('formula')} a left side."
        )
    if time is not None and params.get("cv") is not None:
        message = f"{format_parameter('time')} makes its own forward-looking folds."
        raise InputError(f"{message} Leave {format_parameter('cv')} out.")

    def fit_source(source: TableSource) -> FitResult:
        if time is not None and source.mode != "memory":
            raise InMemoryRequiredError(
                f"{format_parameter('time')} sorts the rows, which needs them in memory. Leave it "
                f"out, and give the later rows with {format_parameter('test')}."
            )
        table, implied = _read_training_table(
            source, data, targets, columns, drop, task, params, formula
        )
        estimator = _make_estimator(table, params | implied)
        test_rows = None if test is None else _read_test_rows(source, test, table, force, formula)
        fitted, evaluation = _fit_and_evaluate(estimator, table, test_rows)
        statistics = fitted.model_.inference_info
        if "second_group" in columns and getattr(statistics, "group_counts", ()) is None:
            fitted.fit(**table.dataset._asdict())  # evaluation fits with the first group column
        model_roles = cast(Roles, {"target": table.targets, **table.columns})
        fitted._record_table(model_roles, source.options.missing)
        fitted.model_.read_options = source.get_options_to_save()
        if fitted.model_.encoder is not None:
            fitted.model_.encoder = store_file_formats(fitted.model_.encoder, source.formats)
        notes = list(fitted.model_.encoder.notes) if fitted.model_.encoder else []
        source.add_notes(*notes, is_about_data=False)  # the fit has warned of them
        requested = [f"Dropped, as requested: {', '.join(drop)}."] if drop else []
        remarks = _suggest_expansion(fitted, table)
        if test is None and (record := fitted.model_.formula) and group_name in record.absorbed:
            remarks.append(
                f"Each held-out {group_name} is new to the model, which cannot know its absorbed "
                "effect. The metrics describe that task, and do not judge the coefficients."
            )
        evaluation = evaluation.with_model(fitted, notes + requested + remarks)
        notes = source.notes + requested
        if out is not None:
            fitted.save(out)
        if report is not None:
            evaluation.save(report)
        return FitResult(fitted, evaluation, table.task, table.task_reason, table.row_count, notes)

    return run_workflow(fit_source, [data, test], options, client, on_note)


def _get_tasks(loss: object) -> tuple[Task, ...]:
    """Return the tasks that the `loss` parameter allows."""
    return found.tasks if (found := find_loss(loss)) else ("regression", "classification")


def _read_training_table(
    source: TableSource,
    data: Data,
    targets: list[str],
    columns: dict[str, str],
    drop: Sequence[str],
    task: Task | None,
    params: Mapping[str, object],
    formula: Formula | None,
) -> tuple[LabeledTable, dict[str, object]]:
    """Return the table, and the estimator's parameters that its columns imply."""
    # A column with a role is read even if it is dropped: a dropped time column still orders rows.
    with_role = list(match_columns(drop, [*targets, *columns.values()]))
    kinds = {name: "ignore" for name in drop if name not in with_role}
    groups = {name for role, name in columns.items() if role.endswith("group")}
    kinds |= dict.fromkeys(groups.difference(formula.named_columns if formula else ()), "category")
    frames = source.read(data, kinds, sparse="if_wide").map(attrgetter("frame"))
    if formula is not None:
        frames = select_used_columns(formula, frames, [*targets, *columns.values()])
    split_table = partial(
        split_roles, source, frames, targets, columns, drop=with_role, formula=formula
    )
    loss, implied = params.get("loss"), dict[str, object]()
    if task is None and "classification" not in _get_tasks(loss):
        table = replace(split_table("regression"), task_reason="its loss is for regression only")
    else:
        table = split_table(task)
    expects_classes = "regression" not in _get_tasks(loss) or any(
        params.get(name) is not None and params[name] is not False for name in _CLASSIFIER_PARAMS
    )
    if task is None and not expects_classes and (with_offset := _find_offset(table, formula)):
        interpretation = interpret_offset(with_offset, has_loss=loss is not None)
        source.add_notes(*filter(None, [interpretation.note]))
        implied = {"loss": interpretation.loss} if interpretation.loss else {}
        if interpretation.is_regression and table.task != "regression":
            table = replace(split_table("regression"), task_reason="it has integers and an offset")
    if find_loss(loss):  # the labels of y are text by now, so their order is taken here
        parsed = parse_object("loss", loss, LOSSES) if isinstance(loss, str) else cast(Loss, loss)
        if (typed := parsed.with_category_order(table.category_order)) is not parsed:
            implied["loss"] = typed
    if not (table.schema or formula):
        message = "The table has no column to predict from."
        raise InputError(f"{message} `lineal inspect` shows how it was read.")
    if table.classes is not None and 2 < table.row_count == len(table.classes):
        raise InputError(
            f"The target {table.targets[0]!r} is different in every row, so it has no classes to "
            f"learn. Choose another, or pass {format_parameter('task', 'regression')}."
        )
    return table, implied


def _find_offset(table: LabeledTable, formula: Formula | None) -> LabeledTable | None:
    """Return the table if it has an offset, which may be the first one of the formula."""
    if "offset" in table.columns:
        return table
    offset = next((x for x in formula.factors if x.function == "offset"), None) if formula else None
    if offset is None:
        return None
    partitions = table.partitions.map(partial(add_offset, offset.arguments[0]))
    return replace(table, partitions=partitions, columns={"offset": offset.arguments[0].text})


def _make_estimator(table: LabeledTable, params: Mapping[str, Any]) -> Estimator:
    """Build the estimator for the table's task, with class names resolved to its labels."""
    params = dict(params)
    if table.classes is None or table.class_weights is None:
        values = {name: params.pop(name, None) for name in _CLASSIFIER_PARAMS}
        values["firth"] = values["firth"] or None
        if names := [format_parameter(name, x) for name, x in values.items() if x is not None]:
            raise InputError(
                f"The task is regression ({table.task_reason}), so {' and '.join(names)} cannot "
                f"apply. Leave that out, or pass {format_parameter('task', 'classification')}."
            )
        return LinearRegressor(**params)
    classes, weights = (x[table.class_weights > 0] for x in (table.classes, table.class_weights))
    if params.get("pos_label") is not None:
        params["pos_label"] = find_class(params["pos_label"], classes)
    elif len(classes) == 2:
        params["pos_label"] = classes.tolist()[infer_positive_index(classes, weights)]
    if isinstance(class_weight := params.get("class_weight"), Mapping):
        params["class_weight"] = {find_class(key, classes): w for key, w in class_weight.items()}
    return LinearClassifier(**params)


def _read_test_rows(
    source: TableSource, data: Data, training: LabeledTable, force: bool, formula: Formula | None
) -> Partitions[Dataset]:
    if libsvm.ENTRIES_COLUMN in training.schema:
        targets, width = training.targets, training.dataset.X.shape[1]
        return read_test_table(
            source, data, None, targets, {}, training.classes, (), width
        ).partitions
    # This encoder serves only to read the test table as the training table was read.
    encoder = Encoder.learn(training.partitions.map(lambda rows: Dataset(rows.X)))
    source = replace(source, options=replace(source.options, kinds={}))
    test = read_test_table(
        source, data, encoder, training.targets, training.columns, training.classes, formula=formula
    )
    check_table_scale(source, encoder, test.partitions.map(attrgetter("X")), force)
    # A column that is declared as text holds lists of tokens, and must do so in both tables.
    texts = [name for name in encoder.required_columns if training.schema[name] == pl.List]

    def tokenize_texts(rows: Dataset) -> Dataset:
        tokens = [as_labels(rows.X[name]).str.split(" ") for name in texts]
        return rows._replace(X=rows.X.with_columns(tokens))

    return test.partitions.map(tokenize_texts)


def _suggest_expansion(fitted: Estimator, table: LabeledTable) -> list[str]:
    """Return a note if curves or pairs would lower the loss of this plain fit noticeably."""
    from lineal.estimators.additive import screen_plain_fit
    from lineal.estimators.params import validate_params

    params = validate_params(fitted.get_params(deep=False), table.task)
    if params.formula is not None:
        return []
    with fitted._limit_threads():
        estimate = screen_plain_fit(params, fitted.model_, table.partitions)
    if estimate is None or estimate.loss_reduction < _MIN_SUGGESTED_REDUCTION:
        return []
    evidence = [f"curvature in {format_names(estimate.curves, 3)}"] if estimate.curves else []
    if estimate.pairs:
        evidence.append(f"interaction in {format_names(estimate.pairs, 2)}")
    return [
        f"The residuals show {', and '.join(evidence)}. {format_parameter('expand', 'auto')} "
        f"would lower the loss by about {min(estimate.loss_reduction, 0.99):.0%}."
    ]


def _fit_and_evaluate(
    estimator: Estimator, table: LabeledTable, test: Partitions[Dataset] | None
) -> tuple[Estimator, Report]:
    rows = table.dataset._asdict()
    if test is not None:
        with any_scale():  # already checked
            report = held_out(estimator, **rows, time=table.time, test=test)
        return cast(Estimator, report.model), report
    # All rows come first, so that an error describes the whole table and not a fold.
    report_progress("Fitting")
    if table.time is None:
        with table.locate_undefined_values():
            fitted = clone(estimator).fit(**rows)
    else:
        training = TrainingRows.from_inputs(**rows, time=table.time)
        with table.locate_undefined_values(), training.locate_undefined_values(estimator):
            fitted = fit_clone(estimator, training)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # that fit gave them
        return fitted, held_out(estimator, **rows, time=table.time)
