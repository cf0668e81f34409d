"""Tests between nested models, from the statistics that their fits stored."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lineal._utils.types import TableLike
from lineal.exceptions import InputError, format_parameter
from lineal.inference.availability import explain_missing_statistics
from lineal.inference.covariance import CovType, WeightType, get_likelihood
from lineal.inference.model_tests import (
    ModelTest,
    has_deviance_test,
    run_deviance_test,
    run_wald_model_test,
)
from lineal.inference.models import ModelLike, get_model, name_models
from lineal.inference.render import Summary
from lineal.inference.summary import summarize
from lineal.model import Model
from lineal.model.fit_info import FitStatistics

if TYPE_CHECKING:
    import polars as pl

    from lineal.inference.nesting import Fit


def compare_nested_models(
    *models: ModelLike | Mapping[str, ModelLike],
    cov: CovType | None = None,
    weights: WeightType | None = None,
    data: TableLike | None = None,
) -> pl.DataFrame:
    """Test each model against the next smaller one, as R's ``anova`` does.

    The test is F, with the dispersion of the largest model, if the loss has a dispersion to
    estimate, and otherwise the likelihood ratio. With a robust covariance, such as that of a fit
    with groups, it is Wald's test of the added coefficients.

    Parameters
    ----------
    *models : estimator or lineal.model.Model
        Two or more fits with ``alpha=0`` of one target, or one dict of them by name.
    cov : str, optional
        The covariance type, as in `summarize`.
    weights : {"counts"}, optional
        As in `summarize`.
    data : frame, optional
        The training rows. They are needed only if the nesting depends on the data, as when a
        column of regions is replaced by a column of their towns.

    Returns
    -------
    polars.DataFrame
        A row for each model, the smallest first: `model`, `residual_df`, `deviance`, `aic`, and
        from the second row `method`, `df`, `statistic` and `p_value`.

    Raises
    ------
    ValueError
        If the models are not nested, or differ in their loss, rows, target, weights or offset.

    Examples
    --------
    >>> import lineal
    >>> concrete = lineal.read_table("example:concrete")
    >>> formulas = "compressive_strength ~ age", "compressive_strength ~ poly(age, 3)"
    >>> models = [lineal.LinearRegressor(alpha=0, formula=f).fit(concrete) for f in formulas]
    >>> lineal.inference.compare_nested_models(*models)["df"].to_list()
    [None, 2]
    """
    import polars as pl

    from lineal.inference.nesting import check_same_absorbed_columns, check_same_rows

    items = name_models(models[0] if len(models) == 1 else models)
    named = {name: get_model(name, item) for name, item in items.items()}
    if len(named) < 2:
        raise InputError(f"A nested test needs two or more models, but got {len(named)}.")
    fits = {name: _get_fit(name, model) for name, model in named.items()}
    for pair in pairwise(fits.values()):
        check_same_rows(*pair)
        check_same_absorbed_columns(*pair)
    summaries = {name: summarize(model, cov, weights) for name, model in named.items()}
    cov_types = {summary.cov for summary in summaries.values()}
    counts = {(x.statistics.n_groups, *(x.statistics.group_counts or ())) for x in fits.values()}
    if len(cov_types) > 1 or ("cluster" in cov_types and len(counts) > 1):
        raise InputError(
            "The models have different covariance types or clusters. Fit all with the same "
            f"{format_parameter('groups')}, or pass {format_parameter('cov')}."
        )
    names = sorted(named, key=lambda name: -summaries[name].measures[0]["residual_df"])
    rows: list[dict[str, object]] = []
    for previous, name in zip([None, *names], names, strict=False):
        row = {"model": name, **summaries[name].measures[0]}
        if previous is not None:
            tested = summaries[previous], summaries[name], summaries[names[-1]]
            row |= _test_pair(fits[previous], fits[name], *tested, data)._asdict()
        rows.append(row)
    schema = {"model": str, "residual_df": float, "deviance": float, "aic": float, "method": str}
    schema |= {"df": int, "statistic": float, "p_value": float}
    return pl.DataFrame(rows, schema).fill_nan(None)


def _get_fit(name: str, model: Model) -> Fit:
    from lineal.inference.nesting import Fit

    label, statistics = f"Model {name}", model.inference_info
    if not isinstance(statistics, FitStatistics):
        raise InputError(f"{label} has no tests. {explain_missing_statistics(model)}")
    if statistics.checksums is None:
        raise InputError(f"{label} is from a release that did not record its rows. Fit it again.")
    if len(statistics.likelihoods) > 1:
        raise InputError(f"{label} has several targets. Fit and compare each one separately.")
    return Fit(label, model, statistics, statistics.checksums)


def _test_pair(
    smaller_fit: Fit,
    larger_fit: Fit,
    smaller: Summary,
    larger: Summary,
    largest: Summary,
    data: TableLike | None,
) -> ModelTest:
    from lineal.inference.nesting import find_added_features

    added = find_added_features(smaller_fit, larger_fit, data)
    before, after, [covariance] = smaller.measures[0], larger.measures[0], larger._covariances
    pair = f"{smaller_fit.label} and {larger_fit.label}"
    if not (df := round(before["residual_df"] - after["residual_df"])):
        raise InputError(f"{pair} are the same model, so there is nothing to test. Remove one.")
    if has_deviance_test(covariance):
        change = before["deviance"] - after["deviance"]
        if "aic" in after and not get_likelihood(covariance.statistics).estimates_dispersion:
            # Deviances are not comparable if each fit estimates a parameter of its loss.
            change = 2 * (after["log_likelihood"] - before["log_likelihood"])
        if change < -1e-6 * (after["deviance"] + 1e-6 * after["null_deviance"]):
            raise InputError(
                f"{pair} are not nested: the larger fits worse. Fit both on the same rows."
            )
        residual_df = largest.measures[0]["residual_df"]
        return run_deviance_test(largest._covariances[0], change, df, residual_df)
    whitened = covariance.whitened_terms[:, 1:]
    if added is None or len(added) * len(whitened) != df:
        raise InputError(
            f"{pair} need a Wald test, which requires that the larger only adds terms, none of "
            "them aliased. Write it as the smaller one plus terms, or use test_hypothesis."
        )
    estimate = np.atleast_2d(larger.estimate)[-len(whitened) :, -whitened.shape[1] :][:, added]
    tested = whitened[:, added].reshape(df, -1)
    test = run_wald_model_test(covariance, tested, estimate.ravel())
    if np.isnan(test.statistic) or covariance.depends_on_single_row(tested).any():
        raise InputError(
            f"{pair} cannot be tested: the {larger.cov} covariance of the added terms is "
            "singular. Add fewer terms, or use more groups or rows."
        )
    return test
