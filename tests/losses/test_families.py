"""The binomial, negative binomial, probit and ordinal losses, against statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.losses import Ordinal, Probit
from lineal.matrix import Design
from lineal.objective import PenaltyArrays, Problem
from lineal.report import held_out

COEF = np.array([0.8, -0.5, 0.0])
FAMILIES = ["binomial", "negative_binomial", "probit", "ordinal"]
LEVELS = ["low", "medium", "high", "extreme"]


def make_rows(family, row_count=400, seed=0):
    """Return X, y and the sample weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    score, X = X @ COEF, X + 2
    if family == "binomial":
        trials = rng.integers(1, 20, row_count)
        return X, rng.binomial(trials, special.expit(score)) / trials, trials
    if family == "negative_binomial":
        return X, rng.negative_binomial(2, 2 / (2 + np.exp(1 + score))), None
    if family == "probit":
        return X, 1 * (score + rng.normal(size=row_count) > 0), None
    return X, np.digitize(score + rng.logistic(size=row_count), [-1, 0.3, 1.5]), None


def make_estimator(family, **params):
    return (LinearRegressor if "binomial" in family else LinearClassifier)(family, **params)


def test_binomial_matches_statsmodels():
    X, y, trials = make_rows("binomial")
    model = make_estimator("binomial", alpha=0).fit(X, y, trials)
    glm = sm.GLM(np.c_[y, 1 - y] * trials[:, None], sm.add_constant(X), sm.families.Binomial())
    expected, summary = glm.fit(tol=1e-13), model.summary()
    assert_allclose([summary.estimate, summary.std_err], [expected.params, expected.bse], rtol=1e-6)
    names = ["deviance", "null_deviance", "aic", "residual_df"]
    assert_allclose(
        [summary.measures[0][name] for name in names],
        [expected.deviance, expected.null_deviance, expected.aic, expected.df_resid],
    )
    assert_allclose(model.summary("HC0").std_err, glm.fit(cov_type="HC0").bse, rtol=1e-6)
    leverage = expected.get_influence().hat_matrix_diag
    assert_allclose(model.influence(X, y, trials).leverage, leverage, rtol=1e-6)


def test_saturated_binomial_model_has_woolfs_standard_error():
    model = make_estimator("binomial", alpha=0).fit([[0], [1]], [0.25, 0.5], [40, 20])
    assert_allclose(model.summary().std_err[1], np.sqrt(3 / 10 + 1 / 30))


@pytest.mark.parametrize(("y", "message"), [([0, 3], r"y\[1\] is 3"), ([1, 1], "and failures")])
def test_binomial_rejects_an_invalid_target(y, message):
    with pytest.raises(ValueError, match=message):
        make_estimator("binomial").fit([[0], [1]], y)


def test_negative_binomial_matches_statsmodels():
    X, y, _ = make_rows("negative_binomial")
    model = make_estimator("negative_binomial", alpha=0).fit(X, y)
    joint = sm.NegativeBinomial(y, sm.add_constant(X)).fit(method="newton", disp=0)
    assert_allclose(model.loss_.theta, 1 / joint.params[-1], rtol=1e-6)
    family = sm.families.NegativeBinomial(alpha=joint.params[-1])
    expected, summary = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13), model.summary()
    assert_allclose([summary.estimate, summary.std_err], [expected.params, expected.bse], rtol=1e-5)
    assert_allclose(summary.measures[0]["aic"], joint.aic)
    assert summary.measures[0]["theta"] == model.loss_.theta
    fixed = LinearRegressor(model.loss_, alpha=0).fit(X, y).summary()
    assert_allclose(fixed.measures[0]["aic"], joint.aic - 2)


def test_negative_binomial_without_overdispersion_is_poisson():
    X = make_rows("probit")[0]
    y = np.random.default_rng(1).binomial(6, special.expit(X[:, 0] - 2))
    model = make_estimator("negative_binomial", alpha=0).fit(X, y)
    assert_allclose(
        model.predict(X), LinearRegressor("poisson", alpha=0).fit(X, y).predict(X), 1e-4
    )


