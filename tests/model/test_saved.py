"""Files that an earlier release wrote. Add to them when the format grows; never rewrite them."""

import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

SAVED = Path(__file__).parent / "saved"
FILES = sorted(SAVED.rglob("predictions.jsonl"))
CASES = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
def test_a_saved_model_still_gives_its_predictions(case, is_saved_again, tmp_path):
    path = SAVED / f"{case['model']}.json"
    lineal.load(path).save(new_path := tmp_path / "model.json")
    schema = files("lineal.model").joinpath("schema.json").read_text(encoding="utf-8")
    jsonschema.validate(json.loads(new_path.read_text()), json.loads(schema))
    model = lineal.load(new_path if is_saved_again else path)
    rows = pl.read_csv(SAVED / "rows.csv", try_parse_dates=True)
    X = rows if model.model_.encoder else rows[["rate"]].to_numpy()
    predictions = model.predict(X, offset=rows["rate"] if model.model_.needs_offset else None)
    if hasattr(model, "classes_"):
        assert repr(predictions.tolist()) == repr(case["predict"])
    else:
        assert_allclose(predictions, case["predict"], rtol=1e-12)
    if "predict_proba" in case:
        assert_allclose(model.predict_proba(X), case["predict_proba"], rtol=1e-12)
