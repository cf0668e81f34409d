"""A polynomial is fitted on standardized products, and reported in the columns' own units."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import lineal
from lineal.model import largest_contributions
from lineal.tables import Polynomial

RNG = np.random.default_rng(0)
A, B, IS_WEST = RNG.normal(20, 3, 200), RNG.normal(-4, 0.5, 200), RNG.random(200) < 0.3
FRAME = pl.DataFrame({"a": A, "b": B, "zone": np.where(IS_WEST, "west", "east")})
RAW = np.c_[A, B, IS_WEST, A**2, A * B, A * IS_WEST, B**2, B * IS_WEST]
Y = (A - 20) * (B + 4) + 0.1 * (A - 20) ** 2 + IS_WEST * B + RNG.normal(size=200)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_summary_equals_least_squares_on_raw_powers(cov, tmp_path):
    model = lineal.LinearRegressor(alpha=0, expand="polynomial").fit(FRAME, Y)
    model.save(tmp_path / "model.json")
    summary = lineal.load(tmp_path / "model.json").summary(cov=cov)
    expected = sm.OLS(Y, sm.add_constant(RAW)).fit(cov_type=cov.replace("classical", "nonrobust"))
    assert_allclose(model.model_.features(FRAME), RAW)
    assert_allclose(summary.estimate, expected.params, rtol=1e-8)
    assert_allclose(summary.std_err, expected.bse, rtol=1e-5)
    assert_allclose(summary.effect[1:], expected.params[1:] * RAW.std(axis=0), rtol=1e-8)


@pytest.mark.parametrize(
    "params", [{"alpha": 0}, {"alpha": 0, "fit_intercept": False}, {"firth": True}], ids=str
)
def test_classifier_equals_the_fit_on_raw_powers(params):
    X, y = np.c_[A - 17], np.random.default_rng(1).random(200) < 1 / (1 + np.exp(-Y / 3))
    actual = lineal.LinearClassifier(expand="polynomial", **params).fit(X, y).summary()
    expected = lineal.LinearClassifier(**params).fit(np.c_[X, X**2], y).summary()
    for name in ("estimate", "std_err", "lower", "p_value"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-4)


def test_penalty_applies_to_standardized_products():
    X, weight = np.c_[A, B], np.arange(200) % 3 + 1.0
    mean = np.average(X, axis=0, weights=weight)
    a, b = (X - mean).T
    centered = np.c_[X, a * a, a * b, b * b]
    expected = lineal.LinearRegressor(alpha=0.5).fit(centered, Y, weight).predict(centered)
    model = lineal.LinearRegressor(alpha=0.5, expand="polynomial").fit(X, Y, weight)
    raw = np.c_[X, A**2, A * B, B**2]
    assert_allclose(raw @ model.coef_ + model.intercept_, expected, atol=1e-8)
    path = lineal.path(model, X, Y, sample_weight=weight, alphas=[0.5])
    assert_allclose(path.coef[0], model.coef_, rtol=1e-6)


def test_column_far_from_zero_keeps_a_center_and_its_accuracy():
    t = np.linspace(-1, 1, 101)
    X, y = pl.DataFrame({"t": 1e6 + 10 * t}), 1 + t - 2 * t**2 + 3 * t**3
    model = lineal.LinearRegressor(alpha=0, expand=Polynomial(3)).fit(X, y)
    assert model.model_.feature_names == ["t", "(t - 1000000)^2", "(t - 1000000)^3"]
    assert_allclose(model.coef_, [0.1, -2e-2, 3e-3], rtol=1e-8)
    assert_allclose(model.predict(X), y, atol=1e-9)


def test_partial_fit_reports_the_coefficients_of_its_named_features():
    model = lineal.LinearRegressor(solver="sgd", alpha=0.0, expand="polynomial")
    for _ in range(100):
        model.partial_fit(FRAME[["a"]], (A - 20) ** 2)
    assert model.model_.feature_names == ["a", f"(a - {A.mean():.3g})^2"]
    assert_allclose(model.coef_[1], 1, atol=0.02)


@pytest.mark.parametrize("method", ["features", "encode"])
def test_explanations_use_centered_products(method):
    X, a, b = FRAME["a", "b"], A - A.mean(), B - B.mean()
    model = lineal.LinearRegressor(alpha=0, expand="polynomial").fit(X, a + 5 * a * b).model_
    names, which, amount = largest_contributions(model, getattr(model, method)(X), model.scores(X))
    assert names == ["a", "b", "a × b"]
    by_name = np.take_along_axis(amount, which.argsort(axis=1), axis=1)
    assert_allclose(by_name, np.c_[a, 0 * a, 5 * (a * b - np.mean(a * b))], atol=1e-8)


def test_coefficient_that_depends_on_an_aliased_product_is_aliased():
    """The column c is (a - mean)², so the raw coefficients of a, c and a² are not identified."""
    X = FRAME["a", "b"].with_columns(c=(A - A.mean()) ** 2)
    summary = lineal.LinearRegressor(alpha=0, expand="polynomial").fit(X, Y).summary()
    assert summary.aliased == ["a", "c", "a^2"]
