"""Basis expansions: polynomial features, splines and random Fourier features.

Each has a public class of parameters, whose `build_terms` returns the terms to add.
Importing this module does not import Polars.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from numbers import Integral
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from lineal._utils import limits
from lineal._utils.types import Floats, Indices, Mask
from lineal._utils.validation import check_number
from lineal.exceptions import (
    InputTypeError,
    ParameterError,
    format_parameter,
    make_unknown_option_error,
)
from lineal.preprocessing.serialization import is_distinct

if TYPE_CHECKING:
    from lineal.preprocessing.accumulators import BottomKSample, RowRange
    from lineal.preprocessing.terms import SingleFeature, Term

KNOT_SAMPLE_ROWS = 50_000  # sampled to estimate the quantiles at which knots lie
_MAX_KNOTS, _MAX_DEGREE = 100, 10
_Vector = tuple[float, ...]
_Direction = Literal["increasing", "decreasing"]
_DIRECTIONS = get_args(_Direction)


@dataclass(frozen=True)
class InputSummary:
    """Mergeable training statistics of the features that an expansion may use."""

    is_one_hot: Mask
    sources: Indices  # of the column that each feature encodes
    weight_sum: float
    mean: Floats
    variance: Floats
    distinct: list[Floats]  # each feature's smallest values, then its largest
    sample: BottomKSample  # of rows, each followed by its weight

    @classmethod
    def from_matrix(
        cls, X: Floats, rows: RowRange, is_one_hot: Mask, sources: Indices
    ) -> InputSummary:
        mean = np.average(X, axis=0, weights=rows.weights)
        variance = np.average((X - mean) ** 2, axis=0, weights=rows.weights)
        sample = rows.draw_sample(np.arange(len(X)), np.full(len(X), True))
        weights = np.ones(len(X)) if rows.weights is None else rows.weights
        sample = replace(sample, values=np.c_[X[sample.values], weights[sample.values]])
        distinct = [_truncate_distinct(column) for column in X.T]
        return cls(is_one_hot, sources, weights.sum(), mean, variance, distinct, sample)

    def __add__(self, later: InputSummary) -> InputSummary:
        total = self.weight_sum + later.weight_sum
        ratio, delta = later.weight_sum / total, later.mean - self.mean
        variance = (1 - ratio) * (self.variance + ratio * delta**2) + ratio * later.variance
        pairs = zip(self.distinct, later.distinct, strict=True)
        distinct = [_truncate_distinct(np.concatenate(pair)) for pair in pairs]
        mean, sample = self.mean + ratio * delta, self.sample + later.sample
        return InputSummary(self.is_one_hot, self.sources, total, mean, variance, distinct, sample)

    def compute_standardization(self) -> tuple[_Vector, _Vector]:
        """Return the center and scale of each feature. One-hot columns keep their 0 and 1."""
        is_constant = np.array([len(values) == 1 for values in self.distinct])
        center = np.where(self.is_one_hot, 0.0, self.mean)
        scale = np.where(self.is_one_hot | is_constant, 1.0, np.sqrt(self.variance))
        return tuple(center.tolist()), tuple(scale.tolist())


def _truncate_distinct(values: Floats) -> Floats:
    """Return as many distinct values as decide which degree and knot count they support."""
    return np.delete(np.unique(values), slice(2 * _MAX_KNOTS + 4, -1))


def _check_integer(name: str, value: object, low: int, high: int) -> None:
    expected = f"an integer from {low} to {high:,}"
    check_number(name, value, expected, lambda number: low <= number <= high, integer=True)


def _check_feature_count(count: int, subject: str, parameter: str) -> None:
    hint = f"Expand fewer columns, lower {parameter}, or use {format_parameter('expand', 'rbf')}."
    limits.check_limit(limits.MAX_EXPANDED_FEATURES, count, subject, hint)


@dataclass(frozen=True)
class Polynomial:
    """A value of `expand` that adds powers and products of the features.

    The penalty applies to products of standardized features, but a model's coefficients are in the
    columns' own units. One-hot columns are included if there are at most 32.
    ``expand="polynomial"`` is the default instance.

    Parameters
    ----------
    degree : int, default=2
        The maximum number of factors in a product, from 2 to 10.

    Examples
    --------
    >>> from lineal.tables import Encoder, Polynomial
    >>> Encoder.learn([[1, 5], [2, 3], [4, 9]], expand=Polynomial(degree=2)).feature_names
    ['x0', 'x1', 'x0^2', 'x0 × x1', 'x1^2']
    """

    degree: int = 2

    def __post_init__(self) -> None:
        _check_integer("degree", self.degree, 2, _MAX_DEGREE)

    def build_terms(
        self, features: Sequence[SingleFeature], inputs: InputSummary, seed: int
    ) -> list[Term]:
        from lineal.preprocessing.terms import Monomial

        d = len(inputs.mean)
        _check_feature_count(math.comb(d + self.degree, d) - d - 1, "polynomial features", "degree")

        def is_independent(term: tuple[int, ...]) -> bool:
            """A 0/1 feature equals its square, and two levels of one category multiply to 0."""
            is_new_power = all(term.count(j) < len(inputs.distinct[j]) for j in term)
            return is_new_power and is_distinct([inputs.sources[j] for j in set(term)])

        degrees = range(2, self.degree + 1)
        terms = (t for k in degrees for t in combinations_with_replacement(range(d), k))
        center, scale = inputs.compute_standardization()
        pick = (itemgetter(*term) for term in terms if is_independent(term))
        return [Monomial(take(features), take(center), take(scale)) for take in pick]


@dataclass(frozen=True)
class Splines:
    """A value of `expand` that adds a cubic B-spline basis of each numeric feature.

    The fitted function is linear beyond the training range, and has no interactions.
    ``expand="splines"`` is the default instance.

    Parameters
    ----------
    knots : int, default=5
        The maximum number of interior knots, from 0 to 100. They lie at the feature's quantiles.

    Examples
    --------
    >>> from lineal.tables import Encoder, Splines
    >>> Encoder.learn([[x] for x in range(20)], expand=Splines(knots=1)).feature_names
    ['x0', 'x0 (spline 1)', 'x0 (spline 2)', 'x0 (spline 3)']
    """

    knots: int = 5

    def __post_init__(self) -> None:
        _check_integer("knots", self.knots, 0, _MAX_KNOTS)

    def build_terms(
        self, features: Sequence[SingleFeature], inputs: InputSummary, seed: int
    ) -> list[Term]:
        from lineal.preprocessing.terms import BSpline, Linear

        terms: list[Term] = []
        *columns, weights = inputs.sample.values.T
        for feature, column, distinct in zip(features, columns, inputs.distinct, strict=True):
            degree = min(3, len(distinct) - 1)
            count = min(self.knots, (len(distinct) - degree - 1) // 2)
            levels = np.arange(1, count + 1) / (count + 1)
            interior = np.quantile(column, levels, weights=weights, method="inverted_cdf")
            interior = np.setdiff1d(interior, distinct[[0, -1]])
            knots = np.r_[[distinct[0]] * (degree + 1), interior, [distinct[-1]] * (degree + 1)]
            if degree > 1 and isinstance(feature, Linear):
                terms.append(BSpline(feature.variable, tuple(knots.tolist())))
        _check_feature_count(sum(term.width for term in terms), "spline features", "knots")
        return terms


@dataclass(frozen=True)
class RBF:
    """A value of `expand` that adds random Fourier features of the radial basis function kernel.

    The kernel is exp(-gamma ‖a − b‖²), on standardized features. One-hot columns are included if
    there are at most 32. ``expand="rbf"`` is the default instance.

    Parameters
    ----------
    components : int, default=500
        The number of features to add, from 1 to 10,000.
    gamma : float, optional
        The kernel coefficient. By default, one over the total variance of the standardized
        features.

    Examples
    --------
    >>> from lineal.tables import RBF, Encoder
    >>> Encoder.learn([[1], [2], [4]], expand=RBF(components=2)).feature_names
    ['x0', '(rbf 1)', '(rbf 2)']
    """

    components: int = 500
    gamma: float | None = None

    def __post_init__(self) -> None:
        _check_integer("components", self.components, 1, limits.MAX_EXPANDED_FEATURES)
        if self.gamma is not None:
            check_number("gamma", self.gamma, "a positive number", lambda gamma: gamma > 0)

    def build_terms(
        self, features: Sequence[SingleFeature], inputs: InputSummary, seed: int
    ) -> list[Term]:
        from lineal.preprocessing.terms import RandomFourier

        center, scale = inputs.compute_standardization()
        size, hint = len(center) * self.components, "Use fewer components."
        limits.check_limit(10 * limits.MAX_FEATURES, size, "random frequencies", hint)
        variance = inputs.variance / np.square(scale)
        gamma = self.gamma or 1 / (variance.sum() or 1.0)
        rng = np.random.default_rng(seed)
        frequencies = rng.normal(0, math.sqrt(2 * gamma), (len(center), self.components))
        phases = rng.uniform(0, 2 * math.pi, self.components)
        rows = tuple(map(tuple, frequencies.tolist()))
        return [RandomFourier(tuple(features), center, scale, rows, tuple(phases.tolist()))]


@dataclass(frozen=True)
class Additive:
    """A value of `expand` that learns a curve for each numeric column, and pairs of columns.

    Each curve and pair has its own penalty strength, and is added only if the data support it.
    ``expand="auto"`` is the default instance.

    Parameters
    ----------
    interactions : "auto" or int, default="auto"
        The maximum number of pairs. With 0, the model is a sum of one effect for each column.
    monotone : mapping, optional
        From a column's name, or its index in an array, to "increasing" or "decreasing".
    log_link : "auto" or bool, default="auto"
        Whether the squared loss is replaced by Poisson's quasi-likelihood, under which effects
        multiply. That requires a target that is never negative. "auto" takes the better fit.

    Examples
    --------
    >>> from lineal.tables import Additive
    >>> Additive(interactions=0, monotone={"age": "increasing"})
    Additive(interactions=0, monotone={'age': 'increasing'}, log_link='auto')
    """

    interactions: Literal["auto"] | int = "auto"
    monotone: Mapping[str, _Direction] | Mapping[int, _Direction] | None = None
    log_link: Literal["auto"] | bool = "auto"

    def __post_init__(self) -> None:
        if not _is_auto(self.interactions):
            expected = "'auto' or an integer of 0 or more"
            check_number("interactions", self.interactions, expected, lambda n: n >= 0, True)
        if not (_is_auto(self.log_link) or isinstance(self.log_link, bool)):
            message = f"log_link must be 'auto', True or False, but is {self.log_link!r}."
            raise ParameterError(message, "log_link", self.log_link)
        if not isinstance(self.monotone, Mapping | None):
            raise InputTypeError(
                "monotone must map columns to directions, as in {'age': 'increasing'}, but is "
                f"{self.monotone!r}."
            )
        for column, direction in (self.monotone or {}).items():
            if isinstance(column, bool) or not isinstance(column, str | Integral):
                message = f"monotone needs a column's name or index as a key, but has {column!r}."
                raise InputTypeError(message)
            if not isinstance(direction, str) or direction not in _DIRECTIONS:
                subject = f"monotone direction of {column!r}"
                raise make_unknown_option_error(subject, direction, _DIRECTIONS)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


ExpansionParams = Polynomial | Splines | RBF | Additive
_DEFAULT_PARAMS: dict[str, ExpansionParams] = {
    "auto": Additive(),
    "polynomial": Polynomial(),
    "splines": Splines(),
    "rbf": RBF(),
}


def resolve_expand(expand: object) -> ExpansionParams:
    if isinstance(expand, ExpansionParams):
        return expand
    if not isinstance(expand, str):
        message = f"expand takes a name, Additive, Polynomial, Splines or RBF, not {expand!r}."
        raise InputTypeError(message)
    if expand not in _DEFAULT_PARAMS:
        raise make_unknown_option_error("expand", expand, _DEFAULT_PARAMS)
    return _DEFAULT_PARAMS[expand]
