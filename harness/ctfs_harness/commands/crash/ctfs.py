"""`crash` with workloads: on ctFS in process, and what a guest's file system shares with it."""

import importlib.util
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from ctfs_harness import progress, sources
from ctfs_harness.commands.crash.search import (
    FUZZ_SECONDS,
    SearchOptions,
    folder_name,
    run_and_exit,
)
from ctfs_harness.commands.crash.sections import given
from ctfs_harness.crash import options, storage
from ctfs_harness.crash.campaign import FUZZ, Campaign, Group, fuzz_group
from ctfs_harness.crash.pool import Pool, local_pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.crash.standard import standard_group
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.fuzz import keeping
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue, mutate, out_of_reach
from ctfs_harness.options import Name, baseline_option, completing
from ctfs_harness.recorders import RECORDERS
from ctfs_harness.schema.crash import GUARANTEES, MODES, CrashResult, Settings
from ctfs_harness.targets.crashable import Crashable
from ctfs_harness.targets.ctfs.baseline import Baseline, read_baseline
from ctfs_harness.targets.ctfs.layout import require_layout
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads.corpus import read_corpus
from ctfs_harness.workloads.library import builtin_folder

# An audited state costs about ten that share their checks, and a suite has a hundred thousand.
_AUDIT_EVERY = 16
_UNHOOKED = re.compile(r"\b(_*asm_*\b|_mm\d*_|__builtin_|__attribute__)")


@options.workload
@options.suite_or_fuzz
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
    help="How many workloads --suite random has, and the most that --suite fuzz tries.",
)
@click.option(
    "--corpus",
    "corpora",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    multiple=True,
    help="Workloads for the fuzzer to start from, beside those that ship with it. Repeatable.",
)
@click.option(
    "--save-corpus",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Add the fuzzer's best workloads to this folder, and remove its files that they outdo.",
)
@click.option(
    "--mode",
    type=Name("mode", (*GUARANTEES, "both", "all")),
    default="both",
    show_default="both for ctFS; another target's own guarantee",
    help="How ctFS overwrites, or the guarantee that another target is held to.",
)
@click.option(
    "--mutant",
    metavar="NAME",
    shell_complete=completing(load_catalogue),
    help="Plant this bug or control first. `list` has the names.",
)
@options.source
@baseline_option
@click.option(
    "--fence-audit",
    is_flag=True,
    help="Drop each flush and fence site in turn, and report which are needed.",
)
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=options.parse_shard,
    help="Run the Ith of N shares. `report` merges them.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--resume", is_flag=True, help="Continue the same command's interrupted campaign.")
@dataclass(frozen=True)
class CtfsOptions:
    workloads: tuple[str, ...]
    suites: tuple[str, ...]
    sample: float | None
    count: int | None
    corpora: tuple[Path, ...]
    save_corpus: Path | None
    mode: str
    mutant: str | None
    source: Path | None
    baseline: str | None
    fence_audit: bool
    shard: tuple[int, int]
    scheduler: str | None
    resume: bool


def crash_ctfs(ctfs: CtfsOptions, search: SearchOptions) -> NoReturn:
    if search.tool and not RECORDERS[search.recorder].binary:
        raise InputError("--recorder-path goes with --recorder valgrind, pmemcheck or pin")
    modes = modes_of_ctfs(ctfs)
    groups = groups_of(ctfs, search)
    target, baseline = copy_of(ctfs, search)
    if target.mutant:
        planted = find_mutant(target.mutant, unchanged := sources.read_ref_impl(ctfs.source))
        target = replace(target, edits=out_of_reach(unchanged, planted))
    target = target.compared_with(baseline)
    # Pruning trusts the hooks to see every load, and new code may have one that they miss.
    unasked = bool(target.edits.tested) and not given("pruning_audit")
    sampled = unasked and not all(group.named for group in groups) and not _has_assembly(target)
    settings = replace(
        search.settings(),
        modes=modes,
        pruning_audit=1 if unasked else search.pruning_audit,
        pruning_audit_every=_AUDIT_EVERY if sampled else 1,
        fence_audit=ctfs.fence_audit,
    )
    run_campaign(groups, settings, target, ctfs, search)


def modes_of_ctfs(ctfs: CtfsOptions) -> tuple[str, ...]:
    if ctfs.mode not in (*MODES, "both", "all"):
        raise InputError(f"--mode {ctfs.mode} is for another --target; ctFS is sync or strict")
    return options.modes_of(ctfs.mode)


