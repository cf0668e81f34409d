"""Several models side by side, as in a paper."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Literal, NamedTuple

import numpy as np

from lineal._utils.formatting import escape_control_characters, format_number, format_table
from lineal._utils.validation import check_number
from lineal.exceptions import InputError, make_unknown_option_error
from lineal.inference.covariance import CovType, WeightType
from lineal.inference.models import ModelLike, get_model, name_models
from lineal.inference.render import MEASURE_LABELS, Summary
from lineal.inference.summary import summarize

TableFormat = Literal["text", "html", "latex", "markdown"]
_STAR_LEVELS = 0.05, 0.01, 0.001
_MEASURE_FORMATS = {"rows": ",.12g", "quantile": "g", "r2": ".3f", "adjusted_r2": ".3f"}
_MEASURE_FORMATS |= {"within_r2": ".3f", "pseudo_r2": ".3f", "aic": ",.1f"}
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's end, a bracket or an asterisk would be an argument
    "*": "{*}",
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
    "×": r"$\times$",
}


class _Table(NamedTuple):
    header: list[str]
    terms: list[list[str]]  # a name, and then only numbers, parentheses and stars
    footer: list[list[str]]
    note: str


def format_regression_table(
    models: Sequence[ModelLike | Summary] | Mapping[str, ModelLike | Summary],
    format: TableFormat = "text",
    *,
    cov: CovType | None = None,
    weights: WeightType | None = None,
    digits: int = 3,
    stars: bool = True,
) -> str:
    """Format models side by side: estimates, standard errors and goodness of fit.

    Parameters
    ----------
    models : list or dict
        Fitted estimators, loaded models or summaries. A dict's keys head the columns. Pass a
        summary to give one model its own covariance type.
    format : {"text", "html", "latex", "markdown"}, default="text"
        Names are escaped for the format. "latex" is a ``tabular`` that needs no package.
    cov : str, optional
        The covariance type of the models that are not summaries, as in `summarize`.
    weights : {"counts"}, optional
        As in `summarize`.
    digits : int, default=3
        Significant digits of the estimates and standard errors.
    stars : bool, default=True
        Whether to mark p-values below 0.05, 0.01 and 0.001.

    Returns
    -------
    str

    Examples
    --------
    >>> import lineal
    >>> model = lineal.LinearRegressor(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> print(lineal.inference.format_regression_table({"OLS": model}, "markdown"))
    |  | OLS |
    |:--|--:|
    | (intercept) | 0.700 |
    |  | (0.794) |
    | x0 | 2.20\\* |
    |  | (0.424) |
    ...
    """
    if not isinstance(format, str) or format not in _RENDERERS:
        raise make_unknown_option_error("format", format, _RENDERERS)
    check_number("digits", digits, "an integer from 1 to 17", lambda x: 1 <= x <= 17, integer=True)
    summaries = {
        name: item if isinstance(item, Summary) else summarize(get_model(name, item), cov, weights)
        for name, item in name_models(models).items()
    }
    if not summaries:
        raise InputError("models is empty. Pass one or more fitted models.")
    return _RENDERERS[format](_build_table(summaries, digits, stars))


def _build_table(summaries: dict[str, Summary], digits: int, stars: bool) -> _Table:
    header, term_columns, footer_columns = [""], [], []
    for name, summary in summaries.items():
        arrays = np.atleast_2d(summary.estimate, summary.std_err, summary.p_value)
        for k in range(summary.reference_class is not None, len(summary.outputs)):
            header.append(name if len(summary.outputs) == 1 else f"{name}: {summary.outputs[k]}")
            cells = {}
            for term, estimate, std_err, p_value in zip(
                summary.names, *(x[k] for x in arrays), strict=True
            ):
                asterisks = "*" * sum(bool(stars and p_value < level) for level in _STAR_LEVELS)
                below = "" if math.isnan(std_err) else f"({format_number(std_err, digits)})"
                value = "aliased" if term in summary.aliased else format_number(estimate, digits)
                cells[term] = value + asterisks, below
            term_columns.append(cells)
            footer_columns.append(_describe_fit(summary, k))
    terms = []
    for term in dict.fromkeys(term for column in term_columns for term in column):
        above, under = zip(*(column.get(term, ("", "")) for column in term_columns), strict=True)
        terms += [[term, *above], ["", *under]] if any(under) else [[term, *above]]
    labels = dict.fromkeys(label for column in footer_columns for label in column)
    footer = [
        [label, *(column.get(label, "") for column in footer_columns)]
        for label in sorted(labels, key=lambda label: not label.startswith("absorbed: "))
        if any(column.get(label) for column in footer_columns)
    ]
    legend = "; ".join(f"{'*' * count} p < {x}" for count, x in enumerate(_STAR_LEVELS, 1))
    note = "Standard errors in parentheses." + f" {legend}." * stars
    return _Table(header, terms, footer, note)


def _describe_fit(summary: Summary, output: int) -> dict[str, str]:
    cells = {f"absorbed: {name}": "yes" for name in summary.absorbed}
    measures = summary.measures[min(output, len(summary.measures) - 1)]
    for name, spec in _MEASURE_FORMATS.items():
        value = measures.get(name, math.nan)
        cells[MEASURE_LABELS.get(name, name)] = "" if math.isnan(value) else format(value, spec)
    return cells | {"standard errors": summary.cov or "none"}


def _render_text(table: _Table) -> str:
    def align_digits(row: list[str]) -> list[str]:
        """Pad the cells so that stars and a closing parenthesis are right of the last digit."""
        return [row[0], *(x + " " * (3 - len(x) + len(x.rstrip("*)"))) for x in row[1:])]

    rows = [align_digits(row) for row in (table.header, *table.terms, *table.footer)]
    header, *lines = format_table(rows, range(1, len(table.header))).split("\n")
    rule, split = "-" * max(map(len, [header, *lines])), len(table.terms)
    return "\n".join([header, rule, *lines[:split], rule, *lines[split:], rule, table.note])


def _render_html(table: _Table) -> str:
    def render_row(row: list[str], tag: str = "td") -> str:
        name, *cells = (escape(escape_control_characters(cell)) for cell in row)
        values = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in cells)
        return f'<tr><th style="text-align:left">{name}</th>{values}</tr>'

    lines = ["<table>", f"<thead>{render_row(table.header, 'th')}</thead>"]
    for rows in (table.terms, table.footer):
        lines += ["<tbody>", *map(render_row, rows), "</tbody>"]
    note = f'<tfoot><tr><td colspan="{len(table.header)}">{escape(table.note)}</td></tr></tfoot>'
    return "\n".join([*lines, note, "</table>"])


def _render_markdown(table: _Table) -> str:
    def escape_markdown(text: str) -> str:
        text = escape(escape_control_characters(text), quote=False).replace("~", "&#126;")
        return re.sub(r"([\\`*_\[\]|])", r"\\\1", text).replace("$", "&#36;")

    rows = table.header, *table.terms, *table.footer
    header, *lines = (f"| {' | '.join(map(escape_markdown, row))} |" for row in rows)
    rule = "|:--|" + "--:|" * (len(table.header) - 1)
    return "\n".join([header, rule, *lines, "", escape_markdown(table.note)])


def _render_latex(table: _Table) -> str:
    def escape_latex(text: str) -> str:
        return "".join(_LATEX_ESCAPES.get(x, x) for x in escape_control_characters(text))

    def format_math(cell: str) -> str:
        if not any(map(str.isdigit, cell)):
            return cell
        cell = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}{}", cell.replace(",", "{,}"))
        return "$" + re.sub(r"(\*+)", r"^{\1}", cell) + "$"

    def render_row(row: list[str], format_cell: Callable[[str], str] = escape_latex) -> str:
        return " & ".join([escape_latex(row[0]), *map(format_cell, row[1:])]) + r" \\"

    width = len(table.header)
    lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\hline", render_row(table.header)]
    lines += [r"\hline", *(render_row(row, format_math) for row in table.terms)]
    lines += [r"\hline", *map(render_row, table.footer), r"\hline"]
    lines.append(rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {escape_latex(table.note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


_RENDERERS = {
    "text": _render_text,
    "html": _render_html,
    "latex": _render_latex,
    "markdown": _render_markdown,
}
