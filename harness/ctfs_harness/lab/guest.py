"""A QEMU guest as a lab: a stock kernel, emulated persistent memory, and real file systems."""

import re
import shlex
import syslog
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import kernel_options, kernel_packages, kvm, module, namespace, parts, qemu
from ctfs_harness.lab.base import (
    DEVDAX,
    FSDAX,
    SETUP_SECONDS,
    Command,
    FileSystem,
    Finished,
    Lab,
    LabLostError,
    split_env,
)
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.kernel import Kernel, ModuleInfo
from ctfs_harness.lab.programs import Program, which
from ctfs_harness.schema.text import format_size
from ctfs_harness.sources import Tree

PM_DEVICE = namespace.FSDAX_DEVICE
PM_DIRECTORY = "/mnt/pm"

_BOOT_SECONDS = _SWITCH_SECONDS = 300
# This machine's own would need its helpers and settings.
_FROM_BUSYBOX = ("env", "mount", "sh", "umount")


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

    def with_devdax(self) -> "Kit":
        """A kit whose guests can turn their PM into devdax, if the kernel has the drivers."""
        drivers = self.kernel.modules(kernel_options.DEVDAX_MODULES)
        return replace(self, modules={**self.modules, **drivers})

    def obstacle(self, filesystem: FileSystem) -> str | None:
        """Why its guests cannot set this up, as far as the kernel's files show."""
        try:
            for file in (each for each in filesystem.modules if each.startswith("/")):
                ModuleInfo.read(Path(file)).require_kernel(file, self.kernel.release)
        except CannotRunError as error:
            return str(error)
        if filesystem.pm_mode == DEVDAX and (why := kernel_options.devdax_problem(self.kernel)):
            return why
        return kernel_options.problem(self.kernel, filesystem.modules)


class Guest(Lab):
    medium = "emulated"
    temporary = "/tmp"

    def __init__(self, name: str, machine: qemu.Machine, archive: bytes, life: ExitStack) -> None:
        self.name, self.kernel_release = name, machine.kernel.release
        self._machine, self._archive, self._life = machine, archive, life
        self.restart()

    def restart(self) -> bool:
        self._life.close()
        self._mounted, self._inserted = None, {}
        kernel = self._machine.kernel
        with progress.status(f"Booting Linux {kernel.release} ({self.name})"):
            booting = qemu.start(self._machine, self._archive, _BOOT_SECONDS)
            with explaining_boot(kernel):
                self.shell = self._life.enter_context(booting)
            survey(self.shell, kernel)
            ready = self.shell.run("dmesg -c >/tmp/boot.log; cat /proc/filesystems", SETUP_SECONDS)
        self._file_systems = ready.stdout.split()
        self._find_pm()
        return True

    def device(self, mode: str | None = None) -> str:
        """A target that has not let go of the PM must not cost the one that comes next."""
        self.release()
        try:
            return super().device(mode)
        except CannotRunError as error:
            lacks_drivers = mode == DEVDAX and not isinstance(error, LabLostError)
            if lacks_drivers or self._machine.pm_file:  # That would come up as it is now.
                raise
        self.restart()
        return super().device(mode)

    def switch(self, mode: str, alignment: int = namespace.USUAL_ALIGNMENT) -> None:
        """Makes the PM anew. Of devdax, the first `alignment` bytes go to the kernel."""
        self.release()
        if mode == DEVDAX and self.shell.run(namespace.HAS_DEVDAX, SETUP_SECONDS).code:
            raise CannotRunError(kernel_options.why_no_devdax(self._machine.kernel))
        # Nothing is mounted on devdax, so only its removal makes a module let go of the memory.
        for name in [*reversed(self._inserted)] if self.pm_mode == DEVDAX else ():
            if name not in self._before_devdax:
                self._remove(name)
        if self.pm_mode == DEVDAX:
            self._rearrange(FSDAX, namespace.TO_FSDAX)
        if mode == DEVDAX:
            self._rearrange(DEVDAX, namespace.to_devdax(alignment))
        self._find_pm()

    def _rearrange(self, mode: str, script: str) -> None:
        done = self.shell.run(script, _SWITCH_SECONDS)
        if done.code:
            said = "the device is still in use" if done.timed_out else done.stderr.strip()[-300:]
            raise LabLostError(f"the guest's PM could not be turned into {mode}: {said}")

    def _find_pm(self) -> None:
        """A `pm_file` that was left as devdax comes up so."""
        self._before_devdax = {*self._inserted}
        self.pm_mode, self.pm_device = FSDAX, PM_DEVICE
        self.pm_size = qemu.whole_sections(self._machine.pm)
        if size := self.shell.run(namespace.DEVDAX_SIZE, SETUP_SECONDS).stdout:
            self.pm_mode, self.pm_device, self.pm_size = DEVDAX, namespace.DEVDAX_DEVICE, int(size)

    @property
    def facts(self) -> Mapping[str, str]:
        machine = self._machine
        return {
            "medium": f"{format_size(qemu.whole_sections(machine.pm))} of emulated PM",
            "kernel": machine.kernel.release,
            "qemu": qemu.version(machine.qemu),
            "processors": str(machine.cpus),
            "ram": format_size(qemu.whole_sections(machine.ram)),
        }

    @contextmanager
    def folder(self, parent: str) -> Iterator[str]:
        made = self.check("mktemp", "-d", "-p", parent, "ctfs-bench-XXXXXX").strip()
        try:
            yield made
        except KeyboardInterrupt:
            made = ""  # A command may still be running, and the guest is about to end.
            raise
        finally:
            if made:
                self.check("rm", "-rf", made)

    def release(self) -> None:
        """A library may leave state in shared memory, which would starve the next target."""
        was_mounted = self._mounted
        super().release()
        if was_mounted:
            self.check("sh", "-c", "rm -rf /dev/shm/*")

    def kernel_complaints(self) -> list[str]:
        """The warnings and worse that the kernel has logged since it was ready."""
        lines = re.findall(r"^<(\d+)>(.*)", self.check("dmesg", "-r"), re.MULTILINE)
        warnings = (text for priority, text in lines if int(priority) % 8 <= syslog.LOG_WARNING)
        return [text for text in warnings if namespace.USUAL_WARNING not in text]

    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        # By its path: BusyBox's shell would pick its own, lesser command of that name.
        return self.shell.run(shlex.join(["exec", str("/bin" / program), *arguments]), timeout)

    def _mount_point(self) -> str:
        return PM_DIRECTORY

    def _load(self, module: str) -> None:
        """The kernel's own modules were loaded at boot. A stranger must not be able to stop it."""
        option = kernel_options.FILE_SYSTEMS.get(module)
        if option and module not in self._file_systems:
            kernel = self._machine.kernel
            known = kernel_options.problem(kernel, [module])
            raise CannotRunError(known or kernel_options.lacks(kernel, [option]))
        if module.startswith("/") and module not in self._inserted.values():
            info = ModuleInfo.read(Path(module))
            info.require_kernel(module, self.kernel_release)
            self._insert(module, info)


