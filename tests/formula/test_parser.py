"""The expansion of operators, and the errors and limits of parsing."""

import random

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lineal import LinearRegressor
from lineal.exceptions import LinealError, ParameterError
from lineal.formula import parse_formula
from lineal.formula.target import resolve_target

COLUMNS = ["y", "a", "b", "c", "odd name", "Sepal.Length"]


def expand(text):
    formula = parse_formula(text)
    terms = [":".join(x.text for x in members) for members in formula.expand_products(COLUMNS)]
    return " ".join(["1"] * formula.has_intercept + terms)


@pytest.mark.parametrize(
    ("text", "expected"),  # the term labels of R's terms()
    [
        ("y ~ a * b * c", "1 a b c a:b a:c b:c a:b:c"),
        ("y ~ b:a + a + a", "1 a b:a"),
        ("y ~ a * b:c", "1 a b:c a:b:c"),
        ("y ~ (a + b) / c", "1 a b a:b:c"),
        ("y ~ a / (b + c)", "1 a a:b a:c"),
        ("y ~ (a + b + c)^2 - a:b", "1 a b c a:c b:c"),
        ("y ~ 0 + a", "a"),
        ("y ~ -1 + a", "a"),
        ("y ~ a + -1", "a"),
        ("y ~ a - 1 + 1", "1 a"),
        ("y ~ a - 0", "1 a"),
        ("y~.-a-`odd name`", "1 b c Sepal.Length"),
        ("log(y / a) ~ . + offset(b) | c", "1 odd name Sepal.Length offset(b)"),
        ("a + Sepal.Length", "1 a Sepal.Length"),
        ("~ I(a^2) + I(a ** 2)", "1 I(a^2)"),
        ("y ~ C(a, reference='x) + ~|')", "1 C(a, reference='x) + ~|')"),
    ],
)
def test_operators_expand_as_in_r(text, expected):
    assert expand(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(a^(1 + 1) + 1)", lambda a: a**2 + 1),
        ("I(-a^2 * 3)", lambda a: -(a**2) * 3),
        ("I(2^-a / 4 - 1e-1)", lambda a: 2**-a / 4 - 0.1),
        ("log1p(abs(1 - a)) + sqrt(exp(a))", lambda a: np.log1p(abs(1 - a)) + np.exp(a / 2)),
        ("I((a > 1) + (a != 3) * 2)", lambda a: (a > 1) + (a != 3) * 2),
    ],
)
def test_arithmetic_has_the_usual_precedence(text, expected):
    a = np.array([0.5, 1, 3])
    assert_allclose(resolve_target(f"{text} ~ 1", pl.DataFrame({"a": a}), None), expected(a))


@pytest.mark.parametrize(
    ("text", "problem", "at_caret"),
    [
        ("y ~ a + Sepal.length", "Did you mean 'Sepal.Length'", "Sepal.length"),
        ("y ~ log(odd_name + 1)", "Did you mean 'odd name'", "odd_name"),
        ("y ~ a - zz", "no column 'zz'", "zz"),
        ("y ~ np.log(a)", "Did you mean 'log'", "np.log"),
        ("y ~ I(print(a))", "unknown function 'print'", "print"),
        ("y ~ a + y", "both sides", "y"),
        ("y ~ a b", "expected an operator", "b"),
        ("y ~ a + * b", "expected a column", "* b"),
        ("y ~ a ~ b", "expected an operator", "~ b"),
        ("y ~ log(a", "not closed", "(a"),
        ("y ~ a + 'b", "not closed", "'b"),
        ("y ~ a^2", "I(x^2)", "^2"),
        ("y ~ 2 * a", "0 and 1", "2"),
        ("y ~ I(a[0])", "not supported", "a[0]"),
        ("y ~ I(0 < a < 1)", "not supported", "0 <"),
        ("y ~ poly(a)", "degree", "poly"),
        ("y ~ poly(a, 2, raw=TRUE)", "unexpected argument 'raw'", "raw"),
        ("y ~ bs(a, df=2)", "from 3 to 100", "2"),
        ("y ~ cut(a, [3, 2, 1])", "increasing", "[3"),
        ("y ~ s(a):b", "interaction", "s(a)"),
        ("y ~ log(C(a))", "inside another", "C(a)"),
        ("y ~ a | b:c", "join the columns", ":c"),
    ],
)
def test_an_error_points_at_the_mistake(text, problem, at_caret):
    with pytest.raises(ParameterError) as raised:
        expand(text)
    message, excerpt, caret = str(raised.value).split("\n")
    assert problem in message
    assert excerpt[caret.index("^") :].startswith(at_caret)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("y ~ " + "a + " * 3000 + "a", "limit is 10,000"),
        ("y ~ " + "(" * 21 + "a" + ")" * 21, "nested"),
        ("y ~ I(" + "-" * 5000 + "a)", "tokens"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "10,000 terms"),
        ("y ~ (a + b)^99999999", "from 1 to 10"),
        (["y ~ a"], "must be a string"),
    ],
    ids=range(6),
)
def test_limits(text, problem):
    with pytest.raises(ParameterError, match=problem):
        parse_formula(text)


def test_long_formulas_within_the_limits_do_not_recurse():
    assert expand("y~" + "a+" * 4000 + "b") == "1 a b"
    assert expand("y~I(" + "-" * 290 + "a)").startswith("1 I(")


def test_random_formulas_fit_or_raise_a_lineal_error():
    rng, numbers = random.Random(0), np.random.default_rng(0).uniform(1, 2, (3, 40))
    frame = pl.DataFrame({**dict(zip("yab", numbers, strict=True)), "c": list("pq") * 20})
    operands = ["a", "b", "c", ".", "1", "0", "log(a)", "C(c, reference='q')", "I(a^2 > b)"]
    operands += ["poly(b, 2)", "bs(a, 4)", "cut(a, [0, 1.5, inf])", "offset(b)", "(a + c)", "C(a)"]
    noise = [*"+-*/:^~|()[],=<.`'\"\\\0é9", "**", "1e999", "lambda", "a=", " ", ""]
    fitted_count = 0
    for index in range(6000):
        pieces = [rng.choice(x) for _ in range(rng.randint(1, 4)) for x in ("++-*:/|", operands)]
        text = "y ~ " + "".join(pieces[1:])
        for _ in range(rng.randint(0, 3)):
            start = rng.randrange(len(text) + 1)
            text = text[:start] + rng.choice(noise) + text[start + rng.randint(0, 2) :]
        try:
            parse_formula(text).expand_products(frame.columns)
            if index % 10 == 0:
                model = LinearRegressor(alpha=0, formula=text).fit(frame)
                assert np.isfinite(model.predict(frame)).all()
                fitted_count += 1
        except LinealError:
            pass
    assert fitted_count > 50
