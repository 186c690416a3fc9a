"""The files that a results folder may hold."""

RESULT = "result.json"
REPORT = "report.html"
INDEX = "index.html"
JUNIT = "junit.xml"
SOURCES = "ref-impl.zip"
PROGRAM = "program.zip"
RECORDINGS = "recordings.zip"

VIEWS = (REPORT, INDEX, JUNIT)
NAMES = frozenset({RESULT, SOURCES, PROGRAM, RECORDINGS, *VIEWS})
