"""Dual coordinate descent with shrinking, as in LIBLINEAR, for a piecewise linear loss.

The kernels share three arrays, each packed so that one update touches few cache lines:
`rows` holds the columns named below; `w` holds each coefficient and the inverse of its ridge; and
`bias` holds the intercept, a Lagrange multiplier for the constraint that the duals sum to 0.
"""

from dataclasses import replace

import numpy as np
from numba import uintp

from lineal._numba.intrinsics import get_pointer, prefetch
from lineal._numba.jit import compile_inline, compile_kernel
from lineal._utils.types import Array, Floats, Indices
from lineal.matrix.storage import get_compressed_arrays
from lineal.objective import Problem
from lineal.solvers.nonsmooth.augmented_lagrangian import compute_nonsmooth_gap
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

_TARGET, _LOWER, _UPPER, _DUAL, _NORM = range(5)  # columns of `rows`
_MULTIPLIER, _RHO, _DUAL_SUM = range(3)  # entries of `bias`; rho weights the constraint's penalty
CsrArrays = tuple[Array, Array, Array]


@compile_kernel
def _compute_row_norms(X: CsrArrays, w: Floats, rows: Floats) -> None:
    data, indices, indptr = X
    for i in range(len(rows)):
        total = 0.0
        for entry in range(uintp(indptr[i]), uintp(indptr[i + 1])):
            total += data[entry] ** 2 * w[indices[entry], 1]
        rows[i, _NORM] = total


@compile_inline
def _update_row(X: CsrArrays, w: Floats, rows: Floats, bias: Floats, i: int) -> tuple[float, bool]:
    """Update row i's dual variable. Return its absolute residual, and whether a bound blocks it."""
    data, indices, indptr = X
    begin, end = uintp(indptr[i]), uintp(indptr[i + 1])
    residual = rows[i, _TARGET] - bias[_MULTIPLIER] - bias[_RHO] * bias[_DUAL_SUM]
    for entry in range(begin, end):
        residual -= data[entry] * w[indices[entry], 0]
    dual = rows[i, _DUAL]
    is_at_bound = dual <= rows[i, _LOWER] if residual < 0 else dual >= rows[i, _UPPER]
    if not is_at_bound:
        unclipped = dual + residual / (rows[i, _NORM] + bias[_RHO] + 1e-300)
        rows[i, _DUAL] = min(max(unclipped, rows[i, _LOWER]), rows[i, _UPPER])
        step = rows[i, _DUAL] - dual
        bias[_DUAL_SUM] += step
        for entry in range(begin, end):
            w[indices[entry], 0] += step * data[entry] * w[indices[entry], 1]
    return abs(residual), is_at_bound


