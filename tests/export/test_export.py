import sqlite3
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lineal import export
from lineal.model import Model
from lineal.tables import RBF, Encoder

QUOTED_NAME = 'it\'s "v1"; --'
LEVELS = [
    "O'Neil",
    'say "v2"',
    "'); DROP TABLE x; --",
    "back\\slash",
    "Éire",
    "a",
    "A",
    "a\nb",
    None,
]


def make_table(n=240, seed=0):
    rng = np.random.default_rng(seed)

    def add_missing(values):
        return [None if rng.random() < 0.1 else value for value in values]

    return pl.DataFrame(
        {
            "size": add_missing(rng.normal(50, 10, n).tolist()),
            "count": rng.poisson(3, n),
            "flag": add_missing((rng.random(n) < 0.5).tolist()),
            QUOTED_NAME: [LEVELS[i] for i in rng.integers(len(LEVELS), size=n)],
            "town": [f"Town{int(i)}" for i in np.minimum(rng.exponential(12, n), 60)],
            "day": add_missing(
                date(1968, 1, 1) + timedelta(int(d)) for d in rng.integers(1500, size=n)
            ),
            "seen": [datetime(2023, 6, 1) + timedelta(seconds=s) for s in rng.uniform(0, 4e7, n)],
        }
    )


def make_new_rows():
    edge_cases = {
        "size": [float("nan"), -1e3, 1e3, None, 0.0, 1.0],
        "count": [None, 1, 2, 3, 4, 5],
        QUOTED_NAME: ["never seen", "", "NA", "o'neil", "BACK\\SLASH", "v0"],
        "town": ["Nowhere", None, "TOWN1", "n/a", "town2", "Town1"],
        "day": [date(*d) for d in [(2000, 2, 29), (1900, 3, 1), (2100, 2, 28)]] * 2,
        "seen": [None, datetime(2024, 2, 29, 23, 59, 59), datetime(1969, 12, 31, 1)] * 2,
    }
    return pl.concat(
        [make_table(120, seed=1), make_table(6, seed=2).with_columns(pl.DataFrame(edge_cases))]
    )


def make_random_model(frame, n_scores=1, link="identity", encoder_options=None, **fields):
    encoder = Encoder.learn(frame, **(encoder_options or {}))
    rng = np.random.default_rng(3)
    X = encoder.transform(frame, dense=True)
    coef = rng.normal(size=(n_scores, X.shape[1])) / (1 + X.std(axis=0)) / 3
    return Model(coef, -coef @ X.mean(axis=0), link, encoder, **fields)


def assert_matches(engine, model, frame, X=None, offset=None):
    actual = engine(model, frame)
    assert list(actual) == model.prediction_names + model.probability_names
    scores = model.scores(frame if X is None else X, offset)
    predictions = model.predictions(scores)
    if model.classes is None:
        numbers = np.column_stack([actual[name] for name in model.prediction_names])
        assert_allclose(numbers, predictions.reshape(len(frame), -1), rtol=1e-11, atol=1e-11)
    else:
        assert list(actual["prediction"]) == predictions.tolist()
    if model.has_probabilities:
        probabilities = np.column_stack([actual[name] for name in model.probability_names])
        assert_allclose(probabilities, model.probabilities(scores), rtol=1e-10, atol=1e-300)


MODEL_TYPES = {
    "regression": {},
    "reference levels": {"encoder_options": {"reference": True}},
    "targets": {"n_scores": 2, "flat": False, "roles": {"target": ["a", "b'"]}},
    "log": {"link": "log"},
    "binary": {"link": "logit", "classes": np.array(["it's", "v0"])},
    "threshold": {"link": "logit", "classes": np.array([False, True]), "threshold": 0.2},
    "first class": {"link": "logit", "classes": np.array([-1, 1]), "threshold": 0.3, "positive": 0},
    "margin": {"classes": np.array([0.5, 1.5])},
    "softmax": {"n_scores": 3, "link": "softmax", "classes": np.array(['"', "b", "c'"])},
    "margins": {"n_scores": 4, "classes": np.arange(4)},
}


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_exports_match_predict(engine, model_type):
    assert_matches(
        engine, make_random_model(make_table(), **MODEL_TYPES[model_type]), make_new_rows()
    )


@pytest.mark.parametrize("expand", ["polynomial", "splines", RBF(components=60)])
def test_expansions(engine, expand):
    columns = ["size", "count", "flag", QUOTED_NAME]
    model = make_random_model(
        make_table()[columns], 2, encoder_options={"expand": expand}, flat=False
    )
    assert_matches(engine, model, make_new_rows()[columns])


def test_categories_alone_with_many_levels_and_numeric_codes(engine):
    codes = pl.DataFrame({"code": np.repeat(np.arange(1100), 3)})
    model = make_random_model(codes.cast(pl.String).cast(pl.Categorical))
    assert_matches(engine, model, codes[::40])
    assert_matches(engine, model, codes[::40].cast(pl.Float64))


