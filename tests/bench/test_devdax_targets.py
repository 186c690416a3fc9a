"""Targets and runs that ask for PM in devdax mode. tests/kmod/test_devdax.py has ctFS on it."""

from contextlib import closing
from pathlib import Path

import pytest

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import device, host
from ctfs_harness.lab.base import DEVDAX, FSDAX
from ctfs_harness.targets import catalogue

TABLE = '[new]\nguarantee = "sync"\npm_mode = "{}"\n'


def target(tmp_path, text):
    (tmp_path / "t.toml").write_text(text)
    return catalogue.load([tmp_path / "t.toml"])["new"]


def test_a_library_on_devdax_needs_pm_with_no_command_and_cannot_be_crashed(tmp_path):
    new = target(tmp_path, TABLE.format("DevDax") + 'dir = "/own"\nenv.DEVICE = "{device}"')
    assert (new.needs_pm, new.filesystem.pm_mode, new.filesystem.existing) == (True, DEVDAX, None)
    assert "devdax" in new.uncrashable


@pytest.mark.parametrize(
    ("mode", "said"), [("devdax", "pm_mode: nothing leads to it"), ("sector", "unknown mode")]
)
def test_a_mistake_is_refused_with_its_line(tmp_path, mode, said):
    with pytest.raises(InputError, match=f"t.toml:3: .*{said}"):
        target(tmp_path, TABLE.format(mode))


@pytest.mark.parametrize(
    ("has", "wanted", "said"),
    [(DEVDAX, FSDAX, "needs a block device"), (FSDAX, DEVDAX, "needs PM in devdax mode")],
)
def test_a_real_device_is_never_switched(has, wanted, said):
    with closing(host.Host(host.DEFAULT_TMPFS)) as lab:
        lab.pm_device, lab.pm_mode = "/dev/mine", has
        with pytest.raises(CannotRunError, match=f"{said}.*/dev/mine is {has}"):
            lab.device(wanted)


def test_no_other_character_device_passes_for_devdax():
    with pytest.raises(InputError, match="nor devdax"):
        device.admit(Path("/dev/null"))


@pytest.mark.slow
def test_both_modes_take_turns_in_one_guest(bench, tmp_path):
    (tmp_path / "t.toml").write_text("""
        [on-devdax]
        guarantee = "none"
        pm_mode = "devdax"
        format = "test -c {device}"
        mount = "mount -t tmpfs tmpfs {dir}"
    """)
    args = ("--size", "1M", "--repeat", "2", "--no-instructions", "--workload", "rr")
    args += ("--targets", "t.toml", "--compare", "ext4-dax,on-devdax")
    for options, own in (((), FSDAX), (("--pm-mode", "devdax", "--backend", "embedded"), DEVDAX)):
        _, result = bench(*args, *options, expect=0)
        assert {row["target"]: row["pm_mode"] for row in result["rows"]} == {
            **dict.fromkeys(("ctfs-sync", "ctfs-strict", "floor"), own),
            "ext4-dax": FSDAX,
            "on-devdax": DEVDAX,
        }
