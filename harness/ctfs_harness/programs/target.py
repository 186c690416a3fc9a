"""Records a user's program, or reads its trace, and hands the worker the user's checker.

The pool is copied first, and is put back after each schedule and again however the run ends.
"""

import filecmp
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctfs_harness import native, progress, recorders, sources
from ctfs_harness.crash.protocol import RecordingFacts, WarningFacts
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.programs import archive, copies, pool_file, recorded_checker, remarks
from ctfs_harness.programs.pool_file import Snapshot
from ctfs_harness.programs.schedules import Attempt, Tried, try_schedules
from ctfs_harness.recorders import other_files
from ctfs_harness.recorders.program import AS_ON_PM, OUTPUT
from ctfs_harness.results import PROGRAM, ResultsFolder
from ctfs_harness.schema.crash import CampaignInfo, Program, Settings
from ctfs_harness.targets.crashable import Crashable, Engine, Preparation, line_of

MODE = "program"
TIMEOUT = 10.0
MAX_FAILURES = 16

_FILLS_POOL = "fills-pool"  # the worker makes it among the copies
_SOURCE_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".rs", ".go", ".zig", ".S")


@dataclass(frozen=True)
class _Recorded:
    """One run. Those whose traces are equal share one file."""

    trace: Path
    facts: RecordingFacts
    warnings: tuple[WarningFacts, ...]
    uses: tuple[other_files.Use, ...] = ()


