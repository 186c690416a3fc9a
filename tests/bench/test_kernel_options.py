"""A kernel that lacks an option which the guest needs is named with that option."""

import gzip
import lzma
import os
import shutil
from dataclasses import replace

import pytest

from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import debian, guest, kernel_options
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.targets import catalogue

NEEDED = """64BIT BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT TTY SERIAL_8250 PROC_FS SYSFS DEVTMPFS
TMPFS FUTEX TIMERFD NET UNIX BLOCK BLK_DEV FS_DAX PCI BLK_DEV_PMEM X86_PMEM_LEGACY"""
FOR_DEVDAX = ("NVDIMM_DAX", "DEV_DAX", "DEV_DAX_PMEM")


def config(**changed):
    values = dict.fromkeys(NEEDED.split(), "y") | changed
    return "".join(
        f"CONFIG_{name}={value}\n" if value else f"# CONFIG_{name} is not set\n"
        for name, value in values.items()
    )


def kernel_in(folder, payload=b""):
    folder.mkdir(parents=True, exist_ok=True)
    header = bytearray(0x400)
    header[0x1F1], header[0x202:0x206], header[0x20F], header[0x248] = 1, b"HdrS", 1, 4
    header[0x300:0x305] = b"6.9.9"
    (folder / "bzImage").write_bytes(header + b"code" + payload + b"more code")
    return Kernel.open(folder / "bzImage")


@pytest.mark.parametrize("option", NEEDED.split())
def test_each_option_is_named_alone(tmp_path, option):
    (tmp_path / "config-6.9.9").write_text(config(**{option: None}))
    assert f"6.9.9 lacks CONFIG_{option}, which" in kernel_options.problem(kernel_in(tmp_path))


@pytest.mark.parametrize("option", FOR_DEVDAX)
def test_an_option_for_devdax_is_named_only_when_that_is_asked_for(tmp_path, option):
    (tmp_path / "config-6.9.9").write_text(
        config(**dict.fromkeys(FOR_DEVDAX, "y") | {option: None})
    )
    assert kernel_options.problem(kernel_in(tmp_path)) is None
    assert f"lacks CONFIG_{option}, which" in kernel_options.why_no_devdax(kernel_in(tmp_path))


def test_a_module_will_do_only_if_it_is_there_and_can_be_loaded_in_time(tmp_path):
    (tmp_path / "config-6.9.9").write_text(config(SERIAL_8250="m", UNIX="m", BLK_DEV_PMEM="m"))
    (modules := tmp_path / "lib/modules/6.9.9").mkdir(parents=True)
    (modules / "unix.ko").touch()
    assert (
        "lacks CONFIG_SERIAL_8250 (built in, not as a module), CONFIG_BLK_DEV_PMEM (its module "
        "nd_pmem was not found), CONFIG_XFS_FS, which"
    ) in kernel_options.problem(kernel_in(tmp_path), ["crc32c_intel", "xfs"])


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
@pytest.mark.parametrize("has_one", [True, False])
def test_the_configuration_is_found_inside_the_image(tmp_path, compress, has_one):
    inside = b"IKCFG_ST" + gzip.compress(config(NET=None).encode()) + b"IKCFG_ED"
    problem = kernel_options.problem(kernel_in(tmp_path, compress(b"text" + inside * has_one)))
    assert "lacks CONFIG_NET," in problem if has_one else problem is None


def test_a_whole_configuration_is_no_problem(tmp_path):
    (tmp_path / "config-6.9.9").write_text(config())
    assert kernel_options.problem(kernel_in(tmp_path)) is None


def test_a_run_names_the_option_before_it_boots(cli, tmp_path):
    kernel = kernel_in(tmp_path / "linux/arch/x86/boot")
    (tmp_path / "linux/.config").write_text(config(TIMERFD=None))
    env = {"CTFS_HARNESS_QEMU": "false", "CTFS_HARNESS_BUSYBOX": "false"}
    env["CTFS_HARNESS_MKE2FS"] = "false"
    done = cli("bench", "--kernel", kernel.image, "--compare", "ext4-dax", expect=3, env=env)
    assert "Linux 6.9.9 lacks CONFIG_TIMERFD," in done.stderr


@pytest.mark.parametrize(
    ("console", "said"),
    [
        ("mount: mounting devtmpfs on /dev failed: No such device", "lacks CONFIG_DEVTMPFS,"),
        ("", "CONFIG_SERIAL_8250,"),
    ],
)
def test_with_no_configuration_the_console_tells(tmp_path, console, said):
    assert said in kernel_options.explain_boot(kernel_in(tmp_path), console)


@pytest.mark.slow
@pytest.mark.skipif(
    not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
    reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
)
def test_with_no_configuration_the_running_kernel_tells(tmp_path):
    kit = guest.prepare([], "tcg")
    bare = replace(kit.kernel, image=tmp_path / "bzImage")
    shutil.copy(kit.kernel.image, bare.image)
    with guest.boot(replace(kit, kernel=bare), pm=128 << 20) as lab:
        with pytest.raises(CannotRunError, match="lacks CONFIG_XFS_FS"):
            lab.directory(catalogue.shipped("xfs-dax"))
        hide = "grep -v timerfd_ /proc/kallsyms >/tmp/less; mount --bind /tmp/less /proc/kallsyms"
        assert lab.shell.run(hide + kernel_options.SURVEY, 600).stdout == "TIMERFD\n"