def programs_in(commands: Iterable[Command]) -> list[Path]:
    """This machine's programs that the commands start. The rest are parts, or BusyBox's."""
    names = _started(commands) - {*parts.PARTS, *_FROM_BUSYBOX}
    return [path for name in sorted(names) if (path := which(name))]


def _started(commands: Iterable[Command]) -> set[str]:
    return {program for command in commands for program in split_env(command)[1][:1]}


def prepare(
    filesystems: Sequence[FileSystem], accelerator: str = "auto", series: str | Path | None = None
) -> Kit:
    """Fetches what a guest with these file systems lacks, and chooses between KVM and TCG.

    `series` is what --kernel takes. Without it, the kernel is the one that the environment names,
    or else the distribution's usual one.
    """
    if accelerator == "kvm" and not kvm.is_accessible():
        raise CannotRunError("KVM was asked for, but /dev/kvm is missing or not yours to use")
    tools = sorted(_started(run for each in filesystems for run in each.commands) & {*parts.PARTS})
    if isinstance(series, Path):
        kernel = Kernel.open(series)
        found = parts.gather([parts.QEMU, parts.BUSYBOX, *tools])
    else:
        found = parts.gather([parts.KERNEL, parts.QEMU, parts.BUSYBOX, *tools], series)
        kernel = Kernel.open(found[parts.KERNEL].path)
    emulator, busybox = found[parts.QEMU], found[parts.BUSYBOX]
    if isinstance(series, str) and not kernel_packages.fits(kernel, series):
        raise CannotRunError(
            f"Linux {series} was asked for, but {kernel.image} is {kernel.release}"
        )
    if problem := kernel_options.problem(kernel):
        raise CannotRunError(problem)
    if accelerator != "tcg":
        works = kvm.works(emulator, kernel, busybox, try_again=accelerator == "kvm")
        if accelerator == "kvm" and not works:
            raise CannotRunError("KVM was asked for, but no guest boots under it here")
        accelerator = "kvm" if works else "tcg"
    wanted = [
        name
        for filesystem in filesystems
        for each in filesystem.modules
        for name in (ModuleInfo.read(Path(each)).depends if each.startswith("/") else [each])
    ]
    modules = kernel.modules([*kernel_options.BASE_MODULES, *wanted])
    kit = Kit(emulator, kernel, busybox, accelerator, modules, {n: found[n] for n in tools})
    return kit.with_devdax() if any(each.pm_mode == DEVDAX for each in filesystems) else kit


@contextmanager
def boot(
    kit: Kit,
    *,
    ram: int = qemu.LOW_MEMORY,
    pm: int,
    programs: Sequence[Path] = (),
    files: Sequence[Path] = (),
    cpus: int = 1,
    pm_file: Path | None = None,
    counts_instructions: bool = False,
) -> Iterator[Guest]:
    """A guest that lives until the block ends.

    This machine's `programs` and `files` are at their own paths there, and the programs in /bin.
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
    for path in files:
        initramfs.mirror(path)
    with ExitStack() as life:
        yield Guest(kit.lab_name, machine, initramfs.archive(), life)


@contextmanager
def explaining_boot(kernel: Kernel) -> Iterator[None]:
    try:
        yield
    except LabLostError as error:
        if why := kernel_options.explain_boot(kernel, str(error)):
            raise LabLostError(f"{error}\n{why}") from error
        raise


def survey(shell: qemu.Shell, kernel: Kernel) -> None:
    """Of a guest that has just booted: that its kernel lacks nothing, and has found its PM."""
    if kernel_options.configuration(kernel) is None and (
        lacking := shell.run(kernel_options.SURVEY, SETUP_SECONDS).stdout.split()
    ):
        raise CannotRunError(kernel_options.lacks(kernel, lacking))
    # The driver finds its device in the background, and first describes every page of it.
    if shell.run(namespace.AWAIT_EITHER, 120).code:
        raise CannotRunError(
            f"Linux {kernel.release} shows no {PM_DEVICE}; it needs CONFIG_X86_PMEM_LEGACY and "
            f"CONFIG_BLK_DEV_PMEM, built in or as modules (folder: {kernel.module_folder})"
        )
