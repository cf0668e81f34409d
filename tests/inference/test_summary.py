import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from statsmodels.stats.outliers_influence import variance_inflation_factor

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.losses import Tweedie
from lineal.penalties import L0, L2

NIST = Path(__file__).parents[3] / "shared/data/nist"
DATA = Path(lineal.__file__).parent / "data"
rng = np.random.default_rng(0)
N = 300
X = rng.normal(size=(N, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]] + [0, 3, -1]
X1 = sm.add_constant(X)
Z = X @ [0.5, -0.3, 0.2] + 1
COUNT, GROUPS, OFFSET = rng.integers(1, 4, N), rng.integers(40, size=N), rng.normal(size=N) / 3
Y = {
    "squared": Z + rng.normal(size=N) * (1 + np.abs(X[:, 0])),
    "logistic": 1 * (rng.random(N) < expit(Z)),
    "softmax": (np.c_[0 * Z, Z, X[:, 2]] + rng.gumbel(size=(N, 3))).argmax(axis=1),
    "poisson": rng.poisson(np.exp(Z)),
    "gamma": rng.gamma(3, np.exp(Z) / 3),
    "tweedie": rng.gamma(rng.poisson(np.exp(Z)), 1.0),
}
LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}
COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3"]


def make_estimator(loss="squared", **params):
    if loss in ("logistic", "softmax"):
        return LinearClassifier(alpha=0, **params)
    return LinearRegressor(Tweedie() if loss == "tweedie" else loss, alpha=0, **params)


