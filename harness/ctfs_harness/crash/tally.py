"""Adds up runs, and results that were added up before.

Every sum is commutative, so neither sharding nor resuming changes it. Its size depends on the
number of groups, causes and sites, and not on the number of workloads.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from ctfs_harness.crash import promises
from ctfs_harness.crash.campaign import Run
from ctfs_harness.crash.failures import LineAt, failure_id, new_failure
from ctfs_harness.crash.lacks import Lacks
from ctfs_harness.crash.library import added
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.schema.code import CodeCoverage
from ctfs_harness.schema.crash import (
    CampaignInfo,
    CoverageRow,
    CrashResult,
    Failure,
    FenceSite,
    GroupRow,
    Hit,
    LibraryCall,
    Pacing,
    Recording,
    Totals,
    TraceWarning,
    phase_order,
    summed,
)
from ctfs_harness.schema.dump import DumpSummary
from ctfs_harness.schema.promises import PromiseRow
from ctfs_harness.schema.search import COUNTS, PhaseCounts


class Tally:
    def __init__(self, campaign: CampaignInfo, code: CodeCoverage | None = None) -> None:
        self.campaign = campaign
        self.failures: dict[str, Failure] = {}
        self.sites: dict[str, FenceSite] = {}
        self.recording: Recording | None = None
        self.dump: DumpSummary | None = None
        self.pacing: Pacing | None = None
        self.warnings: list[TraceWarning] = []
        self.lacks = Lacks()
        self.promises: tuple[PromiseRow, ...] = ()
        self.remarks: set[str] = set()
        self.library_calls: tuple[LibraryCall, ...] = ()
        self.states_checked = 0
        self._code = code
        self._reached = self._reached_in_baseline = 0
        self._states_audited = 0
        self._runs: Counter[tuple[str, str]] = Counter()
        self._failed: Counter[tuple[str, str]] = Counter()
        self._coverage: dict[tuple[str, str, str, int], Counter[str]] = defaultdict(Counter)

    def add_run(
        self, run: Run, outcome: Outcome, line_at: LineAt, inherited: Collection[str] = ()
    ) -> None:
        """`inherited` has the ids of earlier failures, in calls that it skipped as repeats."""
        self._runs[run.group, run.mode] += 1
        self._failed[run.group, run.mode] += bool(outcome.findings or inherited)
        for each in {*inherited} - {failure_id(finding.cause) for finding in outcome.findings}:
            self._add_failure(replace(self.failures[each], hits=(Hit(run.group, run.mode, 1),)))
        self.lacks.add_run(run, outcome)
        self.library_calls = added(self.library_calls, outcome.library_calls)
        self._states_audited += outcome.states_audited
        self._reached |= outcome.reached
        self._reached_in_baseline |= outcome.reached_in_baseline
        self.dump = outcome.dump
        if self.recording:
            limits = self.recording.limits + outcome.remarks
            self.recording = replace(self.recording, limits=limits)
            if self.campaign.target:  # It was recorded in this very job.
                self.recording = replace(
                    self.recording, stores=outcome.stores, markers=outcome.markers
                )
            self.pacing = Pacing(outcome.points_outside, outcome.least_budget, outcome.hangs)
        else:
            self.remarks.update(outcome.remarks)
        for counts in outcome.coverage:
            self._add_counts(run.group, run.mode, counts)
        for finding in outcome.findings:
            self._add_failure(new_failure(failure_id(finding.cause), run, finding, line_at))
        if run.workload:
            rows = promises.rows_of_run(
                self.campaign, run.workload, run.mode, outcome, skipped_a_failure=bool(inherited)
            )
            self.promises = promises.added_up((*self.promises, *rows))
        for trial in outcome.sites:
            line = line_at(trial.site.partition(" ")[2])
            site = FenceSite(trial.site, trial.function, line, False, 1, None)
            if trial.failure:
                witness = new_failure(failure_id("drop", trial.site), run, trial.failure, line_at)
                site = replace(site, needed=True, trials=0, witness=witness)
            self._add_site(site)

    def add_result(self, result: CrashResult) -> None:
        # The sources are the same, but a commit in between may have moved the baseline.
        edits = self.campaign.edits | result.testable_edits
        self.campaign = replace(self.campaign, edits=edits)
        if result.code:
            self._code = self._code.joined(result.code) if self._code else result.code
        self.lacks.add_result(result)
        self.remarks.update(result.remarks)
        self.library_calls = added(self.library_calls, result.library_calls)
        self._states_audited += result.totals.states_audited
        self.promises = promises.added_up((*self.promises, *result.promises))
        for group in result.groups:
            self._runs[group.group, group.mode] += group.runs
            self._failed[group.group, group.mode] += group.failed
        for row in result.coverage:
            self._add_counts(row.group, row.mode, row)
        for failure in result.failures:
            self._add_failure(failure)
        for site in result.fence_audit:
            self._add_site(site)

    def code(self) -> CodeCoverage | None:
        return self._code and self._code.after(self._reached, self._reached_in_baseline)

    def settled_sites(self, before: int) -> list[str]:
        """The sites that a run earlier than number `before` has shown to be needed."""
        return [s.site for s in self.sites.values() if s.witness and s.witness.run < before]

    def group_rows(self) -> tuple[GroupRow, ...]:
        modes = self.campaign.settings.modes
        keys = [(group.name, mode) for group in self.campaign.groups for mode in modes]
        counts = (self._runs, self._failed, self.lacks.uncrashed, self.lacks.untested)
        return tuple(GroupRow(*key, *(each[key] for each in counts)) for key in keys)

    def coverage_rows(self) -> tuple[CoverageRow, ...]:
        rows = [
            CoverageRow(group=group, mode=mode, phase=phase, depth=depth, **counts)
            for (group, mode, phase, depth), counts in self._coverage.items()
        ]
        return tuple(sorted(rows, key=lambda row: (row.group, row.mode, phase_order(row))))

    def sorted_failures(self) -> tuple[Failure, ...]:
        """The simplest first."""
        return tuple(
            sorted(self.failures.values(), key=lambda f: (f.finding.depth, f.calls, f.run, f.id))
        )

    def sorted_warnings(self) -> tuple[TraceWarning, ...]:
        return tuple(sorted(self.warnings, key=lambda warning: warning.internal))

    def sorted_sites(self) -> tuple[FenceSite, ...]:
        def place(site: FenceSite) -> tuple[str, str, str]:
            path, _, line = site.site.partition(" ")[2].rpartition(":")
            return path, line.zfill(9), site.site

        return tuple(sorted(self.sites.values(), key=place))

    def totals(self) -> Totals:
        rows = self.coverage_rows()
        modes = self.campaign.settings.modes
        return Totals(
            workloads=sum(
                min(self._runs[group.name, mode] for mode in modes)
                for group in self.campaign.groups
            ),
            runs=self._runs.total(),
            recovery_states_checked=sum(row.states_checked for row in rows if row.depth > 1),
            states_audited=self._states_audited,
            failures=len(self.failures),
            **summed(rows),
        )

    def _add_counts(self, group: str, mode: str, counts: PhaseCounts) -> None:
        cell = self._coverage[group, mode, counts.phase, counts.depth]
        for name in COUNTS:
            cell[name] += getattr(counts, name)
        self.states_checked += counts.states_checked

    def _add_failure(self, failure: Failure) -> None:
        if known := self.failures.get(failure.id):
            runs: Counter[tuple[str, str]] = Counter()
            for hit in known.hits + failure.hits:
                runs[hit.group, hit.mode] += hit.runs
            failure = replace(
                min(
                    known, failure, key=lambda f: (not f.finding.confirmed, f.original_calls, f.run)
                ),
                hits=tuple(Hit(*key, count) for key, count in sorted(runs.items())),
            )
        self.failures[failure.id] = failure

    def _add_site(self, site: FenceSite) -> None:
        if known := self.sites.get(site.site):
            shown = [(each.witness.run, each) for each in (known, site) if each.witness]
            if shown:
                site = min(shown, key=lambda pair: pair[0])[1]
            else:
                site = replace(known, trials=known.trials + site.trials)
        self.sites[site.site] = site
