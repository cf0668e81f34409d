"""What a report must point out, and what its verdict must not claim."""

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lineal
from lineal import LinearClassifier, LinearRegressor

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(600, 8)), rng.normal(size=600)


@pytest.mark.parametrize(
    ("y", "phrase"),
    [
        (np.exp(X[:, 0]), "never negative"),
        (-np.exp(X[:, 0]), "never positive"),
        (1 - np.exp(-np.exp(2 * X[:, 0] + 2)), "never above 1,"),
    ],
)
def test_impossible_predictions_are_reported(y, phrase):
    report = lineal.report.held_out(LinearRegressor(alpha=0), X, y)
    assert phrase in " ".join(report.findings)


def test_a_verdict_claims_no_skill_that_its_primary_metric_denies():
    """One far value makes the deviance huge, but hardly changes R²."""
    price = np.exp(5 + X[:, 0] + 0.1 * NOISE)
    model, X_test = LinearRegressor("gamma", alpha=0).fit(X[:300], price[:300]), X[300:].copy()
    X_test[7, 0] = -12
    report = lineal.evaluate(model, X_test, price[300:])
    assert report.figures["r2"].model.value > 0.9
    assert "no better than" in report.verdict and "explains" not in report.verdict
    assert "Large errors in some rows" in report.verdict
    assert "of the deviance: row 7 " in report.findings[0]


@pytest.mark.parametrize("rows", [slice(300), slice(270, 300), slice(None), slice(299, None, -1)])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, pl.DataFrame])
def test_training_rows_raise_an_alarm(rows, convert):
    model = LinearRegressor(alpha=0).fit(convert(X[:300]), NOISE[:300])
    assert "training rows" in lineal.evaluate(model, convert(X[rows]), NOISE[rows]).alarms[0]
    assert not lineal.evaluate(model, convert(X[300:]), NOISE[300:]).alarms


def test_training_rows_are_recognized_in_saved_models_pipelines_and_comparisons(tmp_path):
    y = np.digitize(NOISE, [-1, 1])
    LinearClassifier(alpha=0.1).fit(X[:300], y[:300]).save(tmp_path / "model.json")
    models = {
        "saved": lineal.load(tmp_path / "model.json"),
        "pipeline": make_pipeline(StandardScaler(), LinearClassifier(alpha=0.1)).fit(X, y),
        "other": LinearClassifier(alpha=0.1).fit(X[300:], y[300:]),
    }
    alarms = lineal.compare(models, X[:100], y[:100]).alarms
    assert sorted(alarm.split(":")[0] for alarm in alarms) == ["'pipeline'", "'saved'"]


@pytest.mark.parametrize("n_columns", [1, 3, 8, 12, 16])
@pytest.mark.parametrize("n_test_rows", [25, 400, 5000])
def test_discrete_rows_that_agree_by_coincidence_raise_no_alarm(n_columns, n_test_rows):
    rng = np.random.default_rng(n_columns)
    X = rng.binomial(1, 0.3, size=(500 + n_test_rows, n_columns))
    y = rng.normal(size=len(X))
    model = LinearRegressor(alpha=0).fit(X[:500], y[:500])
    assert not lineal.evaluate(model, X[500:], y[500:]).alarms
    assert lineal.evaluate(model, X[:500], y[:500]).alarms


@pytest.mark.parametrize(
    ("common", "rare", "expected"),
    [("Y", "N", "Y"), ("t", "f", "t"), ("y", "x", "x"), ("M", "F", "F"), ("Yes", "No", "Yes")],
)
def test_the_default_positive_class(common, rare, expected):
    y = np.where(X[:, 0] + NOISE > -1, common, rare)
    assert (
        lineal.evaluate(LinearClassifier(alpha=1).fit(X, y), X, y).to_dict()["positive"] == expected
    )


def test_effects_follow_the_positive_class():
    y = np.where(X[:, 0] + NOISE > 0.7, "bad", "good")
    model = LinearClassifier(alpha=0).fit(X, y)
    for positive, sign in [("bad", 1), ("good", -1)]:
        report = lineal.evaluate(model, X, y, pos_label=positive)
        largest, curve = report.effects[0], report.term_effects.filter(term="x0")["effect"]
        assert (
            sign * largest.coefficient > 0 and largest.lower < largest.coefficient < largest.upper
        )
        assert sign * (curve[-1] - curve[0]) > 0
        assert f"the odds of '{positive}'" in str(report)
