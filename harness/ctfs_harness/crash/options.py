"""The options that `crash` and `mutants` share, and their parameter types."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from ctfs_harness import processes
from ctfs_harness.crash.campaign import FUZZ, Group, distinct, suite_group, workload_group
from ctfs_harness.crash.standard import STANDARD, standard_group
from ctfs_harness.errors import InputError
from ctfs_harness.options import Name, completing
from ctfs_harness.schema.crash import MAX_SHARDS, MODES, Settings
from ctfs_harness.workloads import SUITES, builtin_names, load

MAX_JOBS = 1024
MAX_BUDGET = 100_000_000
MAX_TIMEOUT = 86_400
MAX_TIME = 7 * 24 * 3600

_TIME_UNITS = {"s": 1, "m": 60, "h": 3600}

workload = click.option(
    "--workload",
    "workloads",
    metavar="NAME|FILE",
    multiple=True,
    shell_complete=completing(builtin_names, files=True),
    help="A built-in workload, a suite's member such as seq2-17, or a file. Repeatable.",
)
_suite = partial(
    click.option, "--suite", "suites", multiple=True, help="Generated workloads. Repeatable."
)
suite = _suite(type=Name("suite", (STANDARD, *SUITES)))
suite_or_fuzz = _suite(type=Name("suite", (STANDARD, *SUITES, FUZZ)))
mode = click.option(
    "--mode",
    type=Name("mode", (*MODES, "both")),
    default="both",
    show_default=True,
    help="How ctFS overwrites.",
)
recorder_path = click.option(
    "--recorder-path",
    "tool",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="The valgrind that has the recorder, or the root of a Pin kit.",
)
ignore_file = click.option(
    "--ignore-file",
    "ignored",
    type=click.Path(path_type=Path, readable=False),
    metavar="PATH",
    multiple=True,
    help="A file or folder that the program changes and recovery never reads, such as a log. "
    "Repeatable.",
)
source = click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Build and test this copy of ref-impl/.",
)
depth = click.option(
    "--depth",
    type=click.IntRange(1, 4),
    metavar="N",
    default=Settings.depth,
    show_default=True,
    help="Crashes in a row: 2 also crashes recovery.",
)
budget = click.option(
    "--budget",
    type=click.IntRange(1, MAX_BUDGET),
    metavar="N",
    default=Settings.budget,
    show_default=True,
    help="The most states to check at one crash point. A point that needs more is reported as "
    "bounded. For a program, the default is lowered as far as 32 to keep near 1,000 checks.",
)
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**64 - 1),
    metavar="N",
    default=Settings.seed,
    show_default=True,
    help="For samples, random workloads, schedules and bounded points.",
)
jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, MAX_JOBS),
    metavar="N",
    default=lambda: min(processes.usable_cpus(), MAX_JOBS),
    show_default="one a processor",
    help="Workers on this machine.",
)


def modes_of(mode: str) -> tuple[str, ...]:
    return MODES if mode in ("both", "all") else (mode,)


def parse_shard(_ctx: click.Context, _param: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise click.BadParameter(f"{text!r} is not I/N with 1 <= I <= N <= {MAX_SHARDS}")
    return int(match[1]), int(match[2])


def parse_sample(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9})(%?)", text.strip())
    fraction = float(match[1]) / (100 if match[2] else 1) if match else 0
    if not 0 < fraction <= 1:
        raise click.BadParameter(f"{text!r} is not a share such as 5% or 0.05")
    return fraction


def parse_timeout(_ctx: click.Context, _param: click.Parameter, seconds: float) -> float:
    if not 0.001 <= seconds <= MAX_TIMEOUT:  # also refuses NaN
        raise click.BadParameter(f"{seconds} is not between 0.001 and {MAX_TIMEOUT} seconds")
    return seconds


def parse_time(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    part = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([hms])"
    parts = re.findall(part, text.lower()) if re.fullmatch(f"(?:{part} ?)+", text.lower()) else []
    seconds = sum(float(number) * _TIME_UNITS[unit] for number, unit in parts)
    if not 1 <= seconds <= MAX_TIME:
        raise click.BadParameter(f"{text!r} is not a time from 1s to 168h, such as 90m or 1h30m")
    return seconds


def choose_groups(
    workloads: Sequence[str],
    suites: Sequence[str],
    seed: int,
    sample: float | None = None,
    count: int | None = None,
    fuzz: Group | None = None,
    standard: Callable[[int, float | None], Group] = standard_group,
) -> tuple[Group, ...]:
    """With none named, the suite `standard`."""
    suites = [name for name in suites if name != FUZZ] if workloads or suites else [STANDARD]
    seeded = any(SUITES[name].seeded for name in suites if name != STANDARD)
    if sample is not None and not suites:
        instead = "the fuzzer takes --time or --count" if fuzz else "none is given"
        raise InputError(f"--sample takes a share of a --suite, and {instead}")
    if count is not None and not fuzz and not seeded:
        raise InputError("--count goes with --suite random or --suite fuzz")
    groups = [workload_group(load(name)) for name in workloads]
    for name in suites:
        if name == STANDARD:
            groups.append(standard(seed, sample))
            continue
        chosen = SUITES[name]
        if count is not None and chosen.seeded:
            chosen = replace(chosen, count=count)
        groups.append(suite_group(chosen, seed, sample))
    return distinct([*groups, fuzz] if fuzz else groups)


def judging_command(check: str | None, dump: str | None) -> str | None:
    """The one that was given, if any."""
    if check is not None and dump is not None:
        raise InputError(
            "give --dump or --check, not both. A dump fails a state by exiting with an error too, "
            "so one command can do both: --dump './app check {} >&2 && ./app dump {}'"
        )
    for flag, given in (("--check", check), ("--dump", dump)):
        if given is not None and not given.strip():
            raise InputError(f"{flag} takes a command, such as './app {flag[2:]} {{}}'")
    return check or dump
