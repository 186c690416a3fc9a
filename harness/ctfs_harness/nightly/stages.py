"""The table of stages. Each is one public command, sized to the night's budget."""

import importlib.util
import math
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

from ctfs_harness import processes, sources
from ctfs_harness.bench import catalogue
from ctfs_harness.crash.storage import MAX_SHARDS
from ctfs_harness.workloads import SUITES

# Processor seconds a workload, with room for a machine that is twice as slow as ours.
_SEQ3_SECONDS, _RANDOM_SECONDS = 0.15, 1.5
_MAX_RANDOM = 100_000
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
    bench_options: tuple[str, ...] = ()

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


def peers_of(files: Sequence[Path]) -> dict[str, str | None]:
    return catalogue.peers(files)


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


def _recorded(recorder: str, plan: Plan) -> list[str]:
    return _crash(plan, "--workload", "append", "--recorder", recorder)


def _bench(lab: str, plan: Plan) -> list[str]:
    present = [name for name, absence in plan.peers.items() if absence is None]
    compare = HOST_TARGETS if lab == "host" else (*GUEST_TARGETS, *present)
    files = [word for path in plan.targets for word in ("--targets", str(path))]
    chosen = any(word.partition("=")[0] == "--suite" for word in plan.bench_options)
    options = [*files, *([] if chosen else ["--suite", "all"]), *plan.bench_options]
    return ["bench", "--lab", lab, "--compare", ",".join(compare), *options]


def _module_tests() -> Path:
    return sources.source_root() / "tests" / "kmod"


def _no_module_tests() -> str | None:
    if not _module_tests().is_dir():
        return "the module's tests are only in a checkout"
    return None if importlib.util.find_spec("pytest") else f"{sys.executable} has no pytest"


def _no_valgrind() -> str | None:
    found = os.environ.get("CTFS_VALGRIND") or shutil.which("valgrind")
    return None if found else "valgrind is not on PATH, and CTFS_VALGRIND is not set"


def _no_pmemcheck() -> str | None:
    if os.environ.get("CTFS_PMEMCHECK"):
        return None
    probe = ["valgrind", "--tool=pmemcheck", "--help"]
    if shutil.which("valgrind") and processes.run(probe, timeout=60).returncode == 0:
        return None
    return "no valgrind on PATH has pmemcheck, and CTFS_PMEMCHECK is not set"


def _no_pin() -> str | None:
    return None if os.environ.get("PIN_ROOT") else "PIN_ROOT is not set"


# In the order in which they run. Time that one leaves over goes to those after it.
STAGES = {
    # It takes a second, but on a new commit it also pays for the build.
    "builtin": Stage(8, partial(_recorded, "builtin")),
    "random": Stage(2, _random, sharded=True, merged=True),
    "valgrind": Stage(1, partial(_recorded, "valgrind"), _no_valgrind),
    "pmemcheck": Stage(1, partial(_recorded, "pmemcheck"), _no_pmemcheck),
    "pin": Stage(1, partial(_recorded, "pin"), _no_pin),
    "seq2": Stage(2, _seq2, sharded=True, merged=True),
    "seq3": Stage(4, _seq3, sharded=True),
    "mutants": Stage(2, lambda plan: ["mutants", "--jobs", str(plan.jobs)]),
    "module": Stage(3, lambda _: [str(_module_tests())], _no_module_tests, tests=True),
    "bench-host": Stage(2, partial(_bench, "host")),
    "bench-guest": Stage(6, partial(_bench, "vm")),
}


def record_name(stage: str, shard: int, shards: int) -> str:
    """Shards that are not merged stay side by side in a night, as seq3-1, seq3-2 and so on."""
    apart = shards > 1 and STAGES[stage].sharded and not STAGES[stage].merged
    return f"{stage}-{shard}" if apart else stage
