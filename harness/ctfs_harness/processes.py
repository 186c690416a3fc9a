"""Child processes that never outlive the call that started them."""

import ctypes
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctfs_harness.errors import CannotRunError

_GRACE_SECONDS = 5
_WATCH_SECONDS = 0.25
_PR_SET_PDEATHSIG = 1
# Waits for the end of its input, which comes with the harness's own end too, even by SIGKILL.
_JANITOR = 'read _; for try in 1 2 3; do rm -rf -- "$1" && exit; sleep 1; done'


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


@contextmanager
def temporary_folder(prefix: str, parent: str | Path | None) -> Iterator[Path]:
    """A new folder, which is removed when the block ends or this process does.

    What removes it is started first, so that a kill at any instant leaves nothing.
    """
    folder = Path(parent or tempfile.gettempdir(), prefix + secrets.token_hex(8)).absolute()
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, "sh", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        folder.mkdir(mode=0o700)
        yield folder


def stop(process: "subprocess.Popen[Any]") -> None:
    """Ends a process that was started with `start_new_session=True`, and its whole group.

    It gets SIGTERM first, so that it can remove its temporary files.
    """
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def started(
    argv: Sequence[str | Path], *, orphan_signal: signal.Signals | None = None, **options: Any
) -> Iterator["subprocess.Popen[str]"]:
    """A program in a session of its own. The block's end waits for it, and an error stops it.

    Its output is piped as text, unless `options`, which are Popen's, send it elsewhere.
    It gets `orphan_signal` when the thread that started it ends, even by SIGKILL.
    """
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=_dies_with_us(orphan_signal) if orphan_signal else None,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )
    except OSError as error:
        raise CannotRunError(f"cannot start {argv[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
        except BaseException:
            stop(process)
            raise


def _dies_with_us(by: signal.Signals) -> Callable[[], None]:
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()
    number = ctypes.c_ulong(by)

    def arm() -> None:
        prctl(_PR_SET_PDEATHSIG, number)
        if os.getppid() != parent:
            os._exit(1)

    return arm


def run(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    watch: Callable[[bytes], None] | None = None,
) -> "subprocess.CompletedProcess[str]":
    """Runs a program to its end and captures its output. The caller judges the exit code.

    `watch` is shown the standard output so far, a few times a second.
    """
    with started(argv, env=env) as process:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            try:
                stdout, stderr = process.communicate(timeout=_WATCH_SECONDS)
                return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
            except subprocess.TimeoutExpired as waiting:
                if watch:
                    watch(waiting.output or b"")
        raise CannotRunError(f"{argv[0]} did not finish in {timeout:g} s")
