"""Reports and plots of lineal's own estimators."""

from importlib.resources import files

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit, xlogy
from scipy.stats import nbinom
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lineal
from lineal import LinearClassifier, LinearRegressor, losses, metrics, plots
from lineal.report import held_out
from lineal.thresholds import MinRecall

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3)) * [1, 10, 100]
SCORE = X @ [2, 0.1, 0]
AMOUNT = SCORE + rng.normal(size=400)
SICK = np.where(SCORE + rng.logistic(size=400) > 1, "sick", "well")


def test_the_baseline_survives_saving(tmp_path):
    LinearRegressor(alpha=0).fit(X, AMOUNT).save(tmp_path / "model.json")
    report = lineal.evaluate(lineal.load(tmp_path / "model.json"), X, AMOUNT + 5)
    expected = np.abs(AMOUNT + 5 - AMOUNT.mean()).mean()
    assert report.figures["mae"].rival.value == pytest.approx(expected)


def test_the_report_uses_the_models_positive_class_and_threshold():
    model = LinearClassifier(pos_label="well", threshold=MinRecall(0.9)).fit(X, SICK)
    data = lineal.evaluate(model, X, SICK).to_dict()
    assert (data["positive"], data["threshold"]) == ("well", model.threshold_)
    assert data["metrics"]["recall"]["value"] == metrics.recall(SICK, model.predict(X), "well")


def test_a_model_without_probabilities_is_still_ranked():
    model = LinearClassifier("squared_hinge", alpha=0.01).fit(X, SICK)
    figures = lineal.evaluate(model, X, SICK).figures
    expected = metrics.roc_auc(SICK, model.decision_function(X), "well")
    assert "log_loss" not in figures and figures["roc_auc"].model.value == pytest.approx(expected)


def test_the_loss_sets_the_primary_metric_and_the_offset_is_used():
    offset = np.linspace(0, 2, 400)
    y = np.random.default_rng(1).poisson(np.exp(SCORE / 4 + offset))
    model = LinearRegressor("poisson", alpha=0).fit(X, y, offset=offset)
    deviance = lineal.evaluate(model, X, y, offset=offset).figures["deviance"].model.value
    assert deviance == pytest.approx(metrics.deviance(y, model.predict(X, offset=offset)))
    report = held_out(LinearRegressor(losses.Quantile(0.9), alpha=0), X, AMOUNT)
    assert "pinball loss" in report.verdict and "90.0%" in report.verdict


@pytest.mark.parametrize("split", [None, "groups", "time"])
def test_held_out_on_a_raw_table(split):
    table = lineal.read_table(files("lineal") / "data" / "penguins.csv")
    order = np.random.default_rng(2).integers(40, size=len(table))
    options = {split: order} if split else {}
    report = held_out(LinearClassifier(), table.drop("species"), table["species"], **options)
    assert report.figures["accuracy"].model.value > 0.95 and not report.alarms


def test_effects_are_standardized_and_drawn_with_their_intervals():
    model = LinearRegressor(alpha=0).fit(X, AMOUNT)
    effects = lineal.evaluate(model, X, AMOUNT).effects
    assert_allclose([e.effect for e in effects], model.coef_ * X.std(axis=0), rtol=1e-8)
    segments = plots.coefficients(model, ax=Figure().subplots()).collections[0].get_segments()
    table = model.summary()
    expected = np.column_stack([table.lower, table.upper])[1:] * X.std(axis=0)[:, None]
    assert_allclose(np.array(segments)[..., 0], expected, rtol=1e-8)


def test_effects_of_an_unpenalized_softmax_name_their_reference_class():
    model = LinearClassifier(alpha=0).fit(X, np.digitize(AMOUNT, [-1, 1]))
    largest = lineal.evaluate(model, X, np.digitize(AMOUNT, [-1, 1])).effects[0]
    assert (largest.name, largest.output) == ("x0", "2 vs 0")
    assert largest.coefficient == pytest.approx(model.coef_[2, 0] - model.coef_[0, 0])


def test_the_path_and_the_history_are_drawn():
    result = lineal.path(LinearRegressor(penalty="l1"), X, AMOUNT)
    ax = plots.path(result, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), result.coef[:, 0] * np.std(np.asarray(X)[:, 0]))
    assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), result.held_out)
    model = LinearClassifier(alpha=0.01).fit(X, SICK)
    ax = plots.loss_history(model, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), model.convergence_.history)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_a_model_gets_no_credit_for_its_offset(loss):
    """The baseline is an intercept plus the same offset, here found by scalar minimization."""
    rng = np.random.default_rng(3)
    offset = rng.normal(size=400)
    estimator_class, link, name, y = {
        "squared": (LinearRegressor, np.asarray, "rmse", offset + rng.normal(size=400)),
        "poisson": (LinearRegressor, np.exp, "deviance", rng.poisson(np.exp(offset))),
        "logistic": (LinearClassifier, expit, "log_loss", offset + rng.logistic(size=400) > 1),
    }[loss]
    model = estimator_class(loss, alpha=1).fit(X[:200], y[:200], offset=offset[:200])
    report = lineal.evaluate(model, X[200:], y[200:], offset=offset[200:])
    metric = getattr(metrics, name)
    best = minimize_scalar(lambda b: metric(y[200:], link(offset[200:] + b)), bounds=(-3, 3))
    assert report.figures[name].rival.value == pytest.approx(best.fun, rel=1e-9)
    assert report.figures[name].standing != "better" and "offset alone" in report.verdict
    assert "chance" not in report.verdict


