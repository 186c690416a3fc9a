"""Runs a night's stages in turn, and shares its time among them."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ctfs_harness import interrupts, machine, processes, sources
from ctfs_harness.nightly import execution
from ctfs_harness.nightly.stages import STAGES, Plan, records_of
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.night import NightResult, StageRecord, overall

# Kept back for writing the site.
_RESERVE_SHARE, _MAX_RESERVE_SECONDS = 0.04, 60
_LEAST_SECONDS = 1


class Night:
    """A night's result.json. It is written after each stage, so a killed night still shows."""

    def __init__(self, folder: ResultsFolder, plan: Plan) -> None:
        self.folder, self._began = folder, time.monotonic()
        self.result = NightResult(
            **vars(machine.origin(0)),
            verdict="incomplete",
            date=plan.day.isoformat(),
            budget=plan.budget,
            seconds=0,
            commit=_commit(),
            shard=plan.shard,
            shards=plan.shards,
            stages=(),
        )

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def record(self, records: Sequence[StageRecord]) -> None:
        """Adds these stages, or replaces those of the same names."""
        stages = {each.name: each for each in (*self.result.stages, *records)}
        self.result = replace(
            self.result,
            stages=tuple(stages.values()),
            verdict=overall(each.status for each in stages.values()),
            seconds=max(self.result.seconds, round(self.elapsed, 1)),
        )
        with interrupts.deferred():
            self.folder.write_result(self.result)


def run_night(folder: ResultsFolder, plan: Plan, announce: Callable[[StageRecord], None]) -> None:
    night = Night(folder, plan)
    mine = [name for name in plan.stages if STAGES[name].sharded or plan.shard == 1]
    records = {name: records_of(name, plan) for name in mine}
    unreached = "the night ended before this stage did"
    names = [name for each in records.values() for name in each]
    night.record([StageRecord(name=name, status="not run", note=unreached) for name in names])

    waiting = []
    for name in mine:
        if absence := STAGES[name].absence():
            # What was asked for by name has to run.
            absent = StageRecord(
                name=name, status="not run" if plan.named else "absent", note=absence
            )
            night.record([absent])
            announce(absent)
        else:
            weight = STAGES[name].weight / len(records[name])
            waiting += [(name, *record, weight) for record in records[name].items()]

    usable = plan.budget - min(plan.budget * _RESERVE_SHARE, _MAX_RESERVE_SECONDS)
    for index, (stage, name, its_plan, weight) in enumerate(waiting):
        share = weight / sum(later for *_, later in waiting[index:])
        try:
            record = _run_stage(folder, its_plan, stage, name, (usable - night.elapsed) * share)
        except KeyboardInterrupt:
            night.record([execution.interrupted(folder, name)])
            raise
        night.record([record])
        announce(record)


def _run_stage(
    folder: ResultsFolder, plan: Plan, stage: str, name: str, limit: float
) -> StageRecord:
    if limit < _LEAST_SECONDS:
        return StageRecord(name=name, status="not run", note="the budget left it no time")
    words = STAGES[stage].arguments(replace(plan, limit=limit))
    if STAGES[stage].tests:
        return execution.run_tests(folder, name, words, limit)
    record = execution.run_harness(folder, name, words, limit, plan.foreseen)
    if stage != "bench-guest":
        return record
    return replace(record, absent=tuple(f"{p}: {why}" for p, why in plan.peers.items() if why))


def _commit() -> str | None:
    root = sources.source_root()
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    describe = ["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return processes.run(["git", "-C", root, *describe], timeout=60).stdout.strip() or None
