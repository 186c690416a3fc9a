"""What every lab offers, and the file systems that a lab can set up."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.kernel import ModuleInfo

Command = tuple[str, ...]

PLACEHOLDER = re.compile(r"(?<!\$)\{([\w-]+)\}")
SETUP_SECONDS = 600
FSDAX, DEVDAX = PM_MODES = "fsdax", "devdax"
"""PM as a block device, such as /dev/pmem0, or as a character device, such as /dev/dax0.0."""

_VARIABLE = re.compile(r"\w+=")


@dataclass(frozen=True)
class FileSystem:
    """How to get an empty file system. Commands may hold `{device}` and `{dir}`."""

    format: tuple[Command, ...] = ()
    mount: tuple[Command, ...] = ()
    cleanup: tuple[Command, ...] = ()
    folder: str | None = None  # where it must be mounted, or already is
    modules: tuple[str, ...] = ()  # the kernel's own by name, and others by their absolute path
    dax: bool = False
    min_size: int = 0  # of the device
    in_library: bool = False  # `mount` may only start it, and leave the kernel's mounts as they are
    pm_mode: str = FSDAX  # of {device}

    @property
    def commands(self) -> tuple[Command, ...]:
        return (*self.format, *self.mount, *self.cleanup)

    @property
    def needs_pm(self) -> bool:
        """A library on devdax may know the device's name, and need no command."""
        words = (word for command in self.commands for word in command)
        return self.pm_mode == DEVDAX or any("{device}" in word for word in words)

    @property
    def existing(self) -> str | None:
        """A directory of this machine that is used as it is."""
        return None if self.commands or self.needs_pm else self.folder


def fill(command: Command, values: Mapping[str, str]) -> Command:
    """`command` with the placeholders that `values` names. A value never splits a word."""
    return tuple(PLACEHOLDER.sub(lambda m: values.get(m[1], m[0]), word) for word in command)


def split_env(command: Command) -> tuple[Command, Command]:
    """The NAME=VALUE words after a leading `env`, and the command that they are for."""
    variables: Command = ()
    while command[:1] == ("env",) and (more := tuple(takewhile(_VARIABLE.match, command[1:]))):
        variables, command = variables + more, command[1 + len(more) :]
    return variables, command


def wrong_mode(mode: str, device: object) -> str:
    kind = "a block device, in fsdax mode" if mode == FSDAX else "PM in devdax mode"
    return f"it needs {kind}, and {device} is {DEVDAX if mode == FSDAX else FSDAX}"


def mounting(type: str, options: str, source: str = "{device}") -> tuple[Command, ...]:
    return (("mount", "-t", type, "-o", options, source, "{dir}"),)


TMPFS = FileSystem(mount=mounting("tmpfs", "size=100%", "tmpfs"), cleanup=(("umount", "{dir}"),))
BARE_DEVDAX = FileSystem(pm_mode=DEVDAX)
"""No file system can lie between ctFS, or the floor, and devdax."""


@dataclass(frozen=True)
class Finished:
    """A program's end. A negative code is the signal that ended it."""

    code: int
    stdout: str
    stderr: str
    timed_out: bool = False


class LabLostError(CannotRunError):
    """The lab must be restarted: its guest has crashed, or a set-up hangs or cannot be undone."""


