"""The TCG plugin that records a guest, and the self-test that a QEMU must pass with it.

The plugin relies on more than QEMU promises, so no version is trusted by its number. The test is
firmware whose events are known, and takes a fraction of a second.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from ctfs_harness import native, processes, progress
from ctfs_harness.cache import cache_dir, cache_key, locked
from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders import base, selftest

FIRMWARE = base.native_folder() / "selftest" / "guest.S"

_SECONDS = 300
_MIB = 1 << 20
# As the firmware expects them.
_RAM, _SHARED, _DEVICE = 16 * _MIB, 2 * _MIB, _MIB


def plugin(qemu: Sequence[str], variables: Mapping[str, str]) -> Path:
    """The plugin, if it passes its self-test in the QEMU that these words start.

    A pass is remembered for as long as QEMU, the plugin and the test stay the same.
    """
    built = native.library("crashgen-qemu")
    folder = cache_dir("recorders", _test_name(qemu))
    with locked(folder):
        if not has_passed(qemu):
            if problem := try_firmware(qemu, variables, built, FIRMWARE):
                raise CannotRunError(
                    f"this QEMU failed the recorder's self-test, and is refused: {problem}\n"
                    "Debian's QEMU 7.2, 10.0 and 11.1 pass it; name one in CTFS_HARNESS_QEMU"
                )
            (folder / "passed").touch()
    return built


def has_passed(qemu: Sequence[str]) -> bool:
    return (cache_dir("recorders") / _test_name(qemu) / "passed").exists()


def _test_name(qemu: Sequence[str]) -> str:
    programs = filter(None, map(shutil.which, qemu))
    return "qemu-tested-" + cache_key(
        *qemu,
        *(base.file_identity(Path(each)) for each in programs),
        base.source_digest("qemu", "common", "selftest"),
        *native.toolchain(),
    )


def list_events(
    qemu: Sequence[str], variables: Mapping[str, str], built: Path, source: Path
) -> tuple[list[str], str | None]:
    """Runs firmware under a plugin. Returns its events, and what went wrong, if anything did."""
    lister = native.program("crashgen-qemu-events")
    scratch = tempfile.TemporaryDirectory(dir=cache_dir("recorders"))
    with progress.status("Testing the QEMU recorder"), scratch as folder:
        description = _description(qemu, built, _assemble(source, Path(folder, "firmware")))
        description["environment"] = [f"{key}={text}" for key, text in variables.items()]
        argv = [str(lister), json.dumps(description, ensure_ascii=False)]
        done = processes.run(argv, timeout=_SECONDS)
    failure = (done.stderr.strip() or "it was cut short") if done.returncode else None
    return done.stdout.splitlines(), failure


def try_firmware(
    qemu: Sequence[str], variables: Mapping[str, str], built: Path, source: Path
) -> str | None:
    """How the firmware's events differ from those in its comments, if they do."""
    events, failure = list_events(qemu, variables, built, source)
    for wanted, found in zip_longest(selftest.expected(source), events):
        if wanted is None:
            return f"{source.name}: found `{found}` after the last event"
        line, text = wanted
        if found is None and failure:
            break
        if found != text:
            instead = f"`{found}`" if found else "the end of the trace"
            return f"{source.name}:{line}: expected `{text}`, and found {instead}"
    return failure


def _assemble(source: Path, firmware: Path) -> Path:
    options = ["-nostdlib", "-static", "-Wl,--oformat=binary,--build-id=none,-e0"]
    folder = f"-I{FIRMWARE.parent}"
    base.build_step(source.name, [*native.compiler("CC"), *options, folder, source, "-o", firmware])
    return firmware


def _description(qemu: Sequence[str], built: Path, firmware: Path) -> dict[str, object]:
    """A machine like those that file systems are crashed on."""
    argv = [
        *qemu,
        *("-machine", "q35", "-accel", "tcg", "-cpu", "max", "-icount", "shift=0,sleep=off"),
        *("-m", f"{(_RAM + _SHARED) // _MIB}M", "-bios", os.fspath(firmware)),
        *("-object", f"memory-backend-ram,id=ram,size={_RAM}"),
        *("-object", f"memory-backend-file,id=pm,size={_SHARED},share=on,mem-path=/proc/self/fd/3"),
        *("-numa", "node,memdev=ram", "-numa", "node,memdev=pm"),
        *("-plugin", "file=" + str(built).replace(",", ",,")),
    ]
    return {
        "argv": argv,
        "memory_size": _SHARED,
        "device_address": _RAM,
        "device_size": _DEVICE,
        "unit": 4096,
        "user_locks_fence": True,
    }
