"""A table's columns by role: features, targets, weights, offsets, groups and times."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter, itemgetter
from typing import Literal

import numpy as np
import polars as pl

from lineal._utils.labels import get_category_order
from lineal._utils.types import Array, Mask
from lineal.exceptions import InputError, format_names, format_parameter, make_unknown_option_error
from lineal.formula import Formula
from lineal.io.formats import libsvm
from lineal.partitions import Dataset, InMemory, Partitions
from lineal.preprocessing.accumulators import count_values
from lineal.preprocessing.column_encoders import CategoryEncoder, as_floats
from lineal.preprocessing.derived_variables import UndefinedValueError
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.target import fit_target_encoder
from lineal.schema.categories import as_labels
from lineal.schema.frames import find_column, match_columns
from lineal.workflows.formulas import add_target_column, make_table_error
from lineal.workflows.source import Data, TableSource

Task = Literal["regression", "classification"]


@dataclass(frozen=True)
class LabeledTable:
    partitions: Partitions[Dataset]
    table_rows: Partitions[Array]  # each row's index in the table, with the rows that lack a target
    schema: pl.Schema  # of X
    row_count: int
    task: Task
    task_reason: str
    targets: list[str]  # as the table spells them
    columns: dict[str, str]  # the column of each other role
    time: Array | None
    classes: Array | None = None  # sorted; None for regression, or if a model supplied the classes
    class_weights: Array | None = None  # the sum of the sample weights of each class
    category_order: list[str] | None = None  # of the target's stored type

    @property
    def dataset(self) -> Dataset:
        """The arguments of `fit` and `evaluate`."""
        partitions = self.partitions
        return partitions.partition if isinstance(partitions, InMemory) else Dataset(partitions)

    @contextmanager
    def locate_undefined_values(self) -> Iterator[None]:
        """Make an error about a formula's value name its row in the table."""
        try:
            yield
        except UndefinedValueError as error:
            rows = self.table_rows.collect(lambda indices: indices)[error.partition or 0]
            raise make_table_error(error, rows[error.row]) from None


def split_roles(
    source: TableSource,
    frames: Partitions[pl.DataFrame],
    targets: Sequence[str],
    columns: Mapping[str, str],
    task: Task | None,
    drop: Sequence[str] = (),
    classes: Array | None = None,
    features: Sequence[str] = (),
    libsvm_width: int | None = None,
    formula: Formula | None = None,
) -> LabeledTable:
    """Split the rows that have a target. Of the role `columns`, X keeps the time and `features`."""
    empty, starts = scan_partitions(frames)
    if formula is not None:
        frames = add_target_column(formula, frames, empty.columns, starts)
        empty, features = scan_partitions(frames)[0], [*features, *formula.named_columns]
    targets = [find_column(name, empty.columns) for name in targets]
    columns = {role: find_column(name, empty.columns) for role, name in columns.items()}
    names, is_multi_output = [*targets, *columns.values()], len(targets) > 1
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Column {format_names(repeated)} is given two roles. Give it one.")
    if is_multi_output and task == "classification":
        raise InputError("Only regression takes several targets. Fit one classifier per target.")
    task = "regression" if is_multi_output else task
    encoders = {
        name: fit_target_encoder(frames.map(itemgetter(name)), name, task) for name in targets
    }
    source.add_notes(*(note for encoder in encoders.values() for note in encoder.notes))
    task, task_reason = encoders[targets[0]].task, encoders[targets[0]].task_reason
    non_features = {*columns.values()} - {columns.get("time"), *features}
    non_features |= {*targets, *match_columns(drop, empty.columns).values()}
    if formula is not None and non_features.issuperset(empty.columns):
        non_features.remove(targets[0])  # a frame without columns has no rows
    needs_classes = task == "classification" and classes is None

    def split_frame(frame: pl.DataFrame, index: int) -> tuple[Dataset, Array | None, Array]:
        y = pl.DataFrame([encoder.transform(frame[name]) for name, encoder in encoders.items()])
        has_target = np.logical_and.reduce([series.is_not_null().to_numpy() for series in y])
        values = {
            role: parse_role_column(role, frame[name], has_target, starts[index])
            for role, name in columns.items()
        }
        X = frame.drop(non_features)
        if not has_target.all():
            X, y = X.filter(has_target) if X.width else X, y.filter(has_target)
        if classes is not None and y.height:
            y = pl.DataFrame({targets[0]: _match_labels(y.to_series(), classes).tolist()})
        weight, offset, group, time = map(values.get, ("weight", "offset", "group", "time"))
        if group is not None and "second_group" in values:
            group = np.column_stack([group, values["second_group"]])
        offset = values.get("exposure", offset)
        inputs = libsvm.to_csr(X, libsvm_width) if libsvm.has_entries(X) else X
        rows = Dataset(inputs, y if is_multi_output else y.to_series(), weight, offset, group)
        return rows, time, starts[index] + np.flatnonzero(has_target)

    def count_rows(rows: Dataset) -> tuple[int, pl.DataFrame | None]:
        return len(rows.y), count_values(rows.y, rows.sample_weight) if needs_classes else None

    with_time = frames.map_with_index(split_frame)
    partitions = with_time.map(itemgetter(0))
    row_counts, class_counts = zip(*partitions.collect(count_rows), strict=True)
    if not sum(row_counts):
        raise InputError(f"No row has all of {format_names(targets)}. Fit one model per target.")
    totals = pl.concat(class_counts).group_by("term").sum().sort("term") if needs_classes else None
    is_used = [count > 0 for count in row_counts]
    return LabeledTable(
        partitions.select(is_used),
        with_time.map(itemgetter(2)).select(is_used),
        empty.drop(non_features).schema,
        sum(row_counts),
        task,
        "there are several" if is_multi_output else task_reason,
        targets,
        columns,
        time=with_time.reduce(itemgetter(1)) if "time" in columns else None,
        classes=None if totals is None else totals["term"].to_numpy(),
        class_weights=None if totals is None else totals["count"].to_numpy(),
        category_order=get_category_order(empty[targets[0]]),
    )


