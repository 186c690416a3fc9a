"""Sets a target up for one sample, and checks and clears it afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ctfs_harness import launcher
from ctfs_harness.bench.model import Place, Reach, Settings, TargetFailedError, Tools, Workload
from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab.base import (
    BARE_DEVDAX,
    SETUP_SECONDS,
    TMPFS,
    FileSystem,
    Lab,
    LabLostError,
    fill,
)
from ctfs_harness.targets.model import KMOD, Target

_HUGE_PAGE = 2 << 20


@contextmanager
def prepared(
    lab: Lab, medium: FileSystem, kit: Tools, target: Target, workload: Workload, settings: Settings
) -> Iterator[Place]:
    """A new, empty place. `medium` holds the file of a target that has no file system."""
    filesystem, reach = target.filesystem or medium, workload.reach
    bare = not target.filesystem and medium == BARE_DEVDAX
    if bare and target.driver == "posix":  # It stands for the kernel, and needs a directory.
        filesystem, bare = TMPFS, False
    with ExitStack() as stack:
        stack.enter_context(_released(lab))
        if target.backend == KMOD or bare:
            device = lab.device(medium.pm_mode)
            place = Place(device, on_device=True, dax=True, backing=device, capacity=lab.pm_size)
        else:
            folder = lab.directory(filesystem, settings.timeout or SETUP_SECONDS)
            wrap = fill(target.wrap, {"dir": folder, "device": lab.pm_device or ""})
            capacity = lab.pm_size if filesystem.needs_pm else None
            dax = filesystem.dax and lab.reports_dax
            if reach == Reach.PROGRAM and dax:
                _prove_dax(lab, kit, folder)
            # Our drivers leave nothing behind, and touch nothing that was there.
            if reach == Reach.PROGRAM and _may_hold_files(lab, target, filesystem, folder):
                folder = stack.enter_context(lab.folder(folder))
            place = Place(folder, wrap, dax=dax, backing=folder, capacity=capacity)
        if reach == Reach.PROGRAM and target.is_ctfs:
            place = stack.enter_context(_launched(lab, kit, target, place, workload, settings.size))
        yield place


def _may_hold_files(lab: Lab, target: Target, filesystem: FileSystem, folder: str) -> bool:
    """Not if it is the device, just formatted, or a name that only a wrapping library knows."""
    if filesystem.needs_pm and filesystem.mount:
        return False
    return not target.wrap or not lab.run(Path("test"), ["-d", folder], SETUP_SECONDS).code


@contextmanager
def _released(lab: Lab) -> Iterator[None]:
    """An interrupt leaves this to the lab's owner, as a guest may be in the middle of a command."""
    try:
        yield
    except Exception:
        lab.release()
        raise
    lab.release()


def _prove_dax(lab: Lab, kit: Tools, folder: str) -> None:
    probe = ("--target", "posix", "--workload", "append", "--size", "4096", "--require-dax")
    try:
        lab.check(str(kit["ctfs-micro"]), *probe, "--dir", folder)
    except LabLostError:
        raise
    except CannotRunError as error:
        raise CannotRunError(str(error).rpartition("failed: ")[2]) from error


@contextmanager
def _launched(
    lab: Lab, kit: Tools, target: Target, place: Place, workload: Workload, size: int
) -> Iterator[Place]:
    """A new image at /ctfs. The sample counts only if fsck passes it afterwards."""
    image = place.path if place.on_device else f"{place.path}/image"
    storage = workload.footprint(size).storage
    capacity = lab.pm_size if place.on_device else storage + -storage % _HUGE_PAGE
    lab.check(str(kit["mkfs.ctfs"]), "--force", "--size", str(capacity), image)
    wrap = launcher.prefix(
        image,
        mode=target.driver.removeprefix("ctfs-"),
        keys=target.keys,
        prefault=workload.prefault and target.backend != KMOD,
        backend=target.backend if place.on_device else None,
    )
    yield replace(
        place, path=launcher.MOUNT_POINT, wrap=tuple(wrap), on_device=False, capacity=capacity
    )
    try:
        lab.check(str(kit["fsck.ctfs"]), image)
    except LabLostError:
        raise
    except CannotRunError as error:
        raise TargetFailedError(str(error)) from error
