"""What a workload is, once it has been read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count, groupby

from ctfs_harness.errors import InputError

Argument = int | str


class WorkloadError(InputError):
    """A workload that cannot be run. `line` counts from 1, and is None for a whole file."""

    def __init__(self, file: str, line: int | None, cause: str) -> None:
        super().__init__(file, line, cause)
        self.file = file
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


@dataclass(frozen=True)
class Call:
    """One call, with every optional argument filled in.

    `thread` is 0 outside a two-thread section, else 1 or 2. Calls that run side by side share a
    `section` number. `cut` is the word of `calls.CUTS` that cuts the call short, if any.
    """

    op: str
    args: tuple[Argument, ...]
    thread: int = 0
    section: int = 0
    line: int = field(default=0, compare=False)
    cut: str = ""


@dataclass(frozen=True)
class Workload:
    """Set-up calls, which are not crashed, and the calls that are."""

    name: str
    image_size: int
    setup: tuple[Call, ...]
    calls: tuple[Call, ...]
    summary: str = field(default="", compare=False)
    source: str = field(default="", compare=False)
    without_use_of: tuple[str, ...] = field(default=(), compare=False)
    """What its target lacks, and was taken out of it."""

    @property
    def size(self) -> int:
        """The number of calls, set-up included."""
        return len(self.setup) + len(self.calls)

    def without(self, indices: Iterable[int]) -> Workload:
        """A copy without some calls. Indices run over `setup + calls`, from 0.

        Whatever is dropped, the rest still runs: a call on a descriptor that is no longer opened
        gives EBADF. With no call left in `calls` there is nothing to crash.
        """
        drop = set(indices)
        first = len(self.setup)
        setup = tuple(call for i, call in enumerate(self.setup) if i not in drop)
        calls = [call for i, call in enumerate(self.calls, first) if i not in drop]
        return replace(self, setup=setup, calls=tidy_sections(calls))


def tidy_sections(calls: Iterable[Call]) -> tuple[Call, ...]:
    """Numbers the sections from 1, and puts thread 1 first in each.

    A section that has a single thread becomes plain calls.
    """
    numbers = count(1)
    tidy: list[Call] = []
    for section, group in groupby(calls, lambda call: call.section):
        part = sorted(group, key=lambda call: call.thread)
        if part[0].thread != part[-1].thread:
            number = next(numbers)
            part = [replace(call, section=number) for call in part]
        elif section:
            part = [replace(call, thread=0, section=0) for call in part]
        tidy += part
    return tuple(tidy)
