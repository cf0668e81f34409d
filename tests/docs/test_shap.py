"""The manual's SHAP recipe gives each column's exact contribution."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal

PAGE = Path(__file__).parents[2] / "docs/from-scikit-learn.md"


def test_recipe_gives_the_contribution_of_each_column():
    pytest.importorskip("shap")
    plt.switch_backend("agg")
    code = PAGE.read_text(encoding="utf-8").split("## SHAP")[1].split("```")[1]
    variables = {"np": np, "lineal": lineal}
    exec(code.removeprefix("py"), variables)
    plt.close("all")
    model, frame, explanation = (variables[name] for name in ("model", "frame", "explanation"))
    features = model.model_.features(frame)
    contributions = (features[:5] - features[::4].mean(axis=0)) * model.coef_
    is_member = [[name.startswith(x) for x in frame.columns] for name in model.feature_names_]
    assert frame[::4]["sex"].has_nulls()
    assert_allclose(explanation.values, contributions @ np.array(is_member), atol=1e-8)
