"""What each plot draws, read back from its axes."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from lineal import plots

rng = np.random.default_rng(0)
NAMES = ["$x_1$ or $\\bad$", "_hidden"]
X = pd.DataFrame(rng.normal(size=(300, 2)), columns=NAMES)
SCORE = X.to_numpy() @ [2, 1]
Y = SCORE + rng.logistic(size=300) > 0
LABELS = np.array(NAMES)[Y * 1]


@pytest.fixture
def ax():
    return Figure().subplots()


def render_svg(ax):
    """Return the figure as SVG, in which text is intact unless it was parsed as math."""
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer := io.StringIO(), format="svg")
    return buffer.getvalue()


def test_predicted_shows_r2_and_residuals_keep_the_outlier(ax):
    y = rng.normal(size=100_000)
    y_pred = y + rng.normal(size=100_000) / 2
    assert f"R² = {sklearn_metrics.r2_score(y, y_pred):.3f}" in render_svg(
        plots.predicted(y, y_pred, ax=ax)
    )
    y[5] = y_pred[5] + 40
    points = plots.residuals(y, y_pred, ax=Figure().subplots()).collections[0].get_offsets()
    assert len(points) < 21_000 and points[:, 1].max() == pytest.approx(40)


def test_curves_show_each_models_area_and_the_chance_line(ax):
    scores = {NAMES[0]: SCORE, NAMES[1]: X[NAMES[1]]}
    assert plots.roc(Y, scores, ax=ax) is ax
    pr_ax = plots.precision_recall(Y, scores, ax=Figure().subplots())
    for name, score in scores.items():
        assert f"{name}: AUC {sklearn_metrics.roc_auc_score(Y, score):.3f}" in render_svg(ax)
        assert f"{name}: AP {sklearn_metrics.average_precision_score(Y, score):.3f}" in render_svg(
            pr_ax
        )
    assert pr_ax.lines[-1].get_ydata()[0] == pytest.approx(Y.mean())


def test_threshold_and_calibration_plot_observed_frequencies(ax):
    thresholds, precision = plots.threshold(Y, SCORE, chosen=0, ax=ax).lines[0].get_data()
    assert_allclose(precision, [Y[threshold <= SCORE].mean() for threshold in thresholds])
    curve = plots.calibration([0, 1, 1, 1], [0.2, 0.2, 0.9, 0.9], ax=Figure().subplots()).lines[0]
    assert_allclose(curve.get_xydata(), [[0.2, 0.5], [0.9, 1]])


def test_confusion_counts_rows_and_merges_rare_classes(ax):
    plots.confusion(LABELS, LABELS[::-1], ax=ax)
    expected = sklearn_metrics.confusion_matrix(LABELS, LABELS[::-1]).ravel()
    assert [int(text.get_text()) for text in ax.texts] == expected.tolist()
    assert render_svg(ax).count(NAMES[0]) == 2
    many = plots.confusion(range(500), range(500), ax=Figure().subplots())
    assert many.images[0].get_array().shape == (40, 40)


@pytest.mark.parametrize(
    ("model", "band"), [(LogisticRegression(), "probability"), (RidgeClassifier(), "margin")]
)
def test_the_boundary_is_where_the_score_is_zero(ax, model, band):
    plots.decision_boundary(model.fit(X, LABELS), X, LABELS, ax=ax)
    boundary = ax.collections[1].get_paths()[0].vertices
    distance = (boundary @ model.coef_.ravel() + model.intercept_) / np.linalg.norm(model.coef_)
    assert np.abs(distance).max() < 0.03
    assert band in render_svg(ax) and render_svg(ax).count(NAMES[0]) == 2


def test_weight_images_hold_each_classes_coefficients(ax):
    model = LogisticRegression().fit(rng.normal(size=(30, 6)), np.arange(30) % 3)
    plots.weight_images(model, (2, 3), ax=ax)
    assert_allclose([image.get_array().ravel() for image in ax.images], model.coef_)
    with pytest.raises(ValueError, match="shape="):
        plots.weight_images(model, ax=ax)


def test_surrogates_follow_their_formulas(ax):
    logistic, hinge, *_, zero_one = plots.surrogate_losses(ax=ax).lines
    margin = hinge.get_xdata()
    assert_allclose(logistic.get_ydata(), np.log1p(np.exp(-margin)))
    assert_allclose(hinge.get_ydata(), np.maximum(0, 1 - margin))
    assert zero_one.get_ydata()[[0, -1]].tolist() == [1, 0]


def test_loss_history_has_both_series(ax):
    record = SimpleNamespace(history=[3, 2, 1], validation=[3, 2, 2.5])
    plots.loss_history(SimpleNamespace(convergence_=record), ax=ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [record.history, record.validation]
