"""The proportional odds model, and the derivatives that estimate its cut points."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats, Indices
from lineal.exceptions import ParameterError, format_names, format_parameter, warn_data
from lineal.links import CumulativeLogit, Link, Logit
from lineal.losses.base import Loss
from lineal.losses.formula import (
    CompiledLoss,
    Constants,
    Operand,
    ValueGradientHessian,
    exp,
    log1p,
    where,
)

_OUTER_CUT_POINT = 1e300  # replaces infinity, so that a product with 0 is not NaN


class CutPointDerivatives(NamedTuple):
    """Each row's derivatives in the cut points below and above its class: (n_rows, 2) arrays."""

    gradient: Floats
    logistic_curvature: Floats  # minus the mixed derivative in the cut point and the score
    width_curvature: Floats  # (n_rows,): minus the mixed derivative in the two cut points


@dataclass(frozen=True)
class Ordinal(CompiledLoss):
    """The proportional odds model for ordered classes: P(y ≤ k) = σ(c_k - z).

    The cut points c are estimated with the coefficients, and are never penalized. The fitted
    classifier has them as `cut_points_`. The loss takes y as the rank of the class, from 0.

    Parameters
    ----------
    order : sequence of labels or None, default=None
        The classes from lowest to highest. None is the order of y's categorical type, or else
        the sorted order.

    Examples
    --------
    >>> import lineal
    >>> loss = lineal.losses.Ordinal(order=["low", "medium", "high"])
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["low", "medium", "low", "high", "medium", "high"]
    >>> lineal.LinearClassifier(loss, alpha=0).fit(X, y).predict([[0], [5]]).tolist()
    ['low', 'high']
    """

    order: Sequence[Hashable] | None = None
    cut_points: tuple[float, ...] | None = field(default=None, init=False, repr=False)
    name = "ordinal"
    link = "cumulative_logit"
    max_curvature = 0.5
    is_likelihood = True
    has_canonical_link = True  # standard errors use the observed information
    has_constants_by_class = True
    auxiliary_parameter = "cut_points"

    def __post_init__(self) -> None:
        if self.order is None:
            return
        labels = np.asarray(self.order, dtype=object)
        if labels.ndim != 1 or len(set(labels)) < len(labels):
            message = f"The ordinal loss's order must list each class once, but is {self.order!r}."
            raise ParameterError(message, "order", self.order)
        object.__setattr__(self, "order", tuple(labels))

    @staticmethod
    def compute_pointwise(y: Operand, z: Operand, constants: Constants) -> ValueGradientHessian:
        # σ(upper - z) - σ(lower - z) = σ(upper - z) σ(z - lower) (1 - exp(lower - upper))
        below, above = constants[0] - z, z - constants[1]
        below_odds, above_odds = exp(-abs(below)), exp(-abs(above))
        below_max, above_max = 1 / (1 + below_odds), 1 / (1 + above_odds)
        value = log1p(below_odds + above_odds + below_odds * above_odds) + constants[2]
        return (
            value + where(below > 0, below, 0.0) + where(above > 0, above, 0.0),
            where(above > 0, 1.0, above_odds) * above_max
            - where(below > 0, 1.0, below_odds) * below_max,
            below_odds * below_max * below_max + above_odds * above_max * above_max,
        )

    def _get_class_bounds(self) -> Floats:
        """Return the lower and upper cut point of each class."""
        if self.cut_points is None:
            raise ParameterError("This ordinal loss has no cut points. Fit a classifier.", "loss")
        edges = np.array([-_OUTER_CUT_POINT, *self.cut_points, _OUTER_CUT_POINT])
        return np.column_stack([edges[:-1], edges[1:]])

    @property
    def constants(self) -> Constants:
        bounds = self._get_class_bounds()
        width_terms = -np.log(-np.expm1(-np.diff(bounds)))
        return tuple(np.hstack([bounds, width_terms, np.zeros_like(width_terms)]).ravel())

    @property
    def link_function(self) -> Link:
        return CumulativeLogit(None if self.cut_points is None else np.array(self.cut_points))

    def with_cut_points(self, cut_points: Floats) -> Loss:
        loss = replace(self)
        object.__setattr__(loss, "cut_points", tuple(cut_points.tolist()))
        return loss

    def with_category_order(self, levels: Sequence[Hashable] | None) -> Loss:
        return self if levels is None or self.order is not None else replace(self, order=levels)

    def rank_classes(self, classes: Array) -> Indices:
        labels = classes.tolist()
        if self.order is None:
            if isinstance(labels[0], str) and len(labels) > 2:
                example = format_parameter("loss", "ordinal(order=['low', 'medium', 'high'])")
                warn_data(
                    f"The classes are ordered alphabetically: {format_names(labels)}. For another "
                    f"order, list them as in {example}."
                )
            return np.arange(len(labels))
        position = {label: index for index, label in enumerate(self.order)}
        if unlisted := [label for label in labels if label not in position]:
            message = f"y holds {format_names(unlisted)}, which the ordinal loss's order omits."
            raise ParameterError(f"{message} List every class.", "order", self.order)
        return np.argsort(np.argsort([position[label] for label in labels]))

    def get_separation_signs(self, y: Floats) -> Floats:
        return np.asarray(1.0 * (y == len(self.cut_points or ())) - (y == 0))

    def compute_cut_point_derivatives(self, y: Floats, score: Floats) -> CutPointDerivatives:
        bounds, ranks = self._get_class_bounds(), y[:, 0].astype(np.intp)
        with np.errstate(over="ignore"):
            width_slope = (1 / np.expm1(np.diff(bounds))).take(ranks, axis=0)
        signs = np.array([1.0, -1.0])
        beyond = Logit().inverse((bounds.take(ranks, axis=0) - score) * signs)
        width_curvature = (width_slope * (1 + width_slope))[:, 0]
        return CutPointDerivatives(
            (beyond + width_slope) * signs, beyond * (1 - beyond), width_curvature
        )
