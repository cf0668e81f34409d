"""Powell's kernel estimate of the information of quantile regression, as in R's quantreg."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from lineal._utils.types import Floats
from lineal.losses import Loss
from lineal.objective import Problem
from lineal.objective.fitted_rows import FittedRows
from lineal.objective.weighted_quantile import WeightedValues

# Residuals below this fraction of the bandwidth are those of the rows that the fit interpolates.
_ZERO_RESIDUAL_RTOL = 1e-6


@dataclass(frozen=True)
class KernelPinball(Loss):
    """The pinball loss, with a Gaussian kernel density of the residual as its curvature."""

    quantile: float
    bandwidth: float
    is_likelihood = True

    def value(self, y: Floats, score: Floats) -> Floats:
        return (y - score) * (self.quantile - (y < score))

    def gradient(self, y: Floats, score: Floats) -> Floats:
        is_below = y - score < _ZERO_RESIDUAL_RTOL * self.bandwidth
        return np.where(is_below, 1 - self.quantile, -self.quantile)

    def curvature(self, y: Floats, score: Floats) -> Floats:
        density = _compute_normal_density((y - score) / self.bandwidth) / self.bandwidth
        return np.maximum(density, 1e-100 / self.bandwidth)  # a weight of 0 would drop the row

    @staticmethod
    def from_fit(problem: Problem, theta: Floats, quantile: float) -> KernelPinball | None:
        """Select Hall and Sheather's bandwidth. Return None if most residuals are tied."""

        def compute_residuals(partition: Problem) -> WeightedValues:
            return (partition.y - partition.predict_raw(theta))[:, 0], partition.design.weight

        rows, z = FittedRows(problem, theta), special.ndtri(quantile)
        mean = rows.compute_mean(lambda y, score: y - score)
        std = np.sqrt(rows.compute_mean(lambda y, score: (y - score - mean) ** 2))
        lower, upper = (problem.compute_quantile(compute_residuals, x) for x in (0.25, 0.75))
        magnitude = rows.compute_mean(lambda y, _: np.abs(y))
        if not upper - lower > 1e-9 * magnitude:
            return None
        shape = 1.5 * _compute_normal_density(z) ** 2 / (2 * z**2 + 1)
        width = (special.ndtri(0.975) ** 2 * shape / problem.design.n_rows) ** (1 / 3)
        while width >= min(quantile, 1 - quantile):
            width /= 2
        normal_width = special.ndtri(quantile + width) - special.ndtri(quantile - width)
        return KernelPinball(quantile, float(normal_width * min(std, (upper - lower) / 1.34)))


def _compute_normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
