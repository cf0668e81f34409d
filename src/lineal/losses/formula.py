"""Losses whose one formula runs on NumPy arrays and also compiles to a scalar kernel.

A formula calls the elementary functions of this module. `losses.compile` gives each a scalar form.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from lineal._utils.types import Floats
from lineal.losses.base import Loss

Operand: TypeAlias = Any  # an array under NumPy, and a float under Numba
Constants = tuple[float, ...]
ValueGradientHessian = tuple[Operand, Operand, Operand]


def exp(x: Operand) -> Operand:
    with np.errstate(over="ignore"):
        return np.exp(x)


def log(x: Operand) -> Operand:
    return np.log(x)


def log1p(x: Operand) -> Operand:
    return np.log1p(x)


def compute_scaled_normal_tail(x: Operand) -> Operand:
    """Return Φ(-x) exp(x² / 2) for x >= 0, which does not underflow."""
    from scipy.special import erfcx

    return 0.5 * erfcx(x * 0.5**0.5)


def where(condition: Operand, a: Operand, b: Operand) -> Operand:
    return np.where(condition, a, b)


def clip(x: Operand, low: Operand, high: Operand) -> Operand:
    return np.clip(x, low, high)


class CompiledLoss(Loss):
    """A loss that is defined by `compute_pointwise`, and evaluated within the pass over X."""

    is_compiled = True
    # Whether y is a class index, and `constants` has four numbers for each class.
    has_constants_by_class: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        """Return the value and its first two derivatives at the score `z`."""

    def _compute_derivative(self, order: int, y: Floats, score: Floats) -> Floats:
        y, score = np.broadcast_arrays(np.asarray(y, float), np.asarray(score, float))
        constants = self.constants
        if self.has_constants_by_class:
            constants = tuple(np.reshape(constants, (-1, 4)).T.take(y.astype(np.intp), axis=1))
        derivative: Floats = self.compute_pointwise(y, score, constants)[order]
        return derivative + np.zeros(score.shape)

    def value(self, y: Floats, score: Floats) -> Floats:
        return self._compute_derivative(0, y, score)

    def gradient(self, y: Floats, score: Floats) -> Floats:
        return self._compute_derivative(1, y, score)

    def curvature(self, y: Floats, score: Floats) -> Floats:
        return self._compute_derivative(2, y, score)


class PiecewiseLinearLoss(CompiledLoss):
    """The maximum of u * (y - z) over an interval of dual values u: two lines that meet at z = y.

    `constants` is (low, high, tilt), and the interval is [low + tilt * y, high + tilt * y].
    """

    is_smooth = False

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        dual = where(y > z, constants[1], constants[0]) + constants[2] * y
        return dual * (y - z), -dual, 0.0

    @property
    def intercept_quantile(self) -> float:
        low, high, _ = self.constants
        return high / (high - low)

    def get_dual_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        low, high, tilt = self.constants
        return low + tilt * y, high + tilt * y


@dataclass(frozen=True)
class MoreauEnvelope(CompiledLoss):
    """A piecewise linear `loss` with a parabola of curvature 1 / `width` at its breakpoint."""

    loss: Loss
    width: float

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        low, high, tilt, width = constants
        unclipped = (y - z) / width
        dual = clip(unclipped, low + tilt * y, high + tilt * y)
        return dual * (y - z - 0.5 * width * dual), -dual, where(dual == unclipped, 1 / width, 0.0)

    @property
    def constants(self) -> Constants:
        return (*self.loss.constants, self.width)
