"""How often the L0 penalty misses the best subset, which exhaustive search finds.

python benchmarks/subsets.py
"""

from itertools import combinations

import numpy as np
from workloads import make_correlated_features, make_signal

from lineal import LinearRegressor, penalties

ROWS, COLUMNS, SUBSET_SIZE, TRIALS = 50, 12, 4, 200


def compute_excess_loss(rng, rho):
    """The fit's residual sum of squares over the least that any subset has."""
    X = make_correlated_features(rng, ROWS, COLUMNS, rho)
    y = make_signal(rng, X, 2, SUBSET_SIZE) + rng.standard_normal(ROWS)
    X, y = X - X.mean(axis=0), y - y.mean()
    subsets = combinations(range(COLUMNS), SUBSET_SIZE)
    optimum = min(np.linalg.lstsq(X[:, subset], y)[1][0] for subset in subsets)
    model = LinearRegressor(penalty=penalties.L0(SUBSET_SIZE), alpha=0).fit(X, y)
    return np.sum((y - model.predict(X)) ** 2) / optimum - 1


if __name__ == "__main__":
    for rho in (0, 0.5, 0.9):
        excess_losses = np.array(
            [compute_excess_loss(np.random.default_rng(seed), rho) for seed in range(TRIALS)]
        )
        print(
            f"correlation {rho}: {np.sum(excess_losses > 1e-7)} of {TRIALS}, "
            f"at worst {excess_losses.max():+.0%}"
        )
