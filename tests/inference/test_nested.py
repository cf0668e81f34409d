import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import chi2, zscore

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.inference import compare_nested_models

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["a", "b", "y"]).assign(
    town=RNG.choice(list("pqrs"), 200),
    dose=RNG.choice([1.0, 2.5, 4.0], 200),
    count=RNG.poisson(2, 200),
    firm=np.arange(200) % 40,
    region=lambda frame: np.where(frame["town"] < "r", "north", "south"),
)


def fit(formula, frame=FRAME, loss="squared", **arguments):
    return LinearRegressor(loss, alpha=0, formula=formula).fit(frame, **arguments)


def test_sequence_of_f_tests_matches_statsmodels(tmp_path):
    formulas = ["y ~ 1", "y ~ a", "y ~ a + town", "y ~ a * town + b"]
    expected = sm.stats.anova_lm(*(smf.ols(formula, FRAME).fit() for formula in formulas))
    models = list(map(fit, formulas))
    models[1].save(tmp_path / "model.json")
    models[1] = lineal.load(tmp_path / "model.json")
    actual = compare_nested_models(*models[::-1])
    assert actual["model"].to_list() == ["(4)", "(3)", "(2)", "(1)"]
    assert_allclose(actual["df", "statistic"].to_numpy()[1:], expected[["df_diff", "F"]][1:])
    assert_allclose(actual["p_value"][-1], expected["Pr(>F)"].iloc[-1])


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ("y ~ a", "y ~ bs(a, 5)"),
        ("y ~ dose", "y ~ C(dose)"),
        ("y ~ I(a + b)", "y ~ a + b"),
        ("y ~ town", "y ~ 0 + town + a"),
        ("y ~ 0 + a", "y ~ a"),
        ("y ~ a + town", "y ~ town / a"),
    ],
)
def test_recoded_models_are_nested(smaller, larger):
    expected = smf.ols(larger, FRAME).fit().compare_f_test(smf.ols(smaller, FRAME).fit())
    actual = compare_nested_models(fit(smaller), fit(larger))
    assert_allclose(actual["statistic", "p_value", "df"].row(1), expected)


def test_nesting_that_depends_on_the_rows_needs_them():
    models = fit("y ~ region"), fit("y ~ town")
    with pytest.raises(ValueError, match=r"not nested.*data="):
        compare_nested_models(*models)
    assert compare_nested_models(*models, data=FRAME)["df"][1] == 2


@pytest.mark.parametrize(
    "formulas", [("y ~ a | firm", "y ~ a + b | firm"), ("y ~ a", "y ~ a | firm")]
)
def test_absorbed_effects_count_as_coefficients(formulas):
    peers = [smf.ols(formula.replace("| firm", "+ C(firm)"), FRAME).fit() for formula in formulas]
    models = list(map(fit, formulas))
    actual = compare_nested_models(*models)["statistic", "p_value", "df"].row(1)
    assert_allclose(actual, peers[1].compare_f_test(peers[0]))
    summary = models[1].summary()
    assert_allclose(summary.test_hypothesis("a = 0").p_value, peers[1].pvalues["a"])
    assert_allclose(np.sqrt(summary.covariance.diagonal()), summary.std_err)


def test_likelihood_ratio_matches_statsmodels():
    X, labels = zscore(FRAME[["a", "b", "dose"]].to_numpy()), FRAME["town"].to_numpy()
    peers = [sm.MNLogit(labels, sm.add_constant(x)).fit(disp=0) for x in (X[:, 1:2], X)]
    models = [LinearClassifier(alpha=0).fit(x, labels) for x in (X[:, 1:2], X)]
    statistic = 2 * (peers[1].llf - peers[0].llf)
    actual = compare_nested_models(*models)["statistic", "p_value"].row(1)
    assert_allclose(actual, [statistic, chi2.sf(statistic, 6)], rtol=1e-6)


def test_clustered_fits_get_a_wald_test():
    models = [fit(formula, groups=FRAME["firm"]) for formula in ("y ~ a", "y ~ b + a + dose")]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME["firm"]}}
    expected = smf.ols("y ~ a + b + dose", FRAME).fit(**options).f_test("b = 0, dose = 0")
    actual = compare_nested_models(*models)["statistic", "p_value"].row(1)
    assert_allclose(actual, [expected.fvalue, expected.pvalue])


def test_standardized_arrays_are_compared_by_their_values():
    X, y = zscore(FRAME[["a", "b", "dose"]].to_numpy()), FRAME["y"].to_numpy() + 1e6
    smaller = LinearRegressor(alpha=0).fit(X[:, :1], y)
    larger = LinearRegressor(alpha=0).fit(da.from_array(X, chunks=(70, 3)), y)
    assert compare_nested_models(smaller, larger)["df"][1] == 2
    with pytest.raises(ValueError, match="not nested"):
        compare_nested_models(smaller, LinearRegressor(alpha=0).fit(X[:, 1:], y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frame": FRAME[1:]}, "different rows: 200 and 199"),
        ({"frame": FRAME.assign(count=FRAME["count"][::-1].to_numpy())}, "values of the target"),
        ({"frame": FRAME.assign(a=FRAME["a"] ** 3)}, "values of 'a' differ"),
        ({"sample_weight": FRAME["dose"]}, "values of the weights"),
        ({"formula": "count ~ a + b + offset(dose)"}, "values of the offset"),
        ({"formula": "count ~ b + dose"}, "not nested"),
        ({"formula": "count ~ 0 + a + b + dose"}, "not nested"),
        ({"formula": "count ~ a"}, "same model"),
        ({"loss": "poisson"}, "different losses"),
        ({"loss": "huber"}, "has no tests"),
        ({"groups": FRAME["firm"]}, "different covariance types"),
    ],
)
def test_incomparable_models_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare_nested_models(fit("count ~ a"), fit(**{"formula": "count ~ a + b"} | arguments))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rare_indicators_are_distinguished(dtype):
    X = np.c_[FRAME["a"], FRAME["b"], np.eye(200)[:, [3, 5]]].astype(dtype)
    smaller, larger, other = (
        LinearRegressor(alpha=0).fit(X[:, columns], FRAME["y"])
        for columns in ([0, 2], [1, 0, 2], [0, 1, 3])
    )
    assert compare_nested_models(smaller, larger)["df"][1] == 1
    with pytest.raises(ValueError, match="not nested"):
        compare_nested_models(smaller, other)


def test_different_loss_settings_absorbed_values_and_clusters_are_refused():
    losses = "negative_binomial(theta=2)", "negative_binomial(theta=20)"
    shuffled = FRAME.assign(firm=FRAME["firm"].sort_values().to_numpy())
    pairs = {
        "losses": (fit("count ~ a", loss=losses[0]), fit("count ~ a + b", loss=losses[1])),
        "'firm' differ": (fit("y ~ a | firm"), fit("y ~ a + b | firm", shuffled)),
        "clusters": (fit("y ~ a", groups=FRAME["firm"]), fit("y ~ a + b", groups=FRAME["town"])),
    }
    for message, models in pairs.items():
        with pytest.raises(ValueError, match=message):
            compare_nested_models(*models)
