"""What a guest is made of, and where each part comes from: the user, this machine or a package."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import debian, distributions, kernel_packages
from ctfs_harness.lab.kernel_packages import NEWEST, USUAL
from ctfs_harness.lab.packages import Bundle
from ctfs_harness.lab.programs import Program, which


@dataclass(frozen=True)
class Part:
    name: str
    variable: str  # names the user's own copy
    package: str = ""  # as Debian calls it. The kernel's is chosen in kernel_packages
    harmless: str = "-V"  # an argument with which it only shows that it runs


KERNEL, QEMU, BUSYBOX = "kernel", "qemu-system-x86_64", "busybox"

PARTS = {
    part.name: part
    for part in (
        Part(KERNEL, "CTFS_HARNESS_KERNEL"),
        Part(QEMU, "CTFS_HARNESS_QEMU", "qemu-system-x86", "--version"),
        Part(BUSYBOX, "CTFS_HARNESS_BUSYBOX", "busybox-static", "--list"),
        Part("mke2fs", "CTFS_HARNESS_MKE2FS", "e2fsprogs"),
        Part("mkfs.xfs", "CTFS_HARNESS_MKFS_XFS", "xfsprogs"),
        Part("e2fsck", "CTFS_HARNESS_E2FSCK", "e2fsprogs"),
        Part("xfs_repair", "CTFS_HARNESS_XFS_REPAIR", "xfsprogs"),
    )
}

KERNEL_METAVAR = f"SERIES|SUITE|{NEWEST}|IMAGE"
KERNEL_HELP = (
    "The guest's kernel: a series such as 6.12, a suite of Debian such as sid, the newest that is "
    "packaged, or your own.  [default: your distribution's usual one]"
)

_FETCH = "fetch"
_FOLDERS = ("usr/bin", "usr/sbin", "bin", "sbin")


def chosen_kernel(text: str | None) -> str | Path | None:
    """What --kernel names: a packaged kernel, or an image."""
    if not text or kernel_packages.is_choice(text):
        return text or None
    if not Path(text).is_file():
        raise InputError(
            f"--kernel {text} is not a kernel image, nor a series such as 6.12, a suite of Debian "
            f"such as trixie or sid, or {NEWEST}"
        )
    return Path(text).absolute()


def bundle(part: Part) -> Bundle:
    family = distributions.find() or distributions.DEBIAN
    suite = debian.BACKPORTS if os.environ.get(part.variable) == debian.BACKPORTS else ""
    return Bundle(family.package(part.package), suite=suite)


def locate(part: Part, kernel: str = USUAL) -> Program | None:
    """The part, if it is at hand. Fetches nothing."""
    chosen = os.environ.get(part.variable, "")
    if part.name == KERNEL and kernel != USUAL and not kernel_packages.is_series(kernel):
        chosen = ""  # Nothing could show that the user's image is that suite's, or the newest.
    if chosen and chosen not in (_FETCH, debian.BACKPORTS):
        path = Path(shutil.which(chosen) or chosen).absolute()
        if not path.is_file():
            raise InputError(f"{part.variable} names {chosen}, which is not a file")
        return Program(path)
    if part.name == KERNEL:
        return Program(image) if (image := kernel_packages.cached(kernel)) else None
    # A copy on PATH is as good as a package's, except that BusyBox builds differ in their commands.
    installed = part.name != BUSYBOX or not distributions.find()
    if not chosen and installed and (found := which(part.name)):
        return Program(found)
    if not (packaged := bundle(part)).is_cached():
        return None
    for path in (packaged.tree / folder / part.name for folder in _FOLDERS):
        if path.is_file() and path.resolve().is_relative_to(packaged.tree.resolve()):
            return Program(path, packaged.tree)
    raise CannotRunError(f"{packaged.tree} has no {part.name}; delete it, and it is fetched again")


def gather(names: Iterable[str], series: str | None = None) -> Mapping[str, Program]:
    """The parts `names`, fetched where they are not at hand. `series` chooses the kernel."""
    parts, kernel = [PARTS[name] for name in names], series or USUAL
    missing = [part for part in parts if not locate(part, kernel)]
    if missing and (problems := _fetch(missing, kernel)):
        variables = ", ".join(part.variable for part in problems)
        raise CannotRunError(
            f"the guest lacks {', '.join(part.name for part in problems)}: "
            + "\n".join(dict.fromkeys(problems.values()))
            + f"\nTo use your own, set {variables} (see docs/vm-lab.md)"
        )
    return {part.name: found for part in parts if (found := locate(part, kernel))}


def _fetch(parts: Iterable[Part], kernel: str) -> dict[Part, str]:
    """Why each that failed did, so that one run names all that is missing."""
    if not distributions.find():
        return dict.fromkeys(parts, distributions.NO_MANAGER)
    problems = {}
    with distributions.open_index() as index:
        for part in parts:
            try:
                if part.name != KERNEL:
                    index.fetch(bundle(part))
                elif not kernel_packages.cached(kernel):  # Another run may just have fetched it.
                    kernel_packages.fetch(index, kernel)
            except CannotRunError as error:
                problems[part] = str(error)
    return problems
