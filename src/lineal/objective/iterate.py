"""The loss and its derivatives at one point."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal._utils.types import Floats

# A step whose quadratic term is below this fraction of the loss has a cubic term of about 1e-6,
# so it needs no pass over X. Tuning uses this: see the tuned fits of benchmarks/everyday.py.
_EXTRAPOLATION_MAX_CURVATURE = 1e-3
# An exact quadratic model loses its precision to cancellation below this fraction of its terms.
_EXTRAPOLATION_MIN_LOSS = 1e-7


@dataclass(eq=False)
class Iterate:
    """The loss at `theta`. It holds no penalty, so it can warm start a fit at any alpha."""

    theta: Floats  # (n_outputs, n_columns)
    loss: float
    gradient: Floats
    sample_hessians: Floats  # (n_rows, n_outputs), weighted; for partitioned data, their sum
    hessian: Floats | None = None  # cached by `Problem.compute_hessian`
    hessian_theta: Floats | None = None  # where the Hessians were computed, if not at `theta`

    @cached_property
    def hessian_sum(self) -> Floats:
        """The sum of `sample_hessians` over the rows, for each output."""
        return np.asarray(np.einsum("ik->k", self.sample_hessians))

    def extrapolate(self, theta: Floats, hessian: Floats, is_quadratic: bool) -> Iterate | None:
        """Return the quadratic model's iterate at `theta`, or None if that is inaccurate."""
        step = theta - self.theta
        gradient_change = (step.reshape(-1, len(hessian)) @ hessian).reshape(step.shape)
        curvature = float(np.vdot(step, gradient_change))
        loss = self.loss + float(np.vdot(self.gradient, step)) + curvature / 2
        if is_quadratic:
            is_accurate = loss > _EXTRAPOLATION_MIN_LOSS * (self.loss + float(np.vdot(step, step)))
        else:
            is_accurate = curvature <= _EXTRAPOLATION_MAX_CURVATURE * loss
        if not is_accurate:
            return None
        gradient = self.gradient + gradient_change
        return Iterate(theta, loss, gradient, self.sample_hessians, hessian, self.theta)
