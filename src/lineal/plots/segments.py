"""A report's plots of gains, and of actual against expected values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from lineal._utils.types import Floats
from lineal.evaluation.actual_expected import Decile, Segment
from lineal.plots import style


def draw_gains(fractions: Floats, gains: Floats, unit: str, *, ax: Axes) -> None:
    style.prepare_axes(ax, f"Top-scored part of the {unit}", "Part of the target's total")
    (curve,) = ax.plot(fractions, gains, **style.get_line_style(0))
    (diagonal,) = ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.add_legend(ax, [(curve, "model"), (diagonal, "chance")], "lower right")


def draw_actual_expected(
    xlabel: str,
    labels: list[str],
    segments: Sequence[Decile] | Sequence[Segment],
    *,
    ylabel: str,
    as_percent: bool,
    ax: Axes,
) -> None:
    style.prepare_axes(ax, xlabel, style.format_label(ylabel))
    positions, expected = np.arange(len(labels)), [segment.expected for segment in segments]
    actual = [segment.actual for segment in segments]
    bars = ax.bar(positions, actual, 0.7, color=style.COLORS[0], alpha=0.75, linewidth=0)
    entries: style.LegendEntries = [(bars[0], "actual")]
    if np.isfinite(expected).any():
        marker = style.get_marker_style(1)
        entries.append((ax.plot(expected, linestyle="none", markersize=5, **marker)[0], "expected"))
    labels = [style.format_label(label, 24) for label in labels]
    is_crowded = len(labels) * max(map(len, labels)) > 42
    rotation = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    style.set_tick_labels(ax.xaxis, labels, fontsize=8, **rotation)
    if as_percent:
        ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.6g}%")
    style.add_legend(ax, entries, "lower right", bbox_to_anchor=(1, 0.98), ncols=2, borderaxespad=0)
