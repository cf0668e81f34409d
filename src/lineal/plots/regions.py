"""The decision regions of a classifier of two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from lineal._utils.labels import factorize
from lineal._utils.types import ArrayLike, Floats, TableLike
from lineal._utils.validation import as_matrix, is_sparse
from lineal.evaluation.adapters import Predictor
from lineal.exceptions import InputError, InputTypeError
from lineal.metrics.labels import check_same_length, reindex_codes
from lineal.model import any_scale
from lineal.plots import style
from lineal.schema.frames import is_frame, to_polars

GRID_SIZE = 300


@any_scale()  # a uniform grid is distributed unlike the training rows
def decision_boundary(
    model: Predictor, X: TableLike, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Plot the rows over each class's decision region, for a classifier of two features.

    For two classes, a band shows probabilities from 25% to 75%, or else the margin.

    Parameters
    ----------
    model : classifier
        A fitted lineal or scikit-learn classifier.
    X : array, sparse matrix or DataFrame of shape (n_rows, 2)
        Two numeric columns, in the form that the model was fitted on.
    y : array-like of shape (n_rows,)
        The true classes.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0, 0], [1, 0], [0, 1], [1, 1]], ["a", "a", "b", "b"]
    >>> model = lineal.LinearClassifier(alpha=0.1).fit(X, y)
    >>> ax = lineal.plots.decision_boundary(model, X, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b', 'probability 25% to 75%']
    """
    if not hasattr(model, "classes_"):
        raise InputTypeError(f"A {type(model).__name__} has no classes_. Pass a fitted classifier.")
    names, points = _extract_two_columns(X)
    classes = np.asarray(model.classes_)
    actual = reindex_codes(*factorize(y, "y"), classes, "y")
    check_same_length(actual, points, "X")
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    padding = np.where(high > low, (high - low) / 15, 1)
    mesh = np.meshgrid(*np.linspace(low - padding, high + padding, GRID_SIZE).T)
    grid = _convert_grid(X, names, np.column_stack([axis.ravel() for axis in mesh]))
    predicted = reindex_codes(*factorize(model.predict(grid), "y"), classes, "y")

    ax, rows = style.prepare_axes(ax, *names), style.sample_points(*points.T)
    entries: style.LegendEntries = []
    for k, name in enumerate(classes.tolist()):
        marker = style.get_marker_style(k)
        inside = gaussian_filter(1.0 * (predicted == k).reshape(mesh[0].shape), 2)  # antialiasing
        if inside.max() > 0.5:
            ax.contourf(*mesh, inside, [0.5, 1.5], colors=[marker["color"]], alpha=0.12)
        if inside.min() < 0.5 < inside.max():
            ax.contour(*mesh, inside, [0.5], colors="0.2", linewidths=1)
        x0, x1 = points[rows[actual[rows] == k]].T
        style.draw_scatter(ax, x0, x1, len(rows), {"zorder": 3, **marker})
        entries.append((Line2D([], [], linestyle="none", **marker), style.format_label(name)))
    if len(classes) == 2 and (band := _compute_band(model, grid)):
        values, levels, name = band
        ax.contourf(*mesh, values.reshape(mesh[0].shape), levels, colors=["0.4"], alpha=0.18)
        entries.append((Patch(color="0.4", alpha=0.3, linewidth=0), name))
    style.add_legend(ax, entries, "best")
    return ax


def _extract_two_columns(X: TableLike) -> tuple[list[str], Floats]:
    frame = to_polars(X) if is_frame(X) else None
    points: Any = as_matrix(X) if frame is None else frame
    if points.shape[1] != 2:
        raise InputError(f"X has {points.shape[1]} columns. Fit and plot a model of two.")
    if frame is None:
        return ["x0", "x1"], np.asarray(points.toarray() if is_sparse(X) else points, np.float64)
    for name, dtype in frame.schema.items():
        if not dtype.is_numeric():
            raise InputError(f"Column {name!r} holds {dtype}. Plot two columns of numbers.")
    return frame.columns, frame.to_numpy().astype(np.float64)


def _convert_grid(X: Any, names: list[str], grid: Floats) -> TableLike:
    """Convert the grid to the type of X, which the model was fitted on."""
    if hasattr(X, "iloc"):
        return type(X)(grid, columns=X.columns)
    return type(to_polars(X))(grid, schema=names, orient="row") if is_frame(X) else grid


def _compute_band(model: Predictor, grid: TableLike) -> tuple[Floats, list[float], str] | None:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(grid)[:, 1], [0.25, 0.75], "probability 25% to 75%"
    if hasattr(model, "decision_function"):
        return model.decision_function(grid), [-1, 1], "margin"
    return None
