"""The ctFS authors' figures, and the same quantities from a run of ours.

They are from the article that summarises the FAST '22 paper, and from its slides. Their machine was
a Xeon 4215 with Optane, on Linux 5.7.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ctfs_harness.schema.bench import PORT, STRICT, SYNC, Row
from ctfs_harness.schema.estimate import estimate
from ctfs_reports.bench_view import Section, span, sureness, value
from ctfs_reports.units import format_ratio


@dataclass(frozen=True)
class Claim:
    """ctFS's speed-up over a peer, on one workload or on average."""

    label: str
    workloads: tuple[str, ...]
    peer: str
    speedup: str
    ctfs: str = SYNC


_OTHER_FIVE = ("swe", "rr", "rw", "sr", "sw")
_APPEND, _OTHERS = ("append", ("append",)), ("the other five", _OTHER_FIVE)
_WRITE_HEAVY = ("write-heavy", ("load-a", "load-e", "run-a", "run-b", "run-f"))
_READ_HEAVY = ("read-heavy", ("run-c", "run-d", "run-e"))

_GROUPS = {"micro": (_APPEND, _OTHERS), "ycsb": (_WRITE_HEAVY, _READ_HEAVY)}
_CLAIMS = {
    "micro": (
        Claim(*_APPEND, "ext4-dax", "7.7x"),
        Claim(*_OTHERS, "ext4-dax", "2.17x"),
        Claim(*_APPEND, "splitfs", "3.1x"),
        Claim(*_OTHERS, "splitfs", "1.97x"),
    ),
    "ycsb": (
        Claim(*_WRITE_HEAVY, "ext4-dax", "2.88x"),
        Claim("run-a", ("run-a",), "ext4-dax", "3.62x"),
        Claim(*_READ_HEAVY, "ext4-dax", "1.25x to 1.36x"),
        Claim(*_WRITE_HEAVY, "splitfs", "1.64x"),
        Claim(*_WRITE_HEAVY, "splitfs-strict", "1.30x", STRICT),
    ),
}
_SWAPS = (
    ("pswap of 4 GiB, in the kernel", "pswap-unmapped", "62 µs"),
    ("The same swap by memcpy", "memcpy", "2.2 s"),
)
_RESOURCE_TARGETS = ("ctfs-sync", "ext4-dax", "splitfs", "splitfs-strict")
_RESOURCES = {
    ("resources", "startup_ns"): ("5 µs", "0", "1.4 s", "1.1 s"),
    ("resources", "create_ns"): ("2 µs", "15 µs", "40 µs", "40 µs"),
    ("resources", "open_ns"): ("2 µs", "4 µs", "4 µs", "10 µs"),
    ("resources", "unlink_ns"): ("1.6 µs", "31 µs", "32 µs", "43 µs"),
    ("resources", "dram_bytes"): ("0.516 MB", "", "198 MB", "572 MB"),
    ("resources", "free_bytes"): ("248.05 GB", "230.69 GB", "230.69 GB", ""),
    ("load-a", "space_used_bytes"): ("5,378.1 MB", "5,336.7 MB", "5,486.3 MB", ""),
}


@dataclass(frozen=True)
class Beside:
    """`ours` is empty if this run lacks a row that the figure needs."""

    quantity: str
    theirs: str
    ours: str = ""
    span: str = ""


def groups(suite: str, peer: str, ctfs: str) -> list[Claim]:
    """How the paper divides a suite. `speedup` is empty where it has no figure for these two."""
    pair = peer.removesuffix(PORT), ctfs
    own = {c.label: c.speedup for c in _CLAIMS.get(suite, ()) if (c.peer, c.ctfs) == pair}
    return [Claim(*each, peer, own.get(each[0], ""), ctfs) for each in _GROUPS.get(suite, ())]


def beside(section: Section) -> list[Beside]:
    if not section.timed:
        return []
    found = [_speedup(section, claim) for claim in _CLAIMS.get(section.suite, ())]
    if section.suite == "micro":
        rows = _rows(section, ("append", *_OTHER_FIVE), "ctfs-sync")
        shares = [row.copy / row.median for row in rows if row.copy is not None]
        ours = f"{min(shares):.0%} to {max(shares):.0%}" if shares else ""
        found.append(Beside("ctfs-sync's time spent copying, in all six", "97% or more", ours))
    for quantity, target, theirs in _SWAPS if section.suite == "pswap" else ():
        rows = _rows(section, ["swap-1048576"], target)
        found.append(Beside(quantity, theirs, *((value(rows[0]), span(rows[0])) if rows else ())))
    return found


def resource(row: Row) -> str:
    """The slides' figure for one of `measures`, or nothing."""
    figures = _RESOURCES.get((row.workload, row.metric), ())
    return dict(zip(_RESOURCE_TARGETS, figures, strict=False)).get(
        row.target.removesuffix(PORT), ""
    )


def _rows(section: Section, workloads: Sequence[str], target: str) -> list[Row]:
    """One for each workload, or none: a mean of some of them is another quantity."""
    rows = {row.workload: row for row in section.rows if row.target == target and row.median}
    return [rows[name] for name in workloads] if set(workloads) <= rows.keys() else []


def _speedup(section: Section, claim: Claim) -> Beside:
    peer = claim.peer + PORT * (claim.peer + PORT in section.targets)
    quantity = f"{claim.ctfs}'s speed-up over {peer}: {claim.label}"
    if len(claim.workloads) > 1:
        quantity += f" (geometric mean of {', '.join(claim.workloads)})"
    slow, fast = (_rows(section, claim.workloads, name) for name in (peer, claim.ctfs))
    ours = estimate(*((a.samples, b.samples) for a, b in zip(slow, fast, strict=False)))
    if not ours:
        return Beside(quantity, claim.speedup)
    return Beside(quantity, claim.speedup, f"{format_ratio(ours.ratio)}x", sureness(ours))
