"""A linear model's largest coefficients."""

from typing import NamedTuple

import numpy as np

from lineal.evaluation.adapters import get_record


class Effect(NamedTuple):
    """One coefficient. The field names are keys of a report's JSON."""

    name: str
    output: str | None  # the class or target, if the model has several outputs
    coefficient: float
    lower: float  # of the coefficient's 95% interval; NaN for a penalized fit
    upper: float
    effect: float  # the standardized coefficient; NaN if the features' scales are unknown


def find_largest_effects(model: object, count: int = 20, positive: object = None) -> list[Effect]:
    """Return the largest first, without intercepts; none for a model without coefficients.

    For two classes, a positive coefficient favors the class `positive`, by default the model's.
    """
    if hasattr(model, "model_") and hasattr(model, "summary"):
        summary = model.summary()
        start = -model.model_.coef.shape[1]  # after the intercept or the cut points
        names = list(summary.names)[start:]
        columns = (summary.estimate, summary.lower, summary.upper, summary.effect)
        values = np.array(
            [np.atleast_2d(column)[:, start:] for column in columns], dtype=np.float64
        )
        outputs = get_output_names(model, values.shape[1])
        if summary.reference_class is not None:  # the first class, whose coefficients are all 0
            outputs = [f"{name} vs {summary.reference_class}" for name in outputs[1:]]
            values = values[:, 1:]
        magnitude = np.abs(values[3])
    elif hasattr(model, "coef_"):
        coef = np.atleast_2d(model.coef_.toarray() if hasattr(model.coef_, "nnz") else model.coef_)
        names = list(getattr(model, "feature_names_", getattr(model, "feature_names_in_", [])))
        names = names or [f"x{j}" for j in range(coef.shape[1])]
        values, magnitude = np.stack([coef, *np.full((3, *coef.shape), np.nan)]), np.abs(coef)
        outputs = get_output_names(model, len(coef))
    else:
        return []
    if find_positive_output(model, positive) == 0:
        values = 0.0 - values[[0, 2, 1, 3]]  # the bounds change places
    order = np.argsort(-np.nan_to_num(magnitude), axis=None, kind="stable")[:count]
    indices = zip(*np.unravel_index(order, magnitude.shape), strict=True)
    return [Effect(str(names[j]), outputs[k], *values[:, k, j].tolist()) for k, j in indices]


def find_positive_output(model: object, positive: object = None) -> int | None:
    """Return the index of `positive`, or of the model's positive class, among two classes."""
    classes = np.asarray(getattr(model, "classes_", [])).tolist()
    if len(classes) != 2:
        return None
    if positive in classes:
        return int(classes.index(positive))
    return 0 if getattr(get_record(model), "positive", None) == 0 else 1


def get_output_names(model: object, n_outputs: int) -> list[str | None]:
    if n_outputs == 1:
        return [None]
    roles = getattr(getattr(model, "model_", None), "roles", {})
    names = getattr(model, "classes_", roles.get("target") or [])
    return [str(names[k]) if len(names) == n_outputs else f"y{k}" for k in range(n_outputs)]
