"""The ctk module and libctu's kmod back end, in a guest with two processors."""

import contextlib
import os
import random
import re
import shutil
import subprocess
import threading

import pytest

from ctfs_harness.lab import base, guest
from ctfs_harness.lab.packages import numbers
from ctfs_harness.targets import catalogue

PROGRAMS = ["ctfs-tests", "kmod-tests", "kmod-history", "ctfs-compare", "mkfs.ctfs", "fsck.ctfs"]
PM = 128 << 20
DEVICE = "/dev/pmem0"
SEED = "7"

# The suites of tests/ctfs that follow CTFS_TEST_DEVICE. The others never reach a back end.
LIBCTU_SUITES = [
    "File",
    "FullImage",
    "Allocate",
    "Unnamed",
    "Locations",
    "Partitions",
    "Descriptors",
    "Times",
    "Directory",
    "Path",
    "Threads",
    "Processes",
    "At",
    "OpenFiles",
    "Locks",
    "Mappings",
    "Keys",
    "Deaths",
]
SHORT = ["FullImage.*", "File.Strict*", "File.ALarge*", "Allocate.Shifts*", "Keys.*"]
SHORT += ["Mappings.Grow*", "Mappings.APrivate*"]


@pytest.fixture(scope="module")
def programs(built):
    return built(PROGRAMS)


def boot(programs, series="6.1", pm_file=None):
    kit = guest.prepare([catalogue.shipped("ext4-dax")], series=series).with_ctk()
    paths = [programs / name for name in PROGRAMS]
    return guest.boot(kit, pm=PM, cpus=2, programs=paths, pm_file=pm_file)


def run(machine, command, expect=0):
    # An emulated processor has protection keys, so there their test must not pass without.
    keys = "CTFS_TEST_KEYS=1" if machine.name == "vm-tcg" else ""
    done = machine.shell.run(f"{keys} CTFS_TEST_DEVICE={DEVICE} {command}", 3000)
    assert done.code == expect, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def run_tests(machine, program, patterns):
    output = run(machine, f"{program} --gtest_brief=1 '--gtest_filter={':'.join(patterns)}'")
    assert int(re.search(r"PASSED +\] (\d+) test", output)[1]) >= len(patterns)


def on_host(programs, name, *args):
    done = subprocess.run([programs / name, *args], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_pm_file(programs, path):
    """A file system that the host made, and free pages after it."""
    on_host(programs, "mkfs.ctfs", path, "--size", "48M")
    os.truncate(path, PM)
    return path


def check_one_format(programs, machine, pm_file):
    """The module takes up what the host wrote, and the host what the module added."""
    assert "checked 50 calls" in run(machine, f"kmod-history run {DEVICE} {SEED} 50")
    copy = shutil.copy(pm_file, pm_file.with_name("copy"))
    assert "clean." in on_host(programs, "fsck.ctfs", copy)
    assert "checked 100 calls" in on_host(programs, "kmod-history", "check", copy, SEED)


def check_refusals(machine):
    mounted = machine.directory(catalogue.shipped("ext4-dax"))
    run(machine, f"echo kept > {mounted}/file")
    assert "mounted or in use" in run(machine, f"mkfs.ctfs {DEVICE} --force", expect=3)
    assert "mounted or in use" in run(machine, f"kmod-history check {DEVICE} 0", expect=1)
    assert "kept" in run(machine, f"cat {mounted}/file")

    machine.device()
    assert "not a ctFS image" in run(machine, f"fsck.ctfs {DEVICE}", expect=2)
    assert "--force" in run(machine, f"mkfs.ctfs {DEVICE} --size 8M", expect=2)
    assert "smaller" in run(machine, f"mkfs.ctfs {DEVICE} --size 1G --force", expect=2)
    run(machine, f"mkfs.ctfs {DEVICE} --force")
    assert f"of {PM // 4096}" in run(machine, f"fsck.ctfs {DEVICE}")


@pytest.mark.parametrize(
    ("series", "patterns", "calls"),
    [
        pytest.param("6.1", SHORT, 1000, id="short"),
        *(
            pytest.param(
                series,
                [f"{suite}.*" for suite in LIBCTU_SUITES],
                100_000,
                id=series,
                marks=pytest.mark.slow,
            )
            for series in ("6.1", "6.12", "newest")
        ),
    ],
)
def test_ctfs_works_on_the_module(programs, complaints, tmp_path, series, patterns, calls):
    pm_file = new_pm_file(programs, tmp_path / "pm")
    on_host(programs, "kmod-history", "run", pm_file, SEED, "50")

    with boot(programs, series, pm_file) as machine:
        running = numbers(run(machine, "uname -r"))[:2]
        assert running >= (7, 3) if series == "newest" else running == numbers(series)
        assert run(machine, "nproc").strip() == "2"
        check_one_format(programs, machine, pm_file)
        run_tests(machine, "kmod-tests", ["Module.*", "KmodBackEnd.*"])
        run_tests(machine, "ctfs-tests", patterns)
        run_tests(machine, "env -u CTFS_TEST_DEVICE ctfs-tests", ["Keys.*"])
        for mode in ("sync", "strict"):
            run(machine, f"ctfs-compare --image {DEVICE} --force --mode {mode} --calls {calls}")
        check_refusals(machine)

        run(machine, "rmmod ctk")
        assert "not loaded" in run(machine, f"kmod-history check {DEVICE} 0", expect=1)
        assert complaints(machine) == []


def cut_power(programs, pm_file, delay):
    """Runs the series of calls in a new guest, and kills QEMU `delay` seconds into it."""
    lines = []
    with boot(programs, pm_file=pm_file) as machine:
        timer = threading.Timer(delay, machine.shell.kill)

        def on_line(line):
            lines.append(line)
            if line.startswith("checked"):
                timer.start()

        with contextlib.suppress(base.LabLostError):
            done = machine.shell.run(f"kmod-history run {DEVICE} {SEED}", 600, on_line=on_line)
            pytest.fail(f"it ended before the cut: {done}")
        assert "Call Trace" not in machine.shell.log()
    return lines[0]


@pytest.mark.slow
def test_power_cuts_lose_no_acknowledged_call(programs, tmp_path):
    """QEMU is killed while the guest makes calls, and notes each return in the device's last page.

    The files must then be as after the noted calls, or one more. The delays repeat, but not the
    instruction at which each cut falls. Few fall while ctk's log is committed, so device_test.cpp
    attaches such an image. Every store survives a killed QEMU, so no missing flush can show here.
    """
    pm_file = new_pm_file(programs, tmp_path / "pm")
    moments = random.Random(4)
    found = "checked 0 calls; ctk's log was idle"
    counts = [0]

    for _ in range(20):
        # The module recovers what the last cut left, and must agree with the host about it.
        assert cut_power(programs, pm_file, moments.uniform(0.2, 1.0)).strip() == found
        copy = shutil.copy(pm_file, tmp_path / "copy")
        assert "clean after recovery" in on_host(programs, "fsck.ctfs", copy)
        found = on_host(programs, "kmod-history", "check", copy, SEED).strip()
        counts.append(int(found.split()[1]))
        print(found)

    assert counts == sorted(counts)
    assert counts[-1] >= 100
