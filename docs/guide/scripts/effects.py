"""The curves and pairs that predict the strength of concrete."""

import matplotlib.pyplot as plt

import lineal

table = lineal.read_table("example:concrete").sample(fraction=1.0, shuffle=True, seed=0)
X, y = table.drop("compressive_strength"), table["compressive_strength"]
plain = lineal.LinearRegressor().fit(X[:800], y[:800])
model = lineal.LinearRegressor(expand="auto").fit(X[:800], y[:800])

lineal.plots.effects(model)
figure = plt.gcf()
plt.show()
