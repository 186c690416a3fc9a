"""`ctfs-harness mutants`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from ctfs_harness import sources
from ctfs_harness.crash import options
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.errors import EXIT_CODES, CannotRunError, InputError
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.mutants.choice import choose
from ctfs_harness.mutants.generated.runner import run_generated
from ctfs_harness.mutants.runner import run_patches
from ctfs_harness.mutants.scorecard import Scorecard
from ctfs_harness.options import baseline_option, completing, out_option
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.mutants import MutantRow
from ctfs_harness.targets.ctfs.baseline import read_baseline
from ctfs_harness.targets.ctfs.edits import edits_of
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.terminal import show, show_outcome
from ctfs_reports.mutants import render_outcome, render_text


@click.command("mutants", short_help="Show that the search catches planted bugs.")
@click.option(
    "--mutant",
    "names",
    metavar="NAME",
    multiple=True,
    shell_complete=completing(load_catalogue),
    help="Only this one. Repeatable.",
)
@click.option("--generated", is_flag=True, help="Make the bugs mechanically, from ctFS's source.")
@click.option("--list", "listing", is_flag=True, help="Show the mutants, and run none.")
@click.option(
    "--sample",
    metavar="SHARE",
    callback=options.parse_sample,
    help="Run a seeded share of the mutants, such as 10%.",
)
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=options.parse_shard,
    help="Run every Nth mutant, from the Ith.",
)
@click.option(
    "--reasons",
    "reasons",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Why some generated mutants are not caught, in place of mutants/survivors.toml.",
)
@click.option(
    "--explained-runs",
    type=click.IntRange(1, 10**9),
    metavar="N",
    default=25,
    show_default=True,
    help="The most runs that try to refute such a reason. Other mutants face all.",
)
@click.option("--skip-known-gaps", is_flag=True, help="Leave out bugs that are listed as missed.")
@options.workload
@options.suite
@options.mode
@options.source
@baseline_option
@options.depth
@options.budget
@options.seed
@options.jobs
@out_option("results/mutants, or results/generated")
def command(
    *,
    names: tuple[str, ...],
    generated: bool,
    listing: bool,
    sample: float | None,
    shard: tuple[int, int],
    reasons: Path | None,
    explained_runs: int,
    skip_known_gaps: bool,
    workloads: tuple[str, ...],
    suites: tuple[str, ...],
    mode: str,
    source: Path | None,
    baseline: str | None,
    depth: int,
    budget: int,
    seed: int,
    jobs: int,
    out: Path | None,
) -> None:
    """Run every planted bug, which must be caught, and every control, which must pass.

    With --generated the bugs are made from ctFS's source, and each must be caught or be explained
    as harmless. All face the same workloads: the suite `standard`, unless you name others.

    \b
    Examples:
      ctfs-harness mutants
      ctfs-harness mutants --mutant rename-drops-old-first --suite seq1
      ctfs-harness mutants --generated --sample 10%
    """
    ref_impl = sources.read_ref_impl(source)
    choice = choose(ref_impl, names, generated=generated, reasons=reasons)
    if skip_known_gaps:
        choice = choice.without_known_gaps()
    choice = choice.share(sample, seed, shard)
    if not choice.mutants:
        raise InputError("there is no mutant to run" + (" in this shard" if shard[1] > 1 else ""))
    width = max(len(each.name) for each in choice.mutants)
    if listing:
        for each in choice.mutants:
            show(f"{each.name:<{width}}  {each.site or each.kind}: {each.summary}")
        return

    groups = options.choose_groups(workloads, suites, seed)
    settings = Settings(modes=options.modes_of(mode), depth=depth, budget=budget, seed=seed)
    before = read_baseline(baseline)
    edits = replace(edits_of(ref_impl, before.tree), unknown=before.unknown)
    target = Ctfs(ref_impl, source=str(source) if source else None, edits=edits)
    plain = Campaign(groups=groups, settings=settings, target=target)

    def announce(row: MutantRow) -> None:
        show(f"{row.name:<{width}}  {render_outcome(row)}")

    with ResultsFolder(out or Path("results", "generated" if generated else "mutants")) as folder:
        card = Scorecard(choice.mutants, plain, folder, named=bool(names), gaps=choice.gaps)
        run_patches(choice.patches, plain, card, jobs=jobs, announce=announce)
        try:
            if made := choice.generated:
                run_generated(
                    made, plain, card, jobs=jobs, explained_runs=explained_runs, announce=announce
                )
        except CannotRunError as error:
            card.gaps.append(str(error))
        finally:
            result = card.save()
    show_outcome(render_text(result), folder.path)
    sys.exit(EXIT_CODES[result.verdict])
