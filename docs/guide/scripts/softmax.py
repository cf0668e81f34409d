"""Least squares on one-hot targets can lose a middle class. Softmax keeps it."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = np.repeat(["a", "b", "c"], 60)
X = rng.normal(scale=0.8, size=(180, 2)) + np.repeat([[-3, -2], [0, 0], [3, 2]], 60, axis=0)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained", sharey=True)
models = {
    "Least squares on one-hot targets": lineal.LinearClassifier("squared", alpha=0),
    "Softmax": lineal.LinearClassifier(alpha=0.01),
}
for ax, (title, model) in zip(axes, models.items(), strict=True):
    lineal.plots.decision_boundary(model.fit(X, y), X, y, ax=ax)
    ax.set_title(f"{title}: {model.score(X, y):.0%} right")
axes[0].get_legend().remove()
plt.show()
