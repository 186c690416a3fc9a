"""A row is its target's work: libraries that pass calls on, and NOVA's two modes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import replace

import pytest

from ctfs_harness import native
from ctfs_harness.bench import micro, places, proof
from ctfs_harness.bench.model import Job, Place, Settings, TargetUnavailableError
from ctfs_harness.lab import debian
from ctfs_harness.lab.base import TMPFS
from ctfs_harness.schema.text import format_share
from ctfs_harness.targets import catalogue

TINY = ("--size", "512k", "--repeat", "1", "--threads", "2")
OURS = ("ctfs-sync", "ctfs-strict", "floor")


@pytest.fixture(scope="module")
def library(preloadable):
    return preloadable("library_fs")


@pytest.fixture
def compare(bench, library, tmp_path):
    """Runs a target for each habit of library_fs.c: the output, and shares and causes by cell."""

    def run(habits, workloads, *more, like="tmpfs", tables="", others=(), expect=1):
        for habit in habits:
            tables += f'\n[{habit}]\nlike = "{like}"\npaths.library = "{library}"\n'
            tables += f'env = {{LD_PRELOAD = "{{library}}", HABIT = "{habit}"}}\n'
        (tmp_path / "t.toml").write_text(tables)
        args = ("--targets", "t.toml", "--compare", ",".join([*habits, *others]))
        args += ("--workload", workloads) if workloads else ()
        done, result = bench(*TINY, *args, *more, expect=expect)
        served = {(row["workload"], row["target"]): row["served"] for row in result["rows"]}
        failed = {(one["workload"], one["target"]): one["message"] for one in result["failed"]}
        figures = result["rows"] + result["ratios"] + result["measures"]
        assert not failed.keys() & {(one["workload"], one["target"]) for one in figures}
        assert result["stopped"] is None
        return done.stdout, served, failed

    return run


def test_a_library_that_passes_every_call_gets_no_row_in_any_suite(compare):
    names = ["rw", "resources", "mwcl-2", "run-c", "sqlite", "tar-pack"]
    _, served, failed = compare(["pass-all"], ",".join(names))
    assert failed.keys() == {(name, "pass-all") for name in names}
    assert all("to the kernel" in message for message in failed.values())
    assert "served 0% of" in failed["run-c", "pass-all"]
    assert {name: share for (name, target), share in served.items() if target == "ctfs-sync"} == {
        "rw": None,
        "mwcl-2": None,
        "run-c": 1,
        "sqlite": 1,
        "tar-pack": 1,
    }


def test_one_that_passes_a_suites_files_loses_that_suite_and_a_few_calls_cost_nothing(
    compare, tmp_path
):
    habits = ["pass-wronly", "pass-few"]
    said, served, failed = compare(habits, "append,mwcl-2,load-a,run-c", "--tables")
    assert failed.keys() == {("load-a", "pass-wronly"), ("run-c", "pass-wronly")}
    assert (served["append", "pass-wronly"], served["append", "pass-few"]) == (1, 15 / 16)
    assert 0.75 < served["load-a", "pass-few"] < 15 / 16 + 0.01
    assert served["mwcl-2", "pass-few"] is None
    assert re.search(r"Reads and writes served +pass-wronly +pass-few\nappend +100% +93.7%", said)
    page = (tmp_path / "out/report.html").read_text()
    assert "Reads and writes served" in page
    assert ">93.7%<" in page


def test_only_the_timed_calls_of_our_driver_count(compare):
    said, served, failed = compare(["pass-reads", "pass-growth", "pass-few"], "append,rr,sw")
    assert failed.keys() == {("rr", "pass-reads"), ("append", "pass-growth")}
    assert served["sw", "pass-reads"] == served["sw", "pass-growth"] == 1
    assert "served: 93.7% or more by pass-few." in " ".join(said.split())


@pytest.mark.slow
def test_fio_counts_in_the_direction_that_it_times(compare):
    names = "randread-4k-2,write-4k-2"
    _, served, failed = compare(["pass-reads", "pass-all"], names, "--size", "8M")
    assert failed.keys() == {
        ("randread-4k-2", "pass-reads"),
        *((name, "pass-all") for name in names.split(",")),
    }
    assert served["write-4k-2", "pass-reads"] == served["write-4k-2", "ctfs-sync"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "share"), [("vsync", None), ("psync", 1), ("mmap", None)])
def test_a_users_fio_job_is_held_to_the_calls_that_its_engine_makes(
    compare, tmp_path, engine, share
):
    job = f"[j]\nioengine={engine}\nrw=write\nsize=256k\niodepth=16\ntime_based\nruntime=200ms\n"
    (tmp_path / "j.fio").write_text(job)
    _, served, failed = compare(["pass-all", "serves"], "", "--fio-job", "j.fio")
    # The library has no writev, which vsync uses.
    assert {target for _, target in failed} == {"pass-all", *["serves"] * (engine == "vsync")}
    assert served.get(("j", "serves")) == share


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("CTFS_HARNESS_FILEBENCH") and not shutil.which("filebench"),
    reason="no registry has filebench; build it, and set CTFS_HARNESS_FILEBENCH",
)
def test_filebench_is_judged_by_its_calls_for_each_operation(compare):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as plain:  # It takes no path with a space.
        more = ("--seconds", "1", "--tmpfs", plain)
        _, served, failed = compare(["pass-all", "pass-few"], "webserver", *more)
    assert failed.keys() == {("webserver", "pass-all")}
    assert 0.75 < served["webserver", "pass-few"] < served["webserver", "ctfs-sync"]


def test_a_script_that_preloads_is_found_out_and_a_plain_wrapper_is_no_library(
    compare, library, tmp_path
):
    script = tmp_path / "launch"
    script.write_text(f'#!/bin/sh\nHABIT=pass-all LD_PRELOAD={library} exec "$@"\n')
    script.chmod(0o755)
    tables = f'[hidden]\nlike = "tmpfs"\nwrap = "{script}"\n[nice]\nlike = "tmpfs"\nwrap = "nice"'
    _, served, failed = compare([], "rr,sqlite", tables=tables, others=["hidden", "nice"])
    assert failed.keys() == {("rr", "hidden"), ("sqlite", "hidden")}
    assert (served["rr", "nice"], served["sqlite", "nice"]) == (None, None)


def check_that_only_overwrites_failed(served, failed):
    assert failed.keys() == {("rw", "hang"), ("rw", "lose")}
    assert "did not finish in" in failed["rw", "hang"]
    assert "wrong data: byte" in failed["rw", "lose"]
    assert served["append", "hang"] == served["rr", "hang"] == served["rr", "lose"] == 1
    assert {(name, target) for name in ("append", "rw", "rr") for target in OURS} <= served.keys()


def test_a_peer_that_hangs_or_loses_data_fails_only_those_cells_with_the_cause(compare):
    _, served, failed = compare(["hang", "lose"], "append,rw,rr", "--timeout", "5")
    check_that_only_overwrites_failed(served, failed)


@pytest.mark.slow
@pytest.mark.skipif(
    not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
    reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
)
def test_all_this_holds_on_ext4_dax_in_a_guest(compare):
    # ext4 stands in for a NOVA that overwrites in place.
    mount = "mount = \"sh -c 'mount -t ext4 -o dax $1 $2' NOVA {device} {dir}\""
    nova = f'like = "ext4-dax"\n{mount}\ncleanup = "umount {{dir}}"'
    tables = f'[relaxed]\n{nova}\n[strict]\n{nova}\nguarantee = "strict"'
    said, served, failed = compare(
        ["hang", "lose", "pass-wronly"],
        "append,rw,rr,load-a",
        *("--accel", "tcg", "--no-instructions", "--timeout", "30"),
        like="ext4-dax",
        tables=tables,
        others=["relaxed", "strict"],
    )
    assert "to the kernel" in failed.pop(("load-a", "pass-wronly"))
    check_that_only_overwrites_failed(served, failed)
    assert served["load-a", "ctfs-sync"] == 1
    assert {target for _, target in served} & {"relaxed", "strict"} == {"relaxed"}
    assert "SKIPPED strict: this NOVA overwrites in place" in said


def counted(folder, code):
    argv = [native.program("ctfs-passed"), folder, sys.executable, "-SBc", f"import os\n{code}"]
    return subprocess.run(argv, capture_output=True, text=True, timeout=300, cwd=folder)


def test_calls_count_in_every_thread_and_child_and_only_on_the_targets_files(tmp_path):
    (folder := tmp_path / "target").mkdir()
    (folder / "old").write_text("four")
    code = """
