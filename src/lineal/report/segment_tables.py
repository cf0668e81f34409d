"""Tables of actual against expected values."""

from collections.abc import Iterator, Sequence

import numpy as np

from lineal._utils.formatting import format_number, format_percent, quote_label
from lineal.evaluation.actual_expected import Decile, Segment
from lineal.evaluation.assessment import Assessment
from lineal.evaluation.predictions import Predictions
from lineal.report.document import Table


def describe_mean(p: Predictions) -> str:
    """Return the name of what the actual and expected values are."""
    if p.is_classification:
        return f"Rate of {quote_label(p.positive_label)}"
    return "Mean per unit of exposure" if p.has_exposure else "Mean of the target"


def _format_rows(
    p: Predictions, labels: list[str], records: Sequence[Decile] | Sequence[Segment]
) -> tuple[list[str], list[list[str]]]:
    """Return a header and rows, without the columns that are undefined throughout."""
    columns = {"": labels}
    for name in records[0]._fields[1:]:
        values = np.array([getattr(record, name) for record in records])
        if name in ("ratio", "lift"):
            cells = [f"{value:.2f}" if np.isfinite(value) else "" for value in values]
        else:
            as_percent = name in ("share", "gain") or p.is_classification
            cells = list(map(format_percent if as_percent else format_number, values))
        if np.isfinite(values).any():
            columns[name] = cells
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def build_decile_table(assessment: Assessment, prefix: str) -> Table:
    p, labels = assessment.rows.preview, ["top", *map(str, range(2, 10)), "bottom"]
    header, rows = _format_rows(p, labels, assessment.deciles)
    caption = f"{describe_mean(p)} in each tenth of the {'exposure' if p.has_exposure else 'rows'}."
    if "lift" in header:
        caption += (
            " Lift is the actual value over that of all rows."
            " Gain is the part of the total down to that decile."
        )
    return Table(f"{prefix}Actual against expected, by decile of the score", header, rows, caption)


def build_column_tables(assessment: Assessment) -> Iterator[Table]:
    for name, segments in assessment.by_column.items():
        labels = [segment.label for segment in segments]
        yield Table(name, *_format_rows(assessment.rows.preview, labels, segments))
