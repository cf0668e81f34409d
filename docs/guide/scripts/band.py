"""A stronger penalty shortens w, and so widens the band of doubt."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = np.repeat(["no", "yes"], 70)
X = rng.normal(size=(140, 2)) * [1.2, 0.8] + np.where(y[:, None] == "yes", [1.1, 0.7], [-1.1, -0.7])

figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained", sharey=True)
for ax, alpha in zip(axes, [0, 0.3], strict=True):
    model = lineal.LinearClassifier(alpha=alpha).fit(X, y)
    lineal.plots.decision_boundary(model, X, y, ax=ax).get_legend().remove()
    w, b = model.coef_[0], model.intercept_[0]
    edges = [w * (score - b) / (w @ w) for score in (-np.log(3), np.log(3))]
    ax.annotate("", *edges, arrowprops={"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0})
    size = np.linalg.norm(w)
    ax.set(title=f"alpha = {alpha}: ‖w‖ = {size:.2f}, width {np.log(9) / size:.2f}", aspect="equal")
plt.show()
