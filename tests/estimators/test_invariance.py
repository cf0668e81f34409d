"""Transformations of the input that must not change the fit."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers.reference import MATRIX_CONVERTERS, make_estimator, make_features, make_target
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lineal

MODELS = [
    ("squared", "l2", 0),
    ("squared", "l2", "auto"),
    ("squared", "l1", "auto"),
    ("huber", "l2", 0.01),
    ("poisson", "elastic_net", 0.02),
    ("quantile(quantile=0.8)", "l2", 0.05),
    ("logistic", "l2", 0),
    ("logistic", "l2", "auto"),
    ("logistic", "mcp", 0.05),
    ("softmax", "l2", 0),
    ("softmax", "l2", "auto"),
    ("softmax", "group_lasso", 0.02),
    ("squared_hinge", "l0(k=2)", 0.02),
]


def compute_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("loss", "penalty", "alpha"), MODELS)
def test_units_order_storage_and_names_do_not_matter(loss, penalty, alpha, seed):
    rng = np.random.default_rng(seed)
    X = np.round(64 * make_features(rng, 121, 6, 0.8)) / 64
    y = make_target(rng, X, loss)

    def fit_and_score(X, y=y, rows=slice(None)):
        return compute_scores(
            make_estimator(loss, penalty=penalty, alpha=alpha).fit(X[rows], y[rows]), X
        )

    expected = fit_and_score(X)
    assert_allclose(fit_and_score(X * 10 ** rng.uniform(-12, 12, 6)), expected, atol=1e-6)
    assert_allclose(
        fit_and_score(X[:, rng.permutation(6)], rows=rng.permutation(121)), expected, atol=1e-6
    )
    for convert_matrix in MATRIX_CONVERTERS:
        assert_allclose(
            fit_and_score(convert_matrix(X + np.array([2.0**26, 0, -1e6, 0, 0, 3]))),
            expected,
            atol=1e-6,
        )
    if loss == "softmax":
        assert_allclose(
            fit_and_score(X, np.array(["z", "m", "a"])[y])[:, ::-1], expected, atol=1e-6
        )
    elif y.dtype.kind == "i":
        assert_allclose(-fit_and_score(X, np.where(y > 0, "a", "b")), expected, atol=1e-6)


@pytest.mark.parametrize(("loss", "penalty", "alpha"), [m for m in MODELS if m[2] != "auto"])
def test_integer_weights_equal_repeated_rows(loss, penalty, alpha):
    rng = np.random.default_rng(4)
    X, counts = make_features(rng, 150, 5), rng.integers(0, 4, 150)
    y, model = make_target(rng, X, loss), make_estimator(loss, penalty=penalty, alpha=alpha)
    expected = compute_scores(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    for factor in (1, 1e-200, 1e200):
        assert_allclose(compute_scores(model.fit(X, y, factor * counts), X), expected, atol=1e-6)


SOLVERS_BY_PROBLEM = {
    ("squared", "l2"): ["cholesky", "qr", "svd", "cg", "lsmr", "lbfgs", "newton_cg", "prox_newton"],
    ("logistic", "l2"): ["newton", "lbfgs", "newton_cg", "prox_newton", "gd"],
    ("softmax", "l2"): ["newton", "lbfgs", "newton_cg", "prox_newton", "gd"],
    ("poisson", "l1"): ["prox_newton", "gd"],
    ("squared", "group_lasso"): ["prox_newton", "gd"],
    ("hinge", "l2"): ["interior_point", "dual_descent", "multipliers"],
    ("absolute", "l1"): ["interior_point", "multipliers"],
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("loss", "penalty"), SOLVERS_BY_PROBLEM)
def test_every_solver_agrees(loss, penalty, intercept):
    rng = np.random.default_rng(5)
    X = make_features(rng, 201, 6, 0.7) * np.geomspace(1e-3, 1e3, 6)
    y = make_target(rng, X, loss)
    model = make_estimator(loss, penalty=penalty, alpha=0.02, fit_intercept=intercept, tol=1e-9)
    expected = compute_scores(model.fit(X, y), X)
    for solver in SOLVERS_BY_PROBLEM[loss, penalty]:
        for convert_matrix in MATRIX_CONVERTERS[::2]:
            actual = compute_scores(model.set_params(solver=solver).fit(convert_matrix(X), y), X)
            assert_allclose(actual, expected, atol=5e-4, err_msg=solver)


def generate_matrix_formats(X, directory):
    mapped = np.lib.format.open_memmap(directory / "X.npy", "w+", np.float32, X.shape)
    mapped[:] = X
    int64_indexed = sparse.csr_array(X)
    int64_indexed.indices, int64_indexed.indptr = (
        int64_indexed.indices.astype(np.int64),
        int64_indexed.indptr.astype(np.int64),
    )
    halves = sparse.csr_array(X / 2)
    duplicated = (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr)
    yield from (
        np.load(directory / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X.astype(np.int8),
    )
    yield from (X.astype(np.float16), X.astype(">f8"), X.repeat(2, axis=1)[:, ::2], int64_indexed)
    yield from (sparse.csr_matrix(duplicated, X.shape), sparse.coo_array(X.astype(int)))


def test_large_input_of_any_dtype_and_layout_gives_the_same_fit(tmp_path):
    rng = np.random.default_rng(6)
    X = np.round(3 * make_features(rng, 52_000, 20))
    y, model = make_target(rng, X, "logistic"), lineal.LinearClassifier(alpha=1e-3, tol=1e-12)
    expected = model.fit(X, y).coef_
    for matrix in generate_matrix_formats(X, tmp_path):
        assert_allclose(model.fit(matrix, y).coef_, expected, atol=1e-6)


def fit_large_problem(seed, run=lambda fit, *data: fit(*data)):
    rng = np.random.default_rng(seed)
    X = make_features(rng, 70_000, 30)
    # The last bits depend on the number of threads, which joblib would otherwise lower.
    model = lineal.LinearClassifier(alpha=1e-4, n_jobs=2)
    return run(model.fit, X, make_target(rng, X, "logistic")).coef_


def run_in_joblib(fit, *data):
    return joblib.Parallel(2)([joblib.delayed(fit)(*data)])[0]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_forks_and_joblib_match_the_serial_fit():
    serial = [fit_large_problem(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fit_large_problem, range(3))), serial)
    assert_array_equal(fit_large_problem(0, run_in_joblib), serial[0])
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert_array_equal(pool.map_async(fit_large_problem, range(3)).get(120), serial)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigint_interrupts_a_long_fit():
    script = (
        "import lineal, numpy as np, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "X = np.random.default_rng(0).normal(size=(30000, 30))\n"
        "model = lineal.LinearRegressor(alpha=0, solver='gd(step=1e-9)', max_iter=10**9,"
        " verbose=True)\n"
        "model.fit(X, X[:, 0])"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as child:
        try:
            next(line for line in child.stderr if b"Fitting" in line)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_a_tall_fit_takes_little_extra_memory():
    import tracemalloc

    rng = np.random.default_rng(7)
    X = make_features(rng, 200_000, 60)
    for loss, max_fraction in (("squared", 0.25), ("logistic", 0.25), ("softmax", 0.6)):
        y = make_target(rng, X, loss)
        make_estimator(loss, alpha=1e-4).fit(X[:70_000], y[:70_000])
        tracemalloc.start()
        make_estimator(loss, alpha=1e-4).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= max_fraction * X.nbytes, loss
