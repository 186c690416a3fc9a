"""Which cells a lab can run, and the reason for each that it cannot."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ctfs_harness.bench import tools
from ctfs_harness.bench.model import Job, Tools
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.runner import Task
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.lab.base import Lab
from ctfs_harness.schema.bench import ALL_TARGETS, Skipped
from ctfs_harness.targets.files import sha256_of
from ctfs_harness.targets.model import Target, matches

_NO_KEYS = "there are no protection keys here; `--lab vm --accel tcg` emulates them"

Obstacle = Callable[[Target], str | None]
"""Why the lab cannot run a target. An empty reason leaves it out with no mention."""


def equip(jobs: Sequence[Job], size: int) -> tuple[list[tuple[Job, Tools]], list[Skipped]]:
    """Gets each workload's tools. One that lacks a tool is skipped, unless all of them do."""
    equipped: list[tuple[Job, Tools]] = []
    skipped = []
    find = functools.cache(tools.find)
    for job in jobs:
        workload = job.workload
        try:
            inputs = workload.inputs(size)
            equipped.append((job, {**find(workload.programs, workload.reach), **inputs}))
        except BuildError:
            raise
        except CannotRunError as error:
            skipped.append(job.skipped(ALL_TARGETS, str(error)))
    if not equipped:
        raise CannotRunError(skipped[0].reason)
    return equipped, skipped


def select(
    request: Request,
    equipped: Sequence[tuple[Job, Tools]],
    lab: Lab,
    backend: str,
    obstacle: Obstacle,
) -> tuple[list[Task], list[Skipped]]:
    mentions, hashed = functools.cache(lab.mentions), functools.cache(sha256_of)
    has_symbol = functools.partial(mentions, "/proc/kallsyms")
    tasks, skipped = [], []
    for job, kit in equipped:
        targets = []
        for target in request.targets_of(job):
            why = target.unavailable or obstacle(target)
            if why is None and target.keys and not mentions("/proc/cpuinfo", "ospke"):
                why = _NO_KEYS  # ctFS would do without, and its row would claim them.
                if request.keys:
                    raise CannotRunError(why)
            if why is not None:
                skipped += [job.skipped(target.name, why)] if why else []
                continue
            target = replace(target, backend=target.backend or backend, sha256=hashed(target))
            target = _with_lacks(target, has_symbol)
            if why := _cell_obstacle(job, target, lab):
                skipped.append(job.skipped(target.name, why))
            else:
                targets.append(target)
        tasks += [Task(job, kit, targets)] if targets else []
    applied = {target.name for _, target in request.cells()}
    why = "none of these workloads applies to it"
    unused = (each.name for each in request.compare if each.name not in applied)
    skipped += [Skipped(target=name, reason=why) for name in unused]
    return tasks, list(dict.fromkeys(skipped))


def _with_lacks(target: Target, has_symbol: Callable[[str], bool]) -> Target:
    """From here on, `kernel` is what the target lacks, or has still to show by trying."""
    kernel = target.kernel
    if not kernel or not kernel.symbol or not has_symbol(kernel.symbol):
        return target
    return replace(target, kernel=replace(kernel, symbol=None) if kernel.relink else None)


def _cell_obstacle(job: Job, target: Target, lab: Lab) -> str | None:
    kernel, cell = target.kernel, (job.suite.name, job.name)
    # On this machine's kernel, the number of a patched system call may mean something else.
    if kernel and kernel.symbol and (lab.name == "host" or not kernel.spares(*cell)):
        return kernel.reason
    return next((why for pattern, why in target.skips if matches(pattern, *cell)), None)
