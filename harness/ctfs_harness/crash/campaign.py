"""What a campaign runs, in which order, and which shard runs what."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType

from ctfs_harness import __version__, fuzz, sources, workloads
from ctfs_harness.schema.crash import CampaignInfo, GroupInfo, Settings, TargetInfo
from ctfs_harness.targets.crashable import Crashable
from ctfs_harness.workloads import Suite, Workload
from ctfs_harness.workloads.corpus import Corpus, Member

FUZZ = "fuzz"


@dataclass(frozen=True)
class FuzzPlan:
    """The fuzzer stops at the first limit. Neither changes which workloads it tries until then."""

    corpus: tuple[Member, ...]
    seconds: float | None
    count: int | None


@dataclass(frozen=True)
class Group:
    """One workload or a suite's worth. Members are made when they are needed, and not kept.

    The fuzzer's group has none that are known in advance. Its runs follow those of all the others.
    """

    name: str
    members: Sequence[int]
    make: Callable[[int], Workload | None]
    digest: str
    named: bool = False
    skipped: tuple[str, ...] = ()
    fuzz: FuzzPlan | None = None
    left_out: tuple[tuple[str, int], ...] = ()


def workload_group(workload: Workload) -> Group:
    digest = sources.tree_digest({"": workloads.worker_text(workload).encode()})
    return Group(workload.name, range(1), lambda _: workload, digest, named=True)


def program_group(name: str) -> Group:
    """A user's program makes its own calls, so it is one run with no workload."""
    return Group(name, range(1), lambda _: None, "")


def suite_group(suite: Suite, seed: int, sample: float | None = None) -> Group:
    suite = suite.with_seed(seed)
    members = range(len(suite)) if sample is None else suite.sample(sample, seed)
    digest = _code_digest(workloads)
    # A workload's modes run one after the other.
    return Group(suite.name, members, lru_cache(maxsize=1)(suite.__getitem__), digest)


def corpus_group(corpus: Corpus) -> Group:
    """The workloads of a corpus as they are, with no fuzzing."""
    members = corpus.members
    digest = sources.tree_digest({str(n): member.text.encode() for n, member in enumerate(members)})
    make = lru_cache(maxsize=1)(lambda index: members[index].workload())
    return Group("corpus", range(len(members)), make, digest, skipped=corpus.damaged)


def fuzz_group(corpus: Corpus, seconds: float | None, count: int | None) -> Group:
    group = corpus_group(corpus)
    parts = {"corpus": group.digest.encode(), "code": _code_digest(workloads, fuzz).encode()}
    plan = FuzzPlan(corpus.members, seconds, count)
    digest = sources.tree_digest(parts)
    return replace(group, name=FUZZ, members=range(0), digest=digest, fuzz=plan)


def _code_digest(*packages: ModuleType) -> str:
    paths = (path for each in packages for path in Path(str(each.__file__)).parent.glob("*.py"))
    return sources.tree_digest({f"{p.parent.name}/{p.name}": p.read_bytes() for p in paths})


def distinct(groups: Iterable[Group]) -> tuple[Group, ...]:
    """Drops repeats, and numbers different groups that have one name."""
    kept: dict[str, Group] = {}
    seen: set[tuple[str, str]] = set()
    for group in groups:
        if (group.name, group.digest) in seen:
            continue
        seen.add((group.name, group.digest))
        name, number = group.name, 1
        while name in kept:
            number += 1
            name = f"{group.name}~{number}"
        kept[name] = replace(group, name=name)
    return tuple(kept.values())


