"""The page of a run of the mutants."""

from ctfs_harness.mutants.result import MutantsResult
from ctfs_harness.reports.page import render_page


def render_html(result: MutantsResult) -> str:
    return render_page("mutants.html", result)
