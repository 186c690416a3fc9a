"""Decides which workload comes next.

A run shows *features*: the branches of ctFS that it took, the patterns in which it stored, and its
size. A workload is a *find* if it passes, and shows a feature that none has shown, or shows one at
half the cost. The next workload is a find with a few changes, so what reached new ground is
explored further, and what is cheap replaces what is dear. Until the corpus is used up, every other
workload comes from there.

A draft that is likely to cost ten times as much is run a tenth as often. So large workloads get
their share of the time, and no more.

Workloads run side by side, and yet their sequence must not depend on which ends first. So the
outcomes are taken in order, and a workload descends only from finds that lie a lag (`Terrain.lag`)
or more before it. Nothing here reads a clock. The seed and the list of finds decide all that
follows, and that list is all that is saved.
"""

import random
import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ctfs_harness.fuzz import moves
from ctfs_harness.fuzz.draft import read_draft
from ctfs_harness.fuzz.shape import likely_states, shape_features, shape_of
from ctfs_harness.fuzz.terrain import Terrain
from ctfs_harness.schema.fuzz import Find
from ctfs_harness.workloads import Workload, WorkloadError, parse
from ctfs_harness.workloads.corpus import Member

_MOST_LINES = 60
_LATEST_FINDS = 32
_MARKS = 1 << 16  # A feature below this stands for code.


@dataclass(frozen=True)
class Candidate:
    """`number` is its place among the workloads of all shards."""

    position: int
    number: int
    text: str
    workload: Workload
    file: str | None = None
    """In the corpus, if it comes from there."""


class Ledger:
    """Has the cheapest find for each feature."""

    def __init__(self, finds: Iterable[Find] = ()) -> None:
        self._finds: list[Find] = []
        self._owners: dict[int, int] = {}
        self._owned: dict[int, int] = {}  # how many features, for each find that has any
        for find in finds:
            self.add(find)

    def __len__(self) -> int:
        return len(self._finds)

    @property
    def features(self) -> int:
        return len(self._owners)

    def best(self) -> list[Find]:
        """The finds that are the cheapest for some feature, oldest first."""
        return [self._finds[index] for index in self._owned]

    def gains(self, features: Iterable[int], cost: int) -> list[int]:
        owners, finds = self._owners, self._finds
        return sorted(f for f in features if f not in owners or 2 * cost <= finds[owners[f]].cost)

    def add(self, find: Find) -> None:
        index = len(self._finds)
        self._finds.append(find)
        for (feature,) in struct.iter_unpack(">I", bytes.fromhex(find.features)):
            if (old := self._owners.get(feature)) is not None:
                if self._finds[old].cost <= find.cost:
                    continue
                self._owned[old] -= 1
                if not self._owned[old]:
                    del self._owned[old]
            self._owners[feature] = index
            self._owned[index] = self._owned.get(index, 0) + 1


class Fuzzer:
    """One shard's. It has its share of the `corpus`, and goes on from its earlier `finds`."""

    def __init__(
        self,
        seed: int,
        corpus: Sequence[Member],
        shard: int = 1,
        shards: int = 1,
        finds: Iterable[Find] = (),
        terrain: Terrain | None = None,
    ) -> None:
        self.terrain = terrain or Terrain()
        self.corpus = self.terrain.seeds(corpus)[shard - 1 :: shards]
        self.finds = list(finds)
        self.ledger = Ledger(self.finds)
        self._seed, self._shard, self._shards = seed, shard, shards
        self._ancestors = Ledger()  # as `ledger` was a lag ago

    def make(self, position: int) -> Candidate:
        """Ask in order, and only once `learn` has had all that lie a lag or more before."""
        number = position * self._shards + self._shard - 1
        if position % 2 == 0 and position // 2 < len(self.corpus):
            member = self.corpus[position // 2]
            workload = self.terrain.fitted(member.workload())
            assert workload, "a seed has no obstacle"
            return Candidate(position, number, member.text, workload, member.file)

        for find in self.finds[len(self._ancestors) :]:
            if find.position <= position - self.terrain.lag:
                self._ancestors.add(find)
        rng = random.Random(f"fuzz {self._seed} {number}")
        best = self._ancestors.best()
        with_code = [find for find in best if int(find.features[:8], 16) < _MARKS]
        # What was found last lies at the edge of what is known.
        parents = [best, with_code, best[-_LATEST_FINDS:], with_code[-_LATEST_FINDS:]]
        parents = [each for each in parents if each]
        while True:
            if text := _draw(rng, parents, self.terrain, position):
                try:
                    workload = self.terrain.fitted(parse(text, f"fuzz-{self._seed}-{number}"))
                except WorkloadError:
                    continue
                if workload and not workload.without_use_of:
                    return Candidate(position, number, text, workload)

    def learn(
        self, candidate: Candidate, features: Collection[int], phases: Collection[str], states: int
    ) -> None:
        """Of one that may be kept. `phases` are those in which it was crashed, if it stored."""
        draft = _draft_of(candidate.text)
        cost = shape_of(draft).cost(states)
        sizes = shape_features(draft, phases) | self.terrain.features(draft) if phases else ()
        if gains := self.ledger.gains({*features, *sizes}, cost):
            find = Find(
                position=candidate.position,
                text=candidate.text,
                states=states,
                cost=cost,
                features="".join(f"{feature:08x}" for feature in gains),
            )
            self.finds.append(find)
            self.ledger.add(find)


_draft_of = lru_cache(maxsize=4096)(read_draft)


def _draw(
    rng: random.Random, parents: Sequence[Sequence[Find]], terrain: Terrain, position: int
) -> str | None:
    """A workload's text, or None if what was drawn is not worth its cost."""
    if parents and rng.random() < 0.93:
        parent = rng.choice(rng.choice(parents))
        old = _draft_of(parent.text)
        other = _draft_of(rng.choice(parents[0]).text)
        if max(len(old.lines), len(other.lines)) > _MOST_LINES:
            return None
        draft = moves.changed(rng, old, other, terrain.moves)
        if draft == old or len(draft.lines) > _MOST_LINES:
            return None
        states = parent.states * likely_states(draft) // likely_states(old)
    else:
        draft = terrain.moves.fresh(rng)
        draft = moves.changed(rng, draft, draft, terrain.moves) if rng.random() < 0.5 else draft
        states = 0
    odds = terrain.odds(shape_of(draft), max(states, likely_states(draft)), position)
    return draft.text() if odds and rng.random() <= odds else None
