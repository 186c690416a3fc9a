"""The result.json of one night."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from ctfs_harness.schema.common import Result, Seconds, Verdict

Status = Literal["pass", "fail", "incomplete", "timed out", "not run", "absent", "unreadable"]
# It names the stage's folder and its log, so it cannot lead out of the night's.
StageName = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,63}\Z")]


@dataclass(frozen=True, kw_only=True)
class StageRecord:
    """`has_result` says that the folder `name` should hold a result.json."""

    name: StageName
    status: Status
    note: str = ""
    command: str = ""
    exit_code: int | None = None
    seconds: Seconds = 0.0
    limit: Seconds = 0.0
    has_result: bool = False
    absent: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NightResult(Result):
    kind: Literal["night"] = "night"
    date: str
    budget: Seconds
    seconds: Seconds
    commit: str | None
    shard: int
    shards: int
    stages: tuple[StageRecord, ...]


def overall(statuses: Iterable[Status]) -> Verdict:
    """An absent tool spoils nothing, but a night in which nothing ran is no pass."""
    ran = set(statuses) - {"absent"}
    return "fail" if "fail" in ran else "pass" if ran == {"pass"} else "incomplete"
