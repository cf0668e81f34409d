"""Newton's method for a likelihood with absorbed effects, as reweighted least squares.

By the Frisch-Waugh-Lovell theorem, each step regresses the demeaned working residual on the
demeaned regressors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from lineal._utils.types import Floats, Mask
from lineal.fixed_effects.demeaning import RTOL, Demeaner, Levels
from lineal.losses import Loss

_ALIAS_RTOL = 1e-7  # of a regressor's norm, as in R's lm
_MIN_GRAM_EIGENVALUE = 1e-8  # of the correlations; below it, a Gram matrix is too inaccurate
# Of the regressors in a step. Their error slows the convergence, but does not move its limit.
_STEP_RTOL = 1e-5
_DECREMENT_RTOL = 1e-14
_MIN_RELATIVE_CURVATURE = 1e-30
_REFINEMENT_RATIO = 1e-8  # least squares is refined if its loss is this small for its scores
_MAX_HALVINGS = 60
_CHUNK_ROWS = 8192  # few enough to stay in cache
# Once the objective has converged, only a score that diverges still takes steps this large.
_DIVERGING_STEP = 1e-3


@dataclass(frozen=True)
class Rows:
    levels: Levels
    regressors: Floats  # (regressor count, row count); the solver overwrites them
    y: Floats
    weight: Floats  # sums to 1
    offset: Floats | float


class AbsorbedSolver:
    """Minimizes the mean loss of `offset + intercept + coef @ regressors + effects`.

    `demeaned` holds the residuals of the regressors under the latest weights. An aliased regressor
    has zeros there, and a coefficient of 0.
    """

    def __init__(self, rows: Rows, loss: Loss) -> None:
        self.rows, self.loss = rows, loss
        self._means = rows.regressors @ rows.weight
        self.demeaned = rows.regressors
        self.demeaned -= self._means[:, None]
        stds = np.sqrt(np.einsum("ji,ji,i->j", self.demeaned, self.demeaned, rows.weight))
        self._stds = np.maximum(stds, 1e-7 * np.abs(self._means))  # a constant has rounding error
        self._regressor_effects = np.zeros((len(stds), rows.levels.count))
        self._demean_regressors(rows.weight)
        self.is_aliased = _find_aliased(self._factor(slice(None)), self._stds)
        self.demeaned[self.is_aliased] = 0.0
        self.coef, self.effects = np.zeros(len(stds)), np.zeros(rows.levels.count)
        self.is_diverging = np.zeros(len(stds), bool)
        self.history: list[float] = []
        self.gap = np.inf
        self._start()

    @property
    def intercept(self) -> float:
        return float(self._constant - self.coef @ self._means)

    def _start(self) -> None:
        """Regress the scores of means between y and its average, as R's glm does."""
        rows, link = self.rows, self.loss.link_function
        target = rows.y
        if link.gives_probabilities:
            target = np.zeros(len(rows.y))
        elif not link.is_identity:
            target = link.link(0.9 * rows.y + 0.1 * (rows.weight @ rows.y))
            self._demean_regressors(rows.weight * self._compute_information(target), _STEP_RTOL)
        target = target - rows.offset
        self._constant = float(rows.weight @ target)
        self.coef, self.effects, fitted = self._regress(target - self._constant)
        self.score = fitted + (self._constant + rows.offset)
        self.history.append(self._evaluate(self.score))

    def solve(self, max_iter: int) -> bool:
        """Iterate from the current fit to machine precision. Return whether that was reached."""
        rows, loss = self.rows, self.loss
        objective = self._evaluate(self.score)
        if loss.is_quadratic:
            if objective < _REFINEMENT_RATIO * (rows.weight @ self.score**2):
                self._take_step(*self._regress(rows.y - self.score))
                self.history.append(self._evaluate(self.score))
            self.gap = 0.0
            return True
        for _ in range(max_iter):
            y, score = rows.y[:, None], self.score[:, None]
            curvature = np.broadcast_to(loss.curvature(y, score), score.shape)[:, 0]
            curvature = np.maximum(curvature, _MIN_RELATIVE_CURVATURE * curvature.max())
            self._demean_regressors(rows.weight * curvature, _STEP_RTOL)
            coef_step, effect_step, step = self._regress(-loss.gradient(y, score)[:, 0] / curvature)
            self.gap = float(self._weight @ step**2 / 2)
            is_converged = self.gap <= _DECREMENT_RTOL * max(objective, 1e-6 * self._weight.sum())
            size, slack = 1.0, 1e-13 * (objective + self._weight.sum())
            for _ in range(_MAX_HALVINGS):
                if (value := self._evaluate(self.score + size * step)) <= objective + slack:
                    break
                size /= 2
            else:
                return is_converged
            self._take_step(size * coef_step, size * effect_step, size * step)
            self.history.append(objective := value)
            if is_converged:
                self.is_diverging = np.abs(coef_step) * self._stds > _DIVERGING_STEP
                self.is_diverging &= loss.can_separate
                return True
        return False

    def _take_step(self, coef_step: Floats, effect_step: Floats, score_step: Floats) -> None:
        self.coef += coef_step
        self.effects += effect_step
        self.score += score_step

    def demean_by_information(self) -> None:
        """Make `demeaned` orthogonal to the effects in the Fisher information of the fit."""
        if not self.loss.is_quadratic:
            self._demean_regressors(self.rows.weight * self._compute_information(self.score))

    def _compute_information(self, score: Floats) -> Floats:
        return self.loss.compute_fisher_information(self.rows.y[:, None], score[:, None])[:, 0]

    def _evaluate(self, score: Floats) -> float:
        with np.errstate(all="ignore"):  # a long step can overflow, and is then halved
            values = self.loss.value(self.rows.y[:, None], score[:, None])
            return float(self.rows.weight @ values[:, 0])

    def _demean_regressors(self, weight: Floats, rtol: float = RTOL) -> None:
        """Residuals differ from the regressors by effects, so they serve as a warm start."""
        self._weight, self._demeaner = weight, Demeaner(self.rows.levels, weight)
        self._regressor_effects += self._demeaner.demean(self.demeaned, rtol)

    def _regress(self, target: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the coefficients, effects and fitted values of weighted least squares."""
        residuals = target.copy()
        [effects] = self._demeaner.demean(residuals[None])
        coef, is_used = np.zeros(len(self.demeaned)), ~self.is_aliased
        if is_used.any():
            factor = self._factor(is_used)
            for is_last in (False, True):  # refined seminormal equations are as accurate as QR
                step, gradient = np.zeros_like(coef), self.demeaned @ (self._weight * residuals)
                step[is_used] = cho_solve((factor, False), gradient[is_used], check_finite=False)
                coef += step
                if not is_last:
                    residuals -= step @ self.demeaned
        # Not target - residuals, which cancels in a row of tiny weight and a huge target.
        fitted = self.rows.levels.expand(effects) + coef @ self.demeaned
        return coef, effects - coef @ self._regressor_effects, fitted

    def _factor(self, selected: Mask | slice) -> Floats:
        """Return the R of a QR factorization of the weighted, demeaned regressors."""
        gram, size = np.zeros((len(self.demeaned),) * 2), _CHUNK_ROWS
        for start in range(0, len(self._weight), size):
            chunk = self.demeaned[:, start : start + size]
            gram += chunk * self._weight[start : start + size] @ chunk.T
        gram = gram[selected][:, selected]
        norms = np.sqrt(gram.diagonal())
        if norms.all():
            eigenvalues = np.linalg.eigvalsh(gram / norms / norms[:, None])
            if (eigenvalues > _MIN_GRAM_EIGENVALUE).all():
                return np.asarray(np.linalg.cholesky(gram).T)
        weighted = self.demeaned[selected] * np.sqrt(self._weight)
        return np.asarray(np.linalg.qr(weighted.T, mode="r"))


def _find_aliased(factor: Floats, stds: Floats) -> Mask:
    """Return which regressors the effects and the earlier regressors explain."""
    is_aliased, remaining = np.zeros(len(stds), bool), factor.copy()
    for index, column in enumerate(remaining.T):
        norm = np.linalg.norm(column)
        is_aliased[index] = norm <= _ALIAS_RTOL * stds[index]
        if not is_aliased[index]:
            later = remaining[:, index + 1 :]
            later -= np.outer(column / norm, column / norm @ later)
    return is_aliased
