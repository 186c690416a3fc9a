"""The threads suite: every pair of calls from a list, one in each of two threads."""

from __future__ import annotations

from itertools import combinations_with_replacement

from .sequences import Step, setup_for

# They meet on one file, on one name, in one directory, in the allocator, or not at all.
_STEPS = (
    Step("create /A/new"),
    Step("mkdir /B/sub"),
    Step("rmdir /B"),
    Step("unlink /A/foo"),
    Step("link /A/foo /B/foo"),
    Step("link /bar /A/new"),
    Step("rename /A/foo /bar"),
    Step("rename /bar /A/new"),
    Step("rename /A /B/sub"),
    Step("rename /B /A/new"),
    Step("chmod /bar 600"),
    Step("append /bar 4k"),
    Step("fwrite b 200", "open"),
    Step("pwrite a 4990 30", "open"),
    Step("pread b 4000 2000", "open"),
    Step("truncate /A/foo 77"),
)
_PAIRS = tuple(combinations_with_replacement(_STEPS, 2))

COUNT = len(_PAIRS)


def text(index: int, _seed: int) -> str:
    first, second = _PAIRS[index]
    return f"{setup_for((first, second))}thread 1\n{first.call}\nthread 2\n{second.call}\njoin\n"
