"""The encoder, which converts a frame to a design matrix identically in training and scoring."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl

from lineal._utils import limits
from lineal._utils.parallel import map_columns
from lineal._utils.types import Array, Floats, Indices, JsonValue, Mask, Matrix, TableLike
from lineal.exceptions import InputError, InputTypeError, ParameterError, format_parameter
from lineal.partitions import Dataset, Partitions
from lineal.preprocessing import basis, drift
from lineal.preprocessing.accumulators import RowRange
from lineal.preprocessing.blocks import Block, BlockMatrix
from lineal.preprocessing.column_encoders import (
    UNSEEN,
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
)
from lineal.preprocessing.encoder_fitting import TrainingTable, convert_array_to_frame
from lineal.preprocessing.formula_record import FormulaRecord
from lineal.preprocessing.serialization import RecordLoader, check_record, dump_record, is_distinct
from lineal.preprocessing.terms import (
    BSpline,
    Linear,
    Monomial,
    OneHot,
    RandomFourier,
    Term,
    Text,
    build_default_terms,
    encode_single_feature,
    split_features,
)
from lineal.preprocessing.tfidf import TextEncoder
from lineal.preprocessing.variables import ParsedRows
from lineal.schema.frames import is_frame, require_columns, to_polars
from lineal.schema.missing import mask_missing_values

_MAX_EXPANDED_ONE_HOT = 32  # with more one-hot columns, an expansion uses none of them
# The matrix is dense, which has the faster products, up to this width or this many features per
# stored value; beyond both, CSR saves memory. The tables of benchmarks/accuracy.py exercise them.
_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO = 32, 3
# From this many cells, a pandas frame of floats is used without a copy, at the fixed cost of
# testing whether it can be. No benchmark sets it.
_ZERO_COPY_MIN_CELLS = 1_000_000
_MAX_LOOKUP_ENTRIES = 10 * limits.MAX_FEATURES  # each one-hot term has a table of its labels
_DENSE_TERMS = BSpline, Monomial, RandomFourier
_ExpansionName = Literal["auto", "polynomial", "splines", "rbf"]


@dataclass(frozen=True, repr=False)
class Encoder:
    """The fitted transformation from the columns of a table to features.

    It imputes numbers, one-hot encodes categories, splits dates into a trend and calendar
    fields, and encodes text as TF-IDF. A fitted model's is ``model.model_.encoder``; `learn` fits
    one without a model.

    Parameters
    ----------
    input_names : list of str
        Every column seen in training, including those that are dropped.
    columns : tuple
        How each column that is used is parsed, with text columns last.
    terms : tuple
        The terms, each of which makes a block of features from one or more of `columns`.
    sparse : bool
        Whether `transform` returns a CSR array.
    by_position : bool
        Whether it was fitted on an array, so that columns are not matched by name.
    notes : list of str
        Which columns were dropped, and which levels were merged or pooled.
    missing_tokens : tuple of str
        Additional tokens for a missing value, declared when the training table was read.
    formula : object or None
        Private: the text, offset and absorbed terms of the formula that made `terms`.

    Attributes
    ----------
    feature_names : list of str
        The name of each feature, in the order of `terms`.

    Examples
    --------
    >>> import polars as pl
    >>> from lineal.tables import Encoder
    >>> frame = pl.DataFrame({"area": [50.0, None, 70.0], "zone": ["east", "west", "east"]})
    >>> encoder = Encoder.learn(frame)
    >>> encoder.feature_names
    ['area', 'area is missing', 'zone = east', 'zone = west']
    >>> encoder.transform(frame)[1].tolist()
    [60.0, 1.0, 0.0, 1.0]
    """

    KIND: ClassVar[str] = "encoder"
    input_names: Annotated[list[str], "input_names"]
    columns: Annotated[tuple[ColumnEncoder, ...], "columns"]
    terms: Annotated[tuple[Term, ...], "terms"] = ()
    sparse: Annotated[bool, "sparse"] = False
    by_position: Annotated[bool, "by_position"] = False
    notes: Annotated[list[str], "notes"] = field(default_factory=list)
    missing_tokens: Annotated[tuple[str, ...], "missing_tokens"] = ()
    formula: Annotated[FormulaRecord | None, "formula"] = None

    @classmethod
    def learn(
        cls,
        X: TableLike | Partitions[Dataset],
        *,
        weight: Floats | None = None,
        reference: bool = False,
        unpenalized: bool = False,
        expand: _ExpansionName | basis.ExpansionParams | None = None,
        seed: int | None = 0,
    ) -> Encoder:
        """Infer the type of each column and fit its encoding, without fitting a model.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_columns)
            The training table. Partitioned data holds its own weights, and takes two passes and
            one more for an expansion.
        weight : ndarray of shape (n_samples,), optional
            Positive sample weights.
        reference : bool, default=False
            Whether to drop each category's most frequent level, or the first of an ordered one, so
            that the features have full rank. It implies `unpenalized`.
        unpenalized : bool, default=False
            Whether every level keeps its own feature, however rare it is.
        expand : {"auto", "polynomial", "splines", "rbf"} or its parameter object, optional
            The basis expansion. "auto" adds nothing here, since its terms depend on a target.
        seed : int, default=0
            The seed of random Fourier features.

        Returns
        -------
        Encoder
            The fitted encoder.

        Raises
        ------
        ValueError
            If a cell cannot be parsed, or no column is usable.

        Examples
        --------
        >>> import polars as pl
        >>> from lineal.tables import Encoder
        >>> frame = pl.DataFrame({"zone": ["east", "west", "east"]})
        >>> Encoder.learn(frame, reference=True).feature_names
        ['zone = west']
        """
        table = TrainingTable(X, weight)
        fitted, notes = table.fit_columns(bool(reference), bool(reference or unpenalized))
        columns = tuple(sorted(fitted, key=lambda column: isinstance(column, TextEncoder)))
        terms = tuple(term for column in columns for term in build_default_terms(column))
        width = sum(term.width for term in terms)
        if not width:
            raise InputError(" ".join(["No column is left to learn from.", *notes]))
        limits.check_limit(limits.MAX_FEATURES, width, "features", "Drop some columns.")
        stored_per_row = sum(4 if isinstance(column, DateEncoder) else 1 for column in columns)
        is_wide = width > max(_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO * stored_per_row)
        sparse = is_wide or isinstance(columns[-1], TextEncoder)
        encoder = cls(table.names, columns, terms, sparse, table.by_position, notes=notes)
        return encoder if expand is None else encoder._fit_expansion(table, expand, seed or 0)

    def _fit_expansion(self, table: TrainingTable, expand: object, seed: int) -> Encoder:
        params = basis.resolve_expand(expand)
        if isinstance(params, basis.Additive):
            return self
        is_spline = isinstance(params, basis.Splines)
        one_hot_count = sum(term.width for term in self.terms if isinstance(term, OneHot))
        uses_one_hot = one_hot_count <= _MAX_EXPANDED_ONE_HOT and not is_spline
        expanded = [term for term in self.terms if uses_one_hot or isinstance(term, Linear)]
        features = [feature for term in expanded for feature in split_features(term)]
        if not features:
            message = f"{format_parameter('expand', expand)} needs numeric columns, but has none."
            raise ParameterError(message, "expand", expand)
        is_one_hot = np.array([isinstance(feature, OneHot) for feature in features])
        sources = np.array([self._column_indices[feature.columns[0]] for feature in features])

        def summarize_inputs(frame: pl.DataFrame, rows: RowRange) -> basis.InputSummary:
            parsed = self.parse(frame)
            X = np.array([encode_single_feature(feature, parsed) for feature in features]).T
            return basis.InputSummary.from_matrix(X, rows, is_one_hot, sources)

        summary = table.accumulate(summarize_inputs, basis.KNOT_SAMPLE_ROWS if is_spline else 0)
        terms = params.build_terms(features, summary, seed)
        added = sum(term.width for term in terms)
        is_wide = self.width + added > _MAX_DENSE_RATIO * (len(self.columns) + added)
        return replace(self, terms=(*self.terms, *terms), sparse=self.sparse and is_wide)

    def with_terms(self, terms: Iterable[Term]) -> Encoder:
        """Return an encoder of the same columns with other terms."""
        terms = tuple(terms)
        stored_per_row = sum(2 ** len(term.leaves) for term in terms)  # as for linear splines
        width = sum(term.width for term in terms)
        is_wide = width > max(_MAX_DENSE_WIDTH, _MAX_DENSE_RATIO * stored_per_row)
        return replace(self, terms=terms, sparse=self.sparse or is_wide)

    def select_frame(self, X: TableLike) -> pl.DataFrame:
        """Return the columns that `parse` needs, under their names in training."""
        frame, names = self._match_columns(X)
        return pl.DataFrame([frame.get_column(given).alias(name) for name, given in names.items()])

    def select_columns(self, X: TableLike) -> list[pl.Series]:
        """Return the column of X for each of `columns`, with declared missing tokens as null."""
        frame, names = self._match_columns(X)
        selected = (frame.get_column(names[name]) for name in self.required_columns)
        return [mask_missing_values(series, self.missing_tokens) for series in selected]

    def _match_columns(self, X: TableLike) -> tuple[pl.DataFrame, dict[str, str]]:
        """Return X as a frame, and the name in it of each training column that it must have."""
        is_named = is_frame(X)
        if not is_named and not all(isinstance(column, NumberEncoder) for column in self.columns):
            raise InputTypeError("The model was fitted on named columns. Pass a frame.")
        frame = to_polars(X) if is_named else convert_array_to_frame(X)
        if is_named and not self.by_position:
            return frame, require_columns(self.required_columns, frame.columns)
        if frame.width != len(self.input_names):
            raise InputError(
                f"X has {frame.width} features, but the model is expecting "
                f"{len(self.input_names)} features as input."
            )
        return frame, dict(zip(self.input_names, frame.columns, strict=True))

    def parse(self, X: TableLike) -> ParsedRows:
        """Return the rows of X, from which variables and terms are evaluated."""
        columns = self.select_columns(X)
        row_count = len(columns[0] if columns else to_polars(X))
        return ParsedRows(dict(zip(self.required_columns, columns, strict=True)), row_count)

    def encode(self, X: TableLike) -> BlockMatrix:
        """Return the features of X in compact form, as one block for each of `terms`."""
        rows, blocks = self.parse(X), dict[int, Block]()
        self._encode_terms(rows, blocks.__setitem__)
        return BlockMatrix([blocks[index] for index in range(len(blocks))], rows.row_count)

    def transform(self, X: TableLike, *, dense: bool = False) -> Matrix:
        """Return the features of X: a float64 array or, if `sparse` and not `dense`, a CSR array.

        A row's features depend on that row alone, so X may be any batch.
        """
        if (view := self._get_zero_copy_view(X)) is not None:
            return view
        if self.sparse and not dense:
            return self.encode(X).tocsr()
        rows = self.parse(X)
        out = np.empty((rows.row_count, self.width), order="F")

        def write_block(index: int, block: Block) -> None:
            values = block if isinstance(block, np.ndarray) else BlockMatrix([block]).toarray()
            out.T[self.term_slices[index]] = values.T

        self._encode_terms(rows, write_block)
        return out

    def _encode_terms(self, rows: ParsedRows, store: Callable[[int, Block], None]) -> None:
        """Call `store` with each term's index and block, in one task for each column."""

        def encode_group(indices: list[int]) -> None:
            for index in indices:
                store(index, self.terms[index].encode(rows))

        map_columns(encode_group, self._terms_by_first_column, rows.row_count)

    def _get_zero_copy_view(self, X: Any) -> Array | None:
        """Return a large pandas frame's own array, if that already holds the features."""
        is_large_pandas = hasattr(X, "iloc") and X.size >= _ZERO_COPY_MIN_CELLS
        if not is_large_pandas or (X.dtypes != np.float64).any():
            return None
        is_numeric = all(isinstance(column, NumberEncoder) for column in self.columns)
        is_identity = all(isinstance(term, Linear) and not term.is_clipped for term in self.terms)
        has_same_names = list(map(str, X.columns)) == self.feature_names
        if self.missing_tokens or not (is_numeric and is_identity and has_same_names):
            return None
        values: Array = X.to_numpy()
        with np.errstate(all="ignore"):
            return values if np.isfinite(values.sum()) else None

    @cached_property
    def required_columns(self) -> list[str]:
        """The names of the columns that scoring needs."""
        return [column.name for column in self.columns]

    @cached_property
    def feature_names(self) -> list[str]:
        """The name of each feature."""
        return [name for term in self.terms for name in term.feature_names]

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return sum(term.width for term in self.terms)

    @cached_property
    def stored_width(self) -> int:
        """About how many values `encode` stores for each row."""
        return sum(x.width if isinstance(x, _DENSE_TERMS) else len(x.leaves) for x in self.terms)

    @cached_property
    def term_slices(self) -> list[slice]:
        """The features of each term."""
        starts = accumulate((term.width for term in self.terms), initial=0)
        return list(starmap(slice, pairwise(starts)))

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.required_columns)}

    @cached_property
    def _terms_by_first_column(self) -> list[list[int]]:
        groups: dict[str, list[int]] = {}
        for index, term in enumerate(self.terms):
            groups.setdefault(term.columns[0], []).append(index)
        return list(groups.values())

    def _repeat_for_features(self, values: list[int] | list[bool], dtype: type = bool) -> Array:
        return np.repeat(np.array(values, dtype), [term.width for term in self.terms])

    @cached_property
    def _sources(self) -> tuple[Indices, list[str]]:
        sources: dict[tuple[int, ...], int] = {(i,): i for i in range(len(self.columns))}
        indices = []
        for term in self.terms:
            columns = () if isinstance(term, RandomFourier) else term.columns
            key = tuple(sorted(self._column_indices[name] for name in columns))
            indices.append(sources.setdefault(key, len(sources)))
        names = [" × ".join(self.required_columns[i] for i in key) or "(rbf)" for key in sources]
        return self._repeat_for_features(indices, np.intp), names

    @property
    def source_indices(self) -> Indices:
        """For each feature, its index in `source_names`."""
        return self._sources[0]

    @property
    def source_names(self) -> list[str]:
        """The names of the columns, then of the combinations of them in `terms`."""
        return self._sources[1]

    @property
    def penalty_groups(self) -> Indices:
        """Each feature's group lasso group: its source, or a group of its own for a text term."""
        is_text = self._repeat_for_features([isinstance(term, Text) for term in self.terms])
        singletons = len(self.source_names) + np.arange(len(self.source_indices))
        return np.where(is_text, singletons, self.source_indices)

    @cached_property
    def has_common_scale(self) -> Mask:
        """True for one-hot, TF-IDF and spline features, which the penalty does not standardize."""
        return self._repeat_for_features([term.has_common_scale for term in self.terms])

    @property
    def reference_levels(self) -> dict[str, str]:
        """The dropped level of each category that has one."""
        if self.formula is not None:
            return dict(self.formula.reference_levels)
        categories = (column for column in self.columns if isinstance(column, CategoryEncoder))
        return {x.name: x.reference for x in categories if x.reference is not None}

    @property
    def absorbed_terms(self) -> tuple[OneHot, ...]:
        """The terms after a formula's "|", each with all its levels. They are last in `terms`."""
        names = self.formula.absorbed if self.formula else ()
        return tuple(x for x in self.terms if isinstance(x, OneHot) and x.name in names)

    def flags(self, X: TableLike) -> pl.Series:
        """Describe what is out of distribution in each row.

        That is an unseen category, a missing value where training had none, or a number more than
        half the training range outside that range.

        Parameters
        ----------
        X : frame or array
            The rows to check.

        Returns
        -------
        polars.Series
            One string per row, or null for a row that is like the training rows.

        Examples
        --------
        >>> import polars as pl
        >>> from lineal.tables import Encoder
        >>> encoder = Encoder.learn(pl.DataFrame({"zone": ["east", "west", "east"]}))
        >>> encoder.flags(pl.DataFrame({"zone": ["west", "north"]})).to_list()
        [None, 'zone: unseen category (north)']
        """
        return drift.flag_rows(self.columns, self.select_columns(X))

    def find_columns_with_unseen_levels(self, X: TableLike) -> list[str]:
        pairs = zip(self.columns, self.select_frame(X), strict=True)
        return [
            column.name
            for column, cells in pairs
            if isinstance(column, CategoryEncoder) and (column.get_codes(cells) == UNSEEN).any()
        ]

    def check_scale(self, X: TableLike) -> None:
        """Check that each numeric column, as a batch, is on the same scale as in training.

        A single row, or a time that moves forward, never fails the check.

        Parameters
        ----------
        X : frame or array
            The rows to check.

        Raises
        ------
        ScaleError
            If a column is clearly in other units.

        Examples
        --------
        >>> import polars as pl
        >>> from lineal.tables import Encoder
        >>> encoder = Encoder.learn(pl.DataFrame({"mass": [3.1, 4.7, 3.9]}))
        >>> encoder.check_scale(pl.DataFrame({"mass": [3.5, 4.2]}))
        """
        drift.check_scale(self.columns, self.select_columns(X))

    def to_dict(self) -> dict[str, JsonValue]:
        """Return the encoder's record in the model file."""
        return dump_record(self)

    @classmethod
    def from_dict(cls, record: object) -> Encoder:
        """Invert `to_dict`. A record that it cannot have written is an InvalidRecordError."""
        encoder: Encoder = RecordLoader().load_record(cls, record, "encoder")
        encoder._check_consistency()
        return encoder

    def _check_consistency(self) -> None:
        names, inputs = self.required_columns, self.input_names
        check_record(is_distinct(names) and is_distinct(inputs), "encoder", "repeats a column")
        check_record(set(names) <= set(inputs), "encoder", "uses a column that is not an input")
        check_record(self.terms or self.formula, "encoder", "has no features")
        dense_terms = (x for x in self.terms if isinstance(x, _DENSE_TERMS))
        one_hots = (x for term in self.terms for x in term.leaves if isinstance(x, OneHot))
        is_within_limits = (
            self.width <= limits.MAX_FEATURES + limits.MAX_EXPANDED_FEATURES
            and sum(term.width for term in dense_terms) <= limits.MAX_EXPANDED_FEATURES
            and sum(len(term.variable.labels) for term in one_hots) <= _MAX_LOOKUP_ENTRIES
        )
        check_record(is_within_limits, "encoder", "has too many features")

    def __repr__(self) -> str:
        return f"<Encoder: {len(self.columns)} columns to {self.width} features>"
