"""What a worker answers. docs/crashgen.md defines each field."""

from dataclasses import dataclass

from ctfs_harness.schema.search import Finding, PhaseCounts

PROTOCOL = 1


@dataclass(frozen=True)
class SiteTrial:
    """What came of dropping one flush or fence site from a workload's traces."""

    site: str
    function: str
    failure: Finding | None


@dataclass(frozen=True)
class Outcome:
    """All answers to one job."""

    complete: bool
    coverage: tuple[PhaseCounts, ...] = ()
    states_audited: int = 0
    findings: tuple[Finding, ...] = ()
    sites: tuple[SiteTrial, ...] = ()
