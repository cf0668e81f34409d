"""Time an unpenalised fit and its summary against statsmodels, and scikit-learn's bare fit.

Run as `python benchmarks/inference.py [ROWS [COLUMNS]]`. It also prints the memory that the fit
takes beside X, and the correct digits on NIST's problems if those are at hand.
"""

import json
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from lineal import LinearClassifier, LinearRegressor

NIST = Path(__file__).parents[2] / "shared/data/nist"


def time_best_run(function, repeats=2):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name, X, y, ours, classical, bare):
    lineal_seconds = time_best_run(lambda: str(ours.fit(X, y).summary()), 3)
    tracemalloc.start()
    ours.fit(X, y)
    memory = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    X1 = sm.add_constant(X)
    peer = time_best_run(lambda: str(classical(y, X1).fit(disp=0).summary()), 1)
    bare_seconds = time_best_run(lambda: bare.fit(X, y))
    print(
        f"{name:14} lineal {lineal_seconds:.3f} s, {memory:.0%} of X; "
        f"statsmodels {peer / lineal_seconds:.1f}x as long; "
        f"scikit-learn, with no summary, {bare_seconds / lineal_seconds:.1f}x"
    )


def count_correct_digits(estimates, certified):
    expected = np.array(certified, float)
    error = np.abs((estimates[-len(expected) :] - expected) / np.where(expected, expected, 1))
    return -np.log10(max(error.max(), 1e-15))


def print_nist_digits():
    print("| Problem | Limit | Coefficients | Standard errors |\n|---|---|---|---|")
    for name, case in json.loads((NIST / "certified.json").read_text()).items():
        y, *columns = np.loadtxt(NIST / f"{name}.csv", delimiter=",", skiprows=1).T
        X = np.transpose(columns) ** (1 if columns[1:] else np.arange(1, case["degree"] + 1))
        model = LinearRegressor(alpha=0, fit_intercept=case["intercept"]).fit(X, y)
        ours = np.append(model.intercept_, model.coef_), model.summary().std_err
        estimates = map(count_correct_digits, ours, (case["coef"], case["std_err"]))
        print("| {} | {:.1f} | {:.1f} | {:.1f} |".format(name, case["float64_digits"], *estimates))


def main(rows=1_000_000, columns=50):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X += rng.normal(size=(rows, 1))
    score = X @ rng.normal(size=columns) / np.sqrt(columns)
    amount, label = score + rng.normal(size=rows), 1 * (rng.random(rows) < expit(score))
    compare("least squares", X, amount, LinearRegressor(alpha=0), sm.OLS, LinearRegression())
    bare = LogisticRegression(C=np.inf, solver="newton-cholesky")
    compare("logistic", X, label, LinearClassifier(alpha=0), sm.Logit, bare)
    if NIST.exists():
        print_nist_digits()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
