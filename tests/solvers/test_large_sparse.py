"""Code paths that only large or ill-conditioned problems reach, checked by the KKT conditions."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers.reference import compute_gradient, make_estimator, make_target
from numpy.testing import assert_allclose
from scipy import sparse

import lineal
from lineal import penalties
from lineal.solvers.proximal.subproblem import Subproblem


def make_word_counts(rng, n_rows, n_features, words_per_row):
    frequency = 1 / (np.arange(n_features) + 10.0)
    indices = rng.choice(n_features, n_rows * words_per_row, p=frequency / frequency.sum())
    X = sparse.csr_array(
        (
            np.full(n_rows * words_per_row, words_per_row**-0.5),
            indices,
            np.arange(n_rows + 1) * words_per_row,
        )
    )
    X.sum_duplicates()
    return X


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_each_fit_of_a_long_path_is_optimal(loss):
    rng = np.random.default_rng(0)
    X = make_word_counts(rng, 8000, 3000, 50)
    y = make_target(rng, X[:, :4].toarray(), loss)
    model = make_estimator(loss, penalty="l1", standardize=False)
    path = lineal.path(model, X, y, alphas=np.geomspace(1e-3, 2e-5, 5), held_out=False)
    for alpha, coef, intercept in zip(path.alphas, path.coef, path.intercept, strict=True):
        gradient, is_active = (
            compute_gradient(SimpleNamespace(coef_=coef, intercept_=intercept), X, y, loss)[1][0],
            coef != 0,
        )
        assert_allclose(gradient[is_active], -alpha * np.sign(coef[is_active]), rtol=1e-4)
        assert np.abs(gradient[~is_active]).max() <= alpha * (1 + 1e-4)


def test_hinge_on_near_duplicate_rows_takes_few_iterations():
    rng = np.random.default_rng(1)
    X = make_word_counts(rng, 1200, 20_000, 300)
    duplicates = X[:5].copy()
    duplicates.data[::100] = 0.0
    X, y = sparse.vstack([X, duplicates], format="csr"), rng.choice([-1, 1], 1205)
    y[-5:] = y[:5]
    model = make_estimator("hinge", alpha=1e-6, standardize=False, solver="dual_descent").fit(X, y)
    margins = y * model.decision_function(X)
    assert margins.min() == pytest.approx(1, abs=1e-5)
    assert model.n_iter_ <= 6


def test_a_large_group_meets_the_optimality_conditions():
    rng = np.random.default_rng(2)
    X = make_word_counts(rng, 1500, 1000, 20)
    y, groups = make_target(rng, X[:, :4].toarray(), "squared"), np.arange(X.shape[1]) // 500
    penalty, alpha = penalties.GroupLasso(groups), 1e-3
    model = make_estimator("squared", penalty=penalty, alpha=alpha, standardize=False).fit(X, y)
    gradient, coef, group_weight = (
        compute_gradient(model, X, y, "squared")[1][0],
        model.coef_,
        alpha * 500**0.5,
    )
    assert_allclose(
        gradient[:500], -group_weight * coef[:500] / np.linalg.norm(coef[:500]), atol=1e-6
    )
    assert not coef[500:].any() and np.linalg.norm(gradient[500:]) <= group_weight


def test_group_lasso_treats_each_word_as_its_own_group():
    rng = np.random.default_rng(3)
    tokens = rng.integers(60, size=(400, 8))
    X = pl.DataFrame({"note": [" ".join(f"word{k}" for k in row) for row in tokens]})
    y = (tokens == 7).any(axis=1)
    grouped, lasso = (
        make_estimator("logistic", penalty=name, alpha=0.01).fit(X, y)
        for name in ("group_lasso", "l1")
    )
    assert 0 < np.count_nonzero(grouped.coef_) < 10
    assert_allclose(grouped.coef_, lasso.coef_, atol=1e-6)


def assert_lasso_optimal(model, X, y, loss, alpha):
    coef, gradient = model.coef_.ravel(), compute_gradient(model, X, y, loss)[1][0] / alpha
    assert 0 < np.count_nonzero(coef) < len(coef)
    assert_allclose(gradient[coef != 0], -np.sign(coef[coef != 0]), rtol=1e-4)
    assert np.abs(gradient[coef == 0]).max() <= 1 + 1e-4


def test_rare_columns_with_heavy_tails_take_few_iterations():
    rng = np.random.default_rng(4)
    X = make_word_counts(rng, 2000, 800, 10)
    X.data = rng.lognormal(0, 3, X.nnz)
    y = rng.choice([-1, 1], 2000)
    model = make_estimator("logistic", penalty="l1", alpha=1e-4, standardize=False).fit(X, y)
    assert_lasso_optimal(model, X, y, "logistic", 1e-4)
    assert model.n_iter_ <= 50


def test_slow_steady_progress_is_not_a_stall(monkeypatch):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(100, 10))
    y, solve = X[:, :3].sum(axis=1) + rng.normal(size=100), Subproblem.solve
    model = make_estimator("squared", penalty="l1", alpha=0.3, standardize=False)
    expected = model.fit(X, y).coef_
    monkeypatch.setattr(
        Subproblem, "solve", lambda self, tol: 0.93 * self.start + 0.07 * solve(self, tol)
    )
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("target_scale", [1e-120, 1e-50, 1e50, 1e120])
def test_wide_lasso_accepts_a_target_beyond_float32_range(target_scale, loss, convert_matrix):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(400, 600)) * (rng.random((400, 600)) < 0.3)
    y = target_scale * rng.poisson(np.exp(X[:, 0]))
    model = make_estimator(loss, penalty="l1", alpha=0.01 * target_scale, standardize=False).fit(
        convert_matrix(X), y
    )
    assert_lasso_optimal(model, X, y, loss, 0.01 * target_scale)
