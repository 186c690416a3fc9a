"""What a file system can promise about crashes, and the result that says who keeps it."""

from dataclasses import dataclass
from typing import Literal

from ctfs_harness.schema.common import Count, Result

_ALL = ("fsync", "atomic", "sync", "strict")
_SYNCHRONOUS = ("sync", "strict")

Status = Literal["kept", "partly", "broken", "masked", "untested"]


@dataclass(frozen=True)
class Promise:
    text: str
    guarantees: tuple[str, ...]
    """Those that make it. Only a run that is held to one of them can show that it is kept."""


PROMISES = {
    "mounts": Promise("It mounts, with no fault, warning or hang", _ALL),
    "fsck": Promise("Its fsck is content", _ALL),
    "usable": Promise("It can be read, written and emptied", _ALL),
    "space": Promise("No space leaks", _SYNCHRONOUS),
    "contents": Promise("No file shows stale or foreign bytes", _ALL),
    "invented": Promise("No name or attribute is made up", _ALL),
    "synced-data": Promise("Synced data is durable", _ALL),
    "synced-names": Promise("Synced names are durable", _ALL),
    "mapped": Promise("Synced stores to a mapping are durable", _ALL),
    "rename": Promise("A rename is atomic", _ALL),
    "recovery": Promise("Recovery can itself be crashed", _ALL),
    "whole-write": Promise("A write is whole or absent", ("atomic", "strict")),
    "durable": Promise("A call that has returned is durable", _SYNCHRONOUS),
    "atomic-call": Promise("Metadata calls and appends are atomic", _SYNCHRONOUS),
    "death": Promise("A process may die inside a call", _SYNCHRONOUS),
    "mkfs": Promise("A crash may interrupt mkfs", _SYNCHRONOUS),
    "linux": Promise("With no crash, it acts as Linux does", _ALL),
    "other": Promise("It breaks no other rule", _ALL),
}


def implies(guarantee: str, other: str) -> bool:
    """Whether it makes every promise that the other makes."""
    return all(guarantee in p.guarantees for p in PROMISES.values() if other in p.guarantees)


@dataclass(frozen=True, kw_only=True)
class PromiseRow:
    """How one promise fared in the runs of one mode.

    A run that fails ends its search early, and the first rule that a state breaks hides the rest.
    So it is `broken` or `masked`, and only the others are `kept`, with their `states`.
    """

    promise: str
    mode: str
    kept: Count = 0
    states: Count = 0
    masked: Count = 0
    broken: Count = 0
    failures: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CounterExample:
    """A failure of a campaign. Unless it is `exact`, it only has the cause of one that fits."""

    id: str
    headline: str
    expected: str
    found: str
    workload: tuple[str, ...]
    console: str
    replay: str
    page: str | None
    exact: bool
    confirmed: bool


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One promise of one target. The counts are as in `PromiseRow`."""

    promise: str
    promised: bool
    status: Status
    kept: Count
    states: Count
    masked: Count
    broken: Count
    example: CounterExample | None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A campaign that a column draws on. `page` is a relative path."""

    folder: str
    page: str | None
    summary: str
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    guarantee: str
    cells: tuple[Cell, ...]
    evidence: tuple[Evidence, ...]

    @property
    def breaches(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.promised and cell.status == "broken"]


@dataclass(frozen=True, kw_only=True)
class PromisesResult(Result):
    """It fails if a target breaks a promise that its own guarantee makes."""

    kind: Literal["promises"] = "promises"
    incomplete: tuple[str, ...]
    targets: tuple[Column, ...]

    def adds_up(self) -> bool:
        rows = {tuple(cell.promise for cell in column.cells) for column in self.targets}
        return len(rows) == 1 and set(*rows) <= set(PROMISES)
