"""A time zone as a table of UTC offsets, since the formats share no time zone database."""

from functools import cache

import numpy as np
import polars as pl

from lineal._utils.types import Array, Floats
from lineal.export.expression import ExpressionBuilder

_SECONDS_PER_DAY = 86_400
_FIRST_DAY, _LAST_DAY = np.array(["1800", "2101"], "datetime64[D]").astype(np.int64)


def build_utc_offset(
    builder: ExpressionBuilder, seconds: str, time_zone: str, is_local: bool = False
) -> str:
    """Return the zone's offset in seconds at an instant or, if `is_local`, at a local time.

    A local time that is repeated or skipped takes the offset from before the transition.
    """
    transitions, offsets = _find_transitions(time_zone)
    if is_local:
        transitions = transitions + np.maximum(offsets[:-1], offsets[1:])
    return builder.lookup(builder.find_interval(seconds, transitions), offsets)


@cache
def _find_transitions(time_zone: str) -> tuple[Floats, Floats]:
    """Return the instants at which the offset changes, and the offsets around them."""

    def compute_offsets(seconds: Array) -> Array:
        instants = pl.Series(seconds * 1000).cast(pl.Datetime("ms", time_zone))
        local = instants.dt.replace_time_zone(None).to_physical().to_numpy()
        return np.asarray(local // 1000 - seconds)

    days = np.arange(_FIRST_DAY, _LAST_DAY) * _SECONDS_PER_DAY
    offsets = compute_offsets(days)
    changes = np.flatnonzero(np.diff(offsets))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        midpoint = (before + after) // 2
        is_before = compute_offsets(midpoint) == offsets[changes]
        before, after = np.where(is_before, midpoint, before), np.where(is_before, after, midpoint)
    return after.astype(float), offsets[np.r_[0, changes + 1]].astype(float)
