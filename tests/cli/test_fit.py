from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics

import lineal
from lineal.model import Model

DEFAULT = "fit loans.csv --target default --drop cost"
COST = "fit loans.csv --target cost --drop default --drop region"


def load_coefficients(path="m.json"):
    model = Model.load(path)
    return np.c_[model.intercept, model.coef].squeeze()


def make_design(frame):
    return sm.add_constant(frame["income", "debt"].to_numpy())


def test_fit_prints_a_summary_and_writes_no_file_by_default(run_cli):
    before = set(Path().iterdir())
    result = run_cli("fit example:penguins --target species")
    for phrase in (
        "classification of 'species'",
        "344 rows",
        "tuned",
        "baseline",
        "What drives the prediction",
    ):
        assert phrase in result.out
    assert set(Path().iterdir()) == before


def test_the_saved_model_is_the_one_python_fits_on_all_rows(run_cli, loans, new_loans):
    expected = lineal.LinearClassifier().fit(loans["income", "debt", "region"], loans["default"])
    saved = lineal.load("default.json")
    assert_allclose(saved.predict_proba(new_loans), expected.predict_proba(new_loans), rtol=1e-9)
    assert saved.model_.roles == {"target": ["default"]}


def test_json_and_the_report(run_cli):
    result = run_cli(f"{DEFAULT} --json --report r.html")
    assert result.json["fit"]["columns"] == ["income", "debt", "region"]
    assert (result.json["positive"], result.json["rows"]) == ("yes", 300)
    assert result.json["metrics"]["roc_auc"]["standing"] == "better"
    assert "'id' is left out" in result.out + result.err
    assert "<html" in Path("r.html").read_text()


def test_weights_and_rows_without_a_target(run_cli, loans):
    frame = loans.with_columns(w=pl.int_range(300) % 4, cost=loans["cost"].scatter([3, 7], None))
    frame.write_csv("loans.csv")
    result = run_cli(f"{COST} --weight W --alpha 0 --out m.json")
    complete = frame.drop_nulls()
    expected = (
        sm.WLS(complete["cost"].to_numpy(), make_design(complete), complete["w"].to_numpy())
        .fit()
        .params
    )
    assert_allclose(load_coefficients(), expected, rtol=1e-9)
    assert "2 of 300 rows have no 'cost'" in result.err


def test_a_poisson_loss_implies_regression_and_the_model_records_its_offset(run_cli, loans):
    rng = np.random.default_rng(0)
    offset = rng.uniform(-1, 1, 300)
    counts = rng.poisson(np.exp(offset + loans["debt"].to_numpy() / 9))
    loans["income", "debt"].with_columns(n=counts, log_time=offset).write_parquet("c.parquet")
    run_cli("fit c.parquet --target n --loss poisson --offset log_time --alpha 0 --out m.json")
    expected = sm.GLM(counts, make_design(loans), sm.families.Poisson(), offset=offset).fit()
    assert_allclose(run_cli("predict m.json c.parquet").frame["prediction"], expected.mu, rtol=1e-7)
    assert run_cli("evaluate m.json c.parquet --json").json["rows"] == 300
    assert "log_time" in run_cli("predict m.json new.csv", status=1).err


def test_several_targets(run_cli, loans):
    run_cli(f"{COST} --target debt --alpha 0 --out m.json")
    expected = np.polyfit(loans["income"], loans["cost", "debt"].to_numpy(), 1)[::-1].T
    assert_allclose(load_coefficients(), expected, rtol=1e-9)
    scored = run_cli("predict m.json new.csv --explain").frame
    assert {"prediction_cost", "prediction_debt", "reason_1_debt"} < set(scored.columns)
    assert len(run_cli("evaluate m.json new.csv --json").json["targets"]) == 2


def test_a_test_file_is_evaluated_and_never_fitted(run_cli, loans, new_loans):
    new_loans.select(reversed(new_loans.columns)).write_csv(
        "t.csv", separator=";", decimal_comma=True
    )
    result = run_cli(f"{COST} --alpha 0 --test t.csv --json --out m.json")
    expected = sm.OLS(loans["cost"].to_numpy(), make_design(loans)).fit()
    assert_allclose(load_coefficients(), expected.params, rtol=1e-9)
    error = metrics.root_mean_squared_error(
        new_loans["cost"], expected.predict(make_design(new_loans))
    )
    assert result.json["metrics"]["rmse"]["value"] == pytest.approx(error)


def test_declared_kinds_hold_for_the_test_file(run_cli, loans):
    loans.with_columns(note=pl.col("region") + " side", zip=pl.int_range(300) % 3).write_csv(
        "t.csv"
    )
    run_cli(
        "fit t.csv --target cost --kinds note=text --kinds zip=category --test t.csv --out m.json"
    )
    assert {'note has "west"', "zip = 2"} < set(Model.load("m.json").feature_names)


