"""The saved record and its scoring. Nothing here loads Numba or scikit-learn."""

from lineal.model.contributions import Contributions, largest_contributions
from lineal.model.model import Model
from lineal.preprocessing.unit_mismatch import ScaleError, any_scale

__all__ = ["Contributions", "Model", "ScaleError", "any_scale", "largest_contributions"]
