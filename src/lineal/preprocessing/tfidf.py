"""Encode free text as TF-IDF of its unigrams and bigrams."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from lineal._utils.types import Floats, SparseMatrix
from lineal.preprocessing.serialization import is_distinct
from lineal.schema.categories import as_labels
from lineal.schema.inference import tokenize
from lineal.schema.parse_format import ParseFormat

_BATCH_BYTES = 4_000_000  # of text tokenized at once, which bounds memory; no benchmark sets it


@dataclass(frozen=True)
class TextEncoder:
    """One feature per term: (1 + log of its count) times its `idf`. Rows have unit L2 norm."""

    KIND: ClassVar[str] = "text"
    parse_format: ClassVar[ParseFormat] = ParseFormat("text")
    name: Annotated[str, "name"]
    terms: Annotated[tuple[str, ...], "vocabulary"]
    idf: Annotated[tuple[float, ...], "idf"]

    @property
    def feature_names(self) -> list[str]:
        return [f'{self.name} has "{term}"' for term in self.terms]

    def is_valid(self) -> bool:
        has_terms = len(self.terms) == len(self.idf) > 0
        return has_terms and is_distinct(self.terms) and min(self.idf) > 0

    @cached_property
    def _vocabulary(self) -> tuple[pl.Enum, Floats]:
        return pl.Enum(self.terms), np.array(self.idf)

    def encode(self, series: pl.Series) -> SparseMatrix:
        from scipy.sparse import csr_array

        terms, idf = self._vocabulary
        code = pl.col("term").cast(terms, strict=False).to_physical().cast(pl.Int32)
        entries = pl.concat(
            batch.select(pl.col("row").cast(pl.Int32), code).drop_nulls().collect()
            for batch in _iter_term_batches(series)
        )
        coordinates = entries["row"].to_numpy(), entries["term"].to_numpy()
        X = csr_array((np.ones(len(entries)), coordinates), shape=(len(series), len(idf)))
        X.data = (1 + np.log(X.data)) * idf[X.indices]
        X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
        return X


def _iter_term_batches(series: pl.Series) -> Iterator[pl.LazyFrame]:
    """Yield every (row, term) occurrence, in batches of rows."""
    series = as_labels(series)
    step = max(1, len(series) * _BATCH_BYTES // (int(series.str.len_bytes().sum()) + 1))
    row, term = pl.col("row"), pl.col("term")
    for start in range(0, max(len(series), 1), step):
        batch = tokenize(series.slice(start, step)).to_frame("term").with_row_index("row", start)
        unigrams = batch.explode("term").drop_nulls().lazy()
        bigram = pl.when(row == row.shift(-1)).then(term + " " + term.shift(-1))
        yield pl.concat([unigrams, unigrams.select(row, term=bigram).drop_nulls()])


def count_documents(series: pl.Series, weights: Floats | None) -> pl.DataFrame:
    """Return each term's weighted document frequency, in the columns of `count_values`."""
    row_weights = pl.Series(np.ones(len(series)) if weights is None else weights)
    weight = pl.lit(row_weights).gather(pl.col("row"))
    batches = [
        batch.unique().select("term", count=weight).group_by("term").sum().collect()
        for batch in _iter_term_batches(series)
    ]
    return pl.concat(batches).group_by("term").sum()


def fit_tfidf(
    name: str, frequencies: pl.DataFrame, weight_sum: float, max_terms: int
) -> TextEncoder:
    """Keep the most frequent terms among unigrams in 2 or more rows and bigrams in 5 or more."""
    frequency = pl.col("count")
    is_frequent = frequency >= pl.when(pl.col("term").str.contains(" ")).then(5).otherwise(2)
    vocabulary = frequencies.with_columns(frequency.round(6)).filter(is_frequent)
    vocabulary = vocabulary.sort(-frequency, "term").head(max_terms).sort("term")
    idf = np.log((1 + weight_sum) / (1 + vocabulary["count"].to_numpy())) + 1
    return TextEncoder(name, tuple(vocabulary["term"]), tuple(idf.tolist()))
