"""The charts of a crash campaign's page.

They are drawn with Pygal. Matplotlib, which draws the benchmarks, would take several times as long
as a short campaign's whole search.
"""

from collections.abc import Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

from ctfs_harness.crash.protocol import PhaseCounts
from ctfs_harness.reports.plotting import PALETTE
from ctfs_harness.text import printable

_BLUE, _ORANGE, _GREEN, *_, _GREY = PALETTE


def coverage_charts(rows: Sequence[PhaseCounts]) -> dict[str, Markup]:
    """<svg> elements by title."""
    points = [
        ("exhaustive", _BLUE, [row.exhaustive_points for row in rows]),
        ("bounded", _ORANGE, [row.bounded_points for row in rows]),
        ("quiet", _GREY, [row.quiet_points for row in rows]),
    ]
    states = [
        ("checked", _GREEN, [row.states_checked for row in rows]),
        ("cached", _GREY, [row.states_cached for row in rows]),
    ]
    labels = [printable(f"{row.phase}, depth {row.depth}") for row in rows]
    return {"Crash points": _bars(labels, points), "States": _bars(labels, states)}


def _bars(labels: list[str], series: list[tuple[str, str, list[int]]]) -> Markup:
    ink = "currentColor"
    chart = pygal.HorizontalStackedBar(
        style=Style(
            colors=[colour for _, colour, _ in series],
            background="transparent",
            plot_background="transparent",
            foreground=ink,
            foreground_strong=ink,
            foreground_subtle=ink,
            guide_stroke_color="#8884",
            major_guide_stroke_color="#8884",
            opacity="1",
            font_family="inherit",
            label_font_size=12,
            major_label_font_size=12,
            legend_font_size=12,
        ),
        width=470,
        height=70 + 22 * len(labels),
        margin=4,
        margin_right=30,
        min_scale=2,
        max_scale=4,
        order_min=0,
        legend_at_bottom=True,
        legend_at_bottom_columns=len(series),
        truncate_label=-1,
        value_formatter="{:,.0f}".format,
        js=[],
        disable_xml_declaration=True,
    )
    # Pygal draws its first bar at the bottom.
    chart.x_labels = labels[::-1]
    for name, _, values in series:
        chart.add(name, values[::-1])
    chart.add_xml_filter(_drop_interaction)
    return Markup(chart.render(is_unicode=True))


def _drop_interaction(svg: Any) -> Any:
    """Takes out what only Pygal's script would use."""
    for parent in list(svg.iter()):
        for child in list(parent):
            if child.tag in ("script", "desc", "title") or not isinstance(child.tag, str):
                parent.remove(child)
    return svg
