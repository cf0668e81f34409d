"""Absorbed fixed effects beside pyfixest: a fit from a pandas frame, with its standard errors.

    python benchmarks/fixed_effects.py [--rows 1000000] [--repeats 3] [--only WORKLOAD...]

Errors are clustered by the first effect. Times are the best of the warm runs, which alternate.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import pyfixest

import lineal

# The loss, the rows for each level of the two effects, and the fraction of rows whose second
# level is random. The others have their first level's own, so a small fraction connects few levels.
WORKLOADS = {
    "squared": ("squared", 20, 500, 1.0),
    "poisson": ("poisson", 20, 500, 1.0),
    "weakly_connected": ("squared", 20, 500, 0.01),
    "many_levels": ("squared", 2, 500, 1.0),
}
FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm"


def make_panel(row_count, loss, rows_per_worker, rows_per_firm, mobility):
    rng = np.random.default_rng(0)
    worker_count, firm_count = row_count // rows_per_worker, row_count // rows_per_firm
    worker = rng.permutation(row_count) % worker_count
    random_firm = rng.integers(firm_count, size=row_count)
    firm = np.where(rng.random(row_count) < mobility, random_firm, worker % firm_count)
    effect = (rng.normal(size=worker_count)[worker] + rng.normal(size=firm_count)[firm]) / 2
    X = rng.normal(size=(5, row_count)) + effect
    score = np.linspace(-0.2, 0.3, 5) @ X + effect
    y = rng.poisson(np.exp(score)) if loss == "poisson" else rng.normal(score)
    columns = {f"x{index}": column for index, column in enumerate(X)}
    return pd.DataFrame(columns | {"y": y, "worker": worker, "firm": firm})


def fit_lineal(frame, loss):
    model = lineal.LinearRegressor(loss, alpha=0, formula=FORMULA)
    summary = model.fit(frame, groups=frame["worker"]).summary()
    return np.array([summary.estimate, summary.std_err])


def fit_pyfixest(frame, loss):
    fit_model = pyfixest.fepois if loss == "poisson" else pyfixest.feols
    model = fit_model(FORMULA, frame, vcov={"CRV1": "worker"}, copy_data=False, store_data=False)
    return np.array([model.coef(), model.se()])


def run_workload(name, row_count, repeat_count):
    loss = WORKLOADS[name][0]
    frame = make_panel(row_count, *WORKLOADS[name])
    times, results = np.empty((repeat_count + 1, 2, 2)), [None, None]
    for repeat in range(repeat_count + 1):
        for index, fit in enumerate((fit_lineal, fit_pyfixest)):
            start = np.array([time.perf_counter(), time.process_time()])
            results[index] = fit(frame, loss)
            times[repeat, index] = [time.perf_counter(), time.process_time()] - start
    (wall, cpu), (peer_wall, peer_cpu) = times[1:].min(axis=0)
    print(
        f"{name:17} lineal {wall:.2f} s, pyfixest {peer_wall:.2f} s: {peer_wall / wall:.1f}x "
        f"({peer_cpu / cpu:.1f}x in CPU time); results differ by "
        f"{np.abs(results[0] / results[1] - 1).max():.0e}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # both report the rows that they drop
    for name in arguments.only:
        run_workload(name, arguments.rows, arguments.repeats)


if __name__ == "__main__":
    main()
