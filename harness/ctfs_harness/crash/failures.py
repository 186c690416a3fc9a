"""Turns what a worker found into the failure that a result keeps."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ctfs_harness.crash.campaign import Run
from ctfs_harness.schema.crash import Failure, Hit
from ctfs_harness.schema.search import Finding
from ctfs_harness.schema.text import shortened
from ctfs_harness.workloads import Workload, parse, user_text

LineAt = Callable[[str], str]
"""Gives the text at a site, or nothing."""


def failure_id(*identity: str) -> str:
    """The same for one cause in every run."""
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]


def new_failure(identifier: str, run: Run, finding: Finding, line_at: LineAt) -> Failure:
    calls = 0 if run.workload is None else run.workload.size
    return Failure(
        id=identifier,
        workload=run.workload_name,
        mode=run.mode,
        shrunk=run.workload is None,
        original_call=finding.call,
        original_calls=calls,
        run=run.number,
        hits=(Hit(run.group, run.mode, 1),),
        **_shown_by(run.workload, finding, line_at),
    )


def with_finding(
    failure: Failure, workload: Workload | None, finding: Finding, line_at: LineAt
) -> Failure:
    """The same failure, as found in another workload or another process."""
    return replace(failure, **_shown_by(workload, finding, line_at))


def workload_of(failure: Failure) -> Workload:
    return parse(failure.workload_text, failure.workload)


def _shown_by(workload: Workload | None, finding: Finding, line_at: LineAt) -> dict[str, Any]:
    return {
        "call": finding.call_text or "",
        "message": _message(finding, str if workload is None else shortened),
        "finding": finding,
        "workload_text": "" if workload is None else user_text(workload),
        "calls": 0 if workload is None else workload.size,
        "source_lines": {site: line for site in _sites(finding) if (line := line_at(site))},
    }


def _message(finding: Finding, brief: Callable[[str], str]) -> str:
    crashes = ", then ".join(f"crash {crash.where}" for crash in finding.crashes) or "no crash"
    return brief(f"{finding.rule}: {crashes}: expected {finding.expected}; found {finding.found}")


def _sites(finding: Finding) -> list[str]:
    sites = {crash.site for crash in finding.crashes}
    for crash in finding.crashes:
        sites.update(store.site for store in (*crash.durable, *crash.lost, *crash.timeline))
        for store in (*crash.durable, *crash.lost):
            sites.update(frame.site for frame in (*store.helpers, *store.callers))
        sites.update(frame.site for frame in crash.callers)
    return sorted(sites | {frame.site for frame in (*finding.fault, *finding.last_store)})
