"""Gradient descent walks to the point that the closed form gives at once."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import lineal

warnings.filterwarnings("ignore", category=ConvergenceWarning)  # fits are cut short on purpose
noise = np.random.default_rng(0).normal(size=(200, 3))


def make_rows(correlation):
    X = noise[:, :2] @ np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    return X, X @ [3, -1] + noise[:, 2]


def fit(X, y, **settings):
    return lineal.LinearRegressor(alpha=0, **settings).fit(X, y)


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
X, y = make_rows(0.8)
exact = fit(X, y).coef_
walk = np.array([[0, 0]] + [fit(X, y, solver="gd", max_iter=k).coef_ for k in range(1, 25)])
mesh = np.meshgrid(np.linspace(-0.5, 4.2, 80), np.linspace(-2, 1.6, 80))
loss = np.var(y - np.stack(mesh, axis=-1) @ X.T, axis=-1) / 2
left.contour(*mesh, loss, loss.min() + np.linspace(0.15, 2.7, 11) ** 2, colors="0.82")
left.plot(*walk.T, "o-", markersize=4, label="gradient descent, from 0")
left.plot(*exact, "*", markersize=15, label="closed form")
left.set(title="Contours of the loss", xlabel="w₁", ylabel="w₂", aspect="equal")
left.legend(loc="lower left")

steps = []
for correlation, dashes in zip([0.0, 0.8, 0.95], ["-", "--", "-."], strict=True):
    data = make_rows(correlation)
    least = lineal.metrics.mse(data[1], fit(*data).predict(data[0])) / 2
    history = fit(*data, solver="gd").convergence_.history
    right.semilogy(history - least, dashes, label=f"correlation {correlation}")
    steps.append(len(history))
right.set(title="Correlated columns slow it", xlabel="Step", ylabel="Loss above the least")
right.legend()
plt.show()
