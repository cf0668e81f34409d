"""The style that all plots share. No series is distinguished by color alone."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from lineal._utils.formatting import escape_control_characters
from lineal._utils.types import Array, Indices

Properties = dict[str, Any]  # keyword arguments for Matplotlib
LegendEntries = list[tuple[Artist, str]]

# Okabe and Ito's palette, which stays distinct under the common forms of color blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)))
MARKERS = "os^Dv<>PX*"
REFERENCE_LINE: Properties = {"color": "0.45", "linewidth": 1, "linestyle": ":"}
MAX_SCATTER_POINTS = 20_000  # more take longer to draw, and only overlap


def prepare_axes(ax: Axes | None, xlabel: object = "", ylabel: object = "") -> Axes:
    """Style and label `ax`, or new axes if it is None."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(format_label(xlabel, 60), parse_math=False)
    ax.set_ylabel(format_label(ylabel, 60), parse_math=False)
    return ax


def format_label(label: object, max_length: int = 32) -> str:
    """Escape a user's text, and shorten it in the middle to `max_length`."""
    text, half = escape_control_characters(label), max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def get_line_style(index: int) -> Properties:
    return {"color": COLORS[index % len(COLORS)], "linestyle": DASHES[index % len(DASHES)]}


def get_marker_style(index: int) -> Properties:
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def draw_scatter(ax: Axes, x: Array, y: Array, n_points: int, properties: Properties) -> None:
    """Use a size and opacity at which the plot's `n_points` neither vanish nor merge."""
    size = np.interp(np.log10(max(n_points, 1)), [2, 4.3], [20, 4])
    alpha = min(0.8, 2.5 / max(n_points, 1) ** 0.25)
    ax.scatter(x, y, size, alpha=alpha, linewidths=0, rasterized=n_points > 500, **properties)


def draw_binned_mean(ax: Axes, x: Array, y: Array, label: str) -> None:
    """Draw the mean of y in quantile bins of x, if there are 75 rows or more."""
    if (n_bins := min(20, len(x) // 25)) >= 3:
        edges = np.quantile(x, np.arange(1, n_bins) / n_bins)
        codes = np.unique(edges.searchsorted(x), return_inverse=True)[1]
        means = (np.bincount(codes, values) / np.bincount(codes) for values in (x, y))
        (trend,) = ax.plot(*means, color=COLORS[1])
        add_legend(ax, [(trend, label)], "upper left")


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], loc: Any, **layout: Any) -> None:
    """Show labels literally: no dollar sign starts math text, and no underscore hides a label."""
    artists = [artist for artist, _ in entries]
    legend = ax.legend(artists, ["."] * len(entries), loc=loc, fontsize=9, **layout)
    legend.set_in_layout(bool(layout))
    legend.get_frame().set_linewidth(0)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def set_tick_labels(axis: Axis, names: Iterable[object], **properties: Any) -> None:
    labels = [format_label(name) for name in names]
    axis.set_ticks(range(len(labels)), labels, parse_math=False, **properties)


def sample_points(*columns: Array) -> Indices:
    """Return up to MAX_SCATTER_POINTS random rows, and always the extremes of each column."""
    if (n_rows := len(columns[0])) <= MAX_SCATTER_POINTS:
        return np.arange(n_rows)
    extremes = [column.argpartition([50, n_rows - 50])[np.r_[:50, -50:0]] for column in columns]
    drawn = np.random.default_rng(0).choice(n_rows, MAX_SCATTER_POINTS, replace=False)
    return np.unique(np.concatenate([drawn, *extremes]))


def subsample_curve(*coordinates: Array) -> Indices:
    """Return the points of a curve in the unit square that differ on a grid of 600 pixels."""
    pixels = np.floor(np.nan_to_num(np.array(coordinates)) * 600)
    changes = np.flatnonzero(np.diff(pixels).any(axis=0))
    return np.unique(np.r_[0, changes, changes + 1, pixels.shape[1] - 1])
