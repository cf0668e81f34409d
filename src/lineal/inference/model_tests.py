"""Tests of a fit against a smaller one, from deviances or from the covariance."""

from typing import NamedTuple

import numpy as np
from scipy import special

from lineal._utils.types import Floats
from lineal.inference.covariance import Covariance, get_likelihood


class ModelTest(NamedTuple):
    """A test of several coefficients: F if `denominator_df` is finite, else χ²."""

    method: str  # "F", "likelihood ratio" or "Wald"
    df: int
    denominator_df: float
    statistic: float
    p_value: float


def has_deviance_test(covariance: Covariance) -> bool:
    """Return True if the assumptions under which deviances have their usual distribution hold."""
    return covariance.cov_type == "classical" and not covariance.statistics.firth


def run_deviance_test(
    covariance: Covariance, deviance_change: float, df: int, residual_df: float
) -> ModelTest:
    """Test a decrease in deviance, with the dispersion of the fit that `covariance` describes."""
    change = max(deviance_change, 0.0)
    if not get_likelihood(covariance.statistics).estimates_dispersion:
        return ModelTest("likelihood ratio", df, np.inf, change, float(special.chdtrc(df, change)))
    statistic = np.nan if covariance.is_exact_fit else change / df / covariance.dispersion
    p_value = float(special.fdtrc(df, residual_df, statistic))
    return ModelTest("F", df, residual_df, float(statistic), p_value)


def run_wald_model_test(covariance: Covariance, whitened: Floats, estimate: Floats) -> ModelTest:
    return ModelTest(
        "Wald", len(estimate), covariance.df, *covariance.run_wald_test(whitened, estimate)
    )


def run_overall_test(
    covariance: Covariance, estimate: Floats, measures: dict[str, float]
) -> ModelTest | None:
    """Test the fit against a constant, or its absorbed effects. `estimate` has a row per output."""
    fit, feature_count = covariance.fit, len(covariance.statistics.feature_shift)
    whitened = covariance.whitened_terms
    has_constant = covariance.statistics.has_intercept or bool(fit.spans_constant)
    df = fit.rank - has_constant * len(estimate)
    if fit.cut_point_factor is not None:
        df -= len(fit.cut_point_factor) - 1  # the intercept is the first cut point
    if df < 1:
        return None
    # The null deviance is at the full model's auxiliary parameter, which would inflate the test.
    has_null_fit = not (covariance.statistics.absorbed or covariance.statistics.estimates_auxiliary)
    if has_deviance_test(covariance) and has_null_fit:
        change = measures["null_deviance"] - measures["deviance"]
        test = run_deviance_test(covariance, change, df, measures["residual_df"])
    else:
        slopes = whitened[:, -feature_count:].reshape(-1, fit.rank)
        if df != len(slopes) or covariance.depends_on_single_row(slopes).any():
            return None
        test = run_wald_model_test(covariance, slopes, estimate[:, -feature_count:].ravel())
    return None if np.isnan(test.statistic) else test