def assign_group_roles(group: str | Sequence[str] | None) -> dict[str, str]:
    """Return the column that defines folds and clusters, and any second one for clusters."""
    names = [group] if isinstance(group, str) else list(group or ())
    if len(names) > 2:
        parameter = format_parameter("group")
        raise InputError(f"{parameter} has {len(names)} columns. Give one, or two for clusters.")
    return dict(zip(("group", "second_group"), names, strict=False))


def scan_partitions(frames: Partitions[pl.DataFrame]) -> tuple[pl.DataFrame, list[int]]:
    """Return the table without rows, and each partition's first row followed by the row count."""
    empty, heights = frames.reduce(
        lambda frame: (frame.clear(), [frame.height]), lambda a, b: (a[0], a[1] + b[1])
    )
    return empty, list(accumulate(heights, initial=0))


def read_test_table(
    source: TableSource,
    data: Data,
    encoder: Encoder | None,
    targets: Sequence[str],
    columns: Mapping[str, str],
    classes: Array | None,
    required: Container[str] = (),
    libsvm_width: int | None = None,
    formula: Formula | None = None,
) -> LabeledTable:
    """Read rows to evaluate on. The weight and group columns may be absent, unless `required`."""
    columns = {role: name for role, name in columns.items() if role not in ("time", "second_group")}
    kinds = {targets[0]: "category"} if classes is not None and classes.dtype.kind in "UO" else {}
    inputs = (
        [*formula.target_columns, *formula.named_columns] if formula and formula.target else targets
    )
    tables = source.read(
        data,
        kinds,
        encoder,
        [*inputs, *columns.values()],
        sparse="always" if libsvm_width else "never",
    )
    frames = tables.map(attrgetter("frame"))
    for role in [role for role in ("weight", "group") if role in columns and role not in required]:
        if not match_columns([columns[role]], scan_partitions(frames)[0].columns):
            name = data if isinstance(data, str | os.PathLike) else "The frame"
            source.add_notes(f"{name} has no {role} column {columns.pop(role)!r}, so none is used.")
    task: Task = "regression" if classes is None else "classification"
    features = () if encoder is None else encoder.required_columns
    return split_roles(
        source,
        frames,
        targets,
        columns,
        task,
        classes=classes,
        features=features,
        libsvm_width=libsvm_width,
        formula=formula,
    )


def parse_role_column(role: str, series: pl.Series, mask: Mask, first_row: int) -> Array:
    """Return the rows `mask` of a column with a role, and the logarithm of an exposure."""
    role = role.removeprefix("second_")
    if role == "group":  # keys that a float holds exactly, and that all partitions agree on
        labels = as_labels(series)
        values = np.where(labels.is_null(), np.nan, labels.hash().to_numpy() >> 11)
    elif role == "time" and series.dtype.is_temporal():
        values = series.rank("dense").cast(pl.Float64).to_numpy()
    elif role == "time" and not series.dtype.is_numeric():
        message = f"The time column {series.name!r} must hold dates or numbers."
        raise InputError(f"{message} `lineal inspect` shows how it was read.")
    else:
        values = as_floats(series, start=first_row)
    checks = {"has no value": np.isnan(values), "is negative": (values < 0) & (role == "weight")}
    checks["is not positive"] = (values <= 0) & (role == "exposure")
    for problem, is_invalid in checks.items():
        if (is_invalid := is_invalid & mask).any():
            raise InputError(
                f"The {role} column {series.name!r} {problem} in data row "
                f"{first_row + is_invalid.argmax() + 1:,}. Correct or remove that row."
            )
    if role == "exposure":
        return np.asarray(np.log(values[mask]))
    return values[mask].astype(np.int64) if role == "group" else values[mask]


def _match_labels(labels: pl.Series, classes: Array) -> Array:
    """Convert `labels` to the spelling and type that they have in `classes`."""
    levels = as_labels(pl.Series(classes.tolist())).to_list()
    codes = CategoryEncoder("target", tuple(levels)).get_codes(labels)
    if (codes >= 0).all():
        return np.asarray(classes[codes])
    if classes.dtype.kind not in "UO":
        return labels.to_numpy()
    return np.where(codes >= 0, classes.astype(object)[codes.clip(0)], as_labels(labels).to_numpy())


def find_class(label: object, classes: Array) -> object:
    """Return the class that `label` names, in any letter case, or as the text of a number."""
    known = classes.tolist()
    if label in known:
        return known[known.index(label)]
    text = str(label).removeprefix("+") if classes.dtype.kind in "if" else str(label)
    if (match := _match_labels(pl.Series([text]), classes).tolist()[0]) not in known:
        raise make_unknown_option_error("class", label, classes)
    return match
