"""The left side of a formula, evaluated on a frame."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from lineal._utils.types import Array, ArrayLike, Floats, TableLike
from lineal.exceptions import InputError, InputTypeError, format_parameter
from lineal.formula.factors import ColumnReference, Expression
from lineal.formula.parser import Formula, check_columns, parse_formula
from lineal.partitions import Dataset, Partitions, label_row_errors
from lineal.preprocessing.column_encoders import as_floats
from lineal.preprocessing.derived_variables import (
    COMPARISONS,
    CONSTANT,
    INPUT,
    check_defined,
    compute_arithmetic,
)
from lineal.schema.categories import as_labels
from lineal.schema.frames import convert_pandas_column, is_frame, to_polars

_STEP_NAMES = {float: CONSTANT, ColumnReference: INPUT}


def list_columns(X: TableLike) -> list[str]:
    if not is_frame(X):
        raise InputTypeError(
            f"{format_parameter('formula')} names columns, so X must be a pandas, Polars or Arrow "
            f"frame, not {type(X).__name__}."
        )
    table: Any = X
    return list(map(str, table.columns.tolist())) if hasattr(X, "iloc") else to_polars(X).columns


def select_columns(X: TableLike, names: list[str]) -> pl.DataFrame:
    """Convert only these columns. A pandas category becomes an Enum, which keeps its order."""
    if not hasattr(X, "iloc"):
        frame = to_polars(X)
        return pl.DataFrame([frame.get_column(name) for name in names])
    table: Any = X
    selected, columns = set(names), {}
    for label in (label for label in table.columns.tolist() if str(label) in selected):
        column, name = table[label], str(label)
        if column.ndim > 1 or name in columns:
            raise InputError(f"More than one column is named {name!r}. Rename them.")
        is_category = hasattr(column.dtype, "ordered") and hasattr(column, "cat")
        columns[name] = convert_pandas_column(
            name, column.cat.as_ordered() if is_category else column
        )
    return pl.DataFrame(list(columns.values()))


def resolve_target(
    formula: str | None, X: TableLike, y: ArrayLike | None, weight: ArrayLike | None = None
) -> Any:
    """Return the left side's values, or `y` if there is none. If both exist, they must agree."""
    if formula is None or (target := parse_formula(formula).target) is None:
        return y
    columns = list_columns(X)
    if y is not None and target.is_column and target.column not in columns:
        return y
    check_columns(columns, [target])
    values = _evaluate_target(target, X, weight)
    if y is not None and not _is_equal(np.asarray(values), np.asarray(y).ravel()):
        raise InputError(
            f"y differs from {target.text}, the left side of {format_parameter('formula')}. "
            "Omit y or the left side. Models that are compared need the same left side."
        )
    return values


def bind_targets(
    formula: Formula, source: Partitions[Dataset], is_partitioned: bool
) -> Partitions[Dataset]:
    """Set each partition's y to the values of the formula's left side."""

    def bind_target(data: Dataset, index: int) -> Dataset:
        with label_row_errors(index) if is_partitioned else nullcontext():
            return data._replace(y=resolve_target(formula.text, data.X, data.y, data.sample_weight))

    return source.map_with_index(bind_target)


def _is_equal(values: Array, y: Array) -> bool:
    if values.shape != y.shape:
        return False
    if values.dtype.kind in "biuf" and y.dtype.kind in "biuf":
        return bool(np.allclose(values, y, rtol=1e-6, atol=0, equal_nan=True))
    return bool((values.astype(str) == y.astype(str)).all())


def _evaluate_target(target: Expression, X: Any, weight: ArrayLike | None) -> Any:
    if (name := target.column) is not None:  # it keeps its type, such as the order of its levels
        if hasattr(X, "iloc"):
            return X[X.columns[list_columns(X).index(name)]]
        return to_polars(X).get_column(name)
    return evaluate_expression(target, X, weight)


def evaluate_expression(
    expression: Expression,
    X: TableLike,
    weight: ArrayLike | None = None,
    *,
    allows_missing: bool = False,
) -> pl.Series:
    """Evaluate without imputation. A comparison gives booleans. A row of weight 0 is arbitrary."""
    references = expression.references
    frame = select_columns(X, list(dict.fromkeys(x.name for x in references)))
    inputs = [_read_reference(frame, reference) for reference in references]
    steps = [x if isinstance(x, str) else _STEP_NAMES[type(x)] for x in expression.steps]
    constants = [step for step in expression.steps if isinstance(step, float)]
    values = compute_arithmetic(steps, inputs, constants)
    if not (is_defined := np.isfinite(values)).all():
        if weight is not None and np.shape(weight) == values.shape:
            is_dropped = np.asarray(weight) == 0
            values = np.where(is_dropped & ~is_defined, values[is_defined.argmax()], values)
            is_defined |= is_dropped
        if allows_missing:
            is_defined |= np.isnan(inputs).any(axis=0)
        cells = {x.name: column for x, column in zip(references, inputs, strict=True)}
        check_defined(expression.text, is_defined, cells)
    series = pl.Series(expression.text, values, nan_to_null=allows_missing)
    is_boolean = steps[-1] in COMPARISONS or (len(steps) == 1 and references[0].level is not None)
    return series.cast(pl.Boolean) if is_boolean else series


def _read_reference(frame: pl.DataFrame, reference: ColumnReference) -> Floats:
    series = frame.get_column(reference.name)
    if reference.level is None:
        return as_floats(series)
    return as_floats(as_labels(series) == reference.level)
