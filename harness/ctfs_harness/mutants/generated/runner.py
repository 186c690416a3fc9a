"""Tries generated mutants, each until a run catches it or all that reach its line have passed.

Mutants are built one after another, and `jobs` of them are searched at once, each by a worker of
its own. Nothing is shrunk or kept: `crash --mutant NAME` gives the whole story of one.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice

from ctfs_harness import native, progress
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.runner import CHECKPOINT_SECONDS, MAX_ERRORS
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import BuildError, InputError
from ctfs_harness.mutants.generated.making import Generated
from ctfs_harness.mutants.generated.reach import PlainRun, Reach, most_telling_first, run_plain
from ctfs_harness.mutants.scorecard import Scorecard
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.mutants import MutantRow
from ctfs_harness.schema.text import count
from ctfs_harness.targets.crashable import Engine
from ctfs_harness.targets.ctfs.target import Ctfs

# A survivor takes long, and the other workers should not have to wait for it.
_AHEAD = 8


@dataclass(frozen=True)
class _Trial:
    """With no `engine`, the `row` is final."""

    row: MutantRow
    runs: Sequence[PlainRun] = ()
    engine: Engine | None = None


def run_generated(
    mutants: Sequence[Generated],
    plain: Campaign,
    card: Scorecard,
    *,
    jobs: int,
    explained_runs: int,
    announce: Callable[[MutantRow], None],
) -> None:
    assert isinstance(plain.target, Ctfs)
    ending = threading.Event()
    work = partial(_search, plain.settings, explained_runs, ending.is_set)
    with local_pool(plain.target, jobs) as pool:
        reach = Reach(plain.target.ref_impl, run_plain(plain, pool))
        trials = _trials(mutants, plain.target, reach)
        try:
            with progress.bar("Mutants", len(mutants)) as bar:
                for _, row in pool.map(work, trials, ahead=_AHEAD, tick=lambda: bar.advance(0)):
                    assert isinstance(row, MutantRow)
                    card.enter(row)
                    announce(row)
                    bar.advance()
                    if card.seconds_unsaved >= CHECKPOINT_SECONDS:
                        card.save()
        finally:
            ending.set()


def _trials(mutants: Sequence[Generated], target: Ctfs, reach: Reach) -> Iterator[_Trial]:
    # No operator changes a type, so the plain worker serves even for a mutant in a header.
    engine = target.engine()
    for each in mutants:
        runs = reach.runs_through(each.path, each.lines)
        row = MutantRow(**asdict(each.mutant), verdict="pass", runs_in_reach=len(runs))
        if not runs:
            yield _Trial(replace(row, message="no crashed call or recovery reaches it"))
            continue
        try:
            library = native.library("ctfs-recorded", each.planted_in(target.ref_impl))
        except BuildError as error:
            yield _Trial(replace(row, verdict="incomplete", message=str(error)))
        else:
            yield _Trial(row, runs, replace(engine, library=library))


def _search(
    settings: Settings,
    explained_runs: int,
    should_stop: Callable[[], bool],
    _plain: Worker,
    trial: _Trial,
) -> MutantRow:
    """A fault or a hang in a call or a recovery is a finding like any other. An error is none."""
    if trial.engine is None:
        return trial.row
    began = time.monotonic()
    row = trial.row
    most_runs = explained_runs if row.reason else None
    doubts: list[str] = []
    with closing(Worker(trial.engine, should_stop)) as worker:
        for each in islice(most_telling_first(trial.runs), most_runs):
            run = each.run
            row = replace(row, runs=row.runs + 1)
            try:
                outcome = worker.run(make_job(settings, run.workload, run.mode, max_failures=1))
            except (JobError, InputError) as error:
                doubts.append(f"{run.name}: {error}")
            else:
                if found := next((f for f in outcome.findings if f.confirmed), None):
                    row = replace(row, verdict="fail", caught_by=run.name, message=found.found)
                    break
                doubts += [f"{run.name} failed only once"] if outcome.findings else []
            if len(doubts) >= MAX_ERRORS:
                break
        seconds = round(time.monotonic() - began, 3)
        row = replace(row, states_checked=worker.states_checked, seconds=seconds)

    if row.verdict == "fail":
        return row
    if doubts:
        return replace(row, verdict="incomplete", message=doubts[0])
    faced = "" if row.runs == len(trial.runs) else f"{row.runs:,} of "
    return replace(row, message=f"it passed {faced}the {count(len(trial.runs), 'run')} in reach")
