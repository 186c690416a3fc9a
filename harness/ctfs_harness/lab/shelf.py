"""The cache's folders of snapshots. Each is whole or absent, and only the last few are kept."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.cache import cache_dir, locked
from ctfs_harness.errors import CannotRunError

KEPT = 8
"""On each shelf."""

_HELD = 4
_held: dict[Path, int] = {}
"""This process's last few, each with a shared lock that keeps others from removing it."""
_holding = threading.Lock()


def get(name: str, key: str, make: Callable[[Path], None]) -> Path:
    """The folder of that key on the shelf `name`. If there is none, `make` fills it.

    Those who want one key take turns, so it is made once. Most others need not wait for that.
    """
    folder = cache_dir("lab", name) / key
    try:
        if _take(folder):
            return folder
        with locked(cache_dir("lab", name, ".turns", key[-1])):
            if not _take(folder):
                with processes.temporary_folder(".partial-", folder.parent) as partial:
                    make(partial)
                    _flush(partial)
                    _take(folder, partial)
    except OSError as error:
        raise CannotRunError(f"cannot keep a guest in {folder.parent}: {error}") from error
    return folder


def _take(folder: Path, made: Path | None = None) -> bool:
    with locked(folder.parent), _holding:
        if made:
            made.rename(folder)
        if not folder.exists():
            return False
        os.utime(folder)
        _hold(folder)
        _prune(folder.parent)
    return True


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())


def _hold(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    if folder in _held:
        os.close(_held.pop(folder))
    _held[folder] = descriptor
    while len(_held) > _HELD:
        os.close(_held.pop(next(iter(_held))))


def _prune(shelf: Path) -> None:
    used = sorted((path.stat().st_mtime_ns, path) for path in shelf.glob("[!.]*"))
    for _, folder in used[:-KEPT]:
        descriptor = os.open(folder, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder.rename(folder.with_name(f".old-{folder.name}"))
        os.close(descriptor)
    for folder in shelf.glob(".old-*"):
        shutil.rmtree(folder, ignore_errors=True)
