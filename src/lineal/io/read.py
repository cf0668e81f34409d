"""The table reader: parse the partitions, infer the column types, and convert the partitions.

A table in memory is the case of one partition, and is its own sample for type inference.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Literal

import polars as pl

from lineal._utils import limits
from lineal._utils.progress import report_progress
from lineal._utils.types import FilePath
from lineal.exceptions import (
    InMemoryRequiredError,
    InputError,
    ReadError,
    RowError,
    make_unknown_option_error,
    warn_data,
)
from lineal.io.byte_ranges import FileRange, Source, Split, is_libsvm_file, read_files, split_file
from lineal.io.conversion import make_converter
from lineal.io.discovery import find_files
from lineal.io.errors import wrap_read_errors
from lineal.io.examples import resolve_example_path
from lineal.io.formats import libsvm
from lineal.io.raw_table import RawTable, ReadRequest
from lineal.io.sampling import TableSample, sample_table
from lineal.partitions import DaskPartitions, InMemory, LocalPartitions, Partitions
from lineal.preprocessing.encoder import Encoder
from lineal.schema.categories import as_labels
from lineal.schema.column_parser import ColumnInfo, parse_columns
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.frames import find_column, match_columns, require_columns
from lineal.schema.options import ReadOptions
from lineal.schema.parse_format import ParseFormat

ReadMode = Literal["memory", "stream", "dask"]
SparseMode = Literal["never", "if_wide", "always"]


@dataclass(frozen=True)
class Table:
    """A table that `read` returns, with a record of how it was read.

    Attributes
    ----------
    frame : polars.DataFrame
        The data, with each column converted to its type.
    notes : list of str
        What was skipped, merged or assumed.
    columns : list of ColumnInfo
        For each column of `frame`: its ``name``, its type (``kind``), the reason for that type
        (``why``) and its number of ``missing`` values.
    passthrough : polars.DataFrame
        The columns that were named in ``keep``, unconverted.

    Examples
    --------
    >>> from lineal.tables import read
    >>> read("example:penguins").frame.height
    344
    """

    frame: pl.DataFrame
    notes: list[str]
    columns: list[ColumnInfo]
    passthrough: pl.DataFrame


def read_table(path: FilePath, **options: Any) -> pl.DataFrame:
    """Read a file into a Polars data frame, detecting its format, header and column types.

    The format is detected from the content: CSV or other delimited text, fixed-width text, Excel,
    Parquet, JSON Lines, a JSON array, LIBSVM, ARFF, Stata, SPSS or SAS, gzipped or not.

    Parameters
    ----------
    path : str or path-like
        A file, or ``"-"`` for standard input. The files under a directory, or that match a glob
        pattern such as ``"2024-*.csv"``, are read as one table. ``"example:penguins"``,
        ``"example:concrete"`` and ``"example:breast_cancer"`` are bundled data sets.
    **options : dict
        The fields of `lineal.tables.ReadOptions`: ``separator``, ``decimal``, ``encoding``,
        ``header``, ``skip_rows``, ``skip_footer``, ``sheet``, ``date_order``, ``kinds`` and
        ``missing``.

    Returns
    -------
    polars.DataFrame
        The table.

    Warns
    -----
    DataWarning
        For each thing that was skipped, merged or assumed. `lineal.tables.read` returns these
        messages instead.

    Raises
    ------
    ReadError
        If the file is malformed or ambiguous. It is a ``ValueError`` that names the line.

    Examples
    --------
    >>> import lineal
    >>> frame = lineal.read_table("example:penguins", kinds={"island": "ignore"})
    >>> frame.height, "island" in frame.columns
    (344, False)
    """
    names = [option.name for option in fields(ReadOptions)]
    for name in options.keys() - names:
        raise make_unknown_option_error("read option", name, names)
    table = read(path, ReadOptions(**options))
    for note in table.notes:
        warn_data(note)
    return table.frame


def read(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    like: Encoder | None = None,
    keep: Sequence[str] = (),
    also: Sequence[str] = (),
    strict: bool = True,
) -> Table:
    """Read a table, and report how each column was read and what was skipped.

    Parameters
    ----------
    path : str or path-like
        A file, directory, glob pattern, ``"-"`` or bundled data set, as in `lineal.read_table`.
    options : ReadOptions, optional
        Overrides for what is otherwise detected from the file.
    like : Encoder, optional
        A fitted encoder. The columns that it requires get their training names and types, and
        only they and those in `also` can raise an error.
    keep : sequence of str, default=()
        Columns to return unconverted, in ``Table.passthrough``.
    also : sequence of str, default=()
        With `like`, further columns that must be parsed without error, such as the target.
    strict : bool, default=True
        If False, a column that cannot be parsed stays as strings, with the kind ``"unreadable"``
        and the error message as its ``why``.

    Returns
    -------
    Table
        The table, with its ``frame``, ``notes`` and ``columns``.

    Raises
    ------
    ReadError
        If the file is malformed or ambiguous, or lacks a column that `like` requires.

    Examples
    --------
    >>> from lineal.tables import read
    >>> column = read("example:penguins").columns[0]
    >>> column.name, column.kind, column.missing
    ('species', 'category', 0)
    """
    reader = TableReader(options or ReadOptions(), like, keep, also, strict)
    return reader.read(resolve_example_path(path))


@dataclass(frozen=True)
class TableReader:
    """Reads a table in memory, streamed or on Dask. The first fields are arguments of `read`."""

    options: ReadOptions
    like: Encoder | None = None
    keep: Sequence[str] = ()
    also: Sequence[str] = ()
    strict: bool = True
    training_options: ReadOptions | None = None  # defaults for `options`, where they suit the file
    sparse: SparseMode = "never"  # when LIBSVM features stay one column of entries
    formats: dict[str, ParseFormat] = field(default_factory=dict)  # output: of each parsed column
    _pipe_contents: dict[str, bytes] = field(default_factory=dict)
    _mixed_columns: Sequence[str] = ()  # numbers in some partitions, and labels in others

    def __post_init__(self) -> None:
        if self.like and self.like.missing_tokens:
            missing = tuple(dict.fromkeys([*self.options.missing, *self.like.missing_tokens]))
            object.__setattr__(self, "options", replace(self.options, missing=missing))

    @cached_property
    def _trained(self) -> dict[str, ParseFormat]:
        """The format that each column had in training, if the columns are matched by name."""
        if self.like is None or self.like.by_position:
            return {}
        return {column.name: column.parse_format for column in self.like.columns}

    @cached_property
    def _request(self) -> ReadRequest:
        nonnumeric = [
            name
            for name, trained in self._trained.items()
            if trained.kind != "number" or trained.decimal_separator == ","
        ]
        string_columns = [*self.keep, *nonnumeric, *self._mixed_columns]
        encoding = self.training_options.encoding if self.training_options else None
        expected_columns = list(self._trained)
        return ReadRequest(
            self.options, expected_columns, string_columns, encoding, self._pipe_contents
        )

    def read(self, data: FilePath | pl.DataFrame) -> Table:
        """Read the table into memory."""
        return self.read_partitions(data)[0].reduce(lambda table: table)

    def read_partitions(
        self, data: FilePath | pl.DataFrame, mode: ReadMode = "memory"
    ) -> tuple[Partitions[Table], list[str]]:
        """Return the partitions and the notes. A frame is read like a Parquet file in memory."""
        check_polars_threads("Reading a table")
        errors, training = [], self.training_options
        inherits_comma = training and training.decimal == "," and training.separator != ","
        is_unset = not (self.options.decimal or self.options.separator)
        if inherits_comma and is_unset and not isinstance(data, pl.DataFrame):
            # A comma-separated file was saved in another locale, unless its cells say otherwise.
            options = _list_candidate_options(self.options, training)[0]
            with suppress(ReadError):
                reader = replace(self, options=replace(options, separator=",", decimal=None))
                return reader._read_once(data, mode)
        for options in _list_candidate_options(self.options, training):
            try:
                return replace(self, options=options)._read_once(data, mode)
            except ReadError as error:
                errors.append(error)
        # An attempt that reached an invalid cell had found the table.
        raise next((x for x in errors if isinstance(x.__cause__, RowError)), errors[0])

    def _read_once(
        self, data: FilePath | pl.DataFrame, mode: ReadMode
    ) -> tuple[Partitions[Table], list[str]]:
        if isinstance(data, pl.DataFrame):
            raw = RawTable(data, lambda row: f"data row {row + 1}", is_typed=True)
            return self._convert(sample_table(InMemory(self._select_columns(raw)), self.options))
        root = os.path.abspath(os.path.expanduser(data))
        files, notes = find_files(root if mode == "dask" else data)  # workers are elsewhere
        with wrap_read_errors(data):
            if mode == "memory" or (len(files) == 1 and is_libsvm_file(files[0])):
                raw = self._select_columns(read_files(files, root, self._request))
                return self._convert(sample_table(InMemory(raw), self.options), notes)
            paths = DaskPartitions[str](files) if mode == "dask" else LocalPartitions(lambda: files)
            splits = paths.collect(partial(split_file, root=root, request=self._request))
            sample = sample_table(self._load(splits, mode), self.options)
            if sample.mixed_columns:
                reader = replace(self, _mixed_columns=sample.mixed_columns)
                del sample  # frees its spill file
                sample = sample_table(reader._load(splits, mode), self.options)
            return self._convert(sample, notes)

    def _load(self, splits: list[Split], mode: ReadMode) -> Partitions[RawTable]:
        """Parse each range once, and store the results on the workers or in a spill file."""
        tasks = [partial(self._iter_ranges, source, [r]) for source, rs in splits for r in rs]
        if mode == "dask":
            return DaskPartitions[Any](tasks).map(lambda task: next(task())).persist()

        def iter_tables() -> Iterator[RawTable]:
            # Each file is opened once, since seeking in gzip decompresses from the start.
            tables = (raw for source, ranges in splits for raw in self._iter_ranges(source, ranges))
            for index, raw in enumerate(tables):
                report_progress("Reading", index, len(tasks))
                yield raw

        return LocalPartitions(iter_tables).persist()

    def _iter_ranges(self, source: Source, ranges: list[FileRange]) -> Iterator[RawTable]:
        """Yield tables that can be pickled: they store no line numbers."""
        for file_range, raw in zip(ranges, source.read(ranges, self._request), strict=True):
            raw.describe_row = partial(source.describe_row, file_range, self._request)
            with wrap_read_errors(source.path):
                raw = self._select_columns(raw)
            if libsvm.has_entries(raw.frame):
                raise InMemoryRequiredError("Sparse LIBSVM files are read into memory.")
            yield raw

    def _select_columns(self, raw: RawTable) -> RawTable:
        """Copy the passthrough columns, drop the ignored ones, and apply the training names."""
        frame = raw.frame
        if libsvm.has_entries(frame) and not self._is_kept_sparse(frame):
            frame = libsvm.to_dense_frame(frame, list(self._trained))
        names = frame.columns
        limits.check_limit(limits.MAX_COLUMNS, frame.width, "columns", "Remove some.")
        passthrough_names = dict.fromkeys(find_column(name, names) for name in self.keep)
        passthrough = pl.DataFrame([frame[name] for name in passthrough_names])
        kinds = {find_column(name, names): kind for name, kind in self.options.kinds.items()}
        frame = frame.drop(name for name, kind in kinds.items() if kind == "ignore")
        if self.like and self._trained:
            frame = _rename_as_in_training(frame, self.like)
        mixed_names = match_columns(self._mixed_columns, frame.columns).values()
        frame = frame.with_columns(as_labels(frame[name]) for name in mixed_names)
        return replace(raw, frame=frame, passthrough=passthrough, row_count=raw.frame.height)

    def _is_kept_sparse(self, frame: pl.DataFrame) -> bool:
        if self.sparse == "if_wide":  # a feature that is dropped or typed must have a column
            return set(self.options.kinds) <= set(frame.columns) and libsvm.is_wide(frame)
        return self.sparse == "always"

    def _convert(
        self, sample: TableSample, file_notes: Sequence[str] = ()
    ) -> tuple[Partitions[Table], list[str]]:
        """Infer the column types from `sample`, and convert its partitions."""
        if not sample.table.row_count:
            raise InputError("The table has no rows of data.")
        names, trained = list(sample.columns), self._trained
        requested = {name: kind for name, kind in self.options.kinds.items() if kind != "ignore"}
        kinds = {match: requested[name] for name, match in match_columns(requested, names).items()}
        required = {*trained, *match_columns(self.also, names).values()} if trained else set(names)
        strict_names = required if self.strict else set()
        values = list(sample.columns.values())
        columns = parse_columns(
            values, sample.context, kinds=kinds, trained=trained, strict_names=strict_names
        )
        self.formats.update({x.series.name: x.parse_format for x in columns if x.parse_format})
        notes, passthrough = [*file_notes, *sample.table.notes], sample.table.passthrough
        if isinstance(sample.partitions, InMemory):  # the parsed sample is already the result
            notes = notes + [note for column in columns for note in column.notes]
            frame = pl.DataFrame([column.series for column in columns])
            return InMemory(Table(frame, notes, [c.info for c in columns], passthrough)), notes
        converters = {
            name: make_converter(sample, column.series, kinds.get(name), trained.get(name))
            for name, column in zip(names, columns, strict=True)
            if name in strict_names
        }
        options = self.options  # so that the closure does not send the encoder to the workers

        def convert_partition(raw: RawTable) -> Table:
            context = raw.make_context(options)
            with wrap_read_errors(raw.path):
                converted = [each.convert(raw.frame[n], context) for n, each in converters.items()]
            return Table(pl.DataFrame(converted), [], [], raw.passthrough.cast(passthrough.schema))

        # Aliases are not noted here: the encoder merges them from exact counts, and notes that.
        notes = notes + [column.warning for column in columns if column.warning]
        date_names = [
            name
            for name, column in zip(names, columns, strict=True)
            if name in converters and column.series.dtype == pl.Date != converters[name].dtype
        ]
        return _narrow_dates(sample.partitions.map(convert_partition).persist(), date_names), notes


def _narrow_dates(tables: Partitions[Table], names: list[str]) -> Partitions[Table]:
    """Cast each column in `names` to Date, if no partition has a time of day in it."""
    if not names:
        return tables

    def find_timed_columns(table: Table) -> set[str]:
        return {x.name for x in table.frame[names] if (x.dt.truncate("1d") != x).any()}

    timed_names = tables.reduce(find_timed_columns, lambda a, b: a | b)
    dates = pl.col([name for name in names if name not in timed_names]).cast(pl.Date)
    return tables.map(lambda table: replace(table, frame=table.frame.with_columns(dates)))


def _list_candidate_options(
    options: ReadOptions, training: ReadOptions | None
) -> list[ReadOptions]:
    """Return `options` completed from `training` in several ways, to be tried in order.

    A new file may be laid out differently. Rows are skipped as in training only if it cannot be
    read otherwise, since a file with no title or footer would lose data.
    """
    if training is None:
        return [options]
    layout, defaults = ("separator", "sheet", "header"), ReadOptions()
    candidates = []
    for names in (layout, (), (*layout, "skip_rows"), (*layout, "skip_rows", "skip_footer")):
        inherited = {
            name: getattr(training, name)
            for name in ("decimal", "date_order", *names)
            if getattr(options, name) == getattr(defaults, name)
        }
        if (candidate := replace(options, **inherited)) not in candidates:
            candidates.append(candidate)
    return candidates


def _rename_as_in_training(frame: pl.DataFrame, encoder: Encoder) -> pl.DataFrame:
    names, inputs = frame.columns, encoder.input_names
    has_no_header = names == [str(j) for j in range(len(names))]
    if has_no_header and len(names) == len(inputs) and all(map(str.isdecimal, inputs)):
        return frame.rename(dict(zip(names, inputs, strict=True)))  # the file lacks only the target
    matches = require_columns(encoder.required_columns, names)
    return frame.rename({match: name for name, match in matches.items() if match != name})
