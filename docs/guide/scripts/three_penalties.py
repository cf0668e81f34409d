"""Coefficients under L2, L1 and L0, when three of ten features matter."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 10))
y = X[:, :3] @ [3, -2, 1] + rng.normal(scale=2.5, size=200)

ridge = lineal.path(lineal.LinearRegressor(), X, y, alphas=np.geomspace(0.01, 100, 40))
lasso = lineal.path(lineal.LinearRegressor(penalty="l1"), X, y, alphas=np.geomspace(0.01, 5, 60))
subsets = [lineal.LinearRegressor(penalty=f"l0(k={k})", alpha=0).fit(X, y) for k in range(11)]

figure, axes = plt.subplots(1, 3, figsize=(9, 3.4), layout="constrained", sharey=True)
curves = [(ridge.alphas, ridge.coef), (lasso.alphas, lasso.coef)]
curves.append((range(11), np.array([model.coef_ for model in subsets])))
for ax, (strength, coef) in zip(axes, curves, strict=True):
    style = "steps-mid" if ax is axes[2] else "default"
    ax.plot(strength, coef[:, 3:], color="0.7", linewidth=1, drawstyle=style)
    for j, (truth, dashes) in enumerate({"3": "-", "−2": "--", "1": "-."}.items()):
        ax.plot(strength, coef[:, j], dashes, drawstyle=style, label=f"true weight {truth}")
axes[0].set(title="L2 shrinks", xlabel="alpha", xscale="log", ylabel="Coefficient")
axes[1].set(title="L1 shrinks and selects", xlabel="alpha", xscale="log")
axes[2].set(title="L0 selects", xlabel="Features kept, k", xlim=(10, -0.3))
axes[0].legend()
plt.show()
