"""`ctfs-harness bench`."""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from ctfs_harness import interrupts, machine, options
from ctfs_harness.bench import campaign, sizing, suites
from ctfs_harness.bench.model import Job, Suite
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.result import describe
from ctfs_harness.crash.options import parse_time
from ctfs_harness.errors import EXIT_CODES, InputError
from ctfs_harness.lab.base import PM_MODES
from ctfs_harness.lab.host import DEFAULT_TMPFS
from ctfs_harness.lab.parts import KERNEL_HELP, KERNEL_METAVAR, chosen_kernel
from ctfs_harness.names import resolve_name
from ctfs_harness.results import REPORT, ResultsFolder
from ctfs_harness.schema.bench import TIGHT
from ctfs_harness.schema.text import format_size, printable
from ctfs_harness.targets import catalogue
from ctfs_reports import bench as report

_MAX_THREADS = 1024
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("bench")
@click.option(
    "--compare",
    multiple=True,
    metavar="TARGET,...",
    shell_complete=options.completing(catalogue.load),
    help="Targets to run beside ctfs-sync, ctfs-strict and floor, such as tmpfs, ext4-dax, "
    "xfs-dax, nova or madfs. `ctfs-harness list targets` shows them all.",
)
@click.option(
    "--targets",
    multiple=True,
    type=_FILE,
    metavar="FILE",
    help=f"Your builds of the peers, or new targets, in TOML.  [default: ${catalogue.VARIABLE}]",
)
@click.option(
    "--suite",
    multiple=True,
    metavar="SUITE,...",
    shell_complete=options.completing(lambda: [*suites.SUITES, "all"]),
    help=f"What to run: {', '.join(suites.SUITES)} or all.  [default: micro]",
)
@click.option(
    "--workload",
    multiple=True,
    metavar="NAME,...",
    shell_complete=options.completing(
        lambda: [name for each in suites.SUITES.values() for name in each.workloads]
    ),
    help="Only these workloads.",
)
@click.option(
    "--fio-job",
    multiple=True,
    type=_FILE,
    metavar="FILE",
    help="Your own job file, in place of the fio suite's.",
)
@click.option(
    "--threads",
    default=",".join(map(str, suites.THREADS)),
    show_default=True,
    metavar="N,...",
    help="Thread counts for fxmark and fio. filebench takes the largest.",
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 3600),
    default=suites.SECONDS,
    show_default=True,
    metavar="N",
    help="How long each run of filebench lasts.",
)
@click.option(
    "--lab",
    type=options.Name("lab", ("auto", "host", "vm")),
    default="auto",
    help="Where to run. auto boots a guest if a target needs persistent memory.",
)
@click.option(
    "--device",
    type=click.Path(path_type=Path),
    metavar="DEVICE",
    help="Real PM on this machine, such as /dev/pmem0 or /dev/dax0.0. It is ERASED, so give "
    "--erase-device too.",
)
@click.option("--erase-device", is_flag=True, help="Confirm that all on --device may be destroyed.")
@click.option(
    "--pm-mode",
    type=options.Name("mode", PM_MODES),
    help="What ctFS and the floor run on in a guest. Other targets get what they need.  "
    "[default: fsdax]",
)
@click.option(
    "--backend",
    type=options.Name("back end", ("auto", "embedded", "kmod")),
    default="auto",
    help="ctFS's back end. auto is the kernel module in a guest, and embedded elsewhere.",
)
@click.option(
    "--keys",
    type=options.Name("setting", ("on", "off")),
    default="off",
    help="Protection keys for ctFS. To see both in one run, compare ctfs-sync-keys.",
)
@click.option(
    "--size",
    type=options.size,
    help="The size of the data; the paper's is 10G.  [default: 256M, or 32M under TCG]",
)
@click.option(
    "--repeat",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Exactly this many rounds.  [default: 5, or 3 under TCG, and more within --time]",
)
@click.option(
    "--time",
    metavar="TIME",
    callback=parse_time,
    help=f"Add rounds for this long, such as 10m, or until each ratio is within {TIGHT:.0%}.  "
    f"[default: {campaign.HOST_SECONDS}s, or {campaign.GUEST_SECONDS}s in a guest]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    metavar="N",
    help="Chooses the offsets and the data.",
)
@click.option(
    "--sync",
    type=options.Name("setting", ("end", "each")),
    default="end",
    help="Kernel file systems get one timed fsync at the end (the default), or O_DSYNC.",
)
@click.option(
    "--accel",
    "accelerator",
    type=options.Name("accelerator", ("auto", "kvm", "tcg")),
    default="auto",
    help="How a guest's processor runs. auto tries KVM once, and remembers.",
)
@click.option(
    "--kernel",
    metavar=KERNEL_METAVAR,
    help=KERNEL_HELP,
)
@click.option(
    "--times/--no-times",
    default=True,
    help="--no-times only counts instructions, which other load does not disturb.",
)
@click.option(
    "--instructions/--no-instructions",
    default=True,
    help="After a run in a guest, count instructions in a second one.  [default: on]",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 10**6),
    metavar="SECONDS",
    help="When one command counts as hung.  [default: minutes, by the size]",
)
@click.option(
    "--tmpfs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Where the host lab keeps its files.  [default: {DEFAULT_TMPFS}]",
)
@click.option("--tables", is_flag=True, help="Print every figure, and not only the answer.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results/bench",
    show_default=True,
    metavar="DIR",
    help="The folder for result.json and report.html.",
)
def command(out: Path, times: bool, instructions: bool, tables: bool, **given: Any) -> None:
    """Time ctFS against the bare copy and against other file systems.

    \b
    Examples:
      ctfs-harness bench --compare tmpfs
      ctfs-harness bench --compare ext4-dax
      ctfs-harness bench --workload append --size 10G
      ctfs-harness bench --suite ycsb,fxmark --compare tmpfs
      ctfs-harness bench --suite all --targets peers.toml --compare nova,madfs
    """
    request = _request(**given)
    if not times and (not instructions or request.lab == "host" or request.device):
        raise InputError("--no-times leaves the instruction counts, which are taken in a guest")

    with ResultsFolder(out) as folder:
        origin, started = machine.origin(request.seed), time.monotonic()
        runs = campaign.measure(request, times, instructions)
        result = describe(runs, origin, time.monotonic() - started)

        with interrupts.deferred():
            folder.clear()
            folder.write_result(result)
        page = folder.write(REPORT, report.render_html(result))
    click.echo(report.render_text(result, tables))
    click.echo(f"Report: {printable(str(page))}")
    sys.exit(EXIT_CODES[result.verdict])


