"""Plots of a regressor's predictions."""

import numpy as np
from matplotlib.axes import Axes

from lineal import metrics
from lineal._utils.types import ArrayLike, Floats
from lineal._utils.validation import check_finite
from lineal.exceptions import InputError
from lineal.metrics.regression import as_targets
from lineal.plots import style


def _validate_one_target(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Floats, Floats]:
    y, y_pred = as_targets(y_true, y_pred)
    if y.ndim > 1:
        raise InputError(f"y_true has {y.shape[1]} targets. Plot one column at a time.")
    check_finite(y, "y_true")
    check_finite(y_pred, "y_pred")
    return y, y_pred


def predicted(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot predicted against actual values, with R² and the line of perfect prediction.

    Above 20,000 rows, a random sample and the extremes are shown.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    y_pred : array-like of shape (n_rows,)
        The predictions.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights of the rows in R².
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.predicted([1, 2, 3, 4], [1.5, 2, 3, 3.5])
    >>> ax.texts[0].get_text()
    'R² = 0.900'
    """
    y, y_pred = _validate_one_target(y_true, y_pred)
    ax = style.prepare_axes(ax, "Actual", "Predicted")
    rows = style.sample_points(y, y_pred, y - y_pred)
    style.draw_scatter(ax, y[rows], y_pred[rows], len(rows), style.get_marker_style(0))
    limits = min(y.min(), y_pred.min()), max(y.max(), y_pred.max())
    ax.plot(limits, limits, **style.REFERENCE_LINE)
    if np.ptp(y):
        r2 = metrics.r2(y, y_pred, sample_weight=sample_weight)
        ax.text(0.04, 0.96, f"R² = {r2:.3f}", transform=ax.transAxes, va="top")
    return ax


def residuals(y_true: ArrayLike, y_pred: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the residuals against the predictions, with their mean in bins from 75 rows.

    Above 20,000 rows, a random sample and the extremes are shown.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true values.
    y_pred : array-like of shape (n_rows,)
        The predictions.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lineal import plots
    >>> ax = plots.residuals([1, 2, 3], [1.5, 2, 2])
    >>> ax.collections[0].get_offsets()[:, 1].tolist()
    [-0.5, 0.0, 1.0]
    """
    y, y_pred = _validate_one_target(y_true, y_pred)
    ax = style.prepare_axes(ax, "Predicted", "Residual: actual − predicted")
    rows = style.sample_points(y_pred, error := y - y_pred)
    style.draw_scatter(ax, y_pred[rows], error[rows], len(rows), style.get_marker_style(0))
    ax.axhline(0, **style.REFERENCE_LINE)
    style.draw_binned_mean(ax, y_pred, error, "mean residual")
    return ax
