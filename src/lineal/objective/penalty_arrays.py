"""A penalty expanded over a design's columns, in the one form that every solver takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lineal._utils.types import Floats, Indices, Mask
from lineal.matrix import Design


@dataclass(frozen=True, eq=False)
class PenaltyArrays:
    """Σ ridge θ² / 2 + Σ over groups ‖lasso θ‖₂, for lower ≤ θ ≤ upper.

    Arrays have an entry per design column; `lasso` may have a row per output. Without `groups`
    every coefficient is its own group. With them, a group spans all outputs.
    """

    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats
    min_norm_weights: Floats  # among equal fits, choose the smallest ‖min_norm_weights θ‖
    groups: Indices | None = None

    def scale_by(self, alpha: float) -> PenaltyArrays:
        return replace(self, ridge=alpha * self.ridge, lasso=alpha * self.lasso)

    def take_columns(self, columns: Indices) -> PenaltyArrays:
        arrays = self.ridge, self.lasso, self.lower, self.upper, self.min_norm_weights
        groups = None if self.groups is None else self.groups[columns]
        ridge, lasso, lower, upper, norm = (array[..., columns] for array in arrays)
        return PenaltyArrays(ridge, lasso, lower, upper, norm, groups)

    def take_outputs(self, outputs: list[int]) -> PenaltyArrays:
        if self.lasso.ndim == 1:
            return self
        return replace(self, lasso=self.lasso[outputs if len(outputs) > 1 else outputs[0]])

    @staticmethod
    def from_ridge(ridge: Floats) -> PenaltyArrays:
        infinity = np.full(len(ridge), np.inf)
        return PenaltyArrays(ridge, np.zeros(len(ridge)), -infinity, infinity, np.ones(len(ridge)))

    @cached_property
    def has_bounds(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridge.any())

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.lasso.any() or self.has_bounds)

    def clip(self, theta: Floats) -> Floats:
        return np.clip(theta, self.lower, self.upper) if self.has_bounds else theta

    def compute_group_norms(self, values: Floats) -> Floats:
        """Return, for each entry, the Euclidean norm of its group."""
        if self.groups is None:
            return np.abs(values)
        norms = np.sqrt(np.bincount(self.groups, (values**2).sum(axis=0)))
        return np.broadcast_to(norms[self.groups], values.shape)

    def evaluate(self, theta: Floats) -> float:
        value = 0.5 * np.vdot(theta, self.ridge * theta) if self.has_ridge else 0.0
        if self.is_smooth:
            return float(value)
        if self.groups is None:
            return float(value + np.vecdot(np.abs(theta), self.lasso).sum())
        squares = np.bincount(self.groups, ((self.lasso * theta) ** 2).sum(axis=0))
        return float(value + np.sqrt(squares).sum())

    def _project_gradient(self, theta: Floats, grad: Floats) -> Floats:
        """Zero the entries whose descent direction leaves the bounds."""
        if not self.has_bounds:
            return grad
        return np.where(np.where(grad > 0, theta <= self.lower, theta >= self.upper), 0.0, grad)

    def compute_kkt_ratios(self, theta: Floats, gradient: Floats) -> Floats:
        """Return each group's gradient norm over its lasso weight. A group at 0 stays if ≤ 1."""
        grad = self._project_gradient(theta, gradient)
        return self.compute_group_norms(grad / np.where(self.lasso > 0, self.lasso, np.inf))

    def compute_kkt_violation(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the objective's smallest subgradient, given the loss's gradient; 0 if optimal."""
        grad = gradient + self.ridge * theta
        if self.is_smooth:
            return grad
        norms = self.compute_group_norms(self.lasso * theta)
        is_at_zero = (norms == 0) & (self.lasso > 0)
        shrunk = grad * (1 - 1 / np.maximum(self.compute_kkt_ratios(theta, grad), 1.0))
        active = grad + self.lasso * (self.lasso * theta / np.where(norms > 0, norms, 1.0))
        return self._project_gradient(theta, np.where(is_at_zero, shrunk, active))


@dataclass(frozen=True, eq=False)
class PenaltySpec:
    """A penalty with an entry per feature, in the original units, independent of the rows."""

    l1_ratio: float
    weights: Floats
    is_standardized: Mask  # which features are penalized in units of their standard deviation
    lower: Floats
    upper: Floats
    groups: Indices | None = None

    def compute_penalty_scale(self, design: Design) -> Floats:
        """Return each design column's factor from theta to the coefficient that is penalized."""
        size = np.where(self.is_standardized & (design.std > 0), design.std, 1.0)
        return np.asarray(np.append(0.0, size) * design.scale)

    def build_arrays(self, design: Design) -> PenaltyArrays:
        """Return the penalty at alpha = 1."""
        penalty_scale, weights = self.compute_penalty_scale(design), np.append(0.0, self.weights)
        lasso, groups = self.l1_ratio * weights * penalty_scale, None
        if self.groups is not None:
            groups = np.append(0, self.groups + 1)
            lasso *= np.sqrt(np.bincount(groups))[groups]
            groups = np.where(lasso > 0, groups, groups.max() + 1 + np.arange(len(groups)))
        is_enabled, scale = design.scale > 0, np.where(design.scale > 0, design.scale, 1.0)
        lower = np.where(is_enabled, np.append(-np.inf, self.lower) / scale, -np.inf)
        upper = np.where(is_enabled, np.append(np.inf, self.upper) / scale, np.inf)
        ridge = (1 - self.l1_ratio) * weights * penalty_scale**2
        min_norm_weights = penalty_scale * np.sqrt(weights + 1e-16)
        return PenaltyArrays(ridge, lasso, lower, upper, min_norm_weights, groups)
