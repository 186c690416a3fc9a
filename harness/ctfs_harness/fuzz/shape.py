"""How large a workload is: what that makes it cost, and what is new about it.

Code that stops at the 64th inode runs the same lines, and makes the same stores, as code that does
not. So size counts as a feature of its own. Each measure is rounded to a class, and each class is
paired with each system call that was crashed, each prefix, and each phase of ctFS that a crash fell
in.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from ctfs_harness.fuzz.draft import Draft
from ctfs_harness.fuzz.scene import Scene, amounts
from ctfs_harness.workloads.arguments import KIB, MIB
from ctfs_harness.workloads.sizing import MIN_IMAGE, PAGE

# The unit of cost is the check of one crash state of a tiny tree. These cost as much again.
_NAMES_A_UNIT = 6
_BYTES_A_UNIT = 256 * KIB
_IMAGE_A_UNIT = 256 * KIB  # once a run, and not in each state
# To make a tree, on ctFS and on Linux, costs about as much as to check it so many times.
_STATES_A_RUN = 24

_STATES_A_CALL, _STATES_AN_OVERWRITE = 25, 120
_SCHEDULES = 10  # for a pair of threads, or a prefix


@dataclass(frozen=True)
class Shape:
    names: int
    inodes: int
    written: int
    reach: int  # the furthest offset
    image: int
    calls: int
    left_free: int | None  # by a `fill`

    def cost(self, states: int) -> int:
        """Stands for the time of a run that checks so many states, and is the same everywhere."""
        weight = 1 + self.names / _NAMES_A_UNIT + self.written / _BYTES_A_UNIT
        return int(weight * (states + _STATES_A_RUN)) + self.image // _IMAGE_A_UNIT + self.calls

    def classes(self) -> list[str]:
        classes = [
            f"names {_magnitude(self.names // 16, 4)}",
            f"inodes {_magnitude(self.inodes // 16, 4)}",
            f"written {_magnitude(self.written // (32 * KIB), 8)}",
            f"reach {_magnitude(self.reach // PAGE, 8)}",
            f"image {_magnitude(self.image // (16 * MIB), 4)}",
        ]
        if self.left_free is not None:
            classes.append(f"free {_magnitude(self.left_free // PAGE, 16)}")
        return classes


def shape_of(draft: Draft) -> Shape:
    written = reach = 0
    left_free = None
    for line in draft.lines:
        found = amounts(line)
        length = found.get("length", 0) + found.get("pieces", 0)
        if line.op == "fill":
            length, left_free = draft.image or MIN_IMAGE, found.get("offset", 0)
        elif "read" in line.signature.step:
            length = 0
        elif line.signature.raw:
            length = PAGE * int(line.words[1]) if line.signature.setup_only else 0
        written += length * line.times
        reach = max(reach, sum(found.values()) * (PAGE if line.signature.raw else 1))
    written = min(written, draft.image or written)
    calls = sum(line.times for line in draft.lines)
    scene = Scene(draft.lines)
    return Shape(scene.names, scene.inodes, written, reach, draft.image, calls, left_free)


def likely_states(draft: Draft) -> int:
    """A guess, for a draft that has not run."""
    states = 0
    for line in draft.calls:
        kinds = {parameter.kind_name: word for parameter, word in line.arguments()}
        may_tear = "offset" in kinds and not kinds.keys().isdisjoint(("length", "pieces"))
        steps = line.times * int(kinds.get("repeats", 1))
        if line.signature.step == "store":  # Each page may fault, and so has its own crash points.
            steps *= 1 + amounts(line).get("length", 0) // PAGE
        states += steps * (_STATES_AN_OVERWRITE if may_tear else _STATES_A_CALL)
    schedules = sum(_SCHEDULES for line in draft.lines if line.prefix or line.thread == 1)
    return max(states, 1) * max(schedules, 1)


def shape_features(draft: Draft, phases: Iterable[str]) -> set[int]:
    events = {*phases, *(line.signature.step for line in draft.calls)}
    events |= {line.prefix for line in draft.lines if line.prefix}
    classes = shape_of(draft).classes()
    return {zlib.crc32(f"{size} {event}".encode()) for size in classes for event in events}


def _magnitude(amount: int, base: int) -> int:
    return 1 + _magnitude(amount // base, base) if amount else 0