def test_a_custom_threshold_makes_the_verdict_use_balanced_accuracy():
    rare = SCORE + np.random.default_rng(1).logistic(size=400) > 1.5
    model = LinearClassifier(alpha=0.01, threshold=0.02).fit(X, rare)
    report = lineal.evaluate(model, X, rare)
    assert report.figures["accuracy"].standing == "worse"
    assert report.verdict.startswith("The model is better than always predicting")
    assert f"plain accuracy is {np.mean(model.predict(X) == rare):.1%}" in report.verdict
    assert "Choose its threshold" not in report.verdict


def test_compare_gives_the_offset_only_to_models_fitted_with_one():
    offset = np.linspace(0, 9, 400)
    y = AMOUNT + offset
    models = {
        "with": LinearRegressor(alpha=0).fit(X, y, offset=offset),
        "without": LinearRegressor(alpha=0).fit(X, y),
    }
    results = lineal.compare(models, X, y, offset=offset).to_dict()["models"]
    for name, model_offset in (("with", offset), ("without", None)):
        expected = metrics.rmse(y, models[name].predict(X, offset=model_offset))
        assert results[name]["rmse"]["value"] == pytest.approx(expected)


def test_models_of_different_losses_have_the_mean_as_baseline():
    models = [LinearRegressor(losses.Quantile(q), alpha=0).fit(X, AMOUNT) for q in (0.9, 0.99)]
    for figures in lineal.compare(models, X, AMOUNT).to_dict()["models"].values():
        assert figures["rmse"]["trivial"]["value"] == pytest.approx(AMOUNT.std())


def test_a_pipeline_has_the_positive_class_and_threshold_of_its_last_step():
    model = make_pipeline(StandardScaler(), LinearClassifier(pos_label="well", threshold=0.8))
    for report in (held_out(model, X, SICK), lineal.evaluate(model.fit(X, SICK), X, SICK)):
        assert (report.to_dict()["positive"], report.threshold) == ("well", 0.8)


class NegativeBinomial(losses.Loss):
    """A user's likelihood: half the deviance of counts with variance mean + mean² / size."""

    link = "log"
    is_likelihood = True
    target_domain = "nonnegative"

    def __init__(self, size):
        self.size = size

    def value(self, y, score):
        ratio = (y + self.size) / (np.exp(score) + self.size)
        return xlogy(y, y) - y * score - (y + self.size) * np.log(ratio)

    def gradient(self, y, score):
        return self.size * (np.exp(score) - y) / (np.exp(score) + self.size)

    def curvature(self, y, score):
        return self.size * np.exp(score) * (y + self.size) / (np.exp(score) + self.size) ** 2


COUNT = rng.negative_binomial(2, 2 / (2 + np.exp(SCORE / 3)))


def compute_negative_binomial_deviance(mean):
    saturated, fitted = (nbinom.logpmf(COUNT, 2, 2 / (2 + m)) for m in (COUNT, mean))
    return 2 * np.mean(saturated - fitted)


@pytest.mark.parametrize("offset", [None, np.linspace(-1, 1, 400)])
def test_a_users_likelihood_gets_its_deviance_and_the_baselines(offset):
    model = LinearRegressor(NegativeBinomial(2), alpha=0).fit(X, COUNT, offset=offset)
    report = lineal.evaluate(model, X, COUNT, offset=offset)
    deviance = report.figures["deviance"]
    expected = compute_negative_binomial_deviance(model.predict(X, offset=offset))
    assert deviance.model.value == pytest.approx(expected, rel=1e-12)
    exposure = np.ones(400) if offset is None else np.exp(offset)
    best = minimize_scalar(
        lambda c: compute_negative_binomial_deviance(c * exposure), bounds=(0.1, 9)
    )
    assert deviance.rival.value == pytest.approx(best.fun, rel=1e-9)
    assert deviance.standing == "better" and "Its deviance is" in report.verdict


def test_a_users_likelihood_is_cross_validated_and_compared_by_its_deviance():
    assert "Its deviance is" in held_out(LinearRegressor(NegativeBinomial(2)), X, COUNT).verdict
    for sizes, expected in [((2, 2), "deviance"), ((2, 5), "rmse")]:
        models = [LinearRegressor(NegativeBinomial(size), alpha=1).fit(X, COUNT) for size in sizes]
        assert lineal.compare(models, X, COUNT).to_dict()["ranked_by"] == expected
