"""Formula fits against statsmodels, and with the rest of the library."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers.formula_data import FORMULAS, make_frame
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.effects import compute_term_effects
from lineal.exceptions import InputError, ReadError
from lineal.model import largest_contributions
from lineal.partitions import Dataset, LocalPartitions
from lineal.report import compare, evaluate, held_out
from lineal.workflows import fit_table

FRAME = make_frame()


def fit(formula, frame=FRAME, loss="squared", **arguments):
    return LinearRegressor(loss, alpha=0, formula=formula).fit(frame, **arguments)


def assert_same_estimates(model, expected):
    summary = model.summary()
    is_listed = np.isfinite(summary.std_err)
    actual = sorted(zip(summary.estimate[is_listed], summary.std_err[is_listed], strict=True))
    assert_allclose(actual, sorted(zip(expected.params, expected.bse, strict=True)), 1e-6)


@pytest.mark.parametrize(
    ("formula", "patsy_formula"),
    [
        ("y ~ x * zone * kind", None),
        ("y ~ 0 + zone * kind", None),
        ("y ~ x + zone + kind - 1", None),
        ("y ~ 0 + zone:kind", None),
        ("y ~ zone / x", None),
        ("y ~ zone / kind", None),
        ("y ~ x + x:zone", None),
        ("y ~ C(year) + year:x", None),
        ("y ~ 1", None),
        ("y ~ bs(z, df=6) * kind", None),
        ("y ~ . - count", "y ~ x + z + year + zone + kind"),
        ("log(y) ~ log(z) + I(x > 0)", "np.log(y) ~ np.log(z) + I(x > 0)"),
        ("y ~ poly(x, 3)", "y ~ x + I(x**2) + I(x**3)"),
        ("y ~ C(year, reference=10) * x", "y ~ C(year, Treatment(10)) * x"),
        ("y ~ C(zone, reference='west')", "y ~ C(zone, Treatment('west'))"),
        ("y ~ cut(x, [-9, -8, 0, 1, 9])", "y ~ pd.cut(x, [-8, 0, 1, 9])"),
        ("y ~ cut(z, 3)", "y ~ pd.cut(z, 3)"),
    ],
)
def test_least_squares_matches_statsmodels(formula, patsy_formula):
    model, expected = fit(formula), smf.ols(patsy_formula or formula, FRAME).fit()
    assert_same_estimates(model, expected)
    assert_allclose(model.predict(FRAME.drop(columns="y")), expected.fittedvalues, atol=1e-9)


def test_offset_is_computed_from_the_frame():
    model = fit("count ~ x + zone + offset(log(z))", loss="poisson")
    family = sm.families.Poisson()
    expected = smf.glm("count ~ x + zone", FRAME, family=family, offset=np.log(FRAME.z)).fit(
        tol=1e-13
    )
    assert_same_estimates(model, expected)
    assert_allclose(model.predict(FRAME.assign(z=FRAME.z * 1.5)), 1.5 * expected.fittedvalues, 1e-6)
    interval = expected.get_prediction(FRAME, offset=np.log(FRAME.z).to_numpy()).conf_int().T
    assert_allclose(model.predict_interval(FRAME, "confidence"), interval, 1e-6)
    explicit = fit("count ~ x + zone", loss="poisson", offset=np.log(FRAME.z))
    reports = evaluate(model, FRAME), evaluate(explicit, FRAME, offset=np.log(FRAME.z))
    assert reports[0].to_dict()["metrics"] == reports[1].to_dict()["metrics"]
    with pytest.raises(InputError, match=r"'z' of offset\(log\(z\)\) is missing at row 3 "):
        model.predict(FRAME.assign(z=FRAME.z.mask(FRAME.index == 3)))


def test_classifier_with_a_comparison_on_the_left_side():
    model = LinearClassifier(alpha=0, formula="I(y > 1) ~ x * kind").fit(FRAME)
    expected = smf.logit("I(1 * (y > 1)) ~ x * kind", FRAME).fit(disp=0)
    assert_same_estimates(model, expected)
    assert model.classes_.tolist() == [False, True]
    assert model.score(FRAME) == np.mean((expected.predict() > 0.5) == (FRAME.y > 1))


def test_each_term_has_one_joint_test():
    tests = fit("y ~ bs(z, 4) * kind + zone + x").summary().joint_tests
    expected = smf.ols("y ~ bs(z, 4) * kind + zone + x", FRAME).fit().wald_test_terms(scalar=True)
    assert [test.column for test in tests] == ["bs(z, 4)", "kind", "zone", "bs(z, 4) × kind"]
    for test in tests:
        assert_allclose(test.p_value, expected.table.pvalue[test.column.replace(" × ", ":")])


def test_reference_is_the_first_level():
    frame = FRAME.assign(kind=pd.Categorical(FRAME.kind, ["unused", "v", "u"]))
    levels = fit("y ~ zone + kind + C(year)", frame).summary().reference_levels
    assert levels == {"zone": "North", "kind": "v", "year": "9"}
    with pytest.raises(InputError, match="Did you mean 'east'"):
        fit("y ~ C(zone, reference='eats')")


def test_a_named_column_is_never_left_out():
    frame = FRAME.assign(id=np.arange(len(FRAME)), zip=FRAME.year + 10_000, empty=np.nan)
    assert fit("y ~ id + zip", frame).feature_names_ == ["id", "zip"]
    with pytest.raises(InputError, match="'empty' has no usable values"):
        fit("y ~ x + empty", frame)
    with pytest.raises(InputError, match="'zone' is of type category"):
        fit("y ~ log(zone)")


@pytest.mark.parametrize("formula", ["y ~ log(z)", "log(z) ~ x", "y ~ I(1 / z > 0)"])
def test_an_undefined_value_names_its_input_row(formula):
    frame, weight = FRAME.copy(), np.ones(len(FRAME))
    frame.loc[[5, 200], "z"], weight[:10] = 0, 0
    with pytest.raises(InputError, match=r"undefined at row 200 .* z is 0\.") as raised:
        fit(formula, frame, sample_weight=weight)
    assert pickle.loads(pickle.dumps(raised.value)).row == 200
    with pytest.raises(InputError, match="undefined at row 200 "):
        held_out(LinearRegressor(formula=formula), frame, sample_weight=weight)


def test_missing_values_are_imputed_and_reported():
    frame = FRAME.assign(z=FRAME.z.mask(FRAME.index % 9 == 0))
    with pytest.warns(lineal.DataWarning, match="imputed"):
        model = fit("y ~ log(z) + x", frame)
    filled = frame.assign(is_missing=frame.z.isna(), z=frame.z.fillna(frame.z.mean()))
    assert_same_estimates(model, smf.ols("y ~ np.log(z) + x + is_missing", filled).fit())
    assert "missing values in 'z' are kept" in " ".join(model.summary().notes)
    assert set(compute_term_effects(model.model_)["term"]) == {"z", "x"}


def test_a_transformed_left_side_sets_the_scale():
    model, plain = fit("log(y) ~ x + zone"), fit("x + zone", y=np.log(FRAME.y))
    assert model.score(FRAME) == plain.score(FRAME, np.log(FRAME.y))
    assert "scale of log(y)" in str(model.summary())
    actual, expected = held_out(model, FRAME), held_out(plain, FRAME, np.log(FRAME.y))
    assert actual.figures == expected.figures
    assert not actual.alarms
    for call in model.fit, model.score, lambda *data: evaluate(model, *data):
        with pytest.raises(InputError, match=r"y differs from log\(y\)"):
            call(FRAME, FRAME.y)
    with pytest.raises(InputError, match="same left side"):
        compare([model, fit("y ~ x")], FRAME)


@pytest.mark.parametrize("formula", FORMULAS)
def test_partitions_give_the_same_model(formula):
    frame = pl.from_pandas(FRAME.sort_values("z"))
    datasets = [Dataset(frame[rows]) for rows in (slice(7), slice(7, 7), slice(7, None))]
    model = LinearRegressor(alpha=0.01, formula=formula)
    expected = model.fit(frame).predict(frame)
    assert_allclose(model.fit(LocalPartitions(lambda: datasets)).predict(frame), expected, 1e-6)


def test_dask_frame():
    frame = pytest.importorskip("dask.dataframe").from_pandas(FRAME, npartitions=3)
    formula = "log(y) ~ bs(z, 4) + x * zone + offset(z / 9)"
    model, expected = fit(formula, frame), fit(formula)
    assert_allclose(model.summary().std_err, expected.summary().std_err)
    assert_allclose(model.predict(frame).compute(), expected.predict(FRAME))
    assert_allclose(model.score(frame), expected.score(FRAME))
    assert_allclose(
        *(evaluate(model, x).to_dict()["metrics"]["rmse"]["value"] for x in (frame, FRAME))
    )


@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ 1"])
def test_saved_models_reports_and_explanations(formula, tmp_path):
    model = fit(formula)
    model.save(tmp_path / "model.json")
    loaded = lineal.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(model.summary())
    assert (loaded.predict(FRAME[:3]) == model.predict(FRAME)[:3]).all()
    assert evaluate(loaded, make_frame(seed=1)).to_dict()
    assert np.isfinite(loaded.feature_importances_).all()
    record = loaded.model_
    assert formula == "y ~ 1" or compute_term_effects(record)["effect"].is_finite().all()
    assert np.isfinite(
        largest_contributions(record, record.encode(FRAME), record.scores(FRAME))[2]
    ).all()


@pytest.mark.parametrize("steps", [["input", "eval"], ["log"], ["input", "input", "+"], []])
def test_a_file_with_invalid_steps_is_rejected(steps, tmp_path):
    fit("y ~ log(z)").save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["encoder"]["terms"][0]["variable"]["steps"] = steps
    path.write_text(json.dumps(document))
    with pytest.raises(ReadError):
        lineal.load(path)


def test_the_terms_of_one_column_make_one_curve():
    frame = FRAME.assign(y=np.log(FRAME.z) + FRAME.z**2 + FRAME.x)
    model = fit("y ~ log(z) + poly(z, 2) + x", frame)
    curve = compute_term_effects(model.model_).filter(term="z")
    values, truth = curve["value"].to_numpy(), frame.y - frame.x
    assert_allclose(curve["effect"], np.log(values) + values**2 - truth.mean(), atol=1e-8)
    importances = model.model_.compute_column_importances()
    assert_allclose(importances[1], truth.std(), 0.1)


@pytest.mark.parametrize(
    ("loss", "penalty"), [("huber", "l1"), ("gamma", "group_lasso"), ("quantile", "l2")]
)
def test_losses_and_penalties_match_a_fit_on_the_columns(loss, penalty):
    columns = pd.DataFrame({"x": FRAME.x, "a": np.log(FRAME.z), "b": FRAME.x * np.log(FRAME.z)})
    model = LinearRegressor(loss, penalty, formula="y ~ x * log(z)").fit(FRAME)
    assert_allclose(model.coef_, LinearRegressor(loss, penalty).fit(columns, FRAME.y).coef_, 1e-4)


def test_date_levels_do_not_depend_on_the_dtype():
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(FRAME.year, "D")
    model, expected = fit("y ~ C(day)", FRAME.assign(day=days)), fit("y ~ C(year)")
    assert model.feature_names_ == ["C(day) = 2020-01-11", "C(day) = 2025-06-23"]
    assert_allclose(model.predict(FRAME.assign(day=days.dt.date)), expected.predict(FRAME))


def test_an_intercept_alone_needs_no_tuning():
    assert_allclose(LinearRegressor(formula="y ~ 1").fit(FRAME).intercept_, FRAME.y.mean())
    result = fit_table(FRAME, formula="y ~ 1")
    assert_allclose(result.estimator.intercept_, FRAME.y.mean())


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(FunctionTransformer(), LinearRegressor(alpha=0.01))
    grid = {"linearregressor__formula": ["log(y) ~ z", "log(y) ~ x + zone"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(FRAME)
    assert list(search.best_params_.values()) == ["log(y) ~ x + zone"]


def test_formula_needs_a_frame_and_no_expansion():
    with pytest.raises(TypeError, match="must be a pandas, Polars or Arrow frame"):
        fit("x0", np.eye(3), y=[1, 2, 3])
    with pytest.raises(InputError, match="Omit one"):
        LinearRegressor(formula="y ~ x", expand="splines").fit(FRAME)


@pytest.mark.parametrize("right_side", ["I(x > 0):z", "I(x > 0) / z", "0 + I(x > 0)", "I(x > 0)"])
def test_a_comparison_is_coded_as_a_category(right_side):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("xzy"))
    expected = smf.ols(f"y ~ {right_side}", frame).fit().fittedvalues
    assert_allclose(fit(f"y ~ {right_side}", frame).predict(frame), expected, atol=1e-9)


def test_an_ordinal_model_with_a_formula_offset_is_evaluated():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(400, 2)), schema=["x", "z"])
    frame = frame.with_columns(y=np.digitize(frame["x"] * 2 + rng.logistic(size=400), [-1, 1]))
    model = LinearClassifier("ordinal", alpha=0, formula="y ~ x + offset(z / 9)").fit(frame[:200])
    assert "better" in evaluate(model, frame[200:]).verdict


def test_proportions_without_trials_get_a_note():
    frame = pl.DataFrame({"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.3, 0.2, 0.6, 0.9, 0.8]})
    assert "one trial" in str(fit("y ~ x", frame, "binomial").summary())
    assert "one trial" not in str(fit("y ~ x", frame, "binomial", sample_weight=[10] * 6).summary())


def test_an_offset_that_is_given_twice_is_rejected():
    frame = pl.DataFrame({"x": [0, 1, 2, 3], "years": [1, 2, 3, 4], "y": [1, 3, 2, 6]})
    with pytest.raises(InputError, match="count twice"):
        fit("y ~ x + offset(log(years))", frame, "poisson", offset=frame["years"].log())


def test_a_file_may_spell_the_columns_in_another_case(tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).random((60, 2)), schema=["unit_price", "area"])
    frame.rename({"unit_price": "Unit Price", "area": "AREA"}).write_csv(tmp_path / "sales.csv")
    formula = "log(unit_price) ~ sqrt(area)"
    result = fit_table(tmp_path / "sales.csv", formula=formula, alpha=0)
    assert_allclose(result.estimator.coef_, fit(formula, frame).coef_)
