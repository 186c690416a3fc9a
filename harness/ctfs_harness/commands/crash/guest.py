"""`crash --target`: a file system of the catalogue, in a guest."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import click

from ctfs_harness import options
from ctfs_harness.commands.crash.ctfs import (
    CtfsOptions,
    copy_of,
    groups_of,
    modes_of_ctfs,
    run_campaign,
)
from ctfs_harness.commands.crash.search import SearchOptions
from ctfs_harness.commands.crash.sections import given, refuse
from ctfs_harness.crash.adapting import adapted
from ctfs_harness.crash.room import device_size_for
from ctfs_harness.crash.standard_kmod import ABILITIES, kmod_group
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import parts
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.bench import STRICT, SYNC
from ctfs_harness.schema.crash import CTFS_KMOD, GUARANTEES, Settings
from ctfs_harness.schema.promises import implies
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.ctfs.kmod import CtfsKmod
from ctfs_harness.targets.guest.carried import carry
from ctfs_harness.targets.guest.target import BUDGET, TIMEOUT, GuestTarget
from ctfs_harness.targets.model import CTFS, OWN, Target
from ctfs_harness.workloads.abilities import Abilities

IN_PROCESS = {CTFS: None, SYNC: "sync", STRICT: "strict"}
"""The names of ctFS in the worker, and the one mode that each means."""

_DEFAULT_SUITE = "seq1"


@click.option(
    "--target",
    "name",
    metavar="NAME",
    default=CTFS,
    show_default=True,
    shell_complete=options.completing(lambda: [CTFS, CTFS_KMOD, *catalogue.load()]),
    help="The file system to crash. Any but ctfs runs in an emulated guest. `list` has the names. "
    "Several, with commas between them, are set side by side.",
)
@click.option(
    "--targets",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help=f"Your builds of the peers, or new targets, in TOML.  [default: ${catalogue.VARIABLE}]",
)
@click.option(
    "--kernel",
    metavar=parts.KERNEL_METAVAR,
    help=parts.KERNEL_HELP,
)
@click.option(
    "--accel",
    "accelerator",
    type=options.Name("accelerator", ("auto", "kvm", "tcg")),
    default="auto",
    help="Only tcg can be recorded, so auto means that.",
)
@click.option(
    "--locks-fence",
    is_flag=True,
    help="Let any locked instruction in the guest be a fence, and not only one on the device.",
)
@dataclass(frozen=True)
class GuestOptions:
    name: str
    files: tuple[Path, ...]
    kernel: str | None
    accelerator: str
    locks_fence: bool

    def resolved(self) -> "GuestOptions":
        """With its target's name as the catalogue spells it."""
        if not given("name") and not self.files:
            return self
        names = [*IN_PROCESS, CTFS_KMOD, *catalogue.load(self.files)]
        return replace(self, name=resolve_name("target", self.name, names))


def in_process(guest: GuestOptions, ctfs: CtfsOptions) -> CtfsOptions:
    """The options of a run whose target is one of IN_PROCESS."""
    if not given("name"):
        refuse("goes with --target, which names the file system", "files", "kernel", "accelerator")
    refuse(f"is for a guest, and {guest.name} runs in process", "kernel", "locks_fence")
    refuse("goes with --image or a guest: ctFS in process skips no repeat", "all_repeats")
    return in_mode_of(guest, ctfs)


def in_mode_of(guest: GuestOptions, ctfs: CtfsOptions) -> CtfsOptions:
    """With the mode that the target's name means, if it means one."""
    if (mode := IN_PROCESS[guest.name]) and given("mode") and ctfs.mode != mode:
        raise InputError(f"--target {guest.name} means --mode {mode}, and not {ctfs.mode}")
    return replace(ctfs, mode=mode or ctfs.mode)


def crash_guest(guest: GuestOptions, ctfs: CtfsOptions, search: SearchOptions) -> NoReturn:
    refuse("does not go with a guest, which has one processor", "schedules")
    target, settings = guest_target(guest, ctfs, search)
    if isinstance(target, CtfsKmod):
        groups = adapted(groups_of(ctfs, search, kmod_group), ABILITIES)
    else:
        if not ctfs.workloads and not ctfs.suites:
            ctfs = replace(ctfs, suites=(_DEFAULT_SUITE,))
        groups = adapted(groups_of(ctfs, search), Abilities(settings.modes[0]))
    target = replace(target, least_size=device_size_for(groups, target.device_size))
    run_campaign(groups, replace(settings, fence_audit=ctfs.fence_audit), target, ctfs, search)


def guest_target(
    guest: GuestOptions, ctfs: CtfsOptions, search: SearchOptions
) -> tuple[GuestTarget, Settings]:
    """What the options ask for, whether the workloads are calls or a program."""
    if guest.accelerator == "kvm":
        raise InputError(
            "--accel kvm cannot crash-test: the recorder is a plugin of QEMU's emulator, TCG, and "
            "sees nothing under KVM. Use --accel tcg"
        )
    refuse(f"does not go with {guest.name}, which QEMU records", "recorder", "tool")
    kernel = parts.chosen_kernel(guest.kernel)

    target: GuestTarget
    if guest.name == CTFS_KMOD:
        modes = modes_of_ctfs(ctfs)
        copy, baseline = copy_of(ctfs, search)
        target = CtfsKmod(copy=copy, kernel=kernel).compared_with(baseline)
    else:
        refuse(f"is for ctFS, and does not go with {guest.name}", "source", "mutant", "baseline")
        row = _crashable(catalogue.load(guest.files)[guest.name])
        modes = _declared(row, ctfs.mode)
        target = GuestTarget(target=row, carried=carry(row), kernel=kernel)

    return replace(target, locks_fence=guest.locks_fence), replace(
        search.settings(),
        modes=modes,
        recorder="qemu",
        schedules=1,
        budget=search.budget if given("budget") else BUDGET,
        timeout=search.timeout if given("timeout") else TIMEOUT,
    )


def _crashable(row: Target) -> Target:
    if row.name in OWN:
        raise InputError(f"{row.name} is only a row of a benchmark; crash --target {CTFS} instead")
    if row.unavailable:
        raise CannotRunError(f"{row.name} cannot run: {row.unavailable}")
    if why := row.uncrashable:
        raise CannotRunError(f"{row.name} cannot be crashed: {why}")
    return row


def _declared(row: Target, mode: str) -> tuple[str, ...]:
    choices = f"--mode takes one of {', '.join(GUARANTEES)}, or all"
    if mode == "both" and given("mode"):
        raise InputError(f"--mode both is for ctFS. For {row.name}, {choices}")
    if mode == "both" and row.guarantee not in GUARANTEES:
        raise InputError(f"{row.name} guarantees nothing. To hold it to more, {choices}")
    if mode == "all":
        return tuple(each for each in GUARANTEES if implies(each, row.guarantee))
    return (mode if given("mode") else row.guarantee,)
