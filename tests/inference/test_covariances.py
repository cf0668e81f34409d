"""Two-way clusters, Newey-West and the kernel covariance of quantile regression."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.regression.quantile_regression import hall_sheather

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.losses import Quantile

RNG = np.random.default_rng(0)
GROUPS = np.c_[RNG.integers(30, size=400), RNG.integers(12, size=400)]
X = RNG.normal(size=(400, 2)) + RNG.normal(size=(30, 2))[GROUPS[:, 0]] + [0, 100]
Y = X[:, 0] / 2 + RNG.normal(size=(30, 2))[GROUPS, [0, 1]].sum(axis=1) + RNG.normal(size=400)
A, WEIGHT = sm.add_constant(X), RNG.uniform(0.5, 2, 400)
COLUMNS = {"firm": [f"f{x}" for x in GROUPS[:, 0]], "year": GROUPS[:, 1]}
TWO_WAY = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}


@pytest.mark.parametrize(
    "groups", [GROUPS, GROUPS.tolist(), pd.DataFrame(COLUMNS), pl.DataFrame(COLUMNS)]
)
def test_two_way_clusters_match_statsmodels(groups, tmp_path):
    LinearRegressor(alpha=0).fit(X, Y, WEIGHT, groups=groups).save(tmp_path / "model.json")
    summary, expected = lineal.load(tmp_path / "model.json").summary(), sm.WLS(Y, A, WEIGHT)
    expected = expected.fit(**TWO_WAY, use_t=True)
    assert_allclose(summary.covariance, expected.cov_params())
    assert_allclose(summary.p_value, expected.pvalues)
    assert "Two-way clusters, of 30 and 12 groups." in summary.notes


def test_two_way_clusters_of_a_classifier_match_statsmodels():
    summary = LinearClassifier(alpha=0).fit(X, Y > 0, groups=GROUPS).summary()
    assert_allclose(summary.std_err, sm.Logit(Y > 0, A).fit(disp=0, **TWO_WAY).bse, rtol=1e-6)


def test_partitions_give_the_same_two_way_errors():
    model = LinearRegressor(alpha=0)
    expected = model.fit(X, Y, groups=GROUPS).summary().std_err
    model.fit(da.from_array(X, chunks=(150, 2)), Y, groups=GROUPS)
    assert_allclose(model.summary().std_err, expected, rtol=1e-9)


def test_folds_use_the_first_group_column():
    alphas = [LinearRegressor().fit(X, Y, groups=x).alpha_ for x in (GROUPS, GROUPS[:, 0])]
    assert alphas[0] == alphas[1]
    with pytest.raises(ValueError, match="two for two-way"):
        LinearRegressor().fit(X, Y, groups=np.c_[GROUPS, GROUPS])


@pytest.mark.parametrize("lags", [0, 6])
def test_newey_west_matches_statsmodels(lags):
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}}
    model = LinearRegressor(alpha=0).fit(X, Y, WEIGHT)
    summary = model.summary("HAC", lags=lags, data=(X, Y, WEIGHT))
    assert_allclose(summary.covariance, sm.WLS(Y, A, WEIGHT).fit(**options).cov_params())
    summary = LinearClassifier(alpha=0).fit(X, Y > 0).summary("HAC", lags=lags, data=(X, Y > 0))
    assert_allclose(summary.std_err, sm.Logit(Y > 0, A).fit(disp=0, **options).bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs the training rows"),
        ({"data": X}, "Pass y"),
        ({"data": (X[1:], Y[1:])}, "not the 400 rows"),
        ({"data": (X, Y[::-1])}, "not the 400 rows"),
        ({"data": (X, Y), "lags": -1}, "lags must be"),
        ({"data": (X, Y), "cov": "HC1"}, "apply only"),
    ],
)
def test_invalid_newey_west_arguments_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearRegressor(alpha=0).fit(X, Y).summary(**{"cov": "HAC"} | arguments)


@pytest.mark.parametrize(("loss", "quantile"), [("absolute", 0.5), (Quantile(0.8), 0.8)])
def test_quantile_regression_has_powell_errors(loss, quantile, tmp_path):
    LinearRegressor(loss, alpha=0).fit(X, Y).save(tmp_path / "model.json")
    summary = lineal.load(tmp_path / "model.json").summary()
    residuals, width = Y - A @ summary.estimate, hall_sheather(400, quantile)
    iqr_std = np.ptp(np.quantile(residuals, [0.25, 0.75], method="averaged_inverted_cdf")) / 1.34
    bandwidth = np.ptp(norm.ppf([quantile - width, quantile + width])) * min(
        residuals.std(), iqr_std
    )
    bread = np.linalg.inv(A.T * norm.pdf(residuals, scale=bandwidth) @ A)
    expected = quantile * (1 - quantile) * bread @ A.T @ A @ bread
    assert_allclose(summary.covariance, expected, rtol=1e-6)
    peer = sm.QuantReg(Y, A).fit(quantile)
    assert_allclose(summary.measures[0]["pseudo_r2"], peer.prsquared, rtol=1e-3)


def test_quantile_errors_approach_those_of_statsmodels():
    """statsmodels estimates one density for all rows, so the two agree only asymptotically."""
    x, noise = np.random.default_rng(1).normal(size=(2, 10_000, 1))
    summary = LinearRegressor(Quantile(0.7), alpha=0).fit(x, (x + noise)[:, 0]).summary()
    expected = sm.QuantReg(x + noise, sm.add_constant(x)).fit(0.7).bse
    assert_allclose(summary.std_err, expected, rtol=0.1)


def test_quantile_regression_of_tied_targets_has_no_errors():
    summary = LinearRegressor("absolute", alpha=0).fit(X, (Y > 2.5) * 1.0).summary()
    assert summary.cov is None
    assert "Half the residuals are equal" in summary.notes[0]
