"""Dask collections, without a cluster and on one of two worker processes."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import lineal
from lineal import LinearClassifier, LinearRegressor
from lineal._utils import progress
from lineal.exceptions import RowError, format_parameter, use_parameter_formatter
from lineal.partitions import DaskPartitions, label_row_errors

CHUNKS = (700, 0, 50, 2250, 1000)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5)) * [1, 1e3, 1e-3, 1, 1]
    y = X[:, 0] + X[:, 1] / 1e3 + rng.logistic(size=4000)
    return X[y.argsort()], np.sort(y)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local_cluster:
        yield local_cluster


def test_arguments_are_rechunked_to_match_x(data):
    X, y = data
    weight, lazy = np.arange(len(y)) % 3, da.from_array(X, (CHUNKS, 2))
    model = LinearRegressor().fit(lazy, da.from_array(y, 999), weight)
    expected = LinearRegressor().fit(X, y, weight)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(model.predict(lazy).compute(), expected.predict(X), atol=1e-9)
    assert model.score(lazy, da.from_array(y, 999)) == pytest.approx(expected.score(X, y))
    with pytest.raises(ValueError, match="X has 4000 rows, but y has 3999"):
        model.fit(lazy, y[1:])


@pytest.mark.parametrize("use_cluster", [False, True])
def test_frames(data, cluster, use_cluster):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde")).assign(kind=np.repeat(list("wxyz"), 1000))
    frame.loc[::7, "a"] = np.nan
    frame["y"] = np.where(y + np.random.default_rng(1).normal(size=len(y)) > 0, "up", "down")
    expected = LinearClassifier().fit(frame.drop(columns="y"), frame["y"])
    with Client(cluster, set_as_default=use_cluster):
        lazy = dd.from_pandas(frame, npartitions=4)
        model = LinearClassifier().fit(lazy.drop(columns="y"), lazy["y"])
        probabilities = model.predict_proba(lazy).compute()
    assert model.feature_names_ == expected.feature_names_
    assert_allclose(probabilities, expected.predict_proba(frame), atol=1e-7)


def test_fit_recovers_from_a_killed_worker(data, cluster):
    X, y = data[0], data[1] > 1
    with Client(cluster) as client:
        worker_pids = list(client.run(os.getpid).values())[:1]

        def stop_worker(task, done, total):
            if task == "Tuning" and done == 1:
                os.kill(worker_pids.pop(), signal.SIGKILL)

        with progress.use_progress_callback(stop_worker):
            model = LinearClassifier(alpha=lineal.Auto(values=[0.1, 0.01, 0.001]))
            model.fit(da.from_array(X, (CHUNKS, -1)), y)
    assert not worker_pids
    assert_allclose(model.coef_, LinearClassifier(alpha=model.alpha).fit(X, y).coef_, rtol=1e-7)


@pytest.mark.parametrize("use_cluster", [False, True])
def test_rows_stay_with_their_targets_after_a_join(data, cluster, use_cluster):
    X, y = data
    frame = pd.DataFrame({"a": X[:, 0], "y": y, "key": np.arange(len(y)) % 30})
    other = pd.DataFrame({"key": range(30), "b": np.arange(30.0) ** 2})
    merged = frame.merge(other)
    expected = LinearRegressor(alpha=0).fit(merged[["a", "b"]], merged["y"])
    with Client(cluster, set_as_default=use_cluster):
        joined = dd.from_pandas(frame, 4).merge(dd.from_pandas(other, 3), broadcast=False)
        model = LinearRegressor(alpha=0).fit(joined[["a", "b"]], joined["y"])
        score = model.score(joined[["a", "b"]], joined["y"].repartition(npartitions=2))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    assert score == pytest.approx(expected.score(merged[["a", "b"]], merged["y"]))


def test_intervals_do_not_gather_the_rows(data):
    X, y = data
    with pytest.raises(ValueError, match="predict_interval needs its rows in memory"):
        LinearRegressor(alpha=0).fit(X, y).predict_interval(da.from_array(X))


def test_array_and_series_from_the_same_parquet_files(data, tmp_path):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=np.where(y > 0, "up", "down"))
    dd.from_pandas(frame, 6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    model = LinearClassifier(alpha=0.01).fit(table[["a"]].to_dask_array(), table["y"])
    expected = LinearClassifier(alpha=0.01).fit(X[:, :1], frame["y"])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-5)


def test_tasks_use_the_current_parameter_formatter(cluster):
    partitions = DaskPartitions([1, 2]).map(lambda value: format_parameter("alpha", value))
    with Client(cluster):
        with use_parameter_formatter(lambda name, value: f"--{name} {value}"):
            merged = partitions.reduce(str, lambda a, b: f"{a} {b} {format_parameter('cv', 3)}")
        assert merged == "--alpha 1 --alpha 2 --cv 3"
        assert partitions.collect(str) == ["alpha=1", "alpha=2"]


def test_row_error_from_a_worker_has_its_row_and_partition(cluster):
    def check_value(value, index):
        with label_row_errors(index):
            if value < 0:
                raise RowError("y[7] is negative.", row=7)

    with Client(cluster), pytest.raises(RowError, match="In partition 1: y") as raised:
        DaskPartitions([1, -1]).map_with_index(check_value).collect(str)
    assert (raised.value.row, raised.value.partition) == (7, 1)
