"""The fit of a formula that has absorbed effects: `y ~ x | a + b`."""

from dataclasses import replace

import numpy as np

from lineal._utils import limits
from lineal._utils.progress import report_progress
from lineal._utils.types import Array, Floats, Indices
from lineal.estimators.params import ABSORBED_ALTERNATIVE, ValidatedParams
from lineal.estimators.prepare import FitInputs, prepare_fit
from lineal.estimators.record import build_model
from lineal.estimators.target_fit import TargetFit, check_convergence
from lineal.exceptions import (
    InMemoryRequiredError,
    InputError,
    SeparationError,
    format_names,
    warn_data,
)
from lineal.fixed_effects.demeaning import Levels
from lineal.fixed_effects.irls import AbsorbedSolver, Rows
from lineal.fixed_effects.pruning import Pruning, prune_rows
from lineal.inference.absorbed import describe_dropped_rows
from lineal.inference.availability import Reason
from lineal.inference.checksums import make_checksums, make_multipliers, sum_checksums
from lineal.inference.fit_statistics import compute_fit_statistics, fit_null_loss
from lineal.losses import Loss
from lineal.matrix import Design
from lineal.matrix.storage import BlockStorage
from lineal.model import Model
from lineal.model.fit_info import AbsorbedEffect, AbsorbedStatistics, FitStatistics, NoStatistics
from lineal.model_selection.tuning import Hyperparameters
from lineal.objective import PenaltyArrays, Problem, RowMetadata
from lineal.partitions import Dataset, Partitions, is_dask
from lineal.preprocessing.blocks import BlockMatrix, OneHotBlock
from lineal.solvers.outer.auxiliary_parameters import refine_auxiliary_parameter
from lineal.solvers.result import SolverResult, Status, StoppingCriteria
from lineal.thresholds import Rule

_DEFAULT_MAX_ITER = 200


def fit_absorbed(params: ValidatedParams, data: Dataset) -> tuple[Model, Loss]:
    """Return the model and the fitted loss.

    The intercept is the mean of the effects over the rows, and each effect is centered on it.
    """
    if isinstance(data.X, Partitions) or is_dask(data.X):
        raise InMemoryRequiredError(
            "Absorbed effects need all rows at once, so they cannot be fitted on data that is "
            f"streamed or on a cluster. Fit on rows that are in memory, or {ABSORBED_ALTERNATIVE}."
        )
    inputs = prepare_fit(replace(params, fit_intercept=True), data)  # the effects span a constant
    problem = inputs.spec.problem
    _check_target(inputs)
    regressors, blocks = _encode_features(inputs)
    codes, y = [block.codes for block in blocks], problem.y[:, 0]
    pruning = prune_rows(
        codes, problem.loss.get_separation_signs(y) if problem.loss.can_separate else None
    )
    if not len(y[pruning.rows]):
        raise InputError(
            "The absorbed effects fit every row exactly: each row is the only one in a level, or "
            "y is the same extreme value throughout its level. Absorb columns with fewer levels."
        )
    report_progress("Fitting")
    fit = _DemeanedFit(inputs, regressors, blocks, pruning.rows)
    fit.solve(problem.loss)
    if params.loss.needs_auxiliary_estimate:
        stopping = StoppingCriteria(to_machine_precision=True)
        spec = replace(inputs.spec, problem=fit.problem, stopping=stopping)
        refine_auxiliary_parameter(spec, fit.result, fit.solve)
    check_convergence(params, fit.result)

    coef = _collect_coefficients(problem, fit.solver, codes, pruning)
    problem = problem.copy_with(loss=fit.solver.loss)
    result = replace(fit.result, theta=problem.design.to_theta(coef), coef=coef)
    model = build_model(
        inputs, [TargetFit([0], Hyperparameters(0.0), inputs.spec, problem, result)]
    )
    model.inference_info = _compute_statistics(inputs, fit, codes, pruning)
    assert not isinstance(params.threshold, Rule)
    model.threshold = params.threshold
    counts = pruning.count_removed(False), pruning.count_removed(True)
    if note := describe_dropped_rows(*counts, model):
        warn_data(note)
    return model, problem.loss


