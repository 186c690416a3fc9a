"""What a worker answers. docs/crashgen.md defines each field."""

from dataclasses import dataclass, field

from ctfs_harness.schema.code import Hex
from ctfs_harness.schema.crash import LibraryCall
from ctfs_harness.schema.dump import DumpSummary
from ctfs_harness.schema.search import Finding, Frame, PhaseCounts

PROTOCOL = 2


@dataclass(frozen=True)
class SiteTrial:
    """What came of dropping one flush or fence site from a workload's traces."""

    site: str
    function: str
    failure: Finding | None


@dataclass(frozen=True)
class RecordingFacts:
    recorder: str
    traits: int
    other_files: tuple[str, ...]
    stores: int
    threads: int
    markers: int
    markers_fit: bool
    budget: int
    changes_a_byte: bool
    ends_as_it_began: bool
    already_written: bool
    missed_bytes: int
    missed: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class WarningFacts:
    kind: str
    site: str
    function: str
    phase: str
    count: int
    executions: int
    bytes: int
    offset: int
    inside: tuple[Frame, ...] = ()
    callers: tuple[Frame, ...] = ()
    file: str = ""
    aspect: str = ""


@dataclass(frozen=True)
class Outlook:
    """How far the search of a program has come."""

    points: int
    searched: int
    seconds_left: float | None


@dataclass(frozen=True)
class Signatures:
    """Of calls and of the points of recoveries, in a job that skips repeats."""

    surveyed: tuple[str, ...] = ()
    searched: tuple[str, ...] = ()
    failed: dict[str, int] = field(default_factory=dict)
    """Among the searched, each with the number of the call that was crashed."""
    skipped: tuple[str, ...] = ()
    calls: int = 0
    repeated_calls: int = 0


@dataclass(frozen=True)
class Outcome:
    """All answers to one job."""

    complete: bool
    stopped: str = ""
    remarks: tuple[str, ...] = ()
    uncrashed: str = ""
    stores: int = 0
    markers: int = 0
    lacks: tuple[str, ...] = ()
    only_lacks: bool = False
    coverage: tuple[PhaseCounts, ...] = ()
    states_audited: int = 0
    points_outside: int = 0
    least_budget: int = 0
    hangs: int = 0
    patterns: tuple[int, ...] = ()
    signatures: Signatures = field(default_factory=Signatures)
    findings: tuple[Finding, ...] = ()
    sites: tuple[SiteTrial, ...] = ()
    recording: RecordingFacts | None = None
    warnings: tuple[WarningFacts, ...] = ()
    dump: DumpSummary | None = None
    library_calls: tuple[LibraryCall, ...] = ()
    marks: Hex = ""
    baseline_marks: Hex = ""

    @property
    def reached(self) -> int:
        """Bit N is mark N. `compiled.code_map` has their lines."""
        return int(self.marks or "0", 16)

    @property
    def reached_in_baseline(self) -> int:
        return int(self.baseline_marks or "0", 16)
