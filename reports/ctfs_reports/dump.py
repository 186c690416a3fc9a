"""A dump in words: how an output differs from those allowed, and what the outputs were."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from ctfs_harness.schema.dump import Difference, DumpOutcome, DumpSummary
from ctfs_harness.schema.search import Finding
from ctfs_harness.schema.text import count, printable

BRIEF_LINES = 6
FULL_LINES = 60

_WIDTH = 100
_LEAD = 24  # characters shown before the first that differs, in a line too long to show whole
_MAX_COMPARED_LINES = 2000  # The comparison can take quadratic time.
_BASES = {
    "markers": "the markers before and after it",
    "transactions": "the start and end of its transaction, as there is no marker",
    "syncs": "the program's syncs before and after it, as there is no marker",
    "ends": "the first and last images, as there is no marker or transaction",
}


def notes(summary: DumpSummary | None) -> list[str]:
    """For the verdict."""
    if not summary:
        return []
    wrong = summary.distinct - summary.distinct_allowed
    lines = [
        f"each state's dump was compared with {_BASES[summary.basis]}",
        f"the dump had {count(summary.distinct, 'distinct outcome')}, "
        + (f"of which {wrong:,} came where not allowed" if wrong else "all allowed"),
    ]
    if summary.pieced:
        lines.append(
            f"in {count(summary.pieced, 'state')} the operations of several threads overlapped, "
            "and those that touched none of each other's stores were taken to be independent"
        )
    return lines


def advice(finding: Finding) -> str:
    """A state that needs no loss is one that the program means to pass through, or a bug."""
    if not finding.differences or len(finding.crashes) != 1 or finding.crashes[0].lost:
        return ""
    if any(store.left_out_of for store in finding.crashes[0].timeline + finding.crashes[0].durable):
        return ""
    return (
        "no store was lost: the operation is not atomic. "
        "If it is really several, put a marker after each"
    )


def diff_lines(difference: Difference, most: int) -> list[str]:
    """As `diff -u` has them: `-` is what was allowed, and `+` what the state printed."""
    if difference.fault:
        return [f"the dump fails on that image, with no crash: {difference.fault}"]
    allowed, found = _lines(difference.allowed), _lines(difference.found)
    is_cut = difference.is_cut or max(len(allowed), len(found)) > _MAX_COMPARED_LINES
    allowed, found = allowed[:_MAX_COMPARED_LINES], found[:_MAX_COMPARED_LINES]
    matcher = SequenceMatcher(None, allowed, found)
    hunks = list(matcher.get_grouped_opcodes(1 if most > BRIEF_LINES else 0))
    if is_cut and len(hunks) > 1 and matcher.get_opcodes()[-1][0] != "equal":
        hunks.pop()  # It may show only that the two were cut at different lines.

    lines: list[str] = []
    hidden = 0
    for hunk in hunks:
        is_placed = not (len(hunks) > 1 or difference.line + hunk[0][3] > most)
        heading = [] if is_placed else [f"@ line {difference.line + hunk[0][3]:,}"]
        for tag, start, end, found_start, found_end in hunk:
            old, new = allowed[start:end], found[found_start:found_end]
            room = most - len(lines)
            if tag == "equal":
                shown = [f"  {_clipped(line, line, 0)}" for line in old[: max(room, 0)]]
            else:
                shown = list(_changed(old, new, room))
                hidden += len(old) + len(new) - len(shown)
            if shown:
                lines += heading + shown
                heading = []
    if hidden or is_cut:
        more = count(hidden, "more line") if hidden and not is_cut else "more"
        lines.append(f"... and {more}")
    return lines


def excerpt(outcome: DumpOutcome) -> str:
    if not outcome.is_cut:
        return outcome.text
    return ("...\n" if outcome.line > 1 else "") + outcome.text.removesuffix("\n") + "\n..."


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line, and it stays, so that every byte is compared."""
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + ([last] if last else [])


def _changed(old: list[str], new: list[str], room: int) -> Iterator[str]:
    """Both sides get their share of `room`, so that a long one does not hide the other."""
    if room <= 0:
        return
    share = max(room // 2, 1)
    for sign, own, other in (("-", old, new), ("+", new, old)):
        for index, line in enumerate(own[: max(share, room - len(other))]):
            twin = other[index] if index < len(other) else ""
            yield f"{sign} {_clipped(line, twin, _parting(line, twin))}"


def _parting(line: str, twin: str) -> int:
    """The first column in which they differ."""
    columns = (at for at, pair in enumerate(zip(line, twin, strict=False)) if pair[0] != pair[1])
    return next(columns, min(len(line), len(twin)))


def _clipped(line: str, twin: str, column: int) -> str:
    """One line of at most about `_WIDTH`, in which `column` shows, as it does in its `twin`."""
    text = line.removesuffix("\n")
    start = column - _LEAD if len(printable(text[:column])) > _WIDTH - _LEAD else 0
    start, end = max(start, 0), max(start, 0) + _WIDTH
    while end > column + _LEAD // 2 and len(printable(text[start:end])) > _WIDTH:
        end -= 1
    shown = ("..." if start else "") + printable(text[start:end]) + ("..." if text[end:] else "")
    if line != twin and line.rstrip(" \t\n") == twin.rstrip(" \t\n") and twin:
        return shown + ("$" if line.endswith("\n") else " (no line end)")
    return shown
