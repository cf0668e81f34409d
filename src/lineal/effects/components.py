"""A model's features, grouped into one component for each variable or pair of variables.

A polynomial or Fourier feature of several variables is split by an anchored decomposition (Kuo et
al. 2010): a variable gets the feature's change along it, with the others at their training means,
and a pair gets what that leaves.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.effects.grids import Grid, GridBuilder, is_two_valued
from lineal.effects.records import Axis, EffectKind
from lineal.model import Model
from lineal.preprocessing.blocks import Block, BlockMatrix, OneHotBlock, ProductBlock
from lineal.preprocessing.derived_variables import get_base_variable
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.terms import (
    Interaction,
    Linear,
    LinearSpline,
    Monomial,
    OneHot,
    RandomFourier,
    Term,
    Text,
    encode_single_feature,
)
from lineal.preprocessing.variables import (
    CategoricalVariable,
    DateTrend,
    IsMissing,
    NumberVariable,
    NumericVariable,
    ParsedRows,
    Variable,
)

_WORD_COUNT, _MIN_WORDS_PER_OUTPUT = 30, 10
_ARRAY_POINTS = np.linspace(-2, 2, 9)  # in standard deviations from the mean


@dataclass(frozen=True, eq=False)
class Component:
    """The effect at each point is `(basis - center) @ coef[features]`."""

    name: str
    kind: EffectKind
    axes: tuple[Axis, ...]
    features: Indices
    basis: BlockMatrix  # a row for each point, and a block for each term
    center: Floats
    weight: Floats  # the share of the training rows at each point, or a guess at it
    has_shares: bool = True
    reference: int | None = None  # the point whose row of `basis` is `center`
    importance: Floats | None = None  # for each output, if the points do not determine it


class _Member(NamedTuple):
    term: Term
    features: Indices


def build_components(
    model: Model, coef: Floats, max_lines: int | None, names: Sequence[str] | None
) -> tuple[list[Component], list[str]]:
    """Return the components with these `names` if given, and the names of all.

    Of those that are straight lines, only the `max_lines` steepest are built.
    """
    info = model.get_training_info()
    variances = np.square(coef * info.feature_stds).sum(axis=0)
    if (encoder := model.encoder) is None:
        all_names = model.feature_names
        indices = np.argsort(-variances, kind="stable")[:max_lines].tolist()
        if names is not None:
            indices = [j for j, name in enumerate(all_names) if name in names]
        means, stds = info.feature_means, info.feature_stds
        return [_build_array_line(all_names[j], j, means[j], stds[j]) for j in indices], all_names
    groups, builder = _group_terms(encoder), GridBuilder(encoder, info)
    lines = [key for key, members in groups.items() if _is_line(key, members)]
    lines.sort(key=lambda key: -sum(variances[member.features].sum() for member in groups[key]))
    skipped = set() if max_lines is None or names is not None else set(lines[max_lines:])
    components, all_names = [], []
    for key, members in groups.items():
        all_names.append(name := " × ".join(map(_get_name, key)))
        if key in skipped or (names is not None and name not in names):
            continue
        if isinstance(text := key[0], Text):
            components.append(_build_words(text, members[0].features, model, coef))
        else:
            components.append(_build_component(name, key, members, builder))  # type: ignore[arg-type]
    return components, all_names


def has_hidden_interactions(model: Model) -> bool:
    """Return True if some of the score belongs to no variable and to no pair."""
    terms = model.encoder.terms if model.encoder else ()
    return any(len(_list_bases(term)) > 2 - isinstance(term, RandomFourier) for term in terms)


def _list_bases(term: Term) -> tuple[Variable, ...]:
    """Return the term's distinct variables, with x in place of log(x) or a spline of x."""
    return tuple(dict.fromkeys(map(get_base_variable, term.variables)))


def _get_name(source: Variable | Text) -> str:
    return source.column.name if isinstance(source, DateTrend) else source.name


def _group_terms(encoder: Encoder) -> dict[tuple[Variable | Text, ...], list[_Member]]:
    variables = list(dict.fromkeys(v for term in encoder.terms for v in _list_bases(term)))
    order = {variable: index for index, variable in enumerate(variables)}
    numeric = {v.column.name: v for v in variables if isinstance(v, NumberVariable | DateTrend)}

    def iter_keys(term: Term) -> Iterator[tuple[Variable | Text, ...]]:
        if isinstance(term, Text):
            yield (term,)
        elif not isinstance(term, Interaction):  # a missing value is one more point of its curve
            for v in _list_bases(term):
                yield (numeric.get(v.column.name, v) if isinstance(v, IsMissing) else v,)
        if isinstance(term, Monomial):
            yield from combinations(sorted(term.variables, key=order.__getitem__), 2)
        elif isinstance(term, Interaction) and len(bases := _list_bases(term)) <= 2:
            yield bases

    groups = defaultdict(list)
    for term, features in zip(encoder.terms, encoder.term_slices, strict=True):
        for key in dict.fromkeys(iter_keys(term)):
            groups[key].append(_Member(term, np.arange(features.start, features.stop)))
    return groups


def _is_line(key: tuple[Variable | Text, ...], members: list[_Member]) -> bool:
    is_numeric = len(key) == 1 and isinstance(key[0], NumericVariable)
    return is_numeric and all(
        isinstance(term, OneHot) or (isinstance(term, Linear) and term.variable == key[0])
        for term, _ in members
    )


