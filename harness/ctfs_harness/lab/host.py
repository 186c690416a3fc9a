"""This machine as a lab. Without a PM device, DRAM in a tmpfs directory stands in for one."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import device
from ctfs_harness.lab.base import SETUP_SECONDS, TMPFS, FileSystem, Finished, Lab
from ctfs_harness.lab.kernel import ModuleInfo
from ctfs_harness.lab.programs import which
from ctfs_harness.schema.text import format_size

DEFAULT_TMPFS = Path("/dev/shm")

_CGROUPS = Path("/sys/fs/cgroup")
_NOT_FOUND = 127


class Host(Lab):
    """Close it, so that nothing stays mounted or loaded."""

    name = "host"
    kernel_release = os.uname().release

    def __init__(self, tmpfs: Path, pm: Path | None = None) -> None:
        if problem := tmpfs_problem(tmpfs):
            raise CannotRunError(f"{problem}; name a directory on tmpfs with --tmpfs")
        self.temporary = str(tmpfs.resolve())
        self.medium = "pm" if pm else "dram"
        self._undo = ExitStack()
        self._point: str | None = None
        self._inserted = {}
        self._undo.callback(self._remove_modules)
        if pm:
            self.pm_size = device.admit(pm)
            self.pm_mode = device.mode_of(pm)
            self.pm_device = str(pm.resolve())

    def close(self) -> None:
        with self._undo:
            self.release()

    def restart(self) -> bool:
        """What is stuck on the mount point stays there, so the next target gets another."""
        self._point = None
        try:
            if self.pm_device:
                self.device()
        except CannotRunError:
            return False
        return True

    @property
    def facts(self) -> Mapping[str, str]:
        medium = f"DRAM, in {self.temporary} (tmpfs)"
        if self.pm_device:
            medium = f"{format_size(self.pm_size)} of PM, {self.pm_device} ({self.pm_mode})"
        return {"medium": medium, "processors": str(processes.usable_cpus())}

    def free_space(self) -> int:
        return shutil.disk_usage(self.temporary).free

    def directory(self, filesystem: FileSystem, timeout: float = SETUP_SECONDS) -> str:
        if filesystem == TMPFS:
            return self.temporary
        if filesystem.mount and filesystem.folder and os.path.ismount(filesystem.folder):
            raise CannotRunError(f"something is already mounted on {filesystem.folder}")
        return super().directory(filesystem, timeout)

    def device(self, mode: str | None = None) -> str:
        path = super().device(mode)
        device.await_idle(Path(path))  # Someone may have mounted it since the last sample.
        return path

    @contextmanager
    def folder(self, parent: str) -> Iterator[str]:
        with ExitStack() as stack:
            try:
                made = stack.enter_context(processes.temporary_folder("ctfs-bench-", parent))
            except OSError as error:
                reason = error.strerror
                raise CannotRunError(f"cannot make a folder in {parent}: {reason}") from error
            yield str(made)

    def _mount_point(self) -> str:
        if not self._point:
            self._point = tempfile.mkdtemp(prefix="ctfs-bench-", dir=self.temporary)
            self._undo.callback(_remove_if_empty, Path(self._point))
        return self._point

    def _load(self, module: str) -> None:
        info = ModuleInfo.read(Path(module)) if module.startswith("/") else None
        for name in info.depends if info else [module]:
            # It may be built in. If it is missing, the mount says so.
            self.run(Path("modprobe"), ["-q", "--", name], SETUP_SECONDS)
        if not info:
            return
        if info.name not in ("", *self._inserted) and Path("/sys/module", info.name).exists():
            raise CannotRunError(
                f"the kernel already has a module {info.name}, which may be another build than "
                f"{module}; remove it with rmmod"
            )
        self._insert(module, info)

    def _remove_modules(self) -> None:
        for name in reversed(self._inserted):
            self.run(Path("rmmod"), [name], SETUP_SECONDS)

    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        if not (found := which(str(program))):
            return Finished(_NOT_FOUND, "", f"there is no program {program}")
        with processes.started([found, *arguments], orphan_signal=signal.SIGTERM) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                processes.stop(process)
                return Finished(process.returncode, "", "", timed_out=True)
        return Finished(process.returncode, stdout, stderr)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def tmpfs_problem(folder: Path) -> str | None:
    """Why `folder` cannot be used as tmpfs, if it cannot."""
    if not os.access(folder, os.W_OK | os.X_OK) or not folder.is_dir():
        return f"{folder} is not a directory that you can write to"
    if any(" - tmpfs " in line for line in device.mounts_of(folder.stat().st_dev)):
        return None
    return f"{folder} is not on tmpfs"


def available_memory() -> int:
    """The bytes that can be taken without swapping, or meeting a control group's limit."""
    kibibytes = re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())
    return min([int(kibibytes[0]) << 10, *_cgroup_room(Path("/proc/self/cgroup").read_text())])


def _cgroup_room(membership: str, root: Path = _CGROUPS) -> list[int]:
    """What is left under each limit above this process (cgroup v2). Page cache counts as free."""
    room = []
    for own in re.findall(r"^0::/(.*)$", membership, re.MULTILINE):
        for group in (Path(own), *Path(own).parents):
            try:
                limit = int((root / group / "memory.max").read_text())
                stat = (root / group / "memory.stat").read_text()
            except (OSError, ValueError):  # No such controller, or the limit is "max".
                continue
            used = re.findall(r"^(?:anon|shmem) (\d+)$", stat, re.MULTILINE)
            room.append(max(limit - sum(map(int, used)), 0))
    return room
