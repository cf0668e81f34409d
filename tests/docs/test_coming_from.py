"""Both sides of each row in the "Coming from" tables are run as printed, and must agree."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model, svm
from sklearn.preprocessing import StandardScaler

import lineal

DOCS = Path(__file__).parents[2] / "docs"

rng = np.random.default_rng(0)
n = 120
UNIT = rng.normal(size=(n, 4)) + 0.5 * rng.normal(size=(n, 1))
X = UNIT * [1, 2, 0.5, 1.5] + [0, 1, -0.5, 0]
SCORES = UNIT @ [[0.8, -0.5, 0], [-0.6, 0.1, 0.7], [0.3, 0, -0.4], [0, 0.1, 0]]
WEIGHTS = rng.integers(1, 4, n).astype(float)
TARGETS = {
    "quantity": 5 + 4 * SCORES[:, 0] + rng.standard_t(4, n),
    "several": 4 * SCORES + rng.normal(size=(n, 3)),
    "count": rng.poisson(np.exp(1 + SCORES[:, 0] / 2)).astype(float),
    "positive": rng.gamma(3, np.exp(SCORES[:, 0] / 2)),
    "two": (SCORES[:, 0] + rng.logistic(size=n) > 0).astype(int),
    "three": (SCORES + rng.gumbel(size=(n, 3))).argmax(axis=1),
}
TARGETS_BY_PATTERN = {
    "MultiTask|mgaussian": ["several"],
    "[Pp]oisson|[Tt]weedie|negative": ["count"],
    "[Gg]amma": ["positive"],
    "MNLogit|multinomial": ["three"],
    r"^SVC|Logit|binomial": ["two"],
    "Logistic|Classifier|LinearSVC": ["two", "three"],
    "": ["quantity"],
}
NAMES = {name: getattr(lineal, name) for name in lineal.__all__}
NAMES |= {"inference": lineal.inference}
NAMES |= {"np": np, "sm": sm, "X": X, "A": sm.add_constant(X), "w": WEIGHTS, "n": n}
NAMES |= {"a": 0.15, "C": 0.2, "L": 0.04, "r": 0.3, "q": 0.71, "e": 1.5}
NAMES |= {"f": np.array([0, 1, 2, 5.0]), "slopes": np.array([0, 1, 1, 1, 1.0])}
NAMES |= {"t": rng.uniform(1, 2, n), "g": np.arange(n) // 4}


def parse_table_rows(peer, *sections):
    """(their call, our call) for each row of the tables under these headings."""
    text = (DOCS / f"from-{peer}.md").read_text(encoding="utf-8")
    results = []
    for section in sections:
        body = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
        results += [re.findall(r"`(.*?)`", row) for row in re.findall(r"(?m)^\| `.*", body)]
    return results


def list_cases(peer, *sections):
    return [
        pytest.param(peer_call, lineal_call, TARGETS[target], id=f"{peer_call}-{target}")
        for peer_call, lineal_call in parse_table_rows(peer, *sections)
        for target in next(
            kinds for word, kinds in TARGETS_BY_PATTERN.items() if re.search(word, peer_call)
        )
    ]


@pytest.mark.filterwarnings("ignore:.*deprecated:FutureWarning")
@pytest.mark.parametrize("form", ["raw", "weighted", "standardized"])
@pytest.mark.parametrize(
    ("peer_call", "lineal_call", "y"), list_cases("scikit-learn", "Regression", "Classification")
)
def test_scikit_learn(peer_call, lineal_call, y, form):
    if "LogisticRegression(alpha" in peer_call and not hasattr(
        linear_model.LogisticRegression(), "alpha"
    ):
        pytest.skip("needs scikit-learn 1.10")
    peer = eval(peer_call, vars(linear_model) | vars(svm) | NAMES)
    exact = {"tol": 1e-10, "max_iter": 100_000, "random_state": 0}
    peer.set_params(**{key: exact[key] for key in exact.keys() & peer.get_params().keys()})
    weight = WEIGHTS if form == "weighted" else None
    scaler = StandardScaler(with_mean=False, with_std=form == "standardized").fit(X)
    peer.fit(scaler.transform(X), y, sample_weight=weight)

    variables = {"n": n if weight is None else weight.sum(), "scale": getattr(peer, "scale_", None)}
    model = eval(lineal_call, NAMES | variables).set_params(standardize=form == "standardized")
    model.fit(X, y, weight)
    coef = peer.coef_ / (scaler.scale_ if form == "standardized" else 1)
    assert np.abs(coef).max() > 0.1
    assert_allclose(model.coef_.ravel(), coef.ravel(), atol=1e-4)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)


@pytest.fixture(scope="module")
def glmnet(tmp_path_factory):
    """{(call, weighted): intercepts and coefficients}, from one run of R."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    directory, keys = tmp_path_factory.mktemp("glmnet"), []
    for name, values in {"x": X, "w": WEIGHTS, "f": NAMES["f"]}.items():
        np.savetxt(directory / name, values)
    script = [
        "if (!require(glmnet)) quit(status=77)",
        "read <- function(name) drop(as.matrix(read.table(name)))",
        "show <- function(b) cat(format(unlist(lapply(c(b), as.vector)), digits=15), '\\n')",
        f"x <- read('x'); f <- read('f'); L <- {NAMES['L']}; r <- {NAMES['r']}",
    ]
    for i, (call, _, y) in enumerate(
        case.values for case in list_cases("glmnet", "Equivalent calls")
    ):
        np.savetxt(directory / f"y{i}", y)
        for weighted in (False, True):
            start = f"glmnet(x, read('y{i}'), lambda=L, thresh=1e-16, "
            start += "weights=read('w'), " * weighted
            script.append(f"show(coef({call.replace('glmnet(', start).replace(', )', ')')}))")
            keys.append((call, weighted))
    (directory / "fits.R").write_text("\n".join(script))
    process = subprocess.run(["Rscript", "fits.R"], cwd=directory, capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("needs R's glmnet")
    assert process.returncode == 0, process.stderr
    fits = [np.array(line.split(), float).reshape(-1, 5) for line in process.stdout.splitlines()]
    return dict(zip(keys, fits, strict=True))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("peer_call", "lineal_call", "y"), list_cases("glmnet", "Equivalent calls")
)
def test_glmnet(glmnet, peer_call, lineal_call, y, weighted):
    weight = WEIGHTS if weighted else None
    s = np.sqrt(np.cov(y.T, aweights=weight, ddof=0)) if y.ndim == 1 else np.nan
    model = eval(lineal_call, NAMES | {"s": s, "m": NAMES["r"] + (1 - NAMES["r"]) / s}).fit(
        X, y, weight
    )
    results = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)])
    assert_allclose(results, glmnet[peer_call, weighted], atol=1e-5)


