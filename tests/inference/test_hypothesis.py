import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import LinealError
from lineal.inference.restrictions import MAX_HYPOTHESIS_LENGTH, parse_restrictions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3)) * [1, 10, 0.1] + [0, 50, 0]
Y = X @ [0.3, 0.01, 2] + RNG.normal(size=150)
A, COUNTS = sm.add_constant(X), RNG.poisson(np.exp(X[:, 0] / 4))
NAMES = ["(intercept)", "a", "b", "zone = north-east", "I(a * b)", "a:b", "2020", "x`y", "2 m, é"]


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("hypothesis", ["x0 + 2 * x2 = 1", "x0 = x1, x2 = 0.5", "x0 = x1 = x2"])
def test_hypothesis_and_covariance_match_statsmodels(cov, hypothesis):
    model = sm.OLS(Y, A)
    model.exog_names[1:] = ["x0", "x1", "x2"]
    expected = model.fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
    summary = LinearRegressor(alpha=0).fit(X, Y).summary(cov)
    actual, test = summary.test_hypothesis(hypothesis), expected.f_test(hypothesis)
    assert_allclose([actual.statistic, actual.p_value], [test.fvalue, test.pvalue])
    assert_allclose(summary.covariance, expected.cov_params())
    assert_allclose(summary.overall_tests[0][-2:], [expected.fvalue, expected.f_pvalue])
    json.dumps([actual.to_dict(), summary.to_dict()], allow_nan=False)


def test_one_restriction_has_an_interval():
    actual = LinearRegressor("poisson", alpha=0).fit(X, COUNTS).summary()
    fit = sm.Poisson(COUNTS, A).fit(disp=0)
    test, expected = actual.test_hypothesis("x0 - x2 / 2"), fit.t_test([0, 1, 0, -0.5])
    assert_allclose([test.lower, test.upper], expected.conf_int()[0])
    assert_allclose(test.p_value, expected.pvalue)
    assert_allclose(actual.overall_tests[0][-2:], [fit.llr, fit.llr_pvalue], rtol=1e-6)
    assert "Overall likelihood ratio test: χ²(3)" in str(actual)


def test_softmax_hypothesis_spans_classes():
    labels = np.digitize(Y, [0, 1])
    summary, fit = LinearClassifier(alpha=0).fit(X, labels).summary(), sm.MNLogit(labels, A)
    fit = fit.fit(disp=0)
    covariance, difference = fit.cov_params(), fit.params[1, 0] - fit.params[1, 1]
    assert_allclose(summary.covariance[4:, 4:], covariance, rtol=1e-6)
    variance = covariance[1, 1] + covariance[5, 5] - 2 * covariance[1, 5]
    assert_allclose(summary.test_hypothesis("1: x0 = 2: x0").statistic, difference**2 / variance)
    assert_allclose(summary.overall_tests[0][-2:], [fit.llr, fit.llr_pvalue], rtol=1e-6)


def test_each_target_is_tested_separately():
    summary = LinearRegressor(alpha=0).fit(X, np.c_[Y, COUNTS]).summary()
    assert_allclose(summary.covariance[1], sm.OLS(COUNTS, A).fit().cov_params())
    assert_allclose(summary.test_hypothesis("y1: x0 = 0").p_value, summary.p_value[1, 1])
    with pytest.raises(ValueError, match="several targets"):
        summary.test_hypothesis("y0: x0 = y1: x0")


@pytest.mark.parametrize(
    ("text", "multipliers", "constant"),
    [
        ("zone = north-east = 1", {3: 1}, 1),
        ("I(a * b) - a:b == -1e-1", {4: 1, 5: -1}, -0.1),
        ("`2020` * 2 + 1 = 2020", {6: 2}, 2019),
        ("-`x``y` + 3*a/4 = b + (intercept)", {7: -1, 1: 0.75, 2: -1, 0: -1}, 0),
        ("2 m, é", {8: 1}, 0),
    ],
)
def test_parser_reads_odd_names(text, multipliers, constant):
    matrix, constants = parse_restrictions(text, NAMES)
    assert_allclose(matrix, [[multipliers.get(j, 0) for j in range(len(NAMES))]])
    assert_allclose(constants, [constant])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("", "expected a term"),
        ("a * b = 0", "must be linear"),
        ("a / 0 = 1", "divides by 0"),
        ("a = a", "involves no term"),
        ("a = 0, 2 * a = 1", "repeats or contradicts"),
        ("a-b = 0", "ambiguous"),
        ("len('a') = 0", "Unknown term"),
        ("a" * (MAX_HYPOTHESIS_LENGTH + 1), "the limit"),
        (3, "must be a string"),
    ],
    ids=range(9),
)
def test_invalid_hypothesis_is_explained(hypothesis, message):
    summary = LinearRegressor(alpha=0).fit(pl.DataFrame(X, ["a", "b", "a-b"]), Y).summary()
    with pytest.raises(LinealError, match=message):
        summary.test_hypothesis(hypothesis)


def test_terms_without_standard_errors_are_refused():
    summary = LinearRegressor(alpha=0).fit(np.c_[X, X[:, 0]], Y).summary()
    assert_allclose(np.sqrt(summary.covariance.diagonal()), summary.std_err)
    assert summary.overall_tests[0].df == 3
    with pytest.raises(ValueError, match="no standard error"):
        summary.test_hypothesis("x3 = 0")
    penalized = LinearRegressor(alpha=1).fit(X, Y).summary()
    assert np.isnan(penalized.covariance).all()
    with pytest.raises(ValueError, match="A penalty"):
        penalized.test_hypothesis("x0 = 0")


def test_fuzzed_hypothesis_gives_a_result_or_a_lineal_error():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(150, len(NAMES) - 1)), NAMES[1:])
    summary, result_count = LinearRegressor(alpha=0).fit(frame, Y).summary(), 0
    operands = [*NAMES, "0", "1.5", "1e308", "1e-320", "1e999", "`a`"]
    noise = [*"`()\n\0.e_²٣'\\", "``", "\ud800", " ", ""]
    for _ in range(2000):
        pools = [operands, [*"+-*/=,"]] * rng.integers(1, 5)
        pools = [noise if rng.random() < 0.1 else pool for pool in pools[:-1]]
        try:
            test = summary.test_hypothesis("".join(x[rng.integers(len(x))] for x in pools))
        except LinealError:
            continue
        assert 0 <= test.p_value <= 1
        result_count += 1
    assert result_count > 200