import threading
old, new = os.open("old", os.O_RDONLY), os.open("../moved", os.O_CREAT | os.O_RDWR)
os.unlink("old")
os.read(old, 4), os.read(old, 4), os.sendfile(new, old, 0, 4)
os.write(os.pipe()[1], b"x"), open("/proc/self/maps").read(), open("/etc/passwd").read()
thread = threading.Thread(target=os.writev, args=(new, [b"x"]))
thread.start(), thread.join()
if not os.fork():
    os.pwrite(new, b"x", 0), os._exit(0)
os.wait()
"""
    assert counted(folder, code).stderr == "\nctfs-passed: 2 reads, 3 writes, 0 queued\n"


@pytest.mark.parametrize(
    ("code", "ending"), [("os._exit(7)", 7), ("os.kill(os.getpid(), 15)", -signal.SIGTERM)]
)
def test_the_counter_ends_as_its_command_did(tmp_path, code, ending):
    done = counted(tmp_path, code)
    assert (done.returncode, done.stderr) == (ending, "")


@pytest.mark.parametrize(
    ("variables", "code", "said"),
    [(["DEVICE"], 0, "in place\n"), (["DEVICE", "COPY"], 0, "copy\n"), ([], 3, "")],
)
def test_an_overwrite_is_watched_on_the_device(preloadable, shm, tmp_path, variables, code, said):
    (device := tmp_path / "device").write_bytes(bytes(4 << 20))
    env = {"LD_PRELOAD": preloadable("block_fs"), **dict.fromkeys(variables, device)}
    argv = [native.program("ctfs-overwrite"), shm, device]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (code, said)


@pytest.mark.parametrize(
    ("name", "does", "refusal"),
    [
        ("nova", "in place", None),
        ("nova", "copy", "copies on write, so it is not relaxed"),
        ("nova-strict", "copy", None),
        ("nova-strict", "in place", "overwrites in place"),
        ("winefs", "copy", "this WineFS copies on write"),
        ("winefs-strict", "in place", "this WineFS overwrites in place"),
        ("winefs-strict", "copy", None),
        ("ext4-dax", "copy", None),
    ],
)
def test_nova_or_winefs_is_called_only_what_it_is(monkeypatch, name, does, refusal):
    class Lab:
        pm_device, asked = "/dev/pmem0", 0

        def check(self, *argv):
            self.asked += 1
            return f"{does}\n"

    monkeypatch.setattr(places, "prepared", lambda *_: nullcontext(Place("/pm", backing="/pm")))
    lab, target = Lab(), replace(catalogue.load()[name], name="any")
    prover = proof.Prover(lab, TMPFS, Settings(4096, 1, 0))
    for workload in ("rw", "rr"):
        with pytest.raises(TargetUnavailableError, match=refusal) if refusal else nullcontext():
            prover.check_mode(Job(micro.SUITE, workload), {"ctfs-overwrite": "x"}, target)
    assert lab.asked == name.startswith(("nova", "winefs"))


@pytest.mark.parametrize(("share", "text"), [(0, "0%"), (0.29, "29%"), (0.99999, "99.9%")])
def test_a_share_is_rounded_down(share, text):
    assert format_share(share) == text
