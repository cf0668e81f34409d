"""The solution for some of the outputs, and the check that it converged."""

import warnings
from dataclasses import dataclass, replace

from sklearn.exceptions import ConvergenceWarning

from lineal.estimators.params import ValidatedParams
from lineal.exceptions import ConvergenceError, format_parameter
from lineal.model_selection.tuning import Hyperparameters
from lineal.objective import Problem
from lineal.solvers import GD
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.result import SolverResult, Status
from lineal.solvers.rounding import estimate_rounding_loss


@dataclass(frozen=True)
class TargetFit:
    """The fit of the outputs that share one set of hyperparameters."""

    outputs: list[int]
    hyperparameters: Hyperparameters
    spec: FitSpec
    problem: Problem  # the convex problem that `result` solves
    result: SolverResult

    def split_outputs(self) -> list[tuple[Problem, SolverResult]]:
        """Return the fit as independent fits: one for each output, or one if it is multinomial."""
        problem, result = self.problem, self.result
        if problem.is_multinomial or problem.n_outputs == 1:
            return [(problem, result)]
        fits = []
        for k in range(problem.n_outputs):
            coef = None if result.coef is None else result.coef[[k]]
            output_result = replace(result, theta=result.theta[[k]], coef=coef, iterate=None)
            fits.append((problem.take_outputs([k]), output_result))
        return fits


def check_rounding_loss(params: ValidatedParams, fit: TargetFit) -> None:
    """Warn if float64 cannot hold or evaluate the coefficients within `tol` of the optimum."""
    if fit.result.status is not Status.CONVERGED:
        return
    if (loss := estimate_rounding_loss(fit.problem, fit.result, params.tol)) > params.tol:
        message = (
            f"Rounding the coefficients to float64 can raise the objective by {loss:.1e} of its "
            f"value, and {format_parameter('tol')} is {params.tol:g}: columns with large means "
            "cancel in each prediction. Subtract a constant from those columns, remove nearly "
            f"collinear ones, or raise {format_parameter('alpha')}."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def check_convergence(params: ValidatedParams, result: SolverResult) -> None:
    """Raise ConvergenceError unless `result` is optimal; only warn if the user limited the fit."""
    solver = params.solver
    if result.status in (Status.CONVERGED, Status.EARLY_STOPPED):
        return
    if result.status is Status.DIVERGED:
        assert isinstance(solver, GD)
        message = (
            f"The fit diverged: step={solver.step} is too large. The best coefficients before "
            "that are kept. Use a smaller step, or step=None."
        )
    elif isinstance(solver, GD) and solver.perturbs_inputs:
        return
    else:
        gap = result.gap / max(result.objective, 1e-300)
        distance = f"is only known to be within {gap:.1e} of" if gap < 1 else "may be far from"
        names = ["max_iter"] if result.status is Status.MAX_ITER else ["alpha", "tol"]
        hint = "" if solver == "auto" else f", or use {format_parameter('solver', 'auto')}"
        message = (
            f"The fit did not converge: after {result.n_iter} iterations of {result.solver}, it "
            f"{distance} the optimum, and {format_parameter('tol')} is {params.tol:g}. "
            f"Raise {' or '.join(map(format_parameter, names))}{hint}."
        )
    if params.max_iter is None and not isinstance(solver, GD):
        raise ConvergenceError(message)
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
