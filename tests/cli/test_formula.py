"""--formula, in memory and streamed."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers.formula_data import make_frame
from numpy.testing import assert_allclose

import lineal
from lineal.io import discovery


@pytest.fixture(params=["memory", "stream"])
def frame(request, run_cli, monkeypatch):
    if request.param == "stream":
        monkeypatch.setattr(discovery, "STREAMING_MIN_BYTES", 0)
    frame = make_frame()
    frame.loc[2, "y"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def test_fit_predict_and_evaluate_on_the_scale_of_the_left_side(run_cli, frame):
    formula = "log(y) ~ bs(z, 4) + x * zone + C(year) + offset(z / 9)"
    result = run_cli("fit data.csv --alpha 0 --group year --out m.json --formula", formula)
    assert "1 of 240 rows have no 'log(y)'" in result.err
    expected = lineal.LinearRegressor(alpha=0, formula=formula).fit(frame.dropna())
    assert_allclose(lineal.load("m.json").coef_, expected.coef_)
    frame.drop(columns=["y", "kind"]).to_csv("rows.csv", index=False)
    run_cli("predict m.json rows.csv --explain --out scored.csv")
    assert_allclose(pd.read_csv("scored.csv")["prediction"], expected.predict(frame))
    rmse = np.sqrt(np.nanmean((np.log(frame.y) - expected.predict(frame)) ** 2))
    for command in "evaluate m.json data.csv", "fit data.csv --test data.csv --alpha 0":
        arguments = ["--formula", formula] if command.startswith("fit") else []
        metrics = json.loads(run_cli(f"{command} --json", *arguments).out)["metrics"]
        assert_allclose(metrics["rmse"]["value"], rmse)
    assert "scale of log(y)" in run_cli("show m.json").out


def test_task_follows_from_the_left_side(run_cli, frame):
    assert "classification" in run_cli("fit data.csv --formula", "I(y > 1) ~ .").out
    assert "classification" in run_cli("fit data.csv --target kind --formula", "x + log(z)").out
    assert "poisson loss" in run_cli("fit data.csv --formula", "count ~ x + offset(log(z))").out


def test_errors(run_cli, frame):
    assert "Omit --target" in run_cli("fit data.csv --target z --formula y~x", status=1).err
    assert "Did you mean 'zone'" in run_cli("fit data.csv --formula y~zoen", status=1).err
    frame.loc[6, "z"] = 0
    frame.to_csv("data.csv", index=False)
    for formula in "y~log(z)", "log(z)~x":
        assert "data row 7," in run_cli(f"fit data.csv --formula {formula}", status=1).err
