"""The size of a workload's image, and the refusal of a workload that is too large to run."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

from .arguments import COLLAPSE_RANGE, GIB, INSERT_RANGE, KIB, MIB, PUNCH_HOLE, pieces_of, show_size
from .calls import CALLS
from .footprint import first_over
from .model import Call, Workload

MIN_IMAGE = 1 * MIB
MAX_IMAGE = 1 * GIB
MAX_WRITTEN = 2 * GIB  # a worker holds every byte, several times over
PAGE = 4 * KIB
HUGE_PAGE = 2 * MIB


def _calls_with(*steps: str) -> frozenset[str]:
    return frozenset(op for op, call in CALLS.items() if call.step in steps and not call.setup_only)


_WRITES = _calls_with("write", "pwrite", "fallocate", "mmap", "store")
_ALLOCATES = _calls_with("fallocate")
_CREATES = _calls_with("mkdir", "symlink", "link", "flink", "open") | {"create"}
_TRUNCATES = _calls_with("truncate", "ftruncate")


class TooLargeError(ValueError):
    """`line` has the call that takes the workload past a limit."""

    def __init__(self, call: Call, cause: str) -> None:
        super().__init__(cause)
        self.line = call.line


def image_size_for(setup: Sequence[Call], calls: Sequence[Call], asked: int = 0) -> int:
    """The size asked for, or else one on which no call but `fill` runs out of space."""
    both = [*setup, *calls]
    size = asked or _ample_size(both)
    if not asked and size > MAX_IMAGE:
        fits = bisect_right(range(len(both)), MAX_IMAGE, key=lambda i: _ample_size(both[: i + 1]))
        raise TooLargeError(
            both[fits],
            f"from here on the workload does not fit: it writes {_rough(_written(both, size))}, "
            f"and the largest image is {show_size(MAX_IMAGE)}. Write less, or add an `image` line "
            "if calls reuse space or are meant to give ENOSPC",
        )
    if asked and (call := first_over(setup, asked)):
        raise TooLargeError(
            call,
            f"the set-up does not fit the image: from here on its files need more than "
            f"{show_size(asked)}. Write less, or ask for a larger `image`",
        )
    if (written := _written(both, size)) > MAX_WRITTEN:
        fits = bisect_right(
            range(len(both)), MAX_WRITTEN, key=lambda i: _written(both[: i + 1], size)
        )
        raise TooLargeError(
            both[fits],
            f"from here on the workload does not fit in memory: it writes {_rough(written)}, "
            f"and the most is {show_size(MAX_WRITTEN)}. Use fewer or smaller writes",
        )
    return size


def space_needed(workload: Workload) -> int:
    """What its files may take on any file system, were no block ever used again."""
    calls = (*workload.setup, *workload.calls)
    writes = [(_length(call), _times(call)) for call in calls if call.op in _WRITES]
    data = sum((length + 2 * PAGE) * times for length, times in writes)
    # One that asks for its image reuses space, or means to run out of it.
    return min(data + 2 * PAGE * sum(call.op in _CREATES for call in calls), workload.image_size)


def _ample_size(calls: Sequence[Call]) -> int:
    lengths = [_length(call) * _times(call) for call in calls if call.op in _WRITES]
    backed = [int(call.args[1]) * PAGE for call in calls if call.op == "back"]
    # A write takes no more new pages than its length, whether they are staged or not. Only in a
    # mapped file can it take both its pages and a copy in the log.
    spare = max(lengths, default=0)
    if _copying_shifts(calls):
        spare = 2 * _longest_file(calls)
    elif not _maps(calls):
        spare = min(spare, HUGE_PAGE)
    need = MIN_IMAGE + sum(lengths) + spare + sum(backed)
    need += (sum(lengths) + sum(backed)) // HUGE_PAGE * 4 * PAGE  # page tables, and pswap's log
    need += 4 * PAGE * (len(lengths) + len(backed))
    need += PAGE * sum(call.op in _CREATES for call in calls)
    large = sum(map(_reaches_huge_pages, calls))
    if large or sum(lengths) + sum(backed) >= HUGE_PAGE:
        need += HUGE_PAGE * (2 + min(large, 8))
    unit = MIB if need < 2 * HUGE_PAGE else HUGE_PAGE
    return -(-need // unit) * unit


def _written(calls: Sequence[Call], image_size: int) -> int:
    """A write that is longer than the image is sure to fail, and does not count."""
    shifts = _copying_shifts(calls)
    total = shifts * min(_longest_file(calls), image_size) if shifts else 0
    for call in calls:
        if call.op in _WRITES and _length(call) <= image_size:
            total += _length(call) * _times(call)
        elif call.op in ("back", "fill"):
            total += int(call.args[1]) * PAGE if call.op == "back" else image_size
    return total


def _maps(calls: Sequence[Call]) -> bool:
    return any(call.op in ("mmap", "store", "msync") for call in calls)


def _copying_shifts(calls: Sequence[Call]) -> int:
    """To collapse or insert a range of a mapped file copies the rest of it, holes and all."""
    if not _maps(calls):
        return 0
    return sum(_has_mode(call, COLLAPSE_RANGE | INSERT_RANGE) for call in calls)


def _rough(size: int) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size // MIB} MiB"


def _has_mode(call: Call, bits: int) -> bool:
    return call.op in _ALLOCATES and bool(int(call.args[3]) & bits)


@lru_cache(maxsize=1024)
def _length(call: Call) -> int:
    """Of the data that one step of a call adds."""
    if _has_mode(call, PUNCH_HOLE | COLLAPSE_RANGE | INSERT_RANGE):
        return 0
    return _named(call, "LENGTH", "LENGTHS")


def _named(call: Call, *names: str) -> int:
    """The sum of the call's arguments that have these names."""
    pairs = zip(CALLS[call.op].parameters, call.args, strict=True)
    return sum(sum(pieces_of(value)) for parameter, value in pairs if parameter.name in names)


def _longest_file(calls: Sequence[Call]) -> int:
    """No file can pass the furthest offset that is named, plus all that is added."""
    named = max((_named(call, "OFFSET", "SIZE") for call in calls), default=0)
    return named + sum(_named(call, "LENGTH", "LENGTHS") * _times(call) for call in calls)


def _times(call: Call) -> int:
    return int(call.args[1]) if call.op == "pwrites" else 1


@lru_cache(maxsize=1024)
def _reaches_huge_pages(call: Call) -> bool:
    if call.op not in _WRITES | _TRUNCATES:
        return False
    return _named(call, "OFFSET", "SIZE", "LENGTH", "LENGTHS") > HUGE_PAGE - 64 * KIB
