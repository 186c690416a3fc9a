"""The result.json of `mutants`."""

from collections import Counter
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
    site: str | None = None
    """The `FILE:LINE` of one that was generated."""
    reason: str | None = None
    """Why that one is harmless, or if it is expected to fail, why it is known not to."""

    @property
    def is_known_gap(self) -> bool:
        return self.reason is not None and self.expected == "fail"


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
    runs_in_reach: int | None = None
    """Of a generated mutant: the runs that have its line in a crashed call or a recovery."""

    @property
    def as_expected(self) -> bool:
        return self.verdict == self.expected

    @property
    def outcome(self) -> str:
        if self.out_of_reach:
            return "out of reach"
        if self.verdict == "incomplete":
            return "NO VERDICT"
        if self.verdict == "fail":
            return "caught" if self.as_expected else "FLAGGED"
        if self.is_known_gap:
            return "KNOWN GAP"
        if self.site is None:
            return "passed" if self.as_expected else "MISSED"
        return "harmless" if self.as_expected else "SURVIVED" if self.runs else "NOT REACHED"


@dataclass(frozen=True, kw_only=True)
class MutantsResult(Result):
    kind: Literal["mutants"] = "mutants"
    seconds: float
    workloads: tuple[str, ...]
    mutants: tuple[MutantRow, ...]
    edits: Edits = field(default_factory=Edits)
    incomplete: tuple[str, ...] = ()

    @property
    def gaps(self) -> list[str]:
        return [*self.incomplete, *self.edits.gaps()]

    @property
    def patches(self) -> list[MutantRow]:
        return [row for row in self.mutants if row.site is None]

    @property
    def generated(self) -> list[MutantRow]:
        return [row for row in self.mutants if row.site is not None]

    @property
    def score(self) -> str:
        parts = [_score_of_patches(self.patches)] if self.patches else []
        parts += [_score_of_generated(self.generated)] if self.generated else []
        return "; ".join(parts) or "no mutant was chosen"


def _score_of_patches(rows: Sequence[MutantRow]) -> str:
    def share(expected: str) -> str:
        among = [row for row in rows if row.expected == expected]
        return f"{sum(row.as_expected for row in among)} of {len(among)}"

    beyond = sum(row.out_of_reach for row in rows)
    aside = f" ({beyond} out of reach)" if beyond else ""
    return f"{share('fail')} planted bugs caught{aside}, {share('pass')} controls passed"


def _score_of_generated(rows: Sequence[MutantRow]) -> str:
    outcomes = Counter(row.outcome for row in rows)
    others = {
        "harmless": "explained as harmless",
        "KNOWN GAP": "missed for a known reason",
        "SURVIVED": "survived",
        "NOT REACHED": "not reached",
        "FLAGGED": "caught though explained as harmless",
        "NO VERDICT": "with no verdict",
    }
    parts = [f"{outcomes['caught']} of {len(rows)} generated mutants caught"]
    return ", ".join(parts + [f"{outcomes[key]} {others[key]}" for key in others if outcomes[key]])


def overall_verdict(rows: Sequence[MutantRow], gaps: Sequence[str], *, named: bool) -> Verdict:
    """A bug that is known to be out of reach spoils a pass only if it was asked for by name."""
    rows = [row for row in rows if named or not row.out_of_reach]
    judged = [row for row in rows if row.verdict != "incomplete" and not row.is_known_gap]
    if not all(row.as_expected for row in judged):
        return "fail"
    complete = rows and all(row.as_expected for row in rows) and not gaps
    return "pass" if complete else "incomplete"
