"""Child processes that never outlive the call that started them."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctfs_harness.errors import CannotRunError

_GRACE_SECONDS = 5


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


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


def run(
    argv: Sequence[str | Path], *, timeout: float, env: Mapping[str, str] | None = None
) -> "subprocess.CompletedProcess[str]":
    """Runs a program to its end and captures its output. The caller judges the exit code."""
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise CannotRunError(f"cannot start {argv[0]}: {error.strerror}") from error
    with process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            stop(process)
            raise CannotRunError(f"{argv[0]} did not finish in {timeout:g} s") from None
        except BaseException:
            stop(process)
            raise
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
