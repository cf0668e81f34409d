"""Evaluate a model's components, and order them by importance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lineal._utils.types import Floats
from lineal.effects import bands
from lineal.effects.components import Component, build_components, has_hidden_interactions
from lineal.effects.records import HIGHER_CLASS, ModelEffects, TermEffect
from lineal.exceptions import InputError, make_unknown_option_error
from lineal.inference.covariance import CovType, WeightType, build_covariances, check_options
from lineal.model import Model
from lineal.model.fit_info import FitStatistics


def compute_term_effects(model: Model, level: float = 0.95) -> pl.DataFrame:
    """Compute what each term adds to the score, in its columns' own units.

    All the features of a column make one term. An effect is relative to the average training row;
    for a column of two values, or with a reference level, it is relative to one level. For two
    classes it is toward the positive class.

    Parameters
    ----------
    model : lineal.model.Model
        A loaded model, or a fitted estimator's ``model_``.
    level : float, default=0.95
        The confidence level of the pointwise bands.

    Returns
    -------
    polars.DataFrame
        A row for each point of each term, the most important term first. The columns are ``term``;
        ``class`` or ``target``, if there are several; the point's ``value`` or ``level``, and for a
        pair also ``value_2`` or ``level_2``; ``effect``; the band's ``lower`` and ``upper``; the
        ``share`` of the training rows; ``ratio``, which is exp(effect), under a log or logit link;
        and the term's ``importance``, its standard deviation over the training rows.

    Notes
    -----
    Bands need a fit with ``alpha=0`` or ``expand="auto"``, and are otherwise null.

    Examples
    --------
    >>> import polars as pl
    >>> import lineal
    >>> from lineal.effects import compute_term_effects
    >>> X = pl.DataFrame({"garden": ["no", "yes", "no", "yes"]})
    >>> model = lineal.LinearRegressor(alpha=0).fit(X, [10, 15, 12, 17]).model_
    >>> compute_term_effects(model).select("term", "level", pl.col("effect").round(6)).rows()
    [('garden', 'no', 0.0), ('garden', 'yes', 5.0)]
    """
    return compute_model_effects(model, level).to_frame()


def compute_model_effects(
    model: Model,
    level: float = 0.95,
    *,
    max_terms: int | None = None,
    names: Sequence[str] | None = None,
    positive: int | None = None,
    cov: CovType | None = None,
    weights: WeightType | None = None,
) -> ModelEffects:
    """Return the terms with these `names`, in that order, or else the most important ones.

    `positive` is the index of the class that a binary classifier's effects favor.
    """
    check_options(cov, weights, level)
    if not model.coef.size:
        raise InputError("The model has only an intercept, so it has no effects. Add a term.")
    if names is not None and not names:
        raise InputError("terms is empty. Name at least one term, or leave it out.")
    info, (coef, outputs) = model.get_training_info(), _orient_coefficients(model, positive)
    components, all_names = build_components(model, coef, max_terms, names)
    effects = {
        c: (c.basis @ coef[:, c.features].T).T - (coef[:, c.features] @ c.center)[:, None]
        for c in components
    }
    importances = {
        c: _compute_importance(c, effects[c], coef, info.feature_stds) for c in components
    }
    if names is None:
        components.sort(key=lambda component: -np.linalg.norm(importances[component]))
        components = components[:max_terms]
    else:
        if unknown := [name for name in names if name not in all_names]:
            raise make_unknown_option_error("term", unknown[0], all_names)
        components.sort(key=lambda component: list(names).index(component.name))
    if isinstance(statistics := model.inference_info, FitStatistics):
        covariances = build_covariances(statistics, cov, weights)
    terms = []
    for c in components:
        half_width = np.full(effects[c].shape, np.nan)
        if isinstance(statistics, FitStatistics):
            half_width = bands.compute_confidence_band(c, covariances, level)
        elif info.feature_std_errors is not None:
            half_width = bands.compute_posterior_band(c, info.feature_std_errors, level)
        share = c.weight if c.has_shares else np.nan * c.weight
        if c.reference is not None:
            effects[c][:, c.reference] = 0  # rather than rounding error
        terms.append(
            TermEffect(
                c.name,
                c.kind,
                c.axes,
                effects[c] + 0.0,
                half_width,
                share,
                importances[c],
                c.reference is not None,
            )
        )
    is_classifier, ratio_name = model.classes is not None, model.link_function.ratio_name
    notes = _collect_notes(model, terms)
    return ModelEffects(terms, len(all_names), outputs, is_classifier, ratio_name, level, notes)


def _orient_coefficients(model: Model, positive: int | None) -> tuple[Floats, list[str]]:
    """Return the coefficients toward each output, and the outputs' names."""
    if model.classes is None:
        names = model.roles.get("target") or [f"y{k}" for k in range(len(model.coef))]
        return model.coef, list(names)
    if model.link_function.is_cumulative:
        return model.coef, [HIGHER_CLASS]
    labels = [str(label) for label in model.classes.tolist()]
    if len(model.coef) > 1:
        return model.coef - model.coef.mean(axis=0), labels
    if (model.positive if positive is None else positive) == 0:
        return -model.coef, labels[:1]
    return model.coef, labels[1:]


def _compute_importance(component: Component, effect: Floats, coef: Floats, stds: Floats) -> Floats:
    if component.importance is not None:
        return component.importance
    if component.kind == "line":  # a value imputed by its mean is uncorrelated with its indicator
        return np.asarray(
            np.linalg.norm(coef[:, component.features] * stds[component.features], axis=1)
        )
    if component.kind == "pair" and component.has_shares:  # it is 0 at the levels that it omits
        return np.asarray(np.sqrt(np.square(effect) @ component.weight))
    deviations = effect - np.average(effect, axis=1, weights=component.weight, keepdims=True)
    return np.asarray(np.sqrt(np.square(deviations) @ component.weight))


def _collect_notes(model: Model, terms: list[TermEffect]) -> list[str]:
    notes, has_band = [], [np.isfinite(term.half_width).all() for term in terms]
    if isinstance(model.inference_info, FitStatistics) and not all(has_band):
        notes.append("An effect has no band if it is aliased, absorbed, or rests on too few rows.")
    elif not any(has_band):
        notes.append(bands.explain_missing_bands(model))
    if model.encoder is None:
        notes.append(
            "A model that was fitted on an array does not store its columns' distributions, so "
            "each line spans two standard deviations around the mean."
        )
    elif any(np.isnan(term.share).all() and term.kind != "pair" for term in terms):
        notes.append("This model file does not store the distributions of numbers. Fit it again.")
    if has_hidden_interactions(model):
        notes.append(
            "The model has interactions that are not shown. Each effect holds the other columns "
            "at their means."
        )
    return notes
