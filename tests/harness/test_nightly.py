"""The nightly's budget, exit code and site, on stages that do as they are told."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import click
import psutil
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.cli import cli as harness
from ctfs_harness.commands.nightly import command
from ctfs_harness.crash.campaign import fuzz_group
from ctfs_harness.errors import InputError
from ctfs_harness.nightly import execution
from ctfs_harness.nightly.stages import STAGES, Plan, Stage, seq3_slice
from ctfs_harness.results import ResultsFolder
from ctfs_harness.targets import catalogue
from ctfs_harness.workloads.corpus import Corpus

# Copies a result to --out, and then exits or hangs. `report` is the real one.
ACTOR = """
import os, shutil, signal, sys, time
if sys.argv[1] == "report":
    os.execv(sys.executable, [sys.executable, "-m", "ctfs_harness", *sys.argv[1:]])
_, source, ending, _, out = sys.argv
if source:
    shutil.copytree(source, out)
print(f"ctfs-harness: pid {os.getpid()} says <i>", flush=True)
if ending == "interrupt":
    time.sleep(1)
    os.kill(os.getppid(), signal.SIGINT)
sys.exit(int(ending)) if ending.isdigit() else time.sleep(1000)
"""


@pytest.fixture
def night(fake, tmp_path, monkeypatch):
    """Runs a night in this process. Each stage is given as (a results folder, an ending)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(execution, "HARNESS", (sys.executable, "-c", ACTOR))
    fake("good", count=1)
    fake("bad", count=4)

    def run(*options, expect, site="site", day="2027-01-01", **stages):
        for name, stage in stages.items():
            if not isinstance(stage, Stage):
                words = [str(word) for word in stage]
                stage = replace(STAGES[name], arguments=lambda _, w=words: w, absence=lambda: None)
            monkeypatch.setitem(STAGES, name, stage)
        others = [word for name in STAGES if name not in stages for word in ("--skip", name)]
        words = ["--site", site, "--date", day, *others, *options]
        done = CliRunner().invoke(command, words, catch_exceptions=False)
        assert done.exit_code == expect, done.output
        entries = json.loads((tmp_path / site / "result.json").read_text())["entries"]
        return {stage["name"]: stage for stage in entries[-1]["stages"]}

    return run


def statuses(stages):
    return {name: stage["status"] for name, stage in stages.items()}


def test_a_stage_that_fails_or_hangs_is_shown_and_the_others_still_run(night, tmp_path):
    hangs = replace(STAGES["seq2"], weight=1, arguments=lambda _: ["", "hang"])
    last = replace(STAGES["mutants"], weight=200, arguments=lambda _: ["good", "0"])
    stages = night("--time", "10m", random=("bad", 1), seq2=hangs, mutants=last, expect=1)
    assert statuses(stages) == {"random": "fail", "seq2": "timed out", "mutants": "pass"}
    assert stages["random"]["new_failures"] == 2
    for word in (tmp_path / "site/nights/2027-01-01/seq2.log").read_text().split()[2:3]:
        assert not psutil.pid_exists(int(word))


@pytest.mark.parametrize(
    ("source", "code", "status", "expect"),
    [
        ("good", 0, "pass", 0),
        ("", 0, "incomplete", 3),
        ("", 1, "incomplete", 3),
        ("good", 3, "incomplete", 3),
        ("bad", 0, "fail", 1),
    ],
)
def test_a_pass_needs_both_the_exit_code_and_the_result(night, source, code, status, expect):
    stage = night(seq2=(source, code), expect=expect)["seq2"]
    assert stage["status"] == status
    assert (f"exit code {code}: pid" in stage["summary"]) == (status == "incomplete")


@pytest.mark.parametrize(
    ("source", "status", "expect"), [("bad", "fail", 1), ("", "incomplete", 3)]
)
def test_an_interrupted_stage_keeps_what_it_found(night, request, source, status, expect):
    # A shell's background job starts with it ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    stages = night(seq2=(source, "interrupt"), mutants=("good", 0), expect=expect)
    assert statuses(stages) == {"seq2": status, "mutants": "not run"}
    assert stages["seq2"]["failures"] == 2 * bool(source)


