"""What an encoder keeps of its formula, beside the terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from lineal._utils.types import Floats, Indices
from lineal.preprocessing.column_encoders import CategoryEncoder
from lineal.preprocessing.derived_variables import Derived, UndefinedValueError
from lineal.preprocessing.terms import Linear, OneHot, Term
from lineal.preprocessing.variables import ParsedRows


@dataclass(frozen=True)
class SmoothRequest:
    """The plain term of `s(x)`, or the two of `te(a, b)`. They are among the encoder's terms."""

    KIND: ClassVar[str] = "smooth_request"
    terms: Annotated[tuple[Linear | OneHot, ...], "terms"]
    monotone: Annotated[str | None, "monotone"] = None

    def is_valid(self) -> bool:
        return len(self.terms) in (1, 2) and self.monotone in (None, "increasing", "decreasing")


@dataclass(frozen=True)
class FormulaRecord:
    KIND: ClassVar[str] = "formula"
    text: Annotated[str, "text"]  # scoring never parses it
    target: Annotated[str | None, "target"] = None  # the left side, unless it is a plain column
    offset: Annotated[Derived | None, "offset"] = None
    # (the name of a term, the formula's term that it is a part of), where the two differ
    groups: Annotated[tuple[tuple[str, str], ...], "groups"] = ()
    reference_levels: Annotated[tuple[tuple[str, str], ...], "reference_levels"] = ()
    absorbed: Annotated[tuple[str, ...], "absorbed"] = ()  # names of terms
    smooths: Annotated[tuple[SmoothRequest, ...], "smooths"] = ()

    def is_valid(self) -> bool:
        return True

    def group_features(self, terms: Iterable[Term], slices: Iterable[slice]) -> dict[str, Indices]:
        """Return the features of each term of the formula that has several, or has a category."""
        names, categorical = dict(self.groups), {name for name, _ in self.reference_levels}
        groups: dict[str, list[int]] = {}
        for term, features in zip(terms, slices, strict=True):
            if term.name not in self.absorbed:
                indices = range(features.start, features.stop)
                groups.setdefault(names.get(term.name, term.name), []).extend(indices)
        return {name: np.array(x) for name, x in groups.items() if x[1:] or name in categorical}

    def compute_offset(self, rows: ParsedRows) -> Floats:
        """Return the sum of the `offset()` terms. Their missing values are not imputed."""
        if self.offset is None:
            return np.zeros(rows.row_count)
        for column in (variable.column for variable in self.offset.inputs):
            if isinstance(column, CategoryEncoder):
                continue
            if (is_missing := rows.parse_imputed(column).is_missing).any():
                problem = f"Column {column.name!r} of {self.offset.name} is missing"
                hint = ". Fill it in, or remove the row."
                raise UndefinedValueError(problem, int(is_missing.argmax()), hint)
        return np.asarray(self.offset.evaluate(rows))
