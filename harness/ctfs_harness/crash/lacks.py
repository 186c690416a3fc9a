"""Counts what a campaign could not crash: calls that its target lacks, and runs that went wrong."""

from collections import Counter

from ctfs_harness.crash.campaign import Run
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.schema.crash import CampaignInfo, CrashResult, GroupRow, Lack
from ctfs_harness.schema.text import count, listed


class Lacks:
    def __init__(self) -> None:
        self.uncrashed: Counter[tuple[str, str]] = Counter()
        self.untested: Counter[tuple[str, str]] = Counter()
        """Both are by group and mode, as in a `GroupRow`."""
        self._runs: Counter[str] = Counter()

    def add_run(self, run: Run, outcome: Outcome) -> None:
        self._runs.update({*outcome.lacks, *(run.workload.without_use_of if run.workload else ())})
        wrong = any(not finding.crashes for finding in outcome.findings)
        self.uncrashed[run.group, run.mode] += wrong and not outcome.coverage
        self.untested[run.group, run.mode] += outcome.only_lacks

    def add_result(self, result: CrashResult) -> None:
        self._runs.update({lack.what: lack.runs for lack in result.lacks})
        for row in result.groups:
            self.uncrashed[row.group, row.mode] += row.uncrashed
            self.untested[row.group, row.mode] += row.untested

    def rows(self, campaign: CampaignInfo) -> tuple[Lack, ...]:
        left_out = sum((Counter(dict(group.left_out)) for group in campaign.groups), Counter[str]())
        names = sorted({*left_out, *self._runs})
        return tuple(Lack(what, self._runs[what], left_out[what]) for what in names)


def lack_gaps(campaign: CampaignInfo, rows: tuple[GroupRow, ...]) -> list[str]:
    """A suite may have members that test nothing. A named workload, or the whole, may not."""
    named = [group for group in campaign.groups if group.named]
    gaps = [
        f"{group.name} was not run: it needs {what}, which a guest lacks"
        for group in named
        for what, _ in group.left_out
    ]
    idle = [g.name for g in named if any(row.untested for row in rows if row.group == g.name)]
    runs = sum(row.runs for row in rows)
    if idle:
        gaps.append(f"{listed(idle)} tested nothing: the target lacks each call that would store")
    elif runs and runs == sum(row.untested for row in rows):
        gaps.append(f"nothing was tested in {count(runs, 'run')}: the target lacks their calls")
    return gaps
