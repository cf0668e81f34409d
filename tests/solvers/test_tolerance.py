"""`tol` bounds the relative distance from the optimum, also if a subsample is unrepresentative."""

import numpy as np
import pytest
from helpers.reference import (
    MATRIX_CONVERTERS,
    compute_ridge_objective,
    compute_ridge_optimum,
    make_estimator,
    make_features,
    make_target,
)
from sklearn.exceptions import ConvergenceWarning

import lineal

SCENARIOS = [
    "gaussian",
    "unscaled",
    "sorted",
    "rare class",
    "rare level",
    "collinear",
    "heavy tails",
]


def make_scenario(scenario, loss, n_rows, n_features):
    rng = np.random.default_rng(SCENARIOS.index(scenario))
    X = make_features(rng, n_rows, n_features)
    if scenario == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
        X[:, 6:9] = X[:, [5]] + 1e-3 * X[:, 6:9]
    y = make_target(
        rng, X - X[:, [0]] * (np.arange(n_features) == 1) * (scenario == "collinear"), loss
    )
    if scenario == "unscaled":
        X = (X + rng.normal(size=n_features) * 50) * np.geomspace(1e-4, 1e6, n_features)
    elif scenario == "sorted":
        order = np.lexsort([X[:, 0], y])
        X, y = X[order], y[order]
    elif scenario == "rare class":
        y = np.where((y == y.max()) & (rng.random(n_rows) > 0.002 + 60 / n_rows), y.min(), y)
    elif scenario == "rare level":
        X[:, -5:] = 0
        for j in range(1, 6):
            rows = rng.choice(n_rows, 2 * j + 2)
            X[rows, -j], y[rows[1:]], y[rows[0]] = 1, y.max(), y.min()
    elif scenario == "heavy tails":
        X[:, 2:8] *= rng.standard_cauchy((n_rows, 6))
    return X, y


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "softmax"])
def test_tall_fits_are_within_tol(loss, scenario):
    X, y = make_scenario(scenario, loss, 70_000, 30)
    standardize = SCENARIOS.index(scenario) % 2 == 0
    scale = X.std(axis=0) if standardize else 1.0
    optimum = compute_ridge_optimum(X, y, loss, 1e-8, scale)
    for tol in (1e-4, 1e-6, 1e-9):
        model = make_estimator(loss, alpha=1e-8, tol=tol, standardize=standardize).fit(X, y)
        assert compute_ridge_objective(model, X, y, loss, 1e-8, scale) <= optimum * (1 + tol)
        assert model.convergence_.status == "converged" and model.convergence_.gap <= 1.01 * tol


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton_cg", "prox_newton"])
def test_each_solver_is_within_tol(solver, scenario):
    for loss, convert_matrix in zip(
        ["logistic", "softmax", "squared_hinge"], MATRIX_CONVERTERS, strict=False
    ):
        X, y = make_scenario(scenario, loss, 3000, 12)
        model = make_estimator(loss, alpha=1e-7, solver=solver, standardize=False).fit(
            convert_matrix(X), y
        )
        optimum = compute_ridge_optimum(X, y, loss, 1e-7, 1.0)
        assert compute_ridge_objective(model, X, y, loss, 1e-7, 1.0) <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("n_rows", [200, 110_000])
@pytest.mark.parametrize("outlier", [1e4, 1e8, 1e12])
def test_correctly_classified_outlier_does_not_change_a_ridge_fit(n_rows, outlier):
    rng = np.random.default_rng(3)
    X = make_features(rng, n_rows, 20 if n_rows > 200 else 2)
    y = make_target(rng, X, "logistic")
    without_outlier = lineal.LinearClassifier(alpha=1e-9, standardize=False).fit(X, y)
    X, y = np.vstack([X, outlier * np.eye(1, X.shape[1])]), np.append(y, 1)
    model = lineal.LinearClassifier(alpha=1e-9, standardize=False).fit(X, y)
    optimum = compute_ridge_objective(without_outlier, X, y, "logistic", 1e-9, 1.0)
    assert compute_ridge_objective(model, X, y, "logistic", 1e-9, 1.0) <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "poisson"])
@pytest.mark.parametrize("slope", [0.0, 0.5])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_perfect_fit_converges(loss, slope, penalty):
    X = make_features(np.random.default_rng(4), 50, 3)
    y = 0.1 + slope * X[:, 0]
    y = np.exp(y) if loss == "poisson" else y
    for alpha in (0, 1e-12, "auto"):
        model = make_estimator(loss, penalty=penalty, alpha=alpha).fit(X, y)
        np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


def test_reaching_max_iter_warns():
    X, y = make_scenario("gaussian", "logistic", 500, 10)
    for penalty in ("l2", "l1"):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            model = lineal.LinearClassifier(penalty=penalty, alpha=1e-4, max_iter=1).fit(X, y)
        assert model.convergence_.status == "max_iter"


def test_a_fit_that_misses_tol_raises():
    rng = np.random.default_rng(5)
    X = np.vander(rng.uniform(1, 2, 60), 14)[:, :-1]
    with pytest.raises(lineal.ConvergenceError, match="solver='auto'"):
        lineal.LinearRegressor(alpha=0, solver="cg", standardize=False).fit(X, rng.normal(size=60))


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("options", [{"alpha": 0}, {}, {"penalty": "l1"}])
@pytest.mark.parametrize("level", [0.1, 5.0, 1e6])
def test_a_log_link_fits_a_constant_target(loss, options, level):
    X = make_features(np.random.default_rng(0), 200, 4)
    model = make_estimator(loss, **options).fit(X, np.full(200, level))
    np.testing.assert_allclose(model.predict(X), level, rtol=1e-7)


@pytest.mark.parametrize("outlier", [1e7, 1e9, 1e12])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize(("penalty", "alpha"), [("l1", 0.01), ("l2(lower=-9)", 0)])
def test_correctly_classified_outlier_does_not_change_a_proximal_fit(outlier, loss, penalty, alpha):
    rng = np.random.default_rng(0)
    X = make_features(rng, 200, 2)
    y = make_target(rng, X, loss)
    X[0], y[0] = [1e3, 0], 1
    model = make_estimator(loss, penalty=penalty, alpha=alpha, standardize=False)
    expected = model.fit(X, y).coef_
    X[0, 0] = outlier
    np.testing.assert_allclose(model.fit(X, y).coef_, expected, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.8, 1.0, 1.5])
def test_intercept_with_zero_hessian_is_still_updated(alpha):
    """Under a penalty that selects no feature, each class's optimal intercept is -1."""
    X, y = np.random.default_rng(290).normal(size=(7, 3)), [2, 1, 2, 0, 1, 0, 2]
    model = make_estimator("hinge", penalty="group_lasso", alpha=alpha + 0.2).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), -1, atol=1e-5)
