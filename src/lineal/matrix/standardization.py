"""Each column's mean, standard deviation and scale, from its moments."""

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import InputError
from lineal.matrix.passes import sum_column_moments
from lineal.matrix.storage import Storage

EPS = float(np.finfo(float).eps)
# A shift makes a sparse column dense, so only one whose mean is this many standard deviations from
# 0 gets it. Such a column would lose precision, and is nearly full already.
_SPARSE_SHIFT_MIN_RATIO = 10


def compute_mean_and_std(X: Storage, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return `convert_moments` of one pass over X."""
    weight_sum = X.shape[0] if weight is None else weight.sum()
    return convert_moments(sum_column_moments(X, weight) / weight_sum, X.shift)


def convert_moments(moments: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """Return each shifted column's mean, and its standard deviation: 0 if it is constant."""
    mean, square = moments
    if (is_out_of_range := ~np.isfinite(square) | ((square < 1e-290) & (mean != 0))).any():
        raise InputError(
            f"Column {is_out_of_range.argmax()} of X is too large or too small to square. "
            "Rescale it to lie between 1e-140 and 1e140."
        )
    variance = square - mean**2
    is_varying = (variance > 1e-12 * square) & (variance > (EPS * (mean + shift)) ** 2)
    return mean, np.sqrt(np.where(is_varying, variance, 0.0))


def choose_sparse_shift(mean: Floats, std: Floats) -> Floats:
    return np.where(np.abs(mean) > _SPARSE_SHIFT_MIN_RATIO * std, mean, 0.0)


def compute_scale(mean: Floats, std: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """Return `Design.scale` and `Design.mean`. Without an intercept, columns get a unit RMS."""
    size = std if intercept else np.hypot(std, mean)
    scale = np.append(float(intercept), (size > 0) / np.where(size > 0, size, 1.0))
    return scale, np.append(1.0, mean) * scale
