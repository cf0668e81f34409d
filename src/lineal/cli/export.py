"""lineal export"""

from pathlib import Path

from lineal.cli import options, terminal


def run_export(
    model: options.ModelPath,
    /,
    *,
    out: Path,
    table: str = "data",
    keep: list[str] | None = None,
    debug: options.Debug = False,
) -> None:
    """Write a model as an ONNX graph or as one SQL query.

    Parameters
    ----------
    out
        The file to write: .onnx or .sql.
    table
        For SQL, the table to score, as NAME or SCHEMA.NAME.
    keep
        For SQL, a column to copy to the result, such as an ID. Repeat for more.
    """
    from lineal.export import save
    from lineal.model import Model
    from lineal.workflows.paths import check_outputs

    check_outputs([out], [model])
    save(Model.load(model), out, table=table, keep=keep or ())
    terminal.print_message(f"Wrote {out}.")
