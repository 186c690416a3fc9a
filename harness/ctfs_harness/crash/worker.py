"""One crashgen-worker process, started again whenever it is lost."""

import json
import math
import os
import select
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from ctfs_harness import processes
from ctfs_harness.crash.baseline import BaselineRuns
from ctfs_harness.crash.protocol import PROTOCOL, Outcome, Outlook
from ctfs_harness.errors import CannotRunError, HarnessError, InputError
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.crashable import Engine
from ctfs_harness.workloads import Workload, worker_text
from ctfs_harness.workloads.arguments import HOSTS

ATTEMPTS = 3

_SILENT_SECONDS = 600
_POLL_SECONDS = 0.5
# Well within a pipe's capacity, so that neither side can block the other.
_AHEAD_BYTES = 4096 * 4
_HELD = ("failure", "site", "recording", "warning")
_SHM = "/dev/shm"


class JobError(CannotRunError):
    """One job could not run. Others may."""


class StoppedError(CannotRunError):
    """The worker was told to stop."""


class _LostError(Exception):
    """The process died, went silent or broke the protocol."""


# A target that cannot be set up would fail every job, so that ends the campaign.
_ERRORS: dict[str, type[HarnessError]] = {"input": InputError, "target": CannotRunError}


def _simulated(workload: Workload) -> str | None:
    """What the workload has that a real process cannot be made to do."""
    for call in (*workload.setup, *workload.calls):
        if call.thread:
            return "threads"
        if call.cut:
            return "calls that are cut short"
        if call.op == "mount" and any(int(call.args[0]) & bit for bit in HOSTS.values()):
            return f"mounts with {' or '.join(HOSTS)}"
    return None


def make_job(
    settings: Settings, workload: Workload | None, mode: str, /, **extra: object
) -> dict[str, object]:
    """A user's program has no workload."""
    if workload is not None:
        extra.update(workload=worker_text(workload), mode=mode)
    if workload is not None and (recorder := RECORDERS.get(settings.recorder)) and recorder.binary:
        if simulated := _simulated(workload):
            raise InputError(f"{workload.name} has {simulated}, which need --recorder builtin")
        extra["image_size"] = workload.image_size
    return {
        "model": settings.model,
        "depth": settings.depth,
        "budget": settings.budget,
        "seed": settings.seed,
        "schedules": settings.schedules,
        "timeout": settings.timeout,
        **extra,
    }


