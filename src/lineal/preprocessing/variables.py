"""Variables: one number or one category code per row, computed from parsed columns.

To add a kind, define a frozen dataclass here that derives from `NumericVariable` or
`CategoricalVariable` and has a `KIND`. Saving and loading follow from its fields.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import Field, dataclass, fields
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import polars as pl

from lineal._utils.types import Array, Floats, Mask
from lineal.preprocessing.column_encoders import (
    CALENDAR_FIELDS,
    MISSING,
    MISSING_CALENDAR_VALUE,
    NO_FEATURE,
    SECONDS_PER_YEAR,
    UNSEEN,
    CategoryEncoder,
    DateEncoder,
    NumberEncoder,
    as_seconds,
    get_calendar_field,
)
from lineal.preprocessing.serialization import BY_NAME
from lineal.schema.dates import MONTHS, WEEKDAYS

Result = TypeVar("Result")
_CALENDAR_LABELS = {"month": MONTHS, "weekday": WEEKDAYS, "hour": range(24)}


class _Imputed(NamedTuple):
    values: Floats
    is_missing: Mask


class ParsedRows:
    """Rows of a table. A column is parsed on first use; results are shared and are read-only."""

    def __init__(self, cells: Mapping[str, pl.Series], row_count: int) -> None:
        self.cells, self.row_count = cells, row_count
        self._cache: dict[Hashable, Any] = {}

    @classmethod
    def from_values(cls, values: "Mapping[Variable, Array]") -> "ParsedRows":
        """Return rows without a table, in which each variable has these values or codes."""
        rows = cls({}, len(next(iter(values.values()))))
        rows._cache.update(values.items())
        return rows

    def compute_once(self, key: Hashable, compute: "Callable[[ParsedRows], Result]") -> Result:
        result: Result | None = self._cache.get(key)
        if result is None:
            result = self._cache[key] = compute(self)
        return result

    def parse_datetimes(self, column: DateEncoder) -> pl.Series:
        series = self.cells[column.name]
        return self.compute_once((column.name,), lambda _: column.parse_datetimes(series))

    def parse_imputed(self, column: NumberEncoder | DateEncoder) -> _Imputed:
        """Return a number, or a date's years since its origin, with missing values imputed."""

        def parse(rows: ParsedRows) -> _Imputed:
            if isinstance(column, NumberEncoder):
                values, fill_value = column.parse(rows.cells[column.name]), column.fill_value
            else:
                seconds = as_seconds(rows.parse_datetimes(column))
                values, fill_value = (seconds - column.origin) / SECONDS_PER_YEAR, 0.0
            is_missing = np.isnan(values)
            imputed = np.where(is_missing, fill_value, values) if is_missing.any() else values
            return _Imputed(imputed, is_missing)

        return self.compute_once(column.name, parse)


class Variable(ABC):
    """Subclasses set `eq=False` to inherit a hash that does not visit every level of a column."""

    KIND: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns that it reads."""

    @abstractmethod
    def _compute(self, rows: ParsedRows) -> Array: ...

    def evaluate(self, rows: ParsedRows) -> Array:
        return rows.compute_once(self, self._compute)

    def is_valid(self) -> bool:
        return True

    def __hash__(self) -> int:
        return hash(self.columns)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            (getattr(self, field.name),) == (getattr(other, field.name),) for field in fields(self)
        )


class NumericVariable(Variable):
    """Evaluates to floats, with missing values imputed."""

    @property
    @abstractmethod
    def training_range(self) -> tuple[float, float]: ...

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Its quantiles in training, at evenly spaced levels from 0 to 1; empty if unknown."""
        return ()


class CategoricalVariable(Variable):
    """Evaluates to indices into `labels`. A row with a negative code has no label."""

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]: ...

    def format_level(self, code: int) -> str:
        """Return the name of the feature that indicates this code."""
        return f"{self.name} = {self.labels[code]}"


class _ColumnVariable(Variable):
    column: NumberEncoder | CategoryEncoder | DateEncoder

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column.name,)


@dataclass(frozen=True, eq=False)
class NumberVariable(_ColumnVariable, NumericVariable):
    KIND: ClassVar[str] = "number"
    column: Annotated[NumberEncoder, "column", BY_NAME]

    @property
    def training_range(self) -> tuple[float, float]:
        return self.column.low, self.column.high

    @property
    def quantiles(self) -> tuple[float, ...]:
        return self.column.quantiles

    def _compute(self, rows: ParsedRows) -> Floats:
        return rows.parse_imputed(self.column).values


