"""Whether a block device of this machine may be erased."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError

_SECTOR = 512
# After a format or an unmount, udev opens the device for a moment.
_SETTLE_TRIES, _SETTLE_SECONDS = 50, 0.1


def admit(path: Path) -> int:
    """The size of an idle PM device. Anything else is refused, and nothing is written."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"--device {path}: {error.strerror}") from error
    if not stat.S_ISBLK(status.st_mode):
        raise InputError(f"--device {path} is not a block device, such as /dev/pmem0")
    entry = Path(f"/sys/dev/block/{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}").resolve()
    disk = entry.parent if (entry / "partition").exists() else entry
    if _read(disk / "queue" / "dax") != "1":
        raise InputError(f"--device {path} is not persistent memory in fsdax mode: it has no DAX")
    if partitions := sorted(marker.parent.name for marker in entry.glob("*/partition")):
        raise InputError(f"--device {path} has partitions; name one, such as /dev/{partitions[0]}")
    if os.geteuid():
        raise CannotRunError(f"--device needs root, to format and mount {path}")
    if use := _use(path):
        raise InputError(f"--device {path} {use}; nothing was written to it")
    return int(_read(entry / "size")) * _SECTOR


def await_idle(path: Path) -> None:
    for _ in range(_SETTLE_TRIES):
        if not (use := _use(path)):
            return
        time.sleep(_SETTLE_SECONDS)
    raise CannotRunError(f"{path} {use}")


def mounts_of(number: int) -> list[str]:
    """The lines of mountinfo for the device with this number."""
    lines = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    return [line for line in lines if line.split()[2] == f"{os.major(number)}:{os.minor(number)}"]


def _use(path: Path) -> str | None:
    number = path.stat().st_rdev
    if mounts := mounts_of(number):
        return f"is mounted on {mounts[0].split()[4]}"
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            return f"cannot be opened: {error.strerror}"
        return "is in use: by a mount in another namespace, swap, RAID, LVM or the ctk module"
    return next((f"is open in process {pid}" for pid in _openers(number)), None)


def _openers(number: int) -> Iterator[str]:
    """O_EXCL meets only those who claimed the device, and not one who merely has it open."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in list((process / "fd").iterdir()):
                with suppress(OSError):
                    # The name first: stat would wait for a descriptor on a stalled mount.
                    if link.readlink().is_relative_to("/dev"):
                        status = link.stat()
                        if stat.S_ISBLK(status.st_mode) and status.st_rdev == number:
                            yield process.name


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
