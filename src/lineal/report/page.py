"""One self-contained HTML page."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lineal._utils.formatting import escape_control_characters

_CHART_WIDTH = 4.6  # inches, of 72 points
# Text stays text, so the browser's fonts show any script, and it can be searched and copied.
_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "lineal",
    "font.size": 10,
    "text.usetex": False,
}


def render_page(**context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lineal.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: v if isinstance(v, Markup) else escape_control_characters(v),
    )
    return environment.get_template("page.html").render(context, render_svg=_render_svg)


def _render_svg(draw: Callable[..., object], name: str, height: float) -> Markup:
    buffer = io.StringIO()
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_CHART_WIDTH, height), layout="constrained")
        ax = figure.subplots()
        draw(ax=ax)
        if name:  # slider.js locates the unit square by this element
            ax.add_patch(Rectangle((0, 0), 1, 1, fill=False, lw=0, gid=f"{name}-square"))
        empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=130, metadata=empty_metadata)
    # Inside HTML, an SVG needs no prologue or namespaces, and takes its size from the styles.
    body = buffer.getvalue().split("<svg", 1)[1].split(">", 1)[1]
    return Markup(f'<svg role="img" viewBox="0 0 {72 * _CHART_WIDTH:g} {72 * height:g}">{body}')
