"""What every result records of the run that made it."""

import os
import platform
import shlex
import sys
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from ctfs_harness import __version__, native, processes, sources
from ctfs_harness.errors import CannotRunError

SCHEMA = 1

_PM_FEATURES = ("clflushopt", "clwb", "avx2", "avx512f", "pku", "hypervisor")


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpu: str
    cpus: int
    cpu_features: tuple[str, ...]
    memory_bytes: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    kernel: str


@dataclass(frozen=True, kw_only=True)
class Origin:
    command: str
    seed: int
    started: str
    versions: dict[str, str]
    machine: Machine


def origin(seed: int) -> Origin:
    return Origin(
        command=shlex.join(["ctfs-harness", *sys.argv[1:]]),
        seed=seed,
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        versions=_versions(),
        machine=describe_machine(),
    )


def result_header(kind: str, seed: int) -> dict[str, Any]:
    """The fields that result.json of any kind has."""
    return {"schema": SCHEMA, "kind": kind, **asdict(origin(seed))}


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
