"""Reduces a result of any kind to what a later one is compared with."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ctfs_harness.errors import InputError
from ctfs_harness.results import result_path
from ctfs_harness.schema.bench import BenchResult
from ctfs_harness.schema.common import Result
from ctfs_harness.schema.crash import CrashResult, Failure
from ctfs_harness.schema.history import Fault, RatioPoint, Stage
from ctfs_harness.schema.mutants import MutantsResult
from ctfs_harness.schema.text import count, format_size
from ctfs_reports import bench_view, summary
from ctfs_reports.failure import headline


@dataclass(frozen=True)
class Run:
    """Two runs of one `scope` did the same work, so a fault that only the first has is fixed."""

    stage: Stage
    faults: Mapping[str, tuple[Fault, ...]] = field(default_factory=dict)  # by likeness
    scope: str = ""
    complete: bool = False
    may_hide: bool = False  # A search stops early once it has found enough.
    conditions: Mapping[str, str] = field(default_factory=dict)


def read_run(result: Result, where: Path) -> Run:
    if result.kind not in _READERS:
        raise InputError(f"{result_path(where)}: a result of kind {result.kind!r} has no history")
    run = _READERS[result.kind](result)
    conditions = {**run.conditions, "processor": result.machine.cpu}
    failures = sum(map(len, run.faults.values()))
    stage = replace(run.stage, kind=result.kind, failures=failures)
    return replace(run, stage=stage, conditions=conditions)


def _crash(result: CrashResult) -> Run:
    campaign, totals = result.campaign, result.totals
    faults: dict[str, tuple[Fault, ...]] = {}
    for failure in result.failures:
        fault = Fault(failure.id, headline(failure), f"failure-{failure.id}")
        faults[_likeness(failure)] = (*faults.get(_likeness(failure), ()), fault)
    counts = ("workloads", "crash_points", "bounded_points", "states_checked")
    shards = [share.shard for share in result.shares]
    part = f"shard {shards[0]}/{campaign.shards}: " if len(shards) == 1 < campaign.shards else ""
    stage = Stage(
        name="crash",
        status=result.verdict,
        summary=part + "; ".join([summary.outcome(result), *result.incomplete]),
        seconds=result.seconds,
        counts={name: getattr(totals, name) for name in counts},
    )
    share = "all" if len(shards) == campaign.shards else f"{shards} of {campaign.shards}"
    fuzzed = [each.fuzz.tried for each in result.shares if each.fuzz]
    settings = campaign.settings
    target = campaign.target.name if campaign.target else "ctfs"
    return Run(
        stage,
        faults,
        scope=repr((settings, campaign.groups, share, campaign.program, fuzzed, target)),
        complete=not result.incomplete,
        may_hide=bool(result.failures),
        conditions={
            "target": target,
            "workloads": result.title,
            "mutant": campaign.mutant or "none",
            "modes": " and ".join(settings.modes),
            **{
                key: str(getattr(settings, key)) for key in ("model", "recorder", "depth", "budget")
            },
        },
    )


def _likeness(failure: Failure) -> str:
    """A failure's id changes when an edit moves a line. This holds the lines' text instead."""
    crashes = failure.finding.crashes
    if not crashes:
        return failure.finding.cause

    def place(site: str, function: str) -> tuple[str, str]:
        line = failure.source_lines.get(site)
        return (function, line) if line else ("", site)

    last = crashes[-1]
    lost = sorted({place(store.site, store.function) for store in last.lost})
    return json.dumps([failure.finding.rule, place(last.site, last.function), lost])


def _mutants(result: MutantsResult) -> Run:
    judged = [row for row in result.mutants if row.verdict != "incomplete"]
    wrong = [row for row in judged if not row.as_expected]
    stage = Stage(
        name="mutants",
        status=result.verdict,
        summary=result.score,
        seconds=result.seconds,
        counts={"mutants": len(result.mutants), "as_expected": len(judged) - len(wrong)},
    )
    return Run(
        stage,
        {row.name: (Fault(row.name, f"{row.outcome}: {row.summary}"),) for row in wrong},
        scope=repr((result.workloads, [row.name for row in result.mutants])),
        complete=len(judged) == sum(not row.out_of_reach for row in result.mutants),
    )


def _bench(result: BenchResult) -> Run:
    result = result.with_labels()  # So a port's ratios are series of their own.
    view, settings = bench_view.read(result), result.settings
    where_run = result.where(result.lab.name)
    ratios = tuple(
        RatioPoint(
            where=result.where(each.lab),
            suite=each.suite,
            workload=each.workload,
            metric=each.metric,
            name=each.name,
            backend=each.backend,
            ratio=each.ratio,
            min=each.min,
            max=each.max,
            low=each.low,
            high=each.high,
            clear=each.clear,
        )
        for each in result.with_estimates().ratios
    )
    words = [f"{count(len(result.rows), 'row')} in {where_run}", view.method]
    words += [f"{count(len(result.failed), 'cell')} failed"] if result.failed else []
    words += filter(None, [result.stopped, view.busy and "the machine was busy"])
    stage = Stage(
        name="bench",
        status=result.verdict,
        summary="; ".join(words),
        seconds=result.seconds,
        counts={"rows": len(result.rows)},
        absent=tuple(f"{each.name}: {each.reason}" for each in result.skipped),
        ratios=ratios,
    )
    failed = {f"{f.suite}/{f.workload}/{f.target}": f.message for f in result.failed}
    if settings.until != "asked":  # The same command takes more rounds one night than another.
        settings = replace(settings, repeat=0, until="tight")
    targets = [(each.target, each.backend) for each in result.targets]
    return Run(
        stage,
        {cell: (Fault(cell, message, "not-measured"),) for cell, message in failed.items()},
        scope=repr((where_run, settings, result.workloads, targets, result.skipped)),
        complete=not result.stopped,
        conditions={
            "lab": where_run,
            "size": format_size(settings.size),
            "sync": settings.sync,
            "keys": settings.keys,
        },
    )


_READERS: dict[str, Callable[[Any], Run]] = {
    "crash": _crash,
    "mutants": _mutants,
    "bench": _bench,
}
