"""Regular expression matching for the number and date parsers."""

from collections.abc import Mapping

import polars as pl


def extract_groups(cells: pl.Series, pattern: str, rewrites: Mapping[str, str]) -> pl.DataFrame:
    """Apply each of `rewrites` in turn, and return a column per named group of `pattern`."""
    if cells.str.contains("|".join(rewrites)).any():  # most columns cost only this scan
        for old, new in rewrites.items():
            cells = cells.str.replace_all(old, new)
    return cells.str.extract_groups(pattern).struct.unnest()
