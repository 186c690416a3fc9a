"""How a copy of ref-impl/ differs from its baseline, and what would test each change.

Comments and layout are no change. One that is not in the campaign's build can never be tested.
For the others, `coverage.changes` says what must run.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from ctfs_harness import c_source
from ctfs_harness.coverage.changes import Side, changed_lines, needs_of
from ctfs_harness.coverage.constants import needs_of_constants
from ctfs_harness.coverage.difference import phrases
from ctfs_harness.coverage.files import MarkedFile, marked_files
from ctfs_harness.coverage.uses import Uses
from ctfs_harness.schema.code import Need
from ctfs_harness.schema.crash import Edits
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.builds import RECORDED, Build, Files, Stretches, Version
from ctfs_harness.targets.ctfs.compiled import sort_tokens

# Nothing of ctFS is made from these.
_PROSE = re.compile(
    r"examples/.*|(.*/)?(README|NOTES|TODO|LICENSE|COPYING|CHANGELOG)(\.txt)?|.*\.(md|rst)",
    re.IGNORECASE,
)
# A build may find a new file of these kinds by itself. One of another kind has no effect until
# some file names it, and that is a change too.
_BUILT = re.compile(r".*\.(c|h|cc|cpp|hpp|inc|S|s|cmake)|(.*/)?(CMakeLists\.txt|Kbuild|Makefile)")
_C = re.compile(r".*\.(c|h|cc|cpp|hpp|inc|def)")
_CMAKE = re.compile(r".*\.cmake|(.*/)?CMakeLists\.txt")
_SCRIPT_WORD = re.compile(rb'#.*|(?:"(?:\\.|[^"\\])*"?|[^\s()"])+|[()]|^\t')


@dataclass(frozen=True)
class Changes:
    edits: Edits = field(default_factory=Edits)
    """Here `tested` has the files that a campaign can test."""
    needs: frozenset[Need] = frozenset()
    lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


def edits_of(copy: Tree, baseline: Tree) -> Edits:
    return changes_of(copy, baseline).edits


def changes_of(copy: Tree, baseline: Tree, build: Build = RECORDED) -> Changes:
    changed = {path for path in {*copy, *baseline} if _differs(path, copy, baseline)}
    if not changed:
        return Changes()
    recorded_now = recorded_before = build.compiled(copy)
    if any(_directives(copy.get(path)) != _directives(baseline.get(path)) for path in changed):
        recorded_before = build.compiled(baseline)
    news, olds = marked_files(copy, build.scope), marked_files(baseline, build.scope)
    seen_now, seen_before = build.testable(
        Version(copy, news, recorded_now), Version(baseline, olds, recorded_before)
    )
    # A macro in one file can change what is compiled of another.
    changed |= {
        path for path in seen_now if seen_now[path] != seen_before.get(path, seen_now[path])
    }

    recorded = _inside(news, recorded_now)
    uses = Uses(news, {side.file.path: side.indexes for side in recorded})
    needs: set[Need] = set()
    lines: dict[str, tuple[int, ...]] = {}
    outside = set()
    for path in sorted(changed):
        old, new = (files.get(path) or MarkedFile(path, b"") for files in (olds, news))
        inner: set[int] = set()
        if path in seen_now or path in seen_before:
            was_in, was_out = sort_tokens(old.words, seen_before.get(path, frozenset()))
            is_in, is_out = sort_tokens(new.words, seen_now.get(path, frozenset()))
            more, inner = needs_of(Side(old, was_in), Side(new, is_in), uses)
            needs |= more
            why = build.left_out if seen_now.get(path) else build.why_outside(path)
            outer = changed_lines(Side(old, was_out), Side(new, is_out))
        elif not _PROSE.fullmatch(path) and (path in baseline or _BUILT.fullmatch(path)):
            why, outer = build.why_outside(path), _outside_lines(old, new) or {1: ""}
        else:
            continue
        needs |= {Need(path, line, why, text, outside=True) for line, text in outer.items()}
        lines[path] = tuple(sorted({*inner, *outer}))
        outside |= {path} if outer else set()
    for need in needs_of_constants(
        _inside(olds, recorded_before), recorded, _outside(news, recorded_now, build), build.name
    ):
        needs.add(need)
        lines[need.path] = tuple(sorted({*lines.get(need.path, ()), need.line}))
        outside.add(need.path)
    edits = Edits(tuple(sorted(set(lines) - outside)), tuple(sorted(outside)))
    return Changes(edits, frozenset(needs), lines)


def _inside(files: Files, seen: Stretches) -> list[Side]:
    return [Side(files[path], sort_tokens(files[path].words, seen[path])[0]) for path in seen]


def _outside(files: Files, compiled: Stretches, build: Build) -> Iterator[Side]:
    for path, file in sorted(files.items()):
        is_code = (_C.fullmatch(path) or path.endswith(".S")) and not _PROSE.fullmatch(path)
        if is_code and (seen := build.not_outside(compiled, path)) is not None:
            yield Side(file, sort_tokens(file.words, seen)[1])


def _differs(path: str, copy: Tree, baseline: Tree) -> bool:
    if path not in copy or path not in baseline or copy[path] == baseline[path]:
        return copy.get(path) != baseline.get(path)
    old, new = baseline[path], copy[path]
    if _C.fullmatch(path):
        return phrases(c_source.tokens(old)) != phrases(c_source.tokens(new))
    was, now = (list(_words_by_line(path, data).values()) for data in (old, new))
    if _CMAKE.fullmatch(path):
        return [word for line in was for word in line] != [word for line in now for word in line]
    return was != now


def _directives(data: bytes | None) -> object:
    if data is None:
        return None
    return phrases([word for word in c_source.tokens(data) if word.directive >= 0])


def _words_by_line(path: str, data: bytes) -> dict[int, tuple[bytes, ...]]:
    """Of a file in which a line's end has a meaning. Lines with no word are left out."""
    lines: dict[int, tuple[bytes, ...]] = {}
    if path.endswith(".S"):
        for word in c_source.tokens(data):
            lines[word.line] = (*lines.get(word.line, ()), word.text)
        return lines
    for number, line in enumerate(data.split(b"\n"), 1):
        words = _SCRIPT_WORD.findall(line.rstrip())
        # CMake's `#[[` hides the lines that follow it.
        words = [word for word in words if not word.startswith(b"#") or word.startswith(b"#[")]
        if _CMAKE.fullmatch(path) and words[:1] == [b"\t"]:
            del words[0]
        if b"".join(words).strip():
            lines[number] = tuple(words)
    return lines


def _outside_lines(old: MarkedFile, new: MarkedFile) -> dict[int, str]:
    if _C.fullmatch(new.path):
        return changed_lines(*(Side(file, range(len(file.words))) for file in (old, new)))
    was, now = (_words_by_line(file.path, file.data) for file in (old, new))
    before, after = list(was), list(now)
    matcher = SequenceMatcher(None, list(was.values()), list(now.values()))
    lines = {}
    for kind, gone, _, start, end in matcher.get_opcodes():
        if kind == "delete":
            lines[(after[start:] or after[-1:] or [1])[0]] = old.line_text(before[gone])
        elif kind != "equal":
            lines |= {number: new.line_text(number) for number in after[start:end]}
    return lines
