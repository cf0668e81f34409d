"""Least squares against certified values, fractions and the pseudo-inverse."""

import json

import numpy as np
import pytest
from helpers.reference import (
    MATRIX_CONVERTERS,
    SHARED_DIRECTORY,
    make_features,
    requires_shared_data,
)
from numpy.testing import assert_allclose

import lineal

SOLVERS = ["auto", "cholesky", "qr", "svd", "cg", "lsmr"]
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]


@requires_shared_data
@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS[::2])
@pytest.mark.parametrize("name", NIST + [f"Wampler{i}" for i in range(1, 6)])
def test_nist_problems_come_within_a_digit_of_the_limit(name, convert_matrix):
    certified = json.loads((SHARED_DIRECTORY / "data/nist/certified.json").read_text())[name]
    table = np.loadtxt(SHARED_DIRECTORY / f"data/nist/{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    X = X if name == "Longley" else X ** np.arange(1, certified["degree"] + 1)
    model = lineal.LinearRegressor(alpha=0, fit_intercept=certified["intercept"]).fit(
        convert_matrix(X), y
    )
    actual = np.r_[model.intercept_, model.coef_] if certified["intercept"] else model.coef_
    assert_allclose(
        actual, np.array(certified["coef"], float), rtol=10 ** (1 - certified["float64_digits"])
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_three_targets_on_three_rows_match_the_fractions(solver):
    X, Y = np.array([[1, 0], [0, 1], [1, 1]]), np.array([[1, 1, 0], [0, 1, 1], [2, 3, 1]])
    model = lineal.LinearRegressor(alpha=0, fit_intercept=False, solver=solver).fit(X, Y)
    assert_allclose(model.coef_, np.array([[4, 1], [4, 4], [0, 3]]) / 3, atol=1e-13)
    predicted = model.predict(np.random.default_rng(0).normal(size=(9, 2)))
    assert_allclose(predicted @ [1, -1, 1], 0, atol=1e-12)  # the normal of the responses' span


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(12, 30), (60, 6)])
def test_rank_deficient_fit_returns_the_minimum_norm_solution(
    shape, intercept, standardize, solver
):
    rng = np.random.default_rng(1)
    X = (1 + make_features(rng, *shape)) * np.geomspace(0.3, 10, shape[1])
    X[:, 3], X[:, 5], y = 3 * X[:, 0], X[:, 1] - X[:, 2], rng.normal(size=shape[0])
    scale = X.std(axis=0) if standardize else 1.0
    A = (X - intercept * X.mean(axis=0)) / scale
    expected = np.linalg.pinv(A, rcond=1e-12) @ y / scale
    for convert_matrix in MATRIX_CONVERTERS[::2]:
        options = {"fit_intercept": intercept, "standardize": standardize, "solver": solver}
        model = lineal.LinearRegressor(alpha=0, **options).fit(convert_matrix(X), y)
        assert_allclose(model.coef_, expected, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_duplicate_is_distinguished_from_near_duplicate_at_any_scale(scale):
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(2, 80))
    model = lineal.LinearRegressor(alpha=0).fit(np.c_[x, (1.8 * x + 32) * scale], 2 * x)
    assert_allclose(model.coef_ * [1, 1.8 * scale], [1, 1], rtol=1e-9)
    X = np.c_[x, (x + 1e-10 * noise) * scale]
    assert_allclose(lineal.LinearRegressor(alpha=0).fit(X, noise).predict(X), noise, atol=1e-4)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS[::2])
def test_wide_ridge_matches_the_normal_equations_at_any_scale(convert_matrix, standardize):
    rng = np.random.default_rng(3)
    Z, y, scales = make_features(rng, 30, 70, 0.4), rng.normal(size=30), np.r_[1e8, np.ones(69)]
    model = lineal.LinearRegressor(alpha=0.1, standardize=standardize).fit(
        convert_matrix(Z * scales), y
    )
    C, ridge = Z - Z.mean(axis=0), Z.var(axis=0) if standardize else scales**-2
    expected = np.linalg.solve(C.T @ C / 30 + 0.1 * np.diag(ridge), C.T @ y / 30)
    assert_allclose(model.coef_ * scales, expected, atol=1e-7)


def test_large_target_shift_loses_no_precision():
    rng = np.random.default_rng(4)
    X, y = make_features(rng, 90, 4), rng.integers(0, 9, 90).astype(float)
    for options in ({"alpha": 0}, {"penalty": "l1", "alpha": 0.01}, {}):
        centered, shifted = (
            lineal.LinearRegressor(**options).fit(X, y + shift) for shift in (0, 1e13)
        )
        assert_allclose(shifted.coef_, centered.coef_, atol=1e-10)
