"""The one validator of model documents. The tests keep `schema.json` consistent with it."""

from __future__ import annotations

from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal._utils.types import Array, Floats
from lineal.links import LINKS
from lineal.model.fit_info import FitStatistics, NoStatistics, TrainingInfo
from lineal.model.records import ModelFormatError, decode_record, require

if TYPE_CHECKING:
    from lineal.preprocessing.encoder import Encoder

# The keys after "format" and "lineal", in file order, with their JSON types.
KEY_TYPES: dict[str, tuple[type, ...]] = {
    "coef": (list,),
    "intercept": (list,),
    "link": (str,),
    "max_score": (float, int, NoneType),
    "encoder": (dict, NoneType),
    "classes": (list, NoneType),
    "class_ranks": (list, NoneType),
    "cut_points": (list, NoneType),
    "positive": (int, NoneType),
    "threshold": (float, int, NoneType),
    "y_is_1d": (bool,),
    "needs_offset": (bool,),
    "roles": (dict,),
    "read_options": (dict,),
    "settings": (dict,),
    "training": (dict,),
    "statistics": (dict,),
}
OPTIONAL_KEYS = ("class_ranks", "cut_points")  # omitted if they are null
Document = dict[str, Any]  # parsed JSON, or the arguments of `Model` that are made from it


def parse_document(document: Document) -> Document:
    """Return the arguments of `Model`, or raise ModelFormatError or InvalidRecordError."""
    document = dict.fromkeys(OPTIONAL_KEYS) | document
    for key, types in KEY_TYPES.items():
        require(key in document, f"{key!r} is missing")
        require(type(document[key]) in types, f"{key!r} has the wrong type")
    fields = {key: document[key] for key in KEY_TYPES}
    fields["flat"] = fields.pop("y_is_1d")
    rows = [_parse_numbers(row, "each row of 'coef'") for row in fields["coef"]]
    require(len({len(row) for row in rows}) == 1, "'coef' must have rows of one length")
    fields["coef"] = coef = np.array(rows)
    fields["intercept"] = intercept = _parse_numbers(fields["intercept"], "'intercept'")
    require(len(intercept) == len(coef), "'intercept' must have a value per row of 'coef'")
    if fields["max_score"] is not None:
        fields["max_score"] = _parse_numbers([fields["max_score"]], "'max_score'").item()
    if fields["classes"] is not None:
        fields["classes"] = _parse_classes(fields["classes"])
    if fields["encoder"] is not None:
        fields["encoder"] = _parse_encoder(fields["encoder"], coef.shape[1])
    _check_outputs(fields)
    _parse_ordinal_scale(fields)
    _check_read_options(fields["read_options"])
    n_targets = len(coef) if fields["classes"] is None else 1
    _check_roles(fields["roles"], n_targets)
    if training := fields.pop("training"):
        fields["training_info"] = _parse_training(training, coef)
    if statistics := fields.pop("statistics"):
        absorbed = fields["encoder"].absorbed_terms if fields["encoder"] else ()
        width = coef.shape[1] - sum(term.width for term in absorbed)  # they have no covariance
        fields["inference_info"] = _parse_statistics(statistics, coef[:, :width], n_targets)
        _check_cut_point_factor(fields["inference_info"], fields["cut_points"])
    return fields


def _parse_numbers(values: object, description: str) -> Floats:
    reason = f"{description} must be a list of finite numbers"
    require(type(values) is list and set(map(type, values)) <= {int, float}, reason)
    try:
        numbers = np.array(values, dtype=np.float64)
    except OverflowError:
        raise ModelFormatError(reason) from None
    require(np.isfinite(numbers).all(), reason)
    return numbers


def _parse_classes(labels: list[Any]) -> Array:
    types = set(map(type, labels))
    is_uniform = types in ({bool}, {str}, {int}, {float}, {int, float})
    require(is_uniform, "'classes' must be all strings, all numbers or all booleans")
    require(len(set(labels)) == len(labels) > 1, "'classes' must be two or more distinct labels")
    if float in types:
        return _parse_numbers(labels, "'classes'")
    # NumPy would round huge integers, drop a trailing NUL, and pad every label to the longest.
    if types == {str}:
        fits_dtype = all(len(label) <= 256 and not label.endswith("\0") for label in labels)
    else:
        fits_dtype = all(abs(label) < 1 << 63 for label in labels)
    return np.array(labels, dtype=None if fits_dtype else object)


def _parse_encoder(record: Document, n_features: int) -> Encoder:
    from lineal.preprocessing.encoder import Encoder

    encoder = Encoder.from_dict(record)
    width = encoder.width
    require(width == n_features, f"'encoder' makes {width} features, but 'coef' has {n_features}")
    return encoder


