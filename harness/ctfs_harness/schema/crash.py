"""The result.json of a crash campaign."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePath
from typing import Any, Literal

from ctfs_harness.schema.code import CodeCoverage
from ctfs_harness.schema.common import Count, Result
from ctfs_harness.schema.dump import DumpSummary
from ctfs_harness.schema.fuzz import FuzzShare
from ctfs_harness.schema.promises import PromiseRow
from ctfs_harness.schema.search import COUNTS, PHASES, Counts, Finding, Frame, PhaseCounts
from ctfs_harness.schema.text import count

MODES = ("sync", "strict")
"""Those of ctFS."""
CTFS_KMOD = "ctfs-kmod"
"""The target that is ctFS in a guest."""
GUARANTEES = ("fsync", "atomic", *MODES)
"""What a file system can be held to. In a guest, a run's mode is one of these."""
MODELS = ("adr", "eadr", "weak-clflush")
MAX_SHARDS = 10_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How each workload is searched and judged."""

    modes: tuple[str, ...] = MODES
    model: str = "adr"
    recorder: str = "builtin"
    depth: int = 2
    budget: int = 256
    seed: int = 0
    schedules: int = 8
    timeout: float = 5.0
    pruning_audit: int = 0
    pruning_audit_every: int = 1
    fence_audit: bool = False
    require_exhaustive: bool = False
    require_depth: bool = False
    all_repeats: bool = False
    from_marker: str | None = None
    to_marker: str | None = None
    time: float | None = None


@dataclass(frozen=True)
class GroupInfo:
    """A workload given by name (`named`), or a suite. `digest` stands for its calls.

    `skipped` names the damaged files of a corpus. The fuzzer's `workloads` are 0: see `Share.fuzz`.
    """

    name: str
    workloads: Count
    digest: str
    named: bool = False
    skipped: tuple[str, ...] = ()
    left_out: tuple[tuple[str, Count], ...] = ()
    """What the target lacks, and how many members are not among `workloads` for that."""


@dataclass(frozen=True, kw_only=True)
class Program:
    """Someone else's program, as `argv` or as a `trace`. `pool` is the real path of `image`.

    On a target in a guest, `image` is the folder of the first contents. Both are empty with none.
    """

    image: str
    pool: str
    check: str
    directory: str
    argv: tuple[str, ...] = ()
    trace: str | None = None
    dump: bool = False
    """Whether `check` is a dump, whose output is compared."""
    brought: tuple[str, ...] = ()
    """The files and folders that the user had copied into a guest."""

    def __post_init__(self) -> None:
        if bool(self.argv) == (self.trace is not None):
            raise ValueError("a program has either its arguments or a trace")

    @property
    def name(self) -> str:
        return PurePath(self.argv[0] if self.trace is None else self.trace).name


@dataclass(frozen=True, kw_only=True)
class TargetInfo:
    """A file system in an emulated guest. The settings' `modes` say what it was held to."""

    name: str
    guarantee: str
    """What the target itself declares."""
    unit: str
    """Of atomic writing: `word` or `sector`."""
    device_size: Count
    kernel: str
    qemu: str
    version: str | None = None
    setup: str = ""
    """Stands for its commands and its kernel's image, wherever its files lie."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each of its `paths`, by name."""
    fsck: bool = False
    """Whether it has a checker of its own, which each state had to content."""
    locks_fence: bool = False
    table: dict[str, Any] = field(default_factory=dict)
    """Its entry in the catalogue, with the paths of the machine that ran it. For `replay`."""
    kernel_choice: str | None = None
    """What --kernel named."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    """`missed` has the offset and length of the first ranges that the trace does not rebuild."""

    recorder: str
    verified: bool
    stores: Count
    markers: Count
    limits: tuple[str, ...]
    missed: tuple[tuple[Count, Count], ...] = ()
    schedules: Count = 0
    """How many ran. It is 0 if the program has no threads that its recorder could order."""
    distinct_schedules: Count = 0


@dataclass(frozen=True)
class Pacing:
    """Of a program's search. `least_budget` is 0 unless a point was bounded below the budget."""

    points_outside: Count = 0
    least_budget: Count = 0
    hangs: Count = 0


