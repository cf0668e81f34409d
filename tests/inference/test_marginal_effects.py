import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from lineal import DataWarning, LinearClassifier, LinearRegressor

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(300, 2)), columns=["a", "b"]).assign(
    size=RNG.lognormal(0, 2, 300),
    zone=RNG.choice(list("pqr"), 300),
    dose=RNG.choice([1, 2, 5], 300),
    firm=np.arange(300) % 30,
    y=lambda frame: frame["a"] + RNG.normal(size=300),
    count=lambda frame: RNG.poisson(np.exp(frame["a"] / 2)),
    grade=lambda frame: np.digitize(frame["y"], [-1, 0.5]),
)
X = FRAME[["a", "b"]].to_numpy()


@pytest.mark.parametrize(
    ("estimator", "peer", "y"),
    [
        (LinearClassifier(alpha=0), sm.Logit, FRAME["y"] > 0),
        (LinearClassifier("probit", alpha=0), sm.Probit, FRAME["y"] > 0),
        (LinearClassifier(alpha=0), sm.MNLogit, FRAME["grade"]),
        (LinearRegressor("poisson", alpha=0), sm.Poisson, FRAME["count"]),
    ],
)
@pytest.mark.parametrize("rows", [X, FRAME[["a", "b"]]], ids=["array", "frame"])
def test_slopes_match_statsmodels(estimator, peer, y, rows):
    actual = estimator.fit(rows, y).compute_marginal_effects(rows)
    fit = peer(y.to_numpy(), sm.add_constant(X)).fit(disp=0)
    if peer is sm.Probit:  # R's glm uses the expected information
        family = sm.families.Binomial(sm.families.links.Probit())
        fit = sm.GLM(y.to_numpy(), sm.add_constant(X), family).fit(tol=1e-12)
    expected = fit.get_margeff()
    assert_allclose(actual["estimate"], expected.margeff.T.ravel(), rtol=1e-5)
    assert_allclose(actual["std_err"], expected.margeff_se.T.ravel(), rtol=1e-5)


def test_effects_go_through_every_term():
    formula = "y ~ a * zone + I(a**2) + log(size) + C(dose) + I(b > 0) + b"
    model = LinearRegressor(alpha=0, formula=formula).fit(FRAME)
    effects = {row[0]: row[1:] for row in model.compute_marginal_effects(FRAME, cov="HC1").rows()}
    fit = smf.ols(formula.replace("log", "np.log"), FRAME).fit(cov_type="HC1", use_t=True)
    shares, mean = FRAME["zone"].value_counts(normalize=True), FRAME["a"].mean()
    contrasts = {
        "a": {"a": 1, "I(a ** 2)": 2 * mean} | {f"a:zone[T.{x}]": shares[x] for x in "qr"},
        "b": {"b": 1},
        "size": {"np.log(size)": (1 / FRAME["size"]).mean()},
        **{f"zone = {x}": {f"zone[T.{x}]": 1, f"a:zone[T.{x}]": mean} for x in "qr"},
        **{f"dose = {x}": {f"C(dose)[T.{x}]": 1} for x in (2, 5)},
    }
    assert effects.keys() == contrasts.keys()
    for name, contrast in contrasts.items():
        test = fit.t_test(pd.Series(contrast).reindex(fit.params.index, fill_value=0).to_numpy())
        expected = np.hstack([test.effect, test.sd[0], test.pvalue, test.conf_int()[0]])
        assert_allclose(effects[name], expected, rtol=1e-4, atol=1e-12, err_msg=name)


def test_ordinal_effects_match_the_delta_method():
    summary = (model := LinearClassifier("ordinal", alpha=0).fit(X, FRAME["grade"])).summary()

    def compute_effects(params):
        densities = sm.families.links.Logit().inverse_deriv(params[:2] - (X @ params[2:])[:, None])
        return np.outer(-np.diff(np.r_[0, densities.mean(axis=0), 0]), params[2:]).ravel()

    jacobian = sm.tools.numdiff.approx_fprime(summary.estimate, compute_effects, centered=True)
    actual = model.compute_marginal_effects(X)
    assert_allclose(actual["estimate"], compute_effects(summary.estimate), rtol=1e-6)
    variances = np.diag(jacobian @ summary.covariance @ jacobian.T)
    assert_allclose(actual["std_err"], np.sqrt(variances), rtol=1e-5)
    assert_allclose(np.sqrt(summary.covariance.diagonal()), summary.std_err)
    assert summary.overall_tests[0].df == 2


def test_linear_effects_are_the_coefficients():
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME.index < 9), flag=FRAME["b"] > 0)
    formula = "y ~ a + flag + cut(size, 3) + C(zone, reference='q') + C(dose, reference=5) | firm"
    with pytest.warns(DataWarning):
        model = LinearRegressor(alpha=0, formula=formula).fit(frame)
    expected = model.summary().to_frame().filter(pl.col("term") != "a is missing").sort("estimate")
    actual = model.compute_marginal_effects(frame).sort("estimate")
    assert_allclose(actual["estimate", "std_err"], expected["estimate", "std_err"], rtol=1e-7)


def test_columns_without_an_estimable_slope():
    frame = FRAME.assign(copy=2 * FRAME["a"])
    model = LinearRegressor(alpha=0, formula="y ~ a + copy + I(b > 0) + size").fit(frame)
    with pytest.warns(DataWarning, match="No marginal effect for 'b'"):
        effects = model.compute_marginal_effects(frame)
    assert effects.drop_nulls()["term"].to_list() == ["size"]


def test_infinite_slope_is_left_out():
    model = LinearRegressor(alpha=0, formula="y ~ sqrt(count) + I(firm**2)").fit(FRAME)
    with pytest.warns(DataWarning, match="No marginal effect for 'count':"):
        assert model.compute_marginal_effects(FRAME)["term"].to_list() == ["firm"]


def test_penalized_fit_has_weighted_estimates_only():
    model = LinearRegressor("poisson", alpha=0.1).fit(X, FRAME["count"], offset=X[:, 1])
    effects = model.compute_marginal_effects(X, FRAME["dose"], offset=X[:, 1])
    mean = np.average(model.predict(X, offset=X[:, 1]), weights=FRAME["dose"])
    assert_allclose(effects["estimate"], mean * model.coef_)
    assert effects["std_err"].is_null().all()
