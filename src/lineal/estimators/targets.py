"""Validation of y, and its encoding for the loss."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from lineal._utils.labels import as_label_array, factorize
from lineal._utils.limits import MAX_CLASSES, check_limit
from lineal._utils.types import Array, ArrayLike, Floats, Indices
from lineal._utils.validation import as_real, check_finite, check_number, is_sparse
from lineal.estimators.params import ClassWeight, ValidatedParams
from lineal.exceptions import (
    InputError,
    InputTypeError,
    format_names,
    format_parameter,
    make_unknown_option_error,
)
from lineal.losses import Loss


class Labels(NamedTuple):
    """A label for each row: the sorted distinct values, and each row's index among them."""

    values: Array
    codes: Indices

    @staticmethod
    def from_array(array: Array, name: str) -> Labels:
        values, codes = factorize(array, name)
        is_text_object = array.dtype.kind == "O" and values.dtype.kind == "U"
        return Labels(values.astype(object) if is_text_object else values, codes)

    def take_rows(self, rows: Indices) -> Labels:
        codes = self.codes[rows]
        is_present = np.bincount(codes, minlength=len(self.values)) > 0
        return Labels(self.values[is_present], (is_present.cumsum() - 1)[codes])

    def find_indices(self, all_values: Array) -> Indices:
        """Return each row's index in `all_values`, a sorted superset of `values`."""
        if len(all_values) == len(self.values):
            return self.codes
        return np.searchsorted(all_values, self.values)[self.codes]


Target = Labels | Floats  # for classification and regression


def validate_target(y: object, n_rows: int, is_classifier: bool) -> Target:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if is_sparse(y):
        raise InputTypeError("y is a sparse matrix. Pass y.toarray().")
    array = as_label_array(y) if is_classifier else as_real(y, "y").astype(np.float64, copy=False)
    if is_classifier and array.ndim == 2 and array.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=7)
        array = array[:, 0]
    if not 1 <= array.ndim <= (1 if is_classifier else 2) or 0 in array.shape[1:]:
        if is_classifier and array.ndim == 2 and array.size:
            raise InputError(
                f"y has shape {array.shape}, but only fit takes a multilabel target, in memory. "
                "Pass one column of y at a time, as a 1d array."
            )
        expected = "one label" if is_classifier else "one value, or one row of values,"
        raise InputError(
            f"y has shape {array.shape}, but must be a 1d array or hold {expected} per row."
        )
    if len(array) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has {len(array)}. Give one y per row.")
    if not is_classifier:
        check_finite(array, "y")
        return array
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: y must hold labels.")
    if array.dtype.kind == "U" and isinstance(y, list | tuple) and "nan" in array:
        factorize(y, "y")  # raises for a NaN among strings, which NumPy converted to "nan"
    return Labels.from_array(array, "y")


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """Converts the target of any partition to the y that `loss` takes."""

    loss: Loss
    shift: Floats  # for each output: subtracted from y, and added back to the intercept
    y_is_1d: bool = True
    classes: Array | None = None
    positive: int | None = None  # index of the positive class, if the parameters name one
    class_weight: Floats | None = None
    class_ranks: Indices | None = None  # for a loss of ordered classes

    @property
    def n_outputs(self) -> int:
        return len(self.shift)

    def encode(self, target: Target) -> tuple[Floats, Indices | None]:
        """Return y as columns and, for a classifier, each row's class index."""
        if not isinstance(target, Labels):
            y = np.ascontiguousarray(target.reshape(len(target), -1))
            return (y - self.shift if self.shift.any() else y), None
        assert self.classes is not None
        indices = target.find_indices(self.classes)
        if self.class_ranks is not None:
            y = self.class_ranks.astype(np.float64).take(indices)[:, None]
        elif len(self.classes) == 2:
            y = np.array([[-1.0], [1.0]]).take(indices, axis=0)
        elif self.loss.is_multinomial:
            y = indices[:, None].astype(np.float64)
        else:
            y = np.where(indices[:, None] == np.arange(len(self.classes)), 1.0, -1.0)
        self.loss.check(y)
        return y, indices


