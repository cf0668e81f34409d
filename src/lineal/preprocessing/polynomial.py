"""Changes of basis between polynomial features that differ in their centers and scales.

A polynomial is fitted on products of standardized columns, which are well conditioned and give the
penalty its meaning. It is reported in powers of the columns themselves.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lineal._utils.types import Floats, SparseMatrix
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.terms import Linear, Monomial, SingleFeature, Term, split_features

# A sum of raw powers cancels by about (1 + |center| / scale) ** degree. Up to this factor, scores
# keep 8 significant digits.
_MAX_CANCELLATION = 1e8
_Factor = tuple[SingleFeature, float, float]  # with its center and scale


def _iter_factors(term: Monomial) -> Iterator[_Factor]:
    count = len(term.factors)
    return zip(
        term.factors, term.centers or [0.0] * count, term.scales or [1.0] * count, strict=True
    )


def _list_monomials(encoder: Encoder) -> list[Monomial]:
    return [term for term in encoder.terms if isinstance(term, Monomial)]


def _index_factors(encoder: Encoder) -> dict[SingleFeature, int]:
    """Return the index of each factor's own feature, where 0 is the intercept."""
    variables = {x.variable for term in _list_monomials(encoder) for x in term.factors}
    return {
        feature: index
        for term, features in zip(encoder.terms, encoder.term_slices, strict=True)
        if not variables.isdisjoint(term.variables)
        for index, feature in enumerate(split_features(term), features.start + 1)
    }


def recenter_monomials(encoder: Encoder, centers: Mapping[SingleFeature, float]) -> Encoder:
    """Return the encoder with unscaled monomials about these `centers`, which default to 0."""

    def recenter(term: Term) -> Term:
        if not isinstance(term, Monomial):
            return term
        values = tuple(centers.get(factor, 0.0) for factor in term.factors)
        return Monomial(term.factors, values if any(values) else ())

    return replace(encoder, terms=tuple(map(recenter, encoder.terms)))


def remove_centers(encoder: Encoder) -> Encoder:
    """Return the encoder with monomials that are 0 at the origin, as without an intercept."""
    terms = (replace(x, centers=()) if isinstance(x, Monomial) else x for x in encoder.terms)
    return replace(encoder, terms=tuple(terms))


def convert_to_original_units(encoder: Encoder, keep_centers: bool = False) -> Encoder | None:
    """Return the encoder with raw powers, or None if it has no standardized monomial.

    A column keeps a rounded center if `keep_centers`, or if its raw powers would lose accuracy.
    """
    if not (monomials := [term for term in _list_monomials(encoder) if term.scales]):
        return None
    degree, centers = max(len(term.factors) for term in monomials), {}
    for factor, center, scale in {x for term in monomials for x in _iter_factors(term)}:
        if keep_centers or 1 + abs(center) / scale > _MAX_CANCELLATION ** (1 / degree):
            centers[factor] = round(center, 1 - math.floor(math.log10(scale)))
    return recenter_monomials(encoder, centers)


def compute_basis_change(source: Encoder, target: Encoder) -> SparseMatrix:
    """Return M such that [1, source features] = [1, target features] @ M.

    M therefore maps an intercept and coefficients for `source` to those for `target`. The encoders
    have the same terms, and each factor has one center and scale in `target`. Raises KeyError
    unless every divisor of a monomial is a feature too.
    """
    from scipy.sparse import csr_array

    indices = _index_factors(target)
    standardization: dict[int, tuple[float, float]] = {}
    features: dict[tuple[int, ...], int] = {(): 0, **{(i,): i for i in indices.values()}}
    for term, columns in zip(target.terms, target.term_slices, strict=True):
        if isinstance(term, Monomial):
            standardization |= {
                indices[x]: (center, scale) for x, center, scale in _iter_factors(term)
            }
            features[tuple(sorted(map(indices.__getitem__, term.factors)))] = columns.stop
    entries: dict[tuple[int, int], float] = defaultdict(float)
    entries.update(((index, index), 1.0) for index in range(source.width + 1))
    for term, columns in zip(source.terms, source.term_slices, strict=True):
        if not isinstance(term, Monomial):
            continue
        del entries[columns.stop, columns.stop]
        polynomial: dict[tuple[int, ...], float] = {(): 1.0}  # in the target's standardized factors
        for factor, center, scale in _iter_factors(term):
            index, previous, polynomial = indices[factor], polynomial, defaultdict(float)
            target_center, target_scale = standardization[index]
            for key, value in previous.items():
                polynomial[key] += value * ((target_center - center) / scale)
                polynomial[tuple(sorted((*key, index)))] += value * (target_scale / scale)
        for key, value in polynomial.items():
            # The feature of a single factor is not standardized.
            center, scale = standardization[key[0]] if len(key) == 1 else (0.0, 1.0)
            entries[features[key], columns.stop] += value / scale
            entries[0, columns.stop] -= value * center / scale
    return csr_array((list(entries.values()), tuple(zip(*entries, strict=True))))


def center_raw_monomials(encoder: Encoder, feature_means: Floats) -> Encoder | None:
    """Return the encoder with numbers centered at their means, or None if it has no raw powers."""
    if all(term.scales for term in _list_monomials(encoder)):
        return None
    indices = _index_factors(encoder).items()
    centers = {x: float(feature_means[index - 1]) for x, index in indices if isinstance(x, Linear)}
    return recenter_monomials(encoder, centers)  # type: ignore[arg-type]
