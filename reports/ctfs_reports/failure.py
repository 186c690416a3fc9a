"""A failure in words: the same bug report for the terminal, junit.xml and the page."""

import shlex
from itertools import pairwise

from ctfs_harness.schema.crash import CrashResult, Failure, Program
from ctfs_harness.schema.search import Crash, Frame, Store
from ctfs_harness.schema.text import count, printable, shortened
from ctfs_reports import console, dump, origins

_BRIEF_ITEMS = 4
_BRIEF_CALLS = 8
_BRIEF_LINES = 8

_Rows = list[tuple[str, str]]
_NOT_RECOVERY = 'to keep later stores from counting as recovery, call ctfs_marker("recovered")'


def brief(failure: Failure, text: str) -> str:
    """With a workload's long names shortened. What a program or its checker said stays whole."""
    return shortened(text) if failure.workload_text else text


def headline(failure: Failure) -> str:
    """Such as `append/strict, call 3: append /log 4096, crash before the fence at file.c:88`."""
    finding = failure.finding
    parts = [f"{failure.workload}/{failure.mode}" if failure.workload_text else failure.workload]
    if len(finding.running) > 1:
        calls = (f"call {c.call}: {shortened(c.text)}" for c in finding.running)
        parts.append(" beside ".join(calls))
    elif finding.call is not None:
        parts.append(f"call {finding.call}: {shortened(failure.call)}")
    crashes = [f"crash {brief(failure, crash.where)}" for crash in finding.crashes]
    parts.append(", then in recovery ".join(crashes) or "with no crash")
    return ", ".join(parts)


def replay_command(result: CrashResult, failure: Failure) -> str:
    folder = f"./{result.folder}" if result.folder.startswith("-") else result.folder
    return shlex.join(["ctfs-harness", "replay", folder, failure.id])


def workload_lines(failure: Failure) -> list[str]:
    """To read. `replay --save-workload` gives them with their long names whole."""
    lines = failure.workload_text.splitlines()
    return [shortened(line) for line in lines if not line.startswith("#")]


def shrink_note(failure: Failure) -> str:
    if not failure.shrunk:
        return "not shrunk"
    notes = []
    if failure.calls < failure.original_calls:
        notes.append(f"shrunk from {count(failure.original_calls, 'call')}")
    if failure.original_call not in (None, failure.finding.call):
        notes.append(f"found at call {failure.original_call}")
    return "; ".join(notes)


def only_differs(result: CrashResult, failure: Failure) -> bool:
    """Whether a target in a guest answers otherwise than Linux, which takes no crash."""
    finding = failure.finding
    return bool(result.campaign.target) and finding.rule == "result" and not finding.crashes


def bug_report(result: CrashResult, failure: Failure, *, full: bool = False) -> str:
    """The full form lists more stores, every caller and every call, and quotes the source."""
    finding = failure.finding
    rows = [
        ("expected", brief(failure, finding.expected)),
        ("found", brief(failure, finding.found)),
    ]
    rows += _difference_rows(failure, full)
    rows += _caller_rows(finding.fault[1:], full)
    if finding.last_store:
        rows.append(("stored", f"last at {origins.place(finding.last_store[0])}"))
        rows += _caller_rows(finding.last_store[1:], full)
    width = max((len(s.what) for c in finding.crashes for s in c.durable + c.lost), default=0)
    for number, crash in enumerate(finding.crashes, 1):
        label = f"crash {number}" if len(finding.crashes) > 1 else "crash"
        rows += _crash_rows(failure, label, crash, full)
        for label, stores, total in (
            ("durable", crash.durable, len(crash.durable)),
            ("lost", crash.lost, max(crash.stores_lost, len(crash.lost))),
        ):
            shown = stores if full else stores[:_BRIEF_ITEMS]
            each = [_store_rows(failure, label, store, crash, width, full) for store in shown]
            for own, following in pairwise([*each, []]):
                # A run of stores with the same notes has them once, at its end.
                rows += own[:1] if own[1:] == following[1:] else own
            rows += [(label, f"and {total - len(shown):,} more")] if len(shown) < total else []
    program = result.campaign.program
    told = origins.recovery(finding, full=full, of_program=program is not None)
    rows += [("recovery", line) for line in told]
    if program:
        if result.recording and result.recording.schedules:
            rows.append(("schedule", f"{finding.schedule}, of --seed {result.seed}"))
        if result.campaign.target and finding.schedule:
            rows.append(("run", "the second, in which the file system commits between the calls"))
        rows += _checker_rows(failure, program, full)
        rows += [("whose", whose(result, failure))] if result.campaign.target else []
    else:
        lines = finding.output.splitlines() if full else console.brief_lines(finding)
        rows += [("" if index else "console", line) for index, line in enumerate(lines)]
        rows += _workload_rows(failure, full)
    if advice := dump.advice(finding):
        rows.append(("note", advice))
    if only_differs(result, failure):
        rows.append(("note", "the target differs from Linux here; this is not a crash bug"))
    if not finding.confirmed:
        rows.append(("note", "no fresh process has confirmed this failure"))
    word = "DIFFERS" if only_differs(result, failure) else "FAIL"
    if not full:
        rows.append(("replay", replay_command(result, failure)))
    lines = [f"{word} {headline(failure)}", *(f"  {label:<9} {text}" for label, text in rows)]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _difference_rows(failure: Failure, full: bool) -> _Rows:
    rows, most = [], dump.FULL_LINES if full else dump.BRIEF_LINES
    for difference in failure.finding.differences:
        rows.append(("against", difference.against))
        rows += [("", f"  {line}") for line in dump.diff_lines(difference, most)]
    return rows


