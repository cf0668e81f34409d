"""The steps of `fit` after preparation: tune, solve, check, and compute the statistics."""

from dataclasses import replace

import numpy as np

from lineal._utils.progress import report_progress
from lineal.estimators.polynomial_units import UnitConversion
from lineal.estimators.prepare import FitInputs
from lineal.estimators.record import build_model
from lineal.estimators.separability import check_separation
from lineal.estimators.target_fit import TargetFit, check_convergence, check_rounding_loss
from lineal.exceptions import InputError, format_parameter
from lineal.inference.fit_statistics import compute_fit_statistics
from lineal.model import Model
from lineal.model_selection import Auto
from lineal.model_selection.cross_validation import make_fold_solvers
from lineal.model_selection.scorers import make_scorer
from lineal.model_selection.splitters import Fold
from lineal.model_selection.threshold_tuning import select_threshold, tabulate_predictions
from lineal.model_selection.tuning import Hyperparameters, tune_hyperparameters
from lineal.solvers import GD
from lineal.solvers.firth import solve_firth
from lineal.solvers.fit_spec import FitSpec
from lineal.solvers.outer.auxiliary_parameters import initialize_auxiliary_parameter
from lineal.solvers.path_solver import PathSolver
from lineal.solvers.result import Status, StoppingCriteria
from lineal.solvers.selection import can_warm_start
from lineal.thresholds import Rule

# Below this fraction of nonzero entries, standardize="auto" also tunes without standardization.
# That doubles the cost of tuning, but standardizing rare features lets them overfit.
# No benchmark isolates it; tests/model_selection has a case on word counts.
MAX_DENSITY_TO_TUNE_STANDARDIZATION = 0.5


def fit_targets(inputs: FitInputs) -> list[TargetFit]:
    """Tune and solve. A regressor's targets are tuned separately unless the penalty joins them."""
    spec, loss = inputs.spec, inputs.params.loss
    if loss.link_function.is_multiplicative and spec.problem.has_all_zero_target:
        raise InputError(f"The {loss.name} loss needs some y above 0, but all are 0.")
    y = spec.problem.targets.y
    if loss.target_domain == "proportion" and ((y == 0).all(axis=0) | (y == 1).all(axis=0)).any():
        raise InputError(f"The {loss.name} loss needs both successes and failures in y.")
    per_output = not inputs.params.is_classifier and not spec.couples_outputs
    all_outputs = list(range(spec.problem.n_outputs))
    if loss.needs_auxiliary_estimate:
        output_sets = [[output] for output in all_outputs] if per_output else [all_outputs]
        return [_fit_with_auxiliary_parameter(inputs, outputs) for outputs in output_sets]
    tuned = _tune(inputs, spec, per_output)
    if not per_output:
        return [_solve(inputs, all_outputs, tuned[0])]
    outputs_by_values: dict[tuple[float, bool], list[int]] = {}
    for output, values in enumerate(tuned):
        outputs_by_values.setdefault((values.alpha, values.is_standardized), []).append(output)
    return [_solve(inputs, outputs, tuned[outputs[0]]) for outputs in outputs_by_values.values()]


def finalize_model(inputs: FitInputs, fits: list[TargetFit]) -> Model:
    """Check the fits, and return their model with its statistics and threshold."""
    params, threshold = inputs.params, inputs.params.threshold
    for fit in fits:
        check_separation(inputs, fit)
        check_convergence(params, fit.result)
        check_rounding_loss(params, fit)
    model = build_model(inputs, fits)
    is_shrunk, first = any(fit.hyperparameters.alpha > 0 for fit in fits), fits[0]
    model.inference_info = compute_fit_statistics(
        [(first.problem, first.result)] if is_shrunk else first.split_outputs(),
        is_penalized=is_shrunk or params.penalty.subset_size is not None,
        is_converged=first.result.status is Status.CONVERGED and not isinstance(params.solver, GD),
        is_classifier=params.is_classifier,
        firth=params.firth,
        class_weight=inputs.target.class_weight,
        weight_sum=inputs.spec.problem.sample_weight_sum,
        estimates_auxiliary=params.loss.needs_auxiliary_estimate,
        target_shift=float(inputs.target.shift[0]),
    )
    if isinstance(threshold, Rule):
        threshold = _tune_threshold(inputs, first, threshold)
    model.threshold = threshold
    conversion = UnitConversion.find(inputs)
    model = conversion.convert_model(model, first) if conversion else model
    if model.cut_points is not None:  # they replace the intercept
        return replace(model, cut_points=model.cut_points - model.intercept, intercept=np.zeros(1))
    return model


