"""`crash` on a user's own program."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import click

from ctfs_harness.commands.crash.ctfs import CtfsOptions
from ctfs_harness.commands.crash.guest import IN_PROCESS, GuestOptions, guest_target, in_mode_of
from ctfs_harness.commands.crash.search import SearchOptions, folder_name, run_and_exit
from ctfs_harness.commands.crash.sections import given, refuse
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.campaign import Campaign, program_group
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.errors import InputError
from ctfs_harness.options import size
from ctfs_harness.programs.in_guest import in_guest
from ctfs_harness.programs.pool_file import check_image
from ctfs_harness.programs.target import MODE, TIMEOUT, UserProgram
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.schema.crash import CTFS_KMOD, MODES, Program, Settings
from ctfs_harness.targets.crashable import Crashable
from ctfs_harness.targets.ctfs.kmod import CtfsKmod

_BUDGET_IN_GUEST = 16
_OF_WORKLOADS = (
    *("workloads", "suites", "sample", "count", "corpora", "save_corpus"),
    *("fence_audit", "shard", "scheduler", "resume"),
)


@click.option(
    "--image",
    metavar="PATH",
    help="Your program's pool, folder or PMDK poolset, before the run. With --target, a folder "
    "that has the first contents of {}.",
)
@click.option(
    "--dump",
    metavar="'CMD {}'",
    help="A shell command that recovers {}, a copy of a crash image, and prints its contents. "
    "They must be those from before or after the operation that was crashed.",
)
@click.option(
    "--check",
    metavar="'CMD {}'",
    help="In place of that, a shell command that exits with 0 if {} is consistent.",
)
@click.option("--trace", metavar="FILE", help="A trace or a pmemcheck log, in place of a program.")
@click.option(
    "--no-prune",
    is_flag=True,
    help="Run that command as it is, and not under Valgrind. No image is then skipped, and its "
    "recovery is not crashed.",
)
@options.ignore_file
@click.option(
    "--bring",
    "brought",
    multiple=True,
    type=click.Path(exists=True),
    metavar="PATH",
    help="With --target: a file or folder that the guest needs, and that no command names.",
)
@click.option(
    "--device-size",
    metavar="SIZE",
    type=size,
    help="With --target: make the device at least this large.",
)
@click.option(
    "--from",
    "from_marker",
    metavar="MARKER",
    help="Crash only from each marker with this text to the next --to, or else to the end.",
)
@click.option("--to", "to_marker", metavar="MARKER", help="Crash only up to this marker.")
@click.argument("argv", nargs=-1, metavar="[-- PROGRAM ARGS...]")
@dataclass(frozen=True)
class ProgramOptions:
    image: str | None
    dump: str | None
    check: str | None
    trace: str | None
    no_prune: bool
    ignored: tuple[Path, ...]
    brought: tuple[str, ...]
    device_size: int | None
    from_marker: str | None
    to_marker: str | None
    argv: tuple[str, ...]

    @property
    def wanted(self) -> bool:
        return any(each is not None for each in (self.image, self.dump, self.check, self.trace))


def crash_program(program: ProgramOptions, search: SearchOptions) -> NoReturn:
    refuse("goes with --target, which names a file system", "brought", "device_size")
    recorder = search.recorder if given("recorder") else "valgrind"
    settings = replace(
        _settings(search.settings(), program, search),
        recorder=recorder,
        schedules=_schedules(program, search.schedules, recorder),
    )
    tested = _program(program)
    out = _folder(tested, search)
    check_image(Path(tested.image), must_exist=tested.trace is not None, results=out)
    target = UserProgram(
        tested,
        fit_budget=not (given("budget") or search.require_exhaustive),
        jobs=search.jobs,
        fail_fast=search.fail_fast,
        tool=search.tool and search.tool.absolute(),
        ignored=program.ignored,
        records_checker=not program.no_prune,
    )
    _run(tested, target, settings, search)


def crash_program_in_guest(
    program: ProgramOptions, guest: GuestOptions, ctfs: CtfsOptions, search: SearchOptions
) -> NoReturn:
    refuse("is for workloads, and does not go with a program", *_OF_WORKLOADS)
    if ctfs.mode in ("both", "all") and given("mode"):
        raise InputError(f"--mode {ctfs.mode}: a program runs in one mode at a time")
    refuse("is for a pool, and does not go with --target", "trace", "no_prune", "ignored")
    if given("schedules") and search.schedules > 2:
        raise InputError("--schedules: on a target a program has 1, or 2 with the run that is held")
    if not program.argv:
        raise InputError("the program is missing: give it after --, with {} for its directory")
    if program.image is not None and not Path(program.image).is_dir():
        raise InputError(
            f"{program.image} is no folder; with --target, --image has the first contents"
        )
    tested = Program(
        image=program.image or "",
        pool=os.path.realpath(program.image) if program.image else "",
        check=_judging_command(program),
        dump=program.dump is not None,
        directory=str(Path.cwd()),
        argv=program.argv,
        brought=tuple(map(os.path.abspath, program.brought)),
    )
    if guest.name in IN_PROCESS:  # Only ctFS as it ships can run a program.
        guest, ctfs = replace(guest, name=CTFS_KMOD), in_mode_of(guest, ctfs)
    file_system, settings = guest_target(guest, ctfs, search)
    is_prompt = isinstance(file_system, CtfsKmod) or file_system.target.guarantee in MODES
    fits = not (given("budget") or search.require_exhaustive)
    settings = replace(
        _settings(settings, program, search),
        modes=settings.modes[:1],
        schedules=search.schedules if given("schedules") else 1 if is_prompt else 2,
        budget=search.budget if given("budget") or not fits else _BUDGET_IN_GUEST,
    )
    file_system = replace(
        file_system, least_size=max(file_system.least_size, program.device_size or 0)
    )
    file_system.require_tools()
    target = in_guest(
        tested, file_system, mode=settings.modes[0], fit_budget=fits, fail_fast=search.fail_fast
    )
    _run(tested, target, settings, search)


def _settings(settings: Settings, program: ProgramOptions, search: SearchOptions) -> Settings:
    return replace(
        settings,
        modes=(MODE,),
        require_depth=given("depth") and search.depth > 1,
        timeout=search.timeout if given("timeout") else TIMEOUT,
        all_repeats=search.all_repeats or search.require_exhaustive,
        from_marker=program.from_marker,
        to_marker=program.to_marker,
        time=search.seconds,
    )


def _folder(tested: Program, search: SearchOptions) -> Path:
    return search.out or Path("results", folder_name(tested.name))


def _run(tested: Program, target: Crashable, settings: Settings, search: SearchOptions) -> NoReturn:
    campaign = Campaign(groups=(program_group(tested.name),), settings=settings, target=target)
    with storage.open_folder(_folder(tested, search)) as folder:
        if isinstance(target, UserProgram):
            target.results = folder.path
        runner = Runner(campaign, folder)
        run_and_exit(runner, lambda: local_pool(target, 1), search.fail_fast, "Interrupted.")


def _judging_command(program: ProgramOptions) -> str:
    check = options.judging_command(program.check, program.dump)
    if check is None:
        raise InputError(
            "--dump or --check is missing: give a command such as --dump './app dump {}'"
        )
    return check


def _schedules(program: ProgramOptions, wanted: int, recorder: str) -> int:
    if program.trace is None and RECORDERS[recorder].schedules:
        return wanted
    if given("schedules") and wanted > 1:
        source = "a --trace holds" if program.trace is not None else f"{recorder} records"
        raise InputError(f"--schedules: {source} only the one schedule that happened")
    return 1


def _program(program: ProgramOptions) -> Program:
    image, trace, argv = program.image, program.trace, program.argv
    if image is None:
        raise InputError("--image is missing: it names the pool as it is before the run")
    check = _judging_command(program)
    if bool(argv) == (trace is not None):
        raise InputError("give either a program, after --, or --trace FILE")
    return Program(
        image=image,
        pool=os.path.realpath(image),
        check=check,
        dump=program.dump is not None,
        directory=str(Path.cwd()),
        argv=argv,
        trace=trace,
    )
