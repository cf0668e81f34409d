"""Agreement with scikit-learn wherever both define a metric identically."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from lineal import metrics

N = 40_000  # more than one block
assert_close = partial(assert_allclose, rtol=1e-12, atol=1e-13)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["unweighted", "weighted"])
def options(request):
    weight = np.random.default_rng(1).integers(0, 5, N) * 0.37
    return {"sample_weight": weight if request.param == "weighted" else None}


@pytest.mark.parametrize("shape", [(N,), (N, 3)])
def test_regression(rng, options, shape):
    y, y_pred = rng.gamma(2, size=shape), rng.gamma(2, size=shape)
    for metric, reference_metric in [
        (metrics.mse, reference.mean_squared_error),
        (metrics.rmse, reference.root_mean_squared_error),
        (metrics.mae, reference.mean_absolute_error),
        (metrics.r2, reference.r2_score),
        (partial(metrics.pinball, quantile=0.9), partial(reference.mean_pinball_loss, alpha=0.9)),
    ]:
        assert_close(
            metric(y, y_pred, **options),
            reference_metric(y, y_pred, multioutput="raw_values", **options),
        )


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 3])
def test_deviance(rng, options, power):
    y, y_pred = rng.poisson(2, N) + (power >= 2), rng.gamma(3, size=N)
    expected = reference.mean_tweedie_deviance(y, y_pred, power=power, **options)
    assert_close(metrics.deviance(y, y_pred, power, **options), expected)


@pytest.mark.parametrize("classes", [[0, 1], [-1.0, 1.0], [3, 7, 8], [5, 10**9, -4], list("bac")])
def test_predicted_classes(rng, options, classes):
    y = rng.choice(classes, N)
    y_pred = np.where(rng.random(N) < 0.6, y, rng.choice(classes, N))
    for metric, reference_metric in [
        (metrics.accuracy, reference.accuracy_score),
        (metrics.error_rate, reference.zero_one_loss),
        (metrics.balanced_accuracy, reference.balanced_accuracy_score),
        (metrics.mcc, reference.matthews_corrcoef),
        (metrics.confusion_matrix, reference.confusion_matrix),
    ]:
        assert_close(metric(y, y_pred, **options), reference_metric(y, y_pred, **options))
    for average in [None, "macro", "micro", "weighted"] + ["binary"] * (len(classes) == 2):
        kwargs = {"average": average, **options}
        expected = reference.precision_recall_fscore_support(y, y_pred, beta=2, **kwargs)
        assert_close(metrics.precision(y, y_pred, **kwargs), expected[0])
        assert_close(metrics.recall(y, y_pred, **kwargs), expected[1])
        assert_close(metrics.fbeta(y, y_pred, 2, **kwargs), expected[2])
    first = classes[0]
    assert_close(
        metrics.f1(y, y_pred, first, **options),
        reference.f1_score(y == first, y_pred == first, **options),
    )
    expected = reference.recall_score(y != first, y_pred != first, **options)
    assert_close(metrics.specificity(y, y_pred, first, **options), expected)


@pytest.mark.parametrize("decimals", [1, 4, 15])
@pytest.mark.parametrize("rate", [0.02, 1])
def test_binary_scores(rng, options, decimals, rate):
    proba = rng.uniform(0.1, 0.9, N).round(decimals)
    y = rng.random(N) < proba * rate
    for metric, reference_metric in [
        (metrics.roc_auc, reference.roc_auc_score),
        (metrics.average_precision, reference.average_precision_score),
        (metrics.log_loss, reference.log_loss),
        (metrics.brier, reference.brier_score_loss),
    ]:
        expected = reference_metric(y, proba, **options)
        assert_close(metric(y, proba, **options), expected)
        assert_close(metric(y, np.column_stack([1 - proba, proba]), **options), expected)
    expected = reference.roc_curve(y, proba, drop_intermediate=False, **options)
    assert_close(metrics.roc_curve(y, proba, **options), expected)
    precision, recall, thresholds = reference.precision_recall_curve(y, proba, **options)
    expected = precision[-2::-1], recall[-2::-1], thresholds[::-1]
    assert_close(metrics.pr_curve(y, proba, **options), expected)


def test_scores_of_many_classes(rng, options):
    y, proba = rng.choice(list("abcd"), N, p=[0.1, 0.2, 0.3, 0.4]), rng.dirichlet(np.ones(4), N)
    assert_close(metrics.log_loss(y, proba, **options), reference.log_loss(y, proba, **options))
    assert_close(
        metrics.brier(y, proba, **options), reference.brier_score_loss(y, proba, **options)
    )
    expected = reference.top_k_accuracy_score(y, proba, k=2, **options)
    assert_close(metrics.top_k_accuracy(y, proba, 2, **options), expected)
    for average in ("macro", "weighted", None):
        expected = reference.roc_auc_score(y, proba, multi_class="ovr", average=average, **options)
        assert_close(metrics.roc_auc(y, proba, average=average, **options), expected)


@pytest.mark.parametrize("weight", [None, 2.0])
def test_calibration(rng, weight):
    proba = rng.random(1003)
    y = rng.random(1003) < proba**2
    observed, predicted = calibration_curve(y, proba, n_bins=10, strategy="quantile")
    curve = metrics.calibration_curve(y, proba, sample_weight=weight)
    assert_close(curve[:2], (predicted, observed))
    expected = np.average(np.abs(predicted - observed), weights=curve.weight)
    assert_close(metrics.calibration_error(y, proba, sample_weight=weight), expected)


def test_auc_above_the_parallel_sort_threshold():
    """Every odd score is positive, so the i-th positive row outscores i + 1 negative ones."""
    m = 1 << 19
    score = np.random.default_rng(0).permutation(2 * m)
    actual = metrics.roc_auc(score % 2, score, sample_weight=1.0 + score % 2)
    assert actual == pytest.approx((m + 1) / (2 * m), rel=1e-12)
