"""Guests that were saved while they ran, and start again in a moment.

A snapshot is a folder with the guest's RAM, as a sparse file, and the state of its processor and
devices, as QEMU migrates it. A new QEMU maps that RAM privately, so it reads only the pages that
the guest touches, and all guests of one snapshot share them. The device is no part of it.

Booting takes seconds, so it is done once for a board, with no file of any target. `furnished` takes
that bare guest further: it is given its files through the device, and is saved again.
"""

import json
import os
import shlex
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctfs_harness import progress, sources
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import guest, kernel_options, qemu, shelf
from ctfs_harness.lab.base import SETUP_SECONDS, LabLostError
from ctfs_harness.lab.board import Board
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.programs import Program

_RAM, _STATE, _START = "ram", "state", "start"
_STATE_VARIABLE = "CTFS_HARNESS_GUEST_STATE"
# QEMU 7.2 has no option for this capability, so a monitor of its own reads these lines.
_START_SCRIPT = f"""migrate_set_capability x-ignore-shared on
migrate_incoming "exec:exec cat <\\"${_STATE_VARIABLE}\\""
"""
_BOOT_SECONDS = 300
_MONITOR_SECONDS = 60
_PIECE = 64 << 10


@dataclass(frozen=True)
class Snapshot:
    board: Board
    folder: Path

    def argv(self, shared_file: str) -> list[str]:
        """Starts it running. It still needs its two serial ports; the first is the console."""
        ram = qemu.quoted(self.folder / _RAM)
        return [*self.board.argv(ram, shared_file, private=True), *self._incoming()]

    def variables(self) -> dict[str, str]:
        """What `argv` needs beside our environment."""
        return {**qemu.variables(self.board.qemu), _STATE_VARIABLE: str(self.folder / _STATE)}

    def _incoming(self) -> list[str]:
        script = f"pipe,id=start,path={qemu.quoted(self.folder / _START)}"
        return ["-incoming", "defer", "-chardev", script, "-mon", "start"]


