"""Gaussian priors on the coefficients of terms. A prior's precision is its term's penalty matrix.

A prior's covariance is a sum of kernels, each times a variance that `variances.py` estimates. A
kernel has mean 0 and variance 1 over the training rows, so that the variances of all terms are on
the scale of the score, and a pair does not compete with its main effects.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from lineal._utils.types import Floats, Mask

Kernels = dict[str, Floats]  # by the name of the component

TAIL_FRACTION = 0.002  # of the rows at each end of a column, which may be outliers
_SMOOTH_LENGTH_SCALE = 1 / 3  # of the Matérn kernel, as a fraction of the axis


@dataclass(eq=False)
class Prior:
    """The prior of one term's `width` coefficients, with a variance per output and component."""

    width: int
    components: tuple[str, ...]  # terms share a component's typical variance by this name
    kernels: Floats | None  # (components, width, width). None is the identity, for a wide term
    ridge: float | None = None  # a fixed alpha, in place of estimated variances
    design_effect: float = 1.0  # how much grouped rows inflate the noise of this term's estimate
    # For a monotone curve, a factor of each kernel whose columns all rise, or all fall.
    monotone_factors: tuple[Floats, ...] = ()
    variances: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @staticmethod
    def from_kernels(kernels: Kernels, ridge: float | None = None) -> Prior:
        stacked = np.array(list(kernels.values()))
        return Prior(stacked.shape[1], tuple(kernels), stacked, ridge)

    def set_total_variance(self, variance: Floats) -> None:
        """Divide each output's `variance` equally among the components."""
        count = len(self.components)
        self.variances = np.repeat(variance[:, None] / count, count, axis=1)


def normalize_kernels(kernels: Kernels, row_fractions: Floats) -> Kernels:
    """Center and scale each kernel over rows with these fractions. Constant ones are dropped."""
    fractions, normalized = row_fractions / row_fractions.sum(), {}
    for name, kernel in kernels.items():
        means = kernel @ fractions
        centered = kernel - means - means[:, None] + fractions @ means
        variance = fractions @ centered.diagonal()
        if variance > 1e-12 * np.abs(kernel.diagonal()).max():
            normalized[name] = centered / variance
    return normalized


def build_curve_kernels(
    values: Floats, positions: Floats, is_repeated: Mask, row_fractions: Floats
) -> Kernels:
    """Return the kernels of a curve, from its knots' `values` and `positions` in [0, 1].

    They are a straight line, the same with its tails clipped, a smooth function, a random walk,
    which follows steps, and an independent effect at each knot that many rows share exactly.
    """
    line = (values - values[len(values) // 2]) / np.ptp(values)
    cumulative = row_fractions.cumsum() / row_fractions.sum()
    clipped = line.clip(*line[cumulative.searchsorted([TAIL_FRACTION, 1 - TAIL_FRACTION])])
    distances = np.abs(positions - positions[:, None]) / _SMOOTH_LENGTH_SCALE
    kernels = {
        "line": np.outer(line, line),
        "clipped line": np.outer(clipped, clipped),
        "smooth": (1 + distances) * np.exp(-distances),
        "rough": np.minimum.outer(positions, positions),
        "spike": np.diag(is_repeated.astype(float)),
    }
    return normalize_kernels(kernels, row_fractions)


def build_spline_kernels(values: Floats, row_fractions: Floats) -> Kernels:
    """Return a line, and the kernel whose penalty is the integral of the squared curvature.

    The first and the last of the knots' `values` are beyond the data, where the curve is straight.
    """
    spacing = np.diff(values) / (values[-2] - values[1])
    positions = np.append(0, spacing.cumsum())
    # The slope changes at each knot between the data's ends, in proportion to the nearby spacing.
    hinges = (positions[:, None] - positions[2:-2]).clip(0)
    hinges *= np.sqrt(spacing[1:-2] + spacing[2:-1])
    root = np.sqrt(row_fractions)
    lines = np.column_stack([np.ones(len(values)), positions])
    hinges -= lines @ np.linalg.lstsq(lines * root[:, None], hinges * root[:, None], None)[0]
    kernels = {"line": np.outer(positions, positions), "spline": hinges @ hinges.T}
    return normalize_kernels(kernels, row_fractions)


def build_level_kernels(row_fractions: Floats) -> Kernels:
    return normalize_kernels({"level": np.eye(len(row_fractions))}, row_fractions)


def build_pair_kernels(first: Kernels, second: Kernels) -> Kernels:
    """Return the products of like kernels of two axes, or of the roughest that an axis has."""
    kernels: Kernels = {}
    for name in ("smooth", "rough", "spike"):
        left, right = (
            next(axis[key] for key in (name, "level", "rough") if key in axis)
            for axis in (first, second)
        )
        product = np.kron(left, right)
        if not any(np.allclose(product[0], other[0]) for other in kernels.values()):
            kernels[f"{name} pair"] = np.asarray(product, float)
    return kernels


def build_monotone_prior(
    values: Floats, positions: Floats, row_fractions: Floats, sign: float
) -> Prior:
    """Return a line plus a random walk, with factors whose nonnegative sums are monotone."""
    steps = np.tri(len(values), len(values) - 1, -1) * np.sqrt(np.diff(positions))
    fractions, factors = row_fractions / row_fractions.sum(), {}
    for name, factor in {"line": (values - values[0])[:, None], "rough": steps}.items():
        centered = factor - fractions @ factor
        factors[name] = sign * centered / np.sqrt(fractions @ np.square(centered).sum(axis=1))
    prior = Prior.from_kernels({name: factor @ factor.T for name, factor in factors.items()})
    prior.monotone_factors = tuple(factors.values())
    return prior