def _build_component(
    name: str, variables: tuple[Variable, ...], members: list[_Member], builder: GridBuilder
) -> Component:
    first, is_pair = members[0].term, len(variables) > 1
    factors = first.factors if isinstance(first, Interaction) else [first]
    by_variable = {f.variable: f for f in factors if isinstance(f, LinearSpline | OneHot)}
    grids: list[Grid] = []
    for variable in variables:
        if isinstance(variable, CategoricalVariable):
            grids.append(
                builder.build_levels(variable, by_variable.get(variable) if is_pair else None)
            )
        else:
            assert isinstance(variable, NumericVariable)
            grids.append(builder.build_values(variable, by_variable.get(variable), is_pair))
    indices = np.indices([len(grid.axis) for grid in grids]).reshape(len(grids), -1)
    inputs = {v: x[i] for g, i in zip(grids, indices, strict=True) for v, x in g.inputs.items()}
    rows, means = ParsedRows.from_values(inputs), builder.info.feature_means
    blocks, centers = [], []
    block: Block
    for term, features in members:
        if isinstance(term, Monomial | RandomFourier) and len(term.variables) > 1:
            block, center = _decompose(term, rows, grids, builder)
            is_remainder = is_pair and len(term.variables) == 2
            center = means[features] - center if is_remainder else 0 * center
        else:
            block, center = term.encode(rows), means[features]
        blocks.append(block)
        centers.append(center)
    basis, center = BlockMatrix(blocks), np.concatenate(centers)
    weight = reduce(np.outer, (grid.weight for grid in grids)).ravel()
    has_shares, reference, kind = grids[0].has_shares, grids[0].reference, "curve"
    if is_pair:
        kind, reference, has_shares = "pair", None, len(by_variable) == 2 and len(members) == 1
        weight = basis @ center if has_shares else weight  # each point is one feature
    elif len(grids[0].axis.values) <= 2:
        kind = "levels"
    elif _is_line(variables, members):
        kind = "line"
    if reference is not None:
        center = basis[reference : reference + 1].toarray()[0]
    features, axes = np.concatenate([m.features for m in members]), tuple(g.axis for g in grids)
    return Component(name, kind, axes, features, basis, center, weight, has_shares, reference)  # type: ignore[arg-type]


def _decompose(
    term: Monomial | RandomFourier, rows: ParsedRows, grids: list[Grid], builder: GridBuilder
) -> tuple[Floats, Floats]:
    """Return the part of the term's features that belongs to `grids`, and their anchor value."""
    anchor = np.array([builder.get_factor_mean(factor) for factor in term.factors])

    def evaluate(*varied: Grid) -> Floats:
        values = np.tile(anchor, (rows.row_count if varied else 1, 1))
        for index, factor in enumerate(term.factors):
            if any(factor.variable in grid.inputs for grid in varied):
                values[:, index] = encode_single_feature(factor, rows)
        values = (values - (term.centers or 0.0)) / (term.scales or 1.0)
        if isinstance(term, Monomial):
            return np.asarray(values.prod(axis=1, keepdims=True))
        return np.asarray(np.cos(values @ np.array(term.frequencies) + term.phases))

    at_anchor = evaluate()
    change = evaluate(*grids) - at_anchor
    if len(grids) > 1:
        change -= sum(evaluate(grid) - at_anchor for grid in grids)
    return change, at_anchor[0]


def _build_array_line(name: str, index: int, mean: float, std: float) -> Component:
    """Without an encoder, a model knows only each feature's mean and standard deviation."""
    values = np.unique(mean + std * _ARRAY_POINTS)
    weight, center, reference = np.full(len(values), 1 / len(values)), mean, None
    if is_two_valued(mean, std**2, 0, 1):
        values, weight, center, reference = np.arange(2.0), np.array([1 - mean, mean]), 0, 0
    kind: EffectKind = "line" if len(values) > 2 else "levels"
    axes, basis = (Axis(name, values, is_ordered=True),), BlockMatrix([values])
    arrays = np.array([index]), basis, np.array([float(center)]), weight
    return Component(name, kind, axes, *arrays, kind == "levels", reference)


def _build_words(term: Text, features: Indices, model: Model, coef: Floats) -> Component:
    """Take the strongest words, each at its mean TF-IDF value in the rows that contain it."""
    info, count = model.get_training_info(), max(_WORD_COUNT // len(coef), _MIN_WORDS_PER_OUTPUT)
    strength = np.abs(coef[:, features]) * info.feature_stds[features]
    top = np.unique(np.argsort(-strength, axis=1, kind="stable")[:, :count])
    top = top[np.argsort(-strength[:, top].max(axis=0), kind="stable")]
    top = top[: max(1, np.count_nonzero(strength[:, top].any(axis=0)))]
    smoothed = np.exp(1 - np.array(term.column.idf)[top]) * (info.n_rows + 1)
    shares = np.maximum(smoothed - 1, smoothed / 2) / info.n_rows
    axis = Axis(term.column.name, np.empty(0), tuple(term.column.terms[j] for j in top))
    values = info.feature_means[features[top]] / shares
    basis = BlockMatrix([ProductBlock(OneHotBlock(np.arange(len(top)), len(top)), values)])
    importance = np.linalg.norm(strength, axis=1)
    return Component(
        axis.name, "words", (axis,), features[top], basis, 0 * values, shares, importance=importance
    )
