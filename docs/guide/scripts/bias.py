"""Without a bias term, the line must pass through the origin."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
X = rng.uniform(2, 10, size=(40, 1))
y = 9 - 0.5 * X[:, 0] + rng.normal(scale=0.5, size=40)

figure, ax = plt.subplots(figsize=(9, 3.4), layout="constrained")
ax.plot(X, y, "o", color="0.55", markersize=4)
ends = np.array([[0.0], [10.5]])
free = lineal.LinearRegressor(alpha=0).fit(X, y)
pinned = lineal.LinearRegressor(alpha=0, fit_intercept=False).fit(X, y)
ax.plot(ends, free.predict(ends), label=f"with a bias: slope {free.coef_[0]:+.2f}")
ax.plot(ends, pinned.predict(ends), "--", label=f"without: slope {pinned.coef_[0]:+.2f}")
ax.plot(X.mean(), y.mean(), "k*", markersize=14, label="the mean row")
ax.set(xlabel="x", ylabel="y", xlim=(0, 10.5), ylim=(0, 10))
ax.legend(loc="lower right")
plt.show()
