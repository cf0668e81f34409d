import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import chi2

from lineal import LinearClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 2))
Y = X[:, 0] > 0.2


def compute_deviance(coef):
    X1 = np.c_[np.ones(len(X)), X]
    z = coef @ X1.T
    information = X1.T * (expit(z) * expit(-z))[..., None, :] @ X1
    sign, logdet = np.linalg.slogdet(information)
    loss = np.logaddexp(0, np.where(Y, -z, z)).sum(axis=-1)
    return np.where(sign > 0, 2 * loss - logdet, 1e9)


def compute_profile_deviance(best, j, value):
    """The deviance has local minima, so refine the best points of a wide grid."""

    def compute_constrained(rest):
        return compute_deviance(np.insert(rest, j, value, axis=-1))

    axis = np.sinh(np.linspace(-6.5, 6.5, 150))
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    starts = grid[np.argsort(compute_constrained(grid))[:4]]
    results = [minimize(compute_constrained, x, method="Nelder-Mead", tol=1e-8) for x in starts]
    return min(result.fun for result in results) - compute_deviance(best)


@pytest.mark.parametrize(("n", "d"), [(12, 8), (60, 3), (60_000, 20)])
def test_the_modified_score_is_zero(n, d):
    X = np.random.default_rng(n).normal(size=(n, d))
    y = X[:, 0] + (n > 100) * X[::-1, 1] > 0
    model = LinearClassifier(firth=True).fit(X, y)
    X1, p = np.c_[np.ones(n), X], model.predict_proba(X)[:, 1]
    leverage = np.square(np.linalg.qr(X1 * np.sqrt(p * (1 - p))[:, None])[0]).sum(axis=1)
    assert_allclose(X1.T @ (y - p + leverage * (0.5 - p)) / np.sqrt(n), 0, atol=1e-7)
    assert ("Wald" in model.summary().notes[0]) == (n > 100)


@pytest.mark.parametrize(("level", "error"), [(0.95, 1e-6), (0.8, 0.01), (0.99, 1e-6)])
def test_intervals_and_tests_follow_the_profile(level, error):
    table = LinearClassifier(firth=True).fit(X, Y).summary(level=level)
    for j in range(3):
        actual = [
            compute_profile_deviance(table.estimate, j, end[j])
            for end in (table.lower, table.upper)
        ]
        assert_allclose(actual, chi2.ppf(level, 1), rtol=error)
        assert_allclose(
            table.p_value[j], chi2.sf(compute_profile_deviance(table.estimate, j, 0), 1), rtol=1e-6
        )


def test_weights_are_frequencies_and_storage_does_not_matter():
    count = np.arange(30) % 3
    expected = LinearClassifier(firth=True).fit(X.repeat(count, 0), Y.repeat(count)).summary()
    actual = LinearClassifier(firth=True).fit(sparse.csr_array(X), Y, count).summary()
    for name in ("estimate", "std_err", "lower", "upper", "p_value"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6)


def test_a_duplicate_column_changes_no_prediction():
    duplicated = np.c_[X, X[:, 1]]
    model, expected = (
        LinearClassifier(firth=True).fit(duplicated, Y),
        LinearClassifier(firth=True).fit(X, Y),
    )
    assert_allclose(model.decision_function(duplicated), expected.decision_function(X), rtol=1e-7)
    assert_allclose(model.summary().upper[:2], expected.summary().upper[:2], rtol=1e-6)
