"""A benchmark result as a page and for the terminal."""

import textwrap
from dataclasses import asdict

from ctfs_harness.schema.bench import BenchResult, Ratio
from ctfs_harness.schema.text import printable
from ctfs_reports import bench_chart, bench_view, paper
from ctfs_reports.bench_answer import Contest, answer
from ctfs_reports.bench_view import NO_DIFFERENCE, Group, Section, View, read, spread, value
from ctfs_reports.downloads import Download, csv_file
from ctfs_reports.page import render_page
from ctfs_reports.summary import table
from ctfs_reports.units import format_interval, format_ratio

_WIDTH = 80


def render_html(result: BenchResult) -> str:
    result = result.with_estimates()
    tables, result = _tables(result), result.with_labels()
    view = read(result)
    return render_page(
        "bench.html",
        result,
        view=view,
        answer=answer(result),
        charts=[bench_chart.draw(result, section) for section in view.sections],
        tables=tables,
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


def render_text(result: BenchResult, tables: bool = False) -> str:
    """The answer. Every figure follows it with `tables`, or if there is no ratio to answer with."""
    result = result.with_labels()
    view, lead = read(result), answer(result)
    lines = [f"{view.heading}: {view.method}"]
    for contest in lead.contests:
        lines += ["", *_contest(contest)]
    if lead.contests and not tables:
        notes = [f"{lead.key} --tables prints every figure.".strip(), view.emulation, view.busy]
        notes.append(_least_served(result))
    else:
        lines += _all_figures(view)
        notes = [lead.key, *_table_key(result), *view.notes, view.busy]
    if view.suites:
        notes += [view.handicap, _ports(result)]
        lines.append("")
        lines += [text for note in filter(None, notes) for text in _wrapped(note)]
    lines += [f"FAIL {one.workload}/{one.target}: {one.message}" for one in view.failed]
    lines += [f"SKIPPED {one.name}: {one.reason}" for one in result.skipped]
    if result.stopped:
        lines.append(f"INCOMPLETE: {result.stopped}")
    return printable("\n".join(lines))


def _least_served(result: BenchResult) -> str:
    """Of each target that passed any call on."""
    least: dict[str, str] = {}
    for row in sorted(result.rows, key=lambda row: row.served or 1):
        if (row.served or 1) < 1:
            least.setdefault(row.target, f"{bench_view.served(row)} or more by {row.target}")
    return f"{bench_view.SERVED}: {', '.join(least.values())}." if least else ""


def _ports(result: BenchResult) -> str:
    if not any(each.port for each in result.targets):
        return ""
    return "A port is not as its authors ran it; the report says how it differs."


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _contest(contest: Contest) -> list[str]:
    rows = [
        [f"  {line.what}", line.finding, line.paper and f"paper: ctFS {line.paper}"]
        for line in contest.lines
    ]
    lines = [f"{contest.title}:"]
    for line, text in zip(contest.lines, table(rows, left=3).split("\n"), strict=False):
        lines += [text, *_wrapped(line.but and f"but {line.but}", "    ")]
    return lines


def _all_figures(view: View) -> list[str]:
    lines = []
    for suite in view.suites:
        lines += ["", f"== {suite} =="] if len(view.suites) > 1 else []
        for section in view.sections + view.measures:
            if section.suite == suite:
                lines += ["", _figures(section), *_ratios(section), *_served(section)]
    return lines


def _table_key(result: BenchResult) -> list[str]:
    unclear = f" A ratio with ~ shows {NO_DIFFERENCE}." if result.ratios else ""
    return [f"Figures are medians, ± half the range.{unclear}"] * (result.settings.repeat > 1)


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
    if one.low is None:
        return f"{format_ratio(one.ratio)}x"
    return f"{'' if one.clear else '~'}{format_ratio(one.ratio)}x ({format_interval(one.estimate)})"


def _served(section: Section) -> list[str]:
    rows = [[bench_view.SERVED, *section.preloaded]]
    for group in section.groups:
        shares = (bench_view.served(group.rows.get(name)) for name in section.preloaded)
        rows.append([group.name, *(share or "-" for share in shares)])
    return ["", table(rows, left=1)] if section.preloaded else []


def _ratios(section: Section) -> list[str]:
    rows = [[section.ratio_title, *section.comparisons]]
    for group in section.groups:
        found = (group.ratios.get(name) for name in section.comparisons)
        rows.append([group.name, *(_ratio(one) if one else "-" for one in found)])
    return ["", table(rows, left=1)] if section.comparisons else []
