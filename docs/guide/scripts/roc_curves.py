"""One ROC curve above another, and two of about equal area that cross."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = rng.random(6000) < 0.5
X = rng.normal(size=(6000, 3))
X[:, 0] += 0.95 * y  # a little higher in every positive row
X[:, 1] += 4.0 * y * (rng.random(6000) < 0.5)  # far higher, in half of them
X[:, 2] += 1.5 * y


def predict_risk(*columns):
    model = lineal.LinearClassifier().fit(X[:3000, columns], y[:3000])
    return model.predict_proba(X[3000:, columns])[:, 1]


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
lineal.plots.roc(
    y[3000:], {"test A": predict_risk(0), "tests A and C": predict_risk(0, 2)}, ax=left
)
lineal.plots.roc(y[3000:], {"test A": predict_risk(0), "test B": predict_risk(1)}, ax=right)
left.set_title("One curve dominates")
right.set_title("The curves cross")
plt.show()
