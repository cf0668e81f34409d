"""The effects that `lineal show` prints."""

import json
from pathlib import Path

from lineal.cli.show import run_show

SPLINES = Path(__file__).parents[1] / "model/saved/splines.json"


def test_show_prints_one_curve_for_a_spline_and_explains_missing_bands(capsys):
    run_show(SPLINES)
    text = capsys.readouterr().out
    assert "size: from" in text and "(spline" not in text and "There are no bands" in text
    run_show(SPLINES, json=True)
    document = json.loads(capsys.readouterr().out)
    assert {row["term"] for row in document["term_effects"]} == {"size", "rate", "town"}
    assert "terms" in document
