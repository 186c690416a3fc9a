"""This machine as a lab. DRAM, in a tmpfs directory, stands in for persistent memory."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.base import TMPFS, FileSystem, Finished, dies_with_us

DEFAULT_TMPFS = Path("/dev/shm")

_CGROUPS = Path("/sys/fs/cgroup")


class Host:
    name = "host"

    def __init__(self, tmpfs: Path) -> None:
        if problem := tmpfs_problem(tmpfs):
            raise CannotRunError(f"{problem}; name a directory on tmpfs with --tmpfs")
        self._tmpfs = tmpfs.resolve()

    @property
    def facts(self) -> Mapping[str, str]:
        return {"medium": f"DRAM, in {self._tmpfs} (tmpfs)"}

    def free_space(self) -> int:
        return shutil.disk_usage(self._tmpfs).free

    def directory(self, filesystem: FileSystem) -> str:
        if filesystem != TMPFS:
            raise CannotRunError(f"{filesystem.type} on persistent memory needs a guest")
        return str(self._tmpfs)

    def device(self) -> str:
        raise CannotRunError("only a guest has a PM device")

    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        with subprocess.Popen(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=dies_with_us(signal.SIGTERM),
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                processes.stop(process)
                return Finished(process.returncode, "", "", timed_out=True)
            except BaseException:
                processes.stop(process)
                raise
        return Finished(process.returncode, stdout, stderr)


def tmpfs_problem(folder: Path) -> str | None:
    """Why `folder` cannot be used as tmpfs, if it cannot."""
    if not os.access(folder, os.W_OK | os.X_OK) or not folder.is_dir():
        return f"{folder} is not a directory that you can write to"
    device = folder.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        if line.split()[2] == wanted and re.search(r" - tmpfs ", line):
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
