"""Self-tuning fits, small fits and one-row scoring, beside scikit-learn at its defaults.

python benchmarks/everyday.py [WORD ...] [--seed N]     # the lines whose names hold a WORD
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from sklearn import linear_model as lm
from sklearn.metrics import log_loss, mean_squared_error
from workloads import draw_binary_labels, draw_class_labels, make_correlated_features, make_signal

from lineal import LinearClassifier, LinearRegressor


def time_best_run(function):
    """The least of up to 300 runs in about two seconds, and what the last one gave."""
    times, result = [], None
    while len(times) < 2 or (sum(times[1:]) < 2 and len(times) < 300):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def make_data(rng, kind, n, d):
    X = make_correlated_features(rng, n + 5000, d, 0.6)
    if kind == "softmax":
        return X, draw_class_labels(rng, X, 4, 1.5)
    z = make_signal(rng, X, 2, min(20, d // 2) if kind == "lasso" else None)
    return X, draw_binary_labels(rng, z) if kind == "logistic" else z + 2 * rng.standard_normal(
        len(z)
    )


def iter_cases():
    """Name, kind of data, rows, columns, lineal's estimator and scikit-learn's."""
    logistic_cv = lm.LogisticRegressionCV(scoring="neg_log_loss")
    tuned = {
        "ridge": (LinearRegressor(), lm.RidgeCV(np.logspace(-2, 5, 15))),
        "logistic": (LinearClassifier(), logistic_cv),
        "softmax": (LinearClassifier(), logistic_cv),
        "lasso": (LinearRegressor(penalty="l1"), lm.LassoCV()),
    }
    for kind, pair in tuned.items():
        for n, d in [(300, 10), (5000, 50), (100_000, 100), (300, 2000)]:
            yield f"tuned {kind}", kind, n, d, *pair
    unstandardized = {"standardize": False}
    small = {
        "ridge": (LinearRegressor(alpha=1 / 300, **unstandardized), lm.Ridge()),
        "ols": (LinearRegressor(alpha=0), lm.LinearRegression()),
        "logistic": (LinearClassifier(alpha=1 / 300, **unstandardized), lm.LogisticRegression()),
        "softmax": (LinearClassifier(alpha=1 / 300, **unstandardized), lm.LogisticRegression()),
        "lasso": (LinearRegressor(penalty="l1", alpha=0.05, **unstandardized), lm.Lasso(0.05)),
    }
    for kind, pair in small.items():
        yield f"small {kind}", kind, 300, 20, *pair


def compute_loss(model, X, y):
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    def print_row(name, ours, theirs, note=""):
        times = f"{1e3 * ours:10.3f} {1e3 * theirs:10.3f} {theirs / ours:6.1f}x"
        print(f"{name:32}{times}  {note}", flush=True)

    print(f"{'':32} lineal ms    peer ms   ratio  held-out loss, over the peer's")
    for name, kind, n, d, *pair in iter_cases():
        name = f"{name} {n} x {d}"
        if not any(word in name for word in args.words):
            continue
        X, y = make_data(np.random.default_rng(args.seed), kind, n, d)
        times = [time_best_run(partial(model.fit, X[:n], y[:n]))[0] for model in pair]
        ours, theirs = (compute_loss(model, X[n:], y[n:]) for model in pair)
        print_row(name, *times, f"{ours / theirs:.4f}")
        if name.startswith("small logistic"):
            times = [time_best_run(partial(model.predict_proba, X[:1]))[0] for model in pair]
            print_row("predict_proba on one row", *times)


if __name__ == "__main__":
    main()
