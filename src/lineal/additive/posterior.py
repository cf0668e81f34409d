"""The Laplace approximation of one output's posterior, in coordinates that whiten the priors.

With theta = L u and L L' the priors' covariance over the dispersion, the penalty is ‖u‖² / 2 and
the Hessian is A = I + L' G L, where G is the Gram matrix. L omits directions that the data cannot
inform, so a term that shrinks to nothing costs nothing. A wide term gets only A's diagonal.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise

import numpy as np
from scipy import linalg, sparse

from lineal._utils.types import Floats, Indices, Mask
from lineal.additive.priors import Prior
from lineal.objective import Problem

# A direction with fewer effective degrees of freedom than this is left out of L.
_MIN_DIRECTION_DF = 1e-3
# The ridge that stands for alpha=0. It moves an estimate by a relative 1e-10.
_MIN_RIDGE = 1e-10


def make_slices(widths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


def find_dense_columns(priors: Sequence[Prior]) -> Indices:
    """Return the design columns that the Gram matrix covers: all but those of wide terms."""
    is_dense = np.repeat([prior.kernels is not None for prior in priors], [p.width for p in priors])
    return np.flatnonzero(np.append(True, is_dense))


def build_posteriors(
    problem: Problem,
    priors: Sequence[Prior],
    grams: Sequence[tuple[Floats, Floats]],
    dispersion: Floats,
    is_constrained: bool,
) -> list[Posterior]:
    """Return a posterior for each output. The classes of a softmax share their priors and L."""
    n_rows = problem.design.n_rows

    def whiten_priors(output: int, gram: Floats) -> Whitening:
        return Whitening(priors, output, gram, dispersion[output], n_rows, is_constrained)

    if problem.is_multinomial:
        shared = whiten_priors(0, np.asarray(reduce(np.maximum, (np.abs(g) for g, _ in grams))))
        return [Posterior(shared, *output_grams) for output_grams in grams]
    return [Posterior(whiten_priors(k, gram[0]), *gram) for k, gram in enumerate(grams)]


class Whitening:
    """The factor L for one output. `gram` covers `find_dense_columns`, summed over `n_rows`."""

    def __init__(
        self,
        priors: Sequence[Prior],
        output: int,
        gram: Floats,
        dispersion: float,
        n_rows: int,
        is_constrained: bool,
    ) -> None:
        self.priors, self.dispersion = priors, dispersion
        self.variances = [
            prior.variances[output] / (dispersion * prior.design_effect)
            if prior.ridge is None
            else np.array([1 / max(prior.ridge * n_rows, _MIN_RIDGE * gram[0, 0])])
            for prior in priors
        ]
        widths = [prior.width for prior in priors]
        dense_widths = [0 if prior.kernels is None else prior.width for prior in priors]
        self.gram_slices = make_slices([1, *dense_widths])[1:]
        self.column_slices = make_slices([1, *widths])[1:]
        self.factors = [
            _factor_covariance(prior, variances, gram[block, block], is_constrained)
            for prior, variances, block in zip(
                priors, self.variances, self.gram_slices, strict=True
            )
        ]
        self.rank_slices = make_slices([1, *(factor.shape[1] for factor in self.factors)])[1:]
        # The intercept's prior is all but flat, around its value in the null model.
        self.intercept_factor = np.full((1, 1), 1e5 / np.sqrt(gram[0, 0]))
        self.dense_factor = sparse.block_diag([self.intercept_factor, *self.factors], format="csr")
        self.n_columns, self.dense_columns = 1 + sum(widths), find_dense_columns(priors)
        self.wide_columns = np.delete(np.arange(self.n_columns), self.dense_columns)
        by_column = np.repeat([0.0, *(variances[0] for variances in self.variances)], [1, *widths])
        self.wide_std = np.sqrt(by_column[self.wide_columns])
        self.rank = self.dense_factor.shape[1]
        self.size = self.rank + len(self.wide_columns)
        self.is_nonnegative: Mask = np.zeros(self.size, bool)
        for prior, block in zip(priors, self.rank_slices, strict=True):
            self.is_nonnegative[block] = is_constrained and bool(prior.monotone_factors)

    def project_rows(self, matrix: Floats) -> Floats:
        """Return L' `matrix`, on the dense columns."""
        pairs = zip(self.factors, self.gram_slices, strict=True)
        blocks = (factor.T @ matrix[block] for factor, block in pairs)
        return np.vstack([self.intercept_factor * matrix[:1], *blocks])

    def multiply_factor(self, u: Floats) -> Floats:
        """Return L u."""
        theta = np.empty(self.n_columns)
        theta[self.dense_columns] = self.dense_factor @ u[: self.rank]
        theta[self.wide_columns] = self.wide_std * u[self.rank :]
        return theta

    def multiply_transposed_factor(self, gradient: Floats) -> Floats:
        dense = gradient[self.dense_columns] @ self.dense_factor
        return np.append(dense, self.wide_std * gradient[self.wide_columns])


