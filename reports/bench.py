"""A benchmark result as a page and as a terminal table."""

import textwrap
from collections.abc import Sequence
from typing import Any

from ctfs_harness.reports import bench_chart
from ctfs_harness.reports.bench_view import Group, Section, read
from ctfs_harness.reports.page import render_page
from ctfs_harness.text import printable

_WIDTH = 80


def render_html(result: dict[str, Any]) -> str:
    view = read(result)
    charts = [bench_chart.draw(section) for section in view.sections]
    return render_page("bench.html", result, view=view, charts=charts)


def render_text(result: dict[str, Any]) -> str:
    view = read(result)
    lines = [f"{view.heading}: {view.method}"]
    for section in view.sections:
        lines += ["", *_figures(section), *_ratios(section)]
    if view.sections:
        lines.append("")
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


def _figures(section: Section) -> list[str]:
    has_pairs = any(group.pairs for group in section.groups)
    table = [[section.title, *section.targets, *["pairs"] * has_pairs]]
    for group in section.groups:
        cells = [_cell(group, name) for name in section.targets]
        table.append([group.label, *cells, *[f"{group.pairs or 0:,}"] * has_pairs])
    return _aligned(table)


def _cell(group: Group, target: str) -> str:
    if entry := group.entries.get(target):
        return f"{entry.value} {entry.spread:>4}".rstrip()
    return "FAILED" if target in group.failed else "-"


def _ratios(section: Section) -> list[str]:
    table = [[section.ratio_title, *section.comparisons]]
    for group in section.groups:
        found = (group.ratios.get(comparison) for comparison in section.comparisons)
        table.append([group.name, *(ratio.value if ratio else "-" for ratio in found)])
    return ["", *_aligned(table)] if section.comparisons else []


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    first, *rest = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]).rstrip() for row in table
    ]
