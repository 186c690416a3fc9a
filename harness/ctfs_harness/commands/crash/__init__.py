"""`ctfs-harness crash`: one command line for every kind of target."""

import click

from ctfs_harness.commands.crash.ctfs import CtfsOptions, crash_ctfs
from ctfs_harness.commands.crash.guest import IN_PROCESS, GuestOptions, crash_guest, in_process
from ctfs_harness.commands.crash.program import (
    ProgramOptions,
    crash_program,
    crash_program_in_guest,
)
from ctfs_harness.commands.crash.search import SearchOptions
from ctfs_harness.commands.crash.sections import SectionedCommand, given
from ctfs_harness.commands.crash.several import crash_several
from ctfs_harness.errors import InputError


@click.command(
    "crash",
    cls=SectionedCommand,
    short_help="Crash a file system, or your own program, at every point.",
    sections={
        "Testing ctFS": CtfsOptions,
        "Testing any file system, with the options above": GuestOptions,
        "Testing your own program": ProgramOptions,
        "The search, for all": SearchOptions,
    },
)
def command(
    ctfs: CtfsOptions, guest: GuestOptions, program: ProgramOptions, search: SearchOptions
) -> None:
    """Crash ctFS at every point of some workloads, and recover and check each state.

    With no workload it runs the suite `standard`, which has all that a change to ctFS needs.

    With --target, do the same to another file system, kernel included. Its default suite is seq1.

    With --image, and --dump or --check, do the same to a program with its data in mapped files.
    With --target, any program is crashed on that file system, in the directory {}.

    \b
    Examples:
      ctfs-harness crash --workload append
      ctfs-harness crash --workload append --mutant no-fence-data-size
      ctfs-harness crash --source ~/my-ref-impl
      ctfs-harness crash --suite seq3 --sample 5% --seed 7 --shard 2/4
      ctfs-harness crash --target ext4-dax --suite seq1
      ctfs-harness crash --target nova --targets peers.toml --suite seq2
      ctfs-harness crash --target ctfs,ext4-dax,xfs-dax
      ctfs-harness crash --image pool --dump './app dump {}' -- ./app run pool
      ctfs-harness crash --image pool --check './app check {}' -- ./app run pool
      ctfs-harness crash --image pool.before --check './app check {}' --trace stores.log
      ctfs-harness crash --target ext4-dax --dump 'sqlite3 {}/db .dump' -- sqlite3 {}/db SQL
    """
    if "," in guest.name:
        if program.argv or command.given_of(ProgramOptions):
            raise InputError("a program goes with a single --target")
        crash_several(guest, ctfs, search)
    guest = guest.resolved()
    if given("name") and (program.wanted or program.argv):
        crash_program_in_guest(program, guest, ctfs, search)
    if program.wanted:
        if flags := command.given_of(GuestOptions):
            raise InputError(f"{flags[0]} goes with --target, which names the file system")
        if flags := command.given_of(CtfsOptions):
            raise InputError(f"{flags[0]} is for ctFS, and does not go with --image")
        crash_program(program, search)
    if program.argv:
        raise InputError(
            f"unexpected argument {program.argv[0]!r}; name a workload with --workload, "
            "or give a program its --image, and --dump or --check"
        )
    if flags := command.given_of(ProgramOptions):
        raise InputError(f"{flags[0]} goes with --image")
    if guest.name in IN_PROCESS:
        crash_ctfs(in_process(guest, ctfs), search)
    crash_guest(guest, ctfs, search)
