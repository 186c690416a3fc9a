"""The ctFS authors' figures, and the same quantities from a run of ours.

They are from the article that summarises the FAST '22 paper, and from its slides. Their machine was
a Xeon 4215 with Optane, on Linux 5.7.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ctfs_harness.schema.bench import Row
from ctfs_reports.bench_view import Section, ratio_span, span, value
from ctfs_reports.units import format_ratio

_OTHER_FIVE = ("swe", "rr", "rw", "sr", "sw")
_WRITE_HEAVY = ("load-a", "load-e", "run-a", "run-b", "run-f")
_READ_HEAVY = ("run-c", "run-d", "run-e")

# By suite: the workloads in words and by name, the peer, ctFS's mode, and the paper's speed-up.
_SPEEDUPS = {
    "micro": (
        ("append", ("append",), "ext4-dax", "ctfs-sync", "7.7x"),
        ("the other five", _OTHER_FIVE, "ext4-dax", "ctfs-sync", "2.17x"),
        ("append", ("append",), "splitfs", "ctfs-sync", "3.1x"),
        ("the other five", _OTHER_FIVE, "splitfs", "ctfs-sync", "1.97x"),
    ),
    "ycsb": (
        ("Load A and E, Run A, B and F", _WRITE_HEAVY, "ext4-dax", "ctfs-sync", "2.88x"),
        ("Run A", ("run-a",), "ext4-dax", "ctfs-sync", "3.62x"),
        ("Run C, D and E", _READ_HEAVY, "ext4-dax", "ctfs-sync", "1.25x to 1.36x"),
        ("Load A and E, Run A, B and F", _WRITE_HEAVY, "splitfs", "ctfs-sync", "1.64x"),
        ("Load A and E, Run A, B and F", _WRITE_HEAVY, "splitfs-strict", "ctfs-strict", "1.30x"),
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


def beside(section: Section) -> list[Beside]:
    if not section.timed:
        return []
    found = []
    for words, workloads, peer, ctfs, theirs in _SPEEDUPS.get(section.suite, ()):
        quantity = f"{ctfs}'s speed-up over {peer}: {words}" + (
            ", mean" if len(workloads) > 1 else ""
        )
        slow, fast = _rows(section, workloads, peer), _rows(section, workloads, ctfs)
        found.append(Beside(quantity, theirs, *_speedup(slow, fast)))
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
    return dict(zip(_RESOURCE_TARGETS, figures, strict=False)).get(row.target, "")


def _rows(section: Section, workloads: Sequence[str], target: str) -> list[Row]:
    """One for each workload, or none: a mean of some of them is another quantity."""
    rows = {row.workload: row for row in section.rows if row.target == target and row.median}
    return [rows[name] for name in workloads] if set(workloads) <= rows.keys() else []


def _speedup(slow: list[Row], fast: list[Row]) -> tuple[str, str]:
    """The mean over the workloads, and its lowest and highest value within one round."""
    if not slow or not fast:
        return "", ""
    pairs = list(zip(slow, fast, strict=True))
    rounds = zip(*(zip(a.samples, b.samples, strict=False) for a, b in pairs), strict=False)
    means = [fmean(a / b for a, b in each) for each in rounds if all(b for _, b in each)]
    mean = fmean(a.median / b.median for a, b in pairs)
    return f"{format_ratio(mean)}x", ratio_span(min(means), max(means)) if means else ""
