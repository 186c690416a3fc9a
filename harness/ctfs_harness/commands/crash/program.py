"""`crash` on a user's own program."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import click

from ctfs_harness.commands.crash.search import SearchOptions, folder_name, run_and_exit
from ctfs_harness.commands.crash.sections import given
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.campaign import Campaign, program_group
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.errors import InputError
from ctfs_harness.programs.pool_file import check_image
from ctfs_harness.programs.target import MODE, TIMEOUT, UserProgram
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.schema.crash import Program


@click.option(
    "--image", metavar="PATH", help="Your program's pool, folder or PMDK poolset, before the run."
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
    from_marker: str | None
    to_marker: str | None
    argv: tuple[str, ...]

    @property
    def wanted(self) -> bool:
        return any(each is not None for each in (self.image, self.dump, self.check, self.trace))


def crash_program(program: ProgramOptions, search: SearchOptions) -> NoReturn:
    recorder = search.recorder if given("recorder") else "valgrind"
    settings = replace(
        search.settings(),
        modes=(MODE,),
        recorder=recorder,
        require_depth=given("depth") and search.depth > 1,
        schedules=_schedules(program, search.schedules, recorder),
        timeout=search.timeout if given("timeout") else TIMEOUT,
        all_repeats=search.all_repeats or search.require_exhaustive,
        from_marker=program.from_marker,
        to_marker=program.to_marker,
        time=search.seconds,
    )
    tested = _program(program)
    out = search.out or Path("results", folder_name(tested.name))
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
    campaign = Campaign(groups=(program_group(tested.name),), settings=settings, target=target)
    with storage.open_folder(out) as folder:
        target.results = folder.path
        runner = Runner(campaign, folder)
        run_and_exit(runner, lambda: local_pool(target, 1), search.fail_fast, "Interrupted.")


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
    check = options.judging_command(program.check, program.dump)
    if check is None:
        raise InputError(
            "--dump or --check is missing: give a command such as --dump './app dump {}'"
        )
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
