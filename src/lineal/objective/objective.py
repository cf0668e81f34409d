"""The objective: the weighted mean of a loss over the rows, plus a penalty."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from lineal._utils.types import Array, Floats, Indices
from lineal.exceptions import InMemoryRequiredError
from lineal.losses import Loss
from lineal.losses.compile import get_kernel_address
from lineal.matrix.design import IN_MEMORY_REQUIRED_MESSAGE, Design
from lineal.matrix.double_double import combine_exact_gradient, sum_exact_residuals
from lineal.matrix.partitioned import RowMetadata
from lineal.matrix.standardization import EPS as EPS
from lineal.objective import hessian as hessians
from lineal.objective.iterate import Iterate
from lineal.objective.penalty_arrays import PenaltyArrays
from lineal.objective.targets import Targets, TargetSummary
from lineal.objective.weighted_quantile import WeightedValues, compute_weighted_quantile
from lineal.partitions import InMemory, Partitions, add_nested

ResultT = TypeVar("ResultT")
Merge = Callable[[ResultT, ResultT], ResultT]

# The largest dense Hessian, of 288 MB. The softmax_images and logistic_sparse workloads of
# benchmarks/solvers.py are above it, and so use Hessian-free solvers.
MAX_HESSIAN_PARAMETERS = 6000
# The fixed cost of a pass, in multiply-adds. It makes a Hessian count as cheap in small problems,
# such as the "small" variant of benchmarks/solvers.py.
_PASS_OVERHEAD = 2e6
# From this size, a pass that only counts the classes is cheaper than evaluating the loss on every
# row for the null model. The logistic workload of benchmarks/solvers.py is above it.
_AGGREGATE_MIN_ROWS = 10_000


def is_hessian_retained(before: Floats, after: Floats) -> bool:
    """Return whether every row kept half of its Hessian, so that a quadratic model still holds."""
    return bool(np.all(before <= 2 * after + 1e-300))


@dataclass(frozen=True)
class NullModel:
    """The approximate intercept-only fit, which sets the scales of a problem."""

    theta: Floats
    loss: float
    mean_hessian: float


@dataclass(frozen=True, eq=False)
class Problem:
    """A design, a loss, its targets and a penalty.

    Code that sums over `partitions` works on any data. `y`, `offset` and `metadata`, and methods
    that take or return a value per row, raise InMemoryRequiredError if `is_partitioned`.
    """

    design: Design
    loss: Loss
    targets: Targets | TargetSummary
    penalty: PenaltyArrays
    n_outputs: int = 1
    use_quadratic_approximation: bool = False  # whether `evaluate` may extrapolate
    # Caches of at most one item, shared by copies that differ only in the penalty.
    _null_model: list[NullModel] = field(default_factory=list)
    _last_iterate: list[Iterate] = field(default_factory=list)

    is_partitioned: ClassVar[bool] = False

    @staticmethod
    def from_arrays(
        design: Design,
        loss: Loss,
        y: Floats,
        penalty: PenaltyArrays,
        n_outputs: int = 1,
        offset: Floats | None = None,
        metadata: RowMetadata | None = None,
    ) -> Problem:
        targets = Targets(y, offset, metadata or RowMetadata())
        return Problem(design, loss, targets, penalty, n_outputs)

    @property
    def is_multinomial(self) -> bool:
        return self.loss.is_multinomial

    @property
    def n_parameters(self) -> int:
        return self.n_outputs * self.design.n_columns

    @property
    def hessian_cost_in_passes(self) -> float:
        """The cost of one exact Hessian, in passes over X."""
        design, k = self.design, self.n_outputs if self.is_multinomial else 1
        if k * design.n_columns > MAX_HESSIAN_PARAMETERS:
            return np.inf
        return design.estimate_gram_cost(k) / (design.pass_cost * (1 + k / 6) + _PASS_OVERHEAD)

    # The targets.

    @property
    def has_offset(self) -> bool:
        return self.targets.has_offset

    @property
    def has_all_zero_target(self) -> bool:
        return not self.targets.y.any(axis=0).all()

    @property
    def sample_weight_sum(self) -> float:
        """The number of rows, if the user's weights are frequency weights."""
        weight = self.targets.sample_weight
        return float(self.design.n_rows if weight is None else weight.sum())

    def sum_class_weights(self, n_classes: int) -> Array:
        """Return the sum of the user's weights in each class."""
        assert self.targets.class_indices is not None
        return np.bincount(self.targets.class_indices, self.targets.sample_weight, n_classes)

    @property
    def _row_targets(self) -> Targets:
        if not isinstance(self.targets, Targets):
            raise InMemoryRequiredError(IN_MEMORY_REQUIRED_MESSAGE)
        return self.targets

    @property
    def y(self) -> Floats:
        return self._row_targets.y

    @property
    def offset(self) -> Floats | None:
        return self._row_targets.offset

    @property
    def metadata(self) -> RowMetadata:
        return self._row_targets.metadata

    @property
    def y_minus_offset(self) -> Floats:
        return self.y if self.offset is None else self.y - self.offset

    # Sums over the partitions. A function may be sent to a worker, so it must not capture `self`.

    @property
    def partitions(self) -> Partitions[Problem]:
        """In-memory problems whose means over their rows add up to this one's."""
        return InMemory(self)

    def sum_over_partitions(
        self, function: Callable[[Problem], ResultT], merge: Merge[ResultT] = add_nested
    ) -> ResultT:
        return function(self)

    def sum_over_partitions_at(
        self, iterate: Iterate, function: Callable[[Problem, Iterate], ResultT]
    ) -> ResultT:
        """Sum a `function` that also needs its partition's `sample_hessians` at `iterate`."""
        return function(self, iterate)

    def compute_quantile(
        self, get_values: Callable[[Problem], WeightedValues], level: float
    ) -> float:
        return compute_weighted_quantile(*get_values(self), level)

    # Derived problems.

    def with_penalty(self, penalty: PenaltyArrays) -> Self:
        return replace(self, penalty=penalty)

    def copy_with(self, **changes: object) -> Self:
        """Return a copy with other fields, and with empty caches."""
        return replace(self, _null_model=[], _last_iterate=[], **changes)  # type: ignore[arg-type]

    def with_offset(self, offset: Floats | None) -> Problem:
        if offset is None and isinstance(self.targets, TargetSummary):
            return self.copy_with(targets=self.targets._replace(has_offset=False))
        return self.copy_with(targets=self._row_targets._replace(offset=offset))

    def with_surrogate_loss(self, loss: Loss, offset: Floats) -> Problem:
        """Return a copy with another loss and offset that shares this problem's null model."""
        return replace(self, loss=loss, targets=self._row_targets._replace(offset=offset))

    def with_metadata(self, metadata: RowMetadata) -> Problem:
        return self.copy_with(targets=self._row_targets._replace(metadata=metadata))

    def map_partitions(self, function: Callable[[Problem], Problem]) -> Problem:
        """Replace each partition by `function` of it, such as a sample of its rows."""
        return function(self)

    def reweight(self, get_weight: Callable[[Problem], Floats]) -> Problem:
        """Give each partition's rows new weights, and standardize again."""
        return self.copy_with(design=self.design.reweight(get_weight(self)))

    def reweight_in_coordinates(
        self, get_weight: Callable[[Problem], Floats], reference: Design
    ) -> Problem:
        """Give each partition's rows new weights, in the coordinates of `reference`."""
        rows = np.flatnonzero(weight := get_weight(self))
        return self.copy_with(design=reference).take_rows(rows, weight[rows])

    def project_features(self, projection: Floats) -> Problem:
        """Return the problem whose features are the design times `projection`."""
        return self.with_features(self.design.multiply(projection.T.copy()))

    def with_features(self, X: Floats) -> Problem:
        old = self.design
        design = Design.from_matrix(X, old.weight, old.has_intercept, old.read_counter)
        return self.copy_with(design=design)

    def drop_all_features(self) -> Problem:
        return self.copy_with(design=self.design.drop_all_features())

    def take_rows(self, rows: Indices, weight: Floats | None) -> Problem:
        offset = None if self.offset is None else self.offset[rows]
        targets = Targets(self.y[rows], offset, RowMetadata())
        return self.copy_with(design=self.design.take_rows(rows, weight), targets=targets)

    def take_columns(self, columns: Indices) -> Problem:
        """Return the problem on a copy of some design columns, of which the first must be 0."""
        design, penalty = self.design.take_columns(columns), self.penalty.take_columns(columns)
        return self.copy_with(design=design, penalty=penalty)

    def take_outputs(self, outputs: list[int]) -> Problem:
        targets, penalty = self.targets.take_outputs(outputs), self.penalty.take_outputs(outputs)
        return self.copy_with(targets=targets, penalty=penalty, n_outputs=len(outputs))

    # The value and the gradient.

    def predict_raw(self, theta: Floats) -> Floats:
        score = self.design.multiply(theta)
        return score if self.offset is None else score + self.offset

    def evaluate(self, theta: Floats) -> Iterate:
        """Return the loss and its derivatives, by a pass over the rows unless it can be avoided."""
        if not self.use_quadratic_approximation:
            return self.evaluate_on_rows(theta)
        for last in self._last_iterate:
            is_quadratic = self.loss.is_quadratic
            hessian = self.design.cached_covariance if is_quadratic else last.hessian
            if hessian is not None and (iterate := last.extrapolate(theta, hessian, is_quadratic)):
                return iterate
        self._last_iterate[:] = [self.evaluate_on_rows(theta)]
        return self._last_iterate[0]

    def evaluate_on_rows(self, theta: Floats) -> Iterate:
        design, loss, y = self.design, self.loss, self.y
        if loss.is_compiled:
            address, constants = get_kernel_address(loss), np.array((*loss.constants, 0, 0, 0, 0.0))
            value, gradient, h = design.evaluate_loss(theta, address, constants, y, self.offset)
            value = max(value, 0.0)  # a deviance can round to below 0
        else:
            score, weight = self.predict_raw(theta), design.row_weights[:, None]
            with np.errstate(all="ignore"):
                value = float(np.sum(weight * loss.value(y, score)))
                gradient = design.multiply_transposed(weight * loss.gradient(y, score))
                h = weight * np.broadcast_to(loss.curvature(y, score), score.shape)
        return Iterate(theta, value / design.weight_sum, gradient / design.weight_sum, h)

    def evaluate_double_double(self, coef: Floats) -> Iterate:
        """Evaluate least squares at `coef`, in the original units, in double-double arithmetic."""

        def sum_residuals(partition: Problem) -> list[list[tuple[float, Floats]]]:
            pairs = zip(partition.y_minus_offset.T, coef, strict=True)
            return [[sum_exact_residuals(partition.design, y, weights) for y, weights in pairs]]

        design, by_partition = self.design, self.sum_over_partitions(sum_residuals, operator.add)
        design.read_counter.entries += design.n_entries * self.n_outputs
        by_output = list(zip(*by_partition, strict=True))
        loss = sum(value for output in by_output for value, _ in output)
        terms = [np.vstack([rows for _, rows in output]) for output in by_output]
        gradient = np.array([combine_exact_gradient(design, rows) for rows in terms])
        return Iterate(design.to_theta(coef), loss, gradient, np.empty((0, 0)))

    def compute_objective(self, iterate: Iterate) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return iterate.loss + self.penalty.evaluate(iterate.theta)

    def compute_smooth_gradient(self, iterate: Iterate) -> Floats:
        """Return the gradient of the loss plus the ridge."""
        return iterate.gradient + self.penalty.ridge * iterate.theta

    def compute_subgradient(self, dual: Floats) -> Floats:
        """Return the subgradient of a nonsmooth loss that the rows' `dual` variables select."""
        design = self.design
        return -design.multiply_transposed(dual * design.row_weights[:, None]) / design.weight_sum

    # The null model.

    def fit_intercept_only(self) -> Floats:
        """Return intercepts that are optimal, or nearly so, when no feature is used."""
        if self.is_multinomial:
            counts = self.sum_over_partitions(_sum_weights_by_class)
            logs: Floats = np.log(np.maximum(counts, 1e-9 * counts.sum()))
            return logs - float(logs.mean())
        if (level := self.loss.intercept_quantile) is not None:
            problems = (self.take_outputs([k]) for k in range(self.n_outputs))
            return np.array([one.compute_quantile(_get_first_target, level) for one in problems])
        mean, offset = np.array(self.sum_over_partitions(_sum_targets)) / self.design.weight_sum
        link = self.loss.link_function
        if link.cut_points is not None:
            mean = np.mean(link.cut_points - self.compute_cumulative_logits(), keepdims=True)
        elif link.is_binary or self.loss.target_domain == "proportion":
            mean = (1 + mean) / 2 if link.is_binary else mean  # labels are -1 or +1
            mean = link.link(np.clip(mean, 5e-13, 1 - 5e-13))
        elif not link.is_identity:
            mean = link.link(np.maximum(mean, 1e-300))
        return np.asarray(mean - offset)

    def compute_cumulative_logits(self) -> Floats:
        """Return the log odds of y ≤ k for each rank k but the last, under a cumulative link."""
        cut_points = self.loss.link_function.cut_points
        count = int(self.targets.y.max() if cut_points is None else len(cut_points)) + 1
        weights = self.sum_over_partitions(partial(_sum_weights_by_class, class_count=count))
        weights = np.maximum(weights, 1e-9 * weights.sum())
        return np.asarray(np.log(weights.cumsum()[:-1] / weights[::-1].cumsum()[-2::-1]))

    def _aggregate_targets(self) -> Problem | None:
        """Return a problem of a few rows and no features with the same null model, if any."""
        is_binary = self.loss.link_function.is_binary and self.n_outputs == 1
        if not is_binary or self.has_offset or self.design.n_rows < _AGGREGATE_MIN_ROWS:
            return None
        total, balance = self.design.weight_sum, float(_sum_targets(self)[0][0])
        weight = np.array([total - balance, total + balance]) / 2
        design = self.design.make_intercept_design(2, weight)
        return Problem.from_arrays(design, self.loss, np.array([[-1.0], [1.0]]), self.penalty)

    @property
    def null_model(self) -> NullModel:
        if not self._null_model:
            theta = np.zeros((self.n_outputs, self.design.n_columns))
            theta[:, 0] = self.fit_intercept_only() * self.design.scale[0]
            problem = self._aggregate_targets() or self.drop_all_features()
            iterate = problem.evaluate_on_rows(theta[:, :2])
            hessian = iterate.sample_hessians.sum() / self.design.weight_sum / self.n_outputs
            hessian = self.loss.estimate_typical_curvature(iterate.loss, hessian)
            if not hessian > 0:  # a piecewise linear loss has none, but its value sets a scale
                hessian = 0.25 / iterate.loss if iterate.loss > 0 else 1.0
            self._null_model.append(NullModel(theta, iterate.loss, float(hessian)))
        return self._null_model[0]

    @cached_property
    def rounding_error(self) -> float:
        """The distance from the optimal objective that float64 cannot distinguish from 0."""
        null_model = self.null_model
        magnitude = float(np.abs(null_model.theta).max())
        if self.loss.link_function.is_multiplicative:  # exp adds its own rounding error
            magnitude += 1
        return 16 * EPS * null_model.loss + null_model.mean_hessian * (4 * EPS * magnitude) ** 2

    # The Hessian.

    def compute_hessian(self, iterate: Iterate) -> Floats:
        """Return the loss's Hessian. For a quadratic loss, it is one block that outputs share."""
        if iterate.hessian is None:
            if self.loss.is_quadratic:
                return self.design.covariance
            iterate.hessian = self.sum_over_partitions_at(
                iterate, lambda partition, local: partition.assemble_hessian(local.sample_hessians)
            )
        return iterate.hessian

    def compute_hessian_block(self, iterate: Iterate, columns: Indices) -> Floats:
        """Return the Hessian of some design columns, of which the first must be 0."""

        def compute_block(partition: Problem, local: Iterate) -> Floats:
            if not columns.any():  # skip the disabled column that such a design has
                hessian = partition.drop_all_features().assemble_hessian(local.sample_hessians)
                return hessian[::2, ::2]
            subproblem = partition.copy_with(design=partition.design.take_columns(columns))
            return subproblem.assemble_hessian(local.sample_hessians)

        return self.sum_over_partitions_at(iterate, compute_block)

    def assemble_hessian(
        self, sample_hessians: Floats, rows: Indices | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Return the Hessian that `rows` contribute, given their `sample_hessians`."""
        assemble = hessians.assemble_block_diagonal_hessian
        if self.is_multinomial:
            assemble = hessians.assemble_multinomial_hessian
        return assemble(self.design, sample_hessians, rows, dtype) / self.design.weight_sum

    def regularize_hessian(self, hessian: Floats) -> Floats:
        """Return a copy with the ridge added, and curvature in directions that change nothing."""
        diagonal = self.penalty.ridge + (self.design.scale == 0)
        return hessians.regularize_hessian(hessian, diagonal, self.is_multinomial)

    def multiply_hessian(self, iterate: Iterate, direction: Floats) -> Floats:
        """Return the Hessian of the loss plus the ridge, times `direction`."""

        def multiply(partition: Problem, local: Iterate) -> Floats:
            h = local.sample_hessians
            return partition.design.multiply_hessian(direction, h, partition.is_multinomial)

        product = self.sum_over_partitions_at(iterate, multiply)
        return product / self.design.weight_sum + self.penalty.ridge * direction

    def compute_sample_hessian_diagonals(self, iterate: Iterate) -> Floats:
        h = iterate.sample_hessians
        return h * (1 - h / (h.sum(axis=1, keepdims=True) + 1e-300)) if self.is_multinomial else h

    def is_hessian_retained(self, before: Iterate, after: Iterate) -> bool:
        return is_hessian_retained(before.sample_hessians, after.sample_hessians)


def _get_first_target(partition: Problem) -> WeightedValues:
    return partition.y_minus_offset[:, 0], partition.design.weight


def _sum_weights_by_class(partition: Problem, class_count: int = 0) -> Array:
    labels = partition.y[:, 0].astype(int)
    return np.bincount(labels, partition.design.weight, class_count or partition.n_outputs)


def _sum_targets(partition: Problem) -> list[Floats]:
    """Return the weighted sums of y and of the offset."""
    y, offset, weight = partition.y, partition.offset, partition.design.weight
    return [
        np.zeros(y.shape[1]) if x is None else x.sum(axis=0) if weight is None else weight @ x
        for x in (y, offset)
    ]
