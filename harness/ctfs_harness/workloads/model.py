"""What a workload is, once it has been read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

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
    `section` number.
    """

    op: str
    args: tuple[Argument, ...]
    thread: int = 0
    section: int = 0
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Workload:
    """Set-up calls, which are not crashed, and the calls that are."""

    name: str
    image_size: int
    setup: tuple[Call, ...]
    calls: tuple[Call, ...]
    summary: str = field(default="", compare=False)
    source: str = field(default="", compare=False)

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
        return replace(self, setup=setup, calls=number_sections(calls))


def number_sections(calls: Iterable[Call]) -> tuple[Call, ...]:
    """Numbers the sections from 1, and makes plain calls of one that has a single thread."""
    calls = tuple(calls)
    threads: dict[int, set[int]] = {}
    for call in calls:
        if call.thread:
            threads.setdefault(call.section, set()).add(call.thread)
    shared = [section for section, members in threads.items() if len(members) > 1]
    numbers = {section: number for number, section in enumerate(shared, 1)}

    def renumber(call: Call) -> Call:
        if not call.thread:
            return call
        if call.section in numbers:
            return replace(call, section=numbers[call.section])
        return replace(call, thread=0, section=0)

    return tuple(renumber(call) for call in calls)
