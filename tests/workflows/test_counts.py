"""The task and the loss that an offset implies."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import PoissonRegressor

import lineal
from lineal.workflows import fit_table


def make_claims(log_rate):
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=300), rng.uniform(-1, 0, 300)
    y = rng.poisson(np.exp(0.5 * x + offset + log_rate))
    return pl.DataFrame({"x": x, "offset": offset, "y": y})


@pytest.mark.parametrize("log_rate", [0, 4])
def test_counts_with_an_offset_are_fitted_by_poisson_regression(log_rate):
    table = make_claims(log_rate)
    with pytest.warns(lineal.DataWarning, match="Poisson") as records:
        estimator = fit_table(table, "y", offset="offset", alpha=0).estimator
    exposure = np.exp(table["offset"].to_numpy())
    reference = PoissonRegressor(alpha=0, tol=1e-10)
    reference.fit(table[["x"]].to_numpy(), table["y"].to_numpy() / exposure, exposure)
    assert estimator.coef_ == pytest.approx(reference.coef_, rel=1e-5)
    assert len(records) == 1


@pytest.mark.filterwarnings("ignore::lineal.DataWarning")
@pytest.mark.parametrize(
    ("columns", "params", "expected"),
    [
        ({"y": pl.col("y").clip(0, 1)}, {}, "logistic"),
        ({"y": pl.col("y") - 1}, {}, "squared"),
        ({"y": pl.int_range(300) + pl.col("y"), "offset": pl.int_range(300)}, {}, "squared"),
        ({}, {"loss": "huber"}, "huber"),
    ],
)
def test_other_targets_and_explicit_losses_are_not_poisson(columns, params, expected):
    table = make_claims(0).with_columns(**columns)
    result = fit_table(table, "y", offset="offset", alpha=0.1, **params)
    assert result.estimator.loss == expected
    assert (result.task == "classification") == (expected == "logistic")
