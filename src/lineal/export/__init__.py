"""Export of a model to ONNX or SQL, to score where lineal is not installed."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from lineal._utils.atomic_write import write_atomically
from lineal._utils.types import FilePath
from lineal.exceptions import InputError, InputTypeError, MissingDependencyError, format_parameter
from lineal.export.sql import QueryBuilder
from lineal.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto

    from lineal.estimators import LinearClassifier, LinearRegressor

    Exportable = LinearRegressor | LinearClassifier | Model

__all__ = ["save", "to_onnx", "to_sql"]


def to_onnx(model: Exportable) -> ModelProto:
    """Convert a model to an ONNX graph that scores raw columns in float64.

    It needs the ``onnx`` extra.

    Parameters
    ----------
    model : LinearRegressor, LinearClassifier or lineal.model.Model
        A fitted model.

    Returns
    -------
    onnx.ModelProto
        Its outputs are "prediction" and, if the model has them, "probabilities".

    Raises
    ------
    ValueError
        If the model has a free-text column.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> [output.name for output in lineal.export.to_onnx(model).graph.output]
    ['prediction']
    """
    if find_spec("onnx") is None:
        raise MissingDependencyError(
            "Export to ONNX needs an extra. In a clone: pip install '.[onnx]'"
        )
    from lineal.export.onnx import GraphBuilder

    return GraphBuilder(_as_model(model)).build()


def to_sql(model: Exportable, table: str = "data", keep: Sequence[str] = ()) -> str:
    """Convert a model to one query that scores raw columns in SQLite, DuckDB or PostgreSQL.

    Parameters
    ----------
    model : LinearRegressor, LinearClassifier or lineal.model.Model
        A fitted model.
    table : str, default="data"
        The table to score, as "NAME" or "SCHEMA.NAME".
    keep : sequence of str, default=()
        Columns to copy to the result, such as a key.

    Returns
    -------
    str
        The text of a query for `keep`, "prediction" and each "probability_<class>".

    Raises
    ------
    ValueError
        If the model has a free-text column, or needs over 1,600 columns in one step.

    Examples
    --------
    >>> import sqlite3
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE data AS SELECT 3 AS x0")
    >>> round(database.execute(lineal.export.to_sql(model)).fetchone()[0], 6)
    7.0
    >>> database.close()
    """
    return QueryBuilder(_as_model(model), table).build([keep] if isinstance(keep, str) else keep)


def save(
    model: Exportable, path: FilePath, *, table: str = "data", keep: Sequence[str] = ()
) -> None:
    """Write a model as ONNX or SQL, by the extension of `path`.

    Parameters
    ----------
    model : LinearRegressor, LinearClassifier or lineal.model.Model
        A fitted model.
    path : str or path-like
        The file to write, which ends in ".onnx" or ".sql".
    table : str, default="data"
        For SQL, the table to score.
    keep : sequence of str, default=()
        For SQL, columns to copy to the result.

    Examples
    --------
    >>> import tempfile
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     lineal.export.save(model, f"{directory}/model.sql", table="orders", keep=["id"])
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".sql":
        content = f"{to_sql(model, table, keep)}\n".encode()
    elif suffix != ".onnx":
        raise InputError(f"Cannot infer the format of {path}. End its name in .onnx or .sql.")
    elif keep or table != "data":
        names = f"{format_parameter('table')} and {format_parameter('keep')}"
        raise InputError(f"{names} are for SQL. Omit them for ONNX.")
    else:
        content = to_onnx(model).SerializeToString()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _as_model(model: object) -> Model:
    record = getattr(model, "model_", model)
    if isinstance(record, Model):
        return record
    if hasattr(model, "save") and hasattr(model, "fit"):
        if hasattr(model, "estimators_"):
            raise InputError("Export a multilabel classifier by label: model.estimators_[j].")
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
    raise InputTypeError(f"Expected a fitted lineal estimator, not {type(model).__name__}.")
