"""The verdict on a campaign. This is the only place that says "pass"."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctfs_harness.crash.lacks import lack_gaps
from ctfs_harness.crash.library import library_gaps
from ctfs_harness.crash.tally import Tally
from ctfs_harness.schema.code import Need, by_line
from ctfs_harness.schema.common import Origin, Verdict
from ctfs_harness.schema.crash import CTFS_KMOD, CampaignInfo, CrashResult, Edits, Share, Totals
from ctfs_harness.schema.text import count, listed
from ctfs_harness.targets.ctfs.builds import InGuest, Recorded, is_in_guest

_NAMED_LINES = 40


def conclude(
    tally: Tally,
    shares: Sequence[Share],
    *,
    origin: Origin,
    seconds: float,
    folder: Path,
    source: str | None,
    merged: bool = False,
    stopped: str | None = None,
) -> CrashResult:
    """A shard answers for its own share, and a merged result for the whole campaign."""
    totals = tally.totals()
    gaps = [stopped] if stopped else []
    gaps += _missing_shards(tally.campaign, shares) if merged else []
    gaps += _gaps(tally.campaign, shares, totals)
    gaps += lack_gaps(tally.campaign, tally.group_rows())
    gaps += tally.dump.gaps if tally.dump else []
    code = tally.code()
    untested = by_line(code.untested if code else ())
    # Runs that are yet to come, in this campaign or in other shards, may test a line.
    final = not (stopped or tally.failures) and len(shares) == tally.campaign.shards
    gaps += _untested([need for need in untested if final or not need.marks])
    gaps += library_gaps(tally.library_calls) if final else []
    gaps += _way_to_test(tally.campaign, source, origin.command)
    edits = tally.campaign.edits | Edits(not_tested=tuple(need.path for need in untested))
    verdict: Verdict = "fail" if tally.failures else "incomplete" if gaps else "pass"
    return CrashResult(
        verdict=verdict,
        incomplete=tuple(gaps),
        seconds=round(seconds, 3),
        totals=totals,
        failures=tally.sorted_failures(),
        fence_audit=tally.sorted_sites(),
        groups=tally.group_rows(),
        coverage=tally.coverage_rows(),
        campaign=replace(tally.campaign, edits=edits),
        shares=tuple(sorted(shares, key=lambda share: share.shard)),
        merged=merged,
        source=source,
        folder=str(folder),
        changed_nothing=_changed_nothing(tally),
        lacks=tally.lacks.rows(tally.campaign),
        library_calls=tally.library_calls,
        uncrashed_runs=tally.lacks.uncrashed.total(),
        remarks=tuple(sorted(tally.remarks)),
        recording=tally.recording,
        warnings=tally.sorted_warnings(),
        code=code,
        dump=tally.dump,
        pacing=tally.pacing,
        promises=tally.promises,
        command=origin.command,
        seed=origin.seed,
        started=origin.started,
        versions=origin.versions,
        machine=origin.machine,
    )


def _untested(lines: Sequence[Need]) -> list[str]:
    gaps = [f"not tested: {need}" for need in lines[:_NAMED_LINES]]
    if rest := len(lines) - len(gaps):
        gaps.append(f"not tested: {count(rest, 'more changed line')}, which the report marks")
    return gaps


def _way_to_test(campaign: CampaignInfo, source: str | None, command: str) -> list[str]:
    """For changes that ctFS in process cannot reach, and a guest can."""
    paths = list(filter(is_in_guest, campaign.edits.not_tested))
    if campaign.target or not paths:
        return []
    named = re.search(r" --baseline[ =]('[^']*'|\S+)", command)
    given = {"--source": source, "--mutant": campaign.mutant}
    words = [word for flag, value in given.items() if value for word in (flag, value)]
    again = shlex.join(["ctfs-harness", "crash", "--target", CTFS_KMOD, *words])
    return [f"to test {listed(paths)} in a guest, run: {again}{named[0] if named else ''}"]


def _changed_nothing(tally: Tally) -> tuple[str, ...]:
    """The named workloads whose crashed calls stored nothing. Suites have such members by design.

    Under eADR a store is never in flight, so a quiet point inside a call counts as a store too.
    """
    eadr = tally.campaign.settings.model == "eadr"
    stored = {
        row.group
        for row in tally.coverage_rows()
        if row.depth == 1
        and (row.crash_points or row.repeat_points or (eadr and row.phase != "return"))
    }
    rows = tally.group_rows()
    idle = {row.group for row in rows if row.runs} - {
        row.group for row in rows if row.failed or row.untested
    }
    idle -= stored
    return tuple(g.name for g in tally.campaign.groups if g.named and g.name in idle)


def _missing_shards(campaign: CampaignInfo, shares: Sequence[Share]) -> list[str]:
    present = {share.shard for share in shares}
    missing = [str(shard) for shard in range(1, campaign.shards + 1) if shard not in present]
    if not missing:
        return []
    if len(missing) == 1:
        return [f"shard {missing[0]} of {campaign.shards} is missing"]
    return [f"shards {listed(missing)} of {campaign.shards} are missing"]


def _gaps(campaign: CampaignInfo, shares: Sequence[Share], totals: Totals) -> list[str]:
    gaps = [f"{error.run}: {error.message}" for share in shares for error in share.errors]
    planned = sum(campaign.runs_of_shard(share.shard) for share in shares)
    fuzzed = [share.fuzz for share in shares if share.fuzz]
    done = totals.runs - sum(share.runs for share in fuzzed)
    if done != planned and not campaign.program:
        gaps.append(f"{done:,} of {count(planned, 'run')} finished")
    gaps += [f"skipped a damaged file of the corpus: {each}" for each in campaign.skipped]
    gaps += [gap for share in fuzzed for gap in share.gaps]
    if not totals.states_checked and not totals.failures:
        gaps.append(
            "no state was checked" + ("" if planned or fuzzed else ": this shard has no workload")
        )
    gaps += campaign.edits.gaps(InGuest.name if campaign.target else Recorded.name)
    if totals.unsearched_points:
        gaps.append(f"--time ran out before {count(totals.unsearched_points, 'crash point')}")
        gaps[-1] += "" if campaign.settings.all_repeats else " unlike any that was searched"
    if totals.abandoned_points:
        points = count(totals.abandoned_points, "crash point")
        gaps.append(f"the checker hung so often that states were left out at {points}")
    if campaign.settings.require_exhaustive and totals.bounded_points:
        gaps.append(
            f"--require-exhaustive: the search was bounded at "
            f"{count(totals.bounded_points, 'crash point')}"
        )
    return gaps
