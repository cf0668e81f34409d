"""Dual coordinate ascent on sparse multinomial problems, compared with SciPy's L-BFGS."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import log_loss

import lineal

N_CLASSES = 9  # more than one SIMD vector


def make_documents(n_rows=400, n_features=900):
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=n_rows)
    is_topic_word = np.arange(n_features) % N_CLASSES == y[:, None]
    X = rng.random((n_rows, n_features)) < np.where(is_topic_word, 0.06, 0.015)
    X[0], X[1], y[1] = False, X[2], (y[2] + 1) % N_CLASSES  # an empty row, and a conflicting copy
    return X / 4.0, y


def assert_is_optimal(model, X, y, weight, alpha):
    labels, weight = np.eye(N_CLASSES)[y], weight[:, None] / weight.sum()

    def evaluate(parameters):
        intercept, coef = parameters[:N_CLASSES], parameters[N_CLASSES:].reshape(-1, N_CLASSES)
        log_probability = log_softmax(X @ coef + intercept, axis=1)
        residual = weight * (np.exp(log_probability) - labels)
        value = alpha / 2 * np.sum(coef**2) - np.sum(weight * labels * log_probability)
        intercept_gradient = model.fit_intercept * residual.sum(axis=0)
        return value, np.append(intercept_gradient, X.T @ residual + alpha * coef)

    fitted = np.append(model.intercept_, model.coef_.T)
    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 300}
    optimum = minimize(evaluate, fitted, jac=True, method="L-BFGS-B", options=options).fun
    assert evaluate(fitted)[0] / optimum - 1 <= model.convergence_.gap + 1e-12 <= 1e-6


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [1.0, 1e-3, 1e-5])
def test_weighted_fit_meets_tol(alpha, fit_intercept):
    X, y = make_documents()
    X, weight = sparse.csc_array(X), np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = lineal.LinearClassifier(alpha=alpha, standardize=False, fit_intercept=fit_intercept)
    model.fit(X, y, sample_weight=weight)
    assert model.convergence_.solver == "dual_ascent"
    assert_is_optimal(model, X, y, weight, alpha)


def test_a_dominant_column_falls_back_to_newton_cg():
    X, y = make_documents()
    X[:, 0] = np.random.default_rng(1).normal(size=len(y)) * 300
    X = sparse.csr_array(X)
    model = lineal.LinearClassifier(alpha=1e-3, standardize=False).fit(X, y)
    assert model.convergence_.solver == "newton_cg"
    assert_is_optimal(model, X, y, np.ones(len(y)), 1e-3)


@pytest.mark.parametrize("dominant_scale", [0, 30])
def test_loose_tuning_finds_an_alpha_near_the_best(dominant_scale):
    X, y = make_documents(1200)
    X[:, 0] = np.random.default_rng(1).normal(size=len(y)) * dominant_scale
    X = sparse.csr_array(X)

    def compute_test_loss(alpha):
        model = lineal.LinearClassifier(alpha=alpha, standardize=False).fit(X[:400], y[:400])
        return log_loss(y[400:], model.predict_proba(X[400:]))

    best = min(map(compute_test_loss, np.geomspace(1e-3, 1e-6, 7)))
    assert compute_test_loss("auto") <= 1.02 * best
