"""Runs the same workloads against each mutant."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

from ctfs_harness import interrupts, machine
from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import Campaign, Group, suite_group, workload_group
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.errors import CannotRunError
from ctfs_harness.mutants.catalogue import mutate, out_of_reach
from ctfs_harness.results import REPORT, ResultsFolder
from ctfs_harness.schema.mutants import Mutant, MutantRow, MutantsResult, overall_verdict
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, builtin_names, load
from ctfs_reports import mutants as mutants_report

GENERAL_SUITES = ("seq1", "threads")


def general_groups(seed: int) -> list[Group]:
    """The workloads that every mutant faces. None is written for a mutant."""
    return [
        *(workload_group(load(name)) for name in builtin_names()),
        *(suite_group(SUITES[name], seed) for name in GENERAL_SUITES),
    ]


def run_mutants(
    mutants: Sequence[Mutant],
    plain: Campaign,
    folder: ResultsFolder,
    jobs: int,
    announce: Callable[[MutantRow], None],
    *,
    named: bool,
) -> MutantsResult:
    """Each mutant's own crash results go in a folder of its name, where they can be replayed."""
    began = time.monotonic()
    origin = machine.origin(plain.settings.seed)
    rows = [MutantRow(**asdict(m), verdict="incomplete", message="not run") for m in mutants]

    def save() -> MutantsResult:
        result = MutantsResult(
            **vars(origin),
            verdict=overall_verdict(rows, plain.info.edits, named=named),
            seconds=round(time.monotonic() - began, 3),
            workloads=tuple(group.name for group in plain.groups),
            mutants=tuple(rows),
            edits=plain.info.edits,
        )
        with interrupts.deferred():
            folder.write_result(result)
            folder.write(REPORT, mutants_report.render_html(result))
        return result

    with ExitStack() as stack:
        inner = [stack.enter_context(storage.open_folder(folder.path / m.name)) for m in mutants]
        for each in (folder, *inner):
            each.clear()
        result = save()
        for index, mutant in enumerate(mutants):
            try:
                rows[index] = _try_mutant(mutant, plain, inner[index], jobs)
            except CannotRunError as error:
                rows[index] = replace(rows[index], message=str(error))
            announce(rows[index])
            result = save()
    return result


def _try_mutant(mutant: Mutant, plain: Campaign, folder: ResultsFolder, jobs: int) -> MutantRow:
    plain = replace(plain, settings=replace(plain.settings, model=mutant.model))
    assert isinstance(plain.target, Ctfs)
    if files := out_of_reach(plain.target.ref_impl, mutant).not_tested:
        message = f"it needs {mutant.needs}: the recorded build has no {', '.join(files)}"
        return MutantRow(**asdict(mutant), verdict="incomplete", message=message, out_of_reach=True)
    target = replace(
        plain.target, ref_impl=mutate(plain.target.ref_impl, mutant), mutant=mutant.name
    )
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
