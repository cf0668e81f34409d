import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import lineal
from lineal.workflows import predict

FORMULAS = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "{=A1}", "-1.5", "http://example.com", "007"]


def test_output_equals_the_estimators_predictions_exactly(run_cli, new_loans):
    frame, model = run_cli("predict default.json new.csv").frame, lineal.load("default.json")
    assert frame.columns == ["prediction", "probability_no", "probability_yes", "flags"]
    assert_array_equal(frame[:, 1:3].to_numpy(), model.predict_proba(new_loans))
    assert frame["prediction"].to_list() == model.predict(new_loans).tolist()
    assert run_cli("predict default.json new.csv --json").json == frame.to_dicts()


def test_another_spelling_order_and_one_row_on_standard_input(run_cli, new_loans, monkeypatch):
    id_, income, debt, region = new_loans.row(0)[:4]
    text = f"Region;DEBT ;Income;id\r\n{region.upper()};{debt};{income};{id_}\r\n".replace(".", ",")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    assert_frame_equal(
        run_cli("predict cost.json -").frame, run_cli("predict cost.json new.csv").frame[:1]
    )


def test_batches_change_nothing(run_cli, new_loans, monkeypatch):
    pl.concat([new_loans] * 12).write_csv("big.csv")
    expected = run_cli("predict default.json big.csv --explain").frame
    monkeypatch.setattr(predict, "_BATCH_VALUES", 1)
    assert_frame_equal(run_cli("predict default.json big.csv --explain").frame, expected)


def test_out_of_distribution_rows_are_scored_and_flagged(run_cli):
    Path("odd.csv").write_text("income,debt,region\n50,5,north\n50,5,moon\n50,500,west\n")
    result = run_cli("predict default.json odd.csv")
    assert result.frame["flags"].str.extract(r"^(\w+):").to_list() == [None, "region", "debt"]
    assert "flagged 2 of 3 rows" in result.err


def test_a_missing_column_is_named(run_cli, new_loans):
    new_loans.drop("debt").write_csv("new.csv")
    assert "'debt'" in run_cli("predict default.json new.csv --force", status=1).err


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_another_scale_stops_unless_forced(run_cli, new_loans, command):
    new_loans.with_columns(pl.col("income") * 1000).write_csv("new.csv")
    assert "'income' is on another scale" in run_cli(f"{command} cost.json new.csv", status=1).err
    assert "another scale" in run_cli(f"{command} cost.json new.csv --force").err


def test_explain_class_lists_only_the_reasons_toward_that_class(run_cli, loans, new_loans):
    model, columns = lineal.load("default.json"), ["income", "debt", "region"]
    frame = run_cli(f"predict default.json new.csv --explain-class {model.classes_[1]}").frame
    assert frame["prediction"].n_unique() == 2 and frame["reason_3"].has_nulls()
    for row, scored in zip(new_loans[:10].iter_slices(1), frame.to_dicts(), strict=False):
        changes = {
            name: model.decision_function(
                loans.with_columns(pl.lit(row[name][0]).alias(name))
            ).mean()
            - model.decision_function(loans).mean()
            for name in columns
        }
        expected = sorted((name for name in columns if changes[name] > 0), key=changes.get)[::-1]
        assert [scored[f"reason_{rank}"] for rank in (1, 2, 3)] == [*expected, *[None] * 3][:3]
    assert (
        "needs a classifier" in run_cli("predict cost.json new.csv --explain-class 1", status=1).err
    )


def test_explain_adds_up_and_intervals_match_statsmodels(run_cli, loans, new_loans):
    frame = run_cli("predict cost.json new.csv --explain --interval prediction --level 0.9").frame
    total = frame.select(pl.sum_horizontal("^contribution_.*$")).to_series()
    assert_allclose(total, frame["prediction"] - loans["cost"].mean(), atol=1e-9)
    assert set(frame["reason_1"]) <= {"income", "debt", "region"}
    reference = smf.ols("cost ~ income + debt + region", loans.to_pandas()).fit()
    expected = reference.get_prediction(new_loans.to_pandas()).conf_int(obs=True, alpha=0.1)
    assert_allclose(frame["lower", "upper"].to_numpy(), expected, rtol=1e-8)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl", "xlsx"])
def test_text_stays_text_in_every_format(run_cli, new_loans, suffix):
    new_loans[:8].with_columns(pl.Series("=id", FORMULAS)).write_csv("new.csv")
    run_cli(f"predict cost.json new.csv --keep =id --keep id --out out.{suffix}")
    path, expected, name = f"out.{suffix}", FORMULAS, "=id"
    if suffix in ("csv", "tsv"):
        frame = pl.read_csv(
            path, separator="," if suffix == "csv" else "\t", schema_overrides={"id": pl.String}
        )
        expected, name = [f"'{text}" for text in FORMULAS[:4]] + FORMULAS[4:], "'=id"
    else:
        frame = {"parquet": pl.read_parquet, "jsonl": pl.read_ndjson, "xlsx": pl.read_excel}[
            suffix
        ](path)
    assert frame[name].to_list() == expected
    assert frame["id"].to_list() == new_loans["id"][:8].to_list()
    assert_allclose(
        frame["prediction"], lineal.load("cost.json").predict(new_loans[:8]), rtol=1e-14
    )
    if suffix == "xlsx":
        with zipfile.ZipFile(path) as book:
            assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_a_model_fitted_on_an_array_takes_columns_by_position(run_cli, loans):
    X = loans["income", "debt"].to_numpy()
    model = lineal.LinearRegressor().fit(X, loans["cost"].to_numpy())
    model.save("array.json")
    loans["id", "income", "debt"].write_csv("a.csv")
    assert_allclose(
        run_cli("predict array.json a.csv --keep id").frame["prediction"], model.predict(X)
    )
    loans["cost", "income", "debt"].write_csv("b.csv")
    value = run_cli("evaluate array.json b.csv --target cost --json").json["metrics"]["mae"][
        "value"
    ]
    assert value == pytest.approx(np.abs(model.predict(X) - loans["cost"].to_numpy()).mean())


@pytest.mark.parametrize("out", ["new.csv", "link.csv", "hard.csv", "cost.json", "a.xls", "."])
def test_a_bad_output_is_rejected_and_the_inputs_are_unchanged(run_cli, out):
    Path("link.csv").symlink_to("new.csv")
    Path("hard.csv").hardlink_to("new.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run_cli(f"predict cost.json new.csv --out {out}", status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_model_stores_declared_missing_values(run_cli, loans):
    is_missing = pl.int_range(pl.len()) % 7 == 0
    columns = {"income": -999, "debt": "refused", "region": "-999"}

    def insert_markers(codes):
        return loans.drop("id", "default").with_columns(
            pl.when(is_missing).then(pl.lit(code)).otherwise(name).alias(name)
            for name, code in codes
        )

    insert_markers(columns.items()).write_csv("coded.csv")
    empty = insert_markers((name, None) for name in columns)
    empty.write_csv("empty.csv")
    run_cli("fit coded.csv --target cost --missing -999 --missing refused --out coded.json")
    run_cli("fit empty.csv --target cost --out empty.json")
    expected = run_cli("predict empty.json empty.csv").frame
    assert_frame_equal(run_cli("predict coded.json coded.csv").frame, expected)
    assert_allclose(
        lineal.load("coded.json").predict(insert_markers(columns.items())), expected[:, 0]
    )
    assert (
        run_cli("evaluate coded.json coded.csv").out == run_cli("evaluate empty.json empty.csv").out
    )
