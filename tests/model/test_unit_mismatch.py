import numpy as np
import pandas as pd
import pytest

import lineal
from lineal.model import Model, ScaleError, any_scale
from lineal.report import held_out
from lineal.tables import Encoder


def make_incomes(n_rows):
    return pd.DataFrame({"income": np.random.default_rng(0).lognormal(4, 0.7, n_rows)})


MODEL = Model(np.ones((1, 1)), np.zeros(1), "identity", Encoder.learn(make_incomes(500)))


@pytest.mark.parametrize("n_rows", [2, 50, 50_000])
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_unit_mismatch_rejects_a_batch_of_any_size(n_rows, factor):
    frame = make_incomes(n_rows)
    assert MODEL.check_input_scale(frame).height == n_rows
    with pytest.raises(ScaleError, match="'income' is on another scale"):
        MODEL.check_input_scale(frame * factor)


def test_any_scale_disables_the_check_only_inside_its_block():
    frame = make_incomes(50) * 1000
    with any_scale():
        assert np.array_equal(MODEL.scores(MODEL.check_input_scale(frame)), frame)
    MODEL.check_input_scale(frame[:1])
    with pytest.raises(ScaleError):
        MODEL.check_input_scale(frame)


def test_a_few_values_among_zeros_do_not_fix_the_scale():
    def make_pools(areas):
        return pd.DataFrame({"pool": [*areas, *[0] * 1000]})

    encoder = Encoder.learn(make_pools([144, 144, 228]))
    encoder.check_scale(make_pools(range(400, 700, 25)))
    with pytest.raises(ScaleError):
        encoder.check_scale(make_pools(range(400_000, 700_000, 25_000)))


def test_estimators_check_a_batch_but_not_their_own_folds():
    X = make_incomes(200)
    y = np.log(X["income"])
    with pytest.raises(lineal.ScaleError, match="any_scale"):
        lineal.LinearRegressor().fit(X, y).predict(X * 1000)
    X.loc[150:, "income"] *= 1000
    assert held_out(lineal.LinearRegressor(), X, y, time=np.arange(200)).to_dict()["rows"] > 0


def test_evaluate_and_compare_check_the_scale():
    X = make_incomes(200)
    y = np.log(X["income"])
    model = lineal.LinearRegressor().fit(X, y)
    with pytest.raises(ScaleError):
        lineal.evaluate(model, X * 1000, y)
    with pytest.raises(ScaleError):
        lineal.compare([model, model], X * 1000, y)
    with any_scale():
        assert lineal.evaluate(model, X * 1000, y).figures["rmse"].standing == "worse"


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy"])
def test_no_subset_of_the_training_rows_is_rejected(distribution):
    values = getattr(np.random.default_rng(0), distribution)(size=2000)
    frame = pd.DataFrame({"x": values[np.argsort(np.abs(values))]})
    encoder = Encoder.learn(frame)
    for row_count in (2, 10, 200):
        encoder.check_scale(frame.head(row_count))
        encoder.check_scale(frame.tail(row_count))
    for factor in (1000, 0.001):
        with pytest.raises(ScaleError):
            encoder.check_scale(frame * factor)
