"""Time a formula fit and its printed summary against statsmodels' formula interface.

Run as `python benchmarks/formulas.py [ROWS ...]`. Both sides get the same pandas frame.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from lineal import LinearClassifier, LinearRegressor

TERMS = "a * b + log(area) + I(a**2) + zone * kind + C(year)"


def make_frame(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    frame["area"] = rng.uniform(20, 200, row_count)
    frame["zone"] = rng.choice(["north", "east", "south", "west", "center"], row_count)
    frame["kind"] = rng.choice(["flat", "house"], row_count)
    frame["year"] = rng.integers(2015, 2021, row_count)
    score = 0.3 * frame["a"] * (1 + frame["b"] / 3) + 0.2 * (frame["zone"] == "east")
    frame["y"] = score + rng.normal(size=row_count)
    frame["sold"] = (score > rng.logistic(size=row_count)).astype(int)
    frame["visits"] = rng.poisson(np.exp(score))
    return frame


def time_best_run(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name, frame, estimator, make_peer):
    def fit_lineal():
        return str(estimator.fit(frame).summary())

    def fit_peer():
        result = make_peer(estimator.formula.replace("log(", "np.log("), frame).fit(disp=0)
        return result, str(result.summary())

    fit_lineal()
    error = np.abs(np.sort(estimator.summary().estimate) - np.sort(fit_peer()[0].params)).max()
    is_small = len(frame) < 10_000
    seconds = time_best_run(fit_lineal, 30 if is_small else 3)
    peer_seconds = time_best_run(fit_peer, 30 if is_small else 1)
    print(
        f"{len(frame):>9,} rows, {name:13} lineal {1000 * seconds:7.1f} ms; "
        f"statsmodels {peer_seconds / seconds:4.1f}x as long; estimates differ by {error:.0e}"
    )


def main():
    for row_count in map(int, sys.argv[1:] or [500, 1_000_000]):
        frame = make_frame(row_count)
        compare("one column", frame, LinearRegressor(alpha=0, formula="y ~ a"), smf.ols)
        compare("least squares", frame, LinearRegressor(alpha=0, formula=f"y ~ {TERMS}"), smf.ols)
        compare("logistic", frame, LinearClassifier(alpha=0, formula=f"sold ~ {TERMS}"), smf.logit)
        poisson = LinearRegressor("poisson", alpha=0, formula=f"visits ~ {TERMS}")
        compare("Poisson", frame, poisson, partial(smf.glm, family=sm.families.Poisson()))


if __name__ == "__main__":
    main()
