"""The losses that stand in for the count of mistakes."""

import matplotlib.pyplot as plt
import numpy as np

import lineal

figure, ax = plt.subplots(figsize=(9, 3.8), layout="constrained")
lineal.plots.surrogate_losses(ax=ax)
ax.set_xticks(np.arange(-2, 4), ["−2", "−1\nwrong", "0", "1\nright", "2", "3"])
plt.show()
