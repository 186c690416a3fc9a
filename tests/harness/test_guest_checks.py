"""What the checks of a crash state see on Linux's own file systems, and what they let pass."""

import os
import subprocess

import pytest

from ctfs_harness.lab import debian

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
        reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
    ),
]

# Each mount that finds /bad does the damage. With a sync after each call, these keep `sync`.
TABLES = """
[leaks]
like = "ext4-dax"
mount = [
  "mount -t ext4 -o dax,sync,dirsync {device} {dir}",
  "sh -c 'test ! -e {dir}/workload/bad || echo bytes >{dir}/hidden'",
]

[has-no-dax]
like = "ext4-dax"
mount = "mount -t ext4 {device} {dir}"

[formats]
like = "ext4-dax"
mount = ["mke2fs -q -F -t ext4 -b 4096 {device}", "mount -t ext4 -o dax {device} {dir}"]

[no-fsync]
like = "ext4-dax"
paths.library = "no_fsync.so"
env.LD_PRELOAD = "{library}"

[xfs-in-step]
like = "xfs-dax"
mount = "mount -t xfs -o dax,wsync {device} {dir}"
"""


@pytest.fixture
def crash(cli, tmp_path):
    def run(target, workload, *more, expect):
        (tmp_path / "t.toml").write_text(TABLES)
        (tmp_path / "w.txt").write_text(workload)
        words = ("--target", target, "--targets", "t.toml", "--workload", "w.txt", "--out", "out")
        done = cli("crash", *words, "-j", 1, "--depth", 1, "--budget", 4, *more, expect=expect)
        return done.stdout + done.stderr

    return run


def test_space_that_never_comes_back_has_leaked(crash, result):
    crash("leaks", "---\nmkdir /bad\n", "--mode", "sync", expect=1)
    assert {failure["finding"]["rule"] for failure in result("out")["failures"]} == {"leak"}


def test_space_that_comes_back_late_and_a_folder_that_has_grown_are_no_leak(crash):
    names = "".join(f"create /{'n' * 200}{number}\n" for number in range(30))
    crash(
        "xfs-in-step",
        f"{names}create /f\nappend /f 100k\n---\nunlink /f\n",
        "--mode",
        "sync",
        expect=0,
    )


def test_an_overwrite_is_durable_after_a_sync_that_sends_no_flush(crash):
    calls = "write /f 3 70\nsync\nstore a 4090 20\nsync\n"
    crash("xfs-dax", f"create /f\nappend /f 5000\nopen a /f\n---\n{calls}", expect=0)


def test_an_ordinary_user_is_kept_out_as_on_linux(crash):
    crash("ext4-dax", "user\nmkdir /d 500\n---\ncreate /d/f\ncreate /g 0\nsync\n", expect=0)


def test_a_library_that_only_drops_fsync_loses_the_file(crash, tmp_path):
    (tmp_path / "no_fsync.c").write_text("int fsync(int fd) { return 0; }\n")
    subprocess.run(["cc", "-shared", "-o", "no_fsync.so", "no_fsync.c"], cwd=tmp_path, check=True)
    said = crash("no-fsync", "create /a\nopen f /a\n---\nwrite /a 0 4k\nfsync f\n", expect=1)
    assert "/a is 0 bytes" in said


@pytest.mark.parametrize(
    ("target", "cause"), [("has-no-dax", "reports none"), ("formats", "its `mount` formats it")]
)
def test_a_wrong_mount_is_named(crash, target, cause):
    assert cause in crash(target, "---\nmkdir /d\n", expect=3)
