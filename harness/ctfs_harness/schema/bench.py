"""The result.json of `bench`. Any suite, target or metric may appear."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from ctfs_harness.schema.common import Count, Figure, Result, Seconds
from ctfs_harness.schema.estimate import Estimate, Rounds, estimate

TIME = "ns_per_op"
INSTRUCTIONS = "instructions_per_op"

FLOOR, SYNC, STRICT = "floor", "ctfs-sync", "ctfs-strict"
ALL_TARGETS = "all"
PORT = " (port)"
"""Follows the name of a port, wherever it is shown."""

# What a write promises, and the mode of ctFS that is like for like.
GUARANTEES = {"none": SYNC, "fsync": SYNC, "sync": SYNC, "atomic": STRICT, "strict": STRICT}

TIGHT = 0.05
"""How far an interval may reach from its ratio, for a run to add no more rounds."""

LEAST_SERVED = 0.75
"""The share of a cell's reads and writes that a preloaded target must serve, to have a row."""

Until = Literal["asked", "tight", "time", "most", "stopped"]
"""What ended the rounds."""


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A workload on a target, in one metric. Each says where it ran, since rows get copied."""

    lab: str
    emulated: bool
    target: str
    backend: str = "none"
    pm_mode: str | None = None  # `fsdax` or `devdax`, if it ran on PM
    suite: str
    workload: str
    metric: str
    size: Count | None = None
    port: bool = False  # the target is not as its authors ran it


@dataclass(frozen=True, kw_only=True)
class Measure(Cell):
    median: Figure
    min: Figure
    max: Figure
    samples: tuple[Figure, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Row(Measure):
    """The cost of an operation. `copy` is the floor's part of it, and `other` the rest."""

    cpu_share: Figure | None = None
    ops: Count = 0
    bytes_per_op: Count = 0
    dax: bool | None = None
    page_faults: Figure | None = None
    prefault_ns: Figure | None = None
    prefault_faults: Figure | None = None
    pairs: Count | None = None
    copy: Figure | None = None
    other: Figure | None = None
    served: Figure | None = None


@dataclass(frozen=True, kw_only=True)
class Ratio(Cell):
    baseline: str
    ratio: Figure
    min: Figure
    max: Figure
    low: Figure | None = None
    high: Figure | None = None
    clear: bool = False
    rounds: Count | None = None

    @property
    def name(self) -> str:
        return f"{self.target}/{self.baseline}"

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.ratio, self.low, self.high, self.rounds or 1)

    def with_estimate(self, found: Estimate) -> "Ratio":
        return replace(self, **vars(found), clear=found.clear)


@dataclass(frozen=True, kw_only=True)
class Failed(Cell):
    message: str


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """What did not run, and why. Without a suite it is all of the target."""

    target: str
    reason: str
    suite: str | None = None
    workloads: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Such as `nova` or `splitfs in micro (append, swe)`."""
        name = f"{self.target} in {self.suite}" if self.suite else self.target
        if self.target == ALL_TARGETS and self.suite:
            name = f"the {self.suite} suite"
        return f"{name} ({', '.join(self.workloads)})" if self.workloads else name


@dataclass(frozen=True, kw_only=True)
class Workload:
    suite: str
    workload: str
    summary: str = ""
    threads: Count = 1
    files: Count | None = None
    seconds: Count | None = None
    timed: bool = True
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Build:
    """The files of a target that ran some of its cells."""

    cells: tuple[str, ...] = ()  # suites, or patterns of SUITE/WORKLOAD, which take precedence
    version: str | None = None
    changes: tuple[str, ...] = ()
    sha256: dict[str, str] = field(default_factory=dict)  # by path


@dataclass(frozen=True, kw_only=True)
class Target:
    target: str
    backend: str = "none"
    summary: str = ""
    guarantee: str | None = None
    version: str | None = None
    setup: tuple[str, ...] = ()
    dir: str | None = None
    wrap: str | None = None
    port: str | None = None  # what shows that it is one
    builds: tuple[Build, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Settings:
    size: Count
    repeat: Count
    sync: str = "end"
    keys: str = "off"
    until: Until = "asked"


@dataclass(frozen=True, kw_only=True)
class Lab:
    name: str
    medium: str = "dram"
    facts: dict[str, str] = field(default_factory=dict)


_Named = TypeVar("_Named", Target, Row, Measure, Ratio, Failed, Skipped)


@dataclass(frozen=True, kw_only=True)
class BenchResult(Result):
    kind: Literal["bench"] = "bench"
    seconds: Seconds = 0.0
    stopped: str | None = None
    other_work: Figure | None = None
    settings: Settings
    lab: Lab
    workloads: tuple[Workload, ...] = ()
    targets: tuple[Target, ...] = ()
    rows: tuple[Row, ...]
    measures: tuple[Measure, ...] = ()
    ratios: tuple[Ratio, ...] = ()
    failed: tuple[Failed, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def with_estimates(self) -> "BenchResult":
        """A ratio that was stored with no estimate gets one, from the samples of its rows."""
        ratios = tuple(
            one.with_estimate(found)
            if one.rounds is None and (found := estimate(self.rounds_of(one)))
            else one
            for one in self.ratios
        )
        return replace(self, ratios=ratios)

    def with_labels(self) -> "BenchResult":
        """For display: each port is named as one."""
        ports = {each.target for each in self.targets if each.port}

        def labelled(entries: tuple[_Named, ...]) -> tuple[_Named, ...]:
            return tuple(
                replace(one, target=one.target + PORT)
                if one.target in ports and not one.target.endswith(PORT)
                else one
                for one in entries
            )

        return replace(
            self,
            targets=labelled(self.targets),
            rows=labelled(self.rows),
            measures=labelled(self.measures),
            ratios=labelled(self.ratios),
            failed=labelled(self.failed),
            skipped=labelled(self.skipped),
        )

    def rounds_of(self, ratio: Ratio) -> Rounds:
        samples = {
            row.target: row.samples
            for row in self.rows
            if row.workload == ratio.workload
            and (row.lab, row.suite, row.metric) == (ratio.lab, ratio.suite, ratio.metric)
        }
        return samples.get(ratio.target, ()), samples.get(ratio.baseline, ())

    def where(self, lab: str) -> str:
        """A lab in a few words, for a chart that may be copied out of its page."""
        mode = ", devdax" if self.ctfs_on_devdax else ""
        if lab == "host":
            return f"host, on {'PM' if self.lab.medium == 'pm' else 'DRAM'}{mode}"
        return f"{lab}, emulated{mode}"

    @property
    def ctfs_on_devdax(self) -> bool:
        own = (one for one in (*self.rows, *self.measures) if one.backend in ("embedded", "kmod"))
        return any(one.pm_mode == "devdax" for one in own)
