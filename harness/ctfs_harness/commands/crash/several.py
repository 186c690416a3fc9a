"""`crash --target A,B,C`: a campaign for each, and then the table of who keeps which promise."""

import io
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from ctfs_harness import interrupts, progress
from ctfs_harness.commands.crash.ctfs import CtfsOptions, crash_ctfs
from ctfs_harness.commands.crash.guest import IN_PROCESS, GuestOptions, crash_guest, guest_target
from ctfs_harness.commands.crash.search import SearchOptions, folder_name
from ctfs_harness.commands.crash.sections import given, refuse
from ctfs_harness.commands.report import report_promises, spare_a_run
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.results import ResultsFolder

_SUITE = "promises"


def crash_several(guest: GuestOptions, ctfs: CtfsOptions, search: SearchOptions) -> NoReturn:
    """Each is held to its own guarantee and to the stronger ones, unless --mode says otherwise."""
    refuse("goes with a single --target", "shard", "fence_audit", "save_corpus")
    if not given("mode"):
        ctfs = replace(ctfs, mode="all")
    if not ctfs.workloads and not ctfs.suites:
        ctfs = replace(ctfs, suites=(_SUITE,))
    targets = dict.fromkeys(
        replace(guest, name=name.strip()).resolved() for name in guest.name.split(",")
    )
    out = search.out or Path("results", _SUITE)
    folders = {each: out / folder_name(each.name) for each in targets}
    if len(set(folders.values())) < len(folders):
        raise InputError("two of these targets would share a folder; crash them one by one")
    for each in targets:  # A refusal must not come after an hour of another target.
        if each.name not in IN_PROCESS:
            guest_target(each, ctfs, search)[0].require_tools()

    ran: list[Path] = []
    gaps: list[str] = []
    with ResultsFolder(out) as folder:
        spare_a_run(out)
        folder.clear()
        for each, where in folders.items():
            progress.note(f"Crashing {each.name}, into {where}.")
            try:
                _crash_quietly(each, ctfs, replace(search, out=where))
                ran.append(where)
            except CannotRunError as error:
                gaps.append(f"{each.name} could not run: {error}")
                progress.note(gaps[-1].splitlines()[0])
            if interrupts.received():
                raise KeyboardInterrupt
    if not ran:
        raise CannotRunError("\n".join(gaps))
    sys.exit(report_promises(ran, out, gaps))


def _crash_quietly(guest: GuestOptions, ctfs: CtfsOptions, search: SearchOptions) -> None:
    """Its own summary would call a promise that it never made a failure."""
    with redirect_stdout(io.StringIO()), suppress(SystemExit):
        if guest.name in IN_PROCESS:
            crash_ctfs(replace(ctfs, mode=IN_PROCESS[guest.name] or ctfs.mode), search)
        crash_guest(guest, ctfs, search)
