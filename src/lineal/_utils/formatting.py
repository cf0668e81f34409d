"""Numbers, tables and users' text, formatted for a terminal or a page."""

import math
import re
from collections.abc import Container, Sequence
from datetime import datetime
from typing import Protocol, cast

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class _Estimate(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...


def escape_control_characters(text: object) -> str:
    """Return the text on one line, with every character that a terminal would obey escaped."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_table(rows: Sequence[Sequence[object]], right_aligned: Container[int] = ()) -> str:
    """Escape the cells and align them in columns: left, but for the indices `right_aligned`."""
    from rich.cells import cell_len

    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        texts = [escape_control_characters(cell) for cell in cells]
        width = max(map(cell_len, texts))
        justify = str.rjust if index in right_aligned else str.ljust
        columns.append([justify(text, width + len(text) - cell_len(text)) for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def quote_label(label: object) -> str:
    return f"'{label}'"


def format_number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else f"{value}inity"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def format_values(values: Sequence[float] | Sequence[datetime]) -> list[str]:
    """Format distinct numbers or times with as few digits as keep them distinct."""
    if values and isinstance(values[0], datetime):
        patterns = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"]
        candidates = ([format(value, pattern) for value in values] for pattern in patterns)
    else:
        candidates = (
            [
                f"{value:{',' if abs(value) >= 1e4 else ''}.0f}"
                if 10**digits <= abs(value) + 0.5 < 1e15
                else f"{value:.{digits}g}"
                for value in cast("Sequence[float]", values)
            ]
            for digits in range(3, 18)
        )
    for texts in candidates:
        if len(set(texts)) == len(texts):
            break
    return texts


def format_percent(fraction: float) -> str:
    """Use one decimal, or as many as distinguish `fraction` from 0 and from 1."""
    if math.isnan(fraction):
        return "undefined"
    margin = min(abs(fraction), abs(1 - fraction))
    decimals = min(6, max(1, -math.floor(math.log10(margin)) - 1)) if margin > 1e-12 else 0
    return f"{fraction:.{decimals}%}"


def format_count(value: float) -> str:
    """Format a number of rows, or a sum of their weights."""
    return f"{value:,.0f}" if value == round(value) else format_number(value)


def format_plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_interval(estimate: _Estimate, as_percent: bool = False) -> str:
    if math.isnan(estimate.lower):
        return "no interval"
    format_value = format_percent if as_percent else format_number
    return f"{format_value(estimate.lower)} to {format_value(estimate.upper)}"


def format_estimate(estimate: _Estimate, as_percent: bool = False) -> str:
    """Format the value, followed by its interval in parentheses."""
    text = (format_percent if as_percent else format_number)(estimate.value)
    if not math.isfinite(estimate.value):
        return text
    return f"{text} ({format_interval(estimate, as_percent)})"


def join_with_and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
