"""The few operations that every export format has, and in which a model is written once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from lineal._utils.types import Floats
from lineal.model import Model
from lineal.preprocessing.column_encoders import CategoryEncoder, DateEncoder, NumberEncoder

Operator = Literal["+", "-", "*", "/", "<", "<=", ">", ">=", "="]
Function = Literal["abs", "cos", "exp", "floor", "log", "sqrt"]


class Imputed(NamedTuple):
    value: str
    is_missing: str  # 1 or 0


class Summand(NamedTuple):
    """For each output k, `table[k, *codes]` times the product of `factors`."""

    codes: tuple[str, ...]
    factors: tuple[str, ...]
    table: Floats


class ExpressionBuilder(ABC):
    """An expression is a string for one float per row. A code is one that holds a 0-based index.

    A value that cannot be parsed or is undefined is NULL or NaN, and so is whatever uses it.
    """

    format_name: str

    def __init__(self, model: Model) -> None:
        self.model = model
        self.missing_tokens = model.encoder.missing_tokens if model.encoder else ()

    @abstractmethod
    def read_raw(self, name: str) -> str:
        """Read a numeric column that has no missing values."""

    @abstractmethod
    def read_number(self, column: NumberEncoder) -> Imputed:
        """Read a number, with `column.fill_value` for a missing value."""

    @abstractmethod
    def read_category(self, column: CategoryEncoder) -> str:
        """Return the code that `map_spellings` gives the cell."""

    @abstractmethod
    def read_date(self, column: DateEncoder) -> Imputed:
        """Read seconds since 1970, with `column.origin` for a missing value."""

    @abstractmethod
    def apply(self, operator: Operator, left: str | float, right: str | float) -> str:
        """Apply a binary operator. A comparison gives 1 or 0."""

    @abstractmethod
    def call(self, function: Function, value: str) -> str: ...

    @abstractmethod
    def clip(self, value: str, lower: float | None, upper: float | None) -> str: ...

    @abstractmethod
    def find_interval(self, value: str, breaks: Floats) -> str:
        """Return the code that counts the sorted `breaks` at or below the value."""

    @abstractmethod
    def lookup(self, code: str, table: Floats) -> str: ...

    @abstractmethod
    def add_summands(self, summands: Sequence[Summand], bias: Floats) -> list[str]:
        """Return the sum for each output, starting from its `bias`."""

    def store(self, value: str) -> str:
        """Return an expression that is cheap to use more than once."""
        return value

    def combine_linearly(self, values: Sequence[str], weights: Floats, bias: Floats) -> list[str]:
        """Return `values @ weights + bias`."""
        rows = zip(values, np.asarray(weights), strict=True)
        return self.add_summands([Summand((), (value,), row) for value, row in rows], bias)
