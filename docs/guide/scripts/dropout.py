"""Dropping or disturbing inputs acts as a ridge. Dropping updates does not."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import lineal
from lineal.solvers import GD

warnings.filterwarnings("ignore", category=ConvergenceWarning)  # noisy steps never settle
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
y = X @ [3, 2, 1, -1, -2] + rng.normal(size=300)


def coef(alpha=0, solver="auto"):
    return lineal.LinearRegressor(alpha=alpha, solver=solver, max_iter=800).fit(X, y).coef_


cases = {
    "input_dropout=0.5": (coef(solver=GD(input_dropout=0.5)), 0.5 / (1 - 0.5)),
    "input_noise=0.7": (coef(solver=GD(input_noise=0.7)), 0.7**2),
    "update_dropout=0.5": (coef(solver=GD(update_dropout=0.5)), 0),
}
figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained", sharey=True)
for ax, (title, (found, alpha)) in zip(axes, cases.items(), strict=True):
    ax.bar(range(1, 6), coef(), color="0.87", label="no penalty")
    ax.bar(range(1, 6), coef(alpha), 0.4, label=f"ridge, alpha = {alpha:.2g}")
    ax.plot(range(1, 6), found, "D", color="C1", label="gradient descent")
    ax.set(title=title, xlabel="Feature", xticks=range(1, 6), ylim=(-2.4, 4.2))
    ax.legend(loc="upper right")
axes[0].set_ylabel("Coefficient")
plt.show()
