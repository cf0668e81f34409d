"""Each row is an equation in the weights: too few, just enough, and too many."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

X = np.array([[1.0, 2.0], [2.0, -1.0], [1.0, 0.3], [-0.3, 1.0], [1.0, -1.2]])
y = np.array([4.0, 2.0, 0.9, 0.2, 1.4])
cases = {1: "One row: least norm", 2: "Two rows: one solution", 5: "Five rows: least squares"}

figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained", sharey=True)
found = {}
for ax, (n, title) in zip(axes, cases.items(), strict=True):
    model = lineal.LinearRegressor(alpha=0, fit_intercept=False, standardize=False)
    found[n] = model.fit(X[:n], y[:n]).coef_
    for (a, b), target in zip(X[:n], y[:n], strict=True):
        ax.axline((0, target / b), slope=-a / b)
    ax.plot(*found[n], "*", color="C1", markersize=15)
    ax.set(title=title, xlabel="w₁", xlim=(-0.5, 3), ylim=(-0.5, 3), aspect="equal")
axes[0].add_patch(plt.Circle((0, 0), np.linalg.norm(found[1]), fill=False, linestyle=":"))
axes[0].plot(0, 0, "k+")
axes[0].set_ylabel("w₂")
plt.show()
