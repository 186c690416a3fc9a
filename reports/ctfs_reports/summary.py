"""A crash campaign in a few lines, for the terminal."""

from collections.abc import Sequence

from ctfs_harness.schema.crash import CTFS_KMOD, CrashResult, Settings, by_phase, exhaustive_share
from ctfs_harness.schema.search import Counts
from ctfs_harness.schema.text import count, listed, printable
from ctfs_reports import code, dump, pacing
from ctfs_reports.failure import bug_report, only_differs
from ctfs_reports.fuzz import fuzz_notes

SHOWN_FAILURES = 3
SHOWN_WARNINGS = 5


def render_text(result: CrashResult) -> str:
    """The verdict comes last, where a terminal leaves it in view."""
    # Differences from Linux are the simplest failures, and must not crowd the crash bugs out.
    differing = [failure for failure in result.failures if only_differs(result, failure)]
    others = [failure for failure in result.failures if not only_differs(result, failure)]
    shown = differing[:SHOWN_FAILURES] + others[:SHOWN_FAILURES]
    blocks = [bug_report(result, failure) for failure in shown]
    if hidden := len(result.failures) - len(blocks):
        blocks.append(f"... and {hidden:,} more in the report.")
    if result.warnings:
        blocks.append(_warning_lines(result))
    if result.coverage:
        blocks.append(_coverage_table(result))
    if result.fence_audit:
        blocks.append(_fence_table(result))
    ending = [f"{result.verdict.upper()} {subject(result)}: {outcome(result)}"]
    ending += [f"  {note}" for note in (*result.incomplete, *caveats(result))]
    return printable("\n\n".join([*blocks, "\n".join(ending)]))


def subject(result: CrashResult) -> str:
    return f"{result.title} ({conditions(result)})"


def conditions(result: CrashResult) -> str:
    campaign, settings = result.campaign, result.campaign.settings
    model = {"eadr": "eADR", "weak-clflush": "ADR with a weak clflush"}.get(settings.model, "ADR")
    target = [f"on {campaign.target.name}"] if campaign.target else []
    if campaign.program and not target:
        recorded = f"recorded by {result.recording.recorder}" if result.recording else ""
        return ", ".join(filter(None, (model, recorded, pacing.region(settings))))
    facts = [*target, " and ".join(settings.modes), model]
    facts += filter(None, (f"depth {settings.depth}", pacing.region(settings)))
    if settings.recorder != Settings.recorder and not target:
        facts.append(f"recorded by {settings.recorder}")
    if campaign.mutant:
        facts.append(f"mutant {campaign.mutant}")
    if result.source:
        facts.append(f"source {result.source}")
    if campaign.shards > 1:
        own = f"shard {result.shares[0].shard}/{campaign.shards}"
        facts.append(f"{campaign.shards} shards" if result.merged else own)
    return ", ".join(facts)


def outcome(result: CrashResult) -> str:
    totals = result.totals
    differences = sum(only_differs(result, failure) for failure in result.failures)
    failures = totals.failures - differences
    found = count(failures, "failure") if failures else "no failure"
    if differences:
        found = f"{count(differences, 'difference')} from Linux, and {found}"
    scope = "" if result.campaign.program else f" of {count(totals.workloads, 'workload')}"
    if (recording := result.recording) and recording.schedules:
        differing = count(recording.distinct_schedules, "distinct trace")
        scope = f" of {count(recording.schedules, 'schedule')} ({differing})"
    if totals.repeat_points:
        scope += f", leaving out {count(totals.repeat_points, 'repeat')}"
    if result.campaign.target and totals.crash_points:
        scope = f" ({exhaustive_share(totals)} exhaustive){scope}"
    return (
        f"{found} in {count(totals.states_checked, 'state')} at "
        f"{count(totals.crash_points, 'crash point')}{scope}, "
        f"in {result.seconds:,.1f} s"
    )


