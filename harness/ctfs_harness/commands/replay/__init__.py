"""`ctfs-harness replay`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from ctfs_harness import __version__, progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.commands.replay.advice import Whereabouts, advise, or_else_advise, or_else_compare
from ctfs_harness.commands.replay.guest import guest_target, replay_guest, what_changed
from ctfs_harness.commands.replay.saving import check_destination, saving
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.replay import (
    dropped_site,
    find_failure,
    replay,
)
from ctfs_harness.errors import Exit, InputError
from ctfs_harness.programs.target import UserProgram
from ctfs_harness.results import PROGRAM, SOURCES, result_path
from ctfs_harness.schema.crash import CrashResult, Failure, Program
from ctfs_harness.targets.ctfs.archive import read_archive
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.terminal import show
from ctfs_reports.failure import bug_report

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("replay", short_help="Reproduce one failure, and explain it by source line.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("identifier", metavar="FAILURE-ID")
@click.option("--save-image", type=_FILE, help="Write the crash image, before recovery.")
@click.option("--save-workload", type=_FILE, help="Write the shrunk workload.")
@click.option("--force", is_flag=True, help="Let those two replace a file.")
@click.option("--dump", metavar="'CMD {}'", help="For a program: compare what this prints instead.")
@click.option("--check", metavar="'CMD {}'", help="For a program: use this checker instead.")
@options.recorder_path
@click.option(
    "--targets",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="For a file system in a guest: take its table from here, and not from the result.",
)
@click.option("--kernel", metavar="SERIES|IMAGE", help="For the same: boot this kernel instead.")
def command(
    folder: Path,
    identifier: str,
    save_image: Path | None,
    save_workload: Path | None,
    force: bool,
    dump: str | None,
    check: str | None,
    tool: Path | None,
    files: tuple[Path, ...],
    kernel: str | None,
) -> None:
    """Reproduce one failure from its results folder, and explain it by source line.

    This builds and runs the copy of ctFS that the folder holds, or runs the --dump, --check or
    fsck command that it names, so replay only results that you trust. It exits with 1 when the
    failure is reproduced. If it is not, as with a mended module, --dump or --check, it prints what
    to run again, and exits with 3.

    \b
    Example:
      ctfs-harness replay results/append 7f3a9c21 --save-image crash.img
    """
    result = storage.load(folder)
    failure = find_failure(result, identifier)
    program = result.campaign.program
    if program and save_workload:
        raise InputError("--save-workload is for ctFS; this result is of a program")
    other = options.judging_command(check, dump)
    flag = "--dump" if dump else "--check"
    if other and not program:
        raise InputError(f"{flag} takes a command, and a result of `crash --image`")
    if (files or kernel) and not result.campaign.target:
        raise InputError(f"{'--targets' if files else '--kernel'} needs a result of crash --target")
    for path in filter(None, (save_image, save_workload)):
        check_destination(path, force)

    if save_workload:
        write_atomically(save_workload, failure.workload_text.encode(errors="surrogateescape"))
        show(f"Saved the workload as {save_workload}")
    given = Whereabouts(tool, files, kernel)
    advice = or_else_advise(result, failure, given)
    if program and other:
        advice = or_else_compare(result, failure, program, flag, other)
        program = replace(program, check=other, dump=dump is not None, directory=str(Path.cwd()))
        result = replace(result, campaign=replace(result.campaign, program=program))

    info = result.campaign.target
    guest = info and guest_target(info, folder, files, kernel)
    with saving(save_image, bool(program and not guest)) as keys, advice:
        if guest:
            again = replay_guest(result, failure, guest, folder, keys)
        elif program:
            again = _replay_program(result, failure, program, folder, keys)
        else:
            again = _replay_ctfs(result, failure, folder, keys, tool)
        if site := dropped_site(result, failure):
            show(f"Without the {site}:")
        show(bug_report(result, again, full=True))
    if guest and what_changed(result, guest):
        show("")
        advise(result, failure, given)
    if again.finding.rule != failure.finding.rule:
        progress.note(f"The campaign saw another rule broken in this state: {failure.message}")
    sys.exit(Exit.FAILURE)


def _replay_program(
    result: CrashResult, failure: Failure, program: Program, folder: Path, keys: dict[str, object]
) -> Failure:
    target = UserProgram(program, records_checker=failure.finding.depth > 1)
    lines = failure.source_lines
    with target.unpacked(result_path(folder).with_name(PROGRAM), failure.finding.schedule) as job:
        return replay(result, failure, target.engine(), job | keys, lambda at: lines.get(at, ""))


def _replay_ctfs(
    result: CrashResult, failure: Failure, folder: Path, keys: dict[str, object], tool: Path | None
) -> Failure:
    campaign = result.campaign
    ref_impl = read_archive(result_path(folder).with_name(SOURCES))
    target = Ctfs(ref_impl, recorder=campaign.settings.recorder, tool=tool)
    if (target.digest(), __version__) != (campaign.sources, campaign.version):
        progress.note("This result was made by another ctfs-harness, or from other sources.")
    return replay(result, failure, target.engine(), keys, target.source_line)
