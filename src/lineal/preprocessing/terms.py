"""Terms: each maps variables to a block of features. A model is linear in a list of them.

To add a kind, define a frozen dataclass here that derives from `Term` and has a `KIND`.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import Field, dataclass
from functools import cached_property, reduce
from itertools import pairwise, product
from typing import Annotated, Any, ClassVar

import numpy as np

from lineal._utils.types import Array, Floats, SparseMatrix
from lineal.preprocessing.blocks import Block, HatBlock, OneHotBlock, ProductBlock, SlotBlock
from lineal.preprocessing.column_encoders import (
    CALENDAR_FIELDS,
    CategoryEncoder,
    ColumnEncoder,
    NumberEncoder,
)
from lineal.preprocessing.serialization import BY_NAME, is_distinct
from lineal.preprocessing.tfidf import TextEncoder
from lineal.preprocessing.variables import (
    CalendarField,
    CategoricalVariable,
    CategoryVariable,
    DateTrend,
    IsMissing,
    NumberVariable,
    NumericVariable,
    ParsedRows,
    Variable,
)

MAX_FACTORS = 10  # of a product; a row of an interaction has up to 2 ** factors nonzeros
_Vector = tuple[float, ...]


class Term(ABC):
    KIND: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The distinct variables that its features depend on."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the distinct input columns that it reads."""
        return tuple(dict.fromkeys(name for x in self.variables for name in x.columns))

    @property
    def leaves(self) -> "tuple[Term, ...]":
        """The factors that it is built from, or else the term itself."""
        return (self,)

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @property
    def has_common_scale(self) -> bool:
        """Whether its features are comparable as they are, so that no penalty standardizes them."""
        return True

    @abstractmethod
    def encode(self, rows: ParsedRows) -> Block: ...

    @abstractmethod
    def is_valid(self) -> bool:
        """Return True if the fields of a loaded term are consistent."""


class _UnivariateTerm(Term):
    variable: Variable

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)


@dataclass(frozen=True)
class Linear(_UnivariateTerm):
    """The variable itself, clipped to the bounds."""

    KIND: ClassVar[str] = "linear"
    variable: Annotated[NumericVariable, "variable"]
    lower: Annotated[float | None, "lower"] = None
    upper: Annotated[float | None, "upper"] = None

    @property
    def width(self) -> int:
        return 1

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    @property
    def has_common_scale(self) -> bool:
        return False

    @property
    def is_clipped(self) -> bool:
        return self.lower is not None or self.upper is not None

    def encode(self, rows: ParsedRows) -> Floats:
        values = self.variable.evaluate(rows)
        return np.clip(values, self.lower, self.upper) if self.is_clipped else values

    def is_valid(self) -> bool:
        return self.lower is None or self.upper is None or self.lower <= self.upper


@dataclass(frozen=True)
class OneHot(_UnivariateTerm):
    """Feature i is 1 where the variable's code is `levels[i]`."""

    KIND: ClassVar[str] = "one_hot"
    variable: Annotated[CategoricalVariable, "variable"]
    levels: Annotated[tuple[int, ...], "levels"]

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def feature_names(self) -> list[str]:
        return list(map(self.variable.format_level, self.levels))

    @cached_property
    def _feature_table(self) -> Array | None:
        """The feature of each code, then -1 for the code -1. None if that is the identity."""
        label_count = len(self.variable.labels)
        if self.levels == tuple(range(label_count)):
            return None
        table = np.full(label_count + 1, -1, np.int8 if self.width < 128 else np.int32)
        table[list(self.levels)] = range(self.width)
        return table

    def encode(self, rows: ParsedRows) -> OneHotBlock:
        codes, table = self.variable.evaluate(rows), self._feature_table
        return OneHotBlock(codes if table is None else table.take(codes), self.width)

    def is_valid(self) -> bool:
        levels, label_count = self.levels, len(self.variable.labels)
        return (
            bool(levels) and is_distinct(levels) and 0 <= min(levels) <= max(levels) < label_count
        )