def caveats(result: CrashResult) -> list[str]:
    """What a reader should know beside the verdict."""
    totals, settings = result.totals, result.campaign.settings
    notes = [*dump.notes(result.dump), *(result.recording.limits if result.recording else ())]
    notes += [*_emulation(result), *result.remarks]
    if result.changed_nothing:
        notes.append(
            f"the crashed calls of {listed(result.changed_nothing)} changed nothing: "
            "they may all have failed, on Linux and on the target alike"
        )
    notes += _uncrashed(result)
    if totals.bounded_points and not settings.require_exhaustive and not totals.failures:
        notes.append(
            f"the search was bounded at {count(totals.bounded_points, 'crash point')}, "
            f"by {pacing.budgets(result)}"
        )
    notes += pacing.notes(result) + fuzz_notes(result)
    if settings.pruning_audit:
        every = settings.pruning_audit_every
        sample = f", for one in {every}" if every > 1 else ""
        audited = count(totals.states_audited, "more state")
        notes.append(f"the pruning audit checked {audited}{sample}")
    return notes + code.notes(result)


def _emulation(result: CrashResult) -> list[str]:
    if not (target := result.campaign.target):
        return []
    promise = "what its mode says" if target.name == CTFS_KMOD else target.guarantee
    return [
        f"emulated, by QEMU {target.qemu.partition(' ')[0]} with Linux {target.kernel}; "
        f"{target.name} guarantees {promise}, and its atomic unit is a {target.unit}"
    ]


def _uncrashed(result: CrashResult) -> list[str]:
    """What a target in a guest lacks or does otherwise than Linux, and what that cost."""
    notes = []
    if done := [f"{lack.what} ({count(lack.runs, 'run')})" for lack in result.lacks if lack.runs]:
        notes.append(f"the target lacks these, so runs went on without: {'; '.join(done)}")
    if left := [f"{lack.left_out:,} with {lack.what}" for lack in result.lacks if lack.left_out]:
        notes.append(f"workloads that a guest cannot run were left out: {'; '.join(left)}")
    calls = result.library_calls
    if served := [f"{row.served:,} {row.call}" for row in calls if row.served]:
        notes.append(f"crashed calls that the library served: {', '.join(served)}")
    if any(row.is_layer for row in calls):
        notes.append("the library stands in for no write: the file system beneath keeps the data")
    if passed := [f"{row.passed:,} {row.call}" for row in calls if row.passed]:
        notes.append(f"crashed calls that it passed to the kernel: {', '.join(passed)}")
    if result.uncrashed_runs and result.campaign.target:
        notes.append(
            f"{result.uncrashed_runs:,} of {count(result.totals.runs, 'run')} went wrong with no "
            "crash, and so could not be crashed"
        )
    return notes


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """Aligns the first `left` columns to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def _warning_lines(result: CrashResult) -> str:
    own = [warning for warning in result.warnings if not warning.internal]
    lines = [f"warning: {warning.site}: {warning.message}" for warning in own[:SHOWN_WARNINGS]]
    if hidden := len(own) - len(lines):
        lines.append(f"... and {count(hidden, 'more warning')} in the report.")
    if internal := len(result.warnings) - len(own):
        lines.append(f"The report has {count(internal, 'warning')} from inside PMDK's libraries.")
    return "\n".join(line.replace("\n", "\\n") for line in lines)


def _coverage_table(result: CrashResult) -> str:
    def cells(counts: Counts) -> list[str]:
        rest = [counts.bounded_points, counts.quiet_points]
        rest += pacing.left_out(counts, result.totals).values()
        rest += [counts.states_checked, counts.states_cached]
        return [f"{counts.crash_points:,}", exhaustive_share(counts), *(f"{n:,}" for n in rest)]

    rows = [["phase", "depth", "crash points", "exhaustive", "bounded", "quiet"]]
    rows[0] += [*pacing.left_out(result.totals, result.totals), "states", "cached"]
    rows += [[row.phase, str(row.depth), *cells(row)] for row in by_phase(result.coverage)]
    rows.append(["all", "", *cells(result.totals)])
    return table(rows, left=1)


def _fence_table(result: CrashResult) -> str:
    rows = [["site", "function", "fence audit"]]
    for site in result.fence_audit:
        if witness := site.witness:
            finding = f"needed: {witness.id} in {witness.workload}/{witness.mode}"
        else:
            finding = f"never shown to be needed, in {count(site.trials, 'run')}"
        rows.append([site.site, site.function, finding])
    return table(rows, left=3)
