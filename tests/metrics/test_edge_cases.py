"""Ties, undefined values, and invalid input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lineal import UndefinedMetricWarning, metrics


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.precision([0, 1], [0, 0]),
        lambda: metrics.precision(list("abc"), list("aab"), average="macro"),
        lambda: metrics.recall(["no", "no"], ["no", "no"], "yes"),
        lambda: metrics.specificity([1, 1], [1, 0]),
        lambda: metrics.f1([0, 0], [0, 0]),
        lambda: metrics.mcc([0, 1, 1], [1, 1, 1], sample_weight=[0.1, 0.2, 0.7]),
        lambda: metrics.roc_auc([0, 1], [0.1, 0.2], sample_weight=[0, 1]),
        lambda: metrics.average_precision([0, 0], [0.1, 0.2]),
        lambda: metrics.r2([0.1] * 3, [1, 2, 3]),
        lambda: metrics.r2([9, 0.1, 0.1], [1, 2, 3], sample_weight=[0, 0.3, 0.4]),
    ],
)
def test_an_undefined_value_is_nan_with_a_warning(call):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(call())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.f1([1, 2], [1, 2]), "pos_label"),
        (lambda: metrics.f1(["no", "yes"], ["no", "yes"], "Yes"), "Did you mean 'yes'"),
        (lambda: metrics.f1([0, 1], [0, 1], average="marco"), "macro"),
        (lambda: metrics.brier(["a", "b"], [0.1, 0.2]), "pos_label"),
        (lambda: metrics.roc_auc([0, 1, 2], [0.1, 0.2, 0.3]), "column for each class"),
        (lambda: metrics.roc_auc([0, 1], [0.1, np.nan]), "NaN at row 1"),
        (lambda: metrics.accuracy([0, 1], ["0", "1"]), "both text or both numbers"),
        (lambda: metrics.accuracy([0, 1], [0.2, 0.9]), "scores"),
        (lambda: metrics.accuracy([0, 1], [0]), "2 rows"),
        (lambda: metrics.accuracy([], []), "shape"),
        (lambda: metrics.accuracy(["a", np.nan], ["a", "a"]), "missing at row 1"),
        (lambda: metrics.accuracy(pd.Series(["a", None], dtype="string"), list("aa")), "row 1"),
        (lambda: metrics.accuracy(["a", 1], ["a", "a"]), "mixes"),
        (lambda: metrics.log_loss([1, 2], np.full((2, 3), 1 / 3)), "labels="),
        (lambda: metrics.log_loss([0, 1], [0.5, 1.5]), "not scores"),
        (lambda: metrics.log_loss([0, 1], [[0.5, 0.5], [0.2, 0.2]]), "Row 1"),
        (lambda: metrics.confusion_matrix([0, 2], [0, 1], [0, 1]), "y_true holds 2"),
        (lambda: metrics.mse([1, 2], [1, np.inf]), "y_pred contains infinity at row 1"),
        (lambda: metrics.mse([1, 2], [[1, 2], [3, 4]]), "shape"),
        (lambda: metrics.deviance([1, 0], [1, 1], 2), "row 1"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("base", [np.int64(2**60), -1.0, 1.0])
def test_weighted_ranking_distinguishes_scores_that_differ_in_their_last_bit(base):
    rng = np.random.default_rng(0)
    rank, y, weight = rng.integers(40, size=500), rng.random(500) < 0.5, rng.random(500)
    score = base + rank * (2**-52 if isinstance(base, float) else 1)
    expected = metrics.roc_auc(y, rank, sample_weight=weight)
    assert metrics.roc_auc(y, score, sample_weight=weight) == pytest.approx(expected, rel=1e-12)


def test_a_column_is_not_broadcast_against_a_vector():
    assert metrics.mse(np.arange(3), np.arange(3)[:, None]) == 0


def test_columns_follow_the_given_labels():
    assert metrics.log_loss(["b"], [[0.25, 0.75]], ["b", "a"]) == pytest.approx(np.log(4))


def test_log_loss_is_not_clipped_but_ignores_rows_of_zero_weight():
    assert metrics.log_loss([1, 0], [0.0, 0.5]) == np.inf
    assert metrics.log_loss([1, 0], [0.0, 0.5], sample_weight=[0, 1]) == pytest.approx(np.log(2))


def test_a_tie_in_top_k_earns_its_expected_credit():
    assert metrics.top_k_accuracy([2], [[9, 5, 5, 5]], 2, range(4)) == pytest.approx(1 / 3)


def test_a_label_absent_from_the_subsample_is_counted():
    y = np.array(["common"] * 5000 + ["rare", "common"])
    assert metrics.confusion_matrix(y, y).tolist() == [[5001, 0], [0, 1]]


@pytest.mark.parametrize("column", [list, pl.Series, pd.Series, pd.Categorical])
def test_labels_may_come_from_any_library(column):
    assert metrics.recall(column(list("abba")), column(list("abaa")), "b") == 0.5


def test_a_vector_is_the_probability_of_1_in_any_order_of_labels():
    assert metrics.log_loss([0, 1], [0.1, 0.9], labels=[1, 0]) == pytest.approx(-np.log(0.9))
