"""`expand="auto"`: select terms on a sample of the rows, then fit them on all rows."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np
import polars as pl

from lineal._utils.hashing import hash_to_uniform
from lineal._utils.progress import report_progress
from lineal._utils.types import Array, Floats, Indices, TableLike
from lineal.additive.axes import clip_line
from lineal.additive.final_fit import AdditiveFit, fit_terms
from lineal.additive.nonlinearity import NonlinearityEstimate, estimate_nonlinearity
from lineal.additive.selection import select_terms
from lineal.additive.smoother import Smoother
from lineal.additive.space import SearchSpace
from lineal.estimators.fit import finalize_model, fit_targets, make_threshold_folds
from lineal.estimators.params import ValidatedParams, find_additive_conflict
from lineal.estimators.prepare import FitInputs, prepare_fit
from lineal.estimators.record import build_model
from lineal.estimators.target_fit import TargetFit, check_convergence
from lineal.exceptions import (
    ParameterError,
    format_parameter,
    make_unknown_option_error,
    warn_data,
)
from lineal.losses import Loss, Poisson
from lineal.model import Model
from lineal.model.fit_info import NoStatistics
from lineal.model_selection import Auto
from lineal.model_selection.copies import combine_keys, compute_problem_keys
from lineal.model_selection.threshold_tuning import select_threshold, tabulate_predictions
from lineal.model_selection.tuning import Hyperparameters
from lineal.objective import Problem
from lineal.partitions import Dataset, Partitions
from lineal.preprocessing.basis import Additive
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.terms import Linear, OneHot
from lineal.schema.frames import take_rows
from lineal.solvers.result import StoppingCriteria
from lineal.thresholds import Rule

# Terms are selected on at most this many rows, and table cells. The million-row line of
# benchmarks/additive.py is above them.
MAX_SELECTION_ROWS, _MAX_SELECTION_CELLS = 100_000, 20_000_000
_MAX_GRAM_ENTRIES = 1500**2  # of the straight lines, over all outputs
# The test of a plain fit must cost little beside it: see benchmarks/command.py.
_MAX_SCREENED_ROWS, _MAX_SCREENED_TERMS = 10_000, 200
_NO_TESTS = (
    "Curves and pairs are penalized: compute_term_effects() gives each term with its band. For "
    "tests, fit a formula with bs(x, df) and no penalty."
)
SIGNS = {"increasing": 1.0, "decreasing": -1.0}


def fit_additive(params: ValidatedParams, data: Dataset) -> Model:
    inputs, additive = prepare_fit(params, data), params.expand
    encoder, problem = inputs.model.encoder, inputs.spec.problem
    assert encoder is not None and isinstance(additive, Additive)
    signs = _resolve_monotone(additive, inputs, encoder)
    losses = _list_losses(additive, inputs)
    has_text = not all(isinstance(term, Linear | OneHot) for term in encoder.terms)
    plain_fits = fit_targets(inputs) if has_text else None
    if _can_search(inputs, encoder, is_required=bool(signs) or additive.log_link is True):
        space, sample = sample_rows(inputs, MAX_SELECTION_ROWS)
        space.signs, space.ridge = signs, None if isinstance(params.alpha, Auto) else params.alpha
        space.max_pairs = (
            np.inf if isinstance(additive.interactions, str) else additive.interactions
        )
        set_text_ridge(space, inputs, plain_fits)
        selection = select_terms(space, sample, losses)
        if not selection.is_plain or losses[0] is not problem.loss:
            return fit_selected_terms(inputs, data, selection.smoother)
    model = finalize_model(inputs, plain_fits or fit_targets(inputs))
    terms = [clip_line(term) if isinstance(term, Linear) else term for term in encoder.terms]
    return replace(model, encoder=encoder.with_terms(terms))


def screen_plain_fit(
    params: ValidatedParams, model: Model, partitions: Partitions[Dataset]
) -> NonlinearityEstimate | None:
    """Test a plain `model` for curves and pairs, on a sample of the frames that it was fitted on.

    Return None where `expand="auto"` does not apply.
    """
    encoder, n_rows = model.encoder, model.get_training_info().n_rows
    if encoder is None or params.expand is not None or find_additive_conflict(params):
        return None
    if not 0 < sum(isinstance(x, Linear | OneHot) for x in encoder.terms) <= _MAX_SCREENED_TERMS:
        return None

    def take_sample(dataset: Dataset) -> list[Dataset]:
        uniform = hash_to_uniform(np.arange(len(dataset.X), dtype=np.uint64))
        rows = np.flatnonzero(uniform < _MAX_SCREENED_ROWS / n_rows)
        return [Dataset(*(None if x is None else take_rows(x, rows) for x in dataset))]

    frames, *arrays = zip(*partitions.reduce(take_sample, operator.add), strict=True)
    others = (None if values[0] is None else np.concatenate(values) for values in arrays)
    inputs = prepare_fit(params, Dataset(pl.concat(frames), *others), model.classes, encoder)
    problem = inputs.spec.problem
    coef = np.column_stack([model.intercept - inputs.target.shift, model.coef])
    space, _ = sample_rows(inputs, problem.design.n_rows)
    return estimate_nonlinearity(space, problem, problem.design.to_theta(coef))


def _can_search(inputs: FitInputs, encoder: Encoder, is_required: bool) -> bool:
    n_lines = sum(isinstance(term, Linear) for term in encoder.terms)
    problem = inputs.spec.problem
    if n_lines**2 * problem.n_outputs > _MAX_GRAM_ENTRIES:
        limit = int(np.sqrt(_MAX_GRAM_ENTRIES / problem.n_outputs))
        reason = (
            f"{format_parameter('expand', 'auto')} searches at most {limit:,} numeric columns for "
            f"this target, but there are {n_lines:,}."
        )
        if is_required:
            raise ParameterError(f"{reason} Drop some columns.", "expand", inputs.params.expand)
        warn_data(f"{reason} Each is fitted as a straight line.")
        return False
    has_variables = any(isinstance(term, Linear | OneHot) for term in encoder.terms)
    return is_required or (has_variables and problem.design.n_rows > max(n_lines, 10))


def _resolve_monotone(additive: Additive, inputs: FitInputs, encoder: Encoder) -> dict[str, float]:
    signs = {}
    for key, direction in dict(additive.monotone or {}).items():
        is_index = isinstance(key, int) and 0 <= key < len(encoder.input_names)
        name = (
            str(key)
            if str(key) in encoder.input_names or not is_index
            else encoder.input_names[int(key)]
        )
        if name not in encoder.input_names:
            raise make_unknown_option_error("monotone column", key, encoder.input_names)
        if not any(isinstance(term, Linear) and term.name == name for term in encoder.terms):
            message = f"monotone needs a numeric column, but {name!r} is not used as one."
            raise ParameterError(f"{message} Convert it to numbers.", "monotone", key)
        signs[name] = SIGNS[direction]
    return orient_signs(signs, inputs)


def orient_signs(signs: dict[str, float], inputs: FitInputs) -> dict[str, float]:
    """Convert directions of the positive class's probability to those of the score."""
    if signs and inputs.spec.problem.is_multinomial:
        message = "monotone needs two classes, or regression. Fit one class against the rest."
        raise ParameterError(message, "monotone", list(signs))
    return {name: -sign if inputs.target.positive == 0 else sign for name, sign in signs.items()}


