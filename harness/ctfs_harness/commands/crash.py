"""`ctfs-harness crash`."""

import importlib.util
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click
from click.core import ParameterSource

from ctfs_harness import progress, sources
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.baseline import read_baseline
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.crash.edits import edits_of
from ctfs_harness.crash.pool import Pool, local_pool
from ctfs_harness.crash.pool_file import check_pool
from ctfs_harness.crash.program import MODE, TIMEOUT, ProgramRunner, ProgramTest
from ctfs_harness.crash.runner import Runner
from ctfs_harness.errors import EXIT_CODES, CannotRunError, InputError
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue, mutate
from ctfs_harness.options import Name, baseline_option, completing, out_option
from ctfs_harness.recorders import RECORDERS, prepare
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.crash import MODELS, CrashResult, Program, Settings
from ctfs_harness.terminal import show_outcome
from ctfs_reports.summary import render_text

_FOR_CTFS_ONLY = (
    *("workloads", "suites", "sample", "count", "mode", "mutant", "source", "schedules"),
    *("fence_audit", "pruning_audit", "shard", "scheduler", "resume", "baseline"),
)


@click.command("crash", short_help="Crash ctFS, or your own program, at every point.")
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
    help="With eadr, the processor's caches are persistent. With weak-clflush, clflush needs a "
    "fence, as AMD's manual has it.",
)
@click.option(
    "--recorder",
    type=Name("recorder", RECORDERS),
    default=Settings.recorder,
    show_default="builtin for ctFS, valgrind for a program",
)
@options.recorder_path
@click.option(
    "--mutant",
    metavar="NAME",
    shell_complete=completing(load_catalogue),
    help="Plant this bug or control first.",
)
@options.source
@baseline_option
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
    show_default=f"{Settings.timeout:g} for ctFS, {TIMEOUT:g} for a program",
    callback=options.parse_timeout,
    help="For one recovery and its checks, or one run of --check.",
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
    show_default="1 if ctFS was changed, else 0",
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
@click.option("--image", metavar="POOL", help="Your program's pool, as it is before the run.")
@click.option(
    "--check",
    metavar="'CMD {}'",
    help="A shell command that exits with 0 if {}, a copy of a crash image, is consistent.",
)
@click.option("--trace", metavar="FILE", help="A trace or a pmemcheck log, in place of a program.")
@options.ignore_file
@click.argument("program", nargs=-1, metavar="[-- PROGRAM ARGS...]")
def command(
    *,
    workloads: tuple[str, ...],
    suites: tuple[str, ...],
    sample: float | None,
    count: int | None,
    mode: str,
    model: str,
    recorder: str,
    tool: Path | None,
    mutant: str | None,
    source: Path | None,
    baseline: str | None,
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
    ignored: tuple[Path, ...],
    program: tuple[str, ...],
) -> None:
    """Crash ctFS at every point of some workloads, and recover and check each state.

    With --image and --check, do the same to any program that keeps its data in a mapped file.

    \b
    Examples:
      ctfs-harness crash --workload append
      ctfs-harness crash --workload append --mutant no-fence-data-size
      ctfs-harness crash --suite seq1 --source ~/my-ref-impl
      ctfs-harness crash --suite seq3 --sample 5% --seed 7 --shard 2/4
      ctfs-harness crash --image pool --check './app check {}' -- ./app run pool
      ctfs-harness crash --image pool.before --check './app check {}' --trace stores.log
    """
    tool = tool and tool.absolute()
    if (image, check, trace) != (None, None, None):
        _refuse_ctfs_options(depth)
        settings = Settings(
            modes=(MODE,),
            model=model,
            recorder=recorder if _given("recorder") else "valgrind",
            depth=1,
            budget=budget,
            seed=seed,
            schedules=1,
            timeout=timeout if _given("timeout") else TIMEOUT,
            require_exhaustive=require_exhaustive,
        )
        test = ProgramTest(
            program=_program(image, check, trace, program),
            settings=settings,
            choose_budget=not (_given("budget") or require_exhaustive),
            jobs=jobs,
            fail_fast=fail_fast,
            tool=tool,
            ignored=ignored,
        )
        out = out or Path("results", _folder_name(test.program.name))
        with storage.open_folder(out) as folder:
            runner = ProgramRunner(test, folder)
            folder.clear()
            _finish(runner.run, runner, out, "Interrupted.")
    if program:
        raise InputError(
            f"unexpected argument {program[0]!r}; name a workload with --workload, "
            "or give a program its --image and --check"
        )
    if ignored:
        raise InputError("--ignore-file goes with --image")
    if tool and not RECORDERS[recorder].binary:
        raise InputError("--recorder-path goes with --recorder valgrind, pmemcheck or pin")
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
        shard=shard[0],
        shards=shard[1],
    )
    with storage.open_folder(out or _default_folder(campaign)) as folder:
        edits = edits_of(ref_impl, read_baseline(baseline), binary=RECORDERS[recorder].binary)
        # Pruning trusts the hooks to see every load, and new code may have one that they miss.
        if edits.tested and not _given("pruning_audit"):
            campaign = replace(campaign, settings=replace(campaign.settings, pruning_audit=1))
        if RECORDERS[recorder].binary and scheduler is None:
            prepare(recorder, tool)  # before an earlier result in the folder is cleared
        _run(replace(campaign, edits=edits), folder, jobs, tool, scheduler, resume, fail_fast)


