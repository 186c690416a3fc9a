"""Finds what a suite runs: our drivers, this machine's programs, and the shipped workloads."""

import os
from collections.abc import Iterable
from pathlib import Path

from ctfs_harness import native, sources
from ctfs_harness.atomic import write_atomically
from ctfs_harness.bench.driver import COUNTER, TIMER
from ctfs_harness.bench.model import Reach
from ctfs_harness.cache import cache_dir
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab.programs import which

OVERWRITE, RELINK = "ctfs-overwrite", "ctfs-relink"

# This machine's programs, and how to get each.
INSTALLED = {
    "fio": "on Debian: apt-get install fio",
    "filebench": "build it from its authors' source",
    "java": "on Debian: apt-get install default-jre-headless",
    "mvn": "on Debian: apt-get install maven",
    "tar": "on Debian: apt-get install tar",
    "git": "on Debian: apt-get install git",
    "sqlite3": "on Debian: apt-get install sqlite3",
}


def variable(name: str) -> str:
    return f"CTFS_HARNESS_{name.upper()}"


def installed(name: str) -> Path:
    chosen = os.environ.get(variable(name))
    if found := which(chosen or name):
        return found
    if chosen:
        raise InputError(f"{variable(name)} names {chosen}, which is not a program")
    raise CannotRunError(f"{name} is not on PATH; {INSTALLED[name]}, or set {variable(name)}")


def find(names: Iterable[str], reach: Reach) -> dict[str, Path]:
    """Unmodified programs come with what times them, proves that DAX is on, and gives them ctFS."""
    names = (*names, COUNTER, OVERWRITE, RELINK)  # These prove whose work a row is.
    if reach != Reach.PROGRAM:
        return {name: native.program(name) for name in names}
    found = {
        name: installed(name) if name in INSTALLED else native.program(name)
        for name in (*names, TIMER, "ctfs-micro", "ctfs-run", "mkfs.ctfs", "fsck.ctfs")
    }
    return {**found, "ctfs-preload": native.library("ctfs-preload")}


def shipped(*parts: str) -> Path:
    return sources.source_root().joinpath("workloads", *parts)


def generated(name: str, content: bytes) -> Path:
    """A file in the cache, named by its content."""
    path = cache_dir("bench", sources.tree_digest({name: content})) / name
    if not path.exists():
        write_atomically(path, content)
    return path
