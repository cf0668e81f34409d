"""The capability table, and the solver that `solver="auto"` selects for each kind of problem."""

from typing import get_args

import numpy as np
import pytest
from helpers.reference import make_estimator, make_features, make_target
from numpy.testing import assert_allclose
from scipy import sparse

from lineal import losses, penalties
from lineal.exceptions import ParameterError
from lineal.solvers.selection import (
    CAPABILITIES,
    SolverName,
    check_solver,
    explain_in_memory_requirement,
)


def test_solver_name_type_lists_the_capability_table():
    assert get_args(SolverName) == tuple(CAPABILITIES)


@pytest.mark.parametrize("penalty", ["l2", "l1", "group_lasso", "l2(lower=0)", "mcp", "l0(k=2)"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "absolute"])
@pytest.mark.parametrize("solver", [name for name in CAPABILITIES if name not in ("gd", "sgd")])
def test_solver_matches_the_default_or_is_rejected(solver, loss, penalty):
    rng = np.random.default_rng(0)
    X = make_features(rng, 81, 4)
    y = make_target(rng, X, loss)
    model = make_estimator(loss, penalty=penalty, alpha=0.05, tol=1e-9)
    expected = model.fit(X, y).coef_
    try:
        model.set_params(solver=solver).fit(X, y)
    except ParameterError as error:
        assert (error.name, error.value) == ("solver", solver)
    else:
        assert_allclose(model.coef_, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("solver", "loss", "penalty", "is_penalized", "capable"),
    [
        ("qr", losses.Logistic(), penalties.L2(), True, "'newton', 'lbfgs', 'newton_cg', 'prox"),
        ("newton", losses.Squared(), penalties.L1(), True, "'prox_newton', 'gd', 'sgd'."),
        ("gd", losses.Squared(), penalties.MCP(), True, "'prox_newton'."),
        ("interior_point", losses.Hinge(), penalties.GroupLasso(), True, "'multipliers', 'gd'"),
        ("dual_descent", losses.Hinge(), penalties.L2(), False, "'interior_point', 'multipliers'"),
    ],
)
def test_error_lists_the_capable_solvers(solver, loss, penalty, is_penalized, capable):
    with pytest.raises(ParameterError, match=f"solver='{solver}' cannot fit") as raised:
        check_solver(solver, loss, penalty, is_penalized)
    assert f"Use one of 'auto', {capable}" in str(raised.value)


def test_in_memory_requirement_names_its_cause():
    squared, ridge = losses.Squared(), penalties.L2()
    assert explain_in_memory_requirement("auto", squared, penalties.MCP()) is None
    assert "hinge loss" in explain_in_memory_requirement("auto", losses.Hinge(), ridge)[0]
    assert "L0 penalty" in explain_in_memory_requirement("auto", squared, penalties.L0(2))[0]
    assert "lbfgs solver" in explain_in_memory_requirement("lbfgs", squared, ridge)[0]


@pytest.mark.parametrize(
    ("loss", "shape", "options", "expected"),
    [
        ("squared", (200, 10), {}, "cholesky"),
        ("logistic", (200, 10), {}, "newton"),
        ("logistic", (200, 10), {"penalty": "l1"}, "prox_newton"),
        ("logistic", (60_000, 30), {}, "lbfgs"),
        ("logistic", (5000, 7000), {}, "newton_cg"),
        ("squared", (5000, 7000), {"alpha": 0}, "lsmr"),
        ("hinge", (200, 10), {}, "interior_point"),
        ("hinge", (5000, 7000), {}, "dual_descent"),
        ("hinge", (200, 10), {"penalty": "group_lasso"}, "multipliers"),
    ],
)
def test_auto_selects_by_loss_penalty_and_shape(loss, shape, options, expected):
    rng = np.random.default_rng(1)
    if shape[1] > 1000:
        X = sparse.csr_array(sparse.random(*shape, density=0.003, random_state=rng))
        y = make_target(rng, X[:, :4].toarray(), loss)
    else:
        X = make_features(rng, *shape)
        y = make_target(rng, X, loss)
    model = make_estimator(loss, **{"alpha": 0.01, **options}).fit(X, y)
    assert model.convergence_.solver == expected
