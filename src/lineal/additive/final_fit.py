"""The fit of selected terms on all rows, at the priors that the sample estimated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats
from lineal.additive.newton import WhitenedProblem, compute_grams, remove_scaling
from lineal.additive.posterior import Posterior, build_posteriors
from lineal.additive.priors import Prior
from lineal.objective import Problem
from lineal.solvers.result import SolverResult, StoppingCriteria, make_result

_STEPS_PER_GRAM, _MAX_GRAMS = 8, 10


@dataclass(frozen=True)
class AdditiveFit:
    problem: Problem  # on unscaled columns
    posteriors: list[Posterior]
    result: SolverResult
    coef: Floats  # the intercept and coefficients of each output, in the original units

    def compute_std_errors(self) -> Floats:
        """Return the posterior standard deviation of each feature's coefficient."""
        return np.array([posterior.compute_std_errors()[1:] for posterior in self.posteriors])

    def refit(self, fold_problem: Problem) -> Floats:
        """Return theta for some of the rows, in the same coordinates and at the same priors."""
        problem = WhitenedProblem(fold_problem, self.posteriors)
        return problem.find_mode(self.result.theta, 1e-5, 0, _STEPS_PER_GRAM).iterate.theta


def fit_terms(
    problem: Problem,
    priors: Sequence[Prior],
    dispersion: Floats,
    start: Floats,
    stopping: StoppingCriteria,
) -> AdditiveFit:
    """Minimize mean loss + the priors' penalty, from the coefficients `start`.

    Requires a smooth loss. Stops when the Newton decrement is within `stopping`.
    """
    problem, history = remove_scaling(problem), list[float]()
    design, n_rows = problem.design, problem.design.n_rows
    iterate = problem.evaluate(design.to_theta(start))
    if not iterate.loss <= problem.null_model.loss:
        iterate = problem.evaluate(problem.null_model.theta)
    max_iter = stopping.get_max_iter(_STEPS_PER_GRAM * _MAX_GRAMS)
    for _ in range(_MAX_GRAMS):
        grams = compute_grams(problem, priors, iterate)
        posteriors = build_posteriors(problem, priors, grams, dispersion, is_constrained=True)
        steps = min(_STEPS_PER_GRAM, max_iter + 1 - max(len(history), 1))
        mode = WhitenedProblem(problem, posteriors).find_mode(
            iterate.theta, stopping.tol, n_rows * problem.rounding_error, steps
        )
        iterate, gap = mode.iterate, mode.gap / n_rows
        history[-1:] = [objective / n_rows for objective in mode.history]
        if gap <= stopping.compute_gap_tolerance(problem, history[-1]) or len(history) > max_iter:
            break
    coef = design.to_coefficients(iterate.theta)
    for prior, block in zip(priors, posteriors[0].whitening.column_slices, strict=True):
        if prior.monotone_factors:  # undo rounding, so that the order holds to the last bit
            sign = np.sign(prior.monotone_factors[0][-1, 0])
            coef[:, block] = sign * np.maximum.accumulate(sign * coef[:, block], axis=1)
    result = make_result("newton_cg", problem, stopping, iterate, gap, history)
    return AdditiveFit(problem, posteriors, result, coef)
