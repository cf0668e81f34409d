"""Summaries of designs with their own constant, and of covariances that are rounding error."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import lineal
from lineal import LinearClassifier, LinearRegressor

rng = np.random.default_rng(0)
ROW_COUNT = 240
X = rng.normal(size=(ROW_COUNT, 2)) @ [[1, 0.6], [0, 1]] + [5, -3]
GROUPS = np.arange(ROW_COUNT) % 12
SITES = pd.DataFrame({"site": pd.Categorical(GROUPS)})
WEIGHT, OFFSET = rng.uniform(1, 3, ROW_COUNT), rng.normal(size=ROW_COUNT) / 5
TARGETS = {
    "squared": 20 + X[:, 0] + rng.normal(size=ROW_COUNT),
    "poisson": rng.poisson(np.exp(X[:, 0] / 3)),
    "gamma": rng.gamma(3, np.exp(X[:, 0] / 3)),
    "logistic": rng.random(ROW_COUNT) < 0.3,
    "softmax": rng.integers(3, size=ROW_COUNT),
}
CONSTANTS = {
    "column": np.full((ROW_COUNT, 1), 7.0),
    "one-hot": np.eye(3)[GROUPS % 3],
    "proportions": rng.dirichlet(np.ones(3), ROW_COUNT),
    "aliased": np.c_[np.ones(ROW_COUNT), np.eye(3)[GROUPS % 3]],
}


def make_estimator(loss, **params):
    if loss in ("logistic", "softmax"):
        return LinearClassifier(alpha=0, **params)
    return LinearRegressor(loss, alpha=0, **params)


@pytest.mark.parametrize("constant", CONSTANTS)
@pytest.mark.parametrize("loss", TARGETS)
def test_a_spanned_constant_gives_the_measures_of_an_intercept(loss, constant):
    design, y = np.c_[X, CONSTANTS[constant]], TARGETS[loss]
    params = {"sample_weight": WEIGHT} | ({"offset": OFFSET} if loss == "poisson" else {})
    actual = make_estimator(loss, fit_intercept=False).fit(design, y, **params).summary()
    expected = make_estimator(loss).fit(design, y, **params).summary()
    for name in expected.measures[0].keys() - {"band_width"}:
        assert actual.measures[0][name] == pytest.approx(expected.measures[0][name]), name
    assert_allclose(actual.vif[..., 1:3], expected.vif[..., 1:3], rtol=1e-6)


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constant", ["column", "one-hot", None])
def test_r2_matches_statsmodels_after_loading(constant, convert_matrix, tmp_path):
    design = np.c_[X, CONSTANTS[constant]] if constant else X + np.array([1e6, 0])
    model = make_estimator("squared", fit_intercept=False)
    model.fit(convert_matrix(design), TARGETS["squared"]).save(tmp_path / "model.json")
    summary = lineal.load(tmp_path / "model.json").summary()
    expected = sm.OLS(TARGETS["squared"], design).fit()
    assert summary.measures[0]["r2"] == pytest.approx(expected.rsquared)
    assert summary.measures[0]["adjusted_r2"] == pytest.approx(expected.rsquared_adj)
    for j, column in enumerate(design.T if constant else ()):
        r2 = sm.OLS(column, np.delete(design, j, axis=1)).fit().rsquared
        assert_allclose(summary.vif[j + 1], 1 / (1 - r2) if np.ptp(column) else np.nan)


def test_a_spanned_constant_is_found_in_partitioned_data():
    array = pytest.importorskip("dask.array")
    design, y = np.c_[X, CONSTANTS["one-hot"]], TARGETS["squared"]
    model = make_estimator("squared", fit_intercept=False)
    model.fit(array.from_array(design, (100, -1)), array.from_array(y, 100))
    assert model.summary().measures[0]["r2"] == pytest.approx(sm.OLS(y, design).fit().rsquared)


@pytest.mark.parametrize(("loss", "shift"), [*((loss, 0) for loss in TARGETS), ("squared", 1e11)])
def test_a_coefficient_for_each_cluster_gives_no_tests(loss, shift):
    summary = make_estimator(loss).fit(SITES, TARGETS[loss] + shift, groups=GROUPS).summary()
    assert np.isnan([summary.std_err, summary.p_value, summary.lower]).all()
    assert np.isnan([test.p_value for test in summary.joint_tests]).tolist() == [True]
    assert sum("cancel within each group" in note for note in summary.notes) == 2


def test_only_the_degenerate_cluster_tests_are_omitted():
    x = X[:, 0] - pd.Series(X[:, 0]).groupby(GROUPS).transform("mean")
    y = TARGETS["squared"]
    summary = make_estimator("squared").fit(SITES.assign(x=x), y, groups=GROUPS).summary()
    expected = sm.OLS(y, np.c_[np.eye(12)[GROUPS], x]).fit("pinv", "cluster", {"groups": GROUPS})
    assert np.isnan(summary.p_value[:-1]).all()
    assert summary.std_err[-1] == pytest.approx(expected.bse[-1])


def test_a_joint_test_needs_more_groups_than_coefficients():
    groups = np.arange(ROW_COUNT) // 48
    summary = make_estimator("squared").fit(SITES, TARGETS["squared"], groups=groups).summary()
    assert np.isfinite(summary.p_value).all() and np.isnan(summary.joint_tests[0].p_value)
    assert any(note.startswith("No joint test of 'site'") for note in summary.notes)


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_levels_without_residuals_have_no_robust_test(cov):
    y = np.where(GROUPS < 2, 0.1 * GROUPS + 0.3, TARGETS["squared"])
    summary = make_estimator("squared").fit(SITES, y).summary(cov=cov)
    assert summary.names[np.isnan(summary.p_value)].tolist() == ["(intercept)", "site = 1"]
    assert np.isnan(summary.joint_tests[0].p_value)
    assert any("'site = 1'" in note and "rounding error" in note for note in summary.notes)


def test_a_small_variance_is_not_rounding_error():
    y = np.where(GROUPS == 0, 1e-4, 1) * rng.normal(size=ROW_COUNT)
    summary = make_estimator("squared").fit(SITES, y).summary(cov="HC0")
    assert summary.std_err[0] == pytest.approx(y[GROUPS == 0].std() / np.sqrt(20), rel=1e-5)


@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_an_exact_fit_has_no_tests(loss, cov):
    score = 0.3 * X[:, 0] + 0.7
    model = make_estimator(loss).fit(X, np.exp(score) if loss == "gamma" else score, groups=GROUPS)
    summary = model.summary(cov=cov)
    assert np.isnan(summary.p_value).all() and "The fit is exact" in summary.notes[0]


def test_an_ordered_category_keeps_its_order():
    levels = ["low", "medium", "high", "extreme"]
    grade = pd.Categorical.from_codes(np.minimum(GROUPS % 6, 3), levels, ordered=True)
    summary = make_estimator("squared").fit(pd.DataFrame({"grade": grade}), X[:, 0]).summary()
    assert summary.reference_levels == {"grade": "low"}
    assert summary.names[1:].tolist() == [f"grade = {level}" for level in levels[1:]]