def _list_losses(additive: Additive, inputs: FitInputs) -> list[Loss]:
    """Return the loss as given, and Poisson's quasi-likelihood where it may stand in for it."""
    problem = inputs.spec.problem
    if additive.log_link is False or problem.loss.link_function.is_multiplicative:
        return [problem.loss]
    shift = inputs.target.shift
    is_allowed = problem.loss.is_quadratic and not problem.has_offset and not shift.any()
    is_allowed = is_allowed and problem.targets.y.min() >= 0 and not problem.has_all_zero_target
    if additive.log_link == "auto":
        return [problem.loss, Poisson()] if is_allowed and len(shift) == 1 else [problem.loss]
    if not is_allowed:
        raise ParameterError(
            "log_link=True needs the squared loss, no offset, and a y that is never negative and "
            f"varies by over 1%. Use log_link='auto', or {format_parameter('loss', 'poisson')}.",
            "log_link",
            True,
        )
    return [Poisson()]


def sample_rows(inputs: FitInputs, max_rows: int) -> tuple[SearchSpace, Problem]:
    """Collect about `max_rows` rows, the same in any partitioning, with their targets."""
    problem, encoder = inputs.spec.problem, inputs.model.encoder
    assert encoder is not None
    fraction = min(max_rows, _MAX_SELECTION_CELLS / len(encoder.terms)) / problem.design.n_rows
    seed, select_columns = np.uint64(inputs.params.seed << 32), encoder.select_frame

    has_copies, originals = inputs.splitter.has_copies, inputs.splitter.originals

    def choose_rows(first_row: int, n_rows: int) -> Indices:
        indices = np.arange(first_row, first_row + n_rows, dtype=np.uint64)
        return np.flatnonzero(hash_to_uniform(indices + seed) < fraction)

    def take_targets(partition: Problem) -> tuple[int, list[Floats | None]]:
        metadata, design = partition.metadata, partition.design
        rows = choose_rows(metadata.first_row, design.n_rows)
        groups: Array | None = metadata.groups if originals is None else originals
        if has_copies and originals is None:
            groups = combine_keys(compute_problem_keys(partition))
        arrays = partition.y, design.row_weights, partition.offset, groups
        return metadata.first_row, [None if array is None else array[rows] for array in arrays]

    def take_table(table: TableLike, index: int) -> pl.DataFrame:
        frame = select_columns(table)
        return frame if fraction >= 1 else frame[choose_rows(first_rows[index], frame.height)]

    first_rows, samples = zip(*problem.partitions.collect(take_targets), strict=True)
    y, weight, offset, groups = (
        None if arrays[0] is None else np.concatenate(arrays)
        for arrays in zip(*samples, strict=True)
    )
    assert y is not None and weight is not None
    frames = inputs.tables.map_with_index(take_table).collect(lambda frame: frame)
    rows = encoder.parse(pl.concat(frames, how="vertical_relaxed"))
    design = problem.design.make_intercept_design(len(y), weight if np.ptp(weight) else None)
    design = replace(design, global_weight_sum=None)
    sample = Problem.from_arrays(
        design, problem.loss, y, problem.penalty, problem.n_outputs, offset
    )
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    return SearchSpace(encoder.terms, rows, weight, groups), sample


