"""The variables of a formula's factors, with knots, bins and levels from the training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from lineal._utils.types import Array, Floats
from lineal.formula.factors import ColumnReference, Expression, Factor, format_suggestion
from lineal.preprocessing.accumulators import NumericSummary, RowRange
from lineal.preprocessing.column_encoders import (
    MISSING,
    UNSEEN,
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
)
from lineal.preprocessing.derived_variables import (
    CONSTANT,
    INPUT,
    Bins,
    Derived,
    Number,
    NumberLevels,
    SplineBasis,
)
from lineal.preprocessing.terms import Linear, OneHot, Term, Text
from lineal.preprocessing.tfidf import TextEncoder
from lineal.preprocessing.variables import (
    CategoryVariable,
    DateTrend,
    NumberVariable,
    ParsedRows,
    Variable,
)

Statistics = TypeVar("Statistics")
_KNOT_SAMPLE_ROWS = 200_000  # up to this many rows, knots are exact quantiles
_QUANTILE_SAMPLE_ROWS = 4096


class Accumulate(Protocol):
    """Returns the sum of `function` over the partitions of the training rows, in one pass."""

    def __call__(
        self, function: Callable[[ParsedRows, RowRange], Statistics], sample_size: int, /
    ) -> Statistics: ...


class FactorTerms(NamedTuple):
    """The terms of a factor. A category has one OneHot of all levels, and a reference code."""

    terms: list[Term]
    reference: int | None = None


@dataclass(frozen=True)
class _DistinctValues:
    values: Array

    def __add__(self, later: "_DistinctValues") -> "_DistinctValues":
        return _DistinctValues(np.union1d(self.values, later.values))


class VariableBuilder:
    def __init__(self, columns: dict[str, ColumnEncoder], accumulate: Accumulate) -> None:
        self._columns, self._accumulate = columns, accumulate
        self._derived: dict[tuple[object, ...], Derived] = {}

    def learn_expressions(self, expressions: Sequence[Expression]) -> None:
        """Check that the expressions are defined in every row, and summarize them in one pass."""
        variables = {x.steps: self._build_derived(x) for x in expressions[::-1]}
        if not variables:
            return
        summaries = self._summarize(list(variables.values()), _QUANTILE_SAMPLE_ROWS)
        for (steps, variable), summary in zip(variables.items(), summaries, strict=True):
            self._derived[steps] = replace(variable, training_quantiles=summary.compute_quantiles())

    def get_derived(self, expression: Expression) -> Derived:
        return self._derived[expression.steps]

    def _summarize(self, variables: Sequence[Number], sample_size: int) -> list[NumericSummary]:
        def summarize(parsed: ParsedRows, rows: RowRange) -> list[NumericSummary | None]:
            return [NumericSummary.from_values(x.evaluate(parsed), rows) for x in variables]

        return [summary for summary in self._accumulate(summarize, sample_size) if summary]

    def _find_distinct(self, variable: Variable) -> Array:
        def find_distinct(parsed: ParsedRows, _: RowRange) -> _DistinctValues:
            return _DistinctValues(np.unique(variable.evaluate(parsed)))

        return self._accumulate(find_distinct, 0).values

    def _build_derived(self, expression: Expression) -> Derived:
        steps, constants = list[str](), list[float]()
        inputs: list[NumberVariable | DateTrend | CategoryVariable] = []
        for step in expression.steps:
            if isinstance(step, str):
                steps.append(step)
            elif isinstance(step, float):
                steps.append(CONSTANT)
                constants.append(step)
            elif step.level is None:
                steps.append(INPUT)
                inputs.append(self._get_input(step, allows_date=False))
            else:
                variable, code = self._find_level(step, step.level)
                steps += INPUT, CONSTANT, "=="
                inputs.append(variable)
                constants.append(code)
        return Derived(expression.text, tuple(steps), tuple(inputs), tuple(constants))

    def _get_input(
        self, reference: ColumnReference, allows_date: bool
    ) -> NumberVariable | DateTrend:
        column = self._columns[reference.name]
        if isinstance(column, NumberEncoder):
            return NumberVariable(column)
        if isinstance(column, DateEncoder) and allows_date:
            return DateTrend(column)
        problem = f"column {column.name!r} is of type {column.KIND}, but a number is needed here."
        raise reference.token.make_error(problem)

    def _find_level(self, reference: ColumnReference, level: str) -> tuple[CategoryVariable, float]:
        column = self._columns[reference.name]
        if not isinstance(column, CategoryEncoder):
            problem = f"column {column.name!r} is of type {column.KIND}, so it has no {level!r}."
            raise reference.token.make_error(problem)
        variable, cell = CategoryVariable(column), pl.Series([level])
        if column.get_codes(cell)[0] in (UNSEEN, MISSING):
            hint = format_suggestion(level, variable.labels)
            raise reference.token.make_error(
                f"column {column.name!r} has no level {level!r}.{hint}"
            )
        return variable, float(variable.encode_cells(cell)[0])

    def _get_number(self, expression: Expression) -> Number:
        if expression.is_column:
            return self._get_input(expression.references[0], allows_date=True)
        return self.get_derived(expression)

    def build_terms(self, factor: Factor) -> FactorTerms:
        """Return the terms of any factor but `te` and `offset`, without missing indicators."""
        [argument], function, option = factor.arguments, factor.function, factor.option
        column = None if argument.column is None else self._columns[argument.column]
        if isinstance(column, CategoryEncoder) and function in ("", "C"):
            variable = CategoryVariable(column)
            return FactorTerms([OneHot(variable, tuple(range(len(variable.labels))))], 0)
        if isinstance(column, TextEncoder) and not function:
            return FactorTerms([Text(column)])
        number = self._get_number(argument)
        if function == "C":
            return self._build_levels(factor, number)
        if function == "cut":
            bins = self._build_bins(factor, number)
            levels = tuple(self._find_distinct(bins).tolist())  # an empty bin has no feature
            return FactorTerms([OneHot(bins, levels)], levels[0])
        if function == "bs" and isinstance(option, int):
            return FactorTerms(list(map(Linear, self._build_spline(factor, number, option))))
        degree = option if isinstance(option, int) else 1
        powers = [_build_power(number, power) for power in range(2, degree + 1)]
        return FactorTerms([Linear(variable) for variable in (number, *powers)])

    def _build_levels(self, factor: Factor, number: Number) -> FactorTerms:
        values = tuple(self._find_distinct(number).tolist())
        variable = NumberLevels(f"C({factor.arguments[0].text})", number, values)
        label = variable.labels[0] if factor.option is None else str(factor.option)
        if label not in variable.labels:
            raise factor.token.make_error(f"{number.name} has no level {label}.")
        term = OneHot(variable, tuple(range(len(values))))
        return FactorTerms([term], variable.labels.index(label))

    def _build_bins(self, factor: Factor, number: Number) -> Bins:
        if isinstance(edges := factor.option, tuple):
            lower, upper = (x if math.isfinite(x) else None for x in (edges[0], edges[-1]))
            return Bins(factor.text, number, edges[1:-1], lower, upper)
        assert isinstance(edges, int)
        low, high = number.training_range
        if low == high:
            raise factor.token.make_error(f"{number.name} is constant, so it has no bins.")
        inner = np.unique(np.linspace(low, high, edges + 1)[1:-1])
        return Bins(factor.text, number, tuple(inner.tolist()))

    def _build_spline(self, factor: Factor, number: Number, df: int) -> list[SplineBasis]:
        """Place the knots as R's `bs` does, and like it omit the first B-spline."""
        [summary] = self._summarize([number], _KNOT_SAMPLE_ROWS)
        knots: Floats = np.quantile(summary.sample.values, np.linspace(0, 1, df - 1))
        knots[[0, -1]] = summary.low, summary.high
        if not (np.diff(knots) > 0).all():
            problem = f"{number.name} has too many equal values for {df - 1} distinct knots."
            raise factor.token.make_error(f"{problem} Lower df, or use s().")
        breaks = tuple(knots.tolist())
        return [SplineBasis(f"{factor.text}[{i}]", number, breaks, i) for i in range(1, df + 1)]


def _build_power(number: Number, power: int) -> Derived:
    base = number if isinstance(number, Derived) else Derived(number.name, (INPUT,), (number,))
    with np.errstate(over="ignore"):
        quantiles = np.nan_to_num(np.power(number.quantiles or number.training_range, power))
    return Derived(
        f"{number.name}^{power}",
        (*base.steps, CONSTANT, "^"),
        base.inputs,
        (*base.constants, float(power)),
        tuple(sorted(quantiles.tolist())),
    )
