"""What the page, the charts and the terminal all show of a benchmark result."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from ctfs_harness.schema.bench import (
    INSTRUCTIONS,
    LEAST_SERVED,
    TIME,
    BenchResult,
    Cell,
    Failed,
    Measure,
    Ratio,
    Row,
    Workload,
)
from ctfs_harness.schema.estimate import Estimate
from ctfs_harness.schema.text import count, format_share, format_size
from ctfs_reports.units import format_interval, format_metric, format_rate, format_time, metric_name

NO_DIFFERENCE = "no clear difference"
SERVED = "Reads and writes served"

_EMULATION = {
    "vm-kvm": "Emulated: the guest's persistent memory is DRAM. Its processor is real (KVM).",
    "vm-tcg": "Emulated: the guest's persistent memory is DRAM and its processor is software "
    "(TCG), which distorts times and ratios. They do not predict hardware.",
}
# How each metric is named: one figure, and two that are compared.
_METRICS = {
    TIME: ("Time {}", "Ratio of times"),
    INSTRUCTIONS: ("Instructions {}", "Ratio of counts"),
}
_COUNTED = (
    "Instructions are those of a second guest under TCG, the kernel's included, at a size of at "
    "most 32 MiB if times were taken too. A string instruction counts once a round, which "
    "inflates the copies that use one."
)
# The suites whose driver makes one call at a time and never waits.
_OWN_CALLS = ("micro", "scale", "pswap")
_QUIET_SHARE = 0.9  # of a driver's time, in which it had a processor
_BUSY_SHARE = 0.2  # of all processors' time. The kernel's threads take some on a target's behalf.
_SYNC = {
    "end": "In micro, scale and fio, other file systems get one timed fsync after the last write.",
    "each": "In micro, scale and fio, other file systems run with O_DSYNC.",
}
_LINKED = "In micro and scale, ctFS is linked into the driver, with no system call or wrapper."
_PREFAULTED = (
    "Except in apps and resources, ctFS's image is prefaulted before the clock starts. tmpfs "
    "allocates and clears its pages, usually of 4 KiB, inside the timed calls."
)
_HUGE = "For unmodified programs, the image asks for 2 MiB pages."
_SERVED = (
    "What a preloaded target served is its share of the reads and writes; the rest reached the "
    f"kernel. It is counted in an untimed run, and a row needs {format_share(LEAST_SERVED)}."
)
_NAMES = "A library may leave fxmark's calls on names to the kernel, so those have no share."
_THREADS = "With several threads, a time is the wall time over the calls of all of them."


@dataclass(frozen=True)
class Group:
    """One workload in one metric."""

    workload: Workload
    label: str
    rows: Mapping[str, Row]  # by target
    ratios: Mapping[str, Ratio]  # by name
    failed: frozenset[str]
    skipped: frozenset[str]

    @property
    def name(self) -> str:
        return self.workload.workload

    @property
    def pairs(self) -> int | None:
        return next((row.pairs for row in self.rows.values() if row.pairs), None)

    def absence(self, target: str) -> str:
        """Why a target has no row."""
        return "failed" if target in self.failed else "skipped" if target in self.skipped else "-"


@dataclass(frozen=True)
class Section:
    """One suite in one metric, or all of its `measures`. The titles say if it is emulated."""

    suite: str
    metric: str
    where: str
    title: str
    ratio_title: str
    targets: tuple[str, ...]
    comparisons: tuple[str, ...]
    groups: tuple[Group, ...]

    @property
    def timed(self) -> bool:
        return self.metric == TIME

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group.rows.values()]

    @property
    def preloaded(self) -> list[str]:
        """The targets whose share of the calls was measured."""
        measured = {row.target for row in self.rows if row.served is not None}
        return [name for name in self.targets if name in measured]


@dataclass(frozen=True)
class View:
    heading: str
    method: str
    emulation: str | None
    busy: str | None
    handicap: str | None
    sections: tuple[Section, ...]
    measures: tuple[Section, ...]
    notes: tuple[str, ...]
    failed: tuple[Failed, ...]  # a cell once, though it may have failed in time and in counts

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(each.suite for each in self.sections + self.measures))


def value(row: Measure) -> str:
    return format_metric(row.metric, row.median)


def span(row: Row) -> str:
    if len(row.samples) < 2:
        return ""
    return f"{format_metric(row.metric, row.min)} to {format_metric(row.metric, row.max)}"


def spread(row: Row) -> str:
    """Half the range, against the median. One sample has none."""
    if len(row.samples) < 2 or not row.median:
        return ""
    return f"±{(row.max - row.min) / 2 / row.median:.0%}"


def served(row: Row | None) -> str:
    return "" if not row or row.served is None else format_share(row.served)


def throughput(row: Row) -> str:
    if row.metric != TIME or row.median < 1e-3:
        return ""
    rate = 1e9 / row.median
    return (
        f"{format_size(int(row.bytes_per_op * rate))}/s" if row.bytes_per_op else format_rate(rate)
    )


def sureness(found: Estimate) -> str:
    """The interval, and what it means if it spans 1."""
    unclear = found.low is not None and not found.clear
    return format_interval(found) + f", {NO_DIFFERENCE}" * unclear


def leading_metric(result: BenchResult) -> str:
    """Under TCG counts come first, as they repeat. On a real processor, times do."""
    return INSTRUCTIONS if result.lab.name == "vm-tcg" else TIME


def read(result: BenchResult) -> View:
    result = result.with_estimates()
    lab, settings, rows = result.lab.name, result.settings, result.rows
    emulation = None if lab == "host" else _EMULATION.get(lab, "Emulated.")
    suites, best = list(dict.fromkeys(row.suite for row in rows)), leading_metric(result)
    kinds = sorted(
        dict.fromkeys((row.suite, row.lab, row.metric) for row in rows),
        key=lambda kind: (suites.index(kind[0]), kind[2] != best),
    )
    places = dict.fromkeys((row.suite, row.lab) for row in result.measures)
    backend = next((row.backend for row in rows if row.target == "ctfs-sync"), None)
    method = [format_size(settings.size), count(settings.repeat, "round")]
    method += ["ended early"] if result.stopped else []
    method += [f"ctFS's {backend} back end"] if backend else []
    method += ["ctFS on devdax"] if result.ctfs_on_devdax else []
    method += ["protection keys on"] if settings.keys == "on" else []
    method += ["--sync each"] if settings.sync == "each" else []
    medium = "on" if result.lab.medium == "pm" else "with DRAM in place of"
    kernel = any(row.backend == "kernel" and row.suite in _OWN_CALLS for row in rows)
    notes = [
        emulation or f"Native, {medium} persistent memory.",
        "ctFS and the floor flush and fence in every write." if backend else "",
        _SYNC.get(settings.sync, "") if kernel else "",
        _LINKED if kernel else "",
        _PREFAULTED if backend == "embedded" and any(r.backend == "kernel" for r in rows) else "",
        _HUGE if backend == "embedded" and any(r.suite not in _OWN_CALLS for r in rows) else "",
        _THREADS if any(each.threads > 1 for each in result.workloads) else "",
        _SERVED if any(row.served is not None for row in rows) else "",
        _NAMES if any((row.suite, row.backend) == ("fxmark", "library") for row in rows) else "",
        _COUNTED if any(row.metric == INSTRUCTIONS for row in rows) else "",
    ]
    return View(
        heading=f"Benchmarks in {lab}{' (emulated)' if emulation else ''}",
        method=", ".join(method),
        emulation=emulation,
        busy=_busy(result),
        handicap=_handicap(result),
        sections=tuple(_section(result, *kind) for kind in kinds),
        measures=tuple(_measures(result, *place) for place in places),
        notes=tuple(
            filter(None, [" ".join(filter(None, notes)), _prefaults(rows), _crowded(result)])
        ),
        failed=tuple(
            {(f.suite, f.workload, f.target, f.message): f for f in result.failed}.values()
        ),
    )


def _section(result: BenchResult, suite: str, lab: str, metric: str) -> Section:
    def here(cell: Cell) -> bool:
        return (cell.suite, cell.lab, cell.metric) == (suite, lab, metric)

    rows, ratios = _by_workload(filter(here, result.rows)), list(filter(here, result.ratios))
    broken = [cell.workload for cell in result.failed if here(cell)]
    groups = []
    for workload in _workloads(result, suite, [*rows, *broken]):
        own = rows.get(workload.workload, {})
        size = next((row.bytes_per_op for row in own.values()), 0) if suite in _OWN_CALLS else 0
        label = f"{workload.workload} ({format_size(size)})" if size else workload.workload
        compared = {each.name: each for each in ratios if each.workload == workload.workload}
        groups.append(Group(workload, label, own, compared, *_absent(result, lab, workload)))
    title, ratio_title = _METRICS.get(metric, ("", "Ratio"))
    title = title.format("a call" if suite in _OWN_CALLS else "an operation") or metric_name(metric)
    return Section(
        suite=suite,
        metric=metric,
        where=result.where(lab),
        title=title + _tag(lab),
        ratio_title=ratio_title + _tag(lab),
        targets=_targets(result, groups),
        comparisons=tuple(dict.fromkeys(each.name for each in ratios)),
        groups=tuple(groups),
    )


def _measures(result: BenchResult, suite: str, lab: str) -> Section:
    cells: dict[tuple[str, str], dict[str, Row]] = {}
    for row in result.measures:
        if (row.suite, row.lab) == (suite, lab):
            cells.setdefault((row.workload, row.metric), {})[row.target] = Row(**vars(row))
    groups = []
    for (name, metric), rows in cells.items():
        (workload,) = _workloads(result, suite, [name])
        label = f"{name}: {metric_name(metric)}"
        groups.append(Group(workload, label, rows, {}, *_absent(result, lab, workload)))
    title, targets = f"Other measures{_tag(lab)}", _targets(result, groups)
    return Section(suite, "", result.where(lab), title, "", targets, (), tuple(groups))


def _tag(lab: str) -> str:
    return "" if lab == "host" else ", emulated"


def _by_workload(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    found: dict[str, dict[str, Row]] = {}
    for row in rows:
        found.setdefault(row.workload, {})[row.target] = row
    return found


def _workloads(result: BenchResult, suite: str, names: list[str]) -> list[Workload]:
    """Those named, in the run's order."""
    known = {w.workload: w for w in result.workloads if w.suite == suite and w.workload in names}
    return [
        known.get(name) or Workload(suite=suite, workload=name)
        for name in dict.fromkeys([*known, *names])
    ]