def _tune(inputs: FitInputs, spec: FitSpec, per_output: bool) -> list[Hyperparameters]:
    params, encoder, alpha = inputs.params, inputs.model.encoder, inputs.params.alpha
    if not isinstance(alpha, Auto) and spec.penalty.subset_size != "auto":
        return [Hyperparameters(alpha)] * (spec.problem.n_outputs if per_output else 1)
    scorer = make_scorer(params.auto.metric, inputs.model)
    tunes_standardization = (
        isinstance(alpha, Auto)
        and params.standardize == "auto"
        and (encoder is None or not encoder.has_common_scale.any())
        and spec.problem.design.column_density.mean() < MAX_DENSITY_TO_TUNE_STANDARDIZATION
    )
    best = tune_hyperparameters(spec, alpha, inputs.splitter, scorer, per_output)
    if tunes_standardization:
        spec = _disable_standardization(spec)
        unscaled = tune_hyperparameters(spec, alpha, inputs.splitter, scorer, per_output)
        for output, values in enumerate(unscaled):
            loss = values.validation_loss
            if loss < best[output].validation_loss - 1e-9 * abs(loss):
                best[output] = replace(values, is_standardized=False)
    return best


def _disable_standardization(spec: FitSpec) -> FitSpec:
    is_standardized = np.zeros_like(spec.penalty_spec.is_standardized)
    return spec.with_penalty_spec(replace(spec.penalty_spec, is_standardized=is_standardized))


def _solve(inputs: FitInputs, outputs: list[int], values: Hyperparameters) -> TargetFit:
    report_progress("Fitting")
    spec, warm_start = inputs.spec.take_outputs(outputs), values.warm_start
    spec = spec if values.is_standardized else _disable_standardization(spec)
    if inputs.params.firth:
        problem = spec.problem.with_penalty(spec.problem.penalty.scale_by(0))
        result = solve_firth(problem, problem.sample_weight_sum, spec.stopping)
        return TargetFit(outputs, values, spec, problem, result)
    solver = PathSolver(spec, values.alpha > 0)
    if warm_start is not None and len(warm_start) == len(outputs) and can_warm_start(spec):
        solver.set_warm_start(values.alpha, warm_start)
    result = solver.solve(values.alpha, values.subset_size)
    return TargetFit(outputs, values, spec, solver.solved_problem, result)


def _fit_with_auxiliary_parameter(inputs: FitInputs, outputs: list[int]) -> TargetFit:
    """Alternate twice between tuning alpha and estimating the loss's parameter, such as delta."""
    spec = initialize_auxiliary_parameter(inputs.spec.take_outputs(outputs))
    for _ in range(2):
        [values] = _tune(inputs, spec, per_output=False)
        tuned_spec = spec if values.is_standardized else _disable_standardization(spec)
        solver = PathSolver(tuned_spec, values.alpha > 0)
        result = solver.solve_with_auxiliary_parameter(values.alpha, values.subset_size)
        spec = replace(spec, problem=spec.problem.copy_with(loss=solver.spec.problem.loss))
        if values.tuning_method is None:
            break
    return TargetFit(outputs, values, solver.spec, solver.solved_problem, result)


def make_threshold_folds(inputs: FitInputs) -> list[Fold]:
    report_progress("Choosing the threshold")
    if not (folds := inputs.splitter.make_folds(inputs.spec.problem)):
        name = format_parameter("threshold")
        raise InputError(f"There are too few rows to choose a threshold. Give {name} a number.")
    return folds


def _tune_threshold(inputs: FitInputs, fit: TargetFit, rule: Rule) -> float:
    """Apply `rule` to each row's probability under a fit that did not train on that row."""
    folds = make_threshold_folds(inputs)
    spec, values = replace(fit.spec, stopping=StoppingCriteria(1e-6)), fit.hyperparameters
    design, positive = spec.problem.design, inputs.target.positive
    assert positive is not None
    # A very weak L2 penalty replaces Firth's, to keep the fit of a separable fold finite.
    alpha = 1e-3 / design.n_rows if inputs.params.firth else values.alpha
    tables = []
    for fold, solver in zip(folds, make_fold_solvers(spec, folds, alpha > 0), strict=True):
        if can_warm_start(spec):
            solver.set_warm_start(alpha, design.to_coefficients(fit.result.theta))
        theta = solver.solve(alpha, values.subset_size).theta
        tables.append(tabulate_predictions(solver.spec.problem, fold, theta, positive))
    return select_threshold(rule, tables, positive, inputs.model.probabilities)
