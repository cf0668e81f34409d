"""Gradient descent and its regularizers, each checked against its theoretical equivalent."""

import numpy as np
import pytest
from helpers.reference import (
    LOSSES,
    MATRIX_CONVERTERS,
    compute_mean_loss,
    make_estimator,
    make_features,
    make_target,
)
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import lineal
from lineal.solvers import GD, SGD

RNG = np.random.default_rng(0)
X = (make_features(RNG, 600, 5, 0.7) + np.eye(1, 5) * 4) * np.geomspace(0.01, 100, 5)
Y, STD = make_target(RNG, X, "squared"), X.std(axis=0)
ignore_convergence_warning = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning"
)


def fit_ridge(alpha):
    return lineal.LinearRegressor(alpha=alpha).fit(X, Y).coef_ * STD


@pytest.mark.parametrize("method", [GD, SGD])
@pytest.mark.parametrize(
    ("params", "alpha"), [({"input_noise": 0.7}, 0.49), ({"input_dropout": 0.3}, 0.3 / 0.7)]
)
def test_noise_and_input_dropout_are_a_ridge_in_expectation(method, params, alpha):
    model = lineal.LinearRegressor(alpha=0, solver=method(**params), max_iter=400).fit(X, Y)
    assert_allclose(model.coef_ * STD, fit_ridge(alpha), atol=0.03)
    assert abs(fit_ridge(alpha) - fit_ridge(0)).max() > 0.25


@pytest.mark.parametrize("solver", [GD(), GD(update_dropout=0.5), GD(momentum=0.5)])
def test_update_dropout_and_momentum_do_not_change_the_optimum(solver):
    model = lineal.LinearRegressor(alpha=0, solver=solver).fit(X, Y)
    assert_allclose(model.coef_ * STD, fit_ridge(0), atol=1e-5)
    assert model.convergence_.status == "converged"


def test_one_step_skips_about_the_requested_fraction():
    X_wide = make_features(np.random.default_rng(1), 50, 2000)
    with pytest.warns(ConvergenceWarning):
        model = lineal.LinearRegressor(alpha=0, solver=GD(update_dropout=0.3), max_iter=1)
        assert_allclose(np.mean(model.fit(X_wide, X_wide[:, 0]).coef_ == 0), 0.3, atol=0.04)


@ignore_convergence_warning
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["gd", "sgd", SGD(momentum=0.9, schedule="inverse_sqrt")])
def test_default_learning_rate_approaches_the_optimum_for_every_loss(loss, solver):
    rng = np.random.default_rng(2)
    y, weight = make_target(rng, X, loss), rng.uniform(1, 2, 600)
    optimal_loss = compute_mean_loss(
        make_estimator(loss, alpha=1e-4).fit(X, y, weight), X, y, loss, weight
    )
    model = make_estimator(loss, alpha=1e-4, solver=solver, max_iter=150)
    model.fit(MATRIX_CONVERTERS[2 * (len(loss) % 2)](X), y, weight)
    assert compute_mean_loss(model, X, y, loss, weight) <= 1.02 * optimal_loss


def test_early_stopping_returns_the_best_iterate():
    rng = np.random.default_rng(3)
    X_wide = make_features(rng, 100, 70)
    y, fold = make_target(rng, X_wide, "squared"), (np.arange(75), np.arange(75, 100))
    model = lineal.LinearRegressor(alpha=0, solver=GD(early_stopping=True), cv=[fold]).fit(
        X_wide, y
    )
    convergence = model.convergence_
    assert convergence.status == "early_stopped" and len(convergence.validation) == len(
        convergence.history
    )
    assert convergence.validation.argmin() == len(convergence.validation) - 11 > 0
    assert_allclose(
        compute_mean_loss(model, X_wide[75:], y[75:], "squared"), convergence.validation.min()
    )
    assert np.all(np.diff(convergence.history) < 0)


@pytest.mark.parametrize("method", [GD, SGD])
def test_divergent_learning_rate_warns_and_sets_the_status(method):
    with pytest.warns(ConvergenceWarning, match="diverged: step=5"):
        model = lineal.LinearRegressor(alpha=0, solver=method(step=5)).fit(X, Y)
    assert model.convergence_.status == "diverged" and np.isfinite(model.coef_).all()


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson"])
@pytest.mark.parametrize("batch_size", [1, 100])
def test_partial_fit_approaches_the_batch_fit_across_save_and_load(loss, batch_size, tmp_path):
    rng = np.random.default_rng(4)
    X_stream = make_features(rng, 600 if batch_size == 1 else 10_000, 4) * [1e-3, 1, 50, 1e4] + 7
    X_stream[:batch_size, 0] = 7  # constant in the first batch only
    y, model = make_target(rng, X_stream, loss), make_estimator(loss, alpha=1e-3, solver="sgd")
    options = {"classes": np.unique(y)} if y.dtype.kind == "i" else {}
    for start in range(0, len(y), batch_size):
        model.partial_fit(
            X_stream[start : start + batch_size], y[start : start + batch_size], **options
        )
        if start == 200:
            model.save(tmp_path / "m.json")
            model = lineal.load(tmp_path / "m.json")
    optimal_loss = compute_mean_loss(
        make_estimator(loss, alpha=1e-3).fit(X_stream, y), X_stream, y, loss
    )
    assert (
        compute_mean_loss(model, X_stream, y, loss)
        <= (1.1 if batch_size == 1 else 1.02) * optimal_loss
    )


def test_partial_fit_exists_only_for_sgd_at_a_given_alpha():
    assert not hasattr(lineal.LinearRegressor(solver="sgd"), "partial_fit")
    assert not hasattr(lineal.LinearClassifier(alpha=1.0), "partial_fit")
    assert hasattr(lineal.LinearClassifier(alpha=1, solver=SGD(batch_size=8)), "partial_fit")
