"""The encoders of the columns that a formula uses, with the type that each use implies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from lineal._utils import limits
from lineal.formula.factors import Factor, format_suggestion
from lineal.formula.tokens import Token
from lineal.preprocessing.accumulators import FrequentItems
from lineal.preprocessing.column_encoders import (
    MISSING,
    UNSEEN,
    CategoryEncoder,
    ColumnEncoder,
)
from lineal.preprocessing.column_fitting import (
    AnyFitter,
    CategoryFitter,
    FitContext,
    NumberFitter,
    select_fitter,
)
from lineal.preprocessing.encoder_fitting import TrainingTable
from lineal.schema.parse_format import ParseFormat
from lineal.schema.profile import ColumnProfile

_NUMBER, _CATEGORY = ParseFormat("number"), ParseFormat("category")


@dataclass(frozen=True)
class _AllLevelsFitter(CategoryFitter):
    """Pools no level."""

    is_numeric: bool = False

    def _summarize(self, counts: pl.DataFrame, max_items: int, has_nulls: bool) -> FrequentItems:
        return super()._summarize(counts, limits.MAX_FEATURES, has_nulls)

    def _select_levels(self, counts: dict[str, float], is_unpenalized: bool) -> list[str]:
        return list(counts)

    def build_encoder(
        self, statistics: FrequentItems, context: FitContext
    ) -> CategoryEncoder | str:
        column = super().build_encoder(statistics, context)
        if isinstance(column, str) or not self.is_numeric:
            return column
        return replace(column, levels=tuple(sorted(column.levels, key=float)))


class ColumnUses:
    """How the factors use each column."""

    def __init__(self, factors: Iterable[Factor]) -> None:
        self._as_number, self._as_category, self._as_inferred = set[str](), set[str](), set[str]()
        self.named: dict[str, Token] = {}  # the columns that are not only included by "."
        for factor in factors:
            for argument in factor.arguments:
                for reference in argument.references:
                    if reference.token.kind == "name":
                        self.named.setdefault(reference.name, reference.token)
                    if reference.level is not None or (argument.column and factor.function == "C"):
                        self._as_category.add(reference.name)
                    elif argument.column and factor.function in ("", "te"):
                        self._as_inferred.add(reference.name)
                    else:
                        self._as_number.add(reference.name)
        self.names = self._as_number | self._as_category | self._as_inferred

    def fit_columns(
        self, table: TrainingTable, is_unpenalized: bool
    ) -> tuple[dict[str, ColumnEncoder], list[str]]:
        """Return the encoders, without reference levels, and notes for the user."""
        fitted, notes = table.fit_columns(False, is_unpenalized, self._select_fitter)
        columns = {column.name: column for column in fitted}
        for name, token in self.named.items():
            if name not in columns:
                raise token.make_error(f"column {name!r} has no usable values.")
        return columns, notes

    def _select_fitter(self, name: str, profile: ColumnProfile) -> AnyFitter | str:
        inferred = select_fitter(name, profile)
        if name not in self.named or not profile.non_null_count:
            return inferred
        if not isinstance(inferred, str) and inferred.parse_format.kind == "date":
            return inferred  # as a label, a date would depend on its dtype
        is_numeric = all(dtype.is_numeric() for dtype in profile.dtypes)
        is_plain = name in self._as_inferred
        if is_numeric and (name in self._as_number or is_plain):
            return inferred if isinstance(inferred, NumberFitter) else NumberFitter(name, _NUMBER)
        if name in self._as_number or is_plain:
            is_category = isinstance(inferred, CategoryFitter) and name in self._as_category
            if not (is_category or isinstance(inferred, str)):
                return inferred
        if isinstance(inferred, CategoryFitter):
            is_declared, order = inferred.is_declared, inferred.level_order
        else:
            is_declared, order = pl.String not in profile.dtypes, ()
        return _AllLevelsFitter(name, _CATEGORY, None, is_declared, order, is_numeric)


def set_references(
    columns: dict[str, ColumnEncoder], factors: Iterable[Factor]
) -> dict[str, ColumnEncoder]:
    """Give each category the reference level that a factor names, or else its first level."""
    chosen: dict[str | None, Factor] = {}
    for factor in factors:
        if factor.function == "C" and factor.option is not None:
            name = factor.arguments[0].column
            if name and chosen.setdefault(name, factor).option != factor.option:
                raise factor.token.make_error(f"column {name!r} has two reference levels.")
    return {
        name: _set_reference(x, chosen.get(name)) if isinstance(x, CategoryEncoder) else x
        for name, x in columns.items()
    }


def _set_reference(column: CategoryEncoder, factor: Factor | None) -> CategoryEncoder:
    index = 0
    if factor is not None:
        label = str(factor.option)
        index = int(column.get_codes(pl.Series([label]))[0])
        if index in (UNSEEN, MISSING, len(column.levels)):
            hint = format_suggestion(label, column.levels)
            raise factor.token.make_error(f"column {column.name!r} has no level {label!r}.{hint}")
    levels = column.levels[:index] + column.levels[index + 1 :]
    return replace(column, levels=levels, reference=column.levels[index])
