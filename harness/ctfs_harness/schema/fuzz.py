"""What one shard's fuzzer has done. It is also all that the fuzzer needs to go on."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from ctfs_harness.schema.common import Count, Seconds
from ctfs_harness.schema.text import count

# Among so many workloads, it is no accident if most are refused.
_FAIR_SAMPLE = 20


@dataclass(frozen=True, kw_only=True)
class Find:
    """A workload that was the first to show some features, or showed them at half the cost.

    `features` has eight hexadecimal digits for each of those, in rising order.
    `states` is the mean of its runs.
    """

    position: Count
    text: str
    states: Count
    cost: Count
    features: Annotated[str, Meta(pattern="^(?:[0-9a-f]{8})+$")]


@dataclass(frozen=True)
class Unchecked:
    """A workload that could not be checked. It may be in no file, so its text is here."""

    run: str
    message: str
    text: str


@dataclass(frozen=True, kw_only=True)
class FuzzShare:
    """Of the workloads that it `tried`, some were `discarded` as too large or not fitting.

    `corpus` counts its share of the corpus, and `passed` has the file names of those that ran and
    passed.
    """

    tried: Count = 0
    discarded: Count = 0
    runs: Count = 0
    seconds: Seconds = 0
    finished: bool = False
    corpus: Count = 0
    corpus_tried: Count = 0
    passed: tuple[str, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    finds: tuple[Find, ...] = ()

    @property
    def gaps(self) -> list[str]:
        gaps = [f"{each.run}: {each.message}" for each in self.unchecked]
        if not self.finished:
            gaps.append(f"the fuzzer was stopped early, after {count(self.tried, 'workload')}")
        if self.discarded > self.tried // 2 and (self.tried >= _FAIR_SAMPLE or not self.runs):
            gaps.append(f"{self.discarded:,} of the fuzzer's {self.tried:,} workloads were refused")
        return gaps
