import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from lineal.model import Model

MATRIX_TYPES = [
    np.asarray,
    np.asfortranarray,
    sparse.csr_array,
    sparse.csc_matrix,
    sparse.coo_array,
]


def make_binary_model(**fields):
    return Model(np.ones((1, 1)), np.zeros(1), "logit", classes=np.array(["no", "yes"]), **fields)


@pytest.mark.parametrize("convert_matrix", MATRIX_TYPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int16, np.uint8, bool])
def test_scores_are_float64_whatever_the_storage(convert_matrix, dtype):
    if dtype is np.float16 and convert_matrix not in MATRIX_TYPES[:2]:
        dtype = np.longdouble  # SciPy has no sparse float16
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 100, (20_001, 7)).astype(dtype)
    model = Model(rng.normal(size=(3, 7)), rng.normal(size=3), "identity", flat=False)
    scores = model.scores(convert_matrix(X))
    assert scores.dtype == np.float64
    expected = np.einsum("ij,kj->ik", X.astype(float), model.coef) + model.intercept
    assert_allclose(scores, expected, rtol=0, atol=1e-12)


def test_float32_is_not_copied_at_once():
    X = np.ones((40_000, 100), np.float32)
    model = Model(np.ones((1, 100)), np.zeros(1), "identity")
    tracemalloc.start()
    model.scores(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


@pytest.mark.parametrize("convert_matrix", MATRIX_TYPES)
@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_nonfinite_value_is_named_even_under_a_zero_coefficient(
    convert_matrix, n_scores, value, word
):
    X = np.ones((300, 20))
    X[41, 13] = value
    model = Model(np.zeros((n_scores, 20)), np.zeros(n_scores), "identity", flat=False)
    with pytest.raises(ValueError, match=f"{word} at row 41, column 13"):
        model.scores(convert_matrix(X))


def test_overflow_is_reported_by_row():
    model = Model(np.full((1, 1), 10.0), np.zeros(1), "log")
    with pytest.raises(ValueError, match="score of row 1"):
        model.scores([[1], [1e308]])
    with pytest.raises(ValueError, match="prediction of row 2"):
        model.predictions(model.scores([[1], [1], [100]]))
    assert model.scores([[1e307], [1e307]]).shape == (2, 1)  # only their sum overflows


def test_the_column_count_is_checked():
    model = Model(np.ones((1, 4)), np.zeros(1), "identity")
    with pytest.raises(ValueError, match="X has 3 features, but lineal is expecting 4 features"):
        model.scores(np.ones((2, 3)))
    assert model.feature_names == ["x0", "x1", "x2", "x3"]


def test_offsets():
    model = Model(np.ones((1, 1)), np.ones(1), "log", needs_offset=True)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.scores([[1.0]])
    with pytest.raises(ValueError, match="one value per row"):
        model.scores([[1.0]], offset=[1, 2])
    scores = model.scores([[1.0], [2.0]], offset=np.log([2, 3]))
    assert_allclose(model.predictions(scores), [2 * np.e**2, 3 * np.e**3])


def test_both_binary_tails_keep_their_digits():
    z = [-700, -40, -1, 0, 1, 40, 700]
    expected = [[float(1 / (1 + Decimal(s * v).exp())) for s in (1, -1)] for v in z]
    with np.errstate(all="raise"):
        actual = make_binary_model().probabilities(np.array([*z, -1e308, 1e6])[:, None])
    assert_allclose(actual, [*expected, [1, 0], [0, 1]], rtol=1e-15)


def test_softmax_does_not_overflow_and_ties_go_to_the_first():
    model = Model(np.eye(3), np.zeros(3), "softmax", classes=np.array([5, 6, 7]))
    scores = np.array([[1e3, 0, 990], [-1e4, -1e4, -1e4], [0, 2, 2]])
    assert_allclose(model.probabilities(scores), special.softmax(scores, axis=1), rtol=1e-15)
    assert_array_equal(model.predictions(scores), [5, 5, 6])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ["no", "no", "yes"]),
        ({"positive": 0}, ["no", "no", "yes"]),
        ({"threshold": 0.5, "positive": 1}, ["no", "yes", "yes"]),
        ({"threshold": 0.5, "positive": 0}, ["no", "no", "yes"]),
        ({"threshold": 0.2, "positive": 0}, ["no", "no", "no"]),
        ({"threshold": 0.8, "positive": 1}, ["no", "no", "no"]),
    ],
)
def test_the_threshold_is_reached_at_equality(fields, expected):
    assert (
        make_binary_model(**fields).predictions(np.array([[-1.0], [0.0], [1.0]])).tolist()
        == expected
    )


def test_a_margin_is_not_a_probability():
    model = Model(np.ones((1, 1)), np.zeros(1), "identity", classes=np.array([0, 1]))
    with pytest.raises(ValueError, match="no probabilities"):
        model.probabilities(np.zeros((1, 1)))
