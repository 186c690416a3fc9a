"""Joins the parts of a night that ran as separate jobs."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.crash import storage
from ctfs_harness.errors import InputError
from ctfs_harness.nightly import execution, site
from ctfs_harness.nightly.runner import Night
from ctfs_harness.nightly.stages import STAGES, Plan, records_of
from ctfs_harness.options import as_operand
from ctfs_harness.results import ResultsFolder, load_as
from ctfs_harness.schema.crash import MAX_SHARDS
from ctfs_harness.schema.night import NightResult, StageRecord, overall

_MERGE_SECONDS = 1800


@dataclass(frozen=True)
class Part:
    folder: Path
    result: NightResult

    @property
    def code(self) -> tuple[str | None, str | None]:
        return self.result.commit, self.result.versions.get("sources")


def read_parts(folder: Path, day: date) -> list[Part]:
    """The last night of that date in each site in `folder`. An unreadable one counts as missing."""
    parts = []
    for each in sorted([folder, *folder.iterdir()]) if folder.is_dir() else ():
        nights = site.nights_of(each, day)
        if not nights and site.is_site(each):
            progress.note(f"Left out: {each} has no night of {day}")
        for night in nights[-1:]:
            try:
                parts.append(Part(night, load_as(night, NightResult)))
            except InputError as error:
                progress.note(f"Left out: {error}")
    owners: dict[tuple[str, int], Part] = {}
    for part in parts:
        if part.code != parts[0].code:
            raise InputError(f"{parts[0].folder} and {part.folder} tested different code")
        for record in part.result.stages:
            merged = record.name in STAGES and STAGES[record.name].merged
            other = owners.setdefault((record.name, part.result.shard if merged else 0), part)
            if other is not part:
                raise InputError(f"{other.folder} and {part.folder} both hold {record.name}")
    return parts


def collect(folder: ResultsFolder, plan: Plan, parts: Sequence[Part]) -> None:
    """A stage of the plan that no job reported is `not run`."""
    night = Night(folder, plan)
    if parts:
        first = min((part.result for part in parts), key=lambda result: result.started)
        night.result = replace(
            night.result,
            started=first.started,
            commit=first.commit,
            versions=first.versions,
            budget=max(part.result.budget for part in parts),
            seconds=max(part.result.seconds for part in parts),
        )
    shards = min(max((part.result.shards for part in parts), default=1), MAX_SHARDS)
    jobs = [replace(plan, shard=n, shards=shards) for n in range(1, max(shards, 1) + 1)]
    planned = [name for stage in plan.stages for job in jobs for name in records_of(stage, job)]
    found: dict[str, list[tuple[Path, StageRecord]]] = {name: [] for name in planned}
    for part in parts:
        for record in part.result.stages:
            found.setdefault(record.name, []).append((part.folder, record))
    night.record([StageRecord(name=n, status="not run", note="no job reported it") for n in found])
    for name, pieces in found.items():
        if pieces and shards > 1 and name in STAGES and STAGES[name].merged:
            night.record([_merge(folder, name, pieces)])
        elif pieces:
            night.record([_copy(folder, *pieces[0])])


def _merge(night: ResultsFolder, name: str, pieces: list[tuple[Path, StageRecord]]) -> StageRecord:
    """`report` says if a shard is missing. One that was cut off or failed still counts."""
    records = [record for _, record in pieces]
    shards = [as_operand(str(home / name)) for home, record in pieces if record.has_result]
    merged = StageRecord(name=name, status="incomplete")
    if shards:
        merged = execution.run_harness(night, name, ["report", *shards], _MERGE_SECONDS)
    logs = [home / f"{name}.log" for home in (*(home for home, _ in pieces), night.path)]
    night.write(f"{name}.log", b"\n".join(log.read_bytes() for log in logs if log.is_file()))
    return replace(
        merged,
        status=overall(record.status for record in (merged, *records)),
        note="; ".join(dict.fromkeys(r.note for r in (merged, *records) if r.note)),
        command=records[0].command,
        seconds=max(record.seconds for record in records),
        limit=max(record.limit for record in records),
    )


def _copy(night: ResultsFolder, home: Path, record: StageRecord) -> StageRecord:
    for name in (f"{record.name}.log", f"{record.name}.xml"):
        if (home / name).is_file():
            night.write(name, (home / name).read_bytes())
    if (home / record.name).is_dir():
        out = shutil.copytree(home / record.name, night.path / record.name, symlinks=True)
        try:
            result = storage.load(out)
        except InputError:
            return record  # It is of another kind, or the history will flag it.
        with storage.open_folder(out) as folder:
            storage.save(folder, replace(result, folder=str(out)))
    return record
