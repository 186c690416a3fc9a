"""ctFS on /dev/dax0.0 in a guest, on both back ends and at each alignment."""

import re
import shlex
import subprocess

import pytest

from ctfs_harness import launcher
from ctfs_harness.bench import tools
from ctfs_harness.bench.model import Reach
from ctfs_harness.lab import guest
from ctfs_harness.lab.base import DEVDAX, FSDAX
from ctfs_harness.lab.programs import which

PROGRAMS = ["kmod-tests", "ctfs-tests", "mkfs.ctfs", "fsck.ctfs", "inspect.ctfs"]
DEVICE = "/dev/dax0.0"
DRIVER = "/sys/bus/dax/drivers/device_dax"
PM, IMAGE, HUGE = 128 << 20, 32 << 20, 2 << 20

MODULE = "Module.*:KmodBackEnd.*:Devdax.*:Wide.*-*ReadOnlyDevice:*BlockDevice*"
SHARING = "Processes.*:OpenFiles.*:Locks.*:Deaths.*:Keys.*"
# Without the module a private mapping is a copy, which keeps what a truncate takes from the file.
MAPPINGS = "Mappings.*-*WhatTheFileHasGained"

# SQLite runs from ctFS, and while it has the log's index mapped, a second one adds a row.
ADD_TWO_ROWS = """set -e; cp {sqlite} /ctfs/sqlite3; /ctfs/sqlite3 /ctfs/db <<END
pragma journal_mode = wal; pragma mmap_size = 1000000;
create table if not exists t(x); insert into t values(1);
.output "|exec /ctfs/sqlite3 /ctfs/db"
select 'insert into t values(2);';
.output
select 'rows: ' || count(*) from t;
END"""


def run(lab, command, expect=0):
    done = lab.shell.run(f"export CTFS_TEST_DEVICE={lab.pm_device}; {command}", 600)
    assert done.code == expect, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def run_tests(lab, program, patterns):
    output = run(lab, f"{program} --gtest_brief=1 '--gtest_filter={patterns}'")
    assert int(re.search(r"PASSED +\] (\d+) test", output)[1]) > patterns.split("-")[0].count(":")


def under_exec(image, script, backend=None):
    return [*launcher.prefix(image, backend=backend), str(which("bash")), "-c", script]


def boot(built, series, names=PROGRAMS, **options):
    kit = guest.prepare([], series=series).with_devdax().with_ctk()
    folder = built(names)
    return guest.boot(kit, programs=[folder / name for name in names], **options)


def test_both_back_ends_serve_devdax(built, complaints):
    with boot(built, "6.1", ["kmod-tests"], pm=PM) as lab:
        assert (lab.device(DEVDAX), lab.pm_size) == (DEVICE, PM - HUGE)
        run_tests(lab, "kmod-tests", "Devdax.Either*:Devdax.IsNot*:Wide.Two*:Wide.WhatWould*")
        assert complaints(lab) == []


def check_one_image(lab, pm_file, image, add_rows):
    """The same bytes go from a file to devdax, to fsdax and back, and gain rows in each."""

    def on_host():
        return subprocess.check_output(under_exec(image, add_rows), text=True)

    assert "rows: 2" in on_host()
    rows = 2
    for mode, start, backends in ((DEVDAX, HUGE, ("embedded", "kmod")), (FSDAX, 0, ("kmod",))):
        device = lab.device(mode)
        with pm_file.open("r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(image.read_bytes())
            for backend in backends:
                rows += 2
                assert f"rows: {rows}" in lab.check(*under_exec(device, add_rows, backend))
            assert "clean. Files: 2," in run(lab, f"fsck.ctfs {device}")
            assert "/db" in run(lab, f"inspect.ctfs {device} /db")
            memory.seek(start)
            image.write_bytes(memory.read(IMAGE))
    assert "rows: 10" in on_host()


def check_an_unbind_waits(lab):
    """A program can still start a child once the unbind has begun, which ends when both have."""
    script = f"echo >/tmp/mounted; read </tmp/go; {which('bash')} -c 'echo late >/ctfs/file'; exit"
    run(
        lab,
        f"""set -e; mkfs.ctfs {DEVICE} --force; mkfifo /tmp/mounted /tmp/go
        {shlex.join(under_exec(DEVICE, script, "kmod"))} & program=$!
        read line </tmp/mounted
        (echo dax0.0 >{DRIVER}/unbind; touch /tmp/unbound) &
        while [ -e {DRIVER}/dax0.0 ]; do sleep 0.1; done; sleep 1
        if [ -e /tmp/unbound ]; then exit 9; fi
        echo >/tmp/go; wait $program; wait; [ -e /tmp/unbound ]""",
    )
    assert "disabled, or serves as system RAM" in run(lab, f"fsck.ctfs {DEVICE}", expect=2)
    run(lab, f"echo dax0.0 >{DRIVER}/bind")
    assert lab.check(*under_exec(DEVICE, "echo $(</ctfs/file)")) == "late\n"


@pytest.mark.slow
@pytest.mark.parametrize("series", ["6.1", "6.12", "newest"])
def test_ctfs_works_on_devdax(built, complaints, tmp_path, series):
    kit = tools.find(["sqlite3"], Reach.PROGRAM)
    image, pm_file = tmp_path / "image", tmp_path / "pm"
    subprocess.run([kit["mkfs.ctfs"], image, "--size", str(IMAGE)], check=True)
    files = [*kit.values(), which("bash"), which("cp")]
    add_rows = f"PATH={which('cp').parent}; " + ADD_TWO_ROWS.format(sqlite=kit["sqlite3"])

    with boot(built, series, pm=PM, cpus=2, files=files, pm_file=pm_file) as lab:
        # SQLite starts its second process by /bin/sh, and `exec` runs no static program.
        run(lab, f"ln -sf {which('bash')} /bin/sh")
        check_one_image(lab, pm_file, image, add_rows)
        lab.device(DEVDAX)
        run_tests(lab, "kmod-tests", MODULE)
        check_an_unbind_waits(lab)
        if series == "6.1":
            run_tests(lab, "ctfs-tests", "Mappings.*")
            run(lab, "rmmod ctk")
            run_tests(lab, "ctfs-tests", SHARING)
            lab.switch(DEVDAX, 4096)
            run_tests(lab, "ctfs-tests", MAPPINGS)
        assert complaints(lab) == []


@pytest.mark.slow
def test_the_least_and_the_largest_alignment(built, complaints):
    with boot(built, "6.1", ["kmod-tests"], pm=2 << 30) as lab:
        for alignment, more in ((4096, ""), (1 << 30, ":Gigantic.*")):
            lab.switch(DEVDAX, alignment)
            assert run(lab, "cat /sys/bus/dax/devices/dax0.0/align") == f"{alignment}\n"
            run_tests(lab, "kmod-tests", f"Devdax.*:Module.Huge*{more}")
        assert complaints(lab) == []
