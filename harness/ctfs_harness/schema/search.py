"""What a search for crash states covered and found. A worker answers in these same classes."""

from dataclasses import dataclass, fields

from ctfs_harness.schema.common import Count
from ctfs_harness.schema.dump import Difference

PHASES = ("call", "ppt", "pswap", "log write", "log commit", "log apply", "recovery", "return")


@dataclass(frozen=True, kw_only=True)
class Counts:
    crash_points: Count = 0
    exhaustive_points: Count = 0
    bounded_points: Count = 0
    quiet_points: Count = 0
    repeat_points: Count = 0
    unsearched_points: Count = 0
    abandoned_points: Count = 0
    states_checked: Count = 0
    states_cached: Count = 0
    states_pruned: Count = 0


COUNTS = tuple(field.name for field in fields(Counts))


@dataclass(frozen=True, kw_only=True)
class PhaseCounts(Counts):
    phase: str
    depth: int


@dataclass(frozen=True)
class Frame:
    site: str
    function: str = ""
    library: bool = False


@dataclass(frozen=True)
class Step:
    """A step of recovery."""

    function: str
    does: str


@dataclass(frozen=True)
class Store:
    """A lost one `lacks` a `flush` or a `fence`. Lists of frames are innermost first."""

    what: str
    site: str = ""
    function: str = ""
    offset: int = 0
    bytes: int = 0
    phase: str = ""
    thread: int = 0
    holds: str = ""
    lacks: str = ""
    helpers: tuple[Frame, ...] = ()
    callers: tuple[Frame, ...] = ()
    inside: tuple[Frame, ...] = ()
    """The frames of the libraries that a program called at `site`."""
    left_out_of: str = ""
    """Where the transaction began that made this store without having added its bytes."""
    added_later: bool = False
    flushed_later: bool = False
    file: str = ""
    """That of `offset`, if the image has several."""
    aspect: str = ""
    """`name` or `size`, if it is the making or the growing of that file."""


@dataclass(frozen=True)
class Event(Store):
    """A store, flush, fence or marker before a crash. `event` is its place in the trace."""

    event: Count = 0
    kind: str = "store"
    fate: str = ""


@dataclass(frozen=True)
class Crash:
    where: str
    phase: str = ""
    thread: int = 0
    site: str = ""
    function: str = ""
    durable: tuple[Store, ...] = ()
    lost: tuple[Store, ...] = ()
    stores_lost: int = 0
    events: Count = 0
    timeline: tuple[Event, ...] = ()
    callers: tuple[Frame, ...] = ()
    step: Step | None = None
    inside: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Recovery:
    """The one after the last crash. `end` says how `step` is at fault, if one is."""

    end: str = ""
    step: Step | None = None
    found: str = ""
    redone_at: str = ""
    stored: tuple[Step, ...] = ()


@dataclass(frozen=True)
class RunningCall:
    call: int
    text: str


@dataclass(frozen=True)
class Finding:
    """One state that broke the contract."""

    cause: str
    rule: str
    expected: str
    found: str
    confirmed: bool
    state: str
    schedule: int = 0
    depth: int = 0
    call: int | None = None
    call_text: str | None = None
    running: tuple[RunningCall, ...] = ()
    crashes: tuple[Crash, ...] = ()
    output: str = ""
    markers: tuple[str, ...] = ()
    marker_count: Count = 0
    recovery: Recovery = Recovery()
    fault: tuple[Frame, ...] = ()
    last_store: tuple[Frame, ...] = ()
    differences: tuple[Difference, ...] = ()
    recording: str = ""
    """A guest's run, which cannot be repeated: itself from a worker, and its name in a result."""
