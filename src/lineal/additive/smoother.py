"""A fit of a list of terms that estimates each term's penalty strength as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.additive.newton import Mode, WhitenedProblem, compute_grams, remove_scaling
from lineal.additive.posterior import Posterior, build_posteriors, make_slices
from lineal.additive.priors import Prior
from lineal.additive.screening import Residuals
from lineal.additive.variances import update_variances
from lineal.matrix import Design
from lineal.objective import Problem
from lineal.preprocessing.blocks import Block, BlockMatrix
from lineal.preprocessing.terms import Term

# The mode need only be roughly right for an update of the variances.
_MAX_GRAMS, _MAX_NEWTON_STEPS, _MAX_CG_STEPS, _MAX_RELATIVE_GAP = 5, 4, 6, 0.05
_MAX_FOLD_STEPS = 8
_MIN_RELATIVE_DISPERSION = 1e-8  # keeps the penalty of an exact fit above rounding
# In units of the null model's variance. Separable classes would raise a variance without bound.
_MAX_VARIANCE, _MAX_CLASS_VARIANCE = 1e3, 1e2


@dataclass(eq=False)
class PenalizedTerm:
    term: Term
    prior: Prior
    block: Block  # on the smoother's rows
    coef: Floats  # (n_outputs, width)
    df: float = 0.0  # effective degrees of freedom, over all outputs


class Smoother:
    """Fits terms to the rows, loss and targets of `template`, which are in memory."""

    def __init__(self, template: Problem) -> None:
        self.problem = remove_scaling(template.drop_all_features())
        self.iterate = self.problem.evaluate(self.problem.null_model.theta)
        self.intercept = self.iterate.theta[:, 0]
        self.n_rows, self.n_outputs = template.design.n_rows, template.n_outputs
        self.weight = template.design.row_weights * (self.n_rows / template.design.weight_sum)
        self.terms: list[PenalizedTerm] = []
        self.posteriors: list[Posterior] = []
        self._grams: list[tuple[Floats, Floats]] = []
        self.residuals = Residuals.from_iterate(self.problem, self.iterate, 1)
        self._min_dispersion = _MIN_RELATIVE_DISPERSION * self.residuals.dispersion
        is_discrete = self.residuals.is_discrete
        self.null_variance = np.full(self.n_outputs, 4.0) if is_discrete else self.noise_variance
        self._max_variance = self.null_variance * (
            _MAX_CLASS_VARIANCE if is_discrete else _MAX_VARIANCE
        )

    @property
    def priors(self) -> list[Prior]:
        return [term.prior for term in self.terms]

    @property
    def df(self) -> float:
        """The effective degrees of freedom of each output, on average."""
        return 1 + sum(term.df for term in self.terms) / self.n_outputs

    @property
    def coef(self) -> Floats:
        return np.column_stack([self.intercept, *(term.coef for term in self.terms)])

    @property
    def noise_variance(self) -> Floats:
        """The variance of the score that one typical row would estimate, for each output."""
        return np.asarray(
            self.residuals.dispersion / (self.residuals.hessians.mean(axis=1) + 1e-12)
        )

    def set_terms(self, terms: Sequence[PenalizedTerm]) -> None:
        self.terms, self._grams, old = list(terms), [], self.problem.design
        design = Design.from_matrix(BlockMatrix([term.block for term in terms]), old.weight)
        self.problem = remove_scaling(self.problem.copy_with(design=design))

    def refit(self, n_updates: int) -> None:
        """Alternate the mode and an update of the variances, and end at the mode."""
        for index in range(n_updates + 1):
            # An update moves the fit little, so a Gram matrix serves until Newton's steps slow.
            is_stale = not self._grams or (index == 2 and not self.problem.loss.is_quadratic)
            for _ in range(_MAX_GRAMS):
                if is_stale:
                    self._grams = compute_grams(self.problem, self.priors, self.iterate)
                self._find_mode()
                is_stale = self.mode.gap > _MAX_RELATIVE_GAP * self.mode.history[-1]
                if not is_stale or self.problem.loss.is_quadratic:
                    break
            self._update(update_priors=index < n_updates)

    def _find_mode(self) -> None:
        dispersion = self.residuals.dispersion
        self.posteriors = build_posteriors(
            self.problem, self.priors, self._grams, dispersion, False
        )
        design, problem = (
            self.problem.design,
            WhitenedProblem(self.problem, self.posteriors, _MAX_CG_STEPS),
        )
        start = design.to_theta(self.coef)
        self.mode: Mode = problem.find_mode(start, 1e-3, dispersion.min(), _MAX_NEWTON_STEPS)
        self.iterate = self.mode.iterate
        coef = design.to_coefficients(self.iterate.theta)
        self.intercept, widths = coef[:, 0], [term.prior.width for term in self.terms]
        for term, block in zip(self.terms, make_slices([1, *widths])[1:], strict=True):
            term.coef = coef[:, block]

    def _update(self, update_priors: bool) -> None:
        if update_priors:
            outputs = zip(
                self.posteriors, -self.n_rows * self.iterate.gradient, self.mode.u, strict=True
            )
            by_output = [
                posterior.compute_component_statistics(sums, u) for posterior, sums, u in outputs
            ]
            by_term = [np.array(term) for term in zip(*by_output, strict=True)]
            squares, df = ([statistics[:, j] for statistics in by_term] for j in range(2))
            is_shared = self.problem.is_multinomial
            update_variances(self.priors, squares, df, self._max_variance, is_shared)
            for term, term_df in zip(self.terms, df, strict=True):
                term.df = float(term_df.sum())
        self.residuals = Residuals.from_iterate(
            self.problem, self.iterate, self.df, self._min_dispersion
        )

    def compute_log_bayes_factor(self, term: PenalizedTerm) -> float:
        index, pairs = self.terms.index(term), zip(self.posteriors, self.mode.u, strict=True)
        return sum(posterior.compute_log_bayes_factor(index, u) for posterior, u in pairs)

    def cross_validate_errors(self, folds: Indices) -> Floats:
        """Return each row's weighted squared error under a fit of these priors to other `folds`."""
        problem, link = self.problem, self.problem.loss.link_function
        weight, errors = problem.design.row_weights, np.zeros(self.n_rows)
        for is_held_out in folds == np.unique(folds)[:, None]:
            rows = np.flatnonzero(~is_held_out & (weight > 0))
            whitened = WhitenedProblem(problem.take_rows(rows, weight[rows]), self.posteriors)
            theta = whitened.find_mode(self.iterate.theta, 1e-3, 0, _MAX_FOLD_STEPS).iterate.theta
            scores = problem.predict_raw(theta)
            if link.is_multiplicative:  # as `Model.max_score` does
                scores = scores.clip(max=scores[rows].max())
            errors += is_held_out * np.square(problem.y - link.inverse(scores)).sum(axis=1)
        return self.weight * errors

    def estimate_squared_error(self) -> float:
        """Estimate a regression's mean squared error on new rows, by generalized CV."""
        problem = self.problem
        predictions = problem.loss.link_function.inverse(problem.predict_raw(self.iterate.theta))
        error = self.weight @ np.square(problem.y - predictions).sum(axis=1) / self.n_rows
        return float(error / max(1 - self.df / self.n_rows, 0.1) ** 2)