def _inside(function: str) -> str:
    return f" in {function}()" if function else ""


def _quoted(failure: Failure, site: str) -> _Rows:
    return [("", f"  | {failure.source_lines[site]}")] if site in failure.source_lines else []


def _caller_rows(callers: tuple[Frame, ...], full: bool) -> _Rows:
    if not full:
        return [("", text)] if (text := origins.brief_callers(callers)) else []
    return [("", f"from {origins.place(frame)}") for frame in callers]


def _library_rows(inside: tuple[Frame, ...], full: bool) -> _Rows:
    """They lead away from the user's line, so the outermost comes first."""
    return [("", f"into {origins.place(frame)}") for frame in reversed(inside)] if full else []


def _crash_rows(failure: Failure, label: str, crash: Crash, full: bool) -> _Rows:
    step = [("", f"in the step {origins.step(crash.step)}")] if crash.step else []
    callers = _caller_rows(crash.callers, full)
    if full or len(failure.finding.crashes) > 1:
        where = f"{brief(failure, crash.where)}{_inside(crash.function)}"
        if failure.workload_text:
            where += f" (phase: {crash.phase})"
        elif len(failure.finding.crashes) > 1:
            first = crash is failure.finding.crashes[0]
            where = f"in the {'program' if first else 'recovery'}, {where}"
        quoted = _quoted(failure, crash.site) if full else []
        return [(label, where), *quoted, *_library_rows(crash.inside, full), *callers, *step]
    return [(label, f"in {crash.function}(), {text}") for _, text in callers] + step


def _store_rows(
    failure: Failure, label: str, store: Store, crash: Crash, width: int, full: bool
) -> _Rows:
    callers = origins.own_callers(store, crash)
    if not full:
        parts = origins.faults(store), origins.through(store.inside), origins.brief_callers(callers)
        notes = "; ".join(filter(None, parts))
        return [(label, f"{store.what:<{width}}  {store.site}"), *([("", notes)] if notes else [])]
    extent = f"{count(store.bytes, 'byte')} at {store.offset:#x}" if store.holds else ""
    notes = ", ".join(filter(None, (extent, origins.faults(store))))
    return [
        (label, f"{store.what:<{width}}  {origins.place(store)}"),
        *_quoted(failure, store.site),
        *_library_rows(store.inside, full),
        *_caller_rows(callers, full),
        *([("", notes)] if notes else []),
    ]


def whose(result: CrashResult, failure: Failure) -> str:
    """Of a program on a file system."""
    assert result.campaign.target
    rule, target = failure.finding.rule, result.campaign.target.name
    if rule == "hang" and failure.finding.expected.startswith(("the checker", "the dump")):
        return f"the command's, unless it waits for {target}"
    if rule in ("check", "dump", "fault", "overflow"):
        return f"the program's, if {target} keeps its promises: `crash --target` alone tests those"
    return f"the file system's: {target} must recover whatever a program was doing"


def _checker_rows(failure: Failure, program: Program, full: bool) -> _Rows:
    finding, rows = failure.finding, []
    if markers := finding.markers if full else finding.markers[-_BRIEF_ITEMS:]:
        earlier = ["..."] if len(markers) < finding.marker_count else []
        rows.append(("markers", ", ".join([*earlier, *markers])))
    if failure.finding.depth > 1:
        rows.append(("note", _NOT_RECOVERY))
    rows.append(("dump" if program.dump else "check", program.check))
    lines = finding.output.splitlines()[0 if full else -_BRIEF_LINES :]
    return rows + [("" if index else "output", line) for index, line in enumerate(lines)]


def _workload_rows(failure: Failure, full: bool) -> _Rows:
    lines, note = workload_lines(failure), shrink_note(failure)
    if not full:
        lines = [line.strip() for line in lines if not line.startswith("image ")]
        calls = "; ".join(lines) if len(lines) <= _BRIEF_CALLS else count(failure.calls, "call")
        return [("workload", f"{calls} ({note})" if note else calls)]
    lines += [f"# {note}"] if note else []
    return [("" if index else "workload", line) for index, line in enumerate(lines)]
