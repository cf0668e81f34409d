"""Score a table, a partition at a time. This module imports neither Numba nor scikit-learn."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from lineal._utils.formatting import format_plural
from lineal._utils.progress import report_progress
from lineal._utils.types import Array, FilePath, Floats
from lineal.exceptions import InputError, format_names, format_parameter
from lineal.io import writers
from lineal.io.formats import libsvm
from lineal.io.read import Table
from lineal.model import Model, largest_contributions
from lineal.partitions import LocalPartitions, Partitions
from lineal.preprocessing.unit_mismatch import any_scale
from lineal.schema.frames import find_column, match_columns
from lineal.schema.options import ReadOptions
from lineal.workflows.counts import select_offset_role
from lineal.workflows.labeled_table import find_class, parse_role_column, scan_partitions
from lineal.workflows.paths import check_outputs
from lineal.workflows.scale_check import check_table_scale
from lineal.workflows.source import (
    Data,
    NoteCallback,
    TableSource,
    as_names,
    get_fitted_model,
    get_libsvm_width,
    run_workflow,
)

if TYPE_CHECKING:
    from distributed import Client

    from lineal.workflows.fit import Estimator

# Feature values encoded at a time. Larger batches have less call overhead, but the allocator no
# longer reuses their memory. The predict workload of benchmarks/pipeline.py exercises it.
_BATCH_VALUES = 1 << 21
_MIN_BATCH_ROWS = 1_000
# Partitions that a cluster scores per request: more keep more workers busy, but the client holds
# them all in memory. No benchmark set it.
_PARTITIONS_PER_FETCH = 16

Interval = Literal["prediction", "confidence"]


@dataclass
class PredictResult:
    """The result of `predict_table`.

    Attributes
    ----------
    frame : polars.DataFrame or None
        The scored rows, or None if they were sent to `out`.
    row_count : int
        The number of rows scored.
    flagged_count : int
        The number of out-of-distribution rows, which the column ``flags`` describes.
    notes : list of str
        What was skipped, merged, assumed or flagged.

    Examples
    --------
    >>> from lineal.workflows import fit_table, predict_table
    >>> model = fit_table("example:concrete", "compressive_strength", alpha=1).estimator
    >>> predict_table(model, "example:concrete").flagged_count
    0
    """

    frame: pl.DataFrame | None = None
    row_count: int = 0
    flagged_count: int = 0
    notes: list[str] = field(default_factory=list)


def predict_table(
    model: "FilePath | Model | Estimator",
    data: Data,
    *,
    out: FilePath | Callable[[Iterator[pl.DataFrame]], None] | None = None,
    keep: str | Sequence[str] = (),
    explain: bool = False,
    explain_class: object = None,
    interval: Interval | None = None,
    level: float = 0.95,
    offset: str | None = None,
    exposure: str | None = None,
    force: bool = False,
    options: ReadOptions | None = None,
    client: "Client | None" = None,
    on_note: NoteCallback | None = None,
) -> PredictResult:
    """Score a table, with one output row per input row, in order, as ``lineal predict`` does.

    Parameters
    ----------
    model : path, Model or estimator
        A saved model, or a fitted `LinearClassifier` or `LinearRegressor`.
    data : path or frame
        A file, a directory, a glob pattern, a bundled table, or a pandas, Polars or Arrow table.
        Large files are streamed.
    out : path or callable, optional
        A .csv, .tsv, .parquet, .xlsx or .jsonl file to write, or a function that consumes an
        iterator of frames. By default the rows are collected in memory and returned.
    keep : str or sequence of str, default=()
        Columns to copy to the output, such as an ID.
    explain : bool, default=False
        Add each row's three largest contributions.
    explain_class : label, optional
        List only the contributions that favor this class, whichever is predicted. It implies
        `explain`. A row with fewer than three has null cells.
    interval : {"prediction", "confidence"}, optional
        Add lower and upper bounds, for a model fitted with ``alpha=0``.
    level : float, default=0.95
        The confidence level of `interval`.
    offset, exposure : str, optional
        The offset or exposure column, if it is not the one named in training.
    force : bool, default=False
        Continue, with a note, if a column is on another scale than in training.
    options : ReadOptions, optional
        How to read `data`.
    client : distributed.Client, optional
        Work on this Dask cluster.
    on_note : callable, optional
        Called with each note as soon as it is known.

    Returns
    -------
    PredictResult
        The scored rows or their count, and the notes.

    Raises
    ------
    ScaleError
        If a column is on another scale than in training, unless `force` is true.

    Examples
    --------
    >>> from lineal.workflows import fit_table, predict_table
    >>> model = fit_table("example:concrete", "compressive_strength", alpha=1).estimator
    >>> result = predict_table(model, "example:concrete", keep="age")
    >>> result.row_count, result.frame.columns
    (1030, ['age', 'prediction', 'flags'])
    """
    if isinstance(out, str | os.PathLike):
        check_outputs([out], [model, data])
        writers.check_format(Path(out))
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    elif not isinstance(model, Model):
        model = get_fitted_model(model)
    if not (offset or exposure):
        offset, exposure = model.roles.get("offset"), model.roles.get("exposure")
    role = next(iter(select_offset_role(offset, exposure, [model.link_function])), "offset")
    offset = offset or exposure
    if offset is None and model.needs_offset:
        message = "This model was fitted with an offset. Name its column with"
        raise InputError(f"{message} {format_parameter('offset')}.")
    toward = None if explain_class is None else _find_explained_class(model, explain_class)
    explain = explain or toward is not None
    scorer = _TableScorer(model, offset, role, as_names(keep), explain, toward, interval, level)

    def predict_source(source: TableSource) -> PredictResult:
        source = source.with_training_options(scorer.model)
        result = PredictResult(notes=source.notes)
        # The whole table is read and checked before the first row is written.
        frames = _count_flags(scorer.score_table(source, data, force), result, source)
        if out is None:
            result.frame = pl.concat(list(frames))  # so that warnings name the caller, not Polars
        elif callable(out):
            out(frames)
        else:
            writers.write_frames(frames, Path(out), source.add_notes)
        return result

    return run_workflow(predict_source, [data], options, client, on_note)


def _find_explained_class(model: Model, label: object) -> int:
    if model.classes is None:
        raise InputError(
            f"{format_parameter('explain_class', label)} needs a classifier, but this model is a "
            f"regressor. Use {format_parameter('explain', True)}."
        )
    return int(model.classes.tolist().index(find_class(label, model.classes)))


def _count_flags(
    frames: Iterator[pl.DataFrame], result: PredictResult, source: TableSource
) -> Iterator[pl.DataFrame]:
    """Pass `frames` through, counting their rows in `result`. Add a note if any is flagged."""
    first_flag = None
    for frame in frames:
        flags = frame["flags"].drop_nulls()
        result.row_count += len(frame)
        result.flagged_count += len(flags)
        first_flag = first_flag or flags.first()
        yield frame
    if result.flagged_count:
        source.add_notes(
            f"flagged {result.flagged_count:,} of {format_plural(result.row_count, 'row')} as out "
            f"of distribution; see the column 'flags'. The first: {first_flag!s}."
        )


@dataclass(frozen=True)
class _TableScorer:
    model: Model
    offset: str | None
    offset_role: str  # "offset" or "exposure"
    keep: list[str]
    explain: bool
    toward: int | None  # the index of the only class to explain
    interval: Interval | None
    level: float

    def score_table(self, source: TableSource, data: Data, force: bool) -> Iterator[pl.DataFrame]:
        """Read and check `data`, and return an iterator that scores its partitions in order."""
        required = [self.offset] if self.offset else []
        tables = source.read(
            data,
            {},
            self.model.encoder,
            required,
            self.keep,
            "always" if get_libsvm_width(self.model) else "never",
        )
        X = tables.map(lambda table: self._select_inputs(table.frame))
        starts = scan_partitions(X)[1]
        check_table_scale(source, self.model.encoder, X, force)

        def score_partition(table: Table, index: int) -> pl.DataFrame:
            frame, start, offset = table.frame, starts[index], None
            if start == starts[index + 1]:
                return pl.DataFrame()
            if self.offset is not None:
                series = frame[find_column(self.offset, frame.columns)]
                offset = parse_role_column(
                    self.offset_role, series, np.full(len(frame), True), start
                )
            with any_scale():  # already checked
                scored = self._score_rows(self._select_inputs(frame), offset, start, starts[-1])
            if clashes := set(table.passthrough.columns).intersection(scored.columns):
                message = f"Cannot keep {format_names(clashes)}: the output has that column."
                raise InputError(f"{message} Rename it.")
            return pl.DataFrame([*table.passthrough, *scored])

        return filter(len, _iter_in_order(tables.map_with_index(score_partition), len(starts) - 1))

    def _select_inputs(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Select the columns by position, if the model was fitted on an array."""
        encoder = self.model.encoder
        if libsvm.has_entries(frame) or (encoder is not None and not encoder.by_position):
            return frame
        names = encoder.input_names if encoder else self.model.feature_names
        if set(names) <= set(frame.columns):
            return frame[names]
        if frame.width == len(names):
            return frame
        non_features = [self.offset, *self.keep] if self.offset else self.keep
        return frame.drop(match_columns(non_features, frame.columns).values())

    def _score_rows(
        self, X: pl.DataFrame, offset: Floats | None, first_row: int, total_rows: int
    ) -> pl.DataFrame:
        model, encoder = self.model, self.model.encoder
        flags = encoder.flags(X) if encoder else pl.Series("flags", dtype=pl.String).clear(len(X))
        width = encoder.stored_width if encoder else 0
        step = max(_MIN_BATCH_ROWS, _BATCH_VALUES // (width or model.coef.shape[1]))
        step, batches = step if encoder else len(X), []
        for start in range(0, len(X), step):
            if total_rows > step:
                report_progress("Scoring", first_row + start, total_rows)
            batch_offset = None if offset is None else offset[start : start + step]
            batches.append(self._score_batch(X.slice(start, step), batch_offset, first_row + start))
        return pl.concat(batches).with_columns(flags)

    def _score_batch(self, X: pl.DataFrame, offset: Floats | None, first_row: int) -> pl.DataFrame:
        model = self.model
        inputs = libsvm.to_csr(X, model.coef.shape[1]) if libsvm.has_entries(X) else X
        features = model.encode(inputs)
        try:
            scores = model.compute_scores(features, model.add_formula_offset(X, offset))
            columns = _make_prediction_columns(model, scores)
        except InputError as error:
            if not first_row:
                raise
            raise InputError(f"After the first {first_row:,} rows: {error}") from error
        suffixes = [name.removeprefix("prediction") for name in model.prediction_names]
        if self.interval is not None:
            from lineal.inference import compute_intervals

            bounds = compute_intervals(
                model, inputs, kind=self.interval, level=self.level, offset=offset
            )
            for prefix, values in zip(("lower", "upper"), bounds, strict=True):
                columns += _make_columns([prefix + suffix for suffix in suffixes], values)
        for target, suffix in enumerate(suffixes if self.explain else []):
            names, indices, values = largest_contributions(
                model, features, scores, target=target, toward=self.toward
            )
            for rank in range(indices.shape[1]):
                reasons = pl.Series(f"reason_{rank + 1}{suffix}", names).gather(indices[:, rank])
                amounts = pl.Series(f"contribution_{rank + 1}{suffix}", values[:, rank])
                columns += [reasons.set(amounts.is_nan(), None), amounts.fill_nan(None)]
        return pl.DataFrame(columns)


def _iter_in_order(frames: Partitions[pl.DataFrame], count: int) -> Iterator[pl.DataFrame]:
    if isinstance(frames, LocalPartitions):
        yield from frames
        return
    for first in range(0, count, _PARTITIONS_PER_FETCH):
        mask = [first <= index < first + _PARTITIONS_PER_FETCH for index in range(count)]
        yield from frames.select(mask).collect(lambda frame: frame)


def _make_columns(names: Sequence[str], values: Array) -> list[pl.Series]:
    columns = np.reshape(values, (len(values), -1)).T
    return [pl.Series(name, column) for name, column in zip(names, columns, strict=True)]


def _make_prediction_columns(model: Model, scores: Floats) -> list[pl.Series]:
    if model.classes is None:
        return _make_columns(model.prediction_names, model.predictions(scores))
    labels = pl.Series("prediction", model.classes.tolist()).gather(
        model.predict_class_index(scores)
    )
    if not model.has_probabilities:
        return [labels]
    return [labels, *_make_columns(model.probability_names, model.probabilities(scores))]
