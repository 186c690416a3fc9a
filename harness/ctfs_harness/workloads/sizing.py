"""The size of the image for a workload that does not ask for one."""

from __future__ import annotations

from collections.abc import Sequence

from .arguments import GIB, KIB, MIB
from .model import Call

MIN_IMAGE = 1 * MIB
MAX_IMAGE = 1 * GIB
PAGE = 4 * KIB
HUGE_PAGE = 2 * MIB

_WRITES = frozenset(
    {"pwrites", "append", "write", "fwrite", "pwrite", "fallocate", "ffallocate", "mmap"}
)
_CREATES = frozenset({"create", "mkdir", "symlink", "link", "open"})
_TRUNCATES = frozenset({"truncate", "ftruncate"})


def image_size_for(calls: Sequence[Call]) -> int:
    """A size on which no call runs out of space, unless the workload fills the image."""
    lengths = [_length(call) for call in calls if call.op in _WRITES]
    backed = [int(call.args[1]) * PAGE for call in calls if call.op == "back"]
    # A strict overwrite holds a second copy while it runs.
    need = MIN_IMAGE + sum(lengths) + max(lengths, default=0) + sum(backed)
    need += 4 * PAGE * (len(lengths) + len(backed))
    need += PAGE * sum(call.op in _CREATES for call in calls)
    large = sum(map(_reaches_huge_pages, calls))
    if large or sum(lengths) + sum(backed) >= HUGE_PAGE:
        need += HUGE_PAGE * (2 + min(large, 8))
    unit = MIB if need < 2 * HUGE_PAGE else HUGE_PAGE
    return min(-(-need // unit) * unit, MAX_IMAGE)


def _length(call: Call) -> int:
    return int(call.args[-1]) * (int(call.args[1]) if call.op == "pwrites" else 1)


def _reaches_huge_pages(call: Call) -> bool:
    if call.op not in _WRITES | _TRUNCATES:
        return False
    return sum(arg for arg in call.args if isinstance(arg, int)) > HUGE_PAGE - 64 * KIB
