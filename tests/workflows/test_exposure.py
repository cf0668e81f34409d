"""The exposure role, and the order of an ordinal target."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.workflows import evaluate_table, fit_table, predict_table


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=300), rng.uniform(0.1, 3, 300)
    claims = rng.poisson(years * np.exp(x / 2) * rng.gamma(2, 0.5, 300))
    return pl.DataFrame({"x": x, "years": years, "claims": claims})


@pytest.mark.parametrize("params", [{}, {"loss": "negative_binomial"}])
def test_an_exposure_is_an_offset_of_its_logarithm(table, params, tmp_path):
    path, offset = tmp_path / "model.json", np.log(table["years"].to_numpy())
    fit_table(table, "claims", exposure="years", alpha=0, out=path, **params)
    model = lineal.LinearRegressor(params.get("loss", "poisson"), alpha=0)
    expected = model.fit(table[["x"]], table["claims"], offset=offset).predict(table, offset=offset)
    assert_allclose(predict_table(path, table).frame["prediction"], expected)
    renamed = table.rename({"years": "term"})
    assert_allclose(predict_table(path, renamed, exposure="term").frame["prediction"], expected)
    rmse = evaluate_table(path, table).report.figures["rmse"].model.value
    assert_allclose(rmse, np.sqrt(np.mean((table["claims"].to_numpy() - expected) ** 2)))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"exposure": "years", "loss": "squared"}, "log link"),
        ({"exposure": "years", "offset": "x"}, "Omit offset"),
        ({"exposure": "x"}, "is not positive in data row 2"),
    ],
)
def test_an_invalid_exposure_is_rejected(table, params, message):
    with pytest.raises(ValueError, match=message):
        fit_table(table, "claims", **params)


def test_an_enum_target_keeps_its_order(table):
    levels = ["none", "few", "many"]
    y = pl.Series("y", np.array(levels)[table["claims"].clip(0, 2)], pl.Enum(levels))
    fitted = fit_table(table[["x"]].with_columns(y), "y", loss="ordinal", alpha=0).estimator
    assert fitted.summary().names.tolist() == ["none|few", "few|many", "x"]
    assert len(predict_table(fitted, table, explain=True).frame) == len(table)