def test_probit_matches_statsmodels():
    X, y, _ = make_rows("probit")
    model = make_estimator("probit", alpha=0).fit(X, y)
    family = sm.families.Binomial(sm.families.links.Probit())
    expected, summary = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13), model.summary()
    assert_allclose([summary.estimate, summary.std_err], [expected.params, expected.bse], rtol=1e-6)
    assert_allclose(summary.measures[0]["null_deviance"], expected.null_deviance)
    assert_allclose(model.predict_proba(X)[:, 1], expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("score", [-300, -30, -3, -1e-3, 0, 0.5, 6, 12, 30])
def test_compiled_probit_is_accurate_in_the_tails(score):
    design, penalty = (
        Design.from_matrix(np.zeros((1, 1)), None),
        PenaltyArrays.from_ridge(np.zeros(2)),
    )
    problem = Problem.from_arrays(design, Probit(), np.ones((1, 1)), penalty)
    loss = problem.evaluate(np.array([[score, 0.0]])).loss
    assert_allclose(loss, -special.log_ndtr(score), rtol=1e-12)


@pytest.mark.parametrize("has_offset", [False, True])
def test_ordinal_matches_statsmodels(has_offset):
    X, y, _ = make_rows("ordinal")
    offset, groups = np.sin(np.arange(len(y))) if has_offset else None, np.arange(len(y)) // 5
    model = make_estimator("ordinal", alpha=0).fit(X, y, offset=offset, groups=groups)
    reference = OrderedModel(y, X, offset=offset, distr="logit")
    expected = reference.fit(method="newton", disp=0)
    # statsmodels has the coefficients, the first cut point, and the logarithms of the widths.
    jacobian = np.zeros((6, 6))
    jacobian[:3, 3:], jacobian[3:, :3] = (
        np.tri(3) * np.r_[1, np.exp(expected.params[4:])],
        np.eye(3),
    )
    cut_points = reference.transform_threshold_params(expected.params)[1:-1]
    summary, bread = model.summary("classical"), jacobian @ expected.cov_params()
    assert summary.names[:4].tolist() == ["0|1", "1|2", "2|3", "x0"]
    assert_allclose(summary.estimate, np.r_[cut_points, expected.params[:3]], atol=1e-6)
    assert_allclose(summary.std_err**2, np.diag(bread @ jacobian.T), rtol=1e-4)
    assert_allclose(summary.measures[0]["aic"], expected.aic)
    scores = reference.score_obs(expected.params) @ bread.T
    assert_allclose(model.summary("HC0").std_err ** 2, (scores**2).sum(axis=0), rtol=1e-4)
    clustered = (scores.reshape(80, 5, 6).sum(axis=1) ** 2).sum(axis=0) * 80 / 79 * 399 / 394
    assert_allclose(model.summary().std_err ** 2, clustered, rtol=1e-4)
    assert_allclose(model.predict_proba(X, offset=offset), expected.predict(), atol=1e-6)


def test_ordinal_with_two_classes_is_logistic():
    X, y, _ = make_rows("probit")
    actual, expected = (LinearClassifier(x, alpha=0).fit(X, y) for x in ("ordinal", "logistic"))
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X))
    assert_allclose(actual.summary().std_err, expected.summary().std_err)


@pytest.mark.parametrize(
    ("loss", "convert"),
    [
        ("ordinal", lambda y: pd.Series(pd.Categorical(y, ["unused", *LEVELS], ordered=True))),
        ("ordinal", lambda y: pl.Series(y, dtype=pl.Enum(LEVELS))),
        (f"ordinal(order={LEVELS})", np.asarray),
    ],
)
def test_ordinal_follows_the_order_of_the_classes(loss, convert):
    X, ranks, _ = make_rows("ordinal")
    y = convert(np.array(LEVELS)[ranks])
    model, expected = LinearClassifier(loss, alpha=0), make_estimator("ordinal", alpha=0)
    assert_allclose(model.fit(X, y).coef_, expected.fit(X, ranks).coef_)
    assert model.summary().names[0] == "low|medium"
    assert_array_equal(model.predict(X), np.array(LEVELS)[expected.predict(X)])
    columns = [LEVELS.index(label) for label in model.classes_]
    assert_allclose(model.predict_proba(X), expected.predict_proba(X)[:, columns])
    losses = [
        held_out(estimator, X, labels).figures["log_loss"].model.value
        for estimator, labels in ((model, y), (expected, ranks))
    ]
    assert_allclose(*losses, rtol=0.02)


