"""What the real apt makes of indexes that are shaped as Debian's and Ubuntu's are."""

import json
import shutil
import subprocess
import sys

import pytest

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import debian, distributions, doctor, kernel_options, kernel_packages, parts
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.packages import Bundle

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

pytestmark = pytest.mark.usefixtures("empty_cache")

TOOLS = [
    ("library", "1", "", {"library": b"", "usr/share/doc/library": b""}),
    ("tool", "1:2+b~1", "library", {"tool": b""}),
    ("meta", "1", "library", {"meta": b""}),
]


@pytest.fixture
def ubuntu(image):
    def packages(meta, abi, common="linux-headers", extra=True):
        release = f"{abi}-generic"
        kernel, modules = f"linux-image-{release}", f"linux-modules-{release}"
        unsigned, more = f"linux-image-unsigned-{release}", f"linux-modules-extra-{release}"
        drivers = f"lib/modules/{release}/kernel/drivers"
        basic = {f"boot/config-{release}": b"CONFIG_64BIT=y\n"}
        rest = {f"{drivers}/nvdimm/nd_pmem.ko.zst": zstd.compress(b"pmem"), f"{drivers}/gpu/x": b""}
        symbols = {f"usr/src/linux-headers-{release}/Module.symvers": b""}
        return [
            (meta, abi, f"{kernel}, {f'{more}, ' * extra}linux-firmware, intel-microcode"),
            (kernel, abi, f"kmod, {modules}", {f"boot/vmlinuz-{release}": image(release)}),
            (unsigned, abi, modules, {f"boot/vmlinuz-{release}": b"not this one"}),
            (modules, abi, f"{unsigned} | {kernel}", basic if extra else basic | rest),
            *[(more, abi, f"{kernel} | {unsigned}, wireless-regdb", rest)] * extra,
            (f"linux-headers-{release}", abi, f"{common}-{abi}, libelf1 (>= 0.142)", symbols),
            (f"{common}-{abi}", abi, "coreutils", {f"usr/src/{common}-{abi}/Makefile": b""}),
        ]

    return packages


@pytest.fixture
def debians(image):
    def packages(release, version, meta="linux-image-amd64"):
        boot, config = {f"boot/vmlinuz-{release}": image(release)}, {f"boot/config-{release}": b""}
        symbols = {f"usr/src/linux-headers-{release}/Module.symvers": b""}
        binary, modules, base = (
            f"linux-{part}-{release}" for part in ("binary", "modules", "base")
        )
        return [
            (meta, version, f"linux-image-{release} (= {version})"),
            (f"linux-image-{release}", version, f"dracut | x, {binary} (= {version}), {modules}"),
            (binary, version, base, boot),
            (modules, version, f"kmod, {base}", {f"usr/lib/modules/{release}/nd_pmem.ko": b"pmem"}),
            (base, version, "", config),
            (f"linux-headers-{release}", version, f"gcc-16-for-host, {base}", symbols),
        ]

    return packages


def fetched(choice=None):
    return Kernel.open(parts.gather([parts.KERNEL], choice)[parts.KERNEL].path)


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def report():
    return {check.name: check for check in doctor.checks()}


def test_a_package_is_fetched_once_with_what_it_needs(apt_source):
    archive = apt_source(TOOLS)
    tool, meta = Bundle("tool", also=("absent",)), Bundle("meta", only=("lib",))
    distributions.fetch([tool, meta])
    assert names(tool.tree) == ["library", "tool", "versions.json"]
    assert names(meta.tree) == ["library", "versions.json"]
    assert not (tool.tree / "usr/share/doc").exists()
    assert not (archive / "hook-ran").exists()
    shutil.rmtree(archive)
    distributions.fetch([tool, meta])


@pytest.mark.parametrize("bundle", [Bundle("tool"), Bundle("meta", only=("lib",))])
def test_a_package_with_a_wrong_checksum_is_refused_and_nothing_is_kept(apt_source, bundle):
    package = apt_source(TOOLS) / "library_1.deb"
    package.write_bytes(package.read_bytes().replace(b"a stand-in", b"a stand-up"))
    # The second is what apt 3 says of a local file.
    with pytest.raises(
        CannotRunError, match=r"library_1\.deb +(Hash Sum mismatch|Undetermined Error)"
    ):
        distributions.fetch([bundle])
    assert [path.name for path in bundle.tree.parent.iterdir()] == [".lock"]


def test_ubuntu_22_04_gets_its_newer_kernel_with_modules_and_headers(apt_source, ubuntu):
    archive = apt_source(
        [
            *ubuntu("linux-image-generic", "5.15.0-119"),
            ("linux-image-generic-hwe-20.04", "5.15.0", "linux-image-generic"),
            *ubuntu("linux-image-generic-hwe-22.04", "6.8.0-40", "linux-hwe-6.8-headers"),
            *ubuntu("linux-image-generic-hwe-22.04-edge", "6.11.0-9"),
            ("linux-firmware", "1", "", {"firmware": b""}),
        ]
    )
    kernel = fetched()
    assert kernel.release == "6.8.0-40-generic"
    assert kernel.modules(["nd_pmem"]) == {"nd_pmem": b"pmem"}
    assert kernel_options.configuration(kernel) == {"64BIT": "y"}
    assert names(kernel.image.parents[1]) == ["origin.json", "versions.json"]
    assert not (kernel.module_folder / "kernel/drivers/gpu").exists()
    headers = kernel_packages.headers(kernel)
    assert headers.build.name == "linux-headers-6.8.0-40-generic"
    assert (headers.build.parent / "linux-hwe-6.8-headers-6.8.0-40/Makefile").exists()
    assert fetched("5.15").release == "5.15.0-119-generic"
    shutil.rmtree(archive)
    assert fetched() == kernel


