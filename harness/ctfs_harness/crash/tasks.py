"""The runs that a pool hands to a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctfs_harness.crash.campaign import Run
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.crash.worker import JobError, Worker, make_job
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.targets.crashable import Preparation


@dataclass(frozen=True)
class SearchTask:
    run: Run
    job: dict[str, object]


def search_task(run: Run, prepared: Preparation, **keys: object) -> SearchTask:
    settings = prepared.settings
    audit = {"audit": settings.pruning_audit, "audit_every": settings.pruning_audit_every}
    keys = {**prepared.job, **audit, **keys}
    return SearchTask(run, make_job(settings, run.workload, run.mode, **keys))


def attempts(
    worker: Worker, batch: Sequence[SearchTask]
) -> Iterator[Outcome | JobError | InputError]:
    for done, task in enumerate(batch, 1):
        try:
            outcome = worker.run(task.job, [later.job for later in batch[done:]])
            if not outcome.findings and not any(row.states_checked for row in outcome.coverage):
                raise JobError("no state was checked")
            yield outcome
        except (JobError, InputError) as error:
            yield error


def search_on_worker(worker: Worker, batch: list[SearchTask]) -> list[Outcome | JobError]:
    outcomes: list[Outcome | JobError] = []
    for task, outcome in zip(batch, attempts(worker, batch), strict=True):
        workload = task.run.workload
        if isinstance(outcome, InputError):
            place = f"{workload.source or workload.name}: " if workload else ""
            raise InputError(f"{place}{outcome}")
        if isinstance(outcome, JobError) and workload is None:
            # No other run follows, so its error is the campaign's.
            raise CannotRunError(str(outcome))
        outcomes.append(outcome)
    return outcomes
