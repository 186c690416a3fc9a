"""Decides which run searches each call, where a call that repeats another is skipped.

A worker gives each call a signature (crashgen/engine/search/repeats.h). The rule is what one worker
would do alone: a run skips a signature if an earlier run of its shard has searched it. If that
run failed there, so does this one: a bug in a common call is searched once, and still lets no run
with that call pass.

Runs go side by side, though, so what the earlier ones will have searched is a guess. Each run is
first recorded only, which tells its signatures, and is told to skip those that an earlier run has
too. Its outcome is taken once all before it are, if it has then kept the rule. If not, because an
earlier run stopped early or went another way, it is run again. So no result depends on the
number of workers or on their timing, and nothing is skipped on a promise.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ctfs_harness.crash.campaign import Run
from ctfs_harness.crash.failures import failure_id
from ctfs_harness.crash.pool import Pool
from ctfs_harness.crash.protocol import Outcome, Signatures
from ctfs_harness.crash.tasks import SearchTask, search_on_worker
from ctfs_harness.crash.worker import JobError, Worker
from ctfs_harness.errors import InputError
from ctfs_harness.schema.crash import Repeats

# Runs are recorded a block at a time. The first is small, so that a failure shows early.
_FIRST_BLOCK, _LARGEST_BLOCK = 64, 512
# Runs that each worker may be ahead of the oldest. One that stops early can spoil as many.
_AHEAD = 12

# Where a call may leave its work to a later sync, a signature holds so many calls before it.
_CONTEXT = {"fsync": 8, "atomic": 8}


def skipping(mode: str, known: Iterable[str] = ()) -> dict[str, object]:
    """The keys of a job that skips its own repeats, and the signatures in `known`."""
    return {"skip_repeats": True, "context": _CONTEXT.get(mode, 0), "known": sorted(known)}


class RepeatLedger:
    """What one shard has searched. Give it each outcome, in the order of the runs."""

    def __init__(self, earlier: Repeats | None = None) -> None:
        self._counts = earlier or Repeats()
        self._searched, self._failed = dict(self._counts.searched), dict(self._counts.failed)

    @property
    def share(self) -> Repeats:
        return replace(self._counts, searched=dict(self._searched), failed=dict(self._failed))

    def settled(self, before: int | None = None) -> set[str]:
        """What may be skipped, going by all the runs so far, or those with a lower number."""
        return {each for each, run in self._searched.items() if before is None or run < before}

    def is_settled(self, signature: str) -> bool:
        return signature in self._searched

    def add(self, run: Run, outcome: Outcome) -> set[str]:
        """Returns the ids of the failures in what it skipped."""
        found, findings = outcome.signatures, outcome.findings
        inherited = {each for skipped in found.skipped for each in self._failed.get(skipped, ())}
        for signature in found.searched:
            self._searched.setdefault(signature, run.number)
        for signature, call in found.failed.items():
            # One finding stands for all the points in a row that fail alike.
            own = [finding for finding in findings if finding.call == call] or findings
            self._failed.setdefault(signature, tuple(failure_id(each.cause) for each in own))
        self._counts = replace(
            self._counts,
            calls=self._counts.calls + found.calls,
            repeated_calls=self._counts.repeated_calls + found.repeated_calls,
            inherited=self._counts.inherited + bool(inherited and not findings),
        )
        return inherited


@dataclass(eq=False)
class _Entry:
    """A run whose outcome has not been taken."""

    task: SearchTask
    surveyed: frozenset[str]
    outcome: Outcome | JobError | None = None

    @property
    def found(self) -> Signatures:
        return self.outcome.signatures if isinstance(self.outcome, Outcome) else Signatures()

    def keeps_the_rule(self, is_settled: Callable[[str], bool]) -> bool:
        """Whether it skipped all that is settled, and nothing else."""
        if self.outcome is None or not all(map(is_settled, self.found.skipped)):
            return False
        return not any(map(is_settled, self.found.searched))

    def answer(self, outcome: Outcome | JobError) -> None:
        """What the survey did not show is kept from other runs, as it could not be foreseen."""
        if isinstance(outcome, Outcome):
            found = outcome.signatures
            searched = tuple(each for each in found.searched if each in self.surveyed)
            failed = {each: call for each, call in found.failed.items() if each in self.surveyed}
            outcome = replace(outcome, signatures=replace(found, searched=searched, failed=failed))
        self.outcome = outcome


class _Block:
    """As an iterator it gives the first run that has no outcome, or one that will not do.

    It runs dry while there is none, and may give more once an answer has come.
    """

    def __init__(self, entries: Iterable[_Entry], ledger: RepeatLedger) -> None:
        self._waiting = deque(entries)
        self._out: deque[_Entry] = deque()
        self._ledger = ledger

    def __iter__(self) -> "_Block":
        return self

    def __next__(self) -> list[SearchTask]:
        settled = self._ledger.settled()
        out = set(self._out)
        for entry in self._waiting:
            if entry in out:
                settled |= entry.surveyed
            elif entry.keeps_the_rule(settled.__contains__):
                settled.update(entry.found.searched)
            else:
                entry.outcome = None
                self._out.append(entry)
                keys = skipping(entry.task.run.mode, entry.surveyed & settled)
                return [replace(entry.task, job={**entry.task.job, **keys})]
        raise StopIteration

    def take(self, answer: Outcome | JobError) -> Iterator[tuple[Run, Outcome | JobError]]:
        """Of the oldest run that is out. Gives the outcomes that are now due."""
        self._out.popleft().answer(answer)
        while self._waiting and self._waiting[0].keeps_the_rule(self._ledger.is_settled):
            entry = self._waiting.popleft()
            assert entry.outcome is not None
            yield entry.task.run, entry.outcome


def outcomes(
    pool: Pool, tasks: Iterator[SearchTask], ledger: RepeatLedger, tick: Callable[[], None]
) -> Iterator[tuple[Run, Outcome | JobError]]:
    """In the order of the tasks. Add each to `ledger` before asking for the next."""
    size = _FIRST_BLOCK
    while some := list(islice(tasks, size)):
        size = min(2 * size, _LARGEST_BLOCK)
        is_alone = len(some) == 1 and not ledger.settled()
        entries = [_Entry(some[0], frozenset())] if is_alone else _surveyed(pool, some, tick)
        block = _Block(entries, ledger)
        for _, answer in pool.map(search_on_worker, block, ahead=_AHEAD, tick=tick):
            yield from block.take(answer if isinstance(answer, JobError) else answer[0])


def _surveyed(pool: Pool, block: list[SearchTask], tick: Callable[[], None]) -> list[_Entry]:
    return [
        _Entry(task, frozenset(() if isinstance(found, JobError) else found))
        for task, found in pool.map(_survey_on_worker, block, ahead=len(block), tick=tick)
    ]


def _survey_on_worker(worker: Worker, task: SearchTask) -> tuple[str, ...]:
    try:
        job = {**task.job, **skipping(task.run.mode), "job": "survey"}
        return worker.run(job).signatures.surveyed
    except InputError:  # The search will meet it too, and report it.
        return ()
