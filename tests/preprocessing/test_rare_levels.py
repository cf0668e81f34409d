"""A penalized fit stores no rare level, and an unpenalized fit pools none."""

import json

import numpy as np
import polars as pl
import pytest

import lineal
from lineal.preprocessing import column_fitting
from lineal.tables import Encoder

pytestmark = pytest.mark.filterwarnings("ignore::lineal.DataWarning")


@pytest.mark.parametrize("rare_count", [1, 8, 100])
def test_rare_values_and_their_aliases_are_not_stored(rare_count):
    rare = ["secret@example.com", *(f"secret{'x' * i}" for i in range(1, rare_count))]
    frame = pl.DataFrame({"contact": [*rare, rare[0].upper(), *["none"] * 40]})
    encoder = Encoder.learn(frame)
    assert encoder.feature_names == ["contact = none", "contact = (rare)"]
    assert "secret" not in json.dumps(encoder.to_dict()).lower()


def test_pooled_level_is_not_read_as_its_case_variant():
    labels = [*["AA"] * 10, "aa", *(f"level{i}" for i in range(40))]
    encoder = Encoder.learn(pl.DataFrame({"code": labels}))
    assert encoder.transform(pl.DataFrame({"code": ["AA", "aa"]})).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_unpenalized_fit_keeps_every_level_or_raises(fit_intercept, monkeypatch):
    codes = np.r_[np.arange(60), np.zeros(40, int)]
    X, y = pl.DataFrame({"site": [f"site{x}" for x in codes]}), np.sin(codes)
    estimator = lineal.LinearRegressor(alpha=0, fit_intercept=fit_intercept)
    np.testing.assert_allclose(estimator.fit(X, y).predict(X), y, atol=1e-9)
    monkeypatch.setattr(column_fitting, "MAX_LEVELS_UNPENALIZED", 50)
    with pytest.raises(ValueError, match="'site' has 60 levels"):
        estimator.fit(X, y)
