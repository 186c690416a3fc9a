"""Reads runs and nights from their folders, in order."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctfs_harness import machine
from ctfs_harness.errors import InputError
from ctfs_harness.history.changes import Series
from ctfs_harness.history.runs import Run, read_run
from ctfs_harness.results import REPORT, RESULT, load, load_heading, result_path
from ctfs_harness.schema.history import TREND_ENTRIES, Entry, HistoryResult, Stage
from ctfs_harness.schema.night import NightResult, StageRecord, overall


def history(folders: Sequence[Path], out: Path) -> HistoryResult:
    """A folder that cannot be read is flagged, and the others still show."""
    entries = read_entries(folders, out)
    for index, entry in enumerate(entries[:-TREND_ENTRIES]):
        stages = tuple(replace(stage, ratios=tuple(stage.moved)) for stage in entry.stages)
        entries[index] = replace(entry, stages=stages)
    return HistoryResult(
        **vars(machine.origin(0)),
        kind="history",
        verdict=entries[-1].verdict,
        entries=tuple(entries),
    )


def comparison(first: Path, second: Path, out: Path) -> HistoryResult:
    kinds = [load_heading(where).kind for where in (first, second)]
    result = history([first, second], out)
    for entry in result.entries:
        if entry.problem:
            raise InputError(entry.problem)
    if kinds[0] != kinds[1]:
        raise InputError(
            f"{result_path(second)}: a result of `{kinds[1]}` cannot be compared with "
            f"{result_path(first)}, one of `{kinds[0]}`"
        )
    return replace(result, kind="comparison")


def read_entries(folders: Sequence[Path], out: Path) -> list[Entry]:
    """Links are relative to `out`."""
    series: dict[tuple[str, str], Series] = defaultdict(Series)
    homes = [
        where if where.is_dir() or where.suffix != ".json" else where.parent for where in folders
    ]
    names = [home.resolve().name for home in homes]
    labels = names if len(set(names)) == len(names) else list(map(str, folders))
    entries = []
    for where, label in zip(folders, labels, strict=True):
        entry = Entry(label=label, verdict="incomplete", page=page_of(where, out))
        try:
            entry, runs = _read(entry, where, out)
        except InputError as error:
            entries.append(replace(entry, problem=str(error), page=None))
            continue
        stages = tuple(series[run.stage.name, run.stage.kind].add(run) for run in runs)
        # A night whose last word was "pass" is not one if a part of it can no longer be read.
        verdict = overall([entry.verdict, *(stage.status for stage in stages)])
        entries.append(replace(entry, verdict=verdict, stages=stages))
    return entries


def _read(entry: Entry, where: Path, out: Path) -> tuple[Entry, list[Run]]:
    result = load(where)
    entry = replace(entry, verdict=result.verdict, started=result.started)
    if isinstance(result, NightResult):
        runs = [_stage(record, result_path(where).parent, out) for record in result.stages]
        return replace(entry, commit=result.commit), runs
    run = read_run(result, where)
    return entry, [replace(run, stage=replace(run.stage, page=entry.page))]


def _stage(record: StageRecord, night: Path, out: Path) -> Run:
    folder = night / record.name
    run = Run(Stage(name=record.name, status=record.status, summary=""))
    status = record.status
    if record.has_result:
        try:
            run = read_run(load(folder), folder)
        except InputError as error:
            run = Run(replace(run.stage, summary=str(error)))
            status = "fail" if status == "fail" else "unreadable"
    stage = replace(
        run.stage,
        name=record.name,
        status=status,
        summary="; ".join(filter(None, (record.note, run.stage.summary))),
        seconds=record.seconds,
        page=_link(folder / REPORT, out),
        log=_link(night / f"{record.name}.log", out),
        absent=(*record.absent, *run.stage.absent),
    )
    return replace(run, stage=stage)


def page_of(where: Path, out: Path) -> str | None:
    """The page beside a copy of a result under another name is another run's."""
    path = result_path(where)
    return _link(path.with_name(REPORT), out) if path.name == RESULT else None


def _link(path: Path, out: Path) -> str | None:
    return os.path.relpath(path.resolve(), out.resolve()) if path.is_file() else None
