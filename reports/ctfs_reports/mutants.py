"""The page of a run of the mutants."""

from ctfs_harness.schema.mutants import MutantsResult
from ctfs_reports.downloads import csv_file
from ctfs_reports.page import render_page


def render_html(result: MutantsResult) -> str:
    records = [{**vars(row), "outcome": row.outcome} for row in result.mutants]
    return render_page("mutants.html", result, csv=csv_file("mutants.csv", records))
