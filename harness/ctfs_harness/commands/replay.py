"""`ctfs-harness replay`."""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click

from ctfs_harness import __version__, machine, progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.recordings import Recordings
from ctfs_harness.crash.replay import (
    OtherRecoveryError,
    StatePassesError,
    dropped_site,
    find_failure,
    replay,
)
from ctfs_harness.errors import CannotRunError, Exit, HarnessError, InputError
from ctfs_harness.lab.parts import chosen_kernel
from ctfs_harness.programs.image_list import PARTS
from ctfs_harness.programs.in_guest import in_guest
from ctfs_harness.programs.target import UserProgram
from ctfs_harness.results import PROGRAM, SOURCES, result_path
from ctfs_harness.schema.crash import CTFS_KMOD, CrashResult, Failure, Program, Settings, TargetInfo
from ctfs_harness.schema.text import listed
from ctfs_harness.targets.ctfs.archive import read_archive
from ctfs_harness.targets.ctfs.kmod import CtfsKmod
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.targets.guest.again import changes, kernel_of, target_of
from ctfs_harness.targets.guest.carried import carry
from ctfs_harness.targets.guest.target import GuestTarget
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
        _check_destination(path, force)

    if save_workload:
        write_atomically(save_workload, failure.workload_text.encode(errors="surrogateescape"))
        show(f"Saved the workload as {save_workload}")
    advice = _or_else_advise(result, failure, tool)
    if program and other:
        advice = _or_else_compare(result, failure, program, flag, other)
        program = replace(program, check=other, dump=dump is not None, directory=str(Path.cwd()))
        result = replace(result, campaign=replace(result.campaign, program=program))

    info = result.campaign.target
    guest = info and _guest_target(info, folder, files, kernel)
    with _saving(save_image, bool(program and not guest)) as keys, advice:
        if guest:
            again = _replay_guest(result, failure, guest, folder, keys)
        elif program:
            again = _replay_program(result, failure, program, folder, keys)
        else:
            again = _replay_ctfs(result, failure, folder, keys, tool)
        if site := dropped_site(result, failure):
            show(f"Without the {site}:")
        show(bug_report(result, again, full=True))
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


def _guest_target(
    info: TargetInfo, folder: Path, files: tuple[Path, ...], kernel: str | None
) -> GuestTarget:
    if info.name == CTFS_KMOD:
        if files:
            raise InputError(f"--targets does not go with {CTFS_KMOD}: the result has its sources")
        return CtfsKmod(
            copy=Ctfs(read_archive(result_path(folder).with_name(SOURCES))),
            least_size=info.device_size,
            kernel=chosen_kernel(kernel) or kernel_of(info),
            locks_fence=info.locks_fence,
        )
    row = target_of(info, files)
    return GuestTarget(
        target=replace(row, crash_device=info.device_size, unit=info.unit),
        carried=carry(row),
        kernel=chosen_kernel(kernel) or kernel_of(info),
        locks_fence=info.locks_fence,
    )


def _replay_guest(
    result: CrashResult,
    failure: Failure,
    target: GuestTarget,
    folder: Path,
    keys: dict[str, object],
) -> Failure:
    assert result.campaign.target
    if failure.finding.recording:
        keys = {**keys, "recording": Recordings().text(failure, folder)}
    changed = listed(changes(result.campaign.target, target.info()))
    if changed and failure.finding.recording and failure.finding.crashes:
        progress.note(
            f"Changed since this result: {changed}. This checks the same crash image, which the "
            "old build wrote, with the new build's recovery. What the new build writes shows only "
            "in a new search."
        )
    elif changed:
        progress.note(f"Changed since this result: {changed}. This runs the workload again.")

    def line_at(site: str) -> str:
        return failure.source_lines.get(site) or ("" if changed else target.source_line(site))

    if program := result.campaign.program:
        runs = not failure.finding.recording
        tested = in_guest(program, target, runs=runs, mode=failure.mode)
        return replay(result, failure, tested.engine(), keys, line_at)
    return replay(result, failure, target.engine(), keys, line_at)


def _replay_ctfs(
    result: CrashResult, failure: Failure, folder: Path, keys: dict[str, object], tool: Path | None
) -> Failure:
    campaign = result.campaign
    ref_impl = read_archive(result_path(folder).with_name(SOURCES))
    target = Ctfs(ref_impl, recorder=campaign.settings.recorder, tool=tool)
    if (target.digest(), __version__) != (campaign.sources, campaign.version):
        progress.note("This result was made by another ctfs-harness, or from other sources.")
    return replay(result, failure, target.engine(), keys, target.source_line)


