"""A model's coefficient table, with tests and intervals where they are valid."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.exceptions import format_names, format_parameter
from lineal.inference.absorbed import describe_absorbed_effects, drop_absorbed_terms
from lineal.inference.availability import explain_missing_statistics
from lineal.inference.covariance import (
    Covariance,
    CovType,
    WeightType,
    build_covariances,
    check_options,
    estimate_dispersion,
    get_likelihood,
)
from lineal.inference.model_tests import run_overall_test
from lineal.inference.render import TERM_ARRAYS, JointTest, Summary
from lineal.losses import Loss
from lineal.losses.registry import LOSSES
from lineal.model import Model
from lineal.model.fit_info import CustomLikelihood, FitStatistics

_MIN_RELIABLE_GROUPS = 30


def summarize(
    model: Model, cov: CovType | None = None, weights: WeightType | None = None, level: float = 0.95
) -> Summary:
    """Build a model's coefficient table, as an estimator's ``summary()`` does.

    It needs neither Numba nor scikit-learn. An unpenalized fit of a likelihood also gets standard
    errors, tests and confidence intervals; for another fit, the notes say why there are none.

    Parameters
    ----------
    model : lineal.model.Model
        A loaded model, or a fitted estimator's ``model_``.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "kernel"}, optional
        The covariance type. The default is "cluster" for a fit with groups, "kernel" for quantile
        regression, "HC1" where the weights require it, and otherwise "classical".
    weights : {"counts"}, optional
        "counts" treats the sample weights as frequency weights. By default they are relative.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    Summary

    Raises
    ------
    ValueError
        If the model does not have the requested covariance type.

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [0, 1, 1, 3]).model_
    >>> lineal.inference.summarize(model).std_err.round(3)
    array([0.495, 0.265])
    """
    check_options(cov, weights, level)
    absorbed = [term.name for term in model.encoder.absorbed_terms] if model.encoder else []
    absorbed_notes, model = describe_absorbed_effects(model), drop_absorbed_terms(model)
    with np.errstate(all="ignore"):
        table = _summarize_estimates(model, level)
        covariances = []
        if isinstance(statistics := model.inference_info, FitStatistics):
            covariances = build_covariances(statistics, cov, weights)
            table = _add_tests(table, model, covariances)
        else:
            reason = explain_missing_statistics(model)
            table.notes.append(f"No standard errors or p-values. {reason}")
        table.notes.extend(_describe_formula(model))
        if model.link_function.is_binary:
            _add_band_width(table, model)
        if model.cut_points is not None:
            table = _insert_cut_points(table, model, covariances)
    if absorbed_notes:  # the effects contain the intercept
        arrays = {name: getattr(table, name)[..., 1:] for name in ("names", *TERM_ARRAYS)}
        table = replace(table, **arrays, absorbed=absorbed, notes=absorbed_notes + table.notes)
    if len(model.coef) > 1:
        return table
    return replace(table, **{name: getattr(table, name)[0] for name in TERM_ARRAYS})


def _summarize_estimates(model: Model, level: float) -> Summary:
    estimate, training = np.column_stack([model.intercept, model.coef]), model.training_info
    if model.link_function.is_multinomial and isinstance(model.inference_info, FitStatistics):
        estimate -= estimate[0].copy()
    if model.classes is not None:
        outputs = [str(label) for label in model.classes.tolist()[-len(estimate) :]]
    else:
        outputs = model.roles.get("target") or [f"y{k}" for k in range(len(estimate))]
    loss_name = training.loss_name.replace("_", " ") if training else "custom"
    title = f"Linear {'regression' if model.classes is None else 'classifier'}, {loss_name} loss"
    if model.settings.get("firth"):
        title += ", Firth's method"
    if model.cut_points is not None:
        title += f": {' < '.join(_list_ranked_classes(model))}"
        outputs = ["score"]
    elif model.classes is not None and len(estimate) == 1:
        title += f": {outputs[0]} against {model.classes[0]}"
    n_targets = len(estimate) if model.classes is None else 1
    alphas = np.broadcast_to(training.alphas if training else np.nan, len(estimate))[:n_targets]
    n_rows = training.n_rows if training else np.nan
    stds = training.feature_stds if training else model.coef[0] * np.nan
    std_err, statistic, p_value, lower, upper, vif = np.full((6, *estimate.shape), np.nan)
    return Summary(
        title=title,
        names=np.array(["(intercept)", *model.feature_names], object),
        outputs=outputs,
        estimate=estimate,
        effect=estimate * np.append(np.nan, stds),
        std_err=std_err,
        statistic=statistic,
        p_value=p_value,
        lower=lower,
        upper=upper,
        vif=vif,
        ratio=model.link_function.ratio_name,
        level=level,
        measures=[{"rows": n_rows, "alpha": alpha} for alpha in alphas.tolist()],
        reference_levels={} if model.encoder is None else model.encoder.reference_levels,
    )


def _add_tests(table: Summary, model: Model, covariances: list[Covariance]) -> Summary:
    """Fill in the standard errors, tests, intervals and goodness-of-fit statistics."""
    covariances = [
        replace(covariance, score_resolution=resolution)
        for covariance, resolution in zip(covariances, _estimate_resolution(model), strict=False)
    ]
    is_multinomial, first = model.link_function.is_multinomial, covariances[0]
    statistics, is_degenerate = first.statistics, np.zeros(len(table.names), bool)
    for k, covariance in enumerate(covariances):
        outputs, fit = slice(1, None) if is_multinomial else slice(k, k + 1), covariance.fit
        whitened_terms = covariance.whitened_terms
        is_testable = ~covariance.depends_on_single_row(whitened_terms)
        is_testable[:, fit.aliased_terms] = False
        if not (statistics.has_intercept and covariance.is_estimable(covariance.intercept_row)):
            is_testable[:, 0] = False
        is_testable[:, 0] &= statistics.absorbed is None
        variance = np.where(is_testable, covariance.compute_variance(whitened_terms), np.nan)
        std_err = np.sqrt(variance)
        if not covariance.is_exact_fit:
            is_degenerate |= (is_testable & np.isnan(variance)).any(axis=0)
        estimate = table.estimate[outputs]
        half_width = covariance.compute_critical_value(table.level) * std_err
        table.std_err[outputs] = std_err
        table.statistic[outputs] = np.nan if covariance.is_exact_fit else estimate / std_err
        table.p_value[outputs] = covariance.compute_p_value(table.statistic[outputs])
        table.lower[outputs], table.upper[outputs] = estimate - half_width, estimate + half_width
        table.vif[outputs, 1:] = fit.vif
        if fit.spans_constant and model.training_info:  # like the intercept, a constant has no VIF
            table.vif[outputs, np.flatnonzero(model.training_info.feature_stds == 0) + 1] = np.nan
        table.vif[outputs, fit.aliased_terms] = np.inf
        table.measures[k] = _compute_measures(model, covariance) | _get_auxiliary_value(model, k)
        table.overall_tests.append(run_overall_test(covariance, estimate, table.measures[k]))
        for column, terms in _find_joint_terms(model).items():
            if len(terms) and is_testable[:, terms].all():
                tested = estimate[:, terms].ravel()
                whitened = whitened_terms[:, terms].reshape(len(tested), -1)
                output = table.outputs[k] if len(covariances) > 1 else None
                statistic, p_value = covariance.run_wald_test(whitened, tested)
                table.joint_tests.append(JointTest(column, output, len(tested), statistic, p_value))
    aliased_terms = sorted({term for fit in statistics.likelihoods for term in fit.aliased_terms})
    aliased = table.names[aliased_terms].tolist()
    table = replace(
        table, cov=first.cov_type, df=first.df, aliased=aliased, _covariances=covariances
    )
    _explain_missing_tests(table, covariances, table.names[is_degenerate].tolist())
    _add_warnings(table, first)
    if statistics.firth:
        table.notes.append(_apply_profiles(table, first))
    if is_multinomial:
        return replace(table, reference_class=table.outputs[0], ratio="odds ratio")
    return table


def _list_ranked_classes(model: Model) -> list[str]:
    assert model.classes is not None and model.class_ranks is not None
    return list(map(str, model.classes[model.class_ranks.argsort()].tolist()))


def _insert_cut_points(table: Summary, model: Model, covariances: list[Covariance]) -> Summary:
    """Return `table` with a row for each cut point in place of the intercept."""
    assert model.cut_points is not None
    estimate = model.cut_points
    rows = dict.fromkeys(TERM_ARRAYS, estimate * np.nan) | {"estimate": estimate}
    for covariance in covariances:
        if covariance.is_estimable(covariance.intercept_row):
            std_err = np.sqrt(covariance.compute_variance(covariance.whitened_cut_points))
            half_width = covariance.compute_critical_value(table.level) * std_err
            rows |= {"std_err": std_err, "statistic": estimate / std_err}
            rows |= {"lower": estimate - half_width, "upper": estimate + half_width}
            rows["p_value"] = covariance.compute_p_value(rows["statistic"])
    arrays: dict[str, Any] = {
        name: np.append(values, getattr(table, name)[0, 1:])[None] for name, values in rows.items()
    }
    names = [f"{lower}|{upper}" for lower, upper in pairwise(_list_ranked_classes(model))]
    return replace(table, names=np.array([*names, *table.names[1:]], object), **arrays)


def _estimate_resolution(model: Model) -> list[float]:
    """Return the rounding error of a typical row's linear predictor, for each output."""
    magnitude: Floats = np.abs(model.intercept)
    if (training := model.training_info) is not None:
        magnitude += np.abs(model.coef) @ np.hypot(training.feature_means, training.feature_stds)
    return [4 * float(np.finfo(float).eps * value) for value in magnitude]


