"""Shrinks a failing workload to the fewest calls that fail with the same cause."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import InputError
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.search import Finding
from ctfs_harness.workloads import Workload

# A count and not a time, so that the outcome is the same on every machine.
MAX_TRIALS = 200

_CAUSES_A_TRIAL = 32


@dataclass(frozen=True)
class Example:
    workload: Workload
    finding: Finding


@dataclass(frozen=True)
class ShrinkTask:
    failure_id: str
    settings: Settings
    mode: str
    example: Example


def shrink_on_worker(worker: Worker, task: ShrinkTask) -> Example:
    def search(workload: Workload) -> Finding | None:
        job = make_job(task.settings, workload, task.mode, max_failures=_CAUSES_A_TRIAL)
        try:
            findings = worker.run(job).findings
        except (InputError, JobError):
            return None
        cause = task.example.finding.cause
        return next((each for each in findings if each.cause == cause and each.confirmed), None)

    return shrink(task.example, search)


def shrink(example: Example, search: Callable[[Workload], Finding | None]) -> Example:
    """Unless it runs out of trials, no single call of the result can be dropped."""
    tried = {example.workload}

    def adopt(candidate: Workload) -> bool:
        nonlocal example
        if not candidate.calls or candidate in tried or len(tried) > MAX_TRIALS:
            return False
        tried.add(candidate)
        if finding := search(candidate):
            example = Example(candidate, finding)
        return finding is not None

    for candidate in _focused(example):
        if adopt(candidate):
            break

    width = max(example.workload.size // 2, 1)
    while True:
        dropped = False
        for end in range(example.workload.size, 0, -width):
            dropped |= adopt(example.workload.without(range(max(end - width, 0), end)))
        if width == 1 and not dropped:
            return example
        width = max(width // 2, 1)


def _focused(example: Example) -> list[Workload]:
    """Guesses that make later trials cheap: stop at the failing call, and crash little else."""
    workload, failing = example.workload, example.finding.call
    if failing is None or not 0 < failing <= len(workload.calls):
        return []
    calls = workload.calls[:failing]
    if any(call.thread for call in calls):
        return []
    return [
        replace(workload, setup=workload.setup + calls[:first], calls=calls[first:])
        for first in (failing - 1, max(failing - 2, 0), 0)
    ]
