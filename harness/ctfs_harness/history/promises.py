"""Sets the crash campaigns of several targets side by side, promise by promise."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import machine
from ctfs_harness.crash.failures import workload_of
from ctfs_harness.crash.promises import broken_by, own_guarantee
from ctfs_harness.errors import InputError
from ctfs_harness.history.entries import page_of
from ctfs_harness.results import load_as, result_path
from ctfs_harness.schema.common import Verdict
from ctfs_harness.schema.crash import CrashResult, Failure
from ctfs_harness.schema.promises import (
    PROMISES,
    Cell,
    Column,
    CounterExample,
    Evidence,
    PromiseRow,
    PromisesResult,
    Status,
    implies,
)
from ctfs_reports import failure as words
from ctfs_reports import summary


@dataclass(frozen=True)
class _Part:
    """The runs of one campaign in one mode."""

    result: CrashResult
    mode: str
    page: str | None

    @property
    def guarantee(self) -> str:
        return own_guarantee(self.result.campaign, self.mode)

    @property
    def name(self) -> str:
        campaign = self.result.campaign
        name = campaign.target.name if campaign.target else "ctfs"
        model = "" if campaign.settings.model == "adr" else campaign.settings.model
        return " ".join(filter(None, (name, campaign.mutant, model)))

    @property
    def build(self) -> Hashable:
        """Parts that agree on this are of one file system."""
        campaign = self.result.campaign
        if not (target := campaign.target):
            return self.name, self.guarantee, campaign.sources
        own_code = campaign.sources if target.name.startswith("ctfs") else ""
        files = tuple(sorted(target.files.items()))
        return self.name, self.guarantee, own_code, target.setup, target.unit, files

    def breaks(self, failure: Failure) -> set[str]:
        guarantee = own_guarantee(self.result.campaign, failure.mode)
        return broken_by(failure.finding, workload_of(failure), failure.mode, guarantee)

    def rows(self) -> list[PromiseRow]:
        """A result of 0.1.0 does not say what its runs kept, but its failures still count."""
        if self.result.promises:
            return [row for row in self.result.promises if row.mode == self.mode]
        return [
            PromiseRow(promise=name, mode=self.mode, broken=hit.runs, failures=(failure.id,))
            for failure in self.result.failures
            for hit in failure.hits
            if hit.mode == self.mode
            for name in self.breaks(failure)
        ]


def are_of_several_targets(folders: Sequence[Path]) -> bool:
    try:
        campaigns = [load_as(where, CrashResult).campaign for where in folders]
    except InputError:
        return False  # Whichever way they are read next will say why.
    return len({campaign.target and campaign.target.name for campaign in campaigns}) > 1


def side_by_side(
    folders: Sequence[Path], out: Path, left_out: Sequence[str] = ()
) -> PromisesResult:
    """Links are relative to `out`. `left_out` says why targets that were asked for are absent."""
    results = _load(folders)
    builds: dict[Hashable, list[_Part]] = defaultdict(list)
    for where, result in zip(folders, results, strict=True):
        for mode in result.campaign.settings.modes:
            part = _Part(result, mode, page_of(where, out))
            builds[part.build].append(part)
    columns = _without_unasked_rows(_named_apart([_column(parts) for parts in builds.values()]))

    gaps = list(left_out)
    gaps += [f"{result.folder}: {gap}" for result in results for gap in _gaps(result, results)]
    gaps += [
        f"{column.name}: no run that could show it ended well: {PROMISES[cell.promise].text}"
        for column in columns
        for cell in column.cells
        if cell.promised and cell.status == "masked" and not column.breaches
    ]
    failed = any(column.breaches for column in columns)
    verdict: Verdict = "fail" if failed else "incomplete" if gaps else "pass"
    return PromisesResult(
        **vars(machine.origin(0)), verdict=verdict, incomplete=tuple(gaps), targets=tuple(columns)
    )


def _load(folders: Sequence[Path]) -> list[CrashResult]:
    """Each with the folder where it lies now, for its replay commands."""
    results: list[CrashResult] = []
    for where in folders:
        result = replace(load_as(where, CrashResult), folder=str(result_path(where).parent))
        if result.campaign.program:
            raise InputError(f"{where}: a program is judged by its checker, and not by promises")
        for other in results:
            if other.campaign == result.campaign and _shards(other) & _shards(result):
                raise InputError(f"{other.folder} and {result.folder} hold the same runs")
        results.append(result)
    return results


def _shards(result: CrashResult) -> set[int]:
    return {share.shard for share in result.shares}


def _gaps(result: CrashResult, results: Sequence[CrashResult]) -> list[str]:
    gaps = list(result.incomplete)
    present = {n for each in results if each.campaign == result.campaign for n in _shards(each)}
    if len(present) < result.campaign.shards and min(present) in _shards(result):
        gaps.append(
            f"only {len(present)} of the campaign's {result.campaign.shards} shards are here"
        )
    if result.totals.runs and not result.promises:
        gaps.append("it does not say which promises its runs kept; run it again")
    return gaps


def _column(parts: Sequence[_Part]) -> Column:
    rows = [(part, row) for part in parts for row in part.rows()]
    guarantee = parts[0].guarantee
    evidence = {
        part.result.folder: Evidence(
            folder=part.result.folder,
            page=part.page,
            summary=f"{summary.subject(part.result)}: {summary.outcome(part.result)}",
            notes=tuple(summary.caveats(part.result)),
        )
        for part in parts
    }
    return Column(
        name=parts[0].name,
        guarantee=guarantee,
        cells=tuple(
            _cell(name, guarantee, [(part, row) for part, row in rows if row.promise == name])
            for name in PROMISES
        ),
        evidence=tuple(evidence.values()),
    )


def _cell(name: str, guarantee: str, rows: Sequence[tuple[_Part, PromiseRow]]) -> Cell:
    promised = guarantee in PROMISES[name].guarantees
    # A run that is held to more is expected to fail, and leaves no doubt about what others showed.
    owed = [row for _, row in rows if implies(guarantee, row.mode)]
    settled = promised and any(row.kept for row in owed)
    masked = sum(row.masked for row in (owed if settled else [row for _, row in rows]))
    kept, broken = sum(row.kept for _, row in rows), sum(row.broken for _, row in rows)
    status: Status = "masked" if masked else "untested"
    if broken or kept:
        status = "broken" if broken else "partly" if masked else "kept"
    return Cell(
        promise=name,
        promised=promised,
        status=status,
        kept=kept,
        states=sum(row.states for _, row in rows),
        masked=masked,
        broken=broken,
        example=_example(name, rows),
    )


def _example(name: str, rows: Sequence[tuple[_Part, PromiseRow]]) -> CounterExample | None:
    """A campaign keeps one failure for each cause, which may show it against another promise."""
    failures = [
        (part, failure, name in part.breaks(failure))
        for part, row in rows
        for failure in part.result.failures
        if failure.id in row.failures
    ]
    if not failures:
        return None
    part, failure, exact = min(
        failures, key=lambda each: (not each[2], not each[1].finding.confirmed, each[1].calls)
    )
    return CounterExample(
        id=failure.id,
        headline=words.headline(failure),
        expected=words.brief(failure, failure.finding.expected),
        found=words.brief(failure, failure.finding.found),
        workload=tuple(words.workload_lines(failure)),
        console=failure.finding.output,
        replay=words.replay_command(part.result, failure),
        page=part.page,
        exact=exact,
        confirmed=failure.finding.confirmed,
    )


def _named_apart(columns: Sequence[Column]) -> list[Column]:
    """Two builds of one target get the names of their folders."""
    times = Counter((column.name, column.guarantee) for column in columns)
    return [
        replace(column, name=f"{column.name} ({column.evidence[0].folder})")
        if times[column.name, column.guarantee] > 1
        else column
        for column in columns
    ]


def _without_unasked_rows(columns: Sequence[Column]) -> list[Column]:
    """`other` is no promise of the contract. It is there so that no failure goes unseen."""
    if any(cell.broken for column in columns for cell in column.cells if cell.promise == "other"):
        return list(columns)
    return [
        replace(column, cells=tuple(cell for cell in column.cells if cell.promise != "other"))
        for column in columns
    ]