@contextmanager
def _or_else_advise(result: CrashResult, failure: Failure, tool: Path | None) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        if _is_bad_input(result, error):
            raise
        if result.campaign.program:
            show(f"To search for it again, run: {result.command}")
        else:
            show(f"To search for it again, save this workload as FILE:\n\n{failure.workload_text}")
            show(f"and run: {_command_to_search(result, failure, tool)}")
        if result.campaign.target and isinstance(error, StatePassesError):
            raise  # Its image was rebuilt, and a mended build has recovered it.
        raise CannotRunError(f"the failure cannot be rebuilt here: {error}") from error


@contextmanager
def _or_else_compare(
    result: CrashResult, failure: Failure, recorded: Program, flag: str, other: str
) -> Iterator[None]:
    """With another command, a failure that does not come back is the answer that was asked for."""
    try:
        yield
    except HarnessError as error:
        if _is_bad_input(result, error):
            raise
        where = "" if recorded.directory == str(Path.cwd()) else f" in {recorded.directory}"
        again = _with_checker(result.command, flag, other)
        show(f"To search the whole run with this {flag}, run{where}: {again}")
        if isinstance(error, StatePassesError):
            cause = f"was not reproduced: its state passes with this {flag}"
        elif isinstance(error, OtherRecoveryError):
            cause = (
                f"crashed a recovery, and the recovery of this {flag} stores otherwise. "
                "So that state does not arise with it, and the run must be searched again"
            )
        else:
            cause = f"cannot be tried with this {flag}: {error}"
        raise CannotRunError(f"{failure.id} {cause}") from error


def _is_bad_input(result: CrashResult, error: HarnessError) -> bool:
    """What another build of the harness stored is none, even if we cannot use it."""
    ours = result.versions.get("sources") == machine.origin(0).versions["sources"]
    return ours and isinstance(error, InputError)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        raise InputError("the result is damaged: its command has an open quote") from None


def _values_of(flag: str, command: str) -> list[str]:
    """Each use of the flag in a command line, with its value."""
    words = _words(command)
    apart = [word for pair in pairwise(words) if pair[0] == flag for word in pair]
    return apart + [word for word in words if word.startswith(f"{flag}=")]


def _with_checker(command: str, flag: str, other: str) -> str:
    """The same command line, with this in place of its --check or --dump."""
    words = iter(_words(command))
    kept: list[str] = []
    for word in words:
        if word == "--":
            kept += [word, *words]
        elif word.partition("=")[0] in ("--check", "--dump"):
            kept += [flag, other]
            if "=" not in word:
                next(words, None)
        else:
            kept.append(word)
    return shlex.join(kept)


def _command_to_search(result: CrashResult, failure: Failure, tool: Path | None) -> str:
    campaign, words = result.campaign, ["--workload", "FILE", "--mode", failure.mode]
    names = ["model", "depth", "budget", "seed", "timeout"]
    if info := campaign.target:
        words += ["--target", info.name, *_values_of("--targets", result.command)]
        words += ["--kernel", info.kernel_choice] if info.kernel_choice else []
        words += ["--locks-fence"] if info.locks_fence else []
    for name in names if info else [*names, "recorder", "schedules"]:
        value = getattr(campaign.settings, name)
        # A guest has defaults of its own for two of them.
        if value != getattr(Settings, name) or (info and name in ("budget", "timeout")):
            words += [f"--{name}", str(value)]
    others = {"--source": result.source, "--mutant": campaign.mutant, "--recorder-path": tool}
    words += [word for flag, given in others.items() if given for word in (flag, str(given))]
    words += ["--fence-audit"] if dropped_site(result, failure) else []
    return shlex.join(["ctfs-harness", "crash", *words])


@contextmanager
def _saving(image: Path | None, of_program: bool) -> Iterator[dict[str, object]]:
    """The keys that make a job save its image. It is kept even if the checker then goes wrong."""
    if not image:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix=".ctfs-harness-", dir=image.parent) as folder:
        saved = Path(folder, "image").absolute()
        keys = {"saved_as": str(image.parent.resolve() / image.name)} if of_program else {}
        try:
            yield {"save_image": str(saved), **keys}
        finally:
            if saved.exists():
                _move_image(saved / "image" if of_program else saved, image)


def _move_image(saved: Path, image: Path) -> None:
    parts, their_place = Path(f"{saved}{PARTS}"), Path(f"{image}{PARTS}")
    if not saved.exists():
        show(f"At this crash the image did not exist yet, so nothing is saved as {image}")
        return
    if parts.exists() and os.path.lexists(their_place):
        raise InputError(f"{their_place} exists, and the poolset's parts would go there")
    if parts.exists():
        parts.rename(their_place)
    if saved.is_dir():
        image.unlink(missing_ok=True)
    saved.replace(image)
    show(f"Saved the crash image, before recovery, as {image}")


def _check_destination(path: Path, force: bool) -> None:
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist, or cannot be written to")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if path.exists() and path.stat().st_size and not force:
        raise InputError(f"{path} exists; add --force to replace it")