def test_an_array_model_with_an_offset(engine):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(20, 120)), rng.normal(size=20)
    model = Model(rng.normal(size=(1, 120)) / 9, np.ones(1), "log", needs_offset=True)
    frame = pl.DataFrame(X, model.feature_names).with_columns(offset=offset)
    assert_matches(engine, model, frame, X, offset)


@pytest.mark.parametrize(
    "fields",
    [{}, {"threshold": 0.5, "positive": 1}, {"threshold": 0.5, "positive": 0}, {"threshold": 1.0}],
)
def test_binary_ties_and_extreme_scores(engine, fields):
    model = Model(np.ones((1, 1)), np.zeros(1), "logit", classes=np.array(["a", "b"]), **fields)
    assert_matches(
        engine, model, pl.DataFrame({"x0": [-1e6, -600, -1, 0, 1, 600, 1e6]}, strict=False)
    )


def test_softmax_ties_and_extreme_scores(engine):
    model = Model(np.eye(3), np.zeros(3), "softmax", classes=np.array(["a", "b", "c"]))
    X = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [-1e6, 0, 1e6], [900, 300, 899.0]])
    assert_matches(engine, model, pl.DataFrame(X, model.feature_names))


def test_sql_reads_text_cells_or_gives_null(database):
    model = make_random_model(make_table()[["size", "day", "town"]], **MODEL_TYPES["softmax"])
    cells = {
        "size": ["12.5", "", "NA", "1,200", "3", "3"],
        "day": [
            "1970-05-01",
            "",
            "1970-05-01T10:30Z",
            "1970-05-01",
            "01/05/1970",
            "1970-02-29 10:00:00",
        ],
        "town": [" Town1 "] * 6,
    }
    assert_matches(database, model, pl.DataFrame(cells)[:3])
    unparsed = database(model, pl.DataFrame(cells)[3:])
    assert set(unparsed.values()) == {(None, None, None)}


def test_sqlite_names_a_missing_column():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data (other)")
    with pytest.raises(sqlite3.OperationalError, match="town"):
        database.execute(export.to_sql(make_random_model(make_table()[["town"]])))
    database.close()


@pytest.mark.parametrize("convert", [export.to_onnx, export.to_sql])
def test_free_text_is_rejected_by_name(convert):
    rng = np.random.default_rng(0)
    words = ["red", "green", "blue", "fast", "slow", "old", "new"]
    frame = pl.DataFrame({"review": [" ".join(rng.choice(words, 9)) for _ in range(60)]})
    with pytest.raises(ValueError, match="free text in 'review'"):
        convert(make_random_model(frame))


def test_invalid_exports_raise_and_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="input named 'prediction'"):
        export.to_onnx(make_random_model(pl.DataFrame({"prediction": [1.0, 2.0]})))
    with pytest.raises(ValueError, match="limit is 1,600"):
        export.to_sql(Model(np.ones((1, 2000)), np.zeros(1), "identity"))
    with pytest.raises(ValueError, match="columns 'a' and 'A'"):
        export.to_sql(make_random_model(pl.DataFrame({"a": [1.0, 2.0], "A": [3.0, 1.0]})))
    with pytest.raises(TypeError, match="fitted lineal estimator"):
        export.to_sql("model.json")
    with pytest.raises(ValueError, match=r"\.onnx or \.sql"):
        export.save(make_random_model(make_table()), tmp_path / "model.pmml")
    assert not list(tmp_path.iterdir())


def test_sql_reads_dashes_as_missing_and_ranges_as_null(database):
    model = make_random_model(make_table()[["size"]])
    parsable = ["-", ".", "--", "-.5", "5.", "+2", "-1.5E-3", "1e+2"]
    assert_matches(database, model, pl.DataFrame({"size": parsable}))
    unparsable = ["10-20", "1.2.3", "2024-01-31", "e", "e5", "+", "5-", "1..2", "--1", "1e", "1e-"]
    assert set(database(model, pl.DataFrame({"size": unparsable}))["prediction"]) == {None}


def test_declared_missing_values_are_imputed(engine):
    model = make_random_model(make_table()["size", "count", QUOTED_NAME])
    model.encoder = replace(model.encoder, missing_tokens=("-999", "Won't say"))
    coded = {
        "size": [-999.0, 9.0, 1.0],
        "count": [2, -999, 1],
        QUOTED_NAME: ["Won't say", "-999", "a"],
    }
    empty = {"size": [None, 9.0, 1.0], "count": [2, None, 1], QUOTED_NAME: [None, None, "a"]}
    assert_matches(engine, model, pl.DataFrame(coded), pl.DataFrame(empty))
