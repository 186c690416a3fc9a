"""The per-user folder of things that can be made again: builds, guest kernels, probes."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctfs_harness.errors import CannotRunError


def cache_dir(*parts: str) -> Path:
    """A folder, made if need be, under $CTFS_HARNESS_CACHE or else the XDG cache."""
    if chosen := os.environ.get("CTFS_HARNESS_CACHE"):
        root = Path(chosen).absolute()
    else:
        xdg = Path(os.environ.get("XDG_CACHE_HOME", ""))
        root = (xdg if xdg.is_absolute() else Path.home() / ".cache") / "ctfs-harness"
    folder = root.joinpath(*parts)
    advice = "set CTFS_HARNESS_CACHE to a folder that you can write to"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotRunError(f"cannot make {folder}: {error.strerror}; {advice}") from error
    if not os.access(folder, os.W_OK):
        raise CannotRunError(f"cannot write to {folder}; {advice}")
    return folder


def cache_key(*parts: str) -> str:
    """A name for what was made from these parts."""
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:20]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other threads and processes out of `folder`. The lock dies with its holder."""
    with (folder / ".lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
