"""What the real dnf makes of a repository that is shaped as Fedora's is."""

import lzma

import pytest

from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import doctor, kernel_options, kernel_packages, parts
from ctfs_harness.lab.kernel import Kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_cache")]

BUSYBOX = ("busybox", "1-1", "musl", {"usr/sbin/busybox": b"busy"})
LIBRARY = ("musl", "1-1", "", {"usr/lib64/libc.so": b"", "usr/sbin/ldconfig": b""})


@pytest.fixture
def fedoras(image):
    def packages(version):
        release = f"{version}.x86_64"
        top = f"lib/modules/{release}"
        core = {f"{top}/vmlinuz": image(release), f"{top}/config": b"CONFIG_64BIT=y\n"}
        pmem = {f"{top}/kernel/drivers/nvdimm/nd_pmem.ko.xz": lzma.compress(b"pmem")}
        xfs = {f"{top}/kernel/fs/xfs/xfs.ko.xz": lzma.compress(b"xfs")}

        def this(*names):
            return ", ".join(f"{name}-uname-r = {release}" for name in names)

        return [
            ("kernel", version, this("kernel-core", "kernel-modules")),
            (
                "kernel-core",
                version,
                this("kernel-modules-core"),
                core,
                this("kernel", "kernel-core"),
            ),
            ("kernel-modules-core", version, this("kernel"), xfs, this("kernel-modules-core")),
            ("kernel-modules", version, this("kernel"), pmem, this("kernel-modules")),
            ("kernel-uki-virt", version, "", {f"{top}/vmlinuz-virt.efi": b""}, this("kernel")),
            ("kernel-devel", version, "gcc", {f"usr/src/kernels/{release}/Module.symvers": b""}),
        ]

    return packages


def test_fedora_gets_its_latest_kernel_with_modules_and_headers(dnf_source, fedoras):
    dnf_source([*fedoras("6.9.4-300.fc42"), *fedoras("6.14.0-63.fc42"), BUSYBOX, LIBRARY])
    checks = {check.name: check for check in doctor.checks()}
    assert "dnf offers Linux 6.14.0-63.fc42.x86_64" in checks["guest kernel"].detail
    assert (checks["guest busybox"].ok, checks["ctk module"].ok) == (True, None)

    found = parts.gather([parts.KERNEL, parts.BUSYBOX])
    assert (found[parts.BUSYBOX].tree / "usr/lib64/libc.so").exists()
    kernel = Kernel.open(found[parts.KERNEL].path)
    assert kernel.release == "6.14.0-63.fc42.x86_64"
    assert kernel.modules(["nd_pmem", "xfs"]) == {"nd_pmem": b"pmem", "xfs": b"xfs"}
    assert kernel_options.configuration(kernel) == {"64BIT": "y"}
    assert not (kernel.image.parent / "vmlinuz-virt.efi").exists()
    assert kernel_packages.headers(kernel).build.name == kernel.release
    with pytest.raises(CannotRunError, match=r"no Linux 6\.12; they have 6\.14"):
        parts.gather([parts.KERNEL], "6.12")


@pytest.mark.parametrize("by", ["the repository", "a stranger", "nobody"])
def test_a_package_must_have_its_repositorys_signature(dnf_source, signer, by):
    keys = {"the repository": signer(), "a stranger": signer()}
    dnf_source([BUSYBOX, LIBRARY], trusted=keys["the repository"], signed_by=keys.get(by))
    if by == "the repository":
        assert parts.gather([parts.BUSYBOX])[parts.BUSYBOX].path.read_bytes() == b"busy"
        return
    with pytest.raises(CannotRunError, match=r"busybox-1-1.*is not signed with a key"):
        parts.gather([parts.BUSYBOX])
    assert not parts.locate(parts.PARTS[parts.BUSYBOX])


def test_a_repository_that_does_not_answer_is_named(dnf_source):
    (dnf_source([LIBRARY]) / "repodata" / "repomd.xml").unlink()
    with pytest.raises(CannotRunError, match=r"(?s)have no kernel.*repomd\.xml"):
        parts.gather([parts.KERNEL])
    assert next(check for check in doctor.checks() if check.name == "guest kernel").ok is None
