"""Scoring reuses the read options of training, where the new file needs them."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lineal.tables import ReadOptions
from lineal.workflows import evaluate_table, fit_table, predict_table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.DataWarning")

X = np.random.default_rng(0).uniform(1, 9, 40).round(3)
TABLE = pl.DataFrame({"größe": X, "y": 2 * X})


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TABLE.write_csv(separator=";", decimal_comma=True, float_precision=3), {"decimal": ","}),
        (TABLE.write_csv(separator="^"), {"separator": "^"}),
        (TABLE.write_csv(), {"encoding": "cp850"}),
        ("a,b\n1,2\n" + TABLE.write_csv(), {"skip_rows": 2}),
    ],
    ids=["decimal", "separator", "encoding", "skip_rows"],
)
def test_training_layout_and_clean_file_score_alike(tmp_path, monkeypatch, content, options):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(content, encoding=options.get("encoding", "utf-8"))
    TABLE.write_csv("clean.csv")
    fit_table("train.csv", "y", alpha=0, options=ReadOptions(**options), out="model.json")
    for data in ("train.csv", "clean.csv", TABLE):
        assert predict_table("model.json", data).frame["prediction"].to_numpy() == pytest.approx(
            2 * X
        )
        assert evaluate_table("model.json", data).report.figures["rmse"].model.value < 1e-9
