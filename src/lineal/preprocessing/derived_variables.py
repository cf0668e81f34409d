"""Variables that are computed from other variables: arithmetic, spline bases, bins and levels."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, ClassVar, TypeVar

import numpy as np

from lineal._utils.types import Array, Floats, Mask
from lineal.exceptions import RowError
from lineal.preprocessing.column_encoders import SECONDS_PER_YEAR
from lineal.preprocessing.serialization import is_distinct
from lineal.preprocessing.terms import format_float
from lineal.preprocessing.variables import (
    CategoricalVariable,
    CategoryVariable,
    DateTrend,
    NumberVariable,
    NumericVariable,
    ParsedRows,
    Variable,
)
from lineal.schema.cells import describe_frame_row

Value = TypeVar("Value")
INPUT, CONSTANT = "input", "constant"  # the steps that take the next input or constant
_SPLINE_DEGREE = 3
_UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.absolute,
}
COMPARISONS = "<", "<=", ">", ">=", "==", "!="


class UndefinedValueError(RowError):
    """A variable has no value in a row. `problem` and `hint` go before and after its index."""

    def __init__(self, problem: str, row: int, hint: str = "") -> None:
        super().__init__(f"{problem} at {describe_frame_row(row)}{hint}", row)
        self.problem, self.hint = problem, hint

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problem, self.row, self.hint), self.__dict__


def run_steps(
    steps: Sequence[str],
    inputs: Iterable[Value],
    constants: Iterable[Value],
    apply: Callable[[str, list[Value]], Value],
) -> Value:
    """Evaluate postfix `steps`, with `apply(name, operands)` for each operator or function."""
    sources, stack = {INPUT: iter(inputs), CONSTANT: iter(constants)}, []
    for step in steps:
        if step in sources:
            stack.append(next(sources[step]))
        else:
            arity = _UFUNCS[step].nin
            stack[-arity:] = [apply(step, stack[-arity:])]
    return stack[0]


def compute_arithmetic(
    steps: Sequence[str], inputs: Iterable[Array], constants: Iterable[float]
) -> Floats:
    """Return the value of `steps`, which is not finite where any step is undefined."""

    def apply(name: str, operands: list[Array]) -> Array:
        result = np.asarray(_UFUNCS[name](*operands), float)
        if name in (*COMPARISONS, "/", "^", "exp"):  # these can map NaN or infinity to a number
            for operand in operands:
                if not (is_finite := np.isfinite(operand)).all():
                    result = np.where(is_finite, result, np.nan)
        return result

    with np.errstate(all="ignore"):
        return np.asarray(run_steps(steps, inputs, map(np.asarray, constants), apply), float)


def check_defined(name: str, is_defined: Mask, inputs: dict[str, Array]) -> None:
    if not is_defined.all():
        row = int(is_defined.argmin())
        texts = {key: f"{x[row]:g}".replace("nan", "missing") for key, x in inputs.items()}
        cells = " and ".join(f"{key} is {text}" for key, text in texts.items())
        hint = f", where {cells}. Correct or remove the row, or change the formula."
        raise UndefinedValueError(f"{name} is undefined", row, hint)


@dataclass(frozen=True, eq=False)
class Derived(NumericVariable):
    """Arithmetic on imputed numbers and on the codes of categories, as steps in postfix order."""

    KIND: ClassVar[str] = "derived"
    label: Annotated[str, "label"]
    steps: Annotated[tuple[str, ...], "steps"]
    inputs: Annotated[tuple[NumberVariable | DateTrend | CategoryVariable, ...], "inputs"]
    constants: Annotated[tuple[float, ...], "constants"] = ()
    training_quantiles: Annotated[tuple[float, ...], "quantiles"] = ()

    @property
    def name(self) -> str:
        return self.label

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.column.name for variable in self.inputs))

    @property
    def quantiles(self) -> tuple[float, ...]:
        return self.training_quantiles

    @property
    def training_range(self) -> tuple[float, float]:
        return self.training_quantiles[0], self.training_quantiles[-1]

    def _compute(self, rows: ParsedRows) -> Floats:
        inputs = [variable.evaluate(rows) for variable in self.inputs]
        values = compute_arithmetic(self.steps, inputs, self.constants)
        if not rows.cells:  # a grid may have points that no row could have, such as 0 for 1 / x
            return np.where(np.isfinite(values), values, np.median(self.training_quantiles))
        pairs = zip(self.inputs, inputs, strict=True)
        numbers = {x.name: cells for x, cells in pairs if isinstance(x, NumericVariable)}
        check_defined(self.label, np.isfinite(values), numbers)
        return values

    def is_valid(self) -> bool:
        depth = 0
        for step in self.steps:
            if step not in (INPUT, CONSTANT, *_UFUNCS):
                return False
            depth += 1 - (_UFUNCS[step].nin if step in _UFUNCS else 0)
            if depth < 1:
                return False
        counts = self.steps.count(INPUT), self.steps.count(CONSTANT)
        has_operands = bool(self.inputs) and counts == (len(self.inputs), len(self.constants))
        quantiles = list(self.training_quantiles)
        return depth == 1 and has_operands and len(quantiles) > 1 and quantiles == sorted(quantiles)


Number = NumberVariable | DateTrend | Derived


class _FunctionOfNumber(Variable):
    label: str
    variable: Number

    @property
    def name(self) -> str:
        return self.label

    @property
    def columns(self) -> tuple[str, ...]:
        return self.variable.columns


def _is_increasing(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


@dataclass(frozen=True, eq=False)
class SplineBasis(_FunctionOfNumber, NumericVariable):
    """The cubic B-spline number `index`. Beyond the ends, its outer polynomials continue."""

    KIND: ClassVar[str] = "spline_basis"
    label: Annotated[str, "label"]
    variable: Annotated[Number, "variable"]
    breaks: Annotated[tuple[float, ...], "breaks"]  # the distinct knots, with both ends
    index: Annotated[int, "index"]

    @property
    def training_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def taylor_coefficients(self) -> Floats:
        """Entry [p, i] multiplies (x - breaks[i]) ** p in interval i."""
        from scipy.interpolate import BSpline

        knots = np.pad(self.breaks, _SPLINE_DEGREE, mode="edge")
        spline = BSpline(knots, np.arange(len(self.breaks) + 2) == self.index, _SPLINE_DEGREE)
        powers = range(_SPLINE_DEGREE + 1)
        return np.array([spline(self.breaks[:-1], nu=p) / math.factorial(p) for p in powers])

    def _locate(self, rows: ParsedRows) -> tuple[Array, Floats]:
        values, breaks = self.variable.evaluate(rows), np.array(self.breaks)
        intervals = breaks[1:-1].searchsorted(values, "right")
        return intervals, values - breaks.take(intervals)

    def _compute(self, rows: ParsedRows) -> Floats:
        intervals, distances = rows.compute_once((self.variable, self.breaks), self._locate)
        values: Floats = self.taylor_coefficients[-1].take(intervals)
        with np.errstate(over="ignore", invalid="ignore"):  # scoring names a row that overflows
            for coefficients in self.taylor_coefficients[-2::-1]:
                values *= distances
                values += coefficients.take(intervals)
        return values

    def is_valid(self) -> bool:
        size = len(self.breaks)
        return size > 1 and _is_increasing(self.breaks) and 0 <= self.index < size + 2


@dataclass(frozen=True, eq=False)
class Bins(_FunctionOfNumber, CategoricalVariable):
    """Intervals that include their upper edge. A value beyond `lower` or `upper` is an error."""

    KIND: ClassVar[str] = "bins"
    label: Annotated[str, "label"]
    variable: Annotated[Number, "variable"]
    edges: Annotated[tuple[float, ...], "edges"]  # between the bins
    lower: Annotated[float | None, "lower"] = None
    upper: Annotated[float | None, "upper"] = None

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = self.lower, self.upper
        return -math.inf if lower is None else lower, math.inf if upper is None else upper

    @cached_property
    def labels(self) -> tuple[str, ...]:
        edges = self.bounds[0], *self.edges, self.bounds[1]
        for digits in range(4, 18):
            if is_distinct(texts := [format_float(edge, digits) for edge in edges]):
                break
        labels = [f"({low}, {high}]" for low, high in pairwise(texts)]
        if self.lower is not None:
            labels[0] = f"[{labels[0][1:]}"
        if self.upper is None:
            labels[-1] = f"{labels[-1][:-1]})"
        return tuple(labels)

    def format_level(self, code: int) -> str:
        return f"{self.variable.name} in {self.labels[code]}"

    def _compute(self, rows: ParsedRows) -> Array:
        values, (lower, upper) = self.variable.evaluate(rows), self.bounds
        is_inside = (values >= lower) & (values <= upper)
        check_defined(self.label, is_inside, {self.variable.name: values})
        return np.searchsorted(self.edges, values).astype(np.int32)

    def is_valid(self) -> bool:
        return bool(self.edges) and _is_increasing([self.bounds[0], *self.edges, self.bounds[1]])


@dataclass(frozen=True, eq=False)
class NumberLevels(_FunctionOfNumber, CategoricalVariable):
    """A level for each of `values`. Any other value has no label."""

    KIND: ClassVar[str] = "number_levels"
    label: Annotated[str, "label"]
    variable: Annotated[Number, "variable"]
    values: Annotated[tuple[float, ...], "values"]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if not isinstance(self.variable, DateTrend):
            return tuple(map(format_float, self.values))
        seconds = np.multiply(self.values, SECONDS_PER_YEAR) + self.variable.column.origin
        times = (seconds * 1000).round().astype("datetime64[ms]")
        return tuple(np.datetime_as_string(times, "auto").tolist())

    def _compute(self, rows: ParsedRows) -> Array:
        values, levels = self.variable.evaluate(rows), np.array(self.values)
        codes = levels[:-1].searchsorted(values).astype(np.int32)
        return np.where(levels.take(codes) == values, codes, np.int32(-1))

    def is_valid(self) -> bool:
        return bool(self.values) and _is_increasing(self.values)


def get_base_variable(variable: Variable) -> Variable:
    """Return the one column's number that a numeric variable is a function of, or else itself."""
    if isinstance(variable, SplineBasis):
        return get_base_variable(variable.variable)
    if isinstance(variable, Derived) and len(variable.columns) == 1:
        return variable if isinstance(variable.inputs[0], CategoryVariable) else variable.inputs[0]
    return variable
