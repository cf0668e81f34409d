"""Training loss keeps falling after the loss on held-out rows has turned up."""

import matplotlib.pyplot as plt
import numpy as np

import lineal
from lineal.solvers import GD

rng = np.random.default_rng(1)
X = rng.normal(size=(120, 55))
y = X @ rng.normal(scale=0.25, size=55) + rng.normal(scale=1.2, size=120)

solver = GD(step=0.08, early_stopping=True, validation=0.5, patience=130)
model = lineal.LinearRegressor(alpha=0, solver=solver).fit(X, y)
best = model.convergence_.validation.argmin()

figure, ax = plt.subplots(figsize=(9, 3.4), layout="constrained")
lineal.plots.loss_history(model, ax=ax)
ax.axvline(best, color="0.45", linestyle=":")
ax.annotate(f"step {best} is returned", (best + 2, 0.6))
ax.set_ylim(0, 2.3)
plt.show()
