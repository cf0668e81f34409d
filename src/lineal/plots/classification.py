"""Plots of predicted classes and scores."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from lineal import metrics
from lineal._utils.formatting import format_count
from lineal._utils.types import ArrayLike
from lineal._utils.validation import as_weights
from lineal.exceptions import InputError
from lineal.metrics.inputs import Values
from lineal.metrics.labels import encode_label_pairs
from lineal.plots import style

MAX_CLASSES = 40  # in a confusion matrix
Scores = Values | Mapping[str, Values]  # one model's, or several by name


def _list_models(scores: Scores) -> list[tuple[str, Values]]:
    """Return the prefix of each model's legend entry, and its scores."""
    if not isinstance(scores, Mapping):
        return [("", scores)]
    if not scores:
        raise InputError("scores is empty. Give the scores of at least one model.")
    return [(f"{style.format_label(name)}: ", score) for name, score in scores.items()]


def _prepare_unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = style.prepare_axes(ax, xlabel, ylabel)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the confusion matrix, shaded by each cell's proportion of its actual class.

    With more than 40 classes, all but the 39 most frequent are merged.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    y_pred : array-like of shape (n_rows,)
        The predictions.
    labels : array-like, optional
        The classes, in the order to show them. By default those that occur, sorted.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.confusion(["a", "a", "b"], ["a", "b", "b"])
    >>> [text.get_text() for text in ax.texts]
    ['1', '1', '0', '1']
    """
    classes, actual, predicted = encode_label_pairs(y_true, y_pred, labels)
    names, weight = classes.tolist(), as_weights(sample_weight, len(actual))
    if len(names) > MAX_CLASSES:
        top = np.sort(np.argsort(-np.bincount(actual, weight, len(names)))[: MAX_CLASSES - 1])
        codes = np.full(len(names), len(top))
        codes[top] = range(len(top))
        names, actual, predicted = (
            [*classes[top].tolist(), "(others)"],
            codes[actual],
            codes[predicted],
        )
    k = len(names)
    matrix = metrics.confusion_matrix(actual, predicted, range(k), sample_weight=weight)
    proportions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    ax = style.prepare_axes(ax, "Predicted", "Actual")
    ax.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    font_size = float(np.interp(k, [4, 12, MAX_CLASSES], [10, 7, 5]))
    is_crowded = k * max(len(str(name)) for name in names) > 30
    rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    style.set_tick_labels(ax.xaxis, names, fontsize=font_size, **rotation)
    style.set_tick_labels(ax.yaxis, names, fontsize=font_size)
    for i, j in np.ndindex(k, k) if k <= 12 else ():
        color = "white" if proportions[i, j] > 0.55 else "black"
        ax.text(
            j,
            i,
            format_count(matrix.item(i, j)),
            ha="center",
            va="center",
            color=color,
            fontsize=font_size,
        )
    return ax


def roc(
    y_true: Values,
    scores: Scores,
    pos_label: object = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot ROC curves with their AUC, and the line of chance.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    scores : array-like, or dict of array-like
        Scores or probabilities of the positive class. A dict gives a curve for each model's name.
    pos_label : label, optional
        The positive class. It is required unless the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['AUC 0.750', 'chance']
    """
    ax = _prepare_unit_square(ax, "False positive rate", "True positive rate (recall)")
    entries: style.LegendEntries = []
    for i, (prefix, score) in enumerate(_list_models(scores)):
        fpr, tpr, _ = metrics.roc_curve(y_true, score, pos_label, sample_weight=sample_weight)
        points = style.subsample_curve(fpr, tpr)
        (curve,) = ax.plot(fpr[points], tpr[points], **style.get_line_style(i))
        entries.append((curve, f"{prefix}AUC {np.trapezoid(tpr, fpr):.3f}"))
    (chance,) = ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
    style.add_legend(ax, [*entries, (chance, "chance")], "lower right")
    return ax


