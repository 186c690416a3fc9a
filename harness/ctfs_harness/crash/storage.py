"""The files of a crash campaign's results folder."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from ctfs_harness.crash.campaign import Campaign, difference
from ctfs_harness.errors import InputError
from ctfs_harness.results import (
    JUNIT,
    PROGRAM,
    RECORDINGS,
    REPORT,
    RESULT,
    SOURCES,
    ResultsFolder,
    load_as,
    result_path,
)
from ctfs_harness.schema.crash import CrashResult
from ctfs_reports import crash as crash_report
from ctfs_reports import junit


def open_folder(path: Path) -> ResultsFolder:
    return ResultsFolder(path, (RESULT, REPORT, JUNIT, SOURCES, PROGRAM, RECORDINGS))


def save(folder: ResultsFolder, result: CrashResult) -> None:
    folder.write_result(result)
    folder.write(JUNIT, junit.render_xml(result))
    folder.write(REPORT, crash_report.render_html(result))


def load(where: Path) -> CrashResult:
    return load_as(where, CrashResult)


def kept_for_replay(folders: Sequence[Path]) -> list[Path]:
    """What the target kept. It is the same in each shard of a campaign that has it."""
    found = []
    for name in (SOURCES, PROGRAM):
        kept = (result_path(where).with_name(name) for where in folders)
        if path := next(filter(Path.is_file, kept), None):
            if not zipfile.is_zipfile(path):
                raise InputError(f"{path}: damaged: it is not a whole zip file")
            found.append(path)
    return found


def load_to_resume(where: Path, campaign: Campaign) -> CrashResult | None:
    if not (where / RESULT).exists():
        return None
    earlier = load(where)
    cause = difference(campaign.info, earlier.campaign)
    if not cause and [share.shard for share in earlier.shares] != [campaign.shard]:
        cause = "the shard"
    if cause:
        raise InputError(
            f"{where / RESULT}: cannot resume another campaign: they differ in {cause}"
        )
    return earlier
