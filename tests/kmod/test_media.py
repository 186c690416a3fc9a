"""Bad pages in a guest: by a PM block device's list, by hwpoison-inject, and by machine checks."""

import mmap
import re
from dataclasses import replace
from pathlib import Path

import pytest
from machine_checks import Stub, arguments, poisoning

from ctfs_harness.lab import base, guest, qemu
from ctfs_harness.targets import catalogue

PROGRAMS = ["ctfs-media-tests", "kmod-reader", "ctfs-run", "mkfs.ctfs", "fsck.ctfs", "inspect.ctfs"]
PM = 128 << 20
PM_MEMORY = range(qemu.HIGH_MEMORY_START, qemu.HIGH_MEMORY_START + PM)
PAGE = 4096
EIO = "Input/output error"
LIST = "/sys/block/pmem0/badblocks"


class Trial:
    """An image with a file of three pages, of which the second goes bad, and another file."""

    def __init__(self, machine, pm_file, stub):
        self.machine, self.pm_file, self.stub = machine, pm_file, stub
        self.image, self.backend, self.mark = "", "kmod", 0

    def run(self, command, expect=0):
        done = self.machine.shell.run(command, 1200)
        assert done.code == expect, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def on(self, script, expect=0):
        start = f"ctfs-run --image {self.image} --backend {self.backend}"
        return self.run(f"{start} -- /bin/dash -ec '{script}'", expect)

    def plant(self, image, backend):
        """Gives the offset of the second page in the guest's PM."""
        self.image, self.backend = image, backend
        self.mark += 1
        self.run(f"mkfs.ctfs {image} --size 16M --force")
        pages = f"for i in 1 2 3; do printf %-4096s mark-{self.mark}-$i; done"
        self.on(f"{pages} >/ctfs/file; echo kept >/ctfs/other")
        with (
            self.pm_file.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pm,
        ):
            return pm.find(f"mark-{self.mark}-2 ".encode())

    def heal(self):
        """A write of a whole page takes it off the list, and has the kernel map it again."""
        self.machine.release()
        self.run(
            f"cat {LIST} | while read at count; do "
            "dd if=/dev/zero of=/dev/pmem0 bs=4096 seek=$((at / 8)) count=1 oflag=direct; done"
        )
        assert not self.run(f"cat {LIST}")

    def check_data_is_bad(self):
        said = self.on("/bin/cat /ctfs/file >/tmp/got", expect=1)
        assert EIO in said
        assert self.run("wc -c </tmp/got").strip() == str(PAGE)
        assert "data of /file, bytes 4096..8191" in self.run(f"fsck.ctfs {self.image}", expect=1)
        assert "is bad: data of /file" in self.run(f"inspect.ctfs {self.image} /other")
        said = self.on("echo more >>/ctfs/other; /bin/cat /ctfs/other; /bin/rm /ctfs/file")
        assert said == "kept\nmore\n"
        self.on("/bin/cat /dev/zero >/ctfs/all 2>/dev/null || /bin/cat /ctfs/all >/dev/null")
        assert "all of them free" in self.run(f"fsck.ctfs {self.image}")

    def check_is_read_only(self):
        said = self.on("/bin/cat /ctfs/other; echo >/ctfs/new", expect=2)
        assert "kept" in said
        assert "Read-only file system" in said
        assert "fsck.ctfs says what is lost" in said

    def read_while(self, spoil):
        """`spoil` gets the address that a running reader loads the second page from."""
        lines = []

        def on_line(line):
            lines.append(line.strip())
            if len(lines) == 1:
                spoil(int(line, 16))

        command = f"kmod-reader {self.image} {self.backend} /file"
        done = self.machine.shell.run(command, 600, on_line=on_line)
        assert (done.code, lines[1:]) == (0, [str(PAGE), "-5", str(PAGE)])

    def read_poison(self):
        with poisoning(self.stub) as start:
            self.read_while(lambda address: start(Stub.poison_for_users, address))
        assert "Uncorrected hardware memory error in user-access" in self.run("dmesg -c")


def listed_blocks(trial):
    trial.run(f"echo {trial.plant('/dev/pmem0', 'kmod') // 512 + 3} 1 >{LIST}")
    trial.check_data_is_bad()
    trial.heal()

    trial.plant("/dev/pmem0", "kmod")
    trial.run(f"echo {2 * PAGE // 512} 1 >{LIST}")
    trial.check_is_read_only()
    assert "page-table entries (PGD)" in trial.run("fsck.ctfs /dev/pmem0", expect=1)
    trial.heal()

    folder = trial.machine.directory(catalogue.shipped("ext4-dax"))
    trial.run(f"echo {trial.plant(f'{folder}/image', 'embedded') // 512} 1 >{LIST}")
    trial.check_data_is_bad()
    trial.heal()