@dataclass
class UserProgram(Crashable):
    program: Program
    fit_budget: bool = False
    jobs: int = 1
    fail_fast: bool = False
    tool: Path | None = None
    ignored: tuple[Path, ...] = ()
    """The files and folders that the program may change beside its pool."""
    records_checker: bool = True
    results: Path | None = None
    """The results folder, which may lie in the image's."""
    _searched: tuple[Path, Mapping[int, Path]] = field(init=False)
    """Its first image and its traces, by schedule, while it is prepared."""

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return replace(campaign, program=self.program)

    def digest(self) -> str:
        return sources.tree_digest(sources.read_tree(sources.source_root() / "crashgen"))

    def engine(self) -> Engine:
        directory = Path(self.program.directory)
        return Engine(
            native.program("crashgen-worker"),
            # As for the program. It also spares the checker an msync for each flush.
            environment={**AS_ON_PM, **os.environ},
            directory=directory if directory.is_dir() else None,
            repeatable=False,
        )

    @contextmanager
    def prepared(self, settings: Settings) -> Iterator[Preparation]:
        program, engine = self.program, self.engine()
        valgrind = self.tool if settings.recorder == "valgrind" else None
        # The builds and the recorder's self-test are no part of the run's time.
        if program.argv and shutil.which(program.argv[0]):
            recorders.prepare(settings.recorder, self.tool)
        image, only_reads = Path(program.image), program.trace is not None
        with (
            recorded_checker.job_keys(self.records_checker, valgrind) as serving,
            pool_file.snapshot(image, self.ignored, self.results, only_reads) as snapshot,
        ):
            began = time.monotonic()
            tried = self._record_all(engine, settings, snapshot)
            runs = _distinct(tried.recorded)
            traces = {number: run.trace for number, run in runs.items()}
            self._searched = snapshot.copy, traces
            with self._job(snapshot.copy, traces) as job:
                seconds = time.monotonic() - began
                try:
                    yield self._preparation(settings, job | serving, tried, snapshot.copy, seconds)
                finally:
                    snapshot.is_filled = Path(str(job["scratch"]), _FILLS_POOL).exists()

    @contextmanager
    def unpacked(self, packed: Path, schedule: int) -> Iterator[dict[str, object]]:
        """The keys of a job on what `keep` saved."""
        with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as work:
            before, trace = Path(work, "before"), Path(work, "trace")
            archive.unpack(packed, before, trace, schedule)
            with (
                self._job(before, {schedule: trace}) as job,
                recorded_checker.job_keys(self.records_checker, self.tool) as serving,
            ):
                yield job | serving | {"trace_name": str(packed)}

    def source_line(self, site: str) -> str:
        """A trace from elsewhere may name any file, and a report is passed around: none is read."""
        return own_source_line(site) if self.program.trace is None else ""

    def keep(self, folder: ResultsFolder) -> None:
        archive.pack(folder.claim(PROGRAM), *self._searched)

    def _preparation(
        self,
        settings: Settings,
        job: dict[str, object],
        tried: Tried[_Recorded],
        first_image: Path,
        seconds: float,
    ) -> Preparation:
        program, runs = self.program, list(_distinct(tried.recorded).values())
        facts = [run.facts for run in runs]
        uses = [use for run in tried.recorded.values() for use in run.uses]
        outputs, locks = other_files.tolerate(uses, self.ignored), other_files.never_filled(uses)
        logged = [other_files.Use(other_files.How.WROTE, Path(p)) for p in facts[0].other_files]
        changed = outputs + other_files.tolerate(logged, self.ignored)
        # Each as the first schedule that has it showed it.
        warnings: dict[tuple[str, ...], WarningFacts] = {}
        for warning in (warning for run in runs for warning in run.warnings):
            key = warning.kind, warning.site, warning.function, warning.phase
            warnings.setdefault(key, warning)
        return Preparation(
            replace(settings, budget=min(f.budget for f in facts), recorder=facts[0].recorder),
            job
            | {"outputs": [str(path) for path in outputs if path not in locks]}
            | {"fit_budget": self.fit_budget, "all_repeats": settings.all_repeats}
            | {"from": settings.from_marker, "to": settings.to_marker},
            remarks.describe_schedules(
                remarks.describe_recording(program, facts[0], changed), tried, facts
            ),
            tuple(
                remarks.describe_warning(warning, self.source_line(warning.site))
                for warning in warnings.values()
            ),
            tried.doubt
            or remarks.doubt_first_image(program, max(facts, key=lambda f: f.changes_a_byte))
            or remarks.doubt_trace(first_image, facts[0]),
            seconds,
        )

    def _record_all(
        self, engine: Engine, settings: Settings, snapshot: Snapshot
    ) -> Tried[_Recorded]:
        program, work = self.program, snapshot.copy.parent
        if program.trace is not None:
            trace = _as_file(Path(program.trace), work / "trace")
            return Tried({0: self._inspect(engine, settings, trace, snapshot)})
        known: list[_Recorded] = []

        def record(attempt: Attempt) -> _Recorded:
            try:
                with snapshot.recording(attempt.out):
                    trace, uses = self._record(settings.recorder, snapshot, attempt)
                same = (run for run in known if filecmp.cmp(run.trace, trace, shallow=False))
                if run := next(same, None):
                    trace.unlink()
                else:
                    known.append(run := self._inspect(engine, settings, trace, snapshot))
                return replace(run, uses=uses)
            except CannotRunError as error:
                if known or os.path.lexists(snapshot.copy) or os.path.lexists(snapshot.pool):
                    raise
                missing = f"{program.image}: No such file, and the program did not make it"
                raise InputError(f"{missing}\n{error}") from error
            finally:
                snapshot.restore()

        with progress.status(f"Recording {program.name}"):
            return try_schedules(record, settings.schedules, settings.seed, work)

    def _record(
        self, recorder: str, snapshot: Snapshot, attempt: Attempt
    ) -> tuple[Path, tuple[other_files.Use, ...]]:
        """The trace, and what the program did to other files."""
        began_ns = time.time_ns()
        trace = recorders.record(
            recorder,
            self.program.argv,
            snapshot.pool,
            before=snapshot.copy,
            out=attempt.out,
            tool=self.tool,
            timeout=attempt.timeout,
            schedule=attempt.schedule,
            watch=attempt.watch,
        )
        # That file is ours: it takes what the program prints.
        own = (attempt.out / OUTPUT).resolve()
        uses = [use for use in other_files.read_uses(trace, began_ns) if use.path != own]
        other_files.tolerate(uses, self.ignored)
        return trace, tuple(uses)

    def _inspect(
        self, engine: Engine, settings: Settings, trace: Path, snapshot: Snapshot
    ) -> _Recorded:
        """Compares the trace with the pool as the program left it."""
        with self._job(snapshot.copy, {0: trace}) as keys, closing(Worker(engine)) as worker:
            job = make_job(settings, None, MODE, job="inspect", fit_budget=self.fit_budget, **keys)
            if self.program.trace is None:
                job["last_image"] = str(snapshot.pool)
            seen = worker.run(job)
        assert seen.recording
        return _Recorded(trace, seen.recording, seen.warnings)

    @contextmanager
    def _job(self, image: Path, traces: Mapping[int, Path]) -> Iterator[dict[str, object]]:
        program = self.program
        first, *later = traces
        with copies.place(image, traces[first], program, self.jobs) as (scratch, name):
            yield {
                "check": program.check,
                "dump": program.dump,
                "image": str(image.absolute()),
                "name": name,
                "trace": str(traces[first].absolute()),
                "schedule": first,
                "later_traces": [f"{number}={traces[number].absolute()}" for number in later],
                "trace_name": program.trace or f"the trace of {program.argv[0]}",
                "pool": program.pool,
                "recorded": program.trace is None,
                "source_root": program.directory,
                "scratch": str(scratch),
                "jobs": self.jobs,
                "fail_fast": self.fail_fast,
                "max_failures": MAX_FAILURES,
            }


def own_source_line(site: str) -> str:
    """The text at `FILE:LINE` of a program that ran on this machine, or nothing."""
    name = site.rpartition(":")[0]
    path = Path(name)
    with suppress(OSError, ValueError):
        if (
            path.suffix in _SOURCE_SUFFIXES
            and path.is_file()
            and path.stat().st_size <= sources.MAX_FILE_BYTES
        ):
            return line_of({name: path.read_bytes()}, site)
    return ""


def _distinct(runs: Mapping[int, _Recorded]) -> dict[int, _Recorded]:
    """Each trace under the first schedule that gave it."""
    firsts = {run.trace: number for number, run in reversed(list(runs.items()))}
    return {number: runs[number] for number in sorted(firsts.values())}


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
