"""Numba kernels for block coordinate descent on a quadratic model, and the proximal operator.

The Hessian is accessed through a `state` vector that is linear in the step: `multiply_row` reads
one entry of Hessian times step from it, and `add_step` updates it for one coordinate.
"""

from typing import Any, NamedTuple

import numpy as np

from lineal._numba.intrinsics import get_pointer
from lineal._numba.jit import compile_kernel, dispatch_by_type
from lineal._numba.sparse_ops import gather_dot, scatter_add
from lineal._utils.types import Array, Floats, Indices, Mask
from lineal.objective import PenaltyArrays


class Gram(NamedTuple):
    """The Hessian itself."""

    matrix: Floats


class DenseFactor(NamedTuple):
    """The Hessian is factor factor', in float32."""

    factor: Array


class SparseFactor(NamedTuple):
    """The Hessian is A' diag(weights) A - mean mean', with A in CSC format."""

    data: Array
    weighted_data: Array  # each entry times its row's weight
    indices: Array
    indptr: Indices
    weights: Floats
    mean: Floats


Hessian = Gram | DenseFactor | SparseFactor


class Coordinates(NamedTuple):
    """Per-coordinate arrays. Group i is the coordinates from group_indptr[i] to the next entry."""

    metric: Floats  # a diagonal that majorizes each group's block of the Hessian
    damping: Floats
    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats
    group_indptr: Indices


def gather_coordinates(penalty: PenaltyArrays, mask: Mask) -> tuple[Indices, Indices, Coordinates]:
    """Return the output, column and penalty of each entry of theta in `mask`, ordered by group."""
    columns, outputs = np.nonzero(mask.T)
    indptr = np.arange(len(columns) + 1)
    if penalty.groups is not None:
        order = np.argsort(penalty.groups[columns], kind="stable")
        outputs, columns = outputs[order], columns[order]
        is_first = np.diff(penalty.groups[columns], prepend=-1) != 0
        indptr = np.append(np.flatnonzero(is_first | (penalty.lasso[columns] == 0)), len(columns))
    lasso = penalty.lasso[columns] if penalty.lasso.ndim == 1 else penalty.lasso[outputs, columns]
    zeros, ridge = np.zeros(len(columns)), penalty.ridge[columns]
    lower, upper = penalty.lower[columns], penalty.upper[columns]
    return outputs, columns, Coordinates(zeros, zeros, ridge, lasso, lower, upper, indptr)


def multiply_row(hessian: Hessian, j: int, state: Array) -> float:
    raise NotImplementedError("exists only in compiled code")


def add_step(hessian: Hessian, j: int, step: float, state: Array) -> None:
    raise NotImplementedError("exists only in compiled code")


def _add_gram(hessian: Gram, j: int, step: float, state: Array) -> None:
    row = hessian.matrix[j]
    for i in range(len(state)):
        state[i] += step * row[i]


def _multiply_dense(hessian: DenseFactor, j: int, state: Array) -> float:
    row = get_pointer(hessian.factor, j * hessian.factor.strides[0])
    values, total = get_pointer(state, 0), np.float32(0)
    for i in range(len(state)):
        total += row[i] * values[i]
    return np.float64(total)


def _add_dense(hessian: DenseFactor, j: int, step: float, state: Array) -> None:
    row = get_pointer(hessian.factor, j * hessian.factor.strides[0])
    values, step32 = get_pointer(state, 0), np.float32(step)
    for i in range(len(state)):
        values[i] += step32 * row[i]


def _multiply_sparse(hessian: SparseFactor, j: int, state: Array) -> float:
    data, indices = get_pointer(hessian.weighted_data, 0), get_pointer(hessian.indices, 0)
    start, stop = hessian.indptr[j], hessian.indptr[j + 1]
    total = gather_dot(data, indices, start, stop, get_pointer(state, 0))
    for k in range(hessian.mean.shape[1]):
        total -= hessian.mean[j, k] * state[len(hessian.weights) + k]
    return total


def _add_sparse(hessian: SparseFactor, j: int, step: float, state: Array) -> None:
    data, indices = get_pointer(hessian.data, 0), get_pointer(hessian.indices, 0)
    start, stop = hessian.indptr[j], hessian.indptr[j + 1]
    scatter_add(data, indices, start, stop, step, get_pointer(state, 0))
    for k in range(hessian.mean.shape[1]):
        state[len(hessian.weights) + k] += step * hessian.mean[j, k]


_OPERATIONS: dict[type, tuple[Any, Any]] = {
    Gram: (lambda hessian, j, state: state[j], _add_gram),
    DenseFactor: (_multiply_dense, _add_dense),
    SparseFactor: (_multiply_sparse, _add_sparse),
}
dispatch_by_type(multiply_row)(lambda hessian, j, state: _OPERATIONS[hessian.instance_class][0])
dispatch_by_type(add_step)(lambda hessian, j, step, state: _OPERATIONS[hessian.instance_class][1])


@compile_kernel
def _apply_soft_threshold(z: float, lasso: float, curvature: float) -> float:
    return 0.0 if abs(z) <= lasso else (z - np.sign(z) * lasso) / curvature


