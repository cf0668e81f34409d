"""Fit the encoder of a formula: its columns, its terms and its record."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import polars as pl

from lineal._utils import limits
from lineal._utils.types import Floats, Indices, TableLike
from lineal.formula.coding import select_full_codings
from lineal.formula.columns import ColumnUses, set_references
from lineal.formula.factors import Expression, Factor
from lineal.formula.parser import MAX_TERMS, Formula, Product
from lineal.formula.target import select_columns
from lineal.formula.variables import FactorTerms, Statistics, VariableBuilder
from lineal.partitions import Dataset, Partitions
from lineal.preprocessing.accumulators import RowRange
from lineal.preprocessing.column_encoders import ColumnEncoder, DateEncoder, NumberEncoder
from lineal.preprocessing.column_fitting import MAX_LEVELS_UNPENALIZED
from lineal.preprocessing.derived_variables import COMPARISONS, UndefinedValueError
from lineal.preprocessing.encoder import Encoder
from lineal.preprocessing.encoder_fitting import TrainingTable
from lineal.preprocessing.formula_record import FormulaRecord, SmoothRequest
from lineal.preprocessing.terms import Interaction, Linear, OneHot, Term
from lineal.preprocessing.tfidf import TextEncoder
from lineal.preprocessing.variables import IsMissing, ParsedRows

_WIDTH_HINT = "Absorb a category with many levels after '|', or use a penalty."


class TrainingRows(NamedTuple):
    """A partition without its rows of weight 0."""

    frame: pl.DataFrame  # from `FormulaPlan.select_columns`
    weights: Floats | None
    input_rows: Indices | None  # each row's index before those were removed
    partition_index: int | None  # None in memory


class FormulaPlan:
    """A formula, expanded for the columns of one table."""

    def __init__(self, formula: Formula, input_names: list[str]) -> None:
        self.formula, self.input_names = formula, input_names
        self.products = formula.expand_products(input_names)
        factors = [*(x for members in self.products for x in members), *formula.absorbed]
        self.factors = list(dict.fromkeys(factors))
        self.uses = ColumnUses(self.factors)

    def select_columns(self, X: TableLike) -> pl.DataFrame:
        """Return the columns that the terms use. If there are none, one keeps the row count."""
        names = [name for name in self.input_names if name in self.uses.names]
        return select_columns(X, names or self.input_names[:1])


def fit_formula_encoder(
    plan: FormulaPlan,
    source: Partitions[TrainingRows],
    row_offsets: list[int],
    has_intercept: bool,
    is_unpenalized: bool,
) -> Encoder:
    """Learn the terms. `row_offsets` has the index of each partition's first row."""
    partitions = source.map(lambda rows: (rows, ParsedRows(rows.frame.to_dict(), len(rows.frame))))
    columns: dict[str, ColumnEncoder] = {}
    notes: list[str] = []
    if plan.factors:
        frames = source.map(lambda rows: Dataset(rows.frame, None, rows.weights))
        columns, notes = plan.uses.fit_columns(TrainingTable(frames, None), is_unpenalized)
    columns = set_references(columns, plan.factors)
    accumulate = partial(_accumulate, partitions, row_offsets)
    builder = _TermListBuilder(columns, VariableBuilder(columns, accumulate), is_unpenalized)
    record = builder.add_formula(plan.formula, plan.products, has_intercept)
    if record.offset is not None:  # report a missing value with the index of its input row
        accumulate(lambda parsed, _: len(record.compute_offset(parsed)), 0)
    ordered = sorted(columns.values(), key=lambda column: isinstance(column, TextEncoder))
    has_text = any(isinstance(column, TextEncoder) for column in ordered)
    encoder = Encoder(
        plan.input_names, tuple(ordered), sparse=has_text, notes=notes, formula=record
    )
    return encoder.with_terms(builder.terms)


def _accumulate(
    partitions: Partitions[tuple[TrainingRows, ParsedRows]],
    row_offsets: list[int],
    function: Callable[[ParsedRows, RowRange], Statistics],
    sample_size: int,
) -> Statistics:
    def accumulate_partition(partition: tuple[TrainingRows, ParsedRows], index: int) -> Statistics:
        source, parsed = partition
        try:
            return function(
                parsed, RowRange(row_offsets[index], parsed.row_count, None, sample_size)
            )
        except UndefinedValueError as error:
            row = error.row if source.input_rows is None else source.input_rows[error.row]
            located = UndefinedValueError(error.problem, int(row), error.hint)
            located.partition = source.partition_index
            raise located from None

    return partitions.map_with_index(accumulate_partition).reduce(lambda result: result)


