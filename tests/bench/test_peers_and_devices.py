"""What may only be tried in a guest: real peers, a target that panics the kernel, and --device."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ctfs_harness.bench import tools
from ctfs_harness.bench.model import Reach
from ctfs_harness.lab import debian, guest
from ctfs_harness.targets import catalogue

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
        reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
    ),
]
ONCE = ("--size", "2M", "--repeat", "1", "--no-instructions")


def test_programs_run_on_the_module_and_on_ext4_dax(bench):
    names = "resources,recover-1k,mwrm-2,write-4k-2,run-a,tar-unpack,git-add,sqlite-wal"
    _, result = bench(*ONCE, "--compare", "ext4-dax", "--workload", names, expect=0)
    assert len(result["rows"]) == 18
    assert all(row["dax"] and row["emulated"] for row in result["rows"])
    assert {row["backend"] for row in result["rows"]} == {"kmod", "kernel"}
    assert result["lab"]["facts"]["processors"] == str(min(2, len(os.sched_getaffinity(0))))


def test_a_panic_or_a_wrong_module_costs_only_its_target(bench, tmp_path):
    (tmp_path / "wrong.ko").write_bytes(b"\0vermagic=4.13.0 SMP\0")
    (tmp_path / "t.toml").write_text("""
        [nova]
        paths.module = "wrong.ko"
        [panics]
        like = "tmpfs"
        wrap = "sh -c 'echo c >/proc/sysrq-trigger'"
        [no-dax]
        like = "ext4-dax"
        mount = "mount -t ext4 {device} {dir}"
    """)
    kernel = guest.prepare([], "tcg").kernel.image
    args = ("--targets", "t.toml", "--compare", "panics,nova,no-dax", "--kernel", kernel)
    more = ("--accel", "tcg", "--keys", "on", "--workload", "append,mwcl-1")
    _, result = bench(*ONCE, *args, *more, expect=1)
    assert [one["target"] for one in result["failed"]] == ["panics"] * 2
    assert "Kernel panic" in result["failed"][0]["message"]
    reasons = {one["target"]: one["reason"] for one in result["skipped"]}
    assert "but for 4.13.0" in reasons["nova"]
    assert "no DAX" in reasons["no-dax"]
    assert (len(result["rows"]), result["stopped"], result["settings"]["keys"]) == (5, None, "on")


@pytest.mark.parametrize("peer", ["nova", "nova-strict", "madfs", "splitfs-posix"])
def test_a_real_peer_runs(bench, peer):
    if why := catalogue.peers(catalogue.load())[peer]:
        pytest.skip(f"no registry has {peer}, and {catalogue.VARIABLE} names no build: {why}")
    # SplitFS leaves a smaller file to ext4.
    _, result = bench(*ONCE, "--size", "16M", "--compare", peer, "--workload", "rr,rw", expect=0)
    assert [row["dax"] for row in result["rows"] if row["target"] == peer] == [True, True]


def test_madfs_is_spared_what_it_is_known_not_to_survive(bench):
    if why := catalogue.peers(catalogue.load())["madfs"]:
        pytest.skip(f"no registry has madfs, and {catalogue.VARIABLE} names no build: {why}")
    args = ("--size", "16M", "--repeat", "1", "--no-instructions", "--accel", "tcg")
    names = "swe,sw,overwrite-1M,sqlite-wal"
    _, result = bench(*args, "--compare", "madfs", "--workload", names, expect=3)
    assert [row["workload"] for row in result["rows"] if row["target"] == "madfs"] == ["swe"]
    assert {one["reason"] for one in result["skipped"]} <= catalogue.foreseen_skips(
        catalogue.load()
    )


def bench_inside_a_guest(mode):
    """What in_guest_on_device.py finds, with the guest's PM in `mode` as --device."""
    script = Path(__file__).with_name("in_guest_on_device.py")
    modules = subprocess.check_output([sys.executable, script], text=True).splitlines()
    kit = tools.find(["ctfs-fxmark"], Reach.PROGRAM)
    python = Path(sys.executable).resolve()
    shipped = Path(catalogue.__file__).with_name("targets.toml")
    files = [python, shipped, *map(Path, modules), *kit.values()]
    with guest.boot(
        guest.prepare([catalogue.shipped("ext4-dax")]).with_ctk().with_devdax(),
        pm=256 << 20,
        files=files,
    ) as lab:
        paths = os.pathsep.join([str(shipped.parents[2]), *sys.path])
        env = (f"PYTHONHOME={sys.base_prefix}", f"PYTHONPATH={paths}", "PYTHONUTF8=1")
        argv = (str(python), "-S", str(script), json.dumps(kit, default=str))
        return json.loads(lab.check("env", *env, *argv, lab.device(mode)))