class Worker:
    """Runs jobs, one at a time. The process dies with the thread that calls `run`.

    `should_stop` is polled while a job runs.
    """

    def __init__(
        self,
        engine: Engine,
        should_stop: Callable[[], bool] = lambda: False,
        scratch_parent: str | None = None,
    ) -> None:
        self.states_checked = 0
        """A running count, for display."""
        self.outlook: Outlook | None = None
        self._engine = engine
        self._should_stop = should_stop
        self._scratch_parent = scratch_parent or quick_scratch()
        self._janitor = ExitStack()
        self._scratch: Path | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._unread = b""
        self._sent: deque[Mapping[str, object]] = deque()
        self._killing = threading.Lock()
        self._winding_down = False
        self._twin = engine.baseline and Worker(engine.baseline, should_stop, scratch_parent)
        self._baseline = self._twin and BaselineRuns(self._twin.run, engine.sought)

    def run(self, job: Mapping[str, object], then: Sequence[Mapping[str, object]] = ()) -> Outcome:
        """Nothing that a lost process said of a job is kept: the job is run again.

        `then` has the very jobs of the next calls. They are sent ahead, so the process never waits.
        """
        for _ in range(ATTEMPTS):
            try:
                outcome = self._converse(job, then)
                return self._baseline.add_to(outcome, job) if self._baseline else outcome
            except _LostError as lost:
                cause = f"{lost}{self._last_words()}"
                self.close()
                if not self._engine.repeatable:
                    raise JobError(f"the worker was lost: {cause}") from None
        raise JobError(f"the worker was lost {ATTEMPTS} times: {cause}")

    def wind_down(self) -> None:
        """Makes the job in hand end soon, with what it has found. Safe from any thread."""
        with self._killing:
            if self._process and not self._winding_down:
                self._process.send_signal(signal.SIGINT)
            self._winding_down = True

    def kill(self) -> None:
        """Safe from any thread."""
        with self._killing, suppress(ProcessLookupError):
            if self._process:
                # It leads a group of its own only once it has started.
                self._process.kill()
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._killing:
            process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                pass
        if self._scratch:
            remove_tree(self._scratch)
            self._scratch = None
        self._janitor.close()
        if self._twin:
            self._twin.close()

    def _start(self) -> None:
        folder = processes.temporary_folder("ctfs-harness-", self._scratch_parent)
        self._scratch = self._janitor.enter_context(folder)
        self._unread = b""
        self._sent.clear()
        engine = self._engine
        with (self._scratch / "stderr").open("wb") as stderr, self._killing:
            if self._winding_down:
                raise StoppedError("stopped")
            self._process = subprocess.Popen(
                engine.argv(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=engine.directory,
                env=engine.environment or {**os.environ, "TMPDIR": str(self._scratch)},
            )
        if self._read(_SILENT_SECONDS).get("protocol") != PROTOCOL:
            raise _LostError(f"it does not speak protocol {PROTOCOL}")

    def _send(self, job: Mapping[str, object], then: Sequence[Mapping[str, object]]) -> None:
        if self._sent and self._sent[0] is not job:
            self.close()
        if not self._process:
            self._start()
        if self._sent:
            self._sent.popleft()
            return

        assert self._process and self._process.stdin and self._scratch
        if self._engine.driver:
            try:
                job, then = self._engine.driver.record(job, self._scratch / "recording"), ()
            except CannotRunError as error:
                raise JobError(str(error)) from error
        keys = self._engine.keys
        lines = _line({**keys, **job})
        for later in then:
            if len(more := lines + _line({**keys, **later})) > _AHEAD_BYTES:
                break
            lines = more
            self._sent.append(later)
        # A dead worker shows at the next read, with its cause.
        with suppress(BrokenPipeError):
            self._process.stdin.write(lines)
            self._process.stdin.flush()

    def _converse(self, job: Mapping[str, Any], then: Sequence[Mapping[str, object]]) -> Outcome:
        if self._should_stop():
            raise StoppedError("stopped")
        self._send(job, then)

        before = self.states_checked
        patience = _SILENT_SECONDS + 10 * job["timeout"] if self._engine.repeatable else math.inf
        answers: dict[str, list[dict[str, Any]]] = {kind: [] for kind in _HELD}
        try:
            while (answer := self._read(patience))["type"] != "done":
                if answer["type"] == "error":
                    raise _ERRORS.get(answer["kind"], JobError)(answer["message"])
                if answer["type"] == "progress":
                    self.states_checked = before + answer["states_checked"]
                    self.outlook = msgspec.convert(answer.get("outlook"), Outlook | None)
                else:
                    answers[answer["type"]].append(answer)
            self.states_checked = before + answer["totals"]["states_checked"]
            whole = {**answer, "findings": answers["failure"], "sites": answers["site"]}
            whole.update(
                recording=next(iter(answers["recording"]), None), warnings=answers["warning"]
            )
            outcome = msgspec.convert(whole, Outcome)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise _LostError(f"its answer breaks the protocol: {error!r}") from error
        if outcome.stopped == "interrupted":
            if not self._winding_down:
                raise _LostError("something interrupted it")
        elif not outcome.findings and (answer.get("failures") or not outcome.complete):
            raise JobError("the search stopped early, and reported no failure")
        return outcome

    def _read(self, patience: float) -> dict[str, Any]:
        assert self._process and self._process.stdout
        pipe = self._process.stdout.fileno()
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        silent = 0.0
        while b"\n" not in self._unread:
            ready = poller.poll(_POLL_SECONDS * 1000)
            if self._should_stop():
                raise StoppedError("stopped")
            if not ready:
                silent += _POLL_SECONDS
                if silent > patience:
                    raise _LostError(f"it was silent for {patience:g} s")
            elif data := os.read(pipe, 1 << 16):
                self._unread += data
            else:
                raise _LostError(self._cause_of_death())
        line, _, self._unread = self._unread.partition(b"\n")
        with suppress(ValueError):
            if isinstance(answer := json.loads(line.decode(errors="surrogateescape")), dict):
                return answer
        raise _LostError(f"it printed {line[:200]!r}")

    def _cause_of_death(self) -> str:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(5)
            return f"it exited with {code}" if code >= 0 else f"{signal.strsignal(-code)}"
        return "it closed its output"

    def _last_words(self) -> str:
        assert self._scratch
        words = (self._scratch / "stderr").read_bytes()[-1000:].decode(errors="replace").strip()
        return f": {words}" if words else ""


def _line(job: Mapping[str, object]) -> bytes:
    """The protocol's strings are bytes, as paths and commands are."""
    try:
        return json.dumps(job, ensure_ascii=False).encode(errors="surrogateescape") + b"\n"
    except UnicodeError as error:
        raise InputError(f"a name or command cannot be passed on: {error}") from error


def quick_scratch() -> str | None:
    """The oracle makes and removes a tree for every job, which is quickest in memory."""
    return None if os.environ.get("TMPDIR") or not os.access(_SHM, os.W_OK | os.X_OK) else _SHM


def remove_tree(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # A killed oracle may leave folders with any mode, at any depth. Neither program follows
        # the symbolic links that it meets.
        processes.run(["chmod", "-R", "u+rwx", "--", folder], timeout=60)
        processes.run(["rm", "-rf", "--", folder], timeout=60)
