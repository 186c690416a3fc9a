"""Campaigns on a scripted worker: what may and may not count as a pass."""

import gc
import json
import sys
from xml.etree import ElementTree

import pytest

from ctfs_harness.crash import runner
from ctfs_harness.errors import CannotRunError, InputError

CLEAN = 3  # the first three made-up workloads have no `link` before a `rename`


def test_a_clean_campaign_passes_and_its_totals_add_up(fake):
    result = fake("out", count=CLEAN)
    assert (result.verdict, result.incomplete) == ("pass", ())
    assert (result.totals.workloads, result.totals.runs, result.totals.crash_points) == (3, 6, 36)
    assert result.totals.states_checked == 2 * result.totals.recovery_states_checked > 0


def test_failures_are_grouped_by_cause_and_shrunk(fake):
    result = fake("out")
    assert result.verdict == "fail"
    assert [failure.mode for failure in result.failures] == ["sync", "strict"]
    for failure in result.failures:
        assert [hit.runs for hit in failure.hits] == [7]
        assert (failure.original_calls, failure.calls) == (4, 2)
        assert "create" not in failure.workload_text


@pytest.mark.parametrize("faults", ["die", "none none die die", "garbage"])
def test_a_lost_workers_job_is_run_again(fake, findings, faults):
    fake("calm", count=CLEAN)
    fake("rough", count=CLEAN, faults=faults)
    assert findings("rough") == findings("calm")


@pytest.mark.parametrize("faults", ["die", "none garbage none none die die", "none " * 5 + "die"])
def test_jobs_that_were_sent_ahead_of_a_lost_one_keep_their_own_answers(
    fake, findings, monkeypatch, faults
):
    fake("singly")
    monkeypatch.setattr(runner, "_FEWEST_BATCHES", 10)
    fake("batched", faults=faults)
    assert findings("batched") == findings("singly")


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ("die die die", "the worker was lost 3 times: Killed"),
        ("internal", "planted error"),
        ("empty", "no state was checked"),
        ("cut", "stopped early"),
    ],
)
def test_a_run_that_was_not_checked_is_no_pass_until_resumed(
    fake, findings, tmp_path, faults, cause
):
    result = fake("out", count=CLEAN, faults=faults)
    assert result.verdict == "incomplete"
    assert cause in result.incomplete[0]
    assert result.totals.runs == 5
    assert ElementTree.parse(tmp_path / "out/junit.xml").getroot().get("errors") == "1"

    fake("out", count=CLEAN, resume=True)
    fake("calm", count=CLEAN)
    assert findings("out") == findings("calm")


def test_a_campaign_gives_up_when_nothing_runs(fake, result):
    with pytest.raises(CannotRunError, match="gave up"):
        fake("out", faults="internal " * 100)
    assert result("out")["verdict"] == "incomplete"


def test_a_job_that_the_worker_refuses_is_bad_input(fake, result):
    with pytest.raises(InputError, match="made-0: planted error"):
        fake("out", faults="input")
    assert result("out")["verdict"] == "incomplete"


def test_a_bounded_point_is_incomplete_only_on_request(fake):
    assert fake("out", count=CLEAN, require_exhaustive=True).verdict == "incomplete"


def test_an_old_pass_is_gone_as_soon_as_a_new_run_starts(fake, result, tmp_path):
    fake("out", count=CLEAN)
    seen = []

    def make(index):
        seen.append((result("out")["verdict"], (tmp_path / "out/junit.xml").exists()))
        return fake.workload(index)

    fake("out", count=CLEAN, make=make)
    assert seen[0] == ("incomplete", False)


@pytest.mark.parametrize("fence_audit", [False, True])
def test_neither_workers_nor_shards_change_the_outcome(fake, cli, findings, fence_audit):
    whole = fake("whole", fence_audit=fence_audit)
    assert [site.needed for site in whole.fence_audit] == [False, True][: 2 * fence_audit]
    fake("wide", jobs=4, fence_audit=fence_audit)
    assert findings("wide") == findings("whole")

    for shard in (1, 2, 3, 4):
        fake(f"s{shard}", shard=(shard, 4), jobs=2, fence_audit=fence_audit)
    cli("report", "s3", "s1", "--out", "half", expect=1)
    cli("report", "s4", "half", "s2", "--out", "merged", expect=1)
    assert findings("merged") == findings("whole")


