"""What the page, the chart and the terminal all show of a benchmark result."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from ctfs_harness.sizes import format_size
from ctfs_harness.text import count

_EMULATION = {
    "vm-kvm": "Emulated: the guest's persistent memory is DRAM. Its processor is real (KVM).",
    "vm-tcg": "Emulated: the guest's persistent memory is DRAM and its processor is software "
    "(TCG), which distorts times and ratios. They do not predict hardware.",
}
_TIME = "ns_per_op"
# How each metric is named: one figure, and two that are compared.
_METRICS = {
    _TIME: ("Time a call", "Ratio of times"),
    "instructions_per_op": ("Instructions a call", "Ratio of counts"),
}
_COUNTED = (
    "Instructions are those of a second guest under TCG, the kernel's included. A string "
    "instruction counts once a round, which inflates the copies that use one."
)
_QUIET_SHARE = 0.9
_SYNC = {
    "end": "Kernel file systems are durable only after one fsync, which is timed.",
    "each": "Kernel file systems run with O_DSYNC.",
}


@dataclass(frozen=True)
class Entry:
    """One target on one workload. Figures are nanoseconds or instructions a call."""

    median: float
    low: float
    high: float
    samples: int
    call_size: int
    page_faults: float
    prefault_ns: float | None
    dax: bool
    pairs: int | None
    timed: bool

    @property
    def value(self) -> str:
        return self._format(self.median)

    def _format(self, value: float) -> str:
        return format_time(value) if self.timed else f"{value:,.0f}"

    @property
    def range(self) -> str:
        return f"{self._format(self.low)} to {self._format(self.high)}" if self.samples > 1 else ""

    @property
    def spread(self) -> str:
        """Half the range, against the median. One sample has none."""
        if self.samples < 2 or not self.median:
            return ""
        return f"±{(self.high - self.low) / 2 / self.median:.0%}"

    @property
    def throughput(self) -> str:
        return f"{format_size(int(self.call_size * 1e9 / self.median))}/s" if self.median else ""

    @property
    def prefault(self) -> str:
        return format_time(self.prefault_ns) if self.prefault_ns else ""


@dataclass(frozen=True)
class Ratio:
    value: str
    range: str


@dataclass(frozen=True)
class Group:
    """One workload."""

    name: str
    summary: str
    label: str  # the name, with the size of a call
    entries: Mapping[str, Entry]  # by target
    ratios: Mapping[str, Ratio]  # by comparison
    failed: frozenset[str]

    @property
    def pairs(self) -> int | None:
        return next((entry.pairs for entry in self.entries.values() if entry.pairs), None)


@dataclass(frozen=True)
class Section:
    """One suite in one metric. Both titles say so if the figures are emulated."""

    suite: str
    lab: str
    timed: bool
    title: str
    ratio_title: str
    targets: tuple[str, ...]
    comparisons: tuple[str, ...]
    groups: tuple[Group, ...]


@dataclass(frozen=True)
class View:
    heading: str
    method: str
    emulation: str | None
    busy: str | None
    sections: tuple[Section, ...]
    notes: tuple[str, ...]


def format_time(ns: float) -> str:
    """Three significant digits, such as `310 ns` or `1.20 ms`."""
    rounded = float(f"{ns:.3g}")
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if rounded >= scale:
            return f"{_digits(rounded / scale)} {unit}"
    return f"{_digits(rounded)} ns"


def read(result: dict[str, Any]) -> View:
    lab, settings, rows = result["lab"]["name"], result["settings"], result["rows"]
    emulation = None if lab == "host" else _EMULATION.get(lab, "Emulated.")
    kinds = dict.fromkeys((row["suite"], row["metric"], row["lab"]) for row in rows)
    sections = tuple(_section(result, *kind) for kind in kinds)
    backend = next((row["backend"] for row in rows if row["target"] == "ctfs-sync"), None)
    method = [format_size(settings["size"]), count(settings["repeat"], "round")]
    notes = [
        emulation or "Native, with DRAM in place of persistent memory.",
        "ctFS and the floor flush and fence in every write." if backend else "",
        _SYNC[settings["sync"]] if any(row["backend"] == "kernel" for row in rows) else "",
        _COUNTED if not all(section.timed for section in sections) else "",
    ]
    prefaults = (_prefaults(section.groups, section.targets) for section in sections)
    return View(
        heading=f"Benchmarks in {lab}{' (emulated)' if emulation else ''}",
        method=", ".join([*method, f"ctFS's {backend} back end"] if backend else method),
        emulation=emulation,
        busy=_busy(rows),
        sections=sections,
        notes=tuple(filter(None, [" ".join(filter(None, notes)), *prefaults])),
    )


def _section(result: dict[str, Any], suite: str, metric: str, lab: str) -> Section:
    workloads = [workload for workload in result["workloads"] if workload["suite"] == suite]
    groups = tuple(_group(result, workload, metric) for workload in workloads)
    seen = {name for group in groups for name in (*group.entries, *group.failed)}
    tag = "" if lab == "host" else ", emulated"
    title, ratio_title = _METRICS[metric]
    return Section(
        suite=suite,
        lab=lab,
        timed=metric == _TIME,
        title=title + tag,
        ratio_title=ratio_title + tag,
        targets=tuple(one["target"] for one in result["targets"] if one["target"] in seen),
        comparisons=tuple(dict.fromkeys(name for group in groups for name in group.ratios)),
        groups=groups,
    )


def _group(result: dict[str, Any], workload: dict[str, str], metric: str) -> Group:
    def of(kind: str) -> list[dict[str, Any]]:
        wanted = (workload["suite"], workload["workload"], metric)
        return [e for e in result[kind] if (e["suite"], e["workload"], e["metric"]) == wanted]

    name, rows = workload["workload"], of("rows")
    return Group(
        name=name,
        summary=workload["summary"],
        label=f"{name} ({format_size(rows[0]['bytes_per_op'])})" if rows else name,
        entries={row["target"]: _entry(row) for row in rows},
        ratios={_comparison(ratio): _ratio(ratio) for ratio in of("ratios")},
        failed=frozenset(one["target"] for one in of("failed")),
    )


def _entry(row: dict[str, Any]) -> Entry:
    return Entry(
        median=row["median"],
        low=row["min"],
        high=row["max"],
        samples=len(row["samples"]),
        call_size=row["bytes_per_op"],
        page_faults=row["page_faults"],
        prefault_ns=row["prefault_ns"],
        dax=row["dax"],
        pairs=row["pairs"],
        timed=row["metric"] == _TIME,
    )


def _comparison(ratio: dict[str, Any]) -> str:
    return f"{ratio['target']}/{ratio['baseline']}"


def _ratio(ratio: dict[str, Any]) -> Ratio:
    low, high = ratio["min"], ratio["max"]
    return Ratio(f"{ratio['ratio']:.2f}x", f"{low:.2f} to {high:.2f}" if low != high else "")


def _busy(rows: list[dict[str, Any]]) -> str | None:
    """A library never waits for a journal, so time without a processor went to other work."""
    libraries = [row for row in rows if row["backend"] != "kernel" and row["metric"] == _TIME]
    share = min((row["cpu_share"] for row in libraries), default=1)
    if share >= _QUIET_SHARE:
        return None
    return (
        f"The machine was busy: other work took up to {1 - share:.0%} of a row's time. "
        "Run again on an idle one."
    )


def _prefaults(groups: tuple[Group, ...], targets: tuple[str, ...]) -> str:
    found = []
    for name in targets:
        entries = [group.entries[name] for group in groups if name in group.entries]
        if times := [entry.prefault_ns for entry in entries if entry.prefault_ns]:
            found.append(f"{name} {format_time(median(times))}")
    return f"Mount and prefault, before the clock starts: {', '.join(found)}." if found else ""


def _digits(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"