@compile_kernel
def _run_epochs(
    X: CsrArrays,
    w: Floats,
    rows: Floats,
    order: Indices,
    n_active: int,
    bias: Floats,
    tol: float,
    seed: int,
) -> tuple[int, float]:
    """Update the rows order[:n_active] until no violation exceeds `tol`, or about a million times.

    Returns the number of rows that are still active, and the largest violation.
    """
    (data, indices, indptr), violators = X, np.empty(len(order), np.intp)
    state, work, max_violation = np.uint64(2 * seed + 1), 0, np.inf
    while work < 1_000_000 and max_violation > tol:
        for a in range(n_active - 1, 0, -1):  # Fisher-Yates, with a linear congruential generator
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            b = np.int64(((state >> np.uint64(32)) * np.uint64(a + 1)) >> np.uint64(32))
            order[a], order[b] = order[b], order[a]
        previous_max, max_violation, n_retained, n_violators = max_violation, 0.0, 0, 0
        for a in range(n_active):
            if a + 8 < n_active:
                prefetch(get_pointer(indptr, 0), order[a + 8])
                prefetch(get_pointer(rows, 0), order[a + 8] * rows.shape[1])
                first, last = np.int64(indptr[order[a + 3]]), np.int64(indptr[order[a + 3] + 1])
                for entry in range(first, min(last, first + 256), 8):
                    prefetch(get_pointer(data, 0), entry)
                    prefetch(get_pointer(indices, 0), entry)
            i = order[a]
            violation, is_at_bound = _update_row(X, w, rows, bias, i)
            if is_at_bound and violation > 0.5 * previous_max:
                continue
            order[a], order[n_retained] = order[n_retained], i
            n_retained += 1
            if not is_at_bound:
                max_violation = max(max_violation, violation)
                violators[n_violators] = i
                n_violators += violation > 0.1 * previous_max
        # Near-duplicate rows converge long after the rest, so they get extra sweeps.
        is_slow = max_violation > 0.7 * previous_max and 0 < 50 * n_violators < n_active
        for _ in range(n_active // n_violators if is_slow else 0):
            sweep_max = 0.0
            for i in violators[:n_violators]:
                violation, is_at_bound = _update_row(X, w, rows, bias, i)
                sweep_max = sweep_max if is_at_bound else max(sweep_max, violation)
            if sweep_max < 0.05 * max_violation:
                break
        bias[_MULTIPLIER] += bias[_RHO] * bias[_DUAL_SUM]
        work, n_active = work + n_active + 100, n_retained
    return n_active, max_violation


def solve_dual_coordinate_descent(
    problem: Problem, start: SolverResult | None, stopping: StoppingCriteria
) -> SolverResult:
    """Minimize a piecewise linear loss + ridge.

    Requires one output, a ridge on every feature, and rows in memory. Stops when the duality gap
    reaches the target.
    """
    design, null, y = problem.design, problem.null_model, problem.y[:, 0]
    X, ridge = get_compressed_arrays(design.storage.as_csr()), problem.penalty.ridge
    weight = design.row_weights / design.weight_sum
    rows, w = np.zeros((design.n_rows, 8)), np.zeros((design.n_columns - 1, 2))
    rows[:, _TARGET] = problem.y_minus_offset[:, 0]
    rows[:, _LOWER], rows[:, _UPPER] = (weight * bound for bound in problem.loss.get_dual_bounds(y))
    w[:, 1] = (design.scale**2 / np.where(ridge > 0, ridge, np.inf))[1:]
    _compute_row_norms(X, w, rows)
    bias = np.array([null.theta[0, 0], 0.02 * design.scale[0] * rows[:, _NORM].mean(), 0])
    scale = np.where(design.scale > 0, design.scale, np.inf)[1:]
    if start is not None and start.dual is not None:
        rows[:, _DUAL] = start.dual[:, 0] * weight
        w[:, 0] = design.multiply_transposed(rows[:, [_DUAL]])[0, 1:] / scale * w[:, 1]
        bias[_MULTIPLIER], bias[_DUAL_SUM] = start.theta[0, 0], rows[:, _DUAL].sum()
    order, n_active = np.arange(design.n_rows), design.n_rows
    history, tol = [null.loss], 0.025 / null.mean_hessian
    for iteration in range(stopping.get_max_iter(60)):
        n_active, max_violation = _run_epochs(X, w, rows, order, n_active, bias, tol, iteration)
        theta = np.append(bias[_MULTIPLIER], w[:, 0] / scale)[None]
        dual = (rows[:, _DUAL] / np.maximum(weight, 1e-300))[:, None]
        iterate, gap = compute_nonsmooth_gap(problem, theta, dual)
        history.append(problem.compute_objective(iterate))
        if gap <= (target_gap := stopping.compute_target_gap(problem, history[-1])):
            break
        if max_violation <= tol:  # undo the shrinking, and tighten the tolerance
            n_active = design.n_rows
            tol = max_violation * min(max(0.5 * target_gap / gap, 0.01), 0.5)
    return replace(make_result("dual_descent", problem, stopping, iterate, gap, history), dual=dual)
