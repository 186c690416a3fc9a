"""The recorders that the command line knows, and the one way to run a binary one."""

import os
import shutil
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.recorders.base import Run, Tool


@dataclass(frozen=True)
class Recorder:
    summary: str
    binary: bool = True
    build: Callable[[Path | None], Tool] | None = None


RECORDERS = {
    "builtin": Recorder("compiles ctFS with a hook on every load and store", binary=False),
    "valgrind": Recorder("records any binary with a Valgrind tool"),
    "pmemcheck": Recorder("records any binary with PMDK's pmemcheck"),
    "pin": Recorder("records any binary with Intel Pin"),
}


def prepare(name: str, tool: Path | None = None) -> Tool:
    """Finds or builds a binary recorder, and refuses it unless it passes its self-test."""
    recorder = RECORDERS[name]
    if not recorder.binary:
        raise InputError(f"the {name} recorder needs ctFS's source, and cannot record a program")
    if recorder.build is None:
        raise CannotRunError(f"this version has no {name} recorder")
    return recorder.build(tool)


def record(
    name: str,
    argv: Sequence[str | Path],
    pool: Path,
    *,
    before: Path,
    out: Path,
    env: Mapping[str, str] | None = None,
    tool: Path | None = None,
    timeout: float = 3600,
) -> Path:
    """Runs a program under a recorder. Returns a verified trace, or pmemcheck's log, in `out`.

    The program changes `pool` in place; `before` is a copy of what it holds now. `env` is the
    program's whole environment. `tool` is the `valgrind` to start, or the root of a Pin kit.
    """
    env = os.environ if env is None else env
    words = [os.fspath(word) for word in argv]
    if not words:
        raise InputError("there is no program to record")
    if not shutil.which(words[0], path=env.get("PATH")):
        raise InputError(f"{words[0]}: no such program, or it is not executable")
    first = _pool_status(pool)
    if _pool_status(before).st_size != first.st_size or before.samefile(pool):
        raise InputError(f"{before} is not a copy of {pool}")

    ready = prepare(name, tool)
    out.mkdir(parents=True, exist_ok=True)
    return ready.record(
        Run(words, pool.absolute(), before.absolute(), out.absolute(), env, timeout)
    )


def _pool_status(path: Path) -> os.stat_result:
    try:
        found = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path}: a pool must be a regular file")
    if not found.st_size:
        raise InputError(f"{path}: the pool is empty; create it before the run")
    return found
