"""Every convex pairing of loss and penalty, checked by the KKT conditions or by CVXPY."""

from itertools import product

import numpy as np
import pytest
from helpers.reference import (
    MATRIX_CONVERTERS,
    NONSMOOTH_LOSSES,
    SMOOTH_LOSSES,
    compute_gradient,
    compute_mean_loss,
    compute_std,
    encode_target,
    make_estimator,
    make_features,
    make_target,
)
from numpy.testing import assert_allclose

import lineal
from lineal import penalties

SHAPES = {"small": (120, 8, 1.0), "wide": (40, 90, 1.0), "sparse": (900, 330, 0.05)}
PENALTIES = ["l2", "l1", "elastic_net", "group_lasso", "weighted", "bounded", "non_negative"]


def make_case(loss, penalty_name, shape):
    rng = np.random.default_rng(len(loss) + len(penalty_name))
    n_rows, n_features, density = SHAPES[shape]
    X = make_features(rng, n_rows, n_features, density) * np.geomspace(0.01, 100, n_features)
    y, weight = make_target(rng, X, loss), rng.uniform(0.2, 3, n_rows)
    scale, groups = compute_std(X, weight), np.arange(n_features) // 3
    weights = (
        np.r_[0, rng.uniform(0.5, 2, n_features - 1)]
        if penalty_name == "weighted"
        else np.ones(n_features)
    )
    lower = {"bounded": -0.2 / scale, "non_negative": 0 * scale}.get(penalty_name)
    upper = 0.3 / scale if penalty_name == "bounded" else None
    penalty = {
        "l2": penalties.L2,
        "bounded": penalties.L2,
        "elastic_net": penalties.ElasticNet,
        "group_lasso": lambda **params: penalties.GroupLasso(groups, **params),
    }.get(penalty_name, penalties.L1)(weights=weights, lower=lower, upper=upper)
    return X, y, weight, scale, penalty


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty_name", PENALTIES)
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_smooth_losses_meet_the_optimality_conditions(loss, penalty_name, shape):
    X, y, weight, scale, penalty = make_case(loss, penalty_name, shape)
    convert_matrix, alpha = (
        MATRIX_CONVERTERS[(len(loss) + len(penalty_name)) % 2 + 2 * (shape != "wide")],
        0.03,
    )
    convert_matrix = np.asarray if shape == "small" else convert_matrix
    model = make_estimator(loss, penalty=penalty, alpha=alpha, tol=1e-13)
    model.fit(convert_matrix(X), y, sample_weight=weight)
    intercept_gradient, gradient = compute_gradient(model, X, y, loss, weight)
    coef, l1 = np.atleast_2d(model.coef_), alpha * penalty.l1_ratio * penalty.weights
    u = coef * scale
    gradient = gradient / scale + alpha * (1 - penalty.l1_ratio) * penalty.weights * u
    assert_allclose(intercept_gradient, 0, atol=1e-6)
    assert u.any()
    if penalty_name == "group_lasso":
        for group in np.unique(penalty.groups):
            in_group = penalty.groups == group
            norm, group_weight = np.linalg.norm(u[:, in_group]), alpha * np.sqrt(in_group.sum())
            if norm:
                assert_allclose(
                    gradient[:, in_group], -group_weight * u[:, in_group] / norm, atol=1e-6
                )
            else:
                assert np.linalg.norm(gradient[:, in_group]) <= group_weight + 1e-6
        return
    lower = -np.inf if penalty.lower is None else penalty.lower
    upper = np.inf if penalty.upper is None else penalty.upper
    assert np.all((lower <= coef) & (coef <= upper))
    right_derivative, left_derivative = (
        gradient + np.where(coef < 0, -l1, l1),
        -gradient + np.where(coef > 0, -l1, l1),
    )
    assert right_derivative[coef < upper].min(initial=0) > -1e-6
    assert left_derivative[coef > lower].min(initial=0) > -1e-6