def test_a_killed_night_ends_its_stage_and_frees_the_site(start, wait_for, tmp_path):
    script = """if True:
        import sys
        from ctfs_harness import cli
        from ctfs_harness.nightly import execution
        stage = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
        execution.HARNESS = (sys.executable, "-c", stage)
        cli.main()
    """
    (tmp_path / "idle_night.py").write_text(script)
    run = start("nightly", "--stage", "seq2", "--site", "site", module="idle_night")
    said = wait_for(lambda: "".join(log.read_text() for log in tmp_path.glob("site/*/*/seq2.log")))
    stage = psutil.Process(int(said))
    with pytest.raises(InputError, match="in use"):
        ResultsFolder(tmp_path / "site")
    run.kill()
    run.wait()
    ResultsFolder(tmp_path / "site")
    with suppress(psutil.NoSuchProcess):
        wait_for(lambda: stage.status() == psutil.STATUS_ZOMBIE, 30)


def test_an_absent_recorder_is_listed_and_spoils_only_a_night_that_needs_it(night, monkeypatch):
    monkeypatch.delenv("PIN_ROOT", raising=False)
    both = {"seq2": ("good", 0), "pin": STAGES["pin"]}
    assert "PIN_ROOT" in night(**both, expect=0)["pin"]["summary"]
    night("--stage", "pin", "--stage", "seq2", **both, expect=3)
    night(pin=STAGES["pin"], expect=3)
    monkeypatch.setenv("PIN_ROOT", "/nowhere")
    assert STAGES["pin"].absence() is None


@pytest.mark.parametrize(
    ("target", "suite", "reason", "expect"),
    [
        ("all", "filebench", "not here", 0),
        ("madfs", "fio", dict(catalogue.load()["madfs"].skips)["fio"], 0),
        ("splitfs", None, catalogue.load()["splitfs"].kernel.reason, 0),
        ("nova", None, "mount failed", 3),
        ("ext4-dax", None, "mount failed", 3),
        ("ext4-dax", "ycsb", "no DAX", 3),
        ("pswap-mapped", None, "the module did not build", 3),
        ("ctfs-sync", "fio", "mkfs failed", 3),
    ],
)
def test_a_benchmark_may_skip_only_what_was_known_not_to_run(
    night, made_up_bench, tmp_path, target, suite, reason, expect
):
    skipped = [{"target": target, "suite": suite, "reason": reason}]
    document = {**made_up_bench(["micro"]), "verdict": "incomplete", "failed": []}
    (tmp_path / "b").mkdir()
    (tmp_path / "b/result.json").write_text(json.dumps({**document, "skipped": skipped}))
    absent = night(**{"bench-guest": ("b", 3)}, expect=expect)["bench-guest"]["absent"]
    assert absent[-1].endswith(f": {reason}")
    assert any(line.startswith("splitfs: ") for line in absent)


@pytest.mark.parametrize("name", [name for name, stage in STAGES.items() if not stage.tests])
def test_each_stage_is_a_command_that_the_harness_takes(name, tmp_path):
    (tmp_path / "peers.toml").touch()
    plan = Plan(day=date(2027, 1, 1), budget=1, jobs=1, stages=tuple(STAGES), shard=2, shards=3)
    first, *words = STAGES[name].arguments(replace(plan, targets=(tmp_path / "peers.toml",)))
    harness.get_command(click.Context(harness), first).make_context(first, words)


def test_each_file_system_of_a_guest_has_a_record_of_its_own(night, tmp_path):
    (tmp_path / "peers.toml").write_text(
        '["my.fs"]\nlike = "ext4-dax"\n[here]\nguarantee = "sync"\ndir = "/"\n'
    )

    def act(plan):
        return ["bad", "1"] if plan.target == "my.fs" else ["good", "0"]

    stage = replace(STAGES["crash-guest"], arguments=act)
    found = statuses(night("--targets", "peers.toml", **{"crash-guest": stage}, expect=1))
    assert found.pop(next(name for name in found if name.startswith("crash-my-fs-"))) == "fail"
    assert set(found.values()) == {"pass"}
    assert {"crash-ctfs-kmod", "crash-ext4-dax", "crash-xfs-dax"} <= set(
        found
    ) and "crash-here" not in found