def check_arguments(words: Iterable[str]) -> None:
    """Raises what the command would for a mistake in them, and runs nothing."""
    given = command.make_context("bench", list(words)).params
    others = ("out", "times", "instructions", "tables")
    _request(**{name: value for name, value in given.items() if name not in others})


def _request(
    *,
    compare: tuple[str, ...],
    targets: tuple[Path, ...],
    suite: tuple[str, ...],
    workload: tuple[str, ...],
    fio_job: tuple[Path, ...],
    threads: str,
    seconds: int,
    lab: str,
    device: Path | None,
    erase_device: bool,
    keys: str,
    size: int | None,
    sync: str,
    kernel: str | None,
    timeout: int | None,
    tmpfs: Path | None,
    **plain: Any,
) -> Request:
    """`plain` has the options that a request takes as they are."""
    if size is not None and not sizing.MIN_SIZE <= size <= sizing.MAX_SIZE:
        limits = f"{format_size(sizing.MIN_SIZE)} to {format_size(sizing.MAX_SIZE)}"
        raise InputError(f"--size must be from {limits}, not {format_size(size)}")
    if plain["repeat"] and plain["time"]:
        raise InputError("--repeat fixes the number of rounds, and --time adds to it; give one")
    if device and not erase_device:
        raise InputError(f"--device destroys all that is on {device}; confirm with --erase-device")
    if erase_device and not device:
        raise InputError("--erase-device confirms --device, which is missing")
    if device and lab == "vm":
        raise InputError("--device runs on this machine; leave out --lab vm")
    if plain["pm_mode"] and (device or lab == "host"):
        raise InputError("--pm-mode is for a guest; a --device is used in the mode that it has")
    if kernel and (device or lab == "host"):
        raise InputError("--kernel is for a guest; this machine runs the kernel that it has")

    known = catalogue.load(targets, suites.SUITES)
    offered = suites.configured(_threads(threads), seconds, fio_job)
    jobs = _jobs(offered, suite or (("fio",) if fio_job else ()), workload)
    for job in jobs:
        if timeout and job.workload.seconds and seconds >= timeout:
            raise InputError(f"{job.name} runs for {seconds} s, so --timeout must be longer")
    if fio_job and all(job.suite.name != "fio" for job in jobs):
        raise InputError("--fio-job belongs to the fio suite; add it to --suite")
    if compare and all(job.suite.own_targets for job in jobs):
        raise InputError("--compare does not apply to the pswap suite, which has its own targets")
    return Request(
        jobs=jobs,
        jobs_named=bool(workload),
        compare=tuple(
            suites.with_known_parts(known[name]) for name in _names("target", compare, known)
        ),
        kernel=chosen_kernel(kernel),
        lab=lab,
        device=device,
        size=size,
        sync_each=sync == "each",
        keys=keys == "on",
        timeout=timeout,
        tmpfs=tmpfs or DEFAULT_TMPFS,
        **plain,
    )


def _words(given: Iterable[str]) -> list[str]:
    """Those of an option that may be repeated, and may hold commas."""
    return [word.strip() for value in given for word in value.strip().removesuffix(",").split(",")]


def _names(kind: str, given: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(resolve_name(kind, word, known) for word in _words(given)))


def _threads(text: str) -> list[int]:
    counts = [int(word) if word.isdecimal() and len(word) < 9 else 0 for word in _words([text])]
    if not all(1 <= count <= _MAX_THREADS for count in counts):
        raise InputError(f"--threads takes numbers from 1 to {_MAX_THREADS}, such as 1,2,4")
    return sorted(set(counts))


def _jobs(
    offered: Mapping[str, Suite], suite_names: Iterable[str], workload_names: Iterable[str]
) -> tuple[Job, ...]:
    """Without a suite, a workload is looked for in all of them."""
    chosen = _names("suite", suite_names, [*offered, "all"])
    if "all" in chosen or (workload_names and not chosen):
        chosen = tuple(offered)
    every = [
        Job(offered[name], each) for name in chosen or ["micro"] for each in offered[name].workloads
    ]
    wanted = {_workload(word, every) for word in _words(workload_names)}
    return tuple(job for job in every if not wanted or job.name in wanted)


def _workload(word: str, jobs: Sequence[Job]) -> str:
    try:
        return resolve_name("workload", word, [job.name for job in jobs])
    except InputError:
        stem, _, number = word.lower().rpartition("-")
        if word.lower() in suites.SUITES:
            raise InputError(f"{word} is a suite; use --suite {word.lower()}") from None
        if number.isdecimal() and any(
            job.name == f"{stem}-{job.workload.threads}" and not job.suite.own_targets
            for job in jobs
        ):
            raise InputError(f"{word[:100]} needs --threads {number[:20]}") from None
        raise
