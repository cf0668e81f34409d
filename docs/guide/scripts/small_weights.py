"""The same 15 rows and 14 features, under three strengths of ridge."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(4)
x = np.linspace(0, 1, 15) + rng.normal(scale=0.012, size=15)
y = np.sin(2 * np.pi * x) + rng.normal(scale=0.3, size=15)
grid = np.linspace(x.min(), x.max(), 300)


def compute_rbf_features(x):
    return np.exp(-(((x[:, None] - np.linspace(0, 1, 14)) / 0.13) ** 2))


figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained", sharey=True)
models = [lineal.LinearRegressor(alpha=alpha, standardize=False) for alpha in (0, 0.01, 1)]
for ax, model in zip(axes, models, strict=True):
    size = np.linalg.norm(model.fit(compute_rbf_features(x), y).coef_)
    ax.plot(x, y, "o", color="0.4", markersize=4)
    ax.plot(grid, np.sin(2 * np.pi * grid), "--", color="C1", label="truth")
    ax.plot(grid, model.predict(compute_rbf_features(grid)), color="C0", label="fit")
    ax.set(title=f"alpha = {model.alpha}, ‖w‖ = {size:.3g}", xlabel="x", ylim=(-2.2, 2.2))
axes[0].set_ylabel("y")
axes[-1].legend()
plt.show()
