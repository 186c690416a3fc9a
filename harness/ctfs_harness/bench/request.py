"""What the user asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness.bench.model import Job, Reach
from ctfs_harness.lab.host import DEFAULT_TMPFS
from ctfs_harness.schema.bench import FLOOR, STRICT, SYNC
from ctfs_harness.targets.model import ALWAYS, EMBEDDED, KMOD, OWN, Target


@dataclass(frozen=True)
class Request:
    jobs: tuple[Job, ...]
    jobs_named: bool = False
    compare: tuple[Target, ...] = ()
    backend: str = "auto"
    kernel: str | Path | None = None
    counts_instructions: bool = False
    lab: str = "auto"
    device: Path | None = None
    pm_mode: str | None = None  # of ctFS and the floor in a guest; by default fsdax
    size: int | None = None
    repeat: int | None = None  # exactly this many rounds, or else as many as `time` allows
    time: float | None = None
    seed: int = 0
    sync_each: bool = False
    keys: bool = False
    timeout: float | None = None
    accelerator: str = "auto"
    tmpfs: Path = DEFAULT_TMPFS

    def targets_of(self, job: Job) -> list[Target]:
        """Those that the workload applies to, whether or not they can run."""
        if own := job.suite.own_targets:
            return [each for each in own if each.backend != KMOD or self.backend != EMBEDDED]
        chosen = dict.fromkeys([*(OWN[name] for name in ALWAYS), *self.compare])
        reach = job.workload.reach
        built = (each.built_for(job.suite.name, job.name) for each in chosen)
        return [self._adapted(each, reach) for each in built if _applies(each, reach)]

    def cells(self) -> Iterator[tuple[Job, Target]]:
        return ((job, target) for job in self.jobs for target in self.targets_of(job))

    def _adapted(self, target: Target, reach: Reach) -> Target:
        if self.keys and target.is_ctfs:
            target = replace(target, keys=True)
        if reach != Reach.DRIVER and target.name == STRICT:
            target = replace(target, baseline=SYNC)
        return target


def _applies(target: Target, reach: Reach) -> bool:
    if reach == Reach.CTFS:
        return target.name == SYNC  # The mode changes nothing that is measured there.
    return reach == Reach.DRIVER or not (target.driver == FLOOR or target.small_pages)
