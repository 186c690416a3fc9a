"""Runs a campaign, on ctFS or on a user's program.

It gets the target ready, has the workers search each run and then the fuzzer's, shrinks the
workloads that failed, and keeps the results on disk all the while.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import chain, islice

from ctfs_harness import interrupts, machine, progress
from ctfs_harness.crash import repeats, storage
from ctfs_harness.crash.campaign import Campaign, Run
from ctfs_harness.crash.failures import with_finding, workload_of
from ctfs_harness.crash.fuzzing import Fuzzing
from ctfs_harness.crash.judge import conclude
from ctfs_harness.crash.pool import Pool
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.recordings import Recordings
from ctfs_harness.crash.shrink import Example, ShrinkTask, shrink_on_worker
from ctfs_harness.crash.tally import Tally
from ctfs_harness.crash.tasks import SearchTask, search_on_worker, search_task
from ctfs_harness.crash.worker import JobError
from ctfs_harness.errors import CannotRunError
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.crash import CrashResult, RunError, Share
from ctfs_harness.schema.text import count
from ctfs_harness.targets.crashable import Preparation

CHECKPOINT_SECONDS = 5
MAX_ERRORS = 10

# Runs that each worker may be ahead of the oldest. A fence audit stays close behind, because each
# site that is known to be needed spares all later runs a search.
_AHEAD = 64
_AHEAD_IN_AUDIT = 2

# Runs go to a worker in batches, of a size that leaves every worker many batches.
_LARGEST_BATCH = 16
_FEWEST_BATCHES = 32

# A workload's search ends early only once it has failed, and other runs follow. A program has one.
_CUT_SHORT = {
    "quota": "--fail-fast stopped the search at its first failure",
    "interrupted": "interrupted",
}


def _count_error(errors: int, outcomes: Iterable[object]) -> int:
    """Adds one if one of a workload's outcomes is an error, and gives up at too many."""
    for error in (each for each in outcomes if isinstance(each, JobError)):
        if errors + 1 >= MAX_ERRORS:
            cause = f"gave up after {MAX_ERRORS} runs that could not be checked"
            raise CannotRunError(f"{cause}. The last: {error}")
        return errors + 1
    return errors


