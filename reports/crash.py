"""The page of a crash campaign."""

from ctfs_harness.crash.protocol import Counts
from ctfs_harness.crash.result import CoverageRow, CrashResult, by_phase, exhaustive_share, summed
from ctfs_harness.reports import failure, summary
from ctfs_harness.reports.coverage_chart import coverage_charts
from ctfs_harness.reports.page import render_page

DETAILED_FAILURES = 200


def render_html(result: CrashResult) -> str:
    phases = by_phase(result.coverage)
    cells: dict[tuple[str, str], list[CoverageRow]] = {}
    for row in result.coverage:
        cells.setdefault((row.group, row.mode), []).append(row)
    return render_page(
        "crash.html",
        result,
        phases=phases,
        groups=[(g, Counts(**summed(cells.get((g.group, g.mode), [])))) for g in result.groups],
        charts=coverage_charts(phases) if phases else {},
        detailed=DETAILED_FAILURES,
        share=exhaustive_share,
        words=failure,
        summary=summary,
    )