@pytest.mark.parametrize(("peer_call", "lineal_call", "y"), list_cases("statsmodels", "Models"))
def test_statsmodels_models(peer_call, lineal_call, y):
    result, summary = (
        eval(peer_call, NAMES | {"y": y}),
        eval(lineal_call, NAMES | {"y": y}).summary(),
    )
    shown = slice(1 if "MNLogit" in peer_call else 0, None)
    if re.search("QuantReg|regularized", peer_call):  # these stop early at their defaults
        assert_allclose(summary.estimate, result.params, atol=1e-3)
        assert np.isnan(summary.std_err).all() == ("regularized" in peer_call)
    else:
        assert_allclose(summary.estimate[shown], result.params.T, atol=1e-5)
        assert_allclose(summary.std_err[shown], result.bse.T, rtol=1e-5)


@pytest.mark.parametrize(("peer_call", "lineal_call", "y"), list_cases("statsmodels", "Results"))
def test_statsmodels_results(peer_call, lineal_call, y):
    ols, model = sm.OLS(y, NAMES["A"]), lineal.LinearRegressor(alpha=0).fit(X, y)
    names = NAMES | {"y": y, "ols": ols, "result": ols.fit(), "model": model}
    assert_allclose(eval(lineal_call, names), eval(peer_call, names), rtol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("peer_call", "lineal_call", "y"), list_cases("glum", "Equivalent calls"))
def test_glum(peer_call, lineal_call, y, standardize):
    glum = pytest.importorskip("glum")
    names = NAMES | {"GLM": glum.GeneralizedLinearRegressor, "a": 0.03}
    peer = eval(peer_call, names).set_params(scale_predictors=standardize, gradient_tol=1e-9)
    model = eval(lineal_call, names).set_params(standardize=standardize).fit(X, y, WEIGHTS)
    assert_allclose(model.coef_.ravel(), peer.fit(X, y, WEIGHTS).coef_, atol=1e-5)


R_FRAME = pl.DataFrame(
    {
        "x": X[:, 0],
        "g": rng.choice(["a", "b", "c"], n),
        "w": WEIGHTS,
        "t": NAMES["t"],
        "y": TARGETS["quantity"],
        "event": TARGETS["two"],
        "count": rng.poisson(3 * TARGETS["positive"]),
        "cost": TARGETS["positive"],
        "m": 5 * WEIGHTS,
        "k": rng.binomial(5 * WEIGHTS.astype(int), 0.3),
    }
)


@pytest.fixture(scope="module")
def r_results(tmp_path_factory):
    """{call: its values, or a model's estimates and then standard errors}, from one run of R."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    directory = tmp_path_factory.mktemp("r")
    R_FRAME.write_csv(directory / "d.csv")
    expressions = {
        call: f"coef(summary({call}))[, 1:2]" for call, _ in parse_table_rows("r", "Models")
    }
    expressions |= {call: call for call, _ in parse_table_rows("r", "Results")}
    script = [
        "if (!requireNamespace('MASS')) quit(status=77)",
        "d <- read.csv('d.csv'); model <- lm(y ~ x * g, d); small <- lm(y ~ x, d)",
        *(f"cat(format(c({code}), digits=15), '\\n')" for code in expressions.values()),
    ]
    (directory / "fits.R").write_text("\n".join(script))
    process = subprocess.run(["Rscript", "fits.R"], cwd=directory, capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("needs R's MASS")
    assert process.returncode == 0, process.stderr
    values = [np.array(line.split(), float) for line in process.stdout.splitlines()]
    return dict(zip(expressions, values, strict=True))


@pytest.mark.parametrize(("peer_call", "lineal_call"), parse_table_rows("r", "Models"))
def test_r_models(r_results, peer_call, lineal_call):
    summary = eval(lineal_call, NAMES | {"d": R_FRAME}).summary()
    # R's glm stops at a relative change in deviance of 1e-8.
    assert_allclose(np.r_[summary.estimate, summary.std_err], r_results[peer_call], atol=1e-4)


@pytest.mark.parametrize(("peer_call", "lineal_call"), parse_table_rows("r", "Results"))
def test_r_results(r_results, peer_call, lineal_call):
    names = NAMES | {"d": R_FRAME, "lineal": lineal}
    for name, formula in {"model": "y ~ x * g", "small": "y ~ x"}.items():
        names[name] = lineal.LinearRegressor(alpha=0, formula=formula).fit(R_FRAME)
    assert_allclose(np.ravel(eval(lineal_call, names)), r_results[peer_call], atol=1e-9)
