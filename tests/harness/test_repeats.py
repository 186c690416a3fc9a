"""Which run searches each call, where repeats are skipped."""

import random
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import islice

import pytest

from ctfs_harness import sources
from ctfs_harness.crash import repeats, storage
from ctfs_harness.crash.campaign import Campaign, Run, suite_group, workload_group
from ctfs_harness.crash.failures import failure_id
from ctfs_harness.crash.pool import LocalPool, attempt
from ctfs_harness.crash.protocol import Outcome, Signatures
from ctfs_harness.crash.runner import Runner
from ctfs_harness.crash.tasks import SearchTask
from ctfs_harness.crash.worker import JobError
from ctfs_harness.schema.crash import Settings
from ctfs_harness.schema.search import Finding, PhaseCounts
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, parse
from ctfs_harness.workloads.sequences import CORE
from ctfs_reports.summary import render_text

WORKLOAD = parse("create /a", "any")


class Scripted:
    """A pool and its worker. Its runs fail, stop early, break, and stray from their surveys."""

    def __init__(self, seed, runs, width=24):
        rng = random.Random(seed)
        self.width, self.searches = width, 0
        self.calls = [rng.sample("abcdefghijklmnopqrstuvwxyz", 3) for _ in range(runs)]
        self.surveys = [[*calls[:2], rng.choice([calls[2]] * 9 + ["a"])] for calls in self.calls]
        self.fates = rng.choices(["fine", "stops", "fails", "breaks"], [10, 2, 4, 1], k=runs)

    def map(self, work, tasks, *, ahead, tick):
        tasks, window = iter(tasks), []
        while window := window + list(islice(tasks, self.width - len(window))):
            task = window.pop(0)
            yield task, attempt(work, self, task)

    def states_checked(self):
        return 0

    def run(self, job, _then=()):
        number, known = job["number"], set(job["known"])
        calls, fate = self.calls[number], self.fates[number]
        if job.get("job") == "survey":
            return Outcome(True, signatures=Signatures(surveyed=tuple(self.surveys[number])))
        self.searches += 1
        if fate == "breaks":
            raise JobError("planted")
        reached = calls if fate == "fine" else calls[:2]
        failed = {calls[1]: 2} if fate == "fails" and calls[1] not in known else {}
        found = Signatures(
            searched=tuple(each for each in reached if each not in known),
            failed=failed,
            skipped=tuple(each for each in reached if each in known),
        )
        findings = tuple(Finding(each, "rule", "", "", True, "1:", call=2) for each in failed)
        rows = (PhaseCounts(phase="call", depth=1, states_checked=1),)
        return Outcome(True, coverage=rows, signatures=found, findings=findings)

    def taken(self, numbers, ledger):
        tasks = (SearchTask(Run(n, n, "", WORKLOAD, "sync"), {"number": n}) for n in numbers)
        for run, outcome in repeats.outcomes(self, tasks, ledger, lambda: None):
            if isinstance(outcome, Outcome):
                yield run.number, outcome.signatures, ledger.add(run, outcome)


@pytest.mark.parametrize("seed", range(20))
def test_a_run_skips_just_what_an_earlier_one_searched_and_inherits_its_failures(seed):
    script = Scripted(seed, 150)
    searched, failed, numbers = set(), set(), []
    for number, found, inherited in script.taken(range(150), repeats.RepeatLedger()):
        assert set(found.skipped) <= searched
        assert not set(found.searched) & searched
        assert inherited == {failure_id(each) for each in failed.intersection(found.skipped)}
        searched |= set(found.searched)
        failed |= set(found.failed)
        numbers.append(number)
    assert numbers == [number for number, fate in enumerate(script.fates) if fate != "breaks"]
    assert 150 <= script.searches < 200


@pytest.mark.parametrize("seed", range(10))
def test_neither_resuming_nor_how_far_runs_go_ahead_changes_an_outcome(seed, monkeypatch):
    whole = list(Scripted(seed, 100).taken(range(100), repeats.RepeatLedger()))
    monkeypatch.setattr(repeats, "_FIRST_BLOCK", 2)
    monkeypatch.setattr(repeats, "_LARGEST_BLOCK", 9)
    ledger = repeats.RepeatLedger()
    parts = list(Scripted(seed, 100, 1).taken(range(7), ledger))
    parts += Scripted(seed, 100, 2).taken(range(7, 100), repeats.RepeatLedger(ledger.share))
    assert parts == whole


class SlowCtfs(Ctfs):
    """ctFS in process stands in for a guest, so that real workers need none."""

    skips_repeats = True


def test_real_workers_skip_the_same_calls_however_many_they_are(tmp_path, findings):
    target = SlowCtfs(sources.read_ref_impl())
    group = replace(suite_group(SUITES["seq2"], 0), members=range(0, 3 * len(CORE), 5))

    def run(out, jobs, **settings):
        settings = Settings(modes=("strict",), budget=16, **settings)
        campaign = Campaign(groups=(group,), settings=settings, target=target)
        with storage.open_folder(tmp_path / out) as folder:
            return Runner(campaign, folder).run(lambda: closing(LocalPool(target.engine(), jobs)))

    one, whole = run("one", 1), run("whole", 1, all_repeats=True)
    run("three", 3)
    assert findings("one") == findings("three")
    assert (one.verdict, whole.totals.repeat_points, whole.shares[0].repeats) == ("pass", 0, None)
    assert one.totals.states_checked < whole.totals.states_checked

    def points(result):
        rows = [row for row in result.coverage if row.depth == 1]
        return sum(row.crash_points + row.quiet_points + row.repeat_points for row in rows)

    counts = storage.load(tmp_path / "one").shares[0].repeats
    assert points(one) == points(whole)
    assert 0 < counts.repeated_calls < counts.calls
    assert f"{counts.repeated_calls} of {counts.calls} calls" in render_text(one)


def test_no_run_passes_for_having_skipped_a_call_that_failed(tmp_path):
    class Failing(Scripted):
        def run(self, job, _then=()):
            return super().run({**job, "number": 0})

    script = Failing(0, 1)
    script.fates = ["fails"]
    groups = tuple(workload_group(replace(WORKLOAD, name=name)) for name in ("first", "second"))
    target = SlowCtfs(sources.read_ref_impl())
    campaign = Campaign(groups=groups, settings=Settings(modes=("sync",)), target=target)
    with storage.open_folder(tmp_path / "out") as folder:
        result = Runner(campaign, folder).run(lambda: nullcontext(script))
    assert [row.failed for row in result.groups] == [1, 1]
    assert [hit.group for hit in result.failures[0].hits] == ["first", "second"]
    assert "for a repeat of what had failed: 1 run" in render_text(result)
