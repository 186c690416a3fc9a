"""The file that `crashgen-worker --guest` reads. docs/crashgen.md defines each key."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from ctfs_harness.atomic import write_atomically
from ctfs_harness.cache import cache_key
from ctfs_harness.lab import qemu
from ctfs_harness.lab.base import Command, FileSystem, fill
from ctfs_harness.lab.board import MAILBOX_SIZE
from ctfs_harness.lab.guest import PM_DEVICE, PM_DIRECTORY
from ctfs_harness.lab.snapshot import Snapshot
from ctfs_harness.recorders import qemu as recorder
from ctfs_harness.targets.guest.outfit import CODE, SYMBOLS
from ctfs_harness.targets.model import UNITS, Target

# The worker gives QEMU these descriptors.
_SHARED, _CONSOLE, _MONITOR = 3, 5, 6


def machine_keys(saved: Snapshot) -> dict[str, object]:
    board = saved.board
    plugin = recorder.plugin(qemu.bare(board.qemu), qemu.variables(board.qemu))
    argv = [
        *saved.argv(f"/proc/self/fd/{_SHARED}"),
        *("-chardev", f"file,id=console,append=on,path=/proc/self/fd/{_CONSOLE}"),
        *("-serial", "chardev:console", "-serial", "null"),
        *("-chardev", f"socket,id=mon,fd={_MONITOR}", "-mon", "mon"),
        *("-plugin", f"file={qemu.quoted(plugin)}"),
    ]
    return {
        "argv": argv,
        "environment": [f"{name}={value}" for name, value in saved.variables().items()],
        "memory_size": board.shared_size,
        "device_size": board.device_size,
        "mailbox_offset": board.device_size,
        "mailbox_size": MAILBOX_SIZE,
        "device_address": board.device_address,
        "symbols": str(saved.folder / SYMBOLS),
        "code_files": sorted(
            str(each) for each in (saved.folder / CODE).rglob("*") if each.is_file()
        ),
    }


def target_keys(target: Target, fsck: Sequence[Command]) -> dict[str, object]:
    """`fsck` is the target's, with the programs that run on this machine as they are found here."""
    filesystem = target.filesystem or FileSystem()
    values = {"device": PM_DEVICE, "dir": filesystem.folder or PM_DIRECTORY}
    steps = {
        "format": filesystem.format,
        "mount": filesystem.mount,
        "unmount": filesystem.cleanup,
        "fsck": fsck,
    }
    return {
        "unit": UNITS[target.unit],
        "dir": values["dir"],
        "file_system": _kernels_name(filesystem),
        "dax": filesystem.dax,
        "in_library": filesystem.in_library or not filesystem.mount,
        "env": fill(target.variables, values),
        "wrap": fill(target.wrapper, values),
        **{
            f"{step}.{number}": fill(command, values)
            for step, commands in steps.items()
            for number, command in enumerate(commands)
        },
    }


def _kernels_name(filesystem: FileSystem) -> str:
    """What `mount -t` calls it."""
    pairs = (pair for command in filesystem.mount for pair in pairwise(command))
    return next((name for flag, name in pairs if flag == "-t"), "")


def write(saved: Snapshot, keys: Mapping[str, object]) -> Path:
    """Its strings are bytes, as paths and commands are."""
    text = json.dumps(keys, ensure_ascii=False)
    path = saved.folder / f"guest-{cache_key(text)}.json"
    if not path.exists():
        write_atomically(path, text.encode(errors="surrogateescape") + b"\n")
    return path
