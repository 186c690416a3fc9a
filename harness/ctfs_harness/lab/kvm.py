"""Whether KVM works. /dev/kvm can open and still hang a guest, as under some nested hypervisors."""

import hashlib
import os
import platform
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.cache import cache_dir
from ctfs_harness.lab import qemu
from ctfs_harness.lab.base import LabLostError
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program

_PROBE_SECONDS = 8
_PATIENT_SECONDS = 30
_DEVICE = Path("/dev/kvm")


def is_accessible() -> bool:
    return os.access(_DEVICE, os.R_OK | os.W_OK)


def remembered(emulator: Program, kernel: Kernel) -> str | None:
    """The accelerator that an earlier probe chose for this QEMU, guest kernel and host kernel."""
    note = _note(emulator, kernel)
    answer = note.read_text(errors="replace") if note.exists() else None
    return answer if answer in ("kvm", "tcg") else None


def works(emulator: Program, kernel: Kernel, busybox: Program, try_again: bool = False) -> bool:
    """Whether the kernel boots under KVM in a few seconds. With `try_again` it gets longer."""
    if not is_accessible():
        return False
    answer = remembered(emulator, kernel)
    if answer is None or (try_again and answer != "kvm"):
        machine, initramfs = qemu.Machine(emulator, kernel, "kvm"), Initramfs(busybox).archive()
        seconds = _PATIENT_SECONDS if try_again else _PROBE_SECONDS
        try:
            with progress.status("Trying KVM"), qemu.start(machine, initramfs, seconds):
                answer = "kvm"
        except LabLostError:
            answer = "tcg"
        write_atomically(_note(emulator, kernel), answer.encode())
    return answer == "kvm"


def _note(emulator: Program, kernel: Kernel) -> Path:
    key = (emulator.path, emulator.path.stat().st_mtime_ns, kernel.release, platform.release())
    return cache_dir("lab") / f"accelerator-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
