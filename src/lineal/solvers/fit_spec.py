"""Everything that defines a fit except alpha."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from lineal._utils.types import Floats, Mask
from lineal.objective import PenaltySpec, Problem
from lineal.penalties import Penalty
from lineal.solvers.gradient_params import GD
from lineal.solvers.result import StoppingCriteria


@dataclass(frozen=True, eq=False)
class FitSpec:
    problem: Problem  # with the penalty at alpha = 1
    penalty: Penalty
    penalty_spec: PenaltySpec
    solver: str | GD = "auto"
    stopping: StoppingCriteria = StoppingCriteria()  # noqa: RUF009  (it is frozen)
    seed: int = 0
    validation_mask: Mask | None = None  # the rows held out for early stopping

    def with_penalty_spec(self, penalty_spec: PenaltySpec) -> FitSpec:
        problem = self.problem.with_penalty(penalty_spec.build_arrays(self.problem.design))
        return replace(self, problem=problem, penalty_spec=penalty_spec)

    def reweight_rows(self, compute_weights: Callable[[Problem], Floats]) -> FitSpec:
        """Replace each partition's row weights, then standardize the columns and penalty again."""
        problem = self.problem.reweight(compute_weights)
        return replace(self, problem=problem).with_penalty_spec(self.penalty_spec)

    def take_outputs(self, outputs: list[int]) -> FitSpec:
        takes_all = len(outputs) == self.problem.n_outputs
        return self if takes_all else replace(self, problem=self.problem.take_outputs(outputs))

    @property
    def serial_work(self) -> float:
        """The number of entries of X if the fit is mostly single-threaded, otherwise 0."""
        problem, design = self.problem, self.problem.design
        is_smooth = problem.penalty.is_smooth and problem.loss.is_smooth
        is_multithreaded = problem.is_partitioned or (is_smooth and not design.is_sparse)
        return 0.0 if is_multithreaded else design.n_entries

    @property
    def couples_outputs(self) -> bool:
        """Whether the loss or the penalty prevents fitting each output separately."""
        return self.problem.is_multinomial or self.penalty.selects_features_jointly
