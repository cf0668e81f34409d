"""Fixed-width columns that whitespace does not delimit: cells contain spaces, or are blank."""

import re

import numpy as np

from lineal.io.formats.csv import SEPARATORS
from lineal.io.header import HEAD_ROWS

_COLUMN_PADDING = re.compile(r"\S {2,}\S")
_MAX_CHARACTERS = 100_000_000  # once every line is padded to the longest


def convert_to_tsv(data: bytes) -> bytes | None:
    """Return the lines with tabs between their cells, or None if they are not fixed-width."""
    head = data[:100_000].decode(errors="ignore").splitlines()[:HEAD_ROWS]
    padded = [i for i, line in enumerate(head) if _COLUMN_PADDING.search(line)]
    # A title may be padded too, so the table can also start at a later line of names.
    headers = [i for i in padded[1:] if not re.search(r"(^|\s)[-+]?[\d.]", head[i])]
    first = next((i for i in [*padded[:1], *headers[:3]] if _is_table_start(head, i, padded)), None)
    if first is None:
        return None
    lines = re.split(r"\r\n?|\n", data.decode())
    table = slice(first, _find_table_end(lines, first))
    if not (starts := _find_column_starts([line for line in lines[table] if line.strip()])):
        return None
    columns = list(map(slice, [0, *starts], [*starts, None]))
    lines[table] = ["\t".join(line[each].strip() for each in columns) for line in lines[table]]
    return "\n".join(lines).encode()


def _is_table_start(head: list[str], first: int, padded: list[int]) -> bool:
    lines = [line for line in head[first : _find_table_end(head, first)] if line.strip()]
    if len(lines) <= 2 or any(character in lines[0] for character in SEPARATORS + '"'):
        return False
    is_header = not re.search(r"(^|\s)[-+]?[\d.]", lines[0]) and bool(re.search(r"\d", lines[-1]))
    if (len(lines) <= first or first != padded[0]) and not is_header:
        return False
    # Whitespace suffices to split equally many words, but would also split a title above them.
    if len({len(line.split()) for line in lines}) == 1:
        return (
            bool(first)
            and is_header
            and len(_find_column_starts(lines)) == len(lines[0].split()) - 1
        )
    return bool(_find_column_starts(lines))


def _find_table_end(lines: list[str], first: int) -> int:
    """Return the index of a blank line below which no line is padded, or else the line count."""
    end = len(lines)
    for i in range(len(lines) - 1, first, -1):
        if _COLUMN_PADDING.search(lines[i]):
            break
        end = end if lines[i].strip() else i
    return end


def _find_column_starts(lines: list[str]) -> list[int]:
    """Return where each column but the first starts: after an offset that is blank in all lines."""
    if len(lines) * max(map(len, lines)) > _MAX_CHARACTERS:
        return []
    is_visible = np.array(lines).view(np.uint32).reshape(len(lines), -1) > ord(" ")
    edges = np.flatnonzero(np.diff(is_visible.any(axis=0), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    is_filled = np.logical_or.reduceat(is_visible, starts, axis=1)
    has_name, has_values = is_filled[0], is_filled[1:].sum(axis=0) > 0
    is_padded = starts[1:] - ends[:-1] > 1
    if not (is_padded & (is_filled[:, 1:].mean(axis=0) > 0.5)).any():
        return []
    # A single space may instead separate the words of a name, or of a cell.
    is_boundary = is_padded | (has_name[1:] & has_values[1:] & has_values[:-1])
    return list(starts[1:][is_boundary].tolist())