class Session:
    """A running guest, on its way to being saved in `folder`."""

    def __init__(self, stack: ExitStack, board: Board, folder: Path) -> None:
        self.board, self.folder = board, folder
        self._stack = stack
        self._ram = qemu.memory_file(stack, board.ram)
        self._shared = qemu.memory_file(stack, board.shared_size)

    def boot(self, initramfs: bytes) -> None:
        kernel, archive = self.board.kernel, qemu.memory_file(self._stack)
        Path(_path(archive)).write_bytes(initramfs)
        words = ["-kernel", str(kernel.image), "-append", self.board.command_line()]
        self._launch([*words, "-initrd", _path(archive)], qemu.variables(self.board.qemu), archive)
        with guest.explaining_boot(kernel):
            self.shell.wait_until_ready(_BOOT_SECONDS)
        guest.survey(self.shell, kernel)
        self.settle()

    def resume(self, saved: Snapshot) -> None:
        with (saved.folder / _RAM).open("rb") as file:
            _copy_sparsely(file.fileno(), self._ram)
        self._launch(saved._incoming(), saved.variables())
        # Input that comes before the port's own state has been loaded is lost.
        self._await("query-status", "running")

    def check(self, command: str, what: str = "") -> str:
        """The output of a shell command that must succeed. An error has the console's new lines."""
        before = len(self.shell.log())
        done = self.shell.run(command, SETUP_SECONDS)
        if done.code:
            said = done.stderr.strip()[-500:] or f"exit code {done.code}"
            console = self.shell.log()[before:].strip().splitlines()[-10:]
            raise CannotRunError(
                "\n  ".join([f"{what or f'`{command}`'} failed: {said}", *console])
            )
        return done.stdout

    def unpack(self, files: Initramfs) -> None:
        """They go through the device, since the serial line is slow."""
        archive, size = files.archive(), self.board.device_size
        for start in range(0, len(archive), size):
            length = os.pwrite(self._shared, archive[start : start + size], 0)
            pieces = -(-length // (1 << 20))
            self.check(f"dd if={guest.PM_DEVICE} bs=1M count={pieces} iflag=direct >>/.archive")
        self.check("cd / && cpio -idu <.archive && rm .archive", "unpacking the guest's files")

    def output(self, command: str) -> bytes:
        """A long output, of a command that must succeed."""
        size = int(self.check(f"{{ {command}; }} >/.output && stat -c %s /.output"))
        parts, room = [], self.board.device_size
        for start in range(0, size, room):
            place = f"bs=1M skip={start >> 20} count={room >> 20}"
            self.check(f"dd if=/.output of={guest.PM_DEVICE} {place} conv=fsync")
            parts.append(os.pread(self._shared, min(room, size - start), 0))
        self.check("rm /.output")
        return b"".join(parts)

    def settle(self) -> None:
        """Lets what the kernel and the shell have put off happen now, and not in every restart."""
        self.check("sleep 5")

    def save(self) -> None:
        """It is saved running, and so starts running. Migration itself stops it at the end."""
        wanted = [{"capability": "x-ignore-shared", "state": True}]
        self._ask("migrate-set-capabilities", capabilities=wanted)
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as stream:
            with theirs:
                self._ask("getfd", [theirs.fileno()], fdname="state")
            self._ask("migrate", uri="fd:state")
            ours.settimeout(_MONITOR_SECONDS)
            (self.folder / _STATE).write_bytes(stream.read())
        self._await("query-migrate", "completed")
        self.shell.kill()
        with (self.folder / _RAM).open("wb") as file:
            file.truncate(self.board.ram)
            _copy_sparsely(self._ram, file.fileno())
        (self.folder / f"{_START}.in").write_text(_START_SCRIPT)
        (self.folder / f"{_START}.out").symlink_to(os.devnull)

    def _launch(self, words: Sequence[str], variables: dict[str, str], *files: int) -> None:
        self._monitor, theirs = map(self._stack.enter_context, socket.socketpair())
        self._monitor.settimeout(_MONITOR_SECONDS)
        self._answers = self._stack.enter_context(self._monitor.makefile("rb"))
        argv = [*self.board.argv(_path(self._ram), _path(self._shared)), *words]
        argv += ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
        files = (self._ram, self._shared, theirs.fileno(), *files)
        self.shell = qemu.launch(self._stack, argv, variables, files)
        theirs.close()
        self._ask("qmp_capabilities")

    def _ask(self, command: str, files: Sequence[int] = (), **arguments: object) -> Any:
        request = json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n"
        cause = "it ended"
        try:
            socket.send_fds(self._monitor, [request], files)
            for answer in map(json.loads, self._answers):
                if "return" in answer:
                    return answer["return"]
                if "error" in answer:
                    cause = answer["error"]["desc"]
                    break
        except (BrokenPipeError, ConnectionResetError):
            pass
        except (OSError, ValueError) as error:
            cause = str(error)
        said = self.shell.log().strip().splitlines()[-10:]
        raise LabLostError("\n  ".join([f"QEMU did not take `{command}`: {cause}", *said]))

    def _await(self, query: str, status: str) -> None:
        deadline = time.monotonic() + _MONITOR_SECONDS
        while (answer := self._ask(query)).get("status") != status:
            if answer.get("status") == "failed" or time.monotonic() > deadline:
                raise LabLostError(f"QEMU cannot save or restore a guest: {answer}")
            time.sleep(0.005)


def furnished(
    board: Board, busybox: Program, key: str, furnish: Callable[[Session], None]
) -> Snapshot:
    """The guest as `furnish` leaves it. `key` must stand for all that that depends on."""
    initramfs = Initramfs(busybox)
    initramfs.add_modules(board.kernel.modules(kernel_options.BASE_MODULES))
    archive = initramfs.archive()
    bare_key = _key_of(board, archive)

    def boot(folder: Path) -> None:
        label = f"Booting Linux {board.kernel.release} (vm-tcg)"
        with progress.status(label), _session(board, folder) as session:
            session.boot(archive)

    def go_on(folder: Path) -> None:
        bare = Snapshot(board, shelf.get("bare-guests", bare_key, boot))
        with progress.status("Preparing the guest"), _session(board, folder) as session:
            session.resume(bare)
            furnish(session)

    return Snapshot(board, shelf.get("furnished-guests", f"{bare_key}-{key}", go_on))


@contextmanager
def _session(board: Board, folder: Path) -> Iterator[Session]:
    with ExitStack() as stack:
        session = Session(stack, board, folder)
        yield session
        session.save()


def _key_of(board: Board, initramfs: bytes) -> str:
    program = board.qemu.path.stat()
    words = [*board.argv("", ""), board.command_line(), str((program.st_size, program.st_mtime_ns))]
    parts = {"words": os.fsencode(shlex.join(words)), "code": Path(__file__).read_bytes()}
    parts.update(kernel=board.kernel.image.read_bytes(), initramfs=initramfs)
    return sources.tree_digest(parts)


def _path(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def _copy_sparsely(source: int, target: int) -> None:
    zeros = bytes(_PIECE)
    for start in range(0, os.fstat(source).st_size, _PIECE):
        if (piece := os.pread(source, _PIECE, start)) != zeros:
            while piece:
                written = os.pwrite(target, piece, start)
                piece, start = piece[written:], start + written
