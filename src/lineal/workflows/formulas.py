"""What a formula means for a table: its target, and which columns are read."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from lineal.exceptions import InputError, format_parameter
from lineal.formula import Formula, parse_formula
from lineal.formula.factors import Expression
from lineal.formula.parser import check_columns
from lineal.formula.target import evaluate_expression
from lineal.model import Model
from lineal.partitions import Dataset, Partitions
from lineal.preprocessing.derived_variables import UndefinedValueError
from lineal.schema.frames import match_columns


def select_targets(formula: Formula | None, targets: list[str]) -> list[str]:
    """Return the name of the formula's left side, or else `targets`."""
    if formula is None or formula.target is None:
        return targets
    if targets not in ([], [formula.target.text]):
        raise InputError(
            f"The target is {formula.target.text}, the left side of {format_parameter('formula')}. "
            f"Omit {format_parameter('target')}."
        )
    return [formula.target.text]


def find_target_formula(models: Iterable[Model]) -> Formula | None:
    """Return the first of the models' formulas that has a left side."""
    formulas = (parse_formula(model.formula.text) for model in models if model.formula)
    return next((formula for formula in formulas if formula.target), None)


def select_used_columns(
    formula: Formula, frames: Partitions[pl.DataFrame], role_columns: list[str]
) -> Partitions[pl.DataFrame]:
    """Spell the columns as the formula does, and drop those that neither it nor a role uses."""
    names = frames.reduce(lambda frame: frame.columns, lambda first, _: first)
    matches = match_columns(dict.fromkeys(formula.target_columns + formula.named_columns), names)
    renames = {given: name for name, given in matches.items()}
    frames = frames.map(lambda frame: frame.rename(renames))
    names = [renames.get(name, name) for name in names]
    check_columns(names, [formula.target] if formula.target else [])
    formula.expand_products(names)  # so that a misspelled name is compared with every column
    used = {*formula.target_columns, *formula.named_columns}
    used.update(match_columns(role_columns, names).values())
    if formula.has_dot:
        return frames
    return frames.map(lambda frame: frame.drop(set(names) - used))


def add_offset(expression: Expression, rows: Dataset) -> Dataset:
    """Set the offset to the expression's values. The fit reports those that are undefined."""
    try:
        return rows._replace(offset=evaluate_expression(expression, rows.X).to_numpy())
    except UndefinedValueError:
        return rows._replace(offset=np.zeros(len(rows.y)))


def add_target_column(
    formula: Formula, frames: Partitions[pl.DataFrame], names: list[str], starts: Sequence[int]
) -> Partitions[pl.DataFrame]:
    """Add a transformed left side as a column, which is null where any of its inputs is."""
    if (target := formula.target) is None:
        return frames
    check_columns(names, [target])
    if target.is_column:
        return frames

    def add_column(frame: pl.DataFrame, index: int) -> pl.DataFrame:
        try:
            return frame.with_columns(evaluate_expression(target, frame, allows_missing=True))
        except UndefinedValueError as error:
            raise make_table_error(error, starts[index] + error.row) from None

    return frames.map_with_index(add_column)


def make_table_error(error: UndefinedValueError, row: int) -> InputError:
    """Return the error for the row with this index in the whole table."""
    return InputError(f"{error.problem} in data row {row + 1:,}{error.hint}")
