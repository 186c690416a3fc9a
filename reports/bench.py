"""A benchmark result as a page and as a terminal table."""

import textwrap
from collections.abc import Sequence
from typing import Any

from ctfs_harness.reports import bench_chart
from ctfs_harness.reports.bench_view import View, read
from ctfs_harness.reports.page import render_page
from ctfs_harness.text import printable

_WIDTH = 80


def render_html(result: dict[str, Any]) -> str:
    view = read(result)
    chart = bench_chart.times(view) if result["rows"] else None
    return render_page("bench.html", result, view=view, chart=chart)


def render_text(result: dict[str, Any]) -> str:
    view = read(result)
    lines = [f"{view.heading}: {view.method}"]
    if result["rows"]:
        lines += ["", *_times(view), "", *_ratios(view), ""]
        if result["settings"]["repeat"] > 1:
            lines.append("Times are medians, ± half the range.")
        notes = filter(None, [*view.notes, view.busy])
        lines += [text for note in notes for text in textwrap.wrap(note, _WIDTH)]
    lines += [
        f"FAIL {one['workload']}/{one['target']}: {one['message']}" for one in result["failed"]
    ]
    lines += [f"SKIPPED {one['target']}: {one['reason']}" for one in result["skipped"]]
    if result["stopped"]:
        lines.append(f"INCOMPLETE: {result['stopped']}")
    return printable("\n".join(lines))


def _times(view: View) -> list[str]:
    table = [[f"Time a call{view.tag}", *view.targets]]
    for group in view.groups:
        cells = [
            f"{entry.time} {entry.spread:>4}".rstrip() if (entry := group.entries.get(name)) else ""
            for name in view.targets
        ]
        marks = ["FAILED" if name in group.failed else "-" for name in view.targets]
        table.append(
            [group.label, *(cell or mark for cell, mark in zip(cells, marks, strict=True))]
        )
    return _aligned(table)


def _ratios(view: View) -> list[str]:
    table = [[f"Ratio of times{view.tag}", *view.comparisons]]
    for group in view.groups:
        found = (group.ratios.get(comparison) for comparison in view.comparisons)
        table.append([group.name, *(ratio.value if ratio else "-" for ratio in found)])
    return _aligned(table) if view.comparisons else []


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    first, *rest = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]).rstrip() for row in table
    ]
