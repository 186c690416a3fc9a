"""The data that passes between the suites, the runner and the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ctfs_harness.bench.targets import Target
from ctfs_harness.lab.base import Finished


@dataclass(frozen=True)
class Settings:
    size: int
    repeat: int
    seed: int
    sync_each: bool = False


@dataclass(frozen=True)
class Footprint:
    """The most that one sample takes, in bytes."""

    storage: int
    memory: int


@dataclass(frozen=True)
class Trial:
    """One sample that is to be taken."""

    workload: str
    target: Target
    place: str  # a directory, or the PM device
    on_device: bool
    dax: bool  # the place must prove to be DAX
    seed: int
    settings: Settings


@dataclass(frozen=True)
class Sample:
    calls: int
    call_size: int
    ns: int
    cpu_ns: int
    page_faults: int
    prefault_ns: int
    prefault_faults: int
    dax: bool
    instructions: str  # the flush and the streaming copy that ctFS chose there
    pairs: int | None = None  # of entries that one pswap exchanged

    @property
    def ns_per_op(self) -> float:
        return self.ns / self.calls

    @property
    def cpu_share(self) -> float:
        # The processor's clock is read around the other one, so it can be a little ahead.
        return min(self.cpu_ns / max(self.ns, 1), 1)


class TargetFailedError(Exception):
    """The target crashed, hung, refused a call or returned wrong data."""


class TargetUnavailableError(Exception):
    """The target could not be set up, so nothing is known of it."""


Run = Callable[[Path, list[str], float], Finished]


@dataclass(frozen=True)
class Suite:
    name: str
    summary: str
    program: str  # the CMake target that drives it
    workloads: Mapping[str, str]  # each with a summary
    footprint: Callable[[int], Footprint]  # by --size
    measure: Callable[[Run, Path, Trial], Sample]
    # What it measures, if that is not file systems.
    own_targets: tuple[Target, ...] = ()
    min_sizes: Mapping[str, int] = field(default_factory=dict)  # the --size that a workload needs
    default_size: int | None = None  # in place of the lab's


@dataclass(frozen=True)
class Cell:
    """One row of a result."""

    suite: str
    workload: str
    target: str
