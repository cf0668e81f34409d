"""A curve is a weighted sum of hat features, and a penalty keeps it smooth."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
x, grid, knots = rng.uniform(0, 6, 150), np.linspace(0.1, 5.9, 400), np.linspace(0, 6, 30)
y = np.sin(1.5 * x) + rng.normal(scale=0.5, size=150)


def compute_hats(values, knots):
    return np.column_stack([np.interp(values, knots, row) for row in np.eye(len(knots))])


unpenalized = lineal.LinearRegressor(alpha=0).fit(compute_hats(x, knots), y)
penalized = lineal.LinearRegressor(expand="auto").fit(x[:, None], y)
curves = {
    "30 hats, no penalty": unpenalized.predict(compute_hats(grid, knots)),
    'expand="auto"': penalized.predict(grid[:, None]),
}

figure, axes = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")
axes[0].plot(grid, compute_hats(grid, np.linspace(0, 6, 6)))
axes[0].set(title="6 hat features", xlabel="x")
for ax, (title, curve) in zip(axes[1:], curves.items(), strict=True):
    ax.scatter(x, y, s=6, color="0.7")
    ax.plot(grid, np.sin(1.5 * grid), "k:", linewidth=1)
    ax.plot(grid, curve)
    ax.set(title=title, xlabel="x")
plt.show()
