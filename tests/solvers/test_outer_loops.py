"""The outer loops depend only on what a loss or penalty declares, so they fit a user's classes."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers.reference import compute_gradient, make_estimator, make_features, make_target
from numpy.testing import assert_allclose

import lineal


@dataclass(frozen=True)
class LogSum(lineal.penalties.Penalty):
    def compute_value(self, magnitude, alpha):
        return alpha * np.log1p(magnitude)

    def compute_derivative(self, magnitude, alpha):
        return alpha / (1 + magnitude)


@dataclass(frozen=True)
class PseudoHuber(lineal.losses.Loss):
    """Its scale is estimated as the mean absolute residual."""

    scale: float | None = None
    auxiliary_parameter = "scale"

    def value(self, y, score):
        return np.hypot(self.scale, y - score) - self.scale

    def gradient(self, y, score):
        return (score - y) / np.hypot(self.scale, y - score)

    def curvature(self, y, score):
        return self.scale**2 / np.hypot(self.scale, y - score) ** 3

    def estimate_auxiliary_value(self, rows):
        return rows.compute_mean(lambda y, score: np.abs(y - score))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_custom_concave_penalty_reaches_a_stationary_point(loss):
    rng = np.random.default_rng(0)
    X = 7 * make_features(rng, 300, 20)
    y, alpha, std = make_target(rng, X, loss), 0.04, X.std(axis=0)
    model = make_estimator(loss, penalty=LogSum(), alpha=alpha).fit(X, y)
    coef, gradient = model.coef_.ravel() * std, compute_gradient(model, X, y, loss)[1][0] / std
    is_active = coef != 0
    assert 0 < is_active.sum() < is_active.size
    derivative = alpha * np.sign(coef) / (1 + np.abs(coef))
    assert_allclose(gradient[is_active], -derivative[is_active], atol=1e-7)
    assert np.abs(gradient[~is_active]).max() <= alpha + 1e-7


def test_custom_auxiliary_parameter_reaches_its_fixed_point():
    rng = np.random.default_rng(1)
    X = make_features(rng, 200, 5)
    y = 30 * make_target(rng, X, "squared")
    residual = y - lineal.LinearRegressor(loss=PseudoHuber(), alpha=0).fit(X, y).predict(X)
    gradients = residual / np.hypot(np.abs(residual).mean(), residual)
    assert_allclose(np.c_[np.ones(len(y)), X].T @ gradients / len(y), 0, atol=1e-7)