def test_ordinal_reports_an_assumed_or_incomplete_order():
    X, ranks, _ = make_rows("ordinal")
    with pytest.warns(lineal.DataWarning, match="alphabetically"):
        make_estimator("ordinal", alpha=1).fit(X, np.array(LEVELS)[ranks])
    with pytest.raises(ValueError, match="omits"):
        LinearClassifier(Ordinal([0, 1, 2])).fit(X, ranks)


def test_ordinal_lasso_satisfies_kkt_conditions():
    X, y, _ = make_rows("ordinal")
    model = make_estimator("ordinal", penalty="l1", alpha=0.04, standardize=False).fit(X, y)
    coef, cut_points = model.coef_[0], model.cut_points_
    params = np.r_[coef, cut_points[0], np.log(np.diff(cut_points))]
    slope = OrderedModel(y, X, distr="logit").score(params) / len(y)
    assert coef[2] == 0 and abs(slope[2]) < 0.04
    assert_allclose(np.delete(slope, 2), [0.04, -0.04, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_level_with_only_the_lowest_target_is_separated(family):
    X, y, weight = make_rows(family)
    with pytest.raises(lineal.SeparationError, match="x3"):
        make_estimator(family, alpha=0).fit(np.c_[X, (y == 0) & (X[:, 2] > 2)], y, weight)


@pytest.mark.parametrize(("family", "edges"), [("probit", [2]), ("ordinal", [1, 2, 3])])
def test_complete_separation_is_detected(family, edges):
    X = make_rows(family)[0]
    with pytest.raises(lineal.SeparationError, match="x1"):
        make_estimator(family, alpha=0).fit(X, np.digitize(X[:, 1], edges))


def test_ordinal_is_separated_only_if_a_width_can_diverge():
    X, y, _ = make_rows("ordinal")
    make_estimator("ordinal", alpha=0).fit(np.c_[X, (y == 1) & (X[:, 2] > 2)], y)
    with pytest.raises(lineal.SeparationError, match="x3"):  # class 2 has both of its values
        make_estimator("ordinal", alpha=0).fit(np.c_[X, y + (X[:, 2] > 2) > 2], y)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tuned_model_is_reported_and_saved(family, tmp_path):
    X, y, weight = make_rows(family)
    model = make_estimator(family).fit(X, y, weight)
    assert_allclose(model.coef_.ravel(), COEF, atol=0.3)
    assert "x0" in str(lineal.evaluate(model, X, y, sample_weight=weight))
    model.set_params(alpha=0).fit(X, y, weight).save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary()) and loaded.loss_ == model.loss_


@pytest.mark.parametrize("family", FAMILIES)
def test_a_partitioned_fit_equals_the_fit_in_memory(family):
    da = pytest.importorskip("dask.array")
    rows = [values for values in make_rows(family) if values is not None]
    actual, expected = (
        make_estimator(family, alpha=0).fit(*data).summary("HC1")
        for data in ([da.from_array(values, chunks=200) for values in rows], rows)
    )
    assert_allclose(actual.estimate, expected.estimate, atol=1e-6)
    assert_allclose(actual.std_err, expected.std_err, rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_95_percent_intervals_cover(family):
    is_covered = []
    for seed in range(100):
        summary = make_estimator(family, alpha=0).fit(*make_rows(family, 300, seed)).summary()
        is_covered.append((summary.lower[-3:] < COEF) & (summary.upper[-3:] > COEF))
    assert abs(np.mean(is_covered) - 0.95) < 0.04  # three standard errors


@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "probit"])
def test_absorbed_effects_equal_indicators(family):
    X, y, weight = make_rows(family)
    frame = pl.DataFrame({"x": X[:, 0], "g": np.arange(len(y)) % 5})
    actual, expected = (
        make_estimator(family, alpha=0, formula=formula).fit(frame, y, weight).summary()
        for formula in ("~ x | g", "~ x + C(g)")
    )
    adjustment = np.sqrt(399 / 394)  # fixest multiplies the variance by (n - 1) / (n - k)
    assert_allclose(actual.std_err[0], adjustment * expected.std_err[1], rtol=1e-5)
    for name in ("deviance", "null_deviance", "aic"):
        assert_allclose(actual.measures[0][name], expected.measures[0][name], rtol=1e-6)
