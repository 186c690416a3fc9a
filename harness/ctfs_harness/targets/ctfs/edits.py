"""Which of the changes to ref-impl/ a campaign tests. Any other makes it incomplete."""

import re

from ctfs_harness.schema.crash import Edits
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.compiled import has_conditionals, left_out

# Nothing of ctFS is made from these.
_PROSE = re.compile(
    r"examples/.*|(.*/)?(README|NOTES|TODO|LICENSE|COPYING|CHANGELOG)(\.txt)?|.*\.(md|rst)",
    re.IGNORECASE,
)
# A build may find a new file of these kinds by itself. One of another kind has no effect until
# some file names it, and that is a change too.
_BUILT = re.compile(r".*\.(c|h|cc|cpp|hpp|inc|S|s|cmake)|(.*/)?(CMakeLists\.txt|Kbuild|Makefile)")


def edits_of(copy: Tree, baseline: Tree, *, binary: bool = False) -> Edits:
    changed = sorted(path for path in {*copy, *baseline} if copy.get(path) != baseline.get(path))
    if not changed:
        return Edits()
    new = left_out(copy, binary)
    # Of a file that is still there, the baseline can only have left out what an #if held.
    in_doubt = any(
        path not in copy or has_conditionals(baseline.get(path, b"")) for path in changed
    )
    old = left_out(baseline, binary) if in_doubt else {}

    def is_tested(path: str) -> bool:
        if path not in copy:
            return path in old and not old[path]
        return path in new and new[path] == old.get(path, [])

    def matters(path: str) -> bool:
        if path in new or path in old:
            return True
        return not _PROSE.fullmatch(path) and (path in baseline or bool(_BUILT.fullmatch(path)))

    return Edits(
        tested=tuple(path for path in changed if is_tested(path)),
        not_tested=tuple(path for path in changed if matters(path) and not is_tested(path)),
    )