def _targets(result: BenchResult, groups: list[Group]) -> tuple[str, ...]:
    seen = [name for group in groups for name in (*group.rows, *sorted(group.failed))]
    return tuple(dict.fromkeys([*(t.target for t in result.targets if t.target in seen), *seen]))


def _absent(result: BenchResult, lab: str, of: Workload) -> tuple[frozenset[str], frozenset[str]]:
    """The targets that failed on a workload, and those that were skipped."""
    cell = (lab, of.suite, of.workload)
    return (
        frozenset(f.target for f in result.failed if (f.lab, f.suite, f.workload) == cell),
        frozenset(
            each.target
            for each in result.skipped
            if each.suite in (None, of.suite) and of.workload in (each.workloads or [of.workload])
        ),
    )


def _busy(result: BenchResult) -> str | None:
    """A library never waits for a journal, so time without a processor went to other work."""
    shares = [
        row.cpu_share
        for row in result.rows
        if row.cpu_share is not None
        and row.backend in ("embedded", "kmod", "none")
        and row.metric == TIME
        and row.suite in _OWN_CALLS
    ]
    if (others := result.other_work or 0) >= _BUSY_SHARE:
        took = f"{others:.0%} of its processors' time"
    elif (share := min(shares, default=1)) < _QUIET_SHARE:
        took = f"up to {1 - share:.0%} of a row's time"
    else:
        return None
    return (
        f"The machine was busy: other work took {took}. That widens the intervals of times, and "
        "may slow one target more than another. Run again on an idle one."
    )


