"""A run as result.json. Ratios are taken here and nowhere else, so never across labs or runs."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from ctfs_harness.bench.model import Cell, Sample, Skip
from ctfs_harness.bench.runner import Outcome, Session
from ctfs_harness.bench.targets import FLOOR, Target

Measured = tuple[Session, Outcome]


def describe(runs: Sequence[Measured]) -> dict[str, Any]:
    """The fields that follow the common header. The timed run comes first."""
    session, outcome = runs[0]
    facts = dict(session.lab.facts)
    for samples in outcome.samples.values():
        if samples[0].instructions:
            facts["flush and copy"] = samples[0].instructions
    skipped = _skipped(runs)
    stopped = next((each.stopped for _, each in runs if each.stopped), None)
    rows, measures, ratios, failed = (
        [entry for run in runs for entry in entries(*run)]
        for entries in (_rows, _measures, _ratios, _failed)
    )
    whole = (rows or measures) and not skipped and not stopped
    return {
        "verdict": "fail" if failed else "pass" if whole else "incomplete",
        "stopped": stopped,
        "settings": {
            "size": session.settings.size,
            "repeat": session.settings.repeat,
            "sync": "each" if session.settings.sync_each else "end",
            "keys": "on" if session.settings.keys else "off",
        },
        "lab": {"name": session.lab.name, "medium": session.lab.medium, "facts": facts},
        "workloads": [
            {
                "suite": job.suite.name,
                "workload": job.name,
                "summary": job.workload.summary,
                "threads": job.workload.threads,
                "files": job.workload.files,
                "timed": job.workload.timed,
            }
            for job in (task.job for task in session.tasks)
        ],
        "targets": [
            {
                "target": target.name,
                "backend": target.backend,
                "summary": target.summary,
                "guarantee": target.guarantee,
                "version": target.version,
            }
            for target in {target.name: target for _, _, target in session.cells()}.values()
        ],
        "rows": rows,
        "measures": measures,
        "ratios": ratios,
        "failed": failed,
        "skipped": skipped,
    }


def _key(session: Session, cell: Cell, target: Target) -> dict[str, Any]:
    return {
        "lab": session.lab.name,
        "emulated": session.lab.name != "host",
        "target": cell.target,
        "backend": target.backend,
        "suite": cell.suite,
        "workload": cell.workload,
        "metric": "instructions_per_op" if session.settings.counts_instructions else "ns_per_op",
    }


def _spread(values: Sequence[float]) -> dict[str, Any]:
    values = [round(value, 2) for value in values]
    return {"median": median(values), "min": min(values), "max": max(values), "samples": values}


def _rows(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    rows = []
    for cell, task, target in session.cells():
        if task.job.workload.timed and (samples := outcome.samples.get(cell)):
            figures = _figures(samples, session)
            floor = outcome.samples.get(Cell(cell.suite, cell.workload, FLOOR))
            parts = _breakdown(figures["median"], floor)
            rows.append({**_key(session, cell, target), **figures, **parts})
    return rows


def _figures(samples: list[Sample], session: Session) -> dict[str, Any]:
    prefault_ns = median(sample.prefault_ns for sample in samples)
    return {
        **_spread([sample.ns_per_op for sample in samples]),
        "cpu_share": round(median(sample.cpu_share for sample in samples), 3),
        "ops": samples[0].calls,
        "bytes_per_op": samples[0].call_size,
        "dax": all(sample.dax for sample in samples),
        "page_faults": median(sample.page_faults for sample in samples),
        "prefault_ns": None if session.settings.counts_instructions else prefault_ns or None,
        "prefault_faults": median(sample.prefault_faults for sample in samples),
        "pairs": samples[0].pairs or None,
    }


def _breakdown(total: float, floor: list[Sample] | None) -> dict[str, float | None]:
    """The floor does nothing but the copies, so the rest of a target's time is its own."""
    if not floor:
        return {"copy": None, "other": None}
    copy = min(total, _spread([sample.ns_per_op for sample in floor])["median"])
    return {"copy": copy, "other": round(total - copy, 3)}


def _measures(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    """Where the clock counts instructions, a time would be no time."""
    return [
        {**_key(session, cell, target), "metric": metric, **_spread(values)}
        for cell, _, target in session.cells()
        if not session.settings.counts_instructions and (samples := outcome.samples.get(cell))
        for metric in samples[0].measures
        if (values := [each.measures[metric] for each in samples if metric in each.measures])
    ]


def _ratios(session: Session, outcome: Outcome) -> list[dict[str, Any]]:
    ratios = []
    for cell, task, target in session.cells():
        ours = outcome.samples.get(cell, []) if task.job.workload.timed else []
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
        for cell, _, target in session.cells()
        if cell in outcome.failed
    ]


def _skipped(runs: Sequence[Measured]) -> list[dict[str, Any]]:
    """One entry for a target, a suite and a reason. One that ran nothing names no suite."""
    skips = [skip for session, _ in runs for skip in session.skipped]
    skips += [
        Skip(cell.target, why, cell.suite, cell.workload)
        for _, outcome in runs
        for cell, why in outcome.skipped.items()
    ]
    tried = {cell.target for _, each in runs for cell in (*each.samples, *each.failed)}
    groups: dict[tuple[str, str | None, str], dict[str, None]] = {}
    for skip in skips:
        suite = skip.suite if skip.target in (*tried, "all") else None
        names = groups.setdefault((skip.target, suite, skip.reason), {})
        names.update({skip.workload: None} if suite and skip.workload else {})
    return [
        {"target": target, "reason": reason, "suite": suite, "workloads": list(names)}
        for (target, suite, reason), names in groups.items()
    ]
