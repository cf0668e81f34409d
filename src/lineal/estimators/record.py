"""Conversion of the solvers' results to a `Model`."""

from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats
from lineal.estimators.prepare import FitInputs
from lineal.estimators.registry import to_json
from lineal.estimators.target_fit import TargetFit
from lineal.losses import Squared
from lineal.model import Model
from lineal.model.fit_info import ConvergenceInfo, TrainingInfo
from lineal.objective import Problem
from lineal.solvers.result import stack_results

_SCORE_SAMPLE_SIZE = 256
_MAX_STEP_WITHOUT_COPY = 8  # up to here, scoring every row is faster than copying the sample


def compute_coefficients(inputs: FitInputs, fit: TargetFit) -> Floats:
    """Return a row for each output of `fit`: its intercept and coefficients in original units."""
    problem, bounds, result = inputs.spec.problem, inputs.spec.penalty_spec, fit.result
    design, penalty = problem.design, problem.penalty
    coef = design.to_coefficients(result.theta) if result.coef is None else result.coef.copy()
    if inputs.params.penalty.lower is not None or inputs.params.penalty.upper is not None:
        # Undo the rounding error of rescaling, so that each bound holds exactly.
        bounded = np.where((result.theta <= penalty.lower)[:, 1:], bounds.lower, coef[:, 1:])
        bounded = np.where((result.theta >= penalty.upper)[:, 1:], bounds.upper, bounded)
        bounded = bounded.clip(bounds.lower, bounds.upper)
        coef[:, 0] -= (bounded - coef[:, 1:]) @ design.feature_means * design.scale[0]
        coef[:, 1:] = bounded
    if problem.is_multinomial:
        # Intercepts sum to 0 over the classes. Under these penalties, each feature's optimum does.
        is_centered = (penalty.is_smooth or penalty.groups is not None) and not penalty.has_bounds
        columns = slice(None) if is_centered else slice(1)
        coef[:, columns] -= coef[:, columns].mean(axis=0)
    coef[:, 0] += inputs.target.shift[fit.outputs]
    return coef + 0.0  # converts -0.0 to 0.0


def _compute_baseline(inputs: FitInputs) -> Floats:
    """Return the class proportions, or each target's best constant prediction."""
    problem, target = inputs.spec.problem, inputs.target
    if target.classes is not None:
        weight_sums = problem.sum_class_weights(len(target.classes))
        return np.asarray(weight_sums / weight_sums.sum())
    loss = Squared() if problem.loss.baseline_quantile is None else problem.loss
    problem = problem.with_offset(None) if problem.has_offset else problem
    return problem.copy_with(loss=loss).fit_intercept_only() + target.shift


def _sample_scores(problem: Problem, coef: Floats) -> Floats:
    """Return the sorted scores under `coef` of evenly spaced rows, by which reports know them."""
    theta, step = problem.design.to_theta(coef), -(-problem.design.n_rows // _SCORE_SAMPLE_SIZE)

    def score_rows(partition: Problem) -> Floats:
        design = partition.design
        rows = np.arange(step // 2, design.n_rows, step)
        if not len(rows):
            return np.empty(0)
        if step <= _MAX_STEP_WITHOUT_COPY:
            return design.multiply(theta)[:, 0].take(rows)
        return design.take_rows(rows, None).multiply(theta)[:, 0]

    return np.sort(problem.sum_over_partitions(score_rows, np.append))


def build_model(inputs: FitInputs, fits: list[TargetFit]) -> Model:
    """Return the model with its coefficients and training record."""
    design, params = inputs.spec.problem.design, inputs.params
    coef = np.empty((inputs.target.n_outputs, design.n_columns))
    for fit in fits:
        coef[fit.outputs] = compute_coefficients(inputs, fit)
    if params.is_classifier:  # it has one target, and stores the binary form of its loss
        target_fits, losses = fits[:1], [fits[0].problem.loss.with_class_count(2)]
    else:
        fit_by_output = {output: fit for fit in fits for output in fit.outputs}
        target_fits = [fit_by_output[output] for output in range(len(coef))]
        losses = [fit.problem.loss for fit in target_fits]
    result = stack_results([fit.result for fit in fits])
    objective_scale = max(result.objective, fits[0].problem.rounding_error * 1e6, 1e-300)
    convergence = ConvergenceInfo(
        solver=result.solver,
        status=str(result.status),
        relative_gap=float(result.gap / objective_scale),
        n_passes=design.read_counter.entries / (design.n_entries or 1),
        objective_history=[float(value) for value in result.history],
        validation_history=result.validation_losses,
    )
    tuned = [fit.hyperparameters for fit in target_fits]
    training_info = TrainingInfo(
        alphas=[values.alpha for values in tuned],
        subset_size=tuned[0].subset_size,
        standardized=[values.is_standardized and bool(params.standardize) for values in tuned],
        tuning_method=tuned[0].tuning_method,
        losses=[to_json(loss) for loss in losses],
        n_rows=design.n_rows,
        baseline=_compute_baseline(inputs),
        feature_means=design.feature_means,
        feature_stds=design.std,
        convergence=convergence,
        score_sample=_sample_scores(inputs.spec.problem, coef[:1]),
    )
    return replace(
        inputs.model,
        coef=coef[:, 1:],
        intercept=coef[:, 0],
        training_info=training_info,
        cut_points=fits[0].problem.loss.link_function.cut_points,
    )
