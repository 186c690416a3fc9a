"""The text of a line that a module's or a library's debug information names."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ctfs_harness.sources import MAX_FILE_BYTES
from ctfs_harness.targets.crashable import line_of


def source_line(site: str, builds: Sequence[Path]) -> str:
    """At `FILE:LINE`. A relative FILE is looked for beside each of the `builds`."""
    file = site.rpartition(":")[0]
    for build in builds:
        if text := _read((build if build.is_dir() else build.parent) / file):
            return line_of({file: text}, site)
    return ""


@lru_cache(maxsize=64)
def _read(path: Path) -> bytes:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes()
    return b""
