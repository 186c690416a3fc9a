"""What a booted guest is given, and the snapshot of it with the agent waiting."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ctfs_harness import native, sources
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import kernel_options, snapshot
from ctfs_harness.lab.base import Command
from ctfs_harness.lab.board import MAILBOX_SIZE, Board
from ctfs_harness.lab.guest import Kit
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.programs import Program
from ctfs_harness.lab.snapshot import Session, Snapshot

# What a snapshot's folder has for naming the guest's code.
SYMBOLS, CODE = "kallsyms", "code"

_AGENT = "crashgen-agent"
_RAM_STEP = 512 << 20  # Each size is another boot. RAM that is never touched costs nothing.
_OWN_RAM = 256 << 20
# Only now, so that a warning at boot does not keep a kernel from being used.
_LOUD = {"panic_on_warn": 1, "hung_task_timeout_secs": 30, "hung_task_panic": 1}


@dataclass(frozen=True)
class Outfit:
    files: Initramfs = field(default_factory=Initramfs)
    modules: Mapping[str, bytes] = field(default_factory=dict)
    """By name, in the order in which they are loaded, which is after the kit's own."""
    commands: tuple[Command, ...] = ()
    """They run after that, and before the agent starts."""
    keys: Mapping[str, object] = field(default_factory=dict)
    """For the guest's description. They are no part of the snapshot."""
    extra_memory: int = 0
    agent: Path | None = None
    """One that takes the usual agent's place. Its code is named as that of `files` is."""


def saved_guest(kit: Kit, outfit: Outfit, device_size: int) -> Snapshot:
    files = outfit.files | Initramfs()
    agent = Program(outfit.agent or native.program(_AGENT))
    for name, program in {**kit.tools, _AGENT: agent}.items():
        files.add_program(name, program)
    loaded = kit.kernel.modules(kernel_options.BASE_MODULES)
    modules = {name: content for name, content in kit.modules.items() if name not in loaded}
    modules.update(outfit.modules)
    for name, content in modules.items():
        files.add_file(f"/modules/{name}.ko", content)
    archive = files.archive()
    # The files are there twice while they are unpacked, and each page of the device is described.
    need = _OWN_RAM + 2 * len(archive) + device_size // 32 + outfit.extra_memory
    board = Board(kit.qemu, kit.kernel, -(-need // _RAM_STEP) * _RAM_STEP, device_size)
    steps = os.fsencode(repr((list(modules), outfit.commands, list(outfit.files.files()))))
    key = sources.tree_digest({"files": archive, "steps": steps, "": Path(__file__).read_bytes()})

    def furnish(session: Session) -> None:
        if session.shell.run("[ -c /dev/mem ]", 60).code:
            raise CannotRunError(kernel_options.lacks(kit.kernel, kernel_options.FOR_CRASHES))
        session.unpack(files)
        for name in modules:
            path = shlex.quote(f"/modules/{name}.ko")
            session.check(f"insmod {path} && rm {path}", f"loading the module {name}")
        for program, *words in outfit.commands:
            # By its path: BusyBox's shell would pick its own, lesser command of that name.
            session.check(shlex.join([str(Path("/bin", program)), *words]))
        (session.folder / SYMBOLS).write_bytes(session.output("cat /proc/kallsyms"))
        _keep_code(outfit, session.folder / CODE)
        _start_agent(session)

    return snapshot.furnished(board, kit.busybox, key, furnish)


def _keep_code(outfit: Outfit, folder: Path) -> None:
    """The recorder reads their debug information, maybe long after the originals have changed."""
    modules = {f"/{name}.ko": content for name, content in outfit.modules.items()}
    agent = {_AGENT: outfit.agent.read_bytes()} if outfit.agent else {}
    for path, content in {**outfit.files.files(), **modules, **agent}.items():
        if content.startswith(b"\x7fELF"):
            copy = folder / path.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def _start_agent(session: Session) -> None:
    for name, value in _LOUD.items():
        session.check(f"f=/proc/sys/kernel/{name}; [ ! -e $f ] || echo {value} >$f")
    # In a session of its own, and with no `timeout` left to watch it.
    session.check(
        f"setsid {_AGENT} {session.board.mailbox_address} {MAILBOX_SIZE} >/.agent 2>&1 &\n"
        "until grep -qs ready /.agent; do\n"
        "    kill -0 $! 2>/dev/null || { cat /.agent >&2; exit 1; }; usleep 10000\n"
        "done",
        "starting the agent",
    )
    session.settle()
