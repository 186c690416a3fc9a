"""Rebuilds one failing state from a results folder."""

from contextlib import closing
from pathlib import Path

from ctfs_harness.crash.build import build_engine
from ctfs_harness.crash.failures import with_finding, workload_of
from ctfs_harness.crash.worker import Worker, make_job
from ctfs_harness.errors import InputError
from ctfs_harness.names import resolve_name
from ctfs_harness.schema.crash import CrashResult, Failure
from ctfs_harness.sources import Tree


def find_failure(result: CrashResult, identifier: str) -> Failure:
    """By its id, or by a start of it that no other has."""
    failures = {failure.id: failure for failure in result.replayable}
    if not failures:
        raise InputError("this result has no failure to replay")
    matches = [key for key in failures if key.startswith(identifier.lower())]
    if len(matches) > 1:
        raise InputError(f"{identifier!r} starts several failure ids: {', '.join(matches[:8])}")
    return failures[matches[0] if matches else resolve_name("failure", identifier, failures)]


def dropped_site(result: CrashResult, failure: Failure) -> str | None:
    """The site that the fence audit took out, if the failure is one of its witnesses."""
    return next((site.site for site in result.fence_audit if site.witness == failure), None)


def replay(
    result: CrashResult, failure: Failure, ref_impl: Tree, image: Path | None, tool: Path | None
) -> Failure | None:
    """The failure as a fresh worker sees it, or None if the state breaks no rule."""
    workload = workload_of(failure)
    job = make_job(result.campaign.settings, workload, failure.mode, job="replay")
    job.update(state=failure.finding.state, schedule=failure.finding.schedule)
    if site := dropped_site(result, failure):
        job["drop"] = site
    if image:
        job["save_image"] = str(image.absolute())
    engine = build_engine(ref_impl, result.campaign.settings.recorder, tool)
    with closing(Worker(engine)) as worker:
        findings = worker.run(job).findings
    return with_finding(failure, workload, findings[0], ref_impl) if findings else None
