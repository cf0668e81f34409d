"""Exports of formula models, against `predict`."""

import numpy as np
import polars as pl
import pytest
from helpers.formula_data import FORMULAS, make_frame
from numpy.testing import assert_allclose

from lineal import LinearRegressor

TRAINING = pl.from_pandas(make_frame())


@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ offset(x)"])
def test_export_matches_predict(formula, engine):
    model = LinearRegressor(alpha=0.01, formula=formula).fit(TRAINING).model_
    unusual = {"x": [0, 9, None], "z": [1, 1.5, 7], "year": [8, 11, 3000], "zone": ["new"] * 3}
    unusual["x"][2] = 1 if "offset(x)" in formula else None
    extra = TRAINING[:3].with_columns(pl.DataFrame(unusual, strict=False)).cast(TRAINING.schema)
    rows = pl.concat([TRAINING, extra])
    assert_allclose(engine(model, rows)["prediction"], model.scores(rows)[:, 0], 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("term", "z"),
    [
        ("log(z)", 0),
        ("I(1 / z)", 0),
        ("I(z^-0.5)", 0),
        ("cut(z, [1, 2, 3])", 4),
        ("offset(z)", None),
    ],
)
def test_an_undefined_value_has_no_prediction(term, z, engine):
    model = LinearRegressor(alpha=0, formula=f"y ~ x + {term}").fit(TRAINING).model_
    rows = TRAINING[:2].with_columns(z=pl.Series([z, 2], dtype=pl.Float64))
    assert np.isnan(np.array(engine(model, rows)["prediction"], float)).tolist() == [True, False]
