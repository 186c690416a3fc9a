"""`ctfs-harness mutants`."""

import sys
from pathlib import Path

import click

from ctfs_harness import sources
from ctfs_harness.crash import options
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.errors import EXIT_CODES
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.mutants.runner import general_groups, run_mutants
from ctfs_harness.names import resolve_name
from ctfs_harness.options import baseline_option, completing, out_option
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.mutants import MutantRow
from ctfs_harness.targets.ctfs.baseline import read_baseline
from ctfs_harness.targets.ctfs.edits import edits_of
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.terminal import show, show_outcome


@click.command("mutants", short_help="Show that the search catches planted bugs.")
@click.option(
    "--mutant",
    "names",
    metavar="NAME",
    multiple=True,
    shell_complete=completing(load_catalogue),
    help="Only this one. Repeatable.",
)
@options.workload
@options.suite
@options.mode
@options.source
@baseline_option
@options.depth
@options.budget
@options.seed
@options.jobs
@out_option("results/mutants")
def command(
    *,
    names: tuple[str, ...],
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

    All face the same workloads: the built-in ones, seq1 and threads, unless you name others.

    \b
    Examples:
      ctfs-harness mutants
      ctfs-harness mutants --mutant rename-drops-old-first --suite seq1
    """
    catalogue = load_catalogue()
    chosen = dict.fromkeys(resolve_name("mutant", name, catalogue) for name in names) or catalogue
    ref_impl = sources.read_ref_impl(source)
    groups = options.choose_groups(workloads, suites, seed) or tuple(general_groups(seed))
    settings = Settings(modes=options.modes_of(mode), depth=depth, budget=budget, seed=seed)
    edits = edits_of(ref_impl, read_baseline(baseline))
    target = Ctfs(ref_impl, source=str(source) if source else None, edits=edits)
    plain = Campaign(groups=groups, settings=settings, target=target)
    width = max(map(len, chosen), default=0)

    def announce(row: MutantRow) -> None:
        detail = f"by {row.caught_by}" if row.caught_by else row.message
        detail = detail or f"{row.states_checked:,} states in {row.runs:,} runs"
        show(f"{row.name:<{width}}  {row.outcome:<12} {detail}")

    with ResultsFolder(out or Path("results", "mutants")) as folder:
        mutants = [catalogue[name] for name in chosen]
        result = run_mutants(mutants, plain, folder, jobs, announce, named=bool(names))
    verdict = result.verdict.upper()
    notes = "".join(f"\n  {note}" for note in result.edits.gaps)
    show_outcome(f"\n{verdict} {result.score}, in {result.seconds:,.1f} s{notes}", folder.path)
    sys.exit(EXIT_CODES[result.verdict])
