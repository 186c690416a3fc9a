"""What a peer or a kernel lacks is said early, and costs no other target a cell."""

import os

import pytest

from ctfs_harness.bench import doctor
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import debian, guest
from ctfs_harness.lab.base import DEVDAX, FSDAX, FileSystem
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.files import files_of


def test_doctor_does_not_vouch_for_a_peer(tmp_path, monkeypatch):
    (tmp_path / "nova.ko").write_text("junk")
    (tmp_path / "t.toml").write_text("""
        nova.paths.module = "nova.ko"
        pmfs.paths.module = "."
        splitfs.paths.build = "."
        splitfs.for.ycsb.paths.build = "nowhere"
    """)
    monkeypatch.setenv(catalogue.VARIABLE, str(tmp_path / "t.toml"))
    checks = {check.name: check for check in doctor.checks()}
    assert [checks[name].ok for name in ("nova", "pmfs", "splitfs")] == [None, False, False]
    assert "nowhere is missing" in checks["splitfs"].detail
    assert "madfs" not in checks


def test_a_module_that_cannot_be_read_keeps_only_its_target_out_of_the_guest(tmp_path):
    (tmp_path / "nova.ko.xz").write_text("junk")
    (tmp_path / "t.toml").write_text('nova.paths.module = "nova.ko.xz"')
    with pytest.raises(CannotRunError, match="cannot read the module"):
        files_of(catalogue.load([tmp_path / "t.toml"])["nova"])


def test_a_peer_with_no_build_is_named_before_the_run(bench):
    args = ("--lab", "host", "--size", "64k", "--repeat", "1", "--workload", "rr")
    done, _ = bench(*args, "--compare", "madfs", expect=3)
    assert "Skipping cells of madfs: it needs libmadfs.so" in done.stderr


def test_what_a_kernel_lacks_for_one_target_is_known_before_it_boots(tmp_path):
    (tmp_path / "config-6.9.9").write_text("CONFIG_EXT4_FS=y\n")
    (module := tmp_path / "peer.ko").write_bytes(b"\0vermagic=5.1.0 ")
    kit = guest.Kit(None, Kernel(tmp_path / "bzImage", "6.9.9", None), None, "tcg", {}, {})
    assert "CONFIG_XFS_FS" in kit.obstacle(catalogue.shipped("xfs-dax"))
    assert "CONFIG_DEV_DAX_PMEM" in kit.obstacle(FileSystem(pm_mode=DEVDAX))
    assert "6.9.9, but for 5.1.0" in kit.obstacle(FileSystem(modules=(str(module),)))


@pytest.mark.slow
@pytest.mark.skipif(
    not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
    reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
)
def test_a_peer_that_keeps_hold_of_devdax_does_not_cost_the_next_target(tmp_path):
    kit = guest.prepare([], "tcg").with_devdax()
    (module := tmp_path / "peer.ko").write_bytes(kit.kernel.modules(["binfmt_misc"])["binfmt_misc"])
    peer = FileSystem(modules=(str(module),), pm_mode=DEVDAX, folder="/tmp")
    with guest.boot(kit, pm=128 << 20, files=[module]) as lab:
        lab.directory(peer)
        lab.check("mount", "-t", "binfmt_misc", "none", "/mnt")  # Now its module cannot be removed.
        assert lab.device(FSDAX) == "/dev/pmem0"
