"""`replay` of a failure in a guest."""

from dataclasses import replace
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.crash.recordings import Recordings
from ctfs_harness.crash.replay import (
    replay,
)
from ctfs_harness.errors import InputError
from ctfs_harness.lab.parts import chosen_kernel
from ctfs_harness.programs.in_guest import in_guest
from ctfs_harness.results import SOURCES, result_path
from ctfs_harness.schema.crash import CTFS_KMOD, CrashResult, Failure, TargetInfo
from ctfs_harness.schema.text import listed
from ctfs_harness.targets.ctfs.archive import read_archive
from ctfs_harness.targets.ctfs.kmod import CtfsKmod
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.targets.guest.again import changes, kernel_of, target_of
from ctfs_harness.targets.guest.carried import carry
from ctfs_harness.targets.guest.target import GuestTarget


def guest_target(
    info: TargetInfo, folder: Path, files: tuple[Path, ...], kernel: str | None
) -> GuestTarget:
    if info.name == CTFS_KMOD:
        if files:
            raise InputError(f"--targets does not go with {CTFS_KMOD}: the result has its sources")
        return CtfsKmod(
            copy=Ctfs(read_archive(result_path(folder).with_name(SOURCES))),
            least_size=info.device_size,
            kernel=chosen_kernel(kernel) or kernel_of(info),
            locks_fence=info.locks_fence,
        )
    row = target_of(info, files)
    return GuestTarget(
        target=replace(row, crash_device=info.device_size, unit=info.unit),
        carried=carry(row),
        kernel=chosen_kernel(kernel) or kernel_of(info),
        locks_fence=info.locks_fence,
    )


def what_changed(result: CrashResult, target: GuestTarget) -> str:
    assert result.campaign.target
    return listed(changes(result.campaign.target, target.info()))


def replay_guest(
    result: CrashResult,
    failure: Failure,
    target: GuestTarget,
    folder: Path,
    keys: dict[str, object],
) -> Failure:
    if failure.finding.recording:
        keys = {**keys, "recording": Recordings().text(failure, folder)}
    changed = what_changed(result, target)
    if changed and failure.finding.recording and failure.finding.crashes:
        progress.note(
            f"Changed since this result: {changed}. This checks the same crash image, which the "
            "old build wrote, with the new build's recovery. What the new build writes shows only "
            "in a new search."
        )
    elif changed:
        progress.note(f"Changed since this result: {changed}. This runs the workload again.")

    def line_at(site: str) -> str:
        return failure.source_lines.get(site) or ("" if changed else target.source_line(site))

    if program := result.campaign.program:
        runs = not failure.finding.recording
        tested = in_guest(program, target, runs=runs, mode=failure.mode)
        return replay(result, failure, tested.engine(), keys, line_at)
    return replay(result, failure, target.engine(), keys, line_at)
