"""A run as result.json. Ratios are taken here and nowhere else, so never across labs or runs."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from ctfs_harness.bench.model import Cell, Sample
from ctfs_harness.bench.runner import Outcome, Session
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.bench.targets import Target

Measured = tuple[Session, Outcome]


def describe(runs: Sequence[Measured]) -> dict[str, Any]:
    """The fields that follow the common header. The timed run comes first."""
    session, outcome = runs[0]
    facts = dict(session.lab.facts)
    for samples in outcome.samples.values():
        facts["flush and copy"] = samples[0].instructions
    skipped = {name: why for _, each in runs for name, why in each.skipped.items()}
    stopped = next((each.stopped for _, each in runs if each.stopped), None)
    rows, ratios, failed = (
        [entry for run in runs for entry in entries(*run)] for entries in (_rows, _ratios, _failed)
    )
    return {
        "verdict": "fail" if failed else "incomplete" if skipped or stopped or not rows else "pass",
        "stopped": stopped,
        "settings": {
            "size": session.settings.size,
            "repeat": session.settings.repeat,
            "sync": "each" if session.settings.sync_each else "end",
            "keys": "off",
        },
        "lab": {"name": session.lab.name, "facts": facts},
        "workloads": [
            {"suite": suite, "workload": name, "summary": SUITES[suite].workloads[name]}
            for suite, name in session.workloads
        ],
        "targets": [
            {"target": target.name, "backend": target.backend, "summary": target.summary}
            for target in dict.fromkeys(target for _, target in session.cells())
        ],
        "rows": rows,
        "ratios": ratios,
        "failed": failed,
        "skipped": [{"target": name, "reason": why} for name, why in skipped.items()],
    }


def _key(session: Session, cell: Cell, target: Target) -> dict[str, Any]:
    return {
        "lab": session.lab.name,
        "emulated": session.lab.name != "host",
        "target": cell.target,
        "backend": target.backend,
        "suite": cell.suite,
        "workload": cell.workload,
        "metric": "instructions_per_op" if session.counts_instructions else "ns_per_op",
    }


def _rows(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {**_key(session, cell, target), **_figures(outcome.samples[cell], session)}
        for cell, target in session.cells()
        if cell in outcome.samples
    ]


def _figures(samples: list[Sample], session: Session) -> dict[str, Any]:
    values = [round(sample.ns_per_op, 2) for sample in samples]
    prefault_ns = median(sample.prefault_ns for sample in samples)
    return {
        "median": median(values),
        "min": min(values),
        "max": max(values),
        "samples": values,
        "cpu_share": round(median(sample.cpu_share for sample in samples), 3),
        "ops": samples[0].calls,
        "bytes_per_op": samples[0].call_size,
        "dax": all(sample.dax for sample in samples),
        "page_faults": median(sample.page_faults for sample in samples),
        "prefault_ns": None if session.counts_instructions else prefault_ns or None,
        "prefault_faults": median(sample.prefault_faults for sample in samples),
        "pairs": samples[0].pairs or None,
    }


def _ratios(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    ratios = []
    for cell, target in session.cells():
        ours = outcome.samples.get(cell, [])
        theirs = outcome.samples.get(Cell(cell.suite, cell.workload, target.baseline), [])
        # A run that ended early has rounds with only one of the two, and those are left out.
        pairs = [(a.ns_per_op, b.ns_per_op) for a, b in zip(ours, theirs, strict=False) if b.ns]
        if pairs and target.name != target.baseline:
            by_round = [a / b for a, b in pairs]
            figures = {
                "baseline": target.baseline,
                "ratio": round(median(a for a, _ in pairs) / median(b for _, b in pairs), 4),
                "min": round(min(by_round), 4),
                "max": round(max(by_round), 4),
            }
            ratios.append({**_key(session, cell, target), **figures})
    return ratios


def _failed(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {**_key(session, cell, target), "message": outcome.failed[cell]}
        for cell, target in session.cells()
        if cell in outcome.failed
    ]