def _check_outputs(fields: Document) -> None:
    link, classes, n_outputs = fields["link"], fields["classes"], len(fields["coef"])
    positive, threshold = fields["positive"], fields["threshold"]
    require(link in LINKS, "'link' is unknown")
    function = LINKS[link]
    if classes is None:
        require(not function.gives_probabilities, "a regressor's 'link' must not be a classifier's")
        require(n_outputs == 1 or not fields["flat"], "'y_is_1d' needs one row of 'coef'")
    else:
        is_binary = len(classes) == 2
        expected_outputs = 1 if is_binary or function.is_cumulative else len(classes)
        require(n_outputs == expected_outputs, "'coef' does not match 'classes'")
        suits_count = function.is_binary if is_binary else function.is_multinomial
        is_valid = suits_count or function.is_identity or function.is_cumulative
        require(is_valid, "'link' does not match 'classes'")
    if positive is not None:
        require(classes is not None and 0 <= positive < len(classes), "'positive' is not a class")
    if threshold is not None:
        require(function.is_binary and 0 <= threshold <= 1, "'threshold' must be a probability")


def _parse_ordinal_scale(fields: Document) -> None:
    ranks, cut_points = fields["class_ranks"], fields["cut_points"]
    if not LINKS[fields["link"]].is_cumulative:
        require(ranks is None and cut_points is None, "'cut_points' does not match 'link'")
        return
    indices = np.arange(len(fields["classes"]))
    ranks = _parse_numbers(ranks, "'class_ranks'")
    require(np.array_equal(np.sort(ranks), indices), "'class_ranks' must rank each class once")
    cut_points = _parse_numbers(cut_points, "'cut_points'")
    is_valid = len(cut_points) == len(ranks) - 1 and (np.diff(cut_points) > 0).all()
    require(is_valid, "'cut_points' must increase, and lie between the classes")
    fields["class_ranks"], fields["cut_points"] = ranks.astype(np.intp), cut_points


def _check_cut_point_factor(info: FitStatistics | NoStatistics, cut_points: Floats | None) -> None:
    for fit in info.likelihoods if isinstance(info, FitStatistics) else ():
        shape = None if fit.cut_point_factor is None else fit.cut_point_factor.shape
        expected = None if cut_points is None else (len(cut_points), fit.rank)
        require(shape == expected, "'statistics' does not match 'cut_points'")


def _check_roles(roles: Document, n_targets: int) -> None:
    targets = roles.get("target", [])
    other_types = {type(name) for role, name in roles.items() if role != "target"}
    is_valid = type(targets) is list and set(map(type, targets)) <= {str}
    require(is_valid and other_types <= {str, NoneType}, "'roles' must name columns")
    require(len(set(targets)) == len(targets) in (0, n_targets), "'roles' must name each target")


def _check_read_options(options: Document) -> None:
    is_scalar = set(map(type, options.values())) <= {str, int, bool, NoneType}
    require(is_scalar, "'read_options' must hold strings, integers and booleans")


def _parse_training(record: Document, coef: Floats) -> TrainingInfo:
    info: TrainingInfo = decode_record(TrainingInfo, record, "training")
    require(
        info.feature_means.shape == info.feature_stds.shape == coef[0].shape
        and len(info.alphas) == len(info.losses) in (1, len(coef))
        and (info.feature_std_errors is None or info.feature_std_errors.shape == coef.shape)
        and (info.score_sample is None or info.score_sample.ndim == 1),
        "'training' does not match 'coef'",
    )
    return info


def _parse_statistics(
    record: Document, coef: Floats, n_targets: int
) -> FitStatistics | NoStatistics:
    if "reason" in record:
        return NoStatistics(decode_record(str, record["reason"], "statistics.reason"))
    info: FitStatistics = decode_record(FitStatistics, record, "statistics")
    reason, n_terms = "'statistics' does not match 'coef'", coef.shape[1] + 1
    require(len(info.likelihoods) == n_targets and info.n_rows > 0 and info.n_groups != 1, reason)
    n_outputs = max(1, len(coef) - n_targets)  # softmax has none for its reference class
    checksums = info.checksums.features if info.checksums else None
    require(checksums is None or checksums.shape == (n_terms - 1,), reason)
    for fit in info.likelihoods:
        rank = fit.rank
        require(
            fit.inverse_factor.shape == (n_outputs, n_terms, rank)
            and not np.isnan(fit.inverse_factor).any()
            and info.feature_shift.shape == fit.vif.shape == coef[0].shape
            and all(0 <= term < n_terms for term in fit.aliased_terms)
            and all(meat.shape == (rank, rank) for meat in fit.meats.values())
            and (fit.null_space.shape[1:] == (n_terms,) or not fit.null_space.size)
            and (fit.unit_leverage_rows.shape[1:] == (rank,) or not fit.unit_leverage_rows.size)
            and len(fit.profiles or ()) in (0, n_terms),
            reason,
        )
        for profile in filter(None, fit.profiles or ()):
            roots = profile.signed_roots
            knots = roots, profile.values, profile.derivatives
            is_finite = all(x.shape == (roots.size,) and np.isfinite(x).all() for x in knots)
            require(is_finite and roots.size > 1 and (np.diff(roots) > 0).all(), reason)
    return info
