"""Stochastic dual coordinate ascent for the multinomial loss (Shalev-Shwartz and Zhang, 2016).

Each row has a dual vector p of class probabilities, and the coefficients are the weighted mean of
x (y - p) / ridge. The rate depends on how nearly orthogonal the rows are, and little on the ridge,
so it suits sparse data such as text, where the primal Hessian is ill-conditioned.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, kl_div

from lineal._numba.intrinsics import get_pointer
from lineal._numba.jit import compile_inline, compile_kernel
from lineal._numba.simd import WIDTH, broadcast, load, store
from lineal._utils.parallel import parallel_for
from lineal._utils.types import Array, Floats, Indices
from lineal.matrix.storage import get_compressed_arrays
from lineal.objective import Iterate, Problem
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

# benchmarks/real_tables.py: newsgroups exercises all of these.
# Short, nearly duplicate rows converge slowest, so each epoch repeats the rows that moved most.
# It takes at most these fractions of the rows, and repeats them up to the cost of an epoch.
_REPEATED_FRACTIONS = (0.003, 0.05, 0.012)
# Such rows dominate the gap but barely affect predictions, so `ridge_tol` applies to the others.
_TRIMMED_FRACTION = 0.02
# The solver stalls if an epoch's dual increase has not fallen by this factor in this many epochs.
_STALL_FACTOR, _STALL_EPOCHS = 0.5, 15
_MAX_EPOCHS = 200
_MIN_PROBABILITY = 1e-100


class _State(NamedTuple):
    """The variables of `_update_rows`. Coefficients are in the units of X, a row per feature."""

    weight: Floats  # of each row, summing to 1
    curvature: Floats  # the change in a row's score per unit of its dual vector
    inverse_ridge: Floats
    intercept_step: float  # the intercept's inverse ridge
    dual: Floats
    coef: Floats  # padded to whole SIMD vectors
    intercept: Floats
    increases: Floats  # of the dual objective, at each row's last update


def solve_dual_ascent(problem: Problem, stopping: StoppingCriteria) -> SolverResult:
    """Minimize mean multinomial loss + ridge, from zero coefficients.

    Requires a ridge on every feature, no offset, and rows in memory. Stops when the duality gap
    reaches the target, or when progress is slow. With `ridge_tol`, the gap is only an estimate.
    """
    design, null_model, rng = problem.design, problem.null_model, np.random.default_rng(0)
    X, rows = get_compressed_arrays(design.storage.as_csr()), np.flatnonzero(design.row_weights)
    labels = np.equal(problem.y, np.arange(problem.n_outputs)).astype(float)
    state = _initialize_state(problem, labels)

    def run_epoch(order: Indices) -> None:
        design.record_pass(len(order))
        parallel_for(lambda start, stop: _update_rows(X, order, state), 1, 0)  # can be cancelled

    history, increases = [null_model.loss], []
    check_below = max(0.1 * stopping.tol, 0.1 * stopping.ridge_tol)
    while True:
        run_epoch(rng.permutation(rows))
        increases.append(float(state.increases.sum()))
        if len(increases) > 1:
            fraction = _REPEATED_FRACTIONS[len(increases) % len(_REPEATED_FRACTIONS)]
            slowest = _find_slowest_rows(state.increases, int(fraction * len(rows)) + 1)
            repeats = np.tile(slowest, (len(rows) // len(slowest), 1))
            run_epoch(rng.permuted(repeats, axis=1).ravel())
        # The method of multipliers: the intercept's ridge is centered on its latest value.
        state.intercept[:] += state.intercept_step * (state.weight @ (labels - state.dual))
        is_stalled = len(increases) >= _MAX_EPOCHS or (
            len(increases) > _STALL_EPOCHS
            and not min(increases[-3:]) < _STALL_FACTOR * increases[-1 - _STALL_EPOCHS]
        )
        # The gap costs two epochs, so it is computed only when the increase predicts convergence.
        progress = increases[-1] / (sum(increases) + 1e-300)
        if progress > check_below and not is_stalled:
            continue
        iterate = _evaluate_primal(problem, state)
        history.append(problem.compute_objective(iterate))
        if stopping.ridge_tol:
            gap = _compute_trimmed_gap(problem, state, iterate)
        else:
            gap = max(history[-1] - _evaluate_dual(problem, state, labels), 0.0)
        relaxed = stopping.relax_by_ridge(iterate, history[-1])
        if gap <= (target_gap := relaxed.compute_target_gap(problem, history[-1])) or is_stalled:
            return make_result("dual_ascent", problem, relaxed, iterate, gap, history)
        check_below = progress * max(target_gap / gap, 1e-2)


def _find_slowest_rows(increases: Floats, max_count: int) -> Indices:
    """Return the rows that make up most of `increases`, but at most `max_count` of them."""
    order = np.argsort(-increases, kind="stable")[:max_count]
    return order[: np.searchsorted(increases[order].cumsum(), 0.8 * increases.sum()) + 2]


def _initialize_state(problem: Problem, labels: Floats) -> _State:
    design, null_model = problem.design, problem.null_model
    weight, scale = design.row_weights / design.weight_sum, design.scale[1:]
    inverse_ridge = scale**2 / np.where(scale > 0, problem.penalty.ridge[1:], 1.0)
    squared_norms = design.storage.as_csr().power(2) @ inverse_ridge
    # A larger step makes the rows less orthogonal, and a smaller one slows the intercept.
    step = design.scale[0] * (0.04 * (weight @ squared_norms) + 20 / null_model.mean_hessian)
    return _State(
        weight=weight,
        curvature=weight * (squared_norms + step),
        inverse_ridge=inverse_ridge,
        intercept_step=float(step),
        dual=np.maximum(labels, 1e-10),
        coef=np.zeros((len(scale), -(-problem.n_outputs // WIDTH) * WIDTH)),
        intercept=null_model.theta[:, 0].copy(),
        increases=np.zeros(design.n_rows),
    )


def _evaluate_primal(problem: Problem, state: _State) -> Iterate:
    scale = problem.design.scale
    theta = np.empty((problem.n_outputs, len(scale)))
    theta[:, 0], theta[:, 1:] = state.intercept, state.coef.T[: problem.n_outputs]
    theta /= np.where(scale > 0, scale, np.inf)
    theta -= theta.mean(axis=0)
    return problem.evaluate_on_rows(theta)


def _compute_trimmed_gap(problem: Problem, state: _State, iterate: Iterate) -> float:
    """Return the sum of the rows' duality gaps, without the largest ones."""
    weighted_probabilities = iterate.sample_hessians / problem.design.weight_sum
    gaps = kl_div(state.weight[:, None] * state.dual, weighted_probabilities).sum(axis=1)
    gaps = np.sort(gaps[state.weight > 0])
    return float(gaps[: len(gaps) - int(_TRIMMED_FRACTION * len(gaps))].sum())


