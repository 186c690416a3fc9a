"""The options of `crash` that hold for any target, and the running of its campaign."""

import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from ctfs_harness import progress
from ctfs_harness.crash import options
from ctfs_harness.crash.pool import Pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.errors import EXIT_CODES
from ctfs_harness.options import Name, out_option
from ctfs_harness.programs.target import TIMEOUT
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.schema.crash import MODELS, CrashResult, Settings
from ctfs_harness.terminal import show_outcome
from ctfs_reports.summary import render_text

FUZZ_SECONDS = 60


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
@options.depth
@options.budget
@click.option(
    "--require-exhaustive", is_flag=True, help="A bounded point makes the run incomplete."
)
@click.option(
    "--all-repeats",
    is_flag=True,
    help="Search every point, however long that takes. By default a guest skips calls that repeat "
    "one already searched, and a program's costly run leaves out some points that repeat.",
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
    "--time",
    "seconds",
    metavar="TIME",
    callback=options.parse_time,
    show_default=f"{FUZZ_SECONDS}s for the fuzzer, or no limit with --count",
    help="How long --suite fuzz runs, or your program is searched, such as 90s, 10m or 1h30m.",
)
@click.option(
    "--pruning-audit",
    type=click.IntRange(0, 1000),
    metavar="[N]",
    is_flag=False,
    flag_value=1,
    default=0,
    show_default="1 if ctFS was changed, on a sample of a suite's states; else 0",
    help="Check that skipping images was safe: vary the stores that recovery did not read, N "
    "times, and require the same outcome.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first workload that fails.")
@click.option(
    "--schedules",
    type=click.IntRange(1, 100_000),
    metavar="N",
    default=Settings.schedules,
    show_default=True,
    help="Schedules for each workload or program that has threads.",
)
@options.seed
@options.jobs
@out_option("results/NAME")
@dataclass(frozen=True)
class SearchOptions:
    model: str
    recorder: str
    tool: Path | None
    depth: int
    budget: int
    require_exhaustive: bool
    all_repeats: bool
    timeout: float
    seconds: float | None
    pruning_audit: int
    fail_fast: bool
    schedules: int
    seed: int
    jobs: int
    out: Path | None

    def settings(self) -> Settings:
        return Settings(
            model=self.model,
            recorder=self.recorder,
            depth=self.depth,
            budget=self.budget,
            seed=self.seed,
            schedules=self.schedules,
            pruning_audit=self.pruning_audit,
            timeout=self.timeout,
            require_exhaustive=self.require_exhaustive,
            all_repeats=self.all_repeats,
        )


def run_and_exit(
    runner: Runner,
    open_pool: Callable[[], AbstractContextManager[Pool]],
    fail_fast: bool,
    if_interrupted: str,
    if_finished: Callable[[CrashResult], None] = lambda _: None,
) -> NoReturn:
    try:
        result = runner.run(open_pool, fail_fast=fail_fast)
        if_finished(result)
    except KeyboardInterrupt:
        if not runner.final:
            raise
        result = runner.final
        progress.note(if_interrupted)
    show_outcome(render_text(result), Path(result.folder))
    sys.exit(EXIT_CODES[result.verdict])


def folder_name(text: str) -> str:
    return re.sub(r"[^\w+-]", "_", text, flags=re.ASCII)[:100] or "program"
