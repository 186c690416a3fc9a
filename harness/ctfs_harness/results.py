"""The results folder: one writer at a time, whose atomic writes replace only the harness's files.

result.json says whose folder it is. The views made from it are removed before it is replaced or
removed, and are written after it. So wherever a run is cut off, they are its own or absent.
"""

import fcntl
import itertools
import json
import math
import os
import re
import shlex
import weakref
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ctfs_harness import progress
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.machine import SCHEMA, Origin

RESULT = "result.json"
REPORT = "report.html"
INDEX = "index.html"
JUNIT = "junit.xml"
SOURCES = "ref-impl.zip"
PROGRAM = "program.zip"

MAX_RESULT_BYTES = 256 << 20

_MANIFEST = ".ctfs-harness"
_VIEWS = (REPORT, INDEX, JUNIT)

_BESIDE_RESULT = {
    "crash": (REPORT, JUNIT, SOURCES, PROGRAM),
    "history": (REPORT, INDEX),
    **dict.fromkeys(("mutants", "bench", "night", "comparison"), (REPORT,)),
}
_PAGE = re.compile(rb"<!doctype html>.* ctfs-harness</title>", re.DOTALL)
# How each file begins when the harness writes it. Its archives date every member 1980-01-01.
_OPENINGS = {
    REPORT: _PAGE,
    INDEX: _PAGE,
    JUNIT: re.compile(rb'<\?xml .*<testcase classname="crash[."]', re.DOTALL),
    SOURCES: re.compile(rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}ref-impl/", re.DOTALL),
    PROGRAM: re.compile(rb"PK\x03\x04.{6}\x00\x00\x21\x00.{16}program/", re.DOTALL),
}
_OPENING_BYTES = 64 << 10

_T = TypeVar("_T")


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
        path, manifest = self.path, self.path / _MANIFEST
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot keep results there: Permission denied")
        listed = manifest.read_text("utf-8", "replace") if manifest.exists() else ""
        self._listed = {name for name in listed.splitlines() if name and "/" not in name}
        self._ours = set(self._listed)
        if any(os.path.lexists(path / name) for name in {RESULT, *_OPENINGS} - self._listed):
            self._ours |= _vouched_for(path)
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

    def write_result(self, result: Mapping[str, Any]) -> Path:
        leading = {key: result[key] for key in ("schema", "kind", "verdict") if key in result}
        text = json.dumps({**leading, **result}, indent=1, allow_nan=False) + "\n"
        self._discard(_VIEWS)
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

    def _set_aside(self, result: dict[str, Any]) -> None:
        places = (self.path / f"interrupted-{number}" for number in itertools.count(1))
        place = next(place for place in places if not os.path.lexists(place))
        with ResultsFolder(place) as aside:
            if SOURCES in self._ours and (self.path / SOURCES).is_file():
                aside.write(SOURCES, (self.path / SOURCES).read_bytes())
            aside.write_result({**result, "folder": str(place)})
            os.fsync(aside._lock)
        os.fsync(self._lock)
        (share,) = result["shares"]
        progress.note(
            f"{self.path} held a campaign that was interrupted after {share['reached']:,} of "
            f"{share['runs']:,} runs. Its progress is kept in {place}. To continue it:\n"
            f"  {result['command']} --resume --out {shlex.quote(str(place))}"
        )

    def _discard_all(self) -> None:
        self._discard(_VIEWS)
        self._discard(self._ours)
        # What a writer that was killed left half done.
        for name in {RESULT, _MANIFEST, *_OPENINGS}:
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


def _unfinished_campaign(folder: Path) -> dict[str, Any] | None:
    """The result there, if it is of a campaign that did some of its work, and was stopped."""
    try:
        result = load_result(folder)
        campaign, (share,) = result["campaign"], result["shares"]
        if campaign.get("program") or result["command"].startswith("ctfs-harness mutants"):
            return None  # These have no --resume.
        if result["merged"] and campaign["shards"] > 1:
            return None  # The shards keep their own progress.
        unchecked = len(share["errors"])
        to_search = share["reached"] - unchecked < share["runs"] and not share.get("failed_fast")
        to_shrink = not all(failure["shrunk"] for failure in result["failures"])
        return result if share["reached"] > unchecked and (to_search or to_shrink) else None
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return None  # It is of another kind, or damaged.


def _vouched_for(folder: Path) -> set[str]:
    """result.json, if it is ours, and those files of its kind of run that begin as ours do."""
    path = folder / RESULT
    if path.is_symlink() or not path.is_file():
        return set()
    try:
        result = load_result(path)
        origin = decode_result(result, Origin, path)
    except InputError:
        return set()
    if result["kind"] not in _BESIDE_RESULT or "ctfs-harness" not in origin.versions:
        return set()
    return {RESULT, *(name for name in _BESIDE_RESULT[result["kind"]] if _is_ours(folder / name))}


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_OPENINGS[path.name].match(file.read(_OPENING_BYTES)))
    except OSError:
        return False


def write_atomically(path: Path, content: bytes) -> None:
    """After any crash, `path` holds all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise CannotRunError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def result_path(where: Path) -> Path:
    """result.json, given the file or its folder."""
    return where / RESULT if where.is_dir() else where


def load_result(where: Path) -> dict[str, Any]:
    """Reads a result.json of any kind, and refuses one that is cut, foreign or too new."""
    path = result_path(where)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file")
        if path.stat().st_size > MAX_RESULT_BYTES:
            raise InputError(f"{path}: a result may hold {MAX_RESULT_BYTES >> 20} MiB")
        result = json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: cut short or not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a result of ctfs-harness") from error

    if not (
        isinstance(result, dict)
        and type(result.get("schema")) is int
        and isinstance(result.get("kind"), str)
    ):
        raise InputError(f"{path}: not a result of ctfs-harness")
    if result["schema"] != SCHEMA:
        raise InputError(
            f"{path}: its schema is {result['schema']}, and this ctfs-harness reads {SCHEMA}"
        )
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def decode_result(result: dict[str, Any], shape: type[_T], where: Path) -> _T:
    """What `load_result` read from `where`, as a dataclass whose every field has been checked."""
    try:
        return msgspec.convert(result, shape)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{result_path(where)}: a damaged result: {error}") from error
