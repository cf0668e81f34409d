"""Validation loss as a function of alpha, by k-fold cross-validation."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from lineal._utils.parallel import parallel_map
from lineal._utils.types import Floats
from lineal.exceptions import UndefinedMetricWarning
from lineal.model_selection.scorers import Scorer
from lineal.model_selection.splitters import Fold
from lineal.objective import Problem
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.path_solver import PathSolver

FoldScore = tuple[float, float]  # the weight sum and the loss of some validation rows


class LossEstimate(NamedTuple):
    loss: float
    std_err: float


def average_folds(scores: list[FoldScore]) -> LossEstimate:
    """Return the weighted mean loss and its standard error, ignoring folds whose loss is NaN."""
    defined = [(weight, loss) for weight, loss in scores if not math.isnan(loss)]
    if not defined or any(math.isinf(loss) for _, loss in defined):
        return LossEstimate(math.inf, 0.0)
    weights, losses = np.array(defined).T
    weights = weights / weights.sum()
    mean = weights @ losses
    return LossEstimate(mean, np.sqrt(weights @ (losses - mean) ** 2 / max(len(losses) - 1, 1)))


def make_fold_solvers(spec: FitSpec, folds: list[Fold], is_penalized: bool) -> list[PathSolver]:
    """Return a solver for each fold. Its validation rows get weight 0, so X is not copied."""
    specs = (spec.reweight_rows(fold.compute_train_weights) for fold in folds)
    return [PathSolver(fold_spec, is_penalized, many_alphas=is_penalized) for fold_spec in specs]


class KFoldCV:
    """Fits each fold at each alpha, and applies a scorer to its validation rows."""

    def __init__(self, spec: FitSpec, folds: list[Fold], scorer: Scorer) -> None:
        self._spec, self._folds, self._scorer = spec, folds, scorer
        self.solvers = make_fold_solvers(spec, folds, is_penalized=True)

    def _score_fold(self, index: int, theta: Floats) -> list[FoldScore]:
        """Score a fold. A single fold is scored in five subsets, to give a standard error."""
        problem = self._spec.problem
        rows = self._folds[index].get_split(problem).validation
        raw_prediction = self.solvers[index].spec.problem.predict_raw(theta)[rows]
        weight = problem.design.row_weights[rows]
        n_subsets = 1 if len(self._folds) > 1 else min(5, len(rows))
        return [
            (weight[subset].sum(), self._scorer(problem, rows[subset], raw_prediction[subset]))
            for subset in (slice(start, None, n_subsets) for start in range(n_subsets))
        ]

    def estimate_loss(self, alpha: float, subset_size: int | None = None) -> LossEstimate:
        if not self._folds:
            return LossEstimate(0.0, 0.0)
        results = parallel_map(
            lambda solver: solver.solve(alpha, subset_size), self.solvers, self._spec.serial_work
        )
        scores = []
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            for index, result in enumerate(results):
                scores += self._score_fold(index, result.theta)
        return average_folds(scores)


class PartitionedKFoldCV(KFoldCV):
    """Each validation set is a `Problem`, so that nearby fits share one pass over its rows."""

    def __init__(self, spec: FitSpec, folds: list[Fold], scorer: Scorer) -> None:
        super().__init__(spec, folds, scorer)
        self._validation_problems = [
            spec.problem.reweight_in_coordinates(
                fold.compute_validation_weights, solver.problem.design
            )
            for fold, solver in zip(folds, self.solvers, strict=True)
        ]
        self._std_err: float | None = None

    def _score_fold(self, index: int, theta: Floats) -> list[FoldScore]:
        problem = self._validation_problems[index]
        weight_sum, loss = problem.design.weight_sum, problem.evaluate(theta).loss
        if len(self._folds) > 1:
            return [(weight_sum, loss)]

        def sum_squared_deviations(partition: Problem) -> float:
            losses = partition.loss.value(partition.y, partition.predict_raw(theta)).sum(axis=1)
            return float(np.sum(np.square(partition.design.row_weights * (losses - loss))))

        if self._std_err is None:  # with this many rows, it barely depends on alpha
            sum_of_squares = problem.sum_over_partitions(sum_squared_deviations)
            self._std_err = np.sqrt(sum_of_squares) / weight_sum
        return [(weight_sum, loss - self._std_err), (weight_sum, loss + self._std_err)]
