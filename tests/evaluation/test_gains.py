"""Gains, the Gini index, and actual against expected values, by independent arithmetic."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal.partitions import Dataset, LocalPartitions


def draw_policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    age, zone = rng.uniform(18, 80, n_rows), rng.choice(["east", "north", "west"], n_rows)
    exposure = rng.uniform(0.1, 1, n_rows)
    claims = rng.poisson(exposure * np.exp(0.5 - 0.03 * age + (zone == "east")))
    return pl.DataFrame({"age": age, "zone": zone}), claims, np.log(exposure)


X, CLAIMS, OFFSET = draw_policies(1000, 0)
WEIGHT = np.random.default_rng(1).integers(1, 4, 1000)


@pytest.fixture(scope="module")
def model():
    X, claims, offset = draw_policies(1000, 1)
    return LinearRegressor("poisson", alpha=0).fit(X, claims, offset=offset)


def compute_lorenz_curve(score, amount, exposure):
    order = np.argsort(-score)
    return [np.r_[0, values[order].cumsum()] / values.sum() for values in (exposure, amount)]


def test_gains_of_a_count_rank_by_rate_and_accumulate_exposure(model):
    report = lineal.evaluate(model, X, CLAIMS, offset=OFFSET, sample_weight=WEIGHT)
    rate, exposure = model.predict(X, offset=0 * OFFSET), np.exp(OFFSET)
    curves = [
        compute_lorenz_curve(score, WEIGHT * CLAIMS, WEIGHT * exposure)
        for score in (rate, CLAIMS / exposure)
    ]
    area, max_area = (np.trapezoid(y, x) - 0.5 for x, y in curves)
    gains = np.interp(np.arange(1, 11) / 10, *curves[0])
    assert report.figures["gini"].model.value == pytest.approx(area / max_area, rel=1e-6)
    assert report.figures["gini"].rival.value == pytest.approx(0, abs=1e-12)
    assert report.figures["top_decile_gain"].model.value == pytest.approx(gains[0])
    assert_allclose([decile["gain"] for decile in report.to_dict()["deciles"]], gains)
    assert f"holds {gains[0]:.1%} of the total" in report.verdict
    assert "variance" not in report.verdict


def test_actual_and_expected_by_column(model):
    report = lineal.evaluate(model, X, CLAIMS, offset=OFFSET, sample_weight=WEIGHT)
    by_column, expected = report.to_dict()["by_column"], model.predict(X, offset=OFFSET)
    assert set(by_column) == {"age", "zone"} and len(by_column["zone"]) == 3
    for segment in by_column["zone"]:
        weight = WEIGHT * (X["zone"] == segment["label"]).to_numpy()
        assert segment["actual"] == pytest.approx(weight @ CLAIMS / (weight @ np.exp(OFFSET)))
        assert segment["ratio"] == pytest.approx(weight @ CLAIMS / (weight @ expected))
    assert_allclose([segment["share"] for segment in by_column["age"]], 1 / 6, atol=0.005)


def test_partitions_give_the_same_tables(model):
    data = LocalPartitions(
        lambda: (
            Dataset(X[rows], CLAIMS[rows], WEIGHT[rows], OFFSET[rows])
            for rows in (slice(3), slice(3, 600), slice(600, None))
        )
    )
    actual = lineal.evaluate(model, data, None).to_dict()
    expected = lineal.evaluate(model, X, CLAIMS, offset=OFFSET, sample_weight=WEIGHT).to_dict()
    assert actual["deciles"] == [pytest.approx(row) for row in expected["deciles"]]
    for name, segments in expected["by_column"].items():
        assert actual["by_column"][name] == [pytest.approx(row) for row in segments]


def test_intervals_cover_the_population_value(model):
    def estimate(n_rows, seed):
        X, claims, offset = draw_policies(n_rows, seed)
        figures = lineal.evaluate(model, X, claims, offset=offset).figures
        return [figures[name].model for name in ("gini", "top_decile_gain")]

    truth = np.array(estimate(100_000, 2))[:, 0]
    _, lower, upper = np.array([estimate(600, seed) for seed in range(3, 83)]).T
    coverage = ((lower < truth[:, None]) & (truth[:, None] < upper)).mean(axis=1)
    assert coverage.min() > 0.87
    assert_allclose((upper - lower).mean(axis=1), 2 * (upper + lower).std(axis=1), rtol=0.25)


@pytest.mark.parametrize(("positive", "end"), [("yes", "top"), ("no", "bottom")])
def test_the_verdict_on_a_rare_class_uses_gains(positive, end):
    y = np.where(CLAIMS > 1, "yes", "no")
    model = LinearClassifier(alpha=0.01).fit(X[:500], y[:500])
    report = lineal.evaluate(model, X[500:], y[500:], pos_label=positive)
    is_rare, score = y[500:] == "yes", model.predict_proba(X[500:])[:, 1]
    gain = is_rare[np.argsort(-score)[:50]].sum() / is_rare.sum()
    assert report.verdict.startswith("The model is better than")
    assert f"The {end} 10% of scores holds {gain:.1%} of the 'yes' rows" in report.verdict
    assert report.figures["gini"].model.value == pytest.approx(
        2 * roc_auc_score(is_rare, score) - 1
    )


def test_tied_scores_give_the_same_deciles_in_any_row_order():
    model, order = LinearRegressor(alpha=0).fit(X[["zone"]], CLAIMS), np.argsort(CLAIMS)
    first, second = (
        lineal.evaluate(model, X[["zone"]][rows], CLAIMS[rows]).assessments[0].deciles
        for rows in (order, order[::-1].copy())
    )
    assert_allclose(first, second)
