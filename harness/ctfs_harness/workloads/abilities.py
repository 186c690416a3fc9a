"""Fits a workload to a target that is not ctFS in process.

What no guest can do is known beforehand, and is taken out here. A call that one file system lacks
shows only when it is made, so the worker skips it (crashgen/fs/lacks.h).
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .calls import CALLS
from .model import Call, Workload
from .variants import closed, variants_of, with_variant

THREADS = "threads"
CUTS = "die and crash"
PSWAP = "raw pswap"
MOUNTINGS = "ctFS's mount options"
MKFS = "mkfs"
FILL = "fill"
GUEST_LACKS = frozenset({THREADS, CUTS, PSWAP, MOUNTINGS, MKFS, FILL})


@dataclass(frozen=True)
class Abilities:
    guarantee: str
    lacks: frozenset[str] = GUEST_LACKS
    mountings: int = 0
    """The bits of the mount options that it has all the same."""

    @property
    def needs_syncs(self) -> bool:
        return self.guarantee in ("fsync", "atomic")

    def lacked_by(self, calls: Iterable[Call]) -> list[str]:
        return sorted({need for call in calls if (need := _need(call, self)) in self.lacks})


def _need(call: Call, abilities: Abilities) -> str:
    if call.thread:
        return THREADS
    if call.cut:
        return CUTS
    if CALLS[call.op].raw:
        return PSWAP
    if call.op == "mount" and int(call.args[0]) & ~abilities.mountings:
        return MOUNTINGS
    return {"mkfs": MKFS, "fill": FILL}.get(call.op, "")


def obstacle(workload: Workload, abilities: Abilities) -> str | None:
    """What the target lacks and the workload is about, so that it makes no sense without."""
    in_setup, crashed = abilities.lacked_by(workload.setup), abilities.lacked_by(workload.calls)
    essential = [each for each in in_setup + crashed if each in (THREADS, CUTS, PSWAP)]
    essential += [each for each in in_setup if each == MOUNTINGS]
    if all(_need(call, abilities) in abilities.lacks for call in workload.calls):
        essential += crashed
    return essential[0] if essential else None


def stripped(workload: Workload, abilities: Abilities) -> Workload:
    """The rest of a workload that has no `obstacle`. A mount stays, without its options."""

    def rest(calls: Iterable[Call]) -> tuple[Call, ...]:
        plain = (
            replace(c, args=(0,)) if abilities.lacked_by([c]) == [MOUNTINGS] else c for c in calls
        )
        return tuple(call for call in plain if _need(call, abilities) not in abilities.lacks)

    lacked = tuple(abilities.lacked_by(workload.setup + workload.calls))
    setup, calls = rest(workload.setup), rest(workload.calls)
    return replace(workload, setup=setup, calls=calls, without_use_of=lacked)


def adapt(workload: Workload, abilities: Abilities, *, as_written: bool = False) -> Workload | None:
    """Nothing, if it has an `obstacle`. Its name decides which of its variants it becomes."""
    if obstacle(workload, abilities):
        return None
    workload = stripped(workload, abilities)
    variants = variants_of(workload) if abilities.needs_syncs else ()
    if not variants:
        return workload
    if as_written:
        return closed(workload)
    return with_variant(workload, variants[zlib.crc32(workload.name.encode()) % len(variants)])
