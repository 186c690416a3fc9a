"""A run as result.json. Ratios are taken here and nowhere else, so never across labs or runs."""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median, median_low
from typing import TypeVar

from ctfs_harness.bench.model import Cell, Job, Sample
from ctfs_harness.bench.runner import Outcome, Session, compared
from ctfs_harness.lab.base import PLACEHOLDER, TMPFS, Command, FileSystem
from ctfs_harness.schema import bench as schema
from ctfs_harness.schema.bench import ALL_TARGETS, FLOOR, INSTRUCTIONS, TIME
from ctfs_harness.schema.common import Origin
from ctfs_harness.schema.estimate import estimate, significant
from ctfs_harness.targets.model import Target

Measured = tuple[Session, Outcome]
_Cell = TypeVar("_Cell", bound=schema.Cell)


def describe(runs: Sequence[Measured], origin: Origin, seconds: float) -> schema.BenchResult:
    """The timed run comes first."""
    session, outcome = runs[0]
    facts = dict(session.lab.facts)
    for samples in outcome.samples.values():
        if samples[0].instructions:
            facts["flush and copy"] = samples[0].instructions
    targets = _targets(runs)
    ports = {each.target for each in targets if each.port}

    def gathered(of: Callable[[Session, Outcome], Iterable[_Cell]]) -> tuple[_Cell, ...]:
        return tuple(replace(one, port=one.target in ports) for run in runs for one in of(*run))

    rows, measures, failed = gathered(_rows), gathered(_measures), gathered(_failed)
    skipped = _skipped(runs)
    stopped = next((each.stopped for _, each in runs if each.stopped), None)
    whole = (rows or measures) and not skipped and not stopped
    return schema.BenchResult(
        **vars(origin),
        verdict="fail" if failed else "pass" if whole else "incomplete",
        seconds=round(seconds, 3),
        stopped=stopped,
        other_work=outcome.other_work,
        settings=schema.Settings(
            size=session.settings.size,
            repeat=max(session.settings.repeat, outcome.rounds),
            sync="each" if session.settings.sync_each else "end",
            keys="on" if session.settings.keys else "off",
            until=outcome.until,
        ),
        lab=schema.Lab(name=session.lab.name, medium=session.lab.medium, facts=facts),
        workloads=tuple(_workload(task.job, session, outcome) for task in session.tasks),
        targets=targets,
        rows=rows,
        measures=measures,
        ratios=gathered(_ratios),
        failed=failed,
        skipped=skipped,
    )


def _workload(job: Job, session: Session, outcome: Outcome) -> schema.Workload:
    workload = job.workload
    taken = (
        samples[0]
        for cell, samples in outcome.samples.items()
        if (cell.suite, cell.workload) == (job.suite.name, job.name)
    )
    return schema.Workload(
        suite=job.suite.name,
        workload=job.name,
        summary=workload.summary,
        threads=workload.threads,
        files=workload.files(session.settings.size) if workload.files else None,
        seconds=workload.seconds,
        timed=workload.timed,
        versions=next((dict(sample.versions) for sample in taken), {}),
    )


def _targets(runs: Sequence[Measured]) -> tuple[schema.Target, ...]:
    seen = {name: why for _, outcome in runs for name, why in outcome.ports.items()}
    used: dict[str, list[tuple[str, Target]]] = {}
    for cell, _, target in runs[0][0].cells():
        used.setdefault(target.name, []).append((cell.suite, target))
    return tuple(_target(uses, seen.get(name)) for name, uses in used.items())


def _builds(uses: Sequence[tuple[str, Target]]) -> tuple[schema.Build, ...]:
    """A part of `for` that only gives more room is no other build."""
    found: dict[object, schema.Build] = {}
    for suite, one in uses:
        build = found.get(key := (one.version, one.changes, one.sha256)) or schema.Build(
            version=one.version, changes=one.changes, sha256=dict(one.sha256)
        )
        cells = one.cells if one.cells and "/" in one.cells else suite
        found[key] = replace(build, cells=tuple(dict.fromkeys([*build.cells, cells])))
    return tuple(build for build in found.values() if build.changes or build.sha256)


def _target(uses: Sequence[tuple[str, Target]], seen_as_port: str | None) -> schema.Target:
    """`uses` has each suite that it ran in, and the target as it was built for that."""
    target = next((one for _, one in uses if not one.cells), uses[0][1])
    port = seen_as_port or next((one.port for _, one in uses if one.port), None)
    own = target.filesystem if target.filesystem and target.filesystem != TMPFS else FileSystem()
    return schema.Target(
        target=target.name,
        backend=target.backend or "none",
        summary=target.summary,
        guarantee=target.guarantee,
        version=target.version,
        setup=tuple(_words(command) for command in (*own.format, *own.mount)),
        dir=own.folder,
        wrap=_words(target.wrap) or None,
        port=port,
        builds=_builds(uses),
    )