@pytest.mark.parametrize(("limit", "sampled"), [(200, True), (2000, False)])
def test_a_short_night_samples_a_guests_suite(limit, sampled):
    plan = Plan(day=date(2027, 1, 1), budget=9000, jobs=2, stages=(), limit=limit)
    assert ("--sample" in STAGES["crash-guest"].arguments(plan)) == sampled


@pytest.mark.parametrize(
    ("body", "status", "expect"),
    [("pass", "pass", 0), ("assert 0", "fail", 1), ("pytest.skip('x')", "incomplete", 3)],
)
def test_the_modules_tests_must_all_run(night, tmp_path, body, status, expect):
    (tmp_path / "test_it.py").write_text(f"import pytest\ndef test_it(): {body}\n")
    assert statuses(night(module=["test_it.py"], expect=expect)) == {"module": status}


def test_nights_add_up_and_a_damaged_one_is_flagged(night, cli, result, tmp_path):
    nights = tmp_path / "site/nights"
    assert night(seq2=("bad", 1), expect=1)["seq2"]["new_failures"] == 2
    assert night(seq2=("bad", 1), expect=1)["seq2"]["new_failures"] == 0
    assert night(seq2=("good", 0), day="2027-01-02", expect=0)["seq2"]["gone_failures"] == 2

    (nights / "2027-01-01.2/result.json").write_text('{"schema": 1,')
    (nights / "2027-01-02/seq2/result.json").write_text('{"schema": 2, "kind": "crash"}')
    assert "2027-01-01.2/result.json" in cli("report", "site", expect=3).stdout
    first, second, third = result("site")["entries"]
    assert (first["verdict"], second["stages"]) == ("fail", [])
    assert third["stages"][0]["status"] == "unreadable"
    assert "its schema is 2" in (tmp_path / "site/index.html").read_text()

    (nights / "2027-01-01/notes.txt").write_text("mine")
    night("--keep", "2", seq2=("good", 0), day="2027-01-03", expect=0)
    assert [path.name for path in (nights / "2027-01-01").iterdir()] == ["notes.txt"]
    assert not (nights / "2027-01-01.2").exists()
    assert (nights / "2027-01-02/report.html").exists()


def test_the_fuzzers_corpus_grows_from_night_to_night(night, fake, tmp_path):
    corpus, given = tmp_path / "site/corpus", []

    def fuzzed(out, seed):
        fake(out, count=0, more=[fuzz_group(Corpus(), None, 3)], seed=seed)
        return replace(
            real, arguments=lambda plan: given.append(real.arguments(plan)) or [out, "0"]
        )

    real = STAGES["fuzz"]
    night("--time", "100s", fuzz=fuzzed("first", 1), expect=0)
    first = set(corpus.iterdir())
    night("--keep", "1", fuzz=fuzzed("second", 2), day="2027-01-02", expect=0)
    assert set() < first < set(corpus.iterdir())
    assert "--corpus" not in given[0]
    assert "--corpus site/corpus" in " ".join(given[1])
    assert 50 < int(given[0][given[0].index("--time") + 1].removesuffix("s")) < 80

    night("--shard", "1/2", fuzz=fuzzed("part", 3), site="parts/1", expect=0)
    assert not (tmp_path / "parts/1/corpus").exists()
    second = set(corpus.iterdir())
    night("--collect", "parts", fuzz=fuzzed("unused", 3), expect=0)
    assert second < set(corpus.iterdir())


def test_anothers_index_is_never_replaced(night, tmp_path):
    (tmp_path / "www").mkdir()
    (tmp_path / "www/index.html").write_text("mine")
    for site, cause in (("www", "not written by ctfs-harness"), ("good", "a result of `crash`")):
        with pytest.raises(InputError, match=cause):
            night(seq2=("good", 0), site=site, expect=2)
    assert [path.name for path in (tmp_path / "www").iterdir()] == ["index.html"]