def _check_target(inputs: FitInputs) -> None:
    classes = inputs.target.classes
    if classes is not None and len(classes) > 2:
        raise InputError(
            f"Absorbed effects need two classes, but y has {len(classes)}. Fit one class against "
            f"the rest, or {ABSORBED_ALTERNATIVE}."
        )
    if (count := inputs.target.n_outputs) > 1:
        raise InputError(f"Absorbed effects need one target, but y has {count}. Fit each in turn.")


def _encode_features(inputs: FitInputs) -> tuple[Floats, list[OneHotBlock]]:
    """Return a row for each regressor, and the block of each absorbed effect."""
    encoder = inputs.model.encoder
    assert encoder is not None
    if isinstance(storage := inputs.spec.problem.design.storage, BlockStorage):
        features = storage.X
    else:
        [features] = inputs.tables.collect(encoder.encode)
    split = len(features.blocks) - len(encoder.absorbed_terms)
    regressors = BlockMatrix(features.blocks[:split], features.shape[0])
    cell_count, hint = regressors.shape[0] * regressors.shape[1], "Absorb the large categories too."
    limits.check_limit(limits.MAX_DENSE_CELLS, cell_count, "cells of regressors", hint)
    blocks = [block for block in features.blocks[split:] if isinstance(block, OneHotBlock)]
    assert all(block.codes.min() >= 0 for block in blocks)  # the kernels do not check bounds
    return regressors.toarray("F").T, blocks


class _DemeanedFit:
    """The fit of `rows`. `problem` and `result` restate it on the demeaned regressors, with the
    rest of the score as an offset, so that they give the covariance of the coefficients."""

    def __init__(
        self,
        inputs: FitInputs,
        regressors: Floats,
        blocks: list[OneHotBlock],
        rows: Indices | slice,
    ) -> None:
        self._inputs, full = inputs, inputs.spec.problem
        levels = Levels([block.codes[rows] for block in blocks], [block.width for block in blocks])
        weight = full.design.row_weights[rows]
        offset = 0.0 if full.offset is None else full.offset[rows, 0]
        regressors = regressors if isinstance(rows, slice) else regressors.take(rows, axis=1)
        used = Rows(levels, regressors, full.y[rows, 0], weight / weight.sum(), offset)
        self.solver = AbsorbedSolver(used, full.loss)
        self._weight = None if full.design.weight is None else weight
        columns = (x[rows] if isinstance(x, np.ndarray) else x for x in full.metadata)
        self._metadata = RowMetadata._make(columns)

    def solve(self, loss: Loss) -> tuple[Problem, SolverResult]:
        solver, max_iter = self.solver, self._inputs.params.max_iter
        solver.loss, status = loss, Status.CONVERGED
        if not solver.solve(max_iter or _DEFAULT_MAX_ITER):
            status = Status.MAX_ITER if max_iter else Status.STALLED
        self._check_separation()
        solver.demean_by_information()
        design = Design.from_matrix(solver.demeaned.T, self._weight)
        offset = (solver.score - solver.coef @ solver.demeaned)[:, None]
        penalty, y = PenaltyArrays.from_ridge(np.zeros(design.n_columns)), solver.rows.y[:, None]
        self.problem = Problem.from_arrays(design, loss, y, penalty, 1, offset, self._metadata)
        theta = design.to_theta(np.append(0.0, solver.coef)[None])
        self.result = SolverResult(theta, "irls", status, solver.gap, solver.history)
        return self.problem, self.result

    def _check_separation(self) -> None:
        if (features := np.flatnonzero(self.solver.is_diverging)).size:
            names = self._inputs.model.feature_names
            raise SeparationError(
                f"With the absorbed effects, {format_names([names[j] for j in features])} can "
                "predict some rows without error, so the likelihood has no maximum and "
                "coefficients grow without bound. Drop such a column, or those rows."
            )


