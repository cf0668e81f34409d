"""Optimization algorithms, one per file. `selection` chooses among them and `dispatch` runs them.

Only gradient descent has parameters of its own. The other solvers are selected by name.
"""

from lineal.solvers.gradient_params import GD, SGD

__all__ = ["GD", "SGD"]
