"""lineal show"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from cyclopts import Parameter

from lineal._utils.formatting import escape_control_characters
from lineal.cli import options, terminal
from lineal.exceptions import InputError

if TYPE_CHECKING:
    from lineal.inference.covariance import CovType

_MAX_PRINTED_TERMS, _MAX_JSON_TERMS = 20, 1_000


def run_show(
    model: options.ModelPath,
    /,
    *others: Annotated[Path, Parameter(help="More saved models, to show side by side.")],
    hypothesis: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    format: Literal["text", "html", "latex", "markdown"] | None = None,
    cov: str | None = None,
    weights: Literal["counts"] | None = None,
    level: float = 0.95,
    json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Print a model's effects and coefficients; after --alpha 0, also tests and intervals.

    Several models are shown side by side, with tests between them if they are nested.

    Parameters
    ----------
    hypothesis
        Test linear restrictions, such as 'a = b'. Repeat to test several jointly.
    format
        Print a regression table in this format.
    cov
        The covariance estimator: classical, HC0, HC1, HC2, HC3 or cluster.
    weights
        Treat the sample weights as frequency weights.
    level
        The confidence level of the intervals.
    """
    from lineal.effects.compute import compute_model_effects
    from lineal.effects.text import format_effects
    from lineal.inference import summarize
    from lineal.model import Model

    if hypothesis and (others or format):
        raise InputError("--hypothesis tests one model. Give one, and leave --format out.")
    if json and format:
        raise InputError("--json and --format both set the output. Leave one out.")
    # `summarize` validates cov, and suggests the nearest name.
    cov_type = cast("CovType | None", cov)
    paths = [model, *others]
    if len(set(paths)) < len(paths):
        raise InputError("A model is given twice. Give each one once.")
    has_distinct_stems = len({path.stem for path in paths}) == len(paths)
    models = {path.stem if has_distinct_stems else str(path): Model.load(path) for path in paths}
    summaries = {name: summarize(x, cov_type, weights, level) for name, x in models.items()}
    if others or format:
        from lineal.cli.model_table import print_model_table

        print_model_table(models, summaries, format or "text", cov_type, weights, json)
        return
    [record], [summary], effects = models.values(), summaries.values(), None
    if hypothesis:
        test = summary.test_hypothesis(hypothesis)
        terminal.print_json(test.to_dict()) if json else terminal.print_output(test)
        return
    if record.training_info is not None:
        count = _MAX_JSON_TERMS if json else _MAX_PRINTED_TERMS
        effects = compute_model_effects(
            record, level, max_terms=count, cov=cov_type, weights=weights
        )
    if json:
        rows, notes = (effects.to_frame().to_dicts(), effects.notes) if effects else ([], [])
        terminal.print_json({**summary.to_dict(), "term_effects": rows, "effect_notes": notes})
    elif effects is None:
        terminal.print_output(summary)
    elif summary.cov is None and any(term.kind in ("curve", "pair") for term in effects.terms):
        # Without tests, the coefficients of a basis tell a reader nothing.
        terminal.print_output(
            f"{escape_control_characters(summary.title)}\n\n{format_effects(effects)}"
        )
    else:
        terminal.print_output(f"{summary}\n\n{format_effects(effects)}")
