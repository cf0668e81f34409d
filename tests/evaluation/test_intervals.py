"""Intervals against their closed forms, and their coverage in simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

from lineal import metrics
from lineal.evaluation.assessment import compare_estimates
from lineal.evaluation.baseline import PrimaryMetric
from lineal.evaluation.intervals import EvaluationSet
from lineal.evaluation.metric_estimates import Ranking, estimate_metrics
from lineal.evaluation.predictions import Predictions
from lineal.partitions import InMemory


def make_evaluation_set(y, score=None):
    scores = None if score is None else np.column_stack([score, score])
    return EvaluationSet(InMemory(Predictions(y, y, y, np.arange(len(y)), scores=scores)))


@pytest.mark.parametrize(("successes", "n"), [(0, 10), (3, 10), (999, 1000), (7, 7)])
def test_a_proportion_has_wilsons_interval(successes, n):
    expected = stats.binomtest(successes, n).proportion_ci(method="wilson")
    assert_allclose(
        make_evaluation_set(np.arange(n))
        .estimate_proportion(lambda p: p.y < successes)
        .interval[1:],
        expected,
        atol=1e-12,
    )


def test_auc_has_delongs_variance():
    rng = np.random.default_rng(0)
    y = rng.random(90) < 0.3
    score = (y + rng.normal(size=90)).round(1)
    wins = (np.sign(score[y][:, None] - score[~y]) + 1) / 2
    expected = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    auc = Ranking(make_evaluation_set(y, score), 1).estimate_auc()
    assert_allclose([auc.value, auc.influence @ auc.influence], [wins.mean(), expected], rtol=1e-12)


def test_the_influence_on_average_precision_is_its_derivative():
    rng = np.random.default_rng(1)
    y = np.arange(30) < 10
    score = (y + rng.normal(size=30)).round(1)
    perturbed = [
        metrics.average_precision(y, score, sample_weight=1 + 1e-7 * e) for e in np.eye(30)
    ]
    derivatives = (np.array(perturbed) - metrics.average_precision(y, score)) / 1e-7
    influence = Ranking(make_evaluation_set(y, score), 1).estimate_average_precision().influence
    assert_allclose(influence, derivatives * np.sqrt(10 / 9), atol=1e-7)


@pytest.mark.parametrize("wins", range(1, 9))
def test_a_few_disagreements_agree_with_the_exact_sign_test(wins):
    rows = make_evaluation_set(np.arange(500))
    difference = rows.estimate_difference(
        rows.estimate_proportion(lambda p: p.y < 400 + wins),
        rows.estimate_proportion(lambda p: p.y < 400),
    )
    assert (difference.lower > 0) == (stats.binomtest(wins, wins).pvalue < 0.05)


def simulate_classifiers(rng, n, k, weight, groups):
    score = 1.5 * rng.normal(size=(n, k))
    shared = 0 if groups is None else rng.normal(size=(n, k))[groups]
    y = (score + shared + rng.gumbel(size=(n, k))).argmax(axis=1)
    task = {
        "classes": np.arange(k),
        "has_probabilities": True,
        "positive_index": 1 if k == 2 else None,
    }
    return [
        Predictions(
            y, s.argmax(1), expit(0 * s), np.arange(n), weight, groups, softmax(s, 1), **task
        )
        for s in (score, score + rng.normal(size=(n, k)))
    ]


def simulate_regressors(rng, n, metric, weight, groups):
    mean = np.exp(0.5 * rng.normal(size=n))
    y = mean * rng.gamma(8, 1 / 8, n) + (0 if groups is None else rng.random(n)[groups])
    return [
        Predictions(y, y_pred, np.ones(n), np.arange(n), weight, groups, primary_metric=metric)
        for y_pred in (mean, mean * rng.uniform(0.7, 1.3, n))
    ]


@pytest.mark.parametrize(
    ("simulate", "task", "n", "rows"),
    [
        (simulate_classifiers, 2, 150, "iid"),
        (simulate_classifiers, 2, 150, "weighted"),
        (simulate_classifiers, 2, 600, "grouped"),
        (simulate_classifiers, 3, 120, "iid"),
        (simulate_regressors, PrimaryMetric("deviance", power=2), 120, "iid"),
        (simulate_regressors, PrimaryMetric("pinball", quantile=0.8), 600, "grouped"),
    ],
)
def test_every_interval_covers_the_truth_95_times_in_100(simulate, task, n, rows):
    """The truth is from 200,000 rows. In 300 trials, 0.91 is 3 standard errors below 0.95."""
    rng = np.random.default_rng(0)

    def run_trial(n):
        weight = rng.exponential(size=n) if rows == "weighted" else None
        groups = np.arange(n) // 12 if rows == "grouped" else None
        a, b = (EvaluationSet(InMemory(p)) for p in simulate(rng, n, task, weight, groups))
        paired = compare_estimates(a, estimate_metrics(a), estimate_metrics(b)).values()
        return np.array([[metric.model, metric.difference] for metric in paired])

    truth, trials = run_trial(200_000)[..., 0], np.array([run_trial(n) for _ in range(300)])
    coverage = ((trials[..., 1] <= truth) & (truth <= trials[..., 2])).mean(axis=0)
    assert coverage.min() >= 0.91
    assert 0.93 <= coverage[:, 0].mean() <= 0.97


def test_the_bootstrap_of_many_rows_agrees_with_the_normal_interval():
    values = np.random.default_rng(2).random(50_000)
    value, lower, upper = make_evaluation_set(values).estimate_mean(lambda p: p.y).interval
    assert_allclose([value - lower, upper - value], 1.96 * stats.sem(values), rtol=0.08)
