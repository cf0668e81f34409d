"""A problem whose rows are partitioned. Each sum over the rows is a sum over the partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lineal._utils.parallel import limit_threads
from lineal._utils.types import Floats, Indices
from lineal.losses import Loss
from lineal.matrix import Design
from lineal.matrix.partitioned import EncodedPartition, EncodedPartitions, PartitionedDesign
from lineal.matrix.storage import make_storage
from lineal.objective.factorizations import Cholesky
from lineal.objective.iterate import Iterate
from lineal.objective.objective import Merge, Problem, ResultT
from lineal.objective.penalty_arrays import PenaltyArrays
from lineal.objective.targets import TargetSummary
from lineal.objective.weighted_quantile import (
    WeightedValues,
    compress_to_sketch,
    compute_weighted_quantile,
)
from lineal.partitions import Partitions, add_nested

# Up to this cost, each pass also returns the Hessian, which spends arithmetic to save a round trip.
# The logistic fit of benchmarks/cluster.py is below it.
CHEAP_HESSIAN_MAX_PASSES = 40


@dataclass(frozen=True, eq=False)
class PartitionedProblem(Problem):
    """A problem that holds a summary of its targets, and evaluates by passes over partitions."""

    design: PartitionedDesign
    targets: TargetSummary
    output_indices: list[int] | None = None  # the columns of the partitions' y in use, if not all

    is_partitioned = True

    @staticmethod
    def from_summary(
        design: PartitionedDesign,
        loss: Loss,
        summary: TargetSummary,
        penalty: PenaltyArrays,
        n_outputs: int,
    ) -> PartitionedProblem:
        return PartitionedProblem(design, loss, summary, penalty, n_outputs)

    @property
    def partitions(self) -> Partitions[Problem]:
        build_design, outputs = self.design.make_partition_builder(), self.output_indices
        loss, n_outputs, has_offset = self.loss, self.n_outputs, self.has_offset
        penalty = self.penalty.take_columns(np.arange(0))  # only the driver applies the penalty

        def build_problem(rows: EncodedPartition) -> Problem:
            offset = rows.offset if has_offset else None
            problem = Problem.from_arrays(
                build_design(rows), loss, rows.y, penalty, n_outputs, offset, rows.metadata
            )
            return problem if outputs is None else problem.take_outputs(outputs)

        return self.design.partitions.map(build_problem)

    def sum_over_partitions(
        self, function: Callable[[Problem], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        n_jobs = 1 if self.design.partitions.is_remote else None  # a cluster has a task per core

        def run_with_thread_limit(partition: Problem) -> ResultT:
            with limit_threads(n_jobs):
                return function(partition)

        return self.partitions.reduce(run_with_thread_limit, merge)

    def sum_over_partitions_at(
        self, iterate: Iterate, function: Callable[[Problem, Iterate], ResultT]
    ) -> ResultT:
        self.design.record_pass()
        theta = iterate.theta
        return self.sum_over_partitions(lambda problem: function(problem, problem.evaluate(theta)))

    def compute_quantile(
        self, get_values: Callable[[Problem], WeightedValues], level: float
    ) -> float:
        sketch = self.sum_over_partitions(
            lambda partition: compress_to_sketch(get_values(partition)), compress_to_sketch
        )
        return compute_weighted_quantile(*sketch, level)

    def _with_design(self, design: PartitionedDesign) -> Problem:
        """Return the problem on a `design` that was derived from `self.partitions`."""
        targets = self.targets._replace(loss_weight=None)
        return self.copy_with(design=design, targets=targets, output_indices=None)

    def _reweight_partitions(self, get_weight: Callable[[Problem], Floats]) -> EncodedPartitions:
        return self.partitions.map(lambda rows: _encode(rows)._replace(weight=get_weight(rows)))

    def map_partitions(self, function: Callable[[Problem], Problem]) -> Problem:
        partitions = self.partitions.map(lambda partition: _encode(function(partition))).persist()
        return self._with_design(self.design.with_partitions(partitions))

    def reweight(self, get_weight: Callable[[Problem], Floats]) -> Problem:
        return self._with_design(self.design.restandardize(self._reweight_partitions(get_weight)))

    def reweight_in_coordinates(
        self, get_weight: Callable[[Problem], Floats], reference: Design
    ) -> Problem:
        assert isinstance(reference, PartitionedDesign)
        return self._with_design(reference.with_partitions(self._reweight_partitions(get_weight)))

    def project_features(self, projection: Floats) -> Problem:
        def project(partition: Problem) -> EncodedPartition:
            X = partition.design.multiply(projection.T.copy())
            return _encode(partition)._replace(storage=make_storage(X, partition.design.weight))

        old, partitions = self.design, self.partitions.map(project).persist()
        design = PartitionedDesign.from_partitions(partitions, old.has_intercept, old.read_counter)
        return self._with_design(design)

    def take_outputs(self, outputs: list[int]) -> Problem:
        current = self.output_indices
        indices = outputs if current is None else [current[k] for k in outputs]
        return super().take_outputs(outputs).copy_with(output_indices=indices)

    def _aggregate_targets(self) -> Problem | None:
        """Use the summary where it is exact, which saves a round trip."""
        y, weight = self.targets.y, self.targets.loss_weight
        is_exact = self.targets.class_indices is not None or self.loss.is_quadratic
        if weight is None or self.has_offset or not is_exact:
            return None
        design = self.design.make_intercept_design(len(weight), weight)
        return Problem.from_arrays(design, self.loss, y, self.penalty, self.n_outputs)

    def fit_intercept_only(self) -> Floats:
        problem = self._aggregate_targets()
        return super().fit_intercept_only() if problem is None else problem.fit_intercept_only()

    def evaluate_on_rows(self, theta: Floats) -> Iterate:
        design, is_quadratic = self.design, self.loss.is_quadratic
        if is_quadratic and design.augmented_r_factor is not None:  # it determines least squares
            R, y = np.hsplit(design.augmented_r_factor, [design.n_columns])
            residuals = R @ theta.T - y[:, self.output_indices or slice(None)]
            hessian_sum = np.full((1, self.n_outputs), design.weight_sum)
            return Iterate(theta, float(np.sum(residuals**2)) / 2, residuals.T @ R, hessian_sum)
        if self._last_iterate and np.array_equal(self._last_iterate[0].theta, theta):
            return self._last_iterate[0]
        if is_quadratic:
            with_hessian = self.hessian_cost_in_passes < np.inf and design.cached_covariance is None
        else:
            is_one_block = self.n_outputs == 1 or self.is_multinomial
            with_hessian = is_one_block and self.hessian_cost_in_passes < CHEAP_HESSIAN_MAX_PASSES

        def evaluate_partition(partition: Problem) -> tuple[float, Floats, Floats, Floats | None]:
            local = partition.evaluate(theta)
            with np.errstate(all="ignore"):
                hessian = partition.compute_hessian(local) if with_hessian else None
            return local.loss, local.gradient, local.hessian_sum[None], hessian

        design.record_pass()
        iterate = Iterate(theta, *self.sum_over_partitions(evaluate_partition))
        if is_quadratic and with_hessian:
            design.cached_covariance = iterate.hessian
        self._last_iterate[:] = [iterate]
        return iterate

    def compute_hessian_block(self, iterate: Iterate, columns: Indices) -> Floats:
        if iterate.hessian is None or len(iterate.hessian) < self.n_parameters:
            return super().compute_hessian_block(iterate, columns)
        indices = (np.arange(self.n_outputs)[:, None] * self.design.n_columns + columns).ravel()
        return np.asarray(iterate.hessian[indices[:, None], indices])

    def is_hessian_retained(self, before: Iterate, after: Iterate) -> bool:
        """Test each direction of the Hessian, since the rows' own Hessians are not available."""
        difference = 2 * self.compute_hessian(after) - self.compute_hessian(before)
        return not Cholesky(self.regularize_hessian(difference)).damping


def _encode(problem: Problem) -> EncodedPartition:
    design = problem.design
    return EncodedPartition(
        design.storage, design.weight, problem.y, problem.offset, problem.metadata
    )
