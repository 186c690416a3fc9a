"""The recorders that the command line knows."""

from dataclasses import dataclass

from ctfs_harness.errors import CannotRunError


@dataclass(frozen=True)
class Recorder:
    summary: str
    available: bool


RECORDERS = {
    "builtin": Recorder("compiles ctFS with a hook on every load and store", True),
    "valgrind": Recorder("records any binary with a Valgrind tool", False),
    "pmemcheck": Recorder("records any binary with PMDK's pmemcheck", False),
    "pin": Recorder("records any binary with Intel Pin", False),
}


def require_recorder(name: str) -> None:
    if not RECORDERS[name].available:
        raise CannotRunError(f"this version has no {name} recorder; use --recorder builtin")
