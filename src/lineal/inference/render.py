"""The summary of a model, as text, HTML, a frame and JSON."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineal._utils.formatting import escape_control_characters, format_table
from lineal._utils.json import to_strict_json
from lineal._utils.types import Array, Floats, JsonValue
from lineal.exceptions import InputError
from lineal.inference import hypothesis as wald
from lineal.inference.covariance import Covariance
from lineal.inference.model_tests import ModelTest

if TYPE_CHECKING:
    import polars as pl

MAX_PRINTED_TERMS = 100  # for each output
TERM_ARRAYS = ("estimate", "std_err", "statistic", "p_value", "lower", "upper", "effect", "vif")
MEASURE_LABELS = {"r2": "R²", "adjusted_r2": "adjusted R²", "pseudo_r2": "pseudo-R²"}
MEASURE_LABELS["within_r2"] = "within R²"
MEASURE_LABELS |= {"aic": "AIC", "bic": "BIC", "log_likelihood": "log-likelihood"}

Block = str | list[list[str]]  # a paragraph, or a table under its header


class JointTest(NamedTuple):
    """The Wald test of a category or a formula term: F if the summary's `df` is finite, else χ²."""

    column: str
    output: str | None
    df: int
    statistic: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A model's coefficient table. It prints as text, and displays as HTML in a notebook.

    Arrays have the intercept first, and a row per output if there are several targets or more than
    two classes. A statistic that would not be valid is NaN, and `notes` say why.

    Attributes
    ----------
    title : str
        The type of model and its loss.
    names : ndarray of str
        The name of each term.
    outputs : list of str
        The class or target of each output.
    estimate : ndarray
        The coefficients, in the original units. A binary model's are for ``classes_[1]``.
    effect : ndarray
        The standardized coefficient: the change in score per standard deviation of the feature.
    std_err, statistic, p_value, lower, upper : ndarray
        Standard errors, t or z statistics, p-values, and the bounds of confidence intervals.
    vif : ndarray
        Variance inflation factors.
    ratio : str or None
        The name of ``exp(estimate)``: "odds ratio" or "rate ratio".
    level : float
        The confidence level.
    measures : list of dict
        Goodness-of-fit statistics for each target, such as "deviance", "aic" and "r2".
    reference_levels : dict
        The level of each categorical column that has no one-hot column.
    reference_class : str or None
        The class that an unpenalized softmax model's estimates are relative to.
    cov : str or None
        The covariance type; None if there are no standard errors.
    df : float
        The degrees of freedom of the t distribution; infinite for the normal.
    aliased : list of str
        Features that are constant or a linear combination of others.
    absorbed : list of str
        The absorbed effects, which are not among the terms.
    joint_tests : list of tuple
        A Wald test of each category, and of each term of a formula that has several features:
        ``column, output, df, statistic, p_value``.
    overall_tests : list of tuple
        For each target, the test against a constant: ``method, df, denominator_df, statistic,
        p_value``, or None if there is no such test.
    notes : list of str
        Warnings, such as overdispersion, and why a statistic is missing.
    covariance : ndarray
        The covariance matrix of ``estimate.ravel()``; with several targets, one for each.
    _covariances : sequence
        Private: the factors from which `covariance` and tests are computed.

    Examples
    --------
    >>> import lineal
    >>> summary = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [0, 1, 1, 3]).summary()
    >>> summary.names.tolist(), summary.estimate.round(3).tolist()
    (['(intercept)', 'x0'], [-0.1, 0.9])
    """

    title: str
    names: Array
    outputs: list[str]
    estimate: Floats
    effect: Floats
    std_err: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats
    vif: Floats
    ratio: str | None
    level: float
    measures: list[dict[str, float]]
    reference_levels: dict[str, str]
    reference_class: str | None = None
    cov: str | None = None
    df: float = math.nan
    aliased: list[str] = field(default_factory=list)
    absorbed: list[str] = field(default_factory=list)
    joint_tests: list[JointTest] = field(default_factory=list)
    overall_tests: list[ModelTest | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _covariances: Sequence[Covariance] = ()

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of ``estimate.ravel()``; with several targets, one for each.

        It has NaN in the row and column of each term that has no standard error.
        """
        std_errs = self.std_err.reshape(len(self.measures), -1)
        return wald.compute_covariance_matrix(self._covariances, std_errs)

    def test_hypothesis(self, hypothesis: str | Sequence[str]) -> wald.HypothesisTest:
        """Test linear restrictions on the coefficients by Wald's method, with `covariance`.

        Parameters
        ----------
        hypothesis : str or list of str
            Equations such as ``"a + 2 * b = 1"`` or ``"a = b = 0"``, separated by commas. Spell a
            term as in `names`, in backticks where that is ambiguous. With several outputs, write
            ``"output: term"``. Nothing is evaluated as Python.

        Returns
        -------
        HypothesisTest
            One test of all the restrictions.

        Raises
        ------
        ValueError
            If the hypothesis is malformed, or uses a term that has no standard error.

        Examples
        --------
        >>> import lineal
        >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [0, 1, 1, 3])
        >>> round(model.summary().test_hypothesis("(intercept) = 0, x0 = 1").p_value, 3)
        0.7
        """
        if not self._covariances:
            raise InputError(f"This model has no tests. {' '.join(self.notes)}")
        names, has_std_err = self.names.tolist(), np.isfinite(self.std_err.ravel())
        if len(self.outputs) > 1:
            names = [f"{output}: {name}" for output in self.outputs for name in names]
        return wald.run_hypothesis_test(
            hypothesis, self._covariances, names, self.estimate.ravel(), has_std_err, self.level
        )

    def to_frame(self) -> pl.DataFrame:
        """Return every term as a Polars frame.

        Returns
        -------
        polars.DataFrame
            A row for each term of each output, with null for NaN.
        """
        import polars as pl

        return pl.DataFrame(self._to_long_format()).fill_nan(None)

    def to_dict(self) -> dict[str, JsonValue]:
        """Return the summary as strict JSON.

        Returns
        -------
        dict
            The attributes, with the arrays as a list of "terms", and None for NaN and infinity.
        """
        columns, arrays = self._to_long_format(), ("names", "_covariances", *TERM_ARRAYS)
        result = {name: value for name, value in vars(self).items() if name not in arrays}
        rows = zip(*columns.values(), strict=True)
        result["terms"] = [dict(zip(columns, row, strict=True)) for row in rows]
        return {name: to_strict_json(value) for name, value in result.items()}

    def __str__(self) -> str:
        return "\n\n".join(map(_render_text, self._iter_blocks()))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_render_html, self._iter_blocks()))}</div>"

    def _compute_columns(self) -> dict[str, Floats]:
        columns = {name: np.atleast_2d(getattr(self, name)) for name in TERM_ARRAYS}
        if self.ratio is not None:
            stem = self.ratio.replace(" ", "_")
            with np.errstate(over="ignore"):
                for suffix, name in (("", "estimate"), ("_lower", "lower"), ("_upper", "upper")):
                    columns[stem + suffix] = np.exp(columns[name])
        return columns

    def _to_long_format(self) -> dict[str, list[str] | list[float]]:
        outputs = np.repeat(self.outputs, len(self.names)).tolist()
        return (
            ({"output": outputs} if len(self.outputs) > 1 else {})
            | {"term": self.names.tolist() * len(self.outputs)}
            | {name: values.ravel().tolist() for name, values in self._compute_columns().items()}
        )

    def _iter_term_blocks(self, output: int) -> Iterator[Block]:
        columns = {name: values[output] for name, values in self._compute_columns().items()}
        if not len(self.names):  # every term is absorbed
            return
        headers = {"estimate": "estimate"}
        if self.cov is not None:
            headers |= {"std_err": "std err", "statistic": "z" if self.df == math.inf else "t"}
            headers |= {"p_value": "p", "lower": f"{100 * self.level:g}% from", "upper": "to"}
            headers["vif"] = "VIF"
        headers["effect"] = "effect"
        selected = np.flatnonzero((columns["estimate"][1:] != 0) | (self.cov is not None)) + 1
        order = np.argsort(
            -np.nan_to_num(np.abs(columns["effect"][selected]), nan=np.inf), kind="stable"
        )
        printed = np.append(0, np.sort(selected[order[: MAX_PRINTED_TERMS - 1]]))
        if self.ratio is not None:
            headers[self.ratio.replace(" ", "_")] = self.ratio
            # A unit far larger than a feature's standard deviation gives an uninformative ratio.
            if (np.abs(columns["estimate"][printed[1:]]) > math.log(1000)).any():
                with np.errstate(over="ignore"):
                    columns["sd_ratio"] = np.exp(columns["effect"])
                headers["sd_ratio"] = "per SD"
        rows = [[self.names[j], *(format_cell(c, columns[c][j]) for c in headers)] for j in printed]
        yield [["", *headers.values()], *rows]
        n_selected, n_features = len(selected), len(self.names) - 1
        if n_selected < n_features:
            yield f"{n_selected:,} of {n_features:,} features kept. The others' coefficients are 0."
        if len(printed) <= n_selected:
            yield f"These are the largest of {n_selected + 1:,} terms. The frame and JSON hold all."

    def _iter_fit_blocks(self, target: int) -> Iterator[Block]:
        yield _format_measures(self.measures[target])
        if self.overall_tests and (test := self.overall_tests[target]):
            result = wald.format_test(test.statistic, test.df, test.denominator_df, test.p_value)
            yield f"Overall {test.method} test: {result}."

    def _iter_blocks(self) -> Iterator[Block]:
        yield self.title + (f"; {self.cov} standard errors" if self.cov else "")
        reference = self.reference_class
        for k, output in enumerate(self.outputs):
            if reference is not None and k == 0:
                continue
            if len(self.outputs) > 1:
                yield output if reference is None else f"{output} against {reference}"
            yield from self._iter_term_blocks(k)
            if len(self.measures) > 1:
                yield from self._iter_fit_blocks(k)
        if self.joint_tests:
            rows = [["joint test", "df", "χ²" if self.df == math.inf else "F", "p"]]
            for column, target, df, statistic, p_value in self.joint_tests:
                cells = format_cell("statistic", statistic), format_cell("p_value", p_value)
                rows.append([column if target is None else f"{column} → {target}", str(df), *cells])
            yield rows
        if len(self.measures) == 1:
            yield from self._iter_fit_blocks(0)
        if self.reference_levels:
            levels = (f"{name} = {level}" for name, level in self.reference_levels.items())
            yield f"Reference levels: {'; '.join(levels)}."
        yield "An effect is the change in score for one standard deviation of the feature."
        yield from self.notes


