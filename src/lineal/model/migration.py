"""Convert a document of format 1, which release 0.1.0 wrote, to format 2.

Format 1 had other keys, and implied its terms by its columns and one expansion. The document is not
trusted: whatever is not converted here is left for the validator of format 2.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from lineal._utils import limits
from lineal.model.records import require
from lineal.model.validation import Document
from lineal.preprocessing.serialization import RecordLoader, dump_defaults, dump_value, get_kinds

if TYPE_CHECKING:
    from lineal.preprocessing.terms import SingleFeature, Term

Item = TypeVar("Item")
_Vector = tuple[float, ...]

# For each object, by its key: the format 2 name of each format 1 key that changed.
_RENAMED_KEYS = {
    "training": {
        "k": "subset_size",
        "tuned_by": "tuning_method",
        "rows": "n_rows",
        "means": "feature_means",
        "deviations": "feature_stds",
        "mass": "weight_sum",
    },
    "convergence": {
        "gap": "relative_gap",
        "passes": "n_passes",
        "history": "objective_history",
        "validation": "validation_history",
    },
    "statistics": {
        "family": "loss_name",
        "power": "variance_power",
        "intercept": "has_intercept",
        "rows": "n_rows",
        "mass": "weight_sum",
        "weighted": "has_unequal_weights",
        "class_weighted": "has_class_weights",
        "log_weight": "mean_log_weight",
        "groups": "n_groups",
        "pivot": "feature_shift",
        "fits": "likelihoods",
        "likelihood": "custom_likelihood",
    },
    "fits": {
        "loss": "mean_loss",
        "pearson": "mean_squared_pearson",
        "saturated": "mean_saturated",
        "root": "inverse_factor",
        "aliased": "aliased_terms",
        "null": "null_space",
        "middles": "meats",
        "alone": "unit_leverage_rows",
        "log_likelihood": "log_likelihoods",
    },
    "profiles": {"root": "signed_roots", "value": "values", "slope": "derivatives"},
    "likelihood": {"quadratic": "is_quadratic"},
    "encoder": {"gaps": "missing_tokens"},
    "columns": {
        "fill": "fill_value",
        "missing": "has_missing",
        "sizes": "magnitudes",
        "forward": "is_time_like",
        "decimal": "decimal_separator",
        "spellings": "aliases",
        "order": "date_order",
        "terms": "vocabulary",
    },
}
# The keys that format 1 requires of each kind of column, besides "kind" and "name".
_COLUMN_KEYS = {
    "number": {"fill", "missing", "low", "high", "sizes", "forward", "decimal"},
    "category": {"levels", "pooled", "missing", "reference", "spellings"},
    "date": {"origin", "missing", "low", "high", "months", "weekdays", "hours", "order"},
    "text": {"terms", "idf"},
}
_EXPANSION_KEYS: dict[str, dict[str, object]] = {
    "products": {"center": _Vector, "scale": _Vector, "terms": tuple[tuple[int, ...], ...]},
    "curves": {"knots": tuple[_Vector, ...]},
    "waves": {
        "center": _Vector,
        "scale": _Vector,
        "frequencies": tuple[_Vector, ...],
        "phases": _Vector,
    },
}


def migrate_format_1(document: Document) -> Document:
    migrated = {key: _rename_keys(key, value) for key, value in document.items()}
    if "flat" in migrated:
        migrated["y_is_1d"] = migrated.pop("flat")
    if isinstance(encoder := document.get("encoder"), dict):
        migrated["encoder"] = _migrate_encoder(encoder)
    return migrated | {"format": 2, "max_score": None, "read_options": {}}


def _rename_keys(key: str, value: Any) -> Any:
    """Rename the keys of the object, or of the list of objects, that is stored under `key`."""
    if (names := _RENAMED_KEYS.get(key)) is None:
        return value
    if isinstance(value, list):
        return [_rename_keys(key, item) for item in value]
    if isinstance(value, dict):
        return {names.get(old, old): _rename_keys(old, item) for old, item in value.items()}
    return value


def _get_kind(record: Any, keys: Mapping[str, Any], common_keys: set[str], path: str) -> str:
    kind = record.get("kind") if isinstance(record, dict) else None
    require(isinstance(kind, str) and kind in keys, f"{path} is of an unknown kind")
    expected = {"kind", *common_keys, *keys[str(kind)]}
    require(set(record) == expected, f"{path} must have the fields {', '.join(sorted(expected))}")
    return str(kind)


def _migrate_encoder(record: Document) -> Document:
    from lineal.preprocessing.column_encoders import ColumnEncoder
    from lineal.preprocessing.encoder import Encoder
    from lineal.preprocessing.terms import build_default_terms, split_features

    keys = {"input_names", "columns", "sparse", "by_position", "expansion", "expanded", "notes"}
    _get_kind(record, {"encoder": keys}, {"gaps"}, "encoder")
    require(isinstance(record["columns"], list), "encoder.columns is not a list")
    encoder = dump_defaults(Encoder) | _rename_keys("encoder", record)
    expansion, indices = encoder.pop("expansion"), encoder.pop("expanded")
    loader, terms, columns = RecordLoader(), [], []
    for old in record["columns"]:
        kind = _get_kind(old, _COLUMN_KEYS, {"name"}, "encoder.columns")
        columns.append(dump_defaults(get_kinds(ColumnEncoder)[kind]) | _rename_keys("columns", old))
        if kind == "category":
            _drop_infrequent_levels(columns[-1])
        column = loader.load_value(ColumnEncoder, columns[-1], "encoder.columns")
        terms += build_default_terms(column)
    is_text = [column["kind"] == "text" for column in columns]
    require(is_text == sorted(is_text), "encoder has text before other columns")
    indices = loader.load_value(tuple[int, ...], indices, "encoder.expanded")
    if expansion is not None:
        features = [feature for term in terms for feature in split_features(term)]
        terms += _migrate_expansion(expansion, _take_items(features, indices))
    return encoder | {"columns": columns, "terms": dump_value(terms)}  # type: ignore[no-any-return]


def _drop_infrequent_levels(column: Document) -> None:
    """Replace the list of infrequent levels, which score as unseen ones do, with a flag."""
    from lineal.preprocessing.column_encoders import find_exact_levels

    pooled, levels, aliases = (
        RecordLoader().load_value(hint, value, "encoder.columns")
        for hint, value in (
            (tuple[str, ...], column.pop("pooled")),
            (tuple[str, ...], column["levels"]),
            (tuple[tuple[str, str], ...], column["aliases"]),
        )
    )
    stored = [*levels, column["reference"]] if isinstance(column["reference"], str) else levels
    infrequent = set(pooled)
    require(infrequent.isdisjoint(stored), f"column {column['name']!r} is inconsistent")
    column["has_infrequent"] = bool(pooled)
    column["aliases"] = [list(pair) for pair in aliases if pair[1] not in infrequent]
    column["exact_levels"] = list(find_exact_levels(stored, pooled))


def _migrate_expansion(record: Document, inputs: tuple[SingleFeature, ...]) -> list[Term]:
    from lineal.preprocessing.terms import MAX_FACTORS, BSpline, Linear, Monomial, RandomFourier

    kind = _get_kind(record, _EXPANSION_KEYS, set(), "encoder.expansion")
    first, *others = (
        RecordLoader().load_value(hint, record[key], f"encoder.expansion.{key}")
        for key, hint in _EXPANSION_KEYS[kind].items()
    )
    require(len(first) == len(inputs), "expansion is inconsistent")
    terms: list[Term] = []
    if kind == "curves":
        for feature, knots in zip(inputs, first, strict=True):
            require(isinstance(feature, Linear), "expansion is inconsistent")
            if knots and isinstance(feature, Linear):
                terms.append(BSpline(feature.variable, knots))
        return terms
    require(len(others[0]) == len(inputs), "expansion is inconsistent")
    if kind == "waves":
        return [RandomFourier(inputs, first, *others)]
    scales, monomials = others
    is_small = len(monomials) <= limits.MAX_EXPANDED_FEATURES
    require(
        is_small and max(map(len, monomials), default=0) <= MAX_FACTORS, "expansion is too large"
    )
    return [
        Monomial(_take_items(inputs, term), _take_items(first, term), _take_items(scales, term))
        for term in monomials
    ]


def _take_items(items: Sequence[Item], indices: Sequence[int]) -> tuple[Item, ...]:
    is_in_range = indices and all(0 <= index < len(items) for index in indices)
    require(is_in_range, "expansion is inconsistent")
    return tuple(items[index] for index in indices)