def _handicap(result: BenchResult) -> str | None:
    """Linux 4.15 brought MAP_SYNC, and SplitFS's own kernel is older."""
    release = result.lab.facts.get("kernel", result.machine.kernel)
    is_old = re.match(r"3\.|4\.(\d|1[0-4])\b", str(release))
    on_pm = result.lab.medium != "dram" and any(row.backend == "embedded" for row in result.rows)
    if not is_old or not on_pm:
        return None
    return (
        "This kernel has no MAP_SYNC, so ctFS treats its image as a disk and syncs it in every "
        "write. Ratios of writes understate ctFS: compare on Linux 6.1 or later."
    )


def _crowded(result: BenchResult) -> str:
    threads = max((each.threads for each in result.workloads), default=1)
    processors = str(result.lab.facts.get("processors"))
    if not re.fullmatch(r"[0-9]{1,9}", processors) or threads <= int(processors):
        return ""
    return (
        f"Up to {threads} threads shared {count(int(processors), 'processor')}, so those rows do "
        "not show how a target scales."
    )


def _prefaults(rows: Iterable[Row]) -> str:
    times: dict[str, list[float]] = {}
    for row in rows:
        if row.prefault_ns:
            times.setdefault(row.target, []).append(row.prefault_ns)
    found = ", ".join(f"{name} {format_time(median(each))}" for name, each in times.items())
    return f"Mount and prefault, before the clock starts: {found}." if found else ""
