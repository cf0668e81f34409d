"""Copies of a row are held out together; rows that agree by chance are not."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit

from lineal import LinearClassifier, LinearRegressor, metrics
from lineal.evaluation.data_warnings import compute_row_keys
from lineal.model_selection.copies import find_copies
from lineal.partitions import Dataset, LocalPartitions
from lineal.report import held_out
from lineal.thresholds import MinRecall


def make_rows(rng, n_rows):
    X = rng.normal(size=(n_rows, 60))
    return X, (rng.random(n_rows) < expit(X[:, :3].sum(axis=1) - 1.5)).astype(int)


def repeat_rows(rng, y, scheme):
    rows = np.arange(len(y))
    if scheme == "bootstrap":
        return rng.choice(rows, 3 * len(y))
    return rng.permutation(np.repeat(rows, np.where(y, 6, 1) if scheme == "oversample" else 3))


def partition_rows(X, y):
    return LocalPartitions(lambda: (Dataset(X[i::4], y[i::4]) for i in range(4)))


@pytest.mark.parametrize("scheme", ["repeat", "oversample", "bootstrap"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.DataFrame, None])
@pytest.mark.parametrize("cv", [None, 5])
def test_tuning_on_copies_generalizes(scheme, convert, cv):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = make_rows(rng, 150), make_rows(rng, 2000)
    rows, model = repeat_rows(rng, y, scheme), LinearClassifier(cv=cv)
    if convert is None:
        model.fit(partition_rows(X[rows], y[rows]), None)
    else:
        model.fit(convert(X[rows]), y[rows])
    probabilities = model.predict_proba((convert or np.asarray)(X_new))
    grouped = LinearClassifier().fit(X[rows], y[rows], groups=rows).predict_proba(X_new)
    assert metrics.log_loss(y_new, probabilities) < 1.15 * metrics.log_loss(y_new, grouped)


def test_threshold_on_copies_keeps_its_recall():
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = make_rows(rng, 200), make_rows(rng, 5000)
    model = LinearClassifier(alpha=1e-3, threshold=MinRecall(0.8))
    model.fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.predict(X_new)[y_new == 1].mean() > 0.75


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.DataFrame, None])
def test_held_out_finds_no_skill_in_copies_of_noise(convert):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(80, 60)), (5, 1)), np.tile(rng.normal(size=80), 5)
    data = (partition_rows(pl.DataFrame(X), y), None) if convert is None else (convert(X), y)
    report = held_out(LinearRegressor(alpha=0.01), *data)
    assert report.figures["r2"].model.value < 0
    assert "copies" in report.how


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("table", ["binary", "by_city", "point_mass", "counts"])
def test_discrete_rows_are_not_copies(table, seed):
    rng = np.random.default_rng(seed)
    X = {
        "binary": rng.integers(2, size=(3000, 6)),
        "by_city": rng.normal(size=(50, 10))[rng.integers(50, size=3000)],
        "point_mass": rng.normal(size=(3000, 5)) * (rng.random((3000, 1)) < 0.6),
        "counts": rng.poisson(2, (3000, 4)),
    }[table]
    y = rng.random(3000) < expit(X[:, 0] - 2)
    originals = find_copies(compute_row_keys(Dataset(X, y)))
    assert originals is None or np.mean(originals != np.arange(3000)) < 0.01


def test_copies_do_not_cluster_standard_errors():
    X, y = make_rows(np.random.default_rng(0), 100)
    model = LinearRegressor(alpha=0).fit(np.tile(X[:, :3], (2, 1)), np.tile(y, 2))
    assert model.summary().cov == "classical"


def make_category_rows(rng, n_rows):
    levels = rng.integers(100, size=n_rows)
    y = 0.3 * rng.normal(size=100)[levels] + rng.normal(size=n_rows) > 0
    return pl.DataFrame({"level": [f"k{level}" for level in levels]}), y


@pytest.mark.parametrize("counts", [(2, 2), (3, 3), (1, 4)])
def test_tuning_on_repeated_discrete_rows_generalizes(counts):
    X, y = make_category_rows(np.random.default_rng(0), 2200)
    rows = np.repeat(np.arange(200), np.take(counts, y[:200].astype(int)))
    model = LinearClassifier().fit(X[rows], y[rows])
    grouped = LinearClassifier().fit(X[rows], y[rows], groups=rows)
    loss, expected = (metrics.log_loss(y[200:], m.predict_proba(X[200:])) for m in (model, grouped))
    assert loss < 1.1 * expected


def test_repeated_discrete_table_has_one_group_for_each_original_row():
    X, y = make_category_rows(np.random.default_rng(0), 2000)
    rows = np.tile(np.arange(2000), 3)
    np.testing.assert_array_equal(find_copies(compute_row_keys(Dataset(X[rows], y[rows]))), rows)


@pytest.mark.parametrize("replicate_count", [2, 4, 10])
def test_replicates_of_a_balanced_design_are_not_copies(replicate_count):
    X = np.tile(np.indices((4, 4, 4)).reshape(3, -1).T, (replicate_count, 1))
    y = np.random.default_rng(0).random(len(X)) < expit(X[:, 0] - 2)
    assert find_copies(compute_row_keys(Dataset(X, y))) is None


@pytest.mark.parametrize("positive_count", [2, 3])
def test_held_out_finds_no_skill_in_few_oversampled_rows(positive_count):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 20)), np.arange(200) < positive_count
    rows = np.r_[positive_count:200, rng.choice(positive_count, 200 - positive_count)]
    report = held_out(LinearClassifier(), X[rows], y[rows])
    assert report.figures["accuracy"].model.value < 0.55
    assert "copies" in report.how


@pytest.mark.parametrize("table", ["zero_rows", "zero_class", "four_levels"])
def test_frequent_rows_with_a_constant_target_are_not_copies(table):
    rng = np.random.default_rng(0)
    levels, X = rng.integers(4, size=400), rng.normal(size=(400, 5))
    X, y = {
        "zero_rows": (X * (levels > 1)[:, None], levels > 2),
        "zero_class": (X * (levels > 1)[:, None], levels > 1),
        "four_levels": (levels[:, None], levels > 1),
    }[table]
    assert find_copies(compute_row_keys(Dataset(X, y))) is None


def test_held_out_counts_rows_without_copies():
    X, y = make_rows(np.random.default_rng(0), 80)
    report = held_out(LinearRegressor(alpha=1), np.tile(X, (3, 1)), np.tile(y, 3))
    assert "240 rows (80 without copies)" in " ".join(str(report).split())