class Runner:
    """result.json is the checkpoint: it is rewritten as the campaign goes, marked as unfinished."""

    def __init__(
        self, campaign: Campaign, folder: ResultsFolder, earlier: CrashResult | None = None
    ) -> None:
        self.final: CrashResult | None = None
        """What `run` left in the folder, also if it raised."""
        self._campaign = campaign
        self._target = campaign.target
        self._folder = folder
        self._origin = machine.origin(campaign.settings.seed)
        self._tally = Tally(campaign.info, campaign.target.code())
        self._share = Share(campaign.shard, campaign.info.runs_of_shard(campaign.shard))
        self._seconds = 0.0
        self._saved = self._began = time.monotonic()
        self._resumed = earlier is not None
        self._prepared = Preparation(campaign.settings)
        self._gap: str | None = None
        self._kept = False
        self._recordings = Recordings()
        if earlier:
            self._recordings.read([folder.path], earlier.replayable)
            self._tally.add_result(earlier)
            self._share = replace(earlier.shares[0], failed_fast=False)
            self._seconds = earlier.seconds
        self._ledger = repeats.RepeatLedger(self._share.repeats) if campaign.skips_repeats else None
        self._fuzzing = campaign.fuzz and Fuzzing(
            campaign, campaign.fuzz, self._share.fuzz, self._ledger
        )

    def run(
        self, open_pool: Callable[[], AbstractContextManager[Pool]], *, fail_fast: bool = False
    ) -> CrashResult:
        """However it ends, the folder gets its results. Only then is an error or Ctrl-C raised."""
        # An earlier run's verdict must not outlive the start of this one. If its progress cannot
        # be kept aside, nothing is written over it.
        if not self._resumed:
            self._folder.clear()
        try:
            with interrupts.deferred():
                self._checkpoint()
            with self._target.prepared(self._campaign.settings) as prepared:
                self._adopt(prepared)
                with open_pool() as pool:
                    self._began = time.monotonic()
                    self._search(pool, fail_fast)
                    if self._fuzzing and not self._share.failed_fast:
                        self._fuzz(self._fuzzing, pool, fail_fast)
                if any(not failure.shrunk for failure in self._tally.failures.values()):
                    with open_pool() as pool:
                        self._shrink(pool)
        except BaseException as error:
            cause = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
            self._finish(cause or type(error).__name__)
            raise
        return self._finish(self._gap)

    def _adopt(self, prepared: Preparation) -> None:
        tally = self._tally
        tally.campaign = replace(tally.campaign, settings=prepared.settings)
        tally.recording, tally.warnings = prepared.recording, list(prepared.warnings)
        self._prepared, self._gap = prepared, prepared.doubt
        self._seconds += prepared.seconds

    def _result(self, stopped: str | None) -> CrashResult:
        fuzz = self._fuzzing.share if self._fuzzing else None
        return conclude(
            self._tally,
            [replace(self._share, fuzz=fuzz, repeats=self._ledger.share if self._ledger else None)],
            origin=self._origin,
            seconds=self._seconds + time.monotonic() - self._began,
            folder=self._folder.path,
            source=self._target.source,
            stopped=stopped,
        )

    def _tasks(self) -> Iterator[SearchTask]:
        settings, share = self._prepared.settings, self._share
        retries = [error.position for error in share.errors]
        for position in chain(retries, range(share.reached, share.runs)):
            run = self._campaign.run_at(position)
            task = search_task(run, self._prepared)
            if settings.fence_audit:
                task.job.update(job="fences", skip=self._tally.settled_sites(before=run.number))
            if settings.time:
                # Recording has had some of it.
                left = max(settings.time - self._prepared.seconds, settings.time / 2)
                task.job.update(milliseconds=round(1000 * left))
            yield task

    def _outcomes(
        self, pool: Pool, tick: Callable[[], None]
    ) -> Iterator[tuple[Run, Outcome | JobError]]:
        if self._ledger:
            yield from repeats.outcomes(pool, self._tasks(), self._ledger, tick)
            return
        size = min(max(self._share.runs // _FEWEST_BATCHES, 1), _LARGEST_BATCH)
        ahead = max(_AHEAD // size, 2)
        if self._campaign.settings.fence_audit:
            size, ahead = 1, _AHEAD_IN_AUDIT
        tasks = self._tasks()
        batches = iter(lambda: list(islice(tasks, size)), [])
        for batch, outcomes in pool.map(search_on_worker, batches, ahead=ahead, tick=tick):
            for index, task in enumerate(batch):
                yield task.run, outcomes if isinstance(outcomes, JobError) else outcomes[index]

    def _search(self, pool: Pool, fail_fast: bool) -> None:
        earlier_states = self._tally.states_checked
        label = self._campaign.info.mutant or "Searching"
        many = self._share.runs != 1  # Failures are known only as each run ends.
        with progress.bar(label, self._share.runs if many else None, "runs" if many else "") as bar:

            def tick(steps: int = 0) -> None:
                states = max(self._tally.states_checked, earlier_states + pool.states_checked())
                shown = [count(states, "state")]
                shown += [count(len(self._tally.failures), "failure")] if many else []
                if not many and (outlook := pool.outlook()):
                    shown.insert(0, f"{outlook.searched:,} of {count(outlook.points, 'point')}")
                    bar.expect(outlook.seconds_left)
                bar.advance(steps if many else 0, ", ".join(shown))
                self._checkpoint_if_due()

            tick(self._share.done)
            errors = 0
            for run, outcome in self._outcomes(pool, tick):
                with interrupts.deferred():
                    self._record(run, outcome)
                tick(1)
                errors = _count_error(errors, [outcome])
                if fail_fast and self._tally.failures and run.workload is not None:
                    self._share = replace(self._share, failed_fast=True)
                    return

    def _fuzz(self, fuzzing: Fuzzing, pool: Pool, fail_fast: bool) -> None:
        earlier = fuzzing.share
        with progress.bar("Fuzzing", fuzzing.count, "workloads") as bar:

            def tick(steps: int = 0) -> None:
                states, failures = self._tally.states_checked, len(self._tally.failures)
                shown = [count(states, "state"), count(fuzzing.features, "feature")]
                bar.advance(steps, ", ".join([*shown, count(failures, "failure")]))
                self._checkpoint_if_due()

            tick(earlier.tried)
            errors = 0
            with closing(fuzzing.trials(pool, self._prepared, tick)) as trials:
                for trial, answers in trials:
                    with interrupts.deferred():
                        for run, outcome in fuzzing.take(trial, answers):
                            self._add_run(run, outcome)
                    tick(1)
                    errors = _count_error(errors, answers)
                    if fail_fast and self._tally.failures:
                        self._share = replace(self._share, failed_fast=True)
                        return

    def _add_run(self, run: Run, outcome: Outcome) -> None:
        inherited = self._ledger.add(run, outcome) if self._ledger else ()
        self._tally.add_run(run, outcome, self._target.source_line, inherited)

    def _record(self, run: Run, outcome: Outcome | JobError) -> None:
        errors = [error for error in self._share.errors if error.position != run.position]
        if isinstance(outcome, JobError):
            errors.append(RunError(run.position, run.name, str(outcome)))
        else:
            self._add_run(run, outcome)
            if run.workload is None:
                if outcome.uncrashed and self._campaign.settings.require_depth:
                    self._gap = f"--depth {self._campaign.settings.depth}: {outcome.uncrashed}"
                self._gap = _CUT_SHORT.get(outcome.stopped, self._gap)
        reached = max(self._share.reached, run.position + 1)
        self._share = replace(self._share, reached=reached, errors=tuple(errors))
        self._keep_for_replay()

    def _keep_for_replay(self) -> None:
        """Once, before any result that has a failure is written."""
        sites = self._tally.sites.values()
        if not self._kept and (self._tally.failures or any(site.witness for site in sites)):
            self._kept = True
            self._target.keep(self._folder)

    def _shrink(self, pool: Pool) -> None:
        failures = self._tally.failures
        tasks = [
            ShrinkTask(
                f.id,
                self._campaign.settings,
                f.mode,
                Example(workload_of(f), f.finding),
                in_guest=self._campaign.info.target is not None,
                skips_repeats=self._campaign.skips_repeats,
            )
            for f in failures.values()
            if not f.shrunk
        ]
        with progress.bar("Shrinking", len(tasks), "failures") as bar:
            for task, example in pool.map(shrink_on_worker, tasks, ahead=4, tick=lambda: None):
                if not isinstance(example, JobError):
                    failure = replace(failures[task.failure_id], shrunk=True)
                    failures[failure.id] = with_finding(
                        failure, example.workload, example.finding, self._target.source_line
                    )
                bar.advance()
                self._checkpoint_if_due()

    def _checkpoint_if_due(self) -> None:
        if time.monotonic() - self._saved >= CHECKPOINT_SECONDS:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self._write("it is still running, or was killed", ResultsFolder.write_result)
        self._saved = time.monotonic()

    def _finish(self, stopped: str | None) -> CrashResult:
        with interrupts.deferred():
            self.final = self._write(stopped, storage.save)
        return self.final

    def _write(
        self, stopped: str | None, save: Callable[[ResultsFolder, CrashResult], object]
    ) -> CrashResult:
        self._keep_for_replay()
        tally, stow = self._tally, self._recordings.stow
        tally.failures.update({key: stow(failure) for key, failure in tally.failures.items()})
        for key, site in tally.sites.items():
            tally.sites[key] = replace(site, witness=site.witness and stow(site.witness))
        result = self._result(stopped)
        self._recordings.write(self._folder, result)
        save(self._folder, result)
        self._recordings.trim(self._folder, result)
        return result
