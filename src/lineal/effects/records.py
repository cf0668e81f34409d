"""The effect of one term, and of all the terms of a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from lineal._utils.formatting import format_values
from lineal._utils.types import Array, Floats, Mask
from lineal.preprocessing.column_encoders import SECONDS_PER_YEAR

MISSING_LABEL = "(missing)"
EPOCH_YEAR = 1970
EffectKind = Literal["line", "curve", "levels", "words", "pair"]

HIGHER_CLASS = "a higher class"  # the name of an ordinal model's one output


@dataclass(frozen=True, eq=False)
class Axis:
    """The points of one variable at which an effect is given: numbers, then levels."""

    name: str
    values: Floats  # ascending; a date is a decimal year
    levels: tuple[str, ...] = ()
    is_date: bool = False
    is_ordered: bool = False  # whether the order of `levels` has a meaning
    sample: Floats | None = None  # values that are distributed like the training rows

    def __len__(self) -> int:
        return len(self.values) + len(self.levels)

    @cached_property
    def labels(self) -> list[str]:
        """Every point as text."""
        values = convert_years_to_dates(self.values) if self.is_date else self.values
        return [*format_values(values.tolist()), *self.levels]

    def find_central_range(self) -> tuple[float, float]:
        """Return the range of `values`, without a tail that would leave most of a plot empty."""
        low, high = float(self.values[0]), float(self.values[-1])
        if self.sample is not None:
            start, stop = np.quantile(self.sample, [0.035, 0.965]).tolist()
            if (span := stop - start) > 0:
                low = low if start - low < 2 * span else start - span / 2
                high = high if high - stop < 2 * span else stop + span / 2
        return low, high

    @property
    def is_central(self) -> Mask:
        """True for the levels, and for the values in the central range."""
        low, high = self.find_central_range() if len(self.values) else (0, 0)
        is_inside = (self.values >= low) & (self.values <= high)
        return np.append(is_inside, np.ones(len(self.levels), bool))


def convert_years_to_dates(years: Floats) -> Array:
    return np.rint((years - EPOCH_YEAR) * SECONDS_PER_YEAR).astype("datetime64[s]")


@dataclass(frozen=True, eq=False)
class TermEffect:
    """What one term adds to the score. Arrays have shape (n_outputs, n_points).

    The points of a pair are those of its second axis, for each point of the first.
    """

    name: str
    kind: EffectKind
    axes: tuple[Axis, ...]
    effect: Floats
    half_width: Floats  # of the band; NaN where there is none
    share: Floats  # of the training rows, for each point; NaN if unknown
    importance: Floats  # for each output, the standard deviation over the training rows
    has_reference: bool  # whether one level's effect is 0, rather than the average row's

    @property
    def main_output(self) -> int:
        return int(self.importance.argmax())

    @property
    def point_indices(self) -> Array:
        """For each axis, each point's index on it."""
        return np.indices([len(axis) for axis in self.axes]).reshape(len(self.axes), -1)


@dataclass(frozen=True, eq=False)
class ModelEffects:
    """The effects of a model's terms, the most important first."""

    terms: list[TermEffect]
    term_count: int  # in the model; `terms` may have only the first
    outputs: list[str]  # the classes or targets; for two classes, only the positive one
    is_classifier: bool
    ratio_name: str | None  # what exp(effect) is called
    level: float
    notes: list[str]  # what is missing, and why

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each output and point of each term."""
        frames = [self._tabulate_term(term) for term in self.terms]
        return pl.concat(frames, rechunk=True).fill_nan(None)

    def _tabulate_term(self, term: TermEffect) -> pl.DataFrame:
        n_outputs, n_points = term.effect.shape
        columns = {"term": pl.repeat(term.name, term.effect.size, eager=True)}
        if n_outputs > 1:
            outputs = pl.Series(self.outputs).gather(np.arange(n_outputs).repeat(n_points))
            columns["class" if self.is_classifier else "target"] = outputs
        for position, suffix in enumerate(["", "_2"]):
            values, levels, indices = np.full(1, np.nan), list[str | None]([None]), [0] * n_points
            if position < len(term.axes):
                axis, indices = term.axes[position], term.point_indices[position]
                values = np.append(axis.values, np.full(len(axis.levels), np.nan))
                levels = (
                    [*axis.labels] if axis.is_date else [*[None] * len(axis.values), *axis.levels]
                )
            rows = np.tile(indices, n_outputs)
            columns[f"value{suffix}"] = pl.Series(values[rows])
            columns[f"level{suffix}"] = pl.Series(levels, dtype=pl.String).gather(rows)
        effect, half_width = term.effect.ravel(), term.half_width.ravel()
        numbers = {"effect": effect, "lower": effect - half_width, "upper": effect + half_width}
        numbers["share"] = np.tile(term.share, n_outputs)
        if self.ratio_name:
            with np.errstate(over="ignore"):
                numbers["ratio"] = np.exp(effect)
        numbers["importance"] = term.importance.repeat(n_points)
        return pl.DataFrame({**columns, **numbers})