def fit_regression_encoder(params: ValidatedParams, y: Floats) -> TargetEncoder:
    """Fit on rows that include the first value of y and its extremes.

    A target that is far from 0 for its range is shifted, exactly, to preserve its precision.
    """
    columns = y.reshape(len(y), -1)
    if (np.abs(columns) > 1e150).any():
        raise InputError("y is too large to square. Rescale it to lie below 1e150.")
    shift, first = np.zeros(columns.shape[1]), columns[0]
    needs_original_y = callable(params.auto.metric)
    if params.loss.is_translation_invariant and params.fit_intercept and not needs_original_y:
        shift = np.where(np.abs(columns - first).max(axis=0) < 0.01 * np.abs(first), first, 0.0)
    return TargetEncoder(params.loss, shift, y_is_1d=y.ndim == 1)


def fit_class_encoder(
    params: ValidatedParams, labels: Labels, weight: Floats, all_classes: ArrayLike | None
) -> TargetEncoder:
    """Fit on weighted labels. `partial_fit` passes `all_classes`, since a batch may lack some."""
    classes = labels.values
    if all_classes is not None:
        classes = Labels.from_array(np.asarray(all_classes), "classes").values
        if len(unknown := labels.values[~np.isin(labels.values, classes)]):
            raise InputError(f"y holds {format_names(unknown[:1])}, which is not in classes.")
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any():
        raise InputError(
            f"Unknown label type: y is continuous, with values such as {format_names(classes, 3)}. "
            f"Use {format_parameter('LinearRegressor')}, or convert the labels to strings."
        )
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {format_names(classes)}, among the rows with nonzero weight. "
            "A classifier needs at least two."
        )
    check_limit(MAX_CLASSES, len(classes), "classes", "For a continuous target, use regression.")
    class_list, class_weight = classes.tolist(), None
    positive = _find_positive_class(params, class_list)
    if params.class_weight is not None:
        weight_sums = np.bincount(labels.find_indices(classes), weight, len(classes))
        class_weight = _compute_class_weight(params.class_weight, class_list, weight_sums)
    loss = params.loss.with_class_count(len(classes))
    ranks = loss.rank_classes(classes)
    shift = np.zeros(1 if len(classes) == 2 or ranks is not None else len(classes))
    return TargetEncoder(loss, shift, True, classes, positive, class_weight, ranks)


def _find_positive_class(params: ValidatedParams, classes: list[object]) -> int | None:
    label, has_threshold = params.pos_label, params.threshold is not None
    if len(classes) > 2 and (has_threshold or label is not None or params.firth):
        raise InputError(
            f"{format_parameter('pos_label')}, {format_parameter('threshold')} and "
            f"{format_parameter('firth')} need two classes, but y has {len(classes)}. "
            "Omit them, or fit one class against the rest."
        )
    if label is not None:
        if label not in classes:
            raise make_unknown_option_error("pos_label", label, classes)
        return classes.index(label)
    if has_threshold and classes not in ([0, 1], [-1, 1]):
        raise InputError(
            f"A threshold needs {format_parameter('pos_label')}: "
            f"which of {format_names(classes)} is positive?"
        )
    return 1 if has_threshold else None


def _compute_class_weight(value: ClassWeight, classes: list[object], weight_sums: Array) -> Floats:
    if isinstance(value, str):
        if value != "balanced":
            raise make_unknown_option_error("class_weight", value, ["balanced"])
        return np.asarray(weight_sums.mean() / weight_sums)
    name = format_parameter("class_weight")
    if not isinstance(value, Mapping):
        raise InputTypeError(f"{name} must be 'balanced' or a dict by label, but is {value!r}.")
    for label, weight in value.items():
        check_number(f"The {name} of {label!r}", weight, "a positive number", lambda x: x > 0)
        if label not in classes and not all(other in value for other in classes):
            raise make_unknown_option_error(f"label in {name}", label, classes)
    return np.array([value.get(label, 1.0) for label in classes], float)
