"""A user's likelihood, written as one class, gets what the built-in ones get."""

import json
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import gammaln, xlogy
from scipy.stats import nbinom

import lineal
from lineal import LinearRegressor, SeparationError
from lineal.losses import Loss

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
MEAN = np.exp(1 + X @ [0.5, -0.3])
COUNTS, AMOUNTS = rng.negative_binomial(2, 2 / (2 + MEAN)), rng.gamma(3, MEAN / 3)
WEIGHTS = rng.integers(1, 4, len(X))


class NegativeBinomial(Loss):
    """With a size of 2."""

    link, is_likelihood = "log", True

    def value(self, y, score):
        return xlogy(y, y) - y * score - (y + 2) * np.log((y + 2) / (np.exp(score) + 2))

    def gradient(self, y, score):
        return 2 * (np.exp(score) - y) / (np.exp(score) + 2)

    def curvature(self, y, score):
        return 2 * (y + 2) * np.exp(score) / (np.exp(score) + 2) ** 2

    def compute_variance(self, mean):
        return mean + mean**2 / 2

    def compute_saturated_log_likelihood(self, y):
        return nbinom.logpmf(y, 2, 2 / (2 + y))


class CustomGamma(Loss):
    link, is_likelihood, target_domain, variance_power = "log", True, "positive", 2
    estimates_dispersion = has_log_likelihood = True

    def value(self, y, score):
        return y * np.exp(-score) - 1 + score - np.log(y)

    def gradient(self, y, score):
        return 1 - y * np.exp(-score)

    def curvature(self, y, score):
        return y * np.exp(-score)

    def compute_saturated_log_likelihood(self, y):
        return -np.log(y)

    def compute_mean_log_likelihood(self, mean_loss, mean_saturated, dispersion, mean_log_weight):
        shape = 1 / dispersion
        return shape * (np.log(shape) - mean_loss - 1) - gammaln(shape) + mean_saturated


def test_a_custom_likelihood_agrees_with_statsmodels():
    family = sm.families.NegativeBinomial(alpha=0.5)
    expected = sm.GLM(COUNTS, sm.add_constant(X), family).fit(tol=1e-13, tol_criterion="params")
    model = LinearRegressor(NegativeBinomial(), alpha=0).fit(X, COUNTS)
    summary = model.summary()
    assert_allclose(summary.std_err, expected.bse, rtol=1e-7)
    actual = [summary.measures[0][name] for name in ("deviance", "null_deviance", "aic")]
    assert_allclose(actual, [expected.deviance, expected.null_deviance, expected.aic], rtol=1e-7)
    leverage = expected.get_hat_matrix_diag(observed=False)
    assert_allclose(model.influence(X, COUNTS).leverage, leverage, rtol=1e-7)


@pytest.mark.parametrize("weights", [None, "counts"])
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_a_loaded_custom_likelihood_matches_its_builtin_equivalent(tmp_path, cov, weights):
    LinearRegressor(CustomGamma(), alpha=0).fit(X, AMOUNTS, WEIGHTS).save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    builtin = LinearRegressor("gamma", alpha=0).fit(X, AMOUNTS, WEIGHTS)
    actual, expected = loaded.summary(cov, weights), builtin.summary(cov, weights)
    assert_allclose(actual.lower, expected.lower, rtol=1e-7)
    assert actual.measures[0] == pytest.approx(expected.measures[0], rel=1e-7)
    bounds = [model.predict_interval(X, "confidence", cov=cov) for model in (loaded, builtin)]
    assert_allclose(*bounds, rtol=1e-7)


def test_the_command_shows_the_summary_without_the_class(tmp_path):
    model = LinearRegressor(NegativeBinomial(), alpha=0).fit(X, COUNTS)
    model.save(tmp_path / "m.json")
    command = [sys.executable, "-m", "lineal", "show", tmp_path / "m.json", "--json"]
    output = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert output["measures"] == model.summary().measures
    assert "aic" in output["measures"][0]


def test_influence_after_loading_needs_the_class(tmp_path):
    model = LinearRegressor(NegativeBinomial(), alpha=0).fit(X, COUNTS)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    with pytest.raises(ValueError, match="set_params"):
        loaded.influence(X, COUNTS)
    loaded.set_params(loss=NegativeBinomial())
    assert_allclose(loaded.influence(X, COUNTS), model.influence(X, COUNTS))


def test_a_custom_likelihood_gets_the_separation_check():
    is_in_group = np.arange(len(X)) < 20
    with pytest.raises(SeparationError, match="'x2'"):
        LinearRegressor(NegativeBinomial(), alpha=0).fit(
            np.c_[X, is_in_group], COUNTS * ~is_in_group
        )
