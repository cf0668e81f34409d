"""The rules against brute force, and their guarantees against a known population."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr
from sklearn.metrics import f1_score

from lineal.thresholds import BestF1, MinCost, MinPrecision, MinRecall, ThresholdWarning


def draw_rows(rng, n):
    """Three rows in ten are positive, and their logits lie two standard deviations higher."""
    positive = rng.random(n) < 0.3
    return positive, expit(rng.normal(size=n) + 2 * positive)


def compute_true_recall(threshold):
    return ndtr(2 - logit(threshold))


@pytest.mark.parametrize("weighted", [False, True])
def test_min_recall_meets_its_guarantee_tightly(weighted):
    rng = np.random.default_rng(0)
    weight = rng.uniform(0.2, 3, 2000) if weighted else None
    chosen = [MinRecall(0.95).choose(*draw_rows(rng, 2000), weight) for _ in range(1000)]
    assert 0.89 <= np.mean(compute_true_recall(np.array(chosen)) >= 0.95) <= 0.95


def test_min_precision_meets_its_guarantee():
    rng = np.random.default_rng(1)
    chosen = np.array([MinPrecision(0.8).choose(*draw_rows(rng, 2000)) for _ in range(400)])
    tp, fp = 0.3 * compute_true_recall(chosen), 0.7 * ndtr(-logit(chosen))
    assert np.mean(tp / (tp + fp) >= 0.8) >= 0.9
    assert np.median(tp / (tp + fp)) < 0.85


@pytest.mark.filterwarnings("error")
def test_min_recall_warns_when_positives_are_too_few():
    """0.95 ** 45 is the first power below 0.1."""
    probability = np.linspace(0.2, 0.9, 45)
    assert MinRecall(0.95).choose(np.full(45, True), probability) == 0.2
    with pytest.warns(ThresholdWarning, match="takes 45, and there are 44"):
        assert MinRecall(0.95).choose(np.full(44, True), probability[:44]) == 0.2


def test_min_precision_warns_when_it_is_unattainable():
    rng = np.random.default_rng(2)
    with pytest.warns(ThresholdWarning, match="No threshold can guarantee"):
        MinPrecision(0.9).choose(rng.random(500) < 0.3, rng.random(500))


@pytest.mark.parametrize("seed", range(4))
def test_best_f1_and_min_cost_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    positive, probability = draw_rows(rng, 80)
    probability, weight = probability.round(1), rng.integers(0, 4, 80)

    def compute_f1(threshold):
        return f1_score(positive, probability >= threshold, sample_weight=weight)

    def compute_cost(threshold):
        return weight @ np.where(positive, 5 * (probability < threshold), probability >= threshold)

    best = BestF1().choose(positive, probability, weight)
    assert compute_f1(best) == pytest.approx(max(map(compute_f1, np.unique(probability))))
    assert compute_cost(MinCost(1, 5).choose(positive, probability, weight)) == min(
        map(compute_cost, probability)
    )


def test_min_cost_may_predict_no_row_positive():
    assert 0.8 < MinCost(100, 1).choose([False, True], [0.8, 0.3]) <= 1


def test_invalid_parameters_and_rows_are_rejected():
    with pytest.raises(ValueError, match="recall must be above 0 and below 1, but is 95"):
        MinRecall(95)
    with pytest.raises(TypeError, match="fp"):
        MinCost("1", 2)
    with pytest.raises(ValueError, match="positive row"):
        BestF1().choose([False, False], [0.1, 0.2])