def set_text_ridge(
    space: SearchSpace, inputs: FitInputs, plain_fits: list[TargetFit] | None
) -> None:
    """Give text terms the prior of `plain_fits`, on the fewer rows of `space`."""
    if plain_fits:
        ratio = inputs.spec.problem.design.n_rows / len(space.weight)
        space.text_ridge = plain_fits[0].hyperparameters.alpha * ratio


def fit_selected_terms(plain_inputs: FitInputs, data: Dataset, smoother: Smoother) -> Model:
    report_progress("Fitting")
    params, encoder = plain_inputs.params, plain_inputs.model.encoder
    assert encoder is not None
    if not params.is_classifier:
        params = replace(params, loss=smoother.problem.loss)
    encoder = encoder.with_terms([term.term for term in smoother.terms])
    inputs = prepare_fit(params, data, encoder=encoder)
    n_rows, dispersion = inputs.spec.problem.design.n_rows, smoother.residuals.dispersion
    for term in smoother.terms:
        if term.prior.ridge and term.prior.components == ("text",):
            term.prior.ridge *= smoother.n_rows / n_rows
    stopping = StoppingCriteria(params.tol, params.max_iter)
    fit = fit_terms(inputs.spec.problem, smoother.priors, dispersion, smoother.coef, stopping)
    check_convergence(params, fit.result)

    if isinstance(alpha := params.alpha, Auto):  # the ridge that a typical term's prior equals
        variances = [prior.variances.sum(axis=1) / dispersion for prior in smoother.priors]
        alpha = float(1 / (n_rows * np.median(variances)))
    outputs = list(range(fit.problem.n_outputs))
    values = Hyperparameters(alpha, tuning_method="marginal likelihood")
    result = replace(fit.result, coef=fit.coef)
    model = build_model(inputs, [TargetFit(outputs, values, inputs.spec, fit.problem, result)])
    model.training_info = replace(
        model.get_training_info(), feature_std_errors=fit.compute_std_errors()
    )
    model.inference_info = NoStatistics(_NO_TESTS)
    if fit.problem.loss.link_function.is_multiplicative:
        # Effects multiply, so a new row that is high in several would get an absurd prediction.
        theta = fit.result.theta
        model.max_score = fit.problem.sum_over_partitions(
            lambda rows: float(rows.design.multiply(theta).max()), max
        )
    threshold = params.threshold
    model.threshold = (
        _tune_threshold(inputs, fit, threshold) if isinstance(threshold, Rule) else threshold
    )
    return model


def _tune_threshold(inputs: FitInputs, fit: AdditiveFit, rule: Rule) -> float:
    """Apply `rule` to each row's probability under a fit of the terms to the other folds."""
    problem, positive, tables = fit.problem, inputs.target.positive, []
    assert positive is not None
    for fold in make_threshold_folds(inputs):
        theta = fit.refit(
            problem.reweight_in_coordinates(fold.compute_train_weights, problem.design)
        )
        tables.append(tabulate_predictions(problem, fold, theta, positive))
    return select_threshold(rule, tables, positive, inputs.model.probabilities)
