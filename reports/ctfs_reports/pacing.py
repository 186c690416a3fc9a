"""In words: what the search of a long run, or of a part of one, left out."""

from ctfs_harness.schema.crash import CrashResult, Repeats, Settings
from ctfs_harness.schema.search import Counts
from ctfs_harness.schema.text import count

_COLUMNS = {
    "repeats": "repeat_points",
    "unsearched": "unsearched_points",
    "abandoned": "abandoned_points",
}


def region(settings: Settings) -> str:
    """Empty for the whole run."""
    ends = (("from", settings.from_marker), ("to", settings.to_marker))
    words = [f'{word} "{marker}"' for word, marker in ends if marker is not None]
    return " ".join(["only", *words]) if words else ""


def left_out(counts: Counts, totals: Counts) -> dict[str, int]:
    """The cells of `counts` in those columns of points left out that `totals` has a use for."""
    return {title: getattr(counts, key) for title, key in _COLUMNS.items() if getattr(totals, key)}


def budgets(result: CrashResult) -> str:
    least, most = result.pacing and result.pacing.least_budget, result.campaign.settings.budget
    if any(share.repeats for share in result.shares) and result.totals.recovery_states_checked:
        return f"--budget {most}, and a quarter of that in recoveries"
    return f"budgets of {least} to {most}" if least else f"--budget {most}"


def _repeated_calls(shares: list[Repeats], totals: Counts) -> list[str]:
    calls, repeated = sum(s.calls for s in shares), sum(s.repeated_calls for s in shares)
    found = []
    if totals.repeat_points:
        late = f". {repeated:,} of {count(calls, 'call')} were crashed only after their return"
        found.append(
            f"not searched: {count(totals.repeat_points, 'point')} in repeats of searched calls "
            f"and recoveries{late if repeated else ''}; --all-repeats searches them all"
        )
    if inherited := sum(share.inherited for share in shares):
        found.append(
            f"counted as failed, for a repeat of what had failed: {count(inherited, 'run')}"
        )
    return found


def notes(result: CrashResult) -> list[str]:
    totals, pacing = result.totals, result.pacing
    found = []
    if pacing and pacing.points_outside:
        found.append(f"not searched: {count(pacing.points_outside, 'point')} outside the region")
    if shares := [share.repeats for share in result.shares if share.repeats]:
        found += _repeated_calls(shares, totals)
    elif totals.repeat_points:
        found.append(
            f"not searched: {count(totals.repeat_points, 'repeat')} of searched points, by call "
            "stack and stores in flight; --all-repeats or --time searches more"
        )
    if pacing and pacing.hangs > 1:
        found.append(
            f"the checker hung in {count(pacing.hangs, 'state')}; after the first, a check that "
            "took far longer than the others was stopped early"
        )
    return found
