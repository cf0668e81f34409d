"""Average marginal effects: how the prediction changes with each input column, through all terms.

An effect is a weighted sum of predictions on edited copies of the rows, so no term needs to know
its own derivative.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal._utils.types import ArrayLike, Floats, Matrix, TableLike
from lineal._utils.validation import as_weights
from lineal.exceptions import InputError, format_names, warn_data
from lineal.inference.absorbed import drop_absorbed_terms
from lineal.inference.covariance import Covariance, build_covariances, check_options
from lineal.inference.prediction_sums import compute_std_error, sum_predictions
from lineal.model import Model
from lineal.model.fit_info import FitStatistics
from lineal.preprocessing.column_encoders import CategoryEncoder, NumberEncoder
from lineal.preprocessing.derived_variables import Bins, NumberLevels
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.variables import IsMissing, NumberVariable

_RELATIVE_STEP = 1e-4  # of a central difference, whose relative error is then about 1e-8
_MIN_JUMP = 0.01  # a second difference, in standard deviations, that no continuous feature has
_MIN_SINGULAR_SLOPE = 20  # in standard deviations of a feature for one of its column
_COLUMNS = "estimate", "std_err", "p_value", "lower", "upper"

Effect = tuple[str, Floats]  # a name, and a difference of results of `sum_predictions`


def compute_marginal_effects(
    model: Model,
    X: TableLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    cov: str | None,
    weights: str | None,
    level: float,
) -> pl.DataFrame:
    """Return the frame that the estimators' method of this name describes."""
    check_options(cov, weights, level)
    link, statistics = model.link_function, model.inference_info
    if not (row_count := len(model.scores(X, offset))):  # scoring validates the arguments
        raise InputError("X has no rows. Give at least one.")
    weight = as_weights(sample_weight, row_count)
    averager = _Averager(model, offset, np.ones(row_count) if weight is None else weight)
    covariances = []
    # With a nonlinear link, an effect also depends on absorbed effects, which have no covariance.
    if isinstance(statistics, FitStatistics) and (link.is_identity or not statistics.absorbed):
        covariances = build_covariances(statistics, cov, weights)
    if model.encoder is None:
        effects = list(averager.iter_array_effects(model.features(X)))
    else:
        effects = list(averager.iter_frame_effects(model.encoder, model.encoder.select_frame(X)))
    if model.classes is None:
        outputs = model.roles.get("target") or [f"y{k}" for k in range(len(model.coef))]
    else:
        is_single = len(model.coef) == 1 and not link.is_cumulative
        outputs = list(map(str, model.classes.tolist()[is_single:]))
    rows = []
    for k, output in enumerate(outputs):
        covariance = covariances[min(k, len(covariances) - 1)] if covariances else None
        rows += [(output, name, *_test_effect(x[k], covariance, level)) for name, x in effects]
    schema = {"output": str, "term": str} | dict.fromkeys(_COLUMNS, float)
    frame = pl.DataFrame(rows, schema, orient="row").fill_nan(None)
    return frame if len(outputs) > 1 else frame.drop("output")


def _test_effect(effect: Floats, covariance: Covariance | None, level: float) -> list[float]:
    estimate = effect[0]
    if covariance is None:
        return [estimate, *[np.nan] * 4]
    if (std_err := compute_std_error(effect[1:], covariance)) == np.inf:
        return [np.nan] * 5
    half_width = covariance.compute_critical_value(level) * std_err
    statistic = estimate / std_err if std_err and not covariance.is_exact_fit else np.nan
    p_value = float(covariance.compute_p_value(np.array(statistic)))
    return [estimate, std_err, p_value, estimate - half_width, estimate + half_width]


