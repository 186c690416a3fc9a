"""Proves that a row is its target's work.

A preloaded library can hand any call to the file system beneath it, and the data is then still
right. So after a cell's first sample, the same sample is taken again, untimed, while ctfs-passed
counts the reads and writes that reach the kernel. The rest of those that the program made were
served by the library. Our driver and our fio jobs know how many they made. For other programs, one
more sample with no library tells.

A workload of names alone, such as FxMark's, has no such calls, and SplitFS leaves names to ext4 by
design. There a library need only show, on a small file, that it serves data at all.

NOVA's two modes have one name and differ from build to build, and /proc/mounts shows neither. So
ctfs-overwrite watches what an overwrite does to the device. Some builds of WineFS are strict
unasked, so it is watched too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctfs_harness.bench import driver, micro, places
from ctfs_harness.bench.model import (
    Job,
    Reach,
    Sample,
    Settings,
    TargetFailedError,
    TargetUnavailableError,
    Tools,
    Trial,
)
from ctfs_harness.bench.tools import OVERWRITE
from ctfs_harness.lab.base import FileSystem, Lab
from ctfs_harness.schema.bench import GUARANTEES, LEAST_SERVED, STRICT
from ctfs_harness.schema.text import format_share
from ctfs_harness.targets.model import Target, matches

_PROBES = ("rw", "append", "rr")
_PROBE_SIZE = 256 << 10
_PRELOADS = re.compile(r"LD_PRELOAD|LD_AUDIT|--preload")
_OF_TWO_MODES = ("NOVA", "WineFS")
_NO_LIBRARY = Target("no library", "the lab's own file system", "posix", "kernel")


@dataclass
class Prover:
    """It remembers what it has learnt in one lab."""

    lab: Lab
    medium: FileSystem
    settings: Settings
    _plain: dict[tuple[str, str], Sample] = field(default_factory=dict)
    _probes: dict[tuple[str, str], Sample] = field(default_factory=dict)
    _copies: dict[str, bool] = field(default_factory=dict)

    def check_mode(self, job: Job, tools: Tools, target: Target) -> None:
        """Raises TargetUnavailableError for a file system that is not in its table's mode."""
        if not (kind := _of_two_modes(target.filesystem)):
            return
        if target.name not in self._copies:
            self._copies[target.name] = self._copies_on_write(job, tools, target)
        copies, atomic = self._copies[target.name], GUARANTEES[target.guarantee] == STRICT
        if copies and not atomic:
            raise TargetUnavailableError(
                f"this {kind} copies on write, so it is not relaxed; to measure it, define a "
                f'target with like = "{target.name}" and guarantee = "strict"'
            )
        if atomic and not copies:
            raise TargetUnavailableError(
                f"this {kind} overwrites in place, so its writes are not {target.guarantee}"
            )

    def served(self, job: Job, tools: Tools, target: Target, taken: Sample) -> float | None:
        """The target's share of the data calls of `taken`, if it is preloaded and there are any.

        Raises TargetFailedError if that is too small.
        """
        if target.is_ctfs:
            return self._served_by_ctfs(job, tools, target)
        if not self._is_preloaded(tools, target, taken):
            return None
        share = self._share(job, tools, target) if job.workload.moves_data else None
        probes = map(_known_share, self._probed(tools, target))  # Each runs only if it is needed.
        if share is None and not any(each >= LEAST_SERVED for each in probes):
            raise TargetFailedError(
                "its library passed a small file's reads and writes to the kernel, so this would "
                "be a figure of the file system beneath it"
            )
        return _enough(share)

    def _served_by_ctfs(self, job: Job, tools: Tools, target: Target) -> float | None:
        if job.workload.reach != Reach.PROGRAM or not job.workload.moves_data:
            return None
        try:
            return _enough(self._share(job, tools, target))
        except TargetUnavailableError as error:
            # The kernel has no /ctfs, so a call that was passed on would have failed the sample.
            if driver.NO_PTRACE in str(error):
                return None
            raise

    def _is_preloaded(self, tools: Tools, target: Target, taken: Sample) -> bool:
        """A wrapper may be `nice`, or a script that preloads. Only our own drivers can tell."""
        if not target.wrap or _PRELOADS.search(" ".join(target.wrap)):
            return bool(target.wrap)
        if taken.preloaded is None:
            taken = next(self._probed(tools, target))
        return bool(taken.preloaded)

    def _share(self, job: Job, tools: Tools, target: Target) -> float | None:
        traced = self._trace(job, tools, target, self.settings)
        if traced.data_calls:
            return _known_share(traced)
        if target.is_ctfs and not _passed(traced):
            return 1.0
        key = job.suite.name, job.name
        if key not in self._plain:
            try:
                self._plain[key] = self._trace(job, tools, _NO_LIBRARY, self.settings)
            except TargetFailedError as error:
                raise TargetUnavailableError(f"the run with no library failed: {error}") from error
        plain = self._plain[key]
        # A workload that runs for a time makes as many operations as it can.
        made = _passed(plain) * traced.calls / plain.calls
        return max(1 - _passed(traced) / made, 0) if made else None

    def _probed(self, tools: Tools, target: Target) -> Iterator[Sample]:
        """Small traced samples, of what the target's table does not say that it cannot run."""
        small = replace(self.settings, size=_PROBE_SIZE)
        skips = [pattern for pattern, _ in target.skips]
        names = [name for name in _PROBES if not any(matches(s, "micro", name) for s in skips)]
        for name in names or _PROBES:
            if (target.name, name) not in self._probes:
                traced = self._trace(Job(micro.SUITE, name), tools, target, small)
                self._probes[target.name, name] = traced
            yield self._probes[target.name, name]

    def _trace(self, job: Job, tools: Tools, target: Target, settings: Settings) -> Sample:
        lab, workload = self.lab, job.workload
        with places.prepared(lab, self.medium, tools, target, workload, settings) as place:
            trial = Trial(lab, tools, job.name, target, place, settings.seed, settings, traced=True)
            return workload.measure(trial)

    def _copies_on_write(self, job: Job, tools: Tools, target: Target) -> bool:
        lab = self.lab
        with places.prepared(lab, self.medium, tools, target, job.workload, self.settings) as place:
            argv = str(tools[OVERWRITE]), place.backing, str(lab.pm_device)
            return lab.check(*argv).strip() == "copy"


def _of_two_modes(filesystem: FileSystem | None) -> str | None:
    if not filesystem or not filesystem.needs_pm:
        return None
    words = [word for command in filesystem.mount for word in " ".join(command).split()]
    modules = [Path(module).name.partition(".")[0] for module in filesystem.modules]
    named = {each.lower() for each in (*words, *modules)}
    return next((kind for kind in _OF_TWO_MODES if kind.lower() in named), None)


def _passed(traced: Sample) -> int:
    assert traced.passed, "a traced sample has counts"
    return traced.passed.total


def _known_share(traced: Sample) -> float:
    assert traced.data_calls, "the program has said how many calls it made"
    return max(1 - _passed(traced) / traced.data_calls, 0)


def _enough(share: float | None) -> float | None:
    if share is not None and share < LEAST_SERVED:
        raise TargetFailedError(
            f"its library served {format_share(share)} of the reads and writes, and passed the "
            f"rest to the kernel; a row needs {format_share(LEAST_SERVED)}"
        )
    return share
