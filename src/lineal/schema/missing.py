"""Missing values: the tokens that denote one, built in or declared by the user."""

from collections.abc import Collection, Sequence

import polars as pl

from lineal.schema.fork_guard import check_polars_threads

# fmt: off
MISSING_TOKENS = frozenset({
    "", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "nat", "?", "\\n", "(null)", "#n/a",
    "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!",
    "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data",
})
# The additional tokens are missing values among numbers or dates, but levels of a category.
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {
    "none", "nil", "missing", "unknown", "undefined", "not available", "not applicable", "n.a",
    "n/d", "nd", "n.d.", "k.a.", "tbd", "(blank)", ":",
}
# fmt: on


def parse_missing_numbers(tokens: Sequence[str]) -> list[float]:
    """Return the tokens that are numbers: a declared "-999" also matches the float -999.0."""
    return pl.Series(tokens, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()


def mask_missing_values(series: pl.Series, tokens: Sequence[str]) -> pl.Series:
    """Replace the cells that equal one of the declared `tokens` with null."""
    if tokens:
        check_polars_threads("Matching declared missing values")
    if tokens and series.dtype.is_numeric():
        is_missing = series.cast(pl.Float64).is_in(parse_missing_numbers(tokens))
    elif tokens and series.dtype in (pl.String, pl.Categorical, pl.Enum):
        is_missing = series.cast(pl.String).str.strip_chars().is_in(list(tokens))
    else:
        return series
    return pl.select(pl.when(~is_missing).then(series)).to_series().alias(series.name)


def find_missing_labels(labels: Collection[str]) -> list[str]:
    """Return the labels that denote a missing value. Among codes such as EU, NA is a code."""
    missing = [label for label in labels if label.strip().lower() in MISSING_TOKENS]
    missing = [label for label in missing if label not in ("Na", "Nan", "Nat")]  # sodium, names
    if "NA" in missing:
        others = set(labels).difference(missing)
        regions = others & {"EU", "EMEA", "APAC", "LATAM"}
        if regions or (len(others) > 2 and all(len(x) == 2 and x.isupper() for x in others)):
            missing.remove("NA")
    return missing
