"""ctfs-micro: the calls that it makes, and that its check of the data can fail."""

import json
import os
import subprocess

import pytest

from ctfs_harness import native, sources

WORKLOADS = ["append", "swe", "rr", "rw", "sr", "sw"]
TARGETS = ["ctfs-sync", "ctfs-strict", "floor", "posix"]
BLOCK, BULK, SIZE = 4096, 32 * 4096, 256 * 4096


def call_size(workload):
    return BULK if workload in ("swe", "sr", "sw") else BLOCK


@pytest.fixture
def micro(driver, shm):
    def run(target, workload, *more, env=None):
        argv = [driver, "--target", target, "--workload", workload, "--dir", shm]
        argv += ["--size", str(SIZE), "--call-size", str(call_size(workload)), *more]
        env = {**os.environ, **(env or {})}
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120)

    return run


def sample(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_target_gets_the_same_calls(micro, workload):
    samples = {target: sample(micro(target, workload, "--seed", "7")) for target in TARGETS}
    assert len({one["plan"] for one in samples.values()}) == 1
    for target, one in samples.items():
        assert one["calls"] == SIZE // call_size(workload)
        assert one["ns"] > 0
        assert one["dax"] is False
        assert (one["prefault_ns"] > 0) == (target != "posix")


@pytest.fixture
def calls(micro, fault, tmp_path):
    """The system calls of the posix target, as (name, length, offset, O_DSYNC)."""

    def trace(workload, *more):
        log = tmp_path / "calls"
        log.write_text("")
        sample(micro("posix", workload, *more, env={**fault(), "FAULT_LOG": str(log)}))
        lines = map(str.split, log.read_text().splitlines())
        return [(name, *map(int, numbers)) for name, *numbers in lines]

    return trace


FSYNC, POPULATE, READ_BACK = ("fsync", 0, 0, 0), ("write", SIZE, 0, 0), ("read", SIZE, 0, 0)


def in_order(name, length):
    return [(name, length, offset, 0) for offset in range(0, SIZE, length)]


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        ("append", [FSYNC, *in_order("write", BLOCK), FSYNC, READ_BACK]),
        ("swe", [FSYNC, *in_order("write", BULK), FSYNC, READ_BACK]),
        ("sr", [POPULATE, FSYNC, *in_order("read", BULK), READ_BACK]),
        ("sw", [POPULATE, FSYNC, *in_order("write", BULK), FSYNC, READ_BACK]),
    ],
)
def test_sequential_workloads_are_the_papers(calls, workload, expected):
    assert calls(workload) == expected


@pytest.mark.parametrize(("workload", "name"), [("rr", "read"), ("rw", "write")])
def test_random_offsets_are_aligned_spread_and_seeded(calls, workload, name):
    first, again, other = (calls(workload, "--seed", seed) for seed in "112")
    assert first == again != other
    assert first[:2] == [POPULATE, FSYNC]
    timed = first[2:258]
    assert {call[:2] for call in timed} == {(name, BLOCK)}
    offsets = [call[2] for call in timed]
    assert set(offsets) <= set(range(0, SIZE, BLOCK))
    assert offsets != sorted(offsets)
    # 256 uniform draws from 256 blocks meet 162 of them, with a standard deviation of 5.
    assert 142 < len(set(offsets)) < 182


def test_sync_each_opens_the_file_with_o_dsync(calls):
    assert {call[3] for call in calls("append", "--sync-each")} == {1}


# The last timed write, so that no later one can cover the fault. Populating takes one write.
@pytest.mark.parametrize(("workload", "at"), [("append", 255), ("swe", 7), ("rw", 257), ("sw", 9)])
@pytest.mark.parametrize("name", ["lost-write", "torn-write", "misplaced-write", "flipped-write"])
def test_one_wrong_write_fails_the_sample(micro, fault, workload, at, name):
    done = micro("posix", workload, env=fault(name, at))
    assert (done.returncode, done.stdout) == (1, "")
    assert "wrong data" in done.stderr


@pytest.mark.parametrize(
    ("workload", "name", "at"),
    [
        ("rr", "lost-read", 5),
        ("rr", "misplaced-read", 5),
        ("rr", "flipped-read", 256 + 5),
        ("sr", "lost-read", 5),
        ("sr", "misplaced-read", 5),
        ("sr", "flipped-read", 5),
    ],
)
def test_one_wrong_read_fails_the_sample(micro, fault, workload, name, at):
    done = micro("posix", workload, env=fault(name, at))
    assert (done.returncode, done.stdout) == (1, "")
    assert "wrong data" in done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flipped-write", "byte 12287 of the file"),
        ("short-write", "write of 4096 bytes at 8192 moved 4095"),
        ("full", "write of 4096 bytes at 8192: No space left on device"),
        ("long-file", f"the file has {2**30 + 1} bytes, not {SIZE}"),
    ],
)
def test_a_failure_says_where_and_why(micro, fault, name, message):
    done = micro("posix", "append", env=fault(name, 3))
    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_tmpfs_is_not_taken_for_dax(micro, target):
    done = micro(target, "append", "--require-dax")
    assert (done.returncode, done.stdout) == (3, "")
    assert "DAX" in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_a_file_is_never_erased_as_a_device(driver, tmp_path, target):
    (precious := tmp_path / "precious").write_text("keep")
    argv = [driver, "--target", target, "--workload", "rr", "--size", "4096"]
    done = subprocess.run([*argv, "--erase-device", precious], capture_output=True, text=True)
    assert done.returncode == (2 if target == "posix" else 3)
    assert precious.read_text() == "keep"


@pytest.mark.slow
def test_a_pswap_that_swaps_nothing_fails_the_sample(shm):
    tree = dict(sources.read_ref_impl())
    tree["ctk/pswap.c"] = b"""#include "ctk.h"
int64_t ctk_pswap(struct ctk *c, uint64_t a, uint64_t b, uint64_t n, uint64_t f, unsigned int x)
{ return 1; }"""
    argv = [native.program("ctfs-pswap", tree), "pswap", "4", str(SIZE), shm]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "wrong data" in done.stderr


def test_a_full_ctfs_image_fails_the_sample(micro):
    done = micro("ctfs-sync", "append", "--image-size", str(SIZE))
    assert done.returncode == 1
    assert "No space left on device" in done.stderr


@pytest.mark.parametrize(
    "wrong",
    [
        ("--size", "-4096"),
        ("--size", "4097"),
        ("--size", "0"),
        ("--size", "9" * 30),
        ("--size", str(2**41)),
        ("--call-size", "0"),
        ("--call-size", "512"),
        ("--target", "nova"),
        ("--workload", ""),
        ("stray",),
    ],
)
def test_bad_arguments_get_the_usage(micro, wrong):
    done = micro("floor", "append", *wrong)
    assert done.returncode == 2
    assert "usage: ctfs-micro" in done.stderr
