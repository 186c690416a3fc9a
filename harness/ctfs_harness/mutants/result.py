"""The result.json of `mutants`. docs/results.md defines each field."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ctfs_harness.crash.edits import Edits
from ctfs_harness.machine import Origin
from ctfs_harness.mutants.catalogue import Mutant
from ctfs_harness.verdicts import Verdict


@dataclass(frozen=True, kw_only=True)
class MutantRow(Mutant):
    """`verdict` is that of the mutant's own campaign, so "fail" is a catch."""

    verdict: Verdict
    caught_by: str | None = None
    failure_id: str | None = None
    message: str = ""
    runs: int = 0
    states_checked: int = 0
    seconds: float = 0.0

    @property
    def as_expected(self) -> bool:
        return self.verdict == self.expected

    @property
    def outcome(self) -> str:
        if self.verdict == "incomplete":
            return "NO VERDICT"
        if self.expected == "fail":
            return "caught" if self.as_expected else "MISSED"
        return "passed" if self.as_expected else "FLAGGED"


@dataclass(frozen=True, kw_only=True)
class MutantsResult(Origin):
    schema: int
    kind: Literal["mutants"]
    verdict: Verdict
    seconds: float
    workloads: tuple[str, ...]
    mutants: tuple[MutantRow, ...]
    edits: Edits = field(default_factory=Edits)

    @property
    def score(self) -> str:
        def share(expected: str) -> str:
            rows = [row for row in self.mutants if row.expected == expected]
            return f"{sum(row.as_expected for row in rows)} of {len(rows)}"

        return f"{share('fail')} planted bugs caught, {share('pass')} controls passed"


def overall_verdict(rows: Sequence[MutantRow], edits: Edits) -> Verdict:
    if any(row.verdict != "incomplete" and not row.as_expected for row in rows):
        return "fail"
    complete = rows and all(row.as_expected for row in rows) and not edits.not_tested
    return "pass" if complete else "incomplete"