@dataclass(frozen=True)
class _Averager:
    model: Model
    offset: ArrayLike | None
    weight: Floats

    @cached_property
    def _regressors(self) -> Model:
        return drop_absorbed_terms(self.model)

    def _encode(self, X: TableLike) -> tuple[Matrix, Floats]:
        """Return the features without absorbed effects, and the scores."""
        model, features = self.model, self.model.features(X)
        scores = model.compute_scores(features, model.add_formula_offset(X, self.offset))
        return features[:, : self._regressors.coef.shape[1]], scores

    def iter_array_effects(self, X: Matrix) -> Iterator[Effect]:
        limits.check_limit(limits.MAX_DENSE_CELLS, X.shape[0] * X.shape[1], "cells", "Sample rows.")
        model, weight = self.model, self.weight / self.weight.sum()
        features = np.array(X if isinstance(X, np.ndarray) else X.toarray(), float, order="F")
        scores, stds = self._encode(features)[1], model.get_training_info().feature_stds
        for j in np.flatnonzero(stds):
            column, step, sums = features[:, j].copy(), _RELATIVE_STEP * stds[j], []
            for change in (step, -step):
                features[:, j] = column + change
                changed_scores = scores + change * model.coef[:, j]
                sums.append(sum_predictions(model, features, changed_scores, weight))
            features[:, j] = column
            yield f"x{j}", (sums[0] - sums[1]) / (2 * step)

    def iter_frame_effects(self, encoder: Encoder, frame: pl.DataFrame) -> Iterator[Effect]:
        regressors = self._regressors.encoder or encoder
        used, skipped = {name for term in regressors.terms for name in term.columns}, []
        for column, cells in zip(encoder.columns, encoder.select_columns(frame), strict=True):
            if (name := column.name) not in used:
                continue
            if levels := _list_levels(regressors, column, cells):
                yield from self._iter_contrasts(frame, name, levels)
            elif isinstance(column, NumberEncoder) and (
                (slope := self._compute_slope(frame, column, column.parse(cells))) is not None
            ):
                yield name, slope
            else:
                skipped.append(name)
        if skipped:
            warn_data(
                f"No marginal effect for {format_names(skipped)}: dates, text, step functions and "
                "roots of 0 have no finite slope. compute_term_effects() shows their effects."
            )

    def _iter_contrasts(
        self, frame: pl.DataFrame, name: str, levels: dict[str, str | float]
    ) -> Iterator[Effect]:
        """Yield the difference between each level and the first, with all rows set to them."""
        weight = self.weight / self.weight.sum()
        edited = (frame.with_columns(pl.lit(value).alias(name)) for value in levels.values())
        reference, *others = (sum_predictions(self.model, *self._encode(x), weight) for x in edited)
        for label, sums in zip(list(levels)[1:], others, strict=True):
            yield label, sums - reference

    def _compute_slope(
        self, frame: pl.DataFrame, column: NumberEncoder, values: Floats
    ) -> Floats | None:
        """Average over the rows that have a value, and are not at a jump of some feature."""
        quantiles = column.quantiles or (column.low, column.high)
        std = float(np.std(quantiles))
        # A logarithm needs a step in proportion to the value, and may be undefined out of range.
        step = _RELATIVE_STEP * np.clip(np.abs(values), 1e-3 * std, std)
        lower = np.maximum(values - step, np.minimum(values, column.low))
        upper = np.minimum(values + step, np.maximum(values, column.high))
        below, center, above = (
            self._encode(frame.with_columns(pl.Series(column.name, x, nan_to_null=True)))
            for x in (lower, (lower + upper) / 2, upper)
        )
        stds = self._regressors.get_training_info().feature_stds
        scales = 1 / np.where(stds > 0, stds, np.inf)
        jumps = abs(above[0] + below[0] - 2 * center[0]) @ scales
        changes = abs(above[0] - below[0]) @ scales
        weight = self.weight * ((upper > lower) & (jumps < _MIN_JUMP))
        # An infinite slope, as of sqrt(x) at 0, is steep and still curved within one step.
        is_steep = changes * std > _MIN_SINGULAR_SLOPE * (upper - lower)
        is_singular = is_steep & (jumps > 0.1 * changes) & ((lower == values) | (upper == values))
        if weight @ is_singular or not weight @ changes:
            return None
        weight = weight / weight.sum() / np.where(weight > 0, upper - lower, 1.0)
        return sum_predictions(self.model, *above, weight) - sum_predictions(
            self.model, *below, weight
        )


def _list_levels(encoder: Encoder, column: object, cells: pl.Series) -> dict[str, str | float]:
    """Return a cell for each level of a discrete column, by its label, with the reference first."""
    if not isinstance(column, CategoryEncoder | NumberEncoder):
        return {}
    name, references = column.name, encoder.reference_levels
    if isinstance(column, CategoryEncoder):
        labels = filter(None, [references.get(name), column.reference, *column.levels])
        return {f"{name} = {label}": label for label in labels}
    if cells.dtype == pl.Boolean:
        return {"": 0.0, name: 1.0}
    leaves = (leaf for term in encoder.terms for leaf in term.leaves if name in leaf.columns)
    variables = {getattr(leaf, "variable", None) for leaf in leaves} - {IsMissing(column)}
    variable = variables.pop() if len(variables) == 1 else None
    if not isinstance(variable, Bins | NumberLevels) or variable.variable != NumberVariable(column):
        return {}
    if isinstance(variable, Bins):
        values = *variable.edges, float(np.nextafter(variable.edges[-1], np.inf))
    else:
        values = variable.values
    reference = references.get(variable.name, references.get(name))
    codes = sorted(range(len(values)), key=lambda code: variable.labels[code] != reference)
    return {variable.format_level(code): values[code] for code in codes}