def format_cell(column: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if column == "p_value":
        return "<1e-16" if value < 1e-16 else f"{value:.2g}"
    if column.endswith("_ratio") and not 1e-6 <= value <= 1e6:
        return "<1e-6" if value < 1 else ">1e6"
    return f"{value:.{3 if column in ('statistic', 'vif', 'effect', 'sd_ratio') else 5}g}"


def _format_measures(measures: dict[str, float]) -> str:
    return "; ".join(
        f"{MEASURE_LABELS.get(name, name.replace('_', ' '))} "
        + (f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}")
        for name, value in measures.items()
        if not math.isnan(value) and name != "band_width"
    )


def _render_text(block: Block) -> str:
    if isinstance(block, str):
        return textwrap.fill(escape_control_characters(block), 100, break_on_hyphens=False)
    return format_table(block, right_aligned=range(1, len(block[0])))


def _render_html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(escape_control_characters(block))}</p>"

    def render_row(row: list[str], tag: str) -> str:
        name, *cells = (escape(escape_control_characters(cell)) for cell in row)
        style = "text-align:right;padding-left:1em"
        numbers = "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in cells)
        return f'<tr><th style="text-align:left">{name}</th>{numbers}</tr>'

    head, body = render_row(block[0], "th"), "".join(render_row(row, "td") for row in block[1:])
    return f'<table style="margin:1em 0"><thead>{head}</thead><tbody>{body}</tbody></table>'
