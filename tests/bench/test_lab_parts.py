"""What a guest is made of, checked without booting one."""

import gzip
import lzma
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import kvm, parts, qemu
from ctfs_harness.lab.base import LabLostError
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program

TRUE = Program(Path("/bin/true"))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path / "cache"))
    for part in parts.PARTS.values():
        monkeypatch.delenv(part.variable, raising=False)


@pytest.fixture
def kernel(tmp_path):
    image = tmp_path / "boot" / "vmlinuz"
    image.parent.mkdir()
    header = bytes(0x202) + b"HdrS" + bytes(8) + (0x100).to_bytes(2, "little")
    image.write_bytes(header.ljust(0x300, b"\0") + b"6.9.9+mine (me@here) #1\0")
    folder = tmp_path / "lib" / "modules" / "6.9.9+mine" / "kernel"
    folder.mkdir(parents=True)
    (folder / "top.ko.xz").write_bytes(lzma.compress(b"\0depends=mid_dle,low,built_in\0"))
    (folder / "mid-dle.ko.gz").write_bytes(gzip.compress(b"\0depends=low\0"))
    (folder / "low.ko").write_bytes(b"\0depends=\0")
    (folder / "cut.ko.xz").write_bytes(lzma.compress(b"\0depends=\0")[:-9])
    (folder / "bad.ko.zst").write_bytes(b"not zstd")
    return Kernel.open(image)


def test_modules_come_unpacked_after_what_they_need(kernel):
    assert kernel.release == "6.9.9+mine"
    modules = kernel.modules(["top", "low", "built_in"])
    assert list(modules) == ["low", "mid_dle", "top"]
    assert modules["mid_dle"] == b"\0depends=low\0"
    with pytest.raises(CannotRunError, match=r"cut\.ko\.xz"):
        kernel.modules(["cut"])
    with pytest.raises(CannotRunError, match=r"bad\.ko\.zst"):
        kernel.modules(["bad"])


def test_a_file_that_is_no_kernel_is_refused():
    with pytest.raises(InputError, match="not an x86 Linux kernel"):
        Kernel.open(TRUE.path)


def test_a_variable_that_names_nothing_is_an_error(monkeypatch):
    monkeypatch.setenv("CTFS_HARNESS_QEMU", "/no/such/qemu")
    with pytest.raises(InputError, match="CTFS_HARNESS_QEMU names /no/such/qemu"):
        parts.gather([parts.QEMU])


@pytest.mark.skipif(not shutil.which("cpio"), reason="cpio is missing")
def test_gnu_cpio_reads_the_initramfs(tmp_path):
    files = {f"d/{'n' * size}": bytes(range(size - 1)) for size in range(1, 10)}
    initramfs = Initramfs(TRUE)
    initramfs.add_program("echo", Program(Path("/bin/echo")))
    for name, content in files.items():
        initramfs.add_file(f"/{name}", content)
    argv = ["cpio", "-i", "--nonmatching", "dev/console"]
    subprocess.run(argv, input=initramfs.archive(), cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
    assert (tmp_path / "bin/echo").read_bytes() == Path("/bin/echo").read_bytes()
    libc = Program(Path("/bin/echo")).libraries()["libc.so.6"]
    assert (tmp_path / libc.relative_to("/")).read_bytes() == libc.read_bytes()
    assert (tmp_path / "lib/libgcc_s.so.1").is_symlink()


@given(st.integers(0, 1 << 40), st.integers(1, 1 << 40))
def test_the_pm_is_the_top_of_the_guests_memory(ram, pm):
    argv = qemu.Machine(TRUE, Kernel(Path("k"), "6", None), "tcg", ram, pm).argv()
    total = int(argv[argv.index("-m") + 1].removesuffix("M")) << 20
    size, start = (int(word, 16) for word in argv[-1].partition("memmap=")[2].split("!"))
    assert size >= pm
    assert total - size >= ram
    assert start >= 4 << 30
    assert start + size == (4 << 30) + total - qemu.LOW_MEMORY
    assert argv[argv.index("-nic") + 1] == "none"


@pytest.mark.parametrize("boots", [True, False])
def test_kvm_is_tried_once_and_the_answer_remembered(kernel, monkeypatch, boots):
    tried = []

    @contextmanager
    def start(machine, initramfs, timeout):
        tried.append(machine.accelerator)
        if not boots:
            raise LabLostError("hangs")
        yield

    monkeypatch.setattr(qemu, "start", start)
    monkeypatch.setattr(kvm, "is_accessible", lambda: True)
    assert [kvm.works(TRUE, kernel, TRUE) for _ in range(2)] == [boots] * 2
    assert tried == ["kvm"]
    assert kvm.works(TRUE, kernel, TRUE, try_again=True) == boots
    assert len(tried) == (1 if boots else 2)


def test_a_qemu_that_ends_or_hangs_is_reported_with_its_words(kernel, tmp_path):
    script = tmp_path / "qemu"
    machine = qemu.Machine(Program(script), kernel, "tcg")
    for body, timeout, said in [
        ("echo no such machine >&2", 60, "stopped while it booted\n  no such machine"),
        ("exec sleep 600", 0.2, "gave no answer for 0.2 s"),
    ]:
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        with pytest.raises(LabLostError, match=said), qemu.start(machine, b"", timeout):
            pass


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from(" \\0c%\n")))
def test_a_command_reaches_the_guests_shell_as_it_was(command):
    line = b"5 " + qemu._escaped(command) + b"\n"
    argv = ["sh", "-c", 'read -r seconds encoded; printf %b "$encoded"']
    assert subprocess.check_output(argv, input=line) == command.encode()
