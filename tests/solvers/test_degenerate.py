"""Singular Hessians of the Huber loss, and coefficients that float64 cannot represent."""

import warnings

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

import lineal


@pytest.mark.parametrize("seed", [0, 1, 5])
@pytest.mark.parametrize(("row_count", "level_count"), [(60, 6), (500, 30)])
@pytest.mark.parametrize(("nonzero_share", "weight_sigma"), [(0.2, 0), (1, 4), (0.2, 4)])
def test_unpenalized_huber_reaches_a_dual_bound(
    seed, row_count, level_count, nonzero_share, weight_sigma
):
    rng = np.random.default_rng(seed)
    x, frequency = rng.normal(size=row_count), np.arange(1, level_count + 1) ** -1.5
    level = rng.choice(level_count, row_count, p=frequency / frequency.sum())
    X = np.c_[x, level[:, None] == np.unique(level)[1:]]
    y = rng.lognormal(5 + x, 1) * (rng.random(row_count) < nonzero_share)
    weight = rng.lognormal(0, weight_sigma, row_count)
    model = lineal.LinearRegressor("huber", alpha=0).fit(X, y, weight)

    # Any u in [-1, 1] with X'(weight * u) = 0 gives a lower bound. The linear program finds the
    # best one for the dual objective linearized at the fit's own dual variables.
    delta, residual = model.loss_.delta, y - model.predict(X)
    fitted_dual = np.clip(residual / delta, -1, 1)
    objective = weight @ (fitted_dual * (residual - delta * fitted_dual / 2))
    constraints = np.c_[np.ones(row_count), X].T
    radius = 1e-4 * np.sqrt(objective / weight.sum() / delta)  # of the linearization
    bounds = np.clip(fitted_dual[:, None] + [-radius, radius], -1, 1)
    cost, zeros = delta * fitted_dual - residual, np.zeros(len(constraints))
    dual = linprog(cost, A_eq=constraints, b_eq=zeros, bounds=bounds * weight[:, None]).x / weight
    assert objective - weight @ (dual * (residual - delta * dual / 2)) <= 1e-6 * objective


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
@pytest.mark.parametrize(
    ("noise", "should_warn"), [(0, False), (1e-6, True), (1e-5, True), (1, False)]
)
def test_fit_warns_only_if_rounding_exceeds_tol(loss, noise, should_warn):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    X, y = np.c_[1.7e9 + x, x + noise * z], rng.poisson(np.exp((x + z) / 2))
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", ConvergenceWarning)
        lineal.LinearRegressor(loss, alpha=0).fit(X, y)
    assert any("float64" in str(record.message) for record in records) == should_warn


@pytest.mark.filterwarnings("error")
def test_exact_fit_on_timestamps_does_not_warn():
    seconds = np.arange(100.0)
    lineal.LinearRegressor(alpha=0).fit(1.7e9 + seconds[:, None], 3 * seconds)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_weak_penalty_on_wide_data_satisfies_kkt_conditions(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 100)) + rng.normal(size=(30, 1))
    y, penalty = rng.poisson(np.exp(X[:, 0] / 2)), lineal.penalties.ElasticNet(l1_ratio=l1_ratio)
    model = lineal.LinearRegressor("poisson", penalty=penalty, alpha=1e-6, standardize=False)
    coef = model.fit(X, y).coef_
    gradient = X.T @ (model.predict(X) - y) / 30 / 1e-6 + (1 - l1_ratio) * coef
    assert gradient[coef != 0] == pytest.approx(-l1_ratio * np.sign(coef[coef != 0]), rel=1e-4)
    assert np.abs(gradient[coef == 0]).max() <= l1_ratio + 1e-4
