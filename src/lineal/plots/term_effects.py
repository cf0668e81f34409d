"""Plots of each term's effect: a curve, bars for levels, or a heat map for a pair."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.colors import CenteredNorm

from lineal._utils.types import Array, Floats, Indices
from lineal._utils.validation import check_number
from lineal.exceptions import InputError, InputTypeError
from lineal.model import Model
from lineal.plots import style

if TYPE_CHECKING:
    from lineal.effects.records import Axis, ModelEffects, TermEffect

_MAX_BARS, _MAX_ORDERED_BARS = 14, 25
_MAX_CLASSES = 4  # drawn together; with more, only the one that a term affects most
_DENSITY_HEIGHT = 0.14  # as a fraction of the axes
_HEAT_MAP_PIXELS = 120
_PANEL_SIZE = (3.9, 2.9)  # inches


def effects(
    model: object,
    terms: str | Sequence[str] | None = None,
    *,
    top: int = 6,
    level: float = 0.95,
    ax: Axes | Sequence[Axes] | Array | None = None,
) -> list[Axes]:
    """Plot the effects of a model's most important terms, in their columns' own units.

    A number gets a curve with its band, over a histogram of the training rows. Levels and words
    get bars, and a pair gets a heat map. Under a log or logit link, effects are shown as ratios.

    Parameters
    ----------
    model : LinearRegressor, LinearClassifier or lineal.model.Model
        A fitted lineal model.
    terms : str or sequence of str, optional
        The terms to show, as `compute_term_effects` names them. By default the most important.
    top : int, default=6
        The number of terms to show, unless `terms` or `ax` is given.
    level : float, default=0.95
        The confidence level of the bands.
    ax : matplotlib.axes.Axes or sequence of them, optional
        The axes to draw on, one for each term. By default those of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        The axes that were drawn on, one for each term.

    Examples
    --------
    >>> import lineal
    >>> X, y = [[0, 1], [1, 3], [2, 2], [3, 5], [4, 3], [5, 4]], [1, 2, 4, 6, 9, 10]
    >>> axes = lineal.plots.effects(lineal.LinearRegressor(alpha=0).fit(X, y))
    >>> [ax.get_title("left") for ax in axes]
    ['x0', 'x1']
    """
    from lineal.effects.compute import compute_model_effects  # imports Polars

    if not isinstance(record := getattr(model, "model_", model), Model):
        if np.ndim(getattr(model, "classes_", ())) > 1:
            raise InputError("Plot a multilabel classifier by label: model.estimators_[j].")
        raise InputTypeError(
            f"This {type(model).__name__} has no terms. Pass a fitted lineal model."
        )
    check_number("top", top, "a positive integer", lambda count: count > 0, integer=True)
    axes: list[Axes] = [] if ax is None else np.ravel(np.asarray(ax, object)).tolist()
    names = [terms] if isinstance(terms, str) else terms
    if axes and names and len(names) > len(axes):
        raise InputError(
            f"There are {len(names)} terms, but ax has {len(axes)}. Give one for each."
        )
    result = compute_model_effects(record, level, max_terms=len(axes) or top, names=names)
    axes = (axes or _create_panels(len(result.terms)))[: len(result.terms)]
    for term, panel in zip(result.terms, axes, strict=True):
        draw_term(result, term, ax=panel)
    return axes


def _create_panels(count: int) -> list[Axes]:
    from matplotlib import pyplot

    n_columns = 2 if count == 4 else min(count, 3)
    n_rows = ceil(count / n_columns)
    size = n_columns * _PANEL_SIZE[0], n_rows * _PANEL_SIZE[1]
    figure = pyplot.figure(figsize=size, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.1)  # type: ignore[union-attr, call-arg]
    return [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(count)]


def draw_term(result: ModelEffects, term: TermEffect, *, ax: Axes) -> None:
    style.prepare_axes(ax)
    ax.tick_params(labelsize=9, length=3, color="0.6")
    ax.spines[["left", "bottom"]].set_color("0.6")
    outputs, title = [term.main_output], style.format_label(term.name, 44)
    is_simple = term.kind not in ("pair", "words")
    if is_simple and result.is_classifier and len(result.outputs) <= _MAX_CLASSES:
        outputs = list(range(len(result.outputs)))
    elif len(result.outputs) > 1:
        title += f" → {style.format_label(result.outputs[term.main_output], 20)}"
    pad = 18 if len(outputs) > 1 else 6  # points; the legend is under the title
    ax.set_title(title, loc="left", fontsize=10.5, fontweight="bold", pad=pad, parse_math=False)
    if term.kind == "pair":
        _draw_pair(ax, result, term)
        return
    draw = _draw_curve if term.kind in ("line", "curve") else _draw_bars
    entries = draw(ax, result, term, outputs)
    ax.set_axisbelow(True)
    if len(entries) > 1:
        layout = {"ncols": len(entries), "borderaxespad": 0, "borderpad": 0.1, "columnspacing": 1}
        style.add_legend(
            ax, entries, "lower left", bbox_to_anchor=(0, 1), handlelength=1.5, **layout
        )


def _label_effect_axis(axis: PlotAxis, result: ModelEffects, limits: tuple[float, float]) -> None:
    """Name the scale. Under a log or logit link, put the ticks at round ratios."""
    label = "Effect"
    if result.ratio_name and np.abs(limits).max() < 100:
        label = "Odds ratio" if result.is_classifier else "Ratio"
        if (span := limits[1] - limits[0]) < np.log(8):
            ratios = np.asarray(
                ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*np.exp(limits))
            )
            ratios = ratios[ratios > 0]
        else:
            base = 2.0 if span < np.log(64) else 10.0 ** ceil(span / np.log(1e6))
            ratios = base ** np.arange(limits[0] // np.log(base), limits[1] // np.log(base) + 1)
            if span >= np.log(64) and span < np.log(1000):
                ratios = np.sort(np.append(ratios, 3 * ratios))
        ratios = ratios[(np.log(ratios) >= limits[0]) & (np.log(ratios) <= limits[1])]
        axis.set_ticks(np.log(ratios), [f"×{ratio:,.6g}" for ratio in ratios])
    else:
        _format_number_ticks(axis, np.abs(limits).max())
    if result.is_classifier and len(result.outputs) == 1:
        label += f" for {style.format_label(result.outputs[0], 20)}"
    axis.set_label_text(label, parse_math=False, fontsize=9, color="0.3")


def _format_number_ticks(axis: PlotAxis, magnitude: float) -> None:
    """Write out numbers of this `magnitude`, unless it is so extreme that a factor is needed."""
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    if 1e-3 <= magnitude < 1e7:
        separator = "," if magnitude >= 10_000 else ""
        axis.set_major_formatter(lambda value, _: f"{value:{separator}.9g}".replace("-", "−"))
    axis.get_offset_text().set_fontsize(8)


def _compute_positions(plot_axis: PlotAxis, axis: Axis, values: Floats) -> Floats:
    """Set the ticks of a numeric variable, and return the coordinates of its `values`."""
    from lineal.effects.records import convert_years_to_dates

    if not axis.is_date:
        _format_number_ticks(plot_axis, np.abs(values).max())
        if np.all(axis.values % 1 == 0):
            plot_axis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        return values
    plot_axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))  # type: ignore[no-untyped-call]
    plot_axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return np.asarray(dates.date2num(convert_years_to_dates(values)))  # type: ignore[no-untyped-call]


def _draw_curve(
    ax: Axes, result: ModelEffects, term: TermEffect, outputs: list[int]
) -> style.LegendEntries:
    (axis,) = term.axes
    count, (start, stop) = len(axis.values), axis.find_central_range()
    values = np.unique(axis.values.clip(start, stop))
    x = _compute_positions(ax.xaxis, axis, values)
    missing_x = x[-1] + 0.14 * np.ptp(x)
    entries: style.LegendEntries = []
    extents = [np.zeros(1)]
    for i, k in enumerate(outputs):
        arrays = term.effect[k], term.half_width[k]
        y, width = (np.interp(values, axis.values, array[:count]) for array in arrays)
        color = (properties := style.get_line_style(i))["color"]
        ax.fill_between(x, y - width, y + width, color=color, alpha=0.2, linewidth=0)
        (line,) = ax.plot(x, y, linewidth=1.8, **properties)
        entries.append((line, style.format_label(result.outputs[k], 20)))
        # A band that flares in a thin tail must not flatten the curve.
        width = np.minimum(np.nan_to_num(width), max(np.ptp(y), np.median(np.nan_to_num(width))))
        extents += [y - width, y + width, arrays[0][count:]]
        if axis.levels:
            ax.errorbar(
                missing_x, arrays[0][-1], arrays[1][-1], markersize=5, **style.get_marker_style(i)
            )
    low, high = np.concatenate(extents).min(), np.concatenate(extents).max()
    span = high - low or 1.0
    limits = low - (0.06 if axis.sample is None else 0.24) * span, high + 0.06 * span
    ax.axhline(0, **style.REFERENCE_LINE)
    _label_effect_axis(ax.yaxis, result, limits)
    if axis.sample is not None:
        _draw_density(ax, axis, start, stop)
    if axis.levels:
        ax.set_xlim(x[0], x[-1])
        ticks = [tick for tick in ax.get_xticks() if x[0] <= tick <= x[-1] - 0.04 * np.ptp(x)]
        formatter = ax.xaxis.get_major_formatter()
        labels = formatter.format_ticks(ticks)
        if offset := formatter.get_offset():  # a year or a factor, which fixed labels would lose
            ax.set_xlabel(offset, loc="right", fontsize=8)
        ax.set_xticks([*ticks, missing_x], [*labels, "missing"])
    margin = 0.02 * np.ptp(x)
    ax.set(
        xlim=(x[0] - margin, missing_x + 4 * margin if axis.levels else x[-1] + margin), ylim=limits
    )
    ax.grid(axis="y", color="0.93")
    return entries


def _draw_density(ax: Axes, axis: Axis, start: float, stop: float) -> None:
    assert axis.sample is not None
    edges = np.linspace(start, stop, 21)
    if np.all(axis.sample % 1 == 0):  # each bin must hold as many integers
        step = ceil((stop - start) / 24)
        edges = np.append(np.arange(np.ceil(start) - 0.5, stop + 1 - step, step), stop // 1 + 0.5)
        edges = np.unique(edges)
    density = np.histogram(axis.sample, edges, density=True)[0]
    ax.stairs(
        _DENSITY_HEIGHT * density / density.max(),
        _compute_positions(ax.xaxis, axis, edges) if axis.is_date else edges,
        fill=True,
        color="0.85",
        linewidth=0,
        transform=ax.get_xaxis_transform(),
    )


def _select_bars(term: TermEffect) -> Indices:
    """Return the levels or words that matter most, in the order to draw them."""
    (axis,), effect = term.axes, term.effect[term.main_output]
    if axis.is_ordered and len(axis) <= _MAX_ORDERED_BARS:
        return np.arange(len(axis))
    priority = np.abs(effect) * (1 if term.kind == "words" else np.sqrt(term.share))
    points = np.argsort(-priority, kind="stable")[:_MAX_BARS]
    return (
        np.sort(points) if axis.is_ordered else points[np.argsort(-effect[points], kind="stable")]
    )


def _draw_bars(
    ax: Axes, result: ModelEffects, term: TermEffect, outputs: list[int]
) -> style.LegendEntries:
    points, (axis,) = _select_bars(term), term.axes
    ax.use_sticky_edges = False
    positions, height = np.arange(len(points)), 0.7 / len(outputs)
    entries: style.LegendEntries = []
    for i, k in enumerate(outputs):
        y = positions + (i - (len(outputs) - 1) / 2) * height
        effect, width = term.effect[k, points], term.half_width[k, points]
        bars = ax.barh(y, effect, height, color=style.COLORS[i], alpha=0.75, linewidth=0)
        ax.hlines(y, effect - width, effect + width, color="0.15", linewidth=1)
        entries.append((bars[0], style.format_label(result.outputs[k], 20)))
    ax.axvline(0, color="0.45", linewidth=0.8)
    zeros = np.flatnonzero(~term.effect[:, points].any(axis=0))  # such as a reference level
    ax.plot(0 * zeros, zeros, "o", color=style.COLORS[0], markerfacecolor="white", markersize=5)
    font_size = 9 if len(points) <= 10 else 8 if len(points) <= _MAX_BARS else 6
    labels = [style.format_label(axis.labels[point], 22) for point in points]
    style.set_tick_labels(ax.yaxis, labels, fontsize=font_size)
    padding = 0.5 + max(0, 4 - len(points)) / 2  # so that two bars are no thicker than four
    ax.set_ylim(len(points) - 1 + padding, -padding)
    if not term.effect.any():
        ax.set_xlim(-1, 1)
    _label_effect_axis(ax.xaxis, result, ax.get_xlim())
    if len(points) < len(axis) and term.kind == "levels":
        ax.xaxis.label.set_text(f"{ax.get_xlabel()} ({len(points)} of {len(axis):,} levels)")
    for position, share in enumerate(term.share[points]):
        if np.isfinite(share):
            text = f"{share:.0%}" if share >= 0.005 or not share else "<1%"
            ax.text(
                1.02,
                position,
                text,
                transform=ax.get_yaxis_transform(),
                va="center",
                color="0.45",
                fontsize=min(8, font_size),
            )
    if ax.texts:
        ax.text(1.02, 1.0, "rows", transform=ax.transAxes, va="bottom", color="0.45", fontsize=8)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="0.93")
    return entries


def _draw_pair(ax: Axes, result: ModelEffects, term: TermEffect) -> None:
    grid = term.effect[term.main_output].reshape([len(axis) for axis in term.axes])
    axes = term.axes
    if not len(axes[0].values) and (len(axes[1].values) or len(axes[0]) > len(axes[1])):
        grid, axes = grid.T, axes[::-1]  # the labels of levels fit better on the y axis
    x_weights, x_limits = _resample_axis(ax.xaxis, axes[0])
    y_weights, y_limits = _resample_axis(ax.yaxis, axes[1])
    pixels = y_weights @ grid.T @ x_weights.T
    limit = float(np.abs(pixels).max()) or 1.0
    image = ax.imshow(
        pixels,
        "RdBu_r",
        CenteredNorm(0, limit),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(*x_limits, *y_limits),
    )
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=8, length=2, color="0.6")
    _label_effect_axis(bar.ax.yaxis, result, (-limit, limit))


def _resample_axis(plot_axis: PlotAxis, axis: Axis) -> tuple[Floats, tuple[float, float]]:
    """Label one side of a heat map. Return the weights of its points by pixel, and its limits."""
    plot_axis.set_label_text(
        style.format_label(axis.name), parse_math=False, fontsize=9, color="0.3"
    )
    if len(axis.values) <= 2:
        step = ceil(len(axis) / _MAX_ORDERED_BARS)
        labels = [style.format_label(label, 16) for label in axis.labels[::step]]
        is_crowded = plot_axis.axis_name == "x" and sum(map(len, labels)) > 28  # type: ignore[attr-defined]
        properties: style.Properties = {
            "fontsize": 8 if len(labels) <= _MAX_BARS else 6,
            "rotation": 90 * is_crowded,
        }
        plot_axis.set_ticks(range(0, len(axis), step), labels, parse_math=False, **properties)
        return np.eye(len(axis)), (-0.5, len(axis) - 0.5)
    if np.all(np.diff(axis.values) == 1):  # consecutive integers get a cell each
        low, high = _compute_positions(plot_axis, axis, axis.values[[0, -1]] + [-0.5, 0.5])
        return np.eye(len(axis)), (low, high)
    values = np.linspace(*axis.find_central_range(), _HEAT_MAP_PIXELS)
    columns = np.eye(len(axis), len(axis.values))
    weights = np.column_stack([np.interp(values, axis.values, column) for column in columns])
    low, high = _compute_positions(plot_axis, axis, values[[0, -1]])
    return weights, (low, high)
