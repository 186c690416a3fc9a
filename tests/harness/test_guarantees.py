"""ext4 with DAX keeps its guarantee and no stronger one, and without a journal not even that."""

import os
import subprocess

import pytest

from ctfs_harness.lab import debian

pytestmark = pytest.mark.skipif(
    not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
    reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
)

TABLES = """
[declared-strict]
like = "ext4-dax"
guarantee = "strict"

[no-journal]
like = "ext4-dax"
format = "mke2fs -q -F -t ext4 -b 4096 -O ^has_journal -E lazy_itable_init=0,nodiscard {device}"

[no-journal-or-fsck]
like = "no-journal"
fsck = "true {image}"

[odd]
like = "ext4-dax"
paths.library = "odd.so"
env.LD_PRELOAD = "{library}"
"""
# A write at the end, and then a rename over another file, each with the sync that covers it.
SHORT = """
mkdir /d
create /d/new
append /d/new 100
create /old
---
append /d/new 7
fdatasyncat / /d/new
rename /d/new /old
fsyncat / /
"""
# For odd_fs.c.
ODD = {
    "lacks": "create /f\n---\nlink /f /g\ncreate /h\n",
    "idle": "create /f\n---\nlink /f /g\n",
    "chmod": "create /f\n---\nchmod /f 600\n",
    "fchmod": "open a /f creat\n---\nfchmod a 400\n",
    "set-up": "mkdir /d\nchmod /d 700\n---\ncreate /f\n",
    "unsynced": "create /f\n---\nappend /f 10\nfdatasyncat / f\n",
}


@pytest.fixture
def crash(cli, result, tmp_path):
    (tmp_path / "t.toml").write_text(TABLES)
    for name, text in {"short": SHORT, **ODD}.items():
        (tmp_path / f"{name}.txt").write_text(text)

    def run(target, *args, expect):
        options = ("--target", target, "--targets", "t.toml", "--out", "out")
        return cli("crash", *options, *args, expect=expect, timeout=3600).stdout, result("out")

    return run


def rules(result):
    return {failure["finding"]["rule"] for failure in result["failures"]}


def test_ext4_passes_under_fsync(crash):
    _, result = crash("ext4-dax", "--workload", "short.txt", "-j1", expect=0)
    assert result["totals"]["crash_points"] >= 5
    assert result["totals"]["recovery_states_checked"]


def test_ext4_fails_if_it_is_declared_strict(crash):
    quick = ("--workload", "seq1-0", "-j1", "--depth", 1)
    assert rules(crash("declared-strict", *quick, expect=1)[1]) == {"durability"}


def test_ext4_fails_without_a_journal(crash):
    quick = ("--workload", "seq1-11+dir", "-j1", "--depth", 1)
    _, result = crash("no-journal", *quick, expect=1)
    assert "fsck" in rules(result)
    assert all(failure["finding"]["crashes"] for failure in result["failures"])


@pytest.mark.slow
def test_ext4_passes_seq1(crash):
    _, result = crash("ext4-dax", "--suite", "seq1", expect=0)
    assert result["totals"]["workloads"] == 367
    assert not any(row["untested"] for row in result["groups"])


@pytest.mark.slow
def test_the_judge_alone_fails_ext4_without_a_journal(crash):
    _, result = crash("no-journal-or-fsck", "--workload", "seq1-10+dir", "--depth", 1, expect=1)
    assert "rename" in rules(result)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["declared-strict", "no-journal"])
def test_seq1_fails_them(crash, target):
    _, result = crash(target, "--suite", "seq1", "--fail-fast", expect=1)
    assert all(failure["finding"]["crashes"] for failure in result["failures"])


@pytest.mark.slow
def test_a_lack_a_difference_and_a_crash_bug_are_told_apart(crash, root, tmp_path):
    source = root / "tests/harness/odd_fs.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "odd.so", source], check=True)
    workloads = [word for name in ODD for word in ("--workload", f"{name}.txt")]
    said, result = crash("odd", *workloads, "--depth", 1, "-j1", expect=1)
    assert rules(result) == {"result", "synced-data"}
    assert said.count("DIFFERS") == 1
    assert result["uncrashed_runs"] == 3 and "3 of 6 runs went wrong with no crash" in said
    assert result["lacks"] == [{"what": "link", "runs": 2, "left_out": 0}]
    assert "link (2 runs)" in said and "idle tested nothing" in said
