"""`ctfs-harness replay`."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from ctfs_harness import __version__, progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.build import sources_digest
from ctfs_harness.crash.program import replay_program
from ctfs_harness.crash.replay import dropped_site, find_failure, replay
from ctfs_harness.errors import CannotRunError, Exit, InputError
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.sources import Tree
from ctfs_harness.terminal import show
from ctfs_reports.failure import bug_report

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("replay", short_help="Reproduce one failure, and explain it by source line.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("identifier", metavar="FAILURE-ID")
@click.option("--save-image", type=_FILE, help="Write the crash image, before recovery.")
@click.option("--save-workload", type=_FILE, help="Write the shrunk workload.")
@click.option("--force", is_flag=True, help="Let those two replace a file.")
@click.option("--check", metavar="'CMD {}'", help="For a program: use this checker instead.")
@options.recorder_path
def command(
    folder: Path,
    identifier: str,
    save_image: Path | None,
    save_workload: Path | None,
    force: bool,
    check: str | None,
    tool: Path | None,
) -> None:
    """Reproduce one failure from its results folder, and explain it by source line.

    This builds and runs the copy of ctFS that the folder holds, or runs the --check command that it
    names, so replay only results that you trust. It exits with 1 when the failure is reproduced.

    \b
    Example:
      ctfs-harness replay results/append 7f3a9c21 --save-image crash.img
    """
    result = storage.load(folder)
    failure = find_failure(result, identifier)
    program = result.campaign.program
    if program and save_workload:
        raise InputError("--save-workload is for ctFS; this result is of a program")
    if check is not None and not (program and check.strip()):
        raise InputError("--check takes a command, and a result of `crash --image`")
    for path in filter(None, (save_image, save_workload)):
        _check_destination(path, force)

    partial = save_image and save_image.with_name(f".ctfs-harness-{os.getpid()}.partial")

    def keep_image() -> None:
        if partial and save_image:
            partial.replace(save_image)
            show(f"Saved the crash image, before recovery, as {save_image}")

    try:
        if program:
            if check:
                program = replace(program, check=check, directory=str(Path.cwd()))
                result = replace(result, campaign=replace(result.campaign, program=program))
            archive = storage.program_archive(folder)
            again = replay_program(result, failure, program, archive, partial, keep_image)
        else:
            again = replay(result, failure, _sources(result, folder), partial, tool)
        if again:
            if site := dropped_site(result, failure):
                show(f"Without the {site}:")
            show(bug_report(result, again, full=True))
        if not program:
            keep_image()
    finally:
        if partial:
            partial.unlink(missing_ok=True)
    if save_workload:
        write_atomically(save_workload, failure.workload_text.encode(errors="surrogateescape"))
        show(f"Saved the workload as {save_workload}")

    if not again:
        raise CannotRunError(f"{failure.id} was not reproduced: its state breaks no rule here")
    if again.finding.rule != failure.finding.rule:
        progress.note(f"The campaign saw another rule broken in this state: {failure.message}")
    sys.exit(Exit.FAILURE)


def _sources(result: CrashResult, folder: Path) -> Tree:
    ref_impl = storage.load_sources(folder)
    campaign = result.campaign
    if (sources_digest(ref_impl), __version__) != (campaign.sources, campaign.version):
        progress.note("This result was made by another ctfs-harness, or from other sources.")
    return ref_impl


def _check_destination(path: Path, force: bool) -> None:
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist, or cannot be written to")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not force:
        raise InputError(f"{path} exists; add --force to replace it")
