"""Runs the same workloads against each patch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

from ctfs_harness.crash import storage
from ctfs_harness.crash.adapting import adapted
from ctfs_harness.crash.campaign import Campaign
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.room import device_size_for
from ctfs_harness.crash.runner import Runner
from ctfs_harness.crash.standard import STANDARD
from ctfs_harness.crash.standard_kmod import ABILITIES, kmod_group
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.errors import CannotRunError
from ctfs_harness.mutants.catalogue import mutate
from ctfs_harness.mutants.scorecard import Scorecard
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.mutants import Mutant, MutantRow
from ctfs_harness.targets.crashable import Crashable
from ctfs_harness.targets.ctfs.kmod import CtfsKmod
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.targets.guest.target import BUDGET, TIMEOUT


def run_patches(
    mutants: Sequence[Mutant],
    plain: Campaign,
    card: Scorecard,
    *,
    jobs: int,
    announce: Callable[[MutantRow], None],
) -> None:
    """Each mutant's own crash results go in a folder of its name, where they can be replayed."""
    with ExitStack() as stack:
        home = card.folder.path
        inner = [stack.enter_context(storage.open_folder(home / m.name)) for m in mutants]
        for each in (card.folder, *inner):
            each.clear()
        card.save()
        for mutant, folder in zip(mutants, inner, strict=True):
            try:
                row = _try_mutant(mutant, plain, folder, jobs)
            except CannotRunError as error:
                row = MutantRow(**asdict(mutant), verdict="incomplete", message=str(error))
            card.enter(row)
            announce(row)
            card.save()


def _in_guest(plain: Campaign, guest: CtfsKmod) -> Campaign:
    """As `crash --target ctfs-kmod` would run it."""
    settings = plain.settings
    own = (kmod_group(settings.seed) if g.name == STANDARD else g for g in plain.groups)
    groups = adapted(own, ABILITIES)
    budget = min(settings.budget, BUDGET)
    return replace(
        plain,
        groups=groups,
        settings=replace(settings, recorder="qemu", schedules=1, budget=budget, timeout=TIMEOUT),
        target=replace(guest, least_size=device_size_for(groups, guest.device_size)),
    )


def _try_mutant(mutant: Mutant, plain: Campaign, folder: ResultsFolder, jobs: int) -> MutantRow:
    plain = replace(plain, settings=replace(plain.settings, model=mutant.model))
    assert isinstance(plain.target, Ctfs)
    copy = replace(plain.target, ref_impl=mutate(plain.target.ref_impl, mutant), mutant=mutant.name)
    target: Crashable = copy
    if mutant.needs:
        guest = CtfsKmod(copy=plain.target)
        try:
            guest.kit()
            plain = _in_guest(plain, guest)
        except CannotRunError as error:
            why = f"it needs {mutant.needs}: {error}"
            return MutantRow(**asdict(mutant), verdict="incomplete", message=why, out_of_reach=True)
        assert isinstance(plain.target, CtfsKmod)
        target = replace(plain.target, copy=copy)
    result = Runner(replace(plain, target=target), folder).run(
        lambda: local_pool(target, jobs), fail_fast=mutant.expected == "fail"
    )
    row = MutantRow(
        **asdict(mutant),
        verdict=result.verdict,
        message="; ".join(result.incomplete),
        runs=result.totals.runs,
        states_checked=result.totals.states_checked,
        seconds=result.seconds,
    )
    if not result.failures:
        return row

    failure = min(result.failures, key=lambda each: not each.finding.confirmed)
    run = plain.run_at(failure.run)
    if mutant.expected == "fail":
        if not failure.finding.confirmed:
            return replace(row, verdict="incomplete", message=f"{run.name} failed only once")
        with closing(Worker(plain.target.engine())) as worker:
            if worker.run(make_job(plain.settings, run.workload, run.mode)).findings:
                message = f"{run.name} fails without the mutant too"
                return replace(row, verdict="incomplete", message=message)
    return replace(row, caught_by=run.name, failure_id=failure.id, message=failure.message)