def memory_failure(trial):
    frame = (PM_MEMORY.start + trial.plant("/dev/pmem0", "kmod")) // PAGE
    trial.run("mount -t debugfs none /sys/kernel/debug")
    said = trial.on(
        f"/bin/cat /ctfs/file >/dev/null; echo {frame} >/sys/kernel/debug/hwpoison/corrupt-pfn; "
        "/bin/cat /ctfs/file >/dev/null",
        expect=1,
    )
    assert EIO in said
    trial.check_data_is_bad()
    trial.heal()


def machine_checks(trial):
    trial.plant("/dev/pmem0", "kmod")
    trial.read_poison()
    trial.check_data_is_bad()
    trial.heal()

    folder = trial.machine.directory(catalogue.shipped("ext4-dax"))
    bad = trial.plant(f"{folder}/image", "embedded")
    trial.read_poison()
    trial.run(f"echo {bad // 512} 8 >{LIST}")  # As the driver of a real NVDIMM would.
    trial.heal()


def machine_check_in_the_module(trial):
    trial.plant("/dev/pmem0", "kmod")
    address = int(trial.run("grep ' pm_skip_zeros[^.]' /proc/kallsyms").split()[0], 16)
    with poisoning(trial.stub) as start:
        stub = start(Stub.poison_a_table, address, PM_MEMORY)
        trial.check_is_read_only()
    assert stub.checks == 1
    assert re.search("ctk: the page at 0x[2-5]000 of device .* is bad", trial.run("dmesg -c"))
    trial.heal()


def devdax(trial):
    trial.machine.switch(base.DEVDAX)
    device = trial.machine.pm_device
    region = "/sys/bus/nd/devices/region0/badblocks"
    # Only firmware can fill this list, so a file stands in for it.
    for backend in ("kmod", "embedded"):
        offset = trial.plant(device, backend)
        trial.run(f"echo {offset // 512} 1 >/tmp/list; mount --bind /tmp/list {region}")
        trial.check_data_is_bad()
        trial.run(f"echo {(PM - trial.machine.pm_size + PAGE) // 512} 1 >/tmp/list")
        trial.check_is_read_only()
        trial.run(f"umount {region}")

    for backend in ("kmod", "embedded"):
        bad = trial.plant(device, backend)
        trial.read_poison()
    # The kernel has taken that page out of its own mapping, and no list tells the module.
    trial.backend = "kmod"
    trial.on("/bin/rm /ctfs/file")
    trial.on("/bin/truncate -s 1M /ctfs/new; /bin/fallocate -l 200K /ctfs/new")
    bad -= PM - trial.machine.pm_size
    assert f"ctk: the page at {bad:#x} of" in trial.run("dmesg -c")
    assert trial.on("/bin/cat /ctfs/new /ctfs/other") == "\0" * (1 << 20) + "kept\n"


def native_tests(trial):
    said = trial.run(
        "CTFS_TEST_DEVICE=/dev/pmem0 ctfs-media-tests --gtest_filter=-*AfterACrash:*Devdax"
    )
    assert int(re.search(r"PASSED +\] (\d+) test", said)[1]) >= 30


STEPS = [listed_blocks, memory_failure, machine_check_in_the_module, machine_checks, devdax]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("series", "steps"), [("6.1", [native_tests, *STEPS]), ("6.12", STEPS)], ids=["6.1", "6.12"]
)
def test_bad_pages_cost_only_what_they_hold(built, tmp_path, monkeypatch, series, steps):
    build = built([*PROGRAMS, "ctfs-preload"]).parent
    kit = guest.prepare([catalogue.shipped("ext4-dax")], "tcg", series).with_ctk().with_devdax()
    kit = replace(kit, modules={**kit.modules, **kit.kernel.modules(["hwpoison-inject"])})
    stub, pm_file, plain = tmp_path / "stub", tmp_path / "pm", qemu.Machine.argv
    monkeypatch.setattr(qemu.Machine, "argv", lambda self: [*plain(self), *arguments(stub)])
    programs = [build / "bin" / name for name in PROGRAMS]
    programs += [Path("/usr/bin", name) for name in ("dash", "cat", "rm", "truncate", "fallocate")]
    library = build / "lib" / "libctfs-preload.so"

    with guest.boot(kit, pm=PM, programs=programs, files=[library], pm_file=pm_file) as machine:
        trial = Trial(machine, pm_file, stub)
        for step in steps:
            step(trial)
        assert "Call Trace" not in machine.shell.log()