def test_a_later_ubuntu_keeps_its_usual_kernel_and_offers_the_others(apt_source, ubuntu):
    apt_source(
        [
            *ubuntu("linux-image-generic", "6.8.0-45", extra=False),
            *ubuntu("linux-image-generic-hwe-24.04", "6.14.0-27"),
            *ubuntu("no-longer-named", "6.11.0-9"),
            *ubuntu("nor-this", "6.11.0-21"),
        ]
    )
    for choice, abi in {None: "6.8.0-45", "newest": "6.14.0-27", "6.11": "6.11.0-21"}.items():
        kernel = fetched(choice)
        assert (kernel.release, kernel.has_module("nd_pmem")) == (f"{abi}-generic", True)
    with pytest.raises(CannotRunError, match=r"no Linux 6\.1; they have 6\.8, 6\.11, 6\.14"):
        fetched("6.1")
    with pytest.raises(CannotRunError, match="no mirror of Debian, and so no sid"):
        fetched("sid")


@pytest.mark.slow
def test_another_suite_comes_from_the_same_mirror_if_debians_key_signed_it(
    apt_source, debians, signer, monkeypatch, capsys
):
    apt_source(debians("7.2.13+deb14-amd64", "7.2.13-1"), "sid")
    apt_source(debians("7.3-amd64", "7.3~rc7-1"), "experimental")
    archive = apt_source(debians("6.12.43+deb13-amd64", "6.12.43-1"), "trixie", own="trixie")
    ours, strangers = signer(), signer()
    monkeypatch.setattr(debian, "_KEYRING", ours / "public.gpg")
    for suite, key in {"sid": ours, "experimental": strangers}.items():
        signing = ["gpg", "--homedir", key, "--output", "InRelease", "--clearsign", "Release"]
        subprocess.run(signing, cwd=archive / "dists" / suite, check=True)

    assert fetched("6.12") == fetched()
    kernel = fetched("newest")
    assert (kernel.release, kernel_packages.suite_of(kernel)) == ("7.2.13+deb14-amd64", "sid")
    assert "the newest that could be seen" in capsys.readouterr().err
    assert kernel.has_module("nd_pmem")
    assert (
        len(json.loads((kernel_packages.headers(kernel).tree / "versions.json").read_text())) == 2
    )
    with pytest.raises(CannotRunError, match=r"(?s)experimental.*not signed"):
        fetched("experimental")


def test_one_error_names_all_that_is_not_offered(apt_source, ubuntu):
    apt_source(TOOLS[1:])
    with pytest.raises(CannotRunError, match=r"cannot resolve tool\n.*Depends: library"):
        distributions.fetch([Bundle("tool")])
    said = (
        r"(?s)lacks kernel, busybox.*no linux-image-amd64.*no busybox-static.*_KERNEL, .*_BUSYBOX"
    )
    with pytest.raises(CannotRunError, match=said):
        parts.gather([parts.KERNEL, parts.BUSYBOX])
    apt_source(
        [each for each in ubuntu("linux-image-generic", "6.8.0-1") if "extra" not in each[0]]
    )
    with pytest.raises(CannotRunError, match=r"needs linux-modules-extra-6\.8\.0-1-generic"):
        fetched()


def test_doctor_says_ok_only_of_what_it_has_seen(apt_source, ubuntu):
    kernel, options, module = "guest kernel", "guest kernel's options", "ctk module"
    archive = apt_source(TOOLS)
    assert [report()[name].ok for name in (kernel, "guest busybox")] == [False, False]

    (archive / "Packages").unlink()
    assert report()[kernel].ok is None

    apt_source(ubuntu("linux-image-generic", "5.15.0-119"))
    assert "needs Linux 6.1" in report()[module].detail

    apt_source(ubuntu("linux-image-generic", "6.8.0-45")[:-1])
    assert report()[module].ok is False

    apt_source([*ubuntu("linux-image-generic", "6.8.0-45"), ("busybox-static", "1", "")])
    checks = report()
    assert [checks[name].ok for name in (kernel, options, module)] == [True, None, None]
    assert "6.8.0-45-generic" in checks[kernel].detail
    assert checks["guest busybox"].ok

    fetched()
    check = report()[options]
    assert check.ok is False
    assert "CONFIG_FS_DAX" in check.detail


def test_doctor_runs_each_program_that_it_finds(apt_source, tmp_path, monkeypatch):
    apt_source(TOOLS)
    (busybox := tmp_path / "busybox").write_text("#!/bin/sh\necho sh cat\n")
    busybox.chmod(0o755)
    monkeypatch.setenv("CTFS_HARNESS_BUSYBOX", str(busybox))
    monkeypatch.setenv("CTFS_HARNESS_MKE2FS", "false")
    monkeypatch.setenv("CTFS_HARNESS_KERNEL", str(busybox))
    monkeypatch.setenv("CTFS_HARNESS_QEMU", "/no/such/qemu")
    failed = {name: check.detail for name, check in report().items() if check.ok is False}
    assert "lacks dd, dmesg" in failed["guest busybox"]
    assert "does not run" in failed["guest mke2fs"]
    assert "not an x86 Linux kernel" in failed["guest kernel"]
    assert "/no/such/qemu" in failed["guest qemu-system-x86_64"]


@pytest.mark.parametrize("text", ["6", "6.1.", "sid\n", "../sid", "sid main", "usual"])
def test_a_kernel_that_is_neither_packaged_nor_a_file_is_refused_at_once(text):
    with pytest.raises(InputError, match="not a kernel image, nor a series"):
        parts.chosen_kernel(text)