class _TermListBuilder:
    def __init__(
        self, columns: dict[str, ColumnEncoder], variables: VariableBuilder, is_unpenalized: bool
    ) -> None:
        self.terms: dict[Term, None] = {}  # an ordered set
        self._columns, self._variables, self._is_unpenalized = columns, variables, is_unpenalized
        self._factor_terms: dict[Factor, FactorTerms] = {}
        self._groups: dict[str, str] = {}
        self._reference_levels: dict[str, str] = {}
        self._width = 0

    def add_formula(
        self, formula: Formula, products: list[Product], has_intercept: bool
    ) -> FormulaRecord:
        offsets = [members[0] for members in products if members[0].function == "offset"]
        products = [members for members in products if all(map(self._has_features, members))]
        factors = [*(factor for members in products for factor in members), *formula.absorbed]
        expressions = [x for factor in factors for x in factor.arguments if not x.is_column]
        offset = _sum_offsets(offsets)
        self._variables.learn_expressions([*expressions, offset] if offset else expressions)
        absorbed = [self._get_terms(factor).terms[0] for factor in formula.absorbed]
        absorbed_names = {term.name for term in absorbed}
        singles = (x for members in products if len(members) == 1 for x in _split_pair(members[0]))
        plain: list[Product] = [
            (x,) for x in dict.fromkeys(singles) if self._get_category(x) not in absorbed_names
        ]
        plain += [members for members in products if len(members) > 1]
        codings = select_full_codings(plain, formula.absorbed, has_intercept, self._get_category)
        added = {x: self._add_product(x, coding) for x, coding in zip(plain, codings, strict=True)}
        smooths = [
            _make_smooth_request(members[0], added)
            for members in products
            if members[0].function in ("s", "te")
        ]
        self.terms |= dict.fromkeys(absorbed)
        target = formula.target
        return FormulaRecord(
            formula.text,
            None if target is None or target.is_column else target.text,
            self._variables.get_derived(offset) if offset else None,
            tuple(self._groups.items()),
            tuple(self._reference_levels.items()),
            tuple(term.name for term in absorbed),
            tuple(smooths),
        )

    def _has_features(self, factor: Factor) -> bool:
        """Return False for an offset, and for a column of "." that the encoder leaves out."""
        is_usable = factor.arguments[0].references[0].name in self._columns
        return is_usable and factor.function != "offset"

    def _get_terms(self, factor: Factor) -> FactorTerms:
        if factor not in self._factor_terms:
            self._factor_terms[factor] = self._variables.build_terms(factor)
        return self._factor_terms[factor]

    def _get_category(self, factor: Factor) -> Hashable | None:
        terms, reference = self._get_terms(factor)
        return terms[0].name if reference is not None or _is_comparison(factor) else None

    def _code_factor(self, factor: Factor, is_full: bool) -> list[Term]:
        if is_full and _is_comparison(factor):  # as in R, it is a category of two levels
            factor = replace(factor, function="C")
        terms, reference = self._get_terms(factor)
        if is_full or reference is None or not isinstance(term := terms[0], OneHot):
            return terms
        self._reference_levels[term.name] = term.variable.labels[reference]
        levels = tuple(level for level in term.levels if level != reference)
        return [replace(term, levels=levels)] if levels else []

    def _add_product(self, members: Product, coding: list[bool]) -> list[Term]:
        coded = list(map(self._code_factor, members, coding))
        names = [x[0].name if len(x) == 1 else f.text for x, f in zip(coded, members, strict=True)]
        terms = []
        for leaves in product(*coded):
            factors = tuple(leaf for leaf in leaves if isinstance(leaf, Linear | OneHot))
            if len(leaves) > max(len(factors), 1):
                problem = "free text cannot be in an interaction. Use C() for a category."
                raise members[0].token.make_error(problem)
            terms.append(Interaction(factors) if len(leaves) > 1 else leaves[0])
            if terms[-1] not in self.terms:
                self._add_term(terms[-1], " × ".join(names))
        for name in dict.fromkeys(name for term in terms for name in term.columns):
            column = self._columns[name]
            if isinstance(column, NumberEncoder | DateEncoder) and column.has_missing:
                self.terms[OneHot(IsMissing(column), (1,))] = None
        return terms

    def _add_term(self, term: Term, group_name: str) -> None:
        self.terms[term] = None
        if group_name != term.name:
            self._groups[term.name] = group_name
        self._width += term.width
        limit = MAX_LEVELS_UNPENALIZED if self._is_unpenalized else limits.MAX_FEATURES
        limits.check_limit(limit, self._width, f"features up to {group_name!r}", _WIDTH_HINT)
        limits.check_limit(2 * MAX_TERMS, len(self.terms), "terms", "Shorten the formula.")


def _is_comparison(factor: Factor) -> bool:
    return not factor.function and factor.arguments[0].steps[-1] in COMPARISONS


def _split_pair(factor: Factor) -> list[Factor]:
    """Return the plain factors of `s(x)` or `te(a, b)`, and any other factor as it is."""
    if factor.function not in ("s", "te"):
        return [factor]
    return [Factor("", (x,), None, x.text, x.token) for x in factor.arguments]


def _make_smooth_request(factor: Factor, added: dict[Product, list[Term]]) -> SmoothRequest:
    kinds = (Linear,) if factor.function == "s" else (Linear, OneHot)
    terms = [term for member in _split_pair(factor) for term in added.get((member,), [])]
    usable = tuple(x for x in terms if isinstance(x, Linear | OneHot) and isinstance(x, kinds))
    if len(set(usable)) != len(factor.arguments):
        needed = "a number" if factor.function == "s" else "two different numbers or categories"
        raise factor.token.make_error(f"{factor.text} needs {needed}.")
    return SmoothRequest(usable, None if factor.option is None else str(factor.option))


def _sum_offsets(offsets: list[Factor]) -> Expression | None:
    if not offsets:
        return None
    steps = offsets[0].arguments[0].steps
    for factor in offsets[1:]:
        steps += (*factor.arguments[0].steps, "+")
    text = " + ".join(factor.text for factor in offsets)
    return Expression(steps, text, offsets[0].token, is_column=False)
