"""An encoder does not depend on how the rows are partitioned."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lineal.partitions import Dataset, LocalPartitions
from lineal.preprocessing import column_fitting
from lineal.schema import profile
from lineal.tables import Encoder


def make_mixed_frame(row_count):
    rng = np.random.default_rng(0)
    vocabulary = np.array([f"w{i}" for i in range(300)])
    timestamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(0, 10**8, row_count), "s"
    )
    is_late = np.arange(row_count) >= row_count // 2
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "code": [f"k{i}x" for i in range(row_count)],
            "x": rng.normal(1e6, 1, row_count),
            "rare": np.where(rng.random(row_count) < 0.01, rng.normal(size=row_count), 0),
            "rising": np.sort(rng.random(row_count)),
            "late": np.where(is_late, rng.random(row_count), np.nan),
            "city": rng.choice(
                ["Oslo", "oslo ", "Rome", "row_count/a"], row_count, p=[0.5, 0.1, 0.3, 0.1]
            ),
            "shop": np.where(is_late, [f"s{k}" for k in rng.zipf(1.5, row_count)], None),
            "price": [
                f"{k}.000" if k < 900 else f"{k},5"
                for k in np.sort(rng.integers(1, 999, row_count))
            ],
            "when": timestamps,
            "day": timestamps.sort_values().strftime("%d/%m/%Y"),
            "words": [" ".join(row) for row in vocabulary[rng.zipf(1.3, (row_count, 8)) % 300]],
        }
    )


def partition_rows(X, edges, weight=None):
    slices = [slice(*pair) for pair in pairwise([0, *edges, len(X)])]
    return LocalPartitions(
        lambda: [Dataset(X[s], None, None if weight is None else weight[s]) for s in slices]
    )


def assert_nested_close(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_nested_close(*pair)
    else:
        assert actual == (pytest.approx(expected, 1e-9) if type(expected) is float else expected)


@pytest.mark.parametrize(
    ("row_count", "weighted", "options"),
    [
        (24_000, False, {}),
        (900, True, {"reference": True}),
        (900, True, {"expand": "polynomial"}),
        (900, True, {"expand": "splines"}),
        (900, False, {"expand": "rbf"}),
    ],
)
def test_partitioned_fit_equals_in_memory_fit(row_count, weighted, options):
    X = make_mixed_frame(row_count)
    weight = np.random.default_rng(1).uniform(0.1, 2, row_count) if weighted else None
    in_memory = Encoder.learn(X, weight=weight, **options)
    partitioned = Encoder.learn(
        partition_rows(X, [0, 1, 7, 7, row_count // 3, row_count - 2, row_count], weight), **options
    )
    assert_nested_close(partitioned.to_dict(), in_memory.to_dict())
    columns = {column.name: column for column in partitioned.columns}
    assert set(X) - set(columns) == {"id", "code"}
    assert columns["x"].fill_value == pytest.approx(np.average(X["x"], weights=weight), 1e-14)
    assert (columns["price"].decimal_separator, columns["day"].date_order) == (",", "dmy")
    assert columns["rising"].is_time_like


def test_fit_takes_two_passes():
    passes, X = [], make_mixed_frame(300)
    Encoder.learn(LocalPartitions(lambda: passes.append(1) or [Dataset(X[:100]), Dataset(X[100:])]))
    assert len(passes) == 2


def test_partitioned_array_gets_the_same_expansion():
    X = np.random.default_rng(0).normal(size=(200, 3))
    partitioned = Encoder.learn(partition_rows(X, [0, 50]), expand="splines")
    assert_nested_close(partitioned.to_dict(), Encoder.learn(X, expand="splines").to_dict())


def test_partition_without_values_may_have_any_dtype():
    full = pl.DataFrame({"c": ["a", "b"], "d": ["2020-01-01", "2021-03-04"], "row_count": [1, 2]})
    empty = pl.DataFrame(
        {"c": [np.nan], "d": [np.nan], "row_count": pl.Series([None], dtype=pl.String)}
    )
    encoder = Encoder.learn(LocalPartitions(lambda: [Dataset(empty), Dataset(full)]))
    assert encoder.transform(empty).tolist() == [[0, 0, 1, 0, 1, 1.5, 1]]


def test_most_frequent_levels_are_kept_beyond_the_counting_capacity(monkeypatch):
    monkeypatch.setattr(column_fitting, "MAX_LEVELS", 8)
    labels = [f"s{k}" for k in np.random.default_rng(0).zipf(1.3, 5000)]
    (column,) = Encoder.learn(
        partition_rows(pl.DataFrame({"shop": labels}), range(0, 5000, 250))
    ).columns
    assert set(column.levels) == {label for label, _ in Counter(labels).most_common(8)}
    assert column.has_infrequent and len(set(labels)) > 80


@pytest.mark.parametrize("typo", ["2,5", "12 kg", "oops"])
def test_typo_outside_the_profile_sample_is_located(monkeypatch, typo):
    monkeypatch.setattr(profile, "MAX_DISTINCT_VALUES", 30)
    X = pl.DataFrame({"x": [f"{i}.5" for i in range(3000)] + [typo]})
    with pytest.raises(ValueError, match=f"'x', row 3000 .*'{typo}'"):
        Encoder.learn(partition_rows(X, [3000]))


def test_inconsistent_partitions_are_rejected():
    first = Dataset(pl.DataFrame({"a": [1.0, 2.0]}))
    with pytest.raises(ValueError, match="'a' holds Float64 in some partitions and String"):
        Encoder.learn(LocalPartitions(lambda: [first, Dataset(pl.DataFrame({"a": ["x"]}))]))
    with pytest.raises(ValueError, match="lacking 'a', 'b'"):
        Encoder.learn(LocalPartitions(lambda: [first, Dataset(pl.DataFrame({"b": [1.0]}))]))
