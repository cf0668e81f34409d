"""Online learning: one epoch of stochastic gradient descent on each batch."""

from dataclasses import replace

import numpy as np

from lineal._utils.types import Floats
from lineal.estimators.params import ValidatedParams
from lineal.estimators.polynomial_units import UnitConversion
from lineal.estimators.prepare import FitInputs
from lineal.estimators.record import build_model
from lineal.estimators.target_fit import TargetFit
from lineal.exceptions import InputError
from lineal.model import Model
from lineal.model_selection.tuning import Hyperparameters
from lineal.objective import Iterate, Problem
from lineal.solvers import SGD
from lineal.solvers.proximal.gradient_descent import GradientStepper, compute_decay_factor
from lineal.solvers.result import SolverResult, Status

_MAX_HISTORY_LENGTH = 1000


def fit_batch(inputs: FitInputs, previous: Model | None) -> Model:
    """Return `previous` after one epoch. Columns are standardized by their running moments."""
    params, spec, design = inputs.params, inputs.spec, inputs.spec.problem.design
    assert isinstance(params.solver, SGD) and isinstance(params.alpha, float)
    if params.solver.early_stopping or params.solver.schedule == "linear":
        raise InputError(
            "partial_fit keeps no rows and has no last epoch, so it cannot use early_stopping or "
            "schedule='linear'. Omit them, or use fit."
        )
    if params.loss.needs_auxiliary_estimate:
        name = f"the {params.loss.name} loss's {params.loss.auxiliary_parameter}"
        raise InputError(f"partial_fit cannot estimate {name}. Give a number, or use fit.")
    if not isinstance(params.threshold, float | None):
        raise InputError("partial_fit cannot choose a threshold. Give a probability, or use fit.")
    weight_sum, n_previous_rows, history = spec.problem.sample_weight_sum, 0, []
    if previous is not None:
        if previous.coef.shape != inputs.model.coef.shape:
            n_outputs, n_features = previous.coef.shape
            raise InputError(
                f"X has {design.n_columns - 1} features, but lineal is expecting {n_features} "
                f"features as input, and {n_outputs} output(s). Give every batch the same shape."
            )
        old = previous.get_training_info()
        n_previous_rows = old.n_rows
        history = old.convergence.objective_history[1 - _MAX_HISTORY_LENGTH :]
        batch_weight = weight_sum
        weight_sum += old.n_rows if old.weight_sum is None else old.weight_sum
        fraction, mean_change = batch_weight / weight_sum, design.feature_means - old.feature_means
        old_variance = np.square(old.feature_stds) + fraction * mean_change**2
        stds = np.sqrt(fraction * design.std**2 + (1 - fraction) * old_variance)
        design = design.standardize_with(old.feature_means + fraction * mean_change, stds)
    spec = replace(spec, problem=spec.problem.copy_with(design=design))
    spec = spec.with_penalty_spec(spec.penalty_spec)
    problem = spec.problem.with_penalty(spec.problem.penalty.scale_by(params.alpha))
    if previous is not None:
        coef = np.column_stack([previous.intercept - inputs.target.shift, previous.coef])
        theta = design.to_theta(coef)
    else:
        theta = problem.null_model.theta
        has_no_counts = problem.loss.link_function.is_multiplicative and problem.has_all_zero_target
        if params.is_classifier or has_no_counts:  # the batch's best intercept may be infinite
            theta = 0 * theta
    penalty_scale = spec.penalty_spec.compute_penalty_scale(design)
    iterate = _run_epoch(params, problem, penalty_scale, theta, n_previous_rows)
    history = [*history, problem.compute_objective(iterate)]
    result = SolverResult(iterate.theta, "sgd", Status.MAX_ITER, np.inf, history)
    outputs = list(range(problem.n_outputs))
    fit = TargetFit(outputs, Hyperparameters(params.alpha), spec, problem, result)
    model = build_model(replace(inputs, spec=spec), [fit])
    info = model.get_training_info()
    if previous is not None:
        info = replace(info, baseline=old.baseline + fraction * (info.baseline - old.baseline))
    model.training_info = replace(info, n_rows=n_previous_rows + info.n_rows, weight_sum=weight_sum)
    model.threshold = params.threshold
    # Later batches are fitted on the converted features, and SGD needs them centered.
    conversion = UnitConversion.find(inputs, keep_centers=True) if previous is None else None
    return conversion.convert_model(model, fit) if conversion else model


def _run_epoch(
    params: ValidatedParams,
    problem: Problem,
    penalty_scale: Floats,
    theta: Floats,
    n_previous_rows: int,
) -> Iterate:
    """Run one epoch from `theta`. An automatic step size is reduced until it does not diverge."""
    sgd, link, curvature = params.solver, problem.loss.link_function, 0.0
    assert isinstance(sgd, SGD)
    if link.is_multiplicative:  # one batch's mean of y is too noisy to set the step size
        mean = link.inverse(theta @ problem.design.mean).clip(1e-2 * problem.y.mean())
        curvature = 2 * float(problem.loss.curvature(mean, link.link(mean)).max())
    seed = [params.seed, n_previous_rows]
    stepper = GradientStepper(problem, sgd, penalty_scale, seed, True, curvature)
    schedule = "inverse_sqrt" if sgd.schedule == "auto" else sgd.schedule
    decay = compute_decay_factor(schedule, n_previous_rows / (25 * stepper.batch_size), 1)
    learning_rate = stepper.learning_rate * decay
    initial_objective = problem.compute_objective(problem.evaluate(theta))
    max_objective = (3 if sgd.step is None else 1e4) * initial_objective
    for _ in range(40):
        iterate = problem.evaluate(stepper.run_epoch(theta, None, learning_rate))
        if problem.compute_objective(iterate) <= max_objective + problem.null_model.loss + 1:
            break
        if sgd.step is not None:
            raise InputError(f"The fit diverged: step={sgd.step} is too large. Use step=None.")
        learning_rate, stepper.velocity = learning_rate / 4, 0 * theta
    return iterate
