"""The result.json of `mutants`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ctfs_harness.schema.common import Result, Verdict
from ctfs_harness.schema.crash import Edits


@dataclass(frozen=True, kw_only=True)
class Mutant:
    name: str
    kind: Literal["flush", "logic", "recovery", "control"]
    summary: str
    expected: Literal["fail", "pass"]
    model: Literal["adr", "eadr"] = "adr"
    needs: str | None = None
    """What it would take to run the code that it changes, if the recorded build has none of it."""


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
    out_of_reach: bool = False

    @property
    def as_expected(self) -> bool:
        return self.verdict == self.expected

    @property
    def outcome(self) -> str:
        if self.out_of_reach:
            return "out of reach"
        if self.verdict == "incomplete":
            return "NO VERDICT"
        if self.expected == "fail":
            return "caught" if self.as_expected else "MISSED"
        return "passed" if self.as_expected else "FLAGGED"


@dataclass(frozen=True, kw_only=True)
class MutantsResult(Result):
    kind: Literal["mutants"] = "mutants"
    seconds: float
    workloads: tuple[str, ...]
    mutants: tuple[MutantRow, ...]
    edits: Edits = field(default_factory=Edits)

    @property
    def score(self) -> str:
        def share(expected: str) -> str:
            rows = [row for row in self.mutants if row.expected == expected]
            return f"{sum(row.as_expected for row in rows)} of {len(rows)}"

        beyond = sum(row.out_of_reach for row in self.mutants)
        aside = f" ({beyond} out of reach)" if beyond else ""
        return f"{share('fail')} planted bugs caught{aside}, {share('pass')} controls passed"


def overall_verdict(rows: Sequence[MutantRow], edits: Edits, *, named: bool) -> Verdict:
    """A bug that is known to be out of reach spoils a pass only if it was asked for by name."""
    rows = [row for row in rows if named or not row.out_of_reach]
    if any(row.verdict != "incomplete" and not row.as_expected for row in rows):
        return "fail"
    complete = rows and all(row.as_expected for row in rows) and not edits.not_tested
    return "pass" if complete else "incomplete"