def test_grouped_and_time_series_validation(run_cli, loans):
    day = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(300).shuffle(0))
    loans.with_columns(day=day, branch=pl.int_range(300) // 10).write_csv("loans.csv")
    grouped = run_cli(f"{COST} --group branch --drop day --json").json
    assert "group" in grouped["held_out"]
    timed = run_cli(f"{COST} --time day --drop day --drop branch --json --out m.json").json
    assert "earlier" in timed["held_out"]
    assert grouped["fit"]["columns"] == timed["fit"]["columns"] == ["income", "debt"]
    assert run_cli("evaluate m.json new.csv --json").json["rows"] == 200


@pytest.mark.parametrize(
    ("flags", "params"),
    [
        (
            "--penalty elastic_net(l1_ratio=0.3) --alpha 0.01",
            {"penalty": "elastic_net(l1_ratio=0.3)", "alpha": 0.01},
        ),
        ("--rule 1se --cv 3", {"alpha": lineal.Auto(rule="1se"), "cv": 3}),
        (
            "--alpha 1 --no-standardize --no-fit-intercept",
            {"alpha": 1, "standardize": False, "fit_intercept": False},
        ),
        ("--class-weight YES=3 --class-weight no=1", {"class_weight": {"yes": 3, "no": 1}}),
        (
            "--class-weight balanced --expand polynomial",
            {"class_weight": "balanced", "expand": "polynomial"},
        ),
        ("--min-recall 0.9 --confidence 0.8", {"threshold": lineal.thresholds.MinRecall(0.9, 0.8)}),
        ("--min-cost 1 5", {"threshold": lineal.thresholds.MinCost(1, 5)}),
        ("--pos-label no --threshold 0.8", {"pos_label": "no", "threshold": 0.8}),
        ("--firth", {"firth": True}),
    ],
)
def test_flags_are_the_python_parameters(run_cli, loans, flags, params):
    run_cli(f"{DEFAULT} {flags} --test new.csv --out m.json")
    expected = lineal.LinearClassifier(**{"pos_label": "yes", **params})
    expected.fit(loans["income", "debt", "region"], loans["default"])
    assert_allclose(Model.load("m.json").coef, expected.coef_, rtol=1e-9)
    assert Model.load("m.json").threshold == pytest.approx(expected.model_.threshold)


def test_the_minority_class_is_positive_and_minus_one_can_be_named(run_cli, loans):
    loans.with_columns(pl.col("default").replace({"yes": "bad", "no": "good"})).write_csv("a.csv")
    assert "Positive 'bad'" in run_cli("fit a.csv --target default --alpha 1").out
    loans.with_columns(pl.col("default").replace({"yes": "-1", "no": "+1"})).write_csv("b.csv")
    assert (
        run_cli("fit b.csv --target default --alpha 1 --pos-label -1 --json").json["positive"] == -1
    )


def test_a_target_leakage_warning_is_printed_first(run_cli, loans):
    loans.with_columns(written_off=pl.col("default") == "yes").write_csv("loans.csv")
    assert run_cli(DEFAULT).out.startswith("Warning: Column 'written_off' suggests target leakage")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit loans.csv --target defualt", "Did you mean 'default'"),
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit example:pengiuns --target y", "Did you mean 'example:penguins'"),
        (f"{DEFAULT} --loss logistc", "Did you mean 'logistic'"),
        (f"{COST} --loss hinge", "Use --task classification"),
        ("fit loans.csv --target id", "different in every row"),
        (f"{DEFAULT} --pos-label yse", "Unknown class 'yse'"),
        (f"{DEFAULT} --alpha big", "--alpha takes auto or a number"),
        (f"{DEFAULT} --alpha 1 --rule 1se", "choose alpha"),
        (f"{DEFAULT} --threshold 0.2 --best-f1", "each set the threshold"),
        (f"{DEFAULT} --confidence 0.8", "goes with"),
        (f"{DEFAULT} --class-weight 3", "CLASS=WEIGHT"),
        (f"{DEFAULT} --kinds debt", "COLUMN=KIND"),
        (f"{DEFAULT} --weight cost", "'cost' is negative in data row"),
        (f"{DEFAULT} --weight default", "two roles"),
        (f"{DEFAULT} --time region", "dates or numbers"),
        (f"{DEFAULT} --time debt --cv 3", "Leave --cv out"),
        (f"{COST} --min-recall 0.9", "--min-recall cannot apply"),
        (f"{COST} --drop id --drop income --drop debt", "no column to predict from"),
        (f"{COST} --out loans.csv", "it is an input"),
        (f"{COST} --test new.csv --report ./new.csv", "it is an input"),
        (f"{COST} --out a --report a", "two outputs"),
        ("fit absent.csv --target y --out nowhere/m.json", "the directory nowhere does not exist"),
    ],
)
def test_errors_name_the_cause(run_cli, command, cause):
    result = run_cli(command, status=1)
    assert cause in result.err
    assert not result.out


def test_time_does_not_hide_the_groups_from_the_standard_errors(run_cli, loans):
    loans.with_columns(day=np.arange(300), shop=np.arange(300) % 40).write_csv("shops.csv")
    fit, errors = "fit shops.csv --target cost --drop day --group shop", []
    for time in ("", "--time day"):
        run_cli(f"{fit} {time} --alpha 0 --out m.json")
        errors.append([term["std_err"] for term in run_cli("show m.json --json").json["terms"]])
    assert errors[1] == pytest.approx(errors[0])
    assert "ignored" not in run_cli(f"{fit} --time day").err
