"""Scorers: what tuning minimizes on validation rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from lineal import metrics
from lineal._utils.types import Array, Floats, Indices
from lineal.exceptions import ParameterError, format_names, format_parameter

if TYPE_CHECKING:  # `lineal.Auto` is imported without Numba
    from lineal.model import Model
    from lineal.objective import Problem

Scorer = Callable[["Problem", Indices, Floats], float]  # of row indices and their raw predictions
MetricFunction = Callable[[Array, Array, Floats], float]  # of y, predictions and weights
MetricName = (
    Literal["mse", "rmse", "mae", "r2", "accuracy", "error_rate", "balanced_accuracy", "f1", "mcc"]
    | Literal["roc_auc", "average_precision", "log_loss", "brier"]
)

# Each metric is multiplied by its sign, so that lower is better.
_REGRESSION_METRICS = {"mse": 1, "rmse": 1, "mae": 1, "r2": -1}
_LABEL_METRICS = {"accuracy": -1, "error_rate": 1, "balanced_accuracy": -1, "f1": -1, "mcc": -1}
RANKING_METRICS = {"roc_auc": -1, "average_precision": -1}
_PROBABILITY_METRICS = {"log_loss": 1, "brier": 1}
METRIC_SIGNS = _REGRESSION_METRICS | _LABEL_METRICS | RANKING_METRICS | _PROBABILITY_METRICS


def compute_mean_loss(problem: Problem, rows: Indices, raw_prediction: Floats) -> float:
    """Return the weighted mean of the problem's own loss on `rows`. It is the default scorer."""
    with np.errstate(all="ignore"):
        loss = problem.loss.value(problem.y[rows], raw_prediction).sum(axis=1)
        weight = problem.design.weight
        return float(np.average(loss, weights=None if weight is None else weight[rows]))


def make_scorer(metric: str | MetricFunction | None, model: Model) -> Scorer:
    """Return the scorer for `metric`. `model` converts raw predictions to classes."""
    if metric is None:
        return compute_mean_loss
    if isinstance(metric, str) and metric not in (supported := _list_supported_metrics(model)):
        message = (
            f"{format_parameter('metric', metric)} does not suit this model. "
            f"Use one of {format_names(supported, 16)}."
        )
        raise ParameterError(message, "metric", metric)

    def score_rows(problem: Problem, rows: Indices, raw_prediction: Floats) -> float:
        weight, class_indices = problem.design.row_weights[rows], problem.metadata.class_indices
        scorer_model = replace(model, cut_points=problem.loss.link_function.cut_points)
        y: Array
        y_pred: Array
        if class_indices is None:
            y, y_pred = problem.y[rows], problem.loss.link_function.inverse(raw_prediction)
            if y.shape[1] == 1:
                y, y_pred = y[:, 0], y_pred[:, 0]
        else:
            y, y_pred = class_indices[rows], scorer_model.predict_class_index(raw_prediction)
            if callable(metric) and model.classes is not None:
                y, y_pred = model.classes[y], model.classes[y_pred]
        if not isinstance(metric, str):
            return float(metric(y, y_pred, weight))
        options: dict[str, object] = {"sample_weight": weight}
        if model.classes is not None:
            is_binary = len(model.classes) == 2
            positive = 1 if model.positive is None else model.positive
            if metric in RANKING_METRICS and is_binary:
                sign = (
                    2 * (positive if model.class_ranks is None else model.class_ranks[positive]) - 1
                )
                y_pred, options["pos_label"] = raw_prediction[:, 0] * sign, positive
            elif metric in RANKING_METRICS or metric in _PROBABILITY_METRICS:
                y_pred, options["labels"] = raw_prediction, np.arange(len(model.classes))
                if model.has_probabilities:
                    y_pred = scorer_model.probabilities(raw_prediction)
            elif metric == "f1":
                options |= {"pos_label": positive} if is_binary else {"average": "macro"}
        return METRIC_SIGNS[metric] * float(np.mean(getattr(metrics, metric)(y, y_pred, **options)))

    return score_rows


def _list_supported_metrics(model: Model) -> list[str]:
    if model.classes is None:
        return list(_REGRESSION_METRICS)
    ranking = RANKING_METRICS if len(model.classes) == 2 else ["roc_auc"]
    return [*_LABEL_METRICS, *ranking, *(_PROBABILITY_METRICS if model.has_probabilities else ())]
