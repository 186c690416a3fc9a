"""A failure in words: the same bug report for the terminal, junit.xml and the page."""

import shlex

from ctfs_harness.schema.crash import CrashResult, Failure
from ctfs_harness.schema.search import Store
from ctfs_harness.schema.text import count, printable

_BRIEF_ITEMS = 4
_BRIEF_CALLS = 8
_BRIEF_LINES = 8


def headline(failure: Failure) -> str:
    """Such as `append/strict, call 3: append /log 4096, crash before the fence at file.c:88`."""
    finding = failure.finding
    parts = [f"{failure.workload}/{failure.mode}" if failure.workload_text else failure.workload]
    if len(finding.running) > 1:
        parts.append(" beside ".join(f"call {c.call}: {c.text}" for c in finding.running))
    elif finding.call is not None:
        parts.append(f"call {finding.call}: {failure.call}")
    crashes = [f"crash {crash.where}" for crash in finding.crashes]
    parts.append(", then in recovery ".join(crashes) or "with no crash")
    return ", ".join(parts)


def replay_command(result: CrashResult, failure: Failure) -> str:
    folder = f"./{result.folder}" if result.folder.startswith("-") else result.folder
    return shlex.join(["ctfs-harness", "replay", folder, failure.id])


def workload_lines(failure: Failure) -> list[str]:
    return [line for line in failure.workload_text.splitlines() if not line.startswith("#")]


def shrink_note(failure: Failure) -> str:
    if not failure.shrunk:
        return "not shrunk"
    notes = []
    if failure.calls < failure.original_calls:
        notes.append(f"shrunk from {count(failure.original_calls, 'call')}")
    if failure.original_call not in (None, failure.finding.call):
        notes.append(f"found at call {failure.original_call}")
    return "; ".join(notes)


def bug_report(result: CrashResult, failure: Failure, *, full: bool = False) -> str:
    """The full form lists more stores and every call, and quotes the source lines."""
    finding = failure.finding
    rows = [("expected", finding.expected), ("found", finding.found)]
    width = max((len(s.what) for c in finding.crashes for s in c.durable + c.lost), default=0)
    for number, crash in enumerate(finding.crashes, 1):
        if full or len(finding.crashes) > 1:
            label = f"crash {number}" if len(finding.crashes) > 1 else "crash"
            rows.append((label, f"{crash.where}{_inside(crash.function)} (phase: {crash.phase})"))
            rows += _quoted(failure, crash.site) if full else []
        for label, stores, total in (
            ("durable", crash.durable, len(crash.durable)),
            ("lost", crash.lost, max(crash.stores_lost, len(crash.lost))),
        ):
            shown = stores if full else stores[:_BRIEF_ITEMS]
            rows += _store_rows(failure, label, shown, width, full)
            rows += [(label, f"and {total - len(shown):,} more")] if len(shown) < total else []
    if program := result.campaign.program:
        rows += _checker_rows(failure, program.check, full)
    else:
        rows += _workload_rows(failure, full)
    if not finding.confirmed:
        rows.append(("note", "no fresh process has confirmed this failure"))
    if not full:
        rows.append(("replay", replay_command(result, failure)))
    lines = [f"FAIL {headline(failure)}", *(f"  {label:<9} {text}" for label, text in rows)]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _inside(function: str) -> str:
    return f" in {function}()" if function else ""


def _quoted(failure: Failure, site: str) -> list[tuple[str, str]]:
    return [("", f"  | {failure.source_lines[site]}")] if site in failure.source_lines else []


def _store_rows(
    failure: Failure, label: str, stores: tuple[Store, ...], width: int, full: bool
) -> list[tuple[str, str]]:
    rows = []
    for store in stores:
        place = store.site + (_inside(store.function) if full else "")
        rows.append((label, f"{store.what:<{width}}  {place}"))
        rows += _quoted(failure, store.site) if full else []
    return rows


def _checker_rows(failure: Failure, check: str, full: bool) -> list[tuple[str, str]]:
    finding, rows = failure.finding, []
    if markers := finding.markers if full else finding.markers[-_BRIEF_ITEMS:]:
        earlier = ["..."] if len(markers) < finding.marker_count else []
        rows.append(("markers", ", ".join([*earlier, *markers])))
    rows.append(("check", check))
    lines = finding.output.splitlines()[0 if full else -_BRIEF_LINES :]
    return rows + [("" if index else "output", line) for index, line in enumerate(lines)]


def _workload_rows(failure: Failure, full: bool) -> list[tuple[str, str]]:
    lines, note = workload_lines(failure), shrink_note(failure)
    if not full:
        lines = [line.strip() for line in lines if not line.startswith("image ")]
        brief = "; ".join(lines) if len(lines) <= _BRIEF_CALLS else count(failure.calls, "call")
        return [("workload", f"{brief} ({note})" if note else brief)]
    lines += [f"# {note}"] if note else []
    return [("" if index else "workload", line) for index, line in enumerate(lines)]
