"""A penalty is fitted as it declares itself, or rejected."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.exceptions import ParameterError
from lineal.penalties import L1, L2, MCP, PENALTIES, ElasticNet, Penalty


@dataclass(frozen=True)
class SCAD(Penalty):
    a: float = 3.7

    def compute_value(self, magnitude, alpha):
        excess = np.clip(magnitude - alpha, 0, (self.a - 1) * alpha)
        return alpha * np.minimum(magnitude, self.a * alpha) - excess**2 / (2 * (self.a - 1))

    def compute_derivative(self, magnitude, alpha):
        return np.clip((self.a * alpha - magnitude) / (self.a - 1), 0, alpha)


class UserMCP(Penalty):
    def compute_value(self, magnitude, alpha):
        magnitude = np.minimum(magnitude, 3 * alpha)
        return alpha * magnitude - magnitude**2 / 6

    def compute_derivative(self, magnitude, alpha):
        return np.maximum(alpha - magnitude / 3, 0)


def make_orthonormal_rows(coef):
    X = np.random.default_rng(0).normal(size=(60, len(coef)))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(60)
    return X, X @ coef


@pytest.mark.parametrize("name", PENALTIES)
def test_builtin_penalties_are_valid(name):
    PENALTIES[name]().validate()
    assert PENALTIES[name]().is_convex == (name not in ("mcp", "l0"))


def test_scad_matches_its_thresholding_rule_and_is_saved(tmp_path):
    X, y = make_orthonormal_rows([0.5, 1.5, -3.0, 5.0])
    model = lineal.LinearRegressor(penalty=SCAD(), alpha=1).fit(10 * X, y)
    assert_allclose(10 * model.coef_, [0, 0.5, -(2.7 * 3 - 3.7) / 1.7, 5], atol=1e-7)
    model.save(tmp_path / "model.json")
    assert np.array_equal(lineal.load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize("alpha", [0.4, "auto"])
def test_a_users_mcp_matches_the_builtin_one(alpha):
    X, y = make_orthonormal_rows([0.0, 0.8, -3.0, 0.1])
    X, y = X * [1, 10, 0.1, 1], y + np.random.default_rng(1).normal(size=60)
    actual, expected = (
        lineal.LinearRegressor(penalty=penalty_class(weights=[1, 0.7, 2, 0]), alpha=alpha).fit(X, y)
        for penalty_class in (UserMCP, MCP)
    )
    assert_allclose(actual.coef_, expected.coef_, atol=1e-8)
    assert_allclose(actual.convergence_.history[-1], expected.convergence_.history[-1])


def test_a_declared_l1_ratio_is_fitted():
    X, y = make_orthonormal_rows([0.5, 1.5])
    penalty = type("Mix", (Penalty,), {"l1_ratio": 0.3})()
    expected = lineal.LinearRegressor(penalty=ElasticNet(0.3), alpha=1).fit(X, y).coef_
    assert_allclose(lineal.LinearRegressor(penalty=penalty, alpha=1).fit(X, y).coef_, expected)


SCAD_METHODS = {"a": 3.7} | {name: vars(SCAD)[name] for name in vars(SCAD) if "compute" in name}


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Penalty, {}, "must declare its form"),
        (L1, {"compute_value": SCAD.compute_value}, "must define both"),
        (L1, {"subset_size": 2}, "requires l1_ratio=0"),
        (L2, SCAD_METHODS, "requires l1_ratio=1"),
        (MCP, SCAD_METHODS, "ignores compute_derivative"),
        (SCAD, {"compute_derivative": lambda self, magnitude, alpha: 2 * alpha}, "alpha at 0"),
    ],
)
def test_an_inconsistent_penalty_is_rejected(base, members, message):
    with pytest.raises(ParameterError, match=message):
        lineal.LinearRegressor(penalty=type("Custom", (base,), members)()).fit([[0], [1]], [0, 1])
