"""What to run when `replay` cannot settle a failure."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ctfs_harness import machine
from ctfs_harness.crash.replay import (
    OtherRecoveryError,
    StatePassesError,
    dropped_site,
)
from ctfs_harness.errors import CannotRunError, HarnessError, InputError
from ctfs_harness.schema.crash import CrashResult, Failure, Program, Settings
from ctfs_harness.terminal import show


@dataclass(frozen=True)
class Whereabouts:
    """What `replay` was told of this machine, and a new search needs too."""

    tool: Path | None
    files: tuple[Path, ...]
    kernel: str | None


def advise(result: CrashResult, failure: Failure, given: Whereabouts) -> None:
    if result.campaign.program:
        show(f"To search for it again, run: {result.command}")
    else:
        show(f"To search for it again, save this workload as FILE:\n\n{failure.workload_text}")
        show(f"and run: {_command_to_search(result, failure, given)}")


@contextmanager
def or_else_advise(result: CrashResult, failure: Failure, given: Whereabouts) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        if _is_bad_input(result, error):
            raise
        advise(result, failure, given)
        if result.campaign.target and isinstance(error, StatePassesError):
            raise  # Its image was rebuilt, and a mended build has recovered it.
        raise CannotRunError(f"the failure cannot be rebuilt here: {error}") from error


@contextmanager
def or_else_compare(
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


def _command_to_search(result: CrashResult, failure: Failure, given: Whereabouts) -> str:
    campaign, words = result.campaign, ["--workload", "FILE", "--mode", failure.mode]
    names = ["model", "depth", "budget", "seed", "timeout"]
    if info := campaign.target:
        files = [word for path in given.files for word in ("--targets", str(path))]
        words += ["--target", info.name, *(files or _values_of("--targets", result.command))]
        words += ["--kernel", kernel] if (kernel := given.kernel or info.kernel_choice) else []
        words += ["--locks-fence"] if info.locks_fence else []
    for name in names if info else [*names, "recorder", "schedules"]:
        value = getattr(campaign.settings, name)
        # A guest has defaults of its own for two of them.
        if value != getattr(Settings, name) or (info and name in ("budget", "timeout")):
            words += [f"--{name}", str(value)]
    others = {"--source": result.source, "--mutant": campaign.mutant, "--recorder-path": given.tool}
    words += [word for flag, each in others.items() if each for word in (flag, str(each))]
    words += ["--fence-audit"] if dropped_site(result, failure) else []
    return shlex.join(["ctfs-harness", "crash", *words])
