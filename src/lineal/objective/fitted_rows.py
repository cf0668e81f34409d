"""Statistics of the rows at a fit, from which a loss estimates its auxiliary parameter."""

from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats
from lineal.losses.base import RowFunction
from lineal.objective.objective import Problem
from lineal.objective.weighted_quantile import WeightedValues


@dataclass(frozen=True)
class FittedRows:
    """The `losses.base.RowStatistics` of `problem` at `theta`, pooled over its outputs."""

    problem: Problem
    theta: Floats

    def compute_mean(self, function: RowFunction) -> float:
        theta = self.theta  # a closure over self would send the whole problem to each worker

        def sum_values(partition: Problem) -> float:
            values = function(partition.y, partition.predict_raw(theta))
            return float(partition.design.row_weights @ values.mean(axis=1))

        return float(self.problem.sum_over_partitions(sum_values)) / self.problem.design.weight_sum

    def compute_median(self, function: RowFunction, skip_zeros: bool = False) -> float:
        """Return the weighted median; with `skip_zeros`, the unweighted one of positive values."""
        theta = self.theta

        def compute_values(partition: Problem) -> WeightedValues:
            values = function(partition.y, partition.predict_raw(theta)).ravel()
            if skip_zeros:
                return values, np.where(values > 0, 1.0, 1e-300)
            weight = partition.design.weight
            return values, None if weight is None else np.repeat(weight, partition.n_outputs)

        return self.problem.compute_quantile(compute_values, 0.5)
