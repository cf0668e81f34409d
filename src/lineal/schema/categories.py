"""Category labels: conversion to strings, normalization, and aliases of one level."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from lineal._utils.labels import find_distinct
from lineal._utils.types import Array
from lineal.exceptions import InputTypeError
from lineal.schema.fork_guard import check_polars_threads
from lineal.schema.missing import MISSING_TOKENS

_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--", "\0\u200b\ufeff")
_TYPO_RATIO = 20  # a code this many times rarer than its case variant is a typo
_ALLELE_PAIRS = re.compile(r"(?:([a-z])\1)+")  # the key of a genotype, such as AaBb
MIN_LEVEL_ROWS = 3  # a label in fewer rows is infrequent
BOOLEAN_WORDS = dict.fromkeys(("true", "yes", "t", "y"), 1.0)
BOOLEAN_WORDS |= dict.fromkeys(("false", "no", "f", "n"), 0.0)
_BOOLEAN_LABELS = BOOLEAN_WORDS | {"1": 1.0, "1.0": 1.0, "0": 0.0, "0.0": 0.0}


def as_labels(series: pl.Series) -> pl.Series:
    """Convert to strings. 3.0 becomes "3", since a missing value makes pandas' integers floats."""
    if series.dtype.is_float():
        check_polars_threads(f"Reading column {series.name!r} as labels")
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if series.dtype == pl.List(pl.String):
        check_polars_threads(f"Reading column {series.name!r} as text")
        return series.list.join(" ")
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise InputTypeError(
            f"Column {series.name!r} holds {series.dtype}, not numbers, dates or text. "
            "Convert it, or drop it."
        )
    return series.cast(pl.String)


def factorize(series: pl.Series) -> tuple[list[str | None], Array]:
    """Return the labels followed by None, and each row's index among them.

    A categorical dtype is read through its codes, and may list labels that no row has.
    """
    if series.dtype.is_float() or series.dtype.is_integer():
        values, indices = find_distinct(series.to_numpy())
        texts = pl.Series(values, nan_to_null=True).cast(pl.String).to_list()
        if values.dtype.kind != "f":
            return [*texts, None], indices
        return [*(text and text.removesuffix(".0") for text in texts), None], indices
    if series.dtype not in (pl.Categorical, pl.Enum):
        labels = as_labels(series)
        series = labels.cast(pl.Enum([x for x in labels.unique().to_list() if x is not None]))
    physical = series.to_physical()
    codes = physical.to_numpy()  # floats with NaN, if there are nulls
    if series.null_count() == len(series):
        return [None], np.zeros(len(series), np.intp)
    code_count = int(np.nanmax(codes)) + 1
    if series.has_nulls():
        codes = np.fmin(codes, code_count).astype(np.intp)
    used = np.arange(code_count)
    if code_count * 200 > len(series):  # unused labels would cost more than a pass over the rows
        counts = np.bincount(codes, minlength=code_count + 1)
        used = np.flatnonzero(counts[:code_count])
        counts[used], counts[code_count] = np.arange(len(used)), len(used)
        codes = counts[codes]
    levels = pl.Series(used).cast(physical.dtype).cat.to(series.dtype)
    return [*levels.cast(pl.String).to_list(), None], codes


def parse_boolean(label: str) -> float | None:
    """Return 1 or 0 for any spelling of a boolean, and None for another label."""
    return _BOOLEAN_LABELS.get(label.strip().lower())


def is_true_or_false(labels: Collection[str]) -> bool:
    """Return True if the labels are booleans or missing, and one is the word true or false."""
    keys = {label.strip().lower() for label in labels} - MISSING_TOKENS
    return keys <= _BOOLEAN_LABELS.keys() and not keys.isdisjoint(("true", "false"))


def normalize_label(label: str) -> str:
    """Normalize whitespace, punctuation and the Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", label).translate(_PUNCTUATION).split())


def get_label_key(label: str) -> str:
    """Return the key that the aliases of one level share."""
    key = normalize_label(label).casefold()
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def find_aliases(counts: Mapping[str, float]) -> dict[str, str]:
    """Map each alias to the most frequent label of its level.

    Letter case distinguishes codes (`a` and `A`, `x7Q` and `x7q`), unless one is a typo: in too
    few rows to be a level, and the only other variant.
    """
    groups: dict[str, list[str]] = {}
    for label in counts:
        groups.setdefault(get_label_key(label), []).append(label)
    aliases = {}
    are_initials = set(groups) in ({"m", "f"}, {"y", "n"}, {"t", "f"})  # of words, so not codes
    for key, labels in groups.items():
        if len(labels) == 1:
            continue
        labels.sort(key=lambda label: (label != label.strip(), -counts[label], label))
        is_short = len(key) <= 2 and key not in ("no", "ok") and not are_initials
        is_code = is_short or (key.isalnum() and not key.isalpha()) or _ALLELE_PAIRS.fullmatch(key)
        variant_count = len(set(map(normalize_label, labels)))
        levels = labels[:1]
        for label in labels[1:]:
            equal = [level for level in levels if normalize_label(level) == normalize_label(label)]
            is_rare = counts[label] * _TYPO_RATIO <= counts[levels[0]]
            is_typo = is_rare and counts[label] < MIN_LEVEL_ROWS and variant_count == 2
            if equal or not is_code or is_typo:
                aliases[label] = (equal or levels)[0]
            else:
                levels.append(label)
    return aliases


def format_alias_note(name: str, aliases: Mapping[str, str], quotable: Collection[str]) -> str:
    """Describe the merged `aliases`. Only those of the levels in `quotable` are quoted."""
    pairs = [f"{x!r} as {level!r}" for x, level in sorted(aliases.items()) if level in quotable][:5]
    if not pairs:
        return f"Column {name!r}: merged {len(aliases):,} spelling(s) of rare levels."
    suffix = f" and {len(aliases) - len(pairs)} more" if len(aliases) > len(pairs) else ""
    return f"Column {name!r}: merged spellings, reading {', '.join(pairs)}{suffix}."
