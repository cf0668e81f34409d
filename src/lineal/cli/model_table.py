"""`lineal show` for several models: a regression table and nested tests."""

from typing import Any

from lineal._utils.formatting import format_table
from lineal.cli import terminal
from lineal.exceptions import InputError
from lineal.inference import Summary, compare_nested_models, format_regression_table
from lineal.inference.covariance import CovType, WeightType
from lineal.inference.regression_table import TableFormat
from lineal.inference.render import format_cell
from lineal.model import Model


def print_model_table(
    models: dict[str, Model],
    summaries: dict[str, Summary],
    table_format: TableFormat,
    cov: CovType | None,
    weights: WeightType | None,
    json: bool,
) -> None:
    """Print the table. As text or JSON it comes with nested tests, or a note on why not."""
    tests = None
    if len(models) > 1 and table_format == "text":
        try:
            tests = compare_nested_models(models, cov=cov, weights=weights).to_dicts()
        except InputError as error:
            terminal.print_note(f"No nested tests. {error}")
    if json:
        documents = {name: summary.to_dict() for name, summary in summaries.items()}
        terminal.print_json({"models": documents, "nested_tests": tests})
        return
    terminal.print_output(format_regression_table(summaries, table_format))
    if tests is not None:
        terminal.print_output(f"\n{_format_nested_tests(tests)}")


def _format_nested_tests(tests: list[dict[str, Any]]) -> str:
    rows = [["nested test", "residual df", "deviance", "method", "df", "statistic", "p"]]
    for test in tests:
        cells = [test["model"], f"{test['residual_df']:,.12g}"]
        for name in ("deviance", "method", "df", "statistic", "p_value"):
            value = test[name]
            cells.append(format_cell(name, value) if isinstance(value, float) else value or "")
        rows.append(cells)
    return format_table(rows, right_aligned=range(1, len(rows[0])))
