"""Release 0.1.0 wrote the models in format_1/, and computed results.jsonl from them."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.exceptions import LinealError
from lineal.model import Model, largest_contributions

DIRECTORY = Path(__file__).parent / "format_1"
LINES = (DIRECTORY / "results.jsonl").read_text().splitlines()
RESULTS = {result["model"]: result for result in map(json.loads, LINES)}
ROWS = pl.read_csv(DIRECTORY / "rows.csv", try_parse_dates=True)
pytestmark = pytest.mark.parametrize("name", RESULTS)


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_migrated_model_gives_the_results_of_format_1(name, is_saved_again, tmp_path):
    estimator, expected = lineal.load(DIRECTORY / f"{name}.json"), RESULTS[name]
    if is_saved_again:
        estimator.save(tmp_path / "model.json")
        estimator = lineal.load(tmp_path / "model.json")
    model, summary = estimator.model_, estimator.summary()
    scores = model.scores(ROWS)
    assert_allclose(scores[:, 0], expected["scores"], rtol=1e-12)
    flags = model.encoder.flags(ROWS).to_list()
    # Migration drops the labels of infrequent levels, so they are flagged as unseen ones are.
    flags = [None if "unseen category (rare" in str(x).lower() else x for x in flags]
    assert flags == expected["flags"]
    names, which, amount = largest_contributions(model, model.encode(ROWS), scores)
    assert [names[index] for index in which[:, 0]] == expected["reasons"]
    assert_allclose(amount[:, 0], expected["contributions"], rtol=1e-12, atol=1e-12)
    assert summary.names.tolist() == expected["names"]
    for key in ("estimate", "effect", "std_err", "lower", "p_value"):
        assert_allclose(getattr(summary, key), np.array(expected[key], float), rtol=1e-9)


def test_migrated_model_exports_its_scores(name):
    model, rows = Model.load(DIRECTORY / f"{name}.json"), ROWS.cast({"day": pl.String})
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(rows.columns)})")
        database.executemany("INSERT INTO data VALUES (?, ?, ?, ?)", rows.rows())
        actual = [row[-1] for row in database.execute(lineal.export.to_sql(model))]
    expected = np.array(RESULTS[name]["scores"])
    assert_allclose(actual, 1 / (1 + np.exp(-expected)) if name == "firth" else expected, 1e-9)


def iter_entries(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_entries(node[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_encoder_scores_or_is_rejected(name, tmp_path):
    document, path = json.loads((DIRECTORY / f"{name}.json").read_text()), tmp_path / "model.json"
    invalid_values = [None, True, -1, 0, 99, 10**400, 1e308, "x", [], [[]], [0], {}]
    rng = np.random.default_rng(0)
    for node, key in list(iter_entries(document["encoder"])):
        original = node[key]
        for index in rng.choice(len(invalid_values), 2, replace=False):
            node[key] = invalid_values[index]
            path.write_text(json.dumps(document))
            with suppress(LinealError):
                assert len(Model.load(path).scores(ROWS)) == len(ROWS)
        node[key] = original
