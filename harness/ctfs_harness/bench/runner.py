"""Takes the samples, interleaved, and keeps what it has whatever goes wrong."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ctfs_harness import progress
from ctfs_harness.bench import load, places, rounds
from ctfs_harness.bench.model import (
    Cell,
    Job,
    Reach,
    Sample,
    Settings,
    TargetFailedError,
    TargetUnavailableError,
    Tools,
    Trial,
)
from ctfs_harness.bench.proof import Prover
from ctfs_harness.bench.relink import Relinks
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.base import FileSystem, Lab, LabLostError
from ctfs_harness.schema.bench import Skipped, Until
from ctfs_harness.schema.estimate import Rounds
from ctfs_harness.targets.model import Target


@dataclass(frozen=True)
class Task:
    """A workload, ready to run on its targets."""

    job: Job
    tools: Tools
    targets: Sequence[Target]  # each names its back end


@dataclass(frozen=True)
class Session:
    """A lab that is ready, and what is to be run in it."""

    lab: Lab
    medium: FileSystem  # holds the files of the targets that have no file system of their own
    tasks: Sequence[Task]
    settings: Settings
    skipped: Sequence[Skipped] = ()

    def cells(self, number: int | None = None) -> Iterator[tuple[Cell, Task, Target]]:
        """Every cell once: in the order of that round, or else as the targets were named."""
        for task in self.tasks:
            for target in task.targets if number is None else rounds.order(task.targets, number):
                yield Cell(task.job.suite.name, task.job.name, target.name), task, target


@dataclass
class Outcome:
    # In the order of the rounds, so the nth samples of two cells were taken side by side.
    samples: dict[Cell, list[Sample]] = field(default_factory=dict)
    served: dict[Cell, float | None] = field(default_factory=dict)  # see Prover.served
    ports: dict[str, str] = field(default_factory=dict)  # what showed that a target is one
    failed: dict[Cell, str] = field(default_factory=dict)
    skipped: dict[Cell, Skipped] = field(default_factory=dict)
    stopped: str | None = None  # why the run ended early
    rounds: int = 0  # that were finished
    until: Until = "stopped"
    other_work: float | None = None  # its share of this machine's processors meanwhile

    def fail(self, cell: Cell, message: str) -> None:
        # The times of a target that has failed this workload are not to be trusted.
        self.samples.pop(cell, None)
        self.failed.setdefault(cell, message)

    def skip(self, cell: Cell, skipped: Skipped) -> None:
        # Its earlier rounds would be a biased few, such as those slow enough for fio's clock.
        self.samples.pop(cell, None)
        self.skipped[cell] = skipped


def compared(session: Session, outcome: Outcome) -> Iterator[tuple[Cell, Target, Rounds]]:
    """Each cell that has a ratio, with its samples and its baseline's."""

    def costs(cell: Cell) -> list[float]:
        return [sample.ns_per_op for sample in outcome.samples.get(cell, [])]

    for cell, task, target in session.cells():
        if task.job.workload.timed and target.name != target.baseline:
            ours, theirs = costs(cell), costs(replace(cell, target=target.baseline))
            if ours and theirs:
                yield cell, target, (ours, theirs)


def run(
    session: Session, failed: Mapping[Cell, str] | None = None, deadline: float | None = None
) -> Outcome:
    """With a `deadline`, by time.monotonic, it adds the rounds that are needed and end before it.

    `failed` has the cells that an earlier session found wrong, which get no second chance.
    """
    outcome = Outcome(failed=dict(failed or {}))
    doing = "Counting instructions" if session.settings.counts_instructions else "Measuring"
    total = session.settings.repeat * len(list(session.cells()))
    before = load.read()
    try:
        with progress.bar(f"{doing} in {session.lab.name}", total, "samples") as bar:
            outcome.until = _take_rounds(session, outcome, deadline, bar)
    except KeyboardInterrupt:
        outcome.stopped = "interrupted"
    except CannotRunError as error:
        outcome.stopped = str(error)
    if not session.settings.counts_instructions:  # Other work changes no count.
        outcome.other_work = load.other_work(before, load.read())
    return outcome


def _take_rounds(
    session: Session, outcome: Outcome, deadline: float | None, bar: progress.Bar
) -> Until:
    least, taken = session.settings.repeat, 0
    prover = Prover(session.lab, session.medium, session.settings)
    relinks = Relinks(session.lab, session.medium, session.settings, outcome.ports)
    while True:
        number, began = outcome.rounds, time.monotonic()
        # An added round is for the ratios, so it leaves out the workloads that have none.
        cells = [
            each for each in session.cells(number) if number < least or each[1].job.workload.timed
        ]
        if number >= least:
            bar.move_to(taken, taken + len(cells))
        for cell, task, target in cells:
            if cell not in outcome.failed and cell not in outcome.skipped:
                bar.advance(0, f"{cell.workload} on {cell.target}")
                _take(session, prover, relinks, number, cell, task, target, outcome)
            bar.advance()
        taken += len(cells)
        outcome.rounds += 1

        if deadline is None:
            if outcome.rounds == least:
                return "asked"
            continue
        now = time.monotonic()
        ratios = [each for _, _, each in compared(session, outcome)]
        if until := rounds.enough(ratios, outcome.rounds, least, now + (now - began) <= deadline):
            return until


def _take(
    session: Session,
    prover: Prover,
    relinks: Relinks,
    number: int,
    cell: Cell,
    task: Task,
    target: Target,
    outcome: Outcome,
) -> None:
    try:
        target = relinks.tried(task.job, task.tools, target)
        prover.check_mode(task.job, task.tools, target)
        sample = _sample(session, number, task, target)
        if cell not in outcome.served:
            outcome.served[cell] = prover.served(task.job, task.tools, target, sample)
    except TargetFailedError as error:
        outcome.fail(cell, str(error))
    except LabLostError as error:
        outcome.fail(cell, str(error))
        if not session.lab.restart():
            raise
        # Each of its cells could cost another boot, or a time-out first.
        for other, _, _ in session.cells():
            if other.target == cell.target and other not in outcome.skipped:
                outcome.fail(other, f"the lab was lost while it ran {cell.workload}")
    except (TargetUnavailableError, CannotRunError) as error:
        outcome.skip(cell, task.job.skipped(target.name, str(error)))
    else:
        outcome.samples.setdefault(cell, []).append(sample)


def _sample(session: Session, number: int, task: Task, target: Target) -> Sample:
    lab, settings, workload = session.lab, session.settings, task.job.workload
    seed = (settings.seed + number) % 2**64
    with places.prepared(lab, session.medium, task.tools, target, workload, settings) as place:
        taken = workload.measure(
            Trial(lab, task.tools, task.job.name, target, place, seed, settings)
        )
    if workload.reach == Reach.PROGRAM:
        return replace(taken, dax=place.dax)  # The place has proved it.
    if place.dax and not taken.dax:
        raise TargetUnavailableError("the kernel reports no DAX for its file")
    return taken
