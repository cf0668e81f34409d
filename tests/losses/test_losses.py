"""Each loss against its definition, in NumPy and compiled."""

import numpy as np
import pytest
from helpers.reference import LOSSES, MATRIX_CONVERTERS, make_features, make_target
from numpy.testing import assert_allclose
from scipy.stats import norm

import lineal
from lineal import losses
from lineal.losses.formula import MoreauEnvelope
from lineal.matrix import Design
from lineal.objective import PenaltyArrays, Problem

LOSS_OBJECTS = {
    "squared": losses.Squared(),
    "huber(delta=0.7)": losses.Huber(0.7),
    "poisson": losses.Poisson(),
    "gamma": losses.Gamma(),
    "tweedie": losses.Tweedie(),
    "logistic": losses.Logistic(),
    "squared_hinge": losses.SquaredHinge(),
    "hinge": losses.Hinge(),
    "absolute": losses.Absolute(),
    "quantile(quantile=0.8)": losses.Quantile(0.8),
}


def make_rows(name):
    rng = np.random.default_rng(0)
    X = make_features(rng, 301, 7, 0.5)
    return X, make_target(rng, X, name).astype(float), rng.normal(0, 2, 301)


@pytest.mark.parametrize("name", [*LOSS_OBJECTS, "moreau_envelope"])
def test_derivatives_match_finite_differences(name):
    loss = LOSS_OBJECTS.get(name, MoreauEnvelope(losses.Hinge(), 0.5))
    _, y, z = make_rows(name.replace("moreau_envelope", "hinge"))
    if name in LOSSES:
        assert_allclose(loss.value(y, z), LOSSES[name][0](y, z), atol=1e-12)
    for function, derivative in ((loss.value, loss.gradient), (loss.gradient, loss.curvature)):
        assert_allclose(
            (function(y, z + 1e-6) - function(y, z - 1e-6)) / 2e-6, derivative(y, z), 1e-6, 1e-7
        )
    assert loss.curvature(y, 20 * z).min() >= 0 and loss.value(y, z).min() >= -1e-12


@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS)
def test_softmax_derivatives_match_finite_differences(convert_matrix, monkeypatch):
    monkeypatch.setattr("lineal.matrix.storage.COPY_MAX_ENTRIES", 0)
    X, y, _ = make_rows("softmax")
    design, rng = Design.from_matrix(convert_matrix(X)), np.random.default_rng(1)
    problem = Problem.from_arrays(
        design, losses.Softmax(), y[:, None], PenaltyArrays.from_ridge(np.zeros(8)), 3
    )
    theta, direction = rng.normal(size=(2, 3, 8))
    iterate, up, down = (problem.evaluate(theta + step * direction) for step in (0, 1e-6, -1e-6))
    assert_allclose((up.loss - down.loss) / 2e-6, np.vdot(iterate.gradient, direction), rtol=1e-7)
    hessian_product = (up.gradient - down.gradient) / 2e-6
    assert_allclose(problem.multiply_hessian(iterate, direction), hessian_product, atol=1e-8)
    assert_allclose(
        problem.compute_hessian(iterate) @ direction.ravel(), hessian_product.ravel(), atol=1e-8
    )
    assert np.linalg.eigvalsh(problem.compute_hessian(iterate)).min() > -1e-14


@pytest.mark.parametrize("name", LOSS_OBJECTS)
@pytest.mark.parametrize("score_scale", [1e-9, 1, 30])
def test_the_compiled_formula_matches_numpy(name, score_scale):
    X, y, z = make_rows(name)
    loss, y, z = LOSS_OBJECTS[name], y[:, None], score_scale * z[:, None]
    problem = Problem.from_arrays(
        Design.from_matrix(X), loss, y, PenaltyArrays.from_ridge(np.zeros(8)), offset=z
    )
    iterate = problem.evaluate(np.zeros((1, 8)))
    assert_allclose(iterate.loss, loss.value(y, z).mean(), rtol=1e-13)
    assert_allclose(iterate.gradient[0, 0], loss.gradient(y, z).mean(), rtol=1e-12, atol=1e-15)
    assert_allclose(iterate.sample_hessians, loss.curvature(y, z), rtol=1e-13)


def test_hinge_and_base_two_log_loss_bound_zero_one_but_natural_log_loss_does_not():
    z, y = np.linspace(-3, 3, 601), np.ones(601)
    zero_one, log = losses.ZeroOne().value(y, z), losses.Logistic().value(y, z)
    assert np.all(losses.Hinge().value(y, z) >= zero_one) and np.all(
        log / np.log(2) >= zero_one - 1e-15
    )
    assert np.any(log < zero_one)


class LogCosh(losses.Loss):
    def value(self, y, score):
        return np.logaddexp(score - y, y - score) - np.log(2)

    def gradient(self, y, score):
        return np.tanh(score - y)

    def curvature(self, y, score):
        return 1 - np.tanh(score - y) ** 2


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS[::2])
def test_a_users_loss_is_tuned_fitted_and_saved(penalty, convert_matrix, tmp_path):
    X, y, _ = make_rows("squared")
    model = lineal.LinearRegressor(LogCosh(), penalty, standardize=True).fit(convert_matrix(X), y)
    derivative, u = np.tanh(model.predict(X) - y), model.coef_ * X.std(axis=0)
    penalty_gradient = model.alpha_ * (u if penalty == "l2" else np.sign(u))
    assert_allclose(
        (derivative @ X / len(y) / X.std(axis=0) + penalty_gradient)[u != 0], 0, atol=1e-8
    )
    model.save(tmp_path / "m.json")
    assert np.array_equal(lineal.load(tmp_path / "m.json").predict(X), model.predict(X))


def test_hubers_threshold_follows_the_residuals_as_in_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X, y, _ = make_rows("squared")
    y[:15] += 40
    model = lineal.LinearRegressor("huber", alpha=0).fit(X, 1000 * y)
    robust_std = np.median(abs(1000 * y - model.predict(X))) / norm.ppf(0.75)
    assert_allclose(model.loss_.delta, 1.345 * robust_std, rtol=1e-7)
    expected = sm.RLM(1000 * y, sm.add_constant(X)).fit(conv="coefs", tol=1e-9, maxiter=500)
    assert_allclose(np.r_[model.intercept_, model.coef_], expected.params, rtol=1e-6)


def test_an_offset_makes_a_rate_and_is_needed_to_score():
    exposure, count = np.array([1.0, 3, 2, 8]), np.array([2.0, 6, 1, 4])
    X = np.array([[0.0], [0], [1], [1]])
    model = lineal.LinearRegressor("poisson", alpha=0).fit(X, count, offset=np.log(exposure))
    assert_allclose(model.predict(X, offset=np.zeros(4)), [2, 2, 0.5, 0.5], rtol=1e-12)
    with pytest.raises(ValueError, match="offset"):
        model.predict(X)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.93])
def test_a_quantile_fit_is_the_linear_programs_vertex(quantile):
    from sklearn.linear_model import QuantileRegressor

    X, y, _ = make_rows("squared")
    model = lineal.LinearRegressor(losses.Quantile(quantile), alpha=0).fit(X, y)
    assert_allclose(
        model.coef_, QuantileRegressor(quantile=quantile, alpha=0).fit(X, y).coef_, 1e-7
    )
