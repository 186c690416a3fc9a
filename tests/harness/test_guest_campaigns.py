"""Campaigns on a file system in a real guest."""

import os
import signal

import psutil
import pytest

from ctfs_harness.lab import debian

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
        reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
    ),
]

TABLES = """
[mine]
like = "ext4-dax"
guarantee = "strict"
paths.fsck = "fsck"
fsck = "{fsck} {image}"

[unformatted]
like = "ext4-dax"
format = "sh -c 'echo no luck with {device} >&2; exit 1'"

[in-memory]
guarantee = "sync"
format = "true {device}"
mount = "mount -t tmpfs tmpfs {dir}"

[no-module]
like = "ext4-dax"
paths.module = "fsck"
modules = ["{module}"]
"""
MINE = ("crash", "--target", "mine", "--targets", "t.toml", "--jobs", 1, "--depth", 1)
BOTH = ("--workload", "mkdir.txt", "--workload", "create.txt")


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "t.toml").write_text(TABLES)
    (tmp_path / "fsck").write_text("#!/bin/sh\n")
    (tmp_path / "fsck").chmod(0o755)
    for call in ("mkdir", "create"):
        (tmp_path / f"{call}.txt").write_text(f"---\n{call} /a\n")


def test_a_failure_of_merged_shards_is_replayed_whatever_became_of_the_target(
    cli, result, tmp_path
):
    for shard in (1, 2):
        cli(*MINE, *BOTH, "--shard", f"{shard}/2", "--out", shard, expect=1)
    said = cli("report", 1, 2, "--out", "all", expect=1).stdout
    target = result("all")["campaign"]["target"]
    for fact in ("emulated", "mine", "strict", "sector", target["kernel"], target["qemu"][:4]):
        assert fact in said and fact in (tmp_path / "all/report.html").read_text()

    replay = ("replay", "all", result("all")["failures"][-1]["id"])
    (tmp_path / "t.toml").unlink()
    assert "Changed" not in cli(*replay, "--save-image", "crash.img", expect=1).stderr
    image = (tmp_path / "crash.img").read_bytes()
    assert (len(image), image[1080:1082]) == (target["device_size"], b"\x53\xef")

    (tmp_path / "fsck").write_text("#!/bin/sh\nexit 0\n")
    done = cli(*replay, expect=1)
    assert "paths.fsck. This checks the same crash image" in done.stderr
    assert "--target mine --targets t.toml" in done.stdout
    (tmp_path / "fsck").unlink()
    assert "the paths.fsck of mine, is gone" in cli(*replay, expect=3).stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("unformatted", "exits with 1: no luck with /dev/pmem0"),
        ("in-memory", "does not store to the device"),
        ("no-module", "is not a module for the guest's Linux"),
    ],
)
def test_a_target_that_cannot_be_set_up_ends_the_campaign(cli, result, name, cause):
    done = cli("crash", "--target", name, "--targets", "t.toml", "-j", 1, "--out", "out", expect=3)
    assert (done.stdout + done.stderr).count(cause) == 1
    assert result("out")["verdict"] == "incomplete"


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGKILL])
def test_no_guest_outlives_the_harness(start, wait_for, tmp_path, by):
    run = start("crash", "--target", "ext4-dax", "--jobs", 1)
    wait_for(lambda: any(worker.children() for worker in run.workers()))
    family = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(by)
    assert run.wait() == (3 if by == signal.SIGINT else -by)
    wait_for(lambda: all(map(is_gone, family)), 30)
    wait_for(lambda: not list((tmp_path / "tmp").iterdir()), 30)


def test_a_dask_worker_needs_none_of_the_targets_files(start, wait_for, cli, result, tmp_path):
    import distributed

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        run = start(*MINE, *BOTH[:2], "--scheduler", cluster.scheduler_address, "--out", "out")
        wait_for((tmp_path / "out/result.json").exists)
        for name in ("fsck", "t.toml"):
            (tmp_path / name).rename(tmp_path / f"{name}.away")
        cluster.scale(1)
        assert run.wait() == 1, run.stdout.read()
    (tmp_path / "fsck.away").rename(tmp_path / "fsck")
    cli("replay", "out", result("out")["failures"][0]["id"], expect=1)
