"""`ctfs-harness nightly`."""

import shlex
import sys
from datetime import datetime, timezone
from pathlib import Path

import click

from ctfs_harness import interrupts, progress
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.commands import bench
from ctfs_harness.crash import options
from ctfs_harness.errors import EXIT_CODES, InputError
from ctfs_harness.nightly import collect, site
from ctfs_harness.nightly.runner import run_night
from ctfs_harness.nightly.stages import STAGES, Plan
from ctfs_harness.options import Name
from ctfs_harness.results import INDEX
from ctfs_harness.schema.crash import MAX_SHARDS
from ctfs_harness.schema.night import StageRecord
from ctfs_harness.targets import catalogue
from ctfs_harness.terminal import show
from ctfs_reports.history import render_text
from ctfs_reports.units import format_duration


def _parse_words(_ctx: click.Context, _param: click.Parameter, text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise click.BadParameter(f"{text!r}: {error}") from error


@click.command("nightly", short_help="Run everything within a time budget, and add it to a site.")
@click.option(
    "--time",
    "budget",
    metavar="TIME",
    default="4h",
    show_default=True,
    callback=options.parse_time,
    help="The budget, such as 90m. The stages share it.",
)
@click.option(
    "--site",
    "home",
    type=click.Path(path_type=Path),
    metavar="DIR",
    default="results/site",
    show_default=True,
    help="The static site, which gains a night.",
)
@click.option(
    "--stage",
    "only",
    type=Name("stage", STAGES),
    metavar="NAME",
    multiple=True,
    help=f"Only this one of {', '.join(STAGES)}. Repeatable.",
)
@click.option(
    "--skip", type=Name("stage", STAGES), metavar="NAME", multiple=True, help="Not this one."
)
@click.option(
    "--targets",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    multiple=True,
    help="A targets file, as for `bench`. Its peers are crashed and measured in a guest.",
)
@click.option(
    "--bench-options",
    metavar="WORDS",
    default="",
    callback=_parse_words,
    help="More options for both benchmark stages, such as '--suite micro --size 8M'.",
)
@click.option(
    "--slices",
    type=click.IntRange(1, MAX_SHARDS),
    metavar="N",
    show_default="as few as fit the budget",
    help="Cut seq3 into N slices, which take turns by date.",
)
@click.option(
    "--date",
    "day",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    show_default="today, in UTC",
    help="Names the night, picks seq3's slice and seeds the random and fuzzed workloads.",
)
@options.jobs
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=options.parse_shard,
    help="Run the Ith of N shares of the crash suites. Only the first runs the other stages.",
)
@click.option(
    "--collect",
    "parts",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Run nothing, and make one night of the sites in DIR that separate jobs wrote.",
)
@click.option(
    "--keep",
    type=click.IntRange(1),
    metavar="N",
    show_default="all",
    help="Remove all but the last N nights.",
)
def command(
    *,
    budget: float,
    home: Path,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    targets: tuple[Path, ...],
    bench_options: tuple[str, ...],
    slices: int | None,
    day: datetime | None,
    jobs: int,
    shard: tuple[int, int],
    parts: Path | None,
    keep: int | None,
) -> None:
    """Run the crash suites, the mutants, the recorders, the module's tests and the benchmarks.

    A stage that fails or runs out of time is shown, and the others still run. The exit code is 1
    if a stage found a failure, and else 3 if one did not finish.

    \b
    Examples:
      ctfs-harness nightly --time 6h --site /srv/www/ctfs --targets peers.toml
      ctfs-harness nightly --time 20m --skip module --skip crash-guest --skip bench-guest
    """
    stages = tuple(name for name in STAGES if name in (only or STAGES) and name not in skip)
    if not stages:
        raise InputError("--stage and --skip leave no stage to run")
    known = catalogue.load(targets, SUITES)
    plan = Plan(
        day=(day or datetime.now(timezone.utc)).date(),
        budget=budget,
        jobs=jobs,
        stages=stages,
        named=bool(only),
        shard=shard[0],
        shards=shard[1],
        slices=slices,
        targets=targets,
        peers=catalogue.peers(known),
        foreseen=catalogue.foreseen_skips(known),
        crashable_peers=tuple(catalogue.crashable_peers(known)),
        bench_options=bench_options,
        corpus=home / site.CORPUS if (home / site.CORPUS).exists() else None,
    )
    if bench_options:
        _check_benchmarks(plan)
    found = collect.read_parts(parts, plan.day) if parts else []
    with site.open_site(home) as index, site.new_night(home, plan.day) as night:
        try:
            if parts:
                collect.collect(night, plan, found)
            else:
                run_night(night, plan, _announce)
        except KeyboardInterrupt:
            progress.note("Interrupted. What the stages found is kept.")

        with interrupts.deferred():
            # Other shards of this night must start from the same corpus, so --collect grows it.
            if parts or plan.shards == 1:
                site.grow_corpus(home, night.path)
            entry = site.write_night_page(night)
            if keep:
                site.prune(home, keep, spared=night.path)
            site.write_index(index)
    show(f"{render_text([entry])}\nReport: {home / INDEX}")
    sys.exit(EXIT_CODES[entry.verdict])


def _check_benchmarks(plan: Plan) -> None:
    """They run last, so a mistake would show only hours later."""
    for name in plan.stages:
        first, *words = STAGES[name].arguments(plan)
        try:
            if first == "bench":
                bench.check_arguments(words)
        except click.UsageError as error:
            raise InputError(f"--bench-options, for {name}: {error.format_message()}") from error
        except InputError as error:
            raise InputError(f"--bench-options, for {name}: {error}") from error


def _announce(record: StageRecord) -> None:
    progress.note(f"{record.name}: {record.status}, after {format_duration(record.seconds)}")
