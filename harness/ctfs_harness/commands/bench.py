"""`ctfs-harness bench`."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import click

from ctfs_harness import machine, options
from ctfs_harness.bench import campaign, planning, result, suites, targets
from ctfs_harness.errors import CannotRunError, Exit, InputError
from ctfs_harness.lab.host import DEFAULT_TMPFS
from ctfs_harness.lab.parts import KERNELS
from ctfs_harness.names import resolve_name
from ctfs_harness.reports import bench as report
from ctfs_harness.results import REPORT, ResultsFolder
from ctfs_harness.sizes import format_size
from ctfs_harness.text import printable

_EXITS = {"pass": Exit.OK, "fail": Exit.FAILURE, "incomplete": Exit.CANNOT_RUN}


@click.command("bench")
@click.option(
    "--compare",
    multiple=True,
    metavar="TARGET,...",
    help="Targets to run beside ctfs-sync, ctfs-strict and floor: "
    + ", ".join(name for name in targets.TARGETS if name not in targets.ALWAYS)
    + ".",
)
@click.option("--suite", multiple=True, metavar="SUITE,...", help="What to run.  [default: micro]")
@click.option("--workload", multiple=True, metavar="NAME,...", help="Only these workloads.")
@click.option(
    "--lab",
    type=options.Name("lab", ("auto", "host", "vm")),
    default="auto",
    help="Where to run. auto boots a guest if a target needs persistent memory.",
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
    help="Protection keys. This version has off only.",
)
@click.option(
    "--size",
    type=options.SIZE,
    help="The file's size; the paper's is 10G.  [default: 256M, or 32M under TCG; pswap 1G]",
)
@click.option(
    "--repeat",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Interleaved rounds.  [default: 5, or 3 under TCG]",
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
    type=options.Name("accelerator", ("auto", "kvm", "tcg")),
    default="auto",
    help="How a guest's processor runs. auto tries KVM once, and remembers.",
)
@click.option(
    "--kernel",
    type=options.Name("kernel", KERNELS),
    help="Which of Debian's kernels a guest boots.  [default: the distribution's own]",
)
@click.option(
    "--instructions/--no-instructions",
    default=True,
    help="After a run in a guest, count instructions in a second one.  [default: on]",
)
@click.option(
    "--tmpfs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Where the host lab keeps its files.  [default: {DEFAULT_TMPFS}]",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results/bench",
    show_default=True,
    metavar="DIR",
    help="The folder for result.json and report.html.",
)
def command(
    compare: tuple[str, ...],
    suite: tuple[str, ...],
    workload: tuple[str, ...],
    lab: str,
    backend: str,
    keys: str,
    size: int | None,
    repeat: int | None,
    seed: int,
    sync: str,
    accel: str,
    kernel: str | None,
    instructions: bool,
    tmpfs: Path | None,
    out: Path,
) -> None:
    """Time ctFS against the bare copy and against other file systems.

    \b
    Examples:
      ctfs-harness bench --compare tmpfs
      ctfs-harness bench --compare ext4-dax
      ctfs-harness bench --workload append --size 10G
      ctfs-harness bench --suite pswap
    """
    if size is not None and not planning.MIN_SIZE <= size <= planning.MAX_SIZE:
        limits = f"{format_size(planning.MIN_SIZE)} to {format_size(planning.MAX_SIZE)}"
        raise InputError(f"--size must be from {limits}, not {format_size(size)}")
    request = planning.Request(
        compare=_names("target", compare, [*targets.TARGETS, *targets.RESERVED]),
        workloads=_workloads(suite, workload),
        workloads_named=bool(workload),
        backend=backend,
        kernel=kernel,
        lab=lab,
        size=size,
        repeat=repeat,
        seed=seed,
        sync_each=sync == "each",
        accelerator=accel,
        tmpfs=tmpfs or DEFAULT_TMPFS,
    )
    if compare and all(suites.SUITES[name].own_targets for name, _ in request.workloads):
        raise InputError("--compare does not apply to the pswap suite, which has its own targets")
    if keys == "on":
        raise CannotRunError("this version has no protection keys; use --keys off")

    folder = ResultsFolder(out)
    header, started = machine.result_header("bench", seed), time.monotonic()
    fields = result.describe(campaign.measure(request, instructions))
    document = {**header, "seconds": round(time.monotonic() - started, 3), **fields}

    folder.clear()
    folder.write_result(document)
    page = folder.write(REPORT, report.render_html(document))
    click.echo(report.render_text(document))
    click.echo(f"Report: {printable(str(page))}")
    sys.exit(_EXITS[document["verdict"]])


def _names(kind: str, given: Iterable[str], known: list[str]) -> tuple[str, ...]:
    """The names in an option that may be repeated, and may hold commas."""
    words = [word for value in given for word in value.strip().removesuffix(",").split(",")]
    return tuple(dict.fromkeys(resolve_name(kind, word, known) for word in words))


def _workloads(
    suite_names: Iterable[str], workload_names: Iterable[str]
) -> tuple[tuple[str, str], ...]:
    chosen = _names("suite", suite_names, [*suites.SUITES, *suites.RESERVED]) or ("micro",)
    for name in chosen:
        if name not in suites.SUITES:
            offered = ", ".join(suites.SUITES)
            raise CannotRunError(f"this version cannot run the suite {name}; it has {offered}")
    every = [(suite, name) for suite in chosen for name in suites.SUITES[suite].workloads]
    wanted = _names("workload", workload_names, [name for _, name in every])
    return tuple(pair for pair in every if not wanted or pair[1] in wanted)