def _explain_missing_tests(
    table: Summary, covariances: list[Covariance], degenerate_terms: list[str]
) -> None:
    """Add a note for each kind of test whose covariance is only rounding error."""
    if any(covariance.is_exact_fit for covariance in covariances):
        table.notes.append(
            "The fit is exact: its residuals are rounding error, so it has no tests."
        )
    if all(covariance.is_exact_fit for covariance in covariances):
        return
    cause = "the rows that determine it have no residuals"
    if table.cov == "cluster":
        cause = (
            "the residuals cancel within each group, as they do when the model has a coefficient "
            "for each group"
        )
    if table.cov == "cluster" and covariances[0].statistics.group_counts:
        cause += ", or two-way clusters with few groups make it negative"
    if degenerate_terms:
        table.notes.append(
            f"No standard error or p-value for {format_names(degenerate_terms)}: the {table.cov} "
            f"variance is only rounding error, because {cause}."
        )
    columns = dict.fromkeys(test.column for test in table.joint_tests if np.isnan(test.p_value))
    if columns and table.cov != "classical":
        if table.cov == "cluster":
            cause = f"there are too few groups for that many coefficients, or {cause}"
        table.notes.append(
            f"No joint test of {format_names(columns)}: in some direction the {table.cov} "
            f"variance is only rounding error, because {cause}."
        )


