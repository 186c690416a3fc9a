"""What a crash campaign needs of the code under test: ctFS, a guest's file system or a program."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.code import CodeCoverage
from ctfs_harness.schema.crash import CampaignInfo, Recording, Settings, TraceWarning


class Driver(Protocol):
    def record(self, job: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """`job` with its trace, which stays in `folder` until the next call."""


@dataclass(frozen=True)
class Engine:
    """How to start a worker."""

    worker: Path
    library: Path | None = None
    driver: Driver | None = None
    """Records each job before the worker gets it, in place of the built-in recorder."""
    environment: Mapping[str, str] | None = None
    """By default it is ours, with a TMPDIR that is removed afterwards."""
    directory: Path | None = None
    repeatable: bool = True
    """Whether a job always gets the same answers, which a user's checker cannot promise. If not, it
    is never given up or run again, and after Ctrl-C it reports what it has found."""
    baseline: "Engine | None" = None
    """For the code before an edit. It runs each job too, while any of `sought` is unseen."""
    sought: frozenset[int] = frozenset()
    """Sets of the baseline's marks, as bits. One mark of each will do."""
    guest: Path | None = None
    """Describes the guest that the worker starts."""
    keys: Mapping[str, object] = field(default_factory=dict)
    """What each job has, unless it says otherwise."""

    def argv(self) -> list[str | Path]:
        given = {"--library": self.library, "--guest": self.guest}
        return [self.worker, *(w for flag, path in given.items() if path for w in (flag, path))]


@dataclass(frozen=True)
class Preparation:
    """What a target learnt as it got ready."""

    settings: Settings
    job: Mapping[str, object] = field(default_factory=dict)
    """Keys that each job needs."""
    recording: Recording | None = None
    warnings: tuple[TraceWarning, ...] = ()
    doubt: str | None = None
    """Why a search that finds nothing would be no pass."""
    seconds: float = 0
    """Its share of the campaign's time."""


class Crashable(ABC):
    source: str | None = None
    """The user's name for a copy of the code under test."""

    @property
    def skips_repeats(self) -> bool:
        """Whether its checks are so slow that a call which repeats another is not searched."""
        return False

    @abstractmethod
    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        """Adds what identifies the code under test."""

    def code(self) -> CodeCoverage | None:
        """Its lines and what was changed in them, with none crashed yet, if they are measured."""
        return None

    def require_tools(self) -> None:
        """Refuses, if it can tell early that this machine cannot record it."""
        return

    @contextmanager
    def prepared(self, settings: Settings) -> Iterator[Preparation]:
        """Around the whole search."""
        yield Preparation(settings)

    @abstractmethod
    def digest(self) -> str:
        """Stands for all the native code that `engine` builds."""

    def surroundings(self) -> str:
        """What else `engine` takes from its machine, and must be the same on each of a cluster."""
        return ""

    @abstractmethod
    def engine(self) -> Engine:
        """Builds what a worker needs, on this machine."""

    @abstractmethod
    def source_line(self, site: str) -> str:
        """The text at `FILE:LINE`, or nothing if it is not known."""

    @abstractmethod
    def keep(self, folder: ResultsFolder) -> None:
        """Saves what `replay` will need of a failure."""


def line_of(files: Mapping[str, bytes], site: str) -> str:
    """The text at `FILE:LINE`, or nothing if that is not among `files`."""
    path, _, number = site.rpartition(":")
    lines = files.get(path, b"").split(b"\n")
    if not (number.isdecimal() and 0 < int(number) <= len(lines)):
        return ""
    return lines[int(number) - 1].decode(errors="replace").strip()