def test_jobs_are_joined_and_a_lost_one_is_no_pass(night, fake, result, tmp_path):
    for shard in (1, 2):
        fake(f"s{shard}", count=2, shard=(shard, 2))
        stages = {"seq2": (f"s{shard}", 0), "seq3": ("good", 0), "mutants": ("good", 0)}
        night("--shard", f"{shard}/2", **stages, site=f"parts/{shard}", expect=0)
    joined = night("--collect", "parts", **stages, expect=0)
    assert list(joined) == ["seq2", "seq3-1", "seq3-2", "mutants"]
    assert joined["seq2"]["counts"]["workloads"] == 2
    assert result("site/nights/2027-01-01/seq3-2")["folder"] == "site/nights/2027-01-01/seq3-2"

    shutil.rmtree(tmp_path / "parts/1")
    joined = night("--collect", "parts", **stages, expect=3)
    assert list(statuses(joined).values()) == ["incomplete", "not run", "pass", "not run"]
    assert "shard 1 of 2 is missing" in joined["seq2"]["summary"]


def test_what_a_job_left_on_another_night_is_no_pass(night):
    stages = {"seq2": ("good", 0), "mutants": ("good", 0)}
    night(seq2=("good", 0), site="parts/1", expect=0)
    night(mutants=("good", 0), site="parts/2", day="2027-01-02", expect=0)
    joined = night("--collect", "parts", **stages, day="2027-01-02", expect=3)
    assert statuses(joined) == {"seq2": "not run", "mutants": "pass"}


def test_a_joined_night_has_the_one_commit_that_its_jobs_tested(night, result, tmp_path):
    def job(name, commit):
        night(**{name: ("good", 0)}, site=f"parts/{name}", expect=0)
        path = max((tmp_path / "parts" / name / "nights").iterdir()) / "result.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), "commit": commit}))

    job("seq2", "abc")
    night("--collect", "parts", seq2=("good", 0), expect=0)
    assert result("site")["entries"][-1]["commit"] == "abc"
    job("mutants", "def")
    with pytest.raises(InputError, match="tested different code"):
        night("--collect", "parts", seq2=("good", 0), mutants=("good", 0), expect=2)


@pytest.mark.parametrize("words", ["--sise 4M", "--suite mikro", "--size 1", "--device x"])
def test_wrong_benchmark_options_are_refused_before_any_stage_runs(cli, tmp_path, words):
    done = cli("nightly", "--stage", "bench-host", "--bench-options", words, expect=2)
    assert "--bench-options" in done.stderr
    assert not (tmp_path / "results").exists()


@given(st.dates(max_value=date(9000, 1, 1)), st.integers(1, 40), st.integers(1, 6))
def test_the_slices_of_seq3_take_turns_until_all_have_run(day, slices, shards):
    plan = Plan(day=day, budget=60, jobs=1, stages=("seq3",), slices=slices, shards=shards)
    total = max(slices, shards)
    seen = {
        seq3_slice(replace(plan, day=day + timedelta(days), shard=shard))
        for days in range(-(-total // shards))
        for shard in range(1, shards + 1)
    }
    assert seen == {(number, total) for number in range(1, total + 1)}


@pytest.mark.parametrize("time", ["", "90", "0s", "1d", "-5m", "1e9s", "999h", "1h30"])
def test_a_wrong_budget_is_refused(time):
    done = CliRunner().invoke(command, ["--time", time])
    assert (done.exit_code, "such as 90m" in done.output) == (2, True)


def test_the_script_runs_a_real_stage(root, result, tmp_path):
    harness = tmp_path / "harness"
    harness.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m ctfs_harness "$@"\n')
    harness.chmod(0o755)
    words = ["--stage", "seq3", "--slices", "10000", "--date", "2027-01-01", "--site", "my site"]
    env = {**os.environ, "CTFS_HARNESS": str(harness)}
    subprocess.run([root / "ci/nightly", *words], cwd=tmp_path, env=env, check=True)
    (stage,) = result("my site")["entries"][0]["stages"]
    assert stage["counts"]["states_checked"] > 0
    assert "/10000: no failure" in stage["summary"]
    assert (tmp_path / "my site" / stage["page"]).is_file()


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ((), ["--time", "290s"]),
        (("--repeat=2",), ["--repeat=2"]),
        (("--time", "1m"), ["--time", "1m"]),
    ],
)
def test_a_benchmark_adds_rounds_in_half_of_its_stages_time(own, words):
    plan = Plan(day=date(2027, 1, 1), budget=9000, jobs=1, stages=(), limit=600, bench_options=own)
    arguments = STAGES["bench-host"].arguments(plan)
    assert arguments[arguments.index("all") + 1 :] == words
