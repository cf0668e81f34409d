"""Rings that no line separates are separable in their squared coordinates."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = np.repeat(["inner", "outer"], 80)
radius = np.where(y == "inner", 0.8, 2.0) + rng.normal(scale=0.15, size=160)
angle = rng.uniform(0, 2 * np.pi, size=160)
X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])

figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
cases = [("Raw", X, None), ("Squared", X**2, None), ("Expanded", X, "polynomial")]
for ax, (title, features, expand) in zip(axes, cases, strict=True):
    model = lineal.LinearClassifier(alpha=1e-3, expand=expand).fit(features, y)
    lineal.plots.decision_boundary(model, features, y, ax=ax).get_legend().remove()
    ax.set(title=f"{title}: {model.score(features, y):.0%} right", box_aspect=1)
axes[1].set(xlabel="x0²", ylabel="x1²")
plt.show()
