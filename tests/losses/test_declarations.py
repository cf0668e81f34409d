"""Declared properties are true of each loss, and a user's class is fitted as it is written."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln, xlogy

import lineal
from lineal import losses
from lineal.exceptions import ParameterError, RowError
from lineal.losses.registry import LOSSES, list_loss_names
from lineal.losses.validation import validate_loss
from lineal.matrix import Design
from lineal.objective import PenaltyArrays, Problem
from lineal.objective.fitted_rows import FittedRows

POINTWISE_NAMES = sorted(
    {*list_loss_names("regression"), *list_loss_names("classification")} - {"ordinal"}
)


def make_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, rng.poisson(np.exp(X @ [0.5, -0.3])).astype(float)


@pytest.mark.parametrize("name", POINTWISE_NAMES)
def test_a_registered_loss_agrees_with_its_declarations(name):
    loss, rng = LOSSES[name](), np.random.default_rng(0)
    loss = loss.with_auxiliary_value(0.7) if loss.needs_auxiliary_estimate else loss
    is_regression, link = "regression" in loss.tasks, loss.link_function
    y = rng.uniform(0.1, 0.9, (50, 1)) if is_regression else rng.choice([-1.0, 1.0], (50, 1))
    score = rng.normal(size=(50, 1))
    value, gradient, curvature = (f(y, score) for f in (loss.value, loss.gradient, loss.curvature))
    validate_loss(type("Unregistered", (type(loss),), {})(), loss.tasks[0])
    assert curvature.max() <= (loss.max_curvature or np.inf)
    assert loss.is_smooth == curvature.any()
    assert loss.is_quadratic == np.allclose(gradient, score - y)
    assert loss.is_translation_invariant == np.allclose(loss.value(y + 1, score + 1), value)
    if loss.is_likelihood:
        information, mean = loss.compute_fisher_information(y, score), link.inverse(score)
        assert loss.has_canonical_link == np.allclose(information, curvature)
        assert_allclose(loss.compute_deviance(y, mean), 2 * value)
        assert_allclose(loss.compute_squared_pearson_residuals(y, score), gradient**2 / information)
        if (variance := loss.compute_variance(mean)) is not None:
            assert_allclose(information, link.compute_inverse_derivative(score) ** 2 / variance)


class UserPoisson(losses.Loss):
    link, is_likelihood = "log", True

    def value(self, y, score):
        return np.exp(score) - y * score + xlogy(y, y) - y

    def gradient(self, y, score):
        return np.exp(score) - y

    def curvature(self, y, score):
        return np.exp(score)

    def compute_saturated_log_likelihood(self, y):
        return xlogy(y, y) - y - gammaln(y + 1)


class UserLogistic(losses.Loss):
    link, is_likelihood = "logit", True

    def value(self, y, score):
        return np.logaddexp(0, -y * score)

    def gradient(self, y, score):
        return -y * expit(-y * score)

    def curvature(self, y, score):
        return expit(score) * expit(-score)


@pytest.mark.parametrize(
    ("estimator", "loss", "builtin"),
    [
        (lineal.LinearRegressor, UserPoisson(), "poisson"),
        (lineal.LinearClassifier, UserLogistic(), "logistic"),
    ],
)
def test_a_users_likelihood_gets_inference_and_the_separation_check(estimator, loss, builtin):
    X, y = make_rows()
    y = y if builtin == "poisson" else y > 0
    actual, expected = (estimator(each, alpha=0).fit(X, y).summary() for each in (loss, builtin))
    assert_allclose(actual.std_err, expected.std_err, rtol=1e-8)
    for name in ("deviance", "aic"):
        assert_allclose(actual.measures[0][name], expected.measures[0][name])
    with pytest.raises(lineal.SeparationError):
        estimator(loss, alpha=0).fit(np.c_[X, (y == 0) & (X[:, 0] > 0)], y)


def test_a_users_likelihood_gets_its_deviance_in_the_report():
    X, y = make_rows()
    actual, expected = (
        lineal.evaluate(lineal.LinearRegressor(loss, alpha=0).fit(X, y), X, y).figures["deviance"]
        for loss in (UserPoisson(), "poisson")
    )
    assert_allclose(actual.model.value, expected.model.value)


def test_a_likelihood_with_the_log_link_rejects_negative_targets():
    with pytest.raises(RowError, match=r"needs y >= 0, but y\[1\] is -2"):
        lineal.LinearRegressor(UserPoisson()).fit([[0], [1]], [1, -2])


def test_a_users_binary_likelihood_rejects_three_classes():
    with pytest.raises(ParameterError, match="two classes, but y has 3"):
        lineal.LinearClassifier(UserLogistic()).fit([[0], [1], [2]], [0, 1, 2])


class ExpectileFormula:
    def value(self, y, score):
        return self.curvature(y, score) * (score - y) ** 2 / 2

    def gradient(self, y, score):
        return self.curvature(y, score) * (score - y)

    def curvature(self, y, score):
        return np.where(y > score, 4.0, 1.0)


EXPECTILE_METHODS = {
    name: vars(ExpectileFormula)[name] for name in ("value", "gradient", "curvature")
}


@pytest.mark.parametrize(
    "loss_class",
    [
        type("Expectile", (losses.Squared,), EXPECTILE_METHODS),
        type("Expectile", (ExpectileFormula, losses.Squared), {}),
    ],
    ids=["methods", "mixin"],
)
def test_a_subclass_of_squared_is_fitted_as_written(loss_class):
    (X, y), loss = make_rows(), loss_class()
    model = lineal.LinearRegressor(loss, alpha=0).fit(X, y)
    gradient = loss.gradient(y, model.predict(X)) @ np.c_[np.ones(len(X)), X]
    assert_allclose(gradient, 0, atol=1e-7)
    assert not (loss.is_quadratic or loss.is_compiled or loss.is_likelihood)
    assert loss.name == "custom" and np.isnan(model.summary().std_err).all()


def make_doubled_loss(base):
    def make_method(name):
        return lambda self, y, score: 2 * getattr(base(*vars(self).values()), name)(y, score)

    return type("Doubled", (base,), {name: make_method(name) for name in EXPECTILE_METHODS})()


@pytest.mark.parametrize("base", [losses.Logistic, losses.SquaredHinge, losses.Huber])
def test_a_doubled_classification_loss_halves_alpha(base):
    X, y = make_rows()
    actual = lineal.LinearClassifier(make_doubled_loss(base), alpha=0.2).fit(X, y > 0)
    assert_allclose(actual.coef_, lineal.LinearClassifier(base(), alpha=0.1).fit(X, y > 0).coef_)


@pytest.mark.parametrize(("base", "n_classes"), [(losses.Logistic, 3), (losses.Softmax, 2)])
def test_an_overridden_formula_is_not_replaced_by_its_other_form(base, n_classes):
    X, y = make_rows()
    with pytest.raises(ParameterError, match="link="):
        lineal.LinearClassifier(make_doubled_loss(base)).fit(X, y.clip(0, n_classes - 1))


def test_a_subclass_keeps_the_targets_properties_and_its_own_declarations():
    class Scaled(losses.Gamma):
        max_curvature = 9.0

        def curvature(self, y, score):
            return 2 * super().curvature(y, score)

    loss = Scaled()
    assert (loss.link, loss.target_domain, loss.max_curvature) == ("log", "positive", 9.0)
    assert loss.variance_power is None and not loss.is_likelihood
    assert type("Renamed", (losses.Squared,), {"name": "mine"})().is_quadratic


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (losses.Squared, {"value": lambda self, y, z: abs(z - y)}, "disagrees with its value"),
        (UserPoisson, {"gradient": lambda self, y, z: y - np.exp(z)}, "disagrees with its value"),
        (losses.Squared, {"value": lambda self, y, z: ((z - y) ** 2).mean()}, "for each score"),
        (losses.Absolute, {"value": lambda self, y, z: 2 * abs(z - y)}, "nonsmooth"),
        (UserPoisson, {"is_quadratic": True}, "is_quadratic"),
        (UserPoisson, {"link": "logit"}, "is for classification"),
        (
            UserPoisson,
            {"value": lambda self, y, z: np.exp(z) - y * z, "is_likelihood": True},
            "half the deviance",
        ),
    ],
)
def test_an_inconsistent_loss_is_rejected(base, members, message):
    model = lineal.LinearRegressor(type("Custom", (base,), members)(), alpha=0)
    with pytest.raises(ParameterError, match=message):
        model.fit(*make_rows())


def test_fitted_rows_give_weighted_statistics():
    design = Design.from_matrix(np.zeros((4, 1)), np.array([1.0, 1, 1, 5]))
    y, penalty = np.array([[0.0], [0], [1], [3]]), PenaltyArrays.from_ridge(np.zeros(2))
    rows = FittedRows(Problem.from_arrays(design, losses.Squared(), y, penalty), np.zeros((1, 2)))
    assert rows.compute_mean(np.subtract) == 2
    assert rows.compute_median(np.subtract) == 3
    assert rows.compute_median(np.subtract, skip_zeros=True) == 2
