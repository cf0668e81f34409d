import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier

from lineal.tables import Encoder, leaks, repeated_rows

rng = np.random.default_rng(0)
ROW_COUNT = 300
MIXED = pl.DataFrame(
    {
        "id": range(ROW_COUNT),
        "x": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(50, 10, ROW_COUNT)),
        "shop": [f"shop{k}" for k in rng.integers(0, 50, ROW_COUNT)],
        "day": np.datetime64("2020-01-01") + rng.integers(0, 900, ROW_COUNT),
        "note": [" ".join(rng.choice(["good", "bad", "late", "box"], 8)) for _ in range(ROW_COUNT)],
    }
)


def test_features_match_manual_encoding():
    frame = pd.DataFrame({0: [1.0, None, 5.0, 3.0], "c": ["red", "Red ", "blue", None]})
    encoder = Encoder.learn(frame, reference=True)
    assert encoder.feature_names == ["0", "0 is missing", "c = blue", "c is missing"]
    assert encoder.transform(frame).tolist() == [
        [1, 0, 0, 0],
        [3, 1, 0, 0],
        [5, 0, 1, 0],
        [3, 0, 0, 1],
    ]


def test_only_named_row_numbers_are_dropped():
    frame = pl.DataFrame({"x": range(30), "year": range(1990, 2020), "PassengerId": range(30)})
    assert_array_equal(Encoder.learn(frame).transform(frame), frame[["x", "year"]].to_numpy())


def test_reference_design_has_full_rank():
    X = Encoder.learn(MIXED.drop("note"), reference=True, expand="splines").transform(
        MIXED, dense=True
    )
    assert np.linalg.matrix_rank(np.c_[np.ones(ROW_COUNT), X]) == X.shape[1] + 1


def test_integer_weights_equal_repeated_rows():
    weight, frame = np.arange(ROW_COUNT) % 3 + 1, MIXED.drop("id", "note")
    weighted = Encoder.learn(frame, weight=weight)
    repeated = Encoder.learn(frame[np.repeat(np.arange(ROW_COUNT), weight)])
    assert_allclose(weighted.transform(frame).toarray(), repeated.transform(frame).toarray())


def test_text_is_tf_idf():
    expected = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(MIXED["note"])
    assert_allclose(Encoder.learn(MIXED[["note"]]).transform(MIXED).toarray(), expected.toarray())


@pytest.mark.parametrize("expand", [None, "polynomial", "splines", "rbf"])
def test_round_trip_batches_and_storage_agree(expand):
    encoder = Encoder.learn(MIXED, expand=expand)
    loaded = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    X = encoder.transform(MIXED, dense=True)
    assert_array_equal(loaded.transform(MIXED, dense=True), X)
    row = loaded.transform(MIXED[7:8])
    assert_allclose(row.toarray() if loaded.sparse else row, X[7:8], atol=1e-12)
    assert len(encoder.source_indices) == len(encoder.has_common_scale) == X.shape[1]


def test_corrupted_record_is_rejected_or_still_works():
    text = json.dumps(Encoder.learn(MIXED, expand="splines").to_dict())
    fuzz_rng, rejected_count = np.random.default_rng(1), 0
    invalid_values = [None, -1, 99, 1e308, 10**400, "", "x", [], {}, [[]], True]
    for _ in range(300):
        node = record = json.loads(text)
        while True:
            keys = list(node if isinstance(node, dict) else range(len(node)))
            key = keys[fuzz_rng.integers(len(keys))]
            if not (isinstance(node[key], dict | list) and node[key]) or fuzz_rng.random() < 0.1:
                break
            node = node[key]
        node[key] = invalid_values[fuzz_rng.integers(len(invalid_values))]
        try:
            encoder = Encoder.from_dict(record)
        except ValueError:
            rejected_count += 1
        else:
            assert encoder.transform(MIXED[:2]).shape == (2, len(encoder.feature_names))
    assert rejected_count > 200


@pytest.mark.parametrize("expand", ["polynomial", "rbf"])
def test_expansion_separates_xor_and_rings(expand):
    X = np.random.default_rng(2).uniform(-1, 1, (1000, 2))
    Z = Encoder.learn(X[:700], expand=expand).transform(X)
    for y in (X[:, 0] * X[:, 1] > 0, np.hypot(*X.T) > 0.8):
        assert RidgeClassifier().fit(Z[:700], y[:700]).score(Z[700:], y[700:]) > 0.9


def test_scale_check_rejects_other_units_but_not_time_or_one_row():
    frame = MIXED.select("x", step=pl.col("id"))
    encoder = Encoder.learn(frame)
    encoder.check_scale(frame.with_columns(pl.col("step") + 2000))
    encoder.check_scale(pl.DataFrame({"x": [50.0, 5e4], "step": [1, 2]}))
    for factor in (1000, 0.01):
        with pytest.raises(ValueError, match="'x' is on another scale"):
            encoder.check_scale(frame.with_columns(pl.col("x") * factor))


def test_flags_and_input_errors():
    encoder = Encoder.learn(MIXED[["x", "shop"]])
    new = pl.DataFrame({"x": [50.0, 900.0, 50.0], "shop": ["SHOP1", "shop1", "new"]})
    assert encoder.flags(new).to_list() == [
        None,
        "x: far outside the training range (900)",
        "shop: unseen category (new)",
    ]
    with pytest.raises(ValueError, match="'shop'"):
        encoder.transform(new.drop("shop"))
    with pytest.raises(ValueError, match="'x' contains infinity at row 0"):
        encoder.transform(new.with_columns(x=np.inf))


def test_target_leakage_and_duplicate_rows():
    y = np.random.default_rng(3).normal(size=ROW_COUNT)
    frame = MIXED.with_columns(twice=2 * y)
    for target in (y, y > 0):
        assert [message.split("'")[1] for message in leaks(frame, target)] == ["twice"]
    assert repeated_rows(frame[:200], frame[190:].with_columns(pl.col("id") + ROW_COUNT)) == 10


@pytest.mark.parametrize(
    ("column", "cell", "hint"),
    [
        ("x", "heavy", "replace it with None"),
        ("day", "soon", "replace it with None"),
        ("day", "01/02/2020", "to dates first"),
    ],
)
def test_invalid_cell_in_a_frame_gets_a_hint_without_read_options(column, cell, hint):
    frame = MIXED["x", "day"]
    with pytest.raises(ValueError, match=f"{column}.*row 0.*{cell}.*{hint}"):
        Encoder.learn(frame).transform(frame.head(1).with_columns(pl.lit(cell).alias(column)))
