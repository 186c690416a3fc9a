"""Crash-tests someone else's program: records it, searches the trace, and keeps the results."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ctfs_harness import __version__, interrupts, machine, native, progress, recorders, sources
from ctfs_harness.crash import external, pool_file, storage
from ctfs_harness.crash.build import source_line, sources_digest
from ctfs_harness.crash.failures import program_failure
from ctfs_harness.crash.judge import conclude
from ctfs_harness.crash.pool_file import Snapshot
from ctfs_harness.crash.remarks import (
    TAKE_TURNS,
    describe_recording,
    describe_warning,
    doubt_first_image,
    doubt_trace,
)
from ctfs_harness.crash.tally import Tally
from ctfs_harness.errors import InputError
from ctfs_harness.recorders import other_files
from ctfs_harness.recorders.program import OUTPUT
from ctfs_harness.results import PROGRAM, ResultsFolder
from ctfs_harness.schema.crash import (
    CampaignInfo,
    CrashResult,
    Failure,
    GroupInfo,
    Program,
    Settings,
    Share,
)
from ctfs_harness.schema.search import Counts, Finding
from ctfs_harness.schema.text import count

MODE = "program"
TIMEOUT = 10.0

_SOURCE_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".rs", ".go", ".zig", ".S")


@dataclass(frozen=True, kw_only=True)
class ProgramTest:
    """With `choose_budget`, the budget is fitted to the trace."""

    program: Program
    settings: Settings
    choose_budget: bool = False
    jobs: int = 1
    fail_fast: bool = False
    tool: Path | None = None
    ignored: tuple[Path, ...] = ()
    """The files and folders that the program may change beside its pool."""


class ProgramRunner:
    def __init__(self, test: ProgramTest, folder: ResultsFolder) -> None:
        self.final: CrashResult | None = None
        """What `run` left in the folder, also if it raised."""
        self._test = test
        self._folder = folder
        self._origin = machine.origin(test.settings.seed)
        self._tally = Tally(
            CampaignInfo(
                settings=test.settings,
                groups=(GroupInfo(test.program.name, 1, ""),),
                mutant=None,
                sources=sources_digest(sources.read_ref_impl()),
                version=__version__,
                shards=1,
                program=test.program,
            )
        )
        self._failures: list[Failure] = []
        self._outputs: list[Path] = []
        self._locks: set[Path] = set()
        self._searched = False
        self._stopped: str | None = None
        self._doubt: str | None = None
        self._began = time.monotonic()

    def run(self) -> CrashResult:
        """However it ends, the pool is put back and the folder gets its results."""
        try:
            with interrupts.deferred():
                result = self._result("it is still running, or was killed")
                storage.save_checkpoint(self._folder, result, None)
            native.program("crashgen-external")
            with _snapshot(Path(self._test.program.image)) as snapshot:
                trace = self._get_trace(snapshot)
                try:
                    self._search(snapshot, trace)
                finally:
                    if self._tally.failures:
                        with interrupts.deferred():
                            pool_file.pack(self._folder.claim(PROGRAM), snapshot.copy, trace)
        except BaseException as error:
            cause = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
            self._finish(cause or type(error).__name__)
            raise
        return self._finish(self._stopped)

    def _get_trace(self, snapshot: Snapshot) -> Path:
        test, work = self._test, snapshot.copy.parent
        if test.program.trace is not None:
            self._began = time.monotonic()
            return _as_file(Path(test.program.trace), work / "trace")
        # The build and the self-test are no part of the run's time.
        if shutil.which(test.program.argv[0]):
            recorders.prepare(test.settings.recorder, test.tool)
        self._began = time.monotonic()
        began_ns, out = time.time_ns(), work / "recording"
        with progress.status(f"Recording {test.program.name}"):
            trace = recorders.record(
                test.settings.recorder,
                test.program.argv,
                snapshot.pool,
                before=snapshot.copy,
                out=out,
                tool=test.tool,
            )
        # That file is ours: it takes what the program prints.
        own = (out / OUTPUT).resolve()
        uses = [use for use in other_files.read_uses(trace, began_ns) if use.path != own]
        self._outputs = other_files.tolerate(uses, test.ignored)
        self._locks = other_files.never_filled(uses)
        return trace

    def _search(self, snapshot: Snapshot, trace: Path) -> None:
        test = self._test
        job = external.make_job(test.program, test.settings, snapshot.copy, trace)
        job.update(seed=test.settings.seed, jobs=test.jobs, fail_fast=int(test.fail_fast))
        unreadable = [str(path) for path in self._outputs if path not in self._locks]
        job.update(watched=str(snapshot.pool), outputs=unreadable)
        if not test.choose_budget:
            job["budget"] = test.settings.budget
        if test.program.trace is None:
            job["last_image"] = str(snapshot.pool)
        with progress.bar("Checking") as bar:
            external.run_job(job, lambda answer: self._take(answer, snapshot, bar))

    def _take(self, answer: external.Answer, snapshot: Snapshot, bar: progress.Bar) -> None:
        tally, program = self._tally, self._test.program
        if answer["type"] == "progress":
            bar.advance(0, count(answer["states_checked"], "state"))
        elif answer["type"] == "recording":
            # The search may be long, and the pool has now been compared with the trace.
            if program.trace is None:
                snapshot.restore()
            settings = replace(
                tally.campaign.settings, budget=answer["budget"], recorder=answer["recorder"]
            )
            tally.campaign = replace(tally.campaign, settings=settings)
            logged = [
                other_files.Use(other_files.How.WROTE, Path(p)) for p in answer["other_files"]
            ]
            outputs = self._outputs + other_files.tolerate(logged, self._test.ignored)
            tally.recording = describe_recording(program, answer, outputs)
            self._doubt = doubt_first_image(program, answer) or doubt_trace(snapshot.copy, answer)
        elif answer["type"] == "accepted" and answer["take_turns"] and tally.recording:
            tally.recording = replace(tally.recording, limits=(*tally.recording.limits, TAKE_TURNS))
        elif answer["type"] == "warning":
            tally.warnings.append(describe_warning(answer, self._source_line(answer["site"])))
        elif answer["type"] == "failure":
            finding = msgspec.convert(answer, Finding)
            self._failures.append(program_failure(program.name, MODE, finding, self._source_line))
        elif answer["type"] == "done":
            counts = msgspec.convert(answer["totals"], Counts)
            tally.add_program(program.name, MODE, counts, self._failures)
            self._searched = True
            self._stopped = answer["stopped"] or self._doubt
            if answer["failing_states"] and not self._failures:
                self._stopped = "the checker failed, and the state could not be built again"

    def _source_line(self, site: str) -> str:
        """A trace from elsewhere may name any file, and a report is passed around: none is read."""
        path = Path(site.rpartition(":")[0])
        if self._test.program.trace is None and path.suffix in _SOURCE_SUFFIXES:
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size <= sources.MAX_FILE_BYTES:
                    return source_line({site.rpartition(":")[0]: path.read_bytes()}, site)
        return ""

    def _result(self, stopped: str | None) -> CrashResult:
        return conclude(
            self._tally,
            [Share(1, 1, int(self._searched))],
            origin=self._origin,
            seconds=time.monotonic() - self._began,
            folder=self._folder.path,
            source=None,
            stopped=stopped,
        )

    def _finish(self, stopped: str | None) -> CrashResult:
        with interrupts.deferred():
            result = self._result(stopped)
            storage.save(self._folder, result, None)
            self.final = result
        return result


def replay_program(
    result: CrashResult,
    failure: Failure,
    program: Program,
    archive: Path,
    image: Path | None,
    on_saved: Callable[[], None],
) -> Failure | None:
    """The failure as the checker sees it now, or None if it accepts the state."""
    findings = []

    def take(answer: external.Answer) -> None:
        if answer["type"] == "saved":
            on_saved()
        elif answer["type"] == "failure":
            findings.append(msgspec.convert(answer, Finding))

    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as work:
        before, trace = Path(work, "before"), Path(work, "trace")
        pool_file.unpack(archive, before, trace)
        job = external.make_job(program, result.campaign.settings, before, trace)
        job.update(state=failure.finding.state, trace_name=str(archive))
        if image:
            job["save_image"] = str(image.absolute())
        directory = Path(program.directory)
        external.run_job(job, take, directory if directory.is_dir() else None)
    if not findings:
        return None
    lines = failure.source_lines
    again = program_failure(failure.workload, MODE, findings[0], lambda site: lines.get(site, ""))
    return replace(again, id=failure.id)


@contextmanager
def _snapshot(pool: Path) -> Iterator[Snapshot]:
    """Its folder is for the run's other files too."""
    work = Path(tempfile.mkdtemp(prefix="ctfs-harness-")).absolute()
    snapshot = None
    try:
        snapshot = Snapshot.take(pool, work / "before")
        yield snapshot
    finally:
        with interrupts.deferred():
            # If this fails, the folder stays: it has all that is left of the pool.
            if snapshot:
                snapshot.restore()
            shutil.rmtree(work, ignore_errors=True)


def _as_file(trace: Path, spare: Path) -> Path:
    """A pipe can be read only once, and a link such as /dev/stdin only by this process."""
    try:
        if trace.is_file() and not trace.is_symlink():
            return trace
        if trace.is_char_device():
            raise InputError(f"{trace}: a trace must be a file or a pipe")
        with trace.open("rb") as source, spare.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except OSError as error:
        raise InputError(f"{trace}: {error.strerror}") from error
    return spare
