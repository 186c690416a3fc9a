"""A file system of the catalogue as a campaign's target.

`engine` saves a guest that has the target's files and modules and a waiting agent, and describes it
to the workers. Each of them starts its own QEMU from that description.
"""

import functools
import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from ctfs_harness import native, sources
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import guest, kernel_options, parts, qemu
from ctfs_harness.lab.base import Command, FileSystem
from ctfs_harness.lab.board import ALIGNMENT
from ctfs_harness.lab.guest import Kit
from ctfs_harness.lab.kernel import ModuleInfo
from ctfs_harness.lab.programs import which
from ctfs_harness.lab.snapshot import Snapshot
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.crash import CampaignInfo, TargetInfo
from ctfs_harness.targets.crashable import Crashable, Engine
from ctfs_harness.targets.guest import again, description
from ctfs_harness.targets.guest.carried import Carried
from ctfs_harness.targets.guest.outfit import SYMBOLS, Outfit, saved_guest
from ctfs_harness.targets.guest.source_lines import source_line
from ctfs_harness.targets.model import Target, runs_on_host

_MAX_FAILURES = 16  # A run stops at so many findings, and several may share a cause.

BUDGET = 64
TIMEOUT = 10.0
"""What a search in a guest has by default."""

_one_at_a_time = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class GuestTarget(Crashable):
    target: Target
    carried: Carried = field(default_factory=Carried)
    kernel: str | Path | None = None
    """One of Debian's series, or an image."""
    least_size: int = 0
    """Of the device, if the campaign needs more than the target's own."""
    locks_fence: bool = False

    subject: ClassVar[str] = "guest"

    @property
    def skips_repeats(self) -> bool:
        return self.subject == GuestTarget.subject  # A program has no calls.

    @property
    def device_size(self) -> int:
        return -(-max(self.target.crash_device, self.least_size) // ALIGNMENT) * ALIGNMENT

    def kit(self) -> Kit:
        """Fetches what is not at hand."""
        filesystem = self.target.filesystem or FileSystem()
        named = [each for each in filesystem.modules if not each.startswith("/")]
        named += [n for each in self.carried.modules.values() for n in ModuleInfo.of(each).depends]
        needs = FileSystem(format=self.target.guest_commands, modules=tuple(named))
        return _kit(needs, self.kernel)

    def outfit(self, kit: Kit) -> Outfit:
        modules = {}
        for path, content in self.carried.modules.items():
            info = ModuleInfo.of(content)
            info.require_kernel(path, kit.kernel.release)
            modules[info.name or Path(path).stem] = content
        keys = dict.fromkeys(("kernel_locks_fence", "user_locks_fence"), self.locks_fence)
        return Outfit(self.carried.files, modules, keys=keys, extra_memory=self.target.extra_memory)

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return replace(campaign, target=self.info())

    def info(self) -> TargetInfo:
        kit, target = self.kit(), self.target
        setup = repr(description.target_keys(target, target.fsck))
        setup += repr(target.filesystem.modules if target.filesystem else ())
        paths = dict(zip(map(str, target.paths), target.path_names, strict=True))
        for path in sorted(paths, key=len, reverse=True):
            setup = setup.replace(repr(path)[1:-1], f"{{{paths[path]}}}")
        return TargetInfo(
            name=target.name,
            guarantee=target.guarantee,
            unit=target.unit,
            device_size=self.device_size,
            kernel=kit.kernel.release,
            qemu=qemu.version(kit.qemu),
            version=target.version,
            setup=sources.tree_digest(
                {"table": os.fsencode(setup), "kernel": kit.kernel.image.read_bytes()}
            ),
            files=dict(self.carried.digests),
            fsck=bool(target.fsck),
            locks_fence=self.locks_fence,
            table=again.table_of(target),
            kernel_choice=str(self.kernel) if self.kernel else None,
        )

    def digest(self) -> str:
        return sources.tree_digest(sources.project_tree())

    def surroundings(self) -> str:
        kernel = self.kit().kernel
        return f"Linux {kernel.release} ({sources.tree_digest({'': kernel.image.read_bytes()})})"

    def engine(self) -> Engine:
        worker = native.program("crashgen-worker")
        with _one_at_a_time:
            kit = self.kit()
            outfit = self.outfit(kit)
            try:
                saved = saved_guest(kit, outfit, self.device_size)
                self._require_patch(saved)
                fsck = [self._located(command, saved) for command in self.target.fsck]
            except CannotRunError as error:
                raise CannotRunError(f"{self.target.name}: {error}") from error
            keys = {**description.machine_keys(saved), **description.target_keys(self.target, fsck)}
            path = description.write(saved, {**keys, **outfit.keys})
        return Engine(
            worker, guest=path, keys={"subject": self.subject, "max_failures": _MAX_FAILURES}
        )

    def source_line(self, site: str) -> str:
        return source_line(site, (*self.target.own_modules, *self.target.paths))

    def keep(self, folder: ResultsFolder) -> None:
        """Each failure has its own recording."""

    def _require_patch(self, saved: Snapshot) -> None:
        patch = self.target.kernel
        if patch and self.target.lacks_patch((saved.folder / SYMBOLS).read_text(errors="replace")):
            raise CannotRunError(patch.reason)

    def _located(self, command: Command, saved: Snapshot) -> Command:
        if not runs_on_host(command):
            return command
        for top in self.target.paths:
            if any(str(top) in word for word in command):
                here = self.carried.on_this_machine(top, saved.folder / "files")
                command = tuple(word.replace(str(top), str(here)) for word in command)
        name, *words = command
        if name in parts.PARTS:
            return (*parts.gather([name])[name].argv(), *words)
        if not (program := which(name)):
            raise CannotRunError(f"its fsck needs {name}, which is not a program on this machine")
        return (str(program), *words)


@functools.cache
def _kit(needs: FileSystem, kernel: str | Path | None) -> Kit:
    kit = guest.prepare([needs], "tcg", kernel)
    if problem := kernel_options.problem(kit.kernel, needs.modules, kernel_options.FOR_CRASHES):
        raise CannotRunError(problem)
    return kit