def solve_with_cvxpy(loss, X, y, weight, scale, penalty, alpha):
    cp = pytest.importorskip("cvxpy")
    u, b = cp.Variable(X.shape[1]), cp.Variable()
    z = (X / scale) @ u + b
    row_losses = {
        "hinge": lambda: cp.pos(1 - cp.multiply(y, z)),
        "absolute": lambda: cp.abs(y - z),
        "quantile(quantile=0.8)": lambda: cp.maximum(0.8 * (y - z), 0.2 * (z - y)),
        "logistic": lambda: cp.logistic(-cp.multiply(y, z)),
        "huber(delta=0.7)": lambda: cp.huber(y - z, 0.7) / 2,
    }[loss]()
    if isinstance(penalty, penalties.GroupLasso):
        groups = [penalty.groups == group for group in np.unique(penalty.groups)]
        penalty_value = sum(np.sqrt(in_group.sum()) * cp.norm(u[in_group]) for in_group in groups)
    else:
        penalty_value = penalty.weights @ (
            penalty.l1_ratio * cp.abs(u) + (1 - penalty.l1_ratio) * u**2 / 2
        )
    bounds = [u >= penalty.lower * scale] if penalty.lower is not None else []
    bounds += [u <= penalty.upper * scale] if penalty.upper is not None else []
    objective = cp.Minimize(weight @ row_losses / weight.sum() + alpha * penalty_value)
    optimum = cp.Problem(objective, bounds).solve(solver="CLARABEL")

    def compute_penalty(coef):
        u.value = coef.ravel() * scale
        return alpha * penalty_value.value

    return optimum, compute_penalty


CVXPY_LOSSES = [*NONSMOOTH_LOSSES, "logistic", "huber(delta=0.7)"]
CVXPY_CASES = [*product(CVXPY_LOSSES, ["small", "wide"]), ("hinge", "sparse")]


@pytest.mark.parametrize("penalty_name", PENALTIES)
@pytest.mark.parametrize(("loss", "shape"), CVXPY_CASES)
def test_objective_matches_cvxpy(loss, penalty_name, shape):
    X, y, weight, scale, penalty = make_case(loss, penalty_name, shape)
    optimum, compute_penalty = solve_with_cvxpy(loss, X, y, weight, scale, penalty, 0.03)
    model = make_estimator(loss, penalty=penalty, alpha=0.03)
    model.fit(MATRIX_CONVERTERS[2 * (len(penalty_name) % 2)](X), y, sample_weight=weight)
    objective = compute_mean_loss(model, X, y, loss, weight) + compute_penalty(model.coef_)
    assert optimum * (1 - 1e-6) <= objective <= optimum * (1 + 1.1e-6)
    if penalty_name in ("l1", "group_lasso") and shape != "small":
        assert np.count_nonzero(model.coef_ == 0) > 10
        assert not np.any((abs(model.coef_ * scale) < 1e-9) & (model.coef_ != 0))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "squared", "absolute", "huber"])
def test_multiclass_fit_is_one_vs_rest(loss):
    rng = np.random.default_rng(0)
    X = make_features(rng, 150, 5)
    y = make_target(rng, X, "softmax")
    model = lineal.LinearClassifier(loss=loss, alpha=0.05).fit(X, y)
    binary_models = [
        lineal.LinearClassifier(loss=loss, alpha=0.05).fit(X, y == k) for k in range(3)
    ]
    scores = np.column_stack([binary.decision_function(X) for binary in binary_models])
    assert_allclose(model.decision_function(X), scores, atol=1e-6)
    assert np.array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
    assert not hasattr(model, "predict_proba")


def test_group_lasso_selects_a_feature_for_all_targets_or_none():
    rng = np.random.default_rng(1)
    X = make_features(rng, 100, 12)
    Y = X[:, :3] @ rng.normal(size=(3, 4)) + rng.normal(size=(100, 4))
    model = make_estimator("squared", penalty="group_lasso", alpha=0.4).fit(X, Y)
    is_selected, u = model.coef_.any(axis=0), model.coef_ * X.std(axis=0)
    gradient = compute_gradient(model, X, encode_target(Y, "squared"), "squared")[1] / X.std(axis=0)
    assert 0 < is_selected.sum() < 12 and model.coef_[:, is_selected].all()
    assert_allclose(
        gradient[:, is_selected],
        -0.4 * u[:, is_selected] / np.linalg.norm(u[:, is_selected], axis=0),
        atol=1e-8,
    )
    assert np.linalg.norm(gradient[:, ~is_selected], axis=0).max() <= 0.4


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "softmax"])
def test_mcp_ends_at_a_stationary_point(loss):
    rng = np.random.default_rng(2)
    X = make_features(rng, 300, 20) * 7
    y = make_target(rng, X, loss)
    model = make_estimator(loss, penalty="mcp", alpha=0.08).fit(X, y)
    u = np.atleast_2d(model.coef_) * X.std(axis=0)
    gradient = compute_gradient(model, X, y, loss)[1] / X.std(axis=0)
    assert 0 < np.count_nonzero(u) < u.size
    assert_allclose(
        gradient[u != 0], (-np.sign(u) * np.maximum(0.08 - abs(u) / 3, 0))[u != 0], atol=1e-7
    )
    assert abs(gradient[u == 0]).max() <= 0.08 + 1e-7
