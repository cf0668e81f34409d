"""The options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from lineal.cli.terminal import print_note
from lineal.exceptions import InputError

if TYPE_CHECKING:
    from lineal.schema.options import ReadOptions

_DATA_HELP = (
    "A CSV, Excel, Parquet, JSON Lines or LIBSVM file; a directory of them, or a quoted pattern "
    "such as 'sales/*.csv'; - for standard input; or example:penguins, example:concrete or "
    "example:breast_cancer."
)
Data = Annotated[str, Parameter(help=_DATA_HELP)]
ModelPath = Annotated[Path, Parameter(help="A saved model.")]
ReportPath = Annotated[Path | None, Parameter(help="Write the report here, as one HTML file.")]
Label = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Json = Annotated[bool, Parameter(help="Print the result as JSON.", show_default=False)]
# Commands only declare it. `main` reads it, since that is where errors are handled.
Debug = Annotated[bool, Parameter(help="Print the traceback of an error.", show_default=False)]


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    separator: str | None = None
    "One character, or tab, or space for fixed-width columns."
    decimal: Literal[".", ","] | None = None
    "The decimal separator, where 1.234 is ambiguous."
    encoding: str | None = None
    "Such as utf-8 or cp1252."
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    "Whether the first row names the columns."
    skip_rows: int | None = None
    "Lines above the table."
    skip_footer: int = 0
    "Rows below the table."
    sheet: str | None = None
    "A workbook's sheet, by name or by position from 1."
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    "Where 01/02/2024 is ambiguous."
    kinds: list[str] | None = None
    "A column's type, as COLUMN=KIND: number, category, date, text or ignore. Repeat for more."
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    "An additional missing-value marker, such as -999. Repeat for more."

    def to_read_options(self) -> "ReadOptions":
        from lineal.schema.options import ReadOptions

        kinds = dict(split_pair(text, "--kinds takes COLUMN=KIND") for text in self.kinds or ())
        values: dict[str, Any] = vars(self) | {"kinds": kinds, "missing": self.missing or ()}
        return ReadOptions(**values)


@Parameter(name="*", group="Columns with a role")
@dataclass(frozen=True, kw_only=True)
class RoleOptions:
    weight: str | None = None
    "Sample weights."
    offset: str | None = None
    "Added to the linear predictor."
    exposure: str | None = None
    "Multiplies the mean, such as years at risk. It implies --loss poisson."
    group: list[str] | None = None
    "Rows that share a value stay in the same fold and cluster. Repeat for two-way clusters."


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    force: Annotated[bool, Parameter(show_default=False)] = False
    "Continue when a column is on another scale than in training."
    json: Json = False
    scheduler: str | None = None
    "Work on the Dask cluster at this address. Its workers must see the files."
    debug: Debug = False


DEFAULT_READING, DEFAULT_ROLES, DEFAULT_RUN = ReadingOptions(), RoleOptions(), RunOptions()


@contextmanager
def prepare_workflow(run: RunOptions, reading: ReadingOptions) -> Iterator[dict[str, Any]]:
    """Yield the keywords that every workflow takes. A cluster stays connected in the block."""
    from lineal.workflows import connect_scheduler

    options, address = reading.to_read_options(), run.scheduler
    with nullcontext() if address is None else connect_scheduler(address, print_note) as client:
        yield {"force": run.force, "options": options, "client": client, "on_note": print_note}


def split_pair(text: str, usage: str) -> tuple[str, str]:
    """Split NAME=VALUE at the last equals sign."""
    name, separator, value = text.rpartition("=")
    if not separator:
        raise InputError(f"{usage}, not {text!r}.")
    return name, value