def _evaluate_dual(problem: Problem, state: _State, labels: Floats) -> float:
    """Return a lower bound on the optimal objective."""
    design, weight, p = problem.design, state.weight, state.dual
    if design.has_intercept:  # p is feasible only if its mean equals the class frequencies
        weighted = weight[:, None] * p
        jacobian = np.diag(weighted.sum(axis=0)) - weighted.T @ p
        shift = np.linalg.lstsq(jacobian, weight @ (labels - p), 1e-12)[0]
        p = p * (1 + shift - (p @ shift)[:, None])
        if not np.abs(weight @ (labels - p)).max() < 1e-12:
            return -np.inf
    correlation = design.multiply_transposed(weight[:, None] * (labels - p))[:, 1:]
    ridge = np.where(design.scale > 0, problem.penalty.ridge, np.inf)[1:]
    entropy = entr(p[weight > 0]).sum(axis=1)  # minus infinity for a negative p
    return float(weight[weight > 0] @ entropy - np.vdot(correlation, correlation / ridge) / 2)


@compile_inline
def _maximize_row(p: Floats, score: Floats, curvature: float, out: Floats, work: Floats) -> None:
    """Solve log(out) + curvature (out - p) = score - constant on the simplex by Newton's method."""
    k, residual, damping = len(p), work[0], work[1]
    for c in range(k):
        out[c] = p[c]
    for _ in range(50):
        numerator = denominator = total = largest = 0.0
        for c in range(k):
            residual[c] = score[c] - np.log(out[c]) - curvature * (out[c] - p[c])
        for c in range(k):
            damping[c] = 1 / (1 + curvature * out[c])
            numerator += out[c] * damping[c] * residual[c]
            denominator += out[c] * damping[c]
        for c in range(k):
            step = damping[c] * (residual[c] - numerator / denominator)
            factor = 1 + abs(step)  # unlike exp(step), it does not overshoot
            out[c] = max(out[c] * (factor if step > 0 else 1 / factor), _MIN_PROBABILITY)
            total += out[c]
            largest = max(largest, factor)
        for c in range(k):
            out[c] /= total
        if largest < 1.5:
            return


@compile_kernel
def _update_rows(X: tuple[Array, Array, Array], rows: Indices, state: _State) -> None:
    """Maximize the dual objective over each of `rows` in turn. X is CSR."""
    data, indices, indptr = X
    weight, curvature, inverse_ridge, intercept_step, dual, coef, intercept, increases = state
    k, width, w = dual.shape[1], coef.shape[1], get_pointer(coef, 0)
    score, change, p, work = np.zeros(width), np.zeros(width), np.empty(k), np.empty((2, k))
    for i in rows:
        for c in range(0, width, WIDTH):
            total = broadcast(0.0)
            for nz in range(indptr[i], indptr[i + 1]):
                at = np.int64(indices[nz]) * width + c
                total = total + broadcast(data[nz]) * load(w, at, WIDTH)
            store(get_pointer(score, 0), c, WIDTH, total)
        for c in range(k):
            score[c] += intercept[c]
        _maximize_row(dual[i], score, curvature[i], p, work)
        increase = 0.0
        for c in range(k):
            increase += (dual[i, c] - p[c]) ** 2 * (curvature[i] + 2 / (dual[i, c] + p[c]))
            change[c], dual[i, c] = weight[i] * (dual[i, c] - p[c]), p[c]
            intercept[c] += intercept_step * change[c]
        increases[i], changes = weight[i] * increase / 2, get_pointer(change, 0)
        for nz in range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[nz])
            x = broadcast(data[nz] * inverse_ridge[j])
            for c in range(0, width, WIDTH):
                at = j * width + c
                store(w, at, WIDTH, load(w, at, WIDTH) + x * load(changes, c, WIDTH))
