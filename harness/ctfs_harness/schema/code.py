"""Which of ctFS's code a campaign crashed.

The recorded build has numbered *marks*, and a worker reports those that were set inside a crashed
call or a recovery. Everything here follows from their union, which no order of runs can change.
"""

import base64
import functools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import msgspec

from ctfs_harness.schema.common import Count

Marks = tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 24)], ...]
Hex = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]
Fate = Literal["crashed", "partly", "never"]

_MAX_LISTING_BYTES = 256 << 20


def any_set(marks: Marks, reached: int) -> bool:
    return any(reached >> mark & 1 for mark in marks)


@dataclass(frozen=True)
class Line:
    """A line with code. It has several `parts` if some of it can run without the rest."""

    number: int
    parts: tuple[Marks, ...]
    branches: Marks
    """For each test that begins on it, the mark for true and the mark for false."""
    stores: bool
    """Whether it stores to the image, flushes or fences, or calls what can."""
    function: str

    def ran(self, reached: int) -> bool:
        return any(any_set(part, reached) for part in self.parts)

    def fate(self, reached: int) -> Fate:
        if not self.ran(reached):
            return "never"
        wanted = (*self.parts, *((mark,) for mark in self.branches))
        return "crashed" if all(any_set(marks, reached) for marks in wanted) else "partly"


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str
    lines: tuple[Line, ...]
    left_plain: Marks
    """Set if the file would not build with its marks."""


@dataclass(frozen=True)
class CodeMap:
    """The files of the recorded build, and the marks of their lines."""

    files: tuple[SourceFile, ...] = ()

    def crashed_lines(self, reached: int) -> set[tuple[str, int]]:
        return {(f.path, line.number) for f in self.files for line in f.lines if line.ran(reached)}

    def missed_lines(self, reached: int) -> set[tuple[str, int]]:
        every = {(file.path, line.number) for file in self.files for line in file.lines}
        return every - self.crashed_lines(reached)

    def pack(self) -> str:
        return base64.b64encode(zlib.compress(msgspec.json.encode(self), 9)).decode()


@functools.lru_cache(maxsize=4)
def unpack(packed: str) -> CodeMap:
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_LISTING_BYTES)
        return msgspec.json.decode(text, type=CodeMap)
    except (zlib.error, msgspec.DecodeError) as error:
        raise ValueError(f"the map of the code is damaged: {error}") from error


@dataclass(frozen=True, order=True)
class Need:
    """What must be seen before a changed line counts as tested: that one of `marks` is set.

    With no marks, no workload can test the line.
    """

    path: str
    line: Count
    why: str
    """What to say of the line until then."""
    text: str
    marks: Marks = ()
    in_baseline: bool = False
    """Whether the marks are the baseline's, as for code that is gone."""
    outside: bool = False
    """Whether the line is not in the recorded build."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line} {self.why}" + (f": {self.text}" if self.text else "")


@dataclass(frozen=True)
class FileRow:
    path: str
    lines: Count
    lines_crashed: Count
    branches: Count
    branches_crashed: Count
    never_crashed: str
    """Line numbers, as in "4,10-12". A range may include lines that have no code."""


@dataclass(frozen=True, kw_only=True)
class CodeCoverage:
    lines: Count = 0
    lines_crashed: Count = 0
    branches: Count = 0
    branches_crashed: Count = 0
    changed: dict[str, tuple[Count, ...]] = field(default_factory=dict)
    untested: tuple[Need, ...] = ()
    files: tuple[FileRow, ...] = ()
    baseline: str = ""
    baseline_name: str = ""
    marks: Hex = ""
    map: str

    def __post_init__(self) -> None:
        unpack(self.map)

    @property
    def reached(self) -> int:
        return int(self.marks or "0", 16)

    def after(self, reached: int, in_baseline: int = 0) -> "CodeCoverage":
        """With these marks set as well."""
        reached |= self.reached
        sources = unpack(self.map).files
        rows = tuple(_row(file, reached) for file in sources if file.lines)
        plain = {file.path for file in sources if any_set(file.left_plain, reached)}
        unmet = {
            Need(need.path, need.line, NOT_MEASURED, need.text)
            if need.path in plain and not need.outside
            else need
            for need in self.untested
            if not any_set(need.marks, in_baseline if need.in_baseline else reached)
        }
        return replace(
            self,
            lines=sum(row.lines for row in rows),
            lines_crashed=sum(row.lines_crashed for row in rows),
            branches=sum(row.branches for row in rows),
            branches_crashed=sum(row.branches_crashed for row in rows),
            untested=tuple(sorted(unmet)),
            files=rows,
            marks=f"{reached:x}",
        )

    def joined(self, other: "CodeCoverage") -> "CodeCoverage":
        """Of two parts of one campaign. A commit between them may have moved the baseline."""
        ours, theirs = set(self.untested), set(other.untested)
        if self.baseline == other.baseline:
            unmet = {need for need in ours | theirs if not (need.in_baseline and need.marks)}
            unmet |= ours & theirs
        else:
            unmet = ours | {replace(n, marks=()) if n.in_baseline else n for n in theirs}
        changed = {
            path: tuple(sorted({*self.changed.get(path, ()), *other.changed.get(path, ())}))
            for path in sorted({*self.changed, *other.changed})
        }
        return replace(self, untested=tuple(unmet), changed=changed).after(other.reached)


NOT_MEASURED = "cannot be measured, as the harness does not understand the C around it"


def by_line(needs: Iterable[Need]) -> list[Need]:
    """One for each line, the most telling."""
    first: dict[tuple[str, int], Need] = {}
    for need in sorted(needs, key=lambda n: (n.path, n.line, bool(n.marks), n.in_baseline, n.why)):
        first.setdefault((need.path, need.line), need)
    return list(first.values())


def _row(file: SourceFile, reached: int) -> FileRow:
    ran = [line.ran(reached) for line in file.lines]
    branches = [mark for line in file.lines for mark in line.branches]
    spans: list[list[int]] = []
    for line, before, now in zip(file.lines, [True, *ran], ran, strict=False):
        if not now and before:
            spans.append([line.number])
        elif not now:
            spans[-1][1:] = [line.number]
    never = ",".join("-".join(map(str, span)) for span in spans)
    taken = sum(reached >> mark & 1 for mark in branches)
    return FileRow(file.path, len(ran), sum(ran), len(branches), taken, never)
