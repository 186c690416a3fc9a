"""One QEMU process, and the serial line to the init.sh inside it.

The guest has no network and sees no file of this machine. Its initramfs and its console are
anonymous memory files, and QEMU dies with its parent, so nothing can be left behind.
"""

import math
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.lab.base import Finished, LabLostError
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program

LOW_MEMORY = 1 << 30
"""The guest's RAM below 4 GiB, and the least that it has."""

HIGH_MEMORY_START = 4 << 30
_SECTION = 128 << 20  # Linux adds memory, PM too, in sections.
# Told that `rep movsb` is fast, the kernel copies with it, and TCG emulates that a byte at a time.
# It would slow the reads of kernel file systems, and not those of a library.
_PROCESSORS = {"kvm": "max", "tcg": "max,erms=off,fsrm=off"}
_REPLY = re.compile(rb"\x1e(\d+) (\d+) (\d+)\n")
_REPLY_SECONDS = 60
_SHELL_SIGNAL_BASE = 128


@dataclass(frozen=True)
class Machine:
    qemu: Program
    kernel: Kernel
    accelerator: str  # "kvm" or "tcg"
    ram: int = LOW_MEMORY
    pm: int = 0
    cpus: int = 1
    pm_file: Path | None = None  # holds the PM, which then outlives the guest
    counts_instructions: bool = False  # each takes one nanosecond of the guest's clock; TCG only

    def argv(self) -> list[str]:
        """The PM is the top of the guest's memory, which `memmap` turns into /dev/pmem0."""
        ram, pm = whole_sections(max(self.ram, LOW_MEMORY)), whole_sections(self.pm)
        # The variable reaches init, where a BusyBox that is not static finds its libraries by it.
        command_line = "console=ttyS0 quiet panic=-1 oops=panic nokaslr LD_LIBRARY_PATH=/lib"
        if pm:
            command_line += f" memmap={pm:#x}!{HIGH_MEMORY_START + ram - LOW_MEMORY:#x}"
        return [
            *bare(self.qemu),
            *("-machine", f"q35,max-ram-below-4g={LOW_MEMORY}", "-accel", self.accelerator),
            *("-cpu", _PROCESSORS[self.accelerator], "-smp", str(self.cpus)),
            *("-m", f"{(ram + pm) >> 20}M"),
            *(_file_backed(ram, pm, self.pm_file) if self.pm_file else ()),
            *(("-icount", "shift=0,sleep=off") if self.counts_instructions else ()),
            *("-kernel", str(self.kernel.image), "-append", command_line),
        ]


def bare(qemu: Program) -> list[str]:
    """Starts a machine with no device but those that are added, and which ends at a panic."""
    firmware = (
        [f"{qemu.tree}/usr/share/{name}" for name in ("qemu", "seabios")] if qemu.tree else []
    )
    return [
        *qemu.argv(),
        *(word for folder in firmware for word in ("-L", folder)),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"),
    ]


def variables(qemu: Program) -> dict[str, str]:
    """What it needs beside our environment."""
    folders = [folder / "qemu" for folder in qemu.library_folders()]
    return next(({"QEMU_MODULE_DIR": str(each)} for each in folders if each.is_dir()), {})


def version(qemu: Program) -> str:
    said = processes.run([*qemu.argv(), "--version"], timeout=60).stdout
    return said.partition("\n")[0].removeprefix("QEMU emulator version ")


def quoted(path: Path) -> str:
    """As the value of one of QEMU's options."""
    return str(path.absolute()).replace(",", ",,")


def _file_backed(ram: int, pm: int, file: Path) -> list[str]:
    """NUMA nodes lie one after the other, so a second one puts the file at the top of memory."""
    return [
        *("-object", f"memory-backend-ram,id=ram,size={ram}"),
        *("-object", f"memory-backend-file,id=pm,size={pm},share=on,mem-path={quoted(file)}"),
        *("-numa", "node,memdev=ram", "-numa", "node,memdev=pm"),
    ]


