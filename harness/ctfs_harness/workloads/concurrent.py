"""The threads suite: every pair of calls from a list, one in each of two threads."""

from __future__ import annotations

from itertools import combinations_with_replacement

from .sequences import Choice, setup_for

# They meet on one file, on one name, in one directory, in the allocator, or not at all.
_CHOICES = (
    Choice("create /A/new"),
    Choice("mkdir /B/sub"),
    Choice("rmdir /B"),
    Choice("unlink /A/foo"),
    Choice("link /A/foo /B/foo"),
    Choice("link /bar /A/new"),
    Choice("rename /A/foo /bar"),
    Choice("rename /bar /A/new"),
    Choice("rename /A /B/sub"),
    Choice("rename /B /A/new"),
    Choice("chmod /bar 600"),
    Choice("append /bar 4k"),
    Choice("fwrite b 200", "open"),
    Choice("pwrite a 4990 30", "open"),
    Choice("pread b 4000 2000", "open"),
    Choice("truncate /A/foo 77"),
)
_PAIRS = tuple(combinations_with_replacement(_CHOICES, 2))

COUNT = len(_PAIRS)


def text(index: int, _seed: int) -> str:
    first, second = _PAIRS[index]
    return f"{setup_for((first, second))}thread 1\n{first.call}\nthread 2\n{second.call}\njoin\n"
