"""Debian's real kernel, split, laid out and compressed as Ubuntu and Fedora do theirs, boots."""

import lzma
import shutil
import sys

import pytest

from ctfs_harness.lab import debian, guest, kernel_options, kernel_packages, parts
from ctfs_harness.targets import catalogue

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not debian.has_apt(), reason="there is no apt to fetch a kernel with"),
]

EXT4 = catalogue.shipped("ext4-dax")


def overlay(common, build, put):
    """Gives `build` each entry of `common` that it lacks."""
    for path in common.iterdir():
        if not (build / path.name).exists():
            put(path, build / path.name)
        elif path.is_dir():
            overlay(path, build / path.name, put)


def split_headers(kernel, build, common):
    """Neither has anything of Debian's own: no links to kbuild, and one Makefile."""
    debians = kernel_packages.headers(kernel).build
    left_out = shutil.ignore_patterns("Makefile", "scripts", "tools", "vmlinux", ".kernelvariables")
    shutil.copytree(debians, build, ignore=left_out)
    shutil.copytree(next(debians.parent.glob("*-common")), common)


def as_ubuntu(kernel, modules, config, folder):
    release = kernel.release
    build, common = folder / f"own/usr/src/linux-headers-{release}", folder / "own/usr/src/common"
    split_headers(kernel, build, common)

    def link(path, at):
        at.symlink_to("../" * len(at.relative_to(build).parts) / path.relative_to(common.parent))

    overlay(common, build, link)
    (folder / "shared/usr/src").mkdir(parents=True)
    common.rename(folder / "shared/usr/src/common")
    top = f"lib/modules/{release}/kernel/drivers/nvdimm"
    packed = {f"{top}/{name}.ko.zst": zstd.compress(content) for name, content in modules.items()}
    image, basic, extra = (
        f"linux-{part}-{release}" for part in ("image", "modules", "modules-extra")
    )
    return [
        ("linux-image-generic", "1", f"{image}, {extra}, linux-firmware"),
        (image, "1", basic, {f"boot/vmlinuz-{release}": kernel.image.read_bytes()}),
        (basic, "1", "", {f"boot/config-{release}": config}),
        (extra, "1", basic, packed),
        (f"linux-headers-{release}", "1", "linux-hwe-6.12-headers-6.12", folder / "own"),
        ("linux-hwe-6.12-headers-6.12", "1", "", folder / "shared"),
    ]


def as_fedora(kernel, modules, config, folder):
    release, top = kernel.release, f"lib/modules/{kernel.release}"
    build = folder / "devel/usr/src/kernels" / release
    split_headers(kernel, build, folder / "common")
    overlay(folder / "common", build, shutil.move)
    core = {f"{top}/vmlinuz": kernel.image.read_bytes(), f"{top}/config": config}
    packed = {
        f"{top}/kernel/drivers/nvdimm/{name}.ko.xz": lzma.compress(content, preset=0)
        for name, content in modules.items()
    }
    return [
        ("kernel", release, "kernel-core"),
        ("kernel-core", release, "kernel-modules-core", core),
        ("kernel-modules-core", release, "", packed),
        ("kernel-devel", release, "gcc", folder / "devel"),
    ]


@pytest.mark.parametrize(
    ("source", "shape"), [("apt_source", as_ubuntu), ("dnf_source", as_fedora)]
)
def test_a_guest_mounts_ext4_and_loads_ctk(source, shape, request, tmp_path, monkeypatch):
    real = guest.prepare([EXT4], "tcg", "6.12")
    values = kernel_options.configuration(real.kernel)
    config = (real.kernel.image.parent / f"config-{real.kernel.release}").read_bytes()
    packages = shape(real.kernel, real.modules, config, tmp_path / "layout")

    request.getfixturevalue("empty_cache")
    request.getfixturevalue(source)(packages)
    monkeypatch.setenv(parts.PARTS[parts.BUSYBOX].variable, str(real.busybox.path))
    kit = guest.prepare([EXT4], "tcg").with_ctk()
    assert kit.kernel.image.is_relative_to(tmp_path)
    assert kernel_options.configuration(kit.kernel) == values
    with guest.boot(kit, pm=128 << 20) as lab:
        lab.directory(EXT4)
        assert "dax" in lab.check("grep", "pmem0", "/proc/mounts")
        assert lab.check("grep", "^ctk ", "/proc/modules")
