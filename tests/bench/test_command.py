"""`ctfs-harness bench` on this machine, as a user runs it."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ctfs_harness.bench import micro, planning
from ctfs_harness.bench.model import Job
from ctfs_harness.bench.request import Request
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import host
from ctfs_harness.targets import catalogue

RR = (Job(micro.SUITE, "rr"),)
ALWAYS = {"ctfs-sync", "ctfs-strict", "floor"}
PSWAP = ("--suite", "pswap", "--lab", "host")
SMALL = ("--size", "1M", "--repeat", "1", "--workload", "append")


def targets(result):
    return {row["target"] for row in result["rows"]}


def test_the_host_lab_runs_everything_and_reports_it(bench, tmp_path):
    done, result = bench(
        "--compare", "TmpFS", "--size", "5001k", "--repeat", "2", "--tables", expect=0
    )
    assert (result["schema"], result["kind"], result["verdict"]) == (1, "bench", "pass")
    assert {"command", "seed", "versions", "machine"} <= result.keys()
    assert result["skipped"] == result["failed"] == []
    assert [(row["workload"], row["target"]) for row in result["rows"]] == [
        (workload, target)
        for workload in ("append", "swe", "rr", "rw", "sr", "sw")
        for target in ("ctfs-sync", "ctfs-strict", "floor", "tmpfs")
    ]
    for row in result["rows"]:
        assert (row["lab"], row["suite"], row["metric"]) == ("host", "micro", "ns_per_op")
        assert (row["backend"] == "embedded") == row["target"].startswith("ctfs")
        assert (row["prefault_ns"] is None) == (row["target"] == "tmpfs")
        assert len(row["samples"]) == 2
        assert row["median"] == sum(row["samples"]) / 2 > 0
        bulk = row["workload"].startswith("s")
        assert (row["ops"], row["bytes_per_op"]) == ((9, 512 << 10) if bulk else (1250, 4096))
    measures = {(one["target"], one["metric"]): one["median"] for one in result["measures"]}
    assert all(value > 0 for value in measures.values())
    assert 0.9 < measures["ctfs-sync", "free_bytes"] / measures["ctfs-sync", "capacity_bytes"] < 1
    assert measures["tmpfs", "dram_bytes"] < measures["ctfs-sync", "dram_bytes"] < 8 << 20
    assert {("ctfs-sync", "recovery_ns"), ("tmpfs", "startup_ns")} <= measures.keys()
    assert ("tmpfs", "free_bytes") not in measures
    assert "tmpfs/ctfs-sync" in done.stdout
    assert "prefault" in done.stdout
    assert "larger --size: recover-10k, recover-100k." in done.stderr
    assert "<svg" in (tmp_path / "out" / "report.html").read_text()


def test_a_run_answers_first_and_adds_rounds_by_itself(bench):
    args = ("--compare", "ctfs-sync-twin", "--size", "64k", "--workload", "rr", "--time", "1s")
    done, result = bench(*args, expect=0)
    assert result["settings"]["until"] in ("time", "tight")
    assert result["settings"]["repeat"] >= 5
    assert len(result["ratios"]) == 3
    for one in result["ratios"]:
        assert one["rounds"] == result["settings"]["repeat"]
        assert one["low"] < one["ratio"] < one["high"]
        assert one["clear"] == (one["low"] > 1 or one["high"] < 1)
    assert done.stdout.splitlines()[2] == "ctfs-sync-twin/ctfs-sync, in time:"
    assert "Time a call" not in done.stdout


def test_pswap_touches_fewer_entries_once_a_range_is_a_huge_page(bench, tmp_path):
    _, result = bench(*PSWAP, "--size", "16M", "--repeat", "1", expect=0)
    assert targets(result) == {"pswap", "memcpy"}
    pairs = {r["bytes_per_op"] // 4096: r["pairs"] for r in result["rows"] if r["pairs"]}
    assert pairs == {1: 1, 2: 2, 4: 4, 16: 16, 64: 64, 256: 256, 511: 511, 512: 1, 4096: 8}
    assert "pairs of entries" in (tmp_path / "out" / "report.html").read_text()


def test_the_smallest_size_runs(bench):
    _, result = bench("--size", "4k", "--repeat", "1", expect=0)
    assert [row["ops"] for row in result["rows"]] == [1] * 18


@pytest.mark.parametrize(("name", "said"), [("lost-write", "wrong data"), ("crash", "signal 9")])
def test_one_targets_failure_keeps_the_rest(bench, fault, name, said):
    done, result = bench("--compare", "tmpfs", *SMALL, expect=1, env=fault(name, 9))
    assert targets(result) == ALWAYS
    assert [(one["target"], said in one["message"]) for one in result["failed"]] == [
        ("tmpfs", True)
    ]
    assert "FAIL append/tmpfs" in done.stdout


def test_targets_that_cannot_run_are_skipped_with_exit_3(bench):
    done, result = bench("--lab", "host", "--compare", "ext4-dax, nova,tmpfs", *SMALL, expect=3)
    assert targets(result) == {*ALWAYS, "tmpfs"}
    reasons = {one["target"]: one["reason"] for one in result["skipped"]}
    assert reasons.keys() == {"ext4-dax", "nova"}
    assert "--lab host" in reasons["ext4-dax"]
    assert "SKIPPED nova" in done.stdout


def test_without_a_guest_the_reason_says_how_to_get_one(bench, tmp_path, monkeypatch, shm):
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CTFS_HARNESS_KERNEL", raising=False)
    monkeypatch.setattr("ctfs_harness.lab.debian.has_apt", lambda: False)
    monkeypatch.setattr("ctfs_harness.native.program", Path)
    request = {"jobs": RR, "size": 1 << 20, "tmpfs": shm}
    compare = (catalogue.load()["ext4-dax"],)
    with planning.open_session(Request(compare=compare, **request)) as session:
        assert session.lab.name == "host"
        assert {target.name for target in session.tasks[0].targets} == ALWAYS
        assert "CTFS_HARNESS_KERNEL" in session.skipped[0].reason
    with (
        pytest.raises(CannotRunError, match="no apt"),
        planning.open_session(Request(lab="vm", **request)),
    ):
        pass


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (("--compare", "ext4dax"), 2, "did you mean 'ext4-dax'"),
        (("--compare", ""), 2, "unknown target"),
        (("--workload", "apend"), 2, "did you mean 'append'"),
        (("--workload", "mwcl-4"), 2, "mwcl-4 needs --threads 4"),
        (("--workload", "FxMark"), 2, "use --suite fxmark"),
        (("--workload", "varmail", "--timeout", "3"), 2, "varmail runs for 3 s"),
        (("--suite", "mikro"), 2, "did you mean 'micro'"),
        (("--size", "0"), 2, "from 4 KiB to 1 TiB"),
        (("--size", "2T"), 2, "from 4 KiB to 1 TiB"),
        (("--size", "1T"), 2, "does not fit"),
        (("--size", "1T", "--compare", "ext4-dax"), 2, "does not fit"),
        (("--repeat", "0"), 2, "--repeat"),
        (("--repeat", "3", "--time", "1m"), 2, "give one"),
        (("--time", "soon"), 2, "not a time"),
        (("--tmpfs", "/proc"), 3, "--tmpfs"),
        (("--suite", "ycsb", "--workload", "load-b"), 2, "did you mean 'load-"),
        (("--suite", "fxmark", "--size", "1T"), 2, "does not fit"),
        (("--suite", "scale", "--size", "512k"), 2, "overwrite-1M needs --size 1 MiB"),
        (("--threads", "1,0"), 2, "from 1 to 1024"),
        (("--threads", "two"), 2, "from 1 to 1024"),
        (("--targets", "none.toml"), 2, "none.toml: No such file"),
        (("--fio-job", "none.fio"), 2, "none.fio: No such file"),
        (("--kernel", "6.2.x"), 2, "not a kernel image"),
        (("--kernel", "/bin/sh"), 2, "not an x86 Linux kernel image"),
        (("--kernel", "6.1", "--lab", "host"), 2, "for a guest"),
        (("--no-times", "--lab", "host"), 2, "in a guest"),
        (("--device", "pm"), 2, "confirm with --erase-device"),
        (("--erase-device",), 2, "--device, which is missing"),
        (("--device", "pm", "--erase-device"), 2, "No such file"),
        (("--device", ".", "--erase-device"), 2, "not a block device"),
        (("--pm-mode", "devdax", "--lab", "host"), 2, "for a guest"),
        (("--backend", "kmod", "--lab", "host"), 3, "only in a guest"),
        (("--suite", "pswap", "--compare", "tmpfs"), 2, "does not apply"),
        ((*PSWAP, "--workload", "swap-512", "--size", "1M"), 2, "needs --size 2 MiB"),
    ],
)
def test_a_wrong_request_is_refused_before_the_run(bench, args, code, said):
    done, result = bench(*args, expect=code)
    assert said in done.stderr
    assert result is None


def test_no_row_claims_protection_keys_that_the_processor_lacks(bench):
    has_keys = "ospke" in Path("/proc/cpuinfo").read_text()
    done, result = bench("--keys", "ON", *SMALL, expect=0 if has_keys else 3)
    assert result["settings"]["keys"] == "on" if has_keys else "no protection keys" in done.stderr
    _, result = bench("--compare", "ctfs-sync-keys", *SMALL, expect=0 if has_keys else 3)
    assert ("ctfs-sync-keys" in targets(result)) == has_keys


def test_the_default_size_shrinks_to_what_fits(driver, shm, monkeypatch):
    usage = shutil.disk_usage(shm)
    request = Request(RR, tmpfs=shm)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=64 << 20))
    with planning.open_session(request) as session:
        assert session.settings.size == 32 << 20
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1 << 20))
    with pytest.raises(CannotRunError, match="1 MiB is free"), planning.open_session(request):
        pass


def test_every_control_group_above_limits_the_memory(tmp_path):
    for group, limit in {"a": 1000, "a/b": "max", "a/b/c": 5000}.items():
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.stat").write_text("anon 100\nfile 700\nshmem 20\nanon_thp 9\n")
    assert host._cgroup_room("1:cpu:/x\n0::/a/b/c\n", tmp_path) == [4880, 880]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_file(
    driver, shm, tmp_path, number, wait_for, children, has_ended
):
    argv = [sys.executable, "-m", "ctfs_harness", "bench", "--tmpfs", shm, "--out", tmp_path]
    with subprocess.Popen([*argv, "--size", "16M", "--repeat", "1000"]) as process:
        try:
            (child, *_) = wait_for(lambda: children(process.pid, "ctfs-strict"))
            process.send_signal(number)
            code = process.wait(120)
        finally:
            process.kill()
    wait_for(lambda: has_ended(child), 60)
    wait_for(lambda: not list(shm.iterdir()), 60)
    if number != signal.SIGKILL:
        result = json.loads((tmp_path / "result.json").read_text())
        assert (code, result["verdict"]) == (3, "incomplete")
        assert "ctfs-sync" in targets(result)
