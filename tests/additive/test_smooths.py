"""`s()` and `te()` in formulas, against simulated truth and a smoothing spline."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import lineal
from lineal import LinearClassifier, LinearRegressor


def make_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z, firm = rng.random(n_rows), rng.normal(size=n_rows), rng.integers(0, 400, n_rows)
    columns = {"x": x, "z": z, "firm": firm.astype(str), "firm_effect": rng.normal(size=400)[firm]}
    return pl.DataFrame({**columns, "noise": 0.3 * rng.normal(size=n_rows)})


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_a_smooth_is_close_to_a_smoothing_spline(alpha):
    frame = make_frame(500).sort("x").with_columns(y=(6 * pl.col("x")).sin() + pl.col("noise"))
    predictions = LinearRegressor(alpha=alpha, formula="y ~ s(x)").fit(frame).predict(frame)
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    std_error = 0.3 * np.sqrt(8 / 500)  # of a fit with 8 degrees of freedom
    assert np.std(predictions - make_smoothing_spline(x, y, lam=0.01)(x)) < std_error
    assert np.std(predictions - np.sin(6 * x)) < 1.5 * std_error


def test_other_terms_stay_unpenalized_and_unbounded():
    frame = make_frame(2000).with_columns(y=(6 * pl.col("x")).sin() + pl.col("noise") + pl.col("z"))
    model = LinearRegressor(alpha=0, formula="y ~ s(x) + poly(z, 2)").fit(frame)
    residuals, z = frame["y"].to_numpy() - model.predict(frame), frame["z"].to_numpy()
    assert_allclose(residuals @ np.column_stack([z**0, z, z**2]) / 2000, 0, atol=1e-7)
    with lineal.any_scale():
        assert model.predict(frame[:1].with_columns(z=20.0))[0] > 15


def test_a_smooth_beside_absorbed_effects(tmp_path):
    truth = (6 * pl.col("x")).sin() + pl.col("z") / 2 + pl.col("firm_effect")
    frame = make_frame(6000).with_columns(y=truth + pl.col("noise"))
    model = LinearRegressor(alpha=0, formula="y ~ z + s(x) | firm").fit(frame)
    residuals = frame.with_columns(residual=frame["y"] - model.predict(frame))
    assert_allclose(residuals.group_by("firm").mean()["residual"], 0, atol=1e-3)
    summary = model.summary()
    assert summary.estimate[list(summary.names).index("z")] == pytest.approx(0.5, abs=0.015)
    assert not any("firm" in name for name in summary.names)
    model.save(tmp_path / "model.json")
    assert_allclose(lineal.load(tmp_path / "model.json").predict(frame), model.predict(frame))


def test_te_fits_a_surface():
    truth = (3 * pl.col("x")).sin() * pl.col("z").tanh() * 2
    frame = make_frame(3000).with_columns(truth=truth, y=truth + pl.col("noise"))
    predictions = LinearRegressor(formula="y ~ te(x, z)").fit(frame).predict(frame)
    assert np.std(predictions - frame["truth"].to_numpy()) < 0.06


@pytest.mark.parametrize("pos_label", ["bad", "good"])
def test_monotone_follows_the_positive_class(pos_label):
    frame = make_frame(1000)
    y = np.where(frame["x"] + frame["noise"] > 0.5, pos_label, "fair")
    grid = frame.sort("x").select("x")
    for params in (
        {"formula": "s(x, monotone='increasing')"},
        {"expand": "auto(monotone={'x': 'increasing'})"},
    ):
        model = LinearClassifier(pos_label=pos_label, **params).fit(frame.select("x"), y)
        probabilities = model.predict_proba(grid)[:, list(model.classes_).index(pos_label)]
        assert np.diff(probabilities).min() >= -1e-15
        assert np.ptp(probabilities) > 0.7


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"formula": "noise ~ s(x)", "loss": "huber"}, "loss='squared'"),
        ({"formula": "noise ~ s(x)", "penalty": "l1"}, "penalty='l2'"),
        ({"formula": "x ~ s(z)", "loss": "negative_binomial"}, "theta"),
        ({"formula": "noise ~ 0 + s(x)"}, "an intercept"),
        ({"formula": "noise ~ s(x, monotone='increasing') + te(x, z)"}, "both monotone"),
        ({"formula": "noise ~ s(x, monotone='increasing') + x:z"}, "both monotone"),
    ],
)
def test_unsupported_pairings_name_an_alternative(params, message):
    with pytest.raises(ValueError, match=message):
        LinearRegressor(**params).fit(make_frame(100))
