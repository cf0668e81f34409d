"""lineal inspect"""

from dataclasses import asdict

from lineal._utils.formatting import format_plural, format_table
from lineal.cli import options, terminal


def run_inspect(
    data: options.Data,
    /,
    *,
    json: options.Json = False,
    debug: options.Debug = False,
    reading: options.ReadingOptions = options.DEFAULT_READING,
) -> None:
    """Print how each column of a table is read, and why."""
    from lineal.io.read import read
    from lineal.workflows.paths import resolve_path

    table = read(resolve_path(data), reading.to_read_options(), strict=False)
    for note in table.notes:
        terminal.print_note(note)
    columns = [
        asdict(column)
        | {"examples": series.drop_nulls().head(200).unique(maintain_order=True).head(3).to_list()}
        for column, series in zip(table.columns, table.frame, strict=True)
    ]
    if json:
        terminal.print_json({"rows": len(table.frame), "columns": columns, "notes": table.notes})
        return
    rows: list[list[object]] = [["column", "kind", "missing", "examples", "why"]]
    for column in columns:
        examples = ", ".join(map(_format_example, column["examples"]))
        rows.append([column["name"], column["kind"], column["missing"], examples, column["why"]])
    size = f"{format_plural(len(table.frame), 'row')}, {format_plural(len(columns), 'column')}"
    terminal.print_output(f"{data}: {size}\n\n{format_table(rows, right_aligned={2})}")


def _format_example(value: object) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 20 else f"{text[:17]}..."
