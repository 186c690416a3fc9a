"""Debian's DKMS and udev, at work on the module in a guest.

The guest's PM holds a small Debian root, in which the steps of docs/module.md are run. Compiling is
slow under emulation, so the module is built once, for the running kernel. The kernels that are then
installed are stand-ins, whose Makefile hands over that module or fails.
"""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from ctfs_harness import native
from ctfs_harness.lab import distributions, guest, kbuild
from ctfs_harness.lab.packages import Bundle
from ctfs_harness.lab.programs import which
from ctfs_harness.targets import catalogue

PM = 1 << 30
SYSTEM = Bundle(
    "dkms",
    also=(
        *("bash", "coreutils", "dash", "debianutils", "diffutils", "findutils", "grep", "gzip"),
        *("mawk", "sed", "util-linux", "sysvinit-utils", "udev", "systemd-standalone-sysusers"),
        "libelf1",
    ),
    suite="bookworm",
    name="dkms-root",
)
NEWEST_DKMS = Bundle("dkms", only=("dkms",), suite="sid")

WORKS = "cp /tmp/ctk.ko $(M)/ctk.ko"
FAILS = "echo 'compat.h: error: an interface is gone' >&2; false"
FS_DAX = "CONFIG_FS_DAX=y"
# A release, its configuration, what its build does, and what the hook must say.
UNFIT = [
    ("6.0.19", FS_DAX, WORKS, "BUILD_EXCLUSIVE"),
    ("6.12.1", "# CONFIG_FS_DAX is not set", WORKS, "BUILD_EXCLUSIVE"),
    ("99.1.0", FS_DAX, FAILS, "make.log"),
]


class Debian:
    """Runs commands in the root, as its root."""

    def __init__(self, machine):
        self.machine = machine

    def attempt(self, command):
        variables = "PATH=/usr/sbin:/usr/bin SYSTEMD_IGNORE_CHROOT=1"
        script = shlex.quote(f"export {variables}; exec 2>&1; set -e; {command}")
        return self.machine.shell.run(f"env -i chroot /mnt /bin/sh -c {script}", 3000)

    def run(self, command):
        done = self.attempt(command)
        assert done.code == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def add_kernel(self, release, config, build):
        folder = f"/lib/modules/{release}/build"
        makefile = shlex.quote(f"clean:\nmodules:\n\t{build}")
        self.run(
            f"mkdir -p {folder}/include; echo '{config}' > {folder}/.config; "
            f"echo {makefile} > {folder}/Makefile"
        )

    def has_module(self, release):
        return "ctk.ko" in self.run(f"find /lib/modules/{release}/ -path '*/updates/*'")


def hooks(folder, release):
    """As the scripts of Debian's kernel packages run them."""
    return f"run-parts --exit-on-error --arg={release} /etc/kernel/{folder}"


