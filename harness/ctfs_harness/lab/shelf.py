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

KEPT = 10

_HELD = 4
_held: dict[Path, int] = {}
"""This process's last few, each with a shared lock that keeps others from removing it."""
_turn = threading.RLock()
_making = False


def get(key: str, make: Callable[[Path], None]) -> Path:
    """The folder of that key. If there is none, `make` fills it, and may itself get another."""
    global _making
    with _turn:
        if _making:
            return _get(key, make)
        _making = True
        try:
            with locked(cache_dir("lab", "snapshots")):
                return _get(key, make)
        finally:
            _making = False


def _get(key: str, make: Callable[[Path], None]) -> Path:
    folder = cache_dir("lab", "snapshots") / key
    try:
        if not folder.exists():
            with processes.temporary_folder(".partial-", folder.parent) as partial:
                make(partial)
                _flush(partial)
                partial.rename(folder)
        os.utime(folder)
        _hold(folder)
        _prune(folder.parent)
    except OSError as error:
        raise CannotRunError(f"cannot keep a guest in {folder.parent}: {error}") from error
    return folder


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
