"""The data that passes between the suites, the runner and the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from ctfs_harness.lab.base import Command, Lab
from ctfs_harness.schema.bench import Skipped
from ctfs_harness.targets.model import EMBEDDED, Target

_TRACED_SLOWDOWN = 10

Tools = Mapping[str, Path]
"""The programs and files of this machine that a suite needs in its lab, by a name of its own."""


@dataclass(frozen=True)
class Settings:
    size: int
    repeat: int  # the rounds, or the least of them if the run is given time for more
    seed: int
    sync_each: bool = False
    keys: bool = False
    timeout: float | None = None  # of one command, in place of the suite's own
    counts_instructions: bool = False  # the lab's clock does, one a nanosecond


@dataclass(frozen=True)
class Footprint:
    """The most that one sample takes, in bytes."""

    storage: int
    memory: int


@dataclass(frozen=True)
class Place:
    """Where one sample keeps its files."""

    path: str  # a directory as a wrapped command sees it, or the PM device
    wrap: Command = ()
    on_device: bool = False
    dax: bool = False  # it must prove to be DAX
    backing: str = ""  # the directory or the device that really holds the data
    capacity: int | None = None  # of the device or the image that was formatted


@dataclass(frozen=True)
class Trial:
    """One sample that is to be taken."""

    lab: Lab
    tools: Tools
    workload: str
    target: Target
    place: Place
    seed: int
    settings: Settings
    traced: bool = False  # it is for counting the calls that reach the kernel, and has no true time

    @property
    def backend_arguments(self) -> list[str]:
        """On a device, our drivers take the module unless they are told."""
        return ["--embedded"] if self.place.on_device and self.target.backend == EMBEDDED else []

    def timeout(self, usual: float) -> float:
        return (self.settings.timeout or usual) * (_TRACED_SLOWDOWN if self.traced else 1)


@dataclass(frozen=True)
class Passed:
    """The calls on files' data that reached the kernel."""

    reads: int
    writes: int
    queued: int  # through AIO or io_uring, in either direction

    @property
    def total(self) -> int:
        return self.reads + self.writes + self.queued


@dataclass(frozen=True)
class Sample:
    calls: int
    call_size: int
    ns: int
    cpu_ns: int | None = None  # here and below, None is for what was not measured
    page_faults: int | None = None
    prefault_ns: int | None = None
    prefault_faults: int | None = None
    dax: bool = False
    instructions: str | None = None  # the flush and the streaming copy that ctFS chose there
    pairs: int | None = None  # of entries that one pswap exchanged
    measures: Mapping[str, float] = field(default_factory=dict)  # named *_ns or *_bytes
    versions: Mapping[str, str] = field(default_factory=dict)  # of the programs that did the work
    preloaded: bool | None = None  # whether our driver found a library preloaded into it
    passed: Passed | None = None  # in a trial that is traced
    data_calls: int | None = None  # how many that would be with no library, if the program knows

    @property
    def ns_per_op(self) -> float:
        return self.ns / self.calls

    @property
    def cpu_share(self) -> float | None:
        # The processor's clock is read around the other one, so it can be a little ahead.
        return None if self.cpu_ns is None else min(self.cpu_ns / max(self.ns, 1), 1)


class TargetFailedError(Exception):
    """The target crashed, hung, refused a call or returned wrong data."""


class TargetHungError(TargetFailedError):
    """It did not finish in time."""


class TargetUnavailableError(Exception):
    """The target could not be set up, so nothing is known of it."""


class Reach(Enum):
    """How a workload gets at its target, which settles the targets that it has."""

    DRIVER = auto()  # a driver that has ctFS and the floor linked in
    PROGRAM = auto()  # unmodified programs, which reach ctFS through its launcher; no floor
    CTFS = auto()  # a driver for ctFS alone


@dataclass(frozen=True)
class Workload:
    summary: str
    footprint: Callable[[int], Footprint]  # by --size
    measure: Callable[[Trial], Sample]
    programs: tuple[str, ...]  # ours by their CMake target, or this machine's: see `tools`
    reach: Reach = Reach.PROGRAM
    min_size: int = 0  # the --size that it needs
    threads: int = 1
    files: Callable[[int], int] | None = None  # by --size
    seconds: int | None = None  # of a sample, if that is what ends it
    prefault: bool = True  # ctFS maps all of its image first, as the clock starts later
    timed: bool = True  # or else it has measures, and no time a call
    moves_data: bool = True  # or else it times no call that reads or writes
    # What else it needs, by --size. Raises CannotRunError if that cannot be had.
    inputs: Callable[[int], Tools] = lambda size: {}


@dataclass(frozen=True)
class Suite:
    name: str
    summary: str
    workloads: Mapping[str, Workload]
    own_targets: Sequence[Target] = ()  # what it measures, if that is not file systems
    default_size: int | None = None  # in place of the lab's


@dataclass(frozen=True)
class Job:
    """A workload that was asked for."""

    suite: Suite
    name: str

    @property
    def workload(self) -> Workload:
        return self.suite.workloads[self.name]

    def skipped(self, target: str, reason: str) -> Skipped:
        return Skipped(target=target, reason=reason, suite=self.suite.name, workloads=(self.name,))


@dataclass(frozen=True)
class Cell:
    """One row of a result."""

    suite: str
    workload: str
    target: str
