"""Finds out whether a target has relink, by trying it, and whether it is its authors' own.

SplitFS appends to a staging file. At fsync the kernel *relinks* those blocks: it gives them to the
real file, with no copy. Its authors added system call 335 to Linux 4.13 for that, and a port may
use any call of any module. So nothing is looked up by name. ctfs-relink appends a few blocks
through the library and calls fsync, and three things must then hold:

- no write reached the kernel, as ctfs-passed sees it;
- the file's blocks are ones that were there before the fsync, so that nothing was copied;
- a process with no library reads the right bytes.

SplitFS's mode is chosen when it is built, and its makefile ignores the environment unless it is
told not to. So the files that the library leaves behind must also be those of its target's mode.

Other kernels give the number 335 another meaning. So on this machine, unless it runs SplitFS's own
kernel, that call is withheld during the try, and a library that asks for it is not run again.
"""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctfs_harness.bench import driver, places
from ctfs_harness.bench.model import (
    Job,
    Settings,
    TargetFailedError,
    TargetHungError,
    TargetUnavailableError,
    Tools,
    Trial,
)
from ctfs_harness.bench.tools import RELINK
from ctfs_harness.lab.base import Command, FileSystem, Lab
from ctfs_harness.targets.model import RELINK_SYMBOL, Target

SYSTEM_CALL = 335
AUTHORS_KERNEL = "4.13."

_APPENDS = 16
_SECONDS = 300  # SplitFS fills gibibytes of staging files as it starts.
_COPIED = "ctfs-relink: copied"
_BY_SYSTEM_CALL = re.compile(r"^ctfs-passed: \d+ relinks$", re.MULTILINE)

# A file that each of SplitFS's modes makes and no weaker one does, and that mode's guarantee.
_MODES = {"DR-OVER-*": "strict", "operation.log": "sync", "append.log": "fsync"}
_MODE_NAMES = {"strict": "strict", "sync": "sync", "fsync": "POSIX"}


@dataclass(frozen=True)
class _Finding:
    """With none of these, it has relink."""

    lack: str = ""  # how the try showed that it has none
    fault: str = ""  # what the target did wrong in it
    misnamed: str = ""  # why the build is not this target's


@dataclass
class Relinks:
    """It tries each build once in a lab, and notes in `ports` those that prove to be one."""

    lab: Lab
    medium: FileSystem
    settings: Settings
    ports: dict[str, str]
    _found: dict[tuple[object, ...], _Finding] = field(default_factory=dict)

    def tried(self, job: Job, tools: Tools, target: Target) -> Target:
        """The target, with no `kernel` if it has relink. Raises if the job cannot do without."""
        kernel = target.kernel
        if not kernel or not kernel.relink or kernel.symbol:
            return target
        if (build := (target.name, target.wrap, target.filesystem)) not in self._found:
            self._found[build] = self._try(job, tools, target)
        found = self._found[build]
        if found == _Finding():
            return replace(target, kernel=None)
        if found.misnamed:
            raise TargetUnavailableError(found.misnamed)
        if self.lab.name != "host" and kernel.spares(job.suite.name, job.name):
            return target
        if found.fault:
            raise TargetFailedError(f"in a trial of {_APPENDS} appends and an fsync: {found.fault}")
        raise TargetUnavailableError(f"{kernel.reason}. When it was tried: {found.lack}")

    def _try(self, job: Job, tools: Tools, target: Target) -> _Finding:
        lab, settings = self.lab, self.settings
        seconds = settings.timeout or _SECONDS
        with places.prepared(lab, self.medium, tools, target, job.workload, settings) as place:
            trial = Trial(lab, tools, job.name, target, place, settings.seed, settings, traced=True)
            words = f"{place.path}/ctfs-relink", str(_APPENDS)
            found = self._append(trial, words, seconds)
            check = lab.run(tools[RELINK], ("check", *words), seconds)
            left = lab.run(Path("ls"), [place.path], seconds).stdout.split()
        if misnamed := _misnamed(target, left):
            return _Finding(misnamed=misnamed)
        if check.code and found == _Finding():
            return _Finding(fault=check.stderr.strip() or "its file could not be read")
        return found

    def _append(self, trial: Trial, words: Command, seconds: float) -> _Finding:
        lab = self.lab
        foreign = lab.name == "host" and not lab.mentions("/proc/kallsyms", RELINK_SYMBOL)
        options = ("--without", str(SYSTEM_CALL)) if foreign else ()
        argv = str(trial.tools[RELINK]), "append", *words
        try:
            ran = driver.untimed(trial, options, argv, seconds)
        except TargetHungError as error:
            return _Finding(fault=str(error))
        except TargetFailedError as error:  # SplitFS aborts when the kernel refuses.
            return _Finding(lack=_last_words(str(error)))
        assert ran.whole.passed, "a traced trial has counts"
        writes = ran.whole.passed.writes + ran.whole.passed.queued
        if writes >= _APPENDS:
            return _Finding(fault="its library passed every write to the kernel")
        if writes or _COPIED in ran.stdout:
            return _Finding(lack="fsync copied the appended data")
        if port := self._port(trial.target, bool(_BY_SYSTEM_CALL.search(ran.stderr))):
            self.ports[trial.target.name] = port
        return _Finding()

    def _port(self, target: Target, by_system_call: bool) -> str | None:
        release = self.lab.kernel_release
        if by_system_call and release.startswith(AUTHORS_KERNEL):
            return None
        how = f"{'by' if by_system_call else 'without'} system call {SYSTEM_CALL}"
        seen = f"it was seen to append {how} on Linux {release}"
        return f"{target.port}, and {seen}" if target.port else seen


def _misnamed(target: Target, left: Sequence[str]) -> str:
    """A library that leaves none of SplitFS's files shows no mode."""
    built = next((mode for name, mode in _MODES.items() if fnmatch.filter(left, name)), None)
    if not built or built == target.guarantee:
        return ""
    return (
        f"this SplitFS was built in {_MODE_NAMES[built]} mode, whose guarantee is {built}, not "
        f"{target.guarantee}; build it with the LEDGER_POSIX and LEDGER_DATAJ of its mode"
    )


def _last_words(message: str) -> str:
    """How it ended, and the end of what it said. SplitFS says much as it starts."""
    ending, _, said = message.partition(": ")
    return f"{ending}: {'; '.join(said.split('; ')[-2:])[-200:]}" if said else ending
