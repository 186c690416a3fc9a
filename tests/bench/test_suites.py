"""The suites that run programs: each on ctFS, on a file system that lies, and on saved output."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from ctfs_harness import native
from ctfs_harness.bench import filebench, suites, ycsb, ycsb_trace
from ctfs_harness.bench.model import TargetFailedError
from ctfs_harness.errors import CannotRunError

SAMPLES = Path(__file__).with_name("samples")
TINY = ("--size", "400k", "--repeat", "1", "--threads", "2")

needs_filebench = pytest.mark.skipif(
    not os.environ.get("CTFS_HARNESS_FILEBENCH") and not shutil.which("filebench"),
    reason="no registry has filebench; build it, and set CTFS_HARNESS_FILEBENCH",
)


def cells(entries):
    return {(one["workload"], one["target"]): one for one in entries}


def test_one_workload_of_each_suite_runs_on_ctfs(bench):
    names = ["mwcm-2", "randwrite-4k-2", "load-a", "git-commit", "sqlite-wal"]
    _, result = bench(*TINY, "--workload", ",".join(names), expect=0)
    rows = cells(result["rows"])
    assert rows.keys() == {(name, f"ctfs-{mode}") for name in names for mode in ("sync", "strict")}
    assert [rows[name, "ctfs-sync"]["ops"] for name in names] == [50, 262_100, 100, 8, 8]
    assert {one["baseline"] for one in result["ratios"]} == {"ctfs-sync"}
    found = {one["metric"]: one["median"] for one in result["measures"] if "sync" in one["target"]}
    assert 0 < found["latency_p50_ns"] <= found["latency_p99_ns"] <= found["latency_p999_ns"]
    assert 100_000 < found["space_used_bytes"] < 3 << 20
    unknown = {
        name: {key for key in ("cpu_share", "page_faults", "prefault_faults") if row[key] is None}
        for (name, _), row in rows.items()
    }
    assert unknown["randwrite-4k-2"] == {"cpu_share", "page_faults", "prefault_faults"}
    assert unknown["mwcm-2"] == {"cpu_share", "prefault_faults"}
    about = {one["workload"]: one for one in result["workloads"]}
    assert [about[name]["files"] for name in names] == [50, 2, None, 8, None]
    assert [sorted(about[name]["versions"]) for name in names] == [
        [],
        ["fio"],
        ["leveldb", "trace", "ycsb"],
        ["git"],
        ["sqlite3"],
    ]
    assert about["git-commit"]["versions"]["git"] in subprocess.getoutput("git --version").split()


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite",
    ["fio", "ycsb", "fxmark", "apps", "scale", pytest.param("filebench", marks=needs_filebench)],
)
def test_every_workload_runs_on_ctfs_and_tmpfs(cli, tmp_path, suite):
    size = "100M" if suite == "scale" else "8M"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as plain:
        args = ("--size", size, "--repeat", "1", "--seconds", "1", "--tmpfs", plain)
        cli("bench", "--suite", suite, "--compare", "tmpfs", *args, "--out", "out", expect=0)
        assert not list(Path(plain).iterdir())
    rows = cells(json.loads((tmp_path / "out/result.json").read_text())["rows"])
    names = [name for name in suites.SUITES[suite].workloads if not name.endswith("G")]
    targets = ("ctfs-sync", "ctfs-strict", "tmpfs")
    assert {(name, target) for name in names for target in targets} <= rows.keys()


@pytest.fixture(scope="module")
def liar(preloadable):
    return preloadable("lying_fs")


def _lie(workload, lie, program, at, said, slow=True):
    return pytest.param(workload, lie, program, at, said, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize(
    ("workload", "lie", "program", "at", "said"),
    [
        _lie("load-a", "flip", "ctfs-ycsb", 50, "LevelDB: Corruption", slow=False),
        _lie("randwrite-4k-2", "lose", "fio", 150, "bad pattern"),
        _lie("read-4k-2", "flip", "fio", 100, "bad pattern"),
        _lie("tar-unpack", "flip", "tar", 3, "tar: |wrong data"),
        _lie("git-add", "flip", "git", 3, "git: "),
        _lie("sqlite", "flip", "sqlite3", 80, "(?i)sqlite"),
    ],
)
def test_wrong_data_fails_its_cell(bench, tmp_path, liar, workload, lie, program, at, said):
    env = f'env = {{LD_PRELOAD = "{liar}", LIE = "{lie}", LIE_TO = "{program}", LIE_AT = {at}}}'
    (tmp_path / "t.toml").write_text(f'[liar]\nlike = "tmpfs"\n{env}')
    args = ("--targets", "t.toml", "--compare", "liar", "--workload", workload)
    _, result = bench(*TINY, *args, expect=1)
    assert list(cells(result["failed"])) == [(workload, "liar")]
    assert re.search(said, result["failed"][0]["message"])
    assert len(result["rows"]) == 2


@pytest.mark.parametrize("pattern", ["mwul", "mwum", "mwrl", "mwrm", "dwtl"])
@pytest.mark.parametrize(("at", "code"), [(20, 1), (21, 0)])
def test_fxmark_notices_one_call_that_did_nothing(tmp_path, liar, pattern, at, code):
    env = {"LD_PRELOAD": str(liar), "LIE": "lose", "LIE_TO": "ctfs-fxmark", "LIE_AT": str(at)}
    argv = [native.program("ctfs-fxmark"), pattern, "2", "20", tmp_path]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (done.returncode, "wrong result" in done.stderr) == (code, bool(code))


@pytest.mark.parametrize("harm", ["true", "printf x >>d0/d1/f20.c", "rm d0/d0/f3.c", "touch more"])
def test_a_copy_of_the_tree_must_be_exact(tmp_path, harm):
    tree = native.program("ctfs-tree")
    subprocess.run([tree, "make", tmp_path, "21", "7"], check=True)
    subprocess.run(["sh", "-c", harm], cwd=tmp_path, check=True)
    assert subprocess.run([tree, "check", tmp_path, "21", "7"]).returncode == (harm != "true")
    assert subprocess.run([tree, "check", tmp_path, "21", "8"]).returncode == 1


@pytest.mark.parametrize(("empty", "code"), [(4, 0), (6, 1)])
def test_a_set_of_files_that_is_mostly_empty_has_lost_its_writes(tmp_path, empty, code):
    for number in range(10):
        (tmp_path / str(number)).write_text("x" * (number >= empty))
    assert subprocess.run([native.program("ctfs-tree"), "read", tmp_path]).returncode == code


@pytest.mark.slow
@needs_filebench
def test_filebench_fails_on_a_target_that_drops_its_writes(cli, tmp_path, liar):
    env = f'env = {{LD_PRELOAD = "{liar}", LIE = "drop", LIE_TO = "filebench", LIE_AT = 1}}'
    (tmp_path / "t.toml").write_text(f'[liar]\nlike = "tmpfs"\n{env}')
    args = ("--targets", "t.toml", "--compare", "liar", "--workload", "webserver", "--seconds", "1")
    done = cli("bench", *TINY, *args, expect=1)
    assert re.findall(r"FAIL (\S+): .*are empty", done.stdout) == ["webserver/liar"]


def test_ycsb_scans_and_reads_agree_with_the_model(tmp_path):
    (tmp_path / "load").write_text("I user2\nI user10\nI user3\n")
    (tmp_path / "run").write_text("R user9\nS user1 2\nI user11\nM user2\nS user1 99\nU user3\n")
    argv = [ycsb.driver_tools()["ctfs-ycsb"], tmp_path, "0", "end", "load", "run"]
    assert json.loads(subprocess.check_output(argv, cwd=tmp_path))["calls"] == 6
    (tmp_path / "run").write_text("R user9\nS user1\n")
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "run:2: expected an operation\n")


def test_ycsbs_unescaped_output_becomes_a_trace():
    load, run = ((SAMPLES / f"ycsb-{name}.txt").read_text() for name in ("load", "run-e"))
    assert ycsb_trace.convert(f"Starting test.\n{load}", 3).startswith(
        "I user6284781860667377211\n"
    )
    lines = ycsb_trace.convert(run, 20).splitlines()
    assert (lines[0], lines[4]) == ("S user8753205170136912308 6", "I user5952875239596136740")
    with pytest.raises(CannotRunError, match="20 of 21"):
        ycsb_trace.convert(run, 21)
    with pytest.raises(CannotRunError, match="counted 20 SCANs, but printed 19"):
        ycsb_trace.convert(f"{run}[SCAN], Operations, 20\n", 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("letter", "mix"),
    [
        ("a", {"R": 50, "U": 50}),
        ("b", {"R": 95, "U": 5}),
        ("c", {"R": 100}),
        ("d", {"R": 95, "I": 5}),
        ("e", {"S": 95, "I": 5}),
        ("f", {"R": 50, "M": 50}),
    ],
)
def test_each_trace_has_its_workloads_mix_and_is_made_once(letter, mix, monkeypatch):
    path = ycsb_trace.trace(letter, "run", 10_000)
    counts = Counter(line[0] for line in path.read_text().splitlines())
    assert {kind: number / 100 for kind, number in counts.items()} == pytest.approx(mix, abs=3)
    monkeypatch.setenv("CTFS_HARNESS_JAVA", "/bin/false")
    assert ycsb_trace.trace(letter, "run", 10_000) == path


def test_a_jar_that_is_not_the_pinned_one_is_never_run(tmp_path, monkeypatch):
    (tmp_path / "core-0.17.0.jar").write_text("something else")
    monkeypatch.setenv(ycsb_trace.VARIABLE, str(tmp_path))
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path))
    with pytest.raises(CannotRunError, match="SHA-256 differs"):
        ycsb_trace.trace("a", "load", 100)


@pytest.mark.parametrize(
    ("name", "calls", "rate"), [("fileserver", 102885, 33938.622), ("varmail", 418393, 137659.253)]
)
def test_filebenchs_summary_is_read(name, calls, rate):
    taken = filebench.parse((SAMPLES / f"filebench-{name}.txt").read_text())
    assert (taken.calls, 1e9 / taken.ns_per_op) == (calls, pytest.approx(rate))
    assert taken.versions == {"filebench": "1.5-alpha3"}


@pytest.mark.parametrize(
    ("name", "more", "said"),
    [
        ("varmail-stopped-early", "", "no IO Summary.*could not obtain a file"),
        ("varmail-aslr-on", "", "no IO Summary.*Starting 1 filereader"),
        ("varmail", "4.0: Failed to write 8 bytes on fd 1\n", "no valid run.*Failed to write"),
        ("varmail-aslr-on", "4.0: IO Summary: 0 ops 0.000 ops/s\n", "no valid run"),
    ],
)
def test_a_filebench_run_with_no_true_summary_is_an_error(name, more, said):
    with pytest.raises(TargetFailedError, match=said):
        filebench.parse((SAMPLES / f"filebench-{name}.txt").read_text() + more)


def test_filebenchs_cells_fail_when_it_stops_early_with_exit_0(cli, tmp_path):
    replayer = tmp_path / "replayer"
    replayer.write_text(f"#!/bin/sh\ncat '{SAMPLES}/filebench-varmail-stopped-early.txt'\n")
    replayer.chmod(0o755)
    env = {"CTFS_HARNESS_FILEBENCH": str(replayer)}
    done = cli("bench", *TINY, "--workload", "varmail", expect=1, env=env)
    assert "FAIL varmail/ctfs-sync: filebench printed no IO Summary" in done.stdout


@pytest.mark.skipif(bool(shutil.which("filebench")), reason="filebench is on PATH")
def test_a_suite_without_its_program_is_skipped_and_the_rest_runs(bench):
    env = {"CTFS_HARNESS_FILEBENCH": ""}
    done, result = bench(*TINY, "--suite", "filebench", expect=3, env=env)
    assert (result, "CTFS_HARNESS_FILEBENCH" in done.stderr) == (None, True)
    _, result = bench(*TINY, "--workload", "rr,varmail", expect=3, env=env)
    assert [(one["target"], one["suite"]) for one in result["skipped"]] == [("all", "filebench")]
    assert len(result["rows"]) == 3


def test_the_timer_ends_a_hung_command_with_its_orphans_and_its_mapped_file(tmp_path, has_ended):
    shutil.copy(shutil.which("sleep"), tmp_path / "leak-1")
    script = "(setsid ./leak-1 600 & echo $!); sleep 600"
    options = ["--timeout=2", f"--remove-mapped={tmp_path}/leak-"]
    argv = [native.program("ctfs-timer"), *options, "--", "sh", "-c", script]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, timeout=60)
    assert done.returncode == 124
    assert has_ended(int(done.stdout))
    assert not list(tmp_path.iterdir())
