"""The page and the summary of a run of the mutants."""

from ctfs_harness.schema.mutants import MutantRow, MutantsResult
from ctfs_harness.schema.text import count
from ctfs_reports.downloads import csv_file
from ctfs_reports.page import render_page


def render_outcome(row: MutantRow) -> str:
    detail = f"by {row.caught_by}" if row.caught_by else row.message
    detail = detail or f"{count(row.states_checked, 'state')} in {count(row.runs, 'run')}"
    return f"{row.outcome:<12} {detail}"


def render_text(result: MutantsResult) -> str:
    """The generated mutants that were tried and not caught, the worst last, and the verdict."""
    lines = []
    tried = [row for row in result.generated if row.runs_in_reach is not None]
    for row in sorted(tried, key=lambda row: not row.as_expected):
        if row.outcome == "harmless":
            lines.append(f"{row.site}: harmless: {row.summary}")
        elif row.outcome != "caught":
            lines += ["", f"{row.site}: {row.summary}", f"  {render_outcome(row)}"]
            lines.append(f"  {'name':<12} {row.name}")
            lines += [f"  {'reason':<12} {row.reason}"] if row.reason else []
    lines += ["", f"{result.verdict.upper()} {result.score}, in {result.seconds:,.1f} s"]
    lines += [f"  {gap}" for gap in result.gaps]
    return "\n".join(["", *lines] if lines[0] else lines)


def render_html(result: MutantsResult) -> str:
    records = [{**vars(row), "outcome": row.outcome} for row in result.mutants]
    return render_page("mutants.html", result, csv=csv_file("mutants.csv", records))
