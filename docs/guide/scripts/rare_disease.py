"""One person in a hundred is ill. The screen that finds them is the least accurate."""

import matplotlib.pyplot as plt
import numpy as np

import lineal
from lineal.thresholds import MinRecall

rng = np.random.default_rng(0)
ill = np.arange(20_000) % 100 == 0
X = rng.normal(size=(20_000, 2)) + 1.6 * ill[:, None]
y = np.where(ill, "ill", "well")
train, test = slice(10_000), slice(10_000, None)

plain = lineal.LinearClassifier().fit(X[train], y[train])
screen = lineal.LinearClassifier(pos_label="ill", threshold=MinRecall(0.9)).fit(X[train], y[train])
calls = {
    "Always “well”": np.full(10_000, "well"),
    "The likelier class": plain.predict(X[test]),
    "MinRecall(0.9)": screen.predict(X[test]),
}
figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
for ax, (name, y_pred) in zip(axes, calls.items(), strict=True):
    lineal.plots.confusion(y[test], y_pred, ax=ax)
    accuracy = lineal.metrics.accuracy(y[test], y_pred)
    recall = lineal.metrics.recall(y[test], y_pred, pos_label="ill")
    ax.set_title(f"{name}\naccuracy {accuracy:.1%}, recall {recall:.0%}")
plt.show()
