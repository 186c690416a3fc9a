"""Which of the changes in a copy of ref-impl/ a campaign tests."""

import posixpath
import re
from dataclasses import dataclass

from ctfs_harness import sources
from ctfs_harness.sources import Tree
from ctfs_harness.text import count, listed

# CTFS_CORE_SOURCES and CTFS_INCLUDE_DIRS, as ref-impl/CMakeLists.txt sets them.
_CORE_SOURCE = re.compile(r"(ctk|libctu)/[^/]+\.c")
_INCLUDE_DIRS = ("libctu/include", "")
# A binary recorder also sees the real flushes, fences and copies.
_PRIMITIVES = ("libctu/host/pm_x86.c", "libctu/host/pmemcheck.c")

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


@dataclass(frozen=True)
class Edits:
    """The files that were changed, added or removed, by whether the recorded build has them."""

    tested: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()

    @property
    def all_missed(self) -> bool:
        """Whether there are changes, and yet the ctFS under test is the shipped one."""
        return bool(self.not_tested) and not self.tested

    @property
    def notes(self) -> list[str]:
        if not self.not_tested:
            return []
        files = count(len(self.not_tested), "changed file")
        return [f"not tested: {files} outside the recorded build: {listed(self.not_tested)}"]


def edits_of(copy: Tree, *, binary: bool = False) -> Edits:
    """Compares `copy` with the shipped ref-impl/."""
    shipped = sources.read_ref_impl()
    changed = {path for path in {*copy, *shipped} if copy.get(path) != shipped.get(path)}
    if not changed:
        return Edits()
    recorded = recorded_files(copy, binary) | (recorded_files(shipped, binary) - set(copy))
    return Edits(tuple(sorted(changed & recorded)), tuple(sorted(changed - recorded)))


def recorded_files(tree: Tree, binary: bool = False) -> set[str]:
    """The core's sources, and the files of `tree` that they include."""
    found = {
        path for path in tree if _CORE_SOURCE.fullmatch(path) or (binary and path in _PRIMITIVES)
    }
    unread = list(found)
    while unread:
        path = unread.pop()
        code = _COMMENT.sub(lambda match: match[1] or b" ", tree[path])
        for quote, name in _INCLUDE.findall(code):
            beside = [posixpath.dirname(path)] if quote == b'"' else []
            places = (
                posixpath.normpath(posixpath.join(folder, name.decode(errors="surrogateescape")))
                for folder in (*beside, *_INCLUDE_DIRS)
            )
            header = next((place for place in places if place in tree), None)
            if header and header not in found:
                found.add(header)
                unread.append(header)
    return found
