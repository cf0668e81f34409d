"""On separable classes the weights grow without bound as the penalty goes to 0."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

rng = np.random.default_rng(0)
y = np.repeat(["no", "yes"], 40)
noise, side = rng.normal(size=(80, 2)), np.where(y == "yes", 1, -1)[:, None]
near, far = noise + 0.8 * side, noise + 2.0 * side

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
lineal.plots.decision_boundary(lineal.LinearClassifier(alpha=1e-3).fit(far, y), far, y, ax=left)
left.set_title("Separable classes")
left.get_legend().remove()
for X, dashes, name in [(far, "-", "separable"), (near, "--", "overlapping")]:
    path = lineal.path(lineal.LinearClassifier(), X, y, alphas=np.geomspace(1, 1e-8, 25))
    right.semilogx(path.alphas, np.linalg.norm(path.coef, axis=1), dashes, label=name)
right.set(title="As the penalty fades", xlabel="alpha", ylabel="‖w‖", xlim=(1, 1e-8))
right.legend()
plt.show()
