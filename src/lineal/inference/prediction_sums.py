"""Weighted sums of predictions, with the gradients that the delta method needs."""

import numpy as np

from lineal._utils.types import Floats, Matrix
from lineal.inference.covariance import Covariance
from lineal.model import Model


def sum_predictions(model: Model, features: Matrix, scores: Floats, weight: Floats) -> Floats:
    """Return a row for each target or class: its weighted sum, and then that sum's gradient.

    The gradient is for each output's intercept and coefficients, and then for any cut points. A
    binary classifier has one row, for `classes[1]`. An output is one target, or a softmax class.
    """
    link = model.link_function

    def sum_gradients(derivatives: Floats) -> Floats:
        weighted = derivatives * weight[:, None]
        return np.column_stack([weighted.sum(axis=0), (features.T @ weighted).T])

    if not (link.is_multinomial or link.is_cumulative):
        gradients = sum_gradients(link.compute_inverse_derivative(scores))
        return np.column_stack([weight @ link.inverse(scores), gradients])
    probabilities = link.compute_probabilities(scores)
    identity = np.eye(probabilities.shape[1])
    if model.cut_points is None:
        by_class = (
            p[:, None] * (unit - probabilities)
            for p, unit in zip(probabilities.T, identity, strict=True)
        )
        gradients = np.array([sum_gradients(x[:, 1:]).ravel() for x in by_class])
    else:
        densities = link.compute_inverse_derivative(model.cut_points - scores)
        signs = -np.diff(identity)[model.class_ranks]  # of each class's upper and lower cut point
        gradients = np.hstack([sum_gradients(-densities @ signs.T), signs * (weight @ densities)])
    return np.column_stack([weight @ probabilities, gradients])


def compute_std_error(gradient: Floats, covariance: Covariance) -> float:
    """Return the delta method's standard error, or infinity if the value is not estimable."""
    fit = covariance.fit
    output_count, term_count, _ = fit.inverse_factor.shape
    shifted = gradient[: output_count * term_count].reshape(output_count, term_count).copy()
    shifted[:, 1:] -= shifted[:, :1] * covariance.statistics.feature_shift
    if not covariance.is_estimable(shifted).all():
        return np.inf
    whitened = np.tensordot(shifted, fit.inverse_factor)
    if fit.cut_point_factor is not None:
        whitened += gradient[term_count:] @ fit.cut_point_factor
    return float(np.sqrt(covariance.compute_variance(whitened[None])[0]))
