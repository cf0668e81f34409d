"""The offset and exposure roles, and the task and the loss that they imply."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lineal._utils.types import Floats
from lineal.exceptions import InputError, format_parameter
from lineal.links import Link
from lineal.partitions import Dataset
from lineal.workflows.labeled_table import LabeledTable

_MAX_LOG_EXPOSURE = 30.0  # its exponential exceeds any population or duration


@dataclass(frozen=True)
class OffsetInterpretation:
    is_regression: bool = False  # False keeps the task that the target alone implies
    loss: str | None = None
    note: str | None = None


def select_offset_role(
    offset: str | None, exposure: str | None, links: Iterable[Link]
) -> dict[str, str]:
    """Return the column by its role, if one is given. An exposure requires log `links`."""
    if exposure is None:
        return {} if offset is None else {"offset": offset}
    name = format_parameter("exposure")
    if offset is not None:
        raise InputError(
            f"{name} is an offset of its logarithm. Omit {format_parameter('offset')}."
        )
    if not all(link.is_multiplicative for link in links):
        raise InputError(
            f"{name} multiplies the mean, so it needs a loss with the log link, such as "
            f"{format_parameter('loss', 'poisson')}. Otherwise use {format_parameter('offset')}."
        )
    return {"exposure": exposure}


def _compute_maxima(rows: Dataset) -> Floats:
    """Return the maxima of y, -y, the offset, its negative, and y's fractional part."""
    y, offset = np.asarray(rows.y, float), np.asarray(rows.offset, float)
    return np.array([y.max(), -y.min(), offset.max(), -offset.min(), (y % 1).max()])


def interpret_offset(table: LabeledTable, has_loss: bool) -> OffsetInterpretation:
    """Decide whether the target holds counts, so that the offset is the log of exposure."""
    classes = table.classes
    if len(table.targets) > 1 or (classes is not None and classes.dtype.kind not in "iu"):
        return OffsetInterpretation()
    is_multiclass = classes is not None and len(classes) > 2
    if has_loss:
        return OffsetInterpretation(is_multiclass)
    maxima = np.max(table.partitions.collect(_compute_maxima), axis=0)
    if maxima[1] > 0 or maxima[4] > 0:
        return OffsetInterpretation(is_multiclass)
    target, offset = table.targets[0], table.columns["offset"]
    hint = f"If {target!r} holds counts, pass {format_parameter('loss', 'poisson')}."
    if classes is not None and not is_multiclass:
        return OffsetInterpretation(note=f"{offset!r} is added to the log odds. {hint}")
    # An additive offset varies about as much as the target, and a log of exposure far less.
    is_narrow = is_multiclass or maxima[2] + maxima[3] < (maxima[0] + maxima[1]) / 2
    if not is_narrow or maxima[2:4].max() > _MAX_LOG_EXPOSURE:
        return OffsetInterpretation(True, note=f"{offset!r} is added to the prediction. {hint}")
    note = (
        f"{target!r} is fitted as counts, by Poisson regression with {offset!r} as the log of "
        f"exposure. For another model, pass {format_parameter('loss')} or "
        f"{format_parameter('task')}."
    )
    return OffsetInterpretation(True, "poisson", note)