def test_resuming_after_an_interrupt_gives_the_same_outcome(fake, findings, result, monkeypatch):
    monkeypatch.setattr(runner, "_AHEAD", 2)

    def make(index):
        if index == 14:
            raise KeyboardInterrupt
        return fake.workload(index)

    with pytest.raises(KeyboardInterrupt):
        fake("out", make=make)
    assert "interrupted" in result("out")["incomplete"]
    assert 0 < result("out")["totals"]["workloads"] <= 14

    made = []
    fake("out", resume=True, make=lambda index: made.append(index) or fake.workload(index))
    assert min(made) >= 13
    fake("whole")
    assert findings("out") == findings("whole")


def test_only_the_same_campaign_is_resumed(fake, findings):
    fake("out", count=CLEAN)
    before = findings("out")
    with pytest.raises(InputError, match=r"differ in seed \(1 against 0\)"):
        fake("out", count=CLEAN, resume=True, seed=1)
    assert findings("out") == before


def test_a_missing_shard_is_incomplete(fake, cli, result):
    for shard in (1, 3):
        assert fake(f"s{shard}", count=CLEAN, shard=(shard, 3)).verdict == "pass"
    assert "shard 2 of 3 is missing" in cli("report", "s1", "s3", "--out", "m", expect=3).stdout
    assert result("m")["verdict"] == "incomplete"
    cli("report", "s1", expect=3)
    assert result("s1")["verdict"] == "pass"


def test_an_unfinished_shard_is_incomplete(fake, cli):
    fake("s1", count=CLEAN, shard=(1, 2))
    fake("s2", count=CLEAN, shard=(2, 2), faults="internal")
    assert "5 of 6 runs finished" in cli("report", "s1", "s2", expect=3).stdout


def test_an_empty_shard_is_no_pass_but_merges(fake, cli):
    assert fake("s1", count=1, shard=(1, 2)).verdict == "pass"
    assert fake("s2", count=1, shard=(2, 2)).verdict == "incomplete"
    cli("report", "s1", "s2", expect=0)


def test_shards_that_do_not_belong_together_are_refused(fake, cli, tmp_path):
    fake("s1", count=CLEAN, shard=(1, 2))
    fake("s2", count=CLEAN, shard=(2, 2))
    fake("seed", count=CLEAN, shard=(2, 2), seed=9)
    fake("less", count=2, shard=(2, 2))
    assert "differ in seed" in cli("report", "s1", "seed", expect=2).stderr
    assert "differ in the workloads" in cli("report", "s1", "less", expect=2).stderr
    assert "both hold shard 1/2" in cli("report", "s1", "s1", expect=2).stderr
    assert "one of the shards" in cli("report", "s1", "s2", "--out", "s2", expect=2).stderr
    assert not (tmp_path / "results").exists()


def test_an_edited_verdict_is_not_believed(fake, cli, result, tmp_path):
    fake("out", count=CLEAN, faults="internal")
    (tmp_path / "out/result.json").write_text(json.dumps({**result("out"), "verdict": "pass"}))
    cli("report", "out", expect=2)
    (tmp_path / "out/result.json").write_text(json.dumps({**result("out"), "incomplete": []}))
    cli("report", "out", expect=3)


def test_a_campaign_keeps_no_record_of_each_workload(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_AHEAD", 2)
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 1e9)
    blocks = {}

    def make(index):
        if index in (100, 599):
            gc.collect()
            blocks[index] = sys.getallocatedblocks()
        return fake.workload(index % 27)

    fake("small")
    fake("large", count=600, make=make)
    assert blocks[599] - blocks[100] < 500  # over 1,000 runs
    sizes = [(tmp_path / name / "result.json").stat().st_size for name in ("small", "large")]
    assert sizes[1] < 1.1 * sizes[0]
