"""Runs one stage's command within its limit, and says what came of it."""

import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ctfs_harness import processes
from ctfs_harness.errors import Exit, InputError
from ctfs_harness.options import as_operand
from ctfs_harness.results import RESULT, ResultsFolder, load_as, load_heading
from ctfs_harness.schema.bench import ALL_TARGETS, BenchResult
from ctfs_harness.schema.night import StageRecord, Status
from ctfs_harness.schema.text import count
from ctfs_reports.units import format_duration

HARNESS = (sys.executable, "-m", "ctfs_harness")
PYTEST = (sys.executable, "-m", "pytest", "--timeout=0", "-p", "no:cacheprovider")

# A command that is told to stop writes what it has found so far.
_GRACE_SECONDS = 15.0
_NOTE_LENGTH = 300


def run_harness(
    night: ResultsFolder,
    name: str,
    words: Sequence[str],
    limit: float,
    foreseen: Collection[str] = (),
) -> StageRecord:
    """It is a pass only if the exit code and the result.json both say so."""
    out = night.path / name
    words = [*words, "--out", as_operand(str(out))]
    record = _execute(night, name, [*HARNESS, *words], limit)
    command = shlex.join(["ctfs-harness", *words])
    record = replace(record, command=command, has_result=(out / RESULT).exists())
    try:
        heading = load_heading(out)
        only_absences = heading.kind == "bench" and _lacks_only_extras(
            load_as(out, BenchResult), foreseen
        )
    except InputError:
        return replace(record, note=record.note or _last_words(night, record))
    status: Status = record.status
    if heading.verdict == "fail":
        status = "fail"
    elif status == "incomplete":
        passed = heading.verdict == "pass" and record.exit_code == Exit.OK
        if passed or (only_absences and record.exit_code == Exit.CANNOT_RUN):
            status = "pass"
        elif heading.verdict == "pass":
            record = replace(record, note=_last_words(night, record))
    return replace(record, status=status)


def interrupted(night: ResultsFolder, name: str) -> StageRecord:
    """What a stage found before the night was stopped still counts."""
    out = night.path / name
    status: Status = "incomplete"
    with suppress(InputError):
        status = "fail" if load_heading(out).verdict == "fail" else status
    note = "the night was interrupted"
    return StageRecord(name=name, status=status, note=note, has_result=(out / RESULT).exists())


def _lacks_only_extras(result: BenchResult, foreseen: Collection[str]) -> bool:
    """A suite's program may be absent, and a peer may have known limits. No set-up may fail."""
    broken = any(
        each.target != ALL_TARGETS and not each.reason.startswith(tuple(foreseen))
        for each in result.skipped
    )
    return bool(result.rows and result.skipped) and not (broken or result.stopped or result.failed)


def run_tests(night: ResultsFolder, name: str, words: Sequence[str], limit: float) -> StageRecord:
    """A test that was skipped did not pass."""
    junit = night.claim(f"{name}.xml")
    argv = [*PYTEST, *words, f"--junitxml={junit.absolute()}"]
    record = replace(_execute(night, name, argv, limit), command=shlex.join(argv[2:]))
    try:
        cases = [case for case in ElementTree.parse(junit).iter("testcase") if case.get("name")]
    except (OSError, ElementTree.ParseError):
        return replace(record, note=record.note or _last_words(night, record))
    failed = sum(
        case.find("failure") is not None or case.find("error") is not None for case in cases
    )
    skipped = sum(case.find("skipped") is not None for case in cases)
    note = f"{count(len(cases), 'test')}, {failed} failed, {skipped} skipped"
    passed = cases and not skipped and record.exit_code == 0 and record.status == "incomplete"
    status: Status = "fail" if failed else "pass" if passed else record.status
    return replace(record, status=status, note="; ".join(filter(None, (record.note, note))))


def _execute(night: ResultsFolder, name: str, argv: Sequence[str], limit: float) -> StageRecord:
    """The status is `timed out`, or else `incomplete` until the caller finds better."""
    record = StageRecord(name=name, status="incomplete", limit=round(limit, 1))
    began = time.monotonic()
    grace = min(_GRACE_SECONDS, 0.5 + limit / 10)
    with (
        night.claim(f"{name}.log").open("wb") as log,
        processes.started(argv, orphan_signal=signal.SIGINT, stdout=log, stderr=log) as process,
    ):
        try:
            process.wait(limit - grace)
        except subprocess.TimeoutExpired:
            note = f"stopped at its share of the time, {format_duration(limit)}"
            record = replace(record, status="timed out", note=note)
        finally:
            _interrupt(process, grace)
    return replace(record, exit_code=process.returncode, seconds=round(time.monotonic() - began, 1))


def _interrupt(process: "subprocess.Popen[str]", grace: float) -> None:
    """SIGINT comes first, because pytest ends its guests only then."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    processes.stop(process)


def _last_words(night: ResultsFolder, record: StageRecord) -> str:
    path: Path = night.path / f"{record.name}.log"
    with path.open("rb") as log:
        log.seek(max(path.stat().st_size - (8 << 10), 0))
        lines = log.read().decode(errors="replace").strip().splitlines()
    errors = [line for line in lines if line.startswith(("ctfs-harness: ", "Error: "))]
    said = (errors or lines or ["no output"])[-1].removeprefix("ctfs-harness: ")
    return f"exit code {record.exit_code}: {said[:_NOTE_LENGTH]}"
