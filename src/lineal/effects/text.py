"""Effects in words and in text tables."""

import textwrap

import numpy as np

from lineal._utils.formatting import (
    escape_control_characters,
    format_number,
    format_percent,
    format_table,
    quote_label,
)
from lineal._utils.types import Floats, Indices
from lineal.effects.records import HIGHER_CLASS, ModelEffects, TermEffect

_MAX_CURVE_ROWS, _MAX_LEVEL_ROWS, _MAX_PAIR_ROWS = 7, 12, 4
_MIN_EXTREME_SHARE = 0.002  # of the rows, for a cell of a pair to be quoted as an extreme
_MAX_LABEL_LENGTH = 32


def describe_scale(effects: ModelEffects) -> str:
    """Return a sentence on what an effect changes."""
    if not effects.is_classifier:
        if effects.ratio_name == "odds ratio":
            return "An effect multiplies the odds of a success."
        change = "multiplies" if effects.ratio_name else "is added to"
        return f"An effect {change} the prediction."
    if len(effects.outputs) > 1:
        return "An effect is added to the score of its class."
    if effects.outputs == [HIGHER_CLASS]:
        return f"An effect multiplies the odds of {HIGHER_CLASS}."
    change = "multiplies the odds" if effects.ratio_name else "is added to the score"
    return f"An effect {change} of {quote_label(effects.outputs[0])}."


def _format_effect(effect: float, as_ratio: bool) -> str:
    if not as_ratio:
        return f"{'+' if effect > 0 else ''}{format_number(effect, 3)}"
    with np.errstate(over="ignore"):
        return f"×{format_number(np.exp(effect), 3)}"


def _label_point(term: TermEffect, point: int) -> str:
    labels = (
        axis.labels[i] for axis, i in zip(term.axes, term.point_indices[:, point], strict=True)
    )
    texts = [x if len(x) <= _MAX_LABEL_LENGTH else f"{x[:_MAX_LABEL_LENGTH]}…" for x in labels]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def _find_typical_points(term: TermEffect) -> Indices:
    """Return the points outside of far tails and, for a pair, of nearly empty cells."""
    is_central = [a.is_central[i] for a, i in zip(term.axes, term.point_indices, strict=True)]
    is_typical = np.all(is_central, axis=0)
    if term.kind == "pair":
        is_typical &= ~(term.share < min(_MIN_EXTREME_SHARE, 1 / len(term.share)))
    return np.flatnonzero(is_typical) if is_typical.sum() > 1 else np.arange(len(is_typical))


def describe_term(term: TermEffect, as_ratio: bool) -> str:
    """Summarize the effect on the term's main output in a few words."""
    effect, axis = term.effect[term.main_output], term.axes[0]
    if not effect.any():
        return "none"
    if term.kind == "line":
        return _describe_line(term, effect, as_ratio)
    if term.has_reference and len(effect) == 2:
        point = int(np.abs(effect).argmax())
        contrast = f"{_label_point(term, point)} against {_label_point(term, 1 - point)}"
        return f"{_format_effect(effect[point], as_ratio)} for {contrast}"
    points = _find_typical_points(term)
    if term.kind == "curve":
        points = points[points < len(axis.values)]
    extremes = [points[effect[points].argmin()], points[effect[points].argmax()]]
    preposition = "at" if term.kind in ("curve", "pair") else "for"
    start, stop = (
        f"{_format_effect(effect[point], as_ratio)} {preposition} {_label_point(term, point)}"
        for point in (sorted(extremes) if term.kind == "curve" else extremes)
    )
    return f"from {start} to {stop}"


def _describe_line(term: TermEffect, effect: Floats, as_ratio: bool) -> str:
    """Give the slope per power of ten of the unit that is nearest below the variable's scale."""
    axis = term.axes[0]
    slope = (effect[len(axis.values) - 1] - effect[0]) / np.ptp(axis.values)
    scale = np.ptp(axis.find_central_range()) / 3
    step, unit = 10 ** np.floor(np.log10(scale)), ""
    if axis.is_date:
        step, unit = (1, "year") if scale > 0.2 else (1 / 365.25, "day")
    elif step < 1 and np.all(axis.values % 1 == 0):
        step = 1
    text = f"{_format_effect(slope * step, as_ratio)} per {unit or f'{step:,.12g}'}"
    if axis.levels:
        text += f"; {_format_effect(effect[-1], as_ratio)} if missing"
    return text


