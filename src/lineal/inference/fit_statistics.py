"""The statistics that an unpenalized fit stores, in place of its rows, for its standard errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lineal._utils.labels import find_distinct
from lineal._utils.types import Array, Floats
from lineal.inference.availability import Reason
from lineal.inference.checksums import make_checksums, sum_checksums
from lineal.inference.constant import ImplicitIntercept
from lineal.inference.covariance import estimate_dispersion
from lineal.inference.cut_points import add_cut_point_statistics
from lineal.inference.information import Whitening, compute_information_weights, factor_softmax
from lineal.inference.profile import compute_profiles
from lineal.inference.quantile import KernelPinball
from lineal.inference.sandwich import (
    GroupGradients,
    HCSums,
    compute_cluster_meat,
    compute_hc_meats,
    list_clusterings,
    split_rows,
)
from lineal.losses import Loss
from lineal.losses.registry import LOSSES
from lineal.model.fit_info import (
    CustomLikelihood,
    FitStatistics,
    LikelihoodStatistics,
    NoStatistics,
)
from lineal.objective import PenaltyArrays, Problem
from lineal.solvers.result import SolverResult, StoppingCriteria
from lineal.solvers.smooth.newton import solve_newton

# Limits on the terms of a covariance matrix; several targets share the square of each. They trade
# file size and fit time for available results. No benchmark is known to have set them.
MAX_COVARIANCE_TERMS = 1500  # `Reason.TOO_MANY_TERMS` states this number
MAX_SANDWICH_TERMS = 400  # for HC0 to HC3, unless the weights make one of them the default


def compute_fit_statistics(
    fits: list[tuple[Problem, SolverResult]],
    *,
    is_penalized: bool,
    is_converged: bool,
    is_classifier: bool,
    firth: bool,
    class_weight: Floats | None,
    weight_sum: float,
    target_shift: float,
    estimates_auxiliary: bool = False,
    is_demeaned: bool = False,
) -> FitStatistics | NoStatistics:
    """Return `Model.inference_info` for `fits`: one per target, or one for a classifier."""
    problem, result = fits[0]
    loss, design = problem.loss, problem.design
    is_builtin = type(loss) is LOSSES.get(loss.name)
    loss_name = loss.name if is_builtin else "custom"

    def reject(reason: Reason) -> NoStatistics:
        return NoStatistics(reason.format(loss_name, is_classifier))

    n_entries = len(fits) * (max(1, problem.n_outputs - 1) * design.n_columns) ** 2
    if is_penalized:
        return reject(Reason.PENALIZED)
    quantile = loss.baseline_quantile if is_builtin and not loss.is_smooth else None
    has_theory = loss.is_likelihood or quantile is not None
    if not has_theory or (is_classifier and not loss.link_function.gives_probabilities):
        return reject(Reason.NOT_A_LIKELIHOOD)
    if problem.penalty.has_bounds:
        return reject(Reason.BOUNDED)
    if not is_converged:
        return reject(Reason.NOT_CONVERGED)
    if firth and (class_weight is not None or problem.metadata.groups is not None):
        return reject(Reason.FIRTH)
    if n_entries > MAX_COVARIANCE_TERMS**2:
        return reject(Reason.TOO_MANY_TERMS)
    n_rows = design.n_rows
    rows: _RowSummary = problem.sum_over_partitions(
        lambda partition: _RowSummary.from_partition(partition, target_shift)
    )
    group_counts = [len(labels) for labels in rows.groups]
    if 1 in group_counts:
        return reject(Reason.ONE_GROUP)

    has_class_weights = class_weight is not None and bool(np.ptp(class_weight))
    has_unequal_weights = bool(rows.min_weight < rows.max_weight)
    needs_sandwich = (has_unequal_weights or has_class_weights) and not loss.estimates_dispersion
    stores_hc = not firth and (needs_sandwich or n_entries <= MAX_SANDWICH_TERMS**2)
    may_be_counts = rows.has_integer_weights and rows.max_weight > 1 and not loss.weights_are_trials
    with np.errstate(all="ignore"):
        if quantile is None:
            likelihoods = [
                _summarize_likelihood(*fit, stores_hc, may_be_counts, is_demeaned=is_demeaned)
                for fit in fits
            ]
        else:
            likelihoods = list(filter(None, (_summarize_quantile(*fit, quantile) for fit in fits)))
        if is_cumulative := loss.link_function.is_cumulative:
            likelihoods = [add_cut_point_statistics(likelihoods[0], problem, result.theta)]
    if len(likelihoods) < len(fits):
        return reject(Reason.TIED_RESIDUALS)
    rank = likelihoods[0].rank
    if not rank or (rank >= n_rows and not (firth or loss.weights_are_trials)):
        return reject(Reason.NO_RESIDUAL_DF)
    if loss.weights_are_trials:
        likelihoods = [_scale_by_trials(fit, weight_sum / n_rows) for fit in likelihoods]
        has_unequal_weights, weight_sum = has_unequal_weights or weight_sum != n_rows, n_rows
    if firth:
        profiles = compute_profiles(problem, result.theta, weight_sum)
        likelihoods = [replace(likelihoods[0], profiles=profiles)]
    statistics = FitStatistics(
        loss_name=loss_name,
        variance_power=loss.variance_power or 0,
        firth=firth,
        has_intercept=design.has_intercept,
        n_rows=n_rows,
        weight_sum=weight_sum,
        has_unequal_weights=has_unequal_weights,
        has_class_weights=has_class_weights,
        mean_log_weight=float(rows.log_weight_sum / n_rows - np.log(design.weight_sum / n_rows)),
        n_groups=min(group_counts, default=0),
        feature_shift=np.array(design.shift),
        likelihoods=likelihoods,
        weights_are_trials=loss.weights_are_trials or None,
        estimates_auxiliary=(estimates_auxiliary and not is_cumulative) or None,
        custom_likelihood=None if quantile is None else CustomLikelihood(False, False),
        group_counts=group_counts if len(group_counts) > 1 else None,
        quantile=quantile,
        checksums=make_checksums(rows.checksums),
    )
    return statistics if is_builtin else _add_custom_likelihood(statistics, loss)


def _scale_by_trials(fit: LikelihoodStatistics, mean_trials: float) -> LikelihoodStatistics:
    """Convert means per trial to means per row."""
    return replace(
        fit,
        mean_loss=fit.mean_loss * mean_trials,
        mean_squared_pearson=fit.mean_squared_pearson * mean_trials,
        mean_saturated=fit.mean_saturated * mean_trials,
        null_loss=fit.null_loss * mean_trials,
        inverse_factor=fit.inverse_factor / np.sqrt(mean_trials),
        meats={name: meat * mean_trials for name, meat in fit.meats.items()},
    )


def _add_custom_likelihood(statistics: FitStatistics, loss: Loss) -> FitStatistics:
    """Store what the summary would ask of `loss`, since a model file cannot hold its class."""

    def add_log_likelihoods(fit: LikelihoodStatistics) -> LikelihoodStatistics:
        values = {}
        for weight_type, log_weight in (("relative", statistics.mean_log_weight), ("counts", 0.0)):
            n_samples, dispersion = statistics.count_samples(weight_type == "counts"), 1.0
            if loss.estimates_dispersion and n_samples > fit.rank:
                dispersion = estimate_dispersion(fit.mean_squared_pearson, n_samples, fit.rank)
            values[weight_type] = loss.compute_mean_log_likelihood(
                fit.mean_loss, fit.mean_saturated, dispersion, log_weight
            )
        return replace(fit, log_likelihoods=values) if loss.has_log_likelihood else fit

    with np.errstate(all="ignore"):
        likelihoods = [add_log_likelihoods(fit) for fit in statistics.likelihoods]
    custom_likelihood = CustomLikelihood(loss.estimates_dispersion, loss.is_quadratic)
    return replace(statistics, likelihoods=likelihoods, custom_likelihood=custom_likelihood)


@dataclass(frozen=True)
class _RowSummary:
    """The rows' weights and groups, in a form that adds over partitions."""

    min_weight: float
    max_weight: float
    has_integer_weights: bool
    log_weight_sum: float  # of the weights in the objective
    groups: list[Array]  # the distinct labels in each dimension
    checksums: Floats

    @staticmethod
    def from_partition(partition: Problem, target_shift: float) -> _RowSummary:
        metadata, weight = partition.metadata, partition.metadata.sample_weight
        weight = np.ones(1) if weight is None else weight
        log_sum = 0.0 if partition.design.weight is None else np.log(partition.design.weight).sum()
        dimensions = metadata.groups, metadata.second_groups
        groups = [find_distinct(x)[0] for x in dimensions if x is not None]
        is_integer = not (weight % 1).any()
        checksums = sum_checksums(partition, target_shift)
        return _RowSummary(weight.min(), weight.max(), is_integer, log_sum, groups, checksums)

    def __add__(self, other: _RowSummary) -> _RowSummary:
        return _RowSummary(
            min(self.min_weight, other.min_weight),
            max(self.max_weight, other.max_weight),
            self.has_integer_weights and other.has_integer_weights,
            self.log_weight_sum + other.log_weight_sum,
            list(map(np.union1d, self.groups, other.groups)),
            self.checksums + other.checksums,
        )


