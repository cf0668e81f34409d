"""The covariance matrix of a summary's terms, and Wald tests of linear restrictions on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._utils.formatting import escape_control_characters
from lineal._utils.json import to_strict_json
from lineal._utils.types import Floats, JsonValue, Mask
from lineal.exceptions import InputError, InputTypeError, format_names
from lineal.inference.covariance import Covariance
from lineal.inference.restrictions import parse_restrictions


@dataclass(frozen=True, eq=False)
class HypothesisTest:
    """The Wald test of linear restrictions, which `Summary.test_hypothesis` returns.

    Attributes
    ----------
    hypothesis : str
        The restrictions.
    estimate, std_err, lower, upper : float or ndarray
        The left side minus the right side, with its standard error and confidence interval. For
        several restrictions they are arrays.
    statistic : float
        F, or χ² if `denominator_df` is infinite. For one restriction it is the square of t or z.
    df : int
        The number of restrictions.
    denominator_df : float
        The summary's `df`.
    p_value : float
        For all the restrictions together.

    Examples
    --------
    >>> import lineal
    >>> summary = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [0, 1, 1, 3]).summary()
    >>> print(summary.test_hypothesis("x0 = 1"))
    x0 = 1: F(1, 2) = 0.1429, p = 0.74
    Left minus right side: -0.1 (std err 0.26458)
    """

    hypothesis: str
    estimate: float | Floats
    std_err: float | Floats
    lower: float | Floats
    upper: float | Floats
    statistic: float
    df: int
    denominator_df: float
    p_value: float

    def to_dict(self) -> dict[str, JsonValue]:
        """Return the attributes as strict JSON.

        Returns
        -------
        dict
            With None for infinity.
        """
        return {name: to_strict_json(np.asarray(x).tolist()) for name, x in vars(self).items()}

    def __str__(self) -> str:
        test = format_test(self.statistic, self.df, self.denominator_df, self.p_value)
        pairs = zip(np.ravel(self.estimate), np.ravel(self.std_err), strict=True)
        values = "; ".join(f"{value:.5g} (std err {std_err:.5g})" for value, std_err in pairs)
        hypothesis = escape_control_characters(self.hypothesis)
        return f"{hypothesis}: {test}\nLeft minus right side: {values}"


def format_test(statistic: float, df: int, denominator_df: float, p_value: float) -> str:
    name = f"χ²({df})" if denominator_df == math.inf else f"F({df}, {denominator_df:.12g})"
    p_text = "< 1e-16" if p_value < 1e-16 else f"= {p_value:.2g}"
    return f"{name} = {statistic:.{4 if statistic < 1e3 else 6}g}, p {p_text}"


def compute_covariance_matrix(covariances: Sequence[Covariance], std_errs: Floats) -> Floats:
    """Return `Summary.covariance`. `std_errs` has a row for each target."""
    matrices = np.full((*std_errs.shape, std_errs.shape[1]), np.nan)
    for matrix, std_err, covariance in zip(matrices, std_errs, covariances, strict=False):
        whitened, has_std_err = _stack_terms(covariance, len(std_err)), np.isfinite(std_err)
        product = np.dot(whitened, covariance.meat) @ whitened.T
        np.copyto(matrix, (product + product.T) / 2, where=np.outer(has_std_err, has_std_err))
    return matrices if len(matrices) > 1 else matrices[0]


def _stack_terms(covariance: Covariance, term_count: int) -> Floats:
    """Return a whitened row for each term of each output. Softmax's reference class has zeros."""
    whitened = covariance.whitened_terms.reshape(-1, covariance.fit.rank)
    if covariance.fit.cut_point_factor is not None:
        return np.vstack([covariance.whitened_cut_points, whitened[1:]])
    whitened = whitened[1:] if covariance.statistics.absorbed else whitened
    return np.pad(whitened, ((term_count - len(whitened), 0), (0, 0)))


def run_hypothesis_test(
    hypothesis: str | Sequence[str],
    covariances: Sequence[Covariance],
    names: list[str],
    coefficients: Floats,
    has_std_err: Mask,
    level: float,
) -> HypothesisTest:
    """Return `Summary.test_hypothesis`, given the terms of all outputs in one sequence."""
    parts = hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis]
    if not all(isinstance(part, str) for part in parts):
        raise InputTypeError("hypothesis must be a string, such as 'a = b', or a list of strings.")
    text = ", ".join(map(str, parts))
    matrix, constants = parse_restrictions(text, names)
    is_used = matrix.any(axis=0)
    if (is_untestable := is_used & ~has_std_err).any():
        raise InputError(
            f"The hypothesis uses {format_names([names[j] for j in np.flatnonzero(is_untestable)])}"
            ", for which the summary has no standard error. Use other terms."
        )
    [target, *others] = np.flatnonzero(is_used.reshape(len(covariances), -1).any(axis=1))
    if others:
        raise InputError("The hypothesis involves several targets. Test each one separately.")
    scales = np.abs(matrix).max(axis=1)
    unit_matrix = matrix / scales[:, None]
    if np.linalg.matrix_rank(unit_matrix[:, is_used]) < len(matrix):
        raise InputError(
            "A restriction of the hypothesis repeats or contradicts the others. Remove it."
        )
    covariance, term_count = covariances[int(target)], len(names) // len(covariances)
    target_matrix = unit_matrix.reshape(len(matrix), -1, term_count)[:, target]
    whitened = target_matrix @ _stack_terms(covariance, term_count)
    with np.errstate(all="ignore"):
        estimate = unit_matrix @ coefficients - constants / scales
        statistic, p_value = covariance.run_wald_test(whitened, estimate)
        std_err = np.sqrt(covariance.compute_variance(whitened))
        half_width = covariance.compute_critical_value(level) * std_err
        rows = scales * np.array([estimate, std_err, estimate - half_width, estimate + half_width])
    if math.isnan(statistic):
        raise InputError(
            f"The {covariance.cov_type} covariance of these restrictions is singular, as it is "
            "for an exact fit or with too few groups, or they overflow. Test fewer restrictions."
        )
    estimates, std_errs, lower, upper = rows if len(matrix) > 1 else rows[:, 0].tolist()
    return HypothesisTest(
        text, estimates, std_errs, lower, upper, statistic, len(matrix), covariance.df, p_value
    )
