"""The values of the columns that matter most to a model, as the model reads them."""

import numpy as np
import polars as pl

from lineal._utils.types import TableLike
from lineal.model import Model
from lineal.preprocessing.column_encoders import CategoryEncoder, DateEncoder, NumberEncoder
from lineal.preprocessing.variables import CategoryVariable

_COLUMN_COUNT = 6  # more than a report shows, since it needs those that all folds have


def take_main_columns(model: Model, X: TableLike) -> pl.DataFrame | None:
    """Return numbers, times and levels, the most important column first. Text is left out.

    A level is named as the model names it, so that no rare value reaches a report.
    """
    if model.training_info is None:
        return None
    importances = model.compute_column_importances()
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    if (encoder := model.encoder) is None:
        values = model.features(X)
        values = values if isinstance(values, np.ndarray) else values.tocsr()
        values = values[:, (order := order[:_COLUMN_COUNT])]
        values = values if isinstance(values, np.ndarray) else values.toarray()
        names = [f"x{index}" for index in order]
        return (
            pl.DataFrame(values, dict.fromkeys(names, pl.Float64), orient="row") if names else None
        )
    encoders, frame = {column.name: column for column in encoder.columns}, encoder.select_frame(X)
    columns: list[pl.Series] = []
    for name in (encoder.input_names[index] for index in order):
        if isinstance(column := encoders[name], NumberEncoder):
            columns.append(pl.Series(name, column.parse(frame[name]), nan_to_null=True))
        elif isinstance(column, DateEncoder):
            columns.append(column.parse_datetimes(frame[name]).dt.replace_time_zone(None))
        elif isinstance(column, CategoryEncoder):
            variable = CategoryVariable(column)
            codes = np.maximum(variable.encode_cells(frame[name]), -1)
            columns.append(pl.Series(name, [*variable.labels, "(unseen)"]).gather(codes))
        if len(columns) == _COLUMN_COUNT:
            break
    return pl.DataFrame(columns) if columns else None
