"""A run as result.json. Ratios are taken here and nowhere else, so never across labs or runs."""

from statistics import median
from typing import Any

from ctfs_harness.bench.model import Cell, Sample
from ctfs_harness.bench.runner import Outcome, Session
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.bench.targets import FLOOR, TARGETS


def verdict(outcome: Outcome) -> str:
    if outcome.failed:
        return "fail"
    return "incomplete" if outcome.skipped or outcome.stopped or not outcome.samples else "pass"


def describe(session: Session, outcome: Outcome) -> dict[str, Any]:
    """The fields that follow the common header."""
    settings, lab = session.settings, session.lab.name
    cells = [Cell(*workload, name) for workload in session.workloads for name in session.targets]
    facts = dict(session.lab.facts)
    for samples in outcome.samples.values():
        facts["flush and copy"] = samples[0].instructions
    return {
        "verdict": verdict(outcome),
        "stopped": outcome.stopped,
        "settings": {
            "size": settings.size,
            "repeat": settings.repeat,
            "sync": "each" if settings.sync_each else "end",
            "keys": "off",
        },
        "lab": {"name": lab, "facts": facts},
        "workloads": [
            {"suite": suite, "workload": name, "summary": SUITES[suite].workloads[name]}
            for suite, name in session.workloads
        ],
        "targets": [{"target": name, "summary": TARGETS[name].summary} for name in session.targets],
        "rows": [
            _row(lab, cell, outcome.samples[cell]) for cell in cells if cell in outcome.samples
        ],
        "ratios": [ratio for cell in cells if (ratio := _ratio(lab, cell, outcome))],
        "failed": [
            {**_key(lab, cell), "message": outcome.failed[cell]}
            for cell in cells
            if cell in outcome.failed
        ],
        "skipped": [{"target": name, "reason": why} for name, why in outcome.skipped.items()],
    }


def _key(lab: str, cell: Cell) -> dict[str, Any]:
    return {
        "lab": lab,
        "emulated": lab != "host",
        "target": cell.target,
        "suite": cell.suite,
        "workload": cell.workload,
    }


def _row(lab: str, cell: Cell, samples: list[Sample]) -> dict[str, Any]:
    times = [round(sample.ns_per_op, 2) for sample in samples]
    return {
        **_key(lab, cell),
        "backend": TARGETS[cell.target].backend,
        "metric": "ns_per_op",
        "median": median(times),
        "min": min(times),
        "max": max(times),
        "samples": times,
        "cpu_share": round(median(sample.cpu_share for sample in samples), 3),
        "ops": samples[0].calls,
        "bytes_per_op": samples[0].call_size,
        "dax": all(sample.dax for sample in samples),
        "page_faults": median(sample.page_faults for sample in samples),
        "prefault_ns": median(sample.prefault_ns for sample in samples) or None,
        "prefault_faults": median(sample.prefault_faults for sample in samples),
    }


def _ratio(lab: str, cell: Cell, outcome: Outcome) -> dict[str, Any] | None:
    """A peer's time over that of the ctFS mode that matches it, and ctFS's over the floor's."""
    baseline = TARGETS[cell.target].rival or FLOOR
    ours = outcome.samples.get(cell, [])
    theirs = outcome.samples.get(Cell(cell.suite, cell.workload, baseline), [])
    # A run that ended early has rounds with only one of the two, and those are left out.
    pairs = [(a.ns_per_op, b.ns_per_op) for a, b in zip(ours, theirs, strict=False) if b.ns]
    if cell.target == baseline or not pairs:
        return None
    by_round = [a / b for a, b in pairs]
    return {
        **_key(lab, cell),
        "baseline": baseline,
        "ratio": round(median(a for a, _ in pairs) / median(b for _, b in pairs), 4),
        "min": round(min(by_round), 4),
        "max": round(max(by_round), 4),
    }