@compile_kernel
def _shrink_group(coords: Coordinates, low: int, high: int, z: Floats) -> None:
    """Replace z[low:high] by the x that minimizes Σ ((metric + ridge) x² / 2 - z x) + ‖lasso x‖."""
    metric, ridge, lasso = coords.metric, coords.ridge, coords.lasso
    squared_norm, top = 0.0, 0.0
    for j in range(low, high):
        if (z[j] < 0 and coords.lower[j] == 0) or (z[j] > 0 and coords.upper[j] == 0):
            z[j] = 0.0
        squared_norm += (z[j] / lasso[j]) ** 2
        top += (lasso[j] * z[j] / (metric[j] + ridge[j])) ** 2
    bottom, top = 0.0, np.sqrt(top) if squared_norm > 1 else 0.0
    for _ in range(60 if top > 0 else 0):  # bisect for the group's norm within the bounds
        norm, squared_norm = (bottom + top) / 2, 0.0
        for j in range(low, high):
            x = z[j] / (metric[j] + ridge[j] + lasso[j] ** 2 / norm)
            squared_norm += (lasso[j] * min(max(x, coords.lower[j]), coords.upper[j])) ** 2
        bottom, top = (norm, top) if squared_norm > norm**2 else (bottom, norm)
    for j in range(low, high):
        z[j] /= metric[j] + ridge[j] + lasso[j] ** 2 / top


@compile_kernel
def run_epochs(
    hessian: Hessian,
    coords: Coordinates,
    gradient: Floats,
    start: Floats,
    iterates: Floats,
    states: Array,
    tol: float,
) -> tuple[float, int]:
    """Fill each later row of `iterates` and `states` with one epoch. Only the first visits zeros.

    Returns the first epoch's largest KKT violation, and the row after which none is expected to
    exceed `tol`, or 0 if there is no such row.
    """
    z, first_max, max_violation = np.empty(len(start)), 0.0, 0.0
    for epoch in range(1, len(iterates)):
        x, state, previous_max, max_violation = iterates[epoch], states[epoch], max_violation, 0.0
        for j in range(len(x)):
            x[j] = iterates[epoch - 1, j]
        for i in range(len(state)):
            state[i] = states[epoch - 1, i]
        for group in range(len(coords.group_indptr) - 1):
            low, high = coords.group_indptr[group], coords.group_indptr[group + 1]
            if epoch > 1 and high == low + 1 and x[low] == 0:
                continue
            for j in range(low, high):
                product = multiply_row(hessian, j, state)
                derivative = gradient[j] + product + coords.damping[j] * (x[j] - start[j])
                z[j] = coords.metric[j] * x[j] - derivative
            if high == low + 1:
                curvature = coords.metric[low] + coords.ridge[low]
                z[low] = _apply_soft_threshold(z[low], coords.lasso[low], curvature)
            else:
                _shrink_group(coords, low, high, z)
            for j in range(low, high):
                target = min(max(z[j], coords.lower[j]), coords.upper[j])
                if target != x[j]:
                    violation = abs(target - x[j]) * (coords.metric[j] + coords.ridge[j])
                    max_violation = max(max_violation, violation)
                    add_step(hessian, j, target - x[j], state)
                    x[j] = target
        first_max = max_violation if epoch == 1 else first_max
        is_fast = max_violation < 0.3 * previous_max
        if max_violation <= tol or (is_fast and max_violation**2 <= tol * previous_max):
            return first_max, epoch
    return first_max, 0


@compile_kernel
def run_until_converged(
    hessian: Hessian,
    coords: Coordinates,
    gradient: Floats,
    start: Floats,
    iterates: Floats,
    states: Array,
    tol: float,
    max_batches: int,
) -> bool:
    """Repeat `run_epochs`, leaving the latest iterate in row 0. Return True if it reached `tol`."""
    for _ in range(max_batches):
        max_violation, row = run_epochs(hessian, coords, gradient, start, iterates, states, tol)
        for j in range(iterates.shape[1]):
            iterates[0, j] = iterates[row or -1, j]
        for i in range(states.shape[1]):
            states[0, i] = states[row or -1, i]
        if max_violation <= tol:
            return True
    return False


@compile_kernel
def apply_prox(coords: Coordinates, z: Floats) -> None:
    """Replace z by the x that minimizes Σ (metric x² / 2 - z x) plus the penalty."""
    for group in range(len(coords.group_indptr) - 1):
        low, high = coords.group_indptr[group], coords.group_indptr[group + 1]
        if high == low + 1:
            curvature = coords.metric[low] + coords.ridge[low]
            z[low] = _apply_soft_threshold(z[low], coords.lasso[low], curvature)
        else:
            _shrink_group(coords, low, high, z)
        for j in range(low, high):
            z[j] = min(max(z[j], coords.lower[j]), coords.upper[j])


@compile_kernel
def add_steps(hessian: Hessian, steps: Floats, state: Array) -> None:
    for j in range(len(steps)):
        if steps[j] != 0:
            add_step(hessian, j, steps[j], state)


@compile_kernel
def multiply_rows(hessian: Hessian, state: Array, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = multiply_row(hessian, j, state)
