"""Reports on scikit-learn models, checked with scikit-learn's own metrics."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as skm
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    RidgeClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import lineal

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
SIGNAL = X @ [2, 1, 0]
SICK = np.where(SIGNAL + rng.logistic(size=2000) > 1, "sick", "well")
AMOUNT = SIGNAL + rng.normal(size=2000)
WEIGHT = rng.integers(0, 4, 2000)


def get_metric_values(report):
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    return {name: metric["value"] for name, metric in data["metrics"].items()}


def fit_on_column(j, y=SICK):
    return make_pipeline(FunctionTransformer(lambda X: X[:, [j]]), LogisticRegression()).fit(X, y)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("positive", [None, "well"])
def test_binary_metrics(weight, positive):
    model = LogisticRegression().fit(X, SICK)
    report = lineal.evaluate(model, X, SICK, sample_weight=weight, pos_label=positive)
    positive, w = positive or "sick", {"sample_weight": weight}
    y, y_pred = positive == SICK, model.predict(X) == positive
    proba = model.predict_proba(X)[:, int(positive == "well")]
    order = np.argsort(-proba)
    weights = np.ones(len(y)) if weight is None else weight[order]
    gains = np.cumsum(weights * y[order]) / (weights @ y[order])
    assert f"The positive class is '{positive}'" in str(report)
    assert get_metric_values(report) == pytest.approx(
        {
            "accuracy": skm.accuracy_score(y, y_pred, **w),
            "balanced_accuracy": skm.balanced_accuracy_score(y, y_pred, **w),
            "precision": skm.precision_score(y, y_pred, **w),
            "recall": skm.recall_score(y, y_pred, **w),
            "specificity": skm.recall_score(~y, ~y_pred, **w),
            "f1": skm.f1_score(y, y_pred, **w),
            "roc_auc": skm.roc_auc_score(y, proba, **w),
            "gini": 2 * skm.roc_auc_score(y, proba, **w) - 1,
            "top_decile_gain": np.interp(0.1, weights.cumsum() / weights.sum(), gains),
            "average_precision": skm.average_precision_score(y, proba, **w),
            "log_loss": skm.log_loss(y, proba, **w),
            "brier": skm.brier_score_loss(y, proba, **w),
        },
        rel=1e-12,
    )
    assert report.findings == []


def test_multiclass_metrics():
    y = np.digitize(AMOUNT, [-2, -1, 0, 1, 2])
    model = LogisticRegression().fit(X, y)
    values, proba = get_metric_values(lineal.evaluate(model, X, y)), model.predict_proba(X)
    assert values["macro_f1"] == pytest.approx(skm.f1_score(y, model.predict(X), average="macro"))
    assert values["roc_auc"] == pytest.approx(skm.roc_auc_score(y, proba, multi_class="ovr"))
    assert values["top_3_accuracy"] == pytest.approx(skm.top_k_accuracy_score(y, proba, k=3))


def test_a_regressor_is_evaluated_by_its_own_loss():
    y = np.random.default_rng(1).poisson(np.exp(SIGNAL / 3))
    model = PoissonRegressor(alpha=0).fit(X, y)
    values = get_metric_values(lineal.evaluate(model, X, y))
    assert values["deviance"] == pytest.approx(skm.mean_poisson_deviance(y, model.predict(X)))
    assert values["r2"] == pytest.approx(skm.r2_score(y, model.predict(X)))
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(X[:200], AMOUNT[:200])
    pinball = lineal.evaluate(model, X, AMOUNT).figures["pinball"]
    best = np.full(2000, np.quantile(AMOUNT, 0.9, method="inverted_cdf"))
    assert pinball.rival.value == pytest.approx(skm.mean_pinball_loss(AMOUNT, best, alpha=0.9))


def test_each_target_has_its_own_metrics():
    Y = pd.DataFrame({"load": AMOUNT, "noise": np.random.default_rng(2).normal(size=2000)})
    report = lineal.evaluate(LinearRegression().fit(X[:99], Y[:99]), X[99:], Y[99:])
    load, noise = report.to_dict()["targets"]
    assert (load["target"], load["metrics"]["rmse"]["standing"]) == ("load", "better")
    assert noise["metrics"]["rmse"]["standing"] != "better"


def test_high_accuracy_on_a_rare_disease_is_no_better_than_the_baseline():
    y = np.where(np.arange(2000) < 2, "yes", "no")
    report = lineal.evaluate(LogisticRegression().fit(X, y), X, y)
    assert report.verdict.startswith("The model is no better than always predicting 'no'.")
    assert "99.9" in report.verdict
    assert get_metric_values(report)["precision"] is None


def test_balanced_training_rows_do_not_weaken_the_baseline():
    y = np.where(np.arange(2000) < 2, "yes", "no")
    always_no = DummyClassifier(strategy="constant", constant="no")
    report = lineal.report.held_out(always_no, X[:5], ["yes"] * 3 + ["no"] * 2, test=(X, y))
    assert "no better than always predicting 'no'" in report.verdict


def test_findings():
    def join_findings(model, y, fitted_on=None):
        fitted = model.fit(X, y if fitted_on is None else fitted_on)
        return " ".join(lineal.evaluate(fitted, X, y).findings)

    assert join_findings(LinearRegression(), AMOUNT) == ""
    assert "row 7 " in join_findings(
        LinearRegression(), AMOUNT + 900 * (np.arange(2000) == 7), AMOUNT
    )
    assert "curve" in join_findings(LinearRegression(), AMOUNT + SIGNAL**2 / 3)
    assert "too low by" in join_findings(LinearRegression(), AMOUNT + 1, AMOUNT)
    assert "poorly calibrated" in join_findings(LogisticRegression(C=0.001), SICK)
    assert "lacked 'dead'" in join_findings(
        LogisticRegression(), np.where(SIGNAL > 5, "dead", SICK), SICK
    )


def test_groups_widen_the_intervals_for_duplicate_rows():
    model, copies = LinearRegression().fit(X, AMOUNT), np.arange(300).repeat(6)
    once = lineal.evaluate(model, X[:300], AMOUNT[:300]).figures["rmse"].model
    report = lineal.evaluate(model, X[copies], AMOUNT[copies], groups=copies)
    assert report.figures["rmse"].model == pytest.approx(once)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 2, 3])
def test_one_to_three_rows_still_give_a_report(n):
    for model, y in [(LinearRegression(), AMOUNT), (LogisticRegression(), SICK)]:
        report = lineal.evaluate(model.fit(X, y), X[:n], y[:n])
        assert get_metric_values(report) and "rough" in str(report) and "rough" in report.to_html()


def test_comparison_finds_the_better_model_and_reports_insignificant_differences():
    both = LogisticRegression().fit(X, SICK)
    report = lineal.compare({"noise": fit_on_column(2), "all": both}, X, SICK)
    assert report.verdict.startswith("'all' is better than 'noise' on AUC.")
    assert report.to_dict()["pairs"][0]["roc_dominance"] == "first"
    report = lineal.compare([both, RidgeClassifier().fit(X, SICK)], X, SICK)
    assert "could be due to chance" in report.verdict and "cross" in report.verdict
    assert "not significant" in str(report) and "within noise" not in str(report)
    assert report.to_dict()["pairs"][0]["differences"]["roc_auc"]["standing"] == "within noise"
    assert "curves are the same" in lineal.compare([both, both], X, SICK).verdict


def test_a_paired_difference_is_significant_although_the_intervals_overlap():
    good, shifted = LinearRegression().fit(X, AMOUNT), LinearRegression().fit(X, AMOUNT + 0.15)
    rmse = lineal.compare([shifted, good], X, AMOUNT).comparisons[0].pairs[0].figures["rmse"]
    assert rmse.rival.lower < rmse.model.upper and rmse.standing == "better"


def test_invalid_input_is_rejected():
    classifier, regressor = LogisticRegression().fit(X, SICK), LinearRegression().fit(X, AMOUNT)
    with pytest.raises(ValueError, match="model knows 'sick', 'well'"):
        lineal.evaluate(classifier, X, np.char.upper(SICK))
    with pytest.raises(ValueError, match="2000 rows, but y has 5"):
        lineal.evaluate(regressor, X, AMOUNT[:5])
    with pytest.raises(ValueError, match="y contains NaN at row 0"):
        lineal.evaluate(regressor, X, AMOUNT * np.nan)
    with pytest.raises(ValueError, match="one kind"):
        lineal.compare([classifier, regressor], X, AMOUNT)
    with pytest.raises(TypeError, match="predict"):
        lineal.evaluate("model.json", X, AMOUNT)


def test_the_terminal_gets_no_control_characters():
    y = np.where(SICK == "sick", "\x1b[2Jsick\n", "[b]$well$")
    text = str(lineal.evaluate(LogisticRegression().fit(X, y), X, y))
    assert "\x1b" not in text and r"\x1b[2Jsick\n" in text and "[b]$well$" in text


def test_save_follows_the_suffix(tmp_path):
    report = lineal.evaluate(LinearRegression().fit(X, AMOUNT), X, AMOUNT)
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert report._repr_html_().startswith("<iframe")


def test_the_page_of_a_million_rows_is_small():
    large = np.random.default_rng(3).normal(size=(10**6, 4))
    y = large[:, :3] @ [2, 1, 0] + large[:, 3]
    assert len(lineal.evaluate(LinearRegression().fit(X, AMOUNT), large[:, :3], y).to_html()) < 1e6
