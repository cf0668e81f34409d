"""A multilabel target gives one binary classifier for each label."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import lineal
from lineal import LinearClassifier
from lineal.exceptions import InputError
from lineal.export import to_sql
from lineal.model import Model

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4))
Y = (X @ rng.normal(size=(4, 3)) + rng.logistic(size=(150, 3)) > 0).astype(int)
FRAME = pl.DataFrame(X, schema=list("abcd")).with_columns(zone=rng.choice(list("nsw"), 150))


@pytest.mark.parametrize(
    "convert_target", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_fit_matches_scikit_learn(convert_target):
    expected = OneVsRestClassifier(LogisticRegression(tol=1e-10)).fit(X, Y)
    model = LinearClassifier(alpha=1 / len(X), standardize=False).fit(X, convert_target(Y))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert_allclose(X @ model.coef_.T + model.intercept_, expected.decision_function(X), atol=1e-5)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-5)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, convert_target(Y)) == pytest.approx(expected.score(X, Y))


@pytest.mark.parametrize(
    "params", [{}, {"threshold": "best_f1"}, {"loss": "hinge", "alpha": 0.1}, {"expand": "auto"}]
)
def test_loaded_model_matches_separate_fits(params, tmp_path):
    weight, offset = 1.0 + np.arange(150) % 3, X[:, :3] / 4
    LinearClassifier(**params).fit(FRAME, Y == 1, weight, offset=offset).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert list(model.feature_names_in_) == FRAME.columns
    assert hasattr(model, "predict_proba") == ("loss" not in params)
    predictions = model.predict(FRAME, offset=offset)
    assert predictions.dtype == bool
    for j in range(3):
        expected = LinearClassifier(**params).fit(FRAME, Y[:, j], weight, offset=offset[:, j])
        assert model.alpha_[j] == pytest.approx(expected.alpha_)
        assert_array_equal(predictions[:, j], expected.predict(FRAME, offset=offset[:, j]))


@pytest.mark.parametrize("label_count", [2, 3])
def test_scikit_learn_cross_validation_uses_every_label(label_count):
    y, folds = Y[:, :label_count], list(KFold(2).split(X))
    model = LinearClassifier(alpha=0.01)
    probabilities = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    expected = [roc_auc_score(y[rows], probabilities[rows]) for _, rows in folds]
    assert_allclose(cross_val_score(model, X, y, cv=folds, scoring="roc_auc"), expected)


def test_generator_of_folds_serves_every_label():
    expected = LinearClassifier(cv=KFold(3)).fit(X, Y).alpha_
    assert_allclose(LinearClassifier(cv=KFold(3).split(X)).fit(X, Y).alpha_, expected)


def test_refit_replaces_the_previous_kind_of_target():
    model = LinearClassifier(alpha=0.1).fit(X, Y[:, 0])
    assert not hasattr(model.fit(X, Y), "model_")
    assert model.fit(X, Y[:, 0]).predict(X).shape == (150,)


def test_data_warning_is_emitted_once():
    model = LinearClassifier(alpha=0.1).fit(X, Y)
    with pytest.warns(lineal.DataWarning) as caught:
        model.predict(FRAME.drop("zone"))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y * 2, r"must hold 0 and 1, but y\[\d+, \d\] is 2"),
        (np.where(Y, "a", "b"), "must hold 0 and 1"),
        (np.where(Y, 1, np.nan), "is nan"),
        (pd.DataFrame(Y).astype("Int64").mask(Y == 0), "is <NA>"),
        ([[0, 1], [1]] * 75, "MultiLabelBinarizer"),
        (pl.DataFrame({"a": Y[:, 0], "b": [0] * 150}), "column 'b' of y: y has only one class"),
    ],
)
def test_invalid_target_is_rejected(y, message):
    with pytest.raises(InputError, match=message):
        LinearClassifier(alpha=0.1).fit(X, y)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_single_model_operations_name_the_alternative(tmp_path):
    model = LinearClassifier(alpha=0.1, solver="sgd", max_iter=2).fit(X, Y)
    model.save(tmp_path / "m.json")
    for operation in [
        model.summary,
        model.compute_term_effects,
        lambda: model.partial_fit(X, Y[:, 0], classes=[0, 1]),
        lambda: lineal.evaluate(model, X, Y),
        lambda: lineal.plots.effects(model),
        lambda: to_sql(model),
        lambda: Model.load(tmp_path / "m.json"),
    ]:
        with pytest.raises(InputError, match=r"estimators_\[j\]"):
            operation()
    with pytest.raises(InputError, match="Give one label for each"):
        lineal.report.held_out(LinearClassifier(), X, Y)
    with pytest.raises(InputError, match="only fit takes a multilabel target"):
        lineal.path(LinearClassifier(), X, Y)


@pytest.mark.parametrize("label_models", [None, [], [1, 2], [{"classes": [0, 1]}] * 2])
def test_damaged_file_is_rejected(label_models, tmp_path):
    document = {"format": 2, "lineal": "0.2.0", "label_models": label_models}
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="Cannot load the model"):
        lineal.load(tmp_path / "m.json")
