"""What a program did to files other than its pool, and whether a run can stand with that.

A crash image holds the pool alone. Any other file is seen by the checker as the whole run left it,
or not at all, so a verdict on a program that keeps state there would be wrong either way. Such a
program is refused. Its standard output and error, and the files that the user tells us to ignore,
are taken to hold no state, for as long as the checker does not read them.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ctfs_harness.errors import CannotRunError
from ctfs_harness.text import listed

# Writing to these sets something in the running kernel.
_VOLATILE = (Path("/proc"), Path("/sys"), Path("/dev/mqueue"))


class How(Enum):
    """In the order of `rec_use` in journal_format.h."""

    PRINTED_TO = "printed to"
    OPENED = "made or changed"
    WROTE = "wrote to"
    MAPPED = "has a shared, writable mapping of"
    MADE = "made"
    RENAMED = "renamed"
    REMOVED = "removed"
    SET_ATTRIBUTE = "changed an extended attribute of"


@dataclass(frozen=True)
class Use:
    how: How
    path: Path
    site: str = ""


def list_beside(trace: Path) -> Path:
    """Where crashgen-assemble lists the uses, if there are any."""
    return trace.with_name(f"{trace.name}.files")


def read_uses(trace: Path, began_ns: int) -> list[Use]:
    """A file that was only opened for writing counts if it has changed since `began_ns`.

    That covers the writes which no recorder sees, such as those of io_uring.
    """
    if not list_beside(trace).exists():
        return []
    fields = map(os.fsdecode, list_beside(trace).read_bytes().split(b"\0")[:-1])
    hows = list(How)
    uses = (
        Use(hows[int(how)], real_name(Path(path)), site)
        for how, site, path in dict.fromkeys(zip(fields, fields, fields, strict=True))
    )
    return [use for use in uses if use.how != How.OPENED or _has_changed(use.path, began_ns)]


def real_name(path: Path) -> Path:
    """Follows the links that lead to a name, and not the name itself, which may be gone."""
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def tolerate(uses: Iterable[Use], ignored: Sequence[Path]) -> list[Path]:
    """The files that were changed and are taken to hold no state. Raises if there is another."""
    uses = [use for use in uses if not _is_within(use.path, _VOLATILE)]
    printed = {use.path for use in uses if use.how == How.PRINTED_TO}
    excused = [name for path in ignored for name in (real_name(path), Path(os.path.realpath(path)))]
    refused = [
        use
        for use in uses
        if not _is_within(use.path, excused)
        and not (use.path in printed and use.how in (How.PRINTED_TO, How.OPENED, How.WROTE))
    ]
    if refused:
        raise CannotRunError(_refusal(refused))
    return list(dict.fromkeys(use.path for use in uses))


def _refusal(uses: Sequence[Use]) -> str:
    first = next((use for use in uses if use.how != How.OPENED), uses[0])
    others = list(dict.fromkeys(str(use.path) for use in uses if use.path != first.path))
    place = f"at {first.site} " if first.site else ""
    more = f", and also changed {listed(others)}" if others else ""
    return (
        f"{place}the program {first.how.value} {first.path}{more}. "
        "Only the pool is crashed and put back, so a program that keeps state in a second file "
        "cannot be tested. If recovery never reads the file, as with a log, name it with "
        "--ignore-file"
    )


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(path.is_relative_to(place) for place in places)


def _has_changed(path: Path, since_ns: int) -> bool:
    try:
        return path.stat().st_ctime_ns > since_ns
    except OSError:
        return True
