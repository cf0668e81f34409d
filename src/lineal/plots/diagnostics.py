"""Plots of an unpenalized fit's standardized residuals on its training rows, as R draws them."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from lineal._utils.types import ArrayLike, Floats, Indices, TableLike
from lineal.estimators.inference_mixin import InferenceMixin
from lineal.exceptions import InputError, InputTypeError
from lineal.inference.diagnostics import compute_standardized_residuals
from lineal.partitions import Dataset
from lineal.plots import style

_LABELED_ROW_COUNT = 3


class _Residuals(NamedTuple):
    """The rows that have a weight and a leverage below 1."""

    row_indices: Indices
    scores: Floats
    leverage: Floats
    values: Floats
    rank: int
    name: str  # of the kind of residual


def _compute_residuals(model: object, data: Dataset, uses_deviance: bool = False) -> _Residuals:
    if not isinstance(model, InferenceMixin):
        raise InputTypeError(f"model is a {type(model).__name__}. Pass a fitted lineal estimator.")
    rows = model._score_training_rows(data, "A diagnostic plot", "standardized residuals")
    if (target_count := rows.scores.shape[1]) > 1:
        raise InputError(f"The model has {target_count} targets. Fit and plot one at a time.")
    leverage, values = (x[:, 0] for x in compute_standardized_residuals(rows, uses_deviance))
    used = np.flatnonzero(np.isfinite(values) & (rows.weight is None or rows.weight > 0))
    if not used.size:
        raise InputError("The fit is exact on these rows, so they have no residuals to plot.")
    kind = "" if rows.loss.is_quadratic else "deviance " if uses_deviance else "Pearson "
    rank, name = rows.statistics.likelihoods[0].rank, f"standardized {kind}residual"
    return _Residuals(used, rows.scores[used, 0], leverage[used], values[used], rank, name)


def _draw_rows(ax: Axes, x: Floats, y: Floats, residuals: _Residuals, priority: Floats) -> None:
    """Draw the points, and label those of the highest `priority` with their row index."""
    rows = style.sample_points(x, y, priority)
    style.draw_scatter(ax, x[rows], y[rows], len(rows), style.get_marker_style(0))
    ax.margins(0.1)  # for the labels
    labeled = np.argsort(-priority, kind="stable")[:_LABELED_ROW_COUNT]
    # Labels go left, above and right, so that those of adjacent points do not overlap.
    placements = (
        ((-4, 0), "right", "center"),
        ((0, 3), "center", "bottom"),
        ((4, 0), "left", "center"),
    )
    for row, (shift, ha, va) in zip(labeled[np.argsort(x[labeled])], placements, strict=False):
        label, point = str(residuals.row_indices[row]), (x[row], y[row])
        ax.annotate(label, point, shift, textcoords="offset points", ha=ha, va=va, fontsize=8)


def qq(
    model: InferenceMixin,
    X: TableLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the standardized deviance residuals against the quantiles of a normal distribution.

    The line goes through the quartiles. The three largest residuals show their row index.

    Parameters
    ----------
    model : LinearRegressor or LinearClassifier
        Fitted with ``alpha=0``, on one target or two classes.
    X, y, sample_weight, offset : array-like
        As they were passed to `fit`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 8, 8]
    >>> lineal.plots.qq(lineal.LinearRegressor(alpha=0).fit(X, y), X, y).get_xlabel()
    'Normal quantile'
    """
    residuals = _compute_residuals(model, Dataset(X, y, sample_weight, offset), uses_deviance=True)
    ax = style.prepare_axes(ax, "Normal quantile", f"S{residuals.name[1:]}")
    values = residuals.values
    shift = 3 / 8 if len(values) <= 10 else 1 / 2  # as in R's ppoints
    ranks = values.argsort().argsort() + 1
    quantiles = special.ndtri((ranks - shift) / (len(values) + 1 - 2 * shift))
    _draw_rows(ax, quantiles, values, residuals, np.abs(values))
    lower, upper = np.quantile(values, [0.25, 0.75])
    slope = (upper - lower) / (2 * special.ndtri(0.75))
    ax.axline((0, (lower + upper) / 2), slope=slope, **style.REFERENCE_LINE)
    return ax


def scale_location(
    model: InferenceMixin,
    X: TableLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the square root of each absolute standardized residual against the score.

    A trend means that the variance is not what the loss assumes. From 75 rows, a line shows the
    mean in bins. The three largest residuals show their row index.

    Parameters
    ----------
    model : LinearRegressor or LinearClassifier
        Fitted with ``alpha=0``, on one target or two classes.
    X, y, sample_weight, offset : array-like
        As they were passed to `fit`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 8, 8]
    >>> lineal.plots.scale_location(lineal.LinearRegressor(alpha=0).fit(X, y), X, y).get_xlabel()
    'Fitted value'
    """
    residuals = _compute_residuals(model, Dataset(X, y, sample_weight, offset))
    xlabel = "Fitted value" if model._get_model().link_function.is_identity else "Linear predictor"
    ax = style.prepare_axes(ax, xlabel, f"√|{residuals.name}|")
    roots = np.sqrt(np.abs(residuals.values))
    _draw_rows(ax, residuals.scores, roots, residuals, roots)
    style.draw_binned_mean(ax, residuals.scores, roots, "mean")
    ax.set_ylim(0, 1.25 * roots.max())  # the legend goes above the points
    return ax


def leverage(
    model: InferenceMixin,
    X: TableLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the standardized residuals against the leverage, with contours of Cook's distance.

    The three rows with the largest Cook's distance show their row index.

    Parameters
    ----------
    model : LinearRegressor or LinearClassifier
        Fitted with ``alpha=0``, on one target or two classes.
    X, y, sample_weight, offset : array-like
        As they were passed to `fit`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 8, 8]
    >>> lineal.plots.leverage(lineal.LinearRegressor(alpha=0).fit(X, y), X, y).get_xlabel()
    'Leverage'
    """
    residuals = _compute_residuals(model, Dataset(X, y, sample_weight, offset))
    ax = style.prepare_axes(ax, "Leverage", f"S{residuals.name[1:]}")
    h, values = residuals.leverage, residuals.values
    _draw_rows(ax, h, values, residuals, values**2 * h / (1 - h))
    ax.axhline(0, **style.REFERENCE_LINE)
    x_limit, y_limit = min(1.08 * h.max(), 1), 1.15 * np.abs(values).max()
    grid, entries = np.linspace(0, x_limit, 201)[1:], style.LegendEntries()
    for index, distance in enumerate((0.5, 1), 1):
        contour = np.sqrt(distance * residuals.rank * (1 - grid) / grid)
        if contour[-1] < y_limit:
            line, _ = ax.plot(
                grid, np.c_[contour, -contour], linewidth=1, **style.get_line_style(index)
            )
            entries.append((line, f"Cook's distance {distance}"))
    ax.set(xlim=(0, x_limit), ylim=(-y_limit, y_limit))
    if entries:
        style.add_legend(ax, entries, "lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