def _find_joint_terms(model: Model) -> dict[str, Indices]:
    if (encoder := model.encoder) is None:
        return {}
    if encoder.formula is not None:
        groups = encoder.formula.group_features(encoder.terms, encoder.term_slices)
        return {name: features + 1 for name, features in groups.items()}
    levels, sources = encoder.reference_levels, encoder.source_indices
    columns = enumerate(encoder.source_names)
    return {name: np.flatnonzero(sources == index) + 1 for index, name in columns if name in levels}


def _get_auxiliary_value(model: Model, target: int) -> dict[str, float]:
    """Return the loss's scalar auxiliary parameter, such as theta, by its name."""
    loss = model.training_info.losses[target] if model.training_info else None
    if not isinstance(loss, dict) or not isinstance(settings := loss.get("settings"), dict):
        return {}
    name = LOSSES.get(str(loss.get("name")), Loss).auxiliary_parameter or ""
    return {name: float(value)} if isinstance(value := settings.get(name), int | float) else {}


def _describe_formula(model: Model) -> list[str]:
    """Return notes on what a reader who knows R's conventions would not assume."""
    if (encoder := model.encoder) is None or (formula := encoder.formula) is None:
        return []
    notes = []
    if formula.target is not None and model.classes is None:
        notes.append(f"Coefficients and predictions are on the scale of {formula.target}.")
    if formula.offset is not None:
        notes.append(f"The linear predictor includes {formula.offset.name}.")
    if names := [x.name for x in encoder.columns if getattr(x, "has_missing", False)]:
        notes.append(
            f"Rows with missing values in {format_names(names)} are kept, unlike in R: a number is "
            "imputed with its mean before any transform and gets an indicator, and a category "
            "gets a level, or equals no label in I(). Drop those rows for a complete-case analysis."
        )
    return notes