def assert_agrees(table, reference):
    assert_allclose(table.estimate, reference.params, rtol=1e-8)
    assert_allclose(table.std_err, reference.bse, rtol=1e-8)
    assert_allclose(table.p_value, reference.pvalues, rtol=1e-8, atol=1e-12)
    assert_allclose(np.c_[table.lower, table.upper], reference.conf_int(), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("cov", COV_TYPES)
@pytest.mark.parametrize("weight", [None, COUNT / 7])
def test_least_squares_on_a_real_table(cov, weight):
    frame = pd.read_csv(DATA / "concrete.csv").iloc[:N]
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    reference = sm.WLS(y, sm.add_constant(X), 1.0 if weight is None else weight)
    reference = reference.fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
    table = make_estimator().fit(X, y, weight).summary(cov)
    assert_agrees(table, reference)
    names = "r2", "adjusted_r2", "log_likelihood", "aic", "bic", "deviance"
    expected = (
        reference.rsquared,
        reference.rsquared_adj,
        reference.llf,
        reference.aic,
        reference.bic,
        reference.ssr,
    )
    expected = np.array(expected) / [1, 1, 1, 1, 1, 1 if weight is None else weight.mean()]
    assert_allclose([table.measures[0][name] for name in names], expected, rtol=1e-8)


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("offset", [None, OFFSET])
def test_generalized_linear_models(loss, offset):
    reference = sm.GLM(Y[loss], X1, FAMILIES[loss], offset=offset).fit(
        tol=1e-13, tol_criterion="params"
    )
    model = make_estimator(loss).fit(X, Y[loss], offset=offset)
    table = model.summary()
    assert_agrees(table, reference)
    [actual] = table.measures
    assert_allclose(
        [actual["deviance"], actual["null_deviance"]],
        [reference.deviance, reference.null_deviance],
        rtol=1e-8,
    )
    if loss != "tweedie":
        assert_allclose(
            [actual["log_likelihood"], actual["aic"]], [reference.llf, reference.aic], rtol=1e-8
        )
    bounds = model.predict_interval(X, "confidence", offset=offset)
    assert_allclose(
        np.transpose(bounds), reference.get_prediction(X1, offset=offset).conf_int(), rtol=1e-8
    )
    if loss in ("logistic", "poisson"):
        robust = reference.model.fit(tol=1e-13, tol_criterion="params", cov_type="HC0")
        assert_agrees(model.summary("HC0"), robust)
        actual, expected = model.influence(X, Y[loss], offset=offset), reference.get_influence()
        assert_allclose(actual, [expected.hat_matrix_diag, expected.cooks_distance[0]], rtol=1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_softmax_is_against_the_first_class(cov):
    kind = cov.replace("classical", "nonrobust")
    reference = sm.MNLogit(Y["softmax"], X1).fit(disp=0, tol=1e-13, cov_type=kind)
    table = make_estimator("softmax").fit(X, Y["softmax"]).summary(cov)
    assert_allclose(table.estimate[1:], reference.params.T, rtol=1e-8)
    assert_allclose(table.std_err[1:], reference.bse.T, rtol=1e-8)
    assert_allclose(table.measures[0]["aic"], reference.aic, rtol=1e-8)
    assert table.reference_class == "0" and np.isnan(table.p_value[0]).all()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_groups_give_cluster_robust_errors(loss):
    reference = sm.OLS(Y[loss], X1) if loss == "squared" else sm.Logit(Y[loss], X1)
    reference = reference.fit(cov_type="cluster", cov_kwds={"groups": GROUPS}, use_t=True, disp=0)
    assert_agrees(make_estimator(loss).fit(X, Y[loss], groups=GROUPS).summary(), reference)


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
def test_many_rows_keep_the_digits_of_robust_errors(convert_matrix):
    rng = np.random.default_rng(1)
    X = rng.standard_t(3, size=(120_000, 4)) * (rng.random((120_000, 4)) < 0.5)
    y, groups = X[:, 0] + rng.normal(size=len(X)) * X[:, 1], rng.integers(50, size=len(X))
    model, reference = (
        make_estimator().fit(convert_matrix(X), y, groups=groups),
        sm.OLS(y, sm.add_constant(X)).fit(),
    )
    assert_allclose(model.summary("HC2").std_err, reference.HC2_se, rtol=1e-8)
    assert_allclose(model.summary("HC3").std_err, reference.HC3_se, rtol=1e-8)
    clustered = reference.get_robustcov_results("cluster", groups=groups)
    assert_allclose(model.summary().std_err, clustered.bse, rtol=1e-8)


@pytest.mark.parametrize("loss", Y)
def test_frequency_weights_repeat_rows_and_other_weights_are_relative(loss):
    y = Y[loss]
    counted, scaled = (make_estimator(loss).fit(X, y, w, groups=GROUPS) for w in (COUNT, COUNT / 9))
    repeated = make_estimator(loss).fit(
        X.repeat(COUNT, 0), y.repeat(COUNT), groups=GROUPS.repeat(COUNT)
    )
    for cov in [*COV_TYPES[: 3 if loss == "softmax" else 5], "cluster"]:
        actual, expected = counted.summary(cov, "counts"), repeated.summary(cov)
        assert_allclose(actual.lower, expected.lower, rtol=1e-8)
        assert actual.measures[0] == pytest.approx(expected.measures[0], rel=1e-8)
        assert_allclose(counted.summary(cov).lower, scaled.summary(cov).lower, rtol=1e-8)


def test_categories_intervals_and_influence():
    frame = pd.read_csv(DATA / "penguins.csv").dropna()
    X, y = frame[["species", "bill_length_mm"]], frame["body_mass_g"]
    model, reference = (
        make_estimator().fit(X, y),
        smf.ols("body_mass_g ~ species + bill_length_mm", frame).fit(),
    )
    table, test = model.summary(), sm.stats.anova_lm(reference, typ=2).loc["species"]
    assert table.reference_levels == {"species": "Adelie"}
    assert_allclose(table.joint_tests[0][2:], test[["df", "F", "PR(>F)"]], rtol=1e-8)
    vif = [variance_inflation_factor(reference.model.exog, j) for j in (1, 2, 3)]
    assert_allclose(table.vif[1:], vif, rtol=1e-8)
    for kind in ("prediction", "confidence"):
        expected = reference.get_prediction().conf_int(obs=kind == "prediction", alpha=0.2)
        assert_allclose(np.transpose(model.predict_interval(X, kind, 0.8)), expected, rtol=1e-8)
    expected = reference.get_influence()
    assert_allclose(
        model.influence(X, y), [expected.hat_matrix_diag, expected.cooks_distance[0]], rtol=1e-8
    )


@pytest.mark.parametrize("case", ["classical", "HC3", "cluster", "logistic", "prediction"])
def test_intervals_cover(case):
    rng, is_covered = np.random.default_rng(2), []
    coef, groups = np.linspace(-0.4, 0.4, 5), np.arange(400) // 5
    for _ in range(300):
        X, noise = rng.normal(size=(400, 5)), rng.normal(size=400)
        if case == "HC3":
            noise *= X[:, 0]
        if case == "cluster":
            X, noise = X + X[groups], noise + rng.normal(size=80)[groups]
        y = X @ coef + noise
        if case == "prediction":
            lower, upper = make_estimator().fit(X[:12], y[:12]).predict_interval(X[12:])
            is_covered.append((lower < y[12:]) & (y[12:] < upper))
            continue
        if case == "logistic":
            table = make_estimator(case).fit(X, rng.random(400) < expit(X @ coef)).summary()
        else:
            table = make_estimator().fit(X, y, groups=groups).summary(case)
        is_covered.append((table.lower[1:] < coef) & (coef < table.upper[1:]))
    assert abs(np.mean(is_covered) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 1500)


@pytest.mark.skipif(not NIST.exists(), reason="needs the shared data")
def test_digits_of_nist_standard_errors():
    for name, case in json.loads((NIST / "certified.json").read_text()).items():
        data = np.loadtxt(NIST / f"{name}.csv", delimiter=",", skiprows=1)
        X = data[:, 1:] if data.shape[1] > 2 else data[:, 1:] ** np.arange(1, case["degree"] + 1)
        table = make_estimator(fit_intercept=case["intercept"]).fit(X, data[:, 0]).summary()
        expected = np.array(case["std_err"], float)
        error = np.abs(table.std_err[-len(expected) :] - expected) / np.where(expected, expected, 1)
        assert error.max() < (1e-7 if name == "Filip" else 1e-12), name
        assert_allclose(table.measures[0]["r2"], float(case["r2"]), rtol=1e-9)


@pytest.mark.parametrize("loss", Y)
def test_units_timestamps_and_storage_change_nothing(loss):
    base = np.round(X * 64)
    expected = make_estimator(loss).fit(base, Y[loss]).summary("HC0").statistic[..., 1:]
    for changed in (base * [1e-12, 1, 1e12] + [0, 1.7e12, 0], sparse.csc_array(base)):
        actual = make_estimator(loss).fit(changed, Y[loss]).summary("HC0").statistic[..., 1:]
        assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize("loss", Y)
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_aliased_columns_are_named_and_affect_no_others(loss, cov):
    table = make_estimator(loss).fit(np.c_[X, 3 * X[:, 1], np.ones(N)], Y[loss]).summary(cov)
    expected = make_estimator(loss).fit(X, Y[loss]).summary(cov)
    assert table.aliased == ["x1", "x3", "x4"]
    assert np.isnan(table.p_value[..., [2, 4, 5]]).all()
    assert_allclose(table.std_err[..., [0, 1, 3]], expected.std_err[..., [0, 1, 3]], rtol=1e-8)


def test_a_nonestimable_value_has_no_finite_interval():
    dummies = np.eye(3)[Y["softmax"]]
    model = make_estimator().fit(dummies, Y["squared"])
    assert np.isnan(model.summary().std_err).all()
    bounds = model.predict_interval([[1, 0, 0], [0, 0, 0]])
    assert_array_equal(np.isfinite(bounds), [[True, False]] * 2)
    single = make_estimator().fit(np.c_[X, np.arange(N) == 0], Y["squared"]).summary("HC3")
    assert_array_equal(np.isnan(single.std_err), [False] * 4 + [True])


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_each_target_has_separate_errors(loss):
    both = np.c_[Y["poisson"], Y["gamma"]]
    model = make_estimator(loss).fit(X, both)
    for k, y in enumerate(both.T):
        single_target = make_estimator(loss).fit(X, y)
        assert_allclose(
            model.summary("HC3").lower[k], single_target.summary("HC3").lower, rtol=1e-8
        )
        bounds = [fit.predict_interval(X, "confidence")[0] for fit in (model, single_target)]
        assert_allclose(bounds[0][:, k], bounds[1], rtol=1e-8)


@pytest.mark.parametrize(
    ("estimator", "rows", "reason"),
    [
        (LinearRegressor(), N, "alpha=0"),
        (make_estimator(penalty=L0(k=1)), N, "selects"),
        (make_estimator("huber"), N, "not a likelihood"),
        (make_estimator(penalty=L2(lower=0)), N, "Bounded"),
        (make_estimator(solver="gd"), N, "short of the optimum"),
        (make_estimator(), 4, "degrees of freedom"),
        (make_estimator(), 2, "degrees of freedom"),
    ],
)
def test_invalid_tests_are_omitted(estimator, rows, reason):
    table = estimator.fit(X[:rows], Y["squared"][:rows]).summary()
    assert np.isnan([table.std_err, table.p_value, table.lower, table.upper]).all()
    assert_allclose(table.effect[1:], estimator.coef_ * X[:rows].std(axis=0))
    assert reason in table.notes[0]
    with pytest.raises(ValueError, match=reason):
        estimator.predict_interval(X)


def test_class_weights_get_sandwich_errors():
    y, weight = Y["logistic"], np.where(Y["logistic"], 5.0, 1.0)
    model = make_estimator("logistic", class_weight={1: 5}).fit(X, y)
    reference = sm.GLM(y, X1, FAMILIES["logistic"], var_weights=weight).fit(
        cov_type="HC0", tol=1e-13
    )
    assert_allclose(model.summary().std_err, reference.bse * np.sqrt(N / (N - 4)), rtol=1e-8)
    with pytest.raises(ValueError, match="HC1"):
        model.summary("classical")


def test_band_width_spans_probabilities_from_25_to_75_percent():
    model = LinearClassifier().fit(X, Y["logistic"])
    w, width = model.coef_[0], model.summary().measures[0]["band_width"]
    edge = -model.intercept_ * w / (w @ w) + width / 2 * w / np.linalg.norm(w)
    assert_allclose(model.predict_proba([edge]), softmax(np.log([[1, 3]])))


def test_names_are_escaped():
    table = (
        make_estimator()
        .fit(pd.DataFrame(X, columns=["<b>&", "a\x1b[2J\n", "c"]), Z + OFFSET)
        .summary()
    )
    assert "\x1b" not in str(table) and "a\\x1b[2J\\n" in str(table)
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;&amp;" in table._repr_html_()
    assert_array_equal(table.to_frame()["std_err"], table.std_err)
    assert json.loads(json.dumps(table.to_dict(), allow_nan=False))["terms"][0]["effect"] is None


def test_a_saved_model_has_its_summary_without_numba_or_sklearn(tmp_path):
    model = make_estimator().fit(X, Y["squared"])
    model.save(tmp_path / "m.json")
    assert (
        lineal.load(tmp_path / "m.json").summary("HC3").to_dict() == model.summary("HC3").to_dict()
    )
    script = (
        "import sys; from lineal.inference import summarize; from lineal.model import Model;"
        "summarize(Model.load('m.json')); assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "hc3"}, "HC3"),
        ({"cov": "cluster"}, "Fit with groups"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_name_the_fix(options, message):
    with pytest.raises(ValueError, match=message):
        make_estimator().fit(X, Y["squared"]).summary(**options)


def test_text_counts_the_features_that_a_penalty_dropped():
    table = LinearRegressor(penalty=L0(k=1)).fit(X, 5 * X[:, 1] + Z).summary()
    assert "1 of 3 features kept" in str(table) and len(table.to_frame()) == 4
    assert [name in str(table) for name in table.names] == [True, False, True, False]


def test_text_gives_odds_ratios_per_std_where_a_unit_is_too_large():
    y, small = Y["squared"] > 0, X * [1e-3, 1, 1]
    assert "per SD" not in str(LinearClassifier(alpha=0).fit(X, y).summary())
    lines = str(LinearClassifier(alpha=0).fit(small, y).summary()).splitlines()
    ratio = np.exp(sm.Logit(y, X1).fit(disp=0).params[1] * X[:, 0].std())
    assert lines[2].endswith("per SD") and lines[4].split()[-2:] == [">1e6", f"{ratio:.3g}"]
