"""lineal predict"""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lineal._utils.formatting import format_plural
from lineal.cli import options, terminal

if TYPE_CHECKING:
    from polars import DataFrame

_ROWS_PER_WRITE = 50_000  # bounds the size of each string that is printed
# The characters that terminals interpret and that JSON leaves unescaped.
_JSON_CONTROL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def run_predict(
    model: options.ModelPath,
    data: options.Data,
    /,
    *,
    out: Path | None = None,
    keep: list[str] | None = None,
    explain: bool = False,
    explain_class: str | None = None,
    interval: Literal["prediction", "confidence"] | None = None,
    level: float = 0.95,
    offset: str | None = None,
    exposure: str | None = None,
    run: options.RunOptions = options.DEFAULT_RUN,
    reading: options.ReadingOptions = options.DEFAULT_READING,
) -> None:
    """Score a table: one output row for each input row, in order.

    Parameters
    ----------
    out
        The file to write: .csv, .tsv, .parquet, .xlsx or .jsonl. Without it, CSV is printed.
    keep
        A column to copy to the output, such as an ID. Repeat for more.
    explain
        Add each row's three largest contributions.
    explain_class
        List only the contributions that favor this class. It implies --explain.
    interval
        Add lower and upper bounds, for a model fitted with --alpha 0.
    level
        The confidence level of --interval.
    offset
        The offset column, if it is not the one named in training.
    exposure
        The exposure column, if it is not the one named in training.
    """
    from lineal.workflows import predict_table

    # A progress bar would be drawn over the printed rows.
    progress = nullcontext() if out is None else terminal.show_progress()
    with progress, options.prepare_workflow(run, reading) as params:
        params |= {"keep": keep or (), "explain": explain, "interval": interval, "level": level}
        params |= {"explain_class": explain_class, "exposure": exposure}
        destination = out or (_print_json_rows if run.json else _print_csv_rows)
        result = predict_table(model, data, out=destination, offset=offset, **params)
    if out is not None:
        terminal.print_message(f"Wrote {format_plural(result.row_count, 'row')} to {out}.")
        if run.json:
            terminal.print_json(
                {"out": out, "rows": result.row_count, "flagged": result.flagged_count}
            )


def _iter_slices(frames: Iterable["DataFrame"]) -> Iterator["DataFrame"]:
    return (rows for frame in frames for rows in frame.iter_slices(_ROWS_PER_WRITE))


def _print_csv_rows(frames: Iterable["DataFrame"]) -> None:
    """Escape for both a terminal and a spreadsheet, since a pipe can lead to either."""
    from lineal.io.writers import escape_formulas

    for index, rows in enumerate(_iter_slices(escape_formulas(frames, terminal.print_note))):
        sys.stdout.write(terminal.escape_lines(rows.write_csv(include_header=index == 0)))


def _print_json_rows(frames: Iterable["DataFrame"]) -> None:
    """Print an array with one object per line."""
    prefix = "[\n"
    for rows in _iter_slices(frames):
        lines = rows.write_ndjson().removesuffix("\n").replace("\n", ",\n")
        sys.stdout.write(prefix + _JSON_CONTROL.sub(lambda x: f"\\u{ord(x[0]):04x}", lines))
        prefix = ",\n"
    print("\n]")
