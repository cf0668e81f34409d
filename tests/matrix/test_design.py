"""A design's products against the explicit matrix, for each storage format."""

import numpy as np
import pytest
from helpers.reference import MATRIX_CONVERTERS, make_features
from numpy.testing import assert_allclose

from lineal.matrix import Design


@pytest.mark.parametrize("convert_matrix", MATRIX_CONVERTERS)
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_features", [1, 7, 8, 9, 19])
def test_products_match_the_explicit_matrix(n_features, n_outputs, convert_matrix, monkeypatch):
    monkeypatch.setattr("lineal.matrix.storage.COPY_MAX_ENTRIES", 0)
    rng = np.random.default_rng(0)
    X, weight = make_features(rng, 43, n_features, 0.5), rng.uniform(size=43)
    design = Design.from_matrix(convert_matrix(X), weight)
    A = np.c_[np.ones(43), X - design.shift] * design.scale
    theta, residuals = rng.normal(size=(n_outputs, A.shape[1])), rng.normal(size=(43, n_outputs))
    assert_allclose(design.multiply(theta), A @ theta.T, atol=1e-11)
    assert_allclose(design.multiply_transposed(residuals), residuals.T @ A, atol=1e-11)
    covariance, R = A.T * weight @ A / weight.sum(), design.compute_r_factor()
    assert design.cached_covariance is None
    assert_allclose(design.covariance, covariance, atol=1e-12)
    assert_allclose(R.T @ R, covariance, atol=1e-12)
    assert design.take_rows(np.arange(5), None).cached_covariance is None
