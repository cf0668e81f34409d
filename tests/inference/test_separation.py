import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

from lineal import LinearClassifier, LinearRegressor, SeparationError, is_separable
from lineal.inference import separation
from lineal.penalties import L2, MCP


def make_noisy_data(n=200, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, rng.random(n) < expit(X[:, 0])


def get_reported_features(estimator, X, y):
    with pytest.raises(SeparationError) as caught:
        estimator.fit(X, y)
    return re.findall("'(.*?)'", str(caught.value).split("the likelihood")[0])


def has_overlap(X, y, classes):
    """Stiemke's alternative: positive weights on all margins that cancel exactly."""
    X1, unit = np.c_[np.ones(len(X)), X], np.eye(classes)
    pairs = [(i, k) for i in range(len(y)) for k in range(classes) if k != y[i]]
    A = np.array([np.kron(unit[y[i]] - unit[k], X1[i]) for i, k in pairs])
    return linprog(np.ones(len(A)), A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(1, None)).success


@pytest.mark.parametrize("classes", [2, 3])
def test_agrees_with_the_dual_program_in_any_units(classes):
    rng, expected = np.random.default_rng(classes), []
    for case in range(60):
        X = rng.integers(-1, 2, size=(classes + 8, 3)).astype(float)
        y = rng.permutation(len(X)) % classes
        expected.append(not has_overlap(X, y, classes))
        transformed = sparse.csr_array(X) if case % 3 == 0 else X * [1e-9, 1, 1e9] + [0, 1.7e9, 0]
        assert is_separable(transformed, y) is expected[-1]
    assert 10 < sum(expected) < 50


def test_only_the_features_that_are_needed_are_get_reported_features():
    X, _ = make_noisy_data(d=8)
    assert get_reported_features(LinearClassifier(alpha=0), X, X[:, 2] > X[:, 5]) == ["x2", "x5"]
    assert get_reported_features(LinearClassifier(alpha=0), X, np.digitize(X[:, 3], [-1, 1])) == [
        "x3"
    ]


def test_one_rare_level_among_many_rows():
    X, y = make_noisy_data(100_000)
    flag = np.isin(np.arange(len(y)), np.flatnonzero(y)[[17, 4000]])
    assert get_reported_features(LinearClassifier(alpha=0), np.c_[X, flag], y) == ["x4"]
    flag[np.flatnonzero(~y)[99]] = True
    assert not is_separable(np.c_[X, flag], y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_word_that_one_class_lacks_among_thousands(classes):
    rng = np.random.default_rng(4)
    X = sparse.random_array((20_000, 7000), density=0.001, rng=rng, format="csc")
    y = rng.integers(classes, size=20_000)
    y[X[:, [123]].indices] = 1
    [name] = get_reported_features(LinearClassifier(alpha=0, max_iter=5), X, y)
    assert len(set(y[X[:, [int(name[1:])]].indices])) < classes


def test_more_columns_than_rows():
    X, y = make_noisy_data(40, 300)
    names = get_reported_features(LinearClassifier(alpha=0), X, y)
    assert len(names) == 8 or is_separable(X[:, [int(name[1:]) for name in names]], y)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9, 1e12])
def test_a_correctly_classified_outlier_is_not_separation(outlier):
    X, y = make_noisy_data()
    extended = np.r_[X, [[outlier, 0, 0, 0]]], np.r_[y, True]
    assert not is_separable(*extended)
    expected = LinearClassifier(alpha=0).fit(X, y)
    model = LinearClassifier(alpha=0).fit(*extended)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6)
    assert_allclose(model.summary().std_err, expected.summary().std_err, rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_group_of_zero_counts(loss):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"age": rng.normal(size=90), "site": list("aaaabbbcc") * 10})
    y = rng.poisson(3, 90)
    estimator = LinearRegressor(loss, alpha=0)
    assert get_reported_features(estimator, frame, y * (frame["site"] != "c")) == ["site = c"]
    assert get_reported_features(estimator, frame, np.c_[y, y * (frame["site"] != "a")]) == ["site"]


def test_only_unconstrained_coefficients_can_diverge():
    X, _ = make_noisy_data()
    y = X[:, 1] > 0
    assert get_reported_features(
        LinearClassifier(penalty=L2(weights=[1, 0, 1, 1]), alpha=0.1), X, y
    ) == ["x1"]
    assert get_reported_features(LinearClassifier(penalty=MCP(), alpha=0.05), X, y) == ["x1"]
    assert get_reported_features(LinearClassifier(penalty=L2(lower=0), alpha=0), X, y) == ["x1"]
    assert LinearClassifier(penalty=L2(weights=[0, 1, 1, 1]), alpha=0.1).fit(X, y).coef_[0, 1] > 1
    assert LinearClassifier(penalty=L2(upper=2), alpha=0).fit(X, y).coef_[0, 1] == 2


def test_without_an_intercept_the_boundary_passes_through_zero():
    X, y = [[1.0], [2], [3], [4]], [0, 0, 1, 1]
    assert is_separable(X, y) and not is_separable(X, y, fit_intercept=False)


def test_an_ordinary_fit_needs_no_linear_program(monkeypatch):
    monkeypatch.setattr(separation, "RecessionCone", None)
    rng = np.random.default_rng(5)
    words = sparse.random_array((60_000, 6100), density=0.001, rng=rng, format="csr")
    assert not is_separable(words, rng.random(60_000) < 0.5)
    X, y = make_noisy_data()
    for features in (X, np.c_[X, X[:, 0]]):
        assert not is_separable(features, y)
        assert not is_separable(features, y + np.arange(len(y)) % 2)
