"""The workflows from Python. tests/cli covers them on files, streamed and on a cluster."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import lineal
from lineal.model import Model
from lineal.schema.options import ReadOptions
from lineal.workflows import compare_table, evaluate_table, fit_table, predict_table


def make_table(seed):
    rng = np.random.default_rng(seed)
    x, region = rng.normal(50, 10, 200).round(2), rng.choice(["north", "south"], 200)
    y = (x / 5 + (region == "south") + rng.normal(size=200)).round(3)
    return pl.DataFrame({"x": x, "region": region, "w": rng.integers(1, 4, 200), "y": y})


TRAIN, TEST = make_table(0), make_table(1)


@pytest.fixture(scope="module")
def estimator():
    return fit_table(TRAIN, "y", weight="w", alpha=0).estimator


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_a_frame_gives_the_same_result_as_its_file(convert, tmp_path):
    TRAIN.write_csv(path := tmp_path / "train.csv")
    expected = fit_table(path, "y", weight="w", alpha=0)
    actual = fit_table(convert(TRAIN), "y", weight="w", alpha=0)
    assert_array_equal(actual.estimator.coef_, expected.estimator.coef_)
    assert str(actual.report) == str(expected.report)
    scored = predict_table(actual.estimator, convert(TRAIN), keep="region", explain=True)
    expected_scored = predict_table(actual.estimator, path, keep="region", explain=True)
    assert_frame_equal(scored.frame, expected_scored.frame)


def test_notes_are_returned_and_nothing_is_printed(capsys, tmp_path):
    table, received = TRAIN.with_columns(TRAIN["y"].clone().scatter([3, 7], None)), []
    fitted = fit_table(table, "y", weight="w", alpha=1, on_note=received.append)
    assert (fitted.task, fitted.row_count) == ("regression", 198)
    assert received == fitted.notes
    assert "2 of 200 rows" in fitted.notes[0]
    assert "no weight column 'w'" in evaluate_table(fitted.estimator, TEST.drop("w")).notes[0]
    unseen = TEST.with_columns(region=pl.lit("=east"))
    scored = predict_table(fitted.estimator, unseen, keep="region", out=tmp_path / "scored.csv")
    assert (scored.frame, scored.row_count, scored.flagged_count) == (None, 200, 200)
    assert len(scored.notes) == 2
    assert capsys.readouterr() == ("", "")


def test_the_saved_model_records_roles_and_missing_values(tmp_path):
    table = TRAIN.with_columns(TRAIN["x"].clone().scatter([3, 7], -999))
    path, options = tmp_path / "model.json", ReadOptions(missing=["-999"])
    fit_table(table, "Y", weight="w", alpha=1, options=options, out=path)
    assert Model.load(path).roles == {"target": ["y"], "weight": "w"}
    with_nulls = table.with_columns(pl.col("x").replace(-999, None))
    assert_allclose(lineal.load(path).predict(table), lineal.load(path).predict(with_nulls))


def test_predict_accepts_a_path_a_model_or_an_estimator(estimator, tmp_path):
    estimator.save(path := tmp_path / "model.json")
    for model in (path, estimator.model_, estimator):
        assert_array_equal(predict_table(model, TEST).frame["prediction"], estimator.predict(TEST))


def test_evaluate_and_compare_use_the_training_roles(estimator):
    expected = lineal.metrics.mae(TEST["y"], estimator.predict(TEST), sample_weight=TEST["w"])
    metrics = evaluate_table(estimator, TEST).report.to_dict()["metrics"]
    assert metrics["mae"]["value"] == pytest.approx(expected)
    models = {"full": estimator, "weak": fit_table(TRAIN, "y", drop="x", alpha=0).estimator}
    metrics = compare_table(models, TEST).comparison.to_dict()["models"]["full"]
    assert metrics["mae"]["value"] == pytest.approx(expected)


def test_a_loss_object_for_regression_only_sets_the_task():
    assert fit_table(TRAIN, "w", alpha=1).task == "classification"
    assert fit_table(TRAIN, "w", alpha=1, loss=lineal.losses.Poisson()).task == "regression"


def test_errors_name_python_parameters(estimator):
    with pytest.raises(ValueError, match=r"firth=True cannot apply.*task='classification'"):
        fit_table(TRAIN, "y", firth=True)
    rescaled = TEST.with_columns(pl.col("x") * 1000)
    with pytest.raises(lineal.ScaleError, match="force=True"):
        predict_table(estimator, rescaled)
    assert "another scale" in predict_table(estimator, rescaled, force=True).notes[0]


@pytest.mark.parametrize("workflow", [predict_table, evaluate_table])
def test_an_unfitted_estimator_is_rejected(workflow):
    with pytest.raises(TypeError, match="fitted"):
        workflow(lineal.LinearRegressor(), TEST)


def test_scoring_imports_no_fitting_library_and_no_command(estimator, tmp_path):
    estimator.save(tmp_path / "model.json")
    TEST.write_csv(tmp_path / "test.csv")
    script = (
        "import sys; from lineal.workflows import predict_table\n"
        "predict_table('model.json', 'test.csv'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"numba", "sklearn", "scipy", "lineal.cli"}.intersection(modules.split())
