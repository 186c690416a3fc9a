"""What every lab offers, and the file systems that a lab can set up."""

import ctypes
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ctfs_harness.errors import CannotRunError

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class FileSystem:
    """A kernel file system. One that has `mkfs` lives on PM, and so only in a guest."""

    type: str
    options: str
    mkfs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    dax: bool = False
    min_size: int = 0  # of the device


# As a real machine loads them. In software, metadata checksums are over half of an ext4 append.
_CHECKSUMS = ("crc32c_intel", "crc32c_generic")

TMPFS = FileSystem("tmpfs", "size=100%")
EXT4_DAX = FileSystem(
    "ext4",
    "dax=always",
    # Tables are written now, and not by a kernel thread during the run.
    mkfs=(
        *("mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0"),
        *("-E", "lazy_itable_init=0,lazy_journal_init=0,nodiscard"),
    ),
    modules=(*_CHECKSUMS, "ext4"),
    dax=True,
)
# For files that are mapped. The stripe aligns their extents for 2 MiB pages, which otherwise
# depends on the file's size. It slows appends, so ext4 itself is measured without it.
EXT4_DAX_ALIGNED = replace(EXT4_DAX, options=f"{EXT4_DAX.options},stripe=512")
XFS_DAX = FileSystem(
    "xfs",
    "dax=always",
    mkfs=("mkfs.xfs", "-q", "-f", "-K", "-m", "reflink=0"),
    modules=(*_CHECKSUMS, "xfs"),
    dax=True,
    min_size=320 << 20,
)


@dataclass(frozen=True)
class Finished:
    """A program's end. A negative code is the signal that ended it."""

    code: int
    stdout: str
    stderr: str
    timed_out: bool = False


class LabLostError(CannotRunError):
    """The lab can run nothing more: its guest has crashed or hangs."""


class Lab(Protocol):
    @property
    def name(self) -> str:
        """`host`, `vm-kvm` or `vm-tcg`."""

    @property
    def facts(self) -> Mapping[str, str]:
        """What a result records of this lab."""

    def directory(self, filesystem: FileSystem) -> str:
        """A directory on `filesystem`. It is good until the next call of this method."""

    def device(self) -> str:
        """The PM as a bare block device. It is good until the next call of `directory`."""

    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        """Runs a program of this machine to its end, or until it has taken `timeout` seconds."""


def dies_with_us(by: signal.Signals) -> Callable[[], None]:
    """A `preexec_fn`: the child gets `by` when the thread that started it ends, even by SIGKILL."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()
    number = ctypes.c_ulong(by)

    def arm() -> None:
        prctl(_PR_SET_PDEATHSIG, number)
        if os.getppid() != parent:
            os._exit(1)

    return arm
