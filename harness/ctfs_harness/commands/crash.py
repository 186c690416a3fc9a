"""`ctfs-harness crash`."""

import importlib.util
import re
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import click

from ctfs_harness import progress, sources
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.crash.edits import edits_of
from ctfs_harness.crash.pool import Pool, local_pool
from ctfs_harness.crash.result import MODELS, Settings
from ctfs_harness.crash.runner import Runner
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.mutants.catalogue import find_mutant, mutate
from ctfs_harness.options import Name, out_option
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.reports.summary import render_text
from ctfs_harness.terminal import show_outcome
from ctfs_harness.verdicts import EXIT_CODES


@click.command("crash", short_help="Crash ctFS at every point of some workloads.")
@options.workload
@options.suite
@click.option(
    "--sample",
    metavar="SHARE",
    callback=options.parse_sample,
    help="Run a seeded share of each suite, such as 5%.",
)
@click.option(
    "--count",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="How many workloads --suite random has.",
)
@options.mode
@click.option(
    "--model",
    type=Name("model", MODELS),
    default=Settings.model,
    show_default=True,
    help="With eADR, the processor's caches are persistent.",
)
@click.option(
    "--recorder", type=Name("recorder", RECORDERS), default=Settings.recorder, show_default=True
)
@click.option("--mutant", metavar="NAME", help="Plant this bug or control first.")
@options.source
@options.depth
@options.budget
@click.option(
    "--require-exhaustive", is_flag=True, help="A bounded point makes the run incomplete."
)
@click.option(
    "--schedules",
    type=click.IntRange(1, 100_000),
    metavar="N",
    default=Settings.schedules,
    show_default=True,
    help="Schedules for each workload that has threads.",
)
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    default=Settings.timeout,
    show_default=True,
    callback=options.parse_timeout,
    help="For one recovery and its checks.",
)
@click.option(
    "--fence-audit",
    is_flag=True,
    help="Drop each flush and fence site in turn, and report which are needed.",
)
@click.option(
    "--pruning-audit",
    type=click.IntRange(0, 1000),
    metavar="[N]",
    is_flag=False,
    flag_value=1,
    default=0,
    help="Choose each state's unread stores again, N times (1), and require the same outcome.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first workload that fails.")
@options.seed
@options.jobs
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=options.parse_shard,
    help="Run the Ith of N shares. `report` merges them.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--resume", is_flag=True, help="Continue the same command's interrupted campaign.")
@out_option("results/NAME")
@click.option("--image", hidden=True)
@click.option("--check", hidden=True)
@click.option("--trace", hidden=True)
@click.argument("program", nargs=-1, metavar="")
def command(
    *,
    workloads: tuple[str, ...],
    suites: tuple[str, ...],
    sample: float | None,
    count: int | None,
    mode: str,
    model: str,
    recorder: str,
    mutant: str | None,
    source: Path | None,
    depth: int,
    budget: int,
    require_exhaustive: bool,
    schedules: int,
    timeout: float,
    fence_audit: bool,
    pruning_audit: int,
    fail_fast: bool,
    seed: int,
    jobs: int,
    shard: tuple[int, int],
    scheduler: str | None,
    resume: bool,
    out: Path | None,
    image: str | None,
    check: str | None,
    trace: str | None,
    program: tuple[str, ...],
) -> None:
    """Crash ctFS at every point of some workloads, and recover and check each state.

    \b
    Examples:
      ctfs-harness crash --workload append
      ctfs-harness crash --workload append --mutant no-fence-data-size
      ctfs-harness crash --suite seq1 --source ~/my-ref-impl
      ctfs-harness crash --suite seq3 --sample 5% --seed 7 --shard 2/4
    """
    if (image, check, trace) != (None, None, None):
        raise CannotRunError("this version tests ctFS only: it has no --image, --check or --trace")
    if program:
        raise InputError(f"unexpected argument {program[0]!r}; name a workload with --workload")
    if not workloads and not suites:
        raise InputError("nothing to run: give --workload or --suite (see `ctfs-harness list`)")

    groups = options.choose_groups(workloads, suites, seed, sample, count)
    planted = None if mutant is None else find_mutant(mutant)
    if scheduler is not None and not importlib.util.find_spec("distributed"):
        raise CannotRunError("--scheduler needs Dask; get it with `pip install distributed`")
    if planted and planted.model not in ("adr", model):
        progress.note(f"{planted.name} is meant for --model {planted.model}.")

    ref_impl = sources.read_ref_impl(source)
    campaign = Campaign(
        groups=groups,
        settings=Settings(
            modes=options.modes_of(mode),
            model=model,
            recorder=recorder,
            depth=depth,
            budget=budget,
            seed=seed,
            schedules=schedules,
            timeout=timeout,
            pruning_audit=pruning_audit,
            fence_audit=fence_audit,
            require_exhaustive=require_exhaustive,
        ),
        ref_impl=mutate(ref_impl, planted) if planted else ref_impl,
        mutant=planted.name if planted else None,
        source=str(source) if source else None,
        edits=edits_of(ref_impl, binary=RECORDERS[recorder].binary),
        shard=shard[0],
        shards=shard[1],
    )
    _run(campaign, out or _default_folder(campaign), jobs, scheduler, resume, fail_fast)


def _run(
    campaign: Campaign, out: Path, jobs: int, scheduler: str | None, resume: bool, fail_fast: bool
) -> None:
    def open_pool() -> AbstractContextManager[Pool]:
        if scheduler is None:
            return local_pool(campaign.ref_impl, jobs, campaign.settings.recorder)
        from ctfs_harness.crash.cluster import dask_pool

        return dask_pool(campaign.ref_impl, scheduler, campaign.settings.recorder, None)

    folder = storage.open_folder(out)
    earlier = storage.load_to_resume(out, campaign) if resume else None
    if earlier:
        progress.note(f"Resuming after {earlier.totals.runs:,} of {earlier.shares[0].runs:,} runs.")
    elif resume:
        progress.note(f"There is nothing to resume in {out}; starting from the beginning.")

    runner = Runner(campaign, folder, earlier)
    try:
        result = runner.run(open_pool, fail_fast=fail_fast)
    except KeyboardInterrupt:
        if not runner.final:
            raise
        result = runner.final
        progress.note("Interrupted. Add --resume to the same command to continue.")
    show_outcome(render_text(result), out)
    sys.exit(EXIT_CODES[result.verdict])


def _default_folder(campaign: Campaign) -> Path:
    names = [group.name for group in campaign.groups]
    parts = ["+".join(names) if len(names) <= 3 else f"{names[0]}+{len(names) - 1}"]
    if campaign.mutant:
        parts.append(campaign.mutant)
    name = re.sub(r"[^\w+-]", "_", "-".join(parts), flags=re.ASCII)[:100]
    if campaign.shards > 1:
        name += f"-{campaign.shard}of{campaign.shards}"
    return Path("results", name)
