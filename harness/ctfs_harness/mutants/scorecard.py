"""The results folder of `mutants`, in which a mutant has no verdict until it has been tried."""

import time
from collections.abc import Sequence
from dataclasses import asdict

from ctfs_harness import interrupts, machine
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.results import REPORT, ResultsFolder
from ctfs_harness.schema.mutants import Mutant, MutantRow, MutantsResult, overall_verdict
from ctfs_reports import mutants as mutants_report


class Scorecard:
    """`named` says that the user chose the mutants. `gaps` are reasons why it can be no pass."""

    def __init__(
        self,
        mutants: Sequence[Mutant],
        plain: Campaign,
        folder: ResultsFolder,
        *,
        named: bool,
        gaps: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.gaps = list(gaps)
        self._plain, self._named = plain, named
        self._origin = machine.origin(plain.settings.seed)
        self._began = self._saved = time.monotonic()
        self._rows = {
            each.name: MutantRow(**asdict(each), verdict="incomplete", message="not run")
            for each in mutants
        }

    @property
    def seconds_unsaved(self) -> float:
        return time.monotonic() - self._saved

    def enter(self, row: MutantRow) -> None:
        self._rows[row.name] = row

    def save(self) -> MutantsResult:
        rows, edits = tuple(self._rows.values()), self._plain.info.edits
        result = MutantsResult(
            **vars(self._origin),
            verdict=overall_verdict(rows, [*self.gaps, *edits.gaps()], named=self._named),
            seconds=round(time.monotonic() - self._began, 3),
            workloads=tuple(group.name for group in self._plain.groups),
            mutants=rows,
            edits=edits,
            incomplete=tuple(self.gaps),
        )
        with interrupts.deferred():
            self.folder.write_result(result)
            self.folder.write(REPORT, mutants_report.render_html(result))
        self._saved = time.monotonic()
        return result
