import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

RNG = np.random.default_rng(0)
A, B, ZONE = RNG.normal(50, 2, 1000), RNG.normal(size=1000), RNG.integers(3, size=1000)
FRAME = pl.DataFrame({"id": range(1000), "zone": np.take(list("pqr"), ZONE), "a": A, "b": B})
ZONE_EFFECT = np.take([0.0, 5, 1], ZONE)


@pytest.mark.filterwarnings("ignore::lineal.DataWarning")
@pytest.mark.parametrize("alpha", [0, 1e-10])
def test_importance_is_the_standard_deviation_of_a_column_effect(alpha):
    model = lineal.LinearRegressor(alpha=alpha).fit(FRAME, ZONE_EFFECT - 3 * A).model_
    expected = [0, ZONE_EFFECT.std(), 3 * A.std(), 0]
    assert_allclose(model.compute_column_importances(), expected, atol=1e-6)


def test_importance_for_an_array_does_not_depend_on_units():
    model = lineal.LinearRegressor(alpha=0).fit(np.c_[A * 1e3, B], A + B).model_
    assert_allclose(model.compute_column_importances(), [A.std(), B.std()])


@pytest.mark.parametrize(("expand", "pair_weight"), [("splines", 0), ("polynomial", 1)])
def test_importance_includes_curves_and_pairs(expand, pair_weight):
    curve, pair = (A - 50) ** 2 / 4, pair_weight * (A - 50) * B
    model = lineal.LinearRegressor(alpha=0, expand=expand).fit(FRAME.drop("id"), curve + pair)
    expected = [0, np.hypot(curve.std(), pair.std()), pair.std()]
    assert_allclose(model.model_.compute_column_importances(), expected, rtol=0.15, atol=1e-6)
