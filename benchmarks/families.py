"""Each family's fit with its summary, beside statsmodels and glum; and its intervals' coverage.

python benchmarks/families.py [FAMILY ...] [--rows N ...] [--coverage REPETITIONS]
"""

import argparse
import time
import warnings

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from lineal import LinearClassifier, LinearRegressor

FAMILIES = ("binomial", "negative_binomial", "probit", "ordinal")
CUT_POINTS = np.array([-1.5, -0.3, 0.6, 2.0])
COLUMN_COUNT = 20


def make_data(rng, family, row_count):
    """Return X, y, the weights, and the true value of each term of the summary."""
    X, coef = rng.normal(size=(row_count, COLUMN_COUNT)), np.linspace(-0.3, 0.3, COLUMN_COUNT)
    score, trials = X @ coef + 0.5, None
    if family == "ordinal":
        y = np.digitize(X @ coef + rng.logistic(size=row_count), CUT_POINTS)
        return X, y, None, np.r_[CUT_POINTS, coef]
    if family == "binomial":
        trials = rng.integers(1, 20, row_count)
        y = rng.binomial(trials, expit(score)) / trials
    elif family == "negative_binomial":
        y = rng.negative_binomial(2, 2 / (2 + np.exp(score)))
    else:
        y = 1 * (score + rng.normal(size=row_count) > 0)
    return X, y, trials, np.r_[0.5, coef]


def summarize_lineal(family, X, y, weight):
    estimator = LinearRegressor if "binomial" in family else LinearClassifier
    return estimator(family, alpha=0).fit(X, y, weight).summary()


def fit_lineal(family, X, y, weight):
    summary = summarize_lineal(family, X, y, weight)
    str(summary)
    return summary.estimate[-COLUMN_COUNT:]


def fit_lineal_with_given_theta(family, X, y, weight):
    return fit_lineal(f"{family}(theta=2)", X, y, weight)


def fit_statsmodels(family, X, y, weight):
    if family == "ordinal":
        result = OrderedModel(y, X, distr="logit").fit(method="lbfgs", disp=0)
    elif family == "binomial":
        result = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weight).fit()
    else:
        model_class = sm.Probit if family == "probit" else sm.NegativeBinomial
        result = model_class(y, sm.add_constant(X)).fit(disp=0, maxiter=200)
    str(result.summary())
    return result.params[family != "ordinal" :][:COLUMN_COUNT]


def fit_glum(family, X, y, weight):
    """glum has no probit or ordinal model. It cannot estimate theta, so it gets the true one."""
    name = "binomial" if family == "binomial" else "negative.binomial(0.5)"
    model = GeneralizedLinearRegressor(family=name, alpha=0).fit(X, y, weight)
    str(model.coef_table(X, y, sample_weight=weight, robust=False))
    return model.coef_


def time_best_run(function, *args):
    """Return the least time of the runs in about a second, and the last result."""
    times = []
    while sum(times) < 1 or (len(times) < 3 and sum(times) < 5):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return min(times), result


def print_speed(family, row_count):
    data = family, *make_data(np.random.default_rng(0), family, row_count)[:3]
    fit_lineal(*data)  # compiles
    seconds, coef = time_best_run(fit_lineal, *data)
    line = f"{family:18} {row_count:>9,} rows: lineal {seconds * 1e3:7.1f} ms"
    for fit_peer in (fit_statsmodels, fit_glum)[: 2 if "binomial" in family else 1]:
        peer_seconds, peer_coef = time_best_run(fit_peer, *data)
        line += f"; {peer_seconds / seconds:5.1f}x {fit_peer.__name__.removeprefix('fit_')}"
        line += f" (coefficients within {np.abs(coef - peer_coef).max():.0e})"
    if family == "negative_binomial":
        seconds = time_best_run(fit_lineal_with_given_theta, *data)[0]
        line += f"; with theta given, as glum needs, {peer_seconds / seconds:.1f}x glum"
    print(line, flush=True)


def print_coverage(family, repetition_count):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(repetition_count):
        *data, truth = make_data(rng, family, 2000)
        summary = summarize_lineal(family, *data)
        is_covered.append((summary.lower < truth) & (truth < summary.upper))
    intercepts, slopes = np.hsplit(np.array(is_covered), [-COLUMN_COUNT])
    print(
        f"{family:18} 95% intervals cover {slopes.mean():.1%} of coefficients, "
        f"{intercepts.mean():.1%} of intercepts or cut points"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES)
    parser.add_argument("--rows", nargs="*", type=int, default=[1000, 100_000])
    parser.add_argument("--coverage", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for family in arguments.families:
        for row_count in arguments.rows:
            print_speed(family, row_count)
        if arguments.coverage:
            print_coverage(family, arguments.coverage)


if __name__ == "__main__":
    main()
