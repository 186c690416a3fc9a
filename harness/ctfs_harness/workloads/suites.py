"""The table of generated suites. A workload is made when it is asked for, and not kept."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from . import concurrent, generator, life, promises, sizes, stores
from .model import Workload, WorkloadError
from .parser import parse
from .sequences import CORE, EVERY, WIDER, sequences_of


@dataclass(frozen=True)
class Suite:
    """`suite[i]` is the workload `NAME-i`, or `NAME-SEED-i` if the suite depends on a seed."""

    name: str
    summary: str
    count: int
    text: Callable[[int, int], str]  # of an index and a seed
    seeded: bool = False
    seed: int = 0

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Workload:
        if not 0 <= index < self.count:
            raise IndexError(f"{self.name} has workloads 0 to {self.count - 1}")
        return parse(self.text(index, self.seed), self.name_of(index))

    def __iter__(self) -> Iterator[Workload]:
        return (self[index] for index in range(self.count))

    def name_of(self, index: int) -> str:
        """The name under which `load` finds a member."""
        return f"{self.name}-{self.seed}-{index}" if self.seeded else f"{self.name}-{index}"

    def with_seed(self, seed: int) -> Suite:
        return replace(self, seed=seed) if self.seeded else self

    def sample(self, fraction: float, seed: int) -> list[int]:
        return sample_of(self.name, self.count, fraction, seed)


def sample_of(name: str, count: int, fraction: float, seed: int) -> list[int]:
    """The indices of a seeded share of a suite, in order, and at least one."""
    if not 0 < fraction <= 1:
        raise ValueError("a sample is more than 0 and at most 1 of a suite")
    size = max(1, math.ceil(round(fraction * count, 6)))
    return sorted(random.Random(f"{name} {seed}").sample(range(count), size))


SUITES: dict[str, Suite] = {
    suite.name: suite
    for suite in (
        Suite("seq1", "every single call on a small tree", *sequences_of(EVERY, 1)),
        Suite("seq2", "every sequence of two calls", *sequences_of(CORE + WIDER, 2)),
        Suite("seq3", "every sequence of three calls", *sequences_of(CORE, 3)),
        Suite("later", "seq1, after the clock has moved", life.LATER_COUNT, life.later_text),
        Suite("life", "each call cut short, and others after it", life.LIFE_COUNT, life.life_text),
        Suite("mounts", "seq1 and life, mounted otherwise", life.MOUNTS_COUNT, life.mounts_text),
        Suite("sizes", "every three changes to the size of a new file", sizes.COUNT, sizes.text),
        Suite("stores", "stores through a mapping, and their syncs", stores.COUNT, stores.text),
        Suite("threads", "two threads inside calls at once", concurrent.COUNT, concurrent.text),
        Suite("promises", "a call or two for each promise", promises.COUNT, promises.text),
        Suite("random", "long workloads drawn from --seed", 100, generator.text, seeded=True),
    )
}


def suite_member(name: str) -> Workload | None:
    """The workload that `Suite.name_of` gave this name, or None if it names no suite."""
    match = re.fullmatch(r"([a-z0-9]+?)(?:-(-?[0-9]{1,30}))?-([0-9]{1,30})", name)
    suite = SUITES.get(match[1]) if match else None
    if not match or suite is None or suite.seeded != (match[2] is not None):
        return None
    try:
        return suite.with_seed(int(match[2] or 0))[int(match[3])]
    except IndexError as error:
        raise WorkloadError(name, None, str(error)) from None
