"""The proximal Newton subproblem: coordinate descent with Anderson and Newton acceleration."""

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.objective.factorizations import Cholesky
from lineal.solvers.proximal import coordinate_descent as kernels
from lineal.solvers.proximal.coordinate_descent import Coordinates, SparseFactor
from lineal.solvers.proximal.quadratic_model import QuadraticModel

_BATCH_EPOCHS = 5  # between extrapolations
_MAX_EPOCHS = 2000
# At this many multiply-adds an epoch, a batch costs as much as extrapolating it in Python. Cheaper
# batches first run without extrapolation. [benchmarks/everyday.py: small lasso, tuned lasso]
_EXTRAPOLATION_FLOPS = 100_000


class Subproblem:
    """gradient · step + step' (H + damping) step / 2 + penalty(x), where x = start + step."""

    def __init__(
        self, model: QuadraticModel, coords: Coordinates, gradient: Floats, start: Floats
    ) -> None:
        self.model, self.coords, self.gradient, self.start = model, coords, gradient, start
        self.group_sizes = coords.group_indptr[1:] - coords.group_indptr[:-1]
        self.is_grouped = len(self.group_sizes) < len(start)

    def solve(self, tol: float) -> Floats:
        """Return an x at which no coordinate's KKT violation exceeds `tol`, or the last tried."""
        model, coords, zero_state = self.model, self.coords, self.model.zero_state
        iterates = self.start[None].repeat(_BATCH_EPOCHS + 1, axis=0)
        states = np.zeros((_BATCH_EPOCHS + 1, len(zero_state)), zero_state.dtype)
        arguments = model.hessian, coords, self.gradient, self.start, iterates, states, tol
        n_batches = min(int(_EXTRAPOLATION_FLOPS / (len(zero_state) * len(self.start) + 500)), 40)
        if n_batches > 1 and kernels.run_until_converged(*arguments, n_batches):
            return np.array(iterates[0])
        epochs_since_newton, previous_violation = 0, np.inf
        for _ in range(_MAX_EPOCHS // _BATCH_EPOCHS):
            violation, row = kernels.run_epochs(*arguments)
            # A sparse epoch to verify the zeros would cost as much as the caller's own KKT check.
            if row and (violation <= 10 * tol or isinstance(model.hessian, SparseFactor)):
                return np.array(iterates[row])
            if row:
                iterates[0], states[0] = iterates[row], states[row]
                continue
            x, epochs_since_newton = iterates[-1], epochs_since_newton + _BATCH_EPOCHS
            if epochs_since_newton < model.estimate_block_cost(int(np.count_nonzero(x))):
                iterates[0], states[0] = self._extrapolate(iterates, states)
                continue
            change = np.abs((x - iterates[-2]) * (coords.metric + coords.ridge)).max()
            if violation >= previous_violation and change <= 1e-14 * abs(coords.metric * x).max():
                break
            epochs_since_newton, previous_violation = 0, violation
            iterates[0], states[0] = self._take_newton_steps(x, states[-1])
        return np.array(iterates[-1])

    def _sum_groups(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.coords.group_indptr[:-1])

    def _compute_group_norms(self, x: Floats) -> Floats:
        scaled = self.coords.lasso * x
        return np.sqrt(self._sum_groups(scaled**2)) if self.is_grouped else np.abs(scaled)

    def _is_improvement(self, x: Floats, state: Array, base: Floats, base_state: Array) -> bool:
        """Compare the values at `x` and `base` term by term, so that small gains do not cancel."""
        model, coords, midpoint = self.model, self.coords, (x + base) / 2
        slope = self.gradient + coords.ridge * midpoint + coords.damping * (midpoint - self.start)
        quadratic = model.compute_quadratic_form(x - self.start, state)
        quadratic -= model.compute_quadratic_form(base - self.start, base_state)
        l1_change = (self._compute_group_norms(x) - self._compute_group_norms(base)).sum()
        return bool(slope @ (x - base) + quadratic / 2 + l1_change < 0)

    def _extrapolate(self, iterates: Floats, states: Array) -> tuple[Floats, Array]:
        """Return the Anderson extrapolation of a batch, or its last iterate if that is better."""
        steps, last, last_state = np.diff(iterates, axis=0), iterates[-1], states[-1]
        gram = steps @ steps.T
        gram.flat[:: _BATCH_EPOCHS + 1] += 1e-14 * gram.trace() + 1e-300
        weights = np.linalg.solve(gram, np.full(_BATCH_EPOCHS, gram[0, 0]))
        weights /= weights.sum()
        unprojected = last + weights @ (iterates[1:] - last)
        x = self._project(unprojected, last)
        if states.dtype == np.float32:  # extrapolating the states would amplify their rounding
            state = last_state + self.model.compute_state(x - last)
        else:
            state = weights @ states[1:] + self.model.compute_state(x - unprojected)
        is_better = self._is_improvement(x, state, last, last_state)
        return (x, state) if is_better else (last, last_state)

    def _project(self, x: Floats, base: Floats) -> Floats:
        """Zero each penalized group that crosses zero from `base` to `x`, and apply the bounds."""
        coords, alignment = self.coords, x * base
        if self.is_grouped:
            alignment = np.repeat(self._sum_groups(coords.lasso**2 * alignment), self.group_sizes)
        x = np.where((alignment <= 0) & (coords.lasso > 0), 0.0, x)
        return np.minimum(np.maximum(x, coords.lower), coords.upper)

    def _take_newton_steps(self, x: Floats, state: Array) -> tuple[Floats, Array]:
        """Take projected Newton steps in the free coordinates, where the objective is smooth."""
        model, sizes = self.model, self.group_sizes
        metric, damping, ridge, lasso, lower, upper, _ = self.coords
        # A singular block needs a step for each coordinate that must leave the support.
        for _attempt in range(8 if self.is_grouped else len(x)):
            norms = np.repeat(self._compute_group_norms(x), sizes)
            free = np.flatnonzero(((norms > 0) | (lasso == 0)) & (x > lower) & (x < upper))
            if not free.size:
                break
            norms = np.where(norms > 0, norms, 1.0)
            l1_gradient = lasso * (lasso * x / norms)
            gradient = self.gradient + model.multiply_hessian(state) + damping * (x - self.start)
            gradient += ridge * x + l1_gradient
            hessian, diagonal = model.compute_block(free), ridge + damping + 1e-14 * metric
            if self.is_grouped:
                group = np.repeat(np.arange(len(sizes)), sizes)[free]
                radial = np.outer(l1_gradient[free], (l1_gradient / norms)[free])
                hessian -= (group[:, None] == group) * radial
                diagonal = diagonal + lasso**2 / norms
            hessian.flat[:: len(free) + 1] += diagonal[free]
            step = np.zeros(len(x))
            step[free] = -Cholesky(hessian).solve(gradient[free])
            with np.errstate(divide="ignore", invalid="ignore"):
                boundary = np.where(step > 0, upper, lower)
                is_l1 = np.repeat(sizes == 1, sizes) & (lasso > 0)
                boundary = np.where(is_l1 & (x * step < 0) & (x * boundary <= 0), 0.0, boundary)
                lengths = np.where(step != 0, (boundary - x) / step, np.inf)
                max_length = min(1.0, lengths.min() * (1 + 1e-12))
            is_exact = max_length == 1 and not self.is_grouped
            for length in (1.0, 0.3, 0.1, max_length):
                trial = self._project(x + length * step, x)
                trial_state = state + model.compute_state(trial - x)
                if is_exact or self._is_improvement(trial, trial_state, x, state):
                    x, state = trial, trial_state
                    break
            else:
                break
            if max_length == 1 or len(free) > 200:
                break
        return x, state
