"""One crashgen-external process, which searches a trace with the user's checker."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctfs_harness import interrupts, native
from ctfs_harness.crash.worker import quick_scratch, remove_tree
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.recorders.program import AS_ON_PM
from ctfs_harness.schema.crash import Program, Settings

Answer = dict[str, Any]

_MAX_NAME_BYTES = 200
_SHOWN_LINES = 15


def make_job(program: Program, settings: Settings, image: Path, trace: Path) -> dict[str, object]:
    """`image` and `trace` are the files to read, and `program` has the user's names for them."""
    name = Path(program.image).name
    return {
        "image": str(image.absolute()),
        "name": name if len(os.fsencode(name)) <= _MAX_NAME_BYTES else "pool",
        "trace": str(trace.absolute()),
        "trace_name": program.trace or f"the trace of {program.argv[0]}",
        "pool": program.pool,
        "pool_is_exact": int(program.trace is None),
        "check": program.check,
        "source_root": program.directory,
        "model": settings.model,
        "timeout": settings.timeout,
    }


def run_job(
    job: Mapping[str, Any], on_answer: Callable[[Answer], None], directory: Path | None = None
) -> None:
    """Shows `on_answer` each answer, up to `done`. After Ctrl-C it still gets what was found."""
    engine = native.program("crashgen-external")
    room = Path(job["image"]).stat().st_size * job.get("jobs", 1)
    with (
        _scratch(room) as scratch,
        subprocess.Popen(
            [engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=directory,
            # As for the program. It also spares the checker an msync for each flush.
            env={**AS_ON_PM, **os.environ},
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps({**job, "scratch": str(scratch)}).encode() + b"\n")
                process.stdin.flush()
            for line in process.stdout:
                with interrupts.deferred():
                    answer = _accepted(json.loads(line))
                    on_answer(answer)
                    process.stdin.close()  # The checks wait for this.
                if answer["type"] == "done":
                    return
        except KeyboardInterrupt:
            process.terminate()
            process.stdin.close()
            with suppress(ValueError, CannotRunError):
                for line in process.stdout:
                    on_answer(_accepted(json.loads(line)))
            raise
        except BaseException:
            process.terminate()
            raise
    raise CannotRunError(f"the search died with status {process.returncode}; is memory short?")


def _accepted(answer: Answer) -> Answer:
    if answer["type"] == "error":
        raise (InputError if answer["kind"] == "input" else CannotRunError)(answer["message"])
    if answer["type"] == "rejected":
        output = "".join(f"\n  {line}" for line in answer["output"].splitlines()[-_SHOWN_LINES:])
        raise InputError(
            f"the checker fails on the untouched image, before any crash: {answer['found']}{output}"
        )
    if answer["type"] == "accepted" and answer["instead"]:
        raise InputError(
            f"the checker opened {answer['instead']}, and never the crash image; "
            "it must read the file that takes the place of {} in --check"
        )
    return answer


@contextmanager
def _scratch(room: int) -> Iterator[Path]:
    """In memory if the copies fit there: a checker gets SIGBUS from a mapping on a full disk."""
    parent = quick_scratch()
    if parent and shutil.disk_usage(parent).free < 2 * room:
        parent = None
    folder = Path(tempfile.mkdtemp(prefix="ctfs-harness-", dir=parent)).absolute()
    try:
        yield folder
    finally:
        with interrupts.deferred():
            remove_tree(folder)
