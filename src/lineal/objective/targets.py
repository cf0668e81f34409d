"""What a problem holds beside X: the targets of its rows, or a summary of partitioned ones."""

from __future__ import annotations

from typing import NamedTuple

from lineal._utils.types import Floats, Indices
from lineal.matrix.partitioned import RowMetadata


class Targets(NamedTuple):
    """The targets of rows that are in memory."""

    y: Floats  # (n_rows, n_outputs), or one column of class indices for a multinomial loss
    offset: Floats | None  # (n_rows, n_outputs)
    metadata: RowMetadata

    @property
    def sample_weight(self) -> Floats | None:
        return self.metadata.sample_weight

    @property
    def class_indices(self) -> Indices | None:
        return self.metadata.class_indices

    @property
    def has_offset(self) -> bool:
        return self.offset is not None

    def take_outputs(self, outputs: list[int]) -> Targets:
        offset = None if self.offset is None else self.offset.take(outputs, axis=1)
        return Targets(self.y.take(outputs, axis=1), offset, self.metadata)


class TargetSummary(NamedTuple):
    """A few weighted rows that summarize partitioned targets: each class, or range and moments."""

    y: Floats
    sample_weight: Floats
    class_indices: Indices | None
    # Weights under which these rows have the true rows' mean loss at any constant score: for any
    # loss of classes, and otherwise for a quadratic loss. None if there are no such weights.
    loss_weight: Floats | None
    has_offset: bool

    def take_outputs(self, outputs: list[int]) -> TargetSummary:
        return self._replace(y=self.y.take(outputs, axis=1))