def make_root(root, kernel, folder):
    """Unpacked packages, and the little that their installation would have added."""
    distributions.fetch([SYSTEM, NEWEST_DKMS])
    tree = folder / "root"
    for name in ("bin", "sbin", "lib", "lib64"):
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    for part in (SYSTEM.tree, kbuild.packaged_headers(kernel).tree):
        copy = 'tar -C "$0" -c . | tar -C "$1" -x --keep-directory-symlink'
        subprocess.run(["sh", "-c", copy, part, tree], check=True)
    for name in ("dev", "proc", "sys", "tmp", "run", "boot", "var/lib/dkms"):
        (tree / name).mkdir(parents=True, exist_ok=True)
    (tree / "usr/bin/awk").symlink_to("mawk")
    (tree / "etc/debian_version").write_text("12\n")
    (tree / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (tree / "etc/group").write_text("root:x:0:\ndisk:x:6:\n")
    shutil.copytree(NEWEST_DKMS.tree, tree / "newest-dkms", symlinks=True)
    shutil.copytree(root / "ref-impl", tree / "checkout/ref-impl")

    cmake, build = native.build_tool("cmake"), folder / "build"
    ninja = f"-DCMAKE_MAKE_PROGRAM={native.build_tool('ninja')}"
    subprocess.run([cmake, "-GNinja", ninja, "-S", root, "-B", build], check=True)
    install = [cmake, "--install", build, "--component", "udev"]
    subprocess.run(install, env={**os.environ, "DESTDIR": str(tree)}, check=True)

    image = folder / "pm"
    subprocess.run([which("mke2fs"), "-qt", "ext4", "-d", tree, image, f"{PM >> 10}k"], check=True)
    shutil.rmtree(tree)
    return image


@pytest.fixture(scope="module")
def debian(root, tmp_path_factory):
    """A guest in which udev runs, and DKMS has installed the module by the documented steps."""
    kit = guest.prepare([catalogue.shipped("ext4-dax")], series="6.1")
    image = make_root(root, kit.kernel, tmp_path_factory.mktemp("dkms"))
    steps = re.search(r"```\n(sudo cp .*?)```", (root / "docs/module.md").read_text(), re.DOTALL)

    with guest.boot(kit, pm=PM, pm_file=image) as machine:
        machine.check("mount", "-t", "ext4", guest.PM_DEVICE, "/mnt")
        for name in ("/dev", "/proc", "/sys"):
            machine.check("mount", "--bind", name, f"/mnt{name}")
        system = Debian(machine)
        system.run("ln -s /proc/self/fd /dev/fd; systemd-sysusers ctfs.conf")
        system.run("/lib/systemd/systemd-udevd --daemon >/dev/null 2>&1")
        # Debugging information takes time to make, and DKMS strips it.
        system.run(f"export KCFLAGS=-g0; cd /checkout\n{steps[1].replace('sudo ', '')}")
        system.run("cp $(modinfo -n ctk) /tmp/ctk.ko")
        yield system
    image.unlink()


@pytest.mark.slow
def test_dkms_builds_installs_and_loads_the_module(debian):
    release = debian.machine.kernel_release
    assert f"ctk/1, {release}, x86_64: installed" in debian.run("dkms status")
    assert debian.run("modinfo -n ctk").strip() == f"/lib/modules/{release}/updates/dkms/ctk.ko"
    assert debian.run("cat /sys/module/ctk/initstate").strip() == "live"


@pytest.mark.slow
def test_udev_gives_the_group_the_module_and_no_device(debian):
    debian.run("udevadm trigger --action add /dev/pmem0; udevadm settle")
    owners = debian.run("stat -c '%U:%G %a' /dev/ctk /dev/pmem0")
    assert owners.splitlines() == ["root:ctfs 660", "root:disk 660"]

    def can_open(device, groups):
        user = f"setpriv --reuid 1000 --regid 1000 {groups}"
        return debian.attempt(f"{user} sh -c ': <>{device}'").code == 0

    assert can_open("/dev/ctk", "--groups ctfs")
    assert not can_open("/dev/ctk", "--clear-groups")
    assert not can_open("/dev/pmem0", "--groups ctfs")


@pytest.mark.slow
def test_the_documented_rule_gives_the_group_a_device(debian, root):
    (rule,) = re.findall(r"^SUBSYSTEM==.*", (root / "docs/module.md").read_text(), re.MULTILINE)
    file = "/etc/udev/rules.d/71-ctfs-devices.rules"
    apply = "udevadm control --reload; udevadm trigger /dev/pmem0; udevadm settle"
    debian.run(f"echo {shlex.quote(rule)} > {file}; {apply}")
    assert debian.run("stat -c '%G %a' /dev/pmem0").strip() == "ctfs 660"
    debian.run(f"rm {file}; {apply}")


@pytest.mark.slow
@pytest.mark.parametrize("dkms", ["bookworm", "sid"])
def test_a_kernel_is_installed_whatever_becomes_of_the_module(debian, dkms):
    if dkms == "sid":
        debian.run("dkms remove ctk/1 --all; rm /etc/kernel/*/*dkms*; cp -a /newest-dkms/* /")
        debian.run("dkms add ctk/1")
    assert debian.run("dkms --version").startswith("dkms-3.0.") == (dkms == "bookworm")

    for release, config, build, reason in UNFIT:
        debian.add_kernel(release, config, build)
        said = debian.run(hooks("postinst.d", release))
        assert reason in said
        assert f"Linux {release} has no ctk module" in said
        assert not debian.has_module(release)

    # The image's package may come before that of the headers.
    assert "once its headers" in debian.run(hooks("postinst.d", "7.0.1"))
    debian.add_kernel("7.0.1", FS_DAX, WORKS)
    debian.run(hooks("header_postinst.d", "7.0.1"))
    assert debian.has_module("7.0.1")
    debian.run(hooks("prerm.d", "7.0.1"))
    assert not debian.has_module("7.0.1")
    debian.run("rm -r /lib/modules/7.0.1")

    # DKMS's own way of doing this does break the installation.
    debian.run("echo AUTOINSTALL=yes >> /usr/src/ctk-1/dkms.conf")
    broken = debian.attempt(hooks("postinst.d", "99.1.0"))
    debian.run("cp /checkout/ref-impl/dkms.conf /usr/src/ctk-1")
    assert broken.code != 0, broken.stdout
