"""Shrinks a failing workload to the fewest calls that fail with the same cause."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from ctfs_harness.crash.repeats import skipping
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import InputError
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.search import Finding
from ctfs_harness.workloads import Call, Workload, describe, parse, user_text
from ctfs_harness.workloads.arguments import MIB
from ctfs_harness.workloads.repeats import repeats

# A count and not a time, so that the outcome is the same on every machine.
MAX_TRIALS = 200
MAX_TRIALS_IN_A_GUEST = 40

_CAUSES_A_TRIAL = 32

# So many calls that one `repeat` would make are dropped together, or from the end. A failure that
# needs a thousand files would use up its trials on them one by one.
_CROWD = 32

_SMALL_IMAGE = 4 * MIB
_PADDING = re.compile(r"(?<=[^/])([a-z])\1{15,}")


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
    in_guest: bool = False
    skips_repeats: bool = False


def shrink_on_worker(worker: Worker, task: ShrinkTask) -> Example:
    keys = skipping(task.mode) if task.skips_repeats else {}
    if task.in_guest:  # Crashes in recovery would take most of each trial.
        keys["depth"] = max(task.example.finding.depth, 1)

    def search(workload: Workload) -> Finding | None:
        job = make_job(task.settings, workload, task.mode, max_failures=_CAUSES_A_TRIAL, **keys)
        try:
            findings = worker.run(job).findings
        except (InputError, JobError):
            return None
        cause = task.example.finding.cause
        found = next((each for each in findings if each.cause == cause and each.confirmed), None)
        return found if found and _can_be_written(workload) else None

    return shrink(task.example, search, in_guest=task.in_guest)


def _can_be_written(workload: Workload) -> bool:
    """A replay starts from the text, and the parser refuses more than the worker does."""
    try:
        return parse(user_text(workload), workload.name) == workload
    except InputError:
        return False


def shrink(
    example: Example, search: Callable[[Workload], Finding | None], *, in_guest: bool = False
) -> Example:
    """Unless it runs out of trials, no call of the result can be dropped, but inside a crowd."""
    tried = {example.workload}
    most = MAX_TRIALS_IN_A_GUEST if in_guest else MAX_TRIALS

    def adopt(candidate: Workload) -> bool:
        nonlocal example
        if not candidate.calls or candidate in tried or len(tried) > most:
            return False
        tried.add(candidate)
        if finding := search(candidate):
            example = Example(candidate, finding)
        return finding is not None

    for candidate in _focused(example):
        if adopt(candidate):
            break

    # Crowds make every trial slow, so they come first.
    for crowd in reversed([part for part in _parts(example.workload) if len(part) > 1]):
        whole, too_few, enough = example.workload, -1, len(crowd)
        while enough - too_few > 1:
            kept = (too_few + enough) // 2 if too_few >= 0 else 0
            fails = adopt(whole.without(crowd[kept:]))
            too_few, enough = (too_few, kept) if fails else (kept, enough)

    width = max(len(_parts(example.workload)) // 2, 1)
    while True:
        dropped, parts = False, _parts(example.workload)
        for end in range(len(parts), 0, -width):
            dropped |= adopt(example.workload.without(chain(*parts[max(end - width, 0) : end])))
        if width == 1 and not dropped:
            break
        width = max(width // 2, 1)

    # A name that stays long, or an image that stays large, is part of the cause.
    adopt(_with_short_names(example.workload))
    size = _SMALL_IMAGE
    while not in_guest and 4 * size <= example.workload.image_size:
        adopt(replace(example.workload, image_size=size))
        size *= 2
    return example


def _with_short_names(workload: Workload) -> Workload:
    def shortened(calls: tuple[Call, ...]) -> tuple[Call, ...]:
        return tuple(replace(call, args=tuple(map(unpadded, call.args))) for call in calls)

    def unpadded(argument: int | str) -> int | str:
        return _PADDING.sub("", argument) if isinstance(argument, str) else argument

    return replace(workload, setup=shortened(workload.setup), calls=shortened(workload.calls))


def _parts(workload: Workload) -> list[range]:
    """The indices of each crowd, and of each other call."""
    lines = [describe(call) for call in workload.setup + workload.calls]
    return [part for part, _ in repeats(lines, _CROWD)]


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
