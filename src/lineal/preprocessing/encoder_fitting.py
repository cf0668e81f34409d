"""The passes over a table that fit its encoder. A table in memory is one partition."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal._utils.parallel import map_columns
from lineal._utils.types import Floats, SparseMatrix, TableLike
from lineal._utils.validation import as_matrix, check_finite, is_sparse
from lineal.exceptions import InputError, format_parameter
from lineal.partitions import Dataset, InMemory, Partitions
from lineal.preprocessing.accumulators import RowRange, get_sample_size
from lineal.preprocessing.column_encoders import ColumnEncoder
from lineal.preprocessing.column_fitting import AnyFitter, FitContext, select_fitter
from lineal.schema.frames import is_frame, to_polars
from lineal.schema.inference import needs_distinct_values
from lineal.schema.profile import ColumnProfile, TableProfile

Statistics = TypeVar("Statistics")


class _WeightedFrame(NamedTuple):
    frame: pl.DataFrame
    weights: Floats | None
    has_names: bool  # False if it was converted from an array


@dataclass(frozen=True)
class _WeightSummary:
    minimum: float
    total: float

    def __add__(self, later: "_WeightSummary") -> "_WeightSummary":
        return _WeightSummary(min(self.minimum, later.minimum), self.total + later.total)


class TrainingTable:
    """The partitions that an encoder is fitted on. The constructor profiles them in one pass."""

    def __init__(self, X: TableLike | Partitions[Dataset], weight: Floats | None) -> None:
        if isinstance(X, Partitions):
            self._partitions: Partitions[_WeightedFrame] = X.map(_to_weighted_frame)
        else:
            dataset = Dataset(X if is_frame(X) else as_matrix(X), sample_weight=weight)
            self._partitions = InMemory(_to_weighted_frame(dataset))
        self._profile, weights, has_names = self._partitions.reduce(_profile_partition)
        self.names, self.by_position = list(self._profile.columns), not has_names
        self._row_count = row_count = self._profile.row_offsets[-1]
        # Weights are scaled so that the lightest row counts once.
        self._min_weight = weights.minimum if weights else 1.0
        self._weight_sum = weights.total / self._min_weight if weights else row_count
        if not self.names:
            raise InputError("The table has no columns, but needs at least one.")
        if not row_count:
            raise InputError("The table has 0 rows, but needs at least one.")

    def accumulate(
        self, function: Callable[[pl.DataFrame, RowRange], Statistics], sample_size: int
    ) -> Statistics:
        """Return the sum of `function` over the partitions that have rows, in one pass."""
        offsets, min_weight = self._profile.row_offsets, self._min_weight

        def accumulate_partition(partition: _WeightedFrame, index: int) -> Statistics | None:
            frame = partition.frame
            weights = None if partition.weights is None else partition.weights / min_weight
            rows = RowRange(offsets[index], frame.height, weights, sample_size)
            return function(frame, rows) if frame.height else None

        results = self._partitions.map_with_index(accumulate_partition)
        return cast(Statistics, results.reduce(lambda statistics: statistics))

    def fit_columns(
        self,
        drop_reference: bool,
        is_unpenalized: bool,
        select: Callable[[str, ColumnProfile], AnyFitter | str] = select_fitter,
    ) -> tuple[list[ColumnEncoder], list[str]]:
        """Return the encoders of the usable columns, and notes for the user."""
        plans = {name: select(name, x) for name, x in self._profile.columns.items()}
        fitters = [plan for plan in plans.values() if not isinstance(plan, str)]
        totals = self._accumulate_columns(fitters)
        if recounts := [new for x in fitters if (new := x.plan_recount(totals[x.name]))]:
            totals |= self._accumulate_columns(recounts)
        context = FitContext(self._row_count, self._weight_sum, drop_reference, is_unpenalized)
        encoders = []
        for name, plan in plans.items():
            result = plan if isinstance(plan, str) else plan.build_encoder(totals[name], context)
            if isinstance(result, str):
                context.notes.append(f"Column {name!r} is left out: {result}.")
            else:
                encoders.append(result)
        return encoders, context.notes

    def _accumulate_columns(self, fitters: Sequence[AnyFitter]) -> dict[str, object]:
        def accumulate_frame(frame: pl.DataFrame, rows: RowRange) -> dict[str, object]:
            results = map_columns(lambda x: x.accumulate(frame[x.name], rows), fitters, len(frame))
            return {fitter.name: result for fitter, result in zip(fitters, results, strict=True)}

        return self.accumulate(accumulate_frame, get_sample_size(len(self.names)))


def _to_weighted_frame(dataset: Dataset) -> _WeightedFrame:
    X, weights = dataset.X, dataset.sample_weight
    if has_names := is_frame(X):
        frame = to_polars(X)
    else:
        frame = convert_array_to_frame(X) if X.shape[0] else pl.DataFrame()
    limits.check_limit(limits.MAX_COLUMNS, frame.width, "columns", "Pass an array instead.")
    if weights is not None:
        weights = np.broadcast_to(np.asarray(weights, float), frame.height)
    return _WeightedFrame(frame, weights, has_names)


def _profile_partition(data: _WeightedFrame) -> tuple[TableProfile, _WeightSummary | None, bool]:
    frame, weights, has_names = data
    profile = TableProfile.from_frame(frame, needs_distinct_values)
    if weights is None or not frame.height:
        return profile, None, has_names
    return profile, _WeightSummary(weights.min(), weights.sum()), has_names


def convert_array_to_frame(X: TableLike) -> pl.DataFrame:
    """Return an array or a sparse matrix as a frame with the columns x0, x1 and so on."""
    matrix: SparseMatrix = as_matrix(X)
    hint = f"Omit {format_parameter('expand')}."
    check_finite(matrix, "X")
    limits.check_limit(limits.MAX_COLUMNS, matrix.shape[1], "columns to expand", hint)
    if is_sparse(matrix):
        limits.check_limit(limits.MAX_DENSE_CELLS, math.prod(matrix.shape), "cells to expand", hint)
        matrix = matrix.toarray()
    return pl.DataFrame({f"x{j}": column.astype(float) for j, column in enumerate(matrix.T)})