def precision_recall(
    y_true: Values,
    scores: Scores,
    pos_label: object = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot precision-recall curves with their average precision, and the line of chance.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    scores : array-like, or dict of array-like
        Scores or probabilities of the positive class. A dict gives a curve for each model's name.
    pos_label : label, optional
        The positive class. It is required unless the labels are 0 and 1, -1 and 1, or booleans.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.precision_recall([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['AP 0.833', 'chance']
    """
    ax = _prepare_unit_square(ax, "Recall", "Precision")
    entries: style.LegendEntries = []
    for i, (prefix, score) in enumerate(_list_models(scores)):
        curve = metrics.pr_curve(y_true, score, pos_label, sample_weight=sample_weight)
        precision, recall, _ = curve
        points = style.subsample_curve(recall, precision)
        # Steps, since linear interpolation would imply a precision that no threshold has.
        x, y = np.r_[0, recall[points]], np.r_[precision[0], precision[points]]
        (line,) = ax.plot(x, y, drawstyle="steps-pre", **style.get_line_style(i))
        entries.append((line, f"{prefix}AP {precision @ np.diff(recall, prepend=0):.3f}"))
    # Matplotlib's loc="best" ignores steps.
    loc = "lower left" if np.interp(0.6, recall, precision) > 0.6 else "upper right"
    entries.append((ax.axhline(precision[-1], **style.REFERENCE_LINE), "chance"))
    style.add_legend(ax, entries, loc)
    return ax


def threshold(
    y_true: Values,
    score: Values,
    pos_label: object = None,
    *,
    chosen: float | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot precision and recall against the decision threshold.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    score : array-like of shape (n_rows,)
        Scores or probabilities of the positive class.
    pos_label : label, optional
        The positive class. It is required unless the labels are 0 and 1, -1 and 1, or booleans.
    chosen : float, optional
        A threshold to mark with a vertical line.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.threshold([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], chosen=0.3)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['precision', 'recall', 'threshold 0.3']
    """
    precision, recall, x = metrics.pr_curve(y_true, score, pos_label, sample_weight=sample_weight)
    ax, x = style.prepare_axes(ax, "Threshold", "Precision or recall"), x.astype(np.float64)
    points = style.subsample_curve(precision, recall, (x - x[-1]) / (np.ptp(x) or 1))
    entries: style.LegendEntries = []
    for i, (name, y) in enumerate({"precision": precision, "recall": recall}.items()):
        (curve,) = ax.plot(x[points], y[points], drawstyle="steps-post", **style.get_line_style(i))
        entries.append((curve, name))
    if chosen is not None:
        entries.append((ax.axvline(chosen, **style.REFERENCE_LINE), f"threshold {chosen:.3g}"))
    ax.set_ylim(-0.02, 1.02)
    style.add_legend(ax, entries, "best")
    return ax


def calibration(
    y_true: Values,
    proba: Scores,
    pos_label: object = None,
    *,
    bins: int = 10,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot calibration curves: the observed frequency against the predicted probability.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    proba : array-like, or dict of array-like
        Probabilities of the positive class. A dict gives a curve for each model's name.
    pos_label : label, optional
        The positive class. It is required unless the labels are 0 and 1, -1 and 1, or booleans.
    bins : int, default=10
        The number of bins, as in `lineal.metrics.calibration_curve`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.calibration([0, 1, 1, 1], [0.2, 0.2, 0.9, 0.9])
    >>> ax.lines[0].get_ydata().tolist()
    [0.5, 1.0]
    """
    ax = style.prepare_axes(ax, "Predicted probability", "Observed frequency")
    entries: style.LegendEntries = []
    max_value = 0.0
    for i, (prefix, values) in enumerate(_list_models(proba)):
        predicted, observed, _ = metrics.calibration_curve(
            y_true, values, pos_label, bins=bins, sample_weight=sample_weight
        )
        properties = style.get_line_style(i) | style.get_marker_style(i)
        (curve,) = ax.plot(predicted, observed, markersize=4, **properties)
        entries.append((curve, prefix.removesuffix(": ") or "model"))
        max_value = max(max_value, predicted.max(), observed.max())
    limits = [0, min(1, 1.1 * max_value)]
    (diagonal,) = ax.plot(limits, limits, **style.REFERENCE_LINE)
    style.add_legend(ax, [*entries, (diagonal, "calibrated")], "upper left")
    return ax
