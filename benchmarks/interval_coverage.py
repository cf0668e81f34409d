"""How often 95% intervals cover the truth, for each covariance on data that needs it.

Run as `python benchmarks/interval_coverage.py [REPETITIONS]`.
Classical intervals are shown for contrast.
"""

import sys
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from lineal import LinearClassifier, LinearRegressor
from lineal.losses import Quantile


def covers(summary, truth):
    return summary.lower[1] < truth < summary.upper[1]


def simulate_two_way(rng, loss):
    groups = np.indices((50, 40)).reshape(2, -1).T
    effects = rng.normal(size=(2, 50, 2))[:, groups, [0, 1]].sum(axis=2)
    x, noise = effects + rng.normal(size=(2, 2000))
    y = rng.poisson(np.exp(0.2 * x + 0.3 * noise)) if loss == "poisson" else 0.2 * x + noise
    model = LinearRegressor(loss, alpha=0).fit(x[:, None], y, groups=groups)
    cov_types = ["cluster"] if loss == "quantile" else ["cluster", "classical"]
    return [covers(model.summary(cov), 0.2) for cov in cov_types]


def simulate_newey_west(rng, row_count, correlation):
    x, noise = lfilter([1], [1, -correlation], rng.normal(size=(2, row_count + 50)))[:, 50:]
    data = x[:, None], x + noise
    model = LinearRegressor(alpha=0).fit(*data)
    return [covers(model.summary("HAC", data=data), 1), covers(model.summary(), 1)]


def simulate_quantile(rng, row_count, quantile):
    """The noise is exponential, with a scale of 1 + x."""
    x = rng.uniform(0, 2, row_count)
    y = x + (1 + x) * rng.exponential(size=row_count)
    summary = LinearRegressor(Quantile(quantile), alpha=0).fit(x[:, None], y).summary()
    return [covers(summary, 1 - np.log1p(-quantile))]


def simulate_marginal_effect(rng):
    X = rng.normal(size=(500, 2))
    probability = expit(X @ [1, -0.5])
    model = LinearClassifier(alpha=0).fit(X, rng.random(500) < probability)
    effects = model.compute_marginal_effects(X)
    return [effects["lower"][0] < np.mean(probability * (1 - probability)) < effects["upper"][0]]


def main():
    repetition_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    cases = {
        f"two-way clusters, 50 x 40, {loss}": partial(simulate_two_way, loss=loss)
        for loss in ("squared", "poisson", "quantile")
    }
    for row_count, correlation in (200, 0.5), (2000, 0.5), (2000, 0.8):
        simulate = partial(simulate_newey_west, row_count=row_count, correlation=correlation)
        cases[f"Newey-West, {row_count} rows, AR(1) of {correlation}"] = simulate
    for row_count, quantile in (200, 0.5), (2000, 0.5), (200, 0.9), (2000, 0.9):
        simulate = partial(simulate_quantile, row_count=row_count, quantile=quantile)
        cases[f"kernel, {row_count} rows, quantile {quantile}"] = simulate
    cases["marginal effect, logistic, 500 rows"] = simulate_marginal_effect
    print(f"Each rate has a standard error of about {np.sqrt(0.95 * 0.05 / repetition_count):.1%}.")
    for name, simulate in cases.items():
        rng = np.random.default_rng(0)
        rate, *classical = np.mean([simulate(rng) for _ in range(repetition_count)], axis=0)
        print(f"{name:42} {rate:.1%}", *(f" (classical {x:.1%})" for x in classical), flush=True)


if __name__ == "__main__":
    main()