def _collect_coefficients(
    problem: Problem, solver: AbsorbedSolver, codes: list[Array], pruning: Pruning
) -> Floats:
    """Return the intercept, the regressors' coefficients and the effects, as one row."""
    intercept, effects = solver.intercept, []
    for level_slice, all_codes in zip(solver.rows.levels.slices, codes, strict=True):
        values = solver.effects[level_slice]
        shares = np.bincount(all_codes[pruning.rows], solver.rows.weight, len(values))
        mean = float(shares @ values)
        intercept += mean
        effects.append(np.where(shares > 0, values - mean, 0.0))
    if pruning.removals:
        coef = np.concatenate([[intercept], solver.coef, np.zeros(solver.rows.levels.count)])
        score = problem.predict_raw(problem.design.to_theta(coef[None]))[:, 0]
        pruning.fit_removed_levels(codes, effects, solver.loss, problem.y[:, 0], score)
    return np.concatenate([[intercept], solver.coef, *effects])[None]


def _compute_statistics(
    inputs: FitInputs, fit: _DemeanedFit, codes: list[Array], pruning: Pruning
) -> FitStatistics | NoStatistics:
    problem, encoder = fit.problem, inputs.model.encoder
    assert encoder is not None
    statistics = compute_fit_statistics(
        [(problem, fit.result)],
        is_penalized=False,
        is_converged=fit.result.status is Status.CONVERGED,
        is_classifier=inputs.params.is_classifier,
        firth=False,
        is_demeaned=True,
        class_weight=inputs.target.class_weight,
        weight_sum=problem.sample_weight_sum,
        estimates_auxiliary=inputs.params.loss.needs_auxiliary_estimate,
        target_shift=float(inputs.target.shift[0]),
    )
    if isinstance(statistics, NoStatistics):
        return statistics
    effects = [
        _summarize_effect(term.name, all_codes[pruning.rows], problem.metadata)
        for term, all_codes in zip(encoder.absorbed_terms, codes, strict=True)
    ]
    [likelihood], offset = statistics.likelihoods, inputs.spec.problem.offset
    within_null_loss = likelihood.null_loss if problem.loss.is_quadratic else None
    counts = pruning.count_removed(False), pruning.count_removed(True)
    original = problem.with_offset(None if offset is None else offset[pruning.rows])
    sums = sum_checksums(original, float(inputs.target.shift[0]))
    statistics = replace(statistics, checksums=make_checksums(sums, has_features=False))
    null_loss = fit_null_loss(original)
    if statistics.weights_are_trials:  # the statistics are per row
        null_loss *= problem.sample_weight_sum / statistics.n_rows
    likelihood = replace(
        likelihood,
        null_loss=null_loss,
        null_space=np.eye(problem.design.n_columns)[likelihood.aliased_terms],
    )
    absorbed = AbsorbedStatistics(effects, *counts, within_null_loss)
    statistics = replace(statistics, likelihoods=[likelihood], absorbed=absorbed)
    if likelihood.rank + statistics.count_absorbed_parameters() >= statistics.n_rows:
        reason: Reason = Reason.NO_RESIDUAL_DF
        return NoStatistics(reason.format(statistics.loss_name, inputs.params.is_classifier))
    return statistics


def _summarize_effect(name: str, codes: Array, metadata: RowMetadata) -> AbsorbedEffect:
    counts = np.bincount(codes)

    def is_nested_in(groups: Array) -> bool:
        group_by_level = np.empty(len(counts), groups.dtype)
        group_by_level[codes] = groups
        return np.array_equal(group_by_level.take(codes), groups)

    is_nested = any(
        is_nested_in(x) for x in (metadata.groups, metadata.second_groups) if x is not None
    )
    checksum = float(make_multipliers(0, len(codes)) @ codes)
    return AbsorbedEffect(name, int(np.count_nonzero(counts)), is_nested, checksum)
