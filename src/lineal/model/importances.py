"""The importance of each input column: how much the score varies with it, from the model alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from lineal._utils.types import Array, Floats
from lineal.model.fit_info import TrainingInfo
from lineal.preprocessing.blocks import BlockMatrix
from lineal.preprocessing.derived_variables import get_base_variable
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.terms import Linear, LinearSpline, OneHot, Term, Text
from lineal.preprocessing.variables import (
    CategoricalVariable,
    NumericVariable,
    ParsedRows,
    Variable,
)

_SAMPLE_ROWS = 2048  # simulated; no benchmark sets it
_LEVELS = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS


def compute_column_variances(encoder: Encoder, coef: Floats, info: TrainingInfo) -> Floats:
    """Return the variance of the scores that each input column causes, summed over the outputs.

    It is exact for a line or a set of levels. For any other term, it is Sobol's total effect
    (Jansen 1999) on rows that are simulated from each variable's distribution in training.
    """
    terms_by_column: dict[str, list[tuple[Term, slice]]] = defaultdict(list)
    for term, features in zip(encoder.terms, encoder.term_slices, strict=True):
        for name in term.columns:
            terms_by_column[name].append((term, features))
    variances, sample = dict.fromkeys(encoder.input_names, 0.0), None
    for name, members in terms_by_column.items():
        line_count = sum(isinstance(term, Linear) for term, _ in members)
        if line_count < 2 and all(isinstance(term, Linear | OneHot | Text) for term, _ in members):
            variances[name] = sum(_compute_variance(*member, coef, info) for member in members)
            continue
        sample = sample or _simulate_rows(encoder, info)
        bases = (get_base_variable(x) for term, _ in members for x in term.variables)
        values = {variable: sample[variable] for variable in bases}
        resampled = {v: np.roll(x, 1) if name in v.columns else x for v, x in values.items()}
        weights = np.hstack([coef[:, features] for _, features in members]).T
        before, after = (
            BlockMatrix(term.encode(rows) for term, _ in members) @ weights
            for rows in map(ParsedRows.from_values, (values, resampled))
        )
        variances[name] = float(np.square(after - before).sum()) / (2 * _SAMPLE_ROWS)
    return np.array(list(variances.values()))


def _compute_variance(term: Term, features: slice, coef: Floats, info: TrainingInfo) -> float:
    if not isinstance(term, OneHot):
        return float(np.square(coef[:, features] * info.feature_stds[features]).sum())
    fractions = info.feature_means[features].clip(0, 1)
    mean = coef[:, features] @ fractions
    of_levels = np.square(coef[:, features] - mean[:, None]) @ fractions
    return float(np.sum(of_levels + max(1 - fractions.sum(), 0) * mean**2))


def _simulate_rows(encoder: Encoder, info: TrainingInfo) -> Mapping[Variable, Array]:
    """Return a Latin hypercube sample, in which the variables are independent."""
    values: dict[Variable, Array] = {}
    for term, features in zip(encoder.terms, encoder.term_slices, strict=True):
        means = info.feature_means[features]
        if isinstance(term, Linear) and get_base_variable(term.variable) is term.variable:
            values[term.variable] = _simulate_number(
                term.variable, means, info.feature_stds[features]
            )
        elif isinstance(term, LinearSpline):
            values[term.variable] = np.take(term.knots, _draw_indices(means), mode="clip")
        elif isinstance(term, OneHot):  # the remaining rows have no feature
            values[term.variable] = np.append(term.levels, -1)[_draw_indices(means)]
        for variable in (x for x in map(get_base_variable, term.variables) if x not in values):
            if isinstance(variable, NumericVariable):
                values[variable] = _interpolate_quantiles(
                    variable.quantiles or variable.training_range
                )
            elif isinstance(variable, CategoricalVariable):
                values[variable] = (_LEVELS * len(variable.labels)).astype(np.intp)
    rng = np.random.default_rng(0)
    return {variable: rng.permutation(column) for variable, column in values.items()}


def _draw_indices(probabilities: Floats) -> Array:
    return np.cumsum(probabilities.clip(0)).searchsorted(_LEVELS)


def _interpolate_quantiles(quantiles: tuple[float, ...]) -> Floats:
    """Interpolate on normal scores, so that the tails thin out."""
    levels = np.linspace(0, 1, len(quantiles)).clip(_LEVELS[0], _LEVELS[-1])
    return np.asarray(np.interp(ndtri(_LEVELS), ndtri(levels), quantiles))


def _simulate_number(variable: NumericVariable, mean: Floats, std: Floats) -> Floats:
    """Interpolate the variable's quantiles, and correct the result to its mean and variance."""
    values = (
        _interpolate_quantiles(variable.quantiles) if variable.quantiles[1:] else ndtri(_LEVELS)
    )
    values = mean + std * (values - values.mean()) / (values.std() or 1.0)
    return np.asarray(values.clip(*variable.training_range))
