"""The table of stages. Each is one public command, sized to the night's budget."""

import importlib.util
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.cache import cache_key
from ctfs_harness.errors import CannotRunError
from ctfs_harness.options import as_operand
from ctfs_harness.recorders import pin, pmemcheck, valgrind
from ctfs_harness.schema.crash import CTFS_KMOD, MAX_SHARDS
from ctfs_harness.workloads import SUITES

# Processor seconds a workload, with room for a machine that is twice as slow as ours.
_SEQ3_SECONDS, _RANDOM_SECONDS = 0.15, 1.5
_MAX_RANDOM = 100_000
# The same for all generated mutants. A slice of them still pays for one run of the suite.
_GENERATED_SECONDS, _MAX_SLICES = 1200, 20
_FUZZ_SHARE = 0.7  # of its stage's time. The rest is for a build, and to shrink what it finds.
_BENCH_SHARE = 0.5  # The rest is for builds and boots, and for a round that runs over.
_START_SECONDS = 10
# For all of seq1 on the slowest target in a guest, and for booting that.
_GUEST_SEQ1_SECONDS, _BOOT_SECONDS = 2400, 40
HOST_TARGETS, GUEST_TARGETS = ("tmpfs",), ("ext4-dax", "xfs-dax")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`peers` says why each one is absent, or None if it is there."""

    day: date
    budget: float
    jobs: int
    stages: tuple[str, ...]
    named: bool = False
    shard: int = 1
    shards: int = 1
    slices: int | None = None
    targets: tuple[Path, ...] = ()
    peers: Mapping[str, str | None] = field(default_factory=dict)
    foreseen: frozenset[str] = frozenset()  # the reasons for which a peer may skip a cell
    crashable_peers: tuple[str, ...] = ()
    bench_options: tuple[str, ...] = ()
    corpus: Path | None = None  # what earlier nights' fuzzers found
    limit: float = 0  # of the stage that is about to run
    target: str = GUEST_TARGETS[0]  # likewise, if it has several

    def processor_seconds(self, stage: str) -> float:
        """What a stage can count on, in one job."""
        weights = sum(STAGES[name].weight for name in self.stages)
        return self.jobs * self.budget * STAGES[stage].weight / weights


@dataclass(frozen=True)
class Stage:
    """`arguments` are those of ctfs-harness, less --out, or of pytest if `tests` is set."""

    weight: int
    arguments: Callable[[Plan], list[str]]
    absence: Callable[[], str | None] = lambda: None
    tests: bool = False
    sharded: bool = False
    merged: bool = False  # whether its shards make one campaign
    targets: Callable[[Plan], Sequence[str]] | None = None  # It runs for each, as crash-NAME.


def seq3_slice(plan: Plan) -> tuple[int, int]:
    """I and N. Each day's jobs take the next slices in turn, so every workload has its night."""
    fitting = math.ceil(len(SUITES["seq3"]) * _SEQ3_SECONDS / plan.processor_seconds("seq3"))
    slices = min(max(plan.slices or fitting, plan.shards), MAX_SHARDS)
    return (plan.day.toordinal() * plan.shards + plan.shard - 1) % slices + 1, slices


def _crash(plan: Plan, *arguments: str, shard: tuple[int, int] = (1, 1)) -> list[str]:
    share = ["--shard", f"{shard[0]}/{shard[1]}"] if shard[1] > 1 else []
    return ["crash", *arguments, *share, "--jobs", str(plan.jobs)]


def _seq2(plan: Plan) -> list[str]:
    return _crash(plan, "--suite", "seq2", shard=(plan.shard, plan.shards))


def _seq3(plan: Plan) -> list[str]:
    return _crash(plan, "--suite", "seq3", shard=seq3_slice(plan))


def _random(plan: Plan) -> list[str]:
    each = min(math.ceil(plan.processor_seconds("random") / _RANDOM_SECONDS), _MAX_RANDOM)
    chosen = ["--count", str(each * plan.shards), "--seed", f"{plan.day:%Y%m%d}"]
    return _crash(plan, "--suite", "random", *chosen, shard=(plan.shard, plan.shards))


def _fuzz(plan: Plan) -> list[str]:
    seconds = max(plan.limit * _FUZZ_SHARE - _START_SECONDS, 1)
    chosen = ["--time", f"{seconds:.0f}s", "--seed", f"{plan.day:%Y%m%d}"]
    chosen += ["--corpus", as_operand(str(plan.corpus))] if plan.corpus else []
    return _crash(plan, "--suite", "fuzz", *chosen, shard=(plan.shard, plan.shards))


