"""The strings that an export matches to a category's levels. `predict` decides each one's code."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl

from lineal.preprocessing.column_encoders import CategoryEncoder
from lineal.preprocessing.variables import CategoryVariable
from lineal.schema.categories import BOOLEAN_WORDS, as_labels, normalize_label
from lineal.schema.missing import MISSING_TOKENS, mask_missing_values

_MAX_PADDED_DIGITS = 5  # as in a postal code


def get_unseen_code(column: CategoryEncoder) -> int:
    variable = CategoryVariable(column)
    return variable.unseen_code if variable.unseen_code >= 0 else len(variable.labels)


def map_spellings(column: CategoryEncoder, missing_tokens: Sequence[str]) -> dict[str, int]:
    """Return the codes of the known labels and of their usual variants, in sorted order.

    An infrequent level is not listed: it scores as an unseen one does, and may be personal data.
    """
    labels = [label for label, code in column.label_codes.items() if code != len(column.levels)]
    labels += [*missing_tokens, *MISSING_TOKENS, *BOOLEAN_WORDS, "0", "1"]
    spellings = sorted({"NaN", "NaT"}.union(*map(_list_variants, labels)))
    variable, cells = CategoryVariable(column), pl.Series(column.name, spellings, pl.String)
    encoded = variable.encode_cells(mask_missing_values(cells, missing_tokens))
    encoded = np.where(encoded < 0, len(variable.labels), encoded)
    codes = dict(zip(spellings, encoded.tolist(), strict=True))
    unseen = get_unseen_code(column)
    # `predict` reads the float -1.0 as the label -1, but an export sees only its printed form.
    for label in labels:
        for spelling in _list_number_formats(label):
            if codes[spelling] == unseen:
                codes[spelling] = codes[label]
    return codes


def _list_variants(label: str) -> set[str]:
    """Return the label with one change at a time: of case, padding, punctuation or Unicode form."""
    plain = normalize_label(label)
    variants = {label, plain, plain.lower(), plain.upper(), plain.title(), plain.capitalize()}
    variants |= {f" {label}", *(label + space for space in " \t\xa0")}
    variants |= {plain.replace("'", "’"), plain.removesuffix(".")}
    variants.add(unicodedata.normalize("NFD", plain))
    if plain[-1:].isalpha():
        variants.add(f"{plain}.")
    if plain.isascii() and plain.isdecimal():
        digits = plain.lstrip("0") or "0"
        variants |= {f"{digits}.0", *map(digits.zfill, range(_MAX_PADDED_DIGITS + 1))}
    return variants | _list_number_formats(label)


def _list_number_formats(label: str) -> set[str]:
    """Return how Python and the databases print the float that `predict` reads as `label`."""
    try:
        value = float(label)
    except ValueError:
        return set()
    if not math.isfinite(value) or as_labels(pl.Series([value]))[0] != label:
        return set()
    mantissa, separator, exponent = f"{value:.15g}".partition("e")
    sqlite_format = mantissa + ("" if "." in mantissa else ".0") + separator + exponent
    return {repr(value), sqlite_format, f"{value:.15g}"}
