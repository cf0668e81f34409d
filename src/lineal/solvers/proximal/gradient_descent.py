"""Proximal gradient descent, full-batch or stochastic, with dropout and early stopping."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats, Indices, Matrix
from lineal.objective import Problem
from lineal.objective.duality_gap import compute_linear_gap
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.gradient_params import GD, SGD
from lineal.solvers.proximal.coordinate_descent import apply_prox, gather_coordinates
from lineal.solvers.result import SolverResult, Status

_CHUNK_ENTRIES = 100_000  # of X, copied at once: memory against Python overhead [no workload]


class GradientStepper:
    """Takes steps in centered coordinates, so that the intercept does not slow the others."""

    def __init__(
        self,
        problem: Problem,
        method: GD,
        penalty_scale: Floats,
        seed: int | Sequence[int],
        is_stream: bool = False,
        max_hessian: float = 0.0,
    ) -> None:
        design, n_rows = problem.design, problem.design.n_rows
        self.problem, self.method, self.rng = problem, method, np.random.default_rng(seed)
        self.batch_size = min(method.batch_size, n_rows) if isinstance(method, SGD) else n_rows
        self.is_stochastic = is_stream or self.batch_size < n_rows
        self.mean = np.append(0.0, design.mean[1:]) * design.scale[0]
        self.noise_std = method.input_noise * penalty_scale
        self.velocity = np.zeros((problem.n_outputs, design.n_columns))
        mask = np.ones(self.velocity.shape, bool)
        self.outputs, self.columns, self.coords = gather_coordinates(problem.penalty, mask)
        self.learning_rate = method.step or self._estimate_learning_rate(max_hessian)

    def _center(self, gradient: Floats) -> Floats:
        return np.asarray(gradient - gradient[:, :1] * self.mean)

    def _estimate_learning_rate(self, max_hessian: float) -> float:
        """Return 1 over a batch's expected Lipschitz constant, found by power iterations."""
        problem, design, method = self.problem, self.problem.design, self.method
        # For a loss with no bound this is a guess, and the caller halves the rate on divergence.
        max_hessian = max_hessian or problem.loss.max_curvature or problem.null_model.mean_hessian
        weight, noise_std = design.row_weights[:, None] / design.weight_sum, self.noise_std
        direction = self.rng.normal(size=(1, design.n_columns))
        for _ in range(10):
            direction /= np.linalg.norm(direction) + 1e-300
            direction[:, 0] -= direction @ self.mean
            direction = self._center(design.multiply_hessian(direction, weight))
        eigenvalue = 1.1 * max(float(np.linalg.norm(direction)), 1.0) + noise_std.max() ** 2
        if self.is_stochastic or method.perturbs_inputs:
            squared_row_norm = np.count_nonzero(design.scale) + noise_std @ noise_std
            eigenvalue += weight.max() * design.n_rows * squared_row_norm / self.batch_size
        factor = (1 - method.input_dropout) * (1 - method.momentum if self.is_stochastic else 1)
        return float(factor / (max_hessian * eigenvalue))

    def _compute_gradient(self, theta: Floats, rows: Indices, X: Matrix) -> Floats:
        problem, design, dropout = self.problem, self.problem.design, self.method.input_dropout
        if dropout:
            mask = (self.rng.random(X.shape) >= dropout) / (1 - dropout)
            mask[:, 0] = 1.0
            X = self.mean + (X - self.mean) * mask
        if self.method.input_noise:
            X = X + self.noise_std * self.rng.standard_normal(X.shape)
        raw_prediction = X @ theta.T
        if problem.offset is not None:
            raw_prediction = raw_prediction + problem.offset[rows]
        gradients = problem.loss.gradient(problem.y[rows], raw_prediction)
        if design.weight is not None:
            gradients = gradients * design.weight[rows, None]
        return np.asarray(
            (X.T @ gradients).T * (design.n_rows / design.weight_sum / self.batch_size)
        )

    def _iter_batches(self, size: int) -> Iterator[tuple[Indices, Matrix]]:
        design, is_dense = self.problem.design, self.method.perturbs_inputs
        order = self.rng.permutation(design.n_rows)
        row_entries = design.n_columns if is_dense else design.n_entries // design.n_rows + 1
        chunk_size = size * max(1, _CHUNK_ENTRIES // (size * row_entries))
        for chunk_start in range(0, design.n_rows, chunk_size):
            rows = order[chunk_start : chunk_start + chunk_size]
            X = design.copy_rows(rows, is_dense)
            for start in range(0, len(rows), size):
                yield rows[start : start + size], X[start : start + size]

    def _take_step(self, theta: Floats, gradient: Floats, rate: float) -> Floats:
        method, penalty = self.method, self.problem.penalty
        target = theta + method.momentum * self.velocity - rate * self._center(gradient)
        if penalty.is_smooth:
            target /= 1 + rate * penalty.ridge
        else:
            z = target[self.outputs, self.columns] / rate
            apply_prox(self.coords._replace(metric=self.coords.metric + 1 / rate), z)
            target[self.outputs, self.columns] = z
        if method.update_dropout:
            is_skipped = np.less(self.rng.random(theta.shape[1]), method.update_dropout)
            groups = np.arange(theta.shape[1]) if penalty.groups is None else penalty.groups
            target = np.where(is_skipped[groups % len(is_skipped)], theta, target)
        self.velocity = target - theta
        target[:, 0] -= self.velocity @ self.mean
        return target

    @np.errstate(all="ignore")  # the caller detects divergence from the objective
    def run_epoch(self, theta: Floats, gradient: Floats | None, rate: float) -> Floats:
        """Make one pass over the rows. A full-batch step reuses `gradient` at theta, if given."""
        design = self.problem.design
        if self.batch_size < design.n_rows:
            for rows, X in self._iter_batches(self.batch_size):
                theta = self._take_step(theta, self._compute_gradient(theta, rows, X), rate)
            return theta
        if gradient is None or self.method.perturbs_inputs:
            chunks = self._iter_batches(max(1, _CHUNK_ENTRIES // design.n_columns))
            gradient = np.sum(
                [self._compute_gradient(theta, rows, X) for rows, X in chunks], axis=0
            )
        return self._take_step(theta, gradient, rate)


def compute_decay_factor(schedule: str, epoch: float, n_epochs: int) -> float:
    """Return the learning rate after `epoch` of `n_epochs` epochs, over the initial one."""
    factors = {
        "constant": 1.0,
        "linear": 1 - epoch / n_epochs,
        "inverse_sqrt": (1 + epoch) ** -0.5,
        "inverse": 1 / (1 + epoch),
    }
    return float(factors[schedule])


def solve_gradient_descent(spec: FitSpec, problem: Problem, method: GD) -> SolverResult:
    """Minimize mean loss + any convex penalty by proximal gradient steps from the null model.

    Requires rows in memory. Stops when the gap is within `tol` (known only for a smooth loss with
    unperturbed inputs), on divergence, when the validation loss stops falling, or at `max_iter`.
    """
    stopping, validation, is_smooth = spec.stopping, None, problem.loss.is_smooth
    penalty_scale = spec.penalty_spec.compute_penalty_scale(problem.design)
    if (mask := spec.validation_mask) is not None:
        weight = problem.design.row_weights
        validation = problem.take_rows(np.flatnonzero(mask), weight[mask])
        problem = problem.take_rows(np.flatnonzero(~mask), weight[~mask])
    stepper = GradientStepper(problem, method, penalty_scale, spec.seed)
    has_gap = is_smooth and not method.perturbs_inputs
    is_exact = has_gap and not stepper.is_stochastic
    is_monotone = is_exact and not (method.step or method.momentum or method.update_dropout)
    schedule = method.schedule
    if schedule == "auto":
        schedule = "constant" if is_exact else "linear"
    noisy_epochs = int(np.clip(5000 * stepper.batch_size / problem.design.n_rows, 20, 1000))
    n_epochs = stopping.get_max_iter(10_000 if is_exact else noisy_epochs)
    iterate = best = problem.evaluate(problem.penalty.clip(problem.null_model.theta))
    history = [problem.compute_objective(iterate)]
    monitored = history if validation is None else [validation.evaluate(iterate.theta).loss]
    status, gap, best_index = Status.MAX_ITER, np.inf, 0
    for epoch in range(n_epochs):
        rate = stepper.learning_rate * compute_decay_factor(schedule, epoch, n_epochs)
        iterate = problem.evaluate(stepper.run_epoch(iterate.theta, iterate.gradient, rate))
        limit = (3 if method.step is None else 1e4) * history[0]
        limit = history[-1] * (1 + 1e-12) if is_monotone else limit
        if not problem.compute_objective(iterate) <= limit + problem.rounding_error:
            iterate = best
            if method.step is not None:
                status = Status.DIVERGED
                break
            stepper.learning_rate, stepper.velocity = stepper.learning_rate / 2, 0 * best.theta
        history.append(problem.compute_objective(iterate))
        if validation is not None:
            monitored.append(validation.evaluate(iterate.theta).loss)
        if monitored[-1] < monitored[best_index]:
            best, best_index = iterate, epoch + 1
        if validation is not None and epoch + 1 - best_index >= method.patience:
            break
        if has_gap:
            violation = problem.penalty.compute_kkt_violation(iterate.theta, iterate.gradient)
            gap = compute_linear_gap(problem, iterate.theta, violation, history[-1])
            if gap <= stopping.compute_gap_tolerance(problem, history[-1]):
                status = Status.CONVERGED
                break
    result = SolverResult(iterate.theta, method.name, status, gap, history)
    if validation is None or status is Status.DIVERGED:
        return result
    return replace(
        result, theta=best.theta, status=Status.EARLY_STOPPED, validation_losses=monitored
    )
