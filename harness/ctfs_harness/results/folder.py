"""The results folder: one writer at a time, whose atomic writes replace only the harness's files.

result.json says whose folder it is. The views made from it are removed before it is replaced or
removed, and are written after it. So wherever a run is cut off, they are its own or absent.
"""

import fcntl
import itertools
import json
import os
import shlex
import weakref
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from ctfs_harness import progress
from ctfs_harness.atomic import write_atomically
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.results.names import NAMES, RECORDINGS, REPORT, RESULT, SOURCES, VIEWS
from ctfs_harness.results.reading import load_as
from ctfs_harness.results.vouching import vouched_for
from ctfs_harness.schema.common import Result
from ctfs_harness.schema.crash import CrashResult

_MANIFEST = ".ctfs-harness"


def is_results_folder(path: Path) -> bool:
    return os.path.lexists(path / _MANIFEST)


def own_files(path: Path) -> set[str]:
    """The names that the harness wrote in a results folder. Any other is the user's."""
    return _listed(path) | {_MANIFEST}


def is_half_written(path: Path) -> bool:
    return any(path.match(f".{name}.*.partial") for name in NAMES | {_MANIFEST})


def has_a_newer_run(path: Path, old_result: bytes | None) -> bool:
    """Whether a harness is writing there, or has since result.json held those bytes."""
    with suppress(OSError, ValueError):
        result = (path / RESULT).read_bytes() if (path / RESULT).is_file() else None
        if is_results_folder(path) and result != old_result:
            return _is_locked(path) or isinstance(json.loads(result or b""), dict)
    return False


def _is_locked(path: Path) -> bool:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _listed(path: Path) -> set[str]:
    manifest = path / _MANIFEST
    listed = manifest.read_text("utf-8", "replace") if manifest.exists() else ""
    return {name for name in listed.splitlines() if name and "/" not in name}


class ResultsFolder(AbstractContextManager["ResultsFolder"]):
    """A folder for `names`. Open it before the run, so that a refusal wastes no work.

    It is locked until it is closed, or its process ends in any way.
    A hidden manifest lists the files that the harness wrote here. No others are ever replaced.
    Copies often lose hidden files, so a result.json of ours also vouches for the files of its run.
    """

    def __init__(self, path: Path, names: Iterable[str] = (RESULT, REPORT)) -> None:
        self.path = path
        try:
            self._made = [each for each in (path, *path.parents) if not each.exists()]
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            self._unlock = weakref.finalize(self, os.close, self._lock)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._survey(names)
            except BaseException:
                self._unlock()
                raise
        except BlockingIOError:
            raise InputError(
                f"{path} is in use: another ctfs-harness is writing its results there; "
                "wait for it to end, or choose another folder"
            ) from None
        except OSError as error:
            reason = "not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"{path}: cannot keep results there: {reason}") from error

    def __exit__(self, *_: object) -> None:
        """A run that wrote nothing leaves no folder."""
        if self._is_in_place():
            with suppress(OSError):
                for each in self._made:
                    each.rmdir()
        self._unlock()

    def _survey(self, names: Iterable[str]) -> None:
        path = self.path
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot keep results there: Permission denied")
        self._listed = _listed(path)
        self._ours = set(self._listed)
        if any(os.path.lexists(path / name) for name in NAMES - self._listed):
            self._ours |= vouched_for(path)
        for name in names:
            self._check(name)

    def claim(self, name: str) -> Path:
        """Marks a file as the harness's, for a caller that writes it in its own way."""
        self._check_lock()
        self._check(name)
        self._ours.add(name)
        if self._ours != self._listed:
            self._save_manifest()
        return self.path / name

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.claim(name)
        write_atomically(path, content.encode() if isinstance(content, str) else content)
        return path

    def write_result(self, result: Result) -> Path:
        text = json.dumps(asdict(result), indent=1, allow_nan=False) + "\n"
        self._discard(VIEWS)
        return self.write(RESULT, text)

    def clear(self) -> None:
        """Removes an earlier run's files. What `crash --resume` could go on from is kept aside."""
        if RESULT in self._ours and (unfinished := _unfinished_campaign(self.path)):
            self._set_aside(unfinished)
        self._discard_all()

    def remove(self) -> None:
        """Removes the harness's files, and then the folder if nothing else is in it."""
        self._discard_all()
        (self.path / _MANIFEST).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _set_aside(self, result: CrashResult) -> None:
        places = (self.path / f"interrupted-{number}" for number in itertools.count(1))
        place = next(place for place in places if not os.path.lexists(place))
        with ResultsFolder(place) as aside:
            for name in self._ours & {SOURCES, RECORDINGS}:
                if (self.path / name).is_file():
                    aside.write(name, (self.path / name).read_bytes())
            aside.write_result(replace(result, folder=str(place)))
            os.fsync(aside._lock)
        os.fsync(self._lock)
        share = result.shares[0]
        progress.note(
            f"{self.path} held a campaign that was interrupted after {share.progress}. "
            f"Its progress is kept in {place}. To continue it:\n"
            f"  {result.command} --resume --out {shlex.quote(str(place))}"
        )

    def _discard_all(self) -> None:
        self._discard(VIEWS)
        self._discard(self._ours)
        # What a writer that was killed left half done.
        for name in NAMES | {_MANIFEST}:
            for partial in self.path.glob(f".{name}.*.partial"):
                partial.unlink(missing_ok=True)

    def _discard(self, names: Iterable[str]) -> None:
        self._check_lock()
        if stale := self._ours.intersection(names):
            for name in sorted(stale, key=RESULT.__eq__):  # It vouches for the others.
                (self.path / name).unlink(missing_ok=True)
            os.fsync(self._lock)
            self._ours -= stale
            self._save_manifest()

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._lock), self.path.stat())
        except OSError:
            return False

    def _check_lock(self) -> None:
        """A new folder of the same name is not the one that is locked, and may be another run's."""
        if not self._is_in_place():
            raise CannotRunError(f"{self.path} was moved or removed while this run wrote to it")

    def _check(self, name: str) -> None:
        if name not in self._ours and os.path.lexists(self.path / name):
            raise InputError(
                f"{self.path / name} was not written by ctfs-harness, and is left as it is; "
                "choose another folder with --out"
            )

    def _save_manifest(self) -> None:
        listed = "".join(f"{name}\n" for name in sorted(self._ours))
        write_atomically(self.path / _MANIFEST, listed.encode())
        self._listed = set(self._ours)


def _unfinished_campaign(folder: Path) -> CrashResult | None:
    """The result there, if it is of a campaign that did some of its work, and was stopped."""
    try:
        result = load_as(folder, CrashResult)
    except InputError:
        return None  # It is of another kind, or damaged.
    if result.campaign.program or result.command.startswith("ctfs-harness mutants"):
        return None  # These have no --resume.
    if result.merged and result.campaign.shards > 1:
        return None  # The shards keep their own progress.
    share = result.shares[0]
    to_search = not share.finished and not share.failed_fast
    to_shrink = not all(failure.shrunk for failure in result.failures)
    return result if share.searched and (to_search or to_shrink) else None
