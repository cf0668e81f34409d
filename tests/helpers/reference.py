"""Simple reference implementations that the solvers are checked against. No code is shared."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax, xlogy

import lineal

SHARED_DIRECTORY = Path(__file__).resolve().parents[3] / "shared"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="the shared data directory is missing"
)
MATRIX_CONVERTERS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]

# name: the loss of y and the linear predictor z, and its derivative in z
LOSSES = {
    "squared": (lambda y, z: (y - z) ** 2 / 2, lambda y, z: z - y),
    "huber(delta=0.7)": (
        lambda y, z: np.where(abs(y - z) < 0.7, (y - z) ** 2 / 2, 0.7 * abs(y - z) - 0.245),
        lambda y, z: np.clip(z - y, -0.7, 0.7),
    ),
    "poisson": (lambda y, z: np.exp(z) - y * z + xlogy(y, y) - y, lambda y, z: np.exp(z) - y),
    "gamma": (lambda y, z: y * np.exp(-z) + z - np.log(y) - 1, lambda y, z: 1 - y * np.exp(-z)),
    "tweedie": (
        lambda y, z: 2 * np.exp(z / 2) + 2 * y * np.exp(-z / 2) - 4 * np.sqrt(y),
        lambda y, z: np.exp(z / 2) - y * np.exp(-z / 2),
    ),
    "logistic": (lambda y, z: np.logaddexp(0, -y * z), lambda y, z: -y * expit(-y * z)),
    "squared_hinge": (
        lambda y, z: np.maximum(0, 1 - y * z) ** 2,
        lambda y, z: -2 * y * np.maximum(0, 1 - y * z),
    ),
    "softmax": (
        lambda y, z: (logsumexp(z, axis=1) - (y * z).sum(axis=1))[:, None],
        lambda y, z: softmax(z, axis=1) - y,
    ),
    "hinge": (lambda y, z: np.maximum(0, 1 - y * z), None),
    "absolute": (lambda y, z: abs(y - z), None),
    "quantile(quantile=0.8)": (lambda y, z: np.maximum(0.8 * (y - z), 0.2 * (z - y)), None),
}
SMOOTH_LOSSES = [name for name, (_, derivative) in LOSSES.items() if derivative]
NONSMOOTH_LOSSES = [name for name in LOSSES if name not in SMOOTH_LOSSES]
CLASSIFICATION_LOSSES = ("logistic", "squared_hinge", "softmax", "hinge")


def make_estimator(loss, **options):
    estimator_class = (
        lineal.LinearClassifier if loss in CLASSIFICATION_LOSSES else lineal.LinearRegressor
    )
    return estimator_class(loss=loss, **options)


def make_features(rng, n_rows, n_features, density=1.0):
    X = rng.normal(size=(n_rows, n_features)) + 0.7 * rng.normal(size=(n_rows, 1))
    return X * (rng.random((n_rows, n_features)) < density)


def make_target(rng, X, loss):
    """Return a noisy target in the loss's domain that depends on the first four columns."""
    Z = (X[:, :4] - X[:, :4].mean(axis=0)) / (X[:, :4].std(axis=0) + 1e-300)
    z = Z @ np.array([1.0, -0.8, 0.5, 0.3])[: Z.shape[1]]
    if loss == "softmax":
        return (np.outer(z, [1, 0, -1]) + rng.gumbel(size=(len(z), 3))).argmax(axis=1)
    if loss in CLASSIFICATION_LOSSES:
        return np.where(z + rng.logistic(size=len(z)) > 0.3, 1, -1)
    if loss in ("poisson", "tweedie"):
        return rng.poisson(np.exp(np.tanh(z))).astype(float)
    if loss == "gamma":
        return rng.gamma(3, np.exp(np.tanh(z)))
    return 2 + z + rng.standard_t(4, len(z))


def encode_target(y, loss):
    return np.eye(y.max() + 1)[y] if loss == "softmax" else y.reshape(len(y), -1)


def compute_std(X, weight=None):
    mean = np.average(X, axis=0, weights=weight)
    return np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weight))


def compute_mean_loss(model, X, y, loss, weight=None):
    z = X @ np.atleast_2d(model.coef_).T + model.intercept_
    return np.average(LOSSES[loss][0](encode_target(y, loss), z).sum(axis=1), weights=weight)


def compute_gradient(model, X, y, loss, weight=None):
    """Return the mean loss's gradient in the intercepts, and in the (outputs, features) weights."""
    normalized_weight = np.ones(len(y)) / len(y) if weight is None else weight / weight.sum()
    z = X @ np.atleast_2d(model.coef_).T + model.intercept_
    derivative = normalized_weight[:, None] * LOSSES[loss][1](encode_target(y, loss), z)
    return derivative.sum(axis=0), derivative.T @ X


def compute_ridge_objective(model, X, y, loss, alpha, scale):
    return compute_mean_loss(model, X, y, loss) + alpha / 2 * np.sum((model.coef_ * scale) ** 2)


def compute_ridge_optimum(X, y, loss, alpha, scale):
    """Return the minimal objective, by damped Newton steps on standardized columns."""
    value, derivative = LOSSES[loss]
    Y, std = encode_target(y, loss), X.std(axis=0)
    A = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / std])
    ridge, n_outputs = np.append(0, alpha * (scale / std) ** 2), Y.shape[1]
    theta = np.zeros((n_outputs, A.shape[1]))

    def compute_objective(theta):
        return value(Y, A @ theta.T).sum(axis=1).mean() + np.sum(ridge * theta**2) / 2

    for _ in range(200):
        z = A @ theta.T
        gradient = (derivative(Y, z).T @ A / len(A) + ridge * theta).ravel()
        hessians = [
            (derivative(Y, z + 1e-5 * unit_vector) - derivative(Y, z - 1e-5 * unit_vector)) / 2e-5
            for unit_vector in np.eye(n_outputs)
        ]
        H = np.block([[(A.T * h) @ A / len(A) for h in by_output.T] for by_output in hessians])
        step = np.linalg.lstsq(H + np.diag(np.tile(ridge, n_outputs)), -gradient, rcond=1e-15)[0]
        if -gradient @ step < 1e-13 * compute_objective(theta):
            break
        length, step, objective = 1.0, step.reshape(n_outputs, -1), compute_objective(theta)
        while compute_objective(theta + length * step) > objective and length > 1e-12:
            length /= 2
        if length <= 1e-12:
            break
        theta += length * step
    return compute_objective(theta)
