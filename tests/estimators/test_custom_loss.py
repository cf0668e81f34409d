"""A user's own likelihood, written as one class, is treated like a built-in one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy

import lineal
from lineal.losses import Loss

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
COUNTS = RNG.poisson(np.exp(X @ [0.5, -0.3]))


class CustomPoisson(Loss):
    link = "log"
    is_likelihood = True

    def value(self, y, score):
        return np.exp(score) - y * score + xlogy(y, y) - y

    def gradient(self, y, score):
        return np.exp(score) - y

    def curvature(self, y, score):
        return np.exp(score)


class CustomLogistic(Loss):
    link = "logit"
    is_likelihood = True

    def value(self, y, score):
        return np.logaddexp(0, -y * score)

    def gradient(self, y, score):
        return -y * expit(-y * score)

    def curvature(self, y, score):
        return expit(score) * expit(-score)


CASES = [
    (lineal.LinearRegressor, CustomPoisson(), "poisson", COUNTS),
    (lineal.LinearClassifier, CustomLogistic(), "logistic", COUNTS > 0),
]


@pytest.mark.parametrize(("estimator_class", "loss", "built_in", "y"), CASES)
def test_standard_errors_match_the_built_in_loss(estimator_class, loss, built_in, y):
    actual, expected = (estimator_class(x, alpha=0).fit(X, y) for x in (loss, built_in))
    assert_allclose(actual.summary().std_err, expected.summary().std_err, rtol=1e-6)
    assert_allclose(actual.influence(X, y), expected.influence(X, y), rtol=1e-6)


@pytest.mark.parametrize(("estimator_class", "loss", "built_in", "y"), CASES)
def test_separation_is_detected(estimator_class, loss, built_in, y):
    is_separated = (y == 0) & (np.arange(len(y)) % 3 == 0)
    with pytest.raises(lineal.SeparationError, match="x2"):
        estimator_class(loss, alpha=0).fit(np.column_stack([X, is_separated]), y)


def test_declared_properties_set_scikit_learn_tags():
    assert hasattr(lineal.LinearClassifier(CustomLogistic()), "predict_proba")
    assert lineal.LinearRegressor(CustomPoisson()).__sklearn_tags__().target_tags.positive_only


def test_estimated_auxiliary_parameter_is_in_the_fitted_loss():
    class CustomHuber(lineal.losses.Huber):
        pass

    actual, expected = (lineal.LinearRegressor(x).fit(X, COUNTS) for x in (CustomHuber(), "huber"))
    assert actual.loss_.delta == pytest.approx(expected.loss_.delta)
