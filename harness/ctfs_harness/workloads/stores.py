"""The suite `stores`: a store through a mapping, any two calls that bear on it, and a sync.

ctFS sees no such store, and must remember from call to call what is still to be flushed.
"""

from __future__ import annotations

from itertools import product

from .sequences import Choice, setup_for

# The file has two pages.
_STORES = ("store a 10 20", "store a 4990 9")
_BETWEEN = (
    *_STORES,
    "msync a 0 4k",
    "msync a 4k 4k",
    "munmap a",
    "close a",
    "fsync a",
    "truncate /A/foo 4500",
    "append /A/foo 4k",
    "pwrite a 20 8",
)
_SYNCS = ("fsync b", "sync")
_MEMBERS = tuple(product(_STORES, _BETWEEN, _BETWEEN, _SYNCS))

COUNT = len(_MEMBERS)


def text(index: int, _seed: int) -> str:
    calls = _MEMBERS[index]
    return setup_for([Choice(calls[0], "open")]) + "".join(f"{call}\n" for call in calls)