class Posterior:
    """The Hessian A for one output. `gram_diagonal` covers the wide columns too."""

    def __init__(self, whitening: Whitening, gram: Floats, gram_diagonal: Floats) -> None:
        self.whitening, self.gram, self.gram_diagonal = whitening, gram, gram_diagonal
        self.projected_gram = whitening.project_rows(gram)
        hessian = whitening.project_rows(self.projected_gram.T)
        hessian.flat[:: len(hessian) + 1] += 1
        self.cholesky = _factor_hessian(hessian)
        self.wide_hessian = 1 + whitening.wide_std**2 * gram_diagonal[whitening.wide_columns]

    def solve(self, gradient: Floats) -> Floats:
        """Return A⁻¹ gradient."""
        forward = self._solve_triangular(gradient[: self.whitening.rank])
        dense = self._solve_triangular(forward, trans="T")
        return np.append(dense, gradient[self.whitening.rank :] / self.wide_hessian)

    def _solve_triangular(self, values: Floats, trans: str = "N") -> Floats:
        return np.asarray(
            linalg.solve_triangular(self.cholesky, values, trans, lower=True, check_finite=False)
        )

    def project(self, theta: Floats) -> Floats:
        """Return the u whose scores are nearest to those of `theta`, shrunk by the prior."""
        wide = self.whitening.wide_std * (self.gram_diagonal * theta)[self.whitening.wide_columns]
        return self.solve(
            np.append(self.projected_gram @ theta[self.whitening.dense_columns], wide)
        )

    @cached_property
    def _inverse_cholesky(self) -> Floats:
        return np.asarray(linalg.lapack.dtrtri(self.cholesky, lower=True)[0])

    def compute_component_statistics(
        self, residual_sums: Floats, u: Floats
    ) -> list[tuple[Floats, Floats]]:
        """Return each term's squared whitened effect and degrees of freedom, by component.

        `residual_sums` is minus the gradient of the summed loss. Both statistics have the same
        expectation at the variances that maximize the marginal likelihood.
        """
        # One more step on the quadratic model, since the mode is only approximate.
        step = self.solve(self.whitening.multiply_transposed_factor(residual_sums) - u)
        residual_sums = residual_sums.copy()
        residual_sums[self.whitening.dense_columns] -= (
            step[: self.whitening.rank] @ self.projected_gram
        )
        whitened = linalg.blas.dtrsm(1.0, self.cholesky, self.projected_gram.T, 1, 1, 1).T
        statistics = []
        for index, (prior, variances) in enumerate(
            zip(self.whitening.priors, self.whitening.variances, strict=True)
        ):
            sums, block = (
                residual_sums[self.whitening.column_slices[index]],
                self.whitening.gram_slices[index],
            )
            if prior.kernels is None:
                signal = variances * self.gram_diagonal[self.whitening.column_slices[index]]
                squares, df = (
                    variances * (sums @ sums),
                    np.sum(signal / (1 + signal), keepdims=True),
                )
            else:
                information = self.gram[block, block] - whitened[:, block].T @ whitened[:, block]
                squares = variances * (prior.kernels @ sums @ sums)
                df = variances * (prior.kernels.reshape(len(variances), -1) @ information.ravel())
            statistics.append(
                (squares.clip(0) / self.whitening.dispersion, df.clip(1e-12, prior.width))
            )
        return statistics

    def _get_covariance_root(self, term: int) -> Floats:
        """Return R such that R'R is the block of A⁻¹ for that term."""
        block = self.whitening.rank_slices[term]
        return self._inverse_cholesky[block.start :, block]

    def compute_log_bayes_factor(self, term: int, u: Floats) -> float:
        """Return the log evidence for a dense term against its absence (Savage and Dickey)."""
        root = self._get_covariance_root(term)
        cholesky = _factor_hessian(root.T @ root)
        whitened = linalg.solve_triangular(
            cholesky, u[self.whitening.rank_slices[term]], lower=True
        )
        noise = self.whitening.dispersion * self.whitening.priors[term].design_effect
        return float(whitened @ whitened / noise / 2 + np.log(cholesky.diagonal()).sum())

    def compute_std_errors(self) -> Floats:
        """Return the posterior standard deviation of each design column's coefficient."""
        variances = np.zeros(len(self.gram_diagonal))
        variances[self.whitening.wide_columns] = self.whitening.wide_std**2 / self.wide_hessian
        for term, (prior, block) in enumerate(
            zip(self.whitening.priors, self.whitening.column_slices, strict=True)
        ):
            if prior.kernels is not None:
                root = self._get_covariance_root(term) @ self.whitening.factors[term].T
                variances[block] = np.square(root).sum(axis=0)
            variances[block] *= prior.design_effect
        return np.sqrt(variances * self.whitening.dispersion)


def _factor_covariance(
    prior: Prior, variances: Floats, gram: Floats, is_constrained: bool
) -> Floats:
    """Return a term's block of L, by a pivoted Cholesky factorization scaled by the data."""
    if prior.kernels is None:
        return np.empty((0, 0))
    if is_constrained and prior.monotone_factors:
        pairs = zip(prior.monotone_factors, np.sqrt(variances), strict=True)
        return np.hstack([factor * std for factor, std in pairs])
    covariance = (variances @ prior.kernels.reshape(len(variances), -1)).reshape(gram.shape)
    if prior.width == 1:
        return np.sqrt(covariance)
    information = np.abs(gram).sum(axis=1)
    scale = np.sqrt(information + 1e-3 * information.mean() + 1e-300)
    scaled = covariance * scale * scale[:, None]
    if scaled.diagonal().max() <= _MIN_DIRECTION_DF:
        return np.empty((prior.width, 0))
    tolerance = max(_MIN_DIRECTION_DF, 1e-14 * scaled.trace())
    triangle, pivots, rank, _ = linalg.lapack.dpstrf(scaled, tol=tolerance, lower=True)
    factor = np.empty((prior.width, rank))
    factor[pivots - 1] = np.tril(triangle[:, :rank])
    return np.asarray(factor / scale[:, None])


def _factor_hessian(hessian: Floats) -> Floats:
    """Return the lower Cholesky factor. Damping it costs iterations, but not accuracy."""
    damping = 1e-14
    while True:
        cholesky, failed = linalg.lapack.dpotrf(hessian.T, lower=True, clean=True)
        if not failed or damping > 1:
            return np.asarray(cholesky)
        hessian = hessian + np.diag(damping * hessian.diagonal())
        damping *= 100
