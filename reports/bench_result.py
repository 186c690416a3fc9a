"""What the views read of a benchmark's result.json. Any suite, target or metric may appear."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from ctfs_harness.verdicts import Verdict

TIME = "ns_per_op"
INSTRUCTIONS = "instructions_per_op"

Figure = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Whole = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@dataclass(frozen=True, kw_only=True)
class Cell:
    lab: str
    suite: str
    workload: str
    target: str
    metric: str
    backend: str = "none"


@dataclass(frozen=True, kw_only=True)
class Row(Cell):
    """One of `rows` or of `measures`."""

    median: Figure
    min: Figure | None = None
    max: Figure | None = None
    samples: tuple[Figure, ...] = ()
    bytes_per_op: Whole = 0
    copy: Figure | None = None
    cpu_share: Figure | None = None
    page_faults: Figure | None = None
    prefault_ns: Figure | None = None
    pairs: Whole | None = None
    dax: bool | None = None

    @property
    def low(self) -> float:
        return self.median if self.min is None else self.min

    @property
    def high(self) -> float:
        return self.median if self.max is None else self.max


@dataclass(frozen=True, kw_only=True)
class Ratio(Cell):
    baseline: str
    ratio: Figure
    min: Figure
    max: Figure

    @property
    def name(self) -> str:
        return f"{self.target}/{self.baseline}"


@dataclass(frozen=True, kw_only=True)
class Failed(Cell):
    message: str


@dataclass(frozen=True, kw_only=True)
class Skipped:
    target: str
    reason: str
    suite: str | None = None
    workloads: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Such as `nova` or `splitfs in micro (append, swe)`."""
        name = f"{self.target} in {self.suite}" if self.suite else self.target
        if self.target == "all" and self.suite:
            name = f"the {self.suite} suite"
        return f"{name} ({', '.join(self.workloads)})" if self.workloads else name


@dataclass(frozen=True, kw_only=True)
class Workload:
    suite: str
    workload: str
    summary: str = ""
    threads: Whole = 1
    files: Whole | None = None
    versions: dict[str, str] = field(default_factory=dict)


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


@dataclass(frozen=True, kw_only=True)
class Settings:
    size: Whole
    repeat: Whole
    sync: str = "end"
    keys: str = "off"


@dataclass(frozen=True, kw_only=True)
class Lab:
    name: str
    medium: str = "dram"
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BenchResult:
    verdict: Verdict
    settings: Settings
    lab: Lab
    rows: tuple[Row, ...]
    kind: Literal["bench"] = "bench"
    seconds: Figure = 0.0
    stopped: str | None = None
    workloads: tuple[Workload, ...] = ()
    targets: tuple[Target, ...] = ()
    measures: tuple[Row, ...] = ()
    ratios: tuple[Ratio, ...] = ()
    failed: tuple[Failed, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def where(self, lab: str) -> str:
        """A lab in a few words, for a chart that may be copied out of its page."""
        if lab == "host":
            return f"host, on {'PM' if self.lab.medium == 'pm' else 'DRAM'}"
        return f"{lab}, emulated"
