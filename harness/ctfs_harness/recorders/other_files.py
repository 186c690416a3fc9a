"""What a program did to files outside its image, and whether a run can stand with that.

Only the image is crashed. A checker finds any other file the same after every crash, so a verdict
on a program that keeps state there would be wrong either way. Such a program is refused. Its
standard output and error, and the files that the user tells us to ignore, are taken to hold no
state, for as long as the checker does not read them.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from ctfs_harness.errors import CannotRunError
from ctfs_harness.schema.text import listed

# Writing to these sets something in the running kernel.
_VOLATILE = (Path("/proc"), Path("/sys"), Path("/dev/mqueue"))
# What a language's own tools write. A checker that shares the program's code uses them too.
_BY_PRODUCTS = (
    *("__pycache__", "__pycache__/*.pyc", "__pycache__/*.pyc.*"),
    *("/tmp/hsperfdata_*", "/tmp/hsperfdata_*/*"),
    *("*.gcda", "*.profraw", "gmon.out"),
)
_SEMAPHORES, _SEMAPHORE_BYTES = "/dev/shm/sem.*", 32

FILE_USE_ADVICE = (
    "--image crashes mapped files, which may be made and may grow. If recovery never reads this "
    "one, as with a log, name it with --ignore-file. A program that relies on write, fsync and "
    "rename has to be crashed on a file system, which is the job of --target: "
    "ctfs-harness crash --target NAME --check 'CMD {}' -- PROGRAM {}/db"
)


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
    CREATED = "created"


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
    hows, resolve = list(How), functools.cache(lambda path: real_name(Path(path)))
    timed = (
        (Use(hows[int(how)], resolve(path), site), int(events))
        for how, site, path, events in zip(fields, fields, fields, fields, strict=True)
    )
    uses = dict.fromkeys(_without_scratch(timed))
    return [use for use in uses if use.how != How.OPENED or _has_changed(use.path, began_ns)]


def _without_scratch(timed: Iterable[tuple[Use, int]]) -> Iterator[Use]:
    """Leaves out a new file that loses its name before anything happens to it or to the pool.

    Each use comes with the number of events before it. An empty file that stays while the pool
    changes can be state, such as a sign that the last run did not end.
    """
    new: dict[Path, tuple[Use, int]] = {}
    for use, events in timed:
        made = new.pop(use.path, None)
        if made and use.how == How.REMOVED and made[1] == events:
            continue
        if made:
            yield made[0]
        if use.how == How.CREATED:
            new[use.path] = replace(use, how=How.OPENED), events
        else:
            yield use
    yield from (use for use, _ in new.values())


def real_name(path: Path) -> Path:
    """Follows the links that lead to a name, and not the name itself, which may be gone."""
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def tolerate(uses: Iterable[Use], ignored: Sequence[Path]) -> list[Path]:
    """The files that were changed and are taken to hold no state. Raises if there is another."""
    uses = [use for use in uses if not _holds_no_state(use.path)]
    printed = {use.path for use in uses if use.how == How.PRINTED_TO}
    refused = [
        use
        for use in uses
        if not is_excused(use.path, ignored)
        and not (use.path in printed and use.how in (How.PRINTED_TO, How.OPENED, How.WROTE))
    ]
    if refused:
        raise CannotRunError(_refusal(refused))
    return list(dict.fromkeys(use.path for use in uses))


def is_excused(path: Path, ignored: Sequence[Path]) -> bool:
    names = [name for each in ignored for name in (real_name(each), Path(os.path.realpath(each)))]
    return _holds_no_state(path) or _is_within(path, names)


def never_filled(uses: Sequence[Use]) -> set[Path]:
    """Files that were only opened, and are empty, as a lock file is. A checker may open them."""
    others = {use.path for use in uses if use.how != How.OPENED}
    return {use.path for use in uses if use.path not in others and not _size(use.path)}


def _holds_no_state(path: Path) -> bool:
    if path.match(_SEMAPHORES):
        return _size(path) in (0, _SEMAPHORE_BYTES)
    return _is_within(path, _VOLATILE) or any(map(path.match, _BY_PRODUCTS))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _refusal(uses: Sequence[Use]) -> str:
    first = min(uses, key=lambda use: (use.how != How.MAPPED, use.how == How.OPENED))
    others = list(dict.fromkeys(str(use.path) for use in uses if use.path != first.path))
    place = f"at {first.site} " if first.site else ""
    more = f", and also changed {listed(others)}" if others else ""
    hows = {use.how for use in uses}
    advice = (
        "Only what --image names is crashed. Give --image the folder that holds all the program's "
        "files, and have the checker look for them in {}. If recovery never reads the file, as "
        "with a log, name it with --ignore-file"
        if How.MAPPED in hows and not hows & {How.RENAMED, How.REMOVED}
        else f"That is outside the image. {FILE_USE_ADVICE}"
    )
    return f"{place}the program {first.how.value} {first.path}{more}. {advice}"


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(path.is_relative_to(place) for place in places)


def _has_changed(path: Path, since_ns: int) -> bool:
    try:
        return path.stat().st_ctime_ns > since_ns
    except OSError:
        return True
