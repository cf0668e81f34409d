"""Coordinates in which a fit's Fisher information is the identity, and sums over rows in them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from lineal._utils.parallel import parallel_for
from lineal._utils.types import Floats, Indices
from lineal.matrix import Design
from lineal.objective import Iterate, Problem
from lineal.objective.factorizations import Cholesky, RankRevealingQR

# Cholesky loses twice the digits that QR does, but needs no further pass over the rows. A design
# whose Gram matrix costs less than _CHEAP_GRAM_COST can afford QR sooner. The NIST test in
# tests/inference/test_summary.py checks the accuracy.
_CHEAP_GRAM_COST = 1e7
_MIN_RCOND_IF_CHEAP, _MIN_RCOND = 1e-3, 1e-6
_BLOCK_ENTRIES = 1 << 17  # of a sparse design, copied at a time


@dataclass(frozen=True, eq=False)
class Whitening:
    factor: Floats  # (n_columns, rank); factor @ factor.T inverts the information
    rcond: float  # of the information; 0 where forming that matrix would lose digits
    vif: Floats  # (n_columns,)
    aliased_columns: Indices
    null_space: Floats  # each row is a change of theta that changes no linear predictor

    @staticmethod
    def from_fit(problem: Problem, theta: Floats, iterate: Iterate | None) -> Whitening:
        """Factor the information at theta. For softmax, and for a quadratic loss, which needs no
        `iterate`, factor the covariance of the design."""

        def compute_weights(partition: Problem) -> Floats:
            return compute_information_weights(partition, partition.predict_raw(theta))

        design, uses_covariance = problem.design, iterate is None or problem.is_multinomial
        if iterate is None or uses_covariance:
            information = design.covariance
        elif problem.loss.has_canonical_link:
            information = problem.compute_hessian(iterate)
        else:
            information = problem.sum_over_partitions(
                lambda partition: partition.assemble_hessian(compute_weights(partition)[:, None])
            )
        is_constant = design.scale == 0
        cholesky = Cholesky(information + np.diag(1.0 * is_constant))
        is_cheap = design.estimate_gram_cost() < _CHEAP_GRAM_COST
        if not cholesky.rcond > (_MIN_RCOND_IF_CHEAP if is_cheap else _MIN_RCOND):
            weighted = design if uses_covariance else problem.reweight(compute_weights).design
            return Whitening._from_qr(design, weighted)
        factor = cholesky.compute_inverse_factor()[:, ~is_constant]
        variance = information.diagonal()
        if design.has_intercept:
            variance = variance - information[0] ** 2 / information[0, 0]
        vif, aliased = variance * np.square(factor).sum(axis=1), np.flatnonzero(is_constant[1:]) + 1
        return Whitening(factor, cholesky.rcond, vif, aliased, np.empty((0, design.n_columns)))

    @staticmethod
    def _from_qr(design: Design, weighted: Design) -> Whitening:
        """Factor `weighted`, and convert the result to the column scales of `design`."""
        n_columns = design.n_columns
        qr = RankRevealingQR(weighted, np.zeros(n_columns), np.ones(n_columns))
        factor, aliased = qr.compute_inverse_factor(), qr.aliased_columns
        null_space = np.empty((0, n_columns))
        if aliased.size:
            projection = weighted.covariance[aliased] @ factor @ factor.T
            null_space = np.eye(n_columns)[aliased] - projection
            null_space[:, np.setdiff1d(np.arange(1, n_columns), aliased)] = 0.0
        aliased = np.union1d(aliased, np.flatnonzero(weighted.scale[1:] == 0) + 1)
        vif = np.square(factor).sum(axis=1)
        scale_ratio = weighted.scale / np.where(design.scale == 0, 1.0, design.scale)
        factor = factor * scale_ratio[:, None] * np.sqrt(design.weight_sum / weighted.weight_sum)
        return Whitening(factor, 0.0, vif, aliased, null_space * scale_ratio)

    def compute_squared_norms(
        self, design: Design, rows: Indices, dtype: type = np.float64
    ) -> Floats:
        """Return the squared norm of each of these rows after whitening."""
        factor: Floats = self.factor.astype(dtype)
        size = max(256, _BLOCK_ENTRIES // design.n_columns)

        def process_range(start: int, stop: int) -> list[Floats]:
            chunk = rows[start:stop]
            copies = (design.copy_rows(chunk[i : i + size]) for i in range(0, len(chunk), size))
            blocks = copies if design.is_sparse else design.iter_blocks(chunk)
            whitened = (block.astype(dtype, copy=False) @ factor for block in blocks)
            return [np.einsum("ij,ij->i", block, block) for block in whitened]

        results = parallel_for(process_range, len(rows), len(rows) * factor.size / 30)
        return np.concatenate([norms for result in results for norms in result], dtype=np.float64)

    def compute_gram(
        self, design: Design, multipliers: Floats, rows: Indices, dtype: type = np.float64
    ) -> Floats:
        """Return B'B for B, the row-wise Kronecker product of multipliers and whitened rows."""
        if self.rcond:
            factor = self.stack_factor(multipliers.shape[1])
            return np.asarray(factor.T @ design.compute_gram(multipliers, rows, dtype) @ factor)

        def sum_range(start: int, stop: int) -> Floats:
            total = np.zeros((multipliers.shape[1] * self.factor.shape[1],) * 2)
            for block in design.iter_blocks(rows[start:stop]):
                left = multipliers[start : start + len(block)]
                whitened = compute_row_kronecker(left, block @ self.factor)
                total += whitened.T @ whitened
                start += len(block)
            return total

        first, *others = parallel_for(sum_range, len(rows), len(rows) * self.factor.size / 10)
        return sum(others, first)

    def stack_factor(self, n_outputs: int) -> Floats:
        return self.factor if n_outputs == 1 else block_diag(*[self.factor] * n_outputs)


def compute_information_weights(
    partition: Problem, score: Floats, rows: slice = slice(None)
) -> Floats:
    """Return the weight in the Fisher information of each of `rows`, whose scores are given."""
    weight = 1.0 if partition.design.weight is None else partition.design.weight[rows]
    return weight * partition.loss.compute_fisher_information(partition.y[rows], score)[:, 0]


def compute_row_kronecker(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def factor_softmax(problem: Problem, iterate: Iterate, whitening: Whitening) -> Floats:
    """Factor the inverse information of the classes after the first, in whitened columns."""
    factor = whitening.factor

    def compute_whitened_hessian(partition: Problem, iterate: Iterate) -> Floats:
        design = partition.design
        features = design.multiply(factor.T.copy())
        whitened = Design.from_matrix(features, design.weight, intercept=False)
        scale = np.append(0.0, np.ones(whitened.n_columns - 1))
        unscaled = replace(whitened, scale=scale, global_weight_sum=design.weight_sum)
        return partition.copy_with(design=unscaled).assemble_hessian(iterate.sample_hessians)

    if whitening.rcond:
        hessian, basis = problem.compute_hessian(iterate), factor
    else:
        hessian = problem.sum_over_partitions_at(iterate, compute_whitened_hessian)
        basis = np.eye(factor.shape[1] + 1)[:, 1:]
    stacked = block_diag(*[basis] * (problem.n_outputs - 1))
    information = stacked.T @ hessian[len(basis) :, len(basis) :] @ stacked
    return Cholesky(information).compute_inverse_factor()