def tabulate_terms(effects: ModelEffects) -> list[list[str]]:
    """Return a header, and a row for each term."""
    has_outputs, as_ratio = len(effects.outputs) > 1, bool(effects.ratio_name)
    rows = [["", *["for"] * has_outputs, "importance", "effect"]]
    for term in effects.terms:
        output = [effects.outputs[term.main_output]] * has_outputs
        importance = format_number(term.importance.max(), 3)
        rows.append([term.name, *output, importance, describe_term(term, as_ratio)])
    return rows


def _select_points(term: TermEffect) -> Indices:
    """Return the few points that a text table shows."""
    axis, effect = term.axes[0], term.effect[term.main_output]
    if term.kind in ("line", "curve"):
        count = min(len(axis.values), 3 if term.kind == "line" else _MAX_CURVE_ROWS)
        evenly_spaced = np.linspace(0, len(axis.values) - 1, count).round().astype(np.intp)
        return np.append(evenly_spaced, np.arange(len(axis.values), len(axis)))
    if term.kind == "levels":
        if axis.is_ordered and len(axis) <= 2 * _MAX_LEVEL_ROWS + 1:
            return np.arange(len(axis))
        return np.sort(np.argsort(-term.share, kind="stable")[:_MAX_LEVEL_ROWS])
    points = _find_typical_points(term)
    points = points[np.argsort(-effect[points], kind="stable")]
    half = (_MAX_PAIR_ROWS if term.kind == "pair" else _MAX_LEVEL_ROWS) // 2
    return np.delete(points, slice(half, max(half, len(points) - half)))


def _tabulate_points(term: TermEffect, effects: ModelEffects) -> list[list[str]]:
    points, k, as_ratio = _select_points(term), term.main_output, bool(effects.ratio_name)
    effect, half_width = term.effect[k, points], term.half_width[k, points]
    columns = {"": [_label_point(term, point) for point in points]}
    columns["effect"] = [_format_effect(value, as_ratio) for value in effect]
    if np.isfinite(half_width).any():
        columns[f"{100 * effects.level:g}% band"] = [
            " to ".join(_format_effect(end, as_ratio) for end in (value - width, value + width))
            if width > 0
            else ""
            for value, width in zip(effect, half_width, strict=True)
        ]
    if term.kind in ("levels", "words") and np.isfinite(term.share).all():
        columns["rows"] = [format_percent(share) for share in term.share[points]]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def format_effects(effects: ModelEffects) -> str:
    """Return a small table for each term, under a line that summarizes it."""
    blocks = [f"Effects, the most important first. {describe_scale(effects)}"]
    blocks[0] = escape_control_characters(blocks[0])
    for term in effects.terms:
        output = f", for {effects.outputs[term.main_output]}" if len(effects.outputs) > 1 else ""
        title = f"{term.name}{output}: {describe_term(term, bool(effects.ratio_name))}"
        rows = _tabulate_points(term, effects)
        if term.kind != "line" and len(rows) <= len(term.share):
            title += f" ({len(rows) - 1} of {len(term.share):,} points)"
        table = textwrap.indent(format_table(rows, right_aligned=(1, 2, 3)), "  ")
        blocks.append(f"{escape_control_characters(title)}\n{table}")
    notes = ["Effects are relative to the average training row, or to a level of no effect."]
    if effects.term_count > len(effects.terms):
        notes.append(f"These are the first {len(effects.terms)} of {effects.term_count:,} terms.")
    notes = [textwrap.fill(escape_control_characters(x), 96) for x in [*notes, *effects.notes]]
    return "\n\n".join([*blocks, "\n".join(notes)])
