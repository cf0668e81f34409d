"""The estimators follow scikit-learn's conventions."""

import numpy as np
import pytest
from helpers.reference import make_features, make_target
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lineal


@parametrize_with_checks([lineal.LinearRegressor(), lineal.LinearClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_scores_as_ridge_does():
    rng = np.random.default_rng(0)
    X = make_features(rng, 100, 6)
    y = make_target(rng, X, "squared")
    model = make_pipeline(StandardScaler(), lineal.LinearRegressor())
    model = GridSearchCV(model, {"linearregressor__alpha": [0.01, 1]}).fit(X, y)
    reference = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.8, 80]})
    scores = [search.cv_results_["mean_test_score"] for search in (model, reference.fit(X, y))]
    np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_probabilities_and_shapes_match_logistic_regression(loss):
    rng = np.random.default_rng(1)
    X = make_features(rng, 200, 5)
    y = np.array(["b", "a", "c"])[make_target(rng, X, loss)]
    model = lineal.LinearClassifier(alpha=1 / 200, standardize=False).fit(X, y)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-8)
    assert list(model.classes_) == list(reference.classes_)
