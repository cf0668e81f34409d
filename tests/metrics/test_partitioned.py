"""Dask arrays and series give what the same rows give in memory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics as reference

from lineal import metrics
from lineal.exceptions import UndefinedMetricWarning
from lineal.metrics.binning import GRID_SAMPLE_SIZE, bin_scores
from lineal.partitions import Dataset, LocalPartitions

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

CHUNK_SIZES = (0, 40, 1, 0, 159, 100)
rng = np.random.default_rng(0)
CODES = np.sort(rng.integers(3, size=300))  # so that most partitions lack a class
LABELS, IS_LAST = np.array(["ant", "bee", "c"])[CODES], CODES == 2
PROBA = softmax((rng.normal(size=(300, 3)) + np.eye(3)[CODES]).round(1), axis=1)
PREDICTED = np.array(["ant", "bee", "c"])[PROBA.argmax(axis=1)]
MEAN = rng.gamma(4, size=(300, 2))
COUNTS = rng.poisson(MEAN)
WEIGHT = rng.integers(3, size=300) * (np.arange(300) != 40) * 0.7
CASES = [
    *(
        (name, COUNTS[:, columns], MEAN[:, columns], {})
        for name in ("mse", "rmse", "mae", "r2", "deviance", "pinball")
        for columns in (0, slice(None))
    ),
    *(
        (name, LABELS, PREDICTED, {})
        for name in ("accuracy", "error_rate", "balanced_accuracy", "mcc", "confusion_matrix")
    ),
    *(
        (name, LABELS, PREDICTED, {"average": None})
        for name in ("precision", "recall", "specificity")
    ),
    ("f1", LABELS, PREDICTED, {"pos_label": "c"}),
    ("fbeta", IS_LAST, PREDICTED == "c", {"beta": 2}),
    ("top_k_accuracy", LABELS, PROBA, {"k": 2}),
    *(
        (name, y, score, {})
        for name in ("log_loss", "brier", "roc_auc", "average_precision")
        for y, score in [(LABELS, PROBA), (IS_LAST, PROBA[:, 2])]
    ),
    *(
        (name, LABELS, PROBA[:, 2], {"pos_label": "c"})
        for name in ("roc_curve", "pr_curve", "calibration_curve", "calibration_error")
    ),
]


def to_dask(values):
    return da.from_array(values, chunks=(CHUNK_SIZES, *values.shape[1:]))


def test_the_cases_cover_every_metric():
    assert {case[0] for case in CASES} == set(metrics.__all__)


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("name", "y", "y_pred", "options"), CASES, ids=[c[0] for c in CASES])
def test_sorted_uneven_and_empty_partitions_change_nothing(name, y, y_pred, options, weight):
    metric = getattr(metrics, name)
    expected = metric(y, y_pred, sample_weight=weight, **options)
    actual = metric(to_dask(y), to_dask(y_pred), sample_weight=weight, **options)
    assert_allclose(actual, expected, rtol=1e-12)
    assert np.asarray(actual).dtype == np.asarray(expected).dtype


def test_series_and_arrays_mix():
    frame = dd.from_pandas(
        pd.DataFrame({"y": LABELS, "y_pred": PREDICTED, "w": WEIGHT}), npartitions=4
    )
    expected = reference.accuracy_score(LABELS, PREDICTED, sample_weight=WEIGHT)
    for y, y_pred in [(frame.y, frame.y_pred), (frame.y, PREDICTED), (LABELS, frame.y_pred)]:
        assert metrics.accuracy(y, y_pred, sample_weight=frame.w) == pytest.approx(expected)


@pytest.mark.parametrize("shift", [1, 30])
def test_many_distinct_scores_are_ranked_within_the_stated_error(shift):
    n = 5 * GRID_SAMPLE_SIZE
    y = np.arange(n) % 2 == 0
    score = expit((np.random.default_rng(1).normal(size=n) + shift * y) / shift)
    partitioned = [da.from_array(v, chunks=n // 4) for v in (y, score)]
    assert abs(metrics.roc_auc(*partitioned) - reference.roc_auc_score(y, score)) < 1e-6
    assert abs(metrics.average_precision(*partitioned) - metrics.average_precision(y, score)) < 2e-5


def test_a_rare_class_is_ranked_exactly_from_a_bounded_summary():
    n = 8 * GRID_SAMPLE_SIZE
    y = np.arange(n) % 500 == 0
    score = np.random.default_rng(2).normal(size=n) + y
    rows = bin_scores(LocalPartitions(lambda: map(Dataset, np.split(score, 4), np.split(y, 4))))
    assert len(rows.y) < 2.1 * GRID_SAMPLE_SIZE
    for metric in (metrics.roc_auc, metrics.average_precision):
        actual = metric(rows.y, rows.X, sample_weight=rows.sample_weight)
        assert actual == pytest.approx(metric(y, score), rel=1e-12)


def test_the_sample_is_independent_of_scores_generated_from_a_plain_seed():
    score = np.random.default_rng(0).random(8 * GRID_SAMPLE_SIZE)
    y = np.random.default_rng(1).random(len(score)) < score
    actual = metrics.roc_auc(da.from_array(y, chunks=-1), score)
    assert abs(actual - metrics.roc_auc(y, score)) < 1e-6


def test_errors_name_their_partition_and_row():
    with pytest.raises(ValueError, match=r"In partition 4: .* NaN at row 9"):
        metrics.mse(to_dask(np.where(np.arange(300) == 50, np.nan, 1)), to_dask(np.ones(300)))
    with pytest.raises(ValueError, match="pos_label"):
        metrics.roc_auc(to_dask(np.where(IS_LAST, "a", "b")), to_dask(PROBA[:, 2]))
    with pytest.raises(ValueError, match="no row of positive weight"):
        metrics.mae(to_dask(CODES), to_dask(CODES), sample_weight=np.zeros(300))
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.r2(to_dask(np.full(300, 0.1)), to_dask(CODES)))
