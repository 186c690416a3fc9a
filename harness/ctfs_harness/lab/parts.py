"""What a guest is made of, and where each part comes from: the user, this machine or Debian."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import debian
from ctfs_harness.lab.debian import Bundle
from ctfs_harness.lab.programs import Program, which


@dataclass(frozen=True)
class Part:
    name: str
    variable: str  # names the user's own copy
    bundle: Bundle
    pattern: str  # finds it in the bundle


def _kernel(package: str) -> Bundle:
    return Bundle(
        package,
        only=("linux-image-",),
        drop=("usr/share", "**/kernel/sound", "**/kernel/drivers/*"),
        keep=tuple(f"**/kernel/drivers/{name}" for name in ("dax", "nvdimm", "virtio")),
    )


# As Debian 12 names them.
KERNELS = {"6.1": _kernel("linux-image-amd64"), "6.12": _kernel("linux-image-6.12-amd64")}

KERNEL, QEMU, BUSYBOX = "kernel", "qemu-system-x86_64", "busybox"

PARTS = {
    part.name: part
    for part in (
        Part(KERNEL, "CTFS_HARNESS_KERNEL", KERNELS["6.1"], "boot/vmlinuz-*"),
        Part(QEMU, "CTFS_HARNESS_QEMU", Bundle("qemu-system-x86"), f"usr/bin/{QEMU}"),
        Part(BUSYBOX, "CTFS_HARNESS_BUSYBOX", Bundle("busybox-static"), "**/bin/busybox"),
        Part("mke2fs", "CTFS_HARNESS_MKE2FS", Bundle("e2fsprogs"), "**/sbin/mke2fs"),
        Part("mkfs.xfs", "CTFS_HARNESS_MKFS_XFS", Bundle("xfsprogs"), "**/sbin/mkfs.xfs"),
        Part("e2fsck", "CTFS_HARNESS_E2FSCK", Bundle("e2fsprogs"), "**/sbin/e2fsck"),
        Part("xfs_repair", "CTFS_HARNESS_XFS_REPAIR", Bundle("xfsprogs"), "**/sbin/xfs_repair"),
    )
}

_FETCH, _BACKPORTS = "fetch", "backports"


def chosen_kernel(text: str | None) -> str | Path | None:
    """What --kernel names: one of KERNELS, or an image."""
    if not text or text in KERNELS:
        return text or None
    if not Path(text).is_file():
        raise InputError(f"--kernel {text} is not a kernel image, nor one of {', '.join(KERNELS)}")
    return Path(text).absolute()


def _bundle(part: Part) -> Bundle:
    backports = part.name != KERNEL and os.environ.get(part.variable) == _BACKPORTS
    return replace(part.bundle, backports=backports)


def locate(part: Part) -> Program | None:
    """The part, if it is at hand. Fetches nothing."""
    chosen = os.environ.get(part.variable, "")
    if chosen and chosen not in (_FETCH, _BACKPORTS):
        path = Path(shutil.which(chosen) or chosen).absolute()
        if not path.is_file():
            raise InputError(f"{part.variable} names {chosen}, which is not a file")
        return Program(path)
    # A copy on PATH is as good as Debian's, except that BusyBox builds differ in their commands.
    installed = part.name != KERNEL and (part.name != BUSYBOX or not debian.has_apt())
    if not chosen and installed and (found := which(part.name)):
        return Program(found)
    bundle = _bundle(part)
    if not bundle.is_cached():
        return None
    for path in bundle.tree.glob(part.pattern):
        return Program(path, bundle.tree)
    raise CannotRunError(f"{bundle.tree} is damaged; delete it, and it is fetched again")


def gather(names: Iterable[str], series: str | None = None) -> Mapping[str, Program]:
    """The parts `names`, fetched where they are not at hand. `series` is one of KERNELS."""
    table = {**PARTS, KERNEL: replace(PARTS[KERNEL], bundle=KERNELS[series])} if series else PARTS
    parts = [table[name] for name in names]
    try:
        debian.fetch([_bundle(part) for part in parts if not locate(part)])
    except CannotRunError as error:
        missing = [part for part in parts if not locate(part)]
        names_text = ", ".join(part.name for part in missing)
        variables = ", ".join(part.variable for part in missing)
        raise CannotRunError(
            f"the guest lacks {names_text}: {error}\n"
            f"To use your own, set {variables} (see docs/vm-lab.md)"
        ) from error
    return {part.name: found for part in parts if (found := locate(part))}
