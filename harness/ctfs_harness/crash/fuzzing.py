"""Runs the fuzzer's workloads on a pool, until its time is up."""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness.crash.campaign import Campaign, FuzzPlan, Run
from ctfs_harness.crash.pool import Pool
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.repeats import RepeatLedger, skipping
from ctfs_harness.crash.tasks import SearchTask, attempts, search_task
from ctfs_harness.crash.worker import JobError, Worker
from ctfs_harness.errors import InputError
from ctfs_harness.fuzz.fuzzer import Candidate, Fuzzer
from ctfs_harness.fuzz.terrain import GuestTerrain, Terrain
from ctfs_harness.schema.fuzz import FuzzShare, Unchecked
from ctfs_harness.targets.crashable import Preparation
from ctfs_harness.workloads.abilities import Abilities
from ctfs_harness.workloads.corpus import file_name

_AHEAD = 16

_Answer = Outcome | JobError | InputError


@dataclass(frozen=True)
class Trial:
    """One workload, in each mode. If it cannot be made a job, it has a `refusal` and no task."""

    candidate: Candidate
    tasks: tuple[SearchTask, ...]
    refusal: InputError | None = None


def _try_on_worker(worker: Worker, trial: Trial) -> list[_Answer]:
    return [trial.refusal] if trial.refusal else list(attempts(worker, trial.tasks))


class _TimeIsUpError(Exception):
    pass


class Fuzzing:
    """One shard's. As an iterator it gives trials, and runs dry while too many are out."""

    def __init__(
        self,
        campaign: Campaign,
        plan: FuzzPlan,
        earlier: FuzzShare | None,
        ledger: RepeatLedger | None,
    ) -> None:
        earlier = earlier or FuzzShare()
        self._campaign, self._plan = campaign, plan
        self._in_guest = campaign.info.target is not None
        terrain = (
            GuestTerrain(abilities=Abilities(campaign.settings.modes[0]))
            if self._in_guest
            else Terrain()
        )
        self._lag, self._ledger = terrain.lag, ledger
        self._fuzzer = Fuzzer(
            campaign.settings.seed,
            plan.corpus,
            campaign.shard,
            campaign.shards,
            earlier.finds,
            terrain,
        )
        self._share = replace(earlier, finished=False, corpus=len(self._fuzzer.corpus))
        self._prepared = Preparation(campaign.settings)
        self._made = earlier.tried
        self._began: float | None = None
        self.count = plan.count and len(range(campaign.shard - 1, plan.count, campaign.shards))
        """The most workloads that this shard tries."""

    @property
    def share(self) -> FuzzShare:
        return replace(self._share, seconds=round(self.seconds, 3), finds=tuple(self._fuzzer.finds))

    @property
    def features(self) -> int:
        return self._fuzzer.ledger.features

    @property
    def seconds(self) -> float:
        """With those before it was resumed."""
        return self._share.seconds + (0 if self._began is None else time.monotonic() - self._began)

    def trials(
        self, pool: Pool, prepared: Preparation, tick: Callable[[], None]
    ) -> Generator[tuple[Trial, list[_Answer]], None, None]:
        """Give each to `take`. Those still running when the time is up are dropped."""

        def watch() -> None:
            tick()
            # However short the time, one workload is checked, unless all are being refused.
            limit, begun = self._plan.seconds, self._share.runs or self._share.tried >= self._lag
            if limit is not None and self.seconds >= limit and begun:
                raise _TimeIsUpError

        self._prepared, self._began = prepared, time.monotonic()
        try:
            with suppress(_TimeIsUpError):
                watch()
                for trial, answers in pool.map(_try_on_worker, self, ahead=_AHEAD, tick=watch):
                    yield trial, [answers] if isinstance(answers, JobError) else answers
                    watch()
            self._share = replace(self._share, finished=True)
        finally:
            self._share, self._began = replace(self._share, seconds=self.seconds), None

    def __iter__(self) -> "Fuzzing":
        return self

    def __next__(self) -> Trial:
        position = self._made
        if position >= self._share.tried + self._lag or (
            self.count is not None and position >= self.count
        ):
            raise StopIteration
        self._made += 1
        candidate = self._fuzzer.make(position)
        runs = self._campaign.fuzzed_runs(candidate.number, position, candidate.workload)
        try:
            tasks = tuple(search_task(run, self._prepared, **self._keys(run)) for run in runs)
        except InputError as error:
            return Trial(candidate, (), error)
        return Trial(candidate, tasks)

    def _keys(self, run: Run) -> dict[str, object]:
        """A run skips only what was searched a lag before it, since that is sure to be known."""
        keys: dict[str, object] = {"patterns": True, "patterns_by_stack": self._in_guest}
        if self._ledger:
            campaign = self._campaign
            oldest_out = max(run.position - self._lag + 1, 0) * campaign.shards
            keys |= skipping(run.mode, self._ledger.settled(campaign.first_fuzzed_run(oldest_out)))
        return keys

    def take(self, trial: Trial, answers: list[_Answer]) -> list[tuple[Run, Outcome]]:
        """Returns the runs that were searched. A refusal in one mode does not undo the other."""
        candidate, share = trial.candidate, self._share
        searched = [
            (task.run, answer)
            for task, answer in zip(trial.tasks, answers, strict=False)
            if isinstance(answer, Outcome)
        ]
        errors = [answer for answer in answers if not isinstance(answer, Outcome)]
        # It is only the fuzzer's own guesses that may be too large, or not fit their image.
        grave = [e for e in errors if isinstance(e, JobError) or (candidate.file and trial.tasks)]
        if grave:
            name = candidate.file or candidate.workload.name
            unchecked = Unchecked(name, str(grave[0]), candidate.text)
            share = replace(share, unchecked=(*share.unchecked, unchecked))
        elif errors:
            share = replace(share, discarded=share.discarded + 1)
        elif any(outcome.findings for _, outcome in searched):
            if self._in_guest:  # A peer may have a bug in its commonest calls, and others behind.
                self._learn(candidate, [outcome for _, outcome in searched])
        else:
            self._learn(candidate, [outcome for _, outcome in searched])
            if candidate.file and Path(candidate.file).name == file_name(candidate.text):
                share = replace(share, passed=(*share.passed, Path(candidate.file).name))
        self._share = replace(
            share,
            tried=share.tried + 1,
            runs=share.runs + len(searched),
            corpus_tried=share.corpus_tried + bool(candidate.file),
        )
        return searched

    def _learn(self, candidate: Candidate, outcomes: list[Outcome]) -> None:
        rows = [row for outcome in outcomes for row in outcome.coverage]
        stored = any(outcome.patterns for outcome in outcomes)
        self._fuzzer.learn(
            candidate,
            {feature for outcome in outcomes for feature in features_of(outcome)},
            {f"{row.phase} {row.depth}" for row in rows if stored},
            sum(row.states_checked for row in rows) // len(outcomes),
        )


def features_of(outcome: Outcome) -> tuple[int, ...]:
    """The numbers of its marks, and its patterns, which are hashes and so seldom as small."""
    bits = reversed(f"{outcome.reached:b}")
    return (*(mark for mark, bit in enumerate(bits) if bit == "1"), *outcome.patterns)
