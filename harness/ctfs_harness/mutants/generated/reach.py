"""Which runs can tell of a change to a line, and in which order to try them.

The workloads run once on ctFS as it is. A run that never had a line inside a crashed call or a
recovery does the same with that line changed, so a mutant faces only the others. Of those, the next
is always the one that adds the most unseen code for its cost. That puts a few cheap and unlike runs
first, and most mutants fall to one of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctfs_harness import progress
from ctfs_harness.crash.campaign import Campaign, Run
from ctfs_harness.crash.pool import Pool
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import CannotRunError
from ctfs_harness.sources import Tree
from ctfs_harness.targets.ctfs.compiled import code_map

# What a run costs before its first state, in states.
_FIXED_COST = 20


@dataclass(frozen=True)
class PlainRun:
    """A run that ctFS passes as it is."""

    run: Run
    marks: int
    cost: int


class Reach:
    def __init__(self, ref_impl: Tree, runs: Sequence[PlainRun]) -> None:
        self._runs = runs
        self._lines = {file.path: file.lines for file in code_map(ref_impl).files}

    def runs_through(self, path: str, numbers: range) -> list[PlainRun]:
        """All of them, if there is no telling."""
        lines = [line for line in self._lines.get(path, ()) if line.number in numbers]
        return [run for run in self._runs if not lines or any(n.ran(run.marks) for n in lines)]


def run_plain(plain: Campaign, pool: Pool) -> list[PlainRun]:
    """A run that fails with no mutant would seem to catch them all, so it ends the campaign."""

    def search(worker: Worker, run: Run) -> Outcome:
        return worker.run(make_job(plain.settings, run.workload, run.mode, max_failures=1))

    total = plain.info.runs_of_shard(1)
    passed = []
    with progress.bar("Without a mutant", total, "runs") as bar:
        runs = map(plain.run_at, range(total))
        for run, outcome in pool.map(search, runs, ahead=8, tick=lambda: bar.advance(0)):
            if isinstance(outcome, JobError):
                raise CannotRunError(f"{run.name} cannot run without a mutant: {outcome}")
            if outcome.findings:
                raise CannotRunError(f"{run.name} fails without a mutant; `crash` shows how")
            states = sum(row.states_checked for row in outcome.coverage)
            passed.append(PlainRun(run, outcome.reached, _FIXED_COST + states))
            bar.advance()
    return passed


def most_telling_first(runs: Sequence[PlainRun]) -> Iterator[PlainRun]:
    """Each of them once. When none has anything new, all code counts as unseen again."""
    left, seen = list(runs), 0
    while left:
        gains = [(run.marks & ~seen).bit_count() / run.cost for run in left]
        if seen and not any(gains):
            seen = 0
            continue
        best = left.pop(gains.index(max(gains)))
        seen |= best.marks
        yield best
