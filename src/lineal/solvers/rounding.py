"""The accuracy that a fit loses when its coefficients return to the original units in float64."""

import numpy as np

from lineal._utils.types import Floats
from lineal.matrix.standardization import EPS
from lineal.objective import Problem
from lineal.solvers.result import SolverResult

# With a smaller mean, in standard deviations, a column loses too few digits to hide a direction.
_MIN_RELATIVE_MEAN = 1e5
_MIN_RESOLVED_NORM = 1e-10  # of a unit combination of standardized columns


def estimate_rounding_loss(problem: Problem, result: SolverResult, tol: float) -> float:
    """Return the relative increase of the objective, or 0 if it is far below `tol`."""
    design, null_model = problem.design, problem.null_model
    if not design.has_intercept:
        return 0.0
    # An exact fit has an objective of 0, and no relative accuracy.
    objective = max(result.objective, 1e-6 * null_model.loss, problem.rounding_error / tol, 1e-300)
    # Solvers work on centered columns. In the original units, each column's mean times its
    # coefficient cancels against the intercept, and that sum's rounding error shifts the scores.
    relative_means = np.abs(design.feature_means) * design.scale[1:]
    score_error, loss = EPS * np.abs(result.theta[:, 1:]) @ relative_means, 0.0
    if null_model.mean_hessian * np.sum(score_error**2) > 1e-3 * tol * objective:
        shifted = result.theta.copy()
        shifted[:, 0] += score_error
        loss = problem.evaluate(shifted).loss - problem.evaluate(result.theta).loss
    if relative_means.max(initial=0) > _MIN_RELATIVE_MEAN and not problem.penalty.has_ridge:
        loss += _estimate_truncation_loss(problem, result.theta, relative_means)
    return loss / objective


def _estimate_truncation_loss(problem: Problem, theta: Floats, relative_means: Floats) -> float:
    """Return the decrease that remains in directions that a large mean made look collinear."""
    design, penalty = problem.design, problem.penalty
    is_factored = design.n_columns <= design.n_rows and problem.hessian_cost_in_passes < np.inf
    if not (is_factored and penalty.is_smooth and problem.loss.is_smooth):
        return 0.0
    varying = np.flatnonzero(design.scale[1:])
    centered = design.compute_r_factor()[1:, varying + 1]
    _, norms, directions = np.linalg.svd(centered, full_matrices=False)
    # Below this norm, a combination of the stored columns is only their own rounding error.
    is_resolved = norms > EPS * np.abs(directions) @ relative_means[varying] + _MIN_RESOLVED_NORM
    gradient = problem.evaluate(theta).gradient
    gradient = (gradient - gradient[:, :1] * design.mean)[:, varying + 1]
    slopes = gradient @ directions[is_resolved].T / norms[is_resolved]
    return float(np.sum(slopes**2) / (2 * problem.null_model.mean_hessian))
