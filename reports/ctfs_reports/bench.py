"""A benchmark result as a page and as a terminal table."""

import textwrap
from dataclasses import asdict

from ctfs_harness.schema.bench import BenchResult, Ratio
from ctfs_harness.schema.text import printable
from ctfs_reports import bench_chart, bench_view, paper
from ctfs_reports.bench_view import Group, Section, read, spread, value
from ctfs_reports.downloads import Download, csv_file
from ctfs_reports.page import render_page
from ctfs_reports.summary import table
from ctfs_reports.units import format_ratio

_WIDTH = 80


def render_html(result: BenchResult) -> str:
    view = read(result)
    return render_page(
        "bench.html",
        result,
        view=view,
        charts=[bench_chart.draw(result, section) for section in view.sections],
        tables=_tables(result),
        words=bench_view,
        paper=paper,
    )


def _tables(result: BenchResult) -> list[Download]:
    """Each list as it is in result.json, so that a field which the page omits is there too."""
    tables = {"rows": result.rows, "ratios": result.ratios, "measures": result.measures}
    return [
        csv_file(f"{name}.csv", [asdict(row) for row in rows])
        for name, rows in tables.items()
        if rows
    ]


def render_text(result: BenchResult) -> str:
    view = read(result)
    lines = [f"{view.heading}: {view.method}"]
    for suite in view.suites:
        lines += ["", f"== {suite} =="] if len(view.suites) > 1 else []
        for section in view.sections + view.measures:
            if section.suite == suite:
                lines += ["", _figures(section), *_ratios(section)]
    if view.suites:
        lines.append("")
        if result.settings.repeat > 1:
            lines.append("Figures are medians, ± half the range.")
        notes = filter(None, [*view.notes, view.busy])
        lines += [text for note in notes for text in textwrap.wrap(note, _WIDTH)]
    lines += [f"FAIL {one.workload}/{one.target}: {one.message}" for one in view.failed]
    lines += [f"SKIPPED {one.name}: {one.reason}" for one in result.skipped]
    if result.stopped:
        lines.append(f"INCOMPLETE: {result.stopped}")
    return printable("\n".join(lines))


def _figures(section: Section) -> str:
    has_pairs = any(group.pairs for group in section.groups)
    rows = [[section.title, *section.targets, *["pairs"] * has_pairs]]
    for group in section.groups:
        cells = [_cell(group, name) for name in section.targets]
        rows.append([group.label, *cells, *[f"{group.pairs or 0:,}"] * has_pairs])
    return table(rows, left=1)


def _cell(group: Group, target: str) -> str:
    if row := group.rows.get(target):
        return f"{value(row)} {spread(row):>4}".rstrip()
    return "FAILED" if target in group.failed else group.absence(target)


def _ratio(one: Ratio) -> str:
    half = f"±{(one.max - one.min) / 2 / one.ratio:.0%}" if one.max > one.min and one.ratio else ""
    return f"{format_ratio(one.ratio)}x {half:>4}".rstrip()


def _ratios(section: Section) -> list[str]:
    rows = [[section.ratio_title, *section.comparisons]]
    for group in section.groups:
        found = (group.ratios.get(name) for name in section.comparisons)
        rows.append([group.name, *(_ratio(one) if one else "-" for one in found)])
    return ["", table(rows, left=1)] if section.comparisons else []