def _words(command: Command) -> str:
    return " ".join(word if PLACEHOLDER.fullmatch(word) else shlex.quote(word) for word in command)


def _where(session: Session, cell: Cell, target: Target) -> schema.Cell:
    beneath = target.filesystem or session.medium
    return schema.Cell(
        lab=session.lab.name,
        emulated=session.lab.name != "host",
        target=cell.target,
        backend=target.backend or "none",
        pm_mode=beneath.pm_mode if beneath.needs_pm else None,
        suite=cell.suite,
        workload=cell.workload,
        metric=INSTRUCTIONS if session.settings.counts_instructions else TIME,
        size=session.settings.size,
    )


def _measure(where: schema.Cell, values: Iterable[float]) -> schema.Measure:
    samples = tuple(round(value, 2) for value in values)
    return schema.Measure(
        **vars(where), median=median(samples), min=min(samples), max=max(samples), samples=samples
    )


def _rows(session: Session, outcome: Outcome) -> Iterator[schema.Row]:
    for cell, task, target in session.cells():
        if task.job.workload.timed and (samples := outcome.samples.get(cell)):
            floor = outcome.samples.get(Cell(cell.suite, cell.workload, FLOOR), [])
            served = outcome.served.get(cell)
            row = _row(_where(session, cell, target), samples, floor)
            yield replace(row, served=served and math.floor(served * 1e4) / 1e4)


def _row(where: schema.Cell, samples: list[Sample], floor: list[Sample]) -> schema.Row:
    cost = _measure(where, (sample.ns_per_op for sample in samples))
    copy = None
    if floor:  # It does nothing but the copies, so the rest of a target's time is its own.
        copy = min(cost.median, _measure(where, (sample.ns_per_op for sample in floor)).median)
    return schema.Row(
        **vars(cost),
        cpu_share=_known(sample.cpu_share for sample in samples),
        ops=median_low(sample.calls for sample in samples),
        bytes_per_op=samples[0].call_size,
        dax=all(sample.dax for sample in samples),
        page_faults=_known(sample.page_faults for sample in samples),
        prefault_ns=_known(sample.prefault_ns for sample in samples if where.metric == TIME),
        prefault_faults=_known(sample.prefault_faults for sample in samples),
        pairs=samples[0].pairs or None,
        copy=copy,
        other=None if copy is None else round(cost.median - copy, 3),
    )


def _known(values: Iterable[float | None]) -> float | None:
    """The median, if it was measured."""
    measured = [value for value in values if value is not None]
    return round(median(measured), 3) if measured else None


def _measures(session: Session, outcome: Outcome) -> list[schema.Measure]:
    """Where the clock counts instructions, a time would be no time."""
    return [
        _measure(replace(_where(session, cell, target), metric=metric), values)
        for cell, _, target in session.cells()
        if not session.settings.counts_instructions and (samples := outcome.samples.get(cell))
        for metric in samples[0].measures
        if (values := [each.measures[metric] for each in samples if metric in each.measures])
    ]


def _ratios(session: Session, outcome: Outcome) -> Iterator[schema.Ratio]:
    for cell, target, rounds in compared(session, outcome):
        if found := estimate(rounds):
            # A run that ended early has rounds with only one of the two, and those are left out.
            by_round = [a / b for a, b in zip(*rounds, strict=False) if a and b]
            yield schema.Ratio(
                **vars(_where(session, cell, target)),
                **vars(found),
                clear=found.clear,
                baseline=target.baseline,
                min=significant(min(by_round)),
                max=significant(max(by_round)),
            )


def _failed(session: Session, outcome: Outcome) -> list[schema.Failed]:
    return [
        schema.Failed(**vars(_where(session, cell, target)), message=outcome.failed[cell])
        for cell, _, target in session.cells()
        if cell in outcome.failed
    ]


def _skipped(runs: Sequence[Measured]) -> tuple[schema.Skipped, ...]:
    """One entry for a target, a suite and a reason. One that ran nothing names no suite."""
    skips = [skip for session, _ in runs for skip in session.skipped]
    skips += [skip for _, outcome in runs for skip in outcome.skipped.values()]
    tried = {cell.target for _, each in runs for cell in (*each.samples, *each.failed)}
    groups: dict[tuple[str, str | None, str], dict[str, None]] = {}
    for skip in skips:
        suite = skip.suite if skip.target in (*tried, ALL_TARGETS) else None
        names = groups.setdefault((skip.target, suite, skip.reason), {})
        names.update(dict.fromkeys(skip.workloads) if suite else {})
    return tuple(
        schema.Skipped(target=target, reason=reason, suite=suite, workloads=tuple(names))
        for (target, suite, reason), names in groups.items()
    )
