"""The page of a crash campaign."""

from collections.abc import Sequence

from markupsafe import Markup

from ctfs_harness.crash.protocol import Counts, PhaseCounts
from ctfs_harness.crash.result import CoverageRow, CrashResult, by_phase, exhaustive_share, summed
from ctfs_harness.reports import failure, plotting, summary
from ctfs_harness.reports.page import render_page
from ctfs_harness.text import printable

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
        chart=_coverage_chart(phases) if phases else None,
        detailed=DETAILED_FAILURES,
        share=exhaustive_share,
        words=failure,
        summary=summary,
    )


def _coverage_chart(rows: Sequence[PhaseCounts]) -> Markup:
    blue, orange, green, *_, grey = plotting.PALETTE
    places = range(len(rows))
    kinds = (
        ("exhaustive", blue, [row.exhaustive_points for row in rows]),
        ("bounded", orange, [row.bounded_points for row in rows]),
        ("quiet (no store in flight)", grey, [row.quiet_points for row in rows]),
    )
    with plotting.figure(9.5, 1.2 + 0.28 * len(rows)) as figure:
        points, states = figure.subplots(1, 2, sharey=True)
        left = [0] * len(rows)
        for label, colour, widths in kinds:
            points.barh(places, widths, left=left, color=colour, label=label)
            left = [start + width for start, width in zip(left, widths, strict=True)]
        states.barh(places, [row.states_checked for row in rows], color=green)

        points.set_yticks(places, [printable(f"{r.phase}, depth {r.depth}") for r in rows])
        points.set_ylim(len(rows) - 0.4, -0.6)
        for axes, title in ((points, "Crash points"), (states, "States checked")):
            axes.set_title(title, loc="left", fontsize=11)
            axes.locator_params(axis="x", nbins=5, integer=True)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.tick_params(axis="y", length=0)
            axes.grid(axis="x")
        figure.legend(loc="outside lower center", ncols=len(kinds))
        return plotting.to_svg(figure)
