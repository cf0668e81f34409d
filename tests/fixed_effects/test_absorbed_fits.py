"""Absorbed effects against fits with an indicator for each level, and against pyfixest."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import InMemoryRequiredError

DROPPED_ROWS = pytest.mark.filterwarnings("ignore:Dropped:lineal.DataWarning")


def make_panel(row_count=600, firm_count=25, seed=0):
    rng = np.random.default_rng(seed)
    firm, year, zone = (rng.integers(count, size=row_count) for count in (firm_count, 8, 4))
    effect = rng.normal(size=firm_count)[firm] / 2 + year / 8
    x, z = rng.normal(size=(2, row_count)) + effect
    score = 0.4 * x - 0.3 * z + effect
    columns = {"x": x, "z": z, "firm": firm, "year": year, "zone": zone, "region": firm // 2}
    return pd.DataFrame(columns).assign(
        y=score + rng.normal(size=row_count) * (1 + np.abs(x)),
        count=rng.poisson(np.exp(score)),
        cost=rng.gamma(2, np.exp(score)),
        sold=rng.random(row_count) < 1 / (1 + np.exp(0.5 - score)),
        weight=rng.uniform(0.2, 3, row_count),
        exposure=rng.uniform(0.5, 2, row_count),
    )


def fit_both(estimator, loss, formula, effects, frame, **options):
    indicators = " + ".join(f"C({name})" for name in effects)
    formulas = f"{formula} | {' + '.join(effects)}", f"{formula} + {indicators}"
    return [estimator(loss, alpha=0, formula=x).fit(frame, **options) for x in formulas]


@pytest.mark.parametrize("effects", [["firm"], ["year", "firm"], ["firm", "year", "zone"]])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "loss", "target"),
    [
        (LinearRegressor, "squared", "y"),
        (LinearRegressor, "poisson", "count"),
        (LinearRegressor, "gamma", "cost"),
        (LinearRegressor, "tweedie", "count"),
        (LinearClassifier, "logistic", "sold"),
    ],
)
def test_fit_matches_indicators(estimator, loss, target, is_weighted, effects):
    frame = make_panel()
    formula = f"{target} ~ x + z" + " + offset(log(exposure))" * is_weighted
    weight = frame["weight"] if is_weighted else None
    absorbed, expected = fit_both(estimator, loss, formula, effects, frame, sample_weight=weight)
    assert_allclose(absorbed.model_.scores(frame), expected.model_.scores(frame), atol=1e-6)
    for cov in ("classical", "HC1"):
        actual, reference = absorbed.summary(cov), expected.summary(cov)
        assert actual.names.tolist() == ["x", "z"]
        assert_allclose(actual.estimate, reference.estimate[1:3], rtol=1e-6)
        correction = 1.0
        if cov == "classical" and loss in ("poisson", "logistic"):
            correction = (len(frame) - 1) / reference.measures[0]["residual_df"]
        assert_allclose(actual.std_err, reference.std_err[1:3] * np.sqrt(correction), rtol=1e-6)
        assert actual.df == reference.df
        for name in reference.measures[0].keys() - {"band_width"}:
            assert_allclose(actual.measures[0][name], reference.measures[0][name], rtol=1e-6)


@DROPPED_ROWS
@pytest.mark.parametrize("cluster", [None, "firm", "region", "zone", "firm+year", "region+zone"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_fit_matches_pyfixest(loss, cluster):
    pyfixest = pytest.importorskip("pyfixest")
    frame = make_panel(firm_count=200)
    formula = f"{'y' if loss == 'squared' else 'count'} ~ x + z | firm + year"
    groups = None if cluster is None else frame[cluster.split("+")].squeeze()
    summary = LinearRegressor(loss, alpha=0, formula=formula).fit(frame, groups=groups).summary()
    vcov = "iid" if cluster is None else {"CRV1": cluster}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if loss == "squared":
            expected = pyfixest.feols(formula, frame, vcov=vcov)
        else:
            expected = pyfixest.fepois(formula, frame, vcov=vcov, iwls_tol=1e-13)
    assert summary.measures[0]["rows"] == len(expected.resid()) < len(frame)
    assert_allclose(summary.estimate, expected.coef(), rtol=1e-6)
    assert_allclose(summary.std_err, expected.se(), rtol=1e-5)
    assert_allclose(summary.p_value, expected.pvalue(), rtol=1e-3, atol=1e-12)


def test_singletons_are_dropped_recursively_and_fitted_exactly():
    frame = make_panel()
    frame.loc[:2, "firm"], frame.loc[:2, "year"] = [100, 101, 101], [50, 50, 0]
    with pytest.warns(lineal.DataWarning, match="Dropped 3 singleton"):
        model = LinearRegressor(alpha=0, formula="y ~ x | firm + year").fit(frame)
    expected = LinearRegressor(alpha=0, formula="y ~ x | firm + year").fit(frame[3:])
    assert_allclose(model.summary("HC1").std_err, expected.summary("HC1").std_err)
    assert_allclose(model.predict(frame[:3]), frame["y"][:3])
    assert "firm (25 levels); year (8 levels)" in model.summary().notes[0]
    assert "3 singleton" in model.summary().notes[1]


def test_level_with_only_zero_counts_is_dropped_and_predicts_zero():
    frame = make_panel()
    is_zero = frame["firm"] == 3
    frame.loc[is_zero, "count"] = 0
    model = LinearRegressor("poisson", alpha=0, formula="count ~ x | firm + year")
    expected = model.fit(frame[~is_zero]).summary()
    with pytest.warns(lineal.DataWarning, match=f"Dropped {is_zero.sum()} row.*always 0"):
        model.fit(frame)
    assert_allclose(model.summary().std_err, expected.std_err)
    assert model.predict(frame[is_zero]).max() < 1e-15


def test_level_with_one_class_is_dropped_and_predicts_it():
    frame = make_panel()
    frame.loc[frame["firm"] == 3, "sold"], frame.loc[frame["firm"] == 4, "sold"] = True, False
    with pytest.warns(lineal.DataWarning, match="always one class"):
        model = LinearClassifier(alpha=0, formula="sold ~ x | firm + year").fit(frame)
    rows = frame[frame["firm"].isin([3, 4])]
    assert_allclose(model.predict_proba(rows)[:, 1], rows["sold"], atol=1e-15)


def test_separating_regressor_is_named():
    frame = make_panel()
    frame["closed"] = 1.0 * ((frame["count"] == 0) & (frame["z"] > 0))
    with pytest.raises(lineal.SeparationError, match="effects, 'closed' can"):
        LinearRegressor("poisson", alpha=0, formula="count ~ x + closed | firm").fit(frame)


@pytest.mark.parametrize(("loss", "target"), [("squared", "y"), ("poisson", "count")])
def test_absorbed_regressors_are_aliased(loss, target):
    frame = make_panel().eval("age = year - 0.37 * firm").eval("copy = 2 * x + 0.1 * year")
    formulas = "age + x + copy + constant + z", "x + z"
    actual, expected = (
        LinearRegressor(loss, alpha=0, formula=f"{target} ~ {terms} | firm + year")
        .fit(frame.assign(constant=0.1))
        .summary()
        for terms in formulas
    )
    assert actual.aliased == ["age", "copy", "constant"]
    assert_allclose(actual.std_err[[1, 4]], expected.std_err)
    assert np.isnan(actual.std_err[[0, 2, 3]]).all()


def test_large_effects_and_means_keep_precision():
    frame = make_panel()
    shifted = frame.eval("y = y + 1e6 * year + 1e7 * firm").eval("x = x + 1e7 + 1e4 * year")
    model = LinearRegressor(alpha=0, formula="y ~ x + z | firm + year")
    actual, expected = model.fit(shifted).summary(), model.fit(frame).summary()
    assert_allclose(actual.estimate, expected.estimate, rtol=1e-7)
    assert_allclose(actual.std_err, expected.std_err, rtol=1e-7)


def test_weakly_connected_effects_converge():
    frame = make_panel(row_count=1200)
    frame["firm"], frame["year"] = np.arange(1200) // 6, (np.arange(1200) + 1) // 6
    frame.loc[1199, "year"] = 199
    absorbed, expected = fit_both(LinearRegressor, "squared", "y ~ x", ["firm", "year"], frame)
    assert_allclose(absorbed.predict(frame), expected.predict(frame), atol=1e-7)


@pytest.mark.parametrize("terms", ["1", "0 + x", "x * C(zone)"])
def test_saved_model_keeps_effects_and_summary(terms, tmp_path):
    frame = make_panel()
    model = LinearRegressor(alpha=0, formula=f"y ~ {terms} | firm + year")
    model.fit(frame, groups=frame["firm"]).save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert str(loaded.summary()) == str(model.summary())
    assert "nested in the clusters" in loaded.summary().notes[0]
    assert {"firm", "year"} <= set(loaded.compute_term_effects()["term"])


def test_unseen_level_warns_and_gets_mean_effect():
    frame = make_panel()
    model = LinearRegressor(alpha=0, formula="y ~ x | firm").fit(frame)
    with pytest.warns(lineal.DataWarning, match="600 row.*'firm'"):
        predictions = model.predict(frame.assign(firm=999))
    assert_allclose(predictions.mean(), frame["y"].mean())


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "alpha=0"),
        ({"alpha": 0.1}, "alpha=0"),
        ({"alpha": 0, "loss": "huber"}, "loss='squared'"),
    ],
)
def test_unsupported_parameter_names_an_alternative(options, hint):
    with pytest.raises(ValueError, match=hint):
        LinearRegressor(**{"formula": "y ~ x | firm"} | options).fit(make_panel())


def test_unsupported_operation_is_rejected():
    frame = make_panel()
    model = LinearRegressor(alpha=0, formula="y ~ x | firm").fit(frame)
    with pytest.raises(ValueError, match="HC1"):
        model.summary("HC3")
    for method in (model.predict_interval, lambda X: model.influence(X, X["y"])):
        with pytest.raises(ValueError, match=r"C\(column\)"):
            method(frame)
    with pytest.raises(ValueError, match=r"C\(column\)"):
        lineal.path(model, frame, frame["y"])
    with pytest.raises(ValueError, match="solver='auto'"):
        model.set_params(solver="sgd").partial_fit(frame, frame["y"])
    with pytest.raises(ValueError, match="every row exactly"):
        model.set_params(solver="auto").fit(frame.assign(firm=range(len(frame))))


def test_partitioned_data_is_rejected():
    frame = pytest.importorskip("dask.dataframe").from_pandas(make_panel(), npartitions=2)
    with pytest.raises(InMemoryRequiredError, match="in memory"):
        LinearRegressor(alpha=0, formula="y ~ x | firm").fit(frame)


def test_exact_fit_has_no_tests():
    frame = make_panel().eval("y = 2 * x + firm - year")
    summary = LinearRegressor(alpha=0, formula="y ~ x + z | firm + year").fit(frame).summary()
    assert_allclose(summary.estimate, [2, 0], atol=1e-13)
    assert np.isnan(summary.p_value).all()


def test_missing_level_is_kept_and_reported():
    frame = make_panel()
    model = LinearRegressor(alpha=0, formula="y ~ x | firm")
    expected = model.fit(frame).summary()
    actual = model.fit(frame.assign(firm=frame["firm"].where(frame["firm"] > 0))).summary()
    assert_allclose(actual.std_err, expected.std_err)
    assert "'firm' is missing" in actual.notes[1]


def test_hypotheses_match_indicators():
    frame, effects = make_panel(), ["firm", "year"]
    larger = fit_both(LinearRegressor, "squared", "y ~ x + z", effects, frame)
    smaller = fit_both(LinearRegressor, "squared", "y ~ x", effects, frame)
    actual, expected = (model.summary("HC1") for model in larger)
    assert_allclose(actual.covariance, expected.covariance[1:3, 1:3])
    assert_allclose(*(x.test_hypothesis("x + z = 0").p_value for x in (actual, expected)))
    tests = map(lineal.inference.compare_nested_models, smaller, larger)
    assert_allclose(*(test["p_value"][1] for test in tests))


def test_binomial_measures_match_indicators():
    frame = make_panel()
    trials = frame["zone"] + 3
    frame["share"] = (
        np.random.default_rng(0).binomial(trials, 1 / (1 + np.exp(frame["x"]))) / trials
    )
    models = fit_both(
        LinearRegressor, "binomial", "share ~ x", ["firm"], frame, sample_weight=trials
    )
    actual, expected = (model.summary().measures[0] for model in models)
    for name in ("deviance", "null_deviance", "aic"):
        assert_allclose(actual[name], expected[name])
