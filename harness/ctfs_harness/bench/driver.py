"""Runs the commands of one sample, and judges how they ended."""

import json
import math
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness.bench.model import (
    Passed,
    Sample,
    TargetFailedError,
    TargetHungError,
    TargetUnavailableError,
    Trial,
)
from ctfs_harness.errors import Exit
from ctfs_harness.lab.base import Finished

TIMER, COUNTER = "ctfs-timer", "ctfs-passed"
NO_PTRACE = "cannot be counted without ptrace"

_SAMPLE_START = '{"calls":'
_COUNTS = re.compile(r"^ctfs-passed: (\d+) reads, (\d+) writes, (\d+) queued$", re.MULTILINE)
_TIMED_OUT = 124
_NOT_STARTED = (126, 127)
_NOT_SET_UP = (Exit.BAD_INPUT, Exit.CANNOT_RUN, *_NOT_STARTED)
_GRACE_SECONDS = 30
# ld.so only warns, and the program would then measure whatever lies beneath the library.
_NOT_PRELOADED = "cannot be preloaded"


@dataclass(frozen=True)
class Ran:
    stdout: str
    stderr: str
    whole: Sample  # the command from start to end, as one call


def sample(
    trial: Trial,
    tool: str,
    arguments: Sequence[str],
    timeout: float,
    call_size: int = 0,
    only_timed: bool = False,
) -> Sample:
    """Runs one of our drivers on the target. It times itself, and prints a sample.

    With `only_timed`, a traced trial counts no call that is made while the driver's clock stands.
    """
    argv = [*_counter(trial, only_timed), *trial.place.wrap, str(trial.tools[tool]), *arguments]
    timeout = trial.timeout(timeout)
    if TIMER not in trial.tools:
        done = trial.lab.run(Path(argv[0]), argv[1:], timeout)
        _judge(done, timeout, _NOT_SET_UP)
        return replace(_parse(done.stdout, call_size), passed=_passed(trial, done))
    ran = _supervised(trial, [], argv, timeout, _NOT_SET_UP)
    return replace(_parse(ran.stdout, call_size), passed=ran.whole.passed)


def untimed(trial: Trial, options: Sequence[str], argv: Sequence[str], timeout: float) -> Ran:
    """Runs a traced trial's command, which need print no sample. `options` are the counter's."""
    counter, *arguments = _counter(trial, only_timed=True)
    done = trial.lab.run(Path(counter), [*options, *arguments, *trial.place.wrap, *argv], timeout)
    _judge(done, timeout, _NOT_SET_UP)
    return Ran(done.stdout, done.stderr, Sample(1, 0, 0, passed=_passed(trial, done)))


def program(
    trial: Trial,
    tool: str,
    arguments: Sequence[str],
    timeout: float,
    env: Mapping[str, str | None] | None = None,
    options: Sequence[str] = (),
) -> Ran:
    """Runs any program on the target, and times it from outside. None unsets a variable."""
    settings = [
        f"--set={name}={text}" if text else f"--set={name}" for name, text in (env or {}).items()
    ]
    argv = [*_counter(trial), *trial.place.wrap, str(trial.tools[tool]), *arguments]
    try:
        return _supervised(trial, [*settings, *options], argv, trial.timeout(timeout), _NOT_STARTED)
    except TargetFailedError as error:
        raise TargetFailedError(f"{tool}: {error}") from error


def timed_program(
    trial: Trial, tool: str, arguments: Sequence[str], timeout: float, env: Mapping[str, str | None]
) -> Ran:
    """The same, without the time that ctFS's launcher takes to mount and unmount.

    A kernel file system is not mounted on the clock either.
    """
    if not trial.target.is_ctfs:
        return program(trial, tool, arguments, timeout, env)
    wrap = (*trial.place.wrap, str(trial.tools[TIMER]), "--")
    inner = replace(trial, place=replace(trial.place, wrap=wrap))
    ran = program(inner, tool, arguments, timeout, env)
    whole = replace(_parse(ran.stdout, 0), passed=ran.whole.passed)
    return Ran(ran.stdout.rpartition(_SAMPLE_START)[0], ran.stderr, whole)


def _counter(trial: Trial, only_timed: bool = False) -> list[str]:
    if not trial.traced:
        return []
    return [str(trial.tools[COUNTER]), *["--timed"] * only_timed, trial.place.path]


def _passed(trial: Trial, done: Finished) -> Passed | None:
    if not trial.traced:
        return None
    if not (counts := _COUNTS.findall(done.stderr)):
        raise TargetUnavailableError(f"{COUNTER} printed no counts: {done.stderr[-200:]!r}")
    return Passed(*map(int, counts[-1]))


def _supervised(
    trial: Trial, options: list[str], argv: list[str], timeout: float, not_set_up: Sequence[int]
) -> Ran:
    arguments = [f"--timeout={math.ceil(timeout)}", *options, "--", *argv]
    done = trial.lab.run(trial.tools[TIMER], arguments, timeout + _GRACE_SECONDS)
    _judge(done, timeout, not_set_up)
    # The timer is outside the wrapper, and knows nothing of what that preloads.
    whole = replace(_parse(done.stdout, 0), preloaded=None, passed=_passed(trial, done))
    return Ran(done.stdout.rpartition(_SAMPLE_START)[0], done.stderr, whole)


def _parse(output: str, call_size: int) -> Sample:
    """The last sample in `output`. A wrapped library may print before it and after."""
    try:
        reply, _ = json.JSONDecoder().raw_decode(output, output.rindex(_SAMPLE_START))
        return Sample(
            calls=reply["calls"],
            call_size=call_size,
            ns=reply["ns"],
            cpu_ns=reply["cpu_ns"] or None,
            page_faults=reply["page_faults"],
            prefault_ns=reply.get("prefault_ns") or None,
            prefault_faults=reply.get("prefault_faults"),
            dax=reply["dax"],
            instructions=f"{reply['flush']}, {reply['copy']}",
            pairs=reply.get("pairs"),
            measures=reply.get("measures", {}),
            versions=reply.get("versions", {}),
            preloaded=reply.get("preloaded"),
        )
    except (ValueError, KeyError, TypeError):
        raise TargetFailedError(f"the driver printed no sample: {output[-200:]!r}") from None


def _judge(done: Finished, timeout: float, not_set_up: Sequence[int]) -> None:
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
    said = "; ".join(lines[-5:])[-1000:]
    if ignored := next((line for line in lines if _NOT_PRELOADED in line), None):
        raise TargetUnavailableError(ignored)
    if done.timed_out or done.code == _TIMED_OUT:
        raise TargetHungError(f"did not finish in {timeout:.0f} s")
    if done.code < 0:
        cause = f"ended by signal {-done.code} ({signal.strsignal(-done.code)})"
        raise TargetFailedError(f"{cause}: {said}" if said else cause)
    if done.code:
        kind = TargetUnavailableError if done.code in not_set_up else TargetFailedError
        raise kind(said or f"exited with {done.code}")
