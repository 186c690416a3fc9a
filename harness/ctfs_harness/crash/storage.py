"""The files of a crash campaign's results folder."""

import shutil
from pathlib import Path

from ctfs_harness.crash import build
from ctfs_harness.crash.campaign import Campaign, difference
from ctfs_harness.errors import InputError
from ctfs_harness.results import (
    JUNIT,
    PROGRAM,
    REPORT,
    RESULT,
    SOURCES,
    ResultsFolder,
    load_as,
    result_path,
)
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.sources import Tree
from ctfs_reports import crash as crash_report
from ctfs_reports import junit


def open_folder(path: Path) -> ResultsFolder:
    return ResultsFolder(path, (RESULT, REPORT, JUNIT, SOURCES, PROGRAM))


def save_checkpoint(folder: ResultsFolder, result: CrashResult, ref_impl: Tree | None) -> None:
    """What resuming and replaying need."""
    if result.replayable and ref_impl is not None:
        folder.write(SOURCES, build.pack(ref_impl))
    folder.write_result(result)


def save(folder: ResultsFolder, result: CrashResult, ref_impl: Tree | None) -> None:
    save_checkpoint(folder, result, ref_impl)
    folder.write(JUNIT, junit.render_xml(result))
    folder.write(REPORT, crash_report.render_html(result))


def load(where: Path) -> CrashResult:
    return load_as(where, CrashResult)


def has_sources(where: Path) -> bool:
    return result_path(where).with_name(SOURCES).is_file()


def load_sources(where: Path) -> Tree:
    """The ctFS that the failures in a results folder were found in."""
    path = result_path(where).with_name(SOURCES)
    try:
        if path.stat().st_size > build.MAX_PACKED_BYTES:
            raise InputError(f"{path}: too large to be a copy of ref-impl/")
        return build.unpack(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; it has the sources that failed") from error


def program_archive(where: Path) -> Path:
    """The first image and the trace that the failures of someone else's program were found in."""
    return result_path(where).with_name(PROGRAM)


def copy_program(where: Path, folder: ResultsFolder) -> None:
    if program_archive(where).is_file():
        shutil.copyfile(program_archive(where), folder.claim(PROGRAM))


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
