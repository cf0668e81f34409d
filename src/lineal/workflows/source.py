"""Where a workflow reads its tables: in memory, streamed, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from lineal._utils.types import FilePath, Frame, JsonValue
from lineal.exceptions import (
    InMemoryRequiredError,
    InputError,
    InputTypeError,
    MissingDependencyError,
    format_parameter,
    warn_data,
)
from lineal.io.discovery import can_fit_in_memory, list_files, should_stream
from lineal.io.read import ReadMode, SparseMode, Table, TableReader
from lineal.model import Model
from lineal.partitions import Partitions
from lineal.preprocessing.encoder import Encoder
from lineal.schema.frames import to_polars
from lineal.schema.options import ReadOptions
from lineal.schema.parse_format import ParseFormat
from lineal.workflows.paths import is_pipe, resolve_path

if TYPE_CHECKING:
    from distributed import Client

Data = FilePath | Frame
NoteCallback = Callable[[str], None]
ResultT = TypeVar("ResultT")

_SAVED_OPTIONS = [x.name for x in fields(ReadOptions) if x.name not in ("kinds", "missing")]


@dataclass(frozen=True)
class TableSource:
    """Reads a workflow's tables in one mode, and collects the workflow's notes."""

    options: ReadOptions
    mode: ReadMode
    on_note: NoteCallback | None
    notes: list[str] = field(default_factory=list)
    training_options: ReadOptions | None = None  # used where `options` is unset and they suit
    formats: dict[str, ParseFormat] = field(default_factory=dict)  # in the first table read

    def add_notes(self, *notes: str, is_about_data: bool = True) -> None:
        """Record each new note, pass it to `on_note`, and emit it as a DataWarning."""
        for note in notes:
            if note in self.notes:
                continue
            self.notes.append(note)
            if self.on_note is not None:
                self.on_note(note)
            if is_about_data:
                warn_data(note)

    def with_training_options(self, *models: Model) -> "TableSource":
        """Return a source that defaults to the read options of training; the first model's win."""
        saved = {name: x for model in reversed(models) for name, x in model.read_options.items()}
        values: dict[str, Any] = {name: saved[name] for name in _SAVED_OPTIONS if name in saved}
        try:
            return replace(self, training_options=ReadOptions(**values) if values else None)
        except (AttributeError, TypeError) as error:
            message = f"The model's 'read_options' have a value of the wrong type: {values}."
            raise InputError(f"{message} Fit the model again.") from error

    def get_options_to_save(self) -> dict[str, JsonValue]:
        """Return the read options that the user set, except those that the encoder stores."""
        values = {name: getattr(self.options, name) for name in _SAVED_OPTIONS}
        return {name: x for name, x in values.items() if x != getattr(ReadOptions, name)}

    def read(
        self,
        data: Data,
        kinds: dict[str, str],
        encoder: Encoder | None = None,
        required: Sequence[str] = (),
        keep: Sequence[str] = (),
        sparse: SparseMode = "never",
    ) -> Partitions[Table]:
        """Read `data`. `kinds` applies to the columns whose type the options do not declare."""
        options = replace(self.options, kinds={**kinds, **self.options.kinds})
        reader = TableReader(options, like=encoder, keep=keep, also=required, sparse=sparse)
        reader = replace(reader, training_options=self.training_options)
        table = resolve_path(data) if isinstance(data, str | os.PathLike) else to_polars(data)
        can_stream = isinstance(table, str) and not is_pipe(table)
        partitions, notes = reader.read_partitions(table, self.mode if can_stream else "memory")
        self.add_notes(*notes)
        if encoder is None and not self.formats:
            self.formats.update(reader.formats)
        return partitions


def as_names(names: str | Sequence[str]) -> list[str]:
    """Convert an argument that is one column name or several to a list."""
    return [names] if isinstance(names, str) else list(names)


def get_fitted_model(estimator: object) -> Model:
    if not isinstance(model := getattr(estimator, "model_", None), Model):
        raise InputTypeError(f"model must be a path or a fitted estimator, but is {estimator!r}.")
    return model


def get_libsvm_width(model: Model) -> int | None:
    """Return the feature count if `model` was fitted on a LIBSVM file that was kept sparse."""
    return model.coef.shape[1] if model.encoder is None and model.roles.get("target") else None


def run_workflow(
    workflow: Callable[[TableSource], ResultT],
    tables: Sequence[Data | None],
    options: ReadOptions | None,
    client: "Client | None",
    on_note: NoteCallback | None,
) -> ResultT:
    """Call `workflow` with the source that suits the size and location of `tables`."""
    options = options or ReadOptions()
    paths = [resolve_path(table) for table in tables if isinstance(table, str | os.PathLike)]
    files = [file for path in paths for file in list_files(path)]
    has_pipe = any(map(is_pipe, files))
    if client is not None:
        if has_pipe or len(paths) < sum(table is not None for table in tables):
            message = "Workers cannot read a pipe or a frame. Give a file, or omit"
            raise InputError(f"{message} {format_parameter('client')}.")
        with client.as_current():
            return workflow(TableSource(options, "dask", on_note))
    in_memory = TableSource(options, "memory", on_note)
    if should_stream(files):
        try:
            return workflow(replace(in_memory, mode="stream"))  # shares the list of notes
        except InMemoryRequiredError as error:
            if has_pipe or not can_fit_in_memory(files):
                message = f"The data is too large for memory, so it is streamed. {error}"
                raise InMemoryRequiredError(message) from error
        note = "This cannot be streamed, so all the rows are read into memory."
        in_memory.add_notes(note, is_about_data=False)
    return workflow(in_memory)


@contextmanager
def connect_scheduler(address: str, on_note: NoteCallback | None = None) -> Iterator["Client"]:
    """Connect to a Dask cluster for the duration of a ``with`` block.

    A report reads its rows on demand, so use it inside the block.

    Parameters
    ----------
    address : str
        The scheduler's address. Its workers must see the same files.
    on_note : callable, optional
        Called with a message if the cluster has no worker yet.

    Yields
    ------
    distributed.Client
        The `client` argument of the workflows.

    Raises
    ------
    OSError
        If no scheduler answers, or if workers die repeatedly.

    Examples
    --------
    >>> from lineal.workflows import connect_scheduler, fit_table
    >>> with connect_scheduler("tcp://127.0.0.1:8786") as client:  # doctest: +SKIP
    ...     print(fit_table("sales/*.parquet", "revenue", client=client).report)
    """
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        message = "A scheduler needs Dask. In a clone: pip install '.[dask]'"
        raise MissingDependencyError(message) from error
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address} ({error}). Check it.") from error
    with client:
        if on_note is not None and not client.nthreads():
            on_note(f"The scheduler at {address} has no worker yet. Waiting for one.")
        try:
            yield client
        except KilledWorker as error:
            raise OSError("Workers die repeatedly on this task. Give each more memory.") from error
