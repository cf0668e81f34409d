"""The expression of each kind of variable."""

from functools import partial, singledispatchmethod

import numpy as np

from lineal.exceptions import InputError, format_names
from lineal.export.arithmetic import apply_step, require_true
from lineal.export.expression import ExpressionBuilder, Imputed
from lineal.export.time_zones import build_utc_offset
from lineal.preprocessing.column_encoders import (
    SECONDS_PER_YEAR,
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
)
from lineal.preprocessing.derived_variables import (
    Bins,
    Derived,
    NumberLevels,
    SplineBasis,
    run_steps,
)
from lineal.preprocessing.tfidf import TextEncoder
from lineal.preprocessing.variables import (
    CalendarField,
    CategoricalVariable,
    CategoryVariable,
    DateTrend,
    IsMissing,
    NumberVariable,
    NumericVariable,
)

Variable = NumericVariable | CategoricalVariable
_SECONDS_PER_DAY = 86_400.0


class VariableExporter:
    """Reads each column once. A categorical variable's code is `len(labels)` where it has none."""

    def __init__(self, builder: ExpressionBuilder, columns: tuple[ColumnEncoder, ...]) -> None:
        self._builder = builder
        self._expressions: dict[Variable, str] = {}
        self._cells: dict[str, Imputed] = {}
        self._codes: dict[str, str] = {}
        self._local_seconds: dict[str, str] = {}
        if texts := [column.name for column in columns if isinstance(column, TextEncoder)]:
            raise InputError(
                f"{builder.format_name} cannot express the free text in {format_names(texts)}. "
                "Fit without it, or score with lineal."
            )
        for column in columns:
            if isinstance(column, NumberEncoder):
                self._cells[column.name] = builder.read_number(column)
            elif isinstance(column, DateEncoder):
                self._cells[column.name] = builder.read_date(column)
            elif isinstance(column, CategoryEncoder):
                self._codes[column.name] = builder.read_category(column)

    def get_expression(self, variable: Variable) -> str:
        if variable not in self._expressions:
            self._expressions[variable] = self._builder.store(self._export(variable))
        return self._expressions[variable]

    def _get_local_seconds(self, column: DateEncoder) -> str:
        seconds = self._cells[column.name].value
        if column.time_zone and column.name not in self._local_seconds:
            offset = build_utc_offset(self._builder, seconds, column.time_zone)
            self._local_seconds[column.name] = self._builder.store(
                self._builder.apply("+", seconds, offset)
            )
        return self._local_seconds.get(column.name, seconds)

    @singledispatchmethod
    def _export(self, variable: Variable) -> str:
        raise InputError(f"{self._builder.format_name} cannot express {variable.name!r}.")

    def build_offset(self, offset: Derived) -> str:
        """Return a formula's offset, in which a missing number is not imputed."""
        value = self.get_expression(offset)
        for name in (name for name in offset.columns if name in self._cells):
            is_present = self._builder.apply("-", 1, self._cells[name].is_missing)
            value = require_true(self._builder, value, is_present)
        return value

    @_export.register
    def _export_derived(self, variable: Derived) -> str:
        inputs: list[str | float] = list(map(self.get_expression, variable.inputs))
        apply = partial(apply_step, self._builder)
        return str(run_steps(variable.steps, inputs, variable.constants, apply))

    @_export.register
    def _export_spline_basis(self, variable: SplineBasis) -> str:
        builder, breaks = self._builder, np.array(variable.breaks)
        value = self.get_expression(variable.variable)
        code = builder.store(builder.find_interval(value, breaks[1:-1]))
        distance = builder.store(builder.apply("-", value, builder.lookup(code, breaks[:-1])))
        *lower_powers, result = (builder.lookup(code, x) for x in variable.taylor_coefficients)
        for coefficient in reversed(lower_powers):
            result = builder.apply("+", builder.apply("*", result, distance), coefficient)
        return result

    @_export.register
    def _export_bins(self, variable: Bins) -> str:
        """A bin includes its upper edge, so count the edges at or above the value."""
        builder, apply = self._builder, self._builder.apply
        value, edges = self.get_expression(variable.variable), np.array(variable.edges)
        code = apply("-", len(edges), builder.find_interval(apply("*", value, -1), -edges[::-1]))
        if variable.lower is not None:
            code = require_true(builder, code, apply(">=", value, variable.lower))
        if variable.upper is not None:
            code = require_true(builder, code, apply("<=", value, variable.upper))
        return code

    @_export.register
    def _export_number_levels(self, variable: NumberLevels) -> str:
        builder, apply = self._builder, self._builder.apply
        value, levels = self.get_expression(variable.variable), np.array(variable.values)
        code = builder.store(builder.find_interval(value, levels[1:]))
        is_level = apply("=", value, builder.lookup(code, levels))
        return apply("+", apply("*", apply("-", code, len(levels)), is_level), len(levels))

    @_export.register
    def _export_number(self, variable: NumberVariable) -> str:
        return self._cells[variable.column.name].value

    @_export.register
    def _export_is_missing(self, variable: IsMissing) -> str:
        return self._cells[variable.column.name].is_missing

    @_export.register
    def _export_category(self, variable: CategoryVariable) -> str:
        return self._codes[variable.column.name]

    @_export.register
    def _export_date_trend(self, variable: DateTrend) -> str:
        apply, column = self._builder.apply, variable.column
        elapsed = apply("-", self._cells[column.name].value, column.origin)
        return apply("/", elapsed, SECONDS_PER_YEAR)

    @_export.register
    def _export_calendar_field(self, variable: CalendarField) -> str:
        builder, apply = self._builder, self._builder.apply
        column = variable.column
        seconds, is_missing = self._get_local_seconds(column), self._cells[column.name].is_missing

        def floor_divide(value: str, divisor: float) -> str:
            return builder.call("floor", apply("/", value, divisor))

        def take_modulo(value: str, divisor: float) -> str:
            value = builder.store(value)
            return apply("-", value, apply("*", floor_divide(value, divisor), divisor))

        def scale_and_shift(value: str, factor: float, shift: float) -> str:
            return apply("+", apply("*", value, factor), shift)

        days = floor_divide(seconds, _SECONDS_PER_DAY)
        if variable.field == "hour":
            code = take_modulo(floor_divide(seconds, 3600), 24)
        elif variable.field == "weekday":
            code = take_modulo(apply("+", days, 3), 7)
        else:
            # Count quarter days from 1 March of year 0, so that leap days come last.
            quarters = scale_and_shift(days, 4, 4 * 719_468 + 3)
            day_of_century = floor_divide(take_modulo(quarters, 146_097), 4)
            day_of_year = floor_divide(take_modulo(scale_and_shift(day_of_century, 4, 3), 1461), 4)
            months_from_march = floor_divide(scale_and_shift(day_of_year, 5, 2), 153)
            code = take_modulo(apply("+", months_from_march, 2), 12)
        no_level = len(variable.labels)
        return builder.clip(apply("+", code, apply("*", is_missing, no_level)), None, no_level)
