"""junit.xml: one test case for each workload or suite in each mode."""

from xml.etree import ElementTree

from ctfs_harness.schema.crash import CrashResult, Failure
from ctfs_harness.schema.text import printable
from ctfs_reports.failure import bug_report
from ctfs_reports.summary import caveats, subject

_REPORTS_A_CASE = 20


def render_xml(result: CrashResult) -> bytes:
    """An incomplete run has a case in error, so that no CI system shows it as green."""
    by_case: dict[tuple[str, str], list[Failure]] = {}
    for failure in result.failures:
        for hit in failure.hits:
            by_case.setdefault((hit.group, hit.mode), []).append(failure)

    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=subject(result), timestamp=result.started)
    for row in result.groups:
        case = _add(suite, "testcase", classname=f"crash.{row.mode}", name=row.group)
        if failures := by_case.get((row.group, row.mode)):
            element = _add(case, "failure", message=failures[0].message)
            element.text = "\n\n".join(bug_report(result, f) for f in failures[:_REPORTS_A_CASE])
        elif not row.runs:
            _add(case, "skipped", message="not run here")
    if result.incomplete:
        case = _add(suite, "testcase", classname="crash", name="the campaign is complete")
        _add(case, "error", message="; ".join(result.incomplete))

    notes = [*caveats(result), *(f"warning: {w.site}: {w.message}" for w in result.warnings)]
    if notes:
        _add(suite, "system-out").text = printable("\n".join(notes))

    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        for attribute, tag in tags.items():
            element.set(attribute, str(len(suite.findall(f".//{tag}"))))
        element.set("time", f"{result.seconds:.3f}")
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
