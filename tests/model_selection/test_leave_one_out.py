"""Ridge leave-one-out with a category of many levels, compared with the hat matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lineal
from lineal.objective.factorizations import find_diagonal_block


def test_find_diagonal_block_returns_the_longest_range():
    matrix = np.eye(8)
    matrix[0] = matrix[:, 0] = matrix[2, 1] = matrix[1, 2] = matrix[6, 4] = matrix[4, 6] = 1.0
    assert find_diagonal_block(matrix) == slice(2, 6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_levels_match_the_hat_matrix(fit_intercept):
    rng, n_rows, n_levels = np.random.default_rng(0), 1500, 520
    indicators = np.eye(n_levels)[rng.integers(n_levels - 1, size=n_rows)]  # the last is empty
    X = np.hstack([rng.normal(size=(n_rows, 2)), indicators, rng.normal(size=(n_rows, 1))])
    y, weight = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows), rng.uniform(1, 2, n_rows)
    model = lineal.LinearRegressor(standardize=False, fit_intercept=fit_intercept)
    path = lineal.path(model, sparse.csr_array(X), y, weight, alphas=[1.0, 1e-3, 1e-6])
    A = np.hstack([np.ones((n_rows, int(fit_intercept))), X])
    weight, is_penalized = weight / weight.sum(), np.arange(A.shape[1]) >= fit_intercept
    for alpha, estimate in zip(path.alphas, path.held_out, strict=True):
        hessian = A.T @ (weight[:, None] * A) + np.diag(alpha * is_penalized)
        hat = A @ np.linalg.solve(hessian, A.T * weight)
        assert_allclose(estimate, weight @ ((y - hat @ y) / (1 - hat.diagonal())) ** 2 / 2, 1e-7)
