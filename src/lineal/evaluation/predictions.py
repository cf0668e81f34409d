"""A model's predictions for labeled rows, in one form for every type of model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal._utils.labels import factorize, split_group_columns
from lineal._utils.types import Array, Floats, Indices
from lineal.evaluation.baseline import PrimaryMetric
from lineal.exceptions import InputError

if TYPE_CHECKING:
    import polars as pl

# Partitioned rows are summed in this many random buckets. More buckets send more data from each
# partition; this many determine an interval's width to about 0.5%. No benchmark exercises it.
BUCKET_COUNT = 1 << 14


@dataclass(frozen=True)
class Predictions:
    """The rows of one target. For a classifier, `y` and `y_pred` are indices into `classes`."""

    y: Array
    y_pred: Array
    baseline: Floats  # per row: the baseline's prediction, or its probability of each class
    row_indices: Indices  # in the user's table
    weight: Floats | None = None
    groups: Indices | None = None
    scores: Floats | None = None  # a column for each class
    offset: Floats | None = None  # if the baseline uses one
    buckets: Indices | None = None  # partitioned data only: each row's random bucket
    raw_scores: Floats | None = None  # a lineal model's first output, without the offset
    columns: "pl.DataFrame | None" = None  # a lineal model's main columns, the most important first
    target_name: str | None = None
    classes: Array = field(default_factory=lambda: np.empty(0))
    has_probabilities: bool = False  # whether `scores` are probabilities
    positive_index: int | None = None  # only for two classes
    threshold: float | None = None  # on the score of the positive class
    primary_metric: PrimaryMetric = field(default_factory=PrimaryMetric)  # only for regression
    is_baseline_from_training: bool = True
    unseen_classes: tuple[object, ...] = ()  # in `y`, but not in the training rows

    @property
    def is_classification(self) -> bool:
        return len(self.classes) > 0

    @property
    def has_exposure(self) -> bool:
        """Whether the offset is the logarithm of a factor of the predictions."""
        return self.offset is not None and self.primary_metric.is_multiplicative

    @property
    def positive_label(self) -> object:
        """The positive class, or None unless there are two classes."""
        return None if self.positive_index is None else self.get_label(self.positive_index)

    def get_label(self, class_index: int) -> object:
        return self.classes.tolist()[class_index]

    @property
    def _row_arrays(self) -> dict[str, Any]:
        """The arrays that have an entry for each row, by field name."""
        return {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and k != "classes"}

    def take_rows(self, selection: Array) -> "Predictions":
        arrays = {name: array[selection] for name, array in self._row_arrays.items()}
        if self.columns is not None:
            arrays["columns"] = self.columns[np.arange(len(self.y))[selection]]
        return replace(self, **arrays)

    @staticmethod
    def concatenate(folds: Sequence["Predictions"]) -> "Predictions":
        """Concatenate the rows of several folds or partitions."""
        if len(folds) == 1:
            return folds[0]
        arrays = folds[0]._row_arrays
        arrays |= {name: np.concatenate([getattr(fold, name) for fold in folds]) for name in arrays}
        arrays["columns"] = _concatenate_shared_columns([fold.columns for fold in folds])
        unseen = tuple(dict.fromkeys(label for fold in folds for label in fold.unseen_classes))
        return replace(folds[0], unseen_classes=unseen, **arrays)


def _concatenate_shared_columns(frames: "list[pl.DataFrame | None]") -> "pl.DataFrame | None":
    """Keep the columns that every fold has, with one type."""
    tables = [frame for frame in frames if frame is not None]
    if len(tables) < len(frames):
        return None
    import polars as pl

    schema = tables[0].schema.items()
    names = [name for name, dtype in schema if all(t.schema.get(name) == dtype for t in tables)]
    return pl.concat(table[names] for table in tables) if names else None


def infer_positive_index(classes: Array, counts: Sequence[float] | Array) -> int:
    """Return the index of yes, true or 1, of Y beside N or T beside F, or else of the minority."""
    labels = [str(label).strip().casefold() for label in classes]
    for index, label in enumerate(labels):
        is_initial = (label, labels[index - 1]) in (("y", "n"), ("t", "f"))
        if is_initial or label in ("yes", "true", "1", "1.0"):
            return index
    return len(counts) - 1 - int(np.argmin(np.asarray(counts)[::-1]))


def encode_groups(groups: object, n_rows: int, name: str = "groups") -> Indices | None:
    """Return each row's index among the sorted distinct values."""
    if groups is None:
        return None
    codes = factorize(split_group_columns(groups)[0], name)[1]
    if len(codes) != n_rows:
        raise InputError(f"{name} has {len(codes)} values for {n_rows} rows. Give one per row.")
    return codes