@dataclass(frozen=True)
class LinearSpline(_UnivariateTerm):
    """One hat function per knot, so that a coefficient is the curve's value at its knot.

    The curve is constant beyond the first and the last knot.
    """

    KIND: ClassVar[str] = "linear_spline"
    variable: Annotated[NumericVariable, "variable"]
    knots: Annotated[_Vector, "knots"]

    @property
    def width(self) -> int:
        return len(self.knots)

    @property
    def feature_names(self) -> list[str]:
        """Name each knot with as few digits, from 4, as distinguish the knots."""
        for digits in range(4, 18):
            if is_distinct(labels := [format_float(knot, digits) for knot in self.knots]):
                break
        return [f"{self.name} at {label}" for label in labels]

    @cached_property
    def _knots_and_spacing(self) -> tuple[Floats, Floats]:
        return np.array(self.knots), np.diff(self.knots)

    def encode(self, rows: ParsedRows) -> HatBlock:
        knots, spacing = self._knots_and_spacing
        values = self.variable.evaluate(rows).clip(knots[0], knots[-1])
        indices = knots[1:-1].searchsorted(values, "right")
        fractions = (values - knots.take(indices)) / spacing.take(indices)
        return HatBlock(indices.astype(np.int32), fractions, len(knots))

    def is_valid(self) -> bool:
        return self.width > 1 and all(0 < b - a < math.inf for a, b in pairwise(self.knots))


@dataclass(frozen=True)
class BSpline(_UnivariateTerm):
    """The quadratic or cubic B-splines on a clamped knot vector, except the first and the last.

    The intercept and a Linear term replace those two. The others are 0 beyond the knots.
    """

    KIND: ClassVar[str] = "b_spline"
    variable: Annotated[NumericVariable, "variable"]
    knots: Annotated[_Vector, "knots"]

    @property
    def degree(self) -> int:
        return self.knots.count(self.knots[0]) - 1

    @property
    def width(self) -> int:
        return len(self.knots) - self.degree - 3

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name} (spline {index + 1})" for index in range(self.width)]

    def encode(self, rows: ParsedRows) -> Floats:
        from scipy import interpolate

        if not rows.row_count:
            return np.empty((0, self.width))
        values = self.variable.evaluate(rows).clip(self.knots[0], self.knots[-1])
        basis = interpolate.BSpline.design_matrix(values, self.knots, self.degree)
        return np.asarray(basis.toarray(order="F")[:, 1:-1])

    def is_valid(self) -> bool:
        if not (knots := self.knots):
            return False
        order = self.degree + 1
        has_ends = order in (3, 4) and knots.count(knots[-1]) == order and knots[0] < knots[-1]
        return has_ends and list(knots) == sorted(knots) and is_distinct(knots[order:-order])


class _MultivariateTerm(Term):
    factors: tuple[Term, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(x for factor in self.factors for x in factor.variables))

    @property
    def leaves(self) -> tuple[Term, ...]:
        return self.factors

    @property
    def has_common_scale(self) -> bool:
        return any(factor.has_common_scale for factor in self.factors)


@dataclass(frozen=True)
class Interaction(_MultivariateTerm):
    """The row-wise Kronecker product of the factors' features. The last factor varies fastest."""

    KIND: ClassVar[str] = "interaction"
    factors: Annotated[tuple[Linear | OneHot | LinearSpline, ...], "factors"]

    @property
    def name(self) -> str:
        return " × ".join(factor.name for factor in self.factors)

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.factors)

    @property
    def feature_names(self) -> list[str]:
        return list(map(" × ".join, product(*(factor.feature_names for factor in self.factors))))

    def encode(self, rows: ParsedRows) -> SlotBlock:
        blocks: list[SlotBlock] = [rows.compute_once(x, x.encode) for x in self.factors]
        return reduce(ProductBlock, blocks)

    def is_valid(self) -> bool:
        return 2 <= len(self.factors) <= MAX_FACTORS


# A term with one feature: a OneHot must have one level.
SingleFeature = Linear | OneHot


@dataclass(frozen=True)
class Monomial(_MultivariateTerm):
    """One feature: the product of (factor - center) / scale. A power repeats its factor.

    Empty `centers` are 0. With empty `scales`, the feature is in the units of its columns.
    """

    KIND: ClassVar[str] = "monomial"
    factors: Annotated[tuple[SingleFeature, ...], "factors"]
    centers: Annotated[_Vector, "centers"] = ()
    scales: Annotated[_Vector, "scales"] = ()

    @property
    def name(self) -> str:
        names = [factor.feature_names[0] for factor in self.factors]
        for index, center in enumerate(() if self.scales else self.centers):
            if center:
                sign = "-" if center > 0 else "+"
                names[index] = f"({names[index]} {sign} {format_float(abs(center))})"
        powers = Counter(names).items()
        return " × ".join(f"{name}^{power}" if power > 1 else name for name, power in powers)

    @property
    def width(self) -> int:
        return 1

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def encode(self, rows: ParsedRows) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # scoring names a row that overflows
            return reduce(np.multiply, _standardize(self, rows))

    def is_valid(self) -> bool:
        return len(self.factors) <= MAX_FACTORS and _is_valid_standardization(self)