class Lab(ABC):
    """A place to run programs, with at most one file system of its own mounted at a time."""

    name: str  # `host`, `vm-kvm` or `vm-tcg`
    medium: str  # `dram`, `pm` or `emulated`
    temporary: str  # a directory for small files
    kernel_release: str
    pm_device: str | None = None
    pm_size = 0
    pm_mode = FSDAX  # A guest changes these three as each target asks.

    _mounted: tuple[FileSystem, str, float] | None = None  # where, and its commands' time-out
    _inserted: dict[str, str]  # the files of the modules that the lab has loaded, by name

    @property
    @abstractmethod
    def facts(self) -> Mapping[str, str]:
        """What a result records of this lab."""

    @abstractmethod
    def run(self, program: Path, arguments: Sequence[str], timeout: float) -> Finished:
        """Runs a program of this machine to its end, or until it has taken `timeout` seconds."""

    @abstractmethod
    def folder(self, parent: str) -> AbstractContextManager[str]:
        """A new directory in `parent`, which goes with all that it holds when the block ends."""

    @abstractmethod
    def _mount_point(self) -> str: ...

    @abstractmethod
    def _load(self, module: str) -> None: ...

    @property
    def reports_dax(self) -> bool:
        """Whether statx can say that a file is DAX."""
        return tuple(map(int, re.findall(r"\d+", self.kernel_release)[:2])) >= (5, 8)

    @abstractmethod
    def restart(self) -> bool:
        """Makes a lab that was lost fit for the other targets, if it can."""

    def check(self, *argv: str, timeout: float = SETUP_SECONDS) -> str:
        """The output of a command that must succeed."""
        done = self.run(Path(argv[0]), argv[1:], timeout)
        if done.timed_out:
            raise LabLostError(f"`{shlex.join(argv)}` did not finish in {timeout:g} s")
        if done.code:
            said = done.stderr.strip()[-500:] or f"exit code {done.code}"
            raise CannotRunError(f"`{shlex.join(argv)}` failed: {said}")
        return done.stdout

    def mentions(self, file: str, text: str) -> bool:
        return not self.run(Path("grep"), ["-qF", "--", text, file], SETUP_SECONDS).code

    def directory(self, filesystem: FileSystem, timeout: float = SETUP_SECONDS) -> str:
        """Formats and mounts. The directory is good until `release`, which this also calls."""
        self.release()
        if filesystem.needs_pm:
            self.device(filesystem.pm_mode)
        for module in filesystem.modules:
            self._load(module)
        folder = filesystem.folder or self._mount_point()
        if filesystem.mount or not filesystem.folder:
            self.check("mkdir", "-p", folder)
        self._run_all(filesystem.format, folder, timeout)
        must_change = filesystem.mount and not filesystem.in_library
        beneath = self._device_number(folder) if must_change else None
        self._run_all(filesystem.mount[:1], folder, timeout)
        self._mounted = filesystem, folder, timeout  # From here on there is something to clean up.
        self._run_all(filesystem.mount[1:], folder, timeout)
        if must_change and self._device_number(folder) == beneath:
            with suppress(LabLostError):  # Its `umount` fails, as there is nothing to undo.
                self.release()
            raise CannotRunError("its mount commands mounted nothing on {dir}")
        return folder

    def device(self, mode: str | None = None) -> str:
        """The PM as a bare device, in `mode` or as it is. It is good until the next call."""
        self.release()
        if not self.pm_device:
            raise CannotRunError("it needs persistent memory: a guest, or --device")
        if mode and mode != self.pm_mode:
            self.switch(mode)
        return self.pm_device

    def switch(self, mode: str) -> None:
        """A device of this machine stays as its owner has set it up."""
        raise CannotRunError(wrong_mode(mode, self.pm_device))

    def release(self) -> None:
        mounted, self._mounted = self._mounted, None
        try:
            if mounted:
                self._run_all(mounted[0].cleanup, *mounted[1:])
        except CannotRunError as error:
            raise LabLostError(str(error)) from error

    def _run_all(self, commands: Sequence[Command], folder: str, timeout: float) -> None:
        values = {"device": self.pm_device or "", "dir": folder}
        for command in commands:
            self.check(*fill(command, values), timeout=timeout)

    def _device_number(self, folder: str) -> str:
        return self.check("stat", "-L", "-c", "%d", folder)

    def _insert(self, file: str, info: ModuleInfo) -> None:
        """Two builds of one module take turns, so that neither runs under the other's name."""
        if self._inserted.get(info.name) == file:
            return
        if info.name in self._inserted:
            self._remove(info.name)
        self.check("insmod", file)
        self._inserted[info.name] = file

    def _remove(self, name: str) -> None:
        self.check("rmmod", name)
        del self._inserted[name]