def _compute_measures(model: Model, covariance: Covariance) -> dict[str, float]:
    """Return the goodness-of-fit statistics of one target or of a classifier."""
    statistics, fit = covariance.statistics, covariance.fit
    n, rank = statistics.count_samples(covariance.uses_counts), fit.rank
    rank += statistics.count_absorbed_parameters()
    likelihood, mean_loss = get_likelihood(statistics), np.float64(fit.mean_loss)
    unexplained = mean_loss / fit.null_loss
    if statistics.quantile is not None:  # Koenker and Machado's pseudo-R²
        measures = {"rows": n, "residual_df": n - rank, "quantile": statistics.quantile}
        return measures | {"pseudo_r2": float(1 - unexplained)}
    measures = {"rows": n, "residual_df": n - rank, "deviance": 2 * n * mean_loss}
    measures["null_deviance"] = 2 * n * fit.null_loss
    if likelihood.is_quadratic:
        measures["r2"] = 1 - unexplained
        null_rank = int(statistics.has_intercept or bool(fit.spans_constant))
        measures["adjusted_r2"] = 1 - unexplained * (n - null_rank) / (n - rank)
        if statistics.absorbed and statistics.absorbed.within_null_loss:
            measures["within_r2"] = 1 - mean_loss / statistics.absorbed.within_null_loss
        measures["residual_sd"] = np.sqrt(covariance.dispersion)
    else:
        measures["pseudo_r2"] = 1 - unexplained
        if likelihood.estimates_dispersion or not model.has_probabilities:
            measures["dispersion"] = estimate_dispersion(fit.mean_squared_pearson, n, rank)
    mean_log_likelihood = None
    if isinstance(likelihood, CustomLikelihood):
        weight_type = "counts" if covariance.uses_counts else "relative"
        mean_log_likelihood = (fit.log_likelihoods or {}).get(weight_type)
    elif likelihood.has_log_likelihood:
        mean_log_weight = 0.0 if covariance.uses_counts else statistics.mean_log_weight
        mean_log_likelihood = likelihood.compute_mean_log_likelihood(
            mean_loss, fit.mean_saturated, covariance.dispersion, mean_log_weight
        )
    if mean_log_likelihood is not None and not statistics.has_class_weights:
        measures["log_likelihood"] = n * mean_log_likelihood
        parameter_count = rank + bool(statistics.estimates_auxiliary)
        measures["aic"] = 2 * parameter_count - 2 * n * mean_log_likelihood
        measures["bic"] = np.log(n) * parameter_count - 2 * n * mean_log_likelihood
    return {name: float(value) for name, value in measures.items()}


