"""A QEMU guest as a lab: a stock kernel, emulated persistent memory, and real file systems."""

import re
import shlex
import syslog
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import processes, progress
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import kvm, module, parts, qemu
from ctfs_harness.lab.base import FileSystem, Finished
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program
from ctfs_harness.sizes import format_size
from ctfs_harness.sources import Tree

PM_DEVICE = "/dev/pmem0"

_PM_MODULES = ("nd_pmem", "nd_e820")
_PM_DIRECTORY = "/mnt/pm"
_BOOT_SECONDS = 300
_SETUP_SECONDS = 600


@dataclass(frozen=True)
class Kit:
    """All that a guest is made of, as found by `prepare`."""

    qemu: Program
    kernel: Kernel
    busybox: Program
    accelerator: str
    modules: Mapping[str, bytes]
    tools: Mapping[str, Program]

    @property
    def lab_name(self) -> str:
        return f"vm-{self.accelerator}"

    def with_ctk(self, ref_impl: Tree | None = None) -> "Kit":
        """A kit whose guests load the ctk module, built from `ref_impl` or the shipped one."""
        return replace(self, modules={**self.modules, "ctk": module.build(self.kernel, ref_impl)})


class Guest:
    def __init__(self, name: str, machine: qemu.Machine, shell: qemu.Shell) -> None:
        self.name = name
        self.shell = shell
        self._machine = machine
        self._mounted: dict[str, FileSystem] = {}

    @property
    def facts(self) -> Mapping[str, str]:
        machine = self._machine
        version = processes.run([*machine.qemu.argv(), "--version"], timeout=60).stdout
        return {
            "medium": f"{format_size(qemu.whole_sections(machine.pm))} of emulated PM",
            "kernel": machine.kernel.release,
            "qemu": version.partition("\n")[0].removeprefix("QEMU emulator version "),
            "processors": str(machine.cpus),
            "ram": format_size(qemu.whole_sections(machine.ram)),
        }

    def directory(self, filesystem: FileSystem) -> str:
        """File systems on PM take turns. One that differs only in options is not made again."""
        folder = _PM_DIRECTORY if filesystem.mkfs else f"/mnt/{filesystem.type}"
        if self._mounted.get(folder) == filesystem:
            return folder
        if previous := self._mounted.pop(folder, None):
            self.check("umount", folder)
        if filesystem.mkfs and not (previous and previous.mkfs == filesystem.mkfs):
            # By its path: BusyBox's shell would pick its own, lesser command of that name.
            self.check(f"/bin/{filesystem.mkfs[0]}", *filesystem.mkfs[1:], PM_DEVICE)
        source = PM_DEVICE if filesystem.mkfs else filesystem.type
        self.check("mkdir", "-p", folder)
        self.check("mount", "-t", filesystem.type, "-o", filesystem.options, source, folder)
        self._mounted[folder] = filesystem
        return folder

    def device(self) -> str:
        if self._mounted.pop(_PM_DIRECTORY, None):
            self.check("umount", _PM_DIRECTORY)
        return PM_DEVICE

    def kernel_complaints(self) -> list[str]:
        """The warnings and worse that the kernel has logged since it was ready."""
        lines = re.findall(r"^<(\d+)>(.*)", self.check("dmesg", "-r"), re.MULTILINE)
        return [text for priority, text in lines if int(priority) % 8 <= syslog.LOG_WARNING]

    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        return self.shell.run(shlex.join(["exec", f"/bin/{program.name}", *arguments]), timeout)

    def check(self, *argv: str) -> str:
        """The output of a command that must succeed."""
        done = self.shell.run(shlex.join(argv), _SETUP_SECONDS)
        if done.code:
            raise CannotRunError(f"`{shlex.join(argv)}` failed in the guest: {done.stderr.strip()}")
        return done.stdout


def prepare(
    filesystems: Sequence[FileSystem], accelerator: str = "auto", series: str | None = None
) -> Kit:
    """Fetches what a guest with these file systems lacks, and chooses between KVM and TCG.

    `series` is one of parts.KERNELS. Without it, the kernel is the user's or Debian's usual one.
    """
    if accelerator == "kvm" and not kvm.is_accessible():
        raise CannotRunError("KVM was asked for, but /dev/kvm is missing or not yours to use")
    tools = sorted({filesystem.mkfs[0] for filesystem in filesystems if filesystem.mkfs})
    found = parts.gather([parts.KERNEL, parts.QEMU, parts.BUSYBOX, *tools], series)
    emulator, busybox = found[parts.QEMU], found[parts.BUSYBOX]
    kernel = Kernel.open(found[parts.KERNEL].path)
    if series and not kernel.release.startswith(f"{series}."):
        raise CannotRunError(
            f"Linux {series} was asked for, but {kernel.image} is {kernel.release}"
        )
    if accelerator != "tcg":
        works = kvm.works(emulator, kernel, busybox, try_again=accelerator == "kvm")
        if accelerator == "kvm" and not works:
            raise CannotRunError("KVM was asked for, but no guest boots under it here")
        accelerator = "kvm" if works else "tcg"
    wanted = [name for filesystem in filesystems for name in filesystem.modules]
    modules = kernel.modules([*_PM_MODULES, *wanted])
    return Kit(emulator, kernel, busybox, accelerator, modules, {n: found[n] for n in tools})


@contextmanager
def boot(
    kit: Kit,
    *,
    ram: int = qemu.LOW_MEMORY,
    pm: int,
    programs: Sequence[Path] = (),
    cpus: int = 1,
    pm_file: Path | None = None,
    counts_instructions: bool = False,
) -> Iterator[Guest]:
    """A guest that lives until the block ends. This machine's `programs` are in its /bin.

    `pm` is rounded up to a multiple of 128 MiB. `pm_file` is made, or lengthened, to that size.
    """
    if counts_instructions:
        kit = replace(kit, accelerator="tcg")
    if pm_file:
        with pm_file.open("ab") as file:
            file.truncate(max(file.tell(), qemu.whole_sections(pm)))
    machine = qemu.Machine(
        kit.qemu, kit.kernel, kit.accelerator, ram, pm, cpus, pm_file, counts_instructions
    )
    initramfs = Initramfs(kit.busybox)
    initramfs.add_modules(kit.modules)
    for name, program in {**kit.tools, **{path.name: Program(path) for path in programs}}.items():
        initramfs.add_program(name, program)

    with ExitStack() as stack:
        with progress.status(f"Booting Linux {kit.kernel.release} ({kit.lab_name})"):
            shell = stack.enter_context(qemu.start(machine, initramfs.archive(), _BOOT_SECONDS))
            _await_pm(shell, kit.kernel)
            shell.run("dmesg -c >/tmp/boot.log", _SETUP_SECONDS)
        yield Guest(kit.lab_name, machine, shell)


def _await_pm(shell: qemu.Shell, kernel: Kernel) -> None:
    # The driver finds its device in the background, and first describes every page of it.
    if shell.run(f"until [ -b {PM_DEVICE} ]; do sleep 0.1; done", 120).code:
        raise CannotRunError(
            f"Linux {kernel.release} shows no {PM_DEVICE}; it needs CONFIG_X86_PMEM_LEGACY and "
            f"CONFIG_BLK_DEV_PMEM, built in or as modules (folder: {kernel.module_folder})"
        )
