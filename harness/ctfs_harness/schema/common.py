"""What results of every kind have."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

SCHEMA = 1

Verdict = Literal["pass", "fail", "incomplete"]

# The bounds keep a damaged file from overflowing the arithmetic of a report.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Figure = Count | Annotated[float, Meta(ge=0, le=1e30)]  # A whole number stays whole.
Seconds = Annotated[float, Meta(ge=0, le=1e12)]


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpu: str
    cpus: int
    cpu_features: tuple[str, ...]
    memory_bytes: Count
    kernel: str


@dataclass(frozen=True, kw_only=True)
class Origin:
    command: str
    seed: int
    started: str
    versions: dict[str, str]
    machine: Machine


@dataclass(frozen=True, kw_only=True)
class Heading:
    """The first keys of a result.json, which say how to read the rest."""

    schema: int = SCHEMA
    kind: str
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Result(Origin, Heading):
    def adds_up(self) -> bool:
        """Whether the fields agree with each other. A file in which they do not is refused."""
        return True
