"""Class labels aligned with predictions or scores, and the positive class."""

import numpy as np

from lineal._utils.labels import factorize
from lineal._utils.types import Array, ArrayLike, Indices, Mask
from lineal._utils.validation import as_real, check_finite
from lineal.exceptions import InputError, format_names, format_parameter, make_unknown_option_error

Labels = ArrayLike | None


def reindex_codes(observed: Array, codes: Indices, classes: Array, name: str) -> Indices:
    """Convert indices into `observed` to indices into `classes`."""
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if len(index_of) < len(classes):
        raise InputError(f"labels repeats a class: {format_names(classes)}. List each once.")
    if unknown := [label for label in observed.tolist() if label not in index_of]:
        raise InputError(
            f"{name} holds {format_names(unknown)}, but the classes are {format_names(classes)}. "
            "Correct the labels, or list every class."
        )
    indices = np.array([index_of[label] for label in observed.tolist()])
    return codes if np.array_equal(indices, np.arange(len(observed))) else indices[codes]


def merge_classes(first: Array, second: Array, names: tuple[str, str]) -> Array:
    """Return the sorted union of two sets of labels, which must be both text or both numeric."""
    if (first.dtype.kind in "biuf") != (second.dtype.kind in "biuf"):
        raise InputError(
            f"{names[0]} holds {format_names(first)}, but {names[1]} holds {format_names(second)}. "
            "Make both text or both numbers."
        )
    return np.union1d(first, second)


def encode_label_pairs(
    y_true: object, y_pred: object, labels: Labels = None
) -> tuple[Array, Indices, Indices]:
    """Return the classes, and each row's true and predicted class as indices into them."""
    true_labels, true_codes = factorize(y_true, "y_true")
    pred_labels, pred_codes = factorize(y_pred, "y_pred")
    check_same_length(true_codes, pred_codes, "y_pred")
    if labels is None:
        classes = merge_classes(true_labels, pred_labels, ("y_true", "y_pred"))
        fractional = pred_labels[pred_labels % 1 != 0] if pred_labels.dtype.kind == "f" else ()
        if len(fractional) and len(unseen := np.setdiff1d(fractional, true_labels)):
            raise InputError(
                f"y_pred holds {format_names(unseen, 3)}, which look like scores, not classes. "
                "Apply a threshold first, or name the classes with labels=."
            )
    else:
        classes = np.asarray(labels)
    true_codes = reindex_codes(true_labels, true_codes, classes, "y_true")
    return classes, true_codes, reindex_codes(pred_labels, pred_codes, classes, "y_pred")


def check_same_length(y_true: Array, other: Array, name: str) -> None:
    if len(y_true) != len(other):
        raise InputError(
            f"y_true has {len(y_true)} rows, but {name} has {len(other)}. Give the same rows."
        )


def has_implicit_pos_label(classes: Array) -> bool:
    """Return True if the labels are 0 and 1, -1 and 1, or booleans, so that 1 is positive."""
    labels = set(classes.tolist())
    return labels <= {0, 1} or labels <= {-1, 1}


def find_positive_index(classes: Array, pos_label: object) -> int:
    """Return the index of the positive class, or `len(classes)` if no row has that class."""
    labels = classes.tolist()
    if pos_label is None:
        if not has_implicit_pos_label(classes):
            raise InputError(
                f"The classes are {format_names(labels)}. Name the positive one with "
                f"{format_parameter('pos_label')}{', or pass average=' if len(labels) > 2 else ''}."
            )
        pos_label = 1
    if pos_label in labels:
        return int(labels.index(pos_label))
    if len(labels) == 1 and isinstance(pos_label, str) == isinstance(labels[0], str):
        return 1
    raise make_unknown_option_error("pos_label", pos_label, labels)


def encode_labels_and_scores(
    y_true: object, values: object, name: str, labels: Labels
) -> tuple[Array, Indices, Array]:
    """Return the classes, each row's class index, and finite scores: 1-D, or a column per class."""
    classes, codes = factorize(y_true, "y_true")
    score = as_real(values, name)
    if score.ndim == 2 and score.shape[1] == 1:
        score = score[:, 0]
    if score.ndim not in (1, 2):
        raise InputError(f"{name} has shape {score.shape}. Give a value or a row for each label.")
    check_same_length(codes, score, name)
    check_finite(score, name)
    width = score.shape[1] if score.ndim == 2 else None
    if labels is None and width == 2 and len(classes) == 1 and has_implicit_pos_label(classes):
        labels = [min(int(classes[0]), 0), 1]
    if labels is not None:
        codes = reindex_codes(classes, codes, np.asarray(labels), "y_true")
        classes = np.asarray(labels)
    if width not in (None, len(classes)):
        raise InputError(
            f"{name} has {width} columns, but the classes are {format_names(classes)}. "
            "Name the class of each column with labels=, such as labels=model.classes_."
        )
    return classes, codes, score


def to_one_vs_rest(
    classes: Array, codes: Indices, score: Array, pos_label: object
) -> tuple[Mask, Array]:
    """Return whether each row is positive, and its score for the positive class."""
    if score.ndim == 1 and len(classes) > 2 and pos_label is None:
        raise InputError(
            f"The classes are {format_names(classes)}, but each row has one score. Give a column "
            f"for each class, or name the scored class with {format_parameter('pos_label')}."
        )
    index = find_positive_index(classes, pos_label)
    return codes == index, score if score.ndim == 1 else score[:, index]
