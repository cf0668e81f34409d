"""A penalty's weights, bounds and groups, resolved to one value for each feature."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from lineal._utils.types import Floats, Mask
from lineal.estimators.params import ValidatedParams
from lineal.exceptions import InputError, format_names, format_parameter, make_unknown_option_error
from lineal.objective import PenaltySpec
from lineal.penalties import Penalty

if TYPE_CHECKING:  # it imports Polars
    from lineal.preprocessing.encoder import Encoder


def build_penalty_spec(
    params: ValidatedParams, encoder: Encoder | None, n_features: int
) -> PenaltySpec:
    penalty = params.penalty
    weights = _broadcast_to_features("weights", penalty.weights, 1.0, encoder, n_features)
    lower = _broadcast_to_features("lower", penalty.lower, -np.inf, encoder, n_features)
    upper = _broadcast_to_features("upper", penalty.upper, np.inf, encoder, n_features)
    if penalty.weights is not None and (weights.min() < 0 or weights.max() == np.inf):
        raise InputError("The penalty's weights must be finite, and 0 or more.")
    if penalty.lower is not None or penalty.upper is not None:
        _check_bounds(penalty, lower, upper)
        if encoder is not None and params.expand is not None:
            _check_bounded_columns(encoder, np.isfinite(lower) | np.isfinite(upper))
    groups = None
    if penalty.is_grouped:
        labels = penalty.groups
        if labels is None:
            labels = np.arange(n_features) if encoder is None else encoder.penalty_groups
        if np.shape(labels) != (n_features,):
            message = f"The penalty's groups must hold a label for each of {n_features} features."
            raise InputError(message)
        groups = np.unique(labels, return_inverse=True)[1]
    is_standardized = np.full(n_features, params.standardize is not False)
    if encoder is not None:
        is_standardized &= ~encoder.has_common_scale
    return PenaltySpec(penalty.l1_ratio, weights, is_standardized, lower, upper, groups)


def _check_bounds(penalty: Penalty, lower: Floats, upper: Floats) -> None:
    if (is_infeasible := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        j = is_infeasible.argmax()
        raise InputError(f"No coefficient of feature {j} lies from {lower[j]:g} to {upper[j]:g}.")
    if penalty.selects_features_jointly and (lower.max() > 0 or upper.min() < 0):
        raise InputError(
            f"The {penalty.name} penalty sets coefficients to 0, which these bounds exclude. "
            f"Let the bounds include 0, or use {format_parameter('penalty', 'l1')}."
        )


def _check_bounded_columns(encoder: Encoder, is_bounded: Mask) -> None:
    """Reject a bound on an expanded column, since it would not bound that column's curve."""
    from lineal.preprocessing.terms import Linear, OneHot, Text

    pairs = zip(encoder.terms, encoder.term_slices, strict=True)
    bounded = {name for term, block in pairs if is_bounded[block].any() for name in term.columns}
    expansions = [term for term in encoder.terms if not isinstance(term, Linear | OneHot | Text)]
    if names := sorted(bounded & {name for term in expansions for name in term.columns}):
        monotone = format_parameter("expand", f"auto(monotone={{{names[0]!r}: 'increasing'}})")
        raise InputError(
            f"A bound on the coefficients of {format_names(names)} does not bound the curve that "
            f"{format_parameter('expand')} makes. For a monotone curve, use {monotone}."
        )


def _broadcast_to_features(
    name: str, value: object, default: float, encoder: Encoder | None, n_features: int
) -> Floats:
    """Expand a number, a sequence, or a dict by feature or column name."""
    values = np.full(n_features, default)
    if value is None:
        return values
    try:
        if isinstance(value, Mapping):
            selectors = _index_features(encoder, n_features)
            for key, item in value.items():
                values[selectors[key]] = item
        else:
            values = np.asarray(value, float)
    except KeyError:
        raise make_unknown_option_error(f"column in the penalty's {name}", key, selectors) from None
    except (ValueError, TypeError):
        values = np.array(np.nan)
    if values.shape not in ((), (n_features,)) or np.isnan(values).any():
        raise InputError(
            f"The penalty's {name} must be one number, one for each of the {n_features} features, "
            f"or a dict by column name, but is {value!r:.60}."
        )
    return np.full(n_features, values)


def _index_features(encoder: Encoder | None, n_features: int) -> dict[Hashable, int | Mask]:
    if encoder is None:
        return {key: j for j in range(n_features) for key in (j, f"x{j}")}
    features = {name: j for j, name in enumerate(encoder.feature_names)}
    columns = {name: encoder.source_indices == j for j, name in enumerate(encoder.source_names)}
    return dict([*features.items(), *columns.items()])
