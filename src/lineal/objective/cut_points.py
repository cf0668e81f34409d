"""Sums over the rows for the cut points of a loss with a cumulative link.

The first cut point stays at 0, since the intercept stands for it. Derivatives are in the others.
"""

from typing import NamedTuple, cast

import numpy as np

from lineal._utils.types import Floats
from lineal.losses import Ordinal
from lineal.losses.ordinal import CutPointDerivatives
from lineal.objective.objective import Problem


def get_cut_points(problem: Problem) -> Floats:
    cut_points = problem.loss.link_function.cut_points
    assert cut_points is not None
    return cut_points


def replace_cut_points(problem: Problem, cut_points: Floats) -> Problem:
    return problem.copy_with(loss=cast(Ordinal, problem.loss).with_cut_points(cut_points))


def compute_row_derivatives(partition: Problem, score: Floats) -> CutPointDerivatives:
    """Return each row's part of the derivatives of the mean loss."""
    rows = cast(Ordinal, partition.loss).compute_cut_point_derivatives(partition.y, score)
    fraction = partition.design.row_weights / partition.design.weight_sum
    return CutPointDerivatives(
        rows.gradient * fraction[:, None],
        rows.logistic_curvature * fraction[:, None],
        rows.width_curvature * fraction,
    )


def scatter_to_cut_points(partition: Problem, pairs: Floats) -> Floats:
    """Convert values for each row's two cut points to a column for each free cut point."""
    ranks = partition.y.astype(np.intp)
    columns = np.zeros((len(ranks), len(get_cut_points(partition)) + 2))
    np.put_along_axis(columns, ranks + np.arange(2), pairs, axis=1)
    return np.ascontiguousarray(columns[:, 2:-1])


class CutPointSums(NamedTuple):
    gradient: Floats
    hessian: Floats
    intercept_hessian: Floats  # the mixed derivative in each cut point and the intercept
    score_curvature: float  # the second derivative in the intercept


def sum_cut_point_derivatives(problem: Problem, theta: Floats) -> CutPointSums:
    class_count = len(get_cut_points(problem)) + 1

    def sum_by_class(partition: Problem) -> Floats:
        rows = compute_row_derivatives(partition, partition.predict_raw(theta))
        ranks = partition.y[:, 0].astype(np.intp)
        columns = *rows.gradient.T, *rows.logistic_curvature.T, rows.width_curvature
        return np.array([np.bincount(ranks, column, class_count) for column in columns])

    lower, upper, lower_curvature, upper_curvature, width = problem.sum_over_partitions(
        sum_by_class
    )
    curvature = lower_curvature[1:] + upper_curvature[:-1]
    hessian = np.diag(curvature + width[1:] + width[:-1])
    hessian -= np.diag(width[1:-1], 1) + np.diag(width[1:-1], -1)
    gradient = lower[1:] + upper[:-1]
    return CutPointSums(gradient[1:], hessian[1:, 1:], -curvature[1:], float(curvature.sum()))
