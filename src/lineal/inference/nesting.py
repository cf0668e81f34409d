"""Whether two fits used the same rows, and whether one model is a special case of the other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from lineal._utils.types import Floats, Indices, Mask, TableLike
from lineal.exceptions import InputError, format_names
from lineal.inference.absorbed import drop_absorbed_terms
from lineal.model import Model
from lineal.model.fit_info import Checksums, FitStatistics
from lineal.preprocessing.column_encoders import CategoryEncoder, NumberEncoder
from lineal.preprocessing.derived_variables import NumberLevels
from lineal.preprocessing.encoder import Encoder

_RTOL = 1e-9  # of sums that differ only by rounding
_MAX_SIMULATED_FEATURES = 2000


class Fit(NamedTuple):
    label: str  # in messages
    model: Model
    statistics: FitStatistics
    checksums: Checksums

    @property
    def has_constant(self) -> bool:
        return self.statistics.has_intercept or bool(self.statistics.likelihoods[0].spans_constant)

    @property
    def absorbed_names(self) -> set[str]:
        return (
            {x.name for x in self.statistics.absorbed.effects}
            if self.statistics.absorbed
            else set()
        )


def check_same_rows(first: Fit, second: Fit) -> None:
    """Raise InputError unless the fits have the same loss, rows, target, weights and offset."""
    a, b, pair = first.statistics, second.statistics, f"{first.label} and {second.label}"
    if _describe_loss(first) != _describe_loss(second):
        raise InputError(f"{pair} have different losses. Fit both with the same one.")
    if a.n_rows != b.n_rows:
        raise InputError(
            f"{pair} were fitted on different rows: {a.n_rows:,} and {b.n_rows:,}. Fit both on "
            "the same rows."
        )
    for name in ("target", "weights", "offset"):
        values = getattr(first.checksums, name), getattr(second.checksums, name)
        if not np.isclose(*values, rtol=_RTOL / 100, atol=0):
            raise InputError(
                f"{pair} were fitted on different rows, or with different values of the {name}. "
                f"Fit both on the same rows in the same order, with the same {name}."
            )


def check_same_absorbed_columns(first: Fit, second: Fit) -> None:
    """Raise InputError if absorbed columns of the same name had different values."""
    a, b = (
        {x.name: x.checksum or 0.0 for x in absorbed.effects} if absorbed else {}
        for absorbed in (first.statistics.absorbed, second.statistics.absorbed)
    )
    if changed := [x for x in a if x in b and not np.isclose(a[x], b[x], rtol=1e-13, atol=0)]:
        raise InputError(
            f"{first.label} and {second.label} were fitted on different rows: the values of "
            f"{format_names(changed)} differ. Fit both on the same rows."
        )


def _describe_loss(fit: Fit) -> object:
    """Return the loss's name, and those of its settings that the fit did not estimate."""
    if fit.model.class_ranks is not None:
        return fit.statistics.loss_name, fit.model.class_ranks.tolist()
    if fit.statistics.estimates_auxiliary:
        return fit.statistics.loss_name
    return fit.model.get_training_info().losses


def find_added_features(smaller: Fit, larger: Fit, data: TableLike | None) -> Indices | None:
    """Return the features that `larger` adds, or None if it also recodes those of `smaller`.

    Raise InputError unless `larger` can make every prediction that `smaller` can.
    """
    is_equal = _compare_features(smaller, larger)
    names, larger_names = (drop_absorbed_terms(x.model).feature_names for x in (smaller, larger))
    unmatched = [names[j] for j in np.flatnonzero(~is_equal.any(axis=1))]
    unmatched += sorted(smaller.absorbed_names - larger.absorbed_names)
    unmatched += ["(intercept)"] * (smaller.has_constant and not larger.has_constant)
    if not unmatched:
        has_same_constants = smaller.statistics.has_intercept == larger.statistics.has_intercept
        is_subset = has_same_constants and smaller.absorbed_names == larger.absorbed_names
        return np.flatnonzero(~is_equal.any(axis=0)) if is_subset else None
    is_named = all(x.model.encoder and not x.model.encoder.by_position for x in (smaller, larger))
    columns = smaller.model.encoder.required_columns if smaller.model.encoder else ()
    if is_named and (changed := set(unmatched).intersection(larger_names, columns)):
        raise InputError(
            f"{smaller.label} and {larger.label} were fitted on different rows: the values of "
            f"{format_names(sorted(changed))} differ. Fit both on the same rows."
        )
    rows = _simulate_rows(smaller.model, larger.model) if data is None and is_named else data
    if rows is not None and _spans(smaller, larger, rows, is_simulated=data is None):
        return None
    hint = " If other columns determine those in these rows, pass the rows as data= in Python."
    raise InputError(
        f"{smaller.label} is not nested in {larger.label}, which lacks {format_names(unmatched)}. "
        f"Add those terms, or compare by AIC.{hint if is_named and data is None else ''}"
    )


