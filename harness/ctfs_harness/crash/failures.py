"""Turns what a worker found into the failure that a result keeps."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace

from ctfs_harness.crash.build import source_line
from ctfs_harness.crash.campaign import Run
from ctfs_harness.schema.crash import Failure, Hit
from ctfs_harness.schema.search import Finding
from ctfs_harness.sources import Tree
from ctfs_harness.workloads import Workload, parse, user_text


def failure_id(*identity: str) -> str:
    """The same for one cause in every run."""
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]


def new_failure(identifier: str, run: Run, finding: Finding, ref_impl: Tree) -> Failure:
    return Failure(
        id=identifier,
        workload=run.workload.name,
        call=finding.call_text or "",
        message=_message(finding),
        mode=run.mode,
        finding=finding,
        workload_text=user_text(run.workload),
        calls=run.workload.size,
        shrunk=False,
        original_call=finding.call,
        original_calls=run.workload.size,
        run=run.number,
        hits=(Hit(run.group, run.mode, 1),),
        source_lines=_source_lines(finding, ref_impl),
    )


def program_failure(
    name: str, mode: str, finding: Finding, line_at: Callable[[str], str]
) -> Failure:
    """A failure of someone else's program, which has no calls."""
    return Failure(
        id=failure_id(finding.cause),
        workload=name,
        call="",
        message=_message(finding),
        mode=mode,
        finding=finding,
        workload_text="",
        calls=0,
        shrunk=True,
        original_call=None,
        original_calls=0,
        run=0,
        hits=(Hit(name, mode, 1),),
        source_lines={site: line for site in _sites(finding) if (line := line_at(site))},
    )


def with_finding(failure: Failure, workload: Workload, finding: Finding, ref_impl: Tree) -> Failure:
    """The same failure, as found in another workload or another process."""
    return replace(
        failure,
        call=finding.call_text or "",
        message=_message(finding),
        finding=finding,
        workload_text=user_text(workload),
        calls=workload.size,
        source_lines=_source_lines(finding, ref_impl),
    )


def workload_of(failure: Failure) -> Workload:
    return parse(failure.workload_text, failure.workload)


def _message(finding: Finding) -> str:
    crashes = ", then ".join(f"crash {crash.where}" for crash in finding.crashes) or "no crash"
    return f"{finding.rule}: {crashes}: expected {finding.expected}; found {finding.found}"


def _sites(finding: Finding) -> list[str]:
    sites = {crash.site for crash in finding.crashes}
    for crash in finding.crashes:
        sites.update(store.site for store in (*crash.durable, *crash.lost, *crash.timeline))
    return sorted(sites)


def _source_lines(finding: Finding, ref_impl: Tree) -> dict[str, str]:
    return {site: line for site in _sites(finding) if (line := source_line(ref_impl, site))}
