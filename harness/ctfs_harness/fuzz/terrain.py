"""What the fuzzer may write for one kind of target, and what it can afford there."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.fuzz.draft import Draft, Line, read_draft
from ctfs_harness.fuzz.moves import IN_A_GUEST, IN_PROCESS, Moves
from ctfs_harness.fuzz.shape import Shape, likely_states, shape_of
from ctfs_harness.workloads import Workload
from ctfs_harness.workloads.abilities import Abilities, adapt, obstacle
from ctfs_harness.workloads.arguments import MIB
from ctfs_harness.workloads.corpus import Member

_CROWD = 1000  # No other suite has so many files, so they get more time.


@dataclass(frozen=True, kw_only=True)
class Terrain:
    """The defaults are for ctFS in process. Costs are those of `Shape.cost`."""

    moves: Moves = IN_PROCESS
    lag: int = 48
    """The most workloads that run at once, and so the youngest that a parent can be."""
    cheap: int = 1200
    """A draft that is likely to cost no more is always run."""
    cheap_crowd: int = 5000
    dearest_at_first: int = 30_000
    """The dearest that is run at all starts low, so that none takes up most of a short run."""
    dearest: int = 200_000

    def odds(self, shape: Shape, states: int, position: int) -> float:
        """The chance that a draft is run, at this place in the sequence."""
        cost = shape.cost(states)
        if cost > min(self.dearest_at_first * (1000 + position) // 1000, self.dearest):
            return 0
        return (self.cheap_crowd if shape.names > _CROWD else self.cheap) / cost

    def fitted(self, workload: Workload) -> Workload | None:
        """As it is to be run, or nothing if it cannot be."""
        return workload

    def seeds(self, corpus: Sequence[Member]) -> Sequence[Member]:
        return corpus

    def features(self, draft: Draft) -> set[int]:
        """Those that its text shows, beside its size."""
        return set()


@dataclass(frozen=True, kw_only=True)
class GuestTerrain(Terrain):
    """Its checks are a thousand times slower, its device is small, and its code has no marks."""

    abilities: Abilities
    moves: Moves = IN_A_GUEST
    lag: int = 16
    cheap: int = 400
    cheap_crowd: int = 400
    dearest_at_first: int = 3000
    dearest: int = 10_000

    def odds(self, shape: Shape, states: int, position: int) -> float:
        return super().odds(shape, states, position) if _fits_a_guest(shape) else 0

    def fitted(self, workload: Workload) -> Workload | None:
        return adapt(workload, self.abilities)

    def seeds(self, corpus: Sequence[Member]) -> Sequence[Member]:
        """Of those that ship, which were chosen for ctFS, only the cheap ones."""
        shipped = sources.source_root() / "workloads"

        def is_wanted(member: Member) -> bool:
            draft = read_draft(member.text)
            is_cheap = self.odds(shape_of(draft), likely_states(draft), 0) >= 1
            return is_cheap or not Path(member.file).is_relative_to(shipped)

        return [m for m in corpus if is_wanted(m) and not obstacle(m.workload(), self.abilities)]

    def features(self, draft: Draft) -> set[int]:
        """Each two calls in a row. Recovery acts on their order, and shows that in no store."""
        lines = [_manner(line) for line in (*draft.setup[-1:], *draft.calls)]
        return {zlib.crc32(f"{first} then {second}".encode()) for first, second in pairwise(lines)}


def _fits_a_guest(shape: Shape) -> bool:
    """The smallest device has 16 MiB, and a file system that copies on write needs room to."""
    return shape.written <= 2 * MIB and shape.reach <= 16 * MIB and not shape.image


def _manner(line: Line) -> str:
    modes = (word for parameter, word in line.arguments() if parameter.kind_name == "allocation")
    return " ".join([line.signature.step, *modes])