@dataclass(frozen=True, kw_only=True)
class TraceWarning:
    """`count` of the `executions` of a store, flush or fence at `site` deserve it."""

    kind: str
    site: str
    function: str
    phase: str
    count: Count
    executions: Count
    bytes: Count
    offset: Count
    message: str
    source_line: str
    inside: tuple[Frame, ...] = ()
    callers: tuple[Frame, ...] = ()
    file: str = ""
    aspect: str = ""

    @property
    def internal(self) -> bool:
        """Whether it arose in libpmemobj or its kin. libpmem only does as it is told."""
        if self.kind == "not-in-transaction":
            return False
        return self.phase.startswith("libpmem") and self.phase not in ("libpmem", "libpmem2")


@dataclass(frozen=True)
class Edits:
    """The files that were changed, added or removed. One is tested if all of its change is."""

    tested: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()
    unknown: str = ""
    """Why there may be more, if there was no baseline to compare with."""

    def __or__(self, other: "Edits") -> "Edits":
        missed = {*self.not_tested, *other.not_tested}
        tested = {*self.tested, *other.tested} - missed
        return Edits(tuple(sorted(tested)), tuple(sorted(missed)), self.unknown or other.unknown)

    def gaps(self, build: str = "the recorded build") -> list[str]:
        gaps = []
        if self.unknown:
            advice = "name an unedited copy with --baseline"
            gaps.append(f"edits of ref-impl/ cannot be known ({self.unknown}): {advice}")
        if paths := self.not_tested:
            files = count(len(paths), "changed file")
            gaps.append(f"not tested: {files} outside {build}: {', '.join(paths)}")
        return gaps


@dataclass(frozen=True, kw_only=True)
class CampaignInfo:
    """All that decides the outcome. Only results that agree on it are resumed or merged."""

    settings: Settings
    groups: tuple[GroupInfo, ...]
    mutant: str | None
    sources: str
    version: str
    shards: Count
    edits: Edits = field(default_factory=Edits)
    program: Program | None = None
    target: TargetInfo | None = None
    """None for ctFS in process, and for a program with a pool of its own."""

    @property
    def skipped(self) -> list[str]:
        return list(dict.fromkeys(each for group in self.groups for each in group.skipped))

    def runs_of_shard(self, shard: int) -> int:
        total = sum(group.workloads for group in self.groups)
        return len(range(shard - 1, total, self.shards)) * len(self.settings.modes)


@dataclass(frozen=True)
class RunError:
    position: Count
    run: str
    message: str


@dataclass(frozen=True)
class Repeats:
    """Of a shard's crashed `calls`, the `repeated_calls` were checked only after their return.

    `searched` has signatures, each with the number of its run, and `failed` the ids of the failures
    in some of them. `inherited` counts the runs that failed only by skipping one of those.
    """

    calls: Count = 0
    repeated_calls: Count = 0
    inherited: Count = 0
    searched: dict[str, Count] = field(default_factory=dict)
    failed: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Share:
    """A shard's progress. Of its `runs`, the first `reached` are done, but for `errors`."""

    shard: Count
    runs: Count
    reached: Count = 0
    errors: tuple[RunError, ...] = ()
    failed_fast: bool = False
    fuzz: FuzzShare | None = None
    repeats: Repeats | None = None

    @property
    def done(self) -> int:
        return self.reached - len(self.errors)

    @property
    def searched(self) -> int:
        """Its runs that are done, and the fuzzer's."""
        return self.done + (self.fuzz.runs if self.fuzz else 0)

    @property
    def finished(self) -> bool:
        return self.done == self.runs and (not self.fuzz or self.fuzz.finished)

    @property
    def progress(self) -> str:
        parts = [f"{self.done:,} of {self.runs:,} runs"] if self.runs or not self.fuzz else []
        parts += [count(self.fuzz.tried, "fuzzed workload")] if self.fuzz else []
        return " and ".join(parts)


@dataclass(frozen=True, kw_only=True)
class Totals(Counts):
    workloads: Count
    runs: Count
    recovery_states_checked: Count
    states_audited: Count
    failures: Count


@dataclass(frozen=True, kw_only=True)
class CoverageRow(PhaseCounts):
    group: str
    mode: str


@dataclass(frozen=True)
class GroupRow:
    """How many of a group's workloads have run in one mode, and how many of those failed."""

    group: str
    mode: str
    runs: Count
    failed: Count
    uncrashed: Count = 0
    """Of those that failed, how many went wrong with no crash, and so were never crashed."""
    untested: Count = 0
    """Runs in which the target lacked every crashed call that would have changed something."""


@dataclass(frozen=True)
class Lack:
    """The target lacks `what`. So many `runs` did without it, and workloads were `left_out`."""

    what: str
    runs: Count
    left_out: Count


