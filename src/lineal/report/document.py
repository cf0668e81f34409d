"""What every report can do: print, show in a notebook, convert to JSON, and be saved."""

import json
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple, cast

from lineal._utils.atomic_write import write_atomically
from lineal._utils.formatting import escape_control_characters, format_table
from lineal._utils.json import to_strict_json
from lineal._utils.types import FilePath

LINE_WIDTH = 96


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    notes: Sequence[str] = ()  # a line that explains each row


class Chart(NamedTuple):
    caption: str
    draw: Callable[..., object]  # takes ax=
    name: str = ""  # for a chart on which the threshold slider marks a point
    height: float = 3.7  # inches


class Document(ABC):
    """Base class of `Report` and `Comparison`."""

    alarms: Sequence[str] = ()  # the first findings, which are shown before the verdict

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of the page."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The result in plain words."""

    @property
    @abstractmethod
    def findings(self) -> list[str]:
        """Warnings and diagnostics, the most serious first."""

    @abstractmethod
    def _describe_method(self) -> list[str]:
        """Return sentences on the evaluated rows, the intervals and the baseline."""

    @abstractmethod
    def _build_tables(self) -> Iterator[Table]: ...

    @abstractmethod
    def _build_charts(self) -> Iterator[Chart]: ...

    @abstractmethod
    def _collect_results(self) -> dict[str, object]: ...

    def _build_effects_table(self, max_rows: int) -> Table | None:
        return None

    def _build_decile_tables(self) -> Iterator[Table]:
        return iter(())

    def _build_page_extras(self) -> dict[str, object]:
        return {}

    def to_dict(self) -> dict[str, Any]:
        """Return the whole report as strict JSON.

        Returns
        -------
        dict
            A value that is undefined or infinite is None.
        """
        results = {"verdict": self.verdict, **self._collect_results(), "findings": self.findings}
        return cast("dict[str, Any]", to_strict_json(results))

    def to_html(self) -> str:
        """Render the report, with plots, as one page that needs no other file and no network.

        Returns
        -------
        str
            The HTML document.
        """
        from lineal.report.page import render_page  # imports Matplotlib

        return render_page(
            title=self.title,
            warnings=self.alarms,
            verdict=self.verdict,
            method=self._describe_method(),
            tables=list(self._build_tables()),
            charts=list(self._build_charts()),
            effects=self._build_effects_table(12),
            findings=self.findings[len(self.alarms) :],
            **self._build_page_extras(),
        )

    def save(self, path: FilePath) -> None:
        """Write the report to a file.

        Parameters
        ----------
        path : str or path-like
            A ``.json`` file gets `to_dict`, a ``.txt`` file the printed text, and any other
            `to_html`.
        """
        renderers = {".json": lambda: json.dumps(self.to_dict(), indent=2), ".txt": self.__str__}
        with write_atomically(path) as temporary_path:
            content = renderers.get(Path(path).suffix.lower(), self.to_html)()
            temporary_path.write_text(content + "\n", encoding="utf-8")

    def _repr_html_(self) -> str:
        # An iframe isolates the page's styles and script from the notebook's.
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{escape(self.to_html())}" '
            'style="width: 100%; height: 46rem; border: 0"></iframe>'
        )

    def __str__(self) -> str:
        blocks = [_wrap_text(f"Warning: {warning}") for warning in self.alarms]
        blocks += [_wrap_text(self.verdict), _wrap_text(" ".join(self._describe_method()))]
        if findings := self.findings[len(self.alarms) :]:
            blocks.append("\n".join(["Findings", *(_wrap_text(text, "- ") for text in findings)]))
        tables = [self._build_effects_table(8), *self._build_tables(), *self._build_decile_tables()]
        blocks += [_render_table(table) for table in tables if table]
        return "\n\n".join(blocks)

    __repr__ = __str__


def _wrap_text(text: str, bullet: str = "") -> str:
    """Break lines between sentences where possible, so that a phrase stays on one line."""
    lines: list[str] = []
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    for sentence in escape_control_characters(text).replace(". ", ".\n").split("\n"):
        if lines and len(lines[-1]) + len(sentence) < LINE_WIDTH:
            lines[-1] += f" {sentence}"
        else:
            lines += wrapper.wrap(sentence)
    return bullet + f"\n{' ' * len(bullet)}".join(lines)


def _render_table(table: Table) -> str:
    header, *lines = format_table([table.header, *table.rows]).split("\n")
    if table.notes:
        lines = [f"{line}\n    {note}" for line, note in zip(lines, table.notes, strict=True)]
    body = textwrap.indent("\n".join([header, *lines]), "  ")
    caption = [_wrap_text(table.caption, "  ")] if table.caption else []
    return "\n".join([escape_control_characters(table.title), body, *caption])