def _given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def _refuse_ctfs_options(depth: int) -> None:
    for option in click.get_current_context().command.params:
        if option.name in _FOR_CTFS_ONLY and _given(option.name):
            raise InputError(f"{option.opts[0]} is for ctFS, and does not go with --image")
    if _given("depth") and depth > 1:
        raise InputError("--depth is 1 with --image: a checker's own recovery is not crashed")


def _program(
    image: str | None, check: str | None, trace: str | None, argv: tuple[str, ...]
) -> Program:
    if image is None:
        raise InputError("--image is missing: it names the pool as it is before the run")
    if not check or not check.strip():
        raise InputError("--check is missing: give a command such as './app check {}'")
    if bool(argv) == (trace is not None):
        raise InputError("give either a program, after --, or --trace FILE")
    check_pool(Path(image))
    return Program(
        image=image,
        pool=str(Path(image).resolve()),
        check=check,
        directory=str(Path.cwd()),
        argv=argv,
        trace=trace,
    )


def _run(
    campaign: Campaign,
    folder: ResultsFolder,
    jobs: int,
    tool: Path | None,
    scheduler: str | None,
    resume: bool,
    fail_fast: bool,
) -> None:
    def open_pool() -> AbstractContextManager[Pool]:
        if scheduler is None:
            return local_pool(campaign.ref_impl, jobs, campaign.settings.recorder, tool)
        from ctfs_harness.crash.cluster import dask_pool

        return dask_pool(campaign.ref_impl, scheduler, campaign.settings.recorder, tool)

    out = folder.path
    earlier = storage.load_to_resume(out, campaign) if resume else None
    if earlier:
        progress.note(f"Resuming after {earlier.totals.runs:,} of {earlier.shares[0].runs:,} runs.")
    elif resume:
        progress.note(f"There is nothing to resume in {out}; starting from the beginning.")

    runner = Runner(campaign, folder, earlier)
    advice = "Interrupted. Add --resume to the same command to continue."
    _finish(lambda: runner.run(open_pool, fail_fast=fail_fast), runner, out, advice)


def _finish(
    run: Callable[[], CrashResult], runner: Runner | ProgramRunner, out: Path, if_interrupted: str
) -> NoReturn:
    try:
        result = run()
    except KeyboardInterrupt:
        if not runner.final:
            raise
        result = runner.final
        progress.note(if_interrupted)
    show_outcome(render_text(result), out)
    sys.exit(EXIT_CODES[result.verdict])


def _default_folder(campaign: Campaign) -> Path:
    names = [group.name for group in campaign.groups]
    parts = ["+".join(names) if len(names) <= 3 else f"{names[0]}+{len(names) - 1}"]
    if campaign.mutant:
        parts.append(campaign.mutant)
    name = _folder_name("-".join(parts))
    if campaign.shards > 1:
        name += f"-{campaign.shard}of{campaign.shards}"
    return Path("results", name)


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w+-]", "_", text, flags=re.ASCII)[:100] or "program"