def _compare_features(smaller: Fit, larger: Fit) -> Mask:
    """Return whether each feature of `smaller` had the same values as each one of `larger`."""
    left, right = (drop_absorbed_terms(x.model).get_training_info() for x in (smaller, larger))
    tolerance = _RTOL * left.feature_stds + 1e-12 * np.abs(left.feature_means)

    def compare(first: Floats, second: Floats, multiplier: float = 1) -> Mask:
        return np.abs(first[:, None] - second) <= multiplier * tolerance[:, None]

    is_equal = compare(left.feature_means, right.feature_means)
    is_equal &= compare(left.feature_stds, right.feature_stds, 100)
    if smaller.checksums.features is not None and larger.checksums.features is not None:
        return is_equal & compare(smaller.checksums.features, larger.checksums.features, 100)
    names = [drop_absorbed_terms(x.model).feature_names for x in (smaller, larger)]
    return np.asarray(is_equal & np.equal.outer(*(np.array(x, object) for x in names)))


def _simulate_rows(smaller: Model, larger: Model) -> pl.DataFrame | None:
    """Draw each column independently from its training range, unless it is a date or text."""
    encoders = [model.encoder for model in (smaller, larger) if model.encoder]
    if (width := max(encoder.width for encoder in encoders)) > _MAX_SIMULATED_FEATURES:
        return None
    rng, row_count, cells = np.random.default_rng(0), 1000 + 2 * width, {}
    columns = [column for encoder in encoders for column in encoder.columns]
    ranges = {(x.name, x.low, x.high) for x in columns if isinstance(x, NumberEncoder)}
    if len(ranges) > len({name for name, *_ in ranges}):  # one name for different values
        return None
    for column in sorted(columns, key=lambda x: isinstance(x, CategoryEncoder)):
        values: list[str | float | None]
        if isinstance(column, CategoryEncoder):
            values = [*column.label_codes]
        elif isinstance(column, NumberEncoder):
            quantiles = column.quantiles or (column.low, column.high)
            levels = rng.uniform(0, len(quantiles) - 1, row_count)
            drawn = np.interp(levels, np.arange(len(quantiles)), quantiles).tolist()
            values = [*(_find_number_levels(encoders, column.name) or drawn)]
        else:
            return None
        values += [None] * (column.has_missing * (1 + len(values) // 5))
        cells[column.name] = pl.Series(values).gather(rng.integers(len(values), size=row_count))
    return pl.DataFrame(cells)


def _find_number_levels(encoders: list[Encoder], name: str) -> tuple[float, ...]:
    """Return the values of a numeric column that some term treats as a category."""
    leaves = (leaf for encoder in encoders for term in encoder.terms for leaf in term.leaves)
    for variable in (getattr(leaf, "variable", None) for leaf in leaves):
        if isinstance(variable, NumberLevels) and variable.variable.name == name:
            return variable.values
    return ()


def _spans(smaller: Fit, larger: Fit, rows: TableLike, is_simulated: bool) -> bool:
    """Return True if, on `rows`, the features of `smaller` are combinations of the others."""
    try:
        inner, outer = (_build_design(fit, rows) for fit in (smaller, larger))
    except InputError:
        if not is_simulated:
            raise
        return False  # a transform is undefined on this combination of values
    residuals = inner - outer @ np.linalg.lstsq(outer, inner, rcond=1e-12)[0]
    return bool((np.linalg.norm(residuals, axis=0) < 1e-7).all())


def _build_design(fit: Fit, rows: TableLike) -> Floats:
    """Return the columns of the model, with any intercept, scaled to unit length."""
    features = fit.model.features(rows)
    design = np.array(
        sparse.csr_array(features).toarray() if sparse.issparse(features) else features, float
    )
    if fit.statistics.has_intercept:
        design = np.column_stack([np.ones(len(design)), design])
    return np.asarray(design / np.maximum(np.linalg.norm(design, axis=0), 1e-300))
