"""Takes the samples, interleaved, and keeps what it has whatever goes wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.bench.model import (
    Cell,
    Sample,
    Settings,
    TargetFailedError,
    TargetUnavailableError,
    Trial,
)
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.bench.targets import KMOD, Target
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.base import FileSystem, Lab, LabLostError


@dataclass(frozen=True)
class Session:
    """A lab that is ready, and what is to be run in it."""

    lab: Lab
    medium: FileSystem  # holds the files of the targets that have no file system of their own
    programs: Mapping[str, Path]  # by suite
    workloads: Sequence[tuple[str, str]]  # suite and name
    targets: Mapping[str, Sequence[Target]]  # by suite; each names its back end
    settings: Settings
    skipped: Mapping[str, str]
    counts_instructions: bool = False  # the lab's clock does, one a nanosecond

    def cells(self, turn: int = 0) -> Iterator[tuple[Cell, Target]]:
        """Every cell once. A workload's targets start with the one whose `turn` it is."""
        for suite, workload in self.workloads:
            targets = self.targets[suite]
            first = turn % len(targets)
            for target in (*targets[first:], *targets[:first]):
                yield Cell(suite, workload, target.name), target


@dataclass
class Outcome:
    # In the order of the rounds, so the nth samples of two cells were taken side by side.
    samples: dict[Cell, list[Sample]] = field(default_factory=dict)
    failed: dict[Cell, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    stopped: str | None = None  # why the run ended early


def schedule(session: Session) -> Iterator[tuple[int, Cell, Target]]:
    """Each round runs every cell once, and starts each workload with the next target.

    So a drift of the machine meets all targets alike, and none always follows the same other.
    """
    for number in range(session.settings.repeat):
        for cell, target in session.cells(number):
            yield number, cell, target


def run(session: Session) -> Outcome:
    outcome = Outcome(skipped=dict(session.skipped))
    total = session.settings.repeat * len(list(session.cells()))
    doing = "Counting instructions" if session.counts_instructions else "Measuring"
    try:
        with progress.bar(f"{doing} in {session.lab.name}", total, "samples") as bar:
            for number, cell, target in schedule(session):
                if cell not in outcome.failed and cell.target not in outcome.skipped:
                    bar.advance(0, f"{cell.workload} on {cell.target}")
                    _take(session, number, cell, target, outcome)
                bar.advance()
    except KeyboardInterrupt:
        outcome.stopped = "interrupted"
    except LabLostError as error:
        # Samples from a second guest could not be compared with these.
        outcome.stopped = str(error)
    return outcome


def _take(session: Session, number: int, cell: Cell, target: Target, outcome: Outcome) -> None:
    on_device = target.backend == KMOD
    filesystem = target.filesystem or session.medium
    seed = (session.settings.seed + number) % 2**64
    try:
        place = session.lab.device() if on_device else session.lab.directory(filesystem)
        trial = Trial(
            cell.workload, target, place, on_device, filesystem.dax, seed, session.settings
        )
        sample = SUITES[cell.suite].measure(session.lab.run, session.programs[cell.suite], trial)
    except (TargetFailedError, LabLostError) as error:
        # The times of a target that has failed this workload are not to be trusted.
        outcome.samples.pop(cell, None)
        outcome.failed[cell] = str(error).partition("\n")[0]
        if isinstance(error, LabLostError):
            raise
    except (TargetUnavailableError, CannotRunError) as error:
        outcome.skipped[cell.target] = str(error)
    else:
        outcome.samples.setdefault(cell, []).append(sample)