def _summarize_quantile(
    problem: Problem, result: SolverResult, quantile: float
) -> LikelihoodStatistics | None:
    """Return None if the density of the residuals cannot be estimated."""
    if (loss := KernelPinball.from_fit(problem, result.theta, quantile)) is None:
        return None
    smoothed, result = problem.copy_with(loss=loss), replace(result, iterate=None)
    fit = _summarize_likelihood(smoothed, result, False, False, problem.loss)
    return replace(fit, mean_loss=float(result.objective))


def _summarize_likelihood(
    problem: Problem,
    result: SolverResult,
    stores_hc: bool,
    may_be_counts: bool,
    fitted_loss: Loss | None = None,
    is_demeaned: bool = False,
) -> LikelihoodStatistics:
    """Compute the statistics of one target or of a classifier, in one more pass over the rows.

    `fitted_loss` is the loss that was minimized, if the loss of `problem` is a smoothed one.
    With `is_demeaned`, effects were absorbed from the design, so its leverages are not the fit's.
    """
    design, theta = problem.design, result.theta
    iterate = None if problem.loss.is_quadratic else result.iterate or problem.evaluate(theta)
    whitening = Whitening.from_fit(problem, theta, iterate)
    n_outputs = max(1, problem.n_outputs - 1)  # softmax has none for its reference class
    factor = stacked_factor = whitening.stack_factor(n_outputs)
    class_factor = None
    if iterate is not None and problem.is_multinomial:
        class_factor = factor_softmax(problem, iterate, whitening)
        factor = factor @ class_factor

    def sum_partition(
        partition: Problem,
    ) -> tuple[Floats, HCSums | None, dict[int, GroupGradients]]:
        gradients, information, means = _compute_residuals(partition, theta)
        rows, metadata = partition.design, partition.metadata
        hc_sums = None
        if stores_hc and whitening.factor.size:
            counts = partition.metadata.sample_weight if may_be_counts else None
            information = None if is_demeaned else information
            hc_sums = compute_hc_meats(rows, whitening, gradients, information, counts)
        if isinstance(loss := partition.loss, KernelPinball) and whitening.factor.size:
            stds = np.sqrt(loss.quantile * (1 - loss.quantile)) * rows.row_weights / rows.weight_sum
            meat = whitening.compute_gram(rows, stds[:, None], np.arange(rows.n_rows))
            hc_sums = HCSums({"kernel": meat}, [])
        labels = list_clusterings(metadata.groups, metadata.second_groups)
        by_group = (GroupGradients.from_rows(rows, gradients, groups) for groups in labels)
        return means, hc_sums, dict(enumerate(by_group))

    means, hc_sums, by_group = problem.sum_over_partitions(sum_partition)
    meats, unit_leverage_rows = (hc_sums.meats, hc_sums.unit_leverage_rows) if hc_sums else ({}, [])
    if by_group and factor.size:
        meats["cluster"] = compute_cluster_meat(
            [x.sums @ stacked_factor for x in by_group.values()], shares_correction=is_demeaned
        )
    if class_factor is not None:
        meats = {name: class_factor.T @ meat @ class_factor for name, meat in meats.items()}
    constant = ImplicitIntercept.find(problem, theta, whitening)
    vif = constant.center_vif(whitening.vif, problem, theta) if constant else whitening.vif
    baseline = constant.problem if constant else problem
    null_loss = fit_null_loss(baseline.copy_with(loss=fitted_loss) if fitted_loss else baseline)
    mean_loss, mean_squared_pearson, mean_saturated = means
    if iterate is not None:
        mean_loss = iterate.loss
    else:
        if result.coef is not None or mean_loss < 1e-10 * null_loss:
            coef = design.to_coefficients(theta) if result.coef is None else result.coef
            mean_loss = problem.evaluate_double_double(coef).loss
        mean_squared_pearson = 2 * mean_loss
    factor = factor.reshape(n_outputs, design.n_columns, factor.shape[1])
    return LikelihoodStatistics(
        mean_loss=float(mean_loss),
        mean_squared_pearson=float(mean_squared_pearson),
        mean_saturated=float(mean_saturated),
        null_loss=float(null_loss),
        inverse_factor=np.ascontiguousarray(factor * design.scale[:, None]),
        aliased_terms=whitening.aliased_columns.tolist(),
        null_space=np.ascontiguousarray(whitening.null_space * design.scale),
        vif=vif[1:],
        meats={name: np.ascontiguousarray(meat) for name, meat in meats.items()},
        unit_leverage_rows=np.array(unit_leverage_rows),
        spans_constant=True if constant else None,
    )


