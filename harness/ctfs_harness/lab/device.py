"""Whether a PM device of this machine may be erased: a block device, or devdax."""

import errno
import fcntl
import os
import stat
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab.base import DEVDAX, FSDAX

_SECTOR = 512
_FLOCK = struct.Struct("hhqqi4x")  # struct flock
# After a format or an unmount, udev opens the device for a moment.
_SETTLE_TRIES, _SETTLE_SECONDS = 50, 0.1


def admit(path: Path) -> int:
    """The size of an idle PM device. Anything else is refused, and nothing is written."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"--device {path}: {error.strerror}") from error
    size = (_block_size if stat.S_ISBLK(status.st_mode) else _devdax_size)(path, status)
    if os.geteuid():
        raise CannotRunError(f"--device needs root, to format and mount {path}")
    if use := _use(path):
        raise InputError(f"--device {path} {use}; nothing was written to it")
    return size


def mode_of(path: Path) -> str:
    """Of a device that was admitted."""
    return FSDAX if path.is_block_device() else DEVDAX


def _sysfs(kind: str, number: int) -> Path:
    return Path(f"/sys/dev/{kind}/{os.major(number)}:{os.minor(number)}").resolve()


def _devdax_size(path: Path, status: os.stat_result) -> int:
    entry = _sysfs("char", status.st_rdev)
    if not stat.S_ISCHR(status.st_mode) or (entry / "subsystem").resolve().name != "dax":
        raise InputError(
            f"--device {path} is not a block device, such as /dev/pmem0, nor devdax, such as "
            "/dev/dax0.0"
        )
    if (entry / "driver").resolve().name != "device_dax":
        raise InputError(
            f"--device {path} is disabled, or serves as system RAM; see "
            "daxctl reconfigure-device --mode=devdax"
        )
    return int(_read(entry / "size"))


def _block_size(path: Path, status: os.stat_result) -> int:
    entry = _sysfs("block", status.st_rdev)
    disk = entry.parent if (entry / "partition").exists() else entry
    if _read(disk / "queue" / "dax") != "1":
        raise InputError(f"--device {path} is not persistent memory in fsdax mode: it has no DAX")
    if partitions := sorted(marker.parent.name for marker in entry.glob("*/partition")):
        raise InputError(f"--device {path} has partitions; name one, such as /dev/{partitions[0]}")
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
    claim = _block_claim(path) if mode_of(path) == FSDAX else _devdax_claim(path)
    return claim or next(_users(path.stat()), None)


def _block_claim(path: Path) -> str | None:
    if mounts := mounts_of(path.stat().st_rdev):
        return f"is mounted on {mounts[0].split()[4]}"
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            return f"cannot be opened: {error.strerror}"
        return "is in use: by a mount in another namespace, swap, RAID, LVM or the ctk module"
    return None


def _devdax_claim(path: Path) -> str | None:
    """Linux has no claim on devdax. ctFS and its module lock a byte of it, and PMDK the whole."""
    try:
        with path.open("rb", buffering=0) as file:
            anywhere = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            if _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, anywhere))[0] != fcntl.F_UNLCK:
                return "is in use: by ctFS, or another program that has locked it"
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return "is in use: a program has locked it"
    except OSError as error:
        return f"cannot be opened: {error.strerror}"
    return None


def _users(device: os.stat_result) -> Iterator[str]:
    """A claim meets only those who made one, and not one who merely has it open or mapped."""
    identity = stat.S_IFMT(device.st_mode), device.st_rdev
    node = f" {os.major(device.st_dev):02x}:{os.minor(device.st_dev):02x} {device.st_ino} "
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in list((process / "fd").iterdir()):
                with suppress(OSError):
                    # The name first: stat would wait for a descriptor on a stalled mount.
                    if link.readlink().is_relative_to("/dev"):
                        status = link.stat()
                        if (stat.S_IFMT(status.st_mode), status.st_rdev) == identity:
                            yield f"is open in process {process.name}"
            if node.encode() in (process / "maps").read_bytes():
                yield f"is mapped in process {process.name}"


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
