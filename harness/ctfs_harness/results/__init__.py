"""Results folders: writing one safely, and reading a result.json back as its class in `schema`."""

from ctfs_harness.results.folder import ResultsFolder
from ctfs_harness.results.names import INDEX, JUNIT, PROGRAM, RECORDINGS, REPORT, RESULT, SOURCES
from ctfs_harness.results.reading import load, load_as, load_heading, result_path

__all__ = [
    "INDEX",
    "JUNIT",
    "PROGRAM",
    "RECORDINGS",
    "REPORT",
    "RESULT",
    "SOURCES",
    "ResultsFolder",
    "load",
    "load_as",
    "load_heading",
    "result_path",
]
