"""Matplotlib figures as inline SVG that follows the page's light or dark theme."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markupsafe import Markup

from ctfs_harness.schema.text import printable
from ctfs_reports.downloads import Download, svg_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999")
# Whatever is drawn in this colour takes the colour of the page's text.
INK = "#010203"

_COLUMNS = 3
_LABEL_LENGTH = 32


@dataclass(frozen=True)
class Chart:
    svg: Markup
    caption: str
    file: Download


@contextmanager
def figure(width: float, height: float) -> Iterator["Figure"]:
    """A figure of this many inches in the reports' style. Call `finish` inside the block."""
    # The import is slow, so only a page with a figure pays for it. The first one ever would also
    # announce that it is building a font cache.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rc("font", size=10)
        matplotlib.rc("text", color=INK, parse_math=False)
        matplotlib.rc("axes", edgecolor=INK, labelcolor=INK, axisbelow=True)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("xtick", color=INK)
        matplotlib.rc("ytick", color=INK)
        matplotlib.rc("grid", color=INK, alpha=0.15)
        matplotlib.rc("legend", frameon=False)
        matplotlib.rc("figure.constrained_layout", h_pad=0.08)
        matplotlib.rc("svg", fonttype="none", hashsalt="ctfs-harness")
        yield Figure(figsize=(width, height), layout="constrained")


def panels(drawn: "Figure", count: int, *, sharey: bool = False) -> list["Axes"]:
    """In rows of three."""
    columns = min(count, _COLUMNS)
    grid = list(drawn.subplots(-(-count // columns), columns, sharey=sharey, squeeze=False).flat)
    for axes in grid[count:]:
        axes.set_visible(False)
    return grid[:count]


def label(name: str) -> str:
    """A user's name, short enough to leave room for the data."""
    name = " ".join(printable(name).split())
    return name if len(name) <= _LABEL_LENGTH else f"{name[: _LABEL_LENGTH - 1]}…"


def finish(drawn: "Figure", name: str, title: str, caption: str) -> Chart:
    """Matplotlib escapes the text in the picture. The file to download is in black ink."""
    drawn.suptitle(printable(title), x=0.005, ha="left")
    buffer = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with warnings.catch_warnings():
        # The browser draws the text, so a glyph that Matplotlib's font lacks is no loss.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn.savefig(buffer, format="svg", transparent=True, metadata=blank)
    svg = buffer.getvalue()
    svg = svg[svg.index("<svg") :]
    described = Markup('<svg role="img" aria-label="{}"').format(printable(title))
    inline = described + Markup(svg.removeprefix("<svg").replace(INK, "currentColor"))
    return Chart(inline, caption, svg_file(f"{name}.svg", svg.replace(INK, "#000000")))
