"""Rows that one level's coefficient fits exactly, so that they say nothing about the regressors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np

from lineal._utils.types import Array, Floats, Indices
from lineal.losses import Loss

_SEPARATED_SCORE = 40.0  # stands for infinity: exp(-40) is below the rounding error of 1


class _Removal(NamedTuple):
    effect: int
    rows: Indices
    is_separated: bool  # otherwise each row is a singleton


@dataclass(frozen=True)
class Pruning:
    rows: Indices | slice  # that remain
    removals: list[_Removal]

    def count_removed(self, is_separated: bool) -> int:
        return sum(len(x.rows) for x in self.removals if x.is_separated == is_separated)

    def fit_removed_levels(
        self, codes: Sequence[Array], effects: list[Floats], loss: Loss, y: Floats, score: Floats
    ) -> None:
        """Set the `effects` of the removed levels, which are 0, to fit their rows.

        `score` is that of all rows, without the effects. In reverse order of removal, a level's
        rows depend only on levels that are already fitted.
        """
        for effect, rows, is_separated in reversed(self.removals):
            partial = score[rows] + sum(x[c[rows]] for x, c in zip(effects, codes, strict=True))
            levels, values = codes[effect][rows], effects[effect]
            if is_separated:
                signs = loss.get_separation_signs(y[rows])
                np.maximum.at(values, levels, _SEPARATED_SCORE - signs * partial)
                values[levels] *= signs
            else:
                values[levels] = loss.link_function.link(y[rows]) - partial


def prune_rows(codes: Sequence[Array], signs: Floats | None) -> Pruning:
    """Remove singletons, and levels whose separation `signs` are all 1 or all -1, until none is
    left: removing a row can make another level one of these."""
    rows: Indices | slice = slice(None)
    removals, unchanged_count = [], 0
    for effect in cycle(range(len(codes))):
        if unchanged_count == len(codes):
            break
        remaining = codes[effect][rows]
        counts = np.bincount(remaining)
        is_separated = np.zeros(len(counts), bool)
        if signs is not None:
            is_separated = (np.abs(np.bincount(remaining, signs[rows])) == counts) & (counts > 0)
        is_singleton = (counts == 1) & ~is_separated
        unchanged_count += 1
        if (is_removed := is_separated | is_singleton).any():
            indices = np.arange(len(codes[effect]))[rows]
            removals.append(_Removal(effect, indices[is_separated[remaining]], True))
            removals.append(_Removal(effect, indices[is_singleton[remaining]], False))
            rows, unchanged_count = indices[~is_removed[remaining]], 1
    return Pruning(rows, [removal for removal in removals if len(removal.rows)])
