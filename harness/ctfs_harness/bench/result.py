"""A run as result.json. Ratios are taken here and nowhere else, so never across labs or runs."""

import shlex
from collections.abc import Iterable, Sequence
from statistics import median, median_low
from typing import Any

from ctfs_harness.bench.model import Cell, Job, Sample, Skip
from ctfs_harness.bench.runner import Outcome, Session
from ctfs_harness.bench.targets import FLOOR, Target
from ctfs_harness.lab.base import PLACEHOLDER, TMPFS, Command, FileSystem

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
        "workloads": [_workload(task.job, session, outcome) for task in session.tasks],
        "targets": list(map(_target, {each.name: each for _, _, each in session.cells()}.values())),
        "rows": rows,
        "measures": measures,
        "ratios": ratios,
        "failed": failed,
        "skipped": skipped,
    }


def _workload(job: Job, session: Session, outcome: Outcome) -> dict[str, Any]:
    workload = job.workload
    taken = (
        samples[0]
        for cell, samples in outcome.samples.items()
        if (cell.suite, cell.workload) == (job.suite.name, job.name)
    )
    return {
        "suite": job.suite.name,
        "workload": job.name,
        "summary": workload.summary,
        "threads": workload.threads,
        "files": workload.files(session.settings.size) if workload.files else None,
        "seconds": workload.seconds,
        "timed": workload.timed,
        "versions": next((dict(sample.versions) for sample in taken), {}),
    }


def _target(target: Target) -> dict[str, Any]:
    own = target.filesystem if target.filesystem and target.filesystem != TMPFS else FileSystem()
    return {
        "target": target.name,
        "backend": target.backend,
        "summary": target.summary,
        "guarantee": target.guarantee,
        "version": target.version,
        "setup": [_words(command) for command in (*own.format, *own.mount)],
        "dir": own.folder,
        "wrap": _words(target.wrap) or None,
    }


def _words(command: Command) -> str:
    return " ".join(word if PLACEHOLDER.fullmatch(word) else shlex.quote(word) for word in command)


def _key(session: Session, cell: Cell, target: Target) -> dict[str, Any]:
    return {
        "lab": session.lab.name,
        "emulated": session.lab.name != "host",
        "target": cell.target,
        "backend": target.backend,
        "suite": cell.suite,
        "workload": cell.workload,
        "metric": "instructions_per_op" if session.settings.counts_instructions else "ns_per_op",
        "size": session.settings.size,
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
    prefault_ns = _known(sample.prefault_ns for sample in samples)
    return {
        **_spread([sample.ns_per_op for sample in samples]),
        "cpu_share": _known(sample.cpu_share for sample in samples),
        "ops": median_low(sample.calls for sample in samples),
        "bytes_per_op": samples[0].call_size,
        "dax": all(sample.dax for sample in samples),
        "page_faults": _known(sample.page_faults for sample in samples),
        "prefault_ns": None if session.settings.counts_instructions else prefault_ns,
        "prefault_faults": _known(sample.prefault_faults for sample in samples),
        "pairs": samples[0].pairs or None,
    }


def _known(values: Iterable[float | None]) -> float | None:
    """The median, if it was measured."""
    measured = [value for value in values if value is not None]
    return round(median(measured), 3) if measured else None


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
