"""Inference for a cumulative link, whose cut points are estimated with the coefficients."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lineal._utils.types import Floats
from lineal.inference.recession_cone import SeparationCheckInconclusive
from lineal.inference.sandwich import GroupGradients, compute_cluster_meat, list_clusterings
from lineal.losses import Logistic, Loss
from lineal.matrix import Design
from lineal.model.fit_info import LikelihoodStatistics
from lineal.objective import PenaltyArrays, Problem
from lineal.objective.cut_points import (
    compute_row_derivatives,
    get_cut_points,
    scatter_to_cut_points,
    sum_cut_point_derivatives,
)
from lineal.objective.factorizations import Cholesky
from lineal.solvers.outer.cut_points import initialize_cut_points, refine_cut_points
from lineal.solvers.result import SolverResult, StoppingCriteria
from lineal.solvers.smooth.newton import solve_newton

# A class whose width diverges is at least this wide, in log odds, when the solver stops.
_MIN_DIVERGING_WIDTH = 12.0


def add_cut_point_statistics(
    statistics: LikelihoodStatistics, problem: Problem, theta: Floats
) -> LikelihoodStatistics:
    """Extend `statistics`, which treat the cut points as known, to the joint covariance."""
    scale, rank = problem.design.scale, statistics.rank
    factor = statistics.inverse_factor[0] / np.where(scale > 0, scale, 1.0)[:, None]
    meat_names = [name for name in statistics.meats if name.startswith("HC0")]

    def sum_partition(
        partition: Problem,
    ) -> tuple[Floats, dict[str, Floats], dict[int, GroupGradients]]:
        design, score = partition.design, partition.predict_raw(theta)
        rows = compute_row_derivatives(partition, score)
        mixed = -design.multiply_transposed(
            scatter_to_cut_points(partition, rows.logistic_curvature)
        )
        # Shifting both cut points equals shifting the score the other way.
        score_gradients = -rows.gradient.sum(axis=1, keepdims=True)
        gradients, meat_rows = scatter_to_cut_points(partition, rows.gradient), {}
        for name in meat_names:
            counts = partition.metadata.sample_weight if name != "HC0" else None
            scaled = gradients if counts is None else gradients / counts[:, None]
            cross = design.multiply_transposed(scaled * score_gradients) @ factor
            meat_rows[name] = np.hstack([cross, scaled.T @ gradients])
        metadata, clusterings = partition.metadata, {}
        for index, groups in enumerate(list_clusterings(metadata.groups, metadata.second_groups)):
            by_group = GroupGradients.from_rows(design, score_gradients, groups)
            sums = np.zeros((len(by_group.labels), gradients.shape[1]))
            np.add.at(sums, np.searchsorted(by_group.labels, groups), gradients)
            clusterings[index] = replace(by_group, sums=np.hstack([by_group.sums @ factor, sums]))
        return mixed, meat_rows, clusterings

    joint_factor, meats = np.eye(rank), statistics.meats
    if len(get_cut_points(problem)) > 1:
        mixed, meat_rows, by_group = problem.sum_over_partitions(sum_partition)
        mixed, hessian = mixed @ factor, sum_cut_point_derivatives(problem, theta).hessian
        information = np.block([[np.eye(rank), mixed.T], [mixed, hessian]])
        joint_factor = Cholesky(information).compute_inverse_factor()
        meats = {
            name: np.vstack([np.hstack([meats[name], rows[:, :rank].T]), rows])
            for name, rows in meat_rows.items()
        }
        if by_group:
            meats["cluster"] = compute_cluster_meat([x.sums for x in by_group.values()])
    return replace(
        statistics,
        null_loss=_fit_null_loss(problem),
        inverse_factor=statistics.inverse_factor @ joint_factor[:rank],
        cut_point_factor=np.vstack([np.zeros(len(joint_factor)), joint_factor[rank:]]),
        meats={name: joint_factor.T @ meat @ joint_factor for name, meat in meats.items()},
    )


def _fit_null_loss(problem: Problem) -> float:
    """Return the mean loss of the best model that has only cut points and the offset."""
    null = problem.drop_all_features().with_penalty(PenaltyArrays.from_ridge(np.zeros(2)))
    null, stopping = initialize_cut_points(null), StoppingCriteria(to_machine_precision=True)
    if not problem.has_offset:
        return null.null_model.loss

    def refit(loss: Loss) -> tuple[Problem, SolverResult]:
        trial = null.copy_with(loss=loss)
        return trial, solve_newton(trial, trial.evaluate(trial.null_model.theta), stopping)

    return refine_cut_points(*refit(null.loss), stopping, refit).objective


def stack_binary_problems(problem: Problem) -> Problem | None:
    """Return a logistic problem that is separated exactly if `problem` is, with free cut points.

    Each row appears once for each cut point of its class, and each free cut point is a further
    feature. Return None if no class is wide enough for its cut points to be diverging.
    """
    cut_points, design = get_cut_points(problem), problem.design
    if np.diff(cut_points).max(initial=0) < _MIN_DIVERGING_WIDTH:
        return None
    if problem.is_partitioned:
        raise SeparationCheckInconclusive
    ranks = problem.y[:, 0].astype(np.intp)
    above, below = np.flatnonzero(ranks > 0), np.flatnonzero(ranks < len(cut_points))
    rows, cut_indices = np.r_[above, below], np.r_[ranks[above] - 1, ranks[below]]
    indicators = sparse.eye_array(len(cut_points), format="csr")[cut_indices][:, 1:]
    features = sparse.csr_array(design.copy_rows(rows)[:, 1:])
    stacked = Design.from_matrix(sparse.hstack([features, indicators], format="csr"), None, True)
    columns = np.r_[np.arange(design.n_columns), np.zeros(len(cut_points) - 1, np.intp)]
    y = np.repeat([1.0, -1.0], [len(above), len(below)])[:, None]
    return Problem.from_arrays(stacked, Logistic(), y, problem.penalty.take_columns(columns))
