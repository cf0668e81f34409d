"""Selection of the cross-validation method, and tuning of alpha and k."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import ParameterError, format_parameter
from lineal.model_selection import alpha_grid
from lineal.model_selection.alpha_grid import Grid, search_grid
from lineal.model_selection.auto import Auto, SelectionRule
from lineal.model_selection.cross_validation import KFoldCV, LossEstimate, PartitionedKFoldCV
from lineal.model_selection.gram_cv import GramCV, supports_gram_cv
from lineal.model_selection.leave_one_out import ApproximateLeaveOneOut, RidgeLeaveOneOut
from lineal.model_selection.scorers import RANKING_METRICS, Scorer, compute_mean_loss
from lineal.model_selection.splitters import DEFAULT_N_FOLDS, Splitter
from lineal.objective import Problem
from lineal.solvers import GD, selection
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.path_solver import PathSolver
from lineal.solvers.result import StoppingCriteria

# A problem is tall if it has both this many rows per parameter and this many rows times
# parameters. Its best alpha is small and nearby fits are similar, so the search starts at a weak
# penalty, and a quadratic approximation replaces most passes over the rows, at a small error.
# benchmarks/everyday.py: the tuned fits of 5,000 by 50 and 100,000 by 100 are tall.
TALL_MIN_ROWS_PER_PARAMETER = 20
TALL_MIN_SIZE = 1e5
# Tuning only ranks the fits, so they stop early. A small problem with the user's `cv` is solved
# exactly, to agree with scikit-learn's cross-validation on the same folds.
_TUNING_STOPPING = StoppingCriteria(1e-5)
# benchmarks/real_tables.py: on text this changes the validation loss by about 0.1%.
_HESSIAN_FREE_STOPPING = replace(_TUNING_STOPPING, ridge_tol=0.02)
# Hessian-free multinomial fits are the most expensive, so fewer validation rows must suffice.
_MULTINOMIAL_MIN_VALIDATION_ROWS = 4000
_EXACT_STOPPING = StoppingCriteria(1e-6, to_machine_precision=True)


@dataclass(frozen=True)
class Hyperparameters:
    """The values for the final fit, and how they were tuned."""

    alpha: float
    subset_size: int | None = None  # the L0 penalty's k
    is_standardized: bool = True  # False if tuning preferred the original scale
    tuning_method: str | None = None
    validation_loss: float = np.nan
    warm_start: Floats | None = None  # coefficients from tuning, on the original scale


class ValidationCurve(NamedTuple):
    estimate_loss: Callable[..., LossEstimate]  # of alpha and, for the L0 penalty, subset_size
    method: str  # stored in the model file
    solver: PathSolver | None = None  # its fits can warm-start the final fit


def build_validation_curves(
    spec: FitSpec, splitter: Splitter, scorer: Scorer, per_output: bool
) -> list[ValidationCurve]:
    """Return a curve for each output, or one for all, by the cheapest method that applies."""
    problem = spec.problem
    is_exact = spec.stopping.to_machine_precision and splitter.cv is not None
    if not is_exact and (_is_tall(problem) or problem.loss.is_quadratic):
        problem = replace(problem, use_quadratic_approximation=True)
    solver = "auto" if isinstance(spec.solver, GD) else spec.solver
    stopping = _EXACT_STOPPING if is_exact else _TUNING_STOPPING
    if not is_exact and selection.is_hessian_free(problem):
        stopping = _HESSIAN_FREE_STOPPING
    spec = replace(spec, problem=problem, solver=solver, stopping=stopping)
    uses_loss = scorer is compute_mean_loss
    is_smooth = problem.loss.is_smooth and problem.penalty.is_smooth
    can_leave_one_out = splitter.allows_leave_one_out and spec.penalty.subset_size is None
    if can_leave_one_out and uses_loss and is_smooth and (curves := _build_loo_curves(spec)):
        return curves if per_output or len(curves) == 1 else [_sum_curves(curves)]
    specs = [spec.take_outputs([k]) for k in range(problem.n_outputs)] if per_output else [spec]
    if uses_loss and problem.use_quadratic_approximation and supports_gram_cv(specs[0]):
        folds = splitter.make_folds(problem)
        if len(folds) > 1:
            method = f"{len(folds)} folds"
            return [ValidationCurve(GramCV(one, folds).estimate_loss, method) for one in specs]
    folds = splitter.make_sufficient_folds(problem)
    if splitter.cv is None and problem.is_multinomial and selection.is_hessian_free(problem):
        n_folds = -(-DEFAULT_N_FOLDS * _MULTINOMIAL_MIN_VALIDATION_ROWS // problem.design.n_rows)
        folds = folds[:n_folds]
    method = f"{len(folds)} folds" if len(folds) > 1 else "a held-out fifth"
    cv_class = PartitionedKFoldCV if problem.is_partitioned else KFoldCV
    return [
        ValidationCurve(cv.estimate_loss, method, cv.solvers[0] if folds else None)
        for cv in (cv_class(output_spec, folds, scorer) for output_spec in specs)
    ]


def _build_loo_curves(spec: FitSpec) -> list[ValidationCurve]:
    """Return a leave-one-out curve for each independent output, or none if k-fold is cheaper."""
    solver = PathSolver(replace(spec, solver="auto"), many_alphas=True)
    problem, outputs = solver.problem, range(spec.problem.n_outputs)
    in_row_space, is_ridge = solver.basis is not None, problem.loss.is_quadratic
    if is_ridge and selection.can_afford_exact_leave_one_out(problem, in_row_space):
        estimate_loss = RidgeLeaveOneOut(solver).estimate_loss
        method = "leave-one-out"
        return [ValidationCurve(partial(estimate_loss, k), method, solver) for k in outputs]
    if not selection.can_afford_approximate_leave_one_out(problem, in_row_space):
        return []
    solvers = [solver]
    if not problem.is_multinomial and len(outputs) > 1:
        solvers = [PathSolver(solver.spec.take_outputs([k]), many_alphas=True) for k in outputs]
    method = "approximate leave-one-out"
    return [ValidationCurve(ApproximateLeaveOneOut(s).estimate_loss, method, s) for s in solvers]


def _is_tall(problem: Problem) -> bool:
    n_rows, n_parameters = problem.design.n_rows, problem.n_parameters
    is_large = n_rows * n_parameters >= TALL_MIN_SIZE
    return is_large and n_rows >= TALL_MIN_ROWS_PER_PARAMETER * n_parameters


def _sum_curves(curves: list[ValidationCurve]) -> ValidationCurve:
    def estimate_loss(alpha: float) -> LossEstimate:
        losses, std_errs = zip(*(curve.estimate_loss(alpha) for curve in curves), strict=True)
        return LossEstimate(sum(losses), sum(std_errs))

    return ValidationCurve(estimate_loss, curves[0].method)


def tune_hyperparameters(
    spec: FitSpec, alpha: Auto | float, splitter: Splitter, scorer: Scorer, per_output: bool
) -> list[Hyperparameters]:
    """Return the best values for each output, or one set for all. A number for `alpha` is kept."""
    auto = alpha if isinstance(alpha, Auto) else Auto()
    results = []
    for output, curve in enumerate(build_validation_curves(spec, splitter, scorer, per_output)):
        if isinstance(alpha, Auto):
            grid = _build_grid(spec.take_outputs([output]) if per_output else spec, auto, splitter)
        else:
            grid = Grid([alpha])
        estimate_loss, subset_size = curve.estimate_loss, None
        if spec.penalty.subset_size == "auto":
            subset_size = _tune_subset_size(spec, curve, grid, auto.rule)
            estimate_loss = partial(estimate_loss, subset_size=subset_size)
        best, estimates = search_grid(estimate_loss, grid, auto.rule, auto.values is not None)
        loss, warm_start = estimates[best].loss, _find_warm_start(curve.solver, best)
        if auto.metric is not None and not np.isfinite(loss):
            message = (
                f"{format_parameter('metric', auto.metric)} is undefined on every fold. "
                f"Use fewer folds, or omit {format_parameter('metric')}."
            )
            raise ParameterError(message, "metric", auto.metric)
        results += [Hyperparameters(float(best), subset_size, True, curve.method, loss, warm_start)]
    return results


def _build_grid(spec: FitSpec, auto: Auto, splitter: Splitter) -> Grid:
    if auto.values is not None:
        return Grid(sorted(auto.values, reverse=True))
    grid = alpha_grid.build_alpha_grid(spec)
    if auto.metric in RANKING_METRICS:  # they do not change as probabilities shrink to a constant
        grid = alpha_grid.drop_values_before_start(grid)
    if _is_tall(spec.problem) and splitter.cv is None and spec.penalty.subset_size is None:
        grid = alpha_grid.start_at_noise_level(grid, spec.problem)
    return replace(grid, is_coarse=selection.is_hessian_free(spec.problem))


def _find_warm_start(solver: PathSolver | None, alpha: float) -> Floats | None:
    if solver is None or solver.basis is not None:
        return None
    result = solver.find_nearest_result(alpha)
    return None if result is None else solver.problem.design.to_coefficients(result.theta)


def _tune_subset_size(
    spec: FitSpec, curve: ValidationCurve, alphas: Grid, rule: SelectionRule
) -> int:
    """Return the L0 penalty's k, tuned under a weak L2 penalty."""
    max_size = min(int(np.count_nonzero(spec.penalty_spec.weights)), spec.problem.design.n_rows)
    sizes, weakest_alpha = alpha_grid.build_subset_size_grid(max_size), alphas.values[-1]
    weak_alpha = alphas.values[min(alphas.start + 3 * alphas.stride, len(alphas.values) - 1)]
    size, estimates = search_grid(lambda k: curve.estimate_loss(weak_alpha, int(k)), sizes, rule)
    best = min(estimates.values())
    # Even a weak L2 penalty hides the signal in the difference of nearly collinear columns.
    if alphas.probes_weakest:
        full_model = curve.estimate_loss(weakest_alpha, int(sizes.values[-1]))
        if full_model.loss < best.loss - best.std_err:
            size, _ = search_grid(lambda k: curve.estimate_loss(weakest_alpha, int(k)), sizes, rule)
    return int(size)
