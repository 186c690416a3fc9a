"""ctFS's source, with what a campaign never crashed and what was changed."""

from dataclasses import dataclass
from itertools import groupby

from ctfs_harness.schema.code import CodeCoverage, FileRow, Need, SourceFile, by_line, unpack
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.schema.text import count


@dataclass(frozen=True)
class Passage:
    """Neighbouring lines that look alike, each with its number."""

    style: str
    text: str


@dataclass(frozen=True)
class Listing:
    row: FileRow
    changed: int
    passages: list[Passage]


def share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:g}%" if whole else "-"


def notes(result: CrashResult) -> list[str]:
    if not (code := result.code) or not result.totals.runs:
        return []
    crashed = (
        f"crashed {code.lines_crashed:,} of ctFS's {count(code.lines, 'line')} "
        f"({share(code.lines_crashed, code.lines)}) and "
        f"{share(code.branches_crashed, code.branches)} of its branches"
    )
    changed, waiting = sum(map(len, code.changed.values())), len(untested(code))
    compared = []
    if code.baseline_name and (changed or result.source):
        compared.append(f"{count(changed, 'line')} changed from the baseline, {code.baseline_name}")
    if not code.lines:  # A guest's build has marks only for what was changed.
        ran = changed and not (waiting or result.failures)
        return compared + ["every changed line ran in a crashed call or a recovery"] * bool(ran)
    if result.failures or not changed:
        return [*compared, crashed]
    if not waiting:
        return [*compared, f"{crashed}, and every changed line"]
    if len(result.shares) < result.campaign.shards:
        left = f"{count(waiting, 'changed line')} not tested here"
        return [*compared, crashed, f"{left}: the merged result of all shards decides"]
    return [*compared, crashed]


def untested(code: CodeCoverage) -> list[Need]:
    return by_line(code.untested)


def listings(code: CodeCoverage) -> list[Listing]:
    """Changed files first."""
    rows = {row.path: row for row in code.files}
    found = [
        _listing(file, rows.get(file.path) or FileRow(file.path, 0, 0, 0, 0, ""), code)
        for file in unpack(code.map).files
        if file.path in rows or file.path in code.changed
    ]
    return sorted(found, key=lambda listing: not listing.changed)


def _listing(file: SourceFile, row: FileRow, code: CodeCoverage) -> Listing:
    reached, changed = code.reached, set(code.changed.get(file.path, ()))
    fates = {line.number: line.fate(reached) for line in file.lines}
    signs = {"never": "!", "partly": "~"}

    def style(line: tuple[int, str]) -> str:
        fate = fates.get(line[0], "crashed")
        return " ".join([fate] * (fate in signs) + ["changed"] * (line[0] in changed))

    def shown(number: int, text: str) -> str:
        sign = signs.get(fates.get(number, ""), " ")
        return f"{number:>5}{'+' if number in changed else ' '}{sign} {text.rstrip()}\n"

    lines = enumerate(file.text.removesuffix("\n").split("\n"), 1)
    passages = [Passage(key, "".join(shown(*x) for x in run)) for key, run in groupby(lines, style)]
    return Listing(row, len(changed), passages)
