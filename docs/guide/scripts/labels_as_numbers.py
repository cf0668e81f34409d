"""Easy rows far from the boundary pull least squares, and leave logistic regression alone."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
x = np.r_[rng.normal(-1.3, 1, 40), rng.normal(1.3, 1, 40), rng.normal(15, 1, 12)][:, None]
y = np.r_[np.zeros(40), np.ones(52)]
grid = np.linspace(-5, 18, 500)[:, None]

figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained", sharey=True)
wrong = []
for ax, n in zip(axes, [80, 92], strict=True):
    line = lineal.LinearRegressor(alpha=0).fit(x[:n], y[:n])
    curve = lineal.LinearClassifier(alpha=0).fit(x[:n], y[:n])
    ax.plot(x[:n], y[:n], "|", color="0.3", markersize=10)
    ax.axhline(0.5, color="0.45", linestyle=":", linewidth=1)
    cut = -curve.intercept_[0] / curve.coef_[0, 0], (0.5 - line.intercept_) / line.coef_[0]
    wrong.append([np.sum((x[:n, 0] > at) != y[:n]) for at in cut])
    ax.plot(grid, curve.predict_proba(grid)[:, 1], label=f"logistic: {wrong[-1][0]} wrong")
    ax.plot(grid, line.predict(grid), "--", label=f"least squares: {wrong[-1][1]} wrong")
    ax.scatter(cut, [0.5, 0.5], color=["C0", "C1"], zorder=3)
    ax.legend(loc="lower right")
    ax.set(xlabel="x", ylim=(-0.2, 1.35))
axes[0].set(title="Two classes", ylabel="Label, and prediction")
axes[1].set(title="The same, with 12 easy rows added")
plt.show()