@dataclass(frozen=True)
class RandomFourier(_MultivariateTerm):
    """The features cos(((factors - centers) / scales) @ frequencies + phases)."""

    KIND: ClassVar[str] = "random_fourier"
    factors: Annotated[tuple[SingleFeature, ...], "factors"]
    centers: Annotated[_Vector, "centers"]
    scales: Annotated[_Vector, "scales"]
    frequencies: Annotated[tuple[_Vector, ...], "frequencies"]
    phases: Annotated[_Vector, "phases"]

    @property
    def name(self) -> str:
        return "(rbf)"

    @property
    def width(self) -> int:
        return len(self.phases)

    @property
    def feature_names(self) -> list[str]:
        return [f"(rbf {index + 1})" for index in range(self.width)]

    @property
    def has_common_scale(self) -> bool:
        return False

    @cached_property
    def _frequency_matrix(self) -> Floats:
        return np.array(self.frequencies)

    def encode(self, rows: ParsedRows) -> Floats:
        angles: Floats = (self._frequency_matrix.T @ np.array(_standardize(self, rows))).T
        angles += self.phases
        return np.cos(angles, out=angles)

    def is_valid(self) -> bool:
        has_shape = [len(row) for row in self.frequencies] == [self.width] * len(self.factors)
        return has_shape and self.width > 0 and _is_valid_standardization(self)


@dataclass(frozen=True)
class Text(Term):
    """The TF-IDF features of a text column."""

    KIND: ClassVar[str] = "text"
    column: Annotated[TextEncoder, "column", BY_NAME]

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def variables(self) -> tuple[Variable, ...]:
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column.name,)

    @property
    def width(self) -> int:
        return len(self.column.idf)

    @property
    def feature_names(self) -> list[str]:
        return self.column.feature_names

    def encode(self, rows: ParsedRows) -> SparseMatrix:
        return self.column.encode(rows.cells[self.column.name])

    def is_valid(self) -> bool:
        return True


def build_default_terms(column: ColumnEncoder) -> list[Term]:
    """Return the terms of a column in a model without an expansion."""
    if isinstance(column, TextEncoder):
        return [Text(column)]
    if isinstance(column, CategoryEncoder):
        variable = CategoryVariable(column)
        levels = tuple(range(variable.first_level_code, len(variable.labels)))
        return [OneHot(variable, levels)] if levels else []
    indicator = [OneHot(IsMissing(column), (1,))] if column.has_missing else []
    if isinstance(column, NumberEncoder):
        return [Linear(NumberVariable(column)), *indicator]
    calendar = [
        OneHot(CalendarField(column, field), tuple(map(CALENDAR_FIELDS[field].index, values)))
        for field, values in column.calendar_levels.items()
        if values
    ]
    return [Linear(DateTrend(column)), *indicator, *calendar]


def split_features(term: Term) -> list[SingleFeature]:
    """Return a term for each feature of a Linear or a OneHot, and none for any other kind."""
    if isinstance(term, OneHot):
        return [OneHot(term.variable, (level,)) for level in term.levels]
    return [term] if isinstance(term, Linear) else []


def encode_single_feature(term: SingleFeature, rows: ParsedRows) -> Floats:
    if isinstance(term, Linear):
        return term.encode(rows)
    return np.equal(term.variable.evaluate(rows), term.levels[0]).astype(np.float64)


def format_float(value: float, digits: int | None = None) -> str:
    """Format with at most `digits` significant digits, without rounding the integer part."""
    if not 1e-4 <= abs(value) < 1e16:
        return f"{value:.{digits or 17}g}"
    digits = digits and max(digits, len(str(int(abs(value)))))
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _standardize(term: Monomial | RandomFourier, rows: ParsedRows) -> list[Floats]:
    values = [encode_single_feature(factor, rows) for factor in term.factors]
    if term.centers:
        values = [x - center for x, center in zip(values, term.centers, strict=True)]
    if term.scales:
        values = [x / scale for x, scale in zip(values, term.scales, strict=True)]
    return values


def _is_valid_standardization(term: Monomial | RandomFourier) -> bool:
    has_lengths = {len(term.centers), len(term.scales)} <= {0, len(term.factors)}
    has_single_features = {factor.width for factor in term.factors} == {1}
    return has_lengths and has_single_features and min(term.scales, default=1) > 0
