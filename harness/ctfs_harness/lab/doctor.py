"""What `doctor` says of the labs. Nothing here fetches or boots anything."""

from dataclasses import replace

from ctfs_harness import processes
from ctfs_harness.doctor import Check
from ctfs_harness.errors import HarnessError
from ctfs_harness.lab import debian, host, kvm, parts, qemu
from ctfs_harness.lab.kernel import Kernel


def checks() -> list[Check]:
    return [_host(), *(_part(part) for part in parts.PARTS.values()), _kvm()]


def recorder() -> Check:
    """Whether QEMU takes plugins at all. The self-test, before the first use, tells the rest."""
    name, part = "QEMU recorder", parts.PARTS[parts.QEMU]
    fix = f"set {part.variable} to `fetch` for Debian's QEMU, or to one built with plugins"
    try:
        if not (found := parts.locate(part)):
            return replace(_part(part), name=name)
        if "\n-plugin " not in processes.run([*found.argv(), "-help"], timeout=60).stdout:
            return Check(name, False, f"{found.path} takes no plugins", fix)
        return Check(name, True, f"QEMU {qemu.version(found)}; it is self-tested on first use")
    except HarnessError as error:
        return Check(name, False, str(error), fix)


def _host() -> Check:
    if problem := host.tmpfs_problem(host.DEFAULT_TMPFS):
        return Check("host lab", False, problem, "name a directory on tmpfs with `bench --tmpfs`")
    return Check("host lab", True, f"tmpfs at {host.DEFAULT_TMPFS}")


def _part(part: parts.Part) -> Check:
    name, fix = f"guest {part.name}", f"set {part.variable} to your own copy"
    try:
        found = parts.locate(part)
    except HarnessError as error:
        return Check(name, False, str(error), fix)
    if found:
        return Check(name, True, str(found.path))
    if debian.has_apt():
        return Check(
            name, True, f"{part.package or 'a kernel'} will be fetched with apt on first use"
        )
    return Check(name, False, "missing, and there is no apt to fetch it with", fix)


def _kvm() -> Check:
    slower = "guests run under software emulation (TCG)"
    if not kvm.is_accessible():
        fix = "for truer times, enable virtualisation and join the group that owns /dev/kvm"
        return Check("KVM", False, f"cannot open /dev/kvm; {slower}", fix)
    try:
        emulator, image = (parts.locate(parts.PARTS[name]) for name in (parts.QEMU, parts.KERNEL))
        answer = emulator and image and kvm.remembered(emulator, Kernel.open(image.path))
    except HarnessError:
        answer = None  # The part's own check says what is wrong.
    if answer == "tcg":
        fix = "`bench --accel kvm` tries it again"
        return Check("KVM", False, f"no guest booted under it; {slower}", fix)
    return Check("KVM", True, "works" if answer else "/dev/kvm opens; the first guest will try it")
