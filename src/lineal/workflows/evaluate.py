"""Evaluate or compare fitted models on a labeled table."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from lineal._utils.types import FilePath
from lineal.estimators import load
from lineal.exceptions import InputError, format_parameter
from lineal.model import Model
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.unit_mismatch import any_scale
from lineal.report import Comparison, Report, compare, evaluate
from lineal.schema.options import ReadOptions
from lineal.workflows.counts import select_offset_role
from lineal.workflows.fit import Estimator
from lineal.workflows.formulas import find_target_formula, select_targets
from lineal.workflows.labeled_table import assign_group_roles, find_class, read_test_table
from lineal.workflows.paths import check_outputs
from lineal.workflows.scale_check import check_table_scale
from lineal.workflows.source import (
    Data,
    NoteCallback,
    TableSource,
    as_names,
    get_fitted_model,
    get_libsvm_width,
    run_workflow,
)

if TYPE_CHECKING:
    from distributed import Client

DocumentT = TypeVar("DocumentT", Report, Comparison)


class EvaluationArguments(TypedDict, total=False):
    """The keywords of `evaluate_table` and `compare_table`."""

    target: str | Sequence[str] | None
    weight: str | None
    offset: str | None
    exposure: str | None
    group: str | Sequence[str] | None
    pos_label: object
    report: FilePath | None
    force: bool
    options: ReadOptions | None
    client: "Client | None"
    on_note: NoteCallback | None


@dataclass(frozen=True)
class EvaluateResult:
    """The result of `evaluate_table`.

    Attributes
    ----------
    report : Report
        The metrics, with confidence intervals and the baseline's values.
    notes : list of str
        What was skipped, merged or assumed in reading.

    Examples
    --------
    >>> from lineal.workflows import evaluate_table, fit_table
    >>> model = fit_table("example:concrete", "compressive_strength", alpha=1).estimator
    >>> evaluate_table(model, "example:concrete").notes
    []
    """

    report: Report
    notes: list[str]


@dataclass(frozen=True)
class CompareResult:
    """The result of `compare_table`.

    Attributes
    ----------
    comparison : Comparison
        Each model's metrics, and the paired differences between the models.
    notes : list of str
        What was skipped, merged or assumed in reading.

    Examples
    --------
    >>> from lineal.workflows import compare_table, fit_table
    >>> data, target = "example:concrete", "compressive_strength"
    >>> models = [fit_table(data, target, alpha=alpha).estimator for alpha in (0, 9)]
    >>> compare_table(models, data).notes
    []
    """

    comparison: Comparison
    notes: list[str]


def evaluate_table(
    model: FilePath | Estimator, data: Data, **kwargs: Unpack[EvaluationArguments]
) -> EvaluateResult:
    """Evaluate a model on labeled rows that it was not fitted on, as ``lineal evaluate`` does.

    Parameters
    ----------
    model : path or estimator
        A saved model, or a fitted `LinearClassifier` or `LinearRegressor`.
    data : path or frame
        A file, a directory, a glob pattern, a bundled table, or a pandas, Polars or Arrow table.
    **kwargs : dict
        The keywords below.

    Other Parameters
    ----------------
    target : str or sequence of str, optional
        The column of true values. It defaults to the one that `fit_table` recorded.
    weight, offset, exposure, group : str, optional
        Columns that replace those of training. If `data` lacks the weight or group column of
        training, none is used, with a note.
    pos_label : label, optional
        The positive class, if not the model's own.
    report : path, optional
        Write the report here, as HTML.
    force : bool, default=False
        Continue, with a note, if a column is on another scale than in training.
    options : ReadOptions, optional
        How to read `data`.
    client : distributed.Client, optional
        Work on this Dask cluster. Keep it open while the report is in use.
    on_note : callable, optional
        Called with each note as soon as it is known.

    Returns
    -------
    EvaluateResult
        The report and the notes.

    Raises
    ------
    ScaleError
        If a column is on another scale than in training, unless `force` is true.

    Examples
    --------
    >>> from lineal import read_table
    >>> from lineal.workflows import evaluate_table, fit_table
    >>> table = read_table("example:concrete")
    >>> model = fit_table(table[::2], "compressive_strength", alpha=1).estimator
    >>> "rmse" in evaluate_table(model, table[1::2]).report.figures
    True
    """
    report, notes = _evaluate_models(
        lambda fitted, **rows: evaluate(fitted["model"], **rows), {"model": model}, data, **kwargs
    )
    return EvaluateResult(report, notes)


def compare_table(
    models: Mapping[str, FilePath | Estimator] | Iterable[FilePath | Estimator],
    data: Data,
    **kwargs: Unpack[EvaluationArguments],
) -> CompareResult:
    """Compare models on the same labeled rows, as ``lineal compare`` does.

    Parameters
    ----------
    models : iterable or dict of paths or estimators
        Two or more models of the same target. A dict's keys are their names; otherwise a saved
        model is named by its path, and an estimator by its position.
    data : path or frame
        Rows that no model was fitted on.
    **kwargs : dict
        As in `evaluate_table`.

    Returns
    -------
    CompareResult
        The comparison and the notes.

    Examples
    --------
    >>> from lineal import read_table
    >>> from lineal.workflows import compare_table, fit_table
    >>> table = read_table("example:concrete")
    >>> models = [fit_table(table[::2], "compressive_strength", alpha=a).estimator for a in (0, 9)]
    >>> list(compare_table(models, table[1::2]).comparison.to_dict()["models"])
    ['model 1', 'model 2']
    """
    if not isinstance(models, Mapping):
        models = {
            str(model) if isinstance(model, str | os.PathLike) else f"model {position}": model
            for position, model in enumerate(models, 1)
        }
    if len(models) < 2:
        raise InputError("Give two or more different models to compare, or evaluate a single one.")
    return CompareResult(*_evaluate_models(compare, models, data, **kwargs))


def _evaluate_models(
    make_document: Callable[..., DocumentT],
    models: Mapping[str, FilePath | Estimator],
    data: Data,
    *,
    target: str | Sequence[str] | None = None,
    weight: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    group: str | Sequence[str] | None = None,
    pos_label: object = None,
    report: FilePath | None = None,
    force: bool = False,
    options: ReadOptions | None = None,
    client: "Client | None" = None,
    on_note: NoteCallback | None = None,
) -> tuple[DocumentT, list[str]]:
    check_outputs([report], [*models.values(), data])
    fitted = {
        name: load(x) if isinstance(x, str | os.PathLike) else x for name, x in models.items()
    }
    records = [get_fitted_model(estimator) for estimator in fitted.values()]
    classes, training = records[0].classes, records[0].roles
    formula = find_target_formula(records)
    targets = select_targets(formula, as_names(target or ())) or _get_shared_role(records, "target")
    required = [role for role, name in (("weight", weight), ("group", group)) if name]
    with_offset = [record for record in records if record.needs_offset]
    offset_role = select_offset_role(
        offset, exposure, [m.link_function for m in with_offset or records]
    )
    if with_offset and not offset_role:
        role = "exposure" if with_offset[0].roles.get("exposure") else "offset"
        offset_role = {role: _get_shared_role(with_offset, role)}
    roles = {"weight": weight or training.get("weight"), **offset_role}
    roles["group"] = assign_group_roles(group).get("group") or training.get("group")
    columns = {role: name for role, name in roles.items() if name}
    if pos_label is not None and classes is not None:
        pos_label = find_class(pos_label, classes)

    def evaluate_source(source: TableSource) -> tuple[DocumentT, list[str]]:
        source, encoder = source.with_training_options(*records), _merge_encoders(records)
        table = read_test_table(
            source,
            data,
            encoder,
            targets,
            columns,
            classes,
            required,
            get_libsvm_width(records[0]),
            formula,
        )
        for record in records:
            check_table_scale(source, record.encoder, table.partitions.map(attrgetter("X")), force)
        with any_scale(), table.locate_undefined_values():  # already checked
            document = make_document(fitted, **table.dataset._asdict(), pos_label=pos_label)
        if report is not None:
            document.save(report)
        return document, source.notes

    return run_workflow(evaluate_source, [data], options, client, on_note)


def _get_shared_role(models: Sequence[Model], role: str) -> Any:
    """Return the column name, or for the target the names, that all `models` have in `role`."""
    first, *others = (model.roles.get(role) for model in models)
    name = format_parameter(role)
    if any(other != first for other in others):
        raise InputError(f"The models differ in their {role}. Name the one to use with {name}.")
    if not first:
        raise InputError(f"The model does not name its {role}. Give the column with {name}.")
    return first


def _merge_encoders(models: Sequence[Model]) -> Encoder | None:
    """Return an encoder with the named columns of all `models`, to read the table with."""
    encoders = [m.encoder for m in models if m.encoder and not m.encoder.by_position]
    columns = {column.name: column for encoder in reversed(encoders) for column in encoder.columns}
    missing = tuple(marker for encoder in encoders for marker in encoder.missing_tokens)
    return (
        Encoder(list(columns), tuple(columns.values()), missing_tokens=missing)
        if encoders
        else None
    )
