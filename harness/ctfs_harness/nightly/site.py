"""The static site: an index, and a folder for each night under nights/."""

import itertools
import re
from contextlib import suppress
from datetime import date
from pathlib import Path

from ctfs_harness import interrupts, progress
from ctfs_harness.crash.campaign import FUZZ
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.fuzz import keeping
from ctfs_harness.history import entries
from ctfs_harness.results import INDEX, REPORT, RESULT, ResultsFolder, load_as, load_heading
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.schema.history import Entry, HistoryResult
from ctfs_harness.schema.night import NightResult
from ctfs_reports import history as report

NIGHTS = "nights"
CORPUS = "corpus"
_INDEXED_NIGHTS = 120

# A second night on one date is DATE.2.
_NIGHT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:\.([0-9]{1,6}))?")


def is_site(path: Path) -> bool:
    return bool(nights_in(path / NIGHTS))


def nights_in(folder: Path) -> list[Path]:
    """Oldest first."""
    found = [
        (match[1], int(match[2] or 1), path)
        for path in (folder.iterdir() if folder.is_dir() else ())
        if (match := _NIGHT.fullmatch(path.name)) and path.is_dir()
    ]
    return [path for _, _, path in sorted(found)]


def nights_of(site: Path, day: date) -> list[Path]:
    return [path for path in nights_in(site / NIGHTS) if path.name.startswith(f"{day}")]


def open_site(site: Path) -> ResultsFolder:
    """Refuses a folder with another's index, or with the results of a run."""
    kind = "history"
    with suppress(InputError):  # An index that is cut short is made again.
        kind = load_heading(site).kind
    if kind != "history":
        raise InputError(f"{site} holds a result of `{kind}`; choose another folder for the site")
    return ResultsFolder(site, (RESULT, INDEX))


def new_night(site: Path, day: date) -> ResultsFolder:
    (site / NIGHTS).mkdir(exist_ok=True)
    earlier = nights_of(site, day)
    first = int(earlier[-1].name.partition(".")[2] or 1) + 1 if earlier else 1
    for number in itertools.count(first):
        path = site / NIGHTS / (f"{day}" if number == 1 else f"{day}.{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return ResultsFolder(path)


def write_night_page(folder: ResultsFolder) -> Entry:
    """What is new in it comes from the nights before it, if they lie beside it."""
    night = folder.path
    result = load_as(night, NightResult)
    siblings = nights_in(night.resolve().parent)
    earlier = siblings[: siblings.index(night.resolve())] if night.resolve() in siblings else []
    entry = entries.read_entries([*earlier, night][-_INDEXED_NIGHTS:], night)[-1]
    folder.write(REPORT, report.render_night(result, entry))
    return entry


def write_index(folder: ResultsFolder) -> HistoryResult:
    site = folder.path
    result = entries.history(nights_in(site / NIGHTS)[-_INDEXED_NIGHTS:], site)
    html = report.render_html(result)
    with interrupts.deferred():
        folder.write_result(result)
        folder.write(INDEX, html)
    return result


def grow_corpus(site: Path, night: Path) -> None:
    """Keeps what the night's fuzzer found, for the next night to start from."""
    try:
        result = load_as(night / FUZZ, CrashResult)
    except InputError:
        return  # The stage did not run, or its record says what went wrong.
    try:
        progress.note(keeping.save_corpus(result, site / CORPUS))
    except (InputError, CannotRunError) as error:
        progress.note(f"The corpus was not saved: {error}")


def prune(site: Path, keep: int, spared: Path) -> None:
    """Removes the oldest nights, but only the files that the harness wrote there."""
    for night in nights_in(site / NIGHTS)[:-keep]:
        if night != spared and not night.is_symlink():
            try:
                _remove(night)
            except InputError as error:
                progress.note(f"Not removed: {error}")


def _remove(path: Path) -> None:
    with ResultsFolder(path, ()) as folder:
        for inner in path.iterdir():
            if inner.is_dir() and not inner.is_symlink():
                _remove(inner)
        folder.remove()