def _add_warnings(table: Summary, covariance: Covariance) -> None:
    notes, statistics = table.notes, covariance.statistics
    n_samples = statistics.count_samples(covariance.uses_counts)
    if table.aliased:
        others = (
            "the absorbed effects and other columns" if statistics.absorbed else "other columns"
        )
        notes.append(
            f"Aliased: {format_names(table.aliased)}. Each is constant or a linear combination of "
            f"{others}, so its coefficient is not identifiable. Drop the redundant ones."
        )
    if table.cov == "cluster" and (counts := statistics.group_counts):
        notes.append(f"Two-way clusters, of {' and '.join(f'{x:,}' for x in counts)} groups.")
    if table.cov == "HAC":
        notes.append(f"Newey-West errors, for rows in time order, with lags={statistics.lags}.")
    if table.cov == "cluster" and statistics.n_groups < _MIN_RELIABLE_GROUPS:
        notes.append(f"With only {statistics.n_groups} groups, these errors may be too small.")
    if table.cov != "classical" and covariance.fit.unit_leverage_rows.size:
        notes.append("A term that depends on a single row has no robust standard error.")
    allows_counts = table.cov != "HAC" and statistics.quantile is None
    if statistics.has_unequal_weights and n_samples != statistics.weight_sum and allows_counts:
        hint = format_parameter("weights", "counts")
        notes.append(f"Weights are treated as relative. For frequency weights, use {hint}.")
    has_single_trials = statistics.weights_are_trials and not statistics.has_unequal_weights
    if has_single_trials and table.cov == "classical" and abs(covariance.fit.mean_saturated) > 1e-9:
        notes.append(
            "y has proportions, but each row counts as one trial, so these errors are too large. "
            f"Give the trials as weights, or use {format_parameter('cov', 'HC3')}."
        )
    assumes_dispersion = not get_likelihood(statistics).estimates_dispersion
    if table.cov == "classical" and assumes_dispersion and "dispersion" in table.measures[0]:
        worst = max(table.measures, key=lambda measures: measures["dispersion"])
        if worst["dispersion"] > max(1.2, 1 + 3 * np.sqrt(2 / max(worst["residual_df"], 1))):
            notes.append(
                f"Overdispersion: the variance is {worst['dispersion']:.3g} times what the "
                f"{statistics.loss_name} loss assumes, so these errors are too small. "
                f"Use {format_parameter('cov', 'HC1' if statistics.absorbed else 'HC3')}."
            )


def _apply_profiles(table: Summary, covariance: Covariance) -> str:
    """Replace Wald intervals and tests by the profile likelihood's. Return a note that says so."""
    if not (profiles := covariance.fit.profiles):
        return "These are Wald intervals and tests: the fit is too large to profile its likelihood."
    from scipy.interpolate import CubicHermiteSpline

    limit, wald_terms = covariance.compute_critical_value(table.level), []
    for term in np.flatnonzero(np.isfinite(table.std_err[0])):
        profile = profiles[term]
        if profile is None or limit > min(-profile.signed_roots[0], profile.signed_roots[-1]):
            wald_terms.append(table.names[term])
            continue
        spline = CubicHermiteSpline(profile.signed_roots, profile.values, profile.derivatives)
        table.lower[0, term], table.upper[0, term] = spline([-limit, limit])
        table.statistic[0, term] = profile.statistic
    table.p_value[:] = covariance.compute_p_value(table.statistic)
    note = "Terms' intervals and tests come from the profile penalized likelihood"
    if wald_terms:
        note += f", but are Wald's for {format_names(wald_terms)}, beyond the profiled range"
    return f"{note}."


def _add_band_width(table: Summary, model: Model) -> None:
    """Add the distance over which the probability rises from 1/4 to 3/4."""
    score_range = 2 * model.link_function.link(np.array(0.75))
    width = float(score_range / np.linalg.norm(table.estimate[0, 1:]))
    standardized_width = float(score_range / np.linalg.norm(table.effect[0, 1:]))
    table.measures[0]["band_width"] = width
    if np.isfinite(standardized_width):
        table.notes.append(
            f"The uncertain band, where the probability is from 25% to 75%, is {width:.4g} wide in "
            f"the columns' units, or {standardized_width:.3g} standard deviations."
        )