@dataclass(frozen=True)
class Run:
    """One workload in one mode. `number` is its place in the campaign, whatever the sharding."""

    number: int
    position: int
    group: str
    workload: Workload | None
    mode: str

    @property
    def workload_name(self) -> str:
        return self.group if self.workload is None else self.workload.name

    @property
    def name(self) -> str:
        return f"{self.workload_name}/{self.mode}"


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """Shard I of N takes every Nth workload from the Ith, in all modes."""

    groups: tuple[Group, ...]
    settings: Settings
    target: Crashable
    shard: int = 1
    shards: int = 1

    @cached_property
    def info(self) -> CampaignInfo:
        info = CampaignInfo(
            settings=self.settings,
            groups=tuple(
                GroupInfo(g.name, len(g.members), g.digest, g.named, g.skipped, g.left_out)
                for g in self.groups
            ),
            mutant=None,
            sources=self.target.digest(),
            version=__version__,
            shards=self.shards,
        )
        return self.target.describe(info)

    @property
    def skips_repeats(self) -> bool:
        settings = self.settings
        wants_all = settings.all_repeats or settings.require_exhaustive or settings.fence_audit
        return self.target.skips_repeats and not wants_all

    def run_at(self, position: int) -> Run:
        """This shard's run number `position`, from 0."""
        modes = self.settings.modes
        turn, mode = divmod(position, len(modes))
        member = turn * self.shards + self.shard - 1
        number = member * len(modes) + mode
        for group in self.groups:
            if member < len(group.members):
                workload = group.make(group.members[member])
                return Run(number, position, group.name, workload, modes[mode])
            member -= len(group.members)
        raise IndexError(position)

    @property
    def fuzz(self) -> FuzzPlan | None:
        return next((group.fuzz for group in self.groups if group.fuzz), None)

    def first_fuzzed_run(self, number: int) -> int:
        return (sum(len(group.members) for group in self.groups) + number) * len(
            self.settings.modes
        )

    def fuzzed_runs(self, number: int, position: int, workload: Workload) -> list[Run]:
        """Of the fuzzer's workload that has this `number` in all, and this `position` here."""
        modes = self.settings.modes
        first = self.first_fuzzed_run(number)
        (name,) = (group.name for group in self.groups if group.fuzz)
        return [Run(first + n, position, name, workload, mode) for n, mode in enumerate(modes)]


def difference(ours: CampaignInfo, theirs: CampaignInfo) -> str | None:
    """The first thing that makes these two different campaigns."""
    if cause := _other_target(ours.target, theirs.target):
        return cause
    for name, value in vars(ours.settings).items():
        if value != (other := getattr(theirs.settings, name)):
            return f"{name.replace('_', ' ')} ({_shown(value)} against {_shown(other)})"
    for name in ("mutant", "shards", "version"):
        if (value := getattr(ours, name)) != (other := getattr(theirs, name)):
            return f"{name} ({_shown(value)} against {_shown(other)})"
    if len(ours.skipped) != len(theirs.skipped):
        return "the damaged files of the corpus"
    if _workloads(ours) != _workloads(theirs):
        return "the workloads"
    if ours.sources != theirs.sources:
        return "the sources of the target or of crashgen"
    return None


def _other_target(ours: TargetInfo | None, theirs: TargetInfo | None) -> str | None:
    """Their QEMUs may differ: each has passed the self-test."""
    names = [each.name if each else "ctfs" for each in (ours, theirs)]
    if not ours or not theirs or ours.name != theirs.name:
        return f"the target ({names[0]} against {names[1]})" if ours or theirs else None
    for name in ("guarantee", "unit", "kernel", "device_size", "locks_fence"):
        if (value := getattr(ours, name)) != (other := getattr(theirs, name)):
            return f"the target's {name.replace('_', ' ')} ({value} against {other})"
    for name in sorted({*ours.files, *theirs.files}):
        if ours.files.get(name) != theirs.files.get(name):
            return f"the target's paths.{name}"
    return "the target's table, or its kernel's image" if ours.setup != theirs.setup else None


def _workloads(campaign: CampaignInfo) -> list[GroupInfo]:
    """Less the paths of damaged files, which differ from one machine to the next."""
    return [replace(group, skipped=()) for group in campaign.groups]


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return " and ".join(value)
    return "none" if value is None else str(value).lower()