def _compute_residuals(partition: Problem, theta: Floats) -> tuple[Floats, Floats | None, Floats]:
    """Return each row's part of the mean gradient and of the mean information, and these rows' part
    of three means: the quadratic loss, squared Pearson residual and saturated log-likelihood."""
    design, loss = partition.design, partition.loss
    gradients, means = partition.predict_raw(theta), np.zeros(3)  # chunks overwrite their scores
    has_leverage = not (partition.is_multinomial or loss.link_function.is_cumulative)
    information = np.empty(design.n_rows) if has_leverage else None
    for chunk in split_rows(design.n_rows):
        y, score = partition.y[chunk], gradients[chunk]
        weight = np.ones(len(y)) if design.weight is None else design.weight[chunk]
        fraction, gradient = weight / design.weight_sum, loss.gradient(y, score)
        if information is not None:
            information[chunk] = compute_information_weights(partition, score, chunk)
            information[chunk] /= design.weight_sum
        if loss.is_quadratic:
            means[0] += fraction @ gradient[:, 0] ** 2 / 2
        elif loss.estimates_dispersion or not loss.link_function.gives_probabilities:
            means[1] += fraction @ loss.compute_squared_pearson_residuals(y, score, gradient)[:, 0]
            if loss.weights_are_trials and (trials := partition.metadata.sample_weight) is not None:
                saturated = loss.compute_saturated_trials_log_likelihood(y, trials[chunk, None])
            else:
                saturated = loss.compute_saturated_log_likelihood(y)
            means[2] += fraction @ saturated[:, 0]
        gradients[chunk] = gradient * fraction[:, None]
    return gradients[:, 1:] if partition.is_multinomial else gradients, information, means


def fit_null_loss(problem: Problem) -> float:
    """Return the mean loss of the best model that has only an intercept and the offset."""
    loss = problem.loss
    # `null_model` fits the mean of y, which is optimal for an exponential family without an offset.
    is_exponential_family = loss.has_canonical_link or loss.variance_power is not None
    is_mean_optimal = (
        is_exponential_family or loss.link_function.is_binary
    ) and not problem.has_offset
    is_mean_optimal |= not loss.is_smooth  # it then fits a quantile
    if is_mean_optimal or loss.is_quadratic or not problem.design.has_intercept:
        return problem.null_model.loss
    null_problem = problem.drop_all_features().with_penalty(PenaltyArrays.from_ridge(np.zeros(2)))
    start = null_problem.evaluate(null_problem.null_model.theta)
    return solve_newton(null_problem, start, StoppingCriteria(to_machine_precision=True)).objective