def whole_sections(size: int) -> int:
    return -(-size // _SECTION) * _SECTION


def _escaped(script: str) -> bytes:
    """One line, which printf's %b turns back. Ubuntu 22.04's BusyBox has no base64."""
    return re.sub(rb"[^ -\[\]-~]|^ | $", lambda byte: b"\\0%03o" % ord(byte[0]), script.encode())


class Shell:
    """Runs commands in a guest that has booted."""

    def __init__(
        self, process: "subprocess.Popen[str]", line: socket.socket, logs: tuple[int, ...]
    ) -> None:
        self._process, self._line, self._logs = process, line, logs
        self._replies = line.makefile("rb")
        self._lost: LabLostError | None = None

    def close(self) -> None:
        self._replies.close()

    def kill(self) -> None:
        """Cuts the guest's power. Any thread may call this, also while a command runs."""
        self._process.kill()
        self._process.wait()

    def wait_until_ready(self, timeout: float) -> None:
        with self._exchange("while it booted", timeout):
            if self._replies.readline() != b"ready\n":
                raise EOFError

    def run(
        self, command: str, timeout: float, on_line: Callable[[str], object] | None = None
    ) -> Finished:
        """Runs a shell command. With `on_line`, its standard output goes there as it comes.

        If the guest ends first, every whole line that left it is delivered before LabLostError.
        """
        seconds, started = math.ceil(timeout), time.monotonic()
        exchange = partial(self._exchange, "during a command", seconds + _REPLY_SECONDS)
        script = f"exec >/dev/ttyS1\n{command}" if on_line else command
        with exchange():
            self._line.sendall(b"%d %s\n" % (seconds, _escaped(script)))
        reply = None
        while not reply:
            with exchange():
                line = self._replies.readline()
                if not line.endswith(b"\n"):
                    raise EOFError
            reply = _REPLY.search(line)
            text = line[: reply.start()] if reply else line[:-1]
            if on_line and (text or not reply):
                on_line(text.decode(errors="replace"))
        code, out_size, err_size = map(int, reply.groups())
        with exchange():
            output = self._replies.read(out_size + err_size)
            if len(output) < out_size + err_size:
                raise EOFError
        if _SHELL_SIGNAL_BASE < code <= _SHELL_SIGNAL_BASE + signal.SIGRTMAX:
            code = _SHELL_SIGNAL_BASE - code
        return Finished(
            code,
            output[:out_size].decode(errors="replace"),
            output[out_size:].decode(errors="replace"),
            timed_out=code == -signal.SIGKILL and time.monotonic() - started >= seconds,
        )

    def log(self) -> str:
        """The guest's console, and then QEMU's own messages."""
        texts = (os.pread(log, os.fstat(log).st_size, 0) for log in self._logs)
        return b"".join(texts).decode(errors="replace")

    @contextmanager
    def _exchange(self, when: str, timeout: float) -> Iterator[None]:
        if self._lost:
            raise self._lost
        self._line.settimeout(timeout)
        try:
            yield
        except (OSError, EOFError) as error:
            hung = isinstance(error, TimeoutError)
            what = f"gave no answer for {timeout:g} s" if hung else "stopped"
            lines = [line for line in self.log().splitlines() if line.strip()]
            shown = lines if len(lines) <= 12 else [*lines[:8], "...", *lines[-3:]]
            self._lost = LabLostError("\n  ".join([f"the guest {what} {when}", *shown]))
            raise self._lost from None


@contextmanager
def start(machine: Machine, initramfs: bytes, timeout: float) -> Iterator[Shell]:
    """Boots a guest, which lives until the block ends."""
    with ExitStack() as stack:
        archive = memory_file(stack)
        Path(f"/proc/self/fd/{archive}").write_bytes(initramfs)
        argv = [*machine.argv(), "-initrd", f"/proc/self/fd/{archive}"]
        shell = launch(stack, argv, variables(machine.qemu), [archive])
        shell.wait_until_ready(timeout)
        yield shell


def launch(
    stack: ExitStack, argv: Sequence[str], added: Mapping[str, str], files: Sequence[int]
) -> Shell:
    """Starts QEMU with these descriptors, a console and a line to its shell, until `stack` ends."""
    console, messages = memory_file(stack), memory_file(stack)
    ours, theirs = map(stack.enter_context, socket.socketpair())
    emulator = processes.started(
        [
            *(*argv, "-serial", f"file:/proc/self/fd/{console}"),
            *("-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-serial", "chardev:shell"),
        ],
        orphan_signal=signal.SIGKILL,
        env={**os.environ, **added},
        stdout=messages,
        stderr=messages,
        pass_fds=(*files, console, theirs.fileno()),
    )
    process = stack.enter_context(emulator)
    stack.callback(process.kill)
    theirs.close()  # From here on, the end of QEMU is the end of the line.
    shell = Shell(process, ours, (console, messages))
    stack.callback(shell.close)
    return shell


def memory_file(stack: ExitStack, size: int = 0) -> int:
    descriptor = os.memfd_create("ctfs-harness")
    stack.callback(os.close, descriptor)
    os.ftruncate(descriptor, size)
    return descriptor
