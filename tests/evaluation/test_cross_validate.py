"""No row is evaluated by a model that has seen it, its group, or its future."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from lineal import LinearClassifier, LinearRegressor
from lineal._utils import progress
from lineal.evaluation.splits import plan_folds
from lineal.report import held_out
from lineal.thresholds import MinRecall, ThresholdWarning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("has_time", [False, True])
def test_splits_separate_rows_groups_and_times(rng, n, is_grouped, has_time):
    groups, time = rng.integers(n // 4, size=n), rng.integers(25, size=n)
    codes = rng.integers(2, size=n)
    folds, _ = plan_folds(n, codes, groups if is_grouped else None, time if has_time else None)
    validated = np.concatenate([fold.validation for fold in folds])
    assert len(set(validated)) == len(validated) >= (n if n < 100 and not has_time else n / 10)
    for train, test, *_ in folds:
        assert len(train) and not set(train) & set(test)
        assert not is_grouped or not set(groups[train]) & set(groups[test])
        assert not has_time or time[train].max() < time[test].min()


def test_a_model_that_memorizes_groups_gets_no_credit(rng):
    groups = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    X += rng.normal(scale=1e-3, size=X.shape)  # exact copies would stay together anyway
    assert held_out(KNeighborsRegressor(1), X, y).figures["r2"].model.value > 0.9
    assert held_out(KNeighborsRegressor(1), X, y, groups=groups).figures["r2"].model.value < 0


class LastValueRegressor(RegressorMixin, BaseEstimator):
    """Predicts the target of its last row, if each fold of its cv looks forward."""

    def __init__(self, cv=None):
        self.cv = cv

    def fit(self, X, y):
        is_forward = all(X[train].max() < X[validation].min() for train, validation in self.cv)
        self.last_ = y[-1] if self.cv and is_forward else np.nan
        return self

    def predict(self, X):
        return np.full(len(X), self.last_)


def test_time_sorts_the_rows_and_tunes_with_forward_folds(rng):
    day = rng.permutation(100)
    report = held_out(
        LastValueRegressor(), day[:, None], day * 1.0, time=np.datetime64("2020-01-01") + day
    )
    assert report.figures["mae"].model.value == 5.5  # blocks of ten days, one to ten days ahead
    assert "latest 50 rows" in report.how


@pytest.mark.parametrize("counts", [[30, 29, 1], [59, 1], [58, 2], [2, 2]])
def test_classes_of_one_or_two_rows(rng, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    data = held_out(LogisticRegression(), rng.normal(size=(len(y), 2)), y).to_dict()
    assert data["rows"] == len(y) - counts.count(1)
    assert data["metrics"]["log_loss"]["value"] > 0


def test_a_class_that_occurs_in_one_group_is_reported(rng):
    groups = np.arange(100) // 10
    report = held_out(LogisticRegression(), rng.normal(size=(100, 2)), groups == 0, groups=groups)
    assert report.findings[0].startswith("1 of 5 folds could not be evaluated")


def test_test_rows_are_compared_with_the_training_mean(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    report = held_out(LinearRegression(), X, y, test=(X[:20] + 1, y[:20] + 9))
    assert report.figures["mae"].rival.value == pytest.approx(np.abs(y[:20] + 9 - y.mean()).mean())
    assert report.model.coef_ == pytest.approx(LinearRegression().fit(X, y).coef_)


def test_leakage_and_duplicate_rows_are_reported_first(rng):
    y = np.tile(rng.normal(size=60), 2)
    frame = pl.DataFrame({"a": np.tile(rng.normal(size=60), 2), "invoice": 2 * y})
    report = held_out(LinearRegression(), frame, y, groups=np.arange(120))
    assert str(report).startswith("Warning: Column 'invoice' suggests target leakage")
    assert "also occur among the training rows" in report.findings[1]


def test_rows_that_repeat_by_chance_give_no_warning(rng):
    frame = pl.DataFrame(rng.integers(2, size=(200, 3)))
    assert not held_out(LinearRegression(), frame, rng.normal(size=200)).alarms


def test_findings_name_the_users_row_and_progress_is_reported(rng):
    X, y, weight = rng.normal(size=(80, 1)), rng.normal(size=80), np.arange(80) >= 10
    y[33], reported = 500, []
    with progress.use_progress_callback(lambda task, done, total: reported.append((done, total))):
        report = held_out(LinearRegression(), X, y, sample_weight=weight)
    assert "row 33 " in report.findings[0]
    assert reported == [(done, 5) for done in range(6)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1] * 9}, "one group"),
        ({"time": [1] * 9}, "same time"),
        ({"time": [1]}, "9 rows"),
        ({"time": ["9 May", "10 May", "1 June"] * 3}, "order is unknown"),
    ],
)
def test_rows_that_cannot_be_split_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        held_out(LinearRegression(), np.eye(9), np.arange(9.0), **options)


@pytest.mark.parametrize("group_count", [2, 7, 40])
def test_groups_of_different_folds_stay_distinct(group_count):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(200, 2)), np.arange(200) % group_count
    y = X[:, 0] + rng.normal(size=group_count)[groups] + rng.normal(size=200)
    report = held_out(LinearRegression(), X, y, groups=groups)
    assert f"200 rows in {group_count} groups" in str(report)


@pytest.mark.filterwarnings("error")
def test_folds_do_not_repeat_warnings_about_thresholds_or_groups(rng):
    X, y = rng.normal(size=(100, 2)), np.arange(100) % 5 == 0
    estimator = LinearClassifier(threshold=MinRecall(0.99))
    with pytest.warns(ThresholdWarning):
        estimator.fit(X, y)
    held_out(estimator, X, y)
    held_out(LinearRegressor(), X, X.sum(axis=1), groups=np.arange(100) % 7, time=np.arange(100))
