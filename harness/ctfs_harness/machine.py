"""What every result records of the run that made it."""

import os
import platform
import shlex
import sys
from datetime import datetime, timezone
from pathlib import Path

from ctfs_harness import __version__, native, processes, sources
from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.common import Machine, Origin

_PM_FEATURES = ("clflushopt", "clwb", "avx2", "avx512f", "pku", "hypervisor")


def origin(seed: int) -> Origin:
    return Origin(
        command=shlex.join(["ctfs-harness", *sys.argv[1:]]),
        seed=seed,
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        versions=_versions(),
        machine=describe_machine(),
    )


def describe_machine() -> Machine:
    cpu: dict[str, str] = {}
    for line in Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines():
        key, _, value = line.partition(":")
        cpu[key.strip()] = value.strip()
    return Machine(
        cpu=cpu.get("model name", platform.machine()),
        cpus=processes.usable_cpus(),
        cpu_features=tuple(name for name in _PM_FEATURES if name in cpu.get("flags", "").split()),
        memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        kernel=platform.release(),
    )


def _versions() -> dict[str, str]:
    try:
        compiler = native.compiler_version("CC")
    except CannotRunError:
        compiler = "none"
    return {
        "ctfs-harness": __version__,
        "sources": sources.tree_digest(sources.project_tree()),
        "python": platform.python_version(),
        "compiler": compiler,
        "libc": " ".join(platform.libc_ver()),
    }
