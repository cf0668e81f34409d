"""One model, every threshold."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = rng.random(6000) < 0.1
X = rng.normal(size=(6000, 2)) + 1.3 * y[:, None]
model = lineal.LinearClassifier(threshold=lineal.thresholds.BestF1()).fit(X[:3000], y[:3000])
X, y = X[3000:], y[3000:]
risk, y_pred = model.predict_proba(X)[:, 1], model.predict(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
lineal.plots.threshold(y, risk, chosen=model.threshold_, ax=left)
lineal.plots.precision_recall(y, risk, ax=right)
point = lineal.metrics.recall(y, y_pred), lineal.metrics.precision(y, y_pred)
right.plot(*point, "ko")
right.annotate(f"threshold {model.threshold_:.3g}", point, (8, 6), textcoords="offset points")
plt.show()