@dataclass(frozen=True, eq=False)
class DateTrend(_ColumnVariable, NumericVariable):
    """Years since the column's `origin`."""

    KIND: ClassVar[str] = "date_trend"
    column: Annotated[DateEncoder, "column", BY_NAME]

    @property
    def name(self) -> str:
        return f"{self.column.name} (years)"

    @property
    def training_range(self) -> tuple[float, float]:
        low, high, origin = self.column.low, self.column.high, self.column.origin
        return (low - origin) / SECONDS_PER_YEAR, (high - origin) / SECONDS_PER_YEAR

    @property
    def quantiles(self) -> tuple[float, ...]:
        return tuple((x - self.column.origin) / SECONDS_PER_YEAR for x in self.column.quantiles)

    def _compute(self, rows: ParsedRows) -> Floats:
        return rows.parse_imputed(self.column).values


@dataclass(frozen=True, eq=False)
class CategoryVariable(_ColumnVariable, CategoricalVariable):
    """The labels are the reference level, the other levels, the infrequent levels, and missing."""

    KIND: ClassVar[str] = "category"
    column: Annotated[CategoryEncoder, "column", BY_NAME]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        column = self.column
        reference = () if column.reference is None else (column.reference,)
        infrequent, missing = (
            ("(rare)",) * column.has_infrequent,
            ("(missing)",) * column.has_missing,
        )
        return (*reference, *column.levels, *infrequent, *missing)

    @property
    def first_level_code(self) -> int:
        """The first code that is not the reference level's."""
        return int(self.column.reference is not None)

    @property
    def unseen_code(self) -> int:
        return self.first_level_code + len(self.column.levels) if self.column.has_infrequent else -1

    @property
    def missing_code(self) -> int:
        return len(self.labels) - 1 if self.column.has_missing else -1

    @cached_property
    def _code_table(self) -> Array:
        """This variable's code for each of the column encoder's, which may be negative."""
        table = np.arange(len(self.column.levels) + 4, dtype=np.int32) + self.first_level_code
        table[[NO_FEATURE, UNSEEN, MISSING]] = 0, self.unseen_code, self.missing_code
        return table

    def format_level(self, code: int) -> str:
        is_missing = code == self.missing_code
        return f"{self.name} is missing" if is_missing else f"{self.name} = {self.labels[code]}"

    def encode_cells(self, series: pl.Series) -> Array:
        return np.asarray(self._code_table.take(self.column.get_codes(series)))

    def _compute(self, rows: ParsedRows) -> Array:
        return self.encode_cells(rows.cells[self.column.name])


@dataclass(frozen=True, eq=False)
class CalendarField(_ColumnVariable, CategoricalVariable):
    """A date's month, weekday or hour. A missing date has no label."""

    KIND: ClassVar[str] = "calendar_field"
    column: Annotated[DateEncoder, "column", BY_NAME]
    field: Annotated[str, "field"]

    @property
    def name(self) -> str:
        return f"{self.column.name} {self.field}"

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, _CALENDAR_LABELS[self.field]))

    def is_valid(self) -> bool:
        return self.field in CALENDAR_FIELDS

    def _compute(self, rows: ParsedRows) -> Array:
        values = get_calendar_field(rows.parse_datetimes(self.column), self.field)
        codes = values - CALENDAR_FIELDS[self.field].start
        return np.where(values == MISSING_CALENDAR_VALUE, np.int8(-1), codes)


@dataclass(frozen=True, eq=False)
class IsMissing(_ColumnVariable, CategoricalVariable):
    KIND: ClassVar[str] = "is_missing"
    column: Annotated[NumberEncoder | DateEncoder, "column", BY_NAME]

    @property
    def name(self) -> str:
        return f"{self.column.name} is missing"

    @property
    def labels(self) -> tuple[str, ...]:
        return "no", "yes"

    def format_level(self, code: int) -> str:
        return self.name if code else f"{self.column.name} is not missing"

    def _compute(self, rows: ParsedRows) -> Array:
        return rows.parse_imputed(self.column).is_missing.view(np.int8)
