"""What `doctor` says of the labs. It may read the package lists, but fetches and boots nothing."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

from ctfs_harness import processes
from ctfs_harness.doctor import Check
from ctfs_harness.errors import CannotRunError, HarnessError
from ctfs_harness.lab import (
    distributions,
    host,
    kbuild,
    kernel_options,
    kernel_packages,
    kvm,
    parts,
    qemu,
)
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.kernel_packages import OLDEST_FOR_MODULE, USUAL, Offer
from ctfs_harness.lab.packages import Index, numbers
from ctfs_harness.lab.programs import Program
from ctfs_harness.recorders import qemu as qemu_recorder

# What init.sh and the labs ask of BusyBox.
_COMMANDS = {"cat", "dd", "dmesg", "env", "grep", "insmod", "mkdir", "mktemp", "mount", "printf"}
_COMMANDS |= {"rm", "rmmod", "sh", "sleep", "stat", "stty", "timeout", "umount"}
_KERNEL, _OPTIONS, _MODULE = "guest kernel", "guest kernel's options", "ctk module"
_EMBEDDED = "`bench` runs ctFS on its embedded back end without it, and says so"

_Lists = Callable[[], Index]  # opens the index when it is first needed


def checks() -> list[Check]:
    with ExitStack() as stack:
        lists = cache(lambda: stack.enter_context(distributions.open_index(patient=False)))
        programs = (part for part in parts.PARTS.values() if part.name != parts.KERNEL)
        return [_host(), *_kernel(lists), *(_program(part, lists) for part in programs), _kvm()]


def recorder() -> Check:
    name, part = "QEMU recorder", parts.PARTS[parts.QEMU]
    fix = f"set {part.variable} to `fetch` for the packaged QEMU, or to one built with plugins"
    try:
        if not (found := parts.locate(part)):
            return Check(name, None, "there is no QEMU here yet")
        if "\n-plugin " not in processes.run([*found.argv(), "-help"], timeout=60).stdout:
            return Check(name, False, f"{found.path} takes no plugins", fix)
        version = f"QEMU {qemu.version(found)}"
        if qemu_recorder.has_passed(qemu.bare(found)):
            return Check(name, True, f"{version} has passed the self-test")
        return Check(name, None, f"{version} takes plugins; its first use runs the self-test")
    except HarnessError as error:
        return Check(name, False, str(error), fix)


def _host() -> Check:
    if problem := host.tmpfs_problem(host.DEFAULT_TMPFS):
        return Check("host lab", False, problem, "name a directory on tmpfs with `bench --tmpfs`")
    return Check("host lab", True, f"tmpfs at {host.DEFAULT_TMPFS}")


def _kernel(lists: _Lists) -> list[Check]:
    part = parts.PARTS[parts.KERNEL]
    fix = f"set {part.variable} to a kernel of your own (docs/vm-lab.md)"
    try:
        if found := parts.locate(part):
            kernel = Kernel.open(found.path)
            origin = kernel_packages.origin(kernel)
            at_hand = Check(_KERNEL, True, f"Linux {kernel.release}, {kernel.image}")
            return [at_hand, _options(kernel, fix), _module(origin, kernel, lists)]
    except HarnessError as error:
        return [Check(_KERNEL, False, str(error), fix)]
    try:
        offer = kernel_packages.choose(lists(), USUAL)
    except HarnessError as error:
        return [_not_offered(_KERNEL, error, fix, lists)]
    return [
        Check(_KERNEL, True, _offered(f"Linux {offer.release} in {offer.package}", lists)),
        Check(_OPTIONS, None, "they are read once it is fetched, before anything is measured"),
        _module(offer, None, lists),
    ]


def _options(kernel: Kernel, fix: str) -> Check:
    if kernel_options.configuration(kernel) is None:
        advice = f"put its configuration beside it, as config-{kernel.release}"
        return Check(_OPTIONS, None, "its configuration was not found", advice)
    if problem := kernel_options.problem(kernel, ["ext4"], kernel_options.FOR_CRASHES):
        return Check(_OPTIONS, False, problem, fix)
    return Check(_OPTIONS, True, "it has all that ext4-dax needs")


def _module(origin: Offer, kernel: Kernel | None, lists: _Lists) -> Check:
    """Only a build can show that it builds, so this finds at most a reason why it will not."""
    if (kernel.series if kernel else numbers(origin.release)) < OLDEST_FOR_MODULE:
        oldest = ".".join(map(str, OLDEST_FOR_MODULE))
        return Check(_MODULE, False, f"it needs Linux {oldest} or later", _EMBEDDED)
    if not shutil.which("make"):
        return Check(_MODULE, False, "make is not on PATH", f"install it; {_EMBEDDED}")
    fix = f"set {kbuild.HEADERS_VARIABLE} to the kernel's headers; {_EMBEDDED}"
    if folder := kernel and kbuild.installed_headers(kernel):
        if not (folder / "Makefile").exists():
            return Check(_MODULE, False, f"{folder} holds no headers of a kernel", fix)
        return Check(_MODULE, None, f"its first use builds it against {folder}")
    try:
        bundle = origin.headers(distributions.require())
        if not bundle.is_cached():
            lists().closure(bundle)
    except HarnessError as error:
        return _not_offered(_MODULE, error, fix, lists)
    state = "is at hand" if bundle.is_cached() else "is offered"
    return Check(_MODULE, None, f"its first use builds it against {bundle.package}, which {state}")


def _program(part: parts.Part, lists: _Lists) -> Check:
    name, fix = f"guest {part.name}", f"set {part.variable} to your own copy"
    try:
        if found := parts.locate(part):
            _try(part, found)
            return Check(name, True, str(found.path))
    except HarnessError as error:
        return Check(name, False, str(error), fix)
    try:
        package = lists().roots(parts.bundle(part))[0]
    except HarnessError as error:
        return _not_offered(name, error, fix, lists)
    return Check(name, True, _offered(f"{package.name} {package.version}", lists))


def _try(part: parts.Part, program: Program) -> None:
    done = processes.run([*program.argv(), part.harmless], timeout=60)
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0] or f"exit code {done.returncode}"
        raise CannotRunError(f"{program.path} does not run: {said}")
    if part.name == parts.BUSYBOX and (lacking := _COMMANDS - set(done.stdout.split())):
        raise CannotRunError(f"{program.path} lacks {', '.join(sorted(lacking))}")


def _offered(what: str, lists: _Lists) -> str:
    return f"{lists().manager} offers {what}; its first use fetches it"


def _not_offered(name: str, error: HarnessError, fix: str, lists: _Lists) -> Check:
    """A source that has not answered may have it."""
    if distributions.find() and not lists().is_whole():
        return Check(name, None, f"not every source could be read, and {error}", fix)
    return Check(name, False, str(error), fix)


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
    if answer:
        return Check("KVM", True, "a guest has booted under it")
    return Check("KVM", None, "/dev/kvm opens; the first guest will try it")
