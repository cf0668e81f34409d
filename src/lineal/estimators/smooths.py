"""The fit of a formula that has `s()` or `te()`: the terms of `expand="auto"`, without a search."""

from __future__ import annotations

from dataclasses import replace

from lineal.additive.axes import NumericAxis
from lineal.additive.search import TermSearch
from lineal.estimators.additive import (
    MAX_SELECTION_ROWS,
    SIGNS,
    fit_selected_terms,
    orient_signs,
    sample_rows,
    set_text_ridge,
)
from lineal.estimators.fit import fit_targets
from lineal.estimators.params import ValidatedParams
from lineal.estimators.prepare import prepare_fit
from lineal.exceptions import ParameterError
from lineal.model import Model
from lineal.model_selection import Auto
from lineal.partitions import Dataset
from lineal.preprocessing.terms import Term, Text
from lineal.preprocessing.variables import IsMissing


def fit_smooths(params: ValidatedParams, data: Dataset) -> Model:
    inputs = prepare_fit(params, data)
    encoder = inputs.model.encoder
    assert encoder is not None and encoder.formula is not None
    requests = encoder.formula.smooths
    space, sample = sample_rows(inputs, MAX_SELECTION_ROWS)
    space.is_formula, space.ridge = True, None if isinstance(params.alpha, Auto) else params.alpha
    signs = {x.terms[0].name: SIGNS[x.monotone] for x in requests if x.monotone}
    space.signs, space.unpenalized = orient_signs(signs, inputs), encoder.absorbed_terms
    if any(isinstance(term, Text) for term in encoder.terms):
        set_text_ridge(space, inputs, fit_targets(inputs))

    # A variable that is constant in the sample has no axis, and stays a plain term.
    members = [[encoder.terms.index(term) for term in request.terms] for request in requests]
    curves = [
        index
        for index in dict.fromkeys(index for indices in members for index in indices)
        if isinstance(space.axes.get(index), NumericAxis)
    ]
    pairs = [(x[0], x[1]) for x in members if len(x) == 2 and set(x) <= set(space.axes)]
    for term in (request.terms[0] for request in requests if request.monotone):
        others = [x for x in encoder.terms if x != term and not _is_missing_indicator(x)]
        others += [x for request in requests if len(request.terms) == 2 for x in request.terms]
        if any(set(other.columns) & set(term.columns) for other in others):
            message = f"{term.name!r} cannot be both monotone and in another term. Remove one."
            raise ParameterError(message, "formula", encoder.formula.text)
    search = TermSearch(space, sample)
    search.fit_requested(curves, pairs)
    smoother = search.smoother
    smoother.terms.sort(key=lambda x: x.term in encoder.absorbed_terms)  # those must be last
    model = fit_selected_terms(inputs, data, smoother)
    return replace(model, max_score=None)


def _is_missing_indicator(term: Term) -> bool:
    return all(isinstance(variable, IsMissing) for variable in term.variables)