def _generated(plan: Plan) -> list[str]:
    """Each night takes the next slice of the mutants."""
    slices = min(math.ceil(_GENERATED_SECONDS / plan.processor_seconds("generated")), _MAX_SLICES)
    shard = f"{plan.day.toordinal() % slices + 1}/{slices}"
    return [
        "mutants",
        "--generated",
        "--skip-known-gaps",
        "--shard",
        shard,
        "--jobs",
        str(plan.jobs),
    ]


def _recorded(recorder: str, plan: Plan) -> list[str]:
    return _crash(plan, "--workload", "append", "--recorder", recorder)


def _crashed_in_guest(plan: Plan) -> tuple[str, ...]:
    return (CTFS_KMOD, *GUEST_TARGETS, *plan.crashable_peers)


def _in_guest(plan: Plan) -> list[str]:
    """Of the target's own suite, a night with too little time takes the day's sample."""
    words = ["--target", plan.target, *_targets_files(plan)]
    share = math.floor(100 * plan.jobs * (plan.limit - _BOOT_SECONDS) / _GUEST_SEQ1_SECONDS)
    if share < 100:
        words += ["--sample", f"{max(share, 1)}%", "--seed", f"{plan.day:%Y%m%d}"]
    return _crash(plan, *words)


def _targets_files(plan: Plan) -> list[str]:
    return [word for path in plan.targets for word in ("--targets", str(path))]


def _bench(lab: str, plan: Plan) -> list[str]:
    present = [name for name, absence in plan.peers.items() if absence is None]
    compare = HOST_TARGETS if lab == "host" else (*GUEST_TARGETS, *present)
    given = {word.partition("=")[0] for word in plan.bench_options}
    suites = [] if "--suite" in given else ["--suite", "all"]
    seconds = max(plan.limit * _BENCH_SHARE - _START_SECONDS, 1)
    rounds = [] if given & {"--repeat", "--time"} else ["--time", f"{seconds:.0f}s"]
    options = [*_targets_files(plan), *suites, *rounds, *plan.bench_options]
    return ["bench", "--lab", lab, "--compare", ",".join(compare), *options]


def _module_tests() -> Path:
    return sources.source_root() / "tests" / "kmod"


def _no_module_tests() -> str | None:
    if not _module_tests().is_dir():
        return "the module's tests are only in a checkout"
    return None if importlib.util.find_spec("pytest") else f"{sys.executable} has no pytest"


def _no_recorder(variable: str, find: Callable[[Path | None], str]) -> str | None:
    """One that the user has pointed at is not absent, however broken it is."""
    try:
        if not os.environ.get(variable):
            find(None)
    except CannotRunError as error:
        return str(error)
    return None


def _recorder_stage(name: str, variable: str, find: Callable[[Path | None], str]) -> Stage:
    return Stage(1, partial(_recorded, name), partial(_no_recorder, variable, find))


# In the order in which they run. Time that one leaves over goes to those after it.
STAGES = {
    # It takes a second, but on a new commit it also pays for the build.
    "builtin": Stage(8, partial(_recorded, "builtin")),
    "random": Stage(2, _random, sharded=True, merged=True),
    "valgrind": _recorder_stage("valgrind", valgrind.VARIABLE, valgrind.find),
    "pmemcheck": _recorder_stage("pmemcheck", pmemcheck.VARIABLE, pmemcheck.find),
    "pin": _recorder_stage("pin", pin.VARIABLE, pin.find),
    "seq2": Stage(2, _seq2, sharded=True, merged=True),
    "seq3": Stage(4, _seq3, sharded=True),
    "fuzz": Stage(4, _fuzz, sharded=True, merged=True),
    "mutants": Stage(2, lambda plan: ["mutants", "--jobs", str(plan.jobs)]),
    "generated": Stage(2, _generated),
    "module": Stage(3, lambda _: [str(_module_tests())], _no_module_tests, tests=True),
    "crash-guest": Stage(8, _in_guest, targets=_crashed_in_guest),
    "bench-host": Stage(2, partial(_bench, "host")),
    "bench-guest": Stage(6, partial(_bench, "vm")),
}


def records_of(stage: str, plan: Plan) -> dict[str, Plan]:
    """The names under which a stage runs in one job, and the plan of each.

    Shards that are not merged stay side by side in a night, as seq3-1, seq3-2 and so on.
    """
    if targets := STAGES[stage].targets:
        return {_target_record(name): replace(plan, target=name) for name in targets(plan)}
    apart = plan.shards > 1 and STAGES[stage].sharded and not STAGES[stage].merged
    return {f"{stage}-{plan.shard}" if apart else stage: plan}


def _target_record(target: str) -> str:
    """A target's name may have signs that a stage's may not."""
    plain = re.sub(r"[^a-z0-9-]", "-", target)
    return f"crash-{plain}" + ("" if plain == target else f"-{cache_key(target)[:6]}")
