"""The guide's scripts run, and their figures show what the text says that they do."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import metrics

GUIDE = Path(__file__).parents[2] / "docs/guide"


@pytest.fixture
def run(request, monkeypatch):
    """The variables of the script that the test is named for."""
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    script = GUIDE / "scripts" / f"{request.node.name.removeprefix('test_')}.py"
    yield SimpleNamespace(**runpy.run_path(str(script)))
    plt.close("all")


def test_every_script_has_an_image_a_guide_section_and_a_test():
    scripts = {script.stem for script in GUIDE.glob("scripts/*.py")}
    text = "".join(page.read_text(encoding="utf-8") for page in GUIDE.glob("*.md"))
    assert scripts == {image.stem for image in GUIDE.glob("images/*")}
    assert scripts == set(re.findall(r"images/(\w+)\.png\)\n\[\1\.py\]\(scripts/\1\.py", text))
    assert {f"test_{name}" for name in scripts} <= set(globals())


def test_linear_system(run):
    for n, coef in run.found.items():
        assert_allclose(coef, np.linalg.pinv(run.X[:n]) @ run.y[:n])


def test_descent(run):
    assert (np.diff(np.linalg.norm(run.walk - run.exact, axis=1)) < 0).all()
    assert run.steps == sorted(run.steps)


def test_bias(run):
    assert run.free.coef_[0] < 0 < run.pinned.coef_[0]
    assert_allclose(run.free.predict([[run.X.mean()]]), run.y.mean())


def test_small_weights(run):
    features, truth = run.compute_rbf_features(run.grid), np.sin(2 * np.pi * run.grid)
    assert np.argmin([metrics.mse(truth, model.predict(features)) for model in run.models]) == 1
    assert_allclose(run.models[0].predict(run.compute_rbf_features(run.x)), run.y, atol=1e-8)


def test_three_penalties(run):
    assert run.ridge.coef.all()
    assert not run.lasso.coef[0].any()
    assert np.flatnonzero(run.subsets[3].coef_).tolist() == [0, 1, 2]


def test_the_formulas_for_uncorrelated_columns():
    raw = np.random.default_rng(0).normal(size=(50, 3))
    X, u = np.linalg.qr(raw - raw.mean(axis=0))[0] * 50**0.5, np.array([2, -1, 0.3])
    expected = {("l2", 0.5): u / 1.5, ("l1", 0.5): [1.5, -0.5, 0], ("l0(k=2)", 0): [2, -1, 0]}
    for (penalty, alpha), coef in expected.items():
        assert_allclose(lineal.LinearRegressor("squared", penalty, alpha).fit(X, X @ u).coef_, coef)


def test_early_stopping(run):
    record = run.model.convergence_
    assert (np.diff(record.history) < 0).all()
    assert record.validation[run.best] < 0.9 * record.validation[[0, -1]].min()


def test_dropout(run):
    for found, alpha in run.cases.values():
        assert_allclose(found, run.coef(alpha), atol=0.05)  # the steps are random


def test_labels_as_numbers(run):
    (logistic, squares), (logistic_after, squares_after) = run.wrong
    assert logistic_after == logistic
    assert squares_after > squares


def test_band(run):
    assert_allclose(run.model.predict_proba(np.array(run.edges))[:, 1], [0.25, 0.75])
    assert_allclose(np.linalg.norm(run.edges[1] - run.edges[0]), np.log(9) / run.size)


def test_separable(run):
    assert lineal.is_separable(run.far, run.y)
    assert not lineal.is_separable(run.near, run.y)


def test_representation(run):
    assert not lineal.is_separable(run.X, run.y)
    assert lineal.is_separable(run.X**2, run.y)
    assert run.model.score(run.X, run.y) == 1


def test_hats(run):
    wiggly, smooth = (np.std(curve - np.sin(1.5 * run.grid)) for curve in run.curves.values())
    assert smooth < 0.7 * wiggly


def test_effects(run):
    X, y = run.X[800:], run.y[800:]
    assert 1 - run.model.score(X, y) < (1 - run.plain.score(X, y)) / 4


def test_softmax(run):
    squares, softmax = (model.predict(run.X) for model in run.models.values())
    A, one_hot = np.c_[np.ones(len(run.X)), run.X], run.y[:, None] == ["a", "b", "c"]
    scores = A @ np.linalg.lstsq(A, one_hot)[0]
    assert (squares == np.array(["a", "b", "c"])[scores.argmax(axis=1)]).all()
    assert metrics.recall(run.y, squares, "b") < 0.5 < 0.9 < metrics.recall(run.y, softmax, "b")


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)
def test_fashion(run):
    shirt = run.model.coef_[run.model.classes_ == "T-shirt"].reshape(28, 28)
    assert shirt[14:24, 3:6].max() < 0  # where a long sleeve would be


def test_surrogates(run):
    drawn = [line.get_ydata() for line in run.ax.lines]
    for loss, factor in zip(drawn[:4], [1 / np.log(2), 1, 1, 2], strict=True):
        assert (factor * loss >= drawn[4] - 1e-12).all()


def test_rare_disease(run):
    y, (nobody, likelier, screen) = run.y[run.test], run.calls.values()
    assert metrics.accuracy(y, screen) < metrics.accuracy(y, nobody) < metrics.accuracy(y, likelier)
    assert metrics.recall(y, likelier, "ill") < 0.5 < metrics.recall(y, screen, "ill")
    assert round(metrics.precision(y, screen, "ill"), 2) == 0.05


def test_precision_recall(run):
    assert (run.y_pred == (run.risk >= run.model.threshold_)).all()


def test_roc_curves(run):
    a, b = (np.interp([0.02, 0.7], *line.get_data()) for line in run.right.lines[:2])
    assert a[0] < 0.45 < b[0]
    assert a[1] > b[1]
