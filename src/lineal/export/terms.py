"""A model's scores, written once for each kind of term.

A term's features are a sum of a few slots, whatever its width: a row looks up one coefficient in
each slot, and multiplies it by the slot's factors. The slots of an interaction are products of
slots, so every coefficient is written once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce, singledispatchmethod
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lineal._utils.types import Floats
from lineal.exceptions import InputError
from lineal.export.expression import ExpressionBuilder, Summand
from lineal.export.variables import VariableExporter
from lineal.preprocessing.terms import (
    BSpline,
    Interaction,
    Linear,
    LinearSpline,
    Monomial,
    OneHot,
    RandomFourier,
    Term,
)


def build_scores(builder: ExpressionBuilder) -> list[str]:
    """Return an expression for each of the model's scores."""
    model, summands, offsets = builder.model, [], []
    if (encoder := model.encoder) is None:
        values = [builder.read_raw(name) for name in model.feature_names]
        scores = builder.combine_linearly(values, model.coef.T, model.intercept)
    else:
        variables = VariableExporter(builder, encoder.columns)
        exporter = _TermExporter(builder, variables)
        if encoder.formula and encoder.formula.offset:
            offsets.append(builder.store(variables.build_offset(encoder.formula.offset)))
        for term, features in zip(encoder.terms, encoder.term_slices, strict=True):
            coef = model.coef[:, features]
            summands += [slot.apply_coefficients(coef) for slot in exporter.get_slots(term)]
        if not (summands or offsets):
            raise InputError("The model is a constant, so it has no input to export. Add a term.")
        summands = summands or [Summand((), (offsets[0],), np.zeros(len(model.coef)))]
        scores = builder.add_summands(summands, model.intercept)
    scores = [builder.clip(score, None, model.max_score) for score in scores]
    for offset in offsets:
        scores = [builder.apply("+", score, offset) for score in scores]
    if model.needs_offset:
        exposure = model.roles.get("exposure")
        offset = builder.read_raw(exposure or model.roles.get("offset") or "offset")
        offset = builder.call("log", offset) if exposure else offset
        scores = [builder.apply("+", score, offset) for score in scores]
    return list(map(builder.store, scores))


class _Slot(NamedTuple):
    """Adds to the features the row of `features` that `codes` select, times each of `factors`."""

    features: sparse.csr_array  # (the product of `sizes`, the term's width)
    factors: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()  # the number of values of each code

    def multiply(self, other: _Slot) -> _Slot:
        return _Slot(
            sparse.csr_array(sparse.kron(self.features, other.features)),
            self.factors + other.factors,
            self.codes + other.codes,
            self.sizes + other.sizes,
        )

    def apply_coefficients(self, coef: Floats) -> Summand:
        table = (self.features @ coef.T).T.reshape(len(coef), *self.sizes)
        return Summand(self.codes, self.factors, table)


def _make_value_slots(values: Sequence[str]) -> list[_Slot]:
    identity = sparse.eye_array(len(values), format="csr")
    return [_Slot(identity[j : j + 1], (value,)) for j, value in enumerate(values)]


class _TermExporter:
    def __init__(self, builder: ExpressionBuilder, variables: VariableExporter) -> None:
        self._builder, self._variables = builder, variables
        self._slots: dict[Term, list[_Slot]] = {}

    def get_slots(self, term: Term) -> list[_Slot]:
        if term not in self._slots:
            self._slots[term] = self._export(term)
        return self._slots[term]

    @singledispatchmethod
    def _export(self, term: Term) -> list[_Slot]:
        raise InputError(f"{self._builder.format_name} cannot express the term {term.name!r}.")

    @_export.register
    def _export_linear(self, term: Linear) -> list[_Slot]:
        value = self._variables.get_expression(term.variable)
        return _make_value_slots([self._builder.clip(value, term.lower, term.upper)])

    @_export.register
    def _export_one_hot(self, term: OneHot) -> list[_Slot]:
        code, size = self._variables.get_expression(term.variable), len(term.variable.labels) + 1
        features = sparse.eye_array(size, format="csr")[:, list(term.levels)]
        return [_Slot(features, (), (code,), (size,))]

    @_export.register
    def _export_linear_spline(self, term: LinearSpline) -> list[_Slot]:
        """A value lies between one even and one odd knot, so each parity is a slot."""
        builder, knots = self._builder, np.array(term.knots, float)
        value = self._variables.get_expression(term.variable)
        codes = [builder.find_interval(value, knots[parity + 1 : -1 : 2]) for parity in (0, 1)]
        even, odd = (builder.lookup(codes[parity], knots[parity::2]) for parity in (0, 1))
        even = builder.store(even)
        distance = builder.apply("-", builder.clip(value, knots[0], knots[-1]), even)
        odd_weight = builder.store(builder.apply("/", distance, builder.apply("-", odd, even)))
        weights = builder.apply("-", 1, odd_weight), odd_weight
        identity = sparse.eye_array(len(knots), format="csr")
        return [
            _Slot(identity[parity::2], (weights[parity],), (code,), (len(knots[parity::2]),))
            for parity, code in enumerate(codes)
        ]

    @_export.register
    def _export_interaction(self, term: Interaction) -> list[_Slot]:
        combinations = product(*map(self.get_slots, term.factors))
        return [reduce(_Slot.multiply, slots) for slots in combinations]

    @_export.register
    def _export_b_spline(self, term: BSpline) -> list[_Slot]:
        """Each power of the distance from the last knot is a slot. They are 0 beyond the knots."""
        from scipy import interpolate

        builder, breaks, degree = self._builder, np.unique(term.knots), term.degree
        value = self._variables.get_expression(term.variable)
        code = builder.find_interval(value, breaks)
        clipped = builder.clip(value, breaks[0], breaks[-1])
        start = builder.lookup(code, np.r_[breaks[0], breaks])
        distance = builder.store(builder.apply("-", clipped, start))
        basis = interpolate.BSpline(term.knots, np.eye(term.width + 2)[:, 1:-1], degree)
        slots = []
        for power in range(degree + 1):
            taylor = np.pad(basis(breaks[:-1], nu=power) / math.factorial(power), [(1, 1), (0, 0)])
            factors = (distance,) * power
            slots.append(_Slot(sparse.csr_array(taylor), factors, (code,), (len(taylor),)))
        return slots

    @_export.register
    def _export_monomial(self, term: Monomial) -> list[_Slot]:
        return [_Slot(sparse.csr_array([[1.0]]), tuple(self._standardize_factors(term)))]

    @_export.register
    def _export_random_fourier(self, term: RandomFourier) -> list[_Slot]:
        inputs, frequencies = self._standardize_factors(term), np.array(term.frequencies)
        angles = self._builder.combine_linearly(inputs, frequencies, np.array(term.phases))
        return _make_value_slots([self._builder.call("cos", angle) for angle in angles])

    def _standardize_factors(self, term: Monomial | RandomFourier) -> list[str]:
        builder, values = self._builder, []
        for j, factor in enumerate(term.factors):
            [slot] = self.get_slots(factor)
            if slot.codes:
                value = builder.lookup(slot.codes[0], slot.features.toarray()[:, 0])
            else:
                [value] = slot.factors
            if term.centers and term.centers[j]:
                value = builder.apply("-", value, term.centers[j])
            if term.scales:
                value = builder.apply("/", value, term.scales[j])
            values.append(builder.store(value))
        return values
