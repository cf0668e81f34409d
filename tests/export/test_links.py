"""Each link function exports to rounding error, also in the tails."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lineal import LinearClassifier, LinearRegressor
from lineal.workflows import fit_table, predict_table


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (LinearRegressor("binomial"), [0, 0.5, 0.2, 0.7, 0.6, 1]),
        (LinearClassifier("probit"), [0, 0, 1, 0, 1, 1]),
        (LinearClassifier("probit", threshold=0.2), [0, 0, 1, 0, 1, 1]),
        (LinearClassifier("ordinal(order=['c', 'a', 'b'])"), list("cacbab")),
    ],
    ids=["binomial", "probit", "threshold", "ordinal"],
)
def test_export_matches_the_model(engine, estimator, y):
    model = estimator.set_params(alpha=0).fit(np.arange(6.0)[:, None], y).model_
    X = np.r_[np.linspace(-40, 40, 201), -1e5, 1e5][:, None]
    actual, scores = engine(model, pl.DataFrame({"x0": X[:, 0]})), model.scores(X)
    if model.classes is None:
        assert_allclose(actual["prediction"], model.predictions(scores), rtol=1e-12, atol=1e-140)
        return
    assert_array_equal(actual["prediction"], model.predictions(scores))
    probabilities = np.transpose([actual[name] for name in model.probability_names])
    assert_allclose(probabilities, model.probabilities(scores), rtol=1e-12, atol=1e-140)


def test_export_multiplies_by_the_exposure(engine):
    table = pl.DataFrame({"x": np.arange(30.0), "years": np.arange(30) % 4 + 0.5})
    table = table.with_columns(claims=np.arange(30) % 7)
    model = fit_table(table, "claims", exposure="years", alpha=0).estimator.model_
    expected = predict_table(model, table).frame["prediction"]
    assert_allclose(engine(model, table)["prediction"], expected, rtol=1e-12)