def groups_of(
    ctfs: CtfsOptions,
    search: SearchOptions,
    standard: Callable[[int, float | None], Group] = standard_group,
) -> tuple[Group, ...]:
    fuzz = _fuzz_group(ctfs, search.seconds)
    groups = options.choose_groups(
        ctfs.workloads, ctfs.suites, search.seed, ctfs.sample, ctfs.count, fuzz, standard
    )
    if ctfs.scheduler is not None and not importlib.util.find_spec("distributed"):
        raise CannotRunError("--scheduler needs Dask; get it with `pip install distributed`")
    return groups


def run_campaign(
    groups: tuple[Group, ...],
    settings: Settings,
    target: Crashable,
    ctfs: CtfsOptions,
    search: SearchOptions,
) -> NoReturn:
    shard, shards = ctfs.shard
    campaign = Campaign(groups=groups, settings=settings, target=target, shard=shard, shards=shards)

    def open_pool() -> AbstractContextManager[Pool]:
        if ctfs.scheduler is None:
            return local_pool(target, search.jobs)
        from ctfs_harness.crash.cluster import dask_pool

        return dask_pool(target, ctfs.scheduler)

    with storage.open_folder(search.out or _default_folder(campaign)) as folder:
        if ctfs.scheduler is None:
            target.require_tools()  # before an earlier result there is cleared
        earlier = _earlier(campaign, folder.path) if ctfs.resume else None
        advice = "Interrupted. Add --resume to the same command to continue."
        runner = Runner(campaign, folder, earlier)
        run_and_exit(runner, open_pool, search.fail_fast, advice, partial(_save_corpus, ctfs))


def _fuzz_group(ctfs: CtfsOptions, seconds: float | None) -> Group | None:
    own = {"--time": seconds, "--corpus": ctfs.corpora, "--save-corpus": ctfs.save_corpus}
    if FUZZ not in ctfs.suites:
        if flags := [flag for flag, value in own.items() if value]:
            raise InputError(f"{flags[0]} goes with --suite fuzz")
        return None
    if ctfs.fence_audit:
        raise InputError("--fence-audit does not go with --suite fuzz; audit another suite")
    if ctfs.save_corpus:
        keeping.check_folder(ctfs.save_corpus)
    # The built-in workloads reach rare code, from which the fuzzer can go on.
    corpus = read_corpus([builtin_folder(), *ctfs.corpora])
    for damage in corpus.damaged:
        progress.note(f"Skipped: {damage}")
    return fuzz_group(corpus, seconds or (None if ctfs.count else FUZZ_SECONDS), ctfs.count)


def _save_corpus(ctfs: CtfsOptions, result: CrashResult) -> None:
    if ctfs.save_corpus:
        progress.note(keeping.save_corpus(result, ctfs.save_corpus))


def _has_assembly(target: Ctfs) -> bool:
    """Whether a changed line has what the hooks are most likely to miss."""
    lines = (f"{path}:{line}" for path, each in target.changes.lines.items() for line in each)
    return any(_UNHOOKED.search(target.source_line(site)) for site in lines)


def copy_of(ctfs: CtfsOptions, search: SearchOptions) -> tuple[Ctfs, Baseline]:
    """What --source and --mutant name, and that from which its edits are counted."""
    ref_impl = sources.read_ref_impl(ctfs.source)
    planted = None if ctfs.mutant is None else find_mutant(ctfs.mutant, ref_impl)
    if planted and planted.model not in ("adr", search.model):
        progress.note(f"{planted.name} is meant for --model {planted.model}.")
    source = str(ctfs.source) if ctfs.source else None
    require_layout(ref_impl, source)
    baseline = read_baseline(ctfs.baseline)
    tool = search.tool and search.tool.absolute()
    target = Ctfs(ref_impl, source=source, recorder=search.recorder, tool=tool)
    if planted:
        target = replace(target, ref_impl=mutate(ref_impl, planted), mutant=planted.name)
        with suppress(InputError):  # If it does not fit the baseline, it counts as an edit.
            baseline = replace(baseline, tree=mutate(baseline.tree, planted))
    return target, baseline


def _earlier(campaign: Campaign, out: Path) -> CrashResult | None:
    if earlier := storage.load_to_resume(out, campaign):
        progress.note(f"Resuming after {earlier.shares[0].progress}.")
    else:
        progress.note(f"There is nothing to resume in {out}; starting from the beginning.")
    return earlier


def _default_folder(campaign: Campaign) -> Path:
    names = [group.name for group in campaign.groups]
    parts = ["+".join(names) if len(names) <= 3 else f"{names[0]}+{len(names) - 1}"]
    if campaign.info.target:
        parts.insert(0, campaign.info.target.name)
    if campaign.info.mutant:
        parts.append(campaign.info.mutant)
    name = folder_name("-".join(parts))
    if campaign.shards > 1:
        name += f"-{campaign.shard}of{campaign.shards}"
    return Path("results", name)