@dataclass(frozen=True)
class LibraryCall:
    """So many crashed calls of this sort were `served` by a preloaded library, or `passed` on."""

    call: str
    served: Count
    passed: Count
    is_layer: bool = False
    """The library stands in for no write, so the file system beneath is meant to keep data."""


@dataclass(frozen=True)
class Hit:
    group: str
    mode: str
    runs: Count


@dataclass(frozen=True, kw_only=True)
class Failure:
    """All failures of one cause, shown by the one in the shortest workload."""

    id: str
    workload: str
    call: str
    message: str
    mode: str
    finding: Finding
    workload_text: str
    calls: Count
    shrunk: bool
    original_call: int | None
    original_calls: Count
    run: Count
    hits: tuple[Hit, ...]
    source_lines: dict[str, str]


@dataclass(frozen=True)
class FenceSite:
    """`witness` is the first state that fails without the site; else `trials` runs found none."""

    site: str
    function: str
    source_line: str
    needed: bool
    trials: Count
    witness: Failure | None


@dataclass(frozen=True, kw_only=True)
class CrashResult(Result):
    kind: Literal["crash"] = "crash"
    incomplete: tuple[str, ...]
    seconds: float
    totals: Totals
    failures: tuple[Failure, ...]
    fence_audit: tuple[FenceSite, ...]
    groups: tuple[GroupRow, ...]
    coverage: tuple[CoverageRow, ...]
    campaign: CampaignInfo
    shares: tuple[Share, ...]
    merged: bool
    source: str | None
    folder: str
    changed_nothing: tuple[str, ...] = ()
    lacks: tuple[Lack, ...] = ()
    library_calls: tuple[LibraryCall, ...] = ()
    uncrashed_runs: Count = 0
    remarks: tuple[str, ...] = ()
    """What the checks of a guest let pass, and a reader should know."""
    recording: Recording | None = None
    warnings: tuple[TraceWarning, ...] = ()
    code: CodeCoverage | None = None
    dump: DumpSummary | None = None
    pacing: Pacing | None = None
    promises: tuple[PromiseRow, ...] = ()

    @property
    def title(self) -> str:
        names = [group.name for group in self.campaign.groups]
        return ", ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more"

    @property
    def testable_edits(self) -> Edits:
        """`campaign.edits`, but that a file which more runs could test counts as tested."""
        needs = self.code.untested if self.code else ()
        within = {need.path for need in needs} - {n.path for n in needs if n.outside}
        edits = self.campaign.edits
        outside = tuple(path for path in edits.not_tested if path not in within)
        return Edits(tuple(sorted({*edits.tested, *within})), outside, edits.unknown)

    @property
    def replayable(self) -> tuple[Failure, ...]:
        return (*self.failures, *(site.witness for site in self.fence_audit if site.witness))

    def adds_up(self) -> bool:
        campaign, shares = self.campaign, self.shares
        return (
            bool(shares and campaign.settings.modes)
            and campaign.shards <= MAX_SHARDS
            and all(1 <= share.shard <= campaign.shards for share in shares)
            and all(0 <= share.done <= share.reached <= share.runs for share in shares)
            and all(share.runs == campaign.runs_of_shard(share.shard) for share in shares)
            and sum(share.searched for share in shares) == sum(row.runs for row in self.groups)
            and self.totals.failures == len(self.failures)
            and any(row.failed for row in self.groups) == bool(self.failures)
            and self.verdict
            == ("fail" if self.failures else "incomplete" if self.incomplete else "pass")
        )


def summed(rows: Iterable[Counts]) -> dict[str, Any]:
    """The fields of `Counts`, added up."""
    rows = list(rows)
    return {name: sum(getattr(row, name) for row in rows) for name in COUNTS}


def phase_order(row: PhaseCounts) -> tuple[int, int, str]:
    rank = PHASES.index(row.phase) if row.phase in PHASES else len(PHASES)
    return row.depth, rank, row.phase


def by_phase(rows: Iterable[PhaseCounts]) -> list[PhaseCounts]:
    """One row for each depth and phase."""
    cells = groupby(sorted(rows, key=phase_order), phase_order)
    return [PhaseCounts(phase=phase, depth=depth, **summed(of)) for (depth, _, phase), of in cells]


def exhaustive_share(counts: Counts) -> str:
    """Rounded down, so that 100% means every point."""
    if not counts.crash_points:
        return "-"
    return f"{1000 * counts.exhaustive_points // counts.crash_points / 10:g}%"