def test_devdax_is_erased_only_when_it_is_idle():
    found = bench_inside_a_guest("devdax")
    for case in ("mounted-kmod", "mounted-embedded"):
        assert found[case].startswith("2: --device /dev/dax0.0 is in use: by ctFS")
    assert found["open"].startswith("2: --device /dev/dax0.0 is open in process")
    assert found["locked"].startswith("2: --device /dev/dax0.0 is in use: a program has locked")
    assert "of PM on /dev/dax0.0" in found["large"]
    assert "clean." in found["kept"]
    for backend in ("kmod", "embedded"):
        rows, (skipped,) = found[backend]["rows"], found[backend]["skipped"]
        assert [(row["dax"], row["pm_mode"]) for row in rows] == [(True, "devdax")] * 5
        assert rows[0]["backend"] == backend
        assert skipped["target"] == "ext4-dax"
        assert "needs a block device, in fsdax mode, and /dev/dax0.0 is devdax" in skipped["reason"]


def test_a_device_is_erased_only_when_it_is_idle():
    found = bench_inside_a_guest("fsdax")
    assert found["mounted"].startswith("2: --device /dev/pmem0 is mounted on /own")
    assert found["claimed"].startswith("2: --device /dev/pmem0 is in use")
    assert found["open"].startswith("2: --device /dev/pmem0 is open in process")
    assert "of PM on /dev/pmem0" in found["large"]
    assert (found["kept"], found["left"]) == ("precious\n", "")
    for backend in ("kmod", "embedded"):
        result = found[backend]
        assert (result["verdict"], result["lab"]["medium"]) == ("pass", "pm")
        assert [row["dax"] for row in result["rows"]] == [True] * 7
        assert result["rows"][0]["backend"] == backend


def test_a_nova_that_copies_on_write_is_not_called_relaxed(bench, tmp_path):
    if why := catalogue.peers(catalogue.load())["nova"]:
        pytest.skip(f"no registry has nova, and {catalogue.VARIABLE} names no build: {why}")
    (module,) = catalogue.load()["nova"].paths
    (tmp_path / "t.toml").write_text(f"""
        [copies]
        like = "nova"
        paths.module = "{module}"
        mount = "mount -t NOVA -o init,data_cow {{device}} {{dir}}"
    """)
    args = ("--targets", "t.toml", "--compare", "copies", "--workload", "rw", "--accel", "tcg")
    _, result = bench(*ONCE, *args, expect=3)
    assert "copies on write, so it is not relaxed" in result["skipped"][0]["reason"]
    assert "copies" not in {row["target"] for row in result["rows"]}


def test_two_builds_of_nova_take_turns_in_one_guest(bench, tmp_path):
    if why := catalogue.peers(catalogue.load())["nova"]:
        pytest.skip(f"no registry has nova, and {catalogue.VARIABLE} names no build: {why}")
    (module,) = catalogue.load()["nova"].paths
    shutil.copy(module, tmp_path / "other.ko")
    tables = f'[nova]\npaths.module = "{module}"\n[other]\nlike = "nova"\npaths.module = "other.ko"'
    (tmp_path / "t.toml").write_text(tables)
    args = ("--targets", "t.toml", "--compare", "nova,other", "--workload", "rr,rw")
    _, result = bench(*ONCE, *args, "--accel", "tcg", expect=0)
    assert [row["target"] for row in result["rows"]].count("other") == 2
